//! The proxy's listener. Turns go through the relay; every other request passes through.
//!
//! All state of a request lives in one future, which the response's body owns. When the client
//! hangs up, hyper drops the body, and with it the connection to the provider.
//!
//! A request is accepted by `workers`, checked by `access` and classified by `endpoint`. Then
//! `turn`, `forward`, `models` or `posing` answers it, through a `writer`. They ask the upstreams
//! in the order of a `lineup`, which goes by their `health`.

mod access;
mod admission;
mod client_keys;
mod client_limits;
mod current;
mod endpoint;
mod faults;
mod forward;
mod headers;
mod health;
mod keys;
mod lifecycle;
mod lineup;
mod listener;
mod memory;
mod mention;
mod models;
mod offload;
mod posing;
mod purge;
mod read_body;
mod remembered;
mod session;
mod socket;
mod turn;
mod workers;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use current::Current;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
pub(crate) use lifecycle::{Lifecycle, Phase};
pub(crate) use listener::{Terms, accept, bind, serve};
pub(crate) use workers::{Thread, Workers};

use self::endpoint::Endpoint;
use self::health::Health;
use self::memory::{Memory, MemoryShare};
use self::writer::{ResponseBody, ResponseWriter};
use crate::audit::Audit;
use crate::basics::Api;
use crate::config::{Config, Route, SET_HEADER};
use crate::journal::TurnId;
use crate::record::End;
use crate::upstream::{self, Network};
use crate::wire::{Fault, protocol};

const SET: HeaderName = HeaderName::from_static(SET_HEADER);

/// What all threads of the proxy share, under one configuration.
#[derive(Clone)]
pub(crate) struct Proxy {
    config: Config,
    audit: Arc<Audit>,
    network: Arc<Network>,
    lifecycle: Arc<Lifecycle>,
    /// This proxy's entry in `Via`, which no other process has.
    via: HeaderValue,
    open_requests: Arc<AtomicUsize>,
    health: Health,
    memory: Arc<Memory>,
    mends: Arc<remembered::RememberedMends>,
}

/// One request, and all that it takes to answer it. The request counts as open until this is
/// dropped.
struct Exchange {
    proxy: Arc<Proxy>,
    client: upstream::Client,
    head: Parts,
    writer: ResponseWriter,
    share: MemoryShare,
}

impl Proxy {
    pub fn new(
        config: Config,
        audit: Arc<Audit>,
        network: Arc<Network>,
    ) -> anyhow::Result<Arc<Self>> {
        let via = HeaderValue::try_from(format!("1.1 corrigo-{:016x}", getrandom::u64()?))?;
        let (lifecycle, open_requests) = Default::default();
        let memory = Memory::new(config.memory_limit());
        let health = Health::new(&config.upstreams, &Health::default(), audit.metrics());
        Ok(Arc::new(Self {
            config,
            audit,
            network,
            lifecycle,
            via,
            open_requests,
            health,
            memory,
            mends: Default::default(),
        }))
    }

