//! What a turn that the provider finished amounts to, once the stages have had it.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::iter::repeat_with;

use super::{Context, RefusedCalls, markup, repeats};
use crate::basics::Completion;
use crate::json::Raw;
use crate::mend::request::Correction;
use crate::quirks::rejections::Detour;
use crate::quirks::{self, Quirk};
use crate::record::{End, Log, Refusal, Repair, Rule, Stage};
use crate::settings::Mode;
use crate::turn::conversation::Part;
use crate::turn::{Call, Ending, Finish, Origin, Request, ToolChoice};
use crate::wire::{CALL_ID, FINISH_REASON, Fault};

crate::rules! {
    /// What is wrong with a turn as a whole.
    REFUSALS: Wire {
        NO_CALL = "no-call", "`tool_choice` required a call, and the turn has none.";
        NO_ANSWER = "no-answer", "The turn has no content and no call.";
        SENT_TOO_EARLY = "sent-too-early", "The repair would change the start of a long call or of JSON content, which has gone out.";
    }
}

const CALL_REQUIRED: &str =
    "Error: this turn must be a tool call, and none was made. Make the call now.";

/// A finished turn, ready to go out or to be asked for again.
#[derive(Debug)]
pub struct Judgement {
    /// The turn's ending, mended; or as it came, if a call was refused.
    pub ending: Ending,
    /// [`End::Complete`], or what is wrong with the turn.
    pub end: End,
    /// What a re-ask would tell the model.
    pub correction: Option<Correction>,
    /// The calls, if one of them was refused.
    pub refused: Option<RefusedCalls>,
    /// The token limit or a filter cut the turn inside its last call.
    pub has_cut_call: bool,
    /// The provider's own finish reason said that the turn has a call.
    pub claims_call: bool,
    /// The rule by which the stage `unfinished` asks for a call that the turn lacks.
    pub unfinished: Option<Rule>,
    /// What the server's own parser did to the turn's call.
    pub swallowing: Option<Swallowed>,
    /// What the policy took out of the turn.
    pub denied: Option<Denied>,
}

/// What is kept of a turn that the policy denied.
#[derive(Debug)]
pub struct Denied {
    /// Its calls, which only the re-ask shows, and only to the model.
    pub calls: Vec<Call>,
    /// The text that names the rule, and ends the turn if no re-ask does better.
    pub notice: String,
}

/// A call that a server's parser kept from corrigo, or changed.
#[derive(Debug)]
pub struct Swallowed {
    /// The way round that parser.
    pub detour: Detour,
    /// The server's error, which the client gets if no later attempt does better.
    pub fault: Option<Fault>,
    /// For a bent value, the text that a second attempt must repeat to count as the same call.
    pub before_bend: Option<String>,
}

impl Judgement {
    /// A turn that ended in `fault`, because the server could not read its call.
    pub fn of_swallowed_call(fault: Fault, detour: Detour) -> Self {
        Self {
            correction: Some(Correction::OfTurn(super::swallowed::correction(Some(
                &fault,
            )))),
            swallowing: Some(Swallowed {
                detour,
                fault: Some(fault),
                before_bend: None,
            }),
            ..Self::of_nothing(End::InvalidCall)
        }
    }

    /// A turn with no call, which ended as `end`.
    pub fn of_nothing(end: End) -> Self {
        Self {
            ending: Ending::new(Finish::Stop, false),
            end,
            correction: None,
            refused: None,
            has_cut_call: false,
            claims_call: false,
            unfinished: None,
            swallowing: None,
            denied: None,
        }
    }

    /// The calls that the model made, mended where they could be, whether or not they go out.
    pub fn mended_calls(&self) -> &[Call] {
        match (&self.denied, &self.refused) {
            (Some(denied), _) => &denied.calls,
            (_, Some(refused)) => &refused.calls,
            _ => &self.ending.calls,
        }
    }

