//! The account of one turn, from its request to its record.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::entry::{Duty, Entry};
use super::genai::Answer;
use super::shards::Shards;
use super::spans::{Context, Traced};
use super::writer::Job;
use super::{Audit, Cancelled, Flight, Kept};
use crate::event::{Api, Finish};
use crate::journal::{Payload, Record, TurnId};
use crate::prefetch;
use crate::record::Report;
use crate::relay::Trace;

/// The longest that a turn waits for its record to be stored.
const PATIENCE: Duration = Duration::from_millis(250);

/// A turn under way. Dropped without [`Turn::commit`] or [`Turn::record`], it leaves no trace.
pub struct Turn {
    audit: Arc<Audit>,
    flight: Arc<Flight>,
    shard: usize,
    started: Instant,
    span: Option<Context>,
    answer: Option<Box<Answer>>,
}

impl Turn {
    pub(super) fn begin(audit: Arc<Audit>, api: Api, model: &str, traceparent: Option<&[u8]>) -> Self {
        let (flight, shard) = (Arc::new(Flight::new(api, model)), Shards::own());
        audit.shards.lock(shard).flights.insert(flight.id, Arc::clone(&flight));
        let span = audit.spans.as_ref().and_then(|_| Context::new(flight.id, traceparent));
        Self { audit, flight, shard, started: Instant::now(), span, answer: None }
    }

    /// The value of `x-corrigo-id`. [`TurnId::seed`] is the relay's seed.
    pub fn id(&self) -> TurnId {
        self.flight.id
    }

    /// When the turn began.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// `instant`, as an attempt's [`Timing`](crate::record::Timing) gives it.
    pub fn millis_at(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.started).as_millis() as u64
    }

    /// Call before each request to a provider. If spans are exported, it returns the `traceparent`
    /// that replaces the client's.
    pub fn attempt(&self) -> Option<String> {
        let number = self.flight.attempts.fetch_add(1, Ordering::Relaxed);
        self.span.map(|span| span.traceparent(number))
    }

    /// Counts bytes from a provider, so that the inspector can tell a slow turn from a stuck one.
    #[inline]
    pub fn received(&self, bytes: usize) {
        self.flight.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch::whole(&*self.flight);
    }

    /// Notes for the span of the last `attempt` what [`Relay::answer`](crate::relay::Relay::answer)
    /// says.
    pub fn answered(&mut self, attempt: usize, opening: &str, finish: Option<&Finish>) {
        self.answer = self.span.map(|_| Box::new(Answer::new(attempt, opening, finish)));
    }

    /// The signal that the inspector's Cancel button fires.
    pub fn cancelled(&self) -> Cancelled {
        Cancelled(Arc::clone(&self.flight))
    }

    /// Records the turn, and returns once the record would survive `kill -9`, or after 250 ms with
    /// the record in the log. A clean turn returns at once. The record is queued by the call
    /// itself, so the future may be dropped.
    pub fn commit(self, report: Report, trace: Trace) -> impl Future<Output = ()> + Send + 'static {
        let pending = self.account(report, trace);
        async move {
            if let Some((entry, stored)) = pending
                && tokio::time::timeout(PATIENCE, stored).await.is_err()
            {
                entry.divert();
            }
        }
    }

    /// Records the turn without waiting, as from `Drop`.
    pub fn record(self, report: Report, trace: Trace) {
        self.account(report, trace);
    }

    /// Returns what a notable turn waits for.
    fn account(mut self, report: Report, mut trace: Trace) -> Option<(Arc<Entry>, oneshot::Receiver<()>)> {
        let audit = &self.audit;
        audit.metrics.observe(&report, self.started.elapsed());
        audit.shards.lock(self.shard).tally.count(self.flight.time, &report, &trace.request.tools);
        let (is_notable, payload) = (report.is_notable(), Payload::take(&mut trace));
        if !is_notable && payload.is_none() && self.span.is_none() {
            return None;
        }

        let record = Record::new(self.id(), report);
        if let (Some(spans), Some(context)) = (&audit.spans, self.span) {
            let (is_stream, answer) = (trace.request.stream, self.answer.take());
            spans.push(Traced { context, record: record.without_evidence(), is_stream, answer });
        }
        if !is_notable && payload.is_none() {
            return None;
        }
        // Queues are bounded by count, so what waits in them must be small.
        let entry = Entry::new(record.without_evidence(), audit.metrics.journal_dropped.clone());
        let kept = Kept::new(record, trace);
        audit.recent().push(kept);

        let (turn, stored) = oneshot::channel();
        let turn = Arc::new(turn);
        let payload = payload.and_then(|payload| audit.reserve(payload));
        let duty = Duty::new(&entry, audit.journal_path().and(Some(&turn)));
        let _diverted_if_full = audit.writer.push(Job { duty, payload });
        if let Some(lines) = audit.lines.as_ref().filter(|_| is_notable) {
            let _diverted_if_full = lines.push(Duty::new(&entry, Some(&turn)));
        }
        is_notable.then_some((entry, stored))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.audit.shards.lock(self.shard).flights.remove(&self.flight.id);
    }
}
