//! When the services last restarted, and whether that is too often.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    model::{KUBELET, Service},
    settings::Limits,
};

/// By service, as many of the latest as its limit.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Restarts(BTreeMap<String, Vec<Timestamp>>);

impl Restarts {
    pub(super) fn add(&mut self, service: &Service, count: u64, limits: &Limits, now: Timestamp) {
        if count > 0 {
            let (times, limit) = (self.0.entry(service.name.clone()).or_default(), limit(service, limits));
            times.extend((0..count).take(limit).map(|_| now));
            times.drain(..times.len().saturating_sub(limit));
        }
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(super) fn has_settled(&self, service: &Service, limits: &Limits, now: Timestamp) -> bool {
        self.ages(service, now).last().is_none_or(|age| age >= limits.window / 2)
    }

    /// How often, in words, if it has reached its limit and has not settled since.
    pub(super) fn too_often(&self, service: &Service, limits: &Limits, now: Timestamp) -> Option<String> {
        let limit = limit(service, limits);
        let count = self.ages(service, now).filter(|&age| age < limits.window).count();
        (count >= limit && !self.has_settled(service, limits, now))
            .then(|| format!("{limit} times in {}", humantime::format_duration(limits.window)))
    }

    fn ages(&self, service: &Service, now: Timestamp) -> impl Iterator<Item = Duration> {
        self.0
            .get(&service.name)
            .into_iter()
            .flatten()
            .map(move |&time| now.duration_since(time).unsigned_abs())
    }
}

/// The GPU Operator's toolkit restarts the runtime both as it starts and as it stops. It may do so with a signal, which
/// looks like a failure.
fn limit(service: &Service, limits: &Limits) -> usize {
    if service.name == KUBELET { limits.restarts } else { 2 * limits.restarts }
}
