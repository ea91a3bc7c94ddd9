//! OpenAI's Chat Completions, as every provider writes it.

mod calls;
mod decode;
mod details;
mod encode;
mod request;

use bytestring::ByteString;
pub(crate) use encode::{UNSIGNED_FOR_GEMINI, is_gemini};
pub use request::{fields_and_texts, read_format, read_tool_choice, text_parts};

use super::{Decoder, Fault, Protocol};
use crate::basics::Api;
use crate::json::{Object, Raw};
use crate::turn::{Request, Transcript};

/// The Chat Completions API.
#[derive(Debug)]
pub struct Chat;

impl Protocol for Chat {
    fn path(&self) -> &'static str {
        "/chat/completions"
    }

    fn read(&self, body: ByteString) -> Request {
        request::read(body)
    }

    fn decoder(&self, bridged: bool) -> Box<dyn Decoder> {
        Box::new(decode::ChatDecoder::new(bridged))
    }

    fn error_body(&self, fault: &Fault) -> String {
        Object::new().with("error", error_object(fault)).with_some("usage", fault.usage.as_ref()).finish()
    }

    fn follow_up(&self, body: Raw<'_>, turn: &Transcript, results: &[String]) -> String {
        request::follow_up(body, turn, results)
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
