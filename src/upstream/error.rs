//! Why a request failed, in words that say what to do. None of them holds a header, a path or a
//! query.

use std::time::Duration;

/// A request that got no answer, or only part of one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No connection could be made.
    #[error("cannot connect: {0}. Check that the server is running, and its URL")]
    Connect(String),
    /// No connection was made in time.
    #[error("no connection within {0:?}. Check the URL and the network, or raise connect_timeout")]
    ConnectTimeout(Duration),
    /// This process could open no socket, which is no fault of the server's.
    #[error("corrigo has no file descriptor left for a connection: raise its limit on open files")]
    Descriptors,
    /// The proxy of the environment did not help.
    #[error("cannot connect through the proxy: {0}. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY")]
    Proxy(String),
    /// The server's certificate was not accepted.
    #[error(
        "its certificate is not trusted: {0}. For a private authority, set SSL_CERT_FILE to its PEM file"
    )]
    Certificate(String),
    /// TLS failed for another reason.
    #[error(
        "the TLS handshake failed: {0}. If the server speaks plain HTTP, write its URL with http://"
    )]
    Handshake(String),
    /// The answer could not be parsed.
    #[error(
        "its answer is not usable HTTP: {0}. Check the port, and whether the URL needs https://"
    )]
    NotHttp(String),
    /// A pooled connection closed before the headers of the answer.
    #[error("it closed a connection that was in use again: {0}")]
    Stale(String),
    /// The connection or the body broke off.
    #[error("the connection broke: {0}")]
    Broken(String),
    /// The whole exchange took too long.
    #[error("no answer within {0:?}")]
    Timeout(Duration),
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        if error.is_parse() {
            Self::NotHttp(root_cause(&error))
        } else {
            Self::Broken(root_cause(&error))
        }
    }
}

/// The innermost error, which is the one that names the cause.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// Whether `error` comes from the process's or the system's limit on open files.
pub(super) fn lacks_descriptors(error: &(dyn std::error::Error + 'static)) -> bool {
    // WSAEMFILE on Windows; ENFILE and EMFILE elsewhere.
    let codes: &[i32] = if cfg!(windows) { &[10024] } else { &[23, 24] };
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error())
        .any(|code| codes.contains(&code))
}
