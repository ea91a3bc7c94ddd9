//! The mock provider. It plays the script of the ticket that a request names.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use corrigo::wire::protocol;
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use crate::prompt::ticket_in;
use crate::script::Script;
use crate::workload::{Fault, Feature, Link, MODEL, Pace};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Provider {
    pub address: SocketAddr,
    /// The certificate of the test authority, if the link has TLS.
    pub authority: Option<String>,
    tls: Option<TlsAcceptor>,
    tickets: Mutex<HashMap<u64, Arc<Ticket>>>,
    issued: AtomicU64,
}

/// One exchange, as the provider saw it.
pub struct Ticket {
    pub number: u64,
    pub script: Arc<Script>,
    pub request: OnceLock<Received>,
    /// When each paced frame was written.
    written: Mutex<Vec<Instant>>,
    /// A held stream ends when this is closed.
    pub hold: Semaphore,
}

pub struct Received {
    pub body: Bytes,
    pub version: Version,
    pub at: Instant,
}

impl Ticket {
    pub fn written(&self) -> MutexGuard<'_, Vec<Instant>> {
        lock(&self.written)
    }
}

impl Provider {
    /// Listens on a free loopback port for as long as the runtime lives.
    pub fn start(link: Link) -> Result<Arc<Self>> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4_096)?;
        let (authority, tls) = (link != Link::Plain)
            .then(|| certify(link))
            .transpose()?
            .unzip();
        let address = listener.local_addr()?;
        let provider = Arc::new(Self {
            address,
            authority,
            tls,
            tickets: Mutex::default(),
            issued: AtomicU64::new(0),
        });
        let serving = provider.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(socket));
            }
        });
        Ok(provider)
    }

    pub fn origin(&self) -> String {
        format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.address
        )
    }

    pub fn issue(&self, script: Arc<Script>) -> Arc<Ticket> {
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        let (request, written, hold) = (OnceLock::new(), Mutex::default(), Semaphore::new(0));
        let ticket = Arc::new(Ticket {
            number,
            script,
            request,
            written,
            hold,
        });
        lock(&self.tickets).insert(number, ticket.clone());
        ticket
    }

    pub fn retire(&self, ticket: &Ticket) {
        lock(&self.tickets).remove(&ticket.number);
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        let tls = self.tls.clone();
        let service = service_fn(move |request| self.clone().answer(request));
        // With one flat buffer, frames that are ready leave in one write, each as an HTTP chunk of
        // its own.
        let mut http1 = http1::Builder::new();
        http1.writev(false).max_buf_size(1 << 20);
        let Some(tls) = tls else {
            return Ok(http1
                .serve_connection(TokioIo::new(socket), service)
                .await?);
        };
        let socket = tls.accept(socket).await?;
        if socket.get_ref().1.alpn_protocol() == Some(b"h2") {
            return Ok(http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), service)
                .await?);
        }
        Ok(http1
            .serve_connection(TokioIo::new(socket), service)
            .await?)
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        if request.method() == Method::GET {
            // Gateways probe for health and models.
            return whole(
                200,
                format!(r#"{{"object":"list","data":[{{"id":"{MODEL}","object":"model"}}]}}"#)
                    .into(),
            );
        }
        let version = request.version();
        let is_from_corrigo = request.headers().contains_key("via");
        let body = request.into_body().collect().await?.to_bytes();
        let ticket = ticket_in(&body).and_then(|number| lock(&self.tickets).get(&number).cloned());
        let ticket = ticket.context("no such ticket")?;
        let checks_ids =
            is_from_corrigo && ticket.script.workload.feature == Some(Feature::MendedIds);
        if checks_ids && memchr::memmem::find(&body, b"\"call_").is_some() {
            let error =
                r#"{"message":"A tool call id must be a-z, A-Z, 0-9, with a length of 9."}"#;
            return whole(400, error.into());
        }
        ticket.request.get_or_init(|| Received {
            body,
            version,
            at: Instant::now(),
        });
        match (ticket.script.workload.fault, ticket.script.workload.pace) {
            (Some(Fault::Overloaded), _) => whole(
                503,
                r#"{"error":{"message":"busy","type":"overloaded"}}"#.into(),
            ),
            (_, Pace::Whole) => whole(200, ticket.script.frames[0].clone()),
            _ => Ok(Response::builder()
                .header(
                    "content-type",
                    protocol(ticket.script.workload.style.api())
                        .framing
                        .media_type(),
                )
                .body(play(ticket))?),
        }
    }
}

fn whole(status: u16, body: Bytes) -> Result<Response<Body>> {
    let body = Full::new(body)
        .map_err(|never| match never {})
        .boxed_unsync();
    Ok(Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(body)?)
}

fn play(ticket: Arc<Ticket>) -> Body {
    let began = tokio::time::Instant::now();
    let frames = stream::unfold((ticket, 0), move |(ticket, number)| async move {
        let Script {
            frames, workload, ..
        } = &*ticket.script;
        let frame = frames.get(number)?.clone();
        match workload.pace {
            Pace::Every(gap) => {
                tokio::time::sleep_until(began + gap * number as u32).await;
                ticket.written().push(Instant::now());
            }
            Pace::Held if number == workload.tokens + 1 => drop(ticket.hold.acquire().await),
            _ => {}
        }
        let dies = workload.fault == Some(Fault::Dies) && number + 5 == frames.len();
        Some((
            if dies {
                Err(io::Error::other("scripted"))
            } else {
                Ok(Frame::data(frame))
            },
            (ticket, number + 1),
        ))
    });
    StreamBody::new(frames).boxed_unsync()
}

/// A new authority's certificate, and an acceptor that it vouches for.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which a mock on loopback does not need"
)]
fn certify(link: Link) -> Result<(String, TlsAcceptor)> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(DnType::CommonName, "corrigo benchmark");
    let (authority, key) = (
        CertifiedIssuer::self_signed(params, KeyPair::generate()?)?,
        KeyPair::generate()?,
    );
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    let mut config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()?
    .with_no_client_auth()
    .with_single_cert(
        vec![certificate.into()],
        PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
    )?;
    if link == Link::Http2 {
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    }
    Ok((authority.pem(), Arc::new(config).into()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
