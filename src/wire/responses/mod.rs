//! OpenAI's Responses.

mod call;
mod citations;
mod decode;
mod encode;
mod journal;
mod output;
mod part;
mod request;
mod to_chat;
mod tools;

use bytestring::ByteString;

use super::blocks::typed;
use super::bridge::Overflow;
use super::{Decoder, Fault, Protocol, finish};
use crate::basics::Api;
use crate::json::{Object, Raw};
use crate::record::Log;
use crate::turn::{Call, Ending, Finish, Request, Transcript};

/// The Responses API.
#[derive(Debug)]
pub struct Responses;

impl Protocol for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn read(&self, body: ByteString) -> Request {
        request::read(body)
    }

    fn decoder(&self, _: bool) -> Box<dyn Decoder> {
        Box::<decode::ResponsesDecoder>::default()
    }

    fn error_body(&self, fault: &Fault) -> String {
        Object::new().with("error", error_object(fault, false)).finish()
    }

    fn follow_up(&self, body: Raw<'_>, turn: &Transcript, results: &[String]) -> String {
        request::follow_up(body, turn, results)
    }

    fn without_marked_reasoning(&self, body: Raw<'_>) -> Option<String> {
        request::without_marked_reasoning(body)
    }

    fn to_chat(&self, body: Raw<'_>, log: &mut Log) -> Result<String, Fault> {
        to_chat::translate(body, log)
    }

    fn resolve_names(&self, request: &Request, calls: &mut [Call]) {
        calls.iter_mut().for_each(|call| call::resolve_name(request, call));
    }

    fn adopt(&self, request: &Request, ending: &mut Ending) -> Result<(), Fault> {
        call::adopt(request, ending)
    }
}

/// An error with the code that Codex acts on: in a stream it retries any that it does not know.
fn error_object(fault: &Fault, in_stream: bool) -> String {
    if let Some(original) = fault.original_in(Api::Responses) {
        return Object::from_members(original, &["sequence_number"]).finish();
    }
    let kind = if fault.is_transient() { "server_error" } else { "invalid_request_error" };
    let (kind, code) = match fault.code.as_deref() {
        _ if Overflow::find(fault, Api::Responses).is_some() => ("invalid_request_error", "context_length_exceeded"),
        Some(code @ "insufficient_quota") => (code, code),
        _ if in_stream && fault.status == 429 => ("rate_limit_error", "rate_limit_exceeded"),
        _ if in_stream => (kind, if fault.is_transient() { kind } else { "invalid_prompt" }),
        code => (kind, code.unwrap_or(kind)),
    };
    // Some harnesses go by these words alone.
    let lacks_words = in_stream && code == "server_error" && !fault.message.starts_with("server error");
    let message = [if lacks_words { "server error: " } else { "" }, &fault.message].concat();
    typed(kind).with_text("code", code).with_text("message", &message).with("param", Raw::NULL).finish()
}

/// Why `response`, whose status is `status`, ended. There is no reason for calls.
fn read_finish(status: &str, response: Raw<'_>, log: &mut Log) -> Finish {
    if status == "completed" {
        return Finish::Stop;
    }
    let reason = response.get("incomplete_details").get("reason").as_str().filter(|_| status == "incomplete");
    let reason = reason.as_deref().unwrap_or(status);
    finish::record(reason, log);
    // The status tells the client that the turn is not whole, so no reason needs an error.
    let cut = finish::read(reason).ok().filter(|finish| matches!(finish, Finish::Length | Finish::Filtered));
    cut.unwrap_or_else(|| Finish::Other(status.to_owned()))
}
