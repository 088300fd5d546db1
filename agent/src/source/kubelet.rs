//! Asks the kubelet's pod-resources API which containers have which devices.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, body::Bytes, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::{net::UnixStream, task::spawn_blocking};

use super::host::HostPath;
use crate::model::{Allocation, PodName, Reading, text::printable};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_ALLOCATIONS: usize = 8192;
/// gRPC puts a flag and a length before each message. The request is empty.
const EMPTY_FRAME: [u8; 5] = [0; 5];

// The fields that matter here, of `k8s.io/kubelet/pkg/apis/podresources/v1`.

#[derive(Message)]
struct Listing {
    #[prost(message, repeated, tag = 1)]
    pods: Vec<Pod>,
}

#[derive(Message)]
struct Pod {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    namespace: String,
    #[prost(message, repeated, tag = 3)]
    containers: Vec<Container>,
}

#[derive(Message)]
struct Container {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, repeated, tag = 2)]
    devices: Vec<PluginDevices>,
    #[prost(message, repeated, tag = 5)]
    claims: Vec<Claim>,
}

#[derive(Message)]
struct PluginDevices {
    #[prost(string, tag = 1)]
    resource: String,
    #[prost(string, repeated, tag = 2)]
    ids: Vec<String>,
}

#[derive(Message)]
struct Claim {
    #[prost(message, repeated, tag = 4)]
    devices: Vec<ClaimedDevice>,
}

#[derive(Message)]
struct ClaimedDevice {
    #[prost(string, tag = 2)]
    driver: String,
    #[prost(string, tag = 4)]
    name: String,
}

/// `socket` is on the host.
pub(crate) async fn read(host: &HostPath, socket: &Path) -> Reading<Vec<Allocation>> {
    let (host, inside) = (host.clone(), socket.to_owned());
    // The kubelet's folder is on a disk, which may hang.
    let Ok(Ok(found)) = spawn_blocking(move || host.join(inside)).await else {
        return Reading::absent(format!(
            "there is no {}; on a node, check pods.resourcesSocket",
            socket.display()
        ));
    };
    match tokio::time::timeout(DEADLINE, list(&found.real())).await.context("no answer within 10s").flatten()
    {
        Ok(listing) => allocations(&listing),
        Err(error) => {
            let why = printable(&error.root_cause().to_string());
            Reading::failed(format!(
                "cannot ask the kubelet at {}: {why}; GPUs keep their last known pods",
                socket.display()
            ))
        }
    }
}

async fn list(socket: &Path) -> anyhow::Result<Listing> {
    let stream = TokioIo::new(UnixStream::connect(socket).await?);
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
    let request = Request::post("http://localhost/v1.PodResourcesLister/List")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from_static(&EMPTY_FRAME)))?;
    let call = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        // An error comes with no body, and so in the headers.
        let outcome = body.trailers().unwrap_or(&head.headers);
        let field = |name: &str| outcome.get(name).and_then(|value| value.to_str().ok()).unwrap_or("none");
        ensure!(
            field("grpc-status") == "0",
            "gRPC status {}, {}",
            field("grpc-status"),
            field("grpc-message")
        );
        Ok(Listing::decode(body.to_bytes().get(EMPTY_FRAME.len()..).context("an empty answer")?)?)
    };
    tokio::select! {
        listing = call => listing,
        Err(error) = connection => Err(error.into()),
    }
}

fn allocations(listing: &Listing) -> Reading<Vec<Allocation>> {
    let mut found = Vec::new();
    for (pod, container) in
        listing.pods.iter().flat_map(|pod| pod.containers.iter().map(move |one| (pod, one)))
    {
        let of_plugins =
            container.devices.iter().flat_map(|given| given.ids.iter().map(|id| (&given.resource, id)));
        let of_claims =
            container.claims.iter().flat_map(|claim| &claim.devices).map(|one| (&one.driver, &one.name));
        let gpus = of_plugins.chain(of_claims).filter(|(provider, id)| {
            provider.contains("nvidia.com") || id.starts_with("GPU-") || id.starts_with("MIG-")
        });
        for (provider, device) in gpus {
            if found.len() == MAX_ALLOCATIONS {
                return Reading::failed(format!(
                    "the kubelet lists more than the limit of {MAX_ALLOCATIONS} GPU allocations"
                ));
            }
            found.push(Allocation {
                pod: PodName::new(&pod.namespace, &pod.name),
                container: printable(&container.name),
                provider: printable(provider),
                device: printable(device),
            });
        }
    }
    Reading::up(found)
}
