//! Pressure and contention over the last minutes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    checks::contention::{
        CHECKS, PODS, PRESSURE,
        model::{Pod, Pressure, Stalls},
    },
    model::{Quantity, Resource, SeriesKey, Status},
    view::{Plot, Tracker},
};

const WORST_PODS: usize = 5;
/// A pod that waits less is of no interest.
const MIN_WAITING: f32 = 0.01;

const NODE_PRESSURE: Quantity = Quantity::new("pressureRatio");
const CONTENTION: Quantity = Quantity::new("contentionRatio");
const POD_PRESSURE: Quantity = Quantity { name: "podPressureRatio", max_series: WORST_PODS };

type ByResource = BTreeMap<Resource, Stalls>;
type Points = Vec<(SeriesKey, f32)>;

pub(super) fn plots() -> Vec<Plot> {
    let of_pods = |resource: Resource, name: &str| Plot {
        resource: Some(resource),
        ..Plot::new(format!("Pods that waited most for {name}"), POD_PRESSURE, "%")
    };
    vec![
        Plot::new("Pressure: time in which some task waited", NODE_PRESSURE, "%"),
        Plot::new("Contention: waiting that the node is to blame for", CONTENTION, "%"),
        of_pods(Resource::Cpu, "CPU"),
        of_pods(Resource::Memory, "memory"),
        of_pods(Resource::Io, "I/O"),
    ]
}

/// Has the readings that the last points were made from, each with when it was read.
#[derive(Default)]
pub(super) struct PressureTracker {
    pressure: (Duration, Option<Arc<Pressure>>),
    pods: (Duration, Arc<Vec<Pod>>),
    /// The pods are read less often than points are taken, so these are repeated.
    worst_pods: Points,
}

impl Tracker for PressureTracker {
    fn points(&mut self, status: &Status) -> Points {
        let sources = &status.sources;
        if sources.read_at(PODS) != self.pods.0 || self.pods.1.is_empty() {
            let pods = (sources.read_at(PODS), sources.get(PODS).shared().unwrap_or_default());
            self.worst_pods = worst_pods(&self.pods.1, &pods.1, pods.0.saturating_sub(self.pods.0));
            self.pods = pods;
        }
        let mut points = self.worst_pods.clone();
        let (read_at, pressure) = (sources.read_at(PRESSURE), sources.get(PRESSURE).shared());
        let step = read_at.saturating_sub(self.pressure.0);
        for (resource, spec) in CHECKS {
            if let Some((before, now)) = self.pressure.1.as_ref().zip(pressure.as_ref())
                && let Some(ratio) = waited(&before.resources, &now.resources, resource, step)
            {
                points.push(((NODE_PRESSURE, Some(resource), None), ratio));
            }
            if let Some(measure) = status.verdict(spec.id).and_then(|verdict| verdict.contention.as_ref()) {
                points.push(((CONTENTION, Some(resource), None), measure.ratio as f32));
            }
        }
        self.pressure = (read_at, pressure);
        points
    }
}

/// The share of `step` in which some task waited.
fn waited(before: &ByResource, now: &ByResource, resource: Resource, step: Duration) -> Option<f32> {
    let total = |stalls: &ByResource| Some(stalls.get(&resource)?.some?.total_microseconds);
    let stalled = Duration::from_micros(total(now)?.checked_sub(total(before)?)?);
    (!step.is_zero()).then(|| stalled.div_duration_f32(step).min(1.0))
}

fn worst_pods(before: &[Pod], now: &[Pod], step: Duration) -> Points {
    let before: BTreeMap<&String, &Pod> = before.iter().map(|pod| (&pod.uid, pod)).collect();
    let worst_for = |&resource: &Resource| {
        let waiting = |pod: &Pod| waited(&before.get(&pod.uid)?.pressure, &pod.pressure, resource, step);
        let mut worst: Vec<(&Pod, f32)> = now.iter().filter_map(|pod| Some((pod, waiting(pod)?))).collect();
        worst.retain(|&(_, ratio)| ratio >= MIN_WAITING);
        worst.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        worst.into_iter().take(WORST_PODS).map(move |(pod, ratio)| {
            let name = pod.name.as_ref().map_or_else(|| format!("pod {}", pod.uid), ToString::to_string);
            ((POD_PRESSURE, Some(resource), Some(name)), ratio)
        })
    };
    Resource::JUDGED.iter().flat_map(worst_for).collect()
}
