//! Why a pod is not ready.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus};

use crate::support::objects::{self, Condition, Pod};

/// A pod's conditions, in the order in which they become true.
const POD_CONDITIONS: [&str; 4] = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];

fn reason_and_message(reason: &str, message: &str) -> String {
    let parts: Vec<&str> = [reason, message.trim()].into_iter().filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(": ")) }
}

fn of_options(reason: &Option<String>, message: &Option<String>) -> String {
    reason_and_message(reason.as_deref().unwrap_or_default(), message.as_deref().unwrap_or_default())
}

pub(super) fn describe_condition(condition: &Condition) -> String {
    format!(
        "{} is {}{}",
        condition.name,
        condition.status,
        reason_and_message(&condition.reason, &condition.message)
    )
}

pub(super) fn describe(pod: &Pod) -> String {
    let status = &pod.status;
    let place =
        if pod.spec.node_name.is_empty() { String::new() } else { format!(" on {}", pod.spec.node_name) };
    let mut stages = POD_CONDITIONS.iter().filter_map(|name| objects::condition(&status.conditions, name));
    let state = match stages.find(|condition| condition.status != "True") {
        Some(condition) if status.reason.is_empty() => describe_condition(condition),
        _ => format!("it is {}{}", status.phase, reason_and_message(&status.reason, &status.message)),
    };
    let is_sidecar =
        |name: &str| pod.spec.init_containers.iter().any(|it| it.name == name && it.restart_policy.is_some());
    let is_done =
        |it: &ContainerStatus| !is_sidecar(&it.name) && exit(it).is_some_and(|exit| exit.exit_code == 0);
    let init =
        status.init_container_statuses.iter().filter(|it| !is_done(it)).map(|it| ("init container", it));
    let mut containers = init.chain(status.container_statuses.iter().map(|it| ("container", it)));
    let container =
        containers.find(|(_, it)| !it.ready).map(|(kind, it)| format!("; {kind} {} {}", it.name, why(it)));
    format!("pod {}{place}: {state}{}", pod.metadata.name, container.unwrap_or_default())
}

fn exit(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn why(container: &ContainerStatus) -> String {
    let ended = |exit: &ContainerStateTerminated| {
        format!("exited with code {}{}", exit.exit_code, of_options(&exit.reason, &exit.message))
    };
    if let Some(exit) = exit(container) {
        return ended(exit);
    }
    let now = match container.state.as_ref().and_then(|state| state.waiting.as_ref()) {
        Some(waiting) => format!("is waiting{}", of_options(&waiting.reason, &waiting.message)),
        None => "is running, but not ready".to_owned(),
    };
    match container.last_state.as_ref().and_then(|state| state.terminated.as_ref()) {
        Some(last) => format!("{now}, and last {}", ended(last)),
        None => now,
    }
}
