//! The last estimates of one check, summed up in figures and in words.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::estimate::{Estimate, Ranking};
use crate::{
    checks::contention::model::Owner,
    model::{Party, Resource},
};

const MAX_SPAN: Duration = Duration::from_secs(60);
const MAX_NAMED: usize = 3;
/// A group is named only if its score is at least this share of the highest.
const WORTH_NAMING: f64 = 0.25;
/// Nor is it named for less than this much of a CPU, or of its time.
const SLIGHT: f64 = 0.05;
/// Node-wide pressure is mentioned when it is this far above contention, since people will wonder.
const PUZZLING: f64 = 0.1;
const MAX_NAME_LENGTH: usize = 100;

#[derive(Default)]
pub(super) struct Window {
    steps: VecDeque<(Duration, Estimate)>,
}

impl Window {
    /// Keeps as much as `sustain` covers, so that a problem is told by the time that raised it.
    pub(super) fn push(&mut self, elapsed: Duration, estimate: Estimate, sustain: Duration) {
        self.steps.push_back((elapsed, estimate));
        while self.steps.front().is_some_and(|(oldest, _)| self.length() - *oldest >= sustain.min(MAX_SPAN)) {
            self.steps.pop_front();
        }
    }

    fn length(&self) -> Duration {
        self.steps.iter().map(|(elapsed, _)| *elapsed).sum()
    }

    fn mean(&self, value: fn(&Estimate) -> f64) -> f64 {
        let sum: f64 =
            self.steps.iter().map(|(elapsed, estimate)| elapsed.as_secs_f64() * value(estimate)).sum();
        sum / self.length().as_secs_f64().max(f64::MIN_POSITIVE)
    }

    pub(super) fn contention(&self) -> Option<f64> {
        (!self.steps.is_empty()).then(|| self.mean(|estimate| estimate.contention).min(1.0))
    }

    pub(super) fn is_weak(&self) -> bool {
        self.steps.back().is_some_and(|(_, estimate)| estimate.is_weak)
    }

    /// Each step counts by its contention, so that calm moments name nobody.
    fn ranked(&self, ranking: fn(&Estimate) -> &Ranking, except: &[Arc<Owner>]) -> Vec<Arc<Owner>> {
        let (mut totals, mut weights) = (Ranking::new(), 0.0);
        for (elapsed, estimate) in &self.steps {
            let weight = estimate.contention * elapsed.as_secs_f64();
            weights += weight;
            for (owner, score) in ranking(estimate).iter().filter(|(owner, _)| !except.contains(owner)) {
                match totals.iter_mut().find(|(known, _)| known == owner) {
                    Some((_, total)) => *total += score * weight,
                    None => totals.push((owner.clone(), score * weight)),
                }
            }
        }
        totals.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let least = totals.first().map_or(0.0, |(_, highest)| highest * WORTH_NAMING).max(SLIGHT * weights);
        totals.into_iter().filter(|&(_, total)| total > least).map(|(owner, _)| owner).collect()
    }

    pub(super) fn is_any_beyond_its_share(&self) -> bool {
        !self.ranked(|estimate| &estimate.beyond_share, &[]).is_empty()
    }

    /// Those who cause it, and those who suffer. A cause is named as a victim only if nobody else waits.
    pub(super) fn parties(&self) -> (Vec<Party>, Vec<Party>) {
        let mut causes = self.ranked(|estimate| &estimate.beyond_share, &[]);
        if causes.is_empty() {
            causes = self.ranked(|estimate| &estimate.users, &[]);
        }
        let mut victims = self.ranked(|estimate| &estimate.victims, &causes);
        if victims.is_empty() {
            victims = self.ranked(|estimate| &estimate.victims, &[]);
        }
        let party = |owner: &Arc<Owner>| Party {
            name: owner.to_string().chars().take(MAX_NAME_LENGTH).collect(),
            pod: owner.pod_name().cloned(),
        };
        let named = |owners: &[Arc<Owner>]| owners.iter().take(MAX_NAMED).map(party).collect();
        (named(&causes), named(&victims))
    }

    /// Such as "pods waited for CPU 58% of the last 30s with 2 of 2 CPUs busy".
    pub(super) fn describe(&self, resource: Resource) -> String {
        let contention = self.mean(|estimate| estimate.contention);
        let who = match () {
            () if self.is_weak() => "tasks",
            () if self.mean(|estimate| f64::from(estimate.is_of_daemons)) > 0.5 => "system daemons",
            () => "pods",
        };
        let what = match resource {
            Resource::Cpu => "CPU",
            Resource::Memory => "memory",
            Resource::Io | Resource::Irq => "I/O",
        };
        let seconds = self.length().as_secs_f64().round().max(1.0);
        let mut text = format!("{who} waited for {what} {:.0}% of the last {seconds}s", contention * 100.0);
        // Of equally bad moments, the last.
        let worst = self
            .steps
            .iter()
            .map(|(_, estimate)| estimate)
            .max_by(|a, b| a.contention.total_cmp(&b.contention));
        if let Some(estimate) = worst.filter(|estimate| !estimate.circumstance.is_empty()) {
            text = format!("{text} {}", estimate.circumstance);
        }
        text
    }

    /// Why there is no problem, for whoever has seen high pressure on a dashboard.
    pub(super) fn pressure_set_aside(&self) -> Option<String> {
        let pressure = self.mean(|estimate| estimate.pressure);
        (pressure - self.mean(|estimate| estimate.contention) >= PUZZLING).then(|| {
            format!("raw pressure is {:.0}%, but not because the node has run short", pressure * 100.0)
        })
    }
}
