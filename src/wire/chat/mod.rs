//! OpenAI's Chat Completions, as every provider writes it.

mod bridge;
mod calls;
mod decode;
mod details;
mod encode;
mod read;
pub mod usage_chunk;
mod write;

pub(super) use read::{read_format, read_tool, read_tool_choice};
pub(super) use write::write_tool;
pub(crate) use write::{response_format, tool_choice};

use super::{Fault, Framing, Protocol};
use crate::basics::Api;
use crate::json::{Object, Raw};

pub(super) static PROTOCOL: Protocol = Protocol {
    path: "/chat/completions",
    framing: Framing::Events,
    syntax: &read::SYNTAX,
    read: read::request,
    writer: &write::WRITER,
    before_bridge: bridge::before_bridge,
    after_bridge: bridge::after_bridge,
    decoder: |bridged| Box::new(decode::ChatDecoder::new(bridged)),
    encoder: |request, start| Box::new(encode::ChatEncoder::new(request, &start)),
    keep_alive: encode::keep_alive,
    streams_calls: true,
    repeats_turn_at_end: false,
    error_body: |fault| {
        Object::new()
            .with("error", error_object(fault))
            .with_some("usage", fault.usage.as_ref())
            .finish()
    },
    translate_ending: bridge::translate_ending,
};

/// The provider's own error object, or one like it.
fn error_object(fault: &Fault) -> String {
    if let Some(source) = fault.original_in(Api::Chat) {
        return source.source().to_owned();
    }
    let kind = if fault.is_transient() {
        "server_error"
    } else {
        "invalid_request_error"
    };
    let code = fault.code.as_deref().unwrap_or(kind);
    let message = match code {
        // Some harnesses go by this code, and others by OpenAI's words.
        "context_length_exceeded" => format!(
            "Your input exceeds the context window of this model: {}",
            fault.message
        ),
        _ => fault.message.clone(),
    };
    let error = Object::new()
        .with_text("message", &message)
        .with_text("type", kind)
        .with("param", Raw::NULL);
    error.with_text("code", code).finish()
}
