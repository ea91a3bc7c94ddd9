//! Requests that are not turns, and pass through unchanged but for the name of a model.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use bytestring::ByteString;
use http_body_util::Either;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use tokio::time::timeout;

use super::endpoint::{COUNT_TOKENS, Endpoint};
use super::headers::{self, Outbound};
use super::health::{self, Lease, Tolerance};
use super::keys::Keys;
use super::lineup::{Lineup, Pick};
use super::mention::{self, Mention};
use super::offload::offload;
use super::writer::YieldBudget;
use super::{Exchange, Phase, client_limits, faults, json_response, read_body, session};
use crate::basics::Api;
use crate::config::{Config, Route, Upstream};
use crate::json::Raw;
use crate::record::End;
use crate::upstream::{Body, Error};
use crate::wire::{self, Fault};

/// A body up to this size is kept, so that it can be sent again after a stale connection.
const MOST_KEPT: u64 = 1 << 20;
/// A body over this size is searched for its model on a separate thread.
const LONG_BODY: usize = 256 << 10;

/// The segments of paths that reach what an upstream has stored. No other upstream has that.
const STORES: [&str; 11] = [
    "files",
    "uploads",
    "batches",
    "responses",
    "conversations",
    "vector_stores",
    "threads",
    "assistants",
    "containers",
    "fine_tuning",
    "videos",
];

/// A request that was read whole, and where it names models.
#[derive(Default)]
struct Whole {
    body: Bytes,
    in_body: Vec<Mention>,
    in_target: Vec<Mention>,
}

/// Passes the request to the upstreams of the model that it names, and an answer to the client. A
/// request that names none goes to the first upstream of all.
pub async fn pass(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    // Stored files belong to no model, and can be larger than any request that is read whole.
    let is_upload = exchange
        .head
        .uri
        .path()
        .split('/')
        .any(|segment| matches!(segment, "files" | "uploads"));
    let whole = if exchange.proxy.config.routes_by_model() && !is_upload {
        let body = read_body::decoded(exchange, body).await?;
        with_mentions(exchange, body).await
    } else if body
        .size_hint()
        .exact()
        .is_some_and(|length| length <= MOST_KEPT)
    {
        Whole {
            body: read_body::bytes(exchange, body).await?.into(),
            ..Whole::default()
        }
    } else {
        return pass_arriving(exchange, body).await;
    };
    let route = whole.route(&exchange.proxy.config)?;
    pass_whole(exchange, &whole, route.as_ref(), None).await
}

/// Has the model's upstream count, or estimates if that has no Messages API.
pub async fn count_tokens(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    let (route, body) = read_routed(exchange, body).await?;
    pass_routed(exchange, &route, Some(COUNT_TOKENS), body).await
}

/// Reads a JSON `body` whole, and returns it after the route of its model.
pub async fn read_routed(
    exchange: &mut Exchange,
    body: Incoming,
) -> Result<(Route, ByteString), Fault> {
    let body = read_body::decoded(exchange, body).await?;
    let with_model = |body: ByteString| (Raw::new(&body).get("model").text().into_owned(), body);
    let (model, body) = offload(body.len() > LONG_BODY, move || {
        read_body::text(body).map(with_model)
    })
    .await?;
    client_limits::check_body(&exchange.head, &body, Raw::NULL)?;
    let route = exchange.route(&model)?;
    Ok((route, body))
}

/// Passes a `body` that [`read_routed`] has read to the upstreams of its `route`.
pub async fn pass_routed(
    exchange: &Exchange,
    route: &Route,
    endpoint: Option<&str>,
    body: ByteString,
) -> Result<(), Fault> {
    let whole = Whole {
        in_body: mention::in_body("", body.as_bytes()),
        body: body.into_bytes(),
        ..Whole::default()
    };
    pass_whole(exchange, &whole, Some(route), endpoint).await
}

async fn with_mentions(exchange: &Exchange, body: Vec<u8>) -> Whole {
    let content_type = exchange
        .head
        .headers
        .get(CONTENT_TYPE)
        .map(|given| String::from_utf8_lossy(given.as_bytes()));
    let content_type = content_type.unwrap_or_default().into_owned();
    let in_target = mention::in_target(
        &exchange.head.uri.to_string(),
        exchange.head.method == Method::POST,
    );
    offload(body.len() > LONG_BODY, move || Whole {
        in_body: mention::in_body(&content_type, &body),
        body: body.into(),
        in_target,
    })
    .await
}

