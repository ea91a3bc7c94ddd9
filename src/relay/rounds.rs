//! Rounds: attempts whose calls corrigo answers itself, joined into one reply.
//!
//! **The problem.** The client does not know corrigo's own tools, and would fail on a call to one.
//! Yet the reply must stream, and whether the model will call one shows only at its end.
//!
//! **The decision.** Calls are held until then anyway. As soon as an attempt is judged, its own
//! calls are taken out, so that nothing later can deliver one: no fallback, and no forwarded frame.
//! If no other call is left, they are answered and the model is asked again. Its text so far stays
//! with the client, and the next round continues it.
//!
//! **The cost.** The client never sees the exchange, so by the next turn the model has forgotten
//! what it read.

use super::attempt::Attempt;
use super::{Candidate, Next, Relay};
use crate::basics::Completion;
use crate::json::{Quoted, Raw};
use crate::mend::answer::Judgement;
use crate::mend::answer::arguments::own::{REPORTED_PROBLEM, ROUNDS_SPENT, unwrap};
use crate::mend::request::own::{self, Round};
use crate::mend::request::{Correction, FollowUp};
use crate::record::{End, OwnCall, OwnTool, Repair};
use crate::turn::{Call, Finish, Offer, Origin, Request};

const MOST_ROUNDS: usize = 3;
/// The own calls of one attempt that are recorded and answered.
const MOST_CALLS: usize = 16;
/// The bytes that are kept of what a model says about a tool, and of an own tool's result.
const LONGEST_KEPT: usize = 1000;
const LAST_ROUND: &str =
    "\n\n[No more calls of this kind are answered in this turn. Go on with what you have.]";

impl Relay {
    /// Takes the own calls out of `judgement`, and records them. Returns them if they call for
    /// another round.
    pub(super) fn take_own_calls(
        &mut self,
        Candidate { attempt, queue }: &mut Candidate,
        judgement: &mut Judgement,
    ) -> Option<Vec<(OwnTool, Call)>> {
        let offer = attempt.offered().offer.clone()?;
        let offered = &**attempt.offered();
        let mut taken = take_from(&mut judgement.ending.calls, &offer, offered);
        if let Some(refused) = &mut judgement.refused {
            // A wrapper that was refused stays, for the re-ask to answer.
            let calls = refused.calls.drain(..).zip(refused.complaints.drain(..));
            let (own, others): (Vec<_>, Vec<_>) = calls.partition(|(call, complaint)| {
                complaint.is_none() && offer.own_tool(&call.name).is_some()
            });
            (refused.calls, refused.complaints) = others.into_iter().unzip();
            taken = own
                .into_iter()
                .filter_map(|(call, _)| Some((offer.own_tool(&call.name)?, call)))
                .collect();
            judgement.correction = Some(refused.correction());
        }
        taken.truncate(MOST_CALLS);

        // The call that the provider announced did come, so there is none to nudge for.
        judgement.claims_call &= taken.is_empty();
        let ending = &mut judgement.ending;
        let is_all_own =
            judgement.refused.is_none() && ending.calls.is_empty() && !taken.is_empty();
        let wants_round = is_all_own && ending.completion(offered.token_limit) != Completion::Cut;
        let has_round = wants_round && self.recorder.round_count() < MOST_ROUNDS;
        if ending.calls.is_empty() && ending.finish == Finish::Calls {
            ending.finish = Finish::Stop;
        }
        let sent = &attempt.sent().tool_calls;
        if sent.iter().any(|call| offer.aimed_at(&call.name).is_some()) {
            queue.drop_frames();
        }
        // The stages have unwrapped `use_tool`, so only the provider's own calls still show it.
        let wrappers = sent
            .iter()
            .filter(|call| call.name == OwnTool::UseTool.name());
        let wrappers = wrappers
            .take(MOST_CALLS)
            .map(|call| (OwnTool::UseTool, call.clone()));
        for (tool, call) in Vec::from_iter(wrappers).iter().chain(&taken) {
            self.record(*tool, call, attempt);
        }
        if wants_round && !has_round {
            attempt.log.notes.push(Repair::new(ROUNDS_SPENT));
        }
        has_round.then_some(taken)
    }

