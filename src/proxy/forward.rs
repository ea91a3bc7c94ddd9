//! Requests that are not turns, and pass through unchanged but for an alias.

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
use hyper::{Method, Response};
use tokio::time::timeout;

use super::endpoint::{COUNT_TOKENS, Endpoint};
use super::headers::{self, Outbound};
use super::keys::Keys;
use super::mention::{self, Mention};
use super::offload::offload;
use super::writer::YieldBudget;
use super::{Exchange, Phase, faults, json_response, read_body};
use crate::basics::Api;
use crate::config::{Config, Route, Upstream};
use crate::json::Raw;
use crate::upstream::{Body, Error};
use crate::wire::{self, Fault};

/// A body up to this size is kept, so that it can be sent again after a stale connection.
const MOST_KEPT: u64 = 1 << 20;
/// A body over this size is searched for its model on a separate thread.
const LONG_BODY: usize = 256 << 10;

/// Passes the request to the first upstream of the model that it names, and the answer to the
/// client. A request that names none goes to the first upstream of all.
pub async fn pass(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    let is_routed = exchange.proxy.config.routes_by_model();
    // Stored files belong to no model, and can be larger than any request that is read whole.
    let is_upload = exchange.head.uri.path().split('/').any(|segment| matches!(segment, "files" | "uploads"));
    // `Left` is a body that was read whole, and `Right` is one that is still arriving.
    let (route, body) = if is_routed && !is_upload {
        let body = read_body::decoded(exchange, body).await?;
        let (route, body) = route_by_model(exchange, body).await?;
        (route, Either::Left(body))
    } else if body.size_hint().exact().is_some_and(|length| length <= MOST_KEPT) {
        (None, Either::Left(read_body::bytes(exchange, body).await?))
    } else {
        (None, Either::Right(body))
    };
    let upstreams = route.as_ref().map_or(&*exchange.proxy.config.upstreams, |route| &route.upstreams);
    let Some(upstream) = upstreams.first() else { return Ok(()) };
    let outbound = outbound(upstream, Endpoint::Other.api(&exchange.head.headers), None);
    let (client, connect) = (&exchange.client, upstream.timeouts.connect);
    match body {
        Either::Left(whole) => {
            let mut request = outbound.request(exchange, Bytes::from(whole))?;
            // hyper states no length for an empty body, and some servers insist on one.
            if request.body().is_empty() && exchange.head.headers.contains_key(CONTENT_LENGTH) {
                request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from(0));
            }
            pass_answer(exchange, upstream, client.send_whole(request, connect)).await
        }
        Either::Right(arriving) => {
            pass_answer(exchange, upstream, client.send(outbound.request(exchange, Either::Right(arriving))?, connect))
                .await
        }
    }
}

/// The route of the model in the body, or else in the target. Each alias there gives way to its
/// real name.
async fn route_by_model(exchange: &mut Exchange, body: Vec<u8>) -> Result<(Option<Route>, Vec<u8>), Fault> {
    let content_type = exchange.head.headers.get(CONTENT_TYPE).map(|given| String::from_utf8_lossy(given.as_bytes()));
    let (content_type, proxy) = (content_type.unwrap_or_default().into_owned(), Arc::clone(&exchange.proxy));
    let (of_body, body) = offload(body.len() > LONG_BODY, move || {
        let (route, renamed) = resolve(&proxy.config, &body, &mention::in_body(&content_type, &body))?;
        Ok::<_, Fault>((route, renamed.unwrap_or(body)))
    })
    .await?;
    let target = exchange.head.uri.to_string();
    let mentions = mention::in_target(&target, exchange.head.method == Method::POST);
    let (of_target, renamed) = resolve(&exchange.proxy.config, target.as_bytes(), &mentions)?;
    if let Some(renamed) = renamed.and_then(|target| target.try_into().ok()) {
        exchange.head.uri = renamed;
    }
    Ok((of_body.or(of_target), body))
}

