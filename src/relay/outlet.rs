//! The client's side of a turn, which outlives any one attempt.

use super::trace::transcribe;
use crate::basics::Channel;
use crate::retry::Seen;
use crate::turn::{Event, Events, Transcript};
use crate::wire::Encoder;

pub struct Outlet {
    /// Once there is one, no raw frame goes out again: an edit can shift every later index and sequence number.
    pub encoder: Option<Box<dyn Encoder>>,
    pub seen: Seen,
    pub received: Transcript,
    /// How much of the provider's own reasoning and content has gone out, and is not in `received` yet.
    forwarded: Option<[usize; 2]>,
}

impl Outlet {
    pub fn new() -> Self {
        Self { encoder: None, seen: Seen::Nothing, received: Transcript::default(), forwarded: None }
    }

    /// Notes that the client has received `events`, and so all that the provider has `sent`, in the provider's frames.
    #[inline]
    pub fn witness(&mut self, events: &Events, sent: &Transcript) {
        self.forwarded = Some([sent.reasoning.len(), sent.content.len()]);
        if self.seen < Seen::Content {
            self.seen = events.iter().map(seen_in).fold(self.seen.max(Seen::Opening), Seen::max);
        }
    }

    /// Copies what was forwarded of `sent`. It is left until now so that a clean chunk is not copied twice.
    pub fn catch_up(&mut self, sent: &Transcript) {
        if let Some([reasoning, content]) = self.forwarded.take() {
            sent.reasoning[..reasoning].clone_into(&mut self.received.reasoning);
            sent.content[..content].clone_into(&mut self.received.content);
        }
    }

    /// Encodes those of `events` that `gate` lets through.
    pub fn encode(&mut self, events: &Events, gate: &mut Gate, out: &mut Vec<u8>) {
        self.seen = self.seen.max(Seen::Opening);
        for event in events.iter().filter(|event| gate.admits(*event)) {
            transcribe(&mut self.received, event);
            self.seen = self.seen.max(seen_in(event));
            if let Some(encoder) = &mut self.encoder {
                encoder.event(event, out);
            }
        }
    }
}

#[inline]
fn seen_in(event: Event<'_>) -> Seen {
    match event {
        _ if event.is_answer() => Seen::Content,
        Event::Text(Channel::Reasoning, _) => Seen::Reasoning,
        _ => Seen::Opening,
    }
}

/// Keeps a later attempt from telling the client again what an earlier one has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gate {
    pub drops_reasoning: bool,
    pub drops_content: bool,
    /// The provider speaks another API than the client.
    pub drops_foreign: bool,
    /// The answer has begun, so what follows no longer repeats the reasoning that the client has.
    pub answering: bool,
}

impl Gate {
    fn admits(&mut self, event: Event<'_>) -> bool {
        match event {
            Event::Text(Channel::Reasoning, _) | Event::Signed => {
                !self.drops_reasoning || (self.answering && !self.drops_content)
            }
            Event::Text(..) | Event::Barrier | Event::Boundary => {
                self.answering |= event.is_answer();
                !self.drops_content
            }
            Event::Foreign(_) => {
                !self.drops_foreign && !self.drops_content && (self.answering || !self.drops_reasoning)
            }
        }
    }
}
