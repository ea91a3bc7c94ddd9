//! What the client has received of the provider's own frames, and under which numbers.

use super::output::Numbered;
use crate::json::Raw;
use crate::turn::{Event, Events};
use crate::wire::blocks::write_number;
use crate::wire::sse::{self, Frame, Framer};

#[derive(Debug, Default)]
pub struct Journal {
    /// The events so far. An encoder that takes over needs them, since closing events repeat all text.
    pub events: Events,
    next_number: u64,
    /// The size of `events`, and `next_number`, when the client last had everything.
    forwarded: (usize, u64),
    /// Each one moves the numbers of all later frames up.
    keep_alives: u64,
}

impl Journal {
    /// Notes a frame with the `sequence_number` given, if it has one.
    #[inline]
    pub fn count(&mut self, number: Option<u64>) {
        self.next_number = number.unwrap_or(self.next_number).saturating_add(1);
    }

    /// `frames` with room in their numbers for the keep-alives so far, if there were any.
    #[inline]
    pub fn renumbered(&self, frames: &[u8]) -> Option<Vec<u8>> {
        (self.keep_alives > 0).then(|| renumber(frames, self.keep_alives))
    }

    #[inline]
    pub fn mark(&mut self) {
        self.forwarded = (self.events.bytes(), self.next_number);
    }

    /// Writes a keep-alive that repeats the response as it was at its `opening`.
    pub fn keep_alive(&mut self, opening: &str, out: &mut Vec<u8>) {
        if self.forwarded.0 == 0 || opening.is_empty() {
            // SDKs take no event before `response.created`, and the response's id is the provider's to give.
            return out.extend_from_slice(b": keep-alive\n\n");
        }
        let mut events = Numbered { is_streaming: true, next: self.next_for_client() };
        events.write("response.in_progress", |event| event.with("response", opening), out);
        self.keep_alives += 1;
    }

    /// The number of the client's next event.
    pub fn next_for_client(&self) -> u64 {
        self.forwarded.1.saturating_add(self.keep_alives)
    }

    /// The events up to the last mark.
    pub fn received(&self) -> impl Iterator<Item = Event<'_>> {
        let mut left = self.forwarded.0;
        self.events.iter().map_while(move |event| {
            let (Event::Text(_, text) | Event::Foreign(text)) = event else { return None };
            let part = text.get(..left.min(text.len())).filter(|part| !part.is_empty())?;
            left -= part.len();
            Some(if let Event::Text(channel, _) = event { Event::Text(channel, part) } else { event })
        })
    }
}

/// `frames` with `shift` added to the number of each.
fn renumber(mut frames: &[u8], shift: u64) -> Vec<u8> {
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
    let Frame { raw, event, data, .. } = Frame::parse(std::str::from_utf8(frame).ok()?);
    let data = data?;
    let number = Raw::new(&data).get("sequence_number");
    let shifted = number.as_u64()?.saturating_add(shift);
    if let std::borrow::Cow::Owned(joined) = &data {
        sse::write(event, crate::json::splice(joined, [(number.range_in(joined), shifted.to_string())]), out);
    } else {
        let at = number.range_in(raw);
        out.extend_from_slice(&frame[..at.start]);
        write_number(shifted, out);
        out.extend_from_slice(&frame[at.end..]);
    }
    Some(())
}
