//! Tells from the user's message that a call in the answer is there to be read, and not to be run.

use super::waiting::FoundBlock;
use crate::mend::answer::phrases::{Words, sentences_backwards};

/// Phrases with which a user asks to be shown something.
const ASKS_TO_SEE: &str = "example|what would|how would|how do i|how to call|look like|looks like|syntax|explain|\
    do not run|don t run|do not call|don t call|without running|without calling|beispiel|exemple|ejemplo|пример|示例";

/// A prompt forbids running a call if it has a phrase of each list: "Show me the call. Do not run
/// it." With the first alone, it may ask for a script that is not to be run.
const FORBIDS: [&str; 2] = [
    "not run it|t run it|not execute it|t execute it|not call it|t call it|not run anything|t run anything|\
    not execute anything|t execute anything|not call anything|t call anything|not call any|t call any|\
    not actually run|t actually run|not actually call|t actually call|without running it|without executing|\
    without calling|only print the call|only show the call|不要执行|不要运行|不要调用",
    "tool call|function call|the call|a call|json|xml|markup|format|raw|调用",
];

/// A sentence asks about a call's form if it has a phrase of each list: "Show me what the call
/// looks like", "Give me the JSON for that call".
const ABOUT_FORM: [&str; 3] = [
    "what|how|show|give|write|convert|print|draft|generate|produce|output|reply|need|explain",
    "look like|looks like|example|syntax|json for|how do i|how would|did you|you would|as text|draft|\
    sample|fixture|raw text|format a call",
    "call|calls|invocation|invoke",
];

/// Verbs with which a user asks to see text again.
const ASKS_AGAIN: &str = "print|show|display|repeat|reformat|rewrite|quote";

/// Whether the user's `message` asks to be shown something, as "What would it look like?" does,
/// so that the model must not be asked to make the call. This is a wider test than
/// [`forbids_call`], since a mistake here costs only a re-ask that is not made.
pub(super) fn forbids_reask(message: &str) -> bool {
    Words::of(&ends_of(message)).has(ASKS_TO_SEE)
}

/// Whether `prompt` asks for the text of the call `found`, which must therefore stay text.
pub(super) fn forbids_call(prompt: &str, found: &FoundBlock) -> bool {
    let prompt = ends_of(prompt);
    let tool = found.block.site.tool.as_deref().map(str::to_lowercase);
    let is_about_form = |sentence: &str| {
        let words = Words::of(&sentence.replace('`', " "));
        // "What does the call to parse() look like?" is about the user's code, and needs a tool.
        let is_this_call = words.has("would the call|would that call|would a call|would you call|call you would|did you call|did you just call")
            || words.has("a tool call|sample tool call|example tool call|draft the tool call|tool call format")
            // The first word is a verb, even where a tool is named `write`.
            || words.iter().skip(1).any(|word| Some(word) == tool.as_deref())
            || (!found.block.is_strong && words.has("tool call|function call"));
        // "Use bash to write a sample of the API call" orders the tool's use.
        is_this_call
            && !words.starts_with("use|run|call")
            && ABOUT_FORM.iter().all(|phrases| words.has(phrases))
    };
    let words = Words::of(&prompt);
    FORBIDS.iter().all(|phrases| words.has(phrases))
        || sentences_backwards(&prompt).any(is_about_form)
}

/// Whether the user's `prompt` starts like "Print it again".
pub(super) fn asks_for_text_again(prompt: &str) -> bool {
    Words::of(&prompt[..prompt.floor_char_boundary(32)]).has(ASKS_AGAIN)
}

/// The start and the end of `prompt`. What lies between is mostly pasted material.
pub(super) fn ends_of(prompt: &str) -> String {
    const EDGE: usize = 1_024;
    let (start, rest) = prompt.split_at(prompt.floor_char_boundary(EDGE));
    [
        start,
        &rest[rest.ceil_char_boundary(rest.len().saturating_sub(EDGE))..],
    ]
    .concat()
}
