//! Edits of a rejected request's parameters, and what an error says about them.

use crate::basics::Api;
use crate::json::{Quoted, Raw};
use crate::quirks::rejections::{EFFORT_LEVELS, HINTS, has_signs, has_word};
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Parameter, Part, ToolKind};
use crate::wire::{Fault, Overflow};

const LIMIT_NAMES: [&str; 2] = ["max_tokens", "max_completion_tokens"];
/// With less room than this, an answer would be cut. The client should compact instead.
const LEAST_OUTPUT: u64 = 4096;

/// The name of the output limit that `error` speaks of first. The other is the one to use instead.
pub fn rejected_limit_name(error: &str) -> String {
    LIMIT_NAMES
        .into_iter()
        .min_by_key(|name| error.find(name).unwrap_or(usize::MAX))
        .unwrap_or_default()
        .to_owned()
}

/// Moves the output limit from the member `rejected` to its other name.
pub fn rename_limit(conversation: &mut Conversation<'_>, rejected: &str) {
    let limit = conversation
        .parameters
        .member(rejected)
        .as_u64()
        .filter(|_| conversation.api() == Api::Chat);
    if let Some((limit, other)) = limit.zip(LIMIT_NAMES.into_iter().find(|name| *name != rejected))
    {
        conversation.parameters.remove_member(rejected);
        conversation.parameters.set_member(other, limit);
    }
}

/// The output limit that `fault` leaves room for, or an empty text if the limit is best left out.
pub fn limit_that_fits(fault: &Fault, asked: &Request) -> Option<String> {
    let (wanted, mut numbers) = (asked.token_limit?, Overflow::numbers(&fault.message));
    // Xiaomi's message is "Param Incorrect", and its `param` has the sentence.
    if numbers.is_empty() {
        numbers = Overflow::numbers(&fault.member("param")?);
    }
    let others = || numbers.iter().copied().filter(|&number| number != wanted);
    let Some(overflow) = Overflow::find(fault) else {
        // "max_tokens: expected a value <= 32768, but got 64000"
        let is_of_limit = [
            "max_tokens",
            "max_completion_tokens",
            "max_output_tokens",
            "max_new_tokens",
            "output token",
            "completion token",
            "output length",
            "n_predict",
            "max tokens",
            "maximum tokens",
            "maxtokens",
            "maxoutputtokens",
        ]
        .iter()
        .any(|name| fault.words().contains(name));
        // Gemini's range ends before "65537 (exclusive)".
        let most = others().filter(|&number| number < wanted).max()?
            - u64::from(fault.message.contains("exclusive"));
        return (is_of_limit && most >= LEAST_OUTPUT).then(|| most.to_string());
    };
    // An overflow that does not name the limit is one of the prompt alone.
    let is_total = |number: u64| {
        numbers
            .iter()
            .any(|input| input.checked_add(wanted) == Some(number))
    };
    let window = overflow
        .window
        .or_else(|| others().filter(|&number| !is_total(number)).max());
    let window = window.filter(|_| numbers.contains(&wanted))?;
    let total = others().max().filter(|&total| total > window);
    let input = total
        .and_then(|total| total.checked_sub(wanted))
        .or_else(|| others().filter(|&number| number < window).max())?;
    let room = window.checked_sub(input)?;
    match asked.api() {
        // vLLM stops counting when the total passes the window, so "at least" that input says
        // nothing of the prompt.
        Api::Messages if room + 1 == wanted => {
            (wanted / 2 >= LEAST_OUTPUT).then(|| (wanted / 2).to_string())
        }
        _ if room + 1 == wanted => Some(String::new()),
        _ => (room >= LEAST_OUTPUT).then(|| room.to_string()),
    }
}

/// Lowers the output limit to `limit`, under whichever name it has, or leaves it out if `limit` is
/// empty.
pub fn set_limit(conversation: &mut Conversation<'_>, limit: &str) {
    let parameters = &mut conversation.parameters;
    for path in [parameters.path_of(Parameter::MaxTokens), LIMIT_NAMES[1]] {
        match (parameters.member(path).as_u64(), limit.parse::<u64>()) {
            (Some(asked), Ok(limit)) if limit < asked => parameters.set_member(path, limit),
            (Some(_), Err(_)) => drop(parameters.remove_member(path)),
            _ => {}
        }
    }
}

/// The levels of effort that `error` names, with spaces between them.
pub fn named_efforts(error: &str) -> String {
    let named = EFFORT_LEVELS.iter().filter(|level| has_word(error, level));
    named.copied().collect::<Vec<_>>().join(" ")
}

/// Changes the effort to the nearest other level that is `named`, as in "Unexpected effort high.
/// Supported: xhigh, medium and low." If there is none, the effort is left out.
pub fn change_effort(conversation: &mut Conversation<'_>, named: &str) {
    let parameters = &mut conversation.parameters;
    let asked = parameters.get(Parameter::ReasoningEffort).text();
    let Some(from) = EFFORT_LEVELS.iter().position(|level| *level == asked) else {
        return;
    };
    let levels = EFFORT_LEVELS.into_iter().enumerate();
    let offered = levels.filter(|&(to, level)| to != from && has_word(named, level));
    // A cheaper level is the safer of two that are equally near, but `none` is no level at all.
    match offered.min_by_key(|&(to, _)| (to == 0, to.abs_diff(from), to)) {
        Some((_, level)) => parameters.set(Parameter::ReasoningEffort, Quoted(level)),
        None => drop(parameters.remove(Parameter::ReasoningEffort)),
    }
}

