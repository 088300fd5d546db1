//! A group's CPU limits, and where it may run.

use std::time::Duration;

use super::tree::{Tree, keyed, number};
use crate::{
    checks::contention::model::{CpuLimit, CpuSet, GroupCpu, Stalls},
    sources::host::HostPath,
};

/// A pod's sandbox never uses this much, so a cgroup that has is a real container.
const HAS_WORKED: Duration = Duration::from_millis(250);
/// Threads are looked at only in a group that waits behind itself for this percentage of the time.
const WAITS_ON_ITSELF: f64 = 10.0;
const MAX_CONTAINERS: usize = 16;
const MAX_THREADS: usize = 256;
const MAX_STATUS_BYTES: usize = 64 * 1024;

/// From `cpu.stat` in the v2 hierarchy, which counts this even without the cpu controller.
pub(super) fn used(stat: &str) -> Option<Duration> {
    keyed(stat, "usage_usec").map(Duration::from_micros)
}

pub(super) fn weight(tree: &Tree, cgroup: &str) -> Option<u64> {
    number(
        tree.legacy("cpu").map_or_else(|| tree.unified(cgroup, "cpu.weight"), |v1| v1(cgroup, "cpu.shares")),
    )
}

/// `members` are the group's cgroup and those below it.
pub(super) fn read(tree: &Tree, host: &HostPath, members: &[String], stalls: Option<&Stalls>) -> GroupCpu {
    let usage: Vec<(Duration, &String)> =
        members.iter().filter_map(|path| Some((used(&tree.unified(path, "cpu.stat")?)?, path))).collect();
    let busiest = usage.iter().skip(1).max().or(usage.first()).filter(|(used, _)| *used >= HAS_WORKED);
    let waits_on_itself =
        stalls.and_then(|stalls| Some(stalls.some?.avg10 - stalls.full.unwrap_or_default().avg10));
    let mut cpusets: Vec<CpuSet> = busiest.and_then(|(_, path)| cpuset(tree, path)).into_iter().collect();
    let others = usage.iter().skip(1).filter(|&member| member.0 >= HAS_WORKED && Some(member) != busiest);
    for other in others.take(MAX_CONTAINERS).filter_map(|(_, path)| cpuset(tree, path)) {
        if !cpusets.is_empty() && !cpusets.contains(&other) {
            cpusets.push(other);
        }
    }
    let mut cpusets = cpusets.into_iter();
    GroupCpu {
        weight: members.first().and_then(|group| weight(tree, group)),
        cpuset: cpusets.next(),
        other_cpusets: cpusets.collect(),
        affinity: waits_on_itself
            .filter(|&percent| percent >= WAITS_ON_ITSELF)
            .and_then(|_| affinity(tree, host, members)),
        limits: usage.iter().filter_map(|&(used, path)| limit(tree, path, used)).collect(),
    }
}

fn cpuset(tree: &Tree, cgroup: &str) -> Option<CpuSet> {
    CpuSet::parse(&match tree.legacy("cpuset") {
        Some(v1) => v1(cgroup, "cpuset.effective_cpus")?,
        None => tree.unified(cgroup, "cpuset.cpus.effective")?,
    })
}

/// With no quota, the file says `max` or `-1`, and neither parses.
fn limit(tree: &Tree, cgroup: &str, used: Duration) -> Option<CpuLimit> {
    let (quota, period, stat, throttled);
    if let Some(v1) = tree.legacy("cpu") {
        quota = number(v1(cgroup, "cpu.cfs_quota_us"))?;
        period = number(v1(cgroup, "cpu.cfs_period_us"))?;
        stat = v1(cgroup, "cpu.stat")?;
        throttled = Duration::from_nanos(keyed(&stat, "throttled_time")?);
    } else {
        let max = tree.unified(cgroup, "cpu.max")?;
        let mut words = max.split_whitespace();
        (quota, period) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        stat = tree.unified(cgroup, "cpu.stat")?;
        throttled = Duration::from_micros(keyed(&stat, "throttled_usec")?);
    }
    (quota > 0 && period > 0).then_some(CpuLimit {
        path: cgroup.to_owned(),
        quota: Duration::from_micros(quota),
        period: Duration::from_micros(period),
        used,
        throttled_periods: keyed(&stat, "nr_throttled")?,
        throttled,
    })
}

/// `taskset` leaves no trace in a cgroup's files. Outside the host's PID namespace, every thread reads as 0.
fn affinity(tree: &Tree, host: &HostPath, members: &[String]) -> Option<CpuSet> {
    let lists: Vec<String> = members.iter().filter_map(|path| tree.unified(path, "cgroup.threads")).collect();
    let threads: Vec<u32> =
        lists.iter().flat_map(|list| list.lines()).filter_map(|id| id.parse().ok()).collect();
    if threads.len() > MAX_THREADS {
        return None;
    }
    let procfs = host.join("proc").ok()?;
    let (mut allowed, mut runnable) = (CpuSet::default(), 0);
    let status_of = |id: &u32| tree.shortage.note(procfs.read(&format!("{id}/status"), MAX_STATUS_BYTES));
    for status in threads.iter().filter_map(status_of) {
        // procfs-core's `Status` copies every line into a map, for each thread, and fails without `Uid`,
        // `SigQ` and others. The traces in `tests/traces` record only these two lines.
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        if field("State:")?.starts_with('R') {
            allowed.extend(CpuSet::parse(field("Cpus_allowed_list:")?)?.iter());
            runnable += 1;
        }
    }
    (runnable > allowed.len()).then_some(allowed)
}
