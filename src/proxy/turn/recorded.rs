//! The relay of a turn together with its audit, so that the turn is recorded however it ends.

use std::sync::Arc;
use std::time::Instant;

use hyper::http::request::Parts;
use scopeguard::{OnSuccess, ScopeGuard};

use crate::audit::TurnAudit;
use crate::journal::clip;
use crate::proxy::keys::Keys;
use crate::proxy::{client_limits, headers, session};
use crate::record::{Chosen, Timing};
use crate::relay::{Finished, Relay, Reply, Trace};

/// Bytes of an error's message that are kept. Some quote the whole request, after their cause.
const LONGEST_ERROR: usize = 4096;

/// The state of a turn that goes into its record.
pub struct RecordedRelay {
    pub relay: Relay,
    pub audit: TurnAudit,
    /// The timing of each attempt.
    pub timings: Vec<Timing>,
    /// The number of each attempt that a pool or a rest directed, and why.
    pub chosen: Vec<(usize, Chosen)>,
    /// The hash of the configuration.
    pub config: Option<Arc<str>>,
    /// The keys that must stay out of the capture and of errors, if the turn has either.
    pub keys: Option<Keys>,
}

/// Records a cancelled turn when dropped, as when the client hangs up. After a panic it records
/// nothing: the relay could panic again, and that would end the process.
pub type RecordOnDrop = ScopeGuard<Box<RecordedRelay>, fn(Box<RecordedRelay>), OnSuccess>;

/// What is left to send of a turn that is on record.
pub struct FinalReply {
    pub reply: Reply,
    pub has_failed: bool,
    pub error_status: Option<u16>,
    pub attempt: Option<usize>,
    pub attempts: usize,
    pub repairs: usize,
}

impl RecordedRelay {
    /// Begins the turn of the request with `head`.
    pub fn open(
        mut relay: Relay,
        mut audit: TurnAudit,
        keys: Option<Keys>,
        head: &Parts,
    ) -> RecordOnDrop {
        let client = client_limits::client_of(head);
        if client.is_some_and(|client| client.budget.is_some()) {
            relay.require_usage();
        }
        let request_id = head
            .headers
            .get(headers::REQUEST_ID)
            .and_then(|id| id.to_str().ok());
        audit.client = client.cloned();
        audit.session = session::named(&head.headers).map(str::to_owned);
        audit.request_id = request_id
            .filter(|id| !id.is_empty())
            .map(|id| clip(id).to_owned());
        scopeguard::guard_on_success(
            Box::new(Self {
                relay,
                audit,
                timings: Vec::new(),
                chosen: Vec::new(),
                config: None,
                keys,
            }),
            |mut recorded| {
                let now = recorded.audit.millis_at(Instant::now());
                if let Some(last) = recorded.timings.last_mut() {
                    last.end_ms = now;
                }
                let (Finished { report, trace, .. }, audit) = recorded.finish();
                // The call queues the record, and nobody is left to wait for it.
                drop(audit.commit(report, trace));
            },
        )
    }

    /// Queues the record. The future completes when the rest of the turn may go out.
    pub fn close(
        recorded: RecordOnDrop,
    ) -> (Box<FinalReply>, impl Future<Output = ()> + Send + 'static) {
        let (
            Finished {
                report,
                trace,
                reply,
                error_status,
                attempt,
                fault,
            },
            audit,
        ) = RecordOnDrop::into_inner(recorded).finish();
        let last = FinalReply {
            reply,
            has_failed: fault.is_some(),
            error_status,
            attempt,
            attempts: report.attempts.len(),
            repairs: report.log.repairs.len(),
        };
        (Box::new(last), audit.commit(report, trace))
    }

    fn finish(mut self: Box<Self>) -> (Finished, TurnAudit) {
        if let Some((attempt, opening, finish)) = self.relay.answer() {
            self.audit.answered(attempt, opening, finish);
        }
        let mut finished = self.relay.finish();
        for (attempt, timing) in finished.report.attempts.iter_mut().zip(self.timings) {
            attempt.timing = timing;
        }
        for (number, chosen) in self.chosen {
            finished
                .report
                .attempts
                .get_mut(number)
                .into_iter()
                .for_each(|attempt| attempt.chosen = Some(chosen));
        }
        finished.report.config = self.config;
        if finished.report.is_notable() || finished.trace.capture.is_some() {
            self.audit
                .session
                .get_or_insert_with(|| session::of_body(&finished.trace.request));
        }
        // A provider's error may repeat the key that it rejected.
        let Some(keys) = self.keys else {
            return (finished, self.audit);
        };
        for error in finished.trace.errors_mut() {
            let mut bytes = std::mem::take(error).into_bytes();
            keys.hide(&mut bytes);
            *error = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_ERROR)]).into_owned();
        }
        let Trace {
            attempts, capture, ..
        } = &mut finished.trace;
        let errors = attempts.iter_mut().enumerate();
        for (number, attempt) in errors.filter(|(_, attempt)| !attempt.error.is_empty()) {
            keys.hide(&mut attempt.frames);
            if let Some(answer) = (capture.as_mut()).and_then(|all| all.answers.get_mut(number)) {
                keys.hide(&mut answer.body);
            }
        }
        if let Some(capture) = capture.as_mut().filter(|_| finished.fault.is_some()) {
            keys.hide(&mut capture.reply);
        }
        (finished, self.audit)
    }
}
