//! Whose certificates are trusted: the system's roots, and those that the environment adds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, OtherError, SignatureScheme};
use rustls_native_certs::load_certs_from_paths;
use rustls_platform_verifier::Verifier;

use super::error::{Error, lacks_descriptors};

/// The platform's verifier, which also takes a root as a server's own certificate, as OpenSSL does.
#[derive(Debug)]
pub struct Trust {
    platform: Verifier,
    roots: Vec<CertificateDer<'static>>,
}

impl Trust {
    /// Reads the system's roots and the files or folders in `extra`.
    pub fn load(extra: &[PathBuf], provider: Arc<CryptoProvider>) -> Result<Self, Error> {
        // The platform's verifier leaves the system's folders out once `SSL_CERT_FILE` is set.
        let system = openssl_probe::candidate_cert_dirs().map(Path::to_owned);
        let mut roots = Vec::new();
        for path in system.chain(extra.iter().cloned()) {
            let is_folder = path.is_dir();
            let found =
                load_certs_from_paths((!is_folder).then_some(&*path), is_folder.then_some(&*path));
            if found.errors.iter().any(|error| lacks_descriptors(error)) {
                return Err(Error::Descriptors);
            }
            if let Some(error) = found.errors.first().filter(|_| extra.contains(&path)) {
                tracing::warn!(%error, "cannot read all certificates in {}", path.display());
            }
            roots.extend(found.certs.into_iter().filter(is_anchor));
        }
        let platform = Verifier::new_with_extra_roots(roots.iter().cloned(), provider);
        Ok(Self {
            platform: platform.map_err(|error| Error::Certificate(error.to_string()))?,
            roots,
        })
    }
}

/// System bundles hold a few certificates that rustls cannot use, and one would fail them all.
fn is_anchor(certificate: &CertificateDer<'_>) -> bool {
    rustls::RootCertStore::empty()
        .add(certificate.clone())
        .is_ok()
}

/// `openssl req -x509` marks a self-signed certificate as an authority's, which webpki rejects from
/// a server. webpki has found the dates to be valid by then.
fn is_rejected_as_authority(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause)))
        if matches!(cause.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

/// Whether `certificate` names `server` only in its subject, as `-subj /CN=localhost` makes it.
fn has_only_common_name(certificate: &CertificateDer<'_>, server: &ServerName<'_>) -> bool {
    // The DER form of the identifier 2.5.4.3. A type, a length and the name follow it.
    const COMMON_NAME: &[u8] = b"\x06\x03\x55\x04\x03";
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else {
        return false;
    };
    let after_identifier =
        memchr::memmem::find(parsed.subject(), COMMON_NAME).map(|at| at + COMMON_NAME.len());
    let Some([_string_type, length, rest @ ..]) =
        after_identifier.map(|at| &parsed.subject()[at..])
    else {
        return false;
    };
    let is_server = |name: &[u8]| name.eq_ignore_ascii_case(server.to_str().as_bytes());
    parsed.valid_dns_names().next().is_none()
        && rest.get(..usize::from(*length)).is_some_and(is_server)
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self
            .platform
            .verify_server_cert(own, intermediates, server, ocsp, now)
        {
            Err(error)
                if is_rejected_as_authority(&error)
                    && self.roots.iter().any(|root| **root == **own) =>
            {
                if !has_only_common_name(own, server) {
                    rustls::client::verify_server_name(&own.try_into()?, server)?;
                }
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.platform
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.platform
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.platform.supported_verify_schemes()
    }
}
