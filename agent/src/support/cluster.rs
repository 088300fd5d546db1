//! The API server, as a person's kubeconfig reaches it. Each call has a deadline and is retried.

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
    call::{Call, CallError},
};

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub(crate) struct Target {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
    /// Where Plimsoll is installed. `None` is wherever it is found.
    pub(crate) namespace: Option<String>,
}

pub(crate) struct Cluster {
    pub(super) client: Client,
    pub(crate) server: String,
    pub(super) namespace: Option<String>,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageEnd,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageEnd {
    #[serde(rename = "continue")]
    pub(super) next: String,
    resource_version: String,
}

async fn credentials(target: &Target) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: target.context.clone(), ..KubeConfigOptions::default() };
    let kubeconfig = target.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    match kubeconfig {
        Ok(kubeconfig) => Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?),
        Err(error) if target.kubeconfig.is_some() || target.context.is_some() => Err(error.into()),
        Err(error) => Config::incluster().map_err(|_| error.into()),
    }
}

impl Cluster {
    /// Reads the credentials. Nothing is sent yet.
    pub(crate) async fn connect(target: Target) -> Result<Self, Misuse> {
        let unusable = |error: anyhow::Error| {
            Misuse(format!("cannot use the kubeconfig: {error}; check --kubeconfig and --context"))
        };
        let mut config = credentials(&target).await.map_err(unusable)?;
        (config.connect_timeout, config.default_retry) = (Some(CONNECT_WITHIN), false);
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = Client::try_from(config).map_err(|error| unusable(error.into()))?;
        Ok(Self { client, server, namespace: target.namespace })
    }

    /// The body of a good answer, as it comes. This has no deadline.
    pub(super) async fn open(&self, call: &Call) -> Result<Body, CallError> {
        let request = call.request().map_err(CallError::unanswered)?;
        let response = self.client.send(request).await.map_err(CallError::unanswered)?;
        match response.status() {
            code if code.is_success() => Ok(response.into_body()),
            code => {
                let said = whole(response.into_body(), MAX_REFUSAL_BYTES).await.unwrap_or_default();
                Err(CallError::refused(code, &said))
            }
        }
    }

    pub(super) async fn send(&self, call: &Call) -> Result<Bytes, CallError> {
        let once = async || whole(self.open(call).await?, call.largest_answer).await;
        let tries = async {
            for pause in PAUSES.into_iter().filter(|_| call.is_retried) {
                match once().await {
                    Err(error) if error.may_pass() => tokio::time::sleep(pause).await,
                    outcome => return outcome,
                }
            }
            once().await
        };
        tokio::time::timeout(call.deadline, tries).await.map_err(|_| CallError::late(call.deadline))?
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, CallError> {
        serde_json::from_slice(&self.send(call).await?).map_err(|error| CallError::garbled(&error))
    }

    /// Gives `take` each page, and returns the version of the list.
    pub(super) async fn pages<T: DeserializeOwned>(
        &self,
        call: &Call,
        mut take: impl FnMut(Vec<T>),
    ) -> Result<String, CallError> {
        let mut next = String::new();
        loop {
            let page: Page<T> = self.json(&call.page(&next)).await?;
            take(page.items.unwrap_or_default());
            next = page.metadata.next;
            if next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// `T` should have only the fields that are needed, since all of them are kept.
    pub(super) async fn list<T: DeserializeOwned>(&self, call: Call) -> Result<Vec<T>, CallError> {
        let mut all = Vec::new();
        self.pages(&call, |page| all.extend(page)).await.map(|_| all)
    }

    /// Anyone may ask this, while a list of what is not there would be forbidden and not missing.
    pub(super) async fn has_api(&self, api: &str) -> Result<bool, CallError> {
        Ok(CallError::unless_missing(self.send(&Call::get(format!("/{api}"))).await)?.is_some())
    }
}

async fn whole(body: Body, largest: usize) -> Result<Bytes, CallError> {
    match Limited::new(body, largest).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<http_body_util::LengthLimitError>() => Err(CallError::too_large(largest)),
        Err(error) => Err(CallError::unanswered(anyhow::Error::from_boxed(error))),
    }
}
