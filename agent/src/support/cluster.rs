//! A client for the API server, from the user's kubeconfig. Each call has a timeout and is retried.

use std::{path::PathBuf, time::Duration};

use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Misuse,
    call::{ApiError, Call},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(crate) struct ClusterOptions {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
    /// The namespace that Plimsoll is installed in. `None` searches all namespaces.
    pub(crate) namespace: Option<String>,
}

pub(crate) struct Cluster {
    pub(super) client: Client,
    pub(crate) server: String,
    pub(super) namespace: Option<String>,
}

#[derive(Deserialize)]
struct ListPage<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListMeta {
    #[serde(rename = "continue")]
    pub(super) next: String,
    resource_version: String,
}

async fn credentials(cluster_options: &ClusterOptions) -> anyhow::Result<Config> {
    let options =
        KubeConfigOptions { context: cluster_options.context.clone(), ..KubeConfigOptions::default() };
    let kubeconfig = cluster_options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    match kubeconfig {
        Ok(kubeconfig) => Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?),
        Err(error) if cluster_options.kubeconfig.is_some() || cluster_options.context.is_some() => {
            Err(error.into())
        }
        Err(error) => Config::incluster().map_err(|_| error.into()),
    }
}

impl Cluster {
    /// Reads the credentials. Nothing is sent yet.
    pub(crate) async fn connect(cluster_options: ClusterOptions) -> Result<Self, Misuse> {
        let invalid = |error: anyhow::Error| {
            Misuse(format!("cannot use the kubeconfig: {error}; check --kubeconfig and --context"))
        };
        let mut config = credentials(&cluster_options).await.map_err(invalid)?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = Client::try_from(config).map_err(|error| invalid(error.into()))?;
        Ok(Self { client, server, namespace: cluster_options.namespace })
    }

    /// Returns the body of a successful response as a stream. This has no timeout.
    pub(super) async fn open(&self, call: &Call) -> Result<Body, ApiError> {
        let request = call.request().map_err(ApiError::transport)?;
        let response = self.client.send(request).await.map_err(ApiError::transport)?;
        match response.status() {
            code if code.is_success() => Ok(response.into_body()),
            code => {
                let body = read_body(response.into_body(), MAX_ERROR_BYTES).await.unwrap_or_default();
                Err(ApiError::from_response(code, &body))
            }
        }
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Bytes, ApiError> {
        let once = async || read_body(self.open(call).await?, call.max_response_bytes).await;
        let tries = async {
            for pause in RETRY_DELAYS.into_iter().filter(|_| call.is_retried) {
                match once().await {
                    Err(error) if error.is_retryable() => tokio::time::sleep(pause).await,
                    outcome => return outcome,
                }
            }
            once().await
        };
        tokio::time::timeout(call.timeout, tries).await.map_err(|_| ApiError::timed_out(call.timeout))?
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        serde_json::from_slice(&self.send(call).await?).map_err(|error| ApiError::invalid_json(&error))
    }

    /// Calls `take` with each page of a list, and returns the list's resourceVersion.
    pub(super) async fn pages<T: DeserializeOwned>(
        &self,
        call: &Call,
        mut take: impl FnMut(Vec<T>),
    ) -> Result<String, ApiError> {
        let mut next = String::new();
        loop {
            let page: ListPage<T> = self.json(&call.page(&next)).await?;
            take(page.items.unwrap_or_default());
            next = page.metadata.next;
            if next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Lists all objects. `T` should have only the fields that are needed, since the whole list is in memory.
    pub(super) async fn list<T: DeserializeOwned>(&self, call: Call) -> Result<Vec<T>, ApiError> {
        let mut all = Vec::new();
        self.pages(&call, |page| all.extend(page)).await.map(|_| all)
    }

    /// Whether the cluster serves an API group. This uses discovery, which any user may read: listing a kind
    /// that does not exist can fail with 403 instead of 404.
    pub(super) async fn has_api(&self, api: &str) -> Result<bool, ApiError> {
        Ok(ApiError::none_if_not_found(self.send(&Call::get(format!("/{api}"))).await)?.is_some())
    }
}

async fn read_body(body: Body, max_bytes: usize) -> Result<Bytes, ApiError> {
    match Limited::new(body, max_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<http_body_util::LengthLimitError>() => Err(ApiError::too_large(max_bytes)),
        Err(error) => Err(ApiError::transport(anyhow::Error::from_boxed(error))),
    }
}
