//! Collects what each attempt of a turn did, for its report, its trace and its capture.

use std::sync::Arc;

use super::attempt::Attempt;
use super::{Answer, AttemptTrace, Capture, Target, cause};
use crate::mend::request::Mend;
use crate::record::{self, Denial, End, FailureCause, Log, Loop, OwnCall, Timing};
use crate::retry::{Decision, MEND};
use crate::wire::Fault;

#[derive(Default)]
pub struct Recorder {
    pub log: Log,
    pub attempts: Vec<record::Attempt>,
    pub traces: Vec<AttemptTrace>,
    pub loops: Vec<Loop>,
    pub denials: Vec<Denial>,
    pub own_calls: Vec<OwnCall>,
    pub capture: Option<Capture>,
    /// Part of a turn cannot be replayed, so past this size none of it is captured.
    capture_limit: usize,
}

impl Recorder {
    pub fn new(capture: Option<Capture>, capture_limit: usize) -> Self {
        Self {
            capture,
            capture_limit,
            ..Self::default()
        }
    }

    /// Opens the entry of an attempt whose request differs from the client's by `change`, and
    /// returns its number. `edits` are the findings about that request, of which those that are on
    /// record already are dropped.
    pub fn begin(&mut self, target: &Target<'_>, change: Option<String>, mut edits: Log) -> usize {
        let number = self.attempts.len();
        edits.repairs.retain(|new| {
            self.log
                .repairs
                .iter()
                .all(|known| (&known.rule, &known.paths) != (&new.rule, &new.paths))
        });
        edits.notes.retain(|note| {
            self.log
                .notes
                .iter()
                .all(|known| (&known.rule, &known.site) != (&note.rule, &note.site))
        });
        self.log.absorb(edits, number);
        // Most turns have one attempt. Room for four would cost every open stream 1.3 KiB.
        self.attempts.reserve_exact(1);
        self.traces.reserve_exact(1);
        self.attempts.push(record::Attempt {
            upstream: Arc::clone(&target.name),
            chosen: None,
            end: End::Cancelled,
            status: None,
            cause: None,
            server: None,
            usage: None,
            estimate: None,
            output_bytes: 0,
            change,
            policy: None,
            timing: Timing::default(),
        });
        self.traces.push(AttemptTrace::default());
        if let Some(capture) = &mut self.capture {
            capture.answers.push(Answer::new(target.api, Vec::new()));
        }
        number
    }

    fn captured_answer(&mut self) -> Option<&mut Answer> {
        self.capture.as_mut()?.answers.last_mut()
    }

    /// Keeps bytes of the provider's `answer` and of the client's `reply`, if the turn is captured.
    pub fn capture(&mut self, answer: &[u8], reply: &[u8]) {
        let Some(capture) = &mut self.capture else {
            return;
        };
        capture.reply.extend_from_slice(reply);
        if let Some(last) = capture.answers.last_mut() {
            last.body.extend_from_slice(answer);
            if last.body.len().max(capture.reply.len()) > self.capture_limit {
                self.capture = None;
            }
        }
    }

    pub fn rejected(&mut self, status: u16, body: &[u8]) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.status = Some(status);
        }
        if let Some(answer) = self.captured_answer() {
            (answer.status, answer.body) = (status, body.to_vec());
        }
    }

    /// Notes whether a held call may stream from the answer's next byte on. A replay has no clock.
    pub fn call_is_due(&mut self, is_due: bool) {
        if let Some(answer) = self.captured_answer() {
            answer.call_due_at = is_due.then(|| answer.call_due_at.unwrap_or(answer.body.len()));
        }
    }

    pub fn interrupted(&mut self, fault: Option<&Fault>) {
        if let Some(answer) = self.captured_answer() {
            answer.interruption = fault.map(|fault| (fault.end, fault.message.clone()));
        }
    }

    /// Notes how `attempt` ended, and what a tactic decided then, with that tactic's name.
    pub fn end(
        &mut self,
        attempt: &mut Attempt,
        end: End,
        decided: Option<(Decision, &'static str)>,
    ) {
        if let Some(entry) = self.attempts.get_mut(attempt.number()) {
            (entry.end, entry.policy) = (end, decided.map(|(_, tactic)| tactic.into()));
            (entry.usage, entry.output_bytes) = (attempt.usage(), attempt.output_bytes());
        }
        if let Some(answer) = self.captured_answer() {
            answer.has_next = matches!(decided, Some((Decision::FailOver, _)));
        }
        self.loops.extend(attempt.take_loop());
    }

    /// Notes the `fault` that the attempt which has just [ended](Self::end) met.
    pub fn blame(&mut self, fault: &Fault) {
        if let Some(entry) = self.attempts.last_mut() {
            // Whatever its status, an error that has a mend is about the request.
            let has_mend = entry.policy.as_deref() == Some(MEND);
            entry.cause = has_mend
                .then_some(FailureCause::BadRequest)
                .or_else(|| cause::of(fault));
        }
        self.keep_message(fault);
    }

    /// Keeps the words of a `fault` of the latest attempt.
    pub fn keep_message(&mut self, fault: &Fault) {
        if let Some(trace) = self.traces.last_mut() {
            trace.error.clone_from(&fault.message);
        }
    }

    /// Takes over what an attempt found, once no more of it can reach the client.
    pub fn retire(&mut self, attempt: Attempt) {
        let number = attempt.number();
        if let Some(entry) = self.attempts.get_mut(number)
            && (entry.end != End::Complete || !attempt.log.is_empty())
        {
            entry.server = attempt.server().map(Into::into);
        }
        let (log, trace) = attempt.into_record();
        // Whatever the stages found in a declined nudge, it was about words that nobody wanted.
        if self
            .attempts
            .get(number)
            .is_none_or(|entry| entry.end != End::Declined)
        {
            self.log.absorb(log, number);
        }
        if let Some(slot) = self.traces.get_mut(number) {
            *slot = AttemptTrace {
                error: std::mem::take(&mut slot.error),
                own_results: std::mem::take(&mut slot.own_results),
                ..trace
            };
        }
    }

    /// How the attempts before the current one ended, less the rounds and the rejections that were
    /// mended.
    pub fn earlier_ends(&self) -> Vec<End> {
        let earlier = self
            .attempts
            .iter()
            .take(self.attempts.len().saturating_sub(1));
        earlier
            .filter(|attempt| attempt.end != End::Round && attempt.policy.as_deref() != Some(MEND))
            .map(|attempt| attempt.end)
            .collect()
    }

    /// Notes the `mends` that the driver remembered for the attempt that has just begun.
    pub fn recalled(&mut self, mends: &[Mend]) {
        if let Some(answer) = self.captured_answer() {
            answer.recalled = mends.to_vec();
        }
    }

    /// Whether the attempt `number` took the place of one that failed. A stale connection does not
    /// count: it comes from corrigo's own pool, and the model did nothing wrong.
    pub fn has_retried_before(&self, number: usize) -> bool {
        self.attempts
            .iter()
            .take(number)
            .any(|attempt| !matches!(attempt.end, End::StaleConnection | End::Round))
    }

    pub fn round_count(&self) -> usize {
        self.attempts
            .iter()
            .filter(|attempt| attempt.end == End::Round)
            .count()
    }
}
