//! Plans the Node's labels.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{
    plan::{Change, DeviceFence, Edit, PlanInputs, SlotState},
    repair, taints,
};
use crate::{
    checks,
    model::{
        Mode, PCI, Pool, Snapshot,
        keys::{self, LabelKey},
    },
    view::NodeLabels,
};

/// The labels that guard the slots come first, so that they are also the first to be sent alone.
pub(super) fn plan(node: &Node, inputs: &PlanInputs<'_>) -> Vec<Edit> {
    let current = node.labels();
    let mode = inputs.mode(node);
    let mut labels = if mode == Mode::Observe {
        NodeLabels::new(current)
    } else {
        of_devices(current, &inputs.status.sources)
    };
    let is_hard = mode == Mode::Taints && (inputs.slot == SlotState::Held || taints::has_hard(node));
    labels.set(keys::HARD_TAINT, true, is_hard.then(|| "true".to_owned()));
    labels.set(keys::DEVICE_TAINTS, true, (inputs.devices != DeviceFence::None).then(|| "true".to_owned()));
    let holds = |slot: SlotState, least: Mode, is_in_use: bool| match slot {
        SlotState::Exempt => Some(false),
        SlotState::Held if mode >= least => Some(true),
        SlotState::Unknown if mode >= least => None,
        // Others count the Node for as long as it has what the slot allowed.
        _ => (!is_in_use).then_some(false),
    };
    let waits = |can_wait: bool| {
        if repair::can_wait(node, inputs) == can_wait {
            repair::awaits_slot(node, inputs)
        } else {
            Some(false)
        }
    };
    for (key, is_true) in [
        (keys::SLOTS_LABEL, holds(inputs.slot, Mode::Taints, taints::has_hard(node))),
        (
            keys::REPAIR_SLOTS_LABEL,
            holds(inputs.repair_slot, Mode::Conditions, repair::raised(node).is_some()),
        ),
        (keys::AWAITS_REPAIR_SLOT, waits(false)),
        (keys::DEFERS_REPAIR, waits(true)),
    ] {
        labels.set(
            key,
            is_true.is_some(),
            (is_true == Some(true)).then(|| inputs.settings.taints.slots.clone()),
        );
    }
    let wanted = labels.wanted;
    let keys: BTreeSet<&String> = current.keys().chain(wanted.keys()).collect();
    let differing = keys.into_iter().filter(|&key| current.get(key) != wanted.get(key));
    let mut edits: Vec<Edit> = differing.filter_map(|key| edit(key, wanted.get(key).cloned())).collect();
    edits.sort_by_key(|edit| !keys::OF_SLOTS.contains(&edit.key.as_str()));
    edits
}

pub(super) fn of_devices<'a>(current: &'a BTreeMap<String, String>, sources: &Snapshot) -> NodeLabels<'a> {
    let mut labels = NodeLabels::new(current);
    checks::views().for_each(|view| view.labels(&mut labels, sources));
    labels
}

/// The pool in which other agents count the Node, once its labels are written. `None` until its devices are known.
pub(super) fn pool(node: &Node, inputs: &PlanInputs<'_>) -> Option<Pool> {
    let NodeLabels { current, wanted } = of_devices(node.labels(), &inputs.status.sources);
    let is_true = |key: &str| {
        if checks::is_our_label(key) { &wanted } else { current }.get(key).is_some_and(|it| it == "true")
    };
    if checks::accelerator_labels().any(is_true) {
        return Some(Pool::Accelerators);
    }
    (!inputs.status.sources.get(PCI).is_pending()).then_some(Pool::Others)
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
