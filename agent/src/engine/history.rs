//! One check's records of its faults. They follow its ledger, and take in what the cluster has stored.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Context, Fault, Ledger, Reason,
    fault::{Cause, REPEATED, worst},
};
use crate::model::{
    Component, Ending, FaultRecord, Named, Suspect, UnknownFields,
    record::{CaptureLink, HitPod, OutOfUse},
    text::digest,
};

const MAX_LOG_LINES: usize = 8;
const MAX_CAPTURES: usize = 4;
const MAX_CHANGES_OF_USE: usize = 16;
/// A capture can be put off, and a fault can be over before it is stored.
const CAPTURE_MAY_FOLLOW: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct History {
    /// How many faults have begun. It outlasts reboots, so that Prometheus sees no reset.
    pub(super) count: u64,
    /// The oldest first.
    pub(super) records: Vec<Arc<FaultRecord>>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// What a check knows beside its ledger and the context.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    pub(super) booted_at: Option<Timestamp>,
    /// Whether the check's parts are accelerators.
    pub(super) has_accelerators: bool,
    /// Whether a fault that the ledger lacks is known to be over.
    pub(super) is_settled: bool,
}

impl History {
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0 && self.records.is_empty() && self.unknown.is_empty()
    }

    fn open_of(&self, component: &Component) -> Option<usize> {
        self.records.iter().rposition(|it| it.is_open() && it.component == *component)
    }

    pub(super) fn open_record(&self, component: &Component) -> Option<&FaultRecord> {
        self.records.get(self.open_of(component)?).map(Arc::as_ref)
    }

    /// Takes in the node's own records from the cluster, which knows more if the state file was lost.
    pub(super) fn merge<'a>(&mut self, stored: impl Iterator<Item = &'a Arc<FaultRecord>> + Clone) {
        for theirs in stored.clone() {
            let is_same_fault = |ours: &FaultRecord| {
                (&ours.component, &ours.boot_id) == (&theirs.component, &theirs.boot_id)
                    && ours.is_open()
                    && theirs.is_open()
                    && !stored.clone().any(|it| it.name == ours.name)
            };
            let by_name = self.records.iter().position(|ours| ours.name == theirs.name);
            let known = by_name.or_else(|| self.records.iter().position(|ours| is_same_fault(ours)));
            match known.and_then(|index| self.records.get_mut(index)) {
                Some(ours) if ours.name == theirs.name && ours.last_seen >= theirs.last_seen => {}
                Some(ours) => *ours = theirs.clone(),
                None => self.records.push(theirs.clone()),
            }
        }
        self.records.sort_by_key(|record| record.began);
    }

    pub(super) fn follow<R: Reason>(
        &mut self,
        ledger: &mut Ledger<R>,
        known: Circumstances,
        context: &Context<'_>,
    ) {
        let now = context.now.time;
        for (component, ending) in std::mem::take(&mut ledger.endings) {
            self.close(&component, ending, known, now);
        }
        for fault in &ledger.faults {
            let of_other_boot = self.open_record(&fault.component).filter(|it| it.boot_id != fault.boot_id);
            // It is of this fault only if the fault is that old.
            if of_other_boot.is_some_and(|record| fault.since <= record.last_seen) {
                self.close(&fault.component, Ending::OutlastedReboot, known, now);
                self.open(fault, now, context);
            } else if of_other_boot.is_some() || self.open_of(&fault.component).is_none() {
                let is_new =
                    !ledger.inherited_ids.contains(&fault.id) && fault.found_causes().next().is_some();
                if self.open(fault, fault.since.min(now), context) {
                    self.count = self.count.saturating_add(is_new.into());
                }
            }
        }
        let new_events = std::mem::take(&mut ledger.new_events);
        let current: Vec<Option<usize>> =
            ledger.faults.iter().map(|it| self.open_of(&it.component)).collect();
        for (index, record) in self.records.iter_mut().enumerate() {
            match current.iter().position(|&it| it == Some(index)).and_then(|at| ledger.faults.get(at)) {
                Some(fault) => update(record, fault, suspect(fault, &new_events), known, context),
                None if record.is_open() && known.is_settled => {
                    let (record, machine) =
                        (Arc::make_mut(record), context.node.and_then(|node| node.system_uuid.as_ref()));
                    // Another machine may get the Node's name long afterwards, as one does that is named by its address.
                    let was_out_of_use = record.out_of_use.last().is_some_and(|last| last.count > 0);
                    if was_out_of_use && machine.is_some() && machine == record.system_uuid.as_ref() {
                        count_downtime(record, known.booted_at);
                    }
                    record.ending = Some(Ending::Unknown.to_string());
                }
                None => {}
            }
            link_captures(record, context);
        }
        self.records.retain(|record| !record.is_expired(now));
        while self.records.len() > FaultRecord::MAX_COUNT {
            self.records.remove(self.records.iter().position(|it| !it.is_open()).unwrap_or(0));
        }
    }

    /// False if there is no room, since every record is of a fault that stands.
    fn open<R: Reason>(&mut self, fault: &Fault<R>, began: Timestamp, context: &Context<'_>) -> bool {
        if self.records.iter().filter(|it| it.is_open()).count() >= FaultRecord::MAX_COUNT {
            return false;
        }
        let node = &context.earlier.node;
        let unique = format!("{node} {} {} {began}", fault.component, fault.id);
        self.records.push(Arc::new(FaultRecord {
            name: format!("{}-{}", fault.check, digest(&unique, 8)),
            node: node.clone(),
            system_uuid: None,
            boot_id: fault.boot_id.clone(),
            check: fault.check.clone(),
            component: fault.component.clone(),
            part: fault.device.clone(),
            uuid: None,
            serial: None,
            reason: REPEATED.to_owned(),
            causes: Vec::new(),
            action: fault.action(),
            suspect: Suspect::Unclear.to_string(),
            repeated: false,
            kernel_log: Vec::new(),
            pods: Vec::new(),
            captures: Vec::new(),
            began,
            last_seen: context.now.time,
            ending: None,
            accelerators: 0,
            out_of_use: Vec::new(),
            unknown: UnknownFields::new(),
        }));
        true
    }

    fn close(&mut self, component: &Component, ending: Ending, known: Circumstances, now: Timestamp) {
        if let Some(record) = self.open_of(component).and_then(|index| self.records.get_mut(index)) {
            let record = Arc::make_mut(record);
            count_downtime(record, known.booted_at);
            (record.last_seen, record.ending) = (now.max(record.began), Some(ending.to_string()));
        }
    }
}

