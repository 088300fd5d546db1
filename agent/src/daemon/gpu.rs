//! Feeds the GPU check, and passes on what it decides.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::monitor::{Monitor, State};
use crate::{
    model::{Check, KernelLog, PciAddress, PciKind, Reading, Status, Xid},
    source::{
        kmsg::Follower,
        kubelet,
        nvml::{Hold, Recorder, Sample},
    },
    verdict::{GpuHealth, Look},
};

/// How long a new agent waits to hear from its Node whether it may attach to the driver.
const UNDECIDED_FOR: Duration = Duration::from_secs(5);
const REOPEN_AFTER: Duration = Duration::from_secs(1);
/// In a storm, records are taken in batches and not one by one.
const MIN_PAUSE: Duration = Duration::from_millis(10);

impl Monitor {
    /// Tells the check of `news`, and then has it judge the present state.
    pub(super) fn judge_gpus(&self, state: &mut State, news: impl FnOnce(&mut GpuHealth, &Look<'_>)) {
        let look = Look {
            sources: &state.snapshot,
            settings: &self.settings(),
            directives: &state.directives,
            at: self.started.elapsed(),
            nvml_asked: state.nvml_asked.saturating_duration_since(self.started),
            now: Timestamp::now(),
        };
        news(&mut state.gpus, &look);
        state.gpus.step(&look);
    }

    pub(super) fn hold(&self, state: &State) -> Hold {
        // The log comes first too, so that what it tells of is judged by the readings from before.
        let is_informed = state.directives.is_known && state.snapshot.kmsg != Reading::Pending;
        match &state.directives.release {
            Some(why) => Hold::Released(why.clone()),
            None if !is_informed && self.started.elapsed() < UNDECIDED_FOR => Hold::Undecided,
            None if state.gpus.awaits_reset() => Hold::Brief,
            None => Hold::Steady,
        }
    }
}

impl Recorder for Monitor {
    fn gpus_on_bus(&self) -> Vec<PciAddress> {
        let status = self.status();
        let held = status.sources.pci_devices(PciKind::Gpu).filter(|gpu| gpu.is_driven());
        held.map(|gpu| gpu.address).collect()
    }

    fn record_nvml(&self, Sample { reading, asked, pause }: Sample) {
        let due = Instant::now() + pause + self.settings().nvml.timeout;
        self.update(|state| {
            (state.snapshot.nvml, state.nvml_asked, state.nvml_due) = (reading, asked, due);
            self.judge_gpus(state, |_, _| {});
        });
    }

    fn record_xids(&self, xids: &[Xid]) {
        self.update(|state| self.judge_gpus(state, |gpus, look| gpus.hear_nvml(xids, look)));
    }
}

/// Runs on a thread of its own.
pub(super) fn follow_kernel_log(monitor: &Monitor, stop: &CancellationToken) {
    let mut log = KernelLog::default();
    while !stop.is_cancelled() {
        let opened = Follower::open(&monitor.host, monitor.settings().kmsg.as_deref());
        if let Err(unavailable) =
            opened.and_then(|follower| read_to_its_end(monitor, follower, &mut log, stop))
        {
            if monitor.status().sources.kmsg != unavailable {
                monitor.update(|state| {
                    state.snapshot.kmsg = unavailable;
                    monitor.judge_gpus(state, |_, _| {});
                });
            }
            thread::sleep(REOPEN_AFTER);
        }
    }
}

fn read_to_its_end(
    monitor: &Monitor,
    mut follower: Follower,
    log: &mut KernelLog,
    stop: &CancellationToken,
) -> Result<(), Reading<KernelLog>> {
    let mut has_drained = false;
    while !stop.is_cancelled() {
        let batch = follower.read()?;
        log.lost_records = log.lost_records.saturating_add(batch.lost_records);
        let is_first_end = batch.is_drained && !has_drained;
        has_drained |= batch.is_drained;
        if is_first_end || !batch.records.is_empty() || batch.lost_records > 0 {
            monitor.update(|state| {
                if has_drained {
                    state.snapshot.kmsg = Reading::up(*log);
                }
                monitor
                    .judge_gpus(state, |gpus, look| gpus.hear_kernel(&batch.records, batch.is_drained, look));
            });
        }
        if batch.is_drained {
            thread::sleep(MIN_PAUSE);
            if !follower.wait() {
                break;
            }
        }
    }
    Ok(())
}

/// Asks the kubelet only on a node that has, or has had, a GPU.
pub(super) async fn follow_kubelet(monitor: Arc<Monitor>) {
    let has_gpu = |status: &Arc<Status>| {
        let sources = &status.sources;
        sources.pci_devices(PciKind::Gpu).next().is_some()
            || !sources.gpus().is_empty()
            || status.findings.iter().any(|finding| finding.check == Check::GpuFault)
    };
    let has_looked = |status: &Arc<Status>| {
        status.sources.pci != Reading::Pending && status.sources.nvml != Reading::Pending
    };
    let mut updates = monitor.subscribe();
    let _ = updates.wait_for(|status| has_gpu(status) || has_looked(status)).await.map(drop);
    if !has_gpu(&monitor.status()) {
        monitor.update(|state| {
            state.snapshot.kubelet = Reading::absent("there is no GPU whose pods to ask for")
        });
        let _ = updates.wait_for(has_gpu).await.map(drop);
    }
    loop {
        let settings = monitor.settings();
        let reading = kubelet::read(&monitor.host, &settings.pods.resources_socket).await;
        monitor.update(|state| {
            state.snapshot.kubelet = reading.clone();
            monitor.judge_gpus(state, |gpus, _| {
                reading.data().into_iter().for_each(|given| gpus.allocate(given))
            });
        });
        let mut changes = monitor.watch_settings();
        let _ = tokio::time::timeout(settings.pods.interval.max(REOPEN_AFTER), changes.changed()).await;
    }
}
