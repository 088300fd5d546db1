//! Removes what the agents wrote. It stops them, waits until none can write, and then clears the Nodes.

mod stop;
mod traces;

use std::{collections::BTreeSet, time::Duration};

use anyhow::Context;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;
use serde_json::json;

use super::{
    Cluster, Misuse,
    call::{ApiError, Call},
    events::Event,
    installation::Installation,
    objects::{Lease, Metadata, Node},
};
use crate::model::text::{counted, printable};

const MAX_CONCURRENT_REQUESTS: usize = 16;
const EVENTS: &str = "/api/v1/namespaces/default/events";

pub(crate) struct CleanupOptions {
    pub(crate) release: Option<String>,
    pub(crate) is_dry_run: bool,
    /// Delete no DaemonSet, and do nothing while one exists.
    pub(crate) is_after_uninstall: bool,
    /// How long to wait for the next agent to stop.
    pub(crate) timeout: Duration,
}

struct Cleanup<'a> {
    cluster: &'a Cluster,
    options: &'a CleanupOptions,
    say: &'a dyn Fn(&str),
    /// The installation to remove. `None` if its DaemonSet is already gone.
    chosen: Option<Installation>,
}

/// Runs the cleanup, and reports each step to `say`. Returns a message for each thing that it could not
/// remove.
pub(crate) async fn run(
    cluster: &Cluster,
    options: &CleanupOptions,
    say: &dyn Fn(&str),
) -> anyhow::Result<Vec<String>> {
    let mut sets = cluster.agent_daemon_sets(None).await?;
    let pods = cluster.agent_pods(None).await?;
    sets.retain(|set| set.metadata.deletion_timestamp.is_none());
    let installed: BTreeSet<_> = sets.iter().map(|set| Installation::of(&set.metadata)).collect();
    let mut cleanup = Cleanup { cluster, options, say, chosen: None };
    cleanup.chosen = cleanup.choose(&installed)?;
    sets.retain(|set| cleanup.covers(&set.metadata));
    if options.is_after_uninstall && !sets.is_empty() {
        say("Plimsoll is still installed, so nothing was removed.");
        return Ok(Vec::new());
    }
    cleanup.delete(&sets).await?;
    let pods = if options.is_dry_run { Ok(pods) } else { cleanup.wait_for_agents().await? };
    let pods = match pods {
        Ok(pods) => pods,
        Err(still_running) => return Ok(vec![still_running]),
    };

    // Slots count as well as pods: a node has no agent pod during a rollout, but a hard taint always has a
    // slot.
    let is_other_installation =
        |object: &Metadata| !cleanup.covers(object) && installed.contains(&Installation::of(object));
    let slots = cluster.slots(None).await?;
    let holders =
        slots.iter().filter(|slot| is_other_installation(&slot.metadata)).filter_map(Lease::holding_node);
    let others =
        pods.iter().filter(|pod| is_other_installation(&pod.metadata)).map(|pod| pod.spec.node_name.as_str());
    let mut skipped: BTreeSet<String> = others.chain(holders).map(str::to_owned).collect();
    skipped.remove("");
    if !skipped.is_empty() {
        say(&format!("left alone: {} with an agent of another installation", counted(skipped.len(), "Node")));
    }
    let mut left = cleanup.clear_nodes(&mut skipped).await?;
    let rest = [cleanup.free_slots(&slots, &skipped).await, cleanup.delete_events(&skipped).await];
    left.extend(rest.into_iter().filter_map(|outcome| Some(format!("{:#}", outcome.err()?))));
    Ok(left)
}

