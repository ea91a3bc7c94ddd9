//! The HTTP client that sends requests to providers.
//!
//! # The problem
//! A stream is thousands of small chunks, about one for each token. A usual client runs each
//! connection in a task of its own, and hands each chunk to the reader through a channel. Waking
//! the reader costs more than all that the relay does with a token. A usual client also follows a
//! redirect to any server, and would take the provider's key there.
//!
//! # An example
//! One read from the socket brings three HTTP chunks, each with one event:
//!
//! ```text
//! e\r\ndata: {"a":1}\n\r\n  e\r\ndata: {"a":2}\n\r\n  e\r\ndata: {"a":3}\n\r\n
//! ```
//!
//! With a task for the connection, the two tasks take turns three times, and the client gets three
//! writes. Here the turn's own task reads once, gets one piece, and writes once.
//!
//! # The decision
//! - An HTTP/1.1 connection has no task. The [`Body`] of an answer owns its connection and polls it
//!   (`link`). Dropping the body closes the connection, which cancels the request.
//! - The chunks of one read are joined before hyper sees them (`chunks`).
//! - A connection whose answer was read to its end waits in a pool for the next request (`pool`).
//! - A redirect is followed only within the same server ([`redirect`]).
//!
//! # The known cost
//! Nothing polls a connection while it is in the pool, so nothing sees the provider close it. The
//! next request finds out. If none of that request was written, it takes another connection.
//! Otherwise it fails with [`Error::Stale`], and the caller decides whether to send it again. An
//! HTTP/2 connection is shared by many turns, so it keeps its task and gets none of the saving.

mod body;
mod chunks;
mod connect;
mod error;
mod gzip;
mod link;
mod pool;
pub mod redirect;
mod socket;
mod tls;
mod trust;

use std::sync::Arc;
use std::time::Duration;

pub use body::Body;
use bytes::Bytes;
pub use connect::Network;
pub use error::Error;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, HeaderValue};
use hyper::{Request, Response, Uri};

use self::link::Link;
use self::pool::Pool;

const WAIT_FOR_DESCRIPTOR: Duration = Duration::from_millis(50);
const MOST_WAITS_FOR_DESCRIPTOR: u32 = 60;

/// The body of a request: in memory, or a client's that is still arriving.
pub type Payload = Either<Full<Bytes>, Incoming>;

/// A body that is in memory.
pub fn payload(bytes: impl Into<Bytes>) -> Payload {
    Either::Left(Full::new(bytes.into()))
}

/// A client with its own pool of connections, which belong to the runtime that it is used on.
#[derive(Clone, Default)]
pub struct Client {
    network: Arc<Network>,
    pool: Arc<Pool>,
}

impl Client {
    /// A client that has no connection yet.
    pub fn new(network: Arc<Network>) -> Self {
        Self {
            network,
            pool: Arc::default(),
        }
    }

    /// Sends `request`, whose URI is absolute, and waits for the headers of the answer. Only
    /// connecting is timed.
    pub async fn send(
        &self,
        mut request: Request<Payload>,
        connect: Duration,
    ) -> Result<Response<Body>, Error> {
        request
            .headers_mut()
            .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let uri = request.uri().clone();
        // A pooled connection may have closed unseen, so each is tried until one takes the request.
        while let Some(link) = self.pool.take(&uri) {
            let mut failure = match link.send(request).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            let Some(unsent) = failure.take_message() else {
                let error = failure.into_error();
                if error.is_parse() || error.is_user() {
                    return Err(error.into());
                }
                // Whatever closed this connection has probably closed its neighbours too.
                self.pool.forget(&uri);
                return Err(Error::Stale(error::root_cause(&error)));
            };
            request = unsent;
            // The connection that gave the request back had cut its URI down to the path.
            *request.uri_mut() = uri.clone();
        }
        // Boxed, or every open stream would carry the state of a handshake.
        let link = Box::pin(self.connect(&uri, connect)).await?;
        link.send(request)
            .await
            .map_err(|failure| failure.into_error().into())
    }

    /// Connects to the server of `uri`, and sends no request.
    pub async fn reach(&self, uri: &Uri, max_wait: Duration) -> Result<(), Error> {
        self.connect(uri, max_wait).await.map(drop)
    }

    /// A new connection. If clients have taken every descriptor, each request waits a different
    /// time for one, so that those which give up first free theirs for the rest.
    async fn connect(&self, uri: &Uri, max_wait: Duration) -> Result<Link, Error> {
        let mut waits = fastrand::u32(1..=MOST_WAITS_FOR_DESCRIPTOR);
        loop {
            match tokio::time::timeout(max_wait, self.network.connect(uri, &self.pool)).await {
                Ok(Err(Error::Descriptors)) if waits > 0 => waits -= 1,
                connected => return connected.unwrap_or(Err(Error::ConnectTimeout(max_wait))),
            }
            tokio::time::sleep(WAIT_FOR_DESCRIPTOR).await;
        }
    }

    /// Like [`send`](Self::send), but sends `request` once more if it met a pooled connection that
    /// had closed, and follows a [`redirect`] within the server.
    pub async fn send_whole(
        &self,
        mut request: Request<Bytes>,
        connect: Duration,
    ) -> Result<Response<Body>, Error> {
        let mut followed = 0;
        loop {
            let answer = match self.send(request.clone().map(payload), connect).await {
                Err(Error::Stale(_)) => self.send(request.clone().map(payload), connect).await,
                result => result,
            }?;
            match redirect::target(request.method(), request.uri(), &answer) {
                Some(target) if followed < redirect::MOST => {
                    (*request.uri_mut(), followed) = (target, followed + 1)
                }
                _ => return Ok(answer),
            }
        }
    }

    /// Sends `request` and reads the answer, or its first `limit` bytes, all within `timeout`.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        limit: usize,
        timeout: Duration,
    ) -> Result<Response<Bytes>, Error> {
        let exchange = async {
            let (head, mut body) = self.send_whole(request, timeout).await?.into_parts();
            Ok(Response::from_parts(head, body.collect(limit).await?))
        };
        within(timeout, exchange).await
    }

    /// A client with the proxies and certificates of `config`, and connections of its own.
    pub fn of(config: &crate::config::Config) -> Self {
        Self::new(Arc::new(Network::of(config)))
    }
}

/// The result of `step`, or [`Error::Timeout`] if it takes longer than `max_wait`.
pub async fn within<T>(
    max_wait: Duration,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let timed = tokio::time::timeout(max_wait, step).await;
    timed.unwrap_or(Err(Error::Timeout(max_wait)))
}
