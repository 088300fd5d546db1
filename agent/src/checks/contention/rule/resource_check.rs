//! One contention check: its state, its recent estimates, and the verdict that tells of both.

use std::time::Duration;

use jiff::Timestamp;

use super::{estimate::Estimate, hysteresis::Hysteresis, step::NoData, window::Window};
use crate::{
    checks::contention::settings::Thresholds,
    model::{Basis, Measure, Party, Resource, Spec, State, Verdict},
};

const WEAKER: &str = "this verdict is weaker, since there is no per-pod data to set pods' own limits aside";

pub(super) struct ResourceCheck {
    hysteresis: Hysteresis,
    window: Window,
    pub(super) resource: Resource,
    pub(super) verdict: Verdict,
}

impl ResourceCheck {
    pub(super) fn new(spec: &Spec, resource: Resource, now: Timestamp) -> Self {
        let (hysteresis, window) = Default::default();
        Self { hysteresis, window, resource, verdict: Verdict::measuring(spec.id, now) }
    }

    pub(super) fn adopt(&mut self, standing: &Verdict, thresholds: &Thresholds) {
        if self.hysteresis.adopt(thresholds) {
            self.verdict = Verdict { contention: self.verdict.contention.take(), ..standing.clone() };
        }
    }

    pub(super) fn step(
        &mut self,
        found: Result<Estimate, NoData>,
        elapsed: Duration,
        thresholds: &Thresholds,
        now: Timestamp,
    ) {
        let mut unavailable = None;
        match found {
            Ok(estimate) => {
                self.hysteresis.measured(estimate.contention, elapsed, thresholds);
                self.window.push(elapsed, estimate, thresholds.sustain);
            }
            Err(why) => {
                self.hysteresis.unmeasured(&why, elapsed, thresholds);
                if let NoData::Unavailable(why) = why {
                    unavailable = Some(why);
                }
            }
        }
        let Some(state) = self.hysteresis.state() else { return };
        if unavailable.is_some() || state == State::Unknown {
            self.window = Window::default();
        }
        self.verdict.contention = self.measure(state, thresholds);

        let is_new = state != self.verdict.state;
        if is_new {
            self.verdict.state = state;
            self.verdict.since = now;
        }
        let (reason, message) = match state {
            // A problem keeps the evidence that raised it, which is also what its Node says.
            State::Problem if !is_new => return,
            State::Problem => ("SustainedPressure", self.explain(true)),
            State::Ok => ("NoContention", self.explain(false)),
            State::Unknown => (
                Verdict::CANNOT_MEASURE,
                unavailable
                    .unwrap_or_else(|| "the kernel's counters do not advance as they should".to_owned()),
            ),
        };
        self.verdict.reason = reason.to_owned();
        self.verdict.message = message;
    }

    fn measure(&self, state: State, thresholds: &Thresholds) -> Option<Measure> {
        let (causes, victims) =
            if state == State::Problem { self.window.parties() } else { Default::default() };
        Some(Measure {
            ratio: self.window.contention()?,
            threshold_ratio: thresholds.set_at,
            clear_threshold_ratio: thresholds.clear_below,
            basis: if self.window.is_weak() { Basis::Node } else { Basis::Pods },
            causes,
            victims,
        })
    }

    fn explain(&self, is_problem: bool) -> String {
        let resource = self.resource;
        let (causing, next_step) = match resource {
            Resource::Cpu if self.window.is_any_beyond_its_share() => (
                "using most beyond their share",
                "move work off this node, or raise those pods' CPU requests",
            ),
            Resource::Cpu => ("using most CPU", "move work off this node"),
            Resource::Memory => {
                ("using most memory", "move work off this node, or raise those pods' memory requests")
            }
            Resource::Io | Resource::Irq => {
                ("using the disk most", "move disk-heavy work off this node, or limit it")
            }
        };
        let named = |role: &str, parties: &[Party]| {
            let names: Vec<&str> = parties.iter().map(|party| party.name.as_str()).collect();
            (!names.is_empty()).then(|| format!("{role}: {}", names.join(", ")))
        };
        let mut parts = vec![self.window.describe(resource)];
        if let Some(measure) = self.verdict.contention.as_ref().filter(|_| is_problem) {
            parts.extend(named(causing, &measure.causes));
            parts.extend(named("waiting most", &measure.victims));
            parts.push(
                if measure.causes.is_empty() { "move work off this node" } else { next_step }.to_owned(),
            );
            parts.extend((measure.basis == Basis::Node).then(|| WEAKER.to_owned()));
        } else {
            parts.extend(self.window.pressure_set_aside());
        }
        parts.join("; ")
    }
}
