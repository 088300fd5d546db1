//! Plans the Node's labels.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{
    plan::{Change, Edit, PlanInputs, SlotState},
    taints,
};
use crate::{
    checks,
    model::{
        Mode,
        keys::{HARD_TAINT, LabelKey},
    },
    view::NodeLabels,
};

/// The label that guards the slot comes first, so that it is also the first to be sent alone.
pub(super) fn plan(node: &Node, inputs: &PlanInputs<'_>) -> Vec<Edit> {
    let current = node.labels();
    let mut labels = NodeLabels::new(current);
    if inputs.mode(node) != Mode::Observe {
        checks::views().for_each(|view| view.labels(&mut labels, &inputs.status.sources));
    }
    let mut wanted = labels.wanted;
    if inputs.mode(node) == Mode::Taints && (inputs.slot == SlotState::Held || taints::has_hard(node)) {
        wanted.insert(HARD_TAINT.to_owned(), "true".to_owned());
    }
    let keys: BTreeSet<&String> = current.keys().chain(wanted.keys()).collect();
    let differing = keys.into_iter().filter(|&key| current.get(key) != wanted.get(key));
    let mut edits: Vec<Edit> = differing.filter_map(|key| edit(key, wanted.get(key).cloned())).collect();
    edits.sort_by_key(|edit| edit.key != HARD_TAINT);
    edits
}

/// `None` for a label that the agent does not own.
fn edit(key: &str, value: Option<String>) -> Option<Edit> {
    let (LabelKey::Exact(bucket) | LabelKey::WithId(bucket)) =
        checks::label_keys().find(|own| own.matches(key))?;
    let line = match &value {
        Some(value) => format!("set the label {key}={value}"),
        None => format!("removed the label {key}"),
    };
    let change = Change::Label { key: key.to_owned(), value };
    Some(Edit { key: key.to_owned(), bucket, change, is_due: true, log: vec![line], event: None })
}
