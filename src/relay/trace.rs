//! The words of a turn, kept in memory beside its report.

use std::sync::Arc;

use super::Capture;
use crate::turn::{Event, Request, Transcript};

/// Bytes of reasoning and content kept of one turn, so that an endless stream does not fill memory.
const MOST_TEXT: usize = 256 << 10;

/// What the providers sent and what the client got.
#[derive(Debug)]
pub struct Trace {
    /// The client's request.
    pub request: Arc<Request>,
    /// What each attempt brought.
    pub attempts: Vec<AttemptTrace>,
    /// What the client got.
    pub received: Transcript,
    /// The raw bytes, if the settings ask for them and they are within the limit on held bytes.
    pub capture: Option<Capture>,
}

/// What one attempt brought.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct AttemptTrace {
    /// The turn as the provider sent it. Its text is cut at 256 KB.
    pub sent: Transcript,
    /// The token limit or a filter ended it.
    pub was_cut: bool,
    /// The first of the raw frames that a repair replaced.
    #[serde(with = "super::capture::as_text")]
    pub frames: Vec<u8>,
}

/// Adds `event` to `transcript`, unless that is full.
pub(super) fn transcribe(transcript: &mut Transcript, event: Event<'_>) {
    if transcript.reasoning.len() + transcript.content.len() < MOST_TEXT {
        transcript.push(event);
    }
}
