//! The check `gpu-fault`, for NVIDIA's GPUs and NVSwitches. It reads the kernel log, NVML and the PCI bus.

#[cfg(target_os = "linux")]
mod collect;
mod dcgm;
mod directives;
mod kernel_log;
pub(crate) mod model;
#[cfg(target_os = "linux")]
pub(crate) mod nvml;
pub(crate) mod operator;
mod rule;
mod settings;
#[cfg(test)]
mod tests;
mod view;

use model::{Gpu, GpuUser, Gpus, ReleaseRequest, XidCount};
pub(crate) use settings::Compat;
pub(crate) use view::labels;

use super::{Module, Need};
use crate::{
    config::Group,
    engine::{FaultCheck, Rule, Saved},
    model::{Effect, Key, Lifecycle, PCI, PciDevice, PciKind, Snapshot, Spec, Status},
    sources::{
        kubelet::PodDevices,
        pci::{Identity, PciClass},
    },
    view::View,
};

pub(super) const MODULE: &dyn Module = &Nvidia;

const SPEC: Spec = Spec {
    id: "gpu-fault",
    condition: "GPUFault",
    lifecycle: Lifecycle::Fault,
    default_effect: Effect::Hard,
    summary: "An NVIDIA GPU or NVSwitch needs a reset, a reboot or replacing",
};

/// Its source.
pub(crate) const NVML: Key<Gpus> = Key::new("nvml");
// Its fields of the status. The users are as last known, while the kubelet or NVML is away.
pub(crate) const XIDS: Key<Vec<XidCount>> = Key::new("xids");
pub(crate) const GPU_USERS: Key<Vec<GpuUser>> = Key::new("gpuUsers");
const RELEASE_REQUESTS: Key<Vec<ReleaseRequest>> = Key::new("gpuReleaseRequests");

/// Other makers' display adapters are not of this kind.
pub(super) const GPU: PciKind = PciKind::new("gpu");
pub(super) const NVSWITCH: PciKind = PciKind::new("nvswitch");

const VENDOR: u16 = 0x10de;
const DRIVERS: &[&str] = &["nvidia", "nvidia-nvswitch"];
const PCI_CLASSES: &[PciClass] = &[
    PciClass { kind: GPU, matches: |ids| has_class(ids, &[0x0300, 0x0302]), link_drivers: DRIVERS },
    PciClass { kind: NVSWITCH, matches: |ids| has_class(ids, &[0x0680]), link_drivers: DRIVERS },
];

/// Whether it is NVIDIA's and of one of these classes.
fn has_class(ids: &Identity<'_>, classes: &[u16]) -> Option<bool> {
    match (ids.vendor.map(|id| id == VENDOR), ids.class.map(|class| classes.contains(&class))) {
        (Some(false), _) | (_, Some(false)) => Some(false),
        (Some(true), Some(true)) => Some(true),
        _ => None,
    }
}

/// Those that NVML lists.
fn gpus(sources: &Snapshot) -> &[Gpu] {
    sources.get(NVML).data().map_or(&[], |nvml| &nvml.gpus)
}

/// Whether it is awake and has NVIDIA's driver, so that NVML should serve it.
fn is_driven(device: &PciDevice) -> bool {
    device.driver.as_deref() == Some("nvidia") && !device.is_asleep()
}

/// Whether the node has, or has had, a GPU. `None` before the first readings.
fn has_gpu(status: &Status) -> Option<bool> {
    let sources = &status.sources;
    let has_gpu = sources.pci_devices(GPU).next().is_some()
        || !gpus(sources).is_empty()
        || status.findings.iter().any(|finding| finding.check == SPEC.id);
    (has_gpu || !(sources.get(PCI).is_pending() || sources.get(NVML).is_pending())).then_some(has_gpu)
}

struct Nvidia;

impl Module for Nvidia {
    fn specs(&self) -> &'static [Spec] {
        &[SPEC]
    }

    fn settings(&self) -> Option<Group> {
        Some(Group::of::<settings::NvidiaSettings>())
    }

    fn needs(&self) -> Vec<Need> {
        vec![
            Need::Pci(PCI_CLASSES),
            #[cfg(target_os = "linux")]
            Need::Own(nvml::source()),
            Need::KernelLog(kernel_log::PATTERN),
            Need::PodResources(PodDevices { are_present: has_gpu, matches: model::may_be_gpu }),
        ]
    }

    fn rule(&self, saved: &mut Saved) -> Box<dyn Rule> {
        FaultCheck::<rule::GpuRule>::restore(saved)
    }

    fn view(&self) -> &'static dyn View {
        &view::NvidiaView
    }

    #[cfg(test)]
    fn manual(&self) -> &'static str {
        rule::manual::text().leak()
    }
}
