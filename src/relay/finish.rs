//! The end of a turn: its last bytes, and the report of all its attempts.

use super::recorder::Recorder;
use super::{Candidate, Relay, Reply, State, Trace, cause};
use crate::mend::answer::cut_prompt::{CUT_PROMPT, is_cut};
use crate::mend::answer::markup::DRAFT;
use crate::record::{End, Log, Outcome, Repair, Report, Stage};
use crate::wire::Fault;

/// A turn that is over.
pub struct Finished {
    /// What happened.
    pub report: Report,
    /// The words behind the report.
    pub trace: Trace,
    /// The rest of a stream, or the whole body of any other reply.
    pub reply: Reply,
    /// The status of a reply that is an error. A stream that had begun ends in an error event
    /// instead.
    pub error_status: Option<u16>,
    /// Why the turn ended in an error.
    pub fault: Option<Fault>,
    /// The attempt that the reply came from, so whose headers go with it.
    pub attempt: Option<usize>,
}

impl Relay {
    /// Ends the turn. Called before [`Next::Finish`](super::Next), it cancels it.
    pub fn finish(mut self) -> Finished {
        let cancelled = || Fault::new(End::Cancelled, cause::HUNG_UP);
        if matches!(self.state, State::Reading(_)) {
            let _ = self.close(Some(cancelled()));
        }
        let (candidate, delivered) = match std::mem::replace(&mut self.state, State::Waiting) {
            State::Delivering(mut candidate, mut judgement) => {
                self.apply_policy_at_last(&mut candidate, &mut judgement);
                if !judgement.ending.calls.is_empty() {
                    excuse_drafts(&mut candidate.attempt.log);
                }
                let mut outcome = self.outcome_of(&candidate, judgement.end);
                if candidate
                    .attempt
                    .usage()
                    .filter(|_| !candidate.attempt.is_shaken)
                    .is_some_and(|usage| is_cut(&self.asked, usage, &self.settings))
                {
                    candidate.attempt.log.notes.push(Repair::new(CUT_PROMPT));
                    outcome = outcome.max(Outcome::Refused);
                }
                let reply = self.client.deliver(&mut candidate, judgement);
                (Some(candidate), reply.map(|reply| (reply, outcome)))
            }
            State::Failing(candidate, fault) => (candidate, Err(fault)),
            State::Waiting | State::Reading(_) => (None, Err(cancelled())),
        };
        let attempt = candidate.map(|candidate| candidate.attempt);
        let delivered = delivered.map_err(|mut fault| {
            fault.response.take_if(|_| self.writes_every_reply());
            fault
        });
        let (mut reply, outcome, fault) = match delivered {
            Ok((reply, outcome)) => (reply, outcome, None),
            Err(fault) => (
                self.client.fail(attempt.as_ref(), &fault),
                outcome_of_fault(&fault),
                Some(fault),
            ),
        };
        if self.recorder.capture.is_some() {
            let whole = reply.into_bytes();
            self.recorder.capture(&[], &whole);
            reply = whole.into();
        }

        let error_status = fault
            .as_ref()
            .filter(|_| !self.client.is_open())
            .map(|fault| fault.status_in(self.asked.api()));
        let received = self.client.into_received();
        let site_of = |name| Some(attempt.as_ref()?.offered().tools.get(name)?.site());
        let calls = received
            .tool_calls
            .iter()
            .filter_map(|call| site_of(&call.name))
            .collect();
        let number = attempt.as_ref().map(|attempt| attempt.number());
        let unused = self.fallback.map(|(fallback, _)| fallback.attempt);
        unused
            .into_iter()
            .chain(attempt)
            .for_each(|attempt| self.recorder.retire(attempt));

        let Recorder {
            log,
            attempts,
            traces,
            loops,
            denials,
            own_calls,
            capture,
            ..
        } = self.recorder;
        Finished {
            report: Report {
                api: self.asked.api(),
                model: self.asked.model.clone(),
                outcome,
                cause: fault.as_ref().and_then(cause::of),
                attempts,
                log,
                loops,
                denials,
                calls,
                own_calls,
                config: None,
            },
            trace: Trace {
                request: self.asked,
                settings: self.settings,
                attempts: traces,
                received,
                error: fault.as_ref().map(|fault| fault.message.clone()),
                capture,
            },
            reply,
            error_status,
            fault,
            attempt: number,
        }
    }

    /// The outcome of a turn that ends with `candidate`, which ended as `end`.
    fn outcome_of(&self, Candidate { attempt, .. }: &Candidate, end: End) -> Outcome {
        let is_mended = self
            .recorder
            .log
            .repairs
            .iter()
            .any(|repair| repair.stage == Stage::Request || repair.attempt < attempt.number());
        if matches!(end, End::Repeat | End::Denied) || !attempt.log.refusals.is_empty() {
            Outcome::Refused
        } else if attempt.had_defect()
            || self.recorder.has_retried_before(attempt.number())
            || is_mended
        {
            Outcome::Repaired
        } else {
            Outcome::Clean
        }
    }
}

/// A call that the model drafted in its thoughts is no defect in a turn that has a real one, so its
/// refusal becomes a note.
fn excuse_drafts(log: &mut Log) {
    let drafts = log
        .refusals
        .extract_if(.., |refusal| refusal.reason == DRAFT.name);
    log.notes.extend(drafts.map(|draft| Repair {
        site: draft.site,
        evidence: draft.evidence,
        ..Repair::new(DRAFT)
    }));
}

fn outcome_of_fault(fault: &Fault) -> Outcome {
    match fault.end {
        End::Loop => Outcome::Cut,
        End::InvalidCall => Outcome::Refused,
        End::Cancelled => Outcome::Cancelled,
        _ => Outcome::Error,
    }
}