impl Whole {
    /// The route of the models in the body, or else in the target.
    fn route(&self, config: &Config) -> Result<Option<Route>, Fault> {
        let mentions = if self.in_body.is_empty() {
            &self.in_target
        } else {
            &self.in_body
        };
        let mut routes = mentions
            .iter()
            .filter_map(|mention| config.route(&mention.model, None).ok());
        let first_of = |route: &Route| {
            route
                .upstreams
                .first()
                .map(|upstream| Arc::clone(&upstream.name))
        };
        let route = routes.next();
        if routes.any(|other| first_of(&other) != route.as_ref().and_then(first_of)) {
            let message = "the request names models of different upstreams: send one request for each upstream";
            return Err(Fault::rejection(400, "mixed_upstreams", message));
        }
        Ok(route)
    }

    /// The request for `outbound`, in which each model has its name at that upstream.
    fn request(
        &self,
        exchange: &Exchange,
        outbound: &Outbound<'_>,
    ) -> Result<Request<Bytes>, Fault> {
        let renamed = |source: &[u8], mentions: &[Mention]| {
            let name_there = |mention: &Mention| {
                let route = exchange.proxy.config.route(&mention.model, None).ok()?;
                route
                    .upstreams
                    .iter()
                    .find(|upstream| upstream.name == outbound.upstream.name)?
                    .model
                    .clone()
            };
            let names: Vec<_> = mentions
                .iter()
                .filter_map(|mention| Some((mention, name_there(mention)?)))
                .collect();
            (!names.is_empty()).then(|| mention::renamed(source, &names))
        };
        let body =
            renamed(&self.body, &self.in_body).map_or_else(|| self.body.clone(), Bytes::from);
        let mut request = outbound.request(exchange, body)?;
        let target = renamed(exchange.head.uri.to_string().as_bytes(), &self.in_target);
        if let Some(target) = target.and_then(|target| Uri::try_from(target).ok()) {
            *request.uri_mut() = outbound.uri(&target)?;
        }
        // hyper states no length for an empty body, and some servers insist on one.
        if request.body().is_empty() && exchange.head.headers.contains_key(CONTENT_LENGTH) {
            request
                .headers_mut()
                .insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        Ok(request)
    }
}

/// The upstreams to ask, for a request whose model has `route`, and whether any but the first may
/// be.
fn lineup<'a>(
    exchange: &'a Exchange,
    route: Option<&'a Route>,
    model: &'a str,
) -> (Lineup<'a>, bool) {
    let (head, proxy) = (&exchange.head, &exchange.proxy);
    let has_segment = |names: &[&str]| {
        head.uri
            .path()
            .split('/')
            .any(|segment| names.contains(&segment))
    };
    let is_stored = has_segment(&STORES);
    let lineup = Lineup::new(
        &proxy.health,
        &route.unwrap_or(proxy.config.route_unnamed()).upstreams,
        model,
    );
    let session = || session::named(&head.headers).map(str::to_owned);
    match route {
        // These rank as the turn did that stored the response.
        _ if has_segment(&["responses", "conversations"]) => {
            (lineup.ranked(|| session().unwrap_or_default()), false)
        }
        Some(_) if !is_stored => (
            lineup.ranked(|| session().unwrap_or_else(|| fastrand::u64(..).to_string())),
            true,
        ),
        // With no model, only a question is safe elsewhere: an order such as `/api/pull` is for one
        // server.
        _ => (
            lineup,
            !is_stored && matches!(head.method, Method::GET | Method::HEAD),
        ),
    }
}

/// Asks one upstream after another until one answers with no 429 or 5xx, or none is left.
async fn pass_whole(
    exchange: &Exchange,
    whole: &Whole,
    route: Option<&Route>,
    endpoint: Option<&str>,
) -> Result<(), Fault> {
    let model = whole
        .in_body
        .iter()
        .chain(&whole.in_target)
        .next()
        .map_or("", |mention| &mention.model);
    let (mut lineup, may_move) = lineup(exchange, route, model);
    let loyalty = if may_move {
        Tolerance::Nothing
    } else {
        Tolerance::Resting
    };
    while let Some(Pick {
        upstream, lease, ..
    }) = lineup.next(|| loyalty)
    {
        if endpoint == Some(COUNT_TOKENS) && upstream.api.is_some_and(|api| api != Api::Messages) {
            let body = whole.body.clone();
            let estimate = move || {
                wire::messages::count_tokens(Raw::new(str::from_utf8(&body).unwrap_or_default()))
            };
            let count = offload(true, estimate).await;
            exchange.writer.whole(json_response(200, count));
            break;
        }
        let outbound = outbound(exchange, upstream, endpoint);
        let sending = exchange.client.send_whole(
            whole.request(exchange, &outbound)?,
            upstream.timeouts.connect,
        );
        let has_next = may_move && !lineup.waiting().is_empty();
        match pass_answer(exchange, &outbound, &lease, has_next, sending).await {
            Err(fault) if has_next && fault.is_transient() && fault.end != End::Shutdown => {}
            result => return result,
        }
    }
    Ok(())
}

