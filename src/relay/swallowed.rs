//! Turns in which a server's own parser lost or changed the call. `mend::answer::swallowed` says
//! why.

use super::attempt::Attempt;
use super::{Next, Relay, State};
use crate::basics::{Api, Completion};
use crate::json::Raw;
use crate::mend::answer::swallowed::{
    self, BENT_VALUE, CALL_IN_ERROR, CALL_IN_TOKENS, SWALLOWED_CALL,
};
use crate::mend::answer::{Judgement, Swallowed};
use crate::mend::request::Correction;
use crate::quirks::rejections::{Detour, OLLAMA_FINGERPRINT};
use crate::record::{End, Refusal, Repair};
use crate::settings::{Mode, Settings};
use crate::turn::{Call, Ending, Finish};
use crate::wire::Fault;

/// A turn with nothing in it has this many tokens at most: its end, and some white space.
const TOKENS_OF_SILENCE: u64 = 3;

impl Relay {
    /// The current attempt has ended in `fault`, which may only mean that the server could not read
    /// its call.
    pub(super) fn fail(&mut self, fault: Fault) -> Next {
        let State::Reading(candidate) = &mut self.state else {
            return Next::Finish;
        };
        let attempt = &mut candidate.attempt;
        let row = (fault.end == End::Rejected)
            .then(|| swallowed::find(&fault, attempt.offered()))
            .flatten();
        // Ollama's `/v1` turns its parser's error into a stream that merely stops.
        let detour = row.map(|row| row.detour).or((fault.end == End::Dead
            && attempt.api() == Api::Chat
            && may_delete_calls(attempt))
        .then_some(Detour::Tokens));
        let Some(detour) = detour.filter(|_| self.settings.request != Mode::Off) else {
            return self.recover(Err(fault));
        };
        if self.settings.request == Mode::Observe {
            attempt.log.notes.push(Repair::new(SWALLOWED_CALL));
            return self.recover(Err(fault));
        }

        let words = row.and_then(|row| swallowed::words_in(&fault, row, attempt.offered()));
        let calls = words
            .and_then(|words| attempt.recover_calls(&words, Completion::Unproven, CALL_IN_ERROR));
        if let Some(calls) = calls.or_else(|| calls_in_tokens(attempt, Completion::Unproven)) {
            self.recorder.keep_message(&fault);
            return self.judge(Ending {
                calls,
                ..Ending::new(Finish::Calls, true)
            });
        }
        attempt.log.refusals.push(Refusal::new(SWALLOWED_CALL));
        self.recover(Ok(Box::new(Judgement::of_swallowed_call(fault, detour))))
    }
}

fn may_delete_calls(attempt: &Attempt) -> bool {
    let is_ollama =
        || Raw::new(attempt.opening()).get("system_fingerprint").text() == OLLAMA_FINGERPRINT;
    !attempt.offered().tools.is_empty()
        && !attempt.is_prompted()
        && (attempt.api() == Api::Ollama || is_ollama())
}

fn answer_in_tokens(attempt: &Attempt) -> Option<&str> {
    attempt
        .tokens()?
        .answer(!attempt.sent().reasoning.is_empty())
}

fn calls_in_tokens(attempt: &mut Attempt, completion: Completion) -> Option<Vec<Call>> {
    // Ollama sends U+FFFD for a token that holds part of a character, so `🦀` would be written to a
    // file as four of those.
    let text = answer_in_tokens(attempt)
        .filter(|text| !text.contains(char::REPLACEMENT_CHARACTER))?
        .to_owned();
    attempt.recover_calls(&text, completion, CALL_IN_TOKENS)
}

/// Has the model asked again if its tokens show a deleted call that could not be restored.
pub fn reask_deleted_call(attempt: &mut Attempt, judgement: &mut Judgement) {
    if judgement.end == End::Empty
        && answer_in_tokens(attempt).is_some_and(|text| !text.trim().is_empty())
        && may_delete_calls(attempt)
    {
        attempt.log.refusals.push(Refusal::new(SWALLOWED_CALL));
        judgement.end = End::InvalidCall;
        judgement.correction = Some(Correction::OfTurn(swallowed::correction(None)));
        judgement.swallowing = Some(Swallowed {
            detour: Detour::Tokens,
            fault: None,
            before_bend: None,
        });
    }
}

/// Gives an `ending` with no content and no call the calls that its tokens spell.
pub fn restore_deleted_calls(attempt: &mut Attempt, ending: &mut Ending) {
    let completion = ending.completion(attempt.offered().token_limit);
    if attempt.tokens().is_some()
        && completion != Completion::Cut
        && attempt.sent().content.trim().is_empty()
        && let Some(calls) = calls_in_tokens(attempt, completion)
    {
        (ending.calls, ending.finish) = (calls, Finish::Calls);
    }
}

/// Notes in `judgement` if the server's parser seems to have deleted the turn's call, or bent a
/// value in it.
pub fn suspect_parser(attempt: &mut Attempt, judgement: &mut Judgement, settings: &Settings) {
    let has_hidden_tokens = || {
        judgement
            .ending
            .usage
            .is_none_or(|usage| usage.output > TOKENS_OF_SILENCE)
    };
    let before_bend = attempt
        .tokens()
        .and_then(|tokens| tokens.before_bend(&judgement.ending.calls))
        .map(str::to_owned);
    if judgement.end == End::Empty
        && settings.allows(CALL_IN_TOKENS)
        && may_delete_calls(attempt)
        && has_hidden_tokens()
    {
        judgement.swallowing = Some(Swallowed {
            detour: Detour::Tokens,
            fault: None,
            before_bend: None,
        });
    } else if judgement.end == End::Complete
        && !judgement.ending.calls.is_empty()
        && before_bend.is_some()
    {
        attempt.log.refusals.push(Refusal::new(BENT_VALUE));
        judgement.end = End::InvalidCall;
        judgement.swallowing = Some(Swallowed {
            detour: Detour::ParserOff,
            fault: None,
            before_bend,
        });
    }
}
