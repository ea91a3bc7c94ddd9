//! What the core needs to know of a client's request, in no API's words.

use std::borrow::Cow;
use std::sync::Arc;

use bytestring::ByteString;

use super::conversation::{Part, Role};
use super::{History, Offer, Tool, Tools};
use crate::basics::Api;
use crate::json::Raw;
use crate::schema::Schema;

/// A client's request. `wire` reads one from a body.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The body as it came.
    pub body: ByteString,
    /// The model that it names.
    pub model: String,
    /// Whether the client wants a stream.
    pub stream: bool,
    /// The declared tools.
    pub tools: Arc<Tools>,
    /// What corrigo has added to those tools, in the request that an attempt is judged by.
    pub offer: Option<Arc<Offer>>,
    /// Which of the tools may or must be called.
    pub choice: ToolChoice,
    /// The JSON that the content must be, if any.
    pub format: Option<Format>,
    /// The most tokens that the model may write.
    pub token_limit: Option<u64>,
    /// The request names a stop sequence, which can end the turn anywhere.
    pub has_stop_sequence: bool,
    /// It asks for several choices, which pass as they come.
    pub several_choices: bool,
    /// It asks for log probabilities, which an edit of the text would make false.
    pub logprobs: bool,
    /// The provider keeps the turn and replays it later, so no call may be made up or asked for
    /// again.
    pub stored: bool,
    /// Its API sends reasoning only when asked, and it does not ask. Its client may expect text
    /// first.
    pub refuses_reasoning: bool,
    /// Its client sends the ids of earlier answers back, and not their text. Only the driver can
    /// know.
    pub refers_by_id: bool,
    /// The conversation so far.
    pub history: History,
}

impl Request {
    /// The API that the client speaks.
    pub fn api(&self) -> Api {
        self.history.syntax().api
    }

    /// The members of the body's top level, in order.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, Raw<'_>)> {
        Raw::new(&self.body).members_around(self.history.long_values())
    }

    /// Whether the history ends in the model's own text, which the turn continues.
    pub fn is_prefilled(&self) -> bool {
        matches!(
            self.history.newest_first().next(),
            Some((Role::Assistant, Part::Text(_)))
        )
    }

    /// The function named exactly `name`, if it is declared and the request lets the model call it.
    pub fn callable(&self, name: &str) -> Option<&Tool> {
        self.tools
            .get(name)
            .filter(|tool| !tool.freeform && self.choice.allows(name))
    }

    /// The top-level member `key` of the body.
    pub fn member(&self, key: &str) -> Raw<'_> {
        let named = self.members().filter(|(name, _)| name == key);
        named.last().map_or(Raw::NULL, |(_, value)| value)
    }

    /// The source of the schema that the answer must fit.
    pub fn format_schema(&self) -> Option<&str> {
        self.format.as_ref()?.schema.as_deref()
    }
}

/// Which tools the model may or must call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// Any, or none.
    #[default]
    Auto,
    /// None.
    None,
    /// At least one.
    Required,
    /// This one.
    Named(String),
    /// Only these.
    Among {
        /// The allowed tools.
        names: Vec<String>,
        /// At least one must be called.
        required: bool,
    },
}

impl ToolChoice {
    /// Whether the tool `name` may be called.
    pub fn allows(&self, name: &str) -> bool {
        match self {
            Self::Auto | Self::Required => true,
            Self::None => false,
            Self::Named(only) => only == name,
            Self::Among { names, .. } => names.iter().any(|allowed| allowed == name),
        }
    }

    /// Whether this names the tool `name` itself.
    pub fn names(&self, name: &str) -> bool {
        matches!(self, Self::Named(_) | Self::Among { .. }) && self.allows(name)
    }

    /// Whether a turn with no call fails the request.
    pub fn requires_call(&self) -> bool {
        matches!(
            self,
            Self::Required | Self::Named(_) | Self::Among { required: true, .. }
        )
    }
}

/// A request for content in JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format {
    /// The source of its schema, if it gives one.
    pub schema: Option<String>,
    /// The provider is asked to enforce that schema.
    pub strict: bool,
    /// Its other members, such as `name`, as an object that a bridge passes on.
    pub labels: String,
}

impl Format {
    /// Its schema, if it has one that compiles.
    pub fn compile(&self) -> Option<Arc<Schema>> {
        Schema::compile(self.schema.as_deref()?)
    }
}
