//! What people and the GPU Operator ask of the check through the Node's labels and annotations.

use std::collections::BTreeMap;

use super::model::MAX_GPUS;
use crate::model::NodeMetadata;

const EXPECTED_GPUS_LABEL: &str = "plimsoll/expected-gpus";
const RELEASE_ANNOTATION: &str = "plimsoll/release-nvml";

/// The Operator pauses these for as long as no client may hold the driver. It can leave others paused for good.
const CLIENTS: [&str; 3] = [
    "nvidia.com/gpu.deploy.client",
    "nvidia.com/gpu.deploy.dcgm-exporter",
    "nvidia.com/gpu.deploy.device-plugin",
];
const MIG_STATE: &str = "nvidia.com/mig.config.state";
const UPGRADE_STATE: &str = "nvidia.com/gpu-driver-upgrade-state";

type Labels = BTreeMap<String, String>;

fn label<'a>(labels: &'a Labels, key: &str) -> &'a str {
    labels.get(key).map_or("", String::as_str)
}

/// While this holds, a hard taint could keep the new driver's pods off the Node.
pub(super) fn is_upgrading(labels: &Labels) -> bool {
    !["", "upgrade-required", "upgrade-done"].contains(&label(labels, UPGRADE_STATE))
        || CLIENTS.iter().any(|key| label(labels, key).ends_with("paused-for-driver-upgrade"))
}

/// Why the agent must let go of the driver, if it must.
pub(super) fn release_reason(node: &NodeMetadata) -> Option<String> {
    if node
        .annotations
        .get(RELEASE_ANNOTATION)
        .is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
    {
        return Some(format!("the Node has the annotation {RELEASE_ANNOTATION}"));
    }
    let asks = |key: &&str| match (*key, label(&node.labels, key)) {
        (MIG_STATE, state) => ["pending", "rebooting"].contains(&state),
        (UPGRADE_STATE, state) => {
            ["pod-deletion-required", "drain-required", "pod-restart-required"].contains(&state)
        }
        (_, state) => state.contains("paused-for-"),
    };
    let key = CLIENTS.into_iter().chain([MIG_STATE, UPGRADE_STATE]).find(asks)?;
    Some(format!("the Node has the label {key}={}", label(&node.labels, key)))
}

/// The number of GPUs that the Node's label expects. The error is a warning for the log.
pub(super) fn expected_gpus(node: &NodeMetadata) -> Result<Option<usize>, String> {
    let Some(value) = node.labels.get(EXPECTED_GPUS_LABEL) else { return Ok(None) };
    match value.parse() {
        Ok(count @ ..=MAX_GPUS) => Ok(Some(count)),
        _ => Err(format!("the label {EXPECTED_GPUS_LABEL}={value} is no number of GPUs, and is ignored")),
    }
}