/// What has only outlasted a reboot is no new evidence, so in a later boot only a new event points at anything.
fn suspect<R: Reason>(fault: &Fault<R>, new_events: &[(Component, Suspect)]) -> Option<Suspect> {
    let is_first_boot = fault.first_boot_id == fault.boot_id;
    let of_causes = fault.causes.iter().filter(|_| is_first_boot).filter_map(Cause::reason).map(R::suspect);
    let of_events =
        new_events.iter().filter(|(component, _)| *component == fault.component).map(|&(_, it)| it);
    of_causes.chain(of_events).find(|&suspect| suspect != Suspect::Unclear)
}

/// A record keeps what its fault has lost, such as the causes that a reboot has ended.
fn update<R: Reason>(
    record: &mut Arc<FaultRecord>,
    fault: &Fault<R>,
    suspect: Option<Suspect>,
    known: Circumstances,
    context: &Context<'_>,
) {
    let (now, mut next) = (context.now.time, FaultRecord::clone(record));
    (next.uuid, next.serial) = (fault.uuid.clone().or(next.uuid), fault.serial.clone().or(next.serial));
    if let Some(cause) =
        worst(fault.found_causes()).filter(|it| next.reason == REPEATED || it.action > next.action)
    {
        next.reason = cause.name();
    }
    next.action = next.action.max(fault.action());
    next.repeated |= fault.is_repeated();
    // The first is kept, since a driver that hangs is soon followed by the signs of a dead part.
    if let Some(suspect) = suspect.filter(|_| next.points_at(Suspect::Unclear)) {
        next.suspect = suspect.name().to_owned();
    }
    add_new(&mut next.causes, fault.causes.iter().map(|cause| cause.text.clone()));
    add_new(&mut next.kernel_log, fault.evidence().into_iter().flat_map(|evidence| evidence.kernel_log));
    if fault
        .pods
        .iter()
        .any(|pod| !next.pods.iter().any(|hit| (&hit.namespace, &hit.pod) == (&pod.namespace, &pod.pod)))
    {
        let pods = fault.pods.iter().map(|it| HitPod {
            namespace: it.namespace.clone(),
            pod: it.pod.clone(),
            owner: None,
        });
        next.pods = pods.collect();
    }
    next.accelerators = next.accelerators.max(context.earlier.accelerators.len());
    count_downtime(&mut next, known.booted_at);
    if let Some(node) = context.node {
        next.system_uuid = node.system_uuid.clone().or(next.system_uuid);
        let is_part_lost = known.has_accelerators && fault.component.address.is_some() && !fault.can_wait();
        let is_node_lost = node.is_fenced || node.unready_because.is_some();
        let count = if is_node_lost { next.accelerators } else { next.accelerators.min(is_part_lost.into()) };
        let from = if next.out_of_use.is_empty() { next.began } else { now };
        set_out_of_use(&mut next, from, count);
    }
    let is_due = context.is_stopping || now.duration_since(next.last_seen).abs() >= FaultRecord::HEARTBEAT;
    if next != **record || is_due {
        *record = Arc::new(FaultRecord { last_seen: now.max(next.began), ..next });
    }
}