    /// `has_answered` says that the turn has content.
    pub(super) fn new(
        ending: Ending,
        refused: Option<RefusedCalls>,
        has_answered: bool,
        context: &mut Context<'_>,
    ) -> Self {
        let request = context.request;
        // The token limit cuts nothing of a turn that ended before an invented result.
        let ended_early = context
            .log
            .repairs
            .iter()
            .any(|repair| repair.rule == markup::INVENTED_RESULT.name);
        let is_cut = !ended_early && ending.completion(request.token_limit) == Completion::Cut;
        let is_unreadable =
            |call: &Call| !call.freeform && Raw::parse_object(&call.arguments).is_none();
        let has_cut_call = is_cut && ending.calls.last().is_some_and(is_unreadable);
        let claims_call = ending.finish == Finish::Calls;
        let mut judgement = Self {
            ending,
            refused,
            has_cut_call,
            claims_call,
            ..Self::of_nothing(End::Complete)
        };
        judgement.settle_finish(is_cut, request, context.log);

        let owes_call = request.choice.requires_call()
            && !request.tools.is_empty()
            && !judgement.ending.ran_hosted_tool;
        (judgement.end, judgement.correction) =
            match (&judgement.refused, judgement.ending.calls.as_slice()) {
                _ if is_cut => (End::Complete, None),
                (Some(refused), _) => (End::InvalidCall, Some(refused.correction())),
                (None, []) if owes_call => {
                    context.log.refusals.push(Refusal::new(NO_CALL));
                    (
                        End::InvalidCall,
                        Some(Correction::OfTurn(CALL_REQUIRED.to_owned())),
                    )
                }
                (None, []) if !has_answered => (End::Empty, None),
                (None, [call]) if is_reasked_repeat(call, context) => (
                    End::Repeat,
                    Some(Correction::OfCalls(vec![Some(repeats::complaint(call))])),
                ),
                (None, _) => (End::Complete, None),
            };
        judgement
    }

    /// Makes the finish reason true of the turn.
    fn settle_finish(&mut self, is_cut: bool, request: &Request, log: &mut Log) {
        let Ending { calls, finish, .. } = &mut self.ending;
        let is_forced = matches!(request.choice, ToolChoice::Named(_));
        let settled = match (&*finish, calls.last()) {
            (Finish::Stop | Finish::Calls, _) if self.has_cut_call => Finish::Length,
            // A forced call rightly ends in `stop`.
            (Finish::Stop, Some(last)) if !is_forced || last.origin == Origin::Text => {
                Finish::Calls
            }
            (Finish::Calls, None) if is_cut => Finish::Length,
            (Finish::Calls, None) => Finish::Stop,
            _ => return,
        };
        // The finish of a call that was found in text is part of that repair.
        if calls.last().is_none_or(|last| last.origin != Origin::Text) {
            log.repair_once(FINISH_REASON);
        }
        *finish = settled;
    }
}

fn is_reasked_repeat(call: &Call, context: &mut Context<'_>) -> bool {
    let mode = context.settings.mode(Stage::Repeats);
    if mode == Mode::Off || !repeats::is_repeat(call, &context.request.history) {
        return false;
    }
    let site = context.request.tools.site_of(&call.name);
    context.log.notes.push(Repair {
        site,
        ..Repair::new(repeats::SAME_CALL)
    });
    context.settings.allows(repeats::SAME_CALL)
}

/// Gives each call an id of its own, which the request does not hold either.
pub fn give_ids(calls: &mut [Call], request: &Request, random: &mut fastrand::Rng, log: &mut Log) {
    if matches!(calls, [only] if !only.id.is_empty()) {
        return;
    }
    let mut draw = |length| {
        (0..length)
            .map(|_| random.alphanumeric())
            .collect::<String>()
    };
    // The request may be long, so it is searched once, for a stem that all new ids share.
    let mut stem = None;
    let earlier_calls = LazyCell::new(|| {
        let calls = request
            .history
            .newest_first()
            .filter(|(_, part)| matches!(part, Part::Call(_)));
        quirks::has(&request.model, Quirk::NumbersCalls).then(|| calls.count())
    });
    let mut taken = HashSet::new();
    for (position, call) in calls.iter_mut().enumerate() {
        if call.id.is_empty() || taken.contains(&call.id) {
            if call.origin != Origin::Text {
                log.repair_once(CALL_ID);
            }
            let numbered = earlier_calls
                .map(|earlier| format!("functions.{}:{}", call.name, earlier + position));
            call.id = numbered
                .filter(|id| !taken.contains(id))
                .unwrap_or_else(|| {
                    let is_new = |stem: &String| !request.body.contains(stem.as_str());
                    let stem = stem.get_or_insert_with(|| {
                        repeat_with(|| draw(5)).find(is_new).unwrap_or_default()
                    });
                    // Nine letters and digits is the one form that Mistral takes, and it suits the
                    // others.
                    repeat_with(|| format!("{stem}{}", draw(4)))
                        .find(|id| !taken.contains(id))
                        .unwrap_or_default()
                });
        }
        taken.insert(call.id.clone());
    }
}
