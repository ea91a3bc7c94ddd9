//! Bytes to a turn and back: a folder for each API, and none for any vendor.
//!
//! In each folder, `read` and `write` are the request's way in and out, and `decode` and `encode`
//! the answer's. A bridge is one API's reader with another's writer, and that other's decoder with
//! the first one's encoder.

pub mod bridge;
pub mod chat;
mod decoder;
mod encoder;
mod fault;
mod finish;
mod forwarded;
mod framing;
pub mod mark;
pub mod messages;
pub mod ollama;
mod request;
pub mod responses;
mod shortcut;
pub mod sse;
mod unescaper;
mod usage;

pub use bridge::Overflow;
use bytestring::ByteString;
pub use decoder::{Decoded, Decoder};
pub use encoder::Encoder;
pub use fault::Fault;
pub use finish::{PROVIDER_CUT_LOOP, REFUSALS};
pub use forwarded::{Envelope, Forwarded, OpenBlock, Position, Start};
pub use framing::Framing;
use request::RequestWriter;
pub use shortcut::{Pattern, Shortcut};
use unescaper::Unescaper;

use crate::basics::Api;
use crate::turn::conversation::{Conversation, Syntax};
use crate::turn::{Ending, Request};

crate::rules! {
    /// Repairs of a stream's framing.
    RULES: Wire {
        BYTE_ORDER_MARK = "byte-order-mark", "A byte order mark before the first event is dropped.";
        REPLY_FORM = "reply-form", "A whole reply to a request for a stream, or the reverse, is converted.";
        SPLIT_SURROGATE = "split-surrogate", "The halves of a character that lay in two chunks are joined.";
        CONTENT_PARTS = "content-parts", "Text that came as a list of parts, as a JSON value or in a block of the wrong type goes where clients read it.";
        CALL_INDEX = "call-index", "Calls with missing, shared or skipped indexes are numbered from 0.";
        CALL_ID = "call-id", "A call with no id, or with the id of another, gets its own.";
        CALL_HEAD = "call-head", "An id or name that came late, twice or in pieces is sent once.";
        CUMULATIVE_ARGUMENTS = "cumulative-arguments", "Of pieces that each repeat the arguments so far, the last is kept.";
        ARGUMENTS_OBJECT = "arguments-object", "Arguments sent as an object become the string that clients expect, or for Ollama the reverse.";
        KEPT_CALLS = "kept-calls", "The sound calls of a turn that was asked for again keep their places beside those of the answer.";
        FINISH_REASON = "finish-reason", "A finish reason that is missing, or does not match the turn, is set.";
    }
}

/// The protocol of `api`.
pub fn protocol(api: Api) -> &'static Protocol {
    match api {
        Api::Chat => &chat::PROTOCOL,
        Api::Responses => &responses::PROTOCOL,
        Api::Messages => &messages::PROTOCOL,
        Api::Ollama => &ollama::PROTOCOL,
    }
}

/// All that differs between APIs. Each folder fills in one.
pub struct Protocol {
    /// The API's path: below `/v1`, or for Ollama beside it.
    pub path: &'static str,
    /// How the API cuts a stream into frames.
    pub framing: Framing,
    /// How the API spells a request.
    pub syntax: &'static Syntax,
    read: fn(ByteString) -> Request,
    writer: &'static RequestWriter,
    /// Readies a conversation of this API for a bridge. Fails if it asks for what no bridge can
    /// give.
    pub before_bridge: fn(&mut Conversation<'_>) -> Result<(), Fault>,
    /// Completes a conversation that a bridge has brought into this API. Fails if this API cannot
    /// say it.
    pub after_bridge: fn(&mut Conversation<'_>) -> Result<(), Fault>,
    /// Makes a decoder for one answer. The flag says that the client speaks another API.
    pub decoder: fn(bool) -> Box<dyn Decoder>,
    /// Makes an encoder for the form, streamed or whole, that the request asks for.
    pub encoder: fn(&Request, Start<'_>) -> Box<dyn Encoder>,
    /// Writes a keep-alive between the forwarded frames of an answer, given the JSON that opened
    /// it.
    pub keep_alive: fn(&str, &mut Forwarded, &mut Vec<u8>),
    /// The API's events are numbered, and its closing events repeat the whole turn, which must be
    /// kept.
    pub repeats_turn_at_end: bool,
    /// The API can send the arguments of a call in pieces.
    pub streams_calls: bool,
    error_body: fn(&Fault) -> String,
    /// Turns the ending of another API's answer into one of this API, with the calls that the
    /// request declared. Fails if this API cannot carry those calls.
    pub translate_ending: fn(&Request, &mut Ending) -> Result<(), Fault>,
}

impl Protocol {
    /// Reads the few fields that matter. A body that is not a request reads as an empty one: the
    /// provider judges it.
    pub fn read(&self, body: ByteString) -> Request {
        (self.read)(body)
    }

    /// The body for `conversation`, which is in this API.
    pub fn write(&self, conversation: &Conversation<'_>) -> String {
        self.writer.write(conversation)
    }

    /// What the client gets for whole `frames`, if keep-alives among those `forwarded` have used up
    /// their numbers.
    pub fn renumbered(&self, frames: &[u8], forwarded: &Forwarded) -> Option<Vec<u8>> {
        (self.repeats_turn_at_end && forwarded.keep_alives > 0)
            .then(|| responses::renumber(frames, forwarded.keep_alives))
    }

    /// The body of an error that is sent with [`Fault::status`].
    pub fn error_body(&self, fault: &Fault) -> String {
        (self.error_body)(fault)
    }
}
