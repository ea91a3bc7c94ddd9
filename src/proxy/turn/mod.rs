//! Drives the relay through one turn, with real sockets and a real clock.
//!
//! [`play`] reads the request, makes attempts until the relay wants no more, records the turn, and
//! only then sends the end of the reply. A client therefore never acts on a repair that has no
//! record. The relay makes every decision; this module does the waiting.

mod affinity;
mod attempt;
mod effort;
mod recorded;
mod timers;

use std::pin::pin;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

use self::attempt::{Attempt, AttemptResult};
use self::recorded::{FinalReply, RecordOnDrop, RecordedRelay};
use self::timers::Timers;
use super::headers::{self, Outbound};
use super::keys::Keys;
use super::lineup::{Lineup, Pick};
use super::offload::offload;
use super::remembered::Asking;
use super::{Exchange, admission, advise, client_limits, posing, read_body, response};
use crate::audit::TurnAudit;
use crate::basics::Api;
use crate::config::Route;
use crate::journal::TurnId;
use crate::quirks;
use crate::record::End;
use crate::relay::{Next, Relay, Target};
use crate::wire::{Fault, protocol};

const REPAIRS: HeaderName = HeaderName::from_static("x-corrigo-repairs");
const ATTEMPTS: HeaderName = HeaderName::from_static("x-corrigo-attempts");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
/// Past this size, reading a request takes long enough for other streams to notice.
const HEAVY_REQUEST: usize = 1 << 20;
/// Past this size, so does repairing the output that was held back.
const HEAVY_HOLD: usize = 256 << 10;
/// The task yields to other streams after this much of a long reply.
const LONGEST_WRITE: usize = 64 << 10;

/// What a turn keeps between its attempts, beside its [`RecordedRelay`].
struct TurnDriver<'a> {
    exchange: &'a Exchange,
    api: Api,
    id: TurnId,
    wants_stream: bool,
    timers: Timers<'a>,
    /// The head of each attempt's answer, until the client has one.
    heads: Vec<Option<Response<()>>>,
    /// Bytes that arrived while output was held back.
    held_bytes: usize,
    has_large_request: bool,
    /// Every request so far met a stale connection, so the provider has given no answer yet.
    is_unanswered: bool,
}

/// Answers one turn. An error means that the request was rejected before any attempt.
pub async fn play(exchange: &mut Exchange, api: Api, body: Incoming) -> Result<(), Fault> {
    let body = read_body::decoded(exchange, body).await?;
    let has_large_request = body.len() > HEAVY_REQUEST;
    let (recorded, route) = {
        let mut request = offload(has_large_request, move || {
            read_body::text(body).map(|text| protocol(api).read(text))
        })
        .await?;
        client_limits::check_turn(exchange, &request)?;
        let route = exchange.route(&request.model)?;
        admission::check_turn(&request, &route.settings)?;
        if let Some(reply) = posing::loaded(&request, route.upstreams.first()) {
            exchange.writer.whole(reply);
            return Ok(());
        }
        let agent = || exchange.head.headers.get(header::USER_AGENT)?.to_str().ok();
        request.refers_by_id =
            request.stored && agent().is_some_and(|agent| agent.contains(quirks::REFERS_BY_ID));
        if request.stream {
            headers::detach(&mut exchange.head);
        }
        let traceparent = exchange
            .head
            .headers
            .get(TRACEPARENT)
            .map(HeaderValue::as_bytes);
        let audit = TurnAudit::begin(
            Arc::clone(&exchange.proxy.audit),
            api,
            &request.model,
            traceparent,
        );
        let relay = Relay::new(request, Arc::clone(&route.settings), audit.id().seed());
        let keys = route
            .settings
            .capture
            .then(|| Keys::of(&*route.upstreams).and_clients(&exchange.head.headers));
        let mut recorded = RecordedRelay::open(relay, audit, keys, &exchange.head);
        recorded.config.clone_from(&exchange.proxy.config.hash);
        (recorded, route)
    };
    let timer = pin!(tokio::time::sleep_until(
        (recorded.audit.started() + exchange.proxy.config.keep_alive).into()
    ));
    let mut turn = TurnDriver {
        exchange,
        api,
        id: recorded.audit.id(),
        wants_stream: recorded.relay.request().stream,
        timers: Timers::new(
            &exchange.proxy,
            &recorded.audit,
            timer,
            recorded.relay.request().stream,
        ),
        heads: Vec::new(),
        held_bytes: 0,
        has_large_request,
        is_unanswered: true,
    };
    let recorded = turn.make_attempts(recorded, &route).await;
    let (mut last, committed) =
        offload(turn.is_heavy(), move || RecordedRelay::close(recorded)).await;
    if last.has_failed {
        let mut error = std::mem::take(&mut last.reply).into_bytes();
        Keys::of(&*route.upstreams).hide(&mut error);
        last.reply = error.into();
    }
    committed.await;
    turn.deliver(last).await;
    Ok(())
}

