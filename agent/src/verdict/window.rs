//! The last findings of one check, summed up in figures and in words.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::finding::{Finding, Ranking};
use crate::model::{Owner, Party, Resource};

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
    steps: VecDeque<(Duration, Finding)>,
}

impl Window {
    /// Keeps as much as `sustain` covers, so that a problem is told by the time that raised it.
    pub(super) fn push(&mut self, elapsed: Duration, finding: Finding, sustain: Duration) {
        self.steps.push_back((elapsed, finding));
        while self.steps.front().is_some_and(|(oldest, _)| self.length() - *oldest >= sustain.min(MAX_SPAN)) {
            self.steps.pop_front();
        }
    }

    fn length(&self) -> Duration {
        self.steps.iter().map(|(elapsed, _)| *elapsed).sum()
    }

    fn mean(&self, value: fn(&Finding) -> f64) -> f64 {
        let sum: f64 =
            self.steps.iter().map(|(elapsed, finding)| elapsed.as_secs_f64() * value(finding)).sum();
        sum / self.length().as_secs_f64().max(f64::MIN_POSITIVE)
    }

    pub(super) fn contention(&self) -> Option<f64> {
        (!self.steps.is_empty()).then(|| self.mean(|finding| finding.contention).min(1.0))
    }

    pub(super) fn is_weak(&self) -> bool {
        self.steps.back().is_some_and(|(_, finding)| finding.is_weak)
    }

    /// Each step counts by its contention, so that calm moments name nobody.
    fn ranked(&self, ranking: fn(&Finding) -> &Ranking, except: &[Arc<Owner>]) -> Vec<Arc<Owner>> {
        let (mut totals, mut weights) = (Ranking::new(), 0.0);
        for (elapsed, finding) in &self.steps {
            let weight = finding.contention * elapsed.as_secs_f64();
            weights += weight;
            for (owner, score) in ranking(finding).iter().filter(|(owner, _)| !except.contains(owner)) {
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
        !self.ranked(|finding| &finding.beyond_share, &[]).is_empty()
    }

    /// Those who cause it, and those who suffer. A cause is named as a victim only if nobody else waits.
    pub(super) fn parties(&self) -> (Vec<Party>, Vec<Party>) {
        let mut causes = self.ranked(|finding| &finding.beyond_share, &[]);
        if causes.is_empty() {
            causes = self.ranked(|finding| &finding.users, &[]);
        }
        let mut victims = self.ranked(|finding| &finding.victims, &causes);
        if victims.is_empty() {
            victims = self.ranked(|finding| &finding.victims, &[]);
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
        let contention = self.mean(|finding| finding.contention);
        let who = match () {
            () if self.is_weak() => "tasks",
            () if self.mean(|finding| f64::from(finding.is_of_daemons)) > 0.5 => "system daemons",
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
            .map(|(_, finding)| finding)
            .max_by(|a, b| a.contention.total_cmp(&b.contention));
        if let Some(finding) = worst.filter(|finding| !finding.circumstance.is_empty()) {
            text = format!("{text} {}", finding.circumstance);
        }
        text
    }

    /// Why there is no problem, for whoever has seen high pressure on a dashboard.
    pub(super) fn pressure_set_aside(&self) -> Option<String> {
        let pressure = self.mean(|finding| finding.pressure);
        (pressure - self.mean(|finding| finding.contention) >= PUZZLING).then(|| {
            format!("raw pressure is {:.0}%, but not because the node has run short", pressure * 100.0)
        })
    }
}
