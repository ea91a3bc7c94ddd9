//! Requests that are not turns, and pass through unread.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Either;
use hyper::Response;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use tokio::time::timeout;

use super::aside::aside;
use super::endpoint::Endpoint;
use super::headers::{self, Hop};
use super::keys::Keys;
use super::outbox::Pace;
use super::{Exchange, Phase, faults, intake, json_response};
use crate::config::Upstream;
use crate::event::Api;
use crate::json::Raw;
use crate::upstream::{Body, Error};
use crate::wire::{self, Fault};

/// A body up to this size is kept, so that it can be sent again after a stale connection.
const MOST_KEPT: u64 = 1 << 20;

/// Passes the request to the first upstream, and its answer to the client.
pub async fn pass(exchange: &Exchange, body: Incoming) -> Result<(), Fault> {
    let Some(upstream) = exchange.proxy.config.upstreams.first() else { return Ok(()) };
    let hop = hop(upstream, Endpoint::Other.api(&exchange.head.headers), None);
    let (client, connect) = (&exchange.client, upstream.timeouts.connect);
    if body.size_hint().exact().is_some_and(|length| length <= MOST_KEPT) {
        let mut request = hop.request(exchange, Bytes::from(intake::bytes(exchange, body).await?))?;
        if request.body().is_empty() && exchange.head.headers.contains_key(CONTENT_LENGTH) {
            request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        relay(exchange, upstream, client.send_whole(request, connect)).await
    } else {
        relay(exchange, upstream, client.send(hop.request(exchange, Either::Right(body))?, connect)).await
    }
}

/// Has the model's upstream count, or estimates if that has no Messages API.
pub async fn count_tokens(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    let mut body = intake::text(intake::decoded(exchange, body).await?)?;
    let route = exchange.route(&Raw::new(&body).get("model").text())?;
    let Some(upstream) = route.upstreams.first().filter(|first| first.api.is_none_or(|api| api == Api::Messages))
    else {
        let count = aside(true, move || wire::messages::count_tokens(Raw::new(&body))).await;
        exchange.outbox.whole(json_response(200, count));
        return Ok(());
    };
    if let Some(renamed) = route.model.as_ref().and_then(|model| wire::with_model(&body, model)) {
        body = renamed.into();
    }
    let request = hop(upstream, Api::Messages, Some("/messages/count_tokens")).request(exchange, body.into_bytes())?;
    relay(exchange, upstream, exchange.client.send_whole(request, upstream.timeouts.connect)).await
}

fn hop<'a>(upstream: &'a Upstream, api: Api, endpoint: Option<&'a str>) -> Hop<'a> {
    Hop { upstream, is_first: true, api, is_bridged: false, endpoint }
}

async fn relay(
    exchange: &Exchange,
    upstream: &Upstream,
    sending: impl Future<Output = Result<Response<Body>, Error>>,
) -> Result<(), Fault> {
    let (mut head, mut body) = within(exchange, upstream, upstream.timeouts.first_byte, sending).await?.into_parts();
    faults::redirected(upstream, head.status, &head.headers).map_or(Ok(()), Err)?;
    headers::keep_for_client(&mut head.headers);
    if head.status.as_u16() >= 400 && upstream.holds_key() {
        let mut said = faults::read_error(body).await;
        Keys::of([upstream]).hide(&mut said);
        head.headers.remove(CONTENT_LENGTH);
        exchange.outbox.whole(super::response(head.status, head.headers, said));
        return Ok(());
    }
    exchange.outbox.open(super::response(head.status, head.headers, ()));
    let (mut pace, mut patience) = (Pace::default(), upstream.timeouts.first_byte);
    loop {
        match within(exchange, upstream, patience, body.chunk()).await {
            Ok(Some(chunk)) => {
                exchange.outbox.write(&chunk);
                pace.pay(chunk.len()).await;
                patience = upstream.timeouts.idle;
            }
            Ok(None) => return Ok(()),
            Err(_) => break,
        }
    }
    exchange.outbox.break_off();
    Ok(())
}

/// The result of `step`, unless `patience` or a shutdown's deadline runs out first.
async fn within<T>(
    exchange: &Exchange,
    upstream: &Upstream,
    patience: Duration,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Fault> {
    let mut step = pin!(timeout(patience, step));
    poll_fn(|cx| {
        if exchange.proxy.lifecycle.has_reached(Phase::Overdue) {
            return Poll::Ready(Err(faults::shutdown()));
        }
        let result = step.as_mut().poll(cx).map(|timed| timed.unwrap_or(Err(Error::Timeout(patience))));
        result.map_err(|error| faults::failed(upstream, &error))
    })
    .await
}
