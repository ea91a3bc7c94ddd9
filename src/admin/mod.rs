//! The admin listener: probes, metrics, and the inspector with its [API](api).

mod access;
pub mod api;
mod overview;
mod page;
mod turn;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::audit::Audit;
use crate::config::{Config, Secret};
use crate::journal;

/// On every response. The page may load its own files and call its own API, and nothing else.
const SAFETY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer` a browser sends `Origin: null` with the page's own posts.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];
/// When this process began, by which the page knows that corrigo has restarted.
const STARTED: HeaderName = HeaderName::from_static("x-corrigo-started");
const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";

type Response = hyper::Response<Full<Bytes>>;

/// Answers the requests of the admin listener.
#[derive(Clone)]
pub struct Admin {
    audit: Arc<Audit>,
    /// The configuration of the proxy.
    pub config: Config,
    /// Where a client on this machine reaches the proxy.
    proxy_address: SocketAddr,
    token: Secret,
    started: HeaderValue,
    is_ready: Arc<AtomicBool>,
}

impl Admin {
    /// A listener's state. `/ready` succeeds from the start.
    pub fn new(
        audit: Arc<Audit>,
        config: Config,
        proxy_address: SocketAddr,
    ) -> std::io::Result<Arc<Self>> {
        let token = config.admin_token.clone().map_or_else(Secret::random, Ok)?;
        Ok(Arc::new(Self {
            audit,
            config,
            proxy_address,
            token,
            started: jiff::Timestamp::now().as_millisecond().into(),
            is_ready: Arc::new(true.into()),
        }))
    }

    /// This state under another configuration, with the same token.
    pub fn reconfigured(&self, config: Config) -> Arc<Self> {
        Arc::new(Self {
            config,
            ..self.clone()
        })
    }

    /// The inspector's URL, with its token, for a listener bound to `address`.
    pub fn url(&self, address: SocketAddr) -> String {
        format!(
            "{}://{address}/?token={}",
            self.config.scheme(),
            self.encoded_token()
        )
    }

    /// Makes `/ready` say that corrigo is draining.
    pub fn fail_readiness(&self) {
        self.is_ready.store(false, Ordering::Relaxed);
    }

    /// Answers one request. No route reads a body.
    pub async fn respond<B>(self: Arc<Self>, request: Request<B>) -> Response {
        let (head, _) = request.into_parts();
        let started = self.started.clone();
        let mut response = match head.uri.path() {
            "/ready" if !self.is_ready.load(Ordering::Relaxed) => {
                reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
            }
            "/live" | "/ready" => reply(StatusCode::OK, TEXT, "ok\n"),
            // Probes stay prompt while the journal is read.
            _ => tokio::task::spawn_blocking(move || self.route(&head))
                .await
                .unwrap_or_else(|panic| Err(Failure::internal(panic)))
                .unwrap_or_else(Failure::into_response),
        };
        response
            .headers_mut()
            .extend(SAFETY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.headers_mut().insert(STARTED, started);
        response
    }

    fn route(&self, head: &Parts) -> Result<Response, Failure> {
        let path = head.uri.path();
        if path == "/metrics" {
            return Ok(reply(
                StatusCode::OK,
                prometheus::TEXT_FORMAT,
                self.audit.scrape().map_err(Failure::internal)?,
            ));
        }
        let file = page::FILES.iter().find(|file| file.path == path);
        if file.is_none() && !path.starts_with("/api/") {
            return Err(Failure::not_found());
        }
        self.check_site(head)?;
        let access = self.check_token(head);
        let (mut response, cookie) = match (file, access) {
            (None, access) => {
                let cookie = access?;
                (reply(StatusCode::OK, JSON, self.call(head)?), cookie)
            }
            (Some(_), _) if !matches!(head.method, Method::GET | Method::HEAD) => {
                return Err(Failure::not_found());
            }
            // The page holds no data, so it is sent with the 401, and asks for the token.
            (Some(file), Err(Failure(status, _))) if path == "/" => {
                (reply(status, file.media_type, file.text), None)
            }
            (Some(file), access) => (
                reply(StatusCode::OK, file.media_type, file.text),
                access.unwrap_or_default(),
            ),
        };
        response
            .headers_mut()
            .extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
        Ok(response)
    }

    fn encoded_token(&self) -> String {
        const RESERVED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        utf8_percent_encode(self.token.expose(), RESERVED).to_string()
    }
}

/// A request that gets an error, as `{"error": "…"}`.
#[derive(Debug)]
struct Failure(StatusCode, String);

impl Failure {
    fn internal(error: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }

    fn not_found() -> Self {
        Self(
            StatusCode::NOT_FOUND,
            "this is corrigo's admin listener, and it has no such route".to_owned(),
        )
    }

    fn into_response(self) -> Response {
        reply(
            self.0,
            JSON,
            serde_json::json!({"error": self.1}).to_string(),
        )
    }
}

impl From<journal::Error> for Failure {
    fn from(error: journal::Error) -> Self {
        match error {
            journal::Error::Unknown(_) => Self(StatusCode::NOT_FOUND, error.to_string()),
            journal::Error::Ambiguous(..) => Self(StatusCode::BAD_REQUEST, error.to_string()),
            _ => Self::internal(error),
        }
    }
}

fn reply(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Response {
    crate::proxy::typed_response(status, media_type, Full::new(body.into()))
}

/// The value of `name` in the request's query, unless it is empty.
fn parameter(head: &Parts, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    pairs
        .find(|(key, value)| key == name && !value.is_empty())
        .map(|(_, value)| value.into_owned())
}
