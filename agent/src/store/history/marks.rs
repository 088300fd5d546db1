//! The changes of verdict, and the checks' events.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    model::{Mark, Named, State, Status},
    view::Occurrence,
};

pub(super) const MAX_MARKS: usize = 128;
/// Events with the same text are one mark if they come within this time.
const ALIKE_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(super) struct Marks {
    /// Apart, so that a storm of events pushes out no verdict.
    changes: VecDeque<(Duration, Occurrence)>,
    events: VecDeque<(Duration, Occurrence)>,
    /// Each check's state in the last status.
    states: BTreeMap<String, State>,
}

impl Marks {
    pub(super) fn add_verdicts(&mut self, status: &Status, now: Duration) {
        for verdict in status.verdicts.iter().filter(|verdict| verdict.is_reached()) {
            let (check, state) = (&verdict.check, verdict.state);
            let is_change = match self.states.insert(check.clone(), state) {
                Some(before) => before != state,
                // Unless an earlier agent raised it.
                None => {
                    state == State::Problem && status.time.duration_since(verdict.since).unsigned_abs() <= now
                }
            };
            if is_change {
                let change = Occurrence { kind: state.name(), text: format!("{check}: {state}"), count: 1 };
                push(&mut self.changes, (now, change));
            }
        }
    }

    pub(super) fn add_event(&mut self, event: Occurrence, now: Duration) {
        let mut recent = self.events.iter_mut().filter(|(at, _)| now.saturating_sub(*at) < ALIKE_WITHIN);
        match recent.find(|(_, other)| other.text == event.text) {
            Some((_, alike)) => alike.count = alike.count.saturating_add(event.count),
            None => push(&mut self.events, (now, event)),
        }
    }

    /// Those that `time_of` gives a time, oldest first.
    pub(super) fn export(&self, time_of: impl Fn(Duration) -> Option<Timestamp>) -> Vec<Mark> {
        let mark = |(at, Occurrence { kind, text, count }): &(Duration, Occurrence)| {
            Some(Mark { time: time_of(*at)?, kind, text: text.clone(), count: *count })
        };
        let mut marks: Vec<Mark> = self.events.iter().chain(&self.changes).filter_map(mark).collect();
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
