//! One open connection to a provider, in either version of HTTP.
//!
//! hyper splits an HTTP/1.1 connection in two: a future that reads and writes the socket, and
//! channels through which that future hands over the answer's head and each piece of its body.
//! [`Http1`] keeps the future, and polls it whenever its owner waits for one of the channels. The
//! [parent module](super) says why, and at what cost.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::Either;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Response, Uri};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::connect::Socket;
use super::pool::Pool;
use super::socket::JoiningSocket;
use super::{Body, Error, Payload};

/// hyper's read buffer never shrinks, so this is what an idle stream may keep. The size also caps
/// an answer's headers.
const READ_BUFFER: usize = 16 << 10;
const STREAMS_A_CONNECTION: usize = 100;
const STREAM_WINDOW: u32 = 256 << 10;
/// A shared connection that has died in silence would otherwise stall every request that joins it.
const PING_AFTER: Duration = Duration::from_secs(60);

/// An open connection. A request takes it, and the body of the answer then owns it.
pub enum Link {
    Http1(Box<Http1>),
    Http2(Http2),
}

/// Why a request got no answer. This holds the request if none of it was written.
type SendError = TrySendError<Request<Payload>>;

impl Link {
    /// Hands `request` to hyper at once, so that the future need not hold it.
    pub fn send(
        mut self,
        request: Request<Payload>,
    ) -> impl Future<Output = Result<Response<Body>, SendError>> {
        let answer = match &mut self {
            // The answer is polled with no waker, so nothing would wake the task if tokio's budget
            // held the answer back.
            Self::Http1(link) => Either::Left(tokio::task::unconstrained(link.send(request))),
            Self::Http2(link) => Either::Right(link.sender.try_send_request(request)),
        };
        async move {
            let mut answer = pin!(answer);
            let response = poll_fn(|cx| self.drive(cx, |cx| answer.as_mut().poll(cx))).await?;
            Ok(Body::wrap(response, self))
        }
    }

    /// Polls `output`, which waits for this connection.
    pub fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut output: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        match self {
            Self::Http1(link) => link.drive(cx, output),
            Self::Http2(_) => output(cx),
        }
    }
}

/// An HTTP/1.1 connection, which moves only while its owner polls it.
pub struct Http1 {
    sender: http1::SendRequest<Payload>,
    /// Dropped when it ends, which is what tells the request or the body.
    connection: Option<http1::Connection<TokioIo<JoiningSocket<Socket>>, Payload>>,
    is_asking: Arc<AtomicBool>,
    flow: Flow,
    pub origin: Uri,
    host: HeaderValue,
    /// The proxy at its other end, if that is to forward plain requests.
    proxy: Option<Intercept>,
    pool: Weak<Pool>,
}

/// What the connection has handed over since it last had to wait.
/// This predicts which poll in [`Http1::drive`] will find the next piece.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    /// The last poll had to wait, so the channel is empty.
    Nothing,
    /// One piece, which is usually all that there is.
    Single,
    /// A burst, of which hyper probably has more in its buffer.
    Several,
}

impl Http1 {
    pub async fn open(
        socket: Socket,
        uri: &Uri,
        proxy: Option<Intercept>,
        pool: &Arc<Pool>,
    ) -> Result<Box<Self>, Error> {
        let host =
            HeaderValue::from_str(uri.authority().map_or("", |authority| authority.as_str()));
        let host = host.map_err(|error| Error::Connect(error.to_string()))?;
        let is_asking = Arc::new(AtomicBool::new(false));
        let socket = TokioIo::new(JoiningSocket::new(socket, is_asking.clone()));
        let (sender, connection) = http1::Builder::new()
            .read_buf_exact_size(Some(READ_BUFFER))
            .handshake(socket)
            .await?;
        Ok(Box::new(Self {
            sender,
            connection: Some(connection),
            is_asking,
            flow: Flow::Single,
            origin: uri.clone(),
            host,
            proxy,
            pool: Arc::downgrade(pool),
        }))
    }

