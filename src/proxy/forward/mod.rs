//! Requests that are not turns, and pass through unchanged but for the name of a model.

mod answer;
mod whole;

use bytestring::ByteString;
use http_body_util::Either;
use hyper::Method;
use hyper::body::{Body as _, Incoming};

use self::answer::pass_answer;
use self::whole::{Whole, with_mentions};
use super::endpoint::{COUNT_TOKENS, Endpoint};
use super::headers::Outbound;
use super::health::Tolerance;
use super::lineup::{Lineup, Pick};
use super::offload::offload;
use super::{Exchange, client_limits, json_response, mention, read_body, session};
use crate::basics::Api;
use crate::config::{Route, Upstream};
use crate::json::Raw;
use crate::record::End;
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
    client_limits::check_body(&exchange.head, Raw::new(&body).members())?;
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
        api,
        is_bridged: false,
        endpoint,
    }
}
