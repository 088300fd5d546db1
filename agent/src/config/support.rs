//! Where the agent serves reports.

use std::{fmt, net::SocketAddr, path::PathBuf};

use super::{
    Settings,
    value::{self, AnyPath, Format},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SupportAddress {
    Loopback(SocketAddr),
    Unix(PathBuf),
    /// With TLS, and for callers that the API server vouches for.
    Network(SocketAddr),
}

impl fmt::Display for SupportAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loopback(address) | Self::Network(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// Addresses with commas between them. A path may have commas too, so it takes the rest.
pub(super) struct SupportAddresses;

impl Format for SupportAddresses {
    type Value = Vec<SupportAddress>;

    fn parse(mut text: &str) -> Result<Vec<SupportAddress>, String> {
        let mut addresses = Vec::new();
        while !text.is_empty() {
            if let Some(socket) = text.strip_prefix("unix:") {
                addresses.push(SupportAddress::Unix(AnyPath::parse(socket)?));
                break;
            }
            let (first, rest) = text.split_once(',').unwrap_or((text, ""));
            addresses.push(match value::address(first.trim()) {
                Ok(address) if address.ip().is_loopback() => SupportAddress::Loopback(address),
                Ok(address) => SupportAddress::Network(address),
                Err(_) => {
                    return Err(format!(
                        "{} is not an address; write 127.0.0.1:PORT or unix:PATH",
                        value::quoted(first)
                    ));
                }
            });
            text = rest.trim_start();
        }
        Ok(addresses)
    }

    fn show(addresses: &Vec<SupportAddress>) -> String {
        addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
    }
}

impl Settings {
    /// Where the commands on this machine find the agent.
    pub(crate) fn local_support_address(&self) -> Option<SupportAddress> {
        let chosen =
            self.support_listen.iter().find(|address| !matches!(address, SupportAddress::Network(_)));
        chosen.cloned().or_else(|| Some(SupportAddress::Unix(self.state_dir.as_ref()?.join("support.sock"))))
    }

    pub(crate) fn support_addresses(&self) -> Vec<SupportAddress> {
        let added = self.local_support_address().filter(|local| !self.support_listen.contains(local));
        self.support_listen.iter().cloned().chain(added).collect()
    }

    pub(super) fn support_mistakes(&self) -> Vec<String> {
        let open = self.support_listen.iter().find(|address| matches!(address, SupportAddress::Network(_)));
        let needs = [
            (self.tls.cert.is_some() && self.tls.key.is_some(), "TLS; give --tls-cert and --tls-key"),
            (self.node_name.is_some(), "a cluster to check its callers; give --node-name"),
        ];
        let unmet = needs.into_iter().filter(|(is_met, _)| !is_met);
        let mistake = |(_, what): (bool, &str)| {
            Some(format!(
                "supportListen: {} is open to the network, so it needs {what}, or use a loopback address",
                open?
            ))
        };
        unmet.filter_map(mistake).collect()
    }
}
