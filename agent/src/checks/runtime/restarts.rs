//! When the services last restarted, and whether that is too often.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    model::{KUBELET, Service},
    settings::Limits,
};

/// Nobody restarts a service on purpose this many times as often as its limit.
const BEYOND_PURPOSE: usize = 4;

/// The latest of each service. The rule stores them until the next boot.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Restarts {
    /// Whatever their cause.
    restarts: BTreeMap<String, Vec<Timestamp>>,
    /// Those that followed a failure.
    failures: BTreeMap<String, Vec<Timestamp>>,
}

/// What a service's restarts within the window amount to.
pub(super) enum Rate {
    /// It has had none for half the window.
    Settled,
    Low,
    /// At least this many, perhaps on purpose.
    High(usize),
    /// At least this many, and not on purpose.
    Failing(usize),
}

impl Restarts {
    /// Adds those that came between two readings.
    pub(super) fn add(&mut self, before: &Service, service: &Service, limits: &Limits, now: Timestamp) {
        let limit = limit(service, limits);
        let failures = service.restarts_after_failure.saturating_sub(before.restarts_after_failure);
        for (by_service, count, kept) in [
            (&mut self.restarts, service.restarts.saturating_sub(before.restarts), BEYOND_PURPOSE * limit),
            (&mut self.failures, failures, limit),
        ] {
            if count > 0 {
                let times = by_service.entry(service.name.clone()).or_default();
                times.extend((0..count).take(kept).map(|_| now));
                times.drain(..times.len().saturating_sub(kept));
            }
        }
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.restarts.remove(name);
        self.failures.remove(name);
    }

    pub(super) fn rate(&self, service: &Service, limits: &Limits, now: Timestamp) -> Rate {
        let within = |by_service: &BTreeMap<String, Vec<Timestamp>>, span: Duration| {
            let times = by_service.get(&service.name).into_iter().flatten();
            times.filter(|&&time| now.duration_since(time).unsigned_abs() < span).count()
        };
        let (limit, restarts) = (limit(service, limits), within(&self.restarts, limits.window));
        if within(&self.restarts, limits.window / 2) == 0 {
            Rate::Settled
        } else if within(&self.failures, limits.window) >= limit {
            Rate::Failing(limit)
        } else if restarts >= BEYOND_PURPOSE * limit {
            Rate::Failing(BEYOND_PURPOSE * limit)
        } else if restarts >= limit {
            Rate::High(limit)
        } else {
            Rate::Low
        }
    }
}

/// The GPU Operator's toolkit restarts the runtime both as it starts and as it stops. It may do so with a signal, which
/// looks like a failure.
fn limit(service: &Service, limits: &Limits) -> usize {
    if service.name == KUBELET { limits.restarts } else { 2 * limits.restarts }
}
