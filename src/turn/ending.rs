//! What only the end of an answer shows: its calls, whole, and why it stopped.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::basics::{Channel, Completion, Usage};
use crate::json::Raw;

/// A tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// What pairs it with its result. The relay fills in an empty one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The tool, as `NAMESPACE__NAME` if it is the member of a namespace.
    pub name: String,
    /// The arguments as the model wrote them.
    pub arguments: String,
    /// The call is to a custom or built-in tool, so its arguments are not JSON to repair.
    #[serde(skip)]
    pub freeform: bool,
    /// Where it came from.
    #[serde(skip)]
    pub origin: Origin,
}

/// Where a call came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// corrigo made it out of the model's text.
    #[default]
    Text,
    /// The provider sent it as a call, in this JSON, from which its API's encoder carries unknown
    /// members over.
    Provider(String),
}

impl Origin {
    /// The provider's JSON for the call, or `null`.
    pub fn json(&self) -> Raw<'_> {
        match self {
            Self::Text => Raw::NULL,
            Self::Provider(json) => Raw::new(json),
        }
    }
}

/// Why the provider stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model ended its answer.
    Stop,
    /// The model ended with calls.
    Calls,
    /// The token limit or the context window.
    Length,
    /// A content filter, or the model's refusal.
    Filtered,
    /// A reason that corrigo does not know, as the provider spelled it. Nothing is repaired after
    /// it.
    Other(String),
}

/// What only the end of a turn shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// The calls, whole.
    pub calls: Vec<Call>,
    /// Why the provider stopped.
    pub finish: Finish,
    /// Whether the provider gave that reason, or only closed the stream in good order.
    pub finish_given: bool,
    /// The provider ran a tool of its own, such as a web search. That meets a `tool_choice` which
    /// demands a call.
    pub ran_hosted_tool: bool,
    /// The provider's token counts.
    pub usage: Option<Usage>,
    /// How the provider closed the turn.
    pub closing: Closing,
}

/// The JSON with which a provider closed a turn, for the encoder of the same API. A member is empty
/// where the API or the turn has no such thing. A bridge rewrites it for the client's API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Closing {
    /// The client has the first call already, since it streamed.
    pub has_sent_first_call: bool,
    /// What holds the finish reason: a chunk or a whole completion, a `message_delta`, or the last
    /// response.
    pub finishing: String,
    /// What comes last: the chunk with the usage, the `message_stop`, or the other members of the
    /// last event.
    pub trailing: String,
    /// The token counts of a message, gathered from all its events.
    pub usage: String,
    /// OpenRouter's signed `reasoning_details`.
    pub reasoning_details: String,
    /// The member in which chunks brought reasoning.
    pub reasoning_member: Option<&'static str>,
    /// The list of the pages that the text cites, for a bridge.
    pub citations: String,
    /// The first call and all that came after it but text. Signed reasoning must keep its place
    /// among the calls.
    pub held: Vec<HeldItem>,
}

/// Something that waited for the end of the turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeldItem {
    /// The next of the provider's calls.
    Call,
    /// A whole block, in the provider's JSON.
    Block(String),
}

impl Finish {
    /// Its word in Chat Completions.
    pub fn word(&self) -> &str {
        match self {
            Self::Stop => "stop",
            Self::Calls => "tool_calls",
            Self::Length => "length",
            Self::Filtered => "content_filter",
            Self::Other(word) => word,
        }
    }

    /// Whether the provider says that it stopped the model.
    pub fn is_cut(&self) -> bool {
        matches!(self, Self::Length | Self::Filtered)
    }
}

impl Ending {
    /// An ending that is known by its `finish` alone.
    pub fn new(finish: Finish, finish_given: bool) -> Self {
        Self {
            calls: Vec::new(),
            finish,
            finish_given,
            ran_hosted_tool: false,
            usage: None,
            closing: Closing::default(),
        }
    }

    /// Whether the model finished. Some servers report calls for a turn that the token limit cut,
    /// so usage decides.
    pub fn completion(&self, token_limit: Option<u64>) -> Completion {
        if !matches!(self.finish, Finish::Stop | Finish::Calls) {
            return Completion::Cut;
        }
        match (token_limit, self.usage) {
            (Some(limit), Some(usage)) if usage.limited_output() >= limit => Completion::Cut,
            (Some(_), None) => Completion::Unproven,
            _ if self.finish_given => Completion::Proven,
            _ => Completion::Unproven,
        }
    }
}

/// A turn's text and calls, assembled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transcript {
    /// All reasoning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// All content.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content: String,
    /// All calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Call>,
}

impl Transcript {
    /// Whether it has the same calls as `other`, whatever their ids.
    pub fn has_calls_of(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Call, &Call)| {
            one.name == other.name && one.arguments == other.arguments
        };
        self.tool_calls.len() == other.tool_calls.len()
            && self.tool_calls.iter().zip(&other.tool_calls).all(is_same)
    }

    /// The size of its text and arguments.
    pub fn bytes(&self) -> usize {
        let arguments: usize = self
            .tool_calls
            .iter()
            .map(|call| call.arguments.len())
            .sum();
        self.reasoning.len() + self.content.len() + arguments
    }

    /// Adds `event`, if it is reasoning or content.
    pub fn push(&mut self, event: Event<'_>) {
        match event {
            Event::Text(Channel::Reasoning, text) => self.reasoning.push_str(text),
            Event::Text(Channel::Content, text) => self.content.push_str(text),
            _ => {}
        }
    }

    /// This turn with the text of `events` added.
    #[must_use]
    pub fn with(mut self, events: &super::Events) -> Self {
        events.iter().for_each(|event| self.push(event));
        self
    }

    /// All the text of `channel`.
    pub fn text(&self, channel: Channel) -> std::borrow::Cow<'_, str> {
        match channel {
            Channel::Reasoning => self.reasoning.as_str().into(),
            Channel::Content => self.content.as_str().into(),
            Channel::Arguments => self
                .tool_calls
                .iter()
                .map(|call| call.arguments.as_str())
                .collect(),
        }
    }
}
