//! Turns a figure for each moment into a state that changes only when the figure lasts.

use std::time::Duration;

use super::step::NoData;
use crate::{checks::contention::settings::Thresholds, model::State};

/// Each second above the threshold adds 1 s to a timer, and each below both thresholds takes off this many.
/// So a dip does not start the count again, and bursts add up only if they fill three quarters of the time.
const SETBACK: u32 = 3;
/// One long pause must not use up the time for which a verdict outlives its evidence.
const MAX_UNMEASURED_STEP: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Hysteresis {
    /// `None` until the first figure, or the first failure to get one.
    state: Option<State>,
    /// Time at or above the threshold, less setbacks.
    high_for: Duration,
    /// Time below the clear threshold, less setbacks.
    low_for: Duration,
    /// Time since there was a figure.
    unmeasured_for: Duration,
}

impl Hysteresis {
    pub(super) fn state(&self) -> Option<State> {
        self.state
    }

    /// Takes over a problem that an earlier agent found, unless what has been seen since disproves it.
    pub(super) fn adopt(&mut self, thresholds: &Thresholds) -> bool {
        let is_disproved = self.low_for >= thresholds.clear || self.unmeasured_for > thresholds.clear;
        let adopts = self.state != Some(State::Problem) && !is_disproved;
        if adopts {
            self.state = Some(State::Problem);
        }
        adopts
    }

    pub(super) fn measured(&mut self, contention: f64, elapsed: Duration, thresholds: &Thresholds) {
        self.unmeasured_for = Duration::ZERO;
        let is_high = contention >= thresholds.set_at;
        if is_high {
            // No single step, such as one across a short suspension, can raise a problem alone.
            self.high_for = (self.high_for + elapsed.min(thresholds.sustain / 2)).min(thresholds.sustain);
            self.low_for = self.low_for.saturating_sub(elapsed * SETBACK);
        } else if contention < thresholds.clear_below {
            self.low_for = (self.low_for + elapsed).min(thresholds.clear);
            self.high_for = self.high_for.saturating_sub(elapsed * SETBACK);
        } else {
            // Or rare spikes on top of a moderate load would add up without limit.
            self.high_for = self.high_for.saturating_sub(elapsed);
        }
        if self.state == Some(State::Problem) {
            if self.low_for >= thresholds.clear {
                self.state = Some(State::Ok);
                self.high_for = Duration::ZERO;
            }
        } else if is_high && self.high_for >= thresholds.sustain {
            self.state = Some(State::Problem);
            self.low_for = Duration::ZERO;
        } else {
            self.state = Some(State::Ok);
        }
    }

    /// Not knowing is no recovery, but a taint must not stand for ever on old evidence either.
    pub(super) fn unmeasured(&mut self, why: &NoData, elapsed: Duration, thresholds: &Thresholds) {
        if *why != NoData::Baseline {
            self.high_for = Duration::ZERO;
        }
        self.unmeasured_for += elapsed.min(MAX_UNMEASURED_STEP);
        let holds = self.state == Some(State::Problem) || !matches!(why, NoData::Unavailable(_));
        // The step that sets a baseline and the gap before it are over within two seconds.
        if !holds || self.unmeasured_for > thresholds.clear.max(2 * MAX_UNMEASURED_STEP) {
            self.state = Some(State::Unknown);
        }
    }
}
