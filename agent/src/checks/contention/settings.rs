//! The settings of the contention checks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    config::{
        Settings, SettingsGroup,
        value::{As, DAY, Format, SECOND, Share, Span, Switch},
    },
    model::Resource,
};

pub(super) const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// How many steps between samples `check` and `report` judge, when no agent is running.
pub(super) const STEPS_IN_A_LOOK: u32 = 3;

/// What one check works with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Thresholds {
    pub(crate) set_at: f64,
    pub(crate) clear_below: f64,
    pub(crate) sustain: Duration,
    pub(crate) clear: Duration,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContentionSettings {
    contention: Contention,
    pub(super) pods: PodSeries,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSeries {
    /// Whether to export every pod's pressure
    #[serde(with = "As::<Switch>")]
    pub(super) metrics: bool,
}

impl Default for PodSeries {
    fn default() -> Self {
        Self { metrics: true }
    }
}

/// What is set for one resource. The rest follows from that, and from the common times.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
struct PerResource {
    /// The [contention](contention.md#the-rules) that is a problem if it lasts
    #[serde(with = "As::<Share>")]
    threshold: f64,
    /// Below this is calm. It must be under the threshold, and is half of that unless it is set
    #[serde(with = "As::<Share>")]
    clear_threshold: Option<f64>,
    /// In place of `contention.sustain`, for this resource
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    sustain: Option<Duration>,
    /// In place of `contention.clear`, for this resource
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    clear: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Contention {
    /// How long contention lasts before it is a problem
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    sustain: Duration,
    /// How long calm lasts before the problem is over
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    clear: Duration,
    cpu: PerResource,
    memory: PerResource,
    io: PerResource,
}

impl Default for Contention {
    fn default() -> Self {
        let at = |threshold| PerResource { threshold, clear_threshold: None, sustain: None, clear: None };
        let (sustain, clear) = (Duration::from_secs(30), Duration::from_secs(60));
        Self { sustain, clear, cpu: at(0.4), memory: at(0.2), io: at(0.3) }
    }
}

impl Contention {
    pub(crate) fn of(&self, resource: Resource) -> Thresholds {
        let own = match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::Io | Resource::Irq => self.io,
        };
        Thresholds {
            set_at: own.threshold,
            clear_below: own.clear_threshold.unwrap_or(own.threshold / 2.0),
            sustain: own.sustain.unwrap_or(self.sustain),
            clear: own.clear.unwrap_or(self.clear),
        }
    }

    /// The settings in force. A single look has no time for the usual `sustain`.
    pub(crate) fn in_force(settings: &Settings) -> Self {
        let mut contention = settings.group::<ContentionSettings>().contention;
        if settings.is_single_look {
            // Halfway between two samples, so that their jitter does not matter.
            contention.sustain = SAMPLE_INTERVAL * STEPS_IN_A_LOOK - SAMPLE_INTERVAL / 2;
            for resource in [&mut contention.cpu, &mut contention.memory, &mut contention.io] {
                resource.sustain = None;
            }
        }
        contention
    }
}

impl SettingsGroup for ContentionSettings {
    fn mistakes(&self) -> Vec<String> {
        let mistake = |&resource: &Resource| {
            let Thresholds { set_at, clear_below, .. } = self.contention.of(resource);
            let (clear, set) = (Share::show(&clear_below), Share::show(&set_at));
            (clear_below >= set_at).then(|| {
                format!(
                    "contention.{resource}.clearThreshold: {clear} is not below the threshold of {set}; \
                     lower it, or the taint would flap"
                )
            })
        };
        Resource::JUDGED.iter().filter_map(mistake).collect()
    }
}
