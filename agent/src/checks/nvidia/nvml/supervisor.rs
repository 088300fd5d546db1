//! Keeps at most one child alive, replaces it with back-off, and lets go of the driver when asked.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::{
    hold::{Hold, UNDECIDED_FOR},
    locate::locate,
    process::Process,
};
use crate::{
    checks::nvidia::{GPU, NVML, is_driven, model::Gpus, settings::NvidiaSettings},
    config::Settings,
    engine::{Event, Update},
    model::{PciAddress, Reading},
    sources::{DEADLINE, Handle, Worker},
};

const MAX_BETWEEN_TRIES: Duration = Duration::from_secs(600);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);

struct Supervisor {
    agent: Handle,
    /// Searches for the library. Some of the places may be on a network file system that hangs.
    locator: Worker,
    /// Finds the pods of the GPUs' processes.
    pod_finder: Worker,
    process: Option<Process>,
    /// Children in a row that did not stay.
    failures: u32,
    on_bus: Vec<PciAddress>,
    /// Those of them that NVML does not list.
    unlisted: Vec<PciAddress>,
    /// While there are any: when to try a new child, and how long after the last.
    next_try: Option<(Instant, Duration)>,
}

/// Records a reading every interval until the agent stops, and then waits for the child to leave.
pub(super) async fn supervise(agent: Handle) {
    let (mut settings, mut status, stop) = (agent.settings.clone(), agent.status.clone(), agent.stop.clone());
    let decided = async { _ = status.wait_for(|status| Hold::is_decided(status)).await };
    stop.run_until_cancelled(timeout(UNDECIDED_FOR, decided)).await;
    let mut supervisor = Supervisor {
        agent,
        locator: Worker::new("nvml-search"),
        pod_finder: Worker::new("nvml-pods"),
        process: None,
        failures: 0,
        on_bus: Vec::new(),
        unlisted: Vec::new(),
        next_try: None,
    };
    while !stop.is_cancelled() {
        let current = settings.borrow_and_update().group::<NvidiaSettings>().into_owned();
        let hold = Hold::of(&status.borrow_and_update());
        let has_changed = |fresh: &Settings| fresh.group::<NvidiaSettings>().nvml != current.nvml;
        let mut interrupted = async || {
            tokio::select! {
                _ = settings.wait_for(|fresh| has_changed(fresh)) => {}
                _ = status.wait_for(|fresh| Hold::of(fresh) != hold) => {}
                () = stop.cancelled() => {}
            }
        };
        let pause = tokio::select! {
            biased;
            () = interrupted() => None,
            pause = supervisor.sample_until_trouble(&current, &hold) => Some(pause),
        };
        supervisor.stop_child().await;
        tokio::select! {
            biased;
            () = interrupted() => supervisor.failures = 0,
            () = sleep(pause.unwrap_or_default()) => {}
        }
    }
}

impl Supervisor {
    /// A child that is stuck in the kernel may never end, and the last reading must not stand for all that time.
    async fn stop_child(&mut self) {
        let Some(process) = self.process.take() else { return };
        let mut stopping = pin!(process.stop());
        if timeout(DEADLINE, &mut stopping).await.is_err() {
            if !matches!(self.agent.status().sources.get(NVML), Reading::Failed { .. }) {
                let why = "NVML's process is stuck in the kernel; look for NVRM lines in the kernel log";
                self.agent.record(NVML, Reading::failed(why), self.agent.uptime()).await;
            }
            stopping.await;
        }
    }

    /// The GPUs that NVML should list.
    fn gpus_on_bus(&self) -> Vec<PciAddress> {
        let status = self.agent.status();
        status.sources.pci_devices(GPU).filter(|gpu| is_driven(gpu)).map(|gpu| gpu.address).collect()
    }

