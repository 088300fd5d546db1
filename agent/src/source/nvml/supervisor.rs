//! Keeps at most one child alive, replaces it with back-off, and lets go of the driver when asked.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{locate::locate, process::Process};
use crate::{
    config::Settings,
    model::{Gpus, PciAddress, Reading, Xid},
    source::{cgroup, host::HostPath},
};

const MAX_BETWEEN_TRIES: Duration = Duration::from_secs(600);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);

/// How far the agent may hold on to the driver.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    /// Not yet, since the Node may turn out to forbid it.
    Undecided,
    Steady,
    /// Only for one reading at a time, so that a GPU can be reset in between.
    Brief,
    /// Not at all, for this reason.
    Released(String),
}

pub(crate) struct Sample {
    pub(crate) reading: Reading<Gpus>,
    /// The reading is no older than this.
    pub(crate) asked: Instant,
    /// How long it is until the next one is asked for.
    pub(crate) pause: Duration,
}

/// What the supervisor needs from the agent, and tells it.
pub(crate) trait Recorder {
    /// The GPUs that NVML should list.
    fn gpus_on_bus(&self) -> Vec<PciAddress>;
    fn record_nvml(&self, sample: Sample);
    fn record_xids(&self, xids: &[Xid]);
}

struct Supervisor<'a, R> {
    host: HostPath,
    recorder: &'a R,
    process: Option<Process>,
    /// Children in a row that did not stay.
    failures: u32,
    on_bus: Vec<PciAddress>,
    /// Those of them that NVML does not list.
    unlisted: Vec<PciAddress>,
    /// While there are any: when to try a new child, and how long after the last.
    next_try: Option<(Instant, Duration)>,
}

/// Records a reading every interval until `stop`, and then waits for the child to leave.
pub(crate) async fn supervise(
    host: HostPath,
    mut settings: watch::Receiver<Arc<Settings>>,
    mut holds: watch::Receiver<Hold>,
    stop: CancellationToken,
    recorder: &impl Recorder,
) {
    let decided = async { _ = holds.wait_for(|hold| *hold != Hold::Undecided).await };
    stop.run_until_cancelled(decided).await;
    let mut supervisor = Supervisor {
        host,
        recorder,
        process: None,
        failures: 0,
        on_bus: Vec::new(),
        unlisted: Vec::new(),
        next_try: None,
    };
    while !stop.is_cancelled() {
        let (current, hold) = (settings.borrow_and_update().clone(), holds.borrow_and_update().clone());
        let mut interrupted = async || {
            tokio::select! {
                _ = settings.wait_for(|fresh| fresh.nvml != current.nvml || fresh.pods != current.pods) => {}
                _ = holds.wait_for(|fresh| *fresh != hold) => {}
                () = stop.cancelled() => {}
            }
        };
        let pause = tokio::select! {
            biased;
            () = interrupted() => None,
            pause = supervisor.sample_until_trouble(&current, &hold) => Some(pause),
        };
        // If that never ends, what was last read goes stale meanwhile.
        if let Some(process) = supervisor.process.take() {
            process.stop().await;
        }
        tokio::select! {
            biased;
            () = interrupted() => supervisor.failures = 0,
            () = sleep(pause.unwrap_or_default()) => {}
        }
    }
}

