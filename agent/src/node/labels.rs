//! Plans the Node's labels.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::{
    plan::{Change, Goal, Grant, Subresource},
    taints,
};
use crate::{
    checks,
    model::{Mode, keys},
    view::NodeLabels,
};

/// This patch is apart from the taints', so that a policy that refuses one lets the other by.
pub(super) fn plan(node: &Node, goal: &Goal<'_>) -> Option<Change> {
    let current = node.labels();
    let mut labels = NodeLabels::new(current);
    if goal.mode(node) != Mode::Observe {
        checks::views().for_each(|view| view.labels(&mut labels, &goal.status.sources));
    }
    let mut wanted = labels.wanted;
    if goal.mode(node) == Mode::Taints && (goal.grant == Grant::Held || taints::has_hard(node)) {
        wanted.insert(keys::HARD_TAINT.to_owned(), "true".to_owned());
    }
    let (mut entries, mut log) = (Map::new(), Vec::new());
    for key in current.keys().filter(|key| checks::is_our_label(key) && !wanted.contains_key(*key)) {
        entries.insert(key.clone(), Value::Null);
        log.push(format!("removed the label {key}"));
    }
    for (key, value) in wanted.iter().filter(|&(key, value)| current.get(key) != Some(value)) {
        entries.insert(key.clone(), json!(value));
        log.push(format!("set the label {key}={value}"));
    }
    let patch = json!({"metadata": {"resourceVersion": node.resource_version(), "labels": entries}});
    (!log.is_empty()).then_some(Change { subresource: Subresource::None, patch, log, notices: Vec::new() })
}
