//! The messages of a conversation, and their parts.
//!
//! The APIs cut a history up differently, so each reader brings it into one form. All that the
//! model wrote in one turn is one message of the role `Assistant`, and the results of its calls are
//! one message of the role `Tool`.

use std::borrow::Cow;
use std::fmt;

use super::{Declarations, Kept};
use crate::json::{Escaped, Raw};

/// A history, the oldest message first.
pub type Messages<'a> = Vec<Kept<'a, Message<'a>>>;
/// The content of a message, a result or a document.
pub type Parts<'a> = Vec<Kept<'a, Part<'a>>>;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// The harness's instructions.
    System,
    /// OpenAI's newer name for the same.
    Developer,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// The results of the model's calls.
    Tool,
    /// A role that corrigo does not know. Only the message's source can say it.
    Unknown,
}

/// One message.
#[derive(Clone, Debug)]
pub struct Message<'a> {
    /// Who it is from.
    pub role: Role,
    /// What it holds, in order.
    pub parts: Parts<'a>,
}

/// A piece of a message.
#[derive(Clone, Debug)]
pub enum Part<'a> {
    /// Words.
    Text(Escaped<'a>),
    /// The model's thoughts in an earlier turn.
    Reasoning(Reasoning<'a>),
    /// OpenRouter's `reasoning_details`, as JSON.
    ReasoningDetails {
        /// The list.
        json: Cow<'a, str>,
        /// Some item of it is signed or encrypted.
        is_signed: bool,
    },
    /// A picture.
    Image(Media<'a>),
    /// A file, such as a PDF.
    File(Media<'a>),
    /// Sound, in the JSON that both of OpenAI's APIs share.
    Audio(Raw<'a>),
    /// A document or search result that is made of parts.
    Document(Parts<'a>),
    /// A call that the model made.
    Call(PastCall<'a>),
    /// The result of a call.
    Result(ToolResult<'a>),
    /// Tools that were loaded in the course of the conversation.
    LoadedTools(Declarations<'a>),
    /// The news that the deferred tool of this name can be called now.
    ToolReference(Cow<'a, str>),
    /// Something that only its own API can say.
    Foreign(Foreign),
}

/// Reasoning in a history.
#[derive(Clone, Debug, Default)]
pub struct Reasoning<'a> {
    /// The words, where they are not hidden.
    pub text: Escaped<'a>,
    /// What vouches for them.
    pub seal: Seal<'a>,
    /// The member of a Chat Completions message that holds them, if that is known.
    pub member: Option<&'static str>,
}

/// What ties reasoning to whoever produced it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seal<'a> {
    /// Nothing.
    #[default]
    None,
    /// The provider's signature.
    Signed,
    /// The provider's encrypted copy, which no other provider can read.
    Encrypted,
    /// corrigo's mark on reasoning that it made or cut, in the string that may hold what a bridge
    /// stored there.
    Marked(Raw<'a>),
}

/// An image or a file.
#[derive(Clone, Debug)]
pub struct Media<'a> {
    /// The media type, if `data` is bare base64.
    pub media_type: Option<Escaped<'a>>,
    /// The base64, or else a URL.
    pub data: Escaped<'a>,
    /// An image's level of detail or a file's name; or `null`.
    pub label: Raw<'a>,
}

/// A call in a history.
#[derive(Clone, Debug, Default)]
pub struct PastCall<'a> {
    /// What pairs it with its result.
    pub id: Cow<'a, str>,
    /// The namespace of its tool, or nothing.
    pub namespace: Cow<'a, str>,
    /// The tool.
    pub name: Cow<'a, str>,
    /// A JSON string that holds the arguments, or the arguments as an object.
    pub arguments: Cow<'a, str>,
    /// The tool is a custom one, so the arguments are any text.
    pub is_freeform: bool,
    /// Gemini's signature: the JSON of `extra_content`.
    pub signature: Option<Cow<'a, str>>,
}

/// The result of a call.
#[derive(Clone, Debug, Default)]
pub struct ToolResult<'a> {
    /// The id of that call.
    pub id: Cow<'a, str>,
    /// What the tool gave.
    pub parts: Parts<'a>,
    /// The call failed.
    pub is_error: bool,
}

/// A part that no other API can say, by what a bridge does with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Foreign {
    /// The provider's own work, such as a web search. A bridge leaves it out, with a note.
    ProvidersWork {
        /// It holds encrypted reasoning.
        is_signed: bool,
    },
    /// Something of the user's, in these words. A bridge refuses the request, since the model would
    /// answer without it.
    Essential {
        /// What to call it in the error.
        what: String,
        /// It holds encrypted reasoning, as a compacted history does.
        is_signed: bool,
    },
}

impl Role {
    /// The role of this `name`.
    pub fn read(name: Raw<'_>) -> Self {
        name.text().parse().unwrap_or(Self::Unknown)
    }

    /// Whether this is the harness speaking.
    pub fn is_system(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

impl<'a> Message<'a> {
    /// A message of corrigo's own.
    pub fn made(role: Role, parts: impl IntoIterator<Item = Part<'a>>) -> Kept<'a, Self> {
        Self {
            role,
            parts: parts.into_iter().map(Kept::from).collect(),
        }
        .into()
    }

    /// Its calls.
    pub fn calls(&self) -> impl Iterator<Item = &PastCall<'a>> {
        self.parts.iter().filter_map(|part| match &**part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    /// A message that was read from `source`.
    pub fn read(role: Role, parts: Parts<'a>, source: Raw<'a>) -> Kept<'a, Self> {
        Kept::read(Self { role, parts }, source)
    }

    /// Whether it has any call.
    pub fn has_calls(&self) -> bool {
        self.calls().next().is_some()
    }
}

impl<'a> Part<'a> {
    /// A text of corrigo's own.
    pub fn text(text: &str) -> Self {
        Self::Text(Escaped::new(text))
    }

    /// Something of the user's that only its own API can say, such as "a block of type x".
    pub fn essential(what: impl fmt::Display) -> Self {
        Self::Foreign(Foreign::Essential {
            what: what.to_string(),
            is_signed: false,
        })
    }

    /// The part for a `content` that is a bare string, if it is one.
    pub fn read_string(content: Raw<'a>) -> Option<Kept<'a, Self>> {
        Escaped::read(content).map(|text| Kept::read(Self::Text(text), content))
    }

    /// The words, if this is a text.
    pub fn as_text(&self) -> Option<&Escaped<'a>> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The words of this part and of those inside it.
    pub fn texts(&self) -> Vec<Escaped<'a>> {
        let inner = self.inner().iter().flat_map(|part| part.texts());
        self.as_text().cloned().into_iter().chain(inner).collect()
    }

    /// The parts inside a result or a document.
    pub fn inner(&self) -> &[Kept<'a, Part<'a>>] {
        match self {
            Self::Result(ToolResult { parts, .. }) | Self::Document(parts) => parts,
            _ => &[],
        }
    }

    /// The same, to be changed.
    pub fn inner_mut(&mut self) -> Option<&mut Parts<'a>> {
        match self {
            Self::Result(ToolResult { parts, .. }) | Self::Document(parts) => Some(parts),
            _ => None,
        }
    }

    /// Whether a provider signed or encrypted this, so that only that provider accepts it.
    pub fn is_signed(&self) -> bool {
        match self {
            Self::Reasoning(reasoning) => matches!(reasoning.seal, Seal::Signed | Seal::Encrypted),
            Self::Call(call) => call
                .signature
                .as_ref()
                .is_some_and(|json| !crate::quirks::is_stand_in(json)),
            Self::ReasoningDetails { is_signed, .. }
            | Self::Foreign(
                Foreign::ProvidersWork { is_signed } | Foreign::Essential { is_signed, .. },
            ) => *is_signed,
            _ => false,
        }
    }

    /// A result that is no error, for the call `id`.
    pub fn result(id: Cow<'a, str>, parts: Parts<'a>) -> Self {
        Self::Result(ToolResult {
            id,
            parts,
            is_error: false,
        })
    }

    /// Reasoning that belongs to no particular member of a message.
    pub fn reasoning(text: Escaped<'a>, seal: Seal<'a>) -> Self {
        Self::Reasoning(Reasoning {
            text,
            seal,
            member: None,
        })
    }
}

impl Media<'_> {
    /// Its URL, as a JSON string.
    pub fn url(&self) -> impl fmt::Display {
        fmt::from_fn(|out| match &self.media_type {
            Some(media_type) => write!(
                out,
                "\"data:{};base64,{}\"",
                media_type.source(),
                self.data.source()
            ),
            None => write!(out, "{}", self.data),
        })
    }
}

impl PastCall<'_> {
    /// The arguments as the model wrote them, in JSON's spelling.
    pub fn escaped_arguments(&self) -> Escaped<'_> {
        Escaped::read(Raw::new(&self.arguments))
            .unwrap_or_else(|| Escaped::new(&self.arguments_text()))
    }

    /// The arguments as the model wrote them.
    pub fn arguments_text(&self) -> Cow<'_, str> {
        Raw::new(&self.arguments).arguments_or("")
    }
}

/// `parts` with each part that `replace` gives another for, unless there is none. Adds those to
/// `count`.
pub(super) fn replaced<'a>(
    parts: &[Kept<'a, Part<'a>>],
    replace: &mut impl FnMut(&Kept<'a, Part<'a>>) -> Option<Kept<'a, Part<'a>>>,
    count: &mut usize,
) -> Option<Parts<'a>> {
    let mut copy: Option<Parts<'a>> = None;
    for (position, part) in parts.iter().enumerate() {
        if let Some(other) = replace(part) {
            *count += 1;
            copy.get_or_insert_with(|| parts.to_vec())[position] = other;
        } else if let Some(changed) = replaced(part.inner(), replace, count)
            && let Some(inner) = copy.get_or_insert_with(|| parts.to_vec())[position].inner_mut()
        {
            *inner = changed;
        }
    }
    copy
}

pub(super) fn forget_sources(parts: &mut Parts<'_>) {
    for part in parts {
        part.forget_source();
        part.inner_mut().map(forget_sources);
    }
}
