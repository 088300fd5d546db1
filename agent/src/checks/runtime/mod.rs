//! The check `runtime-fault`, for the kubelet and the container runtime.

mod model;
#[cfg(target_os = "linux")]
mod probes;
mod processes;
mod restarts;
mod rule;
mod settings;
#[cfg(target_os = "linux")]
mod source;
#[cfg(test)]
mod tests;
mod view;

use super::{Module, Need};
use crate::{
    config::Group,
    engine::{FaultCheck, Rule, Saved},
    model::{Effect, Key, Lifecycle, Spec},
    view::View,
};

pub(super) const MODULE: &dyn Module = &RuntimeCheck;

const SPEC: Spec = Spec {
    id: "runtime-fault",
    condition: "RuntimeFault",
    lifecycle: Lifecycle::Fault,
    default_effect: Effect::Hard,
    summary: "The kubelet or the container runtime keeps restarting, or stays hung",
};

const SERVICES: Key<Vec<model::Service>> = Key::new("services");

struct RuntimeCheck;

impl Module for RuntimeCheck {
    fn specs(&self) -> &'static [Spec] {
        &[SPEC]
    }

    fn settings(&self) -> Option<Group> {
        Some(Group::of::<settings::RuntimeSettings>())
    }

    fn needs(&self) -> Vec<Need> {
        vec![
            #[cfg(target_os = "linux")]
            Need::Own(source::source()),
        ]
    }

    fn rule(&self, saved: &mut Saved) -> Box<dyn Rule> {
        FaultCheck::<rule::RuntimeRule>::restore(saved)
    }

    fn view(&self) -> &'static dyn View {
        &view::RuntimeView
    }

    #[cfg(test)]
    fn manual(&self) -> &'static str {
        include_str!("manual.md")
    }
}
