//! What people and the GPU Operator ask of the agent through its Node's labels and annotations.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::model::{Directives, keys, text::printable};

/// The Operator pauses these for as long as no client may hold the driver. It can leave others paused for good.
const CLIENTS: [&str; 3] = [
    "nvidia.com/gpu.deploy.client",
    "nvidia.com/gpu.deploy.dcgm-exporter",
    "nvidia.com/gpu.deploy.device-plugin",
];
const MIG_STATE: &str = "nvidia.com/mig.config.state";
const UPGRADE_STATE: &str = "nvidia.com/gpu-driver-upgrade-state";
const MAX_IDS: usize = 256;

fn label<'a>(node: &'a Node, key: &str) -> &'a str {
    node.labels().get(key).map_or("", String::as_str)
}

/// While this holds, a hard taint could keep the new driver's pods off the Node.
pub(super) fn is_upgrading(node: &Node) -> bool {
    !["", "upgrade-required", "upgrade-done"].contains(&label(node, UPGRADE_STATE))
        || CLIENTS.iter().any(|key| label(node, key).ends_with("paused-for-driver-upgrade"))
}

/// The texts are complaints about values that cannot be followed.
pub(super) fn read(node: &Node) -> (Directives, Vec<String>) {
    let annotation = |key: &str| node.annotations().get(key).map(|value| value.trim());
    let is_changing = [
        (MIG_STATE, ["pending", "rebooting"].contains(&label(node, MIG_STATE))),
        (
            UPGRADE_STATE,
            ["pod-deletion-required", "drain-required", "pod-restart-required"]
                .contains(&label(node, UPGRADE_STATE)),
        ),
    ];
    let mut asking =
        CLIENTS.map(|key| (key, label(node, key).contains("paused-for-"))).into_iter().chain(is_changing);
    let by_operator = asking
        .find(|&(_, asks)| asks)
        .map(|(key, _)| format!("the Node has the label {key}={}", label(node, key)));
    let by_hand = annotation(keys::RELEASE_ANNOTATION).filter(|value| !value.eq_ignore_ascii_case("false"));

    let ids = annotation(keys::ACKNOWLEDGE_ANNOTATION).unwrap_or_default();
    let ids = ids.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|id| !id.is_empty());
    let expected = node.labels().get(keys::EXPECTED_GPUS_LABEL);
    let expected_gpus =
        expected.and_then(|count| count.parse().ok()).filter(|&count| count <= crate::config::MAX_GPUS);
    let bad_count = expected.filter(|_| expected_gpus.is_none()).map(|value| {
        format!("the label {}={value} is no number of GPUs, and is ignored", keys::EXPECTED_GPUS_LABEL)
    });
    let too_many = ids.clone().nth(MAX_IDS).map(|_| {
        format!(
            "the annotation {} has more than {MAX_IDS} ids; the rest are ignored, so remove the old ones",
            keys::ACKNOWLEDGE_ANNOTATION
        )
    });
    let directives = Directives {
        is_known: true,
        release: by_hand
            .map(|_| format!("the Node has the annotation {}", keys::RELEASE_ANNOTATION))
            .or(by_operator),
        acknowledged: ids.take(MAX_IDS).map(|id| printable(id).to_ascii_lowercase()).collect(),
        expected_gpus,
    };
    (directives, bad_count.into_iter().chain(too_many).collect())
}
