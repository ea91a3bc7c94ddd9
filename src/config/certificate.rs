//! The certificate of the two listeners.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Problem, Values};

/// Reads the files of `tls_cert` and `tls_key`, if those are set.
pub(super) fn read(values: &Values) -> Result<Option<Arc<ServerConfig>>, Problem> {
    match (&values.tls_cert, &values.tls_key) {
        (Some(chain), Some(key)) => server_config(chain, key)
            .map(Arc::new)
            .map(Some)
            .map_err(Problem::new),
        (None, None) => Ok(None),
        _ => {
            Err(Problem::new("only one of `tls_cert` and `tls_key` is set").help("TLS needs both"))
        }
    }
}

/// The parser's own errors may quote a line of the key, so none is passed on.
fn server_config(chain: &Path, key: &Path) -> Result<ServerConfig, String> {
    let read = |path: &Path| {
        let bytes = std::fs::read(path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok::<_, String>(
            bytes
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(&bytes)
                .to_vec(),
        )
    };
    let certificates = CertificateDer::pem_slice_iter(&read(chain)?)
        .collect::<Result<Vec<_>, _>>()
        .unwrap_or_default();
    if certificates.is_empty() {
        return Err(format!(
            "tls_cert: {} holds no certificate in PEM",
            chain.display()
        ));
    }
    let private = PrivateKeyDer::from_pem_slice(&read(key)?);
    let private =
        private.map_err(|_| format!("tls_key: {} holds no private key in PEM", key.display()))?;
    let builder =
        ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| {
        builder
            .with_no_client_auth()
            .with_single_cert(certificates, private)
    });
    config.map_err(|error| format!("`tls_cert` and `tls_key` cannot be used together: {error}"))
}

/// The algorithms of all TLS, towards clients and providers alike.
#[expect(
    deprecated,
    reason = "ring builds with a C compiler alone; it lacks only post-quantum key exchange"
)]
pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
