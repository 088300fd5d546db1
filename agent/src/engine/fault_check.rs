//! What every check of faults has in common: its stored ledger and place in the kernel log,
//! acknowledgements, taking over from an earlier agent, and its verdict.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Context, Fault, Ledger, LogLine, Output, Part, Reason, Rule, Saved, StandingFault, StateDocument,
    StateSection, Warning,
    cursor::{Cursor, FileCursor, unread},
    history::{Circumstances, History},
    ledger::Silence,
    reboots::{Reboots, untried_repair},
    repeats::Repeats,
    standing,
};
use crate::{
    config::Settings,
    model::{
        Action, Component, Confinement, FaultRecord, Finding, KMSG, NodeMetadata, Sections, Spec, State,
        UnknownFields, Verdict, text::printable_within,
    },
};

/// A condition's message gives the faults after these by their part, reasons, action and id alone.
const MAX_FAULTS_IN_FULL: usize = 4;
const MAX_MESSAGE_LENGTH: usize = 4096;

// The fields of a check's section of the state file.
const FAULTS_FIELD: &str = "faults";
const BOOT_FIELD: &str = "boot";
const HISTORY_FIELD: &str = "faultHistory";

/// What is particular to one check of faults. It does no I/O and reads no clock.
pub(crate) trait FaultRule: Send + Sized + 'static {
    type Reason: Reason;
    /// What it must not forget when the agent restarts. It is stored, and lasts for one boot.
    type Memory: Clone + Default + Serialize + DeserializeOwned;

    const SPEC: &'static Spec;
    const STATE: StateSection = StateSection::Named(Self::SPEC.id);

    fn new(memory: Self::Memory) -> Self;

    fn memory(&self) -> &Self::Memory;

    /// The memory that a new boot starts with.
    fn after_reboot(_memory: Self::Memory) -> Self::Memory {
        Self::Memory::default()
    }

    /// Tells `ledger` what the readings show. `log` has the subscribed records that it has not seen in this boot.
    ///
    /// It also runs while the check is disabled, so that it can go on counting. What it raises is then dropped.
    fn assess(
        &mut self,
        ledger: &mut Ledger<Self::Reason>,
        log: &[LogLine<'_>],
        context: &Context<'_>,
    ) -> Assessment;

    /// The node's parts of its kind, if those are the accelerators by which the cost of faults is counted.
    fn accelerators(&self) -> Vec<Part> {
        Vec::new()
    }

    /// Someone has ended the component's fault by hand.
    fn acknowledged(&mut self, _component: &Component) {}

    /// Raises again those of the Node's faults that no reading would show, which the state file lacks.
    /// Returns false if it must first wait for a source. It is then called again.
    fn take_over(&mut self, _: &mut Ledger<Self::Reason>, _: &[StandingFault], _: &Context<'_>) -> bool {
        true
    }

    /// Whether a fault that only the Node remembers is over, given that the rule finds none.
    /// `message` is that of the Node's condition.
    fn disproves(&self, _message: &str, _context: &Context<'_>) -> bool {
        true
    }
}

/// A check's verdict if it has no fault. Each text is the verdict's message.
pub(crate) enum Conclusion {
    /// Its sources have not been read yet.
    Pending,
    Healthy(String),
    NoDevice(String),
    Unknown(String),
}

/// What a rule finds beside faults.
pub(crate) struct Assessment {
    pub(crate) conclusion: Conclusion,
    pub(crate) warnings: Vec<Warning>,
    /// Its own fields of the status.
    pub(crate) sections: Sections,
    pub(crate) maintenance: Option<&'static str>,
}

