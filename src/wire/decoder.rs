//! What every API's decoder is, and the steps that they share.

use super::sse::Frame;
use super::{Fault, Pattern, Position};
use crate::basics::{Api, Usage};
use crate::json::Raw;
use crate::record::{End, Log};
use crate::turn::{Call, Ending, Events};

/// Far more than any model calls in one turn. A call with no arguments counts against no limit in
/// bytes.
const MOST_CALLS: usize = 4096;

/// Where a decoder puts what it reads.
#[derive(Debug)]
pub struct Decoded<'a> {
    /// The events, in order.
    pub events: &'a mut Events,
    /// A repair logged here ends the forwarding of raw frames.
    pub log: &'a mut Log,
}

/// Reads one answer.
pub trait Decoder: Send {
    /// Reads a frame. If the frame is only more text, returns the values in which the next such
    /// frame would differ.
    ///
    /// A comment or a `ping` yields no event. If a `ping` were passed on, it would put off the
    /// keep-alives that a client does count.
    fn frame<'f>(
        &mut self,
        frame: &'f Frame<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'f>>, Fault>;

    /// Reads a frame that matched the last [`Pattern`]: the inside of its text string, and its
    /// number if it has one.
    fn more(&mut self, escaped: &str, number: Option<u64>, out: &mut Decoded<'_>);

    /// Reads an unstreamed reply, which is valid JSON.
    fn whole(&mut self, body: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault>;

    /// Whether the frames so far must wait: a call has begun, the turn's end is in sight, or a
    /// block has opened and its first text may yet turn it into something else.
    fn is_holding(&self) -> bool;

    /// Whether the stream's last event has come.
    fn is_done(&self) -> bool;

    /// The answer has ended. Fails if the provider did not finish the turn.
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

/// The JSON of `frame`, unless it has none. Fails if the frame is an error, or is damaged.
pub fn read_frame<'f>(api: Api, frame: &'f Frame<'_>) -> Result<Option<Raw<'f>>, Fault> {
    if let Some(error) = frame.error.or(frame
        .data
        .as_deref()
        .filter(|_| frame.event == Some("error")))
    {
        return Err(Fault::from_provider(api, None, error));
    }
    frame
        .data
        .as_deref()
        .filter(|_| !frame.is_done())
        .map(Fault::check_event)
        .transpose()
}

/// Fails if `event`, whose `type` is `kind`, reports a failure of the turn.
pub fn check_error(api: Api, kind: Raw<'_>, event: Raw<'_>) -> Result<(), Fault> {
    // An event of any other type may hold the error of a server tool, which does not end the turn.
    if kind.text() == "error" || (kind.is_blank() && !event.get("error").is_unset()) {
        return Err(Fault::from_provider(api, None, event.source()));
    }
    Ok(())
}

/// Fails if no more calls or blocks may be held after `count`.
pub fn check_held(count: usize) -> Result<(), Fault> {
    if count >= MOST_CALLS {
        return Err(Fault::new(
            End::TooLarge,
            format_args!("the turn has more than {MOST_CALLS} calls"),
        ));
    }
    Ok(())
}
