//! Between two attempts: asks the policies, and sets up what they decide.

use std::sync::Arc;

use bytestring::ByteString;

use super::attempt::Attempt;
use super::verdict::{NO_ANSWER, Verdict, settle_ids};
use super::{Next, Relay, prepare};
use crate::json::Raw;
use crate::mend::answer::loops::AfterCut;
use crate::mend::answer::repeats;
use crate::record::{End, Log, Refusal};
use crate::retry::{Decision, Seen, Situation, decide};
use crate::turn::{Entry, Request};
use crate::wire::{self, Fault, KEPT_CALLS};

/// The request of an attempt.
pub struct Plan {
    pub request: Arc<Request>,
    pub body: ByteString,
    /// How `body` differs from the request's own.
    pub change: Option<String>,
}

impl Plan {
    pub fn unchanged(request: Arc<Request>) -> Self {
        Self { body: request.body.clone(), request, change: None }
    }
}

impl Relay {
    /// The current attempt is over, with `result`.
    pub(super) fn recover(&mut self, mut result: Result<Verdict, Fault>) -> Next {
        let Some(mut attempt) = self.attempt.take() else { return Next::Finish };
        self.delivery.outlet.catch_up(&attempt.trace.sent);
        if let Ok(verdict) = &mut result {
            self.compare_with_fallback(&mut attempt, verdict);
        }
        let end = result.as_ref().map_or_else(|fault| fault.end, |verdict| verdict.end);
        let decision = (end != End::Complete).then(|| self.decide(&mut attempt, end, result.as_ref().err()));
        self.ledger.end(&mut attempt, end, decision.map(|(_, policy)| policy));
        let decision = decision.map_or(Decision::Stop, |(decision, _)| decision);
        if decision == Decision::Stop {
            self.conclude(attempt, result);
            return Next::Finish;
        }
        self.plan = self.plan_for(decision, &attempt, result.as_ref().ok());
        match result {
            Ok(verdict) => {
                self.delivery.drop_fallback(&mut self.unsent);
                self.delivery.fallback = Some((attempt, verdict));
            }
            Err(_) => {
                self.delivery.give_up(&attempt, &mut self.unsent);
                self.ledger.retire(attempt);
            }
        }
        if decision != Decision::FailOver {
            return Next::Again;
        }
        self.ledger.failed_over();
        Next::FailOver
    }

    /// A turn that would do as a first attempt may still not give what the fallback lacked.
    fn compare_with_fallback(&mut self, attempt: &mut Attempt, verdict: &mut Verdict) {
        let Some(fallback) = self.delivery.fallback.as_ref().filter(|_| verdict.end == End::Complete) else { return };
        // A model that was sent the same request again knows nothing of its first turn, and writes all of it anew.
        let was_told = attempt.body != fallback.0.body;
        let kept: Vec<_> =
            fallback.1.refused.iter().flat_map(|refused| refused.sound()).filter(|_| was_told).cloned().collect();
        verdict.ending.calls.retain(|call| !kept.iter().any(|earlier| repeats::is_same_call(earlier, call)));
        let has_calls = !verdict.ending.calls.is_empty();
        let has_text = attempt.ready.iter().any(|event| event.is_answer()) && !attempt.gate.drops_content;
        verdict.end = match fallback.1.end {
            End::Empty if !has_calls && !has_text => End::Empty,
            End::Empty => End::Complete,
            _ if verdict.complaints.iter().any(Option::is_some) => End::InvalidCall,
            End::Repeat if has_text => End::Complete,
            _ if has_calls => End::Complete,
            _ => End::InvalidCall,
        };
        if verdict.end == End::Complete && !kept.is_empty() {
            verdict.ending.calls.splice(..0, kept);
            settle_ids(&mut verdict.ending.calls, &attempt.request, &mut self.random, &mut Log::default());
            attempt.log.repair_once(KEPT_CALLS);
            if let Some((earlier, Verdict { refused: Some(refused), .. })) = &mut self.delivery.fallback {
                earlier.log.repairs.append(&mut refused.repairs);
            }
        }
    }