/// A body that is still arriving can be sent only once.
async fn pass_arriving(exchange: &Exchange, body: Incoming) -> Result<(), Fault> {
    let Some(Pick {
        upstream, lease, ..
    }) = lineup(exchange, None, "").0.next(|| Tolerance::Resting)
    else {
        return Ok(());
    };
    let outbound = outbound(exchange, upstream, None);
    let sending = exchange.client.send(
        outbound.request(exchange, Either::Right(body))?,
        upstream.timeouts.connect,
    );
    pass_answer(exchange, &outbound, &lease, false, sending).await
}

fn outbound<'a>(
    exchange: &Exchange,
    upstream: &'a Upstream,
    endpoint: Option<&'a str>,
) -> Outbound<'a> {
    let api = Endpoint::of(&exchange.head).api(&exchange.head.headers);
    Outbound {
        upstream,
        is_first: upstream.entry == 0,
        api,
        is_bridged: false,
        endpoint,
    }
}

/// Passes the upstream's answer to the client as it arrives. After an error the client has had
/// nothing. If the request `has_next` upstream, a 429 or a 5xx is such an error too.
async fn pass_answer(
    exchange: &Exchange,
    outbound: &Outbound<'_>,
    lease: &Lease,
    has_next: bool,
    sending: impl Future<Output = Result<Response<Body>, Error>>,
) -> Result<(), Fault> {
    let upstream = outbound.upstream;
    let answer = within(exchange, upstream, upstream.timeouts.first_byte, sending).await;
    let (mut head, mut body) = answer
        .inspect_err(|fault| lease.failed(fault))?
        .into_parts();
    lease.answered();
    if let Some(fault) = faults::redirected(upstream, head.status, &head.headers) {
        return Err(fault);
    }
    headers::keep_for_client(&mut head.headers);
    let is_transient =
        head.status == StatusCode::TOO_MANY_REQUESTS || head.status.is_server_error();
    // An error may repeat a configured key, so it is read whole and the key is hidden.
    if (is_transient && has_next)
        || (head.status.as_u16() >= 400 && upstream.secrets().next().is_some())
    {
        let mut said = faults::read_error(body).await;
        let has_clients_key = outbound.has_clients_key(&exchange.head.headers);
        lease.rejected(
            head.status,
            health::retry_after(&head.headers),
            &said,
            has_clients_key,
        );
        if is_transient && has_next {
            return Err(Fault::new(End::Rejected, head.status));
        }
        Keys::of([upstream]).hide(&mut said);
        head.headers.remove(CONTENT_LENGTH);
        exchange
            .writer
            .whole(super::response(head.status, head.headers, said));
        return Ok(());
    }
    // A server that lists its models may still fail every turn, so only work counts for its health.
    let is_work = head.status.is_success() && exchange.head.method == Method::POST;
    exchange
        .writer
        .open(super::response(head.status, head.headers, ()));
    let (mut budget, mut max_wait) = (YieldBudget::default(), upstream.timeouts.first_byte);
    loop {
        match within(exchange, upstream, max_wait, body.chunk()).await {
            Ok(Some(chunk)) => {
                exchange.writer.write(&chunk);
                budget.charge_and_yield(chunk.len()).await;
                max_wait = upstream.timeouts.idle;
            }
            Ok(None) if is_work => break lease.completed(),
            Ok(None) => break,
            Err(fault) => {
                lease.failed(&fault);
                break exchange.writer.break_off();
            }
        }
    }
    Ok(())
}

/// The result of `step`, unless `max_wait` or a shutdown's deadline runs out first.
async fn within<T>(
    exchange: &Exchange,
    upstream: &Upstream,
    max_wait: Duration,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Fault> {
    let mut step = pin!(timeout(max_wait, step));
    poll_fn(|cx| {
        if exchange.proxy.lifecycle.has_reached(Phase::Overdue) {
            return Poll::Ready(Err(faults::shutdown()));
        }
        let result = step
            .as_mut()
            .poll(cx)
            .map(|timed| timed.unwrap_or(Err(Error::Timeout(max_wait))));
        result.map_err(|error| faults::failed(upstream, &error))
    })
    .await
}
