//! `plimsoll webhook`

use std::{net::SocketAddr, path::PathBuf};

use super::{Exit, cluster::object_name, flags::one_of, logging};
use crate::{
    config::{self, LogFormat, LogLevel},
    daemon,
    webhook::{self, FpgaMode, Options, Tls},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to serve /mutate, the probes and the metrics, with TLS; :PORT is every address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = config::address)]
    listen: SocketAddr,
    /// Also serve /metrics, /healthz and /readyz here, without TLS
    #[arg(long, value_name = "ADDR", value_parser = config::address)]
    metrics_listen: Option<SocketAddr>,
    /// The certificate (PEM). It is reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key", required_unless_present = "self_signed")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Instead, make a certificate for this DNS name, and add it to --configuration
    #[arg(long, value_name = "NAME", value_parser = object_name, requires = "configuration", conflicts_with = "tls_cert")]
    self_signed: Option<String>,
    /// The MutatingWebhookConfiguration that calls this webhook
    #[arg(long, value_name = "NAME", value_parser = object_name, requires = "self_signed", conflicts_with = "tls_cert")]
    configuration: Option<String>,
    /// For functions that name no mode: whether cards already have them, or get them as a pod starts
    #[arg(long, value_name = "MODE", default_value = "preprogrammed", value_parser = one_of::<FpgaMode>())]
    fpga_mode: FpgaMode,
    /// Credentials for the cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How to write logs, which go to stderr
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = one_of::<LogFormat>())]
    log_format: LogFormat,
    /// How much to log
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = one_of::<LogLevel>())]
    log_level: LogLevel,
}

pub(super) fn main(args: Args) -> anyhow::Result<Exit> {
    logging::start(args.log_format, args.log_level)?;
    let tls = match (args.tls_cert.zip(args.tls_key), args.self_signed.zip(args.configuration)) {
        (Some((cert, key)), _) => Tls::Files { cert, key },
        (_, Some((name, configuration))) => Tls::SelfSigned { name, configuration },
        _ => anyhow::bail!("give --tls-cert and --tls-key"),
    };
    let Args { listen, metrics_listen, fpga_mode: mode, kubeconfig, .. } = args;
    daemon::block_on(webhook::run(Options { listen, metrics_listen, tls, mode, kubeconfig }))
        .map(|()| Exit::Well)
}
