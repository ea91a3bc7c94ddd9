//! OpenAI's Responses.
//!
//! **The problem.** A response says everything several times. The text "Hi." comes as deltas, again
//! when its part is done, again when its item is done, and again in `response.completed`. Every
//! event has a sequence number, and every item an index and an id. So moving `<think>Hm.</think>`
//! out of a message changes all events after it, and Codex reads only the closing ones.
//!
//! **The decision.** `decode` reads each text once, from wherever it first appears, and passes the
//! rest on as foreign events that name their item. `encode` keeps its own list of items (`output`),
//! and writes every closing event from that list, never from the provider's copy. When it takes
//! over in mid-stream, it first replays to nowhere the events that the client has, which rebuilds
//! the list.
//!
//! **The cost.** The whole text of a turn stays in memory, even if it never needs a repair.

mod bridge;
mod call;
mod decode;
mod encode;
mod numbering;
mod output;
mod part;
mod read;
mod reference;
mod write;

pub use call::resolve_name;
pub(super) use numbering::renumber;

use super::bridge::Overflow;
use super::{Fault, Framing, Protocol, finish};
use crate::basics::Api;
use crate::json::{Object, Raw, typed};
use crate::record::Log;
use crate::turn::Finish;

pub(super) static PROTOCOL: Protocol = Protocol {
    path: "/responses",
    framing: Framing::Events,
    syntax: &read::SYNTAX,
    read: read::request,
    writer: &write::WRITER,
    before_bridge: bridge::before_bridge,
    after_bridge: |_| Ok(()),
    decoder: |_| Box::<decode::ResponsesDecoder>::default(),
    encoder: |request, start| Box::new(encode::ResponsesEncoder::new(request, start)),
    keep_alive: numbering::keep_alive,
    streams_calls: true,
    repeats_turn_at_end: true,
    error_body: |fault| {
        Object::new()
            .with("error", error_object(fault, false))
            .finish()
    },
    translate_ending: bridge::translate_ending,
};

/// An error with the code that Codex acts on: in a stream it retries any that it does not know.
fn error_object(fault: &Fault, in_stream: bool) -> String {
    if let Some(original) = fault.original_in(Api::Responses) {
        return Object::from_members(original, &["sequence_number"]).finish();
    }
    let kind = if fault.is_transient() {
        "server_error"
    } else {
        "invalid_request_error"
    };
    let (kind, code) = match fault.code.as_deref() {
        _ if Overflow::find(fault).is_some() => {
            ("invalid_request_error", "context_length_exceeded")
        }
        Some(code @ "insufficient_quota") => (code, code),
        _ if in_stream && fault.status == 429 => ("rate_limit_error", "rate_limit_exceeded"),
        _ if in_stream => (
            kind,
            if fault.is_transient() {
                kind
            } else {
                "invalid_prompt"
            },
        ),
        code => (kind, code.unwrap_or(kind)),
    };
    // Some harnesses go by these words alone.
    let lacks_words =
        in_stream && code == "server_error" && !fault.message.starts_with("server error");
    let message = [
        if lacks_words { "server error: " } else { "" },
        &fault.message,
    ]
    .concat();
    typed(kind)
        .with_text("code", code)
        .with_text("message", &message)
        .with("param", Raw::NULL)
        .finish()
}

/// Why `response`, whose status is `status`, ended. There is no reason for calls.
fn read_finish(status: &str, response: Raw<'_>, log: &mut Log) -> Finish {
    if status == "completed" {
        return Finish::Stop;
    }
    let reason = response
        .get("incomplete_details")
        .get("reason")
        .as_str()
        .filter(|_| status == "incomplete");
    let reason = reason.as_deref().unwrap_or(status);
    finish::record(reason, log);
    // The status tells the client that the turn is not whole, so no reason needs an error.
    let cut = finish::read(reason).ok().filter(Finish::is_cut);
    cut.unwrap_or_else(|| Finish::Other(status.to_owned()))
}
