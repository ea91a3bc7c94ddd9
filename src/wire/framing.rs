//! The two ways in which a stream is cut into frames.

use super::sse::{Frame, Framer};
use crate::json::Raw;

/// What separates the frames of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events, each of which ends in a blank line.
    #[default]
    Events,
    /// One JSON object on each line.
    Lines,
}

impl Framing {
    /// The `Content-Type` of such a stream.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Events => "text/event-stream",
            Self::Lines => "application/x-ndjson",
        }
    }

    /// Scans the next `bytes` of a stream. If a frame ends in them, stops there and returns their
    /// count.
    pub fn end_of_frame(self, framer: &mut Framer, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Events => framer.end_of_event(bytes),
            Self::Lines => memchr::memchr(b'\n', bytes).map(|at| at + 1),
        }
    }

    /// Reads the frame `raw`. A line reads as an event that has only data.
    pub fn parse(self, raw: &str) -> Frame<'_> {
        match self {
            Self::Events => Frame::parse(raw),
            Self::Lines => {
                let data = Some(raw.trim_ascii()).filter(|line| !line.is_empty());
                Frame {
                    raw,
                    data: data.map(Into::into),
                    ..Frame::default()
                }
            }
        }
    }

    /// Whether the `rest` of a stream counts as a frame, although it lacks a frame's end.
    pub fn is_whole(self, rest: &str) -> bool {
        match self {
            Self::Events => Frame::parse(rest).is_done(),
            Self::Lines => Raw::parse_object(rest).is_some(),
        }
    }
}
