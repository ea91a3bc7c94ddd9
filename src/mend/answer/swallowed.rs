//! Calls that a server's own parser met first, and could not read.
//!
//! **The problem.** Such a call never arrives as a turn. Groq answers 400 with the model's text in
//! `failed_generation`, llama.cpp answers 500, and Ollama answers 500 or deletes the call and ends
//! the turn as empty. The harness sends the same request again, and a greedy model fails the same
//! way.
//!
//! **The decision.** Where the model's words can be had, from the error or from the tokens of a
//! second attempt, they go through the usual stages as the text of a turn. Only whole, valid calls
//! are taken. Otherwise the model is told that its call could not be read, and asked once more.
//!
//! **The cost.** Nothing says whether such words were cut, so no missing bracket or tag is
//! supplied.

use super::{Context, Pipeline};
use crate::basics::Completion;
use crate::json::{Object, Raw};
use crate::quirks::rejections::{ModelsWords, SWALLOWINGS, Swallowing, has_signs};
use crate::record::Log;
use crate::turn::{Call, Events, Request, ToolChoice};
use crate::wire::Fault;

crate::rules! {
    /// The ways in which a swallowed call is recovered.
    RULES: Request {
        CALL_IN_ERROR = "call-in-error", "A whole call is taken out of the error in which the server quotes it.";
        CALL_IN_TOKENS = "call-in-tokens", "A call that Ollama deleted is read from the tokens of a second attempt.";
    }
}

crate::rules! {
    /// What is recorded of an attempt whose call is asked for again.
    REFUSALS: Request {
        SWALLOWED_CALL = "swallowed-call", "The server could not read the model's call, and its error does not hold a whole one.";
        BENT_VALUE = "bent-value", "llama-server's grammar made the model write another character than it meant after a backslash.";
    }
}

/// The row that `fault` matches, if it reports a swallowed call to one of the tools of `request`.
pub fn find(fault: &Fault, request: &Request) -> Option<&'static Swallowing> {
    let error =
        (!request.tools.is_empty() && request.choice != ToolChoice::None).then(|| fault.words())?;
    SWALLOWINGS.iter().find(|row| has_signs(&error, row.signs))
}

/// The model's words in `fault`, as the text of a turn.
pub fn words_in(fault: &Fault, row: &Swallowing, request: &Request) -> Option<String> {
    let words = match row.words {
        ModelsWords::Nowhere => return None,
        ModelsWords::Member(key) => fault.member(key)?,
        ModelsWords::After(marker) => fault
            .message
            .split_once(marker)?
            .1
            .split_once(": ")?
            .1
            .to_owned(),
        ModelsWords::ArgumentsBetween(before, after) => {
            let arguments = fault.message.split_once(before)?.1.rsplit_once(after)?.0;
            as_named_call(arguments, request)?
        }
    };
    // `<tool_call>{"name": "bash", "arguments": {}}` may have been cut before a second call.
    let is_closed = !words.trim_start().starts_with('<') || words.trim_end().ends_with('>');
    is_closed.then_some(words)
}

/// A call with `arguments`, if it is certain which tool they are for. Choosing by their keys would
/// be a guess.
fn as_named_call(arguments: &str, request: &Request) -> Option<String> {
    let names_itself = Raw::new(arguments)
        .fields(["name", "arguments"])
        .iter()
        .all(|member| !member.is_null());
    let mut allowed = request
        .tools
        .iter()
        .filter(|tool| request.choice.allows(&tool.name));
    let call = match (allowed.next(), allowed.next()) {
        _ if names_itself => arguments.to_owned(),
        (Some(only), None) => Object::new()
            .with_text("name", &only.name)
            .with("arguments", arguments)
            .finish(),
        _ => return None,
    };
    Some(format!("<tool_call>{call}</tool_call>"))
}

/// The calls that `text` ends in, if all are valid. Their repairs are logged.
pub fn calls_in(
    text: &str,
    completion: Completion,
    context: &mut Context<'_>,
) -> Option<Vec<Call>> {
    let mut log = Log::default();
    let scratch = &mut Context {
        log: &mut log,
        ..*context
    };
    let calls = Pipeline::read_whole(
        text,
        completion == Completion::Proven,
        scratch,
        &mut Events::default(),
    );
    if calls.is_empty() {
        return None;
    }
    context.log.repairs.append(&mut log.repairs);
    Some(calls)
}

/// What the model is told. The server's reason is cut short, since it may quote the whole call.
pub fn correction(fault: Option<&Fault>) -> String {
    let reason = fault.map_or(String::new(), |fault| {
        let reason = fault.message.split(". Please").next().unwrap_or_default();
        format!(
            " The server said: {}",
            &reason[..reason.floor_char_boundary(300)]
        )
    });
    format!(
        "Error: your last tool call could not be read, and was not run.{reason}\n\
         Write the call again, whole, in the format that you were given, and with valid arguments."
    )
}
