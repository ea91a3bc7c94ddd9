//! TLS with the system's roots.

use std::path::PathBuf;
use std::sync::Arc;

use hyper::Uri;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Error;
use super::connect::Socket;
use super::trust::Trust;

pub struct Tls {
    extra_roots: Vec<PathBuf>,
    /// Reading the roots takes longer than the rest of start-up, so it waits for the first
    /// handshake.
    config: OnceCell<ClientConfig>,
}

impl Tls {
    pub fn new(extra_roots: Vec<PathBuf>) -> Self {
        Self {
            extra_roots,
            config: OnceCell::new(),
        }
    }

    /// Shakes hands with the host of `uri`, offering the ALPN `protocols`.
    pub async fn secure(
        &self,
        socket: Socket,
        uri: &Uri,
        protocols: &[&[u8]],
    ) -> Result<TlsStream<Socket>, Error> {
        let mut config = self.config.get_or_try_init(|| self.load()).await?.clone();
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        let name = ServerName::try_from(
            uri.host()
                .unwrap_or_default()
                .trim_matches(['[', ']'])
                .to_owned(),
        )
        .map_err(|error| Error::Connect(error.to_string()))?;
        TlsConnector::from(Arc::new(config))
            .connect(name, socket)
            .await
            .map_err(
                |error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(why)) => {
                        Error::Certificate(why.to_string())
                    }
                    _ => Error::Handshake(error.to_string()),
                },
            )
    }

    async fn load(&self) -> Result<ClientConfig, Error> {
        let paths = self.extra_roots.clone();
        let loading = tokio::task::spawn_blocking(move || configure(&paths));
        loading
            .await
            .unwrap_or_else(|panic| Err(Error::Certificate(panic.to_string())))
    }
}

fn configure(extra_roots: &[PathBuf]) -> Result<ClientConfig, Error> {
    let provider = crate::config::cryptography();
    let trust = Arc::new(Trust::load(extra_roots, Arc::clone(&provider))?);
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| Error::Handshake(error.to_string()))?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(trust)
        .with_no_client_auth())
}
