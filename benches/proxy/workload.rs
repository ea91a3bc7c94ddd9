//! What a client asks and a provider answers, as a few numbers.

use std::time::Duration;

pub use corrigo::Api;

use crate::text::Kind;

/// The model that every request names.
pub const MODEL: &str = "bench-32b-instruct";
/// The tool that every call is to.
pub const TOOL: &str = "write_file";

/// The member that a gateway sets in each request, and its value.
pub const SET_MEMBER: (&str, u32) = ("top_k", 20);

/// Where a request in `api` goes.
pub fn path(api: Api) -> String {
    let base = if api == Api::Ollama { "" } else { "/v1" };
    [base, corrigo::wire::protocol(api).path].concat()
}

/// Whose way of writing chunks the provider follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Chat Completions with the required fields alone.
    Plain,
    LlamaCpp,
    Vllm,
    OpenAi,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
    /// Ollama's own API.
    Ollama,
}

impl Style {
    pub fn api(self) -> Api {
        match self {
            Self::Responses => Api::Responses,
            Self::Messages => Api::Messages,
            Self::Ollama => Api::Ollama,
            _ => Api::Chat,
        }
    }
}

/// How the proxy reaches the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Plain,
    Tls,
    /// TLS with HTTP/2 on offer. nginx does not take it.
    Http2,
}

/// A feature of corrigo that a plain turn does not use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// A pool, a key for the client and a `body.set`.
    Gateway,
    /// The provider rejects the history's call ids, so every turn gets a remembered mend.
    MendedIds,
    PromptedTools,
    /// Rules on a call's arguments, and `max_steps`.
    Policy,
    /// `read_back` and `feedback`.
    OwnTools,
    /// `tools_keep`, with one tool kept.
    Discovery,
}

impl Feature {
    /// Whether the provider gets another request than the client sent.
    pub fn edits_request(self) -> bool {
        self != Self::Policy
    }
}

/// What is wrong with the provider's turn and can be repaired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// Raw line ends in a string, and a trailing comma.
    Json,
    /// A number sent as a string.
    Type,
    /// The call is written as text.
    Leak,
    /// The content opens with think markup.
    Think,
}

/// What goes wrong past repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The provider's connection dies just before the end of the turn.
    Dies,
    /// The model repeats itself until the token limit.
    Loops,
    /// The provider answers 503.
    Overloaded,
    /// The client leaves after a few chunks.
    Abandoned,
}

/// When the provider writes its chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The reply is not streamed.
    Whole,
    AtOnce,
    Every(Duration),
    /// All but the ending at once, and that when the run lets it go.
    Held,
}

/// The call that ends a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Bytes in its long argument.
    pub bytes: usize,
    pub pieces: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The client's API. If the provider's differs, corrigo bridges.
    pub api: Api,
    pub style: Style,
    pub link: Link,
    pub feature: Option<Feature>,
    /// Bytes of earlier messages.
    pub history: usize,
    pub tools: usize,
    /// Bytes of an image, in base64.
    pub image: usize,
    /// No two requests declare the same schemas.
    pub fresh_schemas: bool,
    pub text: Kind,
    pub tokens: usize,
    pub call: Option<Call>,
    pub defect: Option<Defect>,
    pub fault: Option<Fault>,
    pub pace: Pace,
    pub at_once: usize,
    /// Requests in one run.
    pub requests: usize,
}

impl Workload {
    pub const SMALL: Self = Self {
        api: Api::Chat,
        style: Style::Plain,
        link: Link::Plain,
        feature: None,
        history: 0,
        tools: 1,
        image: 0,
        fresh_schemas: false,
        text: Kind::Prose,
        tokens: 128,
        call: None,
        defect: None,
        fault: None,
        pace: Pace::Whole,
        at_once: 32,
        requests: 30_000,
    };
    pub const AGENT: Self = Self {
        history: 170_000,
        tools: 20,
        tokens: 250,
        call: Some(Call {
            bytes: 200,
            pieces: 49,
        }),
        pace: Pace::AtOnce,
        at_once: 8,
        requests: 2_000,
        ..Self::SMALL
    };
    pub const BURST: Self = Self {
        tokens: 2_000,
        pace: Pace::AtOnce,
        at_once: 4,
        requests: 600,
        ..Self::SMALL
    };
    pub const PACED: Self = Self {
        tokens: 125,
        pace: Pace::Every(Duration::from_millis(20)),
        at_once: 500,
        requests: 500,
        ..Self::SMALL
    };
    pub const IDLE: Self = Self {
        tokens: 20,
        pace: Pace::Held,
        at_once: 2_000,
        requests: 2_000,
        ..Self::SMALL
    };

    pub fn is_bridged(&self) -> bool {
        self.api != self.style.api()
    }

    /// The same with one in `share` of the requests.
    pub fn thinned(self, share: usize) -> Self {
        let requests = self.requests.div_ceil(share);
        Self {
            requests,
            at_once: self.at_once.min(requests),
            ..self
        }
    }
}
