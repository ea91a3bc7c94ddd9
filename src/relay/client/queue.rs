//! What of one attempt has not reached the client.

use super::frame_queue::FrameQueue;
use crate::basics::Channel;
use crate::policy;
use crate::relay::attempt::Attempt;
use crate::relay::live::Liveness;
use crate::turn::{Event, Events};

/// What of one attempt has not gone out.
pub struct Queue {
    /// The provider's frames, for as long as the client could be sent them.
    pub(super) frames: Option<FrameQueue>,
    /// What those frames said, if the API's closing events repeat it.
    pub(super) decoded: Events,
    /// What the stages have released of those frames.
    pub events: Events,
    pub(super) filter: Filter,
    pub liveness: Liveness,
    /// The text has markup that a harness would run, so all waits for the policy.
    pub has_markup: bool,
}

/// Keeps a later attempt from telling the client again what an earlier one has.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub drops_reasoning: bool,
    pub drops_content: bool,
    pub drops_foreign: bool,
    /// The answer has begun, so what follows no longer repeats the reasoning that the client has.
    pub is_answering: bool,
}

impl Queue {
    pub(super) fn new(frames: Option<FrameQueue>, filter: Filter) -> Self {
        Self {
            frames,
            decoded: Events::default(),
            events: Events::default(),
            filter,
            liveness: Liveness::Held,
            has_markup: false,
        }
    }

    /// The provider's frames do not hold the turn that the client is to get.
    pub fn drop_frames(&mut self) {
        self.frames = None;
    }

    /// Queues the last `bytes` of the answer to `attempt`.
    pub fn hold_last(&mut self, attempt: &mut Attempt, bytes: Vec<u8>) {
        match &mut self.frames {
            Some(frames) => frames.push_owned(bytes),
            None => attempt.trace.keep(&bytes),
        }
    }

    /// Whether the last event is some of the answer.
    pub fn has_begun_answer(&self) -> bool {
        self.events.iter().next_back().is_some_and(Event::is_answer)
    }

    /// Whether the client would get some of the answer's text from this queue.
    pub fn has_text_to_send(&self) -> bool {
        !self.filter.drops_content && self.events.iter().any(Event::is_answer)
    }

    /// Lets this attempt's content out after all. Returns whether it has some that was to be
    /// dropped.
    pub fn admit_content(&mut self) -> bool {
        self.events.iter().any(Event::is_answer) && std::mem::take(&mut self.filter.drops_content)
    }

    /// Whether the text must wait, since it may be markup that the policy of `attempt` denies.
    pub fn holds_markup(&mut self, attempt: &Attempt) -> bool {
        attempt.check().reads_text() && policy::may_start_markup(&self.events, &mut self.has_markup)
    }

    /// Puts the text of the `earlier` attempt in the place of this one's, unless the client has
    /// begun to get it.
    pub fn take_text_of(&mut self, earlier: &Self) {
        if !self.filter.drops_content {
            self.events.clear();
            earlier
                .events
                .iter()
                .filter(|event| matches!(event, Event::Text(..)))
                .for_each(|event| self.events.push(event));
        }
    }

    /// The memory in use.
    pub fn size(&self) -> usize {
        self.frames.as_ref().map_or(0, FrameQueue::size) + self.events.bytes()
    }
}

impl Filter {
    pub fn admits(&mut self, event: Event<'_>) -> bool {
        match event {
            Event::Text(Channel::Reasoning, _) | Event::Signed => {
                !self.drops_reasoning || (self.is_answering && !self.drops_content)
            }
            Event::Text(..) | Event::TextPinned | Event::OtherBlock => {
                self.is_answering |= event.is_answer();
                !self.drops_content
            }
            Event::Foreign(_) => {
                !self.drops_foreign
                    && !self.drops_content
                    && (self.is_answering || !self.drops_reasoning)
            }
            // Calls go out with the ending, or as `live` decides.
            Event::CallStart { .. } | Event::CallPiece { .. } => false,
        }
    }
}
