//! What a row says about one way to write a call.

/// The opener of a fence that may hold calls. Models often give it the wrong language.
macro_rules! fence {
    () => {
        "```(json;JSON;python;Python;py;tool_code;tool_calls;tool_call;tool_use;tool;function_call;function;plaintext;text;)($L ; $?[; $?{)"
    };
}

mod table;

use strum::Display;
pub use table::CALLS;

use super::Parsers;
use crate::record::Rule;

pub(super) const FENCE: &str = fence!();

/// What MiniMax M3 writes before every tag.
pub(super) const MINIMAX_PREFIX: &str = "]<]minimax[>[";

/// What stands on both sides of a string among bare keys.
pub(super) const STRING_TOKENS: Patterns = &["<|\"|>", "<escape>", "<ctrl46>"];

/// Tokens that end a turn, and go with the call that they follow.
pub(super) const END_TOKENS: Patterns = &[
    "<|(im_end;eot_id;eom_id;endoftext;end_of_text;eot;eom;end;return;observation;END_OF_TURN_TOKEN)|>",
    "<(/s;end_of_turn;turn|;|tool_response;seed:eos;｜end▁of▁sentence｜)>",
];

/// The spellings of one marker.
pub(super) type Patterns = &'static [&'static str];

/// One way to write a call as text.
#[derive(Clone, Copy, Debug)]
pub struct CallDialect {
    /// What a repair is logged under. Its name is the dialect's.
    pub rule: Rule,
    /// The grammar of its body.
    pub family: Family,
    /// Where its opener counts.
    pub strength: Strength,
    /// Who writes it.
    pub models: &'static str,
    /// A call to `get_weather` with the `city` Oslo.
    pub sample: &'static str,
    /// The servers' `--tool-call-parser` for it.
    pub parsers: Parsers,
    /// Wrappers, which name no tool.
    pub(super) open: Patterns,
    pub(super) close: Patterns,
    /// Markers that name the tool, and open a call with or without a wrapper.
    pub(super) head: Patterns,
    /// Heads that count only inside a wrapper.
    pub(super) inner_head: Patterns,
    /// What closes a head.
    pub(super) end: Patterns,
    pub(super) pair: Option<Pair>,
    /// It is some strong row's body without the opener, so that row's closer makes it count
    /// anywhere.
    pub(super) closer_suffices: bool,
}

/// The grammar of a call's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Family {
    /// JSON that holds the name and the arguments.
    #[strum(to_string = "JSON envelope")]
    Envelope,
    /// A name, then JSON arguments.
    #[strum(to_string = "name and JSON")]
    Named,
    /// A tag around each raw value.
    #[strum(to_string = "parameter tags")]
    Parameters,
    /// A tag around each key, and one around its raw value.
    #[strum(to_string = "key and value tags")]
    KeyValue,
    /// Python calls with literal keyword arguments.
    #[strum(to_string = "Python")]
    Python,
    /// An object with bare keys, and a token around each string.
    #[strum(to_string = "bare keys")]
    BareKeys,
}

/// Where an opener counts, always outside code and quotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Strength {
    /// Anywhere.
    Any,
    /// At the start of a line, if only calls follow.
    Line,
    /// If the calls are all of the content.
    Whole,
}

/// The markers around one raw value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pair {
    pub open: &'static str,
    pub close: &'static str,
    pub value: Value,
}

/// How a raw value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// To the character.
    Exact,
    /// With a newline at each end that is not part of it.
    Padded,
    /// Exactly, and its opener says whether it is a string.
    Typed,
    /// Exactly, or in a CDATA section.
    Cdata,
    /// Exactly, in a tag named for its key, or as further such elements.
    Element,
    /// Like `Element`, and padded.
    PaddedElement,
}

impl CallDialect {
    const fn served(self, vllm: &'static str, sglang: &'static str) -> Self {
        Self {
            parsers: Parsers::new(vllm, sglang),
            ..self
        }
    }

    const fn wrapped(self, open: Patterns, close: Patterns) -> Self {
        Self {
            open,
            close,
            ..self
        }
    }

    const fn headed(self, head: Patterns, end: Patterns) -> Self {
        Self { head, end, ..self }
    }

    const fn inside(self, inner_head: Patterns) -> Self {
        Self { inner_head, ..self }
    }

    const fn paired(self, open: &'static str, close: &'static str, value: Value) -> Self {
        Self {
            pair: Some(Pair { open, close, value }),
            ..self
        }
    }

    const fn or_closed(self) -> Self {
        Self {
            closer_suffices: true,
            ..self
        }
    }
}
