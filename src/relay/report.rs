//! The end of a turn: its last bytes, and the account of all its attempts.

use std::sync::Arc;

use super::attempt::Attempt;
use super::{Answer, AttemptTrace, Capture, Relay, Reply, Target, Trace};
use crate::record::{self, End, Log, Loop, Outcome, Report, Timing};
use crate::wire::{Fault, protocol};

/// A turn that is over.
pub struct Finished {
    /// What happened.
    pub report: Report,
    /// The words behind the report.
    pub trace: Trace,
    /// The rest of a stream, or the whole body of any other reply.
    pub reply: Reply,
    /// The status of a reply that is an error. A stream that had begun ends in an error event instead.
    pub error_status: Option<u16>,
    /// Why the turn ended in an error.
    pub fault: Option<Fault>,
    /// The attempt that the reply came from, so whose headers go with it.
    pub attempt: Option<usize>,
}

#[derive(Default)]
pub struct Ledger {
    pub log: Log,
    attempts: Vec<record::Attempt>,
    traces: Vec<AttemptTrace>,
    loops: Vec<Loop>,
    capture: Option<Capture>,
}

impl Ledger {
    pub fn new(capture: Option<Capture>) -> Self {
        Self { capture, ..Self::default() }
    }

    /// Opens the entry of an attempt, and returns its number.
    pub fn begin(&mut self, target: &Target<'_>, change: Option<String>) -> usize {
        self.attempts.push(record::Attempt {
            upstream: Arc::clone(&target.name),
            end: End::Cancelled,
            status: None,
            usage: None,
            output_bytes: 0,
            change,
            policy: None,
            timing: Timing::default(),
        });
        self.traces.push(AttemptTrace::default());
        if let Some(capture) = &mut self.capture {
            capture.answers.push(Answer::new(target.api, Vec::new()));
        }
        self.attempts.len() - 1
    }

    fn answer(&mut self) -> Option<&mut Answer> {
        self.capture.as_mut()?.answers.last_mut()
    }

    /// Keeps bytes from the provider and to the client. Part of a turn cannot be replayed, so past `limit` none is kept.
    #[inline]
    pub fn capture(&mut self, answer: &[u8], reply: &[u8], limit: usize) {
        let Some(capture) = &mut self.capture else { return };
        capture.reply.extend_from_slice(reply);
        if let Some(last) = capture.answers.last_mut() {
            last.body.extend_from_slice(answer);
            if last.body.len().max(capture.reply.len()) > limit {
                self.capture = None;
            }
        }
    }

    pub fn rejected(&mut self, status: u16, body: &[u8]) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.status = Some(status);
        }
        if let Some(answer) = self.answer() {
            (answer.status, answer.body) = (status, body.to_vec());
        }
    }

    pub fn failed_over(&mut self) {
        if let Some(answer) = self.answer() {
            answer.has_next = true;
        }
    }

    pub fn interrupted(&mut self, fault: Option<&Fault>) {
        if let Some(answer) = self.answer() {
            answer.interruption = fault.map(|fault| (fault.end, fault.message.clone()));
        }
    }

    pub fn end(&mut self, attempt: &mut Attempt, end: End, policy: Option<&'static str>) {
        if let Some(entry) = self.attempts.get_mut(attempt.number) {
            (entry.end, entry.policy) = (end, policy.map(Into::into));
            (entry.usage, entry.output_bytes) = (attempt.decoder.usage(), attempt.output_bytes);
        }
        self.loops.extend(attempt.found_loop.take().map(|found| Loop { attempt: attempt.number, ..found }));
    }

    pub fn earlier_ends(&self) -> Vec<End> {
        self.attempts.iter().take(self.attempts.len().saturating_sub(1)).map(|attempt| attempt.end).collect()
    }

    /// Whether the attempt `number` took the place of one that failed. A stale connection does not
    /// count: it comes from corrigo's own pool, and the model did nothing wrong.
    fn has_retried_before(&self, number: usize) -> bool {
        self.attempts.iter().take(number).any(|attempt| attempt.end != End::StaleConnection)
    }

    pub fn last_change(&self) -> Option<String> {
        self.attempts.last()?.change.clone()
    }

    pub fn loop_count(&self) -> usize {
        self.loops.len()
    }

    /// Takes over what an attempt found, and returns what is left of its raw frames.
    pub fn retire(&mut self, mut attempt: Box<Attempt>) -> Reply {
        if attempt.trace.sent.tool_calls.is_empty() {
            attempt.trace.sent.tool_calls = attempt.decoder.partial_calls();
        }
        self.log.absorb(attempt.log, attempt.number);
        if let Some(trace) = self.traces.get_mut(attempt.number) {
            *trace = attempt.trace;
        }
        Reply::raw(attempt.held, attempt.decoder)
    }
}

