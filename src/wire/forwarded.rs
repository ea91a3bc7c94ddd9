//! Where a stream stands, so that an encoder can take over from the provider's own frames.

use crate::json::Raw;
use crate::turn::{Event, Events, ForeignKind, Request};

/// How far a stream has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// The turn has been opened: by a chunk with the role, or by `message_start`.
    pub is_started: bool,
    /// A chunk has named the answer's id.
    pub has_id: bool,
    /// The number of the next block in Messages, and of the next event in Responses.
    pub next: u64,
    /// The block of a message that has not been stopped.
    pub open: Option<OpenBlock>,
    /// The member in which chunks have brought reasoning.
    pub reasoning_member: Option<&'static str>,
}

/// The kind of a block that has not been stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenBlock {
    /// Text.
    Text,
    /// Reasoning.
    Thinking {
        /// The block's signature has come, so no more text may be added.
        is_signed: bool,
    },
    /// A call whose arguments are streaming.
    Call,
    /// Any other.
    Other,
}

/// What the client has received of the provider's own frames.
#[derive(Debug, Default)]
pub struct Forwarded {
    /// How far those frames go.
    pub position: Position,
    /// Their events, if the API's closing events repeat them.
    pub events: Events,
    /// A count of the keep-alives among them, which each API keeps as it needs.
    pub keep_alives: u64,
}

impl Forwarded {
    /// Whether an encoder that takes over needs `event`, in an API whose closing events repeat the
    /// turn.
    pub fn needs(event: &Event<'_>) -> bool {
        match event {
            Event::Foreign(foreign) => foreign.kind != ForeignKind::Passing,
            event => matches!(event, Event::Text(..)),
        }
    }
}

/// Where an encoder starts.
#[derive(Debug)]
pub struct Start<'a> {
    /// The JSON with which a provider of the same API opened its answer, or nothing.
    pub opening: Raw<'a>,
    /// How far that answer has been read.
    pub read: Position,
    /// How much of that answer the client has.
    pub forwarded: &'a Forwarded,
    /// What names the answer where `opening` does not.
    pub envelope: Envelope,
    /// The provider was sent other tools than the client's, and its copy of them must not go out.
    pub hides_own_tools: bool,
}

/// What names an answer in every API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// Letters and digits that are unique to the turn, from which ids are made.
    pub id: String,
    /// The model that answered.
    pub model: String,
    /// Seconds since 1970, or 0.
    pub created: u64,
}

impl Envelope {
    /// The envelope of an answer to `request` that has this `opening`, in any API. The id derives
    /// from `seed`.
    pub fn new(request: &Request, seed: u64, opening: &str) -> Self {
        let [model, created] = Raw::new(opening).fields(["model", "created"]);
        let model = model
            .as_str()
            .filter(|model| !model.is_empty())
            .map_or_else(|| request.model.clone(), Into::into);
        Self {
            id: format!("{seed:016x}"),
            model,
            created: created.as_u64().unwrap_or(0),
        }
    }
}
