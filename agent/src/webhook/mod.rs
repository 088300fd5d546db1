//! `plimsoll webhook`: rewrites the friendly names by which pods ask for FPGAs.

pub(crate) mod catalogue;
mod identity;
pub(crate) mod routes;
#[cfg(test)]
mod tests;
mod translate;
mod watch;

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, RwLock, atomic::AtomicBool},
};

use anyhow::Context;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    config::Mistakes,
    model::VERSION,
    node,
    serve::{http, listen, signals, tls::Certificate},
};
use catalogue::Catalogue;
pub(crate) use catalogue::FpgaMode;
use identity::SelfSignedCertificate;

pub(crate) enum Tls {
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
    /// A certificate for `name`, which it adds to the MutatingWebhookConfiguration.
    SelfSigned {
        name: String,
        configuration: String,
    },
}

pub(crate) struct Options {
    pub(crate) listen: SocketAddr,
    pub(crate) metrics_listen: Option<SocketAddr>,
    pub(crate) tls: Tls,
    pub(crate) mode: FpgaMode,
    pub(crate) kubeconfig: Option<PathBuf>,
}

struct Webhook {
    mode: FpgaMode,
    /// The lock is never held across an await.
    catalogue: RwLock<Catalogue>,
    /// Whether the certificate is in the webhook's caBundle. Always true for one from files.
    is_trusted: AtomicBool,
}

/// Runs the webhook until a signal stops it.
pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    let mut tasks = JoinSet::new();
    signals::handle(stop.clone(), || {}).context("cannot handle signals")?;
    let client = node::connect(options.kubeconfig.as_deref(), None).await;
    let client = client.map_err(|error| Mistakes::one(format!("kubeconfig: {error}; set --kubeconfig")))?;
    let is_trusted = matches!(options.tls, Tls::Files { .. }).into();
    let webhook = Arc::new(Webhook { mode: options.mode, catalogue: RwLock::default(), is_trusted });
    let acceptor = match options.tls {
        Tls::Files { cert, key } => {
            let certificate = Certificate::load(&cert, &key).map_err(Mistakes::one)?;
            tasks.spawn(http::until(stop.clone(), certificate.clone().keep_fresh()));
            certificate.acceptor()?
        }
        Tls::SelfSigned { name, configuration } => {
            let (identity, acceptor) =
                SelfSignedCertificate::new(&name).context("cannot make a certificate")?;
            tasks.spawn(http::until(
                stop.clone(),
                identity.keep_in_ca_bundle(client.clone(), configuration, webhook.clone()),
            ));
            acceptor
        }
    };
    info!("plimsoll {VERSION} started in {} mode", options.mode);
    let (reviews, plain) = routes::routers(webhook.clone());
    let listener = listen::tcp_for(options.listen, "--listen")?;
    info!("serving admission on https://{listener}/mutate");
    tasks.spawn(http::serve(listener, Some(acceptor), reviews, stop.clone()));
    if let Some(address) = options.metrics_listen {
        let listener = listen::tcp_for(address, "--metrics-listen")?;
        info!("serving metrics on http://{listener}/metrics");
        tasks.spawn(http::serve(listener, None, plain, stop.clone()));
    }
    for kind in [catalogue::MappingKind::Function, catalogue::MappingKind::Region] {
        tasks.spawn(http::until(stop.clone(), watch::follow(client.clone(), kind, webhook.clone())));
    }
    let first = tasks.join_next().await;
    anyhow::ensure!(
        stop.is_cancelled(),
        "a webhook task exited unexpectedly ({first:?}); please report this bug"
    );
    while tasks.join_next().await.is_some() {}
    Ok(())
}
