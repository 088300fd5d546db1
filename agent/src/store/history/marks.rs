//! The changes of verdict and the Xids. They are put into words only for a report.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

use crate::model::{Check, Mark, MarkKind, PciAddress, Reading, State, Status, XidCount};

pub(super) const MAX_MARKS: usize = 128;
const ALIKE_WITHIN: Duration = Duration::from_secs(30);

/// The device, the code, and whether it is a switch's.
type Kind = (PciAddress, u32, bool);

#[derive(Clone, Default)]
pub(super) struct Marks {
    /// Apart, so that a storm of Xids pushes out no verdict.
    changes: VecDeque<(Duration, Check, State)>,
    xids: VecDeque<(Duration, Kind, u64)>,
    // What the last marks were made from.
    states: BTreeMap<Check, State>,
    xid_counts: Vec<XidCount>,
    has_read_backlog: bool,
}

impl Marks {
    pub(super) fn observe(&mut self, status: &Status, now: Duration) {
        self.mark_verdicts(status, now);
        self.mark_xids(status, now);
    }

    fn mark_verdicts(&mut self, status: &Status, now: Duration) {
        for verdict in status.verdicts.iter().filter(|verdict| verdict.is_reached()) {
            let is_change = match self.states.insert(verdict.check, verdict.state) {
                Some(before) => before != verdict.state,
                // Unless an earlier agent raised it.
                None => {
                    verdict.state == State::Problem
                        && status.time.duration_since(verdict.since).unsigned_abs() <= now
                }
            };
            if is_change {
                push(&mut self.changes, (now, verdict.check, verdict.state));
            }
        }
    }

    /// Those that were in the kernel's log before the agent started have no known time.
    fn mark_xids(&mut self, status: &Status, now: Duration) {
        let are_new = std::mem::replace(&mut self.has_read_backlog, status.sources.kmsg != Reading::Pending);
        if status.xids == self.xid_counts {
            return;
        }
        let known = std::mem::replace(&mut self.xid_counts, status.xids.clone());
        let kind_of = |xid: &XidCount| (xid.address, xid.code, xid.of_switch);
        let known: BTreeMap<Kind, u64> = known.iter().map(|xid| (kind_of(xid), xid.count)).collect();
        for xid in status.xids.iter().filter(|_| are_new) {
            let kind = kind_of(xid);
            let count = xid.count.saturating_sub(known.get(&kind).copied().unwrap_or(0));
            if count == 0 {
                continue;
            }
            let mut recent = self.xids.iter_mut().filter(|(at, ..)| now.saturating_sub(*at) < ALIKE_WITHIN);
            match recent.find(|(_, other, _)| *other == kind) {
                Some((.., alike)) => *alike = alike.saturating_add(count),
                None => push(&mut self.xids, (now, kind, count)),
            }
        }
    }

    /// Those that `time_of` gives a time, oldest first.
    pub(super) fn export(&self, time_of: impl Fn(Duration) -> Option<Timestamp>) -> Vec<Mark> {
        let xids = self.xids.iter().filter_map(|&(at, (address, code, of_switch), count)| {
            let text = format!("{} {code} at {address}", if of_switch { "SXid" } else { "Xid" });
            Some(Mark { time: time_of(at)?, kind: MarkKind::Xid, text, count })
        });
        let changes = self.changes.iter().filter_map(|&(at, check, state)| {
            let kind = match state {
                State::Problem => MarkKind::Problem,
                State::Ok => MarkKind::Ok,
                State::Unknown => MarkKind::Unknown,
            };
            Some(Mark { time: time_of(at)?, kind, text: format!("{check}: {state}"), count: 1 })
        });
        let mut marks: Vec<Mark> = xids.chain(changes).collect();
        marks.sort_by_key(|mark| mark.time);
        marks
    }
}

fn push<T>(marks: &mut VecDeque<T>, mark: T) {
    if marks.len() == MAX_MARKS {
        marks.pop_front();
    }
    marks.push_back(mark);
}
