//! The engine: it takes the sources' readings, reruns the rules that read them, and makes the status.
//!
//! It does no I/O and reads no clock, and it knows no check by name.

mod cursor;
mod drill;
mod fault;
mod fault_check;
mod history;
mod ledger;
mod reboots;
mod recent;
mod repeats;
mod rule;
mod standing;
mod state;
mod tally;
#[cfg(test)]
mod tests;
mod timers;
mod warning;

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

pub(crate) use cursor::LogLine;
pub(crate) use fault::{Cause, Ends, Fault, PODS_HIT, Part, Reason};
pub(crate) use fault_check::{Assessment, Conclusion, FaultCheck, FaultRule};
pub(crate) use ledger::{Ledger, MAX_PODS, Observation};
pub(crate) use recent::RecentWarnings;
use regex::Regex;
pub(crate) use rule::{Context, Now, Output, Rule};
pub(crate) use standing::{StandingFault, faults as standing_faults};
pub(crate) use state::{Saved, Section as StateSection, StateDocument};
pub(crate) use tally::Tally;
pub(crate) use timers::Timers;
pub(crate) use warning::Warning;

use crate::{
    config::Settings,
    model::{
        CaptureOutcome, Data, FaultRecord, KMSG, KernelRecords, Key, NODE, NodeLink, NodeMetadata, Reading,
        Snapshot, State, Status, Taints, Verdict, record::CaptureLink,
    },
};

/// Something that has happened outside the engine.
pub(crate) enum Event {
    Source(Update),
    KernelLog(KernelRecords),
    Settings(Arc<Settings>),
    NodeMetadata(NodeMetadata),
    /// The problems that an earlier agent left on the Node. It comes before the first `NodeMetadata`.
    Standing(Vec<Verdict>),
    /// The outcome of a pass over the Node. There are no taints while it cannot be seen.
    NodeLink(Reading<NodeLink>, Option<Taints>),
    Capture(CaptureOutcome),
    /// See [`Status::deferred_captures`].
    DeferredCaptures(Vec<CaptureOutcome>),
    /// The captures that are in the bucket.
    Uploaded(Vec<CaptureLink>),
    /// The records that the cluster has of this node and its parts.
    StoredRecords(Vec<Arc<FaultRecord>>),
    /// The agent has been asked to stop, and is about to save its state for the last time.
    Stopping,
}

/// What sources have read at one moment.
#[derive(Default)]
pub(crate) struct Update {
    pub(crate) readings: Snapshot,
    /// What a source tells its own check's rule once and the status does not show, with the source's name.
    message: Option<(&'static str, Box<dyn Any + Send>)>,
}

impl Update {
    /// `read_at` is the agent's uptime when the read began.
    pub(crate) fn with<T: Data>(mut self, key: Key<T>, reading: Reading<T>, read_at: Duration) -> Self {
        self.readings.set(key, reading, read_at);
        self
    }

    pub(crate) fn with_message<T>(self, source: Key<T>, message: impl Any + Send) -> Self {
        Self { message: Some((source.name, Box::new(message))), ..self }
    }

    fn is_from(&self, source: &str) -> bool {
        self.readings.section(source).is_some() || self.message.as_ref().is_some_and(|(of, _)| *of == source)
    }
}

/// A rule, and what makes it run.
pub(crate) struct Subscriber {
    rule: Box<dyn Rule>,
    sources: Vec<&'static str>,
    /// Which records of the kernel log it gets.
    kernel_log: Option<Regex>,
    output: Output,
}

impl Subscriber {
    pub(crate) fn new(rule: Box<dyn Rule>, sources: Vec<&'static str>, kernel_log: Option<Regex>) -> Self {
        Self { rule, sources, kernel_log, output: Output::default() }
    }

    /// A rule that panics costs its own verdicts and no others. It keeps its problems, since a bug is no
    /// evidence of health.
    fn run(&mut self, context: &Context<'_>) {
        match catch_unwind(AssertUnwindSafe(|| self.rule.assess(context))) {
            Ok(output) => self.output = output,
            Err(_) => {
                self.output.is_warming_up = false;
                for verdict in self.output.verdicts.iter_mut().filter(|it| it.state != State::Problem) {
                    let since =
                        if verdict.state == State::Unknown { verdict.since } else { context.now.time };
                    let message = "its rule crashed; please report this bug".to_owned();
                    *verdict =
                        Verdict::new(&verdict.check, State::Unknown, Verdict::CANNOT_MEASURE, message, since);
                }
            }
        }
    }
}

pub(crate) struct Engine {
    subscribers: Vec<Subscriber>,
    settings: Arc<Settings>,
    /// The state file as it was read. What no rule overwrites is from another release, and is kept.
    state: StateDocument,
    status: Status,
    is_stopping: bool,
    stored_records: Arc<[Arc<FaultRecord>]>,
    uploaded: Vec<CaptureLink>,
    drill: Option<drill::Running>,
}

impl Engine {
    /// `status` names the node, and has a pending reading for each source.
    pub(crate) fn new(
        subscribers: Vec<Subscriber>,
        settings: Arc<Settings>,
        state: StateDocument,
        status: Status,
        now: Now,
    ) -> Self {
        let mut engine = Self {
            subscribers,
            settings,
            state,
            status,
            is_stopping: false,
            stored_records: Arc::default(),
            uploaded: Vec::new(),
            drill: None,
        };
        engine.rerun(now, &Update::default(), None, |_| true);
        engine
    }