fn add_new(known: &mut Vec<String>, texts: impl Iterator<Item = String>) {
    for text in texts {
        if known.len() < MAX_LOG_LINES && !known.contains(&text) {
            known.push(text);
        }
    }
}

/// The node has been down since the record was last seen, if that was before this boot.
fn count_downtime(record: &mut FaultRecord, booted_at: Option<Timestamp>) {
    if let Some(booted_at) = booted_at.filter(|&booted_at| record.last_seen < booted_at) {
        set_out_of_use(record, record.last_seen, record.accelerators);
        record.last_seen = booted_at;
    }
}

fn set_out_of_use(record: &mut FaultRecord, from: Timestamp, count: usize) {
    let changes = &mut record.out_of_use;
    if changes.last().is_none_or(|last| last.count != count) {
        changes.push(OutOfUse { from, count });
    }
    if changes.len() > MAX_CHANGES_OF_USE {
        let lengths =
            changes.iter().zip(changes.iter().skip(1)).map(|(it, next)| next.from.duration_since(it.from));
        let shortest = lengths.enumerate().min_by_key(|&(_, length)| length).map_or(0, |(index, _)| index);
        changes.remove(shortest);
    }
}

fn link_captures(record: &mut Arc<FaultRecord>, context: &Context<'_>) {
    let last =
        context.earlier.captures.iter().find(|it| it.trigger == record.check && it.time >= record.began);
    let belongs = |time: Timestamp| {
        record.is_open()
            || (record.captures.is_empty() && time.duration_since(record.last_seen) < CAPTURE_MAY_FOLLOW)
    };
    if let Some(id) = last.filter(|capture| belongs(capture.time)).and_then(|capture| capture.id.as_ref())
        && record.captures.len() < MAX_CAPTURES
        && !record.captures.iter().any(|link| link.id == *id)
    {
        Arc::make_mut(record).captures.push(CaptureLink { id: id.clone(), url: None });
    }
    for uploaded in context.uploaded {
        if let Some(index) = record.captures.iter().position(|it| it.id == uploaded.id && it.url.is_none())
            && let Some(link) = Arc::make_mut(record).captures.get_mut(index)
        {
            link.clone_from(uploaded);
        }
    }
}
