//! OpenAI's Chat Completions, as every provider writes it.

mod calls;
mod decode;
mod details;
mod encode;
mod read;
pub mod usage_chunk;
mod write;

pub(super) use read::{read_format, read_tool_choice};
pub(super) use write::tool_choice;

use super::{Fault, Protocol};
use crate::basics::Api;
use crate::json::{Object, Raw};

pub(super) static PROTOCOL: Protocol = Protocol {
    path: "/chat/completions",
    syntax: &read::SYNTAX,
    read: read::request,
    writer: &write::WRITER,
    before_bridge: |_| Ok(()),
    // The other APIs always end a stream with its usage.
    after_bridge: |conversation| {
        if conversation.asked().stream {
            usage_chunk::ask_for(conversation);
        }
    },
    decoder: |bridged| Box::new(decode::ChatDecoder::new(bridged)),
    encoder: |request, start| Box::new(encode::ChatEncoder::new(request, &start)),
    keep_alive: encode::keep_alive,
    repeats_turn_at_end: false,
    error_body: |fault| {
        Object::new().with("error", error_object(fault)).with_some("usage", fault.usage.as_ref()).finish()
    },
    translate_ending: |_, _| Ok(()),
};

/// The provider's own error object, or one like it.
fn error_object(fault: &Fault) -> String {
    if let Some(source) = fault.original_in(Api::Chat) {
        return source.source().to_owned();
    }
    let kind = if fault.is_transient() { "server_error" } else { "invalid_request_error" };
    let error = Object::new().with_text("message", &fault.message).with_text("type", kind).with("param", Raw::NULL);
    error.with_text("code", fault.code.as_deref().unwrap_or(kind)).to_string()
}
