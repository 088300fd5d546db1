//! The calls that the agent makes to the API server. Each has a deadline.

use std::{path::Path, time::Duration};

use anyhow::Context;
use futures_util::{Stream, StreamExt, stream};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, Node},
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    client::ClientBuilder,
    config::{KubeConfigOptions, Kubeconfig},
    runtime::watcher,
};
use tower::{limit::RateLimitLayer, timeout::TimeoutLayer};

use super::{
    error::{CallError, printable},
    plan::{self, Subresource},
};
use crate::{config::Settings, model::keys};

pub(super) const DEADLINE: Duration = Duration::from_secs(10);
pub(super) const COMPONENT: &str = "plimsoll";
/// The API server takes Events about objects that have no namespace only here.
const EVENT_NAMESPACE: &str = "default";
const MAX_SLOTS: u32 = 500;

/// A client for the agent's own Node, its Events and the slots.
pub(crate) struct NodeApi {
    pub(super) name: String,
    pub(super) namespace: String,
    nodes: Api<Node>,
    events: Api<Event>,
    slots: Api<Lease>,
    slot_selector: String,
}

/// Reads the credentials. Nothing is sent yet.
pub(crate) async fn connect(kubeconfig: Option<&Path>, namespace: Option<&str>) -> anyhow::Result<Client> {
    let mut config = match kubeconfig {
        Some(path) => {
            let kubeconfig = Kubeconfig::read_from(path).map_err(|error| anyhow::anyhow!("{error}"))?;
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?
        }
        None => Config::infer().await.ok().context("this is no pod, and there is no usable kubeconfig")?,
    };
    if let Some(namespace) = namespace {
        namespace.clone_into(&mut config.default_namespace);
    }
    config.connect_timeout = Some(DEADLINE);
    // kube's own retries begin after 5 ms, and hide from the agent that an earlier try may have landed.
    config.default_retry = false;
    // The last defence against any loop, such as a proxy that ends every watch at once.
    let rate_limit = RateLimitLayer::new(10, Duration::from_secs(2));
    // This also bounds the start of each watch, which kube would wait minutes for.
    let deadline = TimeoutLayer::new(DEADLINE);
    Ok(ClientBuilder::try_from(config)?.with_layer(&deadline).with_layer(&rate_limit).build())
}

impl NodeApi {
    pub(crate) async fn new(name: &str, settings: &Settings) -> anyhow::Result<Self> {
        let client = connect(settings.kubeconfig.as_deref(), settings.namespace.as_deref()).await?;
        Ok(Self::with_client(name, client, settings))
    }

    pub(super) fn with_client(name: &str, client: Client, settings: &Settings) -> Self {
        let namespace = client.default_namespace().to_owned();
        Self {
            name: name.to_owned(),
            events: Api::namespaced(client.clone(), EVENT_NAMESPACE),
            slots: Api::namespaced(client.clone(), &namespace),
            slot_selector: format!("{}={}", keys::SLOTS_LABEL, settings.taints.slots),
            nodes: Api::all(client),
            namespace,
        }
    }

    /// After `pause`, the Node whenever it changes, or `None` if there is none.
    pub(super) fn watch(
        &self,
        pause: Duration,
    ) -> impl Stream<Item = Result<Option<Node>, CallError>> + use<> {
        let updates = watcher::watch_object(self.nodes.clone(), &self.name).map(|item| {
            item.map_err(|error| match error {
                watcher::Error::InitialListFailed(error)
                | watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error) => error.into(),
                watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
                other => CallError::Other(printable(&other.to_string())),
            })
        });
        // kube bounds the silence of a watch, but not of the list that comes first.
        stream::once(async move {
            tokio::time::sleep(pause).await;
            let mut updates = Box::pin(updates);
            let listed = tokio::time::timeout(DEADLINE, updates.next())
                .await
                .unwrap_or_else(|_| Some(Err(CallError::timed_out())));
            stream::iter(listed).chain(updates)
        })
        .flatten()
    }

    /// Reads the Node again. One that has registered anew is left to the watch, since no plan is meant for it.
    pub(super) async fn refresh(&self, node: &mut Node) -> Result<(), CallError> {
        let fresh = within_deadline(self.nodes.get(&self.name)).await?;
        if fresh.uid() != node.uid() {
            return Err(CallError::Conflict);
        }
        *node = fresh;
        Ok(())
    }

    /// `None` only if the API server itself says that there is no such Node, as a proxy's 404 does not.
    pub(super) async fn uid_of(&self, name: &str) -> Result<Option<String>, CallError> {
        within_deadline(async {
            match self.nodes.get_metadata(name).await {
                Ok(node) => Ok(node.uid()),
                Err(kube::Error::Api(status))
                    if status.is_not_found() && status.details.as_ref().is_some_and(|of| of.name == name) =>
                {
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        })
        .await
    }

    pub(super) async fn patch(&self, patch: &plan::Patch) -> Result<Node, CallError> {
        let params = PatchParams { field_manager: Some(COMPONENT.to_owned()), ..PatchParams::default() };
        let body = Patch::Strategic(&patch.body);
        match patch.subresource {
            Subresource::None => within_deadline(self.nodes.patch(&self.name, &params, &body)).await,
            Subresource::Status => within_deadline(self.nodes.patch_status(&self.name, &params, &body)).await,
        }
    }

    /// Creates the Event, or replaces the one of that name.
    pub(super) async fn record(&self, event: &Event) -> Result<(), CallError> {
        let params = PatchParams::apply(COMPONENT).force();
        within_deadline(self.events.patch(&event.name_any(), &params, &Patch::Apply(event))).await.map(drop)
    }

    pub(super) async fn slots(&self) -> Result<Vec<Lease>, CallError> {
        let params = ListParams::default().labels(&self.slot_selector).limit(MAX_SLOTS);
        let mut slots = within_deadline(self.slots.list(&params)).await?.items;
        slots.retain(|slot| slot.metadata.deletion_timestamp.is_none());
        Ok(slots)
    }

    pub(super) async fn slot(&self, name: &str) -> Result<Option<Lease>, CallError> {
        within_deadline(self.slots.get_opt(name)).await
    }

    /// Guarded by the resourceVersion in `slot`.
    pub(super) async fn update_slot(&self, slot: &Lease) -> Result<Lease, CallError> {
        let params = PostParams { field_manager: Some(COMPONENT.to_owned()), ..PostParams::default() };
        within_deadline(self.slots.replace(&slot.name_any(), &params, slot)).await
    }
}

pub(super) async fn within_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| CallError::timed_out())??)
}
