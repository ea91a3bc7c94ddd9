//! OpenAI's Chat Completions, as every provider writes it.

mod calls;
mod decode;
mod details;
mod encode;
mod read;
mod write;

use bytestring::ByteString;
pub(super) use read::{read_format, read_tool_choice};

use super::{Decoder, Encoder, Fault, Forwarded, Protocol, Start};
use crate::basics::Api;
use crate::json::{Object, Raw};
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Syntax};

/// The Chat Completions API.
#[derive(Debug)]
pub struct Chat;

impl Protocol for Chat {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn syntax(&self) -> &'static Syntax {
        &read::SYNTAX
    }

    fn read(&self, body: ByteString) -> Request {
        read::request(body)
    }

    fn write(&self, conversation: &Conversation<'_>) -> String {
        write::request(conversation)
    }

    fn enter(&self, conversation: &mut Conversation<'_>) {
        // The other APIs always end a stream with its usage.
        if conversation.asked().stream {
            conversation.parameters.set_member("stream_options.include_usage", true);
        }
    }

    fn decoder(&self, bridged: bool) -> Box<dyn Decoder> {
        Box::new(decode::ChatDecoder::new(bridged))
    }

    fn error_body(&self, fault: &Fault) -> String {
        Object::new().with("error", error_object(fault)).with_some("usage", fault.usage.as_ref()).finish()
    }

    fn encoder(&self, request: &Request, start: Start<'_>) -> Box<dyn Encoder> {
        Box::new(encode::ChatEncoder::new(request, &start))
    }

    fn keep_alive(&self, opening: &str, forwarded: &mut Forwarded, out: &mut Vec<u8>) {
        // Until some of this answer has gone out, another attempt with another id may yet replace it.
        encode::keep_alive(if forwarded.position.has_id { Raw::new(opening) } else { Raw::NULL }, out);
    }
}

/// An error as both of OpenAI's APIs write it.
pub(crate) fn error_object(fault: &Fault) -> String {
    if let Some(source) = fault.original_in(Api::Chat) {
        return source.source().to_owned();
    }
    let kind = if fault.is_transient() { "server_error" } else { "invalid_request_error" };
    let error = Object::new().with_text("message", &fault.message).with_text("type", kind).with("param", Raw::NULL);
    error.with_text("code", fault.code.as_deref().unwrap_or(kind)).to_string()
}