impl Relay {
    /// Ends the turn. Called before [`Next::Finish`](super::Next), it cancels it.
    pub fn finish(mut self) -> Finished {
        let cancelled = || Fault::new(End::Cancelled, "the turn was cancelled");
        if self.conclusion.is_none() {
            let _ = self.close(Some(cancelled()));
        }
        let mut attempt = self.attempt.take();
        let is_flawed = matches!(&self.conclusion, Some(Ok(verdict)) if verdict.end == End::Repeat);
        let delivered = match (self.conclusion.take(), &mut attempt) {
            (Some(Ok(verdict)), Some(attempt)) => {
                self.delivery.deliver(attempt, verdict, &self.settings, &mut self.unsent)
            }
            (conclusion, _) => Err(conclusion.and_then(Result::err).unwrap_or_else(cancelled)),
        };
        let outcome = match (&delivered, &attempt) {
            (Ok(_), Some(attempt)) if is_flawed || !attempt.log.refusals.is_empty() => Outcome::Refused,
            (Ok(_), Some(attempt))
                if self.ledger.has_retried_before(attempt.number) || !attempt.log.repairs.is_empty() =>
            {
                Outcome::Repaired
            }
            (Ok(_), _) => Outcome::Clean,
            (Err(Fault { end: End::Loop, .. }), _) => Outcome::Cut,
            (Err(Fault { end: End::InvalidCall, .. }), _) => Outcome::Refused,
            (Err(Fault { end: End::Cancelled, .. }), _) => Outcome::Cancelled,
            (Err(_), _) => Outcome::Error,
        };
        let (mut reply, fault) = match delivered {
            Ok(reply) => (reply, None),
            Err(fault) => (self.error_reply(attempt.as_deref(), &fault), Some(fault)),
        };
        let tools = attempt.as_ref().map(|attempt| &attempt.request.tools);
        let calls = self.delivery.outlet.received.tool_calls.iter();
        let calls = calls.filter_map(|call| Some(tools?.get(&call.name)?.site())).collect();

        let number = attempt.as_ref().map(|attempt| attempt.number);
        let is_raw = fault.is_none() && attempt.as_ref().is_some_and(|attempt| attempt.is_raw);
        let earlier = self.delivery.replaced.drain(..).chain(self.delivery.fallback.take().map(|fallback| fallback.0));
        earlier.for_each(|earlier| drop(self.ledger.retire(earlier)));
        if let Some(frames) = attempt.map(|attempt| self.ledger.retire(attempt)).filter(|_| is_raw) {
            reply = frames;
        }
        reply.prepend(self.unsent);
        if self.ledger.capture.is_some() {
            let whole = reply.into_bytes();
            self.ledger.capture(&[], &whole, self.settings.max_held);
            reply = whole.into();
        }

        let Ledger { log, attempts, traces, loops, capture } = self.ledger;
        let (api, request) = (self.delivery.api, self.delivery.request);
        Finished {
            report: Report { api, model: request.model.clone(), outcome, attempts, log, loops, calls },
            trace: Trace { request, attempts: traces, received: self.delivery.outlet.received, capture },
            reply,
            error_status: fault.as_ref().filter(|_| !self.is_open).map(|fault| fault.status),
            fault,
            attempt: number,
        }
    }

    fn error_reply(&mut self, attempt: Option<&Attempt>, fault: &Fault) -> Reply {
        if self.is_open {
            return self.delivery.fail(attempt, fault);
        }
        self.unsent.clear();
        self.rejection.take().unwrap_or_else(|| protocol(self.delivery.api).error_body(fault).into_bytes()).into()
    }
}
