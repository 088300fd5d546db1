//! The collectors. What can hang apart from the rest has a collector of its own.

mod agent;
mod driver;
mod holders;
mod kernel;
mod machine;
mod pci;
mod pod_logs;
mod script;

use super::{
    Subject,
    runner::{Collector, Lasts},
    sink::{Halt, Sink},
};

type Collect = fn(&Subject, &mut Sink) -> Result<(), Halt>;

pub(super) fn all(subject: &Subject) -> Vec<Collector> {
    let settings = &subject.settings.reports;
    let collector = |name: &'static str, collect: Collect, mebibytes: u64| Collector {
        name,
        lasts: Lasts::Long,
        collect,
        most_bytes: mebibytes << 20,
        deadline: settings.timeout,
    };
    // The script has its own deadline. This one is for when even ending it hangs, and a capture may first wait.
    let runs = if subject.trigger.is_some() { 2 } else { 1 };
    let script_time = subject.script.map(|_| settings.script_timeout * runs).unwrap_or_default();
    vec![
        collector("status", agent::status, 32),
        collector("node", agent::node, 4),
        collector("agent", agent::itself, 1),
        Collector { lasts: Lasts::Moments, ..collector("pressure", machine::pressure, 1) },
        collector("cgroups", machine::cgroups, 16),
        collector("system", machine::system, 8),
        collector("hardware", machine::hardware, 2),
        Collector { lasts: Lasts::UntilOverwritten, ..collector("kernel-log", kernel::log, 4) },
        collector("pstore", kernel::crash_records, 4),
        collector("pci", pci::tree, 4),
        collector("nvidia-driver", driver::files, 2),
        // A job that has met a fault is about to exit.
        Collector { lasts: Lasts::Moments, ..collector("gpu-holders", holders::list, 4) },
        Collector { lasts: Lasts::Moments, ..collector("gpu-holders-commands", holders::commands, 8) },
        collector("pod-logs", pod_logs::tails, pod_logs::MEBIBYTES),
        Collector {
            deadline: settings.timeout + script_time,
            ..collector("nvidia-script", script::run, script::MEBIBYTES + 1)
        },
    ]
}
