//! The settings of the runtime check.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::config::{
    SettingsGroup,
    value::{AnyPath, As, Count, DAY, SECOND, Span},
};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct RuntimeSettings {
    pub(super) runtime: Limits,
}

impl SettingsGroup for RuntimeSettings {}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Limits {
    /// How long the kubelet or the runtime may hang before that is [a fault](checks.md#runtime-fault)
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    pub(super) hung_for: Duration,
    /// How many failures of the kubelet within `runtime.window` are a fault. The runtime may have twice as many
    #[serde(with = "As::<Count<2, 100>>")]
    pub(super) restarts: usize,
    /// Over which they are counted. None counts in the first quarter of it after a boot, and the fault ends after half of
    /// it without one
    #[serde(with = "As::<Span<SECOND, DAY>>")]
    pub(super) window: Duration,
    /// The runtime's socket on the host, such as `/run/containerd/containerd.sock`. If it is set, the agent probes it.
    /// Whoever holds that socket is root on the host
    #[serde(with = "As::<AnyPath>")]
    pub(super) socket: Option<PathBuf>,
    /// The kubelet's `healthzPort`, usually 10248. If it is set, the agent probes it from the host's network namespace
    #[serde(with = "As::<Count<1, 65535>>")]
    pub(super) kubelet_healthz_port: Option<usize>,
}

impl Default for Limits {
    fn default() -> Self {
        // The restarts and their window are node-problem-detector's.
        Self {
            hung_for: Duration::from_mins(3),
            restarts: 5,
            window: Duration::from_mins(20),
            socket: None,
            kubelet_healthz_port: None,
        }
    }
}
