//! An agent's support listener, through a forwarded port. Nothing that it answers is trusted.

use std::{io::Write, time::Duration};

use anyhow::Context;
use http_body_util::{BodyExt, Empty};
use hyper::{
    Method, Request, StatusCode,
    body::{Bytes, Incoming},
    client::conn::http1::{self, SendRequest},
    header,
};
use hyper_util::rt::TokioIo;
use kube::{Api, api::Portforwarder};

use crate::{
    model::text::{binary_size, printable},
    support::{Cluster, call::CallError, objects::Pod},
};

const PORT: u16 = 9798;
const MAX_REFUSAL_BYTES: u64 = 4096;
/// After a broken connection, or while the agent builds someone else's report.
const PAUSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(5)];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    code: StatusCode,
    message: String,
}

/// Where an answer goes. It is emptied before each try.
pub(super) trait Sink: Write {
    fn empty(&mut self) -> std::io::Result<()>;
}

impl Sink for Vec<u8> {
    fn empty(&mut self) -> std::io::Result<()> {
        self.clear();
        Ok(())
    }
}

impl Sink for tempfile::NamedTempFile {
    fn empty(&mut self) -> std::io::Result<()> {
        self.as_file().set_len(0).and_then(|()| std::io::Seek::rewind(self))
    }
}

struct Link {
    forwarder: Portforwarder,
    sender: SendRequest<Empty<Bytes>>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

pub(super) struct Agent<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    link: Option<Link>,
}

pub(super) struct Ask<'a> {
    pub(super) method: Method,
    pub(super) path: &'a str,
    pub(super) largest: u64,
    /// For all tries together.
    pub(super) deadline: Duration,
}

impl<'a> Agent<'a> {
    pub(super) fn new(cluster: &'a Cluster, pod: &'a Pod) -> Self {
        Self { cluster, pod, link: None }
    }

    pub(super) async fn ask(&mut self, ask: &Ask<'_>, sink: &mut impl Sink) -> anyhow::Result<()> {
        let mut last_error = None;
        let tries = async {
            for pause in PAUSES {
                match self.try_once(ask, sink).await {
                    Err(error) if may_pass(&error) => last_error = Some(error),
                    outcome => return outcome,
                }
                tokio::time::sleep(pause).await;
            }
            self.try_once(ask, sink).await
        };
        let outcome = tokio::time::timeout(ask.deadline, tries).await;
        outcome.unwrap_or_else(|_| Err(last_error.unwrap_or_else(|| CallError::late(ask.deadline).into())))
    }

    /// The link is kept only after an answer that was read to its end.
    async fn try_once(&mut self, ask: &Ask<'_>, sink: &mut impl Sink) -> anyhow::Result<()> {
        let mut link = match self.link.take() {
            Some(link) => link,
            None => self.connect().await?,
        };
        let request = Request::builder().method(&ask.method).uri(ask.path).header(header::HOST, "localhost");
        let request = request.body(Empty::new())?;
        let sent = async { link.sender.ready().await.map(|()| link.sender.send_request(request))?.await };
        let response = sent.await.context("the agent does not answer on its pod's port 9798")?;
        let code = response.status();
        if code != StatusCode::OK {
            let mut said = Vec::new();
            let _ = copy(response.into_body(), MAX_REFUSAL_BYTES, &mut said).await;
            let message =
                format!("the agent answered {code}: {}", printable(&String::from_utf8_lossy(&said)));
            return Err(Refusal { code, message }.into());
        }
        sink.empty()?;
        copy(response.into_body(), ask.largest, sink).await?;
        self.link = Some(link);
        Ok(())
    }

    async fn connect(&self) -> anyhow::Result<Link> {
        let metadata = &self.pod.metadata;
        let pods: Api<k8s_openapi::api::core::v1::Pod> =
            Api::namespaced(self.cluster.client.clone(), &metadata.namespace);
        let mut forwarder = pods.portforward(&metadata.name, &[PORT]).await.map_err(CallError::from)?;
        let stream = forwarder.take_stream(PORT).context("the port was not forwarded")?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Link { forwarder, sender })
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    error.is::<hyper::Error>()
        || error.downcast_ref().is_some_and(CallError::may_pass)
        || error.downcast_ref().is_some_and(|it: &Refusal| it.code == StatusCode::TOO_MANY_REQUESTS)
}

async fn copy(mut body: Incoming, largest: u64, sink: &mut impl Write) -> anyhow::Result<()> {
    let mut left = largest;
    while let Some(frame) = body.frame().await {
        let bytes = frame.context("the answer broke off")?.into_data().unwrap_or_default();
        left = left
            .checked_sub(bytes.len() as u64)
            .with_context(|| format!("the answer is over the limit of {}", binary_size(largest)))?;
        sink.write_all(&bytes).context("cannot store the answer")?;
    }
    Ok(())
}
