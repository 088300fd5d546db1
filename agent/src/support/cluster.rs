//! A client for the API server, from the user's kubeconfig. Each call has a timeout and is retried.

use std::{collections::VecDeque, path::PathBuf, time::Duration};

use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Misuse,
    call::{ApiError, Call},
    retry_after::RetryAfter,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];
const MAX_RESPONSE_BYTES: usize = 256 << 20;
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
    retry_after: RetryAfter,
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
        Ok(Self { client, server, namespace: cluster_options.namespace, retry_after: RetryAfter::default() })
    }

    /// Returns the body of a successful response as a stream. This has no timeout.
    pub(super) async fn open(&self, call: &Call) -> Result<Body, ApiError> {
        self.retry_after.wait().await;
        self.open_now(call).await
    }

    async fn open_now(&self, call: &Call) -> Result<Body, ApiError> {
        let request = call.request().map_err(ApiError::transport)?;
        let response = self.client.send(request).await.map_err(ApiError::transport)?;
        match response.status() {
            code if code.is_success() => Ok(response.into_body()),
            code => {
                self.retry_after.record(code, response.headers());
                let body = read_body(response.into_body(), MAX_ERROR_BYTES).await.unwrap_or_default();
                Err(ApiError::from_response(code, &body))
            }
        }
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Bytes, ApiError> {
        self.with_retries(call, async || read_body(self.open_now(call).await?, MAX_RESPONSE_BYTES).await)
            .await
    }

    /// The last `max_bytes` of a response. If it never comes whole, this is the most that any try got, with the error.
    pub(super) async fn read_end(&self, call: &Call, max_bytes: usize) -> (Vec<u8>, Option<ApiError>) {
        let (mut latest, mut longest) = (VecDeque::new(), VecDeque::new());
        let once = async || {
            if latest.len() > longest.len() {
                std::mem::swap(&mut latest, &mut longest);
            }
            latest.clear();
            read_end_into(&mut latest, self.open_now(call).await?, max_bytes).await
        };
        let error = self.with_retries(call, once).await.err();
        let end = if error.is_some() && longest.len() > latest.len() { longest } else { latest };
        (end.into(), error)
    }

    async fn with_retries<T>(
        &self,
        call: &Call,
        mut once: impl AsyncFnMut() -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let mut pauses = RETRY_DELAYS.into_iter().filter(|_| call.is_retried);
        let mut time_left = call.timeout;
        loop {
            // Before the clock starts, so that a long wait does not use up the call's time.
            self.retry_after.wait().await;
            let started = Instant::now();
            let outcome = timeout(time_left, once()).await.map_err(|_| ApiError::timed_out(call.timeout))?;
            match (outcome, pauses.next()) {
                (Err(error), Some(pause)) if error.is_retryable() => sleep(pause).await,
                (outcome, _) => return outcome,
            }
            time_left = time_left.saturating_sub(started.elapsed());
        }
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        serde_json::from_slice(&self.send(call).await?).map_err(|error| ApiError::invalid_json(&error))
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

async fn read_end_into(end: &mut VecDeque<u8>, mut body: Body, max_bytes: usize) -> Result<(), ApiError> {
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(ApiError::transport)?.into_data().unwrap_or_default();
        let data = data.slice(data.len().saturating_sub(max_bytes)..);
        end.drain(..(end.len() + data.len()).saturating_sub(max_bytes));
        end.extend(&*data);
    }
    Ok(())
}
