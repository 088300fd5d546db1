//! Following the Nodes over time, through the API server's errors.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{Filter, NodeView, unlisted};
use crate::{
    model::text::counted,
    support::{Cluster, call::CallError, objects::Node},
};

const PAUSE: Duration = Duration::from_secs(1);
/// Then the Nodes are listed again. That is also what finds an agent that has gone silent.
const WATCH_FOR: Duration = Duration::from_secs(300);
const MAX_CHANGE: usize = 8 << 20;

pub(crate) struct Wait {
    pub(crate) count: usize,
    pub(crate) timeout: Duration,
}

/// The nodes, once there are exactly so many; or else what was seen.
pub(crate) async fn wait(
    cluster: &Cluster,
    filter: &Filter,
    wait: &Wait,
    say: &dyn Fn(&str),
) -> anyhow::Result<Result<Vec<NodeView>, String>> {
    let (mut seen, mut last_error) = (None, None);
    let looks = async {
        loop {
            let started = Instant::now();
            match filter.find(cluster, &filter.call().once()).await {
                Ok((nodes, _)) if nodes.len() == wait.count => return Ok(nodes),
                Ok((nodes, _)) => {
                    say(&format!("waiting for {}; there are {}", counted(wait.count, "node"), nodes.len()));
                    seen = Some(nodes.len());
                }
                Err(error) if error.is_users_mistake() => return Err(unlisted(error)),
                Err(error) => say(&format!("still trying: {}", last_error.insert(error))),
            }
            // A long list is asked for less often.
            sleep(PAUSE + started.elapsed().min(PAUSE * 10)).await;
        }
    };
    if let Ok(outcome) = timeout(wait.timeout, looks).await {
        return outcome.map(Ok);
    }
    let seen = seen.map_or_else(|| "never got a list".to_owned(), |seen| format!("last saw {seen}"));
    let error = last_error
        .map_or_else(|| "there was no error".to_owned(), |error| format!("the last error was: {error}"));
    let (waited, wanted) = (humantime::format_duration(wait.timeout), counted(wait.count, "node"));
    Ok(Err(format!("timed out after {waited} waiting for exactly {wanted}: {seen}; {error}")))
}

#[derive(Deserialize)]
struct Change {
    #[serde(rename = "type")]
    kind: String,
    object: Value,
}

/// What has been shown, so that only news is.
struct Shown<'a> {
    nodes: BTreeMap<String, NodeView>,
    /// Returns whether anyone still reads.
    show: &'a mut dyn FnMut(&[NodeView]) -> anyhow::Result<bool>,
    has_reader: anyhow::Result<bool>,
}

fn without_heartbeats(mut node: NodeView) -> NodeView {
    node.verdicts.iter_mut().for_each(|verdict| verdict.last_heard = None);
    node
}

impl Shown<'_> {
    /// `gone` names those that have been deleted, or no longer match.
    fn update(&mut self, mut present: Vec<NodeView>, gone: Vec<String>) -> bool {
        present.retain(|node| {
            let node = without_heartbeats(node.clone());
            self.nodes.insert(node.name.clone(), node.clone()) != Some(node)
        });
        let gone = gone.iter().filter_map(|name| self.nodes.remove(name));
        let nothing =
            |node| NodeView { has_problem: false, verdicts: Vec::new(), taints: Vec::new(), ..node };
        present.extend(gone.map(|node| NodeView {
            status: "Gone".to_owned(),
            ready: false,
            ..nothing(node)
        }));
        self.has_reader = (self.show)(&present);
        matches!(self.has_reader, Ok(true))
    }

    async fn follow(&mut self, cluster: &Cluster, filter: &Filter, version: &str) -> Result<(), CallError> {
        let mut body =
            cluster.open(&filter.call().with("watch", true).with("resourceVersion", version)).await?;
        let mut unread = Vec::new();
        while let Some(frame) = body.frame().await {
            unread.extend(frame?.data_ref().into_iter().flatten());
            while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                let change: Change =
                    serde_json::from_slice(&line).map_err(|error| CallError::garbled(&error))?;
                // The one error of a watch is that it has fallen behind, which a new list mends.
                let (false, Ok(node)) = (change.kind == "ERROR", Node::deserialize(change.object)) else {
                    return Ok(());
                };
                let node = NodeView::of(&node, Timestamp::now());
                let is_present = change.kind != "DELETED" && filter.admits(&node);
                let (present, gone) =
                    if is_present { (vec![node], vec![]) } else { (vec![], vec![node.name]) };
                if !self.update(present, gone) {
                    return Ok(());
                }
            }
            if unread.len() > MAX_CHANGE {
                return Err(CallError::too_large(MAX_CHANGE));
            }
        }
        Ok(())
    }
}

/// Shows the nodes, and then each one that changes, for as long as `show` returns true.
pub(crate) async fn watch(
    cluster: &Cluster,
    filter: &Filter,
    show: &mut dyn FnMut(&[NodeView]) -> anyhow::Result<bool>,
    say: &dyn Fn(&str),
) -> anyhow::Result<()> {
    let mut shown = Shown { nodes: BTreeMap::new(), show, has_reader: Ok(true) };
    let mut listed = Ok(filter.find(cluster, &filter.call()).await.map_err(unlisted)?);
    loop {
        let outcome = match listed {
            Ok((nodes, version)) => {
                let mut gone = shown.nodes.keys().collect::<std::collections::BTreeSet<_>>();
                nodes.iter().for_each(|node| _ = gone.remove(&node.name));
                if shown.update(nodes, gone.into_iter().cloned().collect()) {
                    timeout(WATCH_FOR, shown.follow(cluster, filter, &version)).await.unwrap_or(Ok(()))
                } else {
                    Ok(())
                }
            }
            Err(error) => Err(error),
        };
        if !matches!(shown.has_reader, Ok(true)) {
            return shown.has_reader.map(drop);
        }
        if let Err(error) = &outcome {
            say(&format!("still trying: {error}"));
        }
        sleep(if outcome.is_ok() { PAUSE } else { PAUSE * 5 }).await;
        listed = filter.find(cluster, &filter.call()).await;
    }
}
