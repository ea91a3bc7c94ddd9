//! What a turn that the provider finished amounts to, once the stages have had it.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::iter::repeat_with;

use crate::basics::Completion;
use crate::json::Raw;
use crate::mend::answer::RefusedCalls;
use crate::mend::answer::{Context, markup, repeats};
use crate::record::{End, Log, Refusal, Repair, Stage};
use crate::settings::Mode;
use crate::turn::{Call, Ending, Entry, Finish, Request, ToolChoice};
use crate::wire::{CALL_ID, FINISH_REASON};

crate::rules! {
    /// What is wrong with a turn as a whole.
    REFUSALS: Wire {
        NO_CALL = "no-call", "`tool_choice` required a call, and the turn has none.";
        NO_ANSWER = "no-answer", "The turn has no content and no call.";
    }
}

const CALL_REQUIRED: &str = "Error: this turn must be a tool call, and none was made. Make the call now.";

/// A finished turn, ready to go out or to be asked for again.
#[derive(Debug)]
pub struct Verdict {
    pub ending: Ending,
    pub end: End,
    /// What to tell the model: for each call, if it was refused; or one line about a turn with no call.
    pub complaints: Vec<Option<String>>,
    pub refused: Option<RefusedCalls>,
}

impl Verdict {
    /// `answered` says that the turn has content.
    pub fn new(ending: Ending, refused: Option<RefusedCalls>, answered: bool, context: &mut Context<'_>) -> Self {
        let complaints = refused.as_ref().map(|refused| refused.complaints.clone()).unwrap_or_default();
        let mut verdict = Self { ending, end: End::Complete, complaints, refused };
        let request = context.request;
        let has_refusal = verdict.complaints.iter().any(Option::is_some);
        // The token limit cuts nothing of a turn that ended before an invented result.
        let ended_early = context.log.repairs.iter().any(|repair| repair.rule == markup::INVENTED_RESULT.name);
        let is_cut = !ended_early && verdict.ending.completion(request.token_limit) == Completion::Cut;
        verdict.settle_finish(is_cut, request, context.log);
        if is_cut {
            return verdict;
        }
        verdict.end = match verdict.ending.calls.as_slice() {
            _ if has_refusal => End::InvalidCall,
            [] if request.choice.requires_call() && !request.tools.is_empty() && !verdict.ending.ran_hosted_tool => {
                context.log.refusals.push(Refusal::new(NO_CALL));
                verdict.complaints = vec![Some(CALL_REQUIRED.to_owned())];
                End::InvalidCall
            }
            [] if !answered => End::Empty,
            [call] if is_reasked_repeat(call, context) => {
                verdict.complaints = vec![Some(repeats::complaint(call))];
                End::Repeat
            }
            _ => End::Complete,
        };
        verdict
    }

    fn settle_finish(&mut self, is_cut: bool, request: &Request, log: &mut Log) {
        let Ending { calls, finish, .. } = &mut self.ending;
        let is_forced = matches!(request.choice, ToolChoice::Named(_));
        let settled = match (&*finish, calls.last()) {
            (Finish::Stop | Finish::Calls, Some(last))
                if is_cut && !last.freeform && Raw::parse_object(&last.arguments).is_none() =>
            {
                Finish::Length
            }
            // A forced call rightly ends in `stop`.
            (Finish::Stop, Some(last)) if !is_forced || last.source.is_empty() => Finish::Calls,
            (Finish::Calls, None) if is_cut => Finish::Length,
            (Finish::Calls, None) => Finish::Stop,
            _ => return,
        };
        // The finish of a call that was found in text is part of that repair.
        if calls.last().is_none_or(|last| !last.source.is_empty()) {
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
    let site = context.request.tools.get(&call.name).map(|tool| tool.site()).unwrap_or_default();
    context.log.notes.push(Repair { site, ..Repair::new(repeats::SAME_CALL) });
    context.settings.allows(repeats::SAME_CALL)
}

/// Gives each call an id of its own, which the request does not hold either.
pub fn settle_ids(calls: &mut [Call], request: &Request, random: &mut fastrand::Rng, log: &mut Log) {
    if matches!(calls, [only] if !only.id.is_empty()) {
        return;
    }
    let mut draw = |length| (0..length).map(|_| random.alphanumeric()).collect::<String>();
    // The request may be long, so it is searched once, for a stem that all new ids share.
    let mut stem = None;
    let earlier_calls = LazyCell::new(|| {
        let is_call = |entry: &Entry<'_>| matches!(entry, Entry::Call { .. });
        request
            .model
            .to_ascii_lowercase()
            .contains("kimi-k2")
            .then(|| request.history.newest_first().filter(is_call).count())
    });
    let mut taken = HashSet::new();
    for (position, call) in calls.iter_mut().enumerate() {
        if call.id.is_empty() || taken.contains(&call.id) {
            if !call.source.is_empty() {
                log.repair_once(CALL_ID);
            }
            // Kimi K2 leaks or drops calls once its history has ids of any other form.
            let kimi_id = earlier_calls.map(|earlier| format!("functions.{}:{}", call.name, earlier + position));
            call.id = kimi_id.filter(|id| !taken.contains(id)).unwrap_or_else(|| {
                let is_new = |stem: &String| !request.body.contains(stem.as_str());
                let stem = stem.get_or_insert_with(|| repeat_with(|| draw(5)).find(is_new).unwrap_or_default());
                // Nine letters and digits is the one form that Mistral takes, and it suits the others.
                repeat_with(|| format!("{stem}{}", draw(4))).find(|id| !taken.contains(id)).unwrap_or_default()
            });
        }
        taken.insert(call.id.clone());
    }
}
