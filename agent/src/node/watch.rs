//! Watches the agent's own Node, and has the writer look at it whenever it or the status changes.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use tokio::sync::watch;
use tracing::{debug, warn};

use super::{
    Observer,
    api::{CallError, NodeApi},
    conditions, directives,
    retry::{Retry, jittered},
    taints,
    writer::Writer,
};
use crate::model::{
    Check, Effect, Named, Reading, State, Verdict,
    text::{printable, printable_within},
};

const MAX_MESSAGE_LENGTH: usize = 4100;
/// A restarted API server expires a whole fleet's watches together.
const LIST_AGAIN_WITHIN: Duration = Duration::from_secs(4);

/// The Node, or why it cannot be seen. `None` until the watch has said either.
type Sight = Option<Result<Node, String>>;

/// Runs until dropped. The Node is then left as it is, for the next agent to adopt.
pub(crate) async fn keep_in_step(api: &NodeApi, agent: &impl Observer) {
    let (seen, sights) = watch::channel(None);
    // Side by side, so that no slow write delays letting go of the driver.
    tokio::select! {
        () = follow(api, agent, seen) => {}
        () = write(api, agent, sights) => {}
    }
}

async fn follow(api: &NodeApi, agent: &impl Observer, seen: watch::Sender<Sight>) {
    let mut updates = pin!(api.watch(Duration::ZERO));
    let mut retry = Retry::default();
    let (mut has_adopted, mut last_complaints) = (false, Vec::new());
    loop {
        let sight = match updates.next().await.unwrap_or(Err(CallError::Expired)) {
            Ok(Some(node)) => {
                let (directives, complaints) = directives::read(&node);
                if complaints != last_complaints {
                    complaints.iter().for_each(|complaint| warn!("{complaint}"));
                    last_complaints = complaints;
                }
                agent.direct(directives);
                agent.seen_node().update(&node);
                if !std::mem::replace(&mut has_adopted, true) {
                    agent.adopt(&standing(&node, Timestamp::now()));
                }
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
        seen.send_replace(Some(sight));
    }
}

async fn write(api: &NodeApi, agent: &impl Observer, mut sights: watch::Receiver<Sight>) {
    let mut status = agent.subscribe();
    let mut writer = Writer::new(api);
    let mut node = None;
    loop {
        tokio::select! {
            biased;
            Ok(()) = sights.changed() => match &*sights.borrow_and_update() {
                Some(Ok(seen)) if node.is_some() && writer.has_overwritten(seen) => {}
                Some(Ok(seen)) => node = Some(seen.clone()),
                Some(Err(why)) => {
                    node = None;
                    agent.linked(Reading::failed(why), None);
                }
                None => {}
            },
            // The status changes every second, which also paces the retries.
            changed = status.changed() => if changed.is_err() { return },
        }
        if let Some(node) = &mut node {
            let latest = status.borrow_and_update().clone();
            writer.synchronise(node, &latest, agent).await;
        }
    }
}

/// The problems that an earlier agent left on the Node.
fn standing(node: &Node, now: Timestamp) -> Vec<Verdict> {
    let problem = |&check: &Check| {
        let raised = conditions::raised(node, check);
        (raised.is_some() || taints::present(node, check) != Effect::None).then(|| Verdict {
            check,
            state: State::Problem,
            reason: raised.and_then(|c| c.reason.as_deref()).map_or("Adopted".to_owned(), printable),
            message: raised
                .and_then(|c| c.message.as_deref())
                .map_or("the Node had this taint when the agent started".to_owned(), |text| {
                    printable_within(text, MAX_MESSAGE_LENGTH)
                }),
            since: raised.and_then(|c| c.last_transition_time.as_ref()).map_or(now, |time| time.0),
            contention: None,
        })
    };
    Check::ALL.iter().filter_map(problem).collect()
}
