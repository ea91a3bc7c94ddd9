//! Requests out: an HTTP client that follows no redirect and is cheap for each chunk of a stream.
//!
//! An HTTP/1.1 connection has no task of its own. It is polled inside the [`Body`] that it carries, so a reader gets
//! every chunk that one read brought without a task switch, and dropping the body closes the connection.

mod body;
mod chunks;
mod connect;
mod error;
mod gzip;
mod link;
mod pool;
mod socket;
mod tls;

use std::sync::Arc;
use std::time::Duration;

pub use body::Body;
use bytes::Bytes;
pub use connect::Network;
pub use error::Error;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, HeaderValue};
use hyper::{Request, Response};
pub(crate) use socket::write_gathered;

use self::link::Failure;
use self::pool::Pool;

/// The body of a request: in memory, or a client's that is still arriving.
pub type Payload = Either<Full<Bytes>, Incoming>;

/// A body that is in memory.
pub fn payload(bytes: impl Into<Bytes>) -> Payload {
    Either::Left(Full::new(bytes.into()))
}

/// A client with its own pool of connections, which belong to the runtime that it is used on.
#[derive(Clone)]
pub struct Client {
    network: Arc<Network>,
    pool: Arc<Pool>,
}

impl Client {
    /// A client that has no connection yet.
    pub fn new(network: Arc<Network>) -> Self {
        Self { network, pool: Arc::default() }
    }

    /// Sends `request`, whose URI is absolute, and waits for the headers of the answer. Only connecting is timed.
    pub async fn send(&self, mut request: Request<Payload>, connect: Duration) -> Result<Response<Body>, Error> {
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let uri = request.uri().clone();
        while let Some(link) = self.pool.take(&uri) {
            match link.send(request).await {
                Ok(response) => return Ok(response),
                Err(Failure { unsent: Some(unsent), .. }) => request = *unsent,
                Err(Failure { error, .. }) if error.is_parse() || error.is_user() => return Err(error.into()),
                Err(Failure { error, .. }) => {
                    // Whatever closed this connection has probably closed its neighbours too.
                    self.pool.forget(&uri);
                    return Err(Error::Stale(error::root_cause(&error)));
                }
            }
            *request.uri_mut() = uri.clone();
        }
        // Boxed, or every open stream would carry the state of a handshake.
        let connecting = Box::pin(tokio::time::timeout(connect, self.network.connect(&uri, &self.pool)));
        let link = connecting.await.map_err(|_| Error::ConnectTimeout(connect))??;
        link.send(request).await.map_err(|failure| failure.error.into())
    }

    /// Like [`send`](Self::send), but sends `request` once more if it met a pooled connection that had closed.
    pub async fn send_whole(&self, request: Request<Bytes>, connect: Duration) -> Result<Response<Body>, Error> {
        match self.send(request.clone().map(payload), connect).await {
            Err(Error::Stale(_)) => self.send(request.map(payload), connect).await,
            result => result,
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
        tokio::time::timeout(timeout, exchange).await.map_err(|_| Error::Timeout(timeout))?
    }
}
