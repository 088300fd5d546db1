//! A listener's TLS certificate, reloaded when its files change.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{task::spawn_blocking, time::sleep};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::sources::excerpt::Excerpt;

const MAX_FILE_BYTES: usize = 1 << 20;
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Certificate {
    cert: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Certificate {
    pub(crate) fn load(cert: &Path, key: &Path) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self { current: RwLock::new(read_pair(cert, key)?), cert: cert.into(), key: key.into() }))
    }

    pub(crate) fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        acceptor(self.clone())
    }

    /// Reloads the files periodically. If they are invalid, as between the writes of the two, the old pair
    /// stays in use.
    pub(crate) async fn keep_fresh(self: Arc<Self>) {
        let mut last_error = None;
        loop {
            sleep(RELOAD_INTERVAL).await;
            let this = self.clone();
            let Ok(pair) = spawn_blocking(move || read_pair(&this.cert, &this.key)).await else { continue };
            let mut current = self.current.write().unwrap_or_else(PoisonError::into_inner);
            match &pair {
                Ok(pair) if pair.cert != current.cert => {
                    *current = pair.clone();
                    info!("reloaded the certificate");
                }
                Err(why) if last_error.as_ref() != Some(why) => warn!("kept the old certificate; {why}"),
                _ => {}
            }
            last_error = pair.err();
        }
    }
}

fn acceptor(certificate: Arc<dyn ResolvesServerCert>) -> Result<TlsAcceptor, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(Arc::new(provider()));
    let config = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(config.with_cert_resolver(certificate)).into())
}

/// An acceptor for a certificate that is only in memory.
pub(crate) fn fixed(
    cert: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
) -> Result<TlsAcceptor, rustls::Error> {
    acceptor(Arc::new(SingleCertAndKey::from(CertifiedKey::from_der(vec![cert], key, &provider())?)))
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but kube links it already")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn read_pair(cert: &Path, key: &Path) -> Result<Arc<CertifiedKey>, String> {
    let pem = read("tls.cert", cert)?;
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain =
        chain.ok_or_else(|| format!("tls.cert: {} has no certificate; give one in PEM", cert.display()))?;
    // The parser's own error can quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(read("tls.key", key)?.as_bytes()).map_err(|_| {
        format!("tls.key: {} has no private key; give one in PEM, with no passphrase", key.display())
    })?;
    CertifiedKey::from_der(chain, private, &provider()).map(Arc::new).map_err(|error| {
        format!(
            "tls.key: cannot use {} with {}: {error}; give that certificate's key",
            key.display(),
            cert.display()
        )
    })
}

fn read(setting: &str, path: &Path) -> Result<String, String> {
    match File::open(path).and_then(|file| Excerpt::head(file, MAX_FILE_BYTES)) {
        Ok(Excerpt { bytes, is_cut: false }) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        Ok(_) => {
            Err(format!("{setting}: {} is larger than the limit of {MAX_FILE_BYTES} bytes", path.display()))
        }
        Err(error) => Err(format!("{setting}: cannot read {}: {error}; check the path", path.display())),
    }
}
