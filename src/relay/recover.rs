//! Between two attempts: asks the tactics what follows a failure, and sets that up.

use super::attempt::Attempt;
use super::{Candidate, Next, Relay, State};
use crate::mend::answer::loops::AfterCut;
use crate::mend::answer::{Judgement, NO_ANSWER, give_ids, repeats};
use crate::mend::request::{self, FollowUp, Plan};
use crate::quirks::rejections::Detour;
use crate::record::{End, Log, Refusal};
use crate::retry::{Decision, Seen, Situation, decide};
use crate::turn::Call;
use crate::turn::conversation::Role;
use crate::wire::{Fault, KEPT_CALLS};

impl Relay {
    /// The current attempt is over, with `result`.
    pub(super) fn recover(&mut self, mut result: Result<Box<Judgement>, Fault>) -> Next {
        let mut candidate = match std::mem::replace(&mut self.state, State::Waiting) {
            State::Reading(candidate) => candidate,
            other => {
                self.state = other;
                return Next::Finish;
            }
        };
        self.client.catch_up(&candidate.attempt);
        let own_calls = (result.as_mut().ok())
            .and_then(|judgement| self.take_own_calls(&mut candidate, judgement));
        self.apply_policy(&mut candidate, &mut result);
        if let Ok(judgement) = &mut result
            && judgement.end != End::Denied
        {
            if let Some(calls) = own_calls {
                return self.begin_round(candidate, calls);
            }
            self.admit_answer_to_denial(&mut candidate, judgement);
            self.compare_with_fallback(&mut candidate, judgement);
            self.complete_unfinished(&mut candidate, judgement);
            self.find_unfinished(&mut candidate, judgement);
        }
        let end = result
            .as_ref()
            .map_or_else(|fault| fault.end, |judgement| judgement.end);
        let decided = (end != End::Complete)
            .then(|| self.decide(&mut candidate.attempt, end, result.as_deref()));
        self.recorder.end(&mut candidate.attempt, end, decided);
        match &result {
            Ok(judgement) => judgement
                .swallowing
                .as_ref()
                .and_then(|swallowed| swallowed.fault.as_ref()),
            Err(fault) => Some(fault),
        }
        .inspect(|fault| self.recorder.blame(fault));

        let decision = decided.map_or(Decision::Stop, |(decision, _)| decision);
        match (decision, &result) {
            (Decision::Stop, _) => return self.conclude(candidate, result),
            (Decision::Mend, _) | (Decision::Resend, Err(_)) => {}
            (Decision::Resend, Ok(judgement)) => self.plan.detour = detour_of(judgement),
            (Decision::Vary, _) => self.plan.loops = self.recorder.loops.len(),
            (Decision::Reask, Ok(judgement)) => self.plan = self.plan_reask(&candidate, judgement),
            (Decision::Reask | Decision::Revert, _) => self.plan.loops = 0,
            (Decision::FailOver, _) => self.leave_upstream(),
        }
        match result {
            Ok(judgement) => {
                self.drop_fallback();
                self.fallback = Some((candidate, judgement));
            }
            Err(_) => {
                // While a fallback waited, nothing of this attempt went out.
                if self.fallback.is_none() {
                    self.client.give_up(&candidate.attempt);
                }
                self.recorder.retire(candidate.attempt);
            }
        }
        if decision == Decision::FailOver {
            Next::FailOver
        } else {
            Next::Again
        }
    }

    /// Whether the current attempt follows a turn whose calls were not good enough.
    pub(super) fn is_reasking(&self) -> bool {
        self.fallback
            .as_ref()
            .is_some_and(|(_, first)| first.end != End::Empty)
    }

    pub(super) fn has_able_backup(&self) -> bool {
        self.backups
            .iter()
            .any(|&backup| request::can_carry(&self.asked, backup))
    }

