//! Anthropic's Messages.

mod block;
mod bridge;
mod count;
mod decode;
mod encode;
mod id;
mod keep_alive;
mod read;
mod write;

pub use count::count_tokens;

use super::bridge::Overflow;
use super::{Fault, Framing, Protocol};
use crate::basics::Api;
use crate::json::typed;

pub(super) static PROTOCOL: Protocol = Protocol {
    path: "/messages",
    framing: Framing::Events,
    syntax: &read::SYNTAX,
    read: read::request,
    writer: &write::WRITER,
    before_bridge: bridge::before_bridge,
    after_bridge: |_| Ok(()),
    decoder: |_| Box::<decode::MessagesDecoder>::default(),
    encoder: |request, start| Box::new(encode::MessagesEncoder::new(request, &start)),
    keep_alive: |_, forwarded, out| {
        keep_alive::write(forwarded.position, &mut forwarded.keep_alives, out)
    },
    streams_calls: true,
    repeats_turn_at_end: false,
    error_body: |fault| error(fault, false),
    translate_ending: bridge::translate_ending,
};

/// An error's body or event. In a stream, `overloaded_error` is the one type that every harness
/// retries, and only a rate limit keeps its own, since a client should wait longer after it.
fn error(fault: &Fault, in_stream: bool) -> String {
    let body = typed("error");
    if let Some(original) = fault.original_in(Api::Messages) {
        return body.with("error", original).finish();
    }
    let words = &fault.message;
    if let Some(overflow) = Overflow::find(fault) {
        let message = match overflow.asked.zip(overflow.window) {
            Some((asked, limit)) => {
                format!("prompt is too long: {asked} tokens > {limit} maximum ({words})")
            }
            None => format!("prompt is too long: {words}"),
        };
        return body
            .with(
                "error",
                typed("invalid_request_error").with_text("message", &message),
            )
            .finish();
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
    body.with("error", typed(kind).with_text("message", words))
        .finish()
}
