//! The PCI devices as a tree, each with its link and its errors.

use std::fmt::Write;

use crate::{
    model::{PCI, PciAddress, PciDevice, text::printable},
    sources::{excerpt::Excerpt, host::HostPath, pci},
    view::{Halt, Sink, Subject},
};

pub(super) fn tree(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    let mut found: Vec<(Vec<PciAddress>, &PciDevice, Option<HostPath>)> = Vec::new();
    for device in subject.status.sources.get(PCI).items() {
        let folder = subject.host.join(format!("{}/{}", pci::DEVICES, device.address)).ok();
        let bridges = folder.iter().flat_map(HostPath::names).skip(1).filter_map(|name| name.parse().ok());
        let mut route: Vec<PciAddress> = [device.address].into_iter().chain(bridges).collect();
        route.reverse();
        found.push((route, device, folder));
    }
    found.sort_by(|(a, ..), (b, ..)| a.cmp(b));

    let mut text = String::new();
    for (route, device, folder) in found {
        let indent = "    ".repeat(route.len() - 1);
        let name =
            [&device.vendor_name, &device.device_name].into_iter().flatten().cloned().collect::<Vec<_>>();
        let [class, vendor, id, driver] =
            [&device.class_name, &device.vendor_id, &device.device_id, &device.driver]
                .map(|text| text.as_deref().unwrap_or("-"));
        let _ = writeln!(
            text,
            "{indent}{} {class}: {} [{vendor}:{id}], driver {driver}",
            device.address,
            name.join(" ")
        );
        for fact in
            folder.map_or_else(|| vec!["gone from the bus".to_owned()], |folder| facts(device, &folder))
        {
            let _ = writeln!(text, "{indent}  {}", printable(&fact));
        }
    }
    if text.is_empty() { Ok(()) } else { sink.text("pci-tree.txt", Excerpt::whole(text)) }
}

fn facts(device: &PciDevice, folder: &HostPath) -> Vec<String> {
    let link = |which: &str| {
        let [speed, width] =
            ["speed", "width"].map(|name| folder.attribute(&format!("{which}_link_{name}")).ok());
        Some(format!("x{}{}", width?, speed.map(|speed| format!(" at {speed}")).unwrap_or_default()))
    };
    // Asking for the link reads the device's registers, which would wake it or disturb its guest.
    let link = match () {
        () if pci::is_asleep(folder) => Some("link: not read, since it is asleep".to_owned()),
        () if device.is_passed_through() => Some("link: not read, since a guest has it".to_owned()),
        () => link("current").map(|now| format!("link: {now}, of {}", link("max").as_deref().unwrap_or("-"))),
    };
    let errors = pci::SEVERITIES.into_iter().filter_map(|severity| {
        let counts = folder.attribute(&format!("aer_dev_{severity}")).ok()?;
        let seen: Vec<&str> = counts.lines().filter(|line| !line.ends_with(" 0")).collect();
        Some(format!("AER {severity}: {}", if seen.is_empty() { "none".to_owned() } else { seen.join(", ") }))
    });
    link.into_iter().chain(errors).collect()
}