    /// A turn that would do as a first attempt may still not give what the fallback lacked. If it
    /// does, its calls take the place of the refused ones among the fallback's.
    fn compare_with_fallback(&mut self, candidate: &mut Candidate, judgement: &mut Judgement) {
        let Some((earlier, first)) = self
            .fallback
            .as_mut()
            .filter(|_| judgement.end == End::Complete)
        else {
            return;
        };
        // A model that was sent the same request again knows nothing of its first turn, and writes
        // all of it anew.
        let mut refused = first
            .refused
            .as_mut()
            .filter(|_| self.plan.follow_up.is_some());
        let kept: Vec<_> = refused
            .iter()
            .flat_map(|refused| refused.sound())
            .cloned()
            .collect();
        let calls = &mut judgement.ending.calls;
        calls.retain(|call| {
            !kept
                .iter()
                .any(|earlier| repeats::is_same_call(earlier, call))
        });

        let before_bend = first
            .swallowing
            .as_ref()
            .and_then(|swallowing| swallowing.before_bend.as_deref());
        let is_same_call_unbent = before_bend.is_none_or(|start| {
            let names = |calls: &[Call]| Vec::from_iter(calls.iter().map(|call| call.name.clone()));
            candidate.attempt.sent().content.contains(start)
                && names(calls) == names(&first.ending.calls)
        });
        let (has_calls, has_text) = (!calls.is_empty(), candidate.queue.has_text_to_send());
        judgement.end = match first.end {
            End::Empty if !has_calls && !has_text => End::Empty,
            End::Empty => End::Complete,
            _ if judgement.has_cut_call || !is_same_call_unbent => End::InvalidCall,
            End::Repeat | End::Denied if has_text => End::Complete,
            _ if has_calls => End::Complete,
            _ => End::InvalidCall,
        };
        if let Some(refused) = refused
            .take()
            .filter(|_| judgement.end == End::Complete && !kept.is_empty())
        {
            // A later call may depend on the one that was refused, as `rm -r data` does on
            // `cp -r data bak`.
            let mut kept = kept.into_iter();
            calls.splice(
                ..0,
                kept.by_ref().take(
                    refused
                        .complaints
                        .iter()
                        .take_while(|fault| fault.is_none())
                        .count(),
                ),
            );
            calls.extend(kept);
            give_ids(calls, &self.asked, &mut self.random, &mut Log::default());
            earlier.attempt.log.repairs.append(&mut refused.repairs);
            candidate.attempt.log.repair_once(KEPT_CALLS);
        }
    }

    fn decide(
        &mut self,
        attempt: &mut Attempt,
        end: End,
        result: Result<&Judgement, &Fault>,
    ) -> (Decision, &'static str) {
        let lacks_call = result.is_ok_and(|judgement| {
            judgement.swallowing.is_some() || judgement.unfinished.is_some()
        });
        let silence_is_meant = end == End::Empty && !lacks_call && self.explains_silence(attempt);
        if end == End::Empty && !silence_is_meant {
            attempt.log.refusals.push(Refusal::new(NO_ANSWER));
        }
        let transient = result.is_err_and(Fault::is_transient);
        let can_mend = result.is_err_and(|fault| self.plan_mend(attempt, fault));
        // A signature holds only for the provider that made it.
        let can_fail_over = transient && self.has_able_backup() && !self.asked.history.is_signed();
        let earlier = self.recorder.earlier_ends();
        decide(&Situation {
            transient,
            can_fail_over,
            can_mend,
            silence_is_meant,
            ..self.situation(attempt, end, &earlier)
        })
    }

    /// What the tactics would do if `attempt`, which is about to start, were cut as a loop.
    pub(super) fn after_cut(&self, attempt: &Attempt) -> AfterCut {
        // A stream has opened by the time that a loop shows.
        let seen = self.client.seen().max(if self.asked.stream {
            Seen::Opening
        } else {
            Seen::Nothing
        });
        match decide(&Situation {
            seen,
            ..self.situation(attempt, End::Loop, &self.recorder.earlier_ends())
        }) {
            (Decision::Stop, _) => AfterCut::Error,
            _ => AfterCut::Retry,
        }
    }

