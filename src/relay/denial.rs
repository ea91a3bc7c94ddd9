//! The relay's part in the policy: what becomes of an attempt that has a denied call.
//!
//! Such an attempt loses all of its calls at once, since a later one may depend on the one that
//! was denied. What is left is its text and a notice, and only that can become the fallback.

use super::attempt::Attempt;
use super::{Candidate, Relay};
use crate::basics::Channel;
use crate::mend::answer::{Denied, Judgement};
use crate::mend::request::Correction;
use crate::policy::{self, Check, Finding};
use crate::record::{Denial, End};
use crate::turn::{Call, Ending, Finish};
use crate::wire::Fault;

const HELD_BACK: &str = "This call was not run, since another call of the same turn was denied. \
                         Make it again if it is still needed.";
/// The findings of one attempt that are recorded, so that a record stays small.
const MOST_RECORDED: usize = 256;

impl Relay {
    /// Whether nothing of the provider's may reach the client unread: no frame, no error's body,
    /// and no header that says how to decode the reply.
    pub fn writes_every_reply(&self) -> bool {
        self.settings.policy.can_deny()
    }

    fn check(&self) -> Check<'_> {
        Check {
            policy: &self.settings.policy,
            request: &self.asked,
        }
    }

    /// Applies the policy to an attempt that is over. One that was stopped at a call which cannot
    /// be checked becomes a denied turn, since a harness would retry an error.
    pub(super) fn apply_policy(
        &mut self,
        candidate: &mut Candidate,
        result: &mut Result<Box<Judgement>, Fault>,
    ) {
        if self.settings.policy.is_off() {
            return;
        }
        let findings = match result {
            Ok(judgement) => self.findings_in(candidate, judgement),
            Err(fault) if fault.end == End::Denied => vec![policy::STRAY.into()],
            Err(fault) if fault.end == End::TooLarge && self.has_unchecked_call(candidate) => {
                vec![policy::TOO_LARGE.into()]
            }
            Err(_) => return,
        };
        if result.is_err() {
            *result = Ok(Box::new(Judgement::of_nothing(End::Denied)));
        }
        if let Ok(judgement) = result {
            self.act_on(findings, candidate, judgement);
        }
    }

    /// Applies the policy to the turn that is about to go out. That may be a fallback as it came,
    /// or hold the calls of two attempts.
    pub(super) fn apply_policy_at_last(
        &mut self,
        candidate: &mut Candidate,
        judgement: &mut Judgement,
    ) {
        if !self.settings.policy.can_deny() || judgement.denied.is_some() {
            return;
        }
        let (attempt, ending) = (&candidate.attempt, &judgement.ending);
        let (mut findings, mut markup) = (Vec::new(), "");
        if let Some(refused) = &judgement.refused {
            findings = self.judge_as_delivered(attempt, ending, &refused.calls);
            if refused.calls.is_empty() && self.settings.policy.fails_closed() {
                findings.push(policy::AS_TEXT.into());
            }
            markup = (refused.leaked.as_ref()).map_or("", |leaked| &leaked.as_it_came);
        }
        findings.extend(self.judge_as_delivered(attempt, ending, &ending.calls));
        let events = &candidate.queue.events;
        findings.extend(self.check().judge_text(events, markup, &ending.closing));
        let first = findings.into_iter().find(Finding::denies);
        self.act_on(Vec::from_iter(first), candidate, judgement);
    }

    fn has_unchecked_call(&self, candidate: &Candidate) -> bool {
        self.settings.policy.fails_closed()
            && (candidate.attempt.has_native_calls() || candidate.queue.has_markup)
    }

    fn findings_in(&self, candidate: &mut Candidate, judgement: &Judgement) -> Vec<Finding> {
        let calls = judgement.mended_calls();
        let mut findings = self.judge_as_delivered(&candidate.attempt, &judgement.ending, calls);
        let mut prose = "";
        if let Some(refused) = &judgement.refused {
            // The re-ask for broken arguments or a wrong name says more than a denial could.
            let reasked = [policy::UNREADABLE.name, policy::UNDECLARED.name];
            findings.retain(|finding| !reasked.contains(&&*finding.denial.rule));
            prose = (refused.leaked.as_ref()).map_or("", |leaked| &leaked.without_calls);
        }
        let (events, closing) = (&candidate.queue.events, &judgement.ending.closing);
        findings.extend(self.check().judge_text(events, prose, closing));
        findings
    }

    /// Judges `ending` with `calls`, under the names and in the forms that the client declared.
    fn judge_as_delivered(
        &self,
        attempt: &Attempt,
        ending: &Ending,
        calls: &[Call],
    ) -> Vec<Finding> {
        let mut delivered = Ending {
            calls: calls.to_vec(),
            finish: ending.finish.clone(),
            closing: ending.closing.clone(),
            ..*ending
        };
        // A call that the client's API cannot carry is judged as it stands.
        let _ = self.client.translate(attempt, &mut delivered);
        self.check().judge(&delivered)
    }

    /// Records `findings`, and takes the calls out of the turn if one of them is a denial.
    fn act_on(
        &mut self,
        mut findings: Vec<Finding>,
        Candidate { attempt, queue }: &mut Candidate,
        judgement: &mut Judgement,
    ) {
        findings.sort_by_key(|finding| !finding.denies());
        let recorded = findings.iter().take(MOST_RECORDED).map(|finding| Denial {
            attempt: attempt.number(),
            ..finding.denial.clone()
        });
        self.recorder.denials.extend(recorded);
        findings.retain(Finding::denies);
        let Some(first) = findings.first() else {
            return;
        };

        let calls = judgement.mended_calls().to_vec();
        let correction = correction(&findings, calls.len());
        if let Some(refused) = &judgement.refused {
            refused.release_prose(&mut queue.events);
        }
        policy::cut_at_markup(&mut queue.events);
        let mut ending = std::mem::replace(&mut judgement.ending, Ending::new(Finish::Stop, true));
        self.check().remove_calls(&mut ending);
        let notice = format!("corrigo denied a tool call {}", first.explanation());
        *judgement = Judgement {
            ending,
            correction,
            denied: Some(Denied { calls, notice }),
            ..Judgement::of_nothing(End::Denied)
        };
    }

    /// Lets the client have the words with which `candidate` answers a denial. They are news, and
    /// no second version of the text that it has.
    pub(super) fn admit_answer_to_denial(&mut self, candidate: &mut Candidate, of: &Judgement) {
        if let Some((earlier, first)) = &mut self.fallback
            && first.end == End::Denied
            && of.end == End::Complete
            && of.ending.calls.is_empty()
            && candidate.queue.admit_content()
            && !self.client.content_with(&earlier.queue).is_empty()
        {
            earlier.queue.events.text(Channel::Content, "\n\n");
        }
    }
}

/// What the model is told of the `denials` of a turn with `count` calls.
fn correction(denials: &[Finding], count: usize) -> Option<Correction> {
    let told = |finding: &Finding| {
        let explanation = finding.explanation();
        format!("Error: the call was not run. It was denied {explanation}")
    };
    let of_turn = denials.iter().find(|finding| finding.position.is_none());
    if count == 0 {
        return of_turn.map(told).map(Correction::OfTurn);
    }
    let mut results = vec![Some(of_turn.map_or(HELD_BACK.to_owned(), told)); count];
    for finding in denials {
        if let Some(result) = finding.position.and_then(|at| results.get_mut(at)) {
            *result = Some(told(finding));
        }
    }
    Some(Correction::OfCalls(results))
}
