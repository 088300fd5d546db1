//! What follows from the list of checks.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use regex::Regex;

use super::{ALL, Module, Need};
use crate::{
    config::{Schema, Settings},
    engine::{Engine, Now, Saved, Subscriber},
    model::{
        Data, HISTORY, KMSG, KUBELET, Key, NODE, Named, PCI, PciKind, Repair, STATE, Snapshot, Spec, Status,
        UPLOAD, keys,
    },
    sources::{self, Absence, Source, pci::PciClass},
    view::{VendorScript, View},
};

pub(crate) const KUBELET_CONDITIONS: [&str; 5] =
    ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

pub(crate) fn modules() -> impl Iterator<Item = &'static dyn Module> {
    ALL.iter().map(|&(_, module)| module)
}

/// By the names of their folders, for outputs whose order must not change when the list does.
pub(crate) fn modules_by_name() -> BTreeMap<&'static str, &'static dyn Module> {
    ALL.iter().copied().collect()
}

pub(crate) fn views() -> impl Iterator<Item = &'static dyn View> {
    modules().map(Module::view)
}

pub(crate) fn specs() -> impl Iterator<Item = &'static Spec> {
    modules().flat_map(Module::specs)
}

/// `None` for a check of another release.
pub(crate) fn spec(id: &str) -> Option<&'static Spec> {
    specs().find(|spec| spec.id == id)
}

pub(crate) fn spec_of_condition(condition: &str) -> Option<&'static Spec> {
    specs().find(|spec| spec.condition == condition)
}

/// Whether a condition is the kubelet's or this release's own, so that no rule of a user's may have it.
pub(crate) fn is_reserved_condition(name: &str) -> bool {
    KUBELET_CONDITIONS.contains(&name)
        || spec_of_condition(name).is_some()
        || Repair::from_name(name).is_some()
}

pub(crate) fn module_of(check: &str) -> Option<&'static dyn Module> {
    modules().find(|module| module.specs().iter().any(|spec| spec.id == check))
}

/// Every label that the agent owns.
pub(crate) fn label_keys() -> impl Iterator<Item = keys::LabelKey> {
    keys::OF_SLOTS.map(keys::LabelKey::Exact).into_iter().chain(views().flat_map(View::label_keys).copied())
}

/// The sources of the checks that own labels.
pub(crate) fn label_sources() -> Vec<&'static str> {
    let labelling = modules().filter(|module| !module.view().label_keys().is_empty());
    labelling.flat_map(Module::needs).map(|need| need.source_name()).collect()
}

/// A Node has accelerators if any of these labels is `true`.
pub(crate) fn accelerator_labels() -> impl Iterator<Item = &'static str> {
    views().flat_map(View::accelerator_labels).copied()
}

pub(crate) fn is_our_label(key: &str) -> bool {
    label_keys().any(|ours| ours.matches(key))
}

pub(crate) fn schema() -> Schema {
    Schema::new(specs(), modules().filter_map(Module::settings))
}

pub(crate) fn vendor_script(settings: &Settings) -> Option<VendorScript> {
    views().find_map(|view| view.vendor_script(settings))
}

impl Need {
    pub(crate) fn source_name(&self) -> &'static str {
        match self {
            Self::Own(source) => source.name,
            Self::Pci(_) => PCI.name,
            Self::KernelLog(_) => KMSG.name,
            Self::PodResources(_) => KUBELET.name,
        }
    }

    pub(crate) fn pci_classes(&self) -> &'static [PciClass] {
        if let Self::Pci(classes) = self { classes } else { &[] }
    }

    fn pattern(&self) -> Option<&'static str> {
        if let Self::KernelLog(pattern) = self { Some(pattern) } else { None }
    }
}

fn needs() -> impl Iterator<Item = Need> {
    modules_by_name().into_values().flat_map(Module::needs)
}

pub(crate) fn pci_classes() -> Vec<PciClass> {
    needs().flat_map(|need| need.pci_classes()).cloned().collect()
}

/// Each check's pattern, compiled once for both the source and the engine. One `RegexSet` of them all would take
/// 0.4 MiB more.
pub(crate) fn kernel_log_patterns() -> Result<&'static [Regex], regex::Error> {
    static COMPILED: LazyLock<Result<Vec<Regex>, regex::Error>> =
        LazyLock::new(|| needs().filter_map(|need| need.pattern()).map(Regex::new).collect());
    COMPILED.as_deref().map_err(Clone::clone)
}

/// Every source, each once. A shared one serves all who subscribe to it.
pub(crate) fn sources() -> Result<Vec<Source>, regex::Error> {
    let mut all: Vec<Source> = Vec::new();
    for need in needs() {
        if all.iter().any(|source| source.name == need.source_name()) {
            continue;
        }
        all.push(match need {
            Need::Own(source) => source,
            Need::Pci(_) => sources::pci::source(pci_classes()),
            #[cfg(target_os = "linux")]
            Need::KernelLog(_) => sources::kmsg::source(kernel_log_patterns()?),
            #[cfg(not(target_os = "linux"))]
            Need::KernelLog(_) => continue,
            Need::PodResources(_) => {
                let wanted = needs().filter_map(|need| match need {
                    Need::PodResources(devices) => Some(devices),
                    _ => None,
                });
                sources::kubelet::source(wanted.collect())
            }
        });
    }
    all.extend([
        of_the_agent(
            NODE,
            "The agent's Node. Failed also while a write to it, or a call about the slots, fails. Absent for an agent that runs alone",
        ),
        of_the_agent(
            STATE,
            "The state file. Failed while it cannot be saved, or if `check` finds it damaged. Absent without a `stateDir`",
        ),
        of_the_agent(
            HISTORY,
            "The node's fault records in the cluster. Failed while they cannot be read or written. Absent if none are kept",
        ),
        of_the_agent(
            UPLOAD,
            "The bucket for captures. Failed while one has not been uploaded. Absent without `upload.bucket`",
        ),
    ]);
    Ok(all)
}

/// A source that says how one of the agent's own outputs fares.
fn of_the_agent<T: Data>(key: Key<T>, summary: &'static str) -> Source {
    Source::read_with(key, summary, key.name).when_absent(Absence::Unlisted).may_be_slow()
}

/// What is missing from the sources that are up, by source.
pub(crate) fn gaps(sources: &Snapshot) -> Vec<(&'static str, String)> {
    let unclassified = sources.pci_devices(PciKind::UNKNOWN);
    let of_bus =
        unclassified.map(|device| (PCI.name, format!("cannot read the class or ids of {}", device.address)));
    of_bus.chain(views().flat_map(|view| view.gaps(sources))).collect()
}

/// An engine with every check's rule, before any of `sources` has been read. `saved` then says what was damaged.
pub(crate) fn engine(
    sources: &[Source],
    settings: Arc<Settings>,
    mut status: Status,
    saved: &mut Saved,
    now: Now,
) -> Result<Engine, regex::Error> {
    sources.iter().for_each(|source| source.set_pending(&mut status.sources));
    let patterns = kernel_log_patterns()?;
    let subscribe = |module: &dyn Module| {
        let needs = module.needs();
        let pattern = needs.iter().find_map(Need::pattern);
        let kernel_log = patterns.iter().find(|compiled| Some(compiled.as_str()) == pattern);
        Subscriber::new(
            module.rule(saved),
            needs.iter().map(Need::source_name).collect(),
            kernel_log.cloned(),
        )
    };
    let subscribers = modules().map(subscribe).collect();
    Ok(Engine::new(subscribers, settings, saved.document.clone(), status, now))
}
