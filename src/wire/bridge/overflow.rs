//! Recognises a request that is too long for the model. A harness compacts only when told so in its own API's words.

use crate::basics::Api;
use crate::wire::Fault;

/// Words after which providers name the limit.
const LIMITS: &[&str] = &[
    "maximum context length",
    "maximum model length",
    "maximum prompt length",
    "maximum allowed input length",
    "available context size",
    "maximum number of tokens allowed",
    "model's context length",
    "context length of only",
    "exceeded model token limit",
    "`max_new_tokens` must be <=",
];
/// Other words of a message, a code or a type. "Too many tokens" is none: it is also said of rate limits.
const OTHER_SIGNS: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size",
    "max_prompt_tokens_exceeded",
    "too_many_prompt_tokens",
    "context length exceeded",
    "context size has been exceeded",
    "exceeds the context",
    "exceed context limit",
    "greater than the context length",
    "max context length",
    "context window",
    "prompt is too long",
    "prompt too long",
    "prompt exceeds max length",
    "prompt token count of",
    "input is too long",
    "input token count exceeds",
    "input tokens exceed",
    "range of input length should be",
    "more than max tokens allowed",
    "reduce the length of the messages",
];

/// A context overflow that a Chat Completions provider reported.
#[derive(Debug)]
pub struct Overflow {
    /// The tokens that were asked for and the most that fit, if it names both.
    pub counts: Option<(u64, u64)>,
}

impl Overflow {
    /// The overflow that `fault` reports, for a client of `api`. A provider of that API has the right words already.
    pub fn find(fault: &Fault, api: Api) -> Option<Self> {
        if fault.status == 429 || fault.original_in(api).is_some() {
            return None;
        }
        let kind = fault.original_in(Api::Chat).map(|error| error.get("type").text()).unwrap_or_default();
        let code = fault.code.as_deref().unwrap_or_default();
        let words = format!("{} {code} {kind}", fault.message).to_ascii_lowercase();
        let after_limit = LIMITS.iter().find_map(|phrase| Some(words.split_once(phrase)?.1));
        if after_limit.is_none() && !OTHER_SIGNS.iter().any(|sign| words.contains(sign)) {
            return None;
        }
        let limit = after_limit.and_then(|rest| numbers(rest).next());
        Some(Self { counts: numbers(&words).max().zip(limit).filter(|(asked, limit)| asked > limit) })
    }
}

/// The words of `text` that are whole numbers.
fn numbers(text: &str) -> impl Iterator<Item = u64> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != ',');
    words.filter_map(|word| word.replace(',', "").parse().ok())
}
