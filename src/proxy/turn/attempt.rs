//! One request to a provider, from its first byte to the end of its answer.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use tokio::time::Instant;

use super::recorded::RecordedRelay;
use super::timers::Alarm;
use super::{TRACEPARENT, TurnDriver, set_content_type};
use crate::proxy::faults;
use crate::proxy::headers::Outbound;
use crate::proxy::health::{self, Lease};
use crate::proxy::writer::YieldBudget;
use crate::record::{End, Timing};
use crate::relay::{Next, Step};
use crate::upstream::{self, Body, Payload, redirect};
use crate::wire::Fault;

/// How long the end of the body may lag behind the stream's last event. Waiting for it saves the
/// connection.
const LINGER: Duration = Duration::from_millis(100);

/// A byte of the model's text takes about this many times as long to read as one of the frame
/// around it.
const TEXT_WEIGHT: usize = 8;

/// An answer is charged to `max_memory` in steps of this size. The first is part of what any open
/// request is charged.
const MEMORY_STEP: usize = 16 << 10;
/// An answer of up to this size never waits for memory, so that ordinary turns go on.
const SMALL_ANSWER: usize = 256 << 10;
/// How often an answer that waits for memory looks again.
const MEMORY_PAUSE: Duration = Duration::from_millis(20);

/// What an attempt has to tell the relay.
pub enum AttemptResult {
    /// The relay has seen enough of the answer, and has decided what comes next.
    Decided(Next),
    /// The provider answered with this error status and body.
    Rejected(StatusCode, Vec<u8>),
    /// No more bytes will come: the body ended, or this fault interrupted it.
    Stopped(Option<Box<Fault>>),
}

impl From<Fault> for AttemptResult {
    fn from(fault: Fault) -> Self {
        Self::Stopped(Some(Box::new(fault)))
    }
}

/// One request to a provider, while it is under way.
pub struct Attempt<'a, 'turn> {
    turn: &'a mut TurnDriver<'turn>,
    recorded: &'a mut RecordedRelay,
    outbound: &'a Outbound<'a>,
    lease: &'a Lease,
    budget: YieldBudget,
    /// The relay's count of events when the deadline last moved.
    progress: u64,
    /// The answer's last event has come, though its body may not have ended.
    is_complete: bool,
    /// Since when the relay has been holding output back, if it is now.
    held_since: Option<Instant>,
    /// How long output has been held back in all.
    held: Duration,
    /// The bytes of the answer that have been charged to `max_memory`.
    charged: usize,
    /// A large answer was charged more, and must ask for room before it reads on.
    has_grown: bool,
    /// Nothing is read until the deadline, for lack of memory.
    is_paused: bool,
}

impl<'a, 'turn> Attempt<'a, 'turn> {
    pub fn new(
        turn: &'a mut TurnDriver<'turn>,
        recorded: &'a mut RecordedRelay,
        outbound: &'a Outbound<'a>,
        lease: &'a Lease,
    ) -> Self {
        // The first attempt of a small request starts as the turn does.
        if turn.has_large_request || !recorded.timings.is_empty() {
            turn.timers.read_clock();
        }
        turn.timers
            .set_deadline(outbound.upstream.timeouts.first_byte);
        let start_ms = recorded.audit.millis_at(turn.timers.now.into_std());
        recorded.timings.push(Timing {
            start_ms,
            end_ms: start_ms,
            ..Timing::default()
        });
        Self {
            turn,
            recorded,
            outbound,
            lease,
            budget: YieldBudget::default(),
            progress: 0,
            is_complete: false,
            held_since: None,
            held: Duration::ZERO,
            charged: MEMORY_STEP,
            has_grown: false,
            is_paused: false,
        }
    }

    /// Sends `body`, and gives the answer to the relay until the attempt is over.
    pub async fn run(&mut self, body: Bytes) -> AttemptResult {
        // Boxed, so that a stream does not carry the state of its request while it flows.
        let result = match Box::pin(self.ask(body)).await {
            Ok(mut answer) => poll_fn(|cx| self.poll_answer(cx, &mut answer)).await,
            Err(result) => {
                self.turn.timers.read_clock();
                result
            }
        };
        self.time_hold(false);
        let end_ms = self
            .recorded
            .audit
            .millis_at(self.turn.timers.now.into_std());
        if let Some(timing) = self.recorded.timings.last_mut() {
            (timing.end_ms, timing.held_ms) = (end_ms, self.held.as_millis() as u64);
        }
        match &result {
            AttemptResult::Stopped(Some(fault)) => self.lease.failed(fault),
            AttemptResult::Stopped(None) | AttemptResult::Decided(_) => self.lease.completed(),
            AttemptResult::Rejected(..) => {}
        }
        if let AttemptResult::Stopped(Some(fault)) = &result
            && !matches!(fault.end, End::StaleConnection | End::Cancelled)
        {
            tracing::warn!(id = %self.turn.id, "{}", fault.message);
        }
        result
    }

