//! Ollama's own `/api/chat`.
//!
//! Ollama also speaks Chat Completions, but there it cannot be told a context window, drops old
//! messages without a word, and hides an error in mid-stream. Its own answer is one JSON object on
//! each line:
//!
//! ```text
//! {"model":"m","created_at":"…","message":{"role":"assistant","content":"Hi."},"done":false}
//! {"model":"m","created_at":"…","message":{"role":"assistant","content":""},"done":true,"done_reason":"stop"}
//! ```
//!
//! An unstreamed reply is one such object. A call arrives whole, with its arguments as an object
//! and perhaps no id, and `done_reason` is `stop` after calls too.

mod bridge;
mod decode;
mod encode;
mod read;
mod write;

pub use bridge::pair_by_id;
pub use encode::timestamp;

use super::bridge::Overflow;
use super::{Fault, Framing, Protocol};
use crate::json::Object;

/// How Ollama says that a request is too long for the model.
const TOO_LONG: &str = "the input length exceeds the context length";

pub(super) static PROTOCOL: Protocol = Protocol {
    path: "/api/chat",
    framing: Framing::Lines,
    syntax: &read::SYNTAX,
    read: read::request,
    writer: &write::WRITER,
    before_bridge: bridge::before_bridge,
    after_bridge: bridge::after_bridge,
    decoder: |_| Box::<decode::OllamaDecoder>::default(),
    encoder: |request, start| Box::new(encode::OllamaEncoder::new(request, &start)),
    keep_alive: |opening, _, out| encode::keep_alive(opening, out),
    repeats_turn_at_end: false,
    streams_calls: false,
    error_body,
    translate_ending: bridge::translate_ending,
};

/// An error's body, which is also the last line of a stream that fails.
fn error_body(fault: &Fault) -> String {
    let words = &fault.message;
    match Overflow::find(fault) {
        Some(_) if !words.contains(TOO_LONG) => {
            Object::new().with_text("error", &format!("{TOO_LONG}: {words}"))
        }
        _ => Object::new().with_text("error", words),
    }
    .finish()
}