impl TurnDriver<'_> {
    fn is_heavy(&self) -> bool {
        self.has_large_request || self.held_bytes > HEAVY_HOLD
    }

    /// Whether the end of an attempt is heavy work. An answer that has flowed to the client has
    /// nothing left to check.
    fn is_heavy_to_close(&self, relay: &Relay) -> bool {
        // An answer that came as one piece of JSON has not been decoded yet.
        let (text_bytes, is_pending) = match relay.text_bytes() {
            0 => (relay.kept_bytes(), relay.kept_bytes() > 0),
            decoded => (decoded, self.held_bytes > 0),
        };
        self.is_heavy() || (is_pending && effort::is_heavy(relay.request(), text_bytes))
    }

    async fn make_attempts(&mut self, mut recorded: RecordOnDrop, route: &Route) -> RecordOnDrop {
        let (exchange, asked) = (self.exchange, Arc::clone(recorded.relay.request()));
        let lineup = Lineup::new(&exchange.proxy.health, &route.upstreams, &asked.model);
        let mut lineup =
            lineup.ranked(|| affinity::ranking_key(&exchange.head.headers, &asked, route));
        let mut next_pick = lineup.next(|| affinity::loyalty(&asked, route));
        while let Some(Pick {
            upstream,
            chosen,
            lease,
        }) = &next_pick
        {
            let api = upstream.api.unwrap_or(self.api);
            let (name, model) = (Arc::clone(&upstream.name), upstream.model.clone());
            let backups = lineup
                .waiting()
                .iter()
                .map(|later| later.api.unwrap_or(self.api))
                .collect();
            recorded.relay.use_settings(route.settings_at(upstream));
            let asking = Asking {
                upstream: &upstream.name,
                api,
                model: upstream.model.as_deref().unwrap_or(&asked.model),
                headers: &exchange.head.headers,
                request: &asked,
            };
            recorded.relay.recall(&exchange.proxy.mends.recall(&asking));
            // The relay moves into the closure and back, since the closure may run on another
            // thread.
            let body;
            (body, recorded) = offload(self.has_large_request, move || {
                (
                    recorded.relay.begin(&Target {
                        name,
                        api,
                        model: model.as_deref(),
                        backups,
                    }),
                    recorded,
                )
            })
            .await;
            let body = match body {
                Ok(body) => body,
                Err(Next::FailOver) => {
                    next_pick = lineup.next(|| affinity::loyalty(&asked, route));
                    continue;
                }
                Err(_) => break,
            };
            // A body that the relay rewrote is a second copy, beside the client's.
            if body.as_ptr() != recorded.relay.request().body.as_ptr() {
                self.exchange.share.charge(body.len());
            }

            let endpoint = Some(protocol(api).path);
            let outbound = Outbound {
                upstream,
                api,
                is_bridged: api != self.api,
                endpoint,
            };
            let attempt_number = recorded.timings.len();
            recorded
                .chosen
                .extend(chosen.map(|chosen| (attempt_number, chosen)));
            let result = Attempt::new(self, &mut recorded, &outbound, lease)
                .run(body)
                .await;
            if let Some(lesson) = recorded.relay.lesson() {
                exchange.proxy.mends.learn(&asking, &lesson);
            }
            self.is_unanswered &= matches!(&result, AttemptResult::Stopped(Some(fault)) if fault.end == End::StaleConnection);
            let next;
            (next, recorded) = offload(self.is_heavy_to_close(&recorded.relay), move || {
                let next = match result {
                    AttemptResult::Decided(next) => next,
                    AttemptResult::Rejected(status, body) => {
                        recorded.relay.reject(status.as_u16(), &body)
                    }
                    AttemptResult::Stopped(interruption) => {
                        recorded.relay.close(interruption.map(|fault| *fault))
                    }
                };
                (next, recorded)
            })
            .await;
            if recorded.relay.has_met_fault() {
                let keys = || Keys::of(&*route.upstreams).and_clients(&exchange.head.headers);
                recorded.keys.get_or_insert_with(keys);
            }
            match next {
                Next::Again => {}
                Next::FailOver => next_pick = lineup.next(|| affinity::loyalty(&asked, route)),
                Next::Finish => break,
            }
        }
        recorded
    }

    /// Keeps the head of an attempt's answer; that of the first success goes out at once if a
    /// stream follows it.
    fn answered(&mut self, attempt: usize, status: StatusCode, mut headers: HeaderMap) {
        if self.timers.is_streaming() {
            return;
        }
        headers::keep_for_client(&mut headers);
        headers.remove(header::CONTENT_LENGTH);
        // A later attempt may still replace this answer, so its head waits.
        if !(self.wants_stream && status.is_success()) {
            self.heads.resize_with(attempt, || None);
            return self.heads.push(Some(response(status, headers, ())));
        }
        self.open_stream(status, headers);
    }

    /// Sends the client the head of its stream.
    fn open_stream(&mut self, status: StatusCode, mut headers: HeaderMap) {
        set_content_type(&mut headers, protocol(self.api).framing.media_type());
        headers
            .entry(header::CACHE_CONTROL)
            .or_insert(HeaderValue::from_static("no-cache"));
        // Without this header, nginx in front of the proxy would buffer the stream.
        headers.insert(BUFFERING, HeaderValue::from_static("no"));
        headers::identify(&mut headers, || self.id);
        self.exchange.writer.open(response(status, headers, ()));
        self.heads = Vec::new();
        self.timers.start_streaming();
    }

    /// Sends what the client does not have yet: the end of a stream, or a whole reply.
    async fn deliver(&mut self, last: Box<FinalReply>) {
        if !self.timers.is_streaming() {
            return self.deliver_whole(*last);
        }
        let mut unpaused = 0;
        for batch in last.reply {
            for piece in batch.chunks(LONGEST_WRITE) {
                if unpaused >= LONGEST_WRITE {
                    unpaused = 0;
                    tokio::task::yield_now().await;
                }
                self.exchange.writer.write(piece);
                unpaused += piece.len();
            }
        }
    }

    fn deliver_whole(
        &mut self,
        FinalReply {
            reply,
            error_status,
            attempt,
            attempts,
            repairs,
            ..
        }: FinalReply,
    ) {
        let head = attempt.and_then(|attempt| self.heads.get_mut(attempt)?.take());
        // A call that was taken out of an error goes out as a success, without that error's
        // headers.
        let head = head.filter(|head| error_status.is_some() || head.status().is_success());
        let is_own_error = head.is_none();
        let mut response = head.unwrap_or_default().map(|()| reply.into_bytes());
        if let Some(status) = error_status {
            *response.status_mut() =
                StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        }
        if is_own_error {
            advise(&mut response);
        }
        if response.body().trim_ascii_start().starts_with(b"{") {
            set_content_type(response.headers_mut(), "application/json");
        } else if self.wants_stream && error_status.is_none() {
            set_content_type(response.headers_mut(), "text/event-stream");
        }
        response.headers_mut().insert(ATTEMPTS, attempts.into());
        response.headers_mut().insert(REPAIRS, repairs.into());
        headers::identify(response.headers_mut(), || self.id);
        let length = response.body().len();
        self.exchange.writer.whole(response);
        // A large reply outlives the turn while a slow client reads it, so it gets its own share.
        if length > LONGEST_WRITE {
            let share = self.exchange.proxy.memory.share();
            share.charge(length);
            self.exchange.writer.lock().share = Some(share);
        }
    }
}

/// Makes `Content-Type` true of a body that may have changed its form.
fn set_content_type(headers: &mut HeaderMap, media_type: &'static str) {
    if !headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|given| given.as_bytes().starts_with(media_type.as_bytes()))
    {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    }
}
