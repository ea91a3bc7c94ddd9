//! The parts that hold the text of messages and of reasoning.

use crate::basics::Channel;
use crate::json::{Object, Raw, typed};

/// The type of a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    Answer,
    Refusal,
    Thought,
    Summary,
    /// A part that has no text that corrigo knows of.
    Other,
}

/// What the API calls a list of parts.
#[derive(Debug)]
pub struct ListNames {
    pub member: &'static str,
    pub index: &'static str,
    /// The start of the type of the events around each part.
    pub events: &'static str,
}

pub const LISTS: [ListNames; 2] = [
    ListNames {
        member: "content",
        index: "content_index",
        events: "response.content_part",
    },
    ListNames {
        member: "summary",
        index: "summary_index",
        events: "response.reasoning_summary_part",
    },
];

impl PartKind {
    const KNOWN: [Self; 4] = [Self::Answer, Self::Refusal, Self::Thought, Self::Summary];

    pub fn of_part(part: Raw<'_>) -> Self {
        let name = part.get("type").text();
        Self::KNOWN
            .into_iter()
            .find(|kind| kind.names().0 == name)
            .unwrap_or(Self::Other)
    }

    /// The kind whose text events have a type that starts with `stem`.
    pub fn of_events(stem: &str) -> Option<Self> {
        // The Open Responses specification has a name of its own for one of them.
        let known = Self::KNOWN.into_iter().find(|kind| kind.events() == stem);
        known.or((stem == "response.reasoning").then_some(Self::Thought))
    }

    /// The start of the type of this kind's text events.
    pub fn events(self) -> &'static str {
        self.names().1
    }

    /// The member that holds a part's text.
    pub fn key(self) -> &'static str {
        if self == Self::Refusal {
            "refusal"
        } else {
            "text"
        }
    }

    /// The position in [`LISTS`] of the list that holds such parts.
    pub fn list(self) -> usize {
        usize::from(self == Self::Summary)
    }

    pub fn channel(self) -> Channel {
        if matches!(self, Self::Thought | Self::Summary) {
            Channel::Reasoning
        } else {
            Channel::Content
        }
    }

    /// A part of this kind, less its text.
    pub fn head(self) -> Object {
        let empty = (self == Self::Answer).then_some("[]");
        typed(self.names().0)
            .with_some("annotations", empty)
            .with_some("logprobs", empty)
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Answer => ("output_text", "response.output_text"),
            Self::Refusal => ("refusal", "response.refusal"),
            Self::Thought => ("reasoning_text", "response.reasoning_text"),
            Self::Summary => ("summary_text", "response.reasoning_summary_text"),
            Self::Other => ("", ""),
        }
    }
}

/// The channel of a message or of reasoning. Any other item has none.
pub fn channel_of(item: Raw<'_>) -> Option<Channel> {
    match &*item.get("type").text() {
        "message" => Some(Channel::Content),
        "reasoning" => Some(Channel::Reasoning),
        _ => None,
    }
}

/// Each part of `item`, its content first.
pub fn parts_of(item: Raw<'_>) -> impl Iterator<Item = Raw<'_>> {
    item.fields(["content", "summary"])
        .into_iter()
        .flat_map(Raw::items)
}

/// Whether `item` is reasoning that its provider has encrypted.
pub fn is_signed(item: Raw<'_>) -> bool {
    !item.get("encrypted_content").is_blank() && !super::read::is_marked(item)
}

/// Whether `part` has annotations, which hold offsets into its text.
pub fn is_annotated(part: Raw<'_>) -> bool {
    !part.get("annotations").is_blank()
}
