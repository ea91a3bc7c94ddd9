//! The conversation so far. It is read only when a decision needs it, and mostly from its end.

use std::borrow::Cow;
use std::ops::Range;

use bytestring::ByteString;

use crate::json::Raw;

/// One thing that a conversation holds. Text is a JSON string, left escaped until someone reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    /// A piece of system or developer text.
    System(Raw<'a>),
    /// A piece of the user's text.
    User(Raw<'a>),
    /// A piece of the model's earlier text.
    Assistant(Raw<'a>),
    /// An earlier call. Its arguments are a string of JSON text, or an object.
    Call {
        /// The tool.
        name: Raw<'a>,
        /// Its arguments.
        arguments: Raw<'a>,
    },
    /// A piece of a tool's result.
    Result(Raw<'a>),
    /// Reasoning that a provider signed or encrypted.
    Signed,
}

/// Appends the entries of one message, in an API's own form.
pub type ReadMessage = for<'a> fn(Raw<'a>, &mut Vec<Entry<'a>>);

/// The messages of a request.
#[derive(Clone, Debug)]
pub struct History {
    body: ByteString,
    messages: Vec<Range<usize>>,
    read: ReadMessage,
}

impl History {
    /// The `messages` of the request `body`, in order, which `read` understands.
    pub fn new<'a>(body: &'a ByteString, messages: impl IntoIterator<Item = Raw<'a>>, read: ReadMessage) -> Self {
        let messages = messages.into_iter().filter(|message| !message.is_null());
        Self { messages: messages.map(|message| message.range_in(body)).collect(), body: body.clone(), read }
    }

    /// Every entry, the newest first.
    pub fn newest_first(&self) -> impl Iterator<Item = Entry<'_>> {
        self.messages.iter().rev().filter_map(|range| self.body.get(range.clone())).flat_map(|message| {
            let mut entries = Vec::new();
            (self.read)(Raw::new(message), &mut entries);
            entries.into_iter().rev()
        })
    }

    /// The model's last text, unless it made a call after that.
    pub fn last_answer(&self) -> Option<Cow<'_, str>> {
        match self.newest_first().find(|entry| !matches!(entry, Entry::System(_) | Entry::User(_) | Entry::Signed)) {
            Some(Entry::Assistant(text)) => text.as_str(),
            _ => None,
        }
    }

    /// The text of the last user message that has any.
    pub fn last_user_text(&self) -> String {
        let pieces = self.newest_first().skip_while(|entry| !matches!(entry, Entry::User(_)));
        let mut pieces: Vec<_> =
            pieces.map_while(|entry| if let Entry::User(text) = entry { text.as_str() } else { None }).collect();
        pieces.reverse();
        pieces.join("\n")
    }
}

impl Default for History {
    fn default() -> Self {
        Self { body: ByteString::new(), messages: Vec::new(), read: |_, _| {} }
    }
}
