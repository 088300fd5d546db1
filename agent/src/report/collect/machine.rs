//! The machine's own files, by name. No folder is copied whole, so nothing unforeseen gets in.

use crate::view::{Halt, Sink, Subject};

/// Process 1's mounts are the host's, where the reader's own would be a container's.
const SYSTEM: &str = "etc/os-release proc/version proc/cmdline proc/modules proc/uptime proc/loadavg proc/stat \
                      proc/meminfo proc/vmstat proc/buddyinfo proc/swaps proc/diskstats proc/sys/kernel/tainted \
                      proc/sys/kernel/random/boot_id proc/1/mountinfo";
const DMI: &str = "sys_vendor product_name product_version product_serial board_vendor board_name board_version \
                   bios_vendor bios_version bios_date";
const NUMA: &str = "sys/devices/system/node";

pub(super) fn system(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    SYSTEM.split_whitespace().try_for_each(|path| sink.copy(&subject.host, path))
}

pub(super) fn hardware(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    let host = &subject.host;
    DMI.split_whitespace().try_for_each(|name| sink.copy(host, &format!("sys/class/dmi/id/{name}")))?;
    let nodes = sink.or_gap(NUMA, host.join(NUMA).and_then(|folder| folder.list()))?.unwrap_or_default();
    for node in nodes.iter().filter(|name| name.starts_with("node")) {
        for name in ["cpulist", "distance", "meminfo", "numastat"] {
            sink.copy(host, &format!("{NUMA}/{node}/{name}"))?;
        }
    }
    Ok(())
}
