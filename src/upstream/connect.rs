//! New connections: directly or through a proxy, plain or with TLS.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::http::uri::Scheme;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::Error;
use super::error::{lacks_descriptors, root_cause};
use super::link::{Http1, Http2, Link};
use super::pool::Pool;
use super::tls::Tls;
use crate::config::Config;

/// Keeps a NAT from forgetting a connection while a model thinks in silence.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Socket = Box<dyn Duplex>;
type ProxyFor = dyn Fn(&Uri) -> Option<Intercept> + Send + Sync;

/// How hosts are reached and whom to trust. Any number of clients can share it.
pub struct Network {
    proxy_for: Box<ProxyFor>,
    tls: Tls,
    tcp: HttpConnector,
}

/// No proxy, and the system's roots.
impl Default for Network {
    fn default() -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        Self {
            proxy_for: Box::new(|_| None),
            tls: Tls::new(Vec::new()),
            tcp,
        }
    }
}

impl Network {
    /// With the proxies and the further roots that `config` found in the environment.
    pub fn of(config: &Config) -> Self {
        let (tls, config) = (Tls::new(config.extra_roots.clone()), config.clone());
        Self {
            proxy_for: Box::new(move |uri| config.proxy_for(uri)),
            tls,
            ..Self::default()
        }
    }

    pub(super) async fn connect(&self, uri: &Uri, pool: &Arc<Pool>) -> Result<Link, Error> {
        let proxy = (self.proxy_for)(uri);
        let socket = match &proxy {
            Some(proxy) => self
                .through(proxy, uri)
                .await
                .map_err(|error| match error {
                    Error::Connect(cause) => Error::Proxy(cause),
                    Error::Descriptors | Error::Proxy(_) => error,
                    other => Error::Proxy(other.to_string()),
                })?,
            None => self.dial(uri).await?,
        };
        if !is_secure(uri) {
            return Ok(Link::Http1(Http1::open(socket, uri, proxy, pool).await?));
        }
        let stream = self.tls.secure(socket, uri, &[b"h2", b"http/1.1"]).await?;
        // The server chose HTTP/1.1 in the handshake, or chose nothing.
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Ok(Link::Http1(
                Http1::open(Box::new(stream), uri, None, pool).await?,
            ));
        }
        let shared = Http2::open(Box::new(stream)).await?;
        pool.share(uri, shared.clone());
        Ok(Link::Http2(shared))
    }

    async fn dial(&self, uri: &Uri) -> Result<Socket, Error> {
        let stream = self.tcp.clone().call(uri.clone()).await.map_err(|error| {
            // A resolver that cannot open its files says only that the name is unknown.
            let another_socket =
                socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
            if lacks_descriptors(&error)
                || another_socket.is_err_and(|error| lacks_descriptors(&error))
            {
                Error::Descriptors
            } else {
                Error::Connect(root_cause(&error))
            }
        })?;
        Ok(Box::new(stream.into_inner()))
    }

    /// A socket to `proxy`; for TLS, one that it has joined to the host of `uri`.
    async fn through(&self, proxy: &Intercept, uri: &Uri) -> Result<Socket, Error> {
        let socket = match proxy.uri().scheme_str() {
            Some("http") => self.dial(proxy.uri()).await?,
            Some("https") => {
                let securing = self
                    .tls
                    .secure(self.dial(proxy.uri()).await?, proxy.uri(), &[]);
                Box::new(securing.await?)
            }
            _ => {
                return Err(Error::Proxy(
                    "only http:// and https:// proxies are supported".to_owned(),
                ));
            }
        };
        if !is_secure(uri) {
            return Ok(socket);
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), Dialled(Some(socket)));
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tunnel
            .call(uri.clone())
            .await
            .map_err(|error| Error::Proxy(root_cause(&error)))?
            .into_inner())
    }
}

/// Hands [`Tunnel`] a socket that is open already.
struct Dialled(Option<Socket>);

impl Service<Uri> for Dialled {
    type Response = TokioIo<Socket>;
    type Error = io::Error;
    type Future = std::future::Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        std::future::ready(
            self.0
                .take()
                .map(TokioIo::new)
                .ok_or(io::ErrorKind::NotConnected.into()),
        )
    }
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}
