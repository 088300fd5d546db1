//! A group's memory use and limits.

use super::tree::{Tree, keyed, number};
use crate::checks::contention::model::{GroupMemory, MemoryLimit};

/// cgroup v1 spells "no limit" as nearly the largest number.
const UNLIMITED: u64 = 1 << 62;

pub(super) fn read(tree: &Tree, group: &str, members: &[String]) -> GroupMemory {
    GroupMemory {
        used_bytes: used(tree, group).unwrap_or(0),
        limits: members.iter().filter_map(|path| limit(tree, path)).collect(),
    }
}

fn used(tree: &Tree, cgroup: &str) -> Option<u64> {
    number(match tree.legacy("memory") {
        Some(v1) => v1(cgroup, "memory.usage_in_bytes"),
        None => tree.unified(cgroup, "memory.current"),
    })
}

pub(super) fn limit(tree: &Tree, cgroup: &str) -> Option<MemoryLimit> {
    let (bytes, hits);
    if let Some(v1) = tree.legacy("memory") {
        bytes = number(v1(cgroup, "memory.limit_in_bytes")).filter(|&bytes| bytes < UNLIMITED)?;
        // With swap accounting, a charge fails at the combined limit first.
        hits = ["memory.failcnt", "memory.memsw.failcnt"].map(|file| number(v1(cgroup, file)));
    } else {
        bytes = ["memory.max", "memory.high"]
            .iter()
            .filter_map(|file| number(tree.unified(cgroup, file)))
            .min()?;
        // memory.events includes the cgroups below, except on kernels too old to have the other file.
        let events =
            tree.unified(cgroup, "memory.events.local").or_else(|| tree.unified(cgroup, "memory.events"));
        hits = ["max", "high"].map(|event| keyed(events.as_deref()?, event));
    }
    let hits = hits.into_iter().flatten().fold(0, u64::wrapping_add);
    Some(MemoryLimit { path: cgroup.to_owned(), bytes, used_bytes: used(tree, cgroup)?, hits })
}
