//! The last minutes of the status, in bounded memory. Times are the agent's uptime until they are exported.

mod frames;
mod marks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use frames::{Frames, SPAN};
use jiff::Timestamp;
use marks::Marks;

use crate::{
    model::{Status, Timeline},
    view::Tracker,
};

/// Every second sample of pressure, whatever its jitter.
const MIN_STEP: Duration = Duration::from_millis(1500);

/// Fills a [`History`] from each status.
pub(crate) struct Recorder {
    trackers: Vec<Box<dyn Tracker>>,
    pub(crate) history: History,
}

#[derive(Clone, Default)]
pub(crate) struct History {
    frames: Frames,
    marks: Marks,
}

impl Recorder {
    pub(crate) fn new(trackers: Vec<Box<dyn Tracker>>) -> Self {
        Self { trackers, history: History::default() }
    }

    pub(crate) fn observe(&mut self, status: &Status, now: Duration) {
        let History { frames, marks } = &mut self.history;
        marks.add_verdicts(status, now);
        for event in self.trackers.iter_mut().flat_map(|tracker| tracker.events(status)) {
            marks.add_event(event, now);
        }
        if frames.latest().is_none_or(|latest| now.saturating_sub(latest) >= MIN_STEP) {
            frames.push(now, self.trackers.iter_mut().flat_map(|tracker| tracker.points(status)));
        }
    }
}

impl History {
    /// `now` and `time` are the same moment on the two clocks.
    pub(crate) fn timeline(&self, now: Duration, time: Timestamp) -> Timeline {
        let time_of = |at: Duration| {
            let age = Some(now.saturating_sub(at)).filter(|&age| age <= SPAN)?;
            Timestamp::from_millisecond(time.checked_sub(age).ok()?.as_millisecond()).ok()
        };
        let (times, series) = self.frames.export(time_of);
        Timeline { times, series, marks: self.marks.export(time_of) }
    }
}
