//! An uncorrected error is a fault. Corrected ones are a warning, by their rate on one DIMM.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    EDAC, SPEC,
    read::{Controller, Dimm, Edac, controllers},
    settings::MemorySettings,
};
use crate::{
    engine::{
        Assessment, Cause, Conclusion, Context, Ends, FaultRule, Ledger, LogLine, Observation, Part, Reason,
        Warning,
    },
    model::{Action, Component, Health, Reading, Spec, named_enum},
};

const DAY: Duration = Duration::from_hours(24);
/// This driver counts every record from firmware that is not "corrected" as uncorrected, informational ones too.
/// A real one also makes the kernel take its page out of use.
const FIRMWARE_DRIVER: &str = "ghes_edac";

named_enum! {
    Symptom {
        UncorrectedError = "UncorrectedError",
    }
}

impl Reason for Symptom {
    fn is_event(self) -> bool {
        true
    }

    /// EDAC gives no serial number, so a reboot is the only sign that a DIMM may have been replaced.
    fn ends(self, _: Action) -> Ends {
        Ends::Reboot
    }
}

/// What the rule stores until the next boot.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct LastCounts {
    /// Each component's counter as last read, unless it was zero. Only a rise raises a fault, so one that was
    /// acknowledged stays away until the next error.
    uncorrected: BTreeMap<String, u64>,
}

#[derive(Default)]
pub(super) struct MemoryRule {
    last_counts: LastCounts,
    corrected: BTreeMap<Component, RecentErrors>,
}

impl FaultRule for MemoryRule {
    type Reason = Symptom;
    type Memory = LastCounts;

    const SPEC: &'static Spec = &SPEC;

    fn new(last_counts: LastCounts) -> Self {
        Self { last_counts, ..Self::default() }
    }

    fn memory(&self) -> &LastCounts {
        &self.last_counts
    }

    fn assess(
        &mut self,
        ledger: &mut Ledger<Symptom>,
        _: &[LogLine<'_>],
        context: &Context<'_>,
    ) -> Assessment {
        let edac = context.sources.get(EDAC);
        let has_corrupted_pages = edac.data().is_some_and(|edac| edac.hardware_corrupted_bytes > Some(0));
        let (mut counters, mut warnings) = (Vec::new(), self.corrected_warnings(context));
        for controller in controllers(edac) {
            let is_confirmed = has_corrupted_pages || controller.model.as_deref() != Some(FIRMWARE_DRIVER);
            for (part, count) in uncorrected(controller) {
                match count {
                    Some(1..) if !is_confirmed => {
                        let text = "firmware reported an error, but the kernel has taken no page out of use";
                        warnings.push(Warning::new(part.clone(), "UnconfirmedError", text));
                    }
                    Some(count) if self.has_new_errors(&part.component, count) => {
                        let cause = Cause::new(
                            Symptom::UncorrectedError,
                            Action::Replace,
                            "it had an uncorrected error",
                        );
                        ledger.raise(
                            &Part { peers: dimm_count(edac), ..part.clone() },
                            cause,
                            &[],
                            context.now.time,
                        );
                    }
                    _ => {}
                }
                counters.push((part, count));
            }
        }
        if !context.settings.check(&SPEC).enabled {
            // So that its faults come back when it is enabled again.
            self.last_counts.uncorrected.clear();
        }

        let faulty: Vec<_> =
            ledger.faults().iter().map(|fault| (fault.component.clone(), fault.peers)).collect();
        for (component, peers) in faulty {
            let works = match counters.iter().find(|(part, _)| part.component == component) {
                Some((_, count)) => *count == Some(0),
                // It has another name now, unless one is missing. Firmware leaves out a DIMM that fails its tests.
                None => edac.data().is_some() && dimm_count(edac) >= peers,
            };
            ledger.heal(&component, &Observation { works, ..Observation::default() });
        }
        Assessment { warnings, ..conclude(edac, &counters).into() }
    }

    /// A driver that is not loaded says nothing about the memory.
    fn disproves(&self, _: &str, context: &Context<'_>) -> bool {
        context.sources.get(EDAC).data().is_some()
    }
}

impl MemoryRule {
    fn has_new_errors(&mut self, component: &Component, count: u64) -> bool {
        let known = &mut self.last_counts.uncorrected;
        let before = match count {
            0 => known.remove(&component.to_string()),
            _ => known.insert(component.to_string(), count),
        };
        increase(before.unwrap_or(0), count) > 0
    }

