//! The answer to a forwarded request, on its way to the client.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use hyper::header::CONTENT_LENGTH;
use hyper::{Method, Response, StatusCode};
use tokio::time::timeout;

use crate::config::Upstream;
use crate::proxy::headers::{self, Outbound};
use crate::proxy::health::{self, Lease};
use crate::proxy::keys::Keys;
use crate::proxy::writer::YieldBudget;
use crate::proxy::{Exchange, Phase, faults, response};
use crate::record::End;
use crate::upstream::{Body, Error};
use crate::wire::Fault;

/// Passes the upstream's answer to the client as it arrives. After an error the client has had
/// nothing. If the request `has_next` upstream, a 429 or a 5xx is such an error too.
pub async fn pass_answer(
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
            .whole(response(head.status, head.headers, said));
        return Ok(());
    }
    // A server that lists its models may still fail every turn, so only work counts for its health.
    let is_work = head.status.is_success() && exchange.head.method == Method::POST;
    exchange
        .writer
        .open(response(head.status, head.headers, ()));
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
