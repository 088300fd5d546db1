//! What a check's folder gives to the rest of the agent.

use crate::{
    config::Group,
    engine::{Rule, Saved},
    model::Spec,
    sources::{Source, kubelet::PodDevices, pci::PciClass},
    view::View,
};

/// The contents of one folder: one or more checks that share their sources and a rule.
pub(crate) trait Module: Sync {
    fn specs(&self) -> &'static [Spec];

    /// Its own settings, beside the `enabled` and `effect` that every check has.
    fn settings(&self) -> Option<Group> {
        None
    }

    /// What it reads. Its rule runs whenever one of these has been read.
    fn needs(&self) -> Vec<Need>;

    fn rule(&self, saved: &mut Saved) -> Box<dyn Rule>;

    fn view(&self) -> &'static dyn View;

    /// Its section of the manual's catalogue, in Markdown.
    #[cfg(test)]
    fn manual(&self) -> &'static str;
}

/// A source of its own, or a subscription to a shared one.
pub(crate) enum Need {
    Own(Source),
    /// The PCI bus, with the kinds of device that it knows.
    Pci(&'static [PciClass]),
    /// The records of the kernel log whose text matches this regular expression.
    KernelLog(&'static str),
    /// Which pods the kubelet has given its devices.
    PodResources(PodDevices),
}
