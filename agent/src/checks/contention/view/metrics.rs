//! The families for pressure, and for the contention that the rules find in it.

use std::{collections::BTreeMap, fmt};

use crate::{
    checks::contention::{CHECKS, PODS, PRESSURE, SCHEDSTAT, SELF_LIMITED, model::Stalls},
    model::{Basis, Named, PodName, Resource, Snapshot, Status},
    view::{Family, Metrics},
};

type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

fn pod_labels(name: &PodName) -> Labels<'_, 2> {
    [("namespace", &name.namespace), ("pod", &name.pod)]
}

fn stall_seconds(resources: &BTreeMap<Resource, Stalls>) -> impl Iterator<Item = (Labels<'static, 2>, f64)> {
    resources.iter().flat_map(|(resource, stalls)| {
        stalls.lines().map(|(kind, stall)| {
            ([("resource", resource.name()), ("kind", kind)], stall.total_microseconds as f64 / 1e6)
        })
    })
}

pub(super) fn verdicts(out: &mut Metrics<'_>, status: &Status) -> fmt::Result {
    let measures = || {
        CHECKS.iter().filter_map(|(resource, spec)| {
            Some(([("resource", resource.name())], status.verdict(spec.id)?.contention.as_ref()?))
        })
    };
    // More digits would only be noise, and cost Prometheus storage.
    let rounded = |ratio: f64| (ratio * 1e4).round() / 1e4;

    Family("plimsoll_contention_ratio", "Share of time lost because the node has run short, from 0 to 1.")
        .gauges(out, measures().map(|(labels, measure)| (labels, rounded(measure.ratio))))?;
    Family(
        "plimsoll_contention_proximity_ratio",
        "Contention divided by its threshold; 1 is at the threshold.",
    )
    .gauges(
        out,
        measures().map(|(labels, measure)| (labels, rounded(measure.ratio / measure.threshold_ratio))),
    )?;
    let thresholds = measures().flat_map(|(labels, measure)| {
        [("set", measure.threshold_ratio), ("clear", measure.clear_threshold_ratio)]
            .map(|(edge, ratio)| ((labels, [("edge", edge)]), ratio))
    });
    Family(
        "plimsoll_contention_threshold_ratio",
        "Contention at which a problem is set, and below which it clears.",
    )
    .gauges(out, thresholds)?;
    Family(
        "plimsoll_contention_per_pod_data",
        "1 if pods' own limits could be set aside, 0 if the figure is weaker.",
    )
    .gauges(out, measures().map(|(labels, measure)| (labels, u32::from(measure.basis == Basis::Pods))))?;

    let mut parties = Vec::new();
    for (resource, measure) in measures() {
        for (role, named) in [("cause", &measure.causes), ("victim", &measure.victims)] {
            let pods = named.iter().filter_map(|party| party.pod.as_ref());
            parties.extend(pods.map(|pod| ((resource, [("role", role)]), pod_labels(pod))));
        }
    }
    // A pod and its replacement can share a name.
    parties.sort_unstable();
    parties.dedup();
    Family("plimsoll_contention_pod", "A pod that causes, or suffers from, contention that is a problem.")
        .infos(out, parties)?;

    let held = status
        .sections
        .items(SELF_LIMITED)
        .iter()
        .map(|pod| (([("resource", pod.resource.name())], pod_labels(&pod.name)), 1_u32));
    Family("plimsoll_pod_self_limited", "1 while the pod waits on a limit of its own.").gauges(out, held)
}

pub(super) fn node_pressure(out: &mut Metrics<'_>, sources: &Snapshot) -> fmt::Result {
    let totals =
        sources.get(PRESSURE).data().into_iter().flat_map(|pressure| stall_seconds(&pressure.resources));
    Family(
        "plimsoll_pressure_stall_seconds",
        "Time for which some or all busy tasks waited for the resource.",
    )
    .counters(out, totals)?;

    let waits = sources
        .get(SCHEDSTAT)
        .items()
        .iter()
        .map(|queue| ([("cpu", queue.cpu)], queue.waited_nanoseconds as f64 / 1e9));
    Family("plimsoll_run_queue_wait_seconds", "Time that tasks waited for this CPU, summed over the tasks.")
        .counters(out, waits)
}

pub(super) fn pod_pressure(out: &mut Metrics<'_>, sources: &Snapshot) -> fmt::Result {
    let named = sources
        .get(PODS)
        .items()
        .iter()
        .filter_map(|pod| Some((pod_labels(pod.name.as_ref()?), &pod.pressure)));
    let totals = named.flat_map(|(pod, resources)| {
        stall_seconds(resources).map(move |(labels, seconds)| ((labels, pod), seconds))
    });
    Family("plimsoll_pod_pressure_stall_seconds", "Time for which some or all of a pod's busy tasks waited.")
        .counters(out, totals)
}
