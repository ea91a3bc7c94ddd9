//! Bytes to a turn and back: a folder for each API, and none for any vendor.
//!
//! In each folder, `read` and `write` are the request's way in and out, and `decode` and `encode` the
//! answer's. A bridge is one API's reader with another's writer, and that other's decoder with the
//! first one's encoder.

mod blocks;
pub mod bridge;
pub mod chat;
mod fault;
mod finish;
mod forwarded;
pub mod mark;
pub mod messages;
mod pieces;
pub mod responses;
mod shortcut;
pub mod sse;
mod usage;

use bytestring::ByteString;
pub use fault::Fault;
pub use finish::REFUSALS;
pub use forwarded::{Envelope, Forwarded, OpenBlock, Position, Start};
pub(crate) use pieces::Pieces;
pub use shortcut::{Pattern, Shortcut};

use crate::basics::{Api, Usage};
use crate::json::Raw;
use crate::record::Log;
use crate::turn::conversation::{Conversation, Syntax};
use crate::turn::{Call, Ending, Event, Events, Request};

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
        ARGUMENTS_OBJECT = "arguments-object", "Arguments sent as an object become the string that clients expect.";
        KEPT_CALLS = "kept-calls", "The sound calls of a turn that was asked for again go out before those of the answer.";
        FINISH_REASON = "finish-reason", "A finish reason that is missing, or does not match the turn, is set.";
    }
}

/// The protocol of `api`.
pub fn protocol(api: Api) -> &'static dyn Protocol {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
    }
}

/// All that differs between APIs.
pub trait Protocol: Sync {
    /// Its path below `/v1`.
    fn path(&self) -> &'static str;

    /// How it spells a request.
    fn syntax(&self) -> &'static Syntax;

    /// Reads the few fields that matter. A body that is not a request reads as an empty one: the provider judges it.
    fn read(&self, body: ByteString) -> Request;

    /// The body for `conversation`, which is in this API.
    fn write(&self, conversation: &Conversation<'_>) -> String;

    /// Readies a conversation of this API for a bridge. Fails if it asks for what no bridge can give.
    fn leave(&self, _conversation: &mut Conversation<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Completes a conversation that a bridge has brought into this API.
    fn enter(&self, _conversation: &mut Conversation<'_>) {}

    /// A decoder for one answer. `bridged` says that the client speaks another API.
    fn decoder(&self, bridged: bool) -> Box<dyn Decoder>;

    /// An encoder that goes on from `start`, in the form (streamed or whole) that `request` asks for.
    fn encoder(&self, request: &Request, start: Start<'_>) -> Box<dyn Encoder>;

    /// Writes a keep-alive between the `forwarded` frames of the answer that has this `opening`.
    fn keep_alive(&self, opening: &str, forwarded: &mut Forwarded, out: &mut Vec<u8>);

    /// What the client gets for whole `frames`, if keep-alives among those `forwarded` have used up their numbers.
    fn renumbered(&self, _frames: &[u8], _forwarded: &Forwarded) -> Option<Vec<u8>> {
        None
    }

    /// Whether its closing events repeat the whole turn, so that all of a turn must be kept.
    fn repeats_turn_at_end(&self) -> bool {
        false
    }

    /// The body of an error that is sent with [`Fault::status`].
    fn error_body(&self, fault: &Fault) -> String;

    /// Gives `calls` the names under which `request` declares their tools, where this API has two ways to say one.
    fn resolve_names(&self, _request: &Request, _calls: &mut [Call]) {}

    /// Turns the `ending` of a Chat Completions answer into one of this API, with the calls that `request` declared.
    fn adopt(&self, _request: &Request, _ending: &mut Ending) -> Result<(), Fault> {
        Ok(())
    }
}

/// Where a decoder puts what it reads.
#[derive(Debug)]
pub struct Sink<'a> {
    /// The events, in order.
    pub events: &'a mut Events,
    /// A repair logged here ends the forwarding of raw frames.
    pub log: &'a mut Log,
}

/// Reads one answer.
pub trait Decoder: Send {
    /// Reads a frame. If it is only more text, returns the values in which the next such frame would differ.
    ///
    /// A comment or a `ping` yields no event. Encoded, it would put off the keep-alives that a client does count.
    fn frame<'f>(&mut self, frame: &'f sse::Frame<'_>, sink: &mut Sink<'_>) -> Result<Option<Pattern<'f>>, Fault>;

    /// Reads a frame that matched the last [`Pattern`]: the inside of its text string, and its number if it has one.
    fn more(&mut self, escaped: &str, number: Option<u64>, sink: &mut Sink<'_>);

    /// Reads an unstreamed reply, which is valid JSON.
    fn whole(&mut self, body: Raw<'_>, sink: &mut Sink<'_>) -> Result<(), Fault>;

    /// Whether the frames so far must wait: a call has begun, the turn's end is in sight, or a block has opened
    /// and its first text may yet turn it into something else.
    fn is_holding(&self) -> bool;

    /// Whether the stream's last event has come.
    fn is_done(&self) -> bool;

    /// No more will come. Fails if the provider did not finish the turn.
    fn end(&mut self, log: &mut Log) -> Result<Ending, Fault>;

    /// The calls as far as they came, for the record of an attempt that failed.
    fn partial_calls(&self) -> Vec<Call>;

    /// The token counts so far.
    fn usage(&self) -> Option<Usage>;

    /// Bytes other than text and arguments that are kept until the turn ends.
    fn kept_bytes(&self) -> usize {
        0
    }

    /// The JSON object that has the answer's `id` and `model`, or nothing if it has not come.
    fn opening(&self) -> &str;

    /// How far the stream has come.
    fn position(&self) -> Position;
}

/// Writes one turn to the client. It may be fed by several attempts, and an unstreamed one writes only at the end.
pub trait Encoder: Send {
    /// Writes reasoning, content or something foreign. Calls come with the ending.
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>);

    /// The attempt that wrote the events so far was given up, and any that follow come from another.
    fn restart(&mut self, _out: &mut Vec<u8>) {}

    /// Writes a keep-alive.
    fn keep_alive(&mut self, out: &mut Vec<u8>);

    /// Writes the calls and the end of the turn.
    fn end(&mut self, ending: &Ending, out: &mut Vec<u8>);

    /// Ends a stream in the error that clients retry. An open block stays open, so that they drop it.
    fn fail(&mut self, fault: &Fault, out: &mut Vec<u8>);
}