/// The route of the models that `source` mentions, and `source` with real names if it has aliases.
fn resolve(config: &Config, source: &[u8], mentions: &[Mention]) -> Result<(Option<Route>, Option<Vec<u8>>), Fault> {
    let routed: Vec<_> =
        mentions.iter().filter_map(|each| Some((each, config.route(&each.model, None).ok()?))).collect();
    let mut destinations = routed.iter().filter_map(|(_, route)| Some(&route.upstreams.first()?.name));
    if destinations.next().is_some_and(|first| destinations.any(|other| other != first)) {
        let message = "the request names models of different upstreams: send one request for each upstream";
        return Err(Fault::rejection(400, "mixed_upstreams", message));
    }
    let names: Vec<_> = routed.iter().filter_map(|(mention, route)| Some((*mention, route.model.clone()?))).collect();
    let renamed = (!names.is_empty()).then(|| mention::renamed(source, &names));
    Ok((routed.into_iter().next().map(|(_, route)| route), renamed))
}

/// Has the model's upstream count, or estimates if that has no Messages API.
pub async fn count_tokens(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    let body = read_body::decoded(exchange, body).await?;
    let with_model = |body: ByteString| (Raw::new(&body).get("model").text().into_owned(), body);
    let (model, body) = offload(body.len() > LONG_BODY, move || read_body::text(body).map(with_model)).await?;
    let route = exchange.route(&model)?;
    let Some(upstream) = route.upstreams.first().filter(|first| first.api.is_none_or(|api| api == Api::Messages))
    else {
        let count = offload(true, move || wire::messages::count_tokens(Raw::new(&body))).await;
        exchange.writer.whole(json_response(200, count));
        return Ok(());
    };
    let (_, renamed) = resolve(&exchange.proxy.config, body.as_bytes(), &mention::in_body("", body.as_bytes()))?;
    let body = renamed.map_or_else(|| body.into_bytes(), Into::into);
    let request = outbound(upstream, Api::Messages, Some(COUNT_TOKENS)).request(exchange, body)?;
    pass_answer(exchange, upstream, exchange.client.send_whole(request, upstream.timeouts.connect)).await
}

fn outbound<'a>(upstream: &'a Upstream, api: Api, endpoint: Option<&'a str>) -> Outbound<'a> {
    Outbound { upstream, is_first: true, api, is_bridged: false, endpoint }
}

/// Passes the upstream's answer to the client as it arrives.
async fn pass_answer(
    exchange: &Exchange,
    upstream: &Upstream,
    sending: impl Future<Output = Result<Response<Body>, Error>>,
) -> Result<(), Fault> {
    let (mut head, mut body) = within(exchange, upstream, upstream.timeouts.first_byte, sending).await?.into_parts();
    if let Some(fault) = faults::redirected(upstream, head.status, &head.headers) {
        return Err(fault);
    }
    headers::keep_for_client(&mut head.headers);
    // An error may repeat the configured key, so it is read whole and the key is hidden.
    if head.status.as_u16() >= 400 && upstream.holds_key() {
        let mut said = faults::read_error(body).await;
        Keys::of([upstream]).hide(&mut said);
        head.headers.remove(CONTENT_LENGTH);
        exchange.writer.whole(super::response(head.status, head.headers, said));
        return Ok(());
    }
    exchange.writer.open(super::response(head.status, head.headers, ()));
    let (mut budget, mut max_wait) = (YieldBudget::default(), upstream.timeouts.first_byte);
    loop {
        match within(exchange, upstream, max_wait, body.chunk()).await {
            Ok(Some(chunk)) => {
                exchange.writer.write(&chunk);
                budget.charge_and_yield(chunk.len()).await;
                max_wait = upstream.timeouts.idle;
            }
            Ok(None) => return Ok(()),
            Err(_) => break,
        }
    }
    exchange.writer.break_off();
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
        let result = step.as_mut().poll(cx).map(|timed| timed.unwrap_or(Err(Error::Timeout(max_wait))));
        result.map_err(|error| faults::failed(upstream, &error))
    })
    .await
}
