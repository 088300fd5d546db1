//! The last minutes of the status, in bounded memory. Times are on the monotonic clock until they are exported.

mod frames;
mod marks;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::model::{Gpus, Pod, Pressure, Quantity, Resource, Stalls, Status, Timeline};
use frames::{Frames, Key, SPAN, WORST_PODS};
use marks::Marks;

/// Every second sample of pressure, whatever its jitter.
const MIN_STEP: Duration = Duration::from_millis(1500);
/// A pod that waits less is of no interest.
const MIN_WAITING: f32 = 0.01;

type ByResource = BTreeMap<Resource, Stalls>;

#[derive(Clone, Default)]
pub(crate) struct History {
    frames: Frames,
    marks: Marks,
    // What the last frame was made from.
    pressure: Option<Arc<Pressure>>,
    pods: (Duration, Option<Arc<Vec<Pod>>>),
    worst_pods: Vec<(Key, f32)>,
}

impl History {
    /// `sampled` is when the status's pressure was read.
    pub(crate) fn observe(&mut self, status: &Status, sampled: Duration, now: Duration) {
        self.marks.observe(status, now);
        self.follow_pods(status.sources.pods.shared(), sampled);
        let step = self.frames.latest().map(|latest| sampled.saturating_sub(latest));
        if step.is_some_and(|step| step < MIN_STEP) {
            return;
        }
        let sources = &status.sources;
        let stalls = stalls(self.pressure.as_deref(), sources.pressure.data(), step.unwrap_or_default());
        let (pods, gpus) = (self.worst_pods.iter().cloned(), sources.nvml.data().into_iter().flat_map(gpus));
        self.frames.push(sampled, stalls.chain(contention(status)).chain(pods).chain(gpus));
        self.pressure = sources.pressure.shared();
    }

    fn follow_pods(&mut self, pods: Option<Arc<Vec<Pod>>>, sampled: Duration) {
        if pods.as_ref().map(Arc::as_ptr) != self.pods.1.as_ref().map(Arc::as_ptr) {
            let (read_before, before) = std::mem::replace(&mut self.pods, (sampled, pods.clone()));
            let step = sampled.saturating_sub(read_before);
            self.worst_pods = worst_pods(&before.unwrap_or_default(), &pods.unwrap_or_default(), step);
        }
    }

    /// `now` and `time` are the same moment on the two clocks.
    pub(crate) fn timeline(&self, now: Duration, time: Timestamp) -> Timeline {
        let time_of = |at: Duration| {
            let age = Some(now.saturating_sub(at)).filter(|&age| age <= SPAN)?;
            Timestamp::from_millisecond(time.checked_sub(age).ok()?.as_millisecond()).ok()
        };
        let (times, series) = self.frames.export(time_of);
        Timeline { times, series, marks: self.marks.export(time_of) }
    }
}

/// The share of `step` in which some task waited.
fn waited(before: &ByResource, now: &ByResource, resource: Resource, step: Duration) -> Option<f32> {
    let total = |stalls: &ByResource| Some(stalls.get(&resource)?.some?.total_microseconds);
    let stalled = Duration::from_micros(total(now)?.checked_sub(total(before)?)?);
    (!step.is_zero()).then(|| stalled.div_duration_f32(step).min(1.0))
}

fn stalls(
    before: Option<&Pressure>,
    now: Option<&Pressure>,
    step: Duration,
) -> impl Iterator<Item = (Key, f32)> {
    Resource::JUDGED.iter().filter_map(move |&resource| {
        Some((
            (Quantity::Pressure, Some(resource), None),
            waited(&before?.resources, &now?.resources, resource, step)?,
        ))
    })
}

fn contention(status: &Status) -> impl Iterator<Item = (Key, f32)> {
    status.verdicts.iter().filter_map(|verdict| {
        Some((
            (Quantity::Contention, verdict.check.resource(), None),
            verdict.contention.as_ref()?.ratio as f32,
        ))
    })
}

fn worst_pods(before: &[Pod], now: &[Pod], step: Duration) -> Vec<(Key, f32)> {
    let before: BTreeMap<&String, &Pod> = before.iter().map(|pod| (&pod.uid, pod)).collect();
    let worst_for = |&resource: &Resource| {
        let waiting = |pod: &Pod| waited(&before.get(&pod.uid)?.pressure, &pod.pressure, resource, step);
        let mut worst: Vec<(&Pod, f32)> = now.iter().filter_map(|pod| Some((pod, waiting(pod)?))).collect();
        worst.retain(|&(_, ratio)| ratio >= MIN_WAITING);
        worst.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        worst.into_iter().take(WORST_PODS).map(move |(pod, ratio)| {
            let name = pod.name.as_ref().map_or_else(|| format!("pod {}", pod.uid), ToString::to_string);
            ((Quantity::PodPressure, Some(resource), Some(name)), ratio)
        })
    };
    Resource::JUDGED.iter().flat_map(worst_for).collect()
}

fn gpus(nvml: &Gpus) -> impl Iterator<Item = (Key, f32)> {
    nvml.gpus.iter().flat_map(|gpu| {
        let values = [
            (Quantity::GpuTemperature, gpu.readings.temperature_celsius),
            (Quantity::GpuPower, gpu.readings.power_watts),
            (Quantity::GpuUtilization, gpu.readings.utilization_ratio),
        ];
        // By address, since NVML's index moves when a GPU is lost.
        let name = || gpu.identity.address.map_or_else(|| format!("GPU {}", gpu.index), String::from);
        values
            .into_iter()
            .filter_map(move |(quantity, value)| Some(((quantity, None, Some(name())), value? as f32)))
    })
}
