//! The families of the sources that several checks share.

use std::fmt;

use crate::{
    config::Settings,
    model::{KMSG, PCI, Status},
    view::{Family, Metrics, View, optional},
};

pub(super) const GROUPS: [(&str, &dyn View); 2] = [("devices", &Devices), ("kernel", &KernelErrors)];

/// What is on the PCI bus.
struct Devices;

impl View for Devices {
    fn metrics(&self, out: &mut Metrics<'_>, status: &Status, _: &Settings) -> fmt::Result {
        let pci = status.sources.get(PCI).items().iter().map(|device| {
            [
                ("address", device.address.to_string()),
                ("kind", device.kind.to_string()),
                ("class_id", optional(&device.class_id)),
                ("vendor_id", optional(&device.vendor_id)),
                ("device_id", optional(&device.device_id)),
                ("subsystem_vendor_id", optional(&device.subsystem_vendor_id)),
                ("subsystem_device_id", optional(&device.subsystem_device_id)),
                ("class_name", optional(&device.class_name)),
                ("vendor_name", optional(&device.vendor_name)),
                ("device_name", optional(&device.device_name)),
                ("driver", optional(&device.driver)),
            ]
        });
        Family("plimsoll_pci_device", "A device on the PCI bus.").infos(out, pci)
    }
}

/// What the kernel has counted as going wrong.
struct KernelErrors;

impl View for KernelErrors {
    fn metrics(&self, out: &mut Metrics<'_>, status: &Status, _: &Settings) -> fmt::Result {
        let errors = status.sources.get(PCI).items().iter().flat_map(|device| {
            device.link.iter().flat_map(|link| &link.errors).map(|(severity, &count)| {
                ([("address", device.address.to_string()), ("severity", severity.clone())], count as f64)
            })
        });
        Family("plimsoll_pci_aer_errors", "PCIe errors that a device has reported.").counters(out, errors)?;

        let lost = status.sources.get(KMSG).data().map(|log| ([("", ""); 0], log.lost_records as f64));
        Family(
            "plimsoll_kmsg_lost_records",
            "Kernel log records that were overwritten before they were read.",
        )
        .counters(out, lost)
    }
}
