//! Keeps the catalogue in step with the cluster's AcceleratorFunctions and FpgaRegions.

use std::{
    pin::pin,
    sync::{Arc, PoisonError},
    time::Duration,
};

use anyhow::Context;
use futures_util::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde::Deserialize;
use serde_json::Value;
use tracing::{info, warn};

use super::{
    Webhook,
    catalogue::{MappingKind, MappingSpec, Specs},
};
use crate::model::text::printable;

const GROUP: &str = "fpga.intel.com";
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Runs `work` again whenever it ends, and logs each new error once.
pub(super) async fn retry_forever<Work: Future<Output = anyhow::Result<()>>>(
    task: &str,
    mut work: impl FnMut() -> Work,
) {
    let mut last = String::new();
    loop {
        let why = work().await.err().map(|error| printable(&error.to_string())).unwrap_or_default();
        if !why.is_empty() && why != last {
            warn!("cannot {task}: {why}");
        }
        last = why;
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Watches one kind. While the API server is unreachable, the last known objects stay in use.
pub(super) async fn follow(client: Client, kind: MappingKind, webhook: Arc<Webhook>) {
    let (name, plural) = match kind {
        MappingKind::Function => ("AcceleratorFunction", "acceleratorfunctions"),
        MappingKind::Region => ("FpgaRegion", "fpgaregions"),
    };
    let work = || async {
        let resource = GroupVersionKind::gvk(GROUP, &served_version(&client).await?, name);
        watch(
            Api::all_with(client.clone(), &ApiResource::from_gvk_with_plural(&resource, plural)),
            kind,
            name,
            &webhook,
        )
        .await
    };
    retry_forever(&format!("watch the {name}s"), work).await;
}

async fn served_version(client: &Client) -> anyhow::Result<String> {
    let group: Value = match client
        .request(hyper::Request::get(format!("/apis/{GROUP}")).body(Vec::new())?)
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            anyhow::bail!(
                "the cluster has no CRDs of {GROUP}; install them, as the chart's webhook.installCRDs does"
            )
        }
        group => group?,
    };
    group
        .pointer("/preferredVersion/version")
        .and_then(Value::as_str)
        .map(str::to_owned)
        .context("it has no version")
}

fn put(specs: &mut Specs, object: &DynamicObject) {
    // An invalid object keeps its name, so that a pod that asks for it is told what is wrong.
    let spec =
        object.data.get("spec").and_then(|spec| MappingSpec::deserialize(spec).ok()).unwrap_or_default();
    specs.entry(object.namespace().unwrap_or_default()).or_default().insert(object.name_any(), spec);
}

async fn watch(
    api: Api<DynamicObject>,
    kind: MappingKind,
    name: &str,
    webhook: &Webhook,
) -> anyhow::Result<()> {
    let mut events = pin!(watcher::watcher(api, watcher::Config::default()));
    let mut listed = Specs::new();
    while let Some(event) = events.try_next().await? {
        let mut catalogue = webhook.catalogue.write().unwrap_or_else(PoisonError::into_inner);
        match (event, catalogue.of(kind)) {
            (Event::Init, _) => listed.clear(),
            (Event::InitApply(object), _) => put(&mut listed, &object),
            (Event::InitDone, specs) => {
                info!("listed the {name}s");
                *specs = Some(std::mem::take(&mut listed));
            }
            (Event::Apply(object), Some(specs)) => put(specs, &object),
            (Event::Delete(object), Some(specs)) => {
                specs.entry(object.namespace().unwrap_or_default()).or_default().remove(&object.name_any());
                specs.retain(|_, names| !names.is_empty());
            }
            (_, None) => {}
        }
    }
    Ok(())
}