    fn situation<'a>(&self, attempt: &Attempt, end: End, earlier: &'a [End]) -> Situation<'a> {
        Situation {
            end,
            earlier,
            budget: self.settings.attempts,
            seen: self.client.seen(),
            streamed: self.asked.stream,
            indivisible: attempt.offered().stored
                || self.asked.several_choices
                || (end == End::Denied && self.is_signed(attempt)),
            transient: false,
            can_fail_over: false,
            can_mend: false,
            silence_is_meant: false,
        }
    }

    /// Whether another attempt would end with no answer too, and rightly.
    fn explains_silence(&self, attempt: &Attempt) -> bool {
        let is_silent =
            attempt.sent().reasoning.is_empty() && attempt.sent().content.trim().is_empty();

        self.asked.has_stop_sequence
            || self.asked.is_prefilled()
            || (is_silent && self.client.has_earlier_content())
            || (is_silent && self.asked.history.last_speaker() == Some(Role::Tool))
    }

    /// Signed reasoning can be bound to the messages before it, so none may be added that the
    /// client never sees.
    fn is_signed(&self, attempt: &Attempt) -> bool {
        attempt.is_signed() || self.asked.history.is_signed()
    }

    fn plan_reask(&self, candidate: &Candidate, judgement: &Judgement) -> Plan {
        let is_signed = self.is_signed(&candidate.attempt);
        let plan = Plan {
            detour: detour_of(judgement),
            ..self.plan.clone()
        };
        let Some(correction) = judgement.correction.clone().filter(|_| !is_signed) else {
            return plan;
        };
        let mut turn = self.client.turn_with(&candidate.queue);
        judgement
            .refused
            .iter()
            .filter_map(|refused| refused.unread_text())
            .for_each(|text| turn.push(text));
        turn.tool_calls = judgement.mended_calls().to_vec();
        let reasoning_member = candidate.attempt.position().reasoning_member;
        Plan {
            follow_up: Some(FollowUp {
                turn,
                reasoning_member,
                correction,
            }),
            ..plan
        }
    }

    /// Picks what the turn ends with: the last attempt, or the fallback if that attempt is no
    /// better.
    fn conclude(
        &mut self,
        candidate: Box<Candidate>,
        result: Result<Box<Judgement>, Fault>,
    ) -> Next {
        let prefers_fallback = match &result {
            Ok(judgement) if judgement.end == End::Repeat => self.is_reasking(),
            Ok(judgement) => !matches!(judgement.end, End::Complete | End::Denied),
            Err(fault) => fault.end != End::Cancelled,
        };
        let (mut candidate, result) =
            if let Some((fallback, judgement)) = self.fallback.take_if(|_| prefers_fallback) {
                self.recorder.retire(candidate.attempt);
                (fallback, Ok(judgement))
            } else {
                self.drop_fallback();
                (candidate, result)
            };
        self.state = match result {
            Ok(mut judgement) => match judgement
                .swallowing
                .take()
                .and_then(|swallowing| swallowing.fault)
            {
                Some(fault) => State::Failing(Some(candidate), fault),
                None => State::Delivering(candidate, judgement),
            },
            Err(fault) => {
                let fault = self.error_for_client(&mut candidate.attempt, fault);
                State::Failing(Some(candidate), fault)
            }
        };
        Next::Finish
    }

    pub(super) fn drop_fallback(&mut self) {
        if let Some(fallback) = self.fallback.take() {
            self.recorder.retire(self.client.replace(fallback));
        }
    }
}

fn detour_of(judgement: &Judgement) -> Detour {
    judgement
        .swallowing
        .as_ref()
        .map_or(Detour::None, |swallowing| swallowing.detour)
}