    /// Sends the request, and returns the body of a success.
    async fn ask(&mut self, body: Bytes) -> Result<Body, AttemptResult> {
        let upstream = self.outbound.upstream;
        let (mut head, body) = self.send(body).await?.into_parts();
        if let Some(fault) = faults::redirected(upstream, head.status, &head.headers) {
            return Err(fault.into());
        }
        self.lease.answered();
        if self.recorded.relay.writes_every_reply() {
            // Under `charset=utf-7`, a client reads `r+AG0-` as `rm`.
            head.headers.remove(CONTENT_TYPE);
            head.headers.remove(CONTENT_ENCODING);
        }
        let retry_after = health::retry_after(&head.headers);
        self.turn
            .answered(self.recorded.timings.len() - 1, head.status, head.headers);
        if head.status.is_success() {
            self.recorded.relay.accept();
            return Ok(body);
        }
        let said = self
            .wait(Box::pin(faults::read_error(body)))
            .await
            .unwrap_or_default();
        let has_clients_key = self
            .outbound
            .has_clients_key(&self.turn.exchange.head.headers);
        self.lease
            .rejected(head.status, retry_after, &said, has_clients_key);
        Err(AttemptResult::Rejected(
            head.status,
            faults::explained(upstream, self.outbound.api, head.status, said),
        ))
    }

    /// Waits for the head of the answer, and follows a redirect within the server on the way.
    async fn send(&mut self, body: Bytes) -> Result<Response<Body>, AttemptResult> {
        let (exchange, upstream) = (self.turn.exchange, self.outbound.upstream);
        let traceparent = self
            .recorded
            .audit
            .attempt()
            .and_then(|own| HeaderValue::try_from(own).ok());
        let mut request = self.request(body.clone(), traceparent.clone())?;
        let mut followed = 0;
        loop {
            let asked = request.uri().clone();
            let sending = pin!(exchange.client.send(request, upstream.timeouts.connect));
            let answer = self
                .wait(sending)
                .await?
                .map_err(|error| faults::failed(upstream, &error))?;
            let target = redirect::target(&Method::POST, &asked, &answer)
                .filter(|_| followed < redirect::MOST);
            let Some(target) = target else {
                return Ok(answer);
            };
            request = self.request(body.clone(), traceparent.clone())?;
            *request.uri_mut() = target;
            followed += 1;
        }
    }

    fn request(
        &self,
        body: Bytes,
        traceparent: Option<HeaderValue>,
    ) -> Result<Request<Payload>, Fault> {
        let mut request = self
            .outbound
            .request(self.turn.exchange, upstream::payload(body))?;
        let headers = request.headers_mut();
        set_content_type(headers, "application/json");
        if !self.turn.is_unanswered {
            // With the same key, a provider would repeat the answer that failed.
            headers.remove("idempotency-key");
        }
        if let Some(traceparent) = traceparent {
            headers.insert(TRACEPARENT, traceparent);
        }
        Ok(request)
    }

    /// Waits for `step`, unless a deadline, a cancellation or a shutdown comes first.
    async fn wait<T>(
        &mut self,
        mut step: impl Future<Output = T> + Unpin,
    ) -> Result<T, AttemptResult> {
        poll_fn(|cx| match Pin::new(&mut step).poll(cx) {
            Poll::Ready(result) => Poll::Ready(Ok(result)),
            Poll::Pending => self.poll_interruption(cx).map(Err),
        })
        .await
    }

