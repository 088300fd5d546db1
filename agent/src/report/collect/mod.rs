//! The collectors that belong to no one check. What can hang apart from the rest has a collector of its own.

mod agent;
mod kernel;
mod machine;
mod pci;
mod pod_logs;
#[cfg(test)]
mod tests;

use crate::{
    checks,
    view::{Collector, Lasts, Subject},
};

/// These, and then the checks' own.
pub(super) fn all(subject: &Subject) -> Vec<Collector> {
    let shared = [
        Collector::new("status", agent::status, 32),
        Collector::new("node", agent::node, 4),
        Collector::new("agent", agent::itself, 1),
        Collector::new("system", machine::system, 8),
        Collector::new("hardware", machine::hardware, 2),
        Collector { lasts: Lasts::UntilOverwritten, ..Collector::new("kernel-log", kernel::log, 4) },
        Collector::new("pstore", kernel::crash_records, 4),
        Collector::new("pci", pci::tree, 4),
        Collector::new("pod-logs", pod_logs::tails, pod_logs::MEBIBYTES),
    ];
    shared.into_iter().chain(checks::views().flat_map(|view| view.collectors(subject))).collect()
}
