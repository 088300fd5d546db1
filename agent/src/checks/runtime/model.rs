//! The kubelet and the container runtime, as they were read.

use serde::{Deserialize, Serialize};

pub(super) const KUBELET: &str = "kubelet";

/// One that the agent has seen running.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Service {
    /// `kubelet`, `containerd` or `crio`.
    pub(super) name: String,
    /// `None` while it is not running.
    pub(super) process: Option<Process>,
    /// When it was last started, in hundredths of a second after the boot.
    pub(super) start_ticks: u64,
    /// Since the agent started.
    pub(super) restarts: u64,
    /// Those of the restarts that look like systemd's after a failure.
    pub(super) restarts_after_failure: u64,
    /// `None` unless the settings ask for a probe, and it has been made.
    pub(super) probe: Option<Probe>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Process {
    pub(super) pid: u32,
    /// Of its main thread, as `ps` shows it.
    pub(super) state: char,
    /// After the boot, in hundredths of a second.
    pub(super) start_ticks: u64,
    /// The CPU time of all its threads, in the same unit.
    pub(super) cpu_ticks: u64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) enum Probe {
    Passed,
    /// It did not answer in time, or said that it is unhealthy.
    Failed,
    /// It could not be asked, for this reason.
    Unknown(String),
}

/// Of a node's runtimes, the one that the kubelet uses has done most work.
pub(super) fn runtime(services: &[Service]) -> Option<&str> {
    let running = services
        .iter()
        .filter(|it| it.name != KUBELET)
        .filter_map(|it| Some((it.process?.cpu_ticks, &it.name)));
    running.max().map(|(_, name)| name.as_str())
}
