//! An answer as it streams: what decoders produce, stages change and encoders write.

use std::ops::Range;

use crate::basics::Channel;

/// What one piece of a stream means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// More reasoning or content.
    Text(Channel, &'a str),
    /// A call begins. The whole calls come with the [`Ending`](super::Ending).
    CallStart {
        /// Its position among what the decoder holds for the ending. The first call has 0.
        position: usize,
        /// Its tool, as far as the provider has named it.
        name: &'a str,
    },
    /// More of a call's arguments, or of a block that waits behind a call.
    CallPiece {
        /// The position of that call or block.
        position: usize,
        /// The text.
        text: &'a str,
    },
    /// The provider has signed or encrypted the reasoning so far, so none of it may be cut.
    Signed,
    /// What follows refers to the text so far, as a citation does. A stage must release what it
    /// holds, unchanged.
    TextPinned,
    /// A block of another kind begins, such as a web search. A stage must release what it holds,
    /// but for a whole call that waits for the end of the turn.
    OtherBlock,
    /// Something that only the encoder of the same API understands. It keeps its place among the
    /// released text.
    Foreign(ForeignEvent<'a>),
}

/// An event in its provider's own JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ForeignEvent<'a> {
    /// The event.
    pub json: &'a str,
    /// In Responses, the position of the item that it is about.
    pub item: Option<usize>,
    /// What an encoder must know of it.
    pub kind: ForeignKind,
}

/// How a foreign event bears on the rest of its stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ForeignKind {
    /// Later events build on it, as on the start of a block.
    #[default]
    Lasting,
    /// It opens a part whose text goes through the stages, so the part may end up empty.
    OpensText,
    /// No later event repeats it, as none repeats a partial image.
    Passing,
}

impl<'a> Event<'a> {
    /// The provider's own event `json`.
    pub fn foreign(json: &'a str) -> Self {
        Self::Foreign(ForeignEvent {
            json,
            ..ForeignEvent::default()
        })
    }

    /// Whether this is some of the answer, rather than a thought, white space or bookkeeping.
    pub fn is_answer(self) -> bool {
        match self {
            Event::Text(Channel::Content, text) => !text.trim_end().is_empty(),
            event => matches!(event, Event::TextPinned | Event::OtherBlock),
        }
    }

    /// The same event with `text` in place of its own, and its own.
    fn swap_text<'b>(self, text: &'b str) -> (Event<'b>, &'a str) {
        match self {
            Event::Text(channel, own) => (Event::Text(channel, text), own),
            Event::CallStart { position, name } => (
                Event::CallStart {
                    position,
                    name: text,
                },
                name,
            ),
            Event::CallPiece {
                position,
                text: own,
            } => (Event::CallPiece { position, text }, own),
            Event::Foreign(ForeignEvent { json, item, kind }) => (
                Event::Foreign(ForeignEvent {
                    json: text,
                    item,
                    kind,
                }),
                json,
            ),
            Event::Signed => (Event::Signed, ""),
            Event::TextPinned => (Event::TextPinned, ""),
            Event::OtherBlock => (Event::OtherBlock, ""),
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
    /// Appends an event.
    pub fn push(&mut self, event: Event<'_>) {
        match event {
            Event::Text(channel, text) => self.text(channel, text),
            _ => {
                let (slot, text) = event.swap_text("");
                self.slots
                    .push((slot, self.text.len()..self.text.len() + text.len()));
                self.text.push_str(text);
            }
        }
    }

    /// Appends text, which joins the text before it in the same channel.
    pub fn text(&mut self, channel: Channel, text: &str) {
        let start = self.text.len();
        self.text.push_str(text);
        match self.slots.last_mut() {
            Some((Event::Text(last, _), joined)) if *last == channel => {
                joined.end = self.text.len()
            }
            _ if text.is_empty() => {}
            _ => self
                .slots
                .push((Event::Text(channel, ""), start..self.text.len())),
        }
    }

    /// The events in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Event<'_>> {
        self.slots
            .iter()
            .map(|(slot, range)| slot.swap_text(&self.text[range.clone()]).0)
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
