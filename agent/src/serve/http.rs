//! Serves HTTP/1.1 within fixed limits.

use std::{
    collections::VecDeque,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::listen::{Connection, Listener};

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 16 * 1024;
const MAX_BODY_BYTES: usize = 4 * 1024;
/// The time allowed for a request's headers. It is also the idle timeout, so it is longer than common scrape
/// intervals.
const HEADER_TIMEOUT: Duration = Duration::from_secs(90);
/// The time allowed for a TLS handshake, and for a request's body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a write may block because the client is not reading.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The client of a connection.
pub(crate) struct Peer {
    pub(crate) name: String,
    has_priority: AtomicBool,
}

impl Peer {
    /// Gives this connection priority: at the connection limit, those without it are closed first.
    pub(crate) fn prioritize(&self) {
        self.has_priority.store(true, Ordering::Relaxed);
    }
}

pub(crate) async fn serve(
    listener: Listener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    stop: CancellationToken,
) {
    let mut open: VecDeque<(Arc<Peer>, JoinHandle<()>)> = VecDeque::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((connection, name)) => {
                // At the limit, close the oldest connection, so that idle or slow clients cannot lock out a
                // probe.
                open.retain(|(_, task)| !task.is_finished());
                if open.len() == MAX_CONNECTIONS {
                    let oldest = open.iter().position(|(peer, _)| !peer.has_priority.load(Ordering::Relaxed));
                    open.remove(oldest.unwrap_or(0)).inspect(|(_, task)| task.abort());
                }
                let peer = Arc::new(Peer { name, has_priority: AtomicBool::new(false) });
                let serving =
                    serve_connection(connection, tls.clone(), peer.clone(), routes.clone(), stop.clone());
                open.push_back((peer, tokio::spawn(serving)));
            }
            Err(error) => {
                debug!("cannot accept a connection on {listener}: {error}");
                sleep(Duration::from_millis(50)).await;
            }
        }
    }
    drop(listener);
    for (_, task) in open {
        let _ = task.await;
    }
}

async fn serve_connection(
    connection: Box<dyn Connection>,
    tls: Option<TlsAcceptor>,
    peer: Arc<Peer>,
    routes: Router,
    stop: CancellationToken,
) {
    let mut connection = TimeoutWriter::new(connection);
    connection.set_timeout(Some(WRITE_TIMEOUT));
    let mut connection: Box<dyn Connection> = Box::new(Box::pin(connection));
    if let Some(tls) = tls {
        match stop.run_until_cancelled(timeout(READ_TIMEOUT, tls.accept(connection))).await {
            Some(Ok(Ok(secured))) => connection = Box::new(secured),
            _ => return debug!("no TLS handshake with {}", peer.name),
        }
    }
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        routes.call(request)
    });
    let mut serving = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(connection), service)
    );
    if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = timeout(SHUTDOWN_TIMEOUT, serving).await;
    }
}

pub(crate) async fn until(stop: CancellationToken, work: impl Future<Output = ()>) {
    stop.run_until_cancelled(work).await;
}

/// Reads and drops the body, for routes that take none. An unread body would hide that the client has
/// disconnected.
pub(crate) async fn discard_body(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    match timeout(READ_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(_)) => next.run(Request::from_parts(head, Body::empty())).await,
        Ok(Err(_)) => (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large; send none\n").into_response(),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "timed out reading the body; send none\n").into_response(),
    }
}

pub(crate) fn internal_error(task: &str, error: &io::Error) -> Response {
    warn!("cannot {task}: {error}");
    (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot {task}: {error}\n")).into_response()
}
