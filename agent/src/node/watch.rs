//! Watches the agent's own Node, and has the writer look at it whenever it or the status changes.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::sync::watch;
use tracing::{debug, warn};

use super::{
    SeenNode,
    api::NodeApi,
    conditions,
    error::CallError,
    history,
    holders::is_cordoned,
    idle::IdlePasses,
    repair,
    retry::{Retry, jittered},
    taints,
    writer::Writer,
};
use crate::{
    checks,
    config::Settings,
    engine::Event,
    model::{
        Effect, NodeMetadata, Reading, Spec, State, Verdict,
        text::{printable, printable_within},
    },
    sources::Handle,
};

const MAX_MESSAGE_LENGTH: usize = 4100;
/// The longest pause after a watch expires. A restarted API server expires a whole fleet's watches together.
const LIST_AGAIN_WITHIN: Duration = Duration::from_secs(4);

/// The Node, or why it cannot be seen. `None` until the watch has said either.
type WatchedNode = Option<Result<Node, String>>;

/// Each has its own limit on requests, so that no record can delay a taint.
pub(crate) struct Clients {
    node: NodeApi,
    history: NodeApi,
}

impl Clients {
    pub(crate) async fn new(name: &str, settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self { node: NodeApi::new(name, settings).await?, history: NodeApi::new(name, settings).await? })
    }
}

/// Runs until dropped. The Node is then left as it is, for the next agent to adopt.
pub(crate) async fn keep_in_step(clients: &Clients, agent: &Handle, last_seen: watch::Sender<SeenNode>) {
    let api = &clients.node;
    let (seen, watched) = watch::channel(None);
    // Side by side, so that a slow write does not keep the Node's labels and annotations from the checks.
    tokio::select! {
        () = watch_node(api, agent, seen, last_seen) => {}
        () = write_node(api, agent, watched) => {}
        () = history::keep(&clients.history, agent) => {}
    }
}

async fn watch_node(
    api: &NodeApi,
    agent: &Handle,
    seen: watch::Sender<WatchedNode>,
    last_seen: watch::Sender<SeenNode>,
) {
    let mut updates = pin!(api.watch(Duration::ZERO));
    let mut retry = Retry::default();
    let mut has_adopted = false;
    let mut last_mistakes = Vec::new();
    loop {
        let update = updates.next().await.unwrap_or(Err(CallError::Expired));
        let has_reached_server = !matches!(update, Err(CallError::Unreachable(_)));
        last_seen.send_modify(|last| last.note_contact(has_reached_server, Timestamp::now()));
        let latest_seen = match update {
            Ok(Some(node)) => {
                let unready = conditions::named(&node, "Ready").filter(|ready| ready.status != "True");
                let system = node.status.as_ref().and_then(|status| status.node_info.as_ref());
                let metadata = NodeMetadata {
                    labels: node.labels().clone(),
                    annotations: node.annotations().clone(),
                    unready_because: unready.map(|ready| ready.message.clone().unwrap_or_default()),
                    is_fenced: is_cordoned(&node) || taints::is_hard_tainted(&node),
                    system_uuid: system.map(|it| printable(&it.system_uuid)).filter(|id| !id.is_empty()),
                };
                let mistakes: Vec<String> = checks::views()
                    .flat_map(|view| view.node_mistakes(&metadata))
                    .chain(metadata.mistake())
                    .collect();
                if mistakes != last_mistakes {
                    mistakes.iter().for_each(|mistake| warn!("{mistake}"));
                    last_mistakes = mistakes;
                }
                last_seen.send_modify(|last| last.update(&node));
                if !has_adopted {
                    has_adopted = true;
                    agent.send(Event::Standing(standing(&node, Timestamp::now()))).await;
                }
                agent.send(Event::NodeMetadata(metadata)).await;
                Ok(node)
            }
            Ok(None) => Err(format!("there is no Node named {}; check --node-name", api.name)),
            Err(CallError::Expired) => {
                debug!("the watch has expired; listing the Node again");
                updates.set(api.watch(jittered(LIST_AGAIN_WITHIN)));
                continue;
            }
            Err(error) => {
                // A watch that resumes says nothing until the Node changes, so begin with a list again.
                let why = format!("cannot watch the Node {}: {error}", api.name);
                updates.set(api.watch(retry.failed(why.clone())));
                Err(why)
            }
        };
        seen.send_replace(Some(latest_seen));
    }
}

async fn write_node(api: &NodeApi, agent: &Handle, mut watched: watch::Receiver<WatchedNode>) {
    let mut status = agent.status.clone();
    let mut writer = Writer::new(api);
    let (mut node, mut idle) = (None, IdlePasses::new());
    loop {
        tokio::select! {
            biased;
            Ok(()) = watched.changed() => {
                idle.reset();
                let latest_seen = watched.borrow_and_update().clone();
                match latest_seen {
                    Some(Ok(seen)) if node.is_some() && writer.has_overwritten(&seen) => {}
                    Some(Ok(seen)) => node = Some(seen),
                    Some(Err(why)) => {
                        node = None;
                        agent.send(Event::NodeLink(Reading::failed(why), None)).await;
                    }
                    None => {}
                }
            }
            // The status changes every second, which also paces the retries.
            changed = status.changed() => if changed.is_err() { return },
        }
        let settings = agent.settings();
        if let Some(node) =
            node.as_mut().filter(|node| !idle.can_skip(agent.status(), &settings, node.labels()))
        {
            let (link, taints) = writer.synchronise(node, &mut status, &settings, Timestamp::now()).await;
            agent.send(Event::NodeLink(link, Some(taints))).await;
        }
    }
}

/// The problems that an earlier agent left on the Node.
pub(super) fn standing(node: &Node, now: Timestamp) -> Vec<Verdict> {
    let problem = |check: &Spec| {
        let raised = conditions::raised(node, check);
        if raised.map_or(taints::present(node, check) == Effect::None, conditions::is_drill) {
            return None;
        }
        let reason = raised.and_then(|it| it.reason.as_deref()).map_or("Adopted".to_owned(), printable);
        let message = raised.map(|it| conditions::split_message(it).0).filter(|it| !it.is_empty());
        let message = message.unwrap_or("the Node had this taint when the agent started");
        let since = raised.and_then(|it| it.last_transition_time.as_ref()).map_or(now, |time| time.0);
        let message = printable_within(message, MAX_MESSAGE_LENGTH);
        let verdict = Verdict::new(check.id, State::Problem, &reason, message, since);
        Some(Verdict { repair: repair::standing(node, check), ..verdict })
    };
    checks::specs().filter_map(problem).collect()
}
