//! The labels that describe the node's GPUs.

use std::collections::BTreeSet;

use crate::{
    checks::nvidia::{GPU, NVML, NVSWITCH, gpus, model::Gpu},
    model::{
        Snapshot,
        keys::LabelKey::{self, Exact},
        text::slug,
    },
    view::NodeLabels,
};

pub(crate) const PRESENT: &str = "plimsoll/gpu.present";
pub(crate) const COUNT: &str = "plimsoll/gpu.count";
pub(crate) const PRODUCT: &str = "plimsoll/gpu.product";
const MEMORY: &str = "plimsoll/gpu.memory-mib";
pub(crate) const DRIVER: &str = "plimsoll/gpu.driver-version";
const NVSWITCH_COUNT: &str = "plimsoll/nvswitch.count";

pub(super) const KEYS: &[LabelKey] =
    &[Exact(PRESENT), Exact(COUNT), Exact(PRODUCT), Exact(MEMORY), Exact(DRIVER), Exact(NVSWITCH_COUNT)];

pub(super) fn set(labels: &mut NodeLabels<'_>, sources: &Snapshot) {
    let (nvml, described) = (sources.get(NVML), gpus(sources));
    // The bus also has GPUs that the driver does not hold; under WSL, only NVML has any.
    let count = sources.pci_devices(GPU).count().max(described.len());
    let is_count_known = sources.knows_pci_bus() && (count > 0 || !nvml.is_pending());
    labels.set_present(PRESENT, is_count_known, count);
    labels.set_count(COUNT, is_count_known, count);
    labels.set_count(NVSWITCH_COUNT, sources.knows_pci_bus(), sources.pci_devices(NVSWITCH).count());

    let is_nvml_known = nvml.is_conclusive() || (is_count_known && count == 0);
    labels.set(DRIVER, is_nvml_known, nvml.data().and_then(|nvml| nvml.driver_version.as_deref().map(slug)));
    let models: BTreeSet<_> = sources.pci_devices(GPU).filter_map(|gpu| gpu.device_id.as_ref()).collect();
    let name: fn(&Gpu) -> Option<String> = |gpu| gpu.identity.name.as_deref().map(slug);
    let mebibytes: fn(&Gpu) -> Option<String> =
        |gpu| Some((gpu.readings.memory.memory_total_bytes? >> 20).to_string());
    for (key, value) in [(PRODUCT, name), (MEMORY, mebibytes)] {
        // A claim about the node's GPUs must hold for all of them.
        let mut values: BTreeSet<String> = described.iter().filter_map(value).collect();
        let unreadable = values.is_empty()
            && described.iter().any(|gpu| gpu.error.is_some() || !gpu.field_errors.is_empty());
        let shared = values.pop_first().filter(|_| values.is_empty() && models.len() <= 1);
        labels.set(key, is_nvml_known && !unreadable, shared);
    }
}
