//! Which captures are owed, and when each is due.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    checks,
    model::{Capture, NODE_NOT_READY, Spec, Status},
    node::SeenNode,
};

/// The name of a check or `node-not-ready`, and when this instance of its problem began.
type Trigger = (&'static str, Timestamp);

fn triggers(status: &Status, node: &SeenNode) -> BTreeSet<Trigger> {
    let of_check = |check: &'static Spec| status.onsets(check.id).into_iter().map(|since| (check.id, since));
    checks::specs().flat_map(of_check).chain(node.turned_unready.map(|at| (NODE_NOT_READY, at))).collect()
}

pub(super) struct CaptureScheduler {
    started: Timestamp,
    /// By trigger, the time of the newest capture that an earlier agent stored.
    inherited: BTreeMap<String, Timestamp>,
    last_tried: BTreeMap<String, Timestamp>,
    known: BTreeSet<Trigger>,
    owed: BTreeSet<&'static str>,
    /// Owed only for as long as their problem stands.
    failed: BTreeSet<&'static str>,
}

impl CaptureScheduler {
    pub(super) fn new(earlier: Vec<Capture>, started: Timestamp) -> Self {
        let inherited: BTreeMap<_, _> = earlier.into_iter().map(|old| (old.trigger, old.time)).collect();
        let (known, owed, failed) = Default::default();
        Self { started, last_tried: inherited.clone(), inherited, known, owed, failed }
    }

    pub(super) fn note(&mut self, status: &Status, node: &SeenNode, is_enabled: bool) {
        let present = triggers(status, node);
        let new = present.difference(&self.known).filter(|new| !self.is_inherited(new));
        let new: Vec<&str> = new.map(|&(trigger, _)| trigger).collect();
        self.owed.extend(new);
        self.known = present;
        let stands = |trigger: &str| {
            if trigger == NODE_NOT_READY { !node.is_ready() } else { status.is_problem(trigger) }
        };
        self.owed.retain(|_| is_enabled);
        self.failed.retain(|trigger| is_enabled && stands(trigger));
    }

    fn is_inherited(&self, &(trigger, since): &Trigger) -> bool {
        // A capture's name has whole seconds. Contention is dated by the Node's condition, which comes later.
        let is_contention = checks::spec(trigger).is_some_and(|check| !check.has_faults());
        let slack = SignedDuration::from_secs(if is_contention { 60 } else { 1 });
        since < self.started
            && self.inherited.get(trigger).is_some_and(|&time| since.duration_since(time) < slack)
    }

    pub(super) fn take_due(&mut self, interval: Duration) -> Option<&'static str> {
        let age = |time: &Timestamp| Timestamp::now().duration_since(*time).unsigned_abs();
        let is_due = |trigger: &&str| self.last_tried.get(*trigger).is_none_or(|time| age(time) >= interval);
        let trigger = self.owed.union(&self.failed).copied().find(is_due)?;
        self.owed.remove(trigger);
        self.failed.remove(trigger);
        Some(trigger)
    }

    /// What has begun by now is in this capture.
    pub(super) fn begun(&mut self, trigger: &str, status: &Status, node: &SeenNode) {
        self.known.extend(triggers(status, node).into_iter().filter(|&(of, _)| of == trigger));
        self.last_tried.insert(trigger.to_owned(), status.time);
    }

    pub(super) fn failed(&mut self, trigger: &'static str) {
        self.failed.insert(trigger);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_capture_that_failed_is_owed_only_until_the_node_is_ready_again() {
        let status = Status::new("a".to_owned(), "/".to_owned(), Timestamp::now());
        let (mut scheduler, mut node) = (CaptureScheduler::new(Vec::new(), status.time), SeenNode::default());
        let due_when_ready_is = |ready: &str| {
            let seen = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
            node.update(&serde_json::from_value(seen).unwrap());
            scheduler.note(&status, &node, true);
            scheduler.take_due(Duration::ZERO).inspect(|trigger| scheduler.failed(trigger))
        };
        assert_eq!(
            ["True", "False", "False", "True"].map(due_when_ready_is),
            [None, Some(NODE_NOT_READY), Some(NODE_NOT_READY), None]
        );
    }
}
