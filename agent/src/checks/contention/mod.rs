//! The checks `cpu-contention`, `memory-contention` and `io-contention`, which read Linux's pressure (PSI).

pub(crate) mod model;
#[cfg(target_os = "linux")]
pub(crate) mod read;
#[cfg(test)]
mod replay;
mod rule;
mod settings;
mod view;

use model::{Load, Pod, Pressure, RunQueue, SelfLimited};
#[cfg(test)]
pub(super) use settings::{Contention, Thresholds};

use super::{Module, Need};
use crate::{
    config::Group,
    engine::{Rule, Saved},
    model::{Effect, Key, Lifecycle, Resource, Spec},
    view::View,
};

pub(super) const MODULE: &dyn Module = &ContentionChecks;

const fn spec(id: &'static str, condition: &'static str, resource: Resource, summary: &'static str) -> Spec {
    Spec { id, condition, lifecycle: Lifecycle::Contention(resource), default_effect: Effect::Soft, summary }
}

const CPU: Spec = spec("cpu-contention", "CPUContention", Resource::Cpu, "Pods wait for the node's CPUs");
const MEMORY: Spec = spec(
    "memory-contention",
    "MemoryContention",
    Resource::Memory,
    "Pods stall since the node is short of memory",
);
const IO: Spec =
    spec("io-contention", "IOContention", Resource::Io, "Pods wait for a disk that others saturate");
const CHECKS: [(Resource, &Spec); 3] =
    [(Resource::Cpu, &CPU), (Resource::Memory, &MEMORY), (Resource::Io, &IO)];

// Its sources.
pub(crate) const PRESSURE: Key<Pressure> = Key::new("pressure");
pub(crate) const LOAD: Key<Load> = Key::new("load");
pub(crate) const PODS: Key<Vec<Pod>> = Key::new("pods");
pub(crate) const SCHEDSTAT: Key<Vec<RunQueue>> = Key::new("schedstat");
/// Its field of the status.
pub(crate) const SELF_LIMITED: Key<Vec<SelfLimited>> = Key::new("selfLimited");

struct ContentionChecks;

impl Module for ContentionChecks {
    fn specs(&self) -> &'static [Spec] {
        &[CPU, MEMORY, IO]
    }

    fn settings(&self) -> Option<Group> {
        Some(Group::of::<settings::ContentionSettings>())
    }

    fn needs(&self) -> Vec<Need> {
        #[cfg(target_os = "linux")]
        return read::sources().map(Need::Own).into();
        #[cfg(not(target_os = "linux"))]
        Vec::new()
    }

    fn rule(&self, saved: &mut Saved) -> Box<dyn Rule> {
        Box::new(rule::ContentionRule::new(saved.time))
    }

    fn view(&self) -> &'static dyn View {
        &view::ContentionView
    }

    #[cfg(test)]
    fn manual(&self) -> &'static str {
        "[Contention](contention.md) has the rules.\n"
    }
}
