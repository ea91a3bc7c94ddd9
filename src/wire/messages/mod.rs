//! Anthropic's Messages.

mod adopt;
mod block;
mod count;
mod decode;
mod encode;
mod id;
mod keep_alive;
mod leave;
mod read;
mod write;

use bytestring::ByteString;
pub use count::count_tokens;

use super::blocks::typed;
use super::bridge::Overflow;
use super::{Decoder, Encoder, Fault, Forwarded, Protocol, Start};
use crate::basics::Api;
use crate::turn::conversation::{Conversation, Syntax};
use crate::turn::{Ending, Request};

/// The Messages API.
#[derive(Debug)]
pub struct Messages;

impl Protocol for Messages {
    fn path(&self) -> &'static str {
        "/messages"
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

    fn leave(&self, conversation: &mut Conversation<'_>) -> Result<(), Fault> {
        leave::for_bridge(conversation)
    }

    fn decoder(&self, _: bool) -> Box<dyn Decoder> {
        Box::<decode::MessagesDecoder>::default()
    }

    fn error_body(&self, fault: &Fault) -> String {
        error(fault, false)
    }

    fn encoder(&self, request: &Request, start: Start<'_>) -> Box<dyn Encoder> {
        Box::new(encode::MessagesEncoder::new(request, &start))
    }

    fn keep_alive(&self, _: &str, forwarded: &mut Forwarded, out: &mut Vec<u8>) {
        keep_alive::write(forwarded.position, &mut forwarded.keep_alives, out);
    }

    fn adopt(&self, request: &Request, ending: &mut Ending) -> Result<(), Fault> {
        adopt::adopt(request, ending)
    }
}

/// An error's body or event. In a stream, `overloaded_error` is the one type that every harness retries, and
/// only a rate limit keeps its own, since a client should wait longer after it.
fn error(fault: &Fault, in_stream: bool) -> String {
    let body = typed("error");
    if let Some(original) = fault.original_in(Api::Messages) {
        return body.with("error", original).finish();
    }
    let words = &fault.message;
    if let Some(overflow) = Overflow::find(fault, Api::Messages) {
        let message = match overflow.counts {
            Some((asked, limit)) => format!("prompt is too long: {asked} tokens > {limit} maximum ({words})"),
            None => format!("prompt is too long: {words}"),
        };
        return body.with("error", typed("invalid_request_error").with_text("message", &message)).finish();
    }
    let kind = match fault.status {
        500.. if in_stream => "overloaded_error",
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        504 => "timeout_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    body.with("error", typed(kind).with_text("message", words)).finish()
}