    fn corrected_warnings(&mut self, context: &Context<'_>) -> Vec<Warning> {
        let limit = context.settings.group::<MemorySettings>().memory.corrected_errors_per_day;
        let mut warnings = Vec::new();
        for controller in controllers(context.sources.get(EDAC)) {
            for dimm in &controller.dimms {
                let Some(count) = dimm.errors.corrected else { continue };
                let (part, now) = (part(controller, dimm), context.now.uptime);
                let recent = (self.corrected.entry(part.component.clone()))
                    .or_insert_with(|| RecentErrors::first(count, controller.seconds_since_reset, now));
                if recent.within_a_day(count, now, limit) >= limit as u64 {
                    let text = format!("it had {limit} or more corrected errors within a day");
                    warnings.push(Warning::new(part, "CorrectedErrors", text));
                }
            }
        }
        warnings
    }
}

/// The corrected errors of one DIMM.
struct RecentErrors {
    /// The counter, as last read.
    count: u64,
    /// Its increases, each with the uptime at which it is a day old.
    increases: VecDeque<(Duration, u64)>,
}

impl RecentErrors {
    /// Errors from before the first reading are taken to be as old as the counter.
    fn first(count: u64, seconds_since_reset: Option<u64>, now: Duration) -> Self {
        let left = DAY.saturating_sub(seconds_since_reset.map_or(DAY, Duration::from_secs));
        Self { count, increases: VecDeque::from([(now + left, count)]) }
    }

    /// Takes the counter's new value. It keeps no more increases than it takes to reach `limit`.
    fn within_a_day(&mut self, count: u64, now: Duration, limit: usize) -> u64 {
        self.increases.push_back((now + DAY, increase(self.count, count)));
        self.count = count;
        self.increases.retain(|&(expires, errors)| expires > now && errors > 0);
        self.increases.drain(..self.increases.len().saturating_sub(limit));
        self.increases.iter().fold(0, |sum, &(_, errors)| sum.saturating_add(errors))
    }
}

/// A counter that has dropped was reset, so all that it shows is new.
fn increase(before: u64, now: u64) -> u64 {
    now.checked_sub(before).unwrap_or(now)
}

fn part(controller: &Controller, dimm: &Dimm) -> Part {
    let place = format!("{}/{}", controller.name, dimm.name);
    let name = dimm.label.as_ref().map_or(format!("DIMM {place}"), |label| format!("DIMM {label} ({place})"));
    Part::new(place.into(), name)
}

/// The uncorrected errors of each DIMM, and those of none. `ue_noinfo_count` would not do for the latter,
/// since it leaves out the errors of which the kernel knows only the channel.
fn uncorrected(controller: &Controller) -> impl Iterator<Item = (Part, Option<u64>)> {
    let rest = (controller.dimms.iter()).fold(controller.errors.uncorrected, |rest, dimm| {
        Some(rest?.saturating_sub(dimm.errors.uncorrected?))
    });
    let name = format!("an unidentified DIMM of the memory controller {}", controller.name);
    let dimms = controller.dimms.iter().map(|dimm| (part(controller, dimm), dimm.errors.uncorrected));
    dimms.chain([(Part::new(controller.name.clone().into(), name), rest)])
}

fn dimm_count(edac: &Reading<Edac>) -> usize {
    controllers(edac).iter().map(|controller| controller.dimms.len()).sum()
}

fn conclude(edac: &Reading<Edac>, counters: &[(Part, Option<u64>)]) -> Conclusion {
    match (edac.health(), counters.iter().find(|(_, count)| count.is_none())) {
        (Health::Pending, _) => Conclusion::Pending,
        (Health::Absent(why), _) => Conclusion::NoDevice(why.to_owned()),
        (Health::Failed(why), _) => Conclusion::Unknown(why.to_owned()),
        (Health::Up, Some((part, _))) => Conclusion::Unknown(format!(
            "EDAC's count of uncorrected errors for {} cannot be read",
            part.component
        )),
        (Health::Up, None) => Conclusion::Healthy(format!("no fault on {} DIMM(s)", dimm_count(edac))),
    }
}