/// The paths of the hints that `error` names.
pub fn named_hints(error: &str, asked: &Request) -> Vec<String> {
    let error = &without_quotations(error);
    let is_named = |word: &str| {
        if word.contains(' ') {
            return error.contains(word);
        }
        // xAI names `presence_penalty` as `presencePenalty`.
        if word.contains('_') {
            return has_word(error, word) || has_word(error, &word.replace('_', ""));
        }
        // "user" and "store" are plain words too, so they count only where they are marked as a
        // name.
        let marks = [
            ("'", "'"),
            ("`", "`"),
            ("\"", "\""),
            (".", ":"),
            (".", "'"),
            ("support ", ""),
            (": ", " "),
            (" ", ":"),
            (" ", " is not"),
            (" ", " may not"),
            (" ", " is mandatory"),
            (" ", ".type"),
            ("parameter ", ""),
            ("field ", ""),
        ];
        let padded = format!(" {error} ");
        let is_marked = marks
            .iter()
            .any(|(before, after)| padded.contains(&format!("{before}{word}{after}")));
        let is_person = word == "user" && has_signs(error, &["role|the user is|this user"]);
        has_word(error, word)
            && !is_person
            && (["temperature", "penalty"].contains(&word) || is_marked)
    };
    // For the client that asked for them these are no hints. Nor is `store: false`, where the
    // default is to store.
    let is_needed = |path: &str| match path {
        "logprobs" | "include" => asked.logprobs,
        "store" => asked.api() == Api::Responses,
        // "`temperature` and `top_p` cannot both be specified"
        "temperature" => is_named("top_p") && has_signs(error, &["=both|together|one of"]),
        _ => false,
    };
    HINTS
        .iter()
        .filter(|(word, path)| is_named(word) && !is_needed(path))
        .map(|(_, path)| (*path).to_owned())
        .collect()
}

/// `error` without the names that it does not blame: its list of the members that the server takes,
/// and the pieces of the request that pydantic quotes as `'input': {…}`.
fn without_quotations(error: &str) -> String {
    const LISTS: [&str; 4] = [
        "expected one of",
        "supported parameters are",
        "allowed fields",
        "valid fields",
    ];
    let end = LISTS.iter().filter_map(|start| error.find(start)).min();
    let (mut rest, mut kept) = (&error[..end.unwrap_or(error.len())], String::new());
    while let Some(start) = ["'input':", "\"input\":"]
        .iter()
        .filter_map(|key| rest.find(key))
        .min()
    {
        kept.push_str(&rest[..start]);
        rest = after_value(&rest[start + "'input':".len()..]);
    }
    kept + rest
}

/// What follows the value that `text` starts with, in JSON or in Python's spelling.
fn after_value(text: &str) -> &str {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    for (at, character) in text.char_indices() {
        match (quote, character) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| character != open),
            (None, '\'' | '"') => quote = Some(character),
            (None, ',' | '}' | ']') if depth == 0 => return &text[at..],
            (None, '{' | '[') => depth += 1,
            (None, '}' | ']') => depth -= 1,
            _ => {}
        }
    }
    ""
}

/// Leaves out the member at `path`, which is one of [`HINTS`].
pub fn remove_hint(conversation: &mut Conversation<'_>, path: &str) {
    match path.split_once('.') {
        Some(("tools", key)) => {
            for tool in conversation.tools().iter_mut() {
                tool.remove_member(key);
                if matches!(tool.kind, ToolKind::Function { strict, .. } if key == "strict" && !strict.is_null())
                    && let ToolKind::Function { strict, .. } = &mut tool.kind
                {
                    *strict = Raw::NULL;
                }
            }
        }
        Some(("messages", key)) => remove_from_messages(conversation, key),
        _ => drop(conversation.parameters.remove_member(path)),
    }
}

fn remove_from_messages(conversation: &mut Conversation<'_>, key: &str) {
    let is_chat = conversation.api() == Api::Chat;
    // In the other APIs these say which tool a call or a result is of.
    if !is_chat && ["name", "tool_name"].contains(&key) {
        return;
    }
    conversation.remove_parts(|part| match part {
        Part::Reasoning(reasoning) => {
            is_chat && reasoning.member.unwrap_or("reasoning_content") == key
        }
        Part::ReasoningDetails { .. } => key == "reasoning_details",
        _ => false,
    });
    // A result and the parts inside it may both have the member, and each pass reaches one level.
    while conversation.replace_parts(|part| {
        let mut part = part.has_member(key).then(|| part.clone())?;
        part.remove_member(key);
        Some(part)
    }) > 0
    {}
    for message in conversation
        .messages()
        .iter_mut()
        .filter(|message| message.has_member(key))
    {
        message.remove_member(key);
        message.mark_changed();
    }
}
