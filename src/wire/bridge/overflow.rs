//! Recognises a request that is too long for the model. A harness compacts only when told so in its
//! own API's words.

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
/// Other words of a message, a code or a type. "Too many tokens" is none: it is also said of rate
/// limits.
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
    "longer than the context length",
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

/// A provider's report that a request does not fit the model's context.
#[derive(Debug)]
pub struct Overflow {
    /// The most tokens that fit, if it names that.
    pub window: Option<u64>,
    /// The tokens that were asked for, if it names more than fit.
    pub asked: Option<u64>,
}

impl Overflow {
    /// The overflow that `fault` reports.
    pub fn find(fault: &Fault) -> Option<Self> {
        let words = fault.words();
        let after_limit = LIMITS
            .iter()
            .find_map(|phrase| Some(words.split_once(phrase)?.1));
        if fault.status == 429
            || (after_limit.is_none() && !OTHER_SIGNS.iter().any(|sign| words.contains(sign)))
        {
            return None;
        }
        let window = after_limit.and_then(|rest| Self::numbers(rest).first().copied());
        Some(Self {
            window,
            asked: Self::numbers(&fault.message)
                .into_iter()
                .max()
                .filter(|&asked| Some(asked) > window),
        })
    }

    /// The words of `text` that are whole numbers, such as `32,768`.
    pub fn numbers(text: &str) -> Vec<u64> {
        let words =
            text.split(|character: char| !character.is_ascii_alphanumeric() && character != ',');
        // The comma of the range `[1,8192]` groups no digits.
        let is_grouped = |word: &str| word.split(',').skip(1).all(|group| group.len() == 3);
        let numbers = words.flat_map(|word| match word.trim_matches(',') {
            word if is_grouped(word) => vec![word.replace(',', "")],
            list => list.split(',').map(str::to_owned).collect(),
        });
        numbers.filter_map(|number| number.parse().ok()).collect()
    }

    /// Whether `fault` says so in the words on which clients of `api` compact their history.
    pub fn is_understood(fault: &Fault, api: Api) -> bool {
        match api {
            Api::Messages => ["prompt is too long", "exceed context limit"]
                .iter()
                .any(|words| fault.message.contains(words)),
            Api::Responses => fault.code.as_deref() == Some("context_length_exceeded"),
            // Chat Completions has no such words, so its clients know those of many servers.
            _ => true,
        }
    }
}
