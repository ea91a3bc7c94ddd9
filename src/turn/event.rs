//! An answer as it streams: what decoders produce, stages change and encoders write.

use std::ops::Range;

use crate::basics::Channel;
use crate::prefetch;

/// What one piece of a stream means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// More text.
    Text(Channel, &'a str),
    /// The provider has signed or encrypted the reasoning so far, so none of it may be cut.
    Signed,
    /// What follows must not overtake held text: a block that corrigo does not read, or a claim about the text so far.
    Barrier,
    /// A block of another kind begins. It is a barrier, except to a whole call that waits for the end of the turn.
    Boundary,
    /// Something that only the encoder of the same API understands. It keeps its place among the released text.
    Foreign(&'a str),
}

impl Event<'_> {
    /// Whether this is some of the answer, rather than a thought, white space or bookkeeping.
    #[inline]
    pub fn is_answer(self) -> bool {
        match self {
            Event::Text(Channel::Content, text) => !text.trim_end().is_empty(),
            event => matches!(event, Event::Barrier | Event::Boundary),
        }
    }
}

/// A queue of events that reuses its memory, so that a clean chunk allocates nothing.
#[derive(Debug, Default)]
pub struct Events {
    text: String,
    /// Each event with its text left out, and where that text lies.
    slots: Vec<(Event<'static>, Range<usize>)>,
}

impl Events {
    /// Appends an event. Text joins the text before it in the same channel.
    #[inline]
    pub fn push(&mut self, event: Event<'_>) {
        let (slot, text) = match event {
            Event::Text(_, "") => return,
            Event::Text(channel, text) => (Event::Text(channel, ""), text),
            Event::Foreign(text) => (Event::Foreign(""), text),
            Event::Signed => (Event::Signed, ""),
            Event::Barrier => (Event::Barrier, ""),
            Event::Boundary => (Event::Boundary, ""),
        };
        let range = self.text.len()..self.text.len() + text.len();
        self.text.push_str(text);
        match (self.slots.last_mut(), slot) {
            (Some((Event::Text(last, _), joined)), Event::Text(channel, _)) if *last == channel => {
                joined.end = range.end
            }
            _ => self.slots.push((slot, range)),
        }
    }

    /// Appends text.
    #[inline]
    pub fn text(&mut self, channel: Channel, text: &str) {
        self.push(Event::Text(channel, text));
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch::end(self.text.as_bytes());
        prefetch::end(&self.slots);
    }

    /// The events in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Event<'_>> {
        self.slots.iter().map(
            #[inline(always)]
            |(slot, range)| match *slot {
                Event::Text(channel, _) => Event::Text(channel, &self.text[range.clone()]),
                Event::Foreign(_) => Event::Foreign(&self.text[range.clone()]),
                other => other,
            },
        )
    }

    /// Bytes of text in the queue.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Whether the queue has no event.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Empties the queue.
    pub fn clear(&mut self) {
        self.text.clear();
        self.slots.clear();
    }
}
