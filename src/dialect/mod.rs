//! Dialects of leaked calls and think markup, as rows of data.
//!
//! A *row* describes one dialect. It is *strong* if its markers are never ordinary text, as with
//! `<tool_call>`, and *weak* if they may be, as with bare JSON: see [`Strength`]. This module only
//! reads markup. Whether a call is meant is decided in [`markup`](crate::mend::answer::markup).
//!
//! A row names its markers as patterns. Calls fall into six [families](Family), each with one
//! parser, so a new dialect of a known family is one row in `calls/table.rs` and one case in the
//! corpus.

mod bare_keys;
mod block;
mod broken;
mod calls;
mod damaged;
mod envelope;
mod json_body;
mod literal;
mod pairs;
mod pattern;
mod prefix_filter;
mod python;
mod reader;
mod rows;
mod thinks;
mod tools;
mod trailer;

pub(crate) use block::{Block, Place, Surroundings, read};
pub use calls::{CALLS, CallDialect, Family, Strength};
pub(crate) use damaged::{is_marker_remnant, named_tool, read_damaged, read_lone_closer};
pub use pairs::argument_pairs;
pub(crate) use pattern::{Cursor, More, first_bytes};
pub(crate) use prefix_filter::{CALL_START_BYTES, PrefixFilter, may_open};
pub(crate) use thinks::{LEFTOVER_CLOSER, NO_OPENER};
pub use thinks::{THINKS, ThinkDialect};
pub(crate) use trailer::{after_trailer, starts_result};

crate::rules! {
    /// What can be wrong with a block of call markup.
    FLAWS: Leak {
        UNDECLARED = "undeclared-call", "The markup names no tool, or one that the request does not declare.";
        FORBIDDEN = "forbidden-call", "The request's `tool_choice` does not allow the call, or the provider stores the turn and would not know of it.";
        CUT = "cut-markup", "The turn was cut, or it ended before the markup was whole.";
        AMBIGUOUS = "ambiguous-markup", "A key repeats or a value holds the call's own markers, so there are two readings.";
        BROKEN = "broken-markup", "The body does not parse, or holds more than a name and literal arguments.";
        DAMAGED = "damaged-markup", "Text that starts or ends like a call names a declared tool, and no dialect reads it.";
        UNMARKED = "unmarked-call", "A form that counts only as the whole content, such as bare JSON, follows prose.";
        UNFIT = "unfit-markup", "The form is also ordinary text, and its arguments do not pass the tool's schema.";
    }
}

/// The names under which model servers know a dialect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parsers {
    /// The value of vLLM's `--tool-call-parser` or `--reasoning-parser`.
    pub vllm: Option<&'static str>,
    /// The value of SGLang's flag of the same name.
    pub sglang: Option<&'static str>,
}

impl Parsers {
    const NONE: Self = Self::new("", "");

    const fn new(vllm: &'static str, sglang: &'static str) -> Self {
        Self {
            vllm: if vllm.is_empty() { None } else { Some(vllm) },
            sglang: if sglang.is_empty() {
                None
            } else {
                Some(sglang)
            },
        }
    }
}
