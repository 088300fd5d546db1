//! The rules. They do no I/O and read no clock: samples and times go in, and verdicts come out.

mod cpu;
mod dwell;
mod finding;
mod fpga;
mod gpu;
mod io;
mod judge;
mod ledger;
mod memory;
mod self_limited;
mod step;
#[cfg(test)]
mod tests;
mod window;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    config::{Checks, Contention},
    model::{Check, CpuSet, Groups, Load, Named, Pressure, Reading, Resource, SelfLimited, Verdict},
};
use finding::{Finding, NEGLIGIBLE};
pub(crate) use fpga::FpgaHealth;
pub(crate) use gpu::{GpuHealth, Look};
use judge::Judge;
use step::{Blind, GroupsStep, Step};

/// The pods are still read for this long after the pressure, so that bursts need no new baseline each.
const LINGER: Duration = Duration::from_secs(5);

/// The node's counters at one moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    /// On the monotonic clock, so that setting the date changes no rate.
    pub(crate) at: Duration,
    pub(crate) pressure: Reading<Pressure>,
    pub(crate) load: Reading<Load>,
    /// `None` if they were not read this time.
    pub(crate) groups: Option<Reading<Groups>>,
}

pub(crate) struct Rules {
    previous: Option<Sample>,
    judges: Vec<Judge>,
    /// Until when each resource's per-pod files are wanted.
    suspected: BTreeMap<Resource, Duration>,
    has_per_pod_data: bool,
    shared_pool: Option<CpuSet>,
    /// Whether a survey has passed it by, or a reading has failed, since it was read.
    is_pool_old: bool,
    last_survey: Option<Arc<Groups>>,
    self_limited: Arc<Vec<SelfLimited>>,
}

impl Rules {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self {
            previous: None,
            judges: Check::ALL.iter().filter_map(|&check| Judge::new(check, now)).collect(),
            suspected: BTreeMap::new(),
            has_per_pod_data: false,
            shared_pool: None,
            is_pool_old: false,
            last_survey: None,
            self_limited: Arc::default(),
        }
    }

    /// A check that is switched off forgets what it has seen.
    pub(crate) fn enable(&mut self, checks: &Checks, now: Timestamp) {
        let mut running = std::mem::take(&mut self.judges);
        for &check in Check::ALL.iter().filter(|&&check| checks.of(check).enabled) {
            let kept = running.extract_if(.., |judge| judge.verdict.check == check).next();
            self.judges.extend(kept.or_else(|| Judge::new(check, now)));
        }
    }

    /// The resources for which `sample`, so far node-wide, needs the pods' files to be judged.
    pub(crate) fn wanted(&mut self, sample: &Sample) -> Vec<Resource> {
        let step = Step { before: self.previous.as_ref().unwrap_or(sample), after: sample };
        for resource in self.judges.iter().map(|judge| judge.resource) {
            if self.ceiling(&step, resource).is_ok_and(|most| most.contention >= NEGLIGIBLE) {
                self.suspected.insert(resource, sample.at + LINGER);
            }
        }
        // A pool that has shrunk meanwhile would hide a shortage from the ceiling.
        let needs_pool = self.is_pool_old && cpu::has_queue(&step);
        let is_suspected =
            |resource: Resource| self.suspected.get(&resource).is_some_and(|&until| sample.at <= until);
        let is_wanted = |&resource: &Resource| {
            is_suspected(resource)
                || (resource == Resource::Cpu && needs_pool)
                || (resource == Resource::Memory && is_suspected(Resource::Io))
        };
        Resource::JUDGED.iter().copied().filter(is_wanted).collect()
    }

    pub(crate) fn step(&mut self, sample: Sample, settings: &Contention, now: Timestamp) {
        if let Some(reading) = &sample.groups {
            self.has_per_pod_data = reading.data().is_some();
            if matches!(reading, Reading::Failed { .. }) {
                // Without it, a full pool among idle CPUs would pass for calm.
                self.is_pool_old = true;
            } else if reading.data().is_none_or(|groups| groups.resources.contains(&Resource::Cpu)) {
                (self.shared_pool, self.is_pool_old) = (reading.data().and_then(cpu::shared_pool), false);
            }
        }
        let step = Step { before: self.previous.as_ref().unwrap_or(&sample), after: &sample };
        let elapsed = sample.at.saturating_sub(step.before.at);
        let findings: Vec<_> = self.judges.iter().map(|judge| self.find(&step, judge.resource)).collect();
        for (judge, found) in self.judges.iter_mut().zip(findings) {
            judge.step(found, elapsed, &settings.of(judge.resource), now);
        }
        self.previous = Some(sample);
    }

    /// Takes a reading of all the pods' pressure. These come at a slow pace, pressure or not.
    pub(crate) fn survey(&mut self, reading: &Reading<Groups>) {
        let latest = reading.shared();
        let step = self.last_survey.as_deref().zip(latest.as_deref());
        self.self_limited = Arc::new(
            step.map(|(before, after)| self_limited::find(GroupsStep { before, after })).unwrap_or_default(),
        );
        self.is_pool_old = matches!(reading, Reading::Failed { .. })
            || latest.as_ref().is_some_and(|groups| !groups.resources.contains(&Resource::Cpu));
        self.last_survey = latest;
    }

    fn ceiling(&self, step: &Step<'_>, resource: Resource) -> Result<Finding, Blind> {
        match resource {
            Resource::Cpu => cpu::ceiling(step, self.shared_pool.as_ref()),
            Resource::Memory => memory::ceiling(step),
            Resource::Io | Resource::Irq => io::ceiling(step),
        }
    }

    fn find(&self, step: &Step<'_>, resource: Resource) -> Result<Finding, Blind> {
        let most = self.ceiling(step, resource)?;
        match resource {
            _ if most.contention < NEGLIGIBLE => {
                Ok(Finding { contention: 0.0, is_weak: !self.has_per_pod_data, ..most })
            }
            Resource::Cpu => cpu::judge(step, self.shared_pool.as_ref(), most),
            Resource::Memory => memory::judge(step, most),
            Resource::Io | Resource::Irq => io::judge(step, most),
        }
    }

    /// Takes over a problem that an earlier agent found. It then clears as if this one had found it.
    pub(crate) fn adopt(&mut self, standing: &Verdict, settings: &Contention) {
        for judge in self.judges.iter_mut().filter(|judge| judge.verdict.check == standing.check) {
            judge.adopt(standing, &settings.of(judge.resource));
        }
    }

    pub(crate) fn verdicts(&self) -> Vec<Verdict> {
        self.judges.iter().map(|judge| judge.verdict.clone()).collect()
    }

    pub(crate) fn self_limited(&self) -> Arc<Vec<SelfLimited>> {
        self.self_limited.clone()
    }
}
