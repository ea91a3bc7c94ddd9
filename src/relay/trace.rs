//! The words of a turn, kept in memory beside its report.

use std::sync::Arc;

use super::Capture;
use crate::basics::Api;
use crate::settings::Settings;
use crate::turn::{Event, Request, Transcript};

/// Bytes of reasoning and content kept of one turn, so that an endless stream does not fill memory.
const MOST_TEXT: usize = 256 << 10;

/// Bytes of raw frames kept of one attempt.
const MOST_FRAMES: usize = 64 << 10;

/// What the providers sent and what the client got.
#[derive(Debug)]
pub struct Trace {
    /// The client's request.
    pub request: Arc<Request>,
    /// The settings that the turn ended under.
    pub settings: Arc<Settings>,
    /// What each attempt brought.
    pub attempts: Vec<AttemptTrace>,
    /// What the client got.
    pub received: Transcript,
    /// The message of the error that the client got after that, if it got one.
    pub error: Option<String>,
    /// The raw bytes, if the settings ask for them and they are within the limit on held bytes.
    pub capture: Option<Capture>,
}

/// What one attempt brought.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct AttemptTrace {
    /// The API that the provider spoke.
    pub api: Option<Api>,
    /// The size of the request that the provider was sent.
    #[serde(skip)]
    pub request_bytes: usize,
    /// The turn as the provider sent it. Its text is cut at 256 KB.
    pub sent: Transcript,
    /// The token limit or a filter ended it.
    pub was_cut: bool,
    /// The finish reason, if it is one that corrigo does not know.
    pub unknown_finish: Option<String>,
    /// The message of the fault that ended it, or nothing.
    pub error: String,
    /// The start of what corrigo answered to each call to its own tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_results: Vec<String>,
    /// The first of the raw frames that a repair or a bridge replaced.
    #[serde(with = "super::capture::as_text")]
    pub frames: Vec<u8>,
}

impl Trace {
    /// Whether the client got the same text and calls as in `other`, and an error in both or
    /// neither.
    pub fn gives_the_same_as(&self, other: &Self) -> bool {
        let (one, another) = (&self.received, &other.received);
        (&one.reasoning, &one.content) == (&another.reasoning, &another.content)
            && one.has_calls_of(another)
            && self.error.is_some() == other.error.is_some()
    }

    /// The message of each fault. A provider's may repeat a key.
    pub fn errors_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let attempts = self.attempts.iter_mut().map(|attempt| &mut attempt.error);
        attempts.chain(&mut self.error)
    }
}

impl AttemptTrace {
    /// Keeps as much of `frames` as there is room for.
    pub(super) fn keep(&mut self, frames: &[u8]) {
        let room = MOST_FRAMES.saturating_sub(self.frames.len());
        self.frames
            .extend_from_slice(&frames[..frames.len().min(room)]);
    }
}

/// Adds `event` to `transcript`, unless that is full.
pub(super) fn transcribe(transcript: &mut Transcript, event: Event<'_>) {
    if transcript.reasoning.len() + transcript.content.len() < MOST_TEXT {
        transcript.push(event);
    }
}
