//! Accepting connections, and serving one until it closes or a shutdown ends it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::socket::Socket;
use super::{Lifecycle, Phase};
use crate::config::Config;

/// The system lowers this to what it allows. The usual 128 would turn away a burst of agents.
const BACKLOG: i32 = 16_384;
/// Room for a large JWT, and for the cookies that a browser shares among all ports of `localhost`.
const LONGEST_HEAD: usize = 64 << 10;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);
/// How long a shutdown waits for a request that may be on its way on a connection in use.
const GRACE_IF_USED: Duration = Duration::from_millis(50);
/// The same on a new connection, whose client is certain to send one.
const GRACE_IF_NEW: Duration = Duration::from_secs(2);

pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Windows this option would let two programs share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

/// The next connection. Accepting fails while descriptors are short, and that passes.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    let mut has_warned = false;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%error, "cannot accept connections for now");
                }
                sleep(AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

/// The settings of one connection. It may outlive many reloads, so it keeps no whole configuration.
pub struct Terms {
    header_timeout: Duration,
    write_timeout: Duration,
    tls: Option<TlsAcceptor>,
}

impl Terms {
    pub fn of(config: &Config) -> Self {
        let tls = config.tls.clone().map(TlsAcceptor::from);
        Self {
            header_timeout: config.header_timeout,
            write_timeout: config.client_write_timeout,
            tls,
        }
    }
}

/// Answers the requests on `stream` with `respond`.
pub async fn serve<F, B>(
    stream: TcpStream,
    terms: Terms,
    life: &Lifecycle,
    respond: impl Fn(Request<Incoming>) -> F,
) where
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Unpin + 'static,
{
    let _already_reset = stream.set_nodelay(true);
    let socket = Socket::new(stream, terms.write_timeout);
    let Some(tls) = terms.tls else {
        return serve_http(socket, terms.header_timeout, life, respond).await;
    };
    // Boxed, or every plain connection would be as large as one with TLS.
    Box::pin(async move {
        let handshake = timeout(terms.header_timeout, tls.accept(socket));
        let shutdown = life.reached(Phase::Draining).then(|()| sleep(GRACE_IF_NEW));
        tokio::select! {
            secured = handshake => match secured {
                Ok(Ok(secure)) => serve_http(secure, terms.header_timeout, life, respond).await,
                Ok(Err(error)) => tracing::debug!(%error, "a client's TLS handshake failed"),
                Err(_silent) => {}
            },
            () = shutdown => {}
        }
    })
    .await;
}

async fn serve_http<F, B>(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    header_timeout: Duration,
    life: &Lifecycle,
    respond: impl Fn(Request<Incoming>) -> F,
) where
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Unpin + 'static,
{
    let is_new = AtomicBool::new(true);
    let service = service_fn(|request| {
        is_new.store(false, Ordering::Relaxed);
        respond(request).map(|mut response| {
            if life.has_reached(Phase::Draining) {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(header_timeout)
        .max_buf_size(LONGEST_HEAD)
        .serve_connection(TokioIo::new(socket), service);

    if ends_before(Phase::Draining, life, &mut connection).await {
        return;
    }
    // A shutdown has begun. Closing at once would reset a request that is just being sent.
    let grace = if is_new.load(Ordering::Relaxed) {
        GRACE_IF_NEW
    } else {
        GRACE_IF_USED
    };
    if timeout(grace, &mut connection).await.is_err() {
        Pin::new(&mut connection).graceful_shutdown();
        if !ends_before(Phase::Overdue, life, &mut connection).await {
            // Once the shutdown is overdue, the turn ends itself and writes its error.
            let _nobody_to_tell = connection.await;
        }
    }
}

/// Polls `connection` until it ends or `phase` comes. Returns whether the connection ended. This
/// future is polled for every chunk, and waiting for the phase takes a lock that all threads share.
/// So that wait is polled once to register it, and again only after a shutdown has begun.
async fn ends_before(
    phase: Phase,
    life: &Lifecycle,
    connection: &mut (impl Future + Unpin),
) -> bool {
    let (mut reached, mut is_waiting) =
        (pin!(tokio::task::unconstrained(life.reached(phase))), false);
    poll_fn(|cx| {
        if Pin::new(&mut *connection).poll(cx).is_ready() {
            return Poll::Ready(true);
        }
        if std::mem::replace(&mut is_waiting, true) && !life.has_reached(Phase::Draining) {
            return Poll::Pending;
        }
        reached.as_mut().poll(cx).map(|()| false)
    })
    .await
}
