//! What the planners share. They work out, without I/O, the patches that bring a Node in step with a status.
//!
//! `spec.taints` is an atomic list, so a patch must send all of it. Every patch therefore carries the
//! resourceVersion that it was planned from, and fails rather than undo another writer's work.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    config::Settings,
    model::{Mode, Named, Spec, Status, keys},
};

/// What the agent knows of its slot in the budget for hard taints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Grant {
    /// A hard taint that stands may stay, and no new one is set.
    Unsure,
    Held,
    Lacking,
}

/// All that a patch is planned from, beside the Node.
#[derive(Clone, Copy)]
pub(super) struct Goal<'a> {
    pub(super) status: &'a Status,
    pub(super) settings: &'a Settings,
    pub(super) grant: Grant,
    /// The age from which conditions are due a heartbeat, unless the agent has only just written them.
    pub(super) heartbeat: Option<Duration>,
    pub(super) now: Timestamp,
}

impl Goal<'_> {
    pub(super) fn mode(&self, node: &Node) -> Mode {
        mode(node, self.settings.mode).0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subresource {
    /// The Node itself.
    None,
    Status,
}

/// A strategic merge patch, with what to log and to record once it has landed.
pub(super) struct Change {
    pub(super) subresource: Subresource,
    pub(super) patch: Value,
    pub(super) log: Vec<String>,
    pub(super) notices: Vec<Notice>,
}

/// The contents of an Event.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Notice {
    pub(super) check: &'static Spec,
    pub(super) is_warning: bool,
    pub(super) reason: String,
    pub(super) message: String,
}

/// The Node's own label beats the setting. Whoever mistyped it may have meant to stop the taints.
/// The text is a complaint about the label.
pub(super) fn mode(node: &Node, configured: Mode) -> (Mode, Option<String>) {
    let Some(label) = node.labels().get(keys::MODE_LABEL) else { return (configured, None) };
    if let Some(mode) = Mode::from_name(label) {
        return (mode, None);
    }
    let (key, mode) = (keys::MODE_LABEL, configured.min(Mode::Conditions));
    (mode, Some(format!("the label {key}={label} is not observe, conditions or taints; using {mode}")))
}