    fn decide(&self, attempt: &mut Attempt, end: End, fault: Option<&Fault>) -> (Decision, &'static str) {
        let (request, sent) = (&attempt.request, &attempt.trace.sent);
        let is_silent = sent.reasoning.is_empty() && sent.content.trim().is_empty();
        let last_said = || request.history.newest_first().find(|entry| !matches!(entry, Entry::System(_)));
        let answers_result = || is_silent && matches!(last_said(), Some(Entry::Result(_)));
        let silence_is_meant =
            end == End::Empty && (request.has_stop_sequence || request.is_prefilled() || answers_result());
        let transient = fault.is_some_and(Fault::is_transient);
        if end == End::Empty && !silence_is_meant {
            attempt.log.refusals.push(Refusal::new(NO_ANSWER));
        }
        decide(&Situation {
            end,
            transient,
            earlier: &self.ledger.earlier_ends(),
            budget: self.settings.attempts,
            seen: self.delivery.outlet.seen,
            streamed: request.stream,
            // A signature holds only for the provider that made it.
            can_fail_over: transient && self.has_able_backup() && !is_signed(request),
            indivisible: request.stored || request.several_choices,
            silence_is_meant,
        })
    }

    /// What the policies would do if the attempt that is about to send `request` were cut as a loop.
    pub(super) fn after_cut(&self, request: &Request) -> AfterCut {
        let (decision, _) = decide(&Situation {
            end: End::Loop,
            transient: false,
            earlier: &self.ledger.earlier_ends(),
            budget: self.settings.attempts,
            // A stream has opened by the time that a loop shows.
            seen: self.delivery.outlet.seen.max(if request.stream { Seen::Opening } else { Seen::Nothing }),
            streamed: request.stream,
            can_fail_over: false,
            indivisible: request.stored || request.several_choices,
            silence_is_meant: false,
        });
        if decision == Decision::Stop { AfterCut::Error } else { AfterCut::Retry }
    }

    pub(super) fn has_able_backup(&self) -> bool {
        self.backups.iter().any(|&backup| prepare::can_carry(&self.delivery.request, self.delivery.api, backup))
    }

    fn plan_for(&self, decision: Decision, attempt: &Attempt, verdict: Option<&Verdict>) -> Option<Plan> {
        let request = Arc::clone(&attempt.request);
        let (body, change) = match (decision, verdict) {
            (Decision::Resend, _) => (attempt.body.clone(), self.ledger.last_change()),
            (Decision::Vary, _) => {
                let (body, change) = wire::vary(attempt.api, Raw::new(&request.body), self.ledger.loop_count());
                (body.into(), Some(change))
            }
            // Signed reasoning can be bound to the messages before it, so none may be added that the client never sees.
            (Decision::Reask, Some(verdict)) if !attempt.is_signed && !is_signed(&request) => {
                let mut turn = self.delivery.outlet.received.clone();
                attempt.ready.iter().for_each(|event| turn.push(event));
                turn.tool_calls
                    .clone_from(verdict.refused.as_ref().map_or(&verdict.ending.calls, |refused| &refused.calls));
                (prepare::reask(attempt.api, &attempt.body, turn, &verdict.complaints).into(), Some("re-ask".into()))
            }
            (Decision::FailOver, _) => return None,
            _ => return Some(Plan::unchanged(request)),
        };
        Some(Plan { request, body, change })
    }

    /// Picks the attempt that the turn ends with.
    fn conclude(&mut self, attempt: Box<Attempt>, result: Result<Verdict, Fault>) {
        let prefers_fallback = match &result {
            Ok(verdict) if verdict.end == End::Repeat => self.delivery.is_reasking(),
            Ok(verdict) => verdict.end != End::Complete,
            Err(fault) => fault.end != End::Cancelled,
        };
        if let Some(fallback) = self.delivery.fallback.take_if(|_| prefers_fallback) {
            self.ledger.retire(attempt);
            (self.attempt, self.conclusion, self.rejection) = (Some(fallback.0), Some(Ok(fallback.1)), None);
        } else {
            self.delivery.drop_fallback(&mut self.unsent);
            (self.attempt, self.conclusion) = (Some(attempt), Some(result));
        }
    }
}

fn is_signed(request: &Request) -> bool {
    request.history.newest_first().any(|entry| entry == Entry::Signed)
}
