//! Looks for NVIDIA's fabric manager among the host's processes. An A100 reports no fabric state, so there
//! only the process shows whether CUDA can start.

use std::{
    io,
    time::{Duration, Instant},
};

use rustix::io::Errno;

use crate::{
    checks::nvidia::{
        NVSWITCH,
        model::{FabricManager, FabricState, Gpu},
    },
    sources::{
        Handle, Worker,
        host::{HostPath, is},
    },
};

/// `nv-fabricmanager`, cut to the 15 bytes that the kernel keeps of a name.
const NAME: &str = "nv-fabricmanage";
const DEFAULT_CONFIG: &str = "/usr/share/nvidia/nvswitch/fabricmanager.cfg";
const MAX_FILE_BYTES: usize = 256 << 10;
const READINGS_BETWEEN_SEARCHES: u32 = 6;
const MAX_BETWEEN_SEARCHES: Duration = Duration::from_secs(30);

pub(super) struct Finder {
    /// Its state is the process id at which the fabric manager was last found.
    worker: Worker<Option<u32>>,
    last: Option<(Instant, Option<FabricManager>)>,
}

impl Finder {
    pub(super) fn new() -> Self {
        Self { worker: Worker::new("nvml-fabric"), last: None }
    }

    /// `None` without NVSwitches, or if every GPU that answers has joined the fabric, which says enough.
    pub(super) async fn state(
        &mut self,
        agent: &Handle,
        gpus: &[Gpu],
        interval: Duration,
    ) -> Option<FabricManager> {
        let status = agent.status();
        let has_switch =
            status.sources.pci_devices(NVSWITCH).any(|it| it.driver.as_deref() == Some("nvidia-nvswitch"));
        let has_joined =
            |gpu: &Gpu| gpu.readings.fabric.as_ref().is_some_and(|it| it.state == FabricState::Completed);
        if !has_switch || gpus.iter().filter(|gpu| gpu.error.is_none()).all(has_joined) {
            return None;
        }
        let pause = (READINGS_BETWEEN_SEARCHES * interval).min(MAX_BETWEEN_SEARCHES);
        if self.last.is_none_or(|(at, _)| at.elapsed() >= pause) {
            let host = agent.host.clone();
            let found = self.worker.call(move |pid| search(&host, pid)).await;
            self.last = Some((Instant::now(), found.ok().flatten()));
        }
        self.last?.1
    }
}

fn search(host: &HostPath, last_pid: &mut Option<u32>) -> Option<FabricManager> {
    let proc = host.join("proc").ok()?;
    let state = |pid: u32| match fabric_mode(host, pid) {
        None | Some(0) => FabricManager::Running,
        Some(_) => FabricManager::Partitioned,
    };
    // Listing thousands of processes costs far more than looking at one.
    *last_pid = last_pid.filter(|&pid| is_running(&proc, pid, NAME).unwrap_or(false));
    if let Some(pid) = *last_pid {
        return Some(state(pid));
    }
    // Kernel threads show only in the host's own PID namespace, and only if `hidepid` hides nothing from us.
    let mut sees_all = is_running(&proc, 2, "kthreadd").unwrap_or(false);
    for pid in proc.list().ok()?.iter().filter_map(|name| name.parse().ok()) {
        match is_running(&proc, pid, NAME) {
            Ok(true) => return Some(state(*last_pid.insert(pid))),
            Ok(false) => {}
            Err(_) => sees_all = false,
        }
    }
    sees_all.then_some(FabricManager::NotRunning)
}

/// Whether the process has this name and has not ended. A driver container may never reap one that has.
fn is_running(proc: &HostPath, pid: u32, name: &str) -> io::Result<bool> {
    let stat = match proc.attribute(&format!("{pid}/stat")) {
        Err(error) if is(&error, Errno::NOENT) || is(&error, Errno::SRCH) => return Ok(false),
        stat => stat?,
    };
    let parts = stat.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(") "));
    Ok(parts.is_some_and(|(found, state)| found == name && !state.starts_with(['Z', 'X'])))
}

/// The `FABRIC_MODE` in the configuration file that the process was started with.
fn fabric_mode(host: &HostPath, pid: u32) -> Option<u32> {
    let command = host.read(&format!("proc/{pid}/cmdline"), MAX_FILE_BYTES).ok()?;
    let config = host.process_root(pid).ok()?.read(config_path(&command), MAX_FILE_BYTES).ok()?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.rfind(|(key, _)| key.trim() == "FABRIC_MODE")?;
    value.split_whitespace().next()?.parse().ok()
}

fn config_path(command: &str) -> &str {
    let mut arguments = command.split('\0').skip(1);
    while let Some(argument) = arguments.next() {
        let path = match argument {
            "-c" | "--config" => arguments.next(),
            _ => argument.strip_prefix("--config=").or(argument.strip_prefix("-c")),
        };
        if let Some(path) = path {
            return path;
        }
    }
    DEFAULT_CONFIG
}

#[test]
fn the_configuration_is_named_in_any_of_getopts_ways() {
    for arguments in ["-g\x001\0-c\0/a.cfg", "-c/a.cfg", "--config\0/a.cfg", "--config=/a.cfg"] {
        assert_eq!(config_path(&format!("nv-fabricmanager\0{arguments}\0")), "/a.cfg");
    }
    assert_eq!(config_path("nv-fabricmanager\0"), DEFAULT_CONFIG);
}
