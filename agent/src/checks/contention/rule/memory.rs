//! Memory contention: the share of working time lost to memory stalls while the node is reclaiming,
//! leaving out groups that are at a limit of their own.

use super::{
    estimate::{Estimate, NEGLIGIBLE, rank, share_lost, worst_for_daemons},
    step::{GroupStep, NoData, Step},
};
use crate::{
    checks::contention::model::{MemoryLimit, Owner},
    model::{Resource::Memory, text::binary_size},
};

/// Reclaim leaves a little room below a limit, so a group can stall on it without a new hit.
const AT_ITS_LIMIT: f64 = 0.95;
const LITTLE_LEFT: f64 = 0.1;

/// The lowest of the limits that were reached in this step.
fn reached<'a>(before: &[MemoryLimit], after: &'a [MemoryLimit]) -> Option<&'a MemoryLimit> {
    let was_reached = |limit: &&MemoryLimit| {
        let earlier_hits =
            before.iter().find(|earlier| earlier.path == limit.path).map_or(0, |earlier| earlier.hits);
        limit.hits > earlier_hits || limit.used_bytes as f64 >= AT_ITS_LIMIT * limit.bytes as f64
    };
    after.iter().filter(was_reached).min_by_key(|limit| limit.bytes)
}

pub(super) fn own_limit<'a>(group: &GroupStep<'a>) -> Option<&'a MemoryLimit> {
    reached(
        group.before.memory.as_ref().map_or(&[], |memory| &memory.limits),
        &group.after.memory.as_ref()?.limits,
    )
}

/// Whether the machine as a whole has run short. A cache in constant use counts as available, so
/// little being free while the kernel reclaims is a shortage too.
fn machine_is_short(step: &Step<'_>) -> Result<bool, NoData> {
    let (_, memory) = step.load("/proc/meminfo", |load| load.memory)?;
    let is_little = |bytes: u64| bytes as f64 <= LITTLE_LEFT * memory.total_bytes as f64;
    let is_reclaiming =
        step.load("/proc/vmstat", |load| load.reclaims).is_ok_and(|(before, after)| after > before);
    Ok(is_little(memory.available_bytes) || (is_little(memory.free_bytes) && is_reclaiming))
}

/// Only the pods' files show whether they have run into their common limit.
pub(super) fn ceiling(step: &Step<'_>) -> Result<Estimate, NoData> {
    let pressure = step.pressure(Memory)?;
    // As for CPU, stalled daemons may be a small part of the node-wide figure.
    let busy_cpus = step.cpus(None).map_or(1.0, |cpus| cpus.busy.max(1.0));
    let contention = if pressure * busy_cpus < NEGLIGIBLE { 0.0 } else { (pressure * busy_cpus).min(1.0) };
    Ok(Estimate { contention, pressure, ..Estimate::default() })
}

pub(super) fn judge(step: &Step<'_>, mut estimate: Estimate) -> Result<Estimate, NoData> {
    let groups = step.groups(Memory)?;
    let common_limit =
        groups.and_then(|groups| reached(&groups.before.shared_memory, &groups.after.shared_memory));
    let (shortage, circumstance) = match common_limit {
        Some(limit) => (1.0, format!("with all {} that pods may have in use", binary_size(limit.bytes))),
        None if machine_is_short(step)? => (1.0, "with the machine short of memory".to_owned()),
        None => (0.0, "with memory to spare".to_owned()),
    };
    estimate.circumstance = circumstance;
    let Some(groups) = groups else {
        return Ok(Estimate { contention: estimate.pressure * shortage, is_weak: true, ..estimate });
    };

    let cpus = step.cpus(None)?;
    let free: Vec<GroupStep<'_>> = groups.each().filter(|group| own_limit(group).is_none()).collect();
    let lost = free.iter().map(|group| group.some(Memory) * group.breadth(Memory, cpus.count)).sum();
    let of_daemons = worst_for_daemons(free.iter().map(|&group| (group, group.full(Memory))));
    estimate.set_contention(share_lost(lost, cpus.busy), of_daemons, shortage);

    // What runs beside the pods does not count against their common limit.
    let users =
        free.iter().filter(|group| common_limit.is_none() || matches!(*group.after.owner, Owner::Pod { .. }));
    let used =
        |group: &GroupStep<'_>| group.after.memory.as_ref().map_or(0.0, |memory| memory.used_bytes as f64);
    estimate.users = rank(users.map(|group| (*group, used(group))));
    estimate.victims = rank(free.iter().map(|&group| (group, group.some(Memory))));
    Ok(estimate)
}