impl<R: Recorder> Supervisor<'_, R> {
    fn record(&self, reading: Reading<Gpus>, asked: Instant, pause: Duration) -> Duration {
        self.recorder.record_nvml(Sample { reading, asked, pause });
        pause
    }

    /// Returns how long to wait before the next try.
    async fn sample_until_trouble(&mut self, settings: &Settings, hold: &Hold) -> Duration {
        let (nvml, mut asked) = (&settings.nvml, Instant::now());
        let off = match hold {
            _ if !nvml.enabled => Some("switched off by nvml.enabled".to_owned()),
            Hold::Released(why) => Some(format!("let go of the driver, since {why}")),
            _ => None,
        };
        if let Some(reason) = off {
            return self.record(Reading::Off { reason }, asked, MAX_BACK_OFF);
        }
        // Some of the places searched may be on a network file system that hangs.
        let (host, library) = (self.host.clone(), nvml.library.clone());
        let found = spawn_blocking(move || locate(&host, library.as_deref())).await;
        let location = match found.unwrap_or_else(|error| Err(Reading::failed(error.to_string()))) {
            Ok(location) => location,
            Err(unavailable) => return self.record(unavailable, asked, nvml.interval),
        };
        let last = match Process::start(&location) {
            Err(error) => Reading::failed(format!("cannot start the process for NVML: {error}")),
            Ok(process) => {
                self.process = Some(process);
                loop {
                    asked = Instant::now();
                    let reading = self.sample(settings).await;
                    if !reading.data().is_some_and(|gpus| self.is_worth_keeping(gpus, settings))
                        || *hold == Hold::Brief
                    {
                        break reading;
                    }
                    self.failures = 0;
                    sleep(self.record(reading, asked, nvml.interval)).await;
                }
            }
        };
        let pause = nvml.interval.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        self.record(last, asked, pause.min(MAX_BACK_OFF))
    }

    async fn sample(&mut self, settings: &Settings) -> Reading<Gpus> {
        let Some(process) = &mut self.process else { return Reading::Pending };
        let recorder = self.recorder;
        let reading = process.sample(settings.nvml.timeout, |xids| recorder.record_xids(xids)).await;
        let reading = match reading.data() {
            Some(read) if read.gpus.iter().any(|gpu| gpu.identity.address.is_none()) => {
                Reading::up(place_nameless(read.clone(), recorder.gpus_on_bus()))
            }
            _ => reading,
        };
        let Some(gpus) =
            reading.data().filter(|read| read.gpus.iter().any(|gpu| !gpu.readings.processes.is_empty()))
        else {
            return reading;
        };
        let (mut gpus, host, log_dir) = (gpus.clone(), self.host.clone(), settings.pods.log_dir.clone());
        let named = spawn_blocking(move || {
            let mut owners = cgroup::ProcessOwners::new(&host, &log_dir);
            let processes = gpus.gpus.iter_mut().flat_map(|gpu| &mut gpu.readings.processes);
            processes.for_each(|process| process.pod = owners.pod_of(process.pid));
            gpus
        });
        named.await.map_or(reading, Reading::up)
    }

    /// NVML finds its GPUs when it starts, so only a new child sees one come or come back.
    fn is_worth_keeping(&mut self, Gpus { gpus, .. }: &Gpus, settings: &Settings) -> bool {
        let listed = |address: &PciAddress| gpus.iter().find(|gpu| gpu.identity.address == Some(*address));
        let before = std::mem::replace(&mut self.on_bus, self.recorder.gpus_on_bus());
        let mut arrivals = self.on_bus.iter().filter(|address| !before.contains(address));
        let has_news = !before.is_empty()
            && arrivals.any(|address| listed(address).is_none_or(|gpu| gpu.error.is_some()));
        let unlisted: Vec<PciAddress> =
            self.on_bus.iter().copied().filter(|address| listed(address).is_none()).collect();
        let is_time = self.is_time_to_try_again(unlisted, settings);
        !has_news && !is_time && gpus.iter().any(|gpu| gpu.error.is_none())
    }

    /// The last child may have come before a GPU was ready. The first tries are in time to avert a fault.
    fn is_time_to_try_again(&mut self, unlisted: Vec<PciAddress>, settings: &Settings) -> bool {
        let now = Instant::now();
        if unlisted != self.unlisted {
            let pause = settings.gpu.missing_for / 4;
            self.next_try = (!unlisted.is_empty()).then_some((now + pause, pause));
            self.unlisted = unlisted;
        }
        let Some((due, pause)) = self.next_try.as_mut().filter(|(due, _)| now >= *due) else { return false };
        *pause = (2 * *pause).min(MAX_BETWEEN_TRIES);
        *due = now + *pause;
        true
    }
}

/// A GPU that was lost before this child started does not even give its address. NVML counts in the
/// order of the bus, so if just as many there are unaccounted for, they are those.
fn place_nameless(mut read: Gpus, mut on_bus: Vec<PciAddress>) -> Gpus {
    on_bus.retain(|&address| !read.gpus.iter().any(|gpu| gpu.identity.address == Some(address)));
    let nameless: Vec<_> = read.gpus.iter_mut().filter(|gpu| gpu.identity.address.is_none()).collect();
    if nameless.len() == on_bus.len() {
        nameless.into_iter().zip(on_bus).for_each(|(gpu, address)| gpu.identity.address = Some(address));
    }
    read
}