    /// Records a `call` to `tool`. Of a turn's reports only the first is kept, and its words are
    /// stored only under `capture`.
    fn record(&mut self, tool: OwnTool, call: &Call, attempt: &mut Attempt) {
        let arguments = Raw::parse_object(&call.arguments).unwrap_or(Raw::NULL);
        let is_report = tool == OwnTool::ReportProblem;
        let subject = arguments
            .get(if is_report { "tool" } else { "name" })
            .text();
        let site = attempt.offered().tools.site_of(&subject);
        if is_report {
            if self
                .recorder
                .own_calls
                .iter()
                .any(|earlier| earlier.name == tool)
            {
                return;
            }
            let mut note = Repair {
                site: site.clone(),
                ..Repair::new(REPORTED_PROBLEM)
            };
            let words = arguments.get("problem").text();
            let words = start_of(&words);
            note.evidence.cause = format!(
                "the model wrote, and nothing vouches for it: {}",
                Quoted(words)
            );
            if let Some(capture) = &mut self.recorder.capture {
                capture.problem = Some(words.to_owned());
            }
            attempt.log.notes.push(note);
        }
        self.recorder.own_calls.push(OwnCall {
            name: tool,
            site,
            answered: false,
            attempt: attempt.number(),
        });
    }

    /// Answers the own `calls` of `candidate`, and sets up the next round.
    pub(super) fn begin_round(
        &mut self,
        mut candidate: Box<Candidate>,
        calls: Vec<(OwnTool, Call)>,
    ) -> Next {
        // A turn that only lacked a call has been made good. One with a refused call has not, and
        // stays the fallback.
        let is_made_good = |end| matches!(end, End::Empty | End::Unfinished | End::Repeat);
        let mut turn = self.client.turn_with(&candidate.queue);
        if let Some((earlier, first)) = self
            .fallback
            .as_ref()
            .filter(|(_, first)| is_made_good(first.end))
        {
            if first.end == End::Unfinished {
                candidate.queue.take_text_of(&earlier.queue);
            }
            self.drop_fallback();
            let reask = self.plan.follow_up.take();
            self.plan.rounds.extend(reask.map(|exchange| Round {
                exchange,
                follows_reask: false,
            }));
        }
        let Candidate { attempt, queue } = &mut *candidate;
        self.recorder.end(attempt, End::Round, None);
        if self.fallback.is_none() {
            self.client.end_round(attempt, queue);
        }

        let has_signature =
            |(_, call): &(_, Call)| !call.origin.json().get("extra_content").is_blank();
        if attempt.is_signed() || calls.iter().any(has_signature) {
            // A signature can be bound to messages that the client would never send back. So the
            // model is asked as if corrigo had no tools.
            self.plan.withholds_own_tools = true;
            self.plan.rounds.clear();
        } else {
            (self.recorder.own_calls.iter_mut())
                .filter(|call| call.attempt == attempt.number())
                .for_each(|call| call.answered = true);
            let answer = |(tool, call): &(_, Call)| {
                own::answer(*tool, &call.arguments, attempt.offered(), &self.settings)
            };
            let mut results: Vec<_> = calls.iter().map(answer).collect();
            if let Some(trace) = self.recorder.traces.get_mut(attempt.number()) {
                trace.own_results = results.iter().map(|text| start_of(text).into()).collect();
            }
            if let Some(last) = results
                .last_mut()
                .filter(|_| self.recorder.round_count() == MOST_ROUNDS)
            {
                last.push_str(LAST_ROUND);
            }
            // The next upstream may speak another API, to which this provider's JSON means nothing.
            turn.tool_calls = calls
                .into_iter()
                .map(|(_, call)| Call {
                    origin: Origin::Text,
                    ..call
                })
                .collect();
            self.plan.rounds.push(Round {
                exchange: FollowUp {
                    turn,
                    reasoning_member: attempt.position().reasoning_member,
                    correction: Correction::Results(results),
                },
                follows_reask: self.plan.follow_up.is_some(),
            });
        }
        self.recorder.retire(candidate.attempt);
        Next::Again
    }
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_KEPT)]
}

/// Leaves of `calls` what the client may get, and returns the own calls. A wrapper that is still
/// there was never mended, and goes out as the call in it. If it has none, the calls after it go
/// too, since they may depend on it.
pub(super) fn take_from(
    calls: &mut Vec<Call>,
    offer: &Offer,
    offered: &Request,
) -> Vec<(OwnTool, Call)> {
    let mut taken = Vec::new();
    for mut call in std::mem::take(calls) {
        if offer.aimed_at(&call.name) == Some(OwnTool::UseTool) && !unwrap(&mut call, offered) {
            break;
        }
        match offer.aimed_at(&call.name) {
            Some(tool) => taken.push((tool, call)),
            None => calls.push(call),
        }
    }
    taken
}
