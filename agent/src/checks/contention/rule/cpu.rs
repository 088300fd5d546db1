//! CPU contention: the share of the shared CPUs that have a queue, leaving out what waits on its own
//! limit or pinning.
//!
//! The kernel has no such figure. Two lower bounds on it can be had, and the higher is taken:
//! - From above: node-wide pressure is the CPU time that had a queue, so take off all that limited and
//!   pinned groups can account for. This sees pods that hop over many CPUs, whose own pressure is diluted.
//! - From below: add up what the other groups waited. This sees a queue that shares CPUs with a
//!   throttled pod, which hides it from the first.

use super::{
    estimate::{Estimate, NEGLIGIBLE, rank, worst_for_daemons},
    step::{Cpus, GroupStep, GroupsStep, NoData, Step, fullness},
};
use crate::{
    checks::contention::model::{CpuLimit, CpuSet, Group, Groups, Owner},
    model::Resource::Cpu,
};

/// A cgroup that uses this much of its quota could not have run more, however free the node.
const AT_ITS_QUOTA: f64 = 0.93;
const MOSTLY_THROTTLED: f64 = 0.5;
/// The scheduler hands out what nobody has requested too, so a pod is beyond its share only from here.
const WELL_BEYOND: f64 = 1.1;

/// The CPUs that a new ordinary pod would get, if the kubelet keeps some from it.
pub(super) fn shared_pool(groups: &Groups) -> Option<CpuSet> {
    let cpusets = |guaranteed: bool| {
        let is_of_class = move |owner: &Owner| matches!(owner, Owner::Pod { is_guaranteed, .. } if *is_guaranteed == guaranteed);
        groups
            .groups
            .iter()
            .filter(move |group| is_of_class(&group.owner))
            .filter_map(|group| group.cpu.as_ref()?.cpuset.as_ref())
    };
    let mut seen: Vec<&CpuSet> = cpusets(false).collect();
    let pods = seen.len();
    seen.dedup();
    let pool: CpuSet = seen.into_iter().flat_map(CpuSet::iter).collect();
    // One pod's cpuset alone may be that pod's own pinning.
    let is_shown = pods > 1 || (pods == 1 && cpusets(true).any(|exclusive| exclusive.overlap(&pool) == 0));
    is_shown.then_some(pool)
}

/// What a group's own limits did to it in one step.
#[derive(Default)]
pub(super) struct Throttling<'a> {
    /// The share of its waiting that they can account for.
    pub(super) share: f64,
    /// The most CPU time with a queue that they can account for, in CPUs.
    queued: f64,
    /// What the cgroups that are at their quotas used, in CPUs.
    used_while_held: f64,
    /// The limit that throttled it in most periods, and in what share of them.
    pub(super) tightest: Option<(&'a CpuLimit, f64)>,
}

pub(super) fn throttling<'a>(group: &GroupStep<'a>) -> Throttling<'a> {
    let mut found = Throttling::default();
    let fresh = CpuLimit::default();
    let earlier = group.before.cpu.iter().flat_map(|cpu| &cpu.limits);
    for after in group.after.cpu.iter().flat_map(|cpu| &cpu.limits) {
        let before = earlier.clone().find(|before| before.path == after.path).unwrap_or(&fresh);
        let periods = after.throttled_periods.saturating_sub(before.throttled_periods) as f64;
        let throttled = (periods * after.period.as_secs_f64() / group.seconds).min(1.0);
        let used = group.rate(before.used, after.used);
        found.queued += group.rate(before.throttled, after.throttled);
        found.share = found.share.max(throttled);
        if throttled >= MOSTLY_THROTTLED || used >= AT_ITS_QUOTA * after.quota.div_duration_f64(after.period)
        {
            // While it runs, it may also be keeping its own threads waiting.
            found.used_while_held += used;
            found.share = 1.0;
        }
        if found.tightest.is_none_or(|(_, most)| throttled > most) {
            found.tightest = Some((after, throttled));
        }
    }
    found.queued += f64::min(found.used_while_held, group.cpus_used());
    found
}

/// The number of CPUs that the group is confined to, if that keeps it from some of the pool.
fn pinned_to(group: &GroupStep<'_>, pool: Option<&CpuSet>, pool_size: f64) -> Option<f64> {
    let cpu = group.after.cpu.as_ref()?;
    let is_narrow = |set: &&CpuSet| f64::from(pool.map_or(set.len(), |pool| set.overlap(pool))) < pool_size;
    let narrow = [&cpu.affinity, &cpu.cpuset].into_iter().flatten().find(is_narrow)?;
    let all: CpuSet =
        cpu.other_cpusets.iter().filter(is_narrow).chain([narrow]).flat_map(CpuSet::iter).collect();
    Some(f64::from(all.len()))
}

