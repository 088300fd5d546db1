//! Plans the Node's conditions, and the Events that tell of their changes.

use k8s_openapi::{
    api::core::v1::{Node, NodeCondition},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::plan::{Change, Goal, Notice, Subresource};
use crate::{
    checks,
    model::{Mode, Spec, State, Verdict},
};

fn find<'a>(node: &'a Node, check: &Spec) -> Option<&'a NodeCondition> {
    let mut conditions = node.status.as_ref()?.conditions.as_ref()?.iter();
    conditions.find(|condition| condition.type_ == check.condition)
}

/// The check's condition, if it says that there is a problem.
pub(super) fn raised<'a>(node: &'a Node, check: &Spec) -> Option<&'a NodeCondition> {
    find(node, check).filter(|condition| condition.status == "True")
}

pub(super) fn ours(node: &Node) -> impl Iterator<Item = &NodeCondition> {
    checks::specs().filter_map(|check| find(node, check))
}

/// A contention message is written only with its status or reason. Any write is a heartbeat for all of them.
pub(super) fn plan(node: &Node, goal: &Goal<'_>) -> Option<Change> {
    let (mut entries, mut log, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_heartbeat_due = false;
    for check in checks::specs() {
        let (name, current) = (check.condition, find(node, check));
        let Some(verdict) = goal.status.verdict(check.id).filter(|_| goal.mode(node) != Mode::Observe) else {
            if current.is_some() {
                entries.push(json!({"type": name, "$patch": "delete"}));
                log.push(format!("removed the condition {name}"));
            }
            continue;
        };
        if !verdict.is_reached() {
            entries.extend(current.map(|current| beat(current, Time(goal.now))));
            continue;
        }
        let wanted = match verdict.state {
            State::Problem => "True",
            State::Ok => "False",
            State::Unknown => "Unknown",
        };
        let unchanged = current.filter(|current| current.status == wanted);
        // The message of a fault names each one and its id, and changes only with them.
        let lists_faults = check.has_faults() && verdict.state == State::Problem;
        let is_current = |current: &&NodeCondition| {
            current.reason.as_ref() == Some(&verdict.reason)
                && (!lists_faults || current.message.as_ref() == Some(&verdict.message))
        };
        if let Some(current) = unchanged.filter(is_current) {
            is_heartbeat_due |= needs_heartbeat(current, goal);
            entries.push(beat(current, Time(goal.now)));
            continue;
        }
        let since = unchanged.and_then(|current| current.last_transition_time.clone());
        entries.push(json!(NodeCondition {
            type_: name.to_owned(),
            status: wanted.to_owned(),
            reason: Some(verdict.reason.clone()),
            message: Some(verdict.message.clone()),
            last_heartbeat_time: Some(Time(goal.now)),
            last_transition_time: since.or(Some(Time(goal.now))),
        }));
        log.push(format!("set the condition {name} to {wanted}"));
        notices.extend(notice(check, verdict, raised(node, check).is_some()));
    }
    (is_heartbeat_due || !log.is_empty()).then(|| Change {
        subresource: Subresource::Status,
        patch: patch(node, &entries),
        log,
        notices,
    })
}

/// The age is the Node's own, so that restarts neither add heartbeats nor put them off.
fn needs_heartbeat(condition: &NodeCondition, goal: &Goal<'_>) -> bool {
    let age =
        condition.last_heartbeat_time.as_ref().map(|time| goal.now.duration_since(time.0).unsigned_abs());
    goal.heartbeat.is_some_and(|due_at| age.is_none_or(|age| age >= due_at))
}

fn beat(condition: &NodeCondition, now: Time) -> Value {
    json!({"type": condition.type_, "lastHeartbeatTime": now})
}

fn patch(node: &Node, entries: &[Value]) -> Value {
    let mut patch = json!({"metadata": {"resourceVersion": node.resource_version()}});
    if let Some(patch) = patch.as_object_mut().filter(|_| !entries.is_empty()) {
        patch.insert("status".to_owned(), json!({"conditions": entries}));
    }
    patch
}

/// A guarded patch of the Node's `status` that changes only the heartbeats.
pub(super) fn heartbeat(node: &Node, now: jiff::Timestamp) -> Value {
    patch(node, &ours(node).map(|condition| beat(condition, Time(now))).collect::<Vec<_>>())
}

fn notice(check: &'static Spec, verdict: &Verdict, was_raised: bool) -> Option<Notice> {
    let suffix = match (was_raised, verdict.state) {
        (false, State::Problem) => "",
        (true, State::Problem) if check.has_faults() => "",
        (true, State::Ok) => "Cleared",
        (true, State::Unknown) => "Unknown",
        _ => return None,
    };
    Some(Notice {
        check,
        is_warning: verdict.state != State::Ok,
        reason: format!("{}{suffix}", check.condition),
        message: verdict.message.clone(),
    })
}

/// Whether the condition that `notice` tells of is on the Node.
pub(super) fn shows(node: &Node, notice: &Notice) -> bool {
    find(node, notice.check).is_some_and(|condition| condition.message.as_ref() == Some(&notice.message))
}
