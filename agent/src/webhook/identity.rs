//! Self-signed TLS. Each replica generates its own certificate, keeps the key only in memory, and adds the
//! certificate to the webhook's caBundle.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::watcher,
};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;
use tracing::info;

use super::{Webhook, watch::retry_forever};
use crate::serve::tls;

/// The most certificates in the caBundle: twice the most replicas. The oldest is dropped, and its replica
/// adds it again if it still runs.
const MAX_CERTIFICATES: usize = 20;
const END: &str = "-----END CERTIFICATE-----\n";

pub(super) struct SelfSignedCertificate {
    pem: String,
}

impl SelfSignedCertificate {
    pub(super) fn new(name: &str) -> anyhow::Result<(Self, TlsAcceptor)> {
        let made = rcgen::generate_simple_self_signed([name.to_owned()])?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        Ok((Self { pem: made.cert.pem() }, tls::fixed(made.cert.der().clone(), key)?))
    }

    pub(super) async fn keep_in_ca_bundle(
        self,
        client: Client,
        configuration: String,
        webhook: Arc<Webhook>,
    ) {
        let kind =
            GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", "MutatingWebhookConfiguration");
        let api: Api<DynamicObject> = Api::all_with(client, &ApiResource::from_gvk(&kind));
        let work = || async {
            let mut versions = pin!(watcher::watch_object(api.clone(), &configuration));
            while let Some(found) = versions.try_next().await? {
                let Some(patch) =
                    self.patch(&found.context("there is no such MutatingWebhookConfiguration")?)
                else {
                    webhook.is_trusted.store(true, Ordering::Relaxed);
                    continue;
                };
                let params =
                    PatchParams { field_manager: Some("plimsoll".to_owned()), ..PatchParams::default() };
                match api.patch(&configuration, &params, &Patch::Strategic(patch)).await {
                    // Another replica wrote first. The watch will deliver its change.
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    patched => patched.map(|_| info!("added its certificate to {configuration}"))?,
                }
            }
            Ok(())
        };
        retry_forever(&format!("add its certificate to {configuration}"), work).await;
    }

    /// The patch that adds the certificate, or `None` if every caBundle has it.
    fn patch(&self, configuration: &DynamicObject) -> Option<Value> {
        let lacking = configuration.data.get("webhooks")?.as_array()?.iter().filter_map(|webhook| {
            let encoded =
                webhook.pointer("/clientConfig/caBundle").and_then(Value::as_str).unwrap_or_default();
            let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            let bundle = String::from_utf8_lossy(&bytes);
            let mut kept: Vec<&str> = bundle.split_inclusive(END).filter(|one| one.ends_with(END)).collect();
            kept.drain(..kept.len().saturating_sub(MAX_CERTIFICATES - 1));
            let wanted = BASE64_STANDARD.encode(kept.concat() + &self.pem);
            (!bundle.contains(&self.pem))
                .then(|| json!({"name": webhook.get("name"), "clientConfig": {"caBundle": wanted}}))
        });
        let webhooks: Vec<Value> = lacking.collect();
        if webhooks.is_empty() {
            return None;
        }
        Some(json!({"metadata": {"resourceVersion": configuration.resource_version()}, "webhooks": webhooks}))
    }
}