/// Whether a throttled pod has just come or gone. How long it waited in this step is then unknown.
fn has_unknown_throttling(groups: GroupsStep<'_>) -> bool {
    let was_throttled = |group: &&Group| {
        group.cpu.iter().flat_map(|cpu| &cpu.limits).any(|limit| limit.throttled_periods > 0)
    };
    [(groups.before, groups.after), (groups.after, groups.before)].into_iter().any(|(these, those)| {
        these.groups.iter().filter(was_throttled).any(|group| those.get(&group.path).is_none())
    })
}

fn cpus(step: &Step<'_>, pool: Option<&CpuSet>) -> Result<(Cpus, Cpus), NoData> {
    let all = step.cpus(None)?;
    Ok((all, step.cpus(pool).unwrap_or(all)))
}

/// Whether enough waits to be contention for a pool of one CPU.
pub(super) fn has_queue(step: &Step<'_>) -> bool {
    step.pressure(Cpu)
        .and_then(|pressure| Ok(pressure * step.cpus(None)?.busy))
        .is_ok_and(|queued| queued >= NEGLIGIBLE)
}

/// The most that contention can be, from node-wide figures.
pub(super) fn ceiling(step: &Step<'_>, pool: Option<&CpuSet>) -> Result<Estimate, NoData> {
    let pressure = step.pressure(Cpu)?;
    let (all, shared) = match cpus(step, pool) {
        Err(_) if pressure < NEGLIGIBLE => return Ok(Estimate { pressure, ..Estimate::default() }),
        cpus => cpus?,
    };
    let which = if shared.count < all.count { "shared CPUs" } else { "CPUs" };
    let busy = format!("{:.1}", shared.busy);
    let circumstance = format!("with {} of {} {which} busy", busy.trim_end_matches(".0"), shared.count);
    // A daemon that waits all the time shows as one CPU with a queue, however many there are.
    let queued = (pressure * all.busy).min(1.0);
    Ok(Estimate {
        contention: queued * fullness(shared.busy / shared.count),
        pressure,
        circumstance,
        ..Estimate::default()
    })
}

pub(super) fn judge(
    step: &Step<'_>,
    pool: Option<&CpuSet>,
    mut estimate: Estimate,
) -> Result<Estimate, NoData> {
    let (all, shared) = cpus(step, pool)?;
    let shortage = fullness(shared.busy / shared.count);
    let Some(groups) = step.groups(Cpu)? else {
        return Ok(Estimate {
            contention: estimate.pressure * fullness(all.busy / all.count),
            is_weak: true,
            ..estimate
        });
    };

    let queued = estimate.pressure * all.busy;
    let (mut own_doing, mut waited) = (0.0, 0.0);
    let mut free = Vec::new();
    for group in groups.each() {
        let throttling = throttling(&group);
        let pinned = pinned_to(&group, pool, shared.count);
        let is_daemons = matches!(*group.after.owner, Owner::Daemons(_));
        // A pinned pod can have a throttled sidecar on the shared CPUs.
        own_doing += throttling.queued + pinned.map_or(0.0, |cpus| group.some(Cpu) * cpus);
        if pinned.is_none() {
            waited += (group.some(Cpu) - throttling.share).max(0.0) * group.breadth(Cpu, shared.count);
        }
        if throttling.used_while_held <= group.cpus_used() / 2.0 && (pinned.is_none() || is_daemons) {
            // Before Linux 5.13 there is no "full" line to tell waiting on others from waiting on itself.
            let has_full = group.after.pressure.get(&Cpu).is_some_and(|stalls| stalls.full.is_some());
            let on_others = if has_full || is_daemons { group.full(Cpu) } else { group.some(Cpu) };
            free.push((group, (on_others - throttling.share).max(0.0)));
        }
    }
    let from_above = if has_unknown_throttling(groups) { 0.0 } else { queued - own_doing };
    let from_below = f64::min(waited, queued);
    estimate.set_contention(
        from_above.max(from_below) / shared.count,
        worst_for_daemons(free.iter().copied()),
        shortage,
    );

    let excess = |group: &GroupStep<'_>| {
        let weights = group.after.cpu.as_ref().and_then(|cpu| cpu.weight).zip(groups.after.pods_weight);
        let is_pod = matches!(*group.after.owner, Owner::Pod { .. });
        let share =
            weights.filter(|_| is_pod).map_or(0.0, |(own, all_pods)| own as f64 / all_pods.max(1) as f64);
        group.cpus_used() - WELL_BEYOND * share * all.count
    };
    let workloads = free.iter().filter(|(group, _)| !matches!(*group.after.owner, Owner::Daemons(_)));
    estimate.beyond_share = rank(workloads.clone().map(|&(group, _)| (group, excess(&group))));
    estimate.users = rank(workloads.map(|&(group, _)| (group, group.cpus_used())));
    estimate.victims = rank(free.into_iter());
    Ok(estimate)
}
