//! Keep-alives among the provider's own frames. Each is an event, so it moves the sequence numbers
//! of all later frames up by one.

use super::output::EventWriter;
use crate::json::{Raw, write_number};
use crate::wire::Forwarded;
use crate::wire::sse::{self, Frame, Framer};

/// The number of the client's next event.
pub fn next_number(forwarded: &Forwarded) -> u64 {
    forwarded
        .position
        .next
        .saturating_add(forwarded.keep_alives)
}

/// Writes a keep-alive that repeats the response as it was at its `opening`.
pub fn keep_alive(opening: &str, forwarded: &mut Forwarded, out: &mut Vec<u8>) {
    if forwarded.events.is_empty() || opening.is_empty() {
        // SDKs take no event before `response.created`, and the response's id is the provider's to
        // give.
        return out.extend_from_slice(b": keep-alive\n\n");
    }
    let mut events = EventWriter {
        is_streaming: true,
        next: next_number(forwarded),
    };
    events.write(
        "response.in_progress",
        |event| event.with("response", opening),
        out,
    );
    forwarded.keep_alives += 1;
}

/// `frames` with `shift` added to the number of each.
pub fn renumber(mut frames: &[u8], shift: u64) -> Vec<u8> {
    let (mut framer, mut out) = (Framer::default(), Vec::with_capacity(frames.len() + 8));
    while !frames.is_empty() {
        let frame;
        (frame, frames) = frames.split_at(framer.end_of_event(frames).unwrap_or(frames.len()));
        if renumber_frame(frame, shift, &mut out).is_none() {
            out.extend_from_slice(frame);
        }
    }
    out
}

fn renumber_frame(frame: &[u8], shift: u64, out: &mut Vec<u8>) -> Option<()> {
    let Frame {
        raw, event, data, ..
    } = Frame::parse(std::str::from_utf8(frame).ok()?);
    let data = data?;
    let number = Raw::new(&data).get("sequence_number");
    let shifted = number.as_u64()?.saturating_add(shift);
    if let std::borrow::Cow::Owned(joined) = &data {
        sse::write(
            event,
            crate::json::splice(joined, [(number.range_in(joined), shifted.to_string())]),
            out,
        );
    } else {
        let at = number.range_in(raw);
        out.extend_from_slice(&frame[..at.start]);
        write_number(shifted, out);
        out.extend_from_slice(&frame[at.end..]);
    }
    Some(())
}
