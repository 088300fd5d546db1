//! Plans the Node's taints.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use serde_json::json;

use super::{
    conditions,
    plan::{Change, Goal, Grant, Subresource},
};
use crate::{
    checks,
    model::{Effect, Mode, Named, NodeTaint, Spec, check_of_taint, is_fault_check},
};

fn all(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

/// The strongest effect that the Node has under the check's key. Someone else's NoExecute counts as hard.
pub(super) fn present(node: &Node, check: &Spec) -> Effect {
    let key = check.taint_key();
    all(node).iter().filter(|taint| taint.key == key).map(effect_of).max().unwrap_or(Effect::None)
}

fn effect_of(taint: &Taint) -> Effect {
    Effect::from_name(&taint.effect).unwrap_or(Effect::Hard)
}

/// A fault's taint from another release counts too. This one cannot lift it, and it must keep its slot.
pub(super) fn has_hard(node: &Node) -> bool {
    let is_ours = |check: &str| is_fault_check(check) || checks::spec(check).is_some();
    all(node)
        .iter()
        .any(|taint| check_of_taint(&taint.key).is_some_and(is_ours) && effect_of(taint) == Effect::Hard)
}

/// What the settings ask for, whatever the budget.
fn wanted(node: &Node, goal: &Goal<'_>, check: &Spec) -> Effect {
    let acts = goal.mode(node) == Mode::Taints && goal.status.is_problem(check.id);
    let is_in_maintenance = checks::views().any(|view| view.forbids_hard_taints(node.labels()));
    let most = if is_in_maintenance { Effect::Soft } else { Effect::Hard };
    if acts { goal.settings.check(check).effect.min(most) } else { Effect::None }
}

/// A new hard taint needs its condition first: the Node then says why, and the slot's release relies on it.
fn allowed(node: &Node, goal: &Goal<'_>, check: &Spec) -> Effect {
    let is_hard_already = present(node, check) == Effect::Hard;
    let may_be_hard = match goal.grant {
        Grant::Held => is_hard_already || conditions::raised(node, check).is_some(),
        Grant::Unsure => is_hard_already,
        Grant::Lacking => false,
    };
    wanted(node, goal, check).min(if may_be_hard { Effect::Hard } else { Effect::Soft })
}

/// Whether the Node has a hard taint, or would get one with a slot.
pub(super) fn needs_slot(node: &Node, goal: &Goal<'_>) -> bool {
    let with_slot = Goal { grant: Grant::Held, ..*goal };
    has_hard(node) || checks::specs().any(|check| allowed(node, &with_slot, check) == Effect::Hard)
}

pub(super) fn would_harden(node: &Node, goal: &Goal<'_>) -> bool {
    checks::specs()
        .any(|check| allowed(node, goal, check) == Effect::Hard && present(node, check) < Effect::Hard)
}

/// Removes and softens taints, and sets none.
pub(super) fn plan_lifting(node: &Node, goal: &Goal<'_>) -> Option<Change> {
    change(node, goal, |check| allowed(node, goal, check).min(present(node, check)))
}

/// Sets and hardens taints, and lifts none.
pub(super) fn plan_setting(node: &Node, goal: &Goal<'_>) -> Option<Change> {
    let raises = checks::specs().any(|check| allowed(node, goal, check) > present(node, check));
    change(node, goal, |check| allowed(node, goal, check)).filter(|_| raises)
}

fn change(node: &Node, goal: &Goal<'_>, target: impl Fn(&Spec) -> Effect) -> Option<Change> {
    let (mut list, mut log) = (all(node).to_vec(), Vec::new());
    for check in checks::specs() {
        let (key, effect) = (check.taint_key(), target(check));
        // A fault's taint says what to do.
        let action = goal.status.verdict(check.id).and_then(|verdict| verdict.action);
        let value = action.map(|action| action.to_string());
        let is_right =
            |taint: &Taint| taint.effect == effect.name() && (value.is_none() || taint.value == value);
        let removed = list.extract_if(.., |taint| taint.key == key && !is_right(taint));
        log.extend(removed.map(|taint| format!("removed the taint {key}:{}", taint.effect)));
        if effect != Effect::None && !list.iter().any(|taint| taint.key == key) {
            list.push(Taint { key: key.clone(), effect: effect.to_string(), value, ..Taint::default() });
            log.push(format!("set the taint {key}:{effect}"));
        }
    }
    let patch =
        || json!({"metadata": {"resourceVersion": node.resource_version()}, "spec": {"taints": list}});
    (!log.is_empty()).then(|| Change {
        subresource: Subresource::None,
        patch: patch(),
        log,
        notices: Vec::new(),
    })
}

pub(super) fn describe(node: &Node, goal: &Goal<'_>) -> Vec<NodeTaint> {
    let describe = |check: &Spec| {
        let effect = present(node, check);
        let softened = effect == Effect::Soft && wanted(node, goal, check) == Effect::Hard;
        (effect != Effect::None).then_some(NodeTaint { check: check.id.to_owned(), effect, softened })
    };
    checks::specs().filter_map(describe).collect()
}
