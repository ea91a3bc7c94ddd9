//! The kit's requests and frames of Chat Completions, and what a client makes of a stream.

pub use kit::apis::chat::*;

use super::Message;

/// What a client assembles from a stream.
#[derive(Debug, Default, PartialEq)]
pub struct Assembled {
    pub reasoning: String,
    pub content: String,
    pub arguments: String,
    pub finish: String,
    /// The message of an error event.
    pub error: String,
}

pub fn assemble(stream: &Message) -> Assembled {
    let events = stream.events();
    let join = |pointer: &str| {
        events
            .iter()
            .filter_map(|event| event.pointer(pointer)?.as_str())
            .collect()
    };
    Assembled {
        reasoning: join("/choices/0/delta/reasoning_content"),
        content: join("/choices/0/delta/content"),
        arguments: join("/choices/0/delta/tool_calls/0/function/arguments"),
        finish: join("/choices/0/finish_reason"),
        error: join("/error/message"),
    }
}