    /// Sends keep-alives until something ends the wait.
    fn poll_interruption(&mut self, cx: &mut Context<'_>) -> Poll<AttemptResult> {
        let upstream = self.outbound.upstream;
        loop {
            let fault = match ready!(self.turn.timers.poll_alarm(cx)) {
                Alarm::KeepAlive => {
                    if !self.turn.timers.is_streaming() {
                        self.turn.open_stream(StatusCode::OK, HeaderMap::new());
                        self.recorded.relay.accept();
                    }
                    self.recorded
                        .relay
                        .keep_alive(&mut self.turn.exchange.writer.lock().bytes);
                    self.turn.timers.delay_keep_alive();
                    continue;
                }
                // The deadline was only the end of a pause for memory.
                Alarm::Deadline if self.is_paused => {
                    self.is_paused = false;
                    self.turn.timers.set_deadline(upstream.timeouts.idle);
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                // The answer is whole, and only the end of its body is late.
                Alarm::Deadline if self.is_complete => {
                    return Poll::Ready(AttemptResult::Stopped(None));
                }
                Alarm::Deadline if self.progress > 0 && self.recorded.relay.has_begun() => {
                    faults::stalled(upstream, upstream.timeouts.idle, "idle_timeout")
                }
                Alarm::Deadline => {
                    faults::stalled(upstream, upstream.timeouts.first_byte, "first_byte_timeout")
                }
                Alarm::Cancelled => Fault::new(End::Cancelled, "an operator cancelled the turn"),
                Alarm::Shutdown => faults::shutdown(),
            };
            return Poll::Ready(fault.into());
        }
    }

    /// Gives the relay every chunk that is ready. The clock is read once for all of them.
    fn poll_answer(&mut self, cx: &mut Context<'_>, answer: &mut Body) -> Poll<AttemptResult> {
        if self.has_grown && self.must_wait_for_memory() {
            return self.poll_interruption(cx);
        }
        let (was_complete, mut received) = (self.is_complete, 0);
        let mut writer = self.turn.exchange.writer.lock();
        let waiting = writer.bytes.len();
        let result = self.relay_chunks(cx, answer, &mut writer.bytes, &mut received);
        let has_written = writer.bytes.len() > waiting;
        drop(writer);
        if received > 0 {
            self.note_progress(received, has_written, was_complete);
        }
        let result = if result.is_ready() {
            result
        } else {
            self.poll_interruption(cx)
        };
        if result.is_ready() && received == 0 {
            self.turn.timers.read_clock();
        }
        result
    }

    /// Pauses the reading of a large answer while the process is over `max_memory`.
    fn must_wait_for_memory(&mut self) -> bool {
        if !self.is_paused && !self.is_complete && !self.turn.exchange.share.may_grow() {
            self.is_paused = true;
            self.turn.timers.read_clock();
            self.turn.timers.set_deadline(MEMORY_PAUSE);
        }
        self.has_grown = self.is_paused;
        self.is_paused
    }

    /// Charges what the relay keeps, with the copies that the end of the turn makes. An 8 MB call
    /// took 22 MiB as a stream, which keeps both its frames and its text, and 59 MiB as one reply.
    fn charge_memory(&mut self) {
        let copies = if self.turn.wants_stream { 2 } else { 8 };
        let kept = copies * self.recorded.relay.kept_bytes();
        if kept > self.charged {
            let more = (kept - self.charged).next_multiple_of(MEMORY_STEP);
            self.turn.exchange.share.charge(more);
            self.charged += more;
            self.has_grown = self.charged > SMALL_ANSWER;
        }
    }

    /// Pushes chunks into the relay until none is ready. What the client may have goes to `out`.
    fn relay_chunks(
        &mut self,
        cx: &mut Context<'_>,
        answer: &mut Body,
        out: &mut Vec<u8>,
        received: &mut usize,
    ) -> Poll<AttemptResult> {
        loop {
            ready!(self.budget.poll_yield(cx));
            let chunk = match ready!(answer.poll_chunk(cx)) {
                Ok(Some(chunk)) => chunk,
                Ok(None) => return Poll::Ready(AttemptResult::Stopped(None)),
                Err(_) if self.is_complete => return Poll::Ready(AttemptResult::Stopped(None)),
                Err(error) => {
                    return Poll::Ready(faults::failed(self.outbound.upstream, &error).into());
                }
            };
            *received += chunk.len();
            let text_before = self.recorded.relay.text_bytes();
            let step = self.recorded.relay.push(&chunk, out);
            let new_text = self.recorded.relay.text_bytes().saturating_sub(text_before);
            self.budget.charge(chunk.len() + TEXT_WEIGHT * new_text);
            match step {
                Step::Read => {}
                Step::Complete => self.is_complete = true,
                Step::Over(next) => return Poll::Ready(AttemptResult::Decided(next)),
            }
        }
    }

    /// Updates the timers, the timings and the memory charge after `received` bytes have come.
    fn note_progress(&mut self, received: usize, has_written: bool, was_complete: bool) {
        let (timers, progress) = (&mut self.turn.timers, self.recorded.relay.progress());
        timers.read_clock();
        if has_written {
            timers.delay_keep_alive();
        }
        // Only an event moves the deadline. A provider's keep-alives do not hide a stall.
        if progress > self.progress && !was_complete {
            self.progress = progress;
            let timeouts = &self.outbound.upstream.timeouts;
            let max_wait = if self.recorded.relay.has_begun() {
                timeouts.idle
            } else {
                timeouts.first_byte
            };
            timers.set_deadline(if self.is_complete { LINGER } else { max_wait });
        }
        let RecordedRelay { timings, audit, .. } = &mut *self.recorded;
        if let Some(timing) = timings.last_mut() {
            timing
                .first_byte_ms
                .get_or_insert_with(|| audit.millis_at(timers.now.into_std()));
        }
        self.recorded.audit.received(received);
        if let call @ Some(_) = self.recorded.relay.open_call() {
            self.recorded.audit.writing(call);
        }
        self.charge_memory();
        let is_holding = self.recorded.relay.is_holding();
        if is_holding || !self.turn.wants_stream {
            self.turn.held_bytes += received;
        }
        self.time_hold(is_holding && self.turn.wants_stream);
        self.recorded.relay.note_held(
            self.held_since
                .map_or(Duration::ZERO, |since| self.turn.timers.now - since),
        );
    }

    fn time_hold(&mut self, is_holding: bool) {
        let now = self.turn.timers.now;
        if is_holding {
            self.held_since.get_or_insert(now);
        } else if let Some(since) = self.held_since.take() {
            self.held += now - since;
        }
    }
}
