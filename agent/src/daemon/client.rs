//! Asks a running agent, which has watched for longer than one look can.

use std::{io::Write, time::Duration};

use anyhow::Context;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{
    Method, Request, StatusCode,
    body::{Bytes, Incoming},
    client::conn::http1,
    header,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpStream, UnixStream},
    time::timeout,
};
use tracing::debug;

use crate::{
    checks,
    config::{Settings, SupportAddress},
    model::{PCI, Status, Verdict, text::printable},
    serve::listen::Connection,
    sources::Worker,
    view::ScriptMode,
};

const STATUS_WITHIN: Duration = Duration::from_secs(3);
/// Beyond the time of its script. It is longer than the agent's own deadline for collectors can be.
const REPORT_WITHIN: Duration = Duration::from_secs(90);
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub(crate) struct Agent {
    pub(crate) address: SupportAddress,
    pub(crate) status: Status,
}

impl Agent {
    /// The agent at the support address, if it looks at the same host and has had time to.
    pub(crate) async fn find(settings: &Settings) -> Option<Self> {
        let address = settings.local_support_address()?;
        let ask = async { whole(request(&address, Method::GET, "/v1/status").await?).await };
        let status =
            within(STATUS_WITHIN, ask).await.and_then(|json| Ok(serde_json::from_slice::<Status>(&json)?));
        let status = status.inspect_err(|error| debug!("no agent answers at {address}: {error:#}")).ok()?;
        let has_looked =
            status.verdicts.iter().all(Verdict::is_reached) && !status.sources.get(PCI).is_pending();
        (has_looked && settings.host_root == std::path::Path::new(&status.host_root))
            .then_some(Self { address, status })
    }

    pub(crate) async fn report(
        &self,
        script: Option<ScriptMode>,
        settings: &Settings,
        out: &mut impl Write,
    ) -> anyhow::Result<()> {
        let path =
            format!("/v1/reports{}", script.map(|mode| format!("?nvidiaScript={mode}")).unwrap_or_default());
        let script_time = script.and(checks::vendor_script(settings)).map(|it| it.timeout);
        let silence = REPORT_WITHIN + script_time.unwrap_or_default();
        let mut body = within(REPORT_WITHIN, request(&self.address, Method::POST, &path)).await?;
        while let Some(frame) =
            within(silence, async { body.frame().await.transpose().map_err(anyhow::Error::from_boxed) })
                .await?
        {
            frame.data_ref().map_or(Ok(()), |bytes| out.write_all(bytes))?;
        }
        Ok(())
    }
}

async fn within<T>(deadline: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(deadline, work).await.context("it did not answer in time")?
}

async fn whole(body: Limited<Incoming>) -> anyhow::Result<Bytes> {
    Ok(body.collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

async fn request(address: &SupportAddress, method: Method, path: &str) -> anyhow::Result<Limited<Incoming>> {
    let stream: Box<dyn Connection> = match address {
        SupportAddress::Loopback(address) => Box::new(TcpStream::connect(address).await?),
        SupportAddress::Unix(path) => {
            // The socket's folder is on a disk, which may hang.
            let path = path.clone();
            let stream =
                Worker::new("socket").call(move |()| std::os::unix::net::UnixStream::connect(path)).await??;
            stream.set_nonblocking(true)?;
            Box::new(UnixStream::from_std(stream)?)
        }
        SupportAddress::Network(_) => anyhow::bail!("it takes a token"),
    };
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::builder().method(method).uri(path).header(header::HOST, "localhost");
    let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
    let (code, body) = (response.status(), Limited::new(response.into_body(), MAX_ANSWER_BYTES));
    match code {
        StatusCode::OK => Ok(body),
        _ => {
            anyhow::bail!("it answered {code}: {}", printable(&String::from_utf8_lossy(&whole(body).await?)))
        }
    }
}