    /// Returns how long to wait before the next try.
    async fn sample_until_trouble(&mut self, settings: &NvidiaSettings, hold: &Hold) -> Duration {
        let (nvml, mut asked) = (&settings.nvml, self.agent.uptime());
        let off = match hold {
            _ if !nvml.enabled => Some("switched off by nvml.enabled".to_owned()),
            Hold::Released(why) => Some(format!("let go of the driver, since {why}")),
            _ => None,
        };
        if let Some(reason) = off {
            self.agent.record(NVML, Reading::Off { reason }, asked).await;
            return MAX_BACK_OFF;
        }
        let (host, library) = (self.agent.host.clone(), nvml.library.clone());
        let found = self.locator.call(move |()| locate(&host, library.as_deref())).await;
        let location = match found.unwrap_or_else(|error| Err(error.into())) {
            Ok(location) => location,
            Err(unavailable) => {
                self.agent.record(NVML, unavailable, asked).await;
                return nvml.interval;
            }
        };
        let last = match Process::start(&location) {
            Err(error) => Reading::failed(format!("cannot start the process for NVML: {error}")),
            Ok(process) => {
                self.process = Some(process);
                loop {
                    asked = self.agent.uptime();
                    let reading = self.sample(nvml.timeout).await;
                    if !reading.data().is_some_and(|gpus| self.is_worth_keeping(gpus, settings))
                        || *hold == Hold::Brief
                    {
                        break reading;
                    }
                    self.failures = 0;
                    self.agent.record(NVML, reading, asked).await;
                    sleep(nvml.interval).await;
                }
            }
        };
        let pause = nvml.interval.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        self.agent.record(NVML, last, asked).await;
        pause.min(MAX_BACK_OFF)
    }

    async fn sample(&mut self, deadline: Duration) -> Reading<Gpus> {
        let Some(process) = &mut self.process else { return Reading::Pending };
        let report = |xids| self.agent.post(Event::Source(Update::default().with_message(NVML, xids)));
        let reading = process.sample(deadline, report).await;
        let reading = match reading.data() {
            Some(read) if read.gpus.iter().any(|gpu| gpu.identity.address.is_none()) => {
                Reading::up(place_nameless(read.clone(), self.gpus_on_bus()))
            }
            _ => reading,
        };
        let Some(gpus) =
            reading.data().filter(|read| read.gpus.iter().any(|gpu| !gpu.readings.processes.is_empty()))
        else {
            return reading;
        };
        let (mut gpus, agent) = (gpus.clone(), self.agent.clone());
        let with_pods = self.pod_finder.call(move |()| {
            let settings = agent.settings();
            let mut pods = agent.pod_names.lookup(&agent.host, &settings.pods.log_dir);
            let processes = gpus.gpus.iter_mut().flat_map(|gpu| &mut gpu.readings.processes);
            processes.for_each(|process| process.pod = pods.pod_of(process.pid));
            gpus
        });
        with_pods.await.map_or(reading, Reading::up)
    }

    /// NVML finds its GPUs when it starts, so only a new child sees one come or come back.
    fn is_worth_keeping(&mut self, Gpus { gpus, .. }: &Gpus, settings: &NvidiaSettings) -> bool {
        let listed = |address: &PciAddress| gpus.iter().find(|gpu| gpu.identity.address == Some(*address));
        let on_bus = self.gpus_on_bus();
        let before = std::mem::replace(&mut self.on_bus, on_bus);
        let mut arrivals = self.on_bus.iter().filter(|address| !before.contains(address));
        let has_news = !before.is_empty()
            && arrivals.any(|address| listed(address).is_none_or(|gpu| gpu.error.is_some()));
        let unlisted: Vec<PciAddress> =
            self.on_bus.iter().copied().filter(|address| listed(address).is_none()).collect();
        let is_time = self.is_time_to_try_again(unlisted, settings);
        !has_news && !is_time && gpus.iter().any(|gpu| gpu.error.is_none())
    }

    /// The last child may have come before a GPU was ready. The first tries are in time to avert a fault.
    fn is_time_to_try_again(&mut self, unlisted: Vec<PciAddress>, settings: &NvidiaSettings) -> bool {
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