    fn send(
        &mut self,
        mut request: Request<Payload>,
    ) -> impl Future<Output = Result<Response<Incoming>, SendError>> + use<> {
        request.headers_mut().insert(HOST, self.host.clone());
        // A server takes `POST /v1/x`, and a forwarding proxy takes `POST http://host/v1/x`.
        if self.proxy.is_none() {
            *request.uri_mut() = request
                .uri()
                .path_and_query()
                .cloned()
                .map(Uri::from)
                .unwrap_or_default();
        } else if let Some(credentials) = self.proxy.as_ref().and_then(Intercept::basic_auth) {
            request
                .headers_mut()
                .insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        self.is_asking.store(true, Ordering::Relaxed);
        self.flow = Flow::Single;
        self.sender.try_send_request(request)
    }

    /// Moves the connection and polls `output`, which only the connection can make ready.
    ///
    /// hyper wakes both ends of its channels for every chunk. Here both ends are this task, so the
    /// task's waker is handed over only when there is probably nothing more to do, and then only to
    /// the connection.
    fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut output: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let quiet = &mut Context::from_waker(Waker::noop());
        // First take what is in the channel already.
        let mut polled = if self.flow == Flow::Nothing {
            Poll::Pending
        } else {
            output(quiet)
        };
        // Then let the connection hand over what it has probably read, with no wake-up.
        if polled.is_pending() && self.flow != Flow::Single {
            self.advance(quiet);
            polled = output(quiet);
        }
        // Last, poll with the real waker, so that the socket wakes this task when more comes.
        if polled.is_pending() {
            self.advance(cx);
            polled = output(quiet);
        }
        self.flow = match self.flow {
            _ if polled.is_pending() => Flow::Nothing,
            Flow::Nothing => Flow::Single,
            _ => Flow::Several,
        };
        polled
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        if self
            .connection
            .as_mut()
            .is_some_and(|connection| Pin::new(connection).poll(cx).is_ready())
        {
            self.connection = None;
        }
    }

    /// Returns the connection to its pool after a whole answer. If the provider closes it there,
    /// the next request comes back unsent.
    pub fn release(mut self: Box<Self>) {
        if !self.sender.is_ready() {
            self.advance(&mut Context::from_waker(Waker::noop()));
        }
        if let Some(pool) = self
            .pool
            .upgrade()
            .filter(|_| self.connection.is_some() && self.sender.is_ready())
        {
            pool.put(self);
        }
    }
}

/// A share in an HTTP/2 connection. Each request holds one until its body is dropped.
#[derive(Clone)]
pub struct Http2 {
    sender: http2::SendRequest<Payload>,
    /// The most streams that the server allows. The shares in it count the streams.
    capacity: Arc<AtomicUsize>,
}

impl Http2 {
    pub async fn open(socket: Socket) -> Result<Self, Error> {
        let (sender, mut connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .initial_stream_window_size(STREAM_WINDOW)
            // Room for every stream's window, so that clients who stop reading hold up nobody else.
            .initial_connection_window_size(STREAM_WINDOW * STREAMS_A_CONNECTION as u32)
            .handshake(TokioIo::new(socket))
            .await?;
        let capacity = Arc::new(AtomicUsize::new(STREAMS_A_CONNECTION));
        // The connection's task holds a weak reference, so that it is not counted as a stream.
        let stated = Arc::downgrade(&capacity);
        tokio::spawn(poll_fn(move |cx| {
            let ended = Pin::new(&mut connection).poll(cx);
            if let Some(capacity) = stated.upgrade().filter(|_| ended.is_pending()) {
                capacity.store(
                    connection
                        .current_max_send_streams()
                        .min(STREAMS_A_CONNECTION),
                    Ordering::Relaxed,
                );
            }
            ended
        }));
        Ok(Self { sender, capacity })
    }

    /// The requests under way on this connection: every share but the pool's own.
    pub fn streams(&self) -> usize {
        Arc::strong_count(&self.capacity) - 1
    }

    pub fn has_room(&self) -> bool {
        self.streams() < self.capacity.load(Ordering::Relaxed)
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }
}