impl Cleanup<'_> {
    fn matches_flags(&self, installation: &Installation) -> bool {
        self.cluster.namespace.as_ref().is_none_or(|chosen| *chosen == installation.namespace)
            && self.options.release.as_ref().is_none_or(|chosen| *chosen == installation.release)
    }

    fn choose(&self, installed: &BTreeSet<Installation>) -> Result<Option<Installation>, Misuse> {
        let matching: Vec<_> =
            installed.iter().filter(|installation| self.matches_flags(installation)).collect();
        let choices: String = installed.iter().map(|installation| format!("\n  {installation}")).collect();
        match matching[..] {
            [one] => Ok(Some(one.clone())),
            [] if installed.is_empty() || self.options.is_after_uninstall => Ok(None),
            [] => Err(Misuse(format!(
                "no installation matches; if it is gone already, give --after-uninstall. There is:{choices}"
            ))),
            _ => Err(Misuse(format!("there are {} installations; choose one:{choices}", matching.len()))),
        }
    }

    fn covers(&self, object: &Metadata) -> bool {
        let installation = Installation::of(object);
        // Any pod can have the agents' labels, but the chart always sets the release label too.
        let is_left_over = !installation.release.is_empty() && self.matches_flags(&installation);
        self.chosen.as_ref().map_or(is_left_over, |chosen| *chosen == installation)
    }

    /// Sends a write, unless this is a dry run. A 404 is success, since the object is already gone.
    async fn write(&self, call: Call) -> Result<(), ApiError> {
        if self.options.is_dry_run {
            return Ok(());
        }
        match self.cluster.send(&call).await {
            Err(error) if !error.is(StatusCode::NOT_FOUND) => Err(error),
            _ => Ok(()),
        }
    }

    fn removed(&self, what: &str) {
        (self.say)(&format!("{} {what}", if self.options.is_dry_run { "would remove" } else { "removed" }));
    }

    /// Clears every Node that is not in `skipped`. One that fails is added to it, so that it keeps its slot
    /// while it has its taint.
    async fn clear_nodes(&self, skipped: &mut BTreeSet<String>) -> anyhow::Result<Vec<String>> {
        let nodes = self.cluster.list(Call::get("/api/v1/nodes")).await.context("cannot list the Nodes")?;
        let clear = async |node: Node| (node.metadata.name.clone(), self.clear(node).await);
        let ours = nodes.into_iter().filter(|node: &Node| !skipped.contains(&node.metadata.name));
        let outcomes: Vec<_> =
            stream::iter(ours).map(clear).buffered(MAX_CONCURRENT_REQUESTS).collect().await;
        let mut left = Vec::new();
        for (name, outcome) in outcomes {
            if let Err(error) = outcome {
                left.push(format!("cannot clear the Node {name}: {error}"));
                skipped.insert(name);
            }
        }
        Ok(left)
    }

    async fn free_slots(&self, slots: &[Lease], skipped: &BTreeSet<String>) -> anyhow::Result<()> {
        for slot in slots {
            let holder =
                slot.holding_node().filter(|node| self.covers(&slot.metadata) && !skipped.contains(*node));
            let Some(holder) = holder else { continue };
            let Metadata { namespace, name, resource_version, .. } = &slot.metadata;
            let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
            let patch = json!({"metadata": {"resourceVersion": resource_version}, "spec": null});
            self.write(Call::patch(path, patch))
                .await
                .with_context(|| format!("cannot free the slot {name}"))?;
            self.removed(&format!("the claim of {} on the slot {name}", printable(holder)));
        }
        Ok(())
    }

    async fn delete_events(&self, skipped: &BTreeSet<String>) -> anyhow::Result<()> {
        let ours = Call::get(EVENTS).with("fieldSelector", "source=plimsoll,involvedObject.kind=Node");
        let mut events: Vec<Event> =
            self.cluster.list(ours).await.context("cannot list the agents' Events")?;
        events.retain(|event| !skipped.contains(&event.involved_object.name));
        let delete = |event: &Event| self.write(Call::delete(format!("{EVENTS}/{}", event.metadata.name)));
        let outcomes: Vec<_> =
            stream::iter(&events).map(delete).buffered(MAX_CONCURRENT_REQUESTS).collect().await;
        outcomes.into_iter().collect::<Result<(), _>>().context("cannot delete the agents' Events")?;
        if !events.is_empty() {
            self.removed(&counted(events.len(), "Event"));
        }
        Ok(())
    }
}