    pub(crate) fn status(&self) -> &Status {
        &self.status
    }

    /// What the state file should hold now.
    pub(crate) fn state(&self) -> StateDocument {
        let mut state = self.state.clone();
        self.subscribers.iter().for_each(|subscriber| subscriber.rule.save(&mut state));
        state
    }

    /// Returns false if the event told nothing new, so that the status is as it was.
    pub(crate) fn apply(&mut self, event: Event, now: Now) -> bool {
        let nothing = Update::default();
        match event {
            Event::Source(update) => {
                self.status.sources.merge(&update.readings);
                self.rerun(now, &update, None, |it| it.sources.iter().any(|source| update.is_from(source)));
            }
            Event::KernelLog(records) => {
                self.rerun(now, &nothing, Some(&records), |it| it.sources.contains(&KMSG.name));
            }
            Event::Settings(settings) => {
                self.settings = settings;
                self.rerun(now, &nothing, None, |_| true);
            }
            Event::NodeMetadata(metadata) if self.status.node_metadata.as_deref() == Some(&metadata) => {
                return false;
            }
            Event::NodeMetadata(metadata) => {
                self.status.node_metadata = Some(Arc::new(metadata));
                self.rerun(now, &nothing, None, |_| true);
            }
            Event::Standing(verdicts) => {
                for subscriber in &mut self.subscribers {
                    verdicts.iter().for_each(|verdict| subscriber.rule.adopt(verdict, &self.settings));
                }
                self.rerun(now, &nothing, None, |_| true);
            }
            // The Node is written after every status, so a status for an unchanged link would never end.
            Event::NodeLink(link, taints)
                if *self.status.sources.get(NODE) == link && self.status.taints == taints =>
            {
                return false;
            }
            Event::NodeLink(link, taints) => {
                self.status.sources.set(NODE, link, now.uptime);
                self.status.taints = taints;
            }
            Event::Capture(outcome) => {
                self.status.captures.retain(|earlier| earlier.trigger != outcome.trigger);
                self.status.captures.push(outcome);
                self.rerun(now, &nothing, None, |_| true);
            }
            Event::Uploaded(links) => {
                self.uploaded = links;
                self.rerun(now, &nothing, None, |_| true);
            }
            Event::StoredRecords(records) => {
                self.stored_records = records.into();
                self.rerun(now, &nothing, None, |_| true);
            }
            Event::DeferredCaptures(deferred) if self.status.deferred_captures == deferred => return false,
            Event::DeferredCaptures(deferred) => self.status.deferred_captures = deferred,
            Event::Stopping => {
                self.is_stopping = true;
                self.rerun(now, &nothing, None, |_| true);
            }
        }
        self.status.time = now.time;
        true
    }

    fn rerun(
        &mut self,
        now: Now,
        update: &Update,
        kernel_log: Option<&KernelRecords>,
        is_affected: impl Fn(&Subscriber) -> bool,
    ) {
        for subscriber in self.subscribers.iter_mut().filter(|subscriber| is_affected(subscriber)) {
            let own_records = kernel_log.zip(subscriber.kernel_log.as_ref()).map(|(all, pattern)| {
                let records = all.records.iter().filter(|record| pattern.is_match(&record.text));
                KernelRecords {
                    records: records.cloned().collect(),
                    is_drained: all.is_drained,
                    file: all.file.clone(),
                }
            });
            subscriber.run(&Context {
                sources: &self.status.sources,
                settings: &self.settings,
                node: self.status.node_metadata.as_deref(),
                now,
                earlier: &self.status,
                is_stopping: self.is_stopping,
                stored_records: &self.stored_records,
                uploaded: &self.uploaded,
                update,
                kernel_log: own_records.as_ref(),
            });
        }
        let (status, outputs) = (&mut self.status, || self.subscribers.iter().map(|it| &it.output));
        status.verdicts = outputs().flat_map(|output| output.verdicts.clone()).collect();
        status.findings = outputs().flat_map(|output| output.findings.clone()).collect();
        drill::show(&mut self.drill, status, now);
        status.findings.sort_by_key(|finding| !finding.action.is_fault());
        status.maintenance = outputs().find_map(|output| output.maintenance);
        status.is_warming_up = outputs().any(|output| output.is_warming_up);
        status.records = outputs().flat_map(|output| output.records.iter().cloned()).collect();
        status.fault_counts = outputs().filter_map(|output| output.fault_count).collect();
        status.accelerators = outputs().flat_map(|output| output.accelerators.iter().cloned()).collect();
        outputs().for_each(|output| status.sections.merge(&output.sections));
    }
}