    /// This proxy under another configuration. The two share their connections and their limits.
    pub fn reconfigured(&self, config: Config) -> Arc<Self> {
        Arc::new(Self {
            health: Health::new(&config.upstreams, &self.health, self.audit.metrics()),
            config,

            // An upstream's name may now stand for another server.
            mends: Default::default(),
            ..self.clone()
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn lifecycle(&self) -> &Arc<Lifecycle> {
        &self.lifecycle
    }

    async fn respond(
        self: Arc<Self>,
        client: upstream::Client,
        request: Request<Incoming>,
    ) -> Response<ResponseBody> {
        let (head, body) = request.into_parts();
        let writer = ResponseWriter::default();
        // An allowed page may read errors too, so this is known before anything can fail.
        let origin = access::allowed_origin(&self.config, &head.headers).cloned();
        let endpoint = Endpoint::of(&head);
        let api = endpoint.api(&head.headers);
        let is_over_cap =
            self.open_requests.fetch_add(1, Ordering::Relaxed) >= self.config.max_open_requests;
        let lifecycle = Arc::clone(&self.lifecycle);
        let mut exchange = Exchange {
            share: self.memory.share(),
            proxy: self,
            client,
            head,
            writer: writer.clone(),
        };
        let answering = Box::pin(async move {
            if let Err(fault) = exchange.answer(endpoint, body, is_over_cap).await {
                exchange.writer.whole(own_error(api, &fault));
            }
        });
        let mut response = writer.respond(answering, api, lifecycle).await;
        headers::identify(response.headers_mut(), || {
            TurnId::new(jiff::Timestamp::now())
        });
        if let Some(origin) = origin {
            access::expose_to(origin, response.headers_mut());
        }
        response
    }
}

impl Exchange {
    /// Answers through the writer, or fails before any header has gone there.
    async fn answer(
        &mut self,
        endpoint: Endpoint,
        body: Incoming,
        is_over_cap: bool,
    ) -> Result<(), Fault> {
        let admitted = if is_over_cap {
            Err(self.overloaded())
        } else {
            access::admit(&self.proxy, &mut self.head)
        };
        let admitted =
            admitted.and_then(|()| admission::check_path(&self.proxy.config, endpoint, &self.head));
        if let Err(fault) = admitted.and_then(|()| self.share.open()) {
            read_body::discard(body);
            return Err(fault);
        }
        if access::is_preflight(&self.head) {
            self.writer.whole(access::preflight(&self.head.headers));
            return Ok(());
        }
        // The rarer answers are boxed, or every open stream would be as large as they are.
        match endpoint {
            Endpoint::Turn(api) => turn::play(self, api, body).await,
            Endpoint::CountTokens => Box::pin(forward::count_tokens(self, body)).await,
            Endpoint::Models => Box::pin(models::list(self, body)).await,
            Endpoint::Ollama(path) => Box::pin(posing::answer(self, path, body)).await,
            Endpoint::Other => Box::pin(forward::pass(self, body)).await,
        }
    }

    fn overloaded(&self) -> Fault {
        let most = self.proxy.config.max_open_requests;
        let cause = format_args!(
            "corrigo has {most} requests open already (see the setting max_open_requests)"
        );
        Fault {
            status: 503,
            ..Fault::new(End::Rejected, cause)
        }
    }

    fn route(&self, model: &str) -> Result<Route, Fault> {
        // Several lines of one header mean the same as one line with commas.
        let lines = self
            .head
            .headers
            .get_all(SET)
            .iter()
            .map(|line| String::from_utf8_lossy(line.as_bytes()));
        let set = lines.reduce(|all, line| format!("{all},{line}").into());
        let route = self.proxy.config.route(model, set.as_deref());
        route.map_err(|problems| Fault::rejection(400, "invalid_setting", problems.to_string()))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.proxy.open_requests.fetch_sub(1, Ordering::Relaxed);
    }
}

/// An error that corrigo found itself, as a client of `api` expects it.
fn own_error(api: Api, fault: &Fault) -> Response<Vec<u8>> {
    let mut response = json_response(fault.status, protocol(api).error_body(fault));
    advise(&mut response);
    response
}

/// Tells a client what to do about an error that no provider gave.
fn advise<B>(response: &mut Response<B>) {
    let advice: &[_] = match response.status() {
        // Closing frees a descriptor, and lets a load balancer choose another replica.
        StatusCode::SERVICE_UNAVAILABLE => &[(RETRY_AFTER, "1"), (CONNECTION, "close")],
        StatusCode::LOOP_DETECTED => &[(HeaderName::from_static("x-should-retry"), "false")],
        _ => return,
    };
    for (name, value) in advice {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
}

fn json_response(status: u16, body: String) -> Response<Vec<u8>> {
    typed_response(
        StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
        "application/json",
        body.into_bytes(),
    )
}

/// A response whose only header is its `Content-Type`.
pub(crate) fn typed_response<B>(
    status: StatusCode,
    media_type: &'static str,
    body: B,
) -> Response<B> {
    response(
        status,
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(media_type))]),
        body,
    )
}

fn response<B>(status: StatusCode, headers: HeaderMap, body: B) -> Response<B> {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}
