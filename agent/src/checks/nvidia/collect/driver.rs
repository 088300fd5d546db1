//! What NVIDIA's driver says of itself.

use super::keep_off_driver;
use crate::{
    checks::nvidia::GPU,
    sources::host::HostPath,
    view::{Halt, Sink, Subject},
};

const DRIVER: &str = "proc/driver/nvidia";
const SWITCHES: &str = "proc/driver/nvidia-nvswitch/devices";

fn names(host: &HostPath, path: &str) -> Vec<String> {
    host.join(path).and_then(|folder| folder.list()).unwrap_or_default()
}

pub(super) fn need_driver(subject: &Subject) -> Result<(), Halt> {
    if subject.host.has(DRIVER) {
        Ok(())
    } else {
        Err(Halt::Absent("NVIDIA's driver is not loaded".to_owned()))
    }
}

/// Some of the driver's files are controls, so only those that are known to inform are opened.
pub(super) fn files(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    need_driver(subject)?;
    let host = &subject.host;
    let mut paths = ["version", "params", "registry"].map(|name| format!("{DRIVER}/{name}")).to_vec();
    paths.extend(
        names(host, &format!("{DRIVER}/warnings")).iter().map(|name| format!("{DRIVER}/warnings/{name}")),
    );
    // Reading about a GPU wakes it.
    let gpus = subject.status.sources.pci_devices(GPU);
    let asleep: Vec<String> = gpus.filter(|gpu| gpu.is_asleep()).map(|gpu| gpu.address.to_string()).collect();
    for gpu in names(host, &format!("{DRIVER}/gpus")).iter().filter(|gpu| !asleep.contains(gpu)) {
        paths.extend(["information", "registry", "power"].map(|name| format!("{DRIVER}/gpus/{gpu}/{name}")));
    }
    paths.extend(names(host, SWITCHES).iter().map(|switch| format!("{SWITCHES}/{switch}/information")));
    paths.iter().try_for_each(|path| match keep_off_driver(subject) {
        Some(why) => Err(Halt::Skipped(why)),
        None => sink.copy(host, path),
    })
}
