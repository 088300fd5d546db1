//! I/O contention: the share of its users' working time that is lost to a disk with a standing queue.
//!
//! The disk's heaviest user waits on itself, and is left out. So are groups that did no I/O on that
//! disk, that are at an I/O limit of their own, or that reread what their own memory limit evicted.

use super::{
    estimate::{Estimate, NEGLIGIBLE, rank, share_lost},
    memory,
    step::{GroupStep, NoData, Step, fullness, ramp},
};
use crate::{
    checks::contention::model::Traffic,
    model::Resource::{Io, Memory},
};

const AT_ITS_LIMIT: f64 = 0.8;
/// What a request costs a disk beside its bytes, in bytes, so that many small requests weigh too.
const REQUEST_BYTES: f64 = 16.0 * 1024.0;

/// A group's pressure is not by disk. It counts up to this many times what its requests to this one explain.
const MAX_UNEXPLAINED: f64 = 4.0;

struct DiskStep<'a> {
    number: &'a str,
    /// From 0 to 1. Being busy is not enough, since one request at a time keeps a disk busy.
    saturation: f64,
    /// The mean number of requests that it had.
    queue: f64,
    circumstance: String,
}

/// The disks that are saturated at all, the worst first.
fn saturated<'a>(step: &Step<'a>) -> Result<Vec<DiskStep<'a>>, NoData> {
    let (before, after) = step.load("/proc/diskstats", |load| load.disks.as_ref())?;
    let milliseconds = step.seconds()? * 1000.0;
    let of_disk = |(number, after): (&'a String, &crate::checks::contention::model::Disk)| {
        let before = before.get(number)?;
        let busy = (after.busy.checked_sub(before.busy)? as f64 / milliseconds).min(1.0);
        let queue = after.queued.checked_sub(before.queued)? as f64 / milliseconds;
        let saturation = fullness(busy) * ramp(queue, 1.0, 2.0);
        (saturation > 0.0).then(|| {
            let circumstance =
                format!("with {} {:.0}% busy and {queue:.0} requests queued", after.name, busy * 100.0);
            DiskStep { number, saturation, queue, circumstance }
        })
    };
    let mut disks: Vec<DiskStep<'a>> = after.iter().filter_map(of_disk).collect();
    disks.sort_by(|a, b| b.saturation.total_cmp(&a.saturation));
    Ok(disks)
}

fn per_second(group: &GroupStep<'_>, key: &(String, Traffic)) -> f64 {
    let [before, after] =
        [group.before, group.after].map(|group| Some(*group.io.as_ref()?.done.get(key).unwrap_or(&0)));
    before.zip(after).map_or(0.0, |(before, after)| after.saturating_sub(before) as f64 / group.seconds)
}

/// An I/O limit of its own that the group ran at, and that limit's amount per second.
pub(super) fn own_limit(group: &GroupStep<'_>) -> Option<(Traffic, u64)> {
    let mut limits = group.after.io.as_ref()?.limits.iter();
    let reached = limits.find(|&(key, &limit)| per_second(group, key) >= AT_ITS_LIMIT * limit as f64);
    reached.map(|((_, traffic), &limit)| (*traffic, limit))
}

/// Bytes and requests a second.
fn traffic(group: &GroupStep<'_>, disk: &str) -> (f64, f64) {
    let rate = |traffic: Traffic| per_second(group, &(disk.to_owned(), traffic));
    (rate(Traffic::ReadBytes) + rate(Traffic::WrittenBytes), rate(Traffic::Reads) + rate(Traffic::Writes))
}

fn load_on(group: &GroupStep<'_>, disk: &str) -> f64 {
    let (bytes, requests) = traffic(group, disk);
    bytes + REQUEST_BYTES * requests
}

pub(super) fn ceiling(step: &Step<'_>) -> Result<Estimate, NoData> {
    let mut estimate = Estimate { pressure: step.pressure(Io)?, ..Estimate::default() };
    if estimate.pressure >= NEGLIGIBLE {
        (estimate.contention, estimate.circumstance) = match saturated(step)?.into_iter().next() {
            Some(disk) => (disk.saturation, disk.circumstance),
            None => (0.0, "with no disk saturated".to_owned()),
        };
    }
    Ok(estimate)
}

pub(super) fn judge(step: &Step<'_>, mut estimate: Estimate) -> Result<Estimate, NoData> {
    let Some(groups) =
        step.groups(Io)?.filter(|groups| groups.after.groups.iter().any(|group| group.io.is_some()))
    else {
        // With memory stalls about, the reads may be one pod's rereading under its own limit.
        let is_rereading = step.pressure(Memory).is_ok_and(|pressure| pressure >= NEGLIGIBLE);
        let contention = if is_rereading { 0.0 } else { estimate.pressure * estimate.contention };
        return Ok(Estimate { contention, is_weak: true, ..estimate });
    };
    // The memory limits were read with the I/O, since they explain much of it.
    step.groups(Memory)?;
    let cpus = step.cpus(None)?;
    estimate.contention = 0.0;
    for disk in saturated(step)? {
        let mut users: Vec<_> = groups.each().map(|group| (group, load_on(&group, disk.number))).collect();
        users.retain(|&(_, load)| load > 0.0);
        users.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let is_held = |group: &GroupStep<'_>| {
            own_limit(group).is_some() || (memory::own_limit(group).is_some() && group.some(Memory) > 0.0)
        };
        let others = users.iter().skip(1).filter(|(group, _)| !is_held(group));
        let requests = |group: &GroupStep<'_>| traffic(group, disk.number).1;
        let all_requests: f64 = users.iter().map(|(group, _)| requests(group)).sum();
        let wait = |group: &GroupStep<'_>| {
            let its_queue = disk.queue * requests(group) / all_requests.max(1.0);
            (group.some(Io) - group.some(Memory)).min(MAX_UNEXPLAINED * its_queue).max(0.0)
        };
        let waiting: Vec<_> = others.map(|&(group, _)| (group, wait(&group))).collect();
        let lost = waiting.iter().map(|(group, waited)| waited * group.breadth(Io, cpus.count)).sum();
        let worked = waiting.iter().map(|(group, _)| group.cpus_used()).sum();
        let contention = share_lost(lost, worked) * disk.saturation;
        if contention > estimate.contention {
            let (users, victims) = (rank(users.into_iter()), rank(waiting.into_iter()));
            estimate = Estimate { contention, circumstance: disk.circumstance, users, victims, ..estimate };
        }
    }
    Ok(estimate)
}