impl From<Conclusion> for Assessment {
    fn from(conclusion: Conclusion) -> Self {
        Self { conclusion, warnings: Vec::new(), sections: Sections::default(), maintenance: None }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum StoredFault<R> {
    Read(Box<Fault<R>>),
    /// Damaged, or of a check that this release does not have.
    Other(Value),
}

/// What holds only until the next reboot.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "M: Default + DeserializeOwned"))]
struct Boot<M> {
    id: String,
    #[serde(flatten)]
    cursor: Cursor,
    #[serde(skip_serializing_if = "Option::is_none")]
    file_cursor: Option<FileCursor>,
    silenced: Vec<Silence>,
    /// Whether the faults on the Node have yet to be taken over. After that, the state file knows better.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    awaits_node: bool,
    #[serde(skip_serializing_if = "Reboots::is_empty")]
    rebooted_for: Reboots,
    #[serde(flatten)]
    memory: M,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// Makes a [`Rule`] of a [`FaultRule`].
pub(crate) struct FaultCheck<R: FaultRule> {
    rule: R,
    ledger: Ledger<R::Reason>,
    cursor: Cursor,
    file_cursor: Option<FileCursor>,
    rebooted_for: Reboots,
    warnings: Vec<Finding>,
    verdict: Verdict,
    /// What the Node said at the start. It stands until this agent can tell for itself.
    adopted: Option<Verdict>,
    /// The ids of the faults in the state file. About those, the ledger knows more than the Node.
    restored_ids: Vec<String>,
    awaits_node: bool,
    /// The Node's other faults, until the rule has taken them over.
    standing: Vec<StandingFault>,
    booted_at: Option<Timestamp>,
    history: History,
    /// The cluster's records as they were last merged, and those of them that are of this check on other nodes.
    merged: Arc<[Arc<FaultRecord>]>,
    elsewhere: Vec<Arc<FaultRecord>>,
    // What another release has stored in this check's section.
    foreign_faults: Vec<Value>,
    unknown_boot_fields: UnknownFields,
}

impl<R: FaultRule> FaultCheck<R> {
    pub(crate) fn restore(saved: &mut Saved) -> Box<dyn Rule> {
        let (check, damaged_before) = (R::SPEC.id, saved.damage.len());
        let stored: Vec<StoredFault<R::Reason>> = saved.read(R::STATE, FAULTS_FIELD, check);
        let mut boot: Boot<R::Memory> = saved.read(R::STATE, BOOT_FIELD, check);
        let (mut faults, mut foreign_faults) = (Vec::new(), Vec::new());
        for fault in stored {
            match fault {
                StoredFault::Read(fault) if fault.check == check => faults.push(*fault),
                StoredFault::Other(fault) if fault.get("check").is_none_or(|of| of == check) => {
                    saved.damage.push(format!("a fault of {check} is damaged"));
                }
                foreign => foreign_faults.extend(serde_json::to_value(foreign)),
            }
        }
        if let Some(id) = saved.boot_id.clone().filter(|id| *id != boot.id) {
            let rebooted_for =
                boot.rebooted_for.with(faults.iter().map(|fault| &fault.component), saved.time);
            let memory = R::after_reboot(boot.memory);
            boot = Boot { id, rebooted_for, memory, awaits_node: true, ..Boot::default() };
        }
        // The Node may then know more than the file, and the records after its cursor may be of faults that have ended.
        boot.awaits_node |= saved.may_be_stale || saved.damage.len() > damaged_before;
        if saved.may_be_stale {
            boot.cursor.expect_backlog();
        }
        let trusted = faults.iter().filter(|_| !saved.may_be_stale);
        Box::new(Self {
            rebooted_for: boot.rebooted_for,
            rule: R::new(boot.memory),
            restored_ids: trusted.map(|fault| fault.id.clone()).collect(),
            ledger: Ledger {
                check,
                boot_id: boot.id,
                inherited_ids: faults.iter().map(|fault| fault.id.clone()).collect(),
                faults,
                silences: boot.silenced,
                endings: Vec::new(),
                new_events: Vec::new(),
            },
            history: saved.read(R::STATE, HISTORY_FIELD, check),
            merged: Arc::default(),
            elsewhere: Vec::new(),
            cursor: boot.cursor,
            file_cursor: boot.file_cursor,
            warnings: Vec::new(),
            verdict: Verdict::measuring(check, saved.time),
            adopted: None,
            awaits_node: boot.awaits_node,
            standing: Vec::new(),
            booted_at: saved.booted_at,
            foreign_faults,
            unknown_boot_fields: boot.unknown,
        })
    }

    /// Gives the rule the faults that only the Node remembers.
    fn take_over(&mut self, context: &Context<'_>) {
        if self.standing.is_empty() || self.rule.take_over(&mut self.ledger, &self.standing, context) {
            let tried: Vec<String> =
                self.standing.drain(..).filter(|it| it.is_repair_tried).map(|it| it.id).collect();
            if !tried.is_empty() {
                let faults = self.ledger.faults.iter().filter(|fault| tried.contains(&fault.id));
                let before = std::mem::take(&mut self.rebooted_for);
                self.rebooted_for = before.with(faults.map(|fault| &fault.component), context.now.time);
            }
            self.awaits_node &= context.node.is_none();
        }
    }

    /// Brings the records up to date, and deals with parts that keep failing. Returns the warnings about those.
    fn keep_history(&mut self, parts: &[Part], is_settled: bool, context: &Context<'_>) -> Vec<Warning> {
        if !Arc::ptr_eq(&self.merged, context.stored_records) {
            self.merged = context.stored_records.clone();
            let stored = self.merged.iter().filter(|it| it.check == R::SPEC.id);
            self.history.merge(stored.clone().filter(|it| it.node == context.earlier.node));
            self.elsewhere = stored.filter(|it| it.node != context.earlier.node).cloned().collect();
        }
        let known =
            Circumstances { booted_at: self.booted_at, has_accelerators: !parts.is_empty(), is_settled };
        self.history.follow(&mut self.ledger, known, context);
        if !context.settings.history.repeats || !context.settings.check(R::SPEC).enabled {
            return Vec::new();
        }
        let repeats = Repeats { history: &self.history, elsewhere: &self.elsewhere };
        repeats.recall(&mut self.ledger, parts, context.now.time);
        let warnings = repeats.judge(&mut self.ledger, context.now.time);
        self.history.follow(&mut self.ledger, known, context);
        warnings
    }

    /// The verdict from this agent's own readings.
    fn own_verdict(&self, conclusion: Conclusion, now: Timestamp) -> Verdict {
        let (check, faults) = (R::SPEC.id, &self.ledger.faults);
        let since = faults.iter().map(|fault| fault.since).min().unwrap_or(now);
        let untried = |fault: &Fault<R::Reason>| {
            let has_rebooted =
                self.ledger.has_survived_reboot(fault) || self.rebooted_for.includes(&fault.component, now);
            untried_repair(fault.action(), has_rebooted)
        };
        let verdict = match (faults.iter().map(Fault::action).max(), conclusion) {
            (Some(action), _) => Verdict {
                action: Some(action),
                can_wait: faults.iter().all(Fault::can_wait),
                repair: faults.iter().filter_map(untried).max(),
                confinement: confinement(faults),
                ..Verdict::new(check, State::Problem, &action.to_string(), describe(faults), since)
            },
            (None, Conclusion::Pending) => Verdict::measuring(check, since),
            (None, Conclusion::Healthy(text)) => Verdict::new(check, State::Ok, "NoFault", text, since),
            (None, Conclusion::NoDevice(text)) => {
                Verdict::new(check, State::Ok, Verdict::NO_DEVICE, text, since)
            }
            (None, Conclusion::Unknown(text)) => {
                Verdict::new(check, State::Unknown, Verdict::CANNOT_MEASURE, text, since)
            }
        };
        if verdict.state == self.verdict.state {
            Verdict { since: self.verdict.since, ..verdict }
        } else {
            verdict
        }
    }
}

impl<R: FaultRule> Rule for FaultCheck<R> {
    fn assess(&mut self, context: &Context<'_>) -> Output {
        let (check, now) = (R::SPEC.id, context.now.time);
        let acknowledged = context.node.map(NodeMetadata::acknowledged).unwrap_or_default();
        for component in self.ledger.acknowledge(&acknowledged) {
            self.rule.acknowledged(&component);
        }
        self.adopted.take_if(|adopted| names_any_of(adopted, &acknowledged));
        self.standing.retain(|fault| !acknowledged.contains(&fault.id));
        self.take_over(context);

        // The log's clock drifts from the date, so only the records that the agent catches up on are dated by it.
        let booted_at = self.booted_at.filter(|_| context.sources.get(KMSG).data().is_none());
        let log = (context.kernel_log)
            .map(|batch| unread(&mut self.cursor, &mut self.file_cursor, batch, booted_at, now));
        let log = log.unwrap_or_default();
        let Assessment { conclusion, mut warnings, sections, maintenance } =
            self.rule.assess(&mut self.ledger, &log, context);
        let is_enabled = context.settings.check(R::SPEC).enabled;
        if !is_enabled {
            self.ledger.clear();
        }
        let is_concluded = matches!(conclusion, Conclusion::Healthy(_) | Conclusion::NoDevice(_));
        let is_settled = !is_enabled || (is_concluded && self.adopted.is_none() && self.standing.is_empty());
        let parts = self.rule.accelerators();
        warnings.extend(self.keep_history(&parts, is_settled, context));
        let output = Output {
            sections,
            maintenance,
            records: self.history.records.clone(),
            accelerators: parts.into_iter().map(|part| part.uuid.map(Arc::from)).collect(),
            ..Output::default()
        };
        if !is_enabled {
            self.warnings.clear();
            self.adopted = None;
            self.standing.clear();
            self.verdict = Verdict::measuring(check, now);
            return output;
        }
        self.warnings = warnings.into_iter().map(|it| it.finding(check, &self.warnings, now)).collect();

        let own = self.own_verdict(conclusion, now);
        self.adopted.take_if(|adopted| match own.state {
            State::Problem => true,
            State::Ok => self.standing.is_empty() && self.rule.disproves(&adopted.message, context),
            State::Unknown => false,
        });
        self.verdict = self.adopted.clone().unwrap_or(own);
        let findings = self.ledger.faults.iter().map(Fault::finding).chain(self.warnings.clone()).collect();
        Output {
            verdicts: vec![self.verdict.clone()],
            findings,
            fault_count: Some((check, self.history.count)),
            ..output
        }
    }

    /// The condition is all that the Node keeps of a fault: its reason is the action, and its message has the
    /// ids. Without an id nobody could acknowledge the fault, so a bare taint is not taken over.
    fn adopt(&mut self, standing: &Verdict, _: &Settings) {
        if standing.check == R::SPEC.id && self.awaits_node {
            self.standing = standing::faults(standing, self.booted_at);
            self.standing.retain(|fault| !self.restored_ids.contains(&fault.id));
        }
        let action = Action::try_from(standing.reason.clone()).ok().filter(|action| match action {
            Action::Other(_) => standing.message.contains("[f-"),
            known => known.is_fault(),
        });
        if standing.check == R::SPEC.id && action.is_some() && !names_any_of(standing, &self.restored_ids) {
            let can_wait = Verdict::says_it_can_wait(&standing.message);
            let repair = standing.repair.or(action.and_then(|action| untried_repair(action, true)));
            self.adopted = Some(Verdict { action, can_wait, repair, ..standing.clone() });
        }
    }

    fn save(&self, state: &mut StateDocument) {
        let own = self.ledger.faults.iter().map(|fault| StoredFault::Read(Box::new(fault.clone())));
        let foreign = self.foreign_faults.iter().cloned().map(StoredFault::Other);
        let boot = Boot {
            id: self.ledger.boot_id.clone(),
            cursor: self.cursor,
            file_cursor: self.file_cursor.clone(),
            silenced: self.ledger.silences.clone(),
            awaits_node: self.awaits_node,
            rebooted_for: self.rebooted_for.clone(),
            memory: self.rule.memory().clone(),
            unknown: self.unknown_boot_fields.clone(),
        };
        R::STATE.write(state, FAULTS_FIELD, &own.chain(foreign).collect::<Vec<_>>());
        R::STATE.write(state, BOOT_FIELD, &boot);
        if !self.history.is_empty() {
            R::STATE.write(state, HISTORY_FIELD, &self.history);
        }
    }
}

fn confinement<R: Reason>(faults: &[Fault<R>]) -> Option<Confinement> {
    let urgent = faults.iter().filter(|fault| !fault.can_wait());
    let parts: Vec<_> = urgent.map(Fault::confined_to).collect::<Option<_>>()?;
    (!parts.is_empty()).then_some(Confinement { has_milder_fault: parts.len() < faults.len(), parts })
}

fn names_any_of(verdict: &Verdict, ids: &[String]) -> bool {
    ids.iter().any(|id| verdict.message.contains(&format!("[{id}]")))
}

/// The message of the verdict and the condition.
fn describe<R: Reason>(faults: &[Fault<R>]) -> String {
    let in_full = faults.iter().take(MAX_FAULTS_IN_FULL).map(|fault| fault.finding().message);
    let rest = faults.iter().skip(MAX_FAULTS_IN_FULL);
    let in_short = rest.map(|fault| {
        let reasons: String = fault.causes.iter().map(|cause| cause.name() + "; ").collect();
        format!("{}: {reasons}{}{}", fault.device, fault.action(), fault.urgency_and_id())
    });
    printable_within(&in_full.chain(in_short).collect::<Vec<_>>().join(". "), MAX_MESSAGE_LENGTH)
}
