//! The audit of one turn, from its request to its record.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::genai::AnswerInfo;
use super::queued::{PendingWrite, QueuedRecord};
use super::spans::{TraceContext, TracedTurn};
use super::writer::Job;
use super::{ActiveTurn, Audit, Cancelled, RecentTurn, estimate, lock};
use crate::basics::Api;
use crate::config::NamedClient;
use crate::journal::{Caller, Location, Payload, Record, TurnId};
use crate::record::Report;
use crate::relay::Trace;
use crate::turn::Finish;

/// The longest that a turn waits for its record to be stored.
const MAX_WAIT: Duration = Duration::from_millis(250);

/// A turn under way. Dropped without [`TurnAudit::commit`], it leaves no
/// trace.
pub struct TurnAudit {
    audit: Arc<Audit>,
    active: Arc<ActiveTurn>,
    started: Instant,
    span: Option<TraceContext>,
    answer: Option<Box<AnswerInfo>>,
    /// The client whose tokens these are.
    pub client: Option<Arc<NamedClient>>,
    /// The session, for the record.
    pub session: Option<String>,
    /// The client's `x-request-id`, for the record.
    pub request_id: Option<String>,
}

impl TurnAudit {
    /// Begins the audit of a turn. `traceparent` is the client's header.
    pub fn begin(audit: Arc<Audit>, api: Api, model: &str, traceparent: Option<&[u8]>) -> Self {
        let active = Arc::new(ActiveTurn::new(api, model));
        lock(&audit.active).insert(active.id, Arc::clone(&active));
        let span = audit
            .spans
            .as_ref()
            .and_then(|_| TraceContext::new(active.id, traceparent));
        Self {
            audit,
            active,
            started: Instant::now(),
            span,
            answer: None,
            client: None,
            session: None,
            request_id: None,
        }
    }

    /// The value of `x-corrigo-id`. [`TurnId::seed`] is the relay's seed.
    pub fn id(&self) -> TurnId {
        self.active.id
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
        self.active.set_call(None);
        let number = self.active.attempts.fetch_add(1, Ordering::Relaxed);
        self.span.map(|span| span.traceparent(number))
    }

    /// Counts bytes from a provider, so that the inspector can tell a slow turn from a stuck one.
    pub fn received(&self, bytes: usize) {
        self.active.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Notes which tool's call is being written, if any is, and the bytes of its arguments so far.
    pub fn writing(&self, call: Option<(&str, usize)>) {
        self.active.set_call(call);
    }

    /// Notes for the span of the last `attempt` what [`Relay::answer`](crate::relay::Relay::answer)
    /// says.
    pub fn answered(&mut self, attempt: usize, opening: &str, finish: Option<&Finish>) {
        self.answer = self
            .span
            .map(|_| Box::new(AnswerInfo::new(attempt, opening, finish)));
    }

    /// The signal that the inspector's Cancel button fires.
    pub fn cancelled(&self) -> Cancelled {
        Cancelled(Arc::clone(&self.active))
    }

    /// Records the turn, and returns once the record would survive `kill -9`, or after 250 ms with
    /// the record in the log. A clean turn returns at once. The record is queued by the call
    /// itself, so the future may be dropped.
    pub fn commit(self, report: Report, trace: Trace) -> impl Future<Output = ()> + Send + 'static {
        let pending = self.submit(report, trace);
        async move {
            if let Some((queued, stored)) = pending
                && tokio::time::timeout(MAX_WAIT, stored).await.is_err()
            {
                queued.log_instead();
            }
        }
    }

    /// Counts the turn, and queues its record and spans. For a notable turn, returns the record and
    /// a signal that every sink is done with it.
    fn submit(
        mut self,
        mut report: Report,
        mut trace: Trace,
    ) -> Option<(Arc<QueuedRecord>, oneshot::Receiver<()>)> {
        let audit = &self.audit;
        estimate::fill_in(&mut report, &trace, self.client.is_some());
        let client = self.client.as_ref().map(|client| &*client.name);
        if let Some(client) = &self.client {
            audit.charge(client, &report);
        }
        audit.metrics.observe(&report, self.started.elapsed());
        audit.metrics.observe_tokens(client, &report);
        lock(&audit.counts).count(self.active.time, client, &report, &trace.request.tools);
        let (is_notable, payload) = (report.is_notable(), Payload::take(&mut trace, &report));
        if !is_notable && payload.is_none() && self.span.is_none() {
            return None;
        }

        let caller = Caller {
            client: client.map(str::to_owned),
            session: self.session.take(),
            request_id: self.request_id.take(),
        };
        let record = Record {
            caller,
            ..Record::new(self.id(), report)
        };
        if let (Some(spans), Some(context)) = (&audit.spans, self.span) {
            spans.push(TracedTurn {
                context,
                record: record.without_evidence(),
                is_stream: trace.request.stream,
                answer: self.answer.take(),
            });
        }
        if !is_notable && payload.is_none() {
            return None;
        }
        // Queues are bounded by count, so what waits in them must be small.
        let queued = QueuedRecord::new(
            record.without_evidence(),
            audit.metrics.journal_dropped.clone(),
        );
        let kept = RecentTurn::new(record, trace);
        lock(&audit.recent).push(kept);

        // Nothing is sent on this channel. Each sink holds the sender, and drops it when done.
        let (turn, stored) = oneshot::channel();
        let turn = Arc::new(turn);
        let payload = payload.and_then(|payload| audit.reserve(payload));
        // A journal in memory does not survive the process, so the turn does not wait for it.
        let write = PendingWrite::new(
            &queued,
            matches!(audit.location, Location::File(_)).then_some(&turn),
        );
        let _logged_if_full = audit.writer.push(Job { write, payload });
        if let Some(lines) = audit.lines.as_ref().filter(|_| is_notable) {
            let _logged_if_full = lines.push(PendingWrite::new(&queued, Some(&turn)));
        }
        is_notable.then_some((queued, stored))
    }
}

impl Drop for TurnAudit {
    fn drop(&mut self) {
        lock(&self.audit.active).remove(&self.active.id);
    }
}
