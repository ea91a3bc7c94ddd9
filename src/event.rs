//! A turn in no API's words: what decoders produce, stages change and encoders write.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::prefetch;

/// A wire API.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Api {
    /// OpenAI's Chat Completions.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

/// A kind of text that a model writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumIter, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    /// The model's thoughts.
    Reasoning,
    /// Its answer.
    Content,
    /// The arguments of all its calls, in a row. The calls themselves come with the [`Ending`].
    Arguments,
}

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
    /// The provider's own JSON for the call, from which its API's encoder carries unknown fields over. Empty for a
    /// call that was found in text.
    #[serde(skip)]
    pub source: String,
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
    /// A reason that corrigo does not know, as the provider spelled it. Nothing is repaired after it.
    Other(String),
}

/// Whether the model wrote all that it meant to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// It ended the turn itself.
    Proven,
    /// Nothing says that it was cut, but nothing rules that out either: no bracket may be added.
    Unproven,
    /// Something else ended the turn.
    Cut,
}

impl Completion {
    /// The same, but with no claim that the model ended the text itself.
    #[must_use]
    pub fn without_proof(self) -> Self {
        if self == Self::Proven { Self::Unproven } else { self }
    }
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// The part of `input` that came from a cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached: u64,
    /// The part of `input` that was written to a cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_written: u64,
    /// The part of `output` that was reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning: u64,
    /// The provider counted reasoning apart from its output, so its token limit may not cover reasoning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_reasoning_apart: bool,
}

impl Usage {
    /// The output tokens that surely count against the token limit.
    fn limited_output(self) -> u64 {
        if self.has_reasoning_apart { self.output.saturating_sub(self.reasoning) } else { self.output }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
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
    /// The provider ran a tool of its own, such as a web search. That meets a `tool_choice` which demands a call.
    pub ran_hosted_tool: bool,
    /// The provider's token counts.
    pub usage: Option<Usage>,
    /// The provider's closing JSON (its terminal events, or its whole reply), for the encoder of the same API.
    pub source: Vec<String>,
}

impl Ending {
    /// Whether the model finished. Some servers report calls for a turn that the token limit cut, so usage decides.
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
    /// Adds `event`, if it is reasoning or content.
    #[inline]
    pub fn push(&mut self, event: Event<'_>) {
        match event {
            Event::Text(Channel::Reasoning, text) => self.reasoning.push_str(text),
            Event::Text(Channel::Content, text) => self.content.push_str(text),
            _ => {}
        }
    }
}
