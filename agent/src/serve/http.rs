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
/// Also how long an idle connection is kept, so longer than the usual scrape intervals.
const HEAD_WITHIN: Duration = Duration::from_secs(90);
/// For a TLS handshake, and for a body.
const SEND_WITHIN: Duration = Duration::from_secs(10);
/// How long a client may take nothing of its answer.
const MAX_STALL: Duration = Duration::from_secs(30);
const FINISH_WITHIN: Duration = Duration::from_secs(2);

/// The other end of a connection.
pub(crate) struct Peer {
    pub(crate) name: String,
    is_favoured: AtomicBool,
}

impl Peer {
    /// Its connection is then the last to be closed for another's.
    pub(crate) fn favour(&self) {
        self.is_favoured.store(true, Ordering::Relaxed);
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
                // The oldest makes room, so that idle or slow clients cannot lock a probe out.
                open.retain(|(_, task)| !task.is_finished());
                if open.len() == MAX_CONNECTIONS {
                    let oldest = open.iter().position(|(peer, _)| !peer.is_favoured.load(Ordering::Relaxed));
                    open.remove(oldest.unwrap_or(0)).inspect(|(_, task)| task.abort());
                }
                let peer = Arc::new(Peer { name, is_favoured: AtomicBool::new(false) });
                let conversation =
                    converse(connection, tls.clone(), peer.clone(), routes.clone(), stop.clone());
                open.push_back((peer, tokio::spawn(conversation)));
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

async fn converse(
    connection: Box<dyn Connection>,
    tls: Option<TlsAcceptor>,
    peer: Arc<Peer>,
    routes: Router,
    stop: CancellationToken,
) {
    let mut connection = TimeoutWriter::new(connection);
    connection.set_timeout(Some(MAX_STALL));
    let mut connection: Box<dyn Connection> = Box::new(Box::pin(connection));
    if let Some(tls) = tls {
        match stop.run_until_cancelled(timeout(SEND_WITHIN, tls.accept(connection))).await {
            Some(Ok(Ok(secured))) => connection = Box::new(secured),
            _ => return debug!("no TLS handshake with {}", peer.name),
        }
    }
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        routes.call(request)
    });
    let mut conversation = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_WITHIN)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(connection), service)
    );
    if stop.run_until_cancelled(conversation.as_mut()).await.is_none() {
        conversation.as_mut().graceful_shutdown();
        let _ = timeout(FINISH_WITHIN, conversation).await;
    }
}

pub(crate) async fn until(stop: CancellationToken, work: impl Future<Output = ()>) {
    stop.run_until_cancelled(work).await;
}

/// For routes that take no body. One that lay unread would hide that its client has hung up.
pub(crate) async fn discard_body(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    match timeout(SEND_WITHIN, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(_)) => next.run(Request::from_parts(head, Body::empty())).await,
        Ok(Err(_)) => (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large; send none\n").into_response(),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "the body did not come in time; send none\n").into_response(),
    }
}

pub(crate) fn internal_error(task: &str, error: &io::Error) -> Response {
    warn!("cannot {task}: {error}");
    (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot {task}: {error}\n")).into_response()
}
