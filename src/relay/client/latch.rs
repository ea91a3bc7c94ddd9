//! The latch: whether the client gets the provider's own frames, or bytes that corrigo writes.
//!
//! **The problem.** A sound turn must pass byte for byte, but whether it is sound shows only as it
//! streams. And a repair is more than a change to one frame. If `<think>Hm.</think>Hi.` becomes a
//! block of reasoning and a block of text, every later block has another index and every later
//! event another sequence number, and the closing event must repeat the new text.
//!
//! **The decision.** A turn starts by forwarding: each of the provider's frames goes out as it
//! came, unless a stage is holding some of its text, as `markup` holds a `<` and the decoder holds
//! a call. Then the frames wait in the attempt's `Queue`, beside the events that the stages
//! release. If the hold ends with no repair, the frames go out and the events are dropped. At the
//! first repair the frames are dropped, and an encoder writes events from the point that the client
//! has reached.
//!
//! So there are two switches. Each *attempt* has its frames or has lost them (`Queue::frames`). It
//! loses them at a repair or when too many wait. It has none from the start if it is bridged,
//! follows another attempt's output, or runs under a policy that can deny. `frames_for` and the
//! callers of `Queue::drop_frames` have every such case.
//!
//! The *turn* has the latch, which trips when the encoder is first needed, and never resets. That
//! is when something must go out for an attempt without frames: an event, a keep-alive or an error.
//! It is also when an attempt is given up after the client has some of it. Until then a later
//! attempt can still be forwarded, as when the first one's only text was a broken call that never
//! left.
//!
//! **The cost.** After one repair, the rest of the turn is written anew although it may be sound.
//! Its meaning and its unknown members survive that, but its spelling does not. Forwarded frames
//! change in one case: a keep-alive in Responses takes a sequence number, so later ones are raised.

use std::sync::Arc;

use super::frame_queue::FrameQueue;
use crate::basics::Api;
use crate::json::Raw;
use crate::policy::Waiver;
use crate::relay::attempt::Attempt;
use crate::turn::{Call, Events, Request};
use crate::wire::{Encoder, Envelope, Forwarded, Position, Start, protocol};

/// The only way to the client's stream, for the provider's frames and for an encoder alike.
pub struct Latch {
    asked: Arc<Request>,
    seed: u64,
    /// While there is no encoder, all that the client has received is the provider's own frames.
    encoder: Option<Box<dyn Encoder>>,
    /// How far those frames have brought the client.
    forwarded: Forwarded,
    /// The provider's events repeat its request's tools, among them corrigo's own.
    hides_own_tools: bool,
}

impl Latch {
    pub fn new(asked: Arc<Request>, seed: u64) -> Self {
        Self {
            asked,
            seed,
            encoder: None,
            forwarded: Forwarded::default(),
            hides_own_tools: false,
        }
    }

    pub fn has_tripped(&self) -> bool {
        self.encoder.is_some()
    }

    /// Whether the frames of `attempt` are in the client's API, and have no tokens that the client
    /// did not ask for.
    pub fn can_read(&self, attempt: &Attempt) -> bool {
        attempt.api() == self.asked.api() && attempt.tokens().is_none()
    }

    /// A queue for the frames of a new `attempt`, if they are fit to be forwarded.
    pub fn frames_for(&mut self, attempt: &Attempt) -> Option<FrameQueue> {
        self.hides_own_tools |=
            protocol(attempt.api()).repeats_turn_at_end && attempt.offered().offer.is_some();
        Waiver::for_frames(attempt.check().policy)
            .filter(|_| self.can_read(attempt) && !self.hides_own_tools)
            .map(FrameQueue::new)
    }

    /// Sends the `queued` frames, and then the `current` one.
    pub fn forward(&self, queued: &mut FrameQueue, current: &[u8], out: &mut Vec<u8>) {
        let protocol = protocol(self.asked.api());
        let mut send = |frames: &[u8]| {
            let renumbered = protocol.renumbered(frames, &self.forwarded);
            out.extend_from_slice(renumbered.as_deref().unwrap_or(frames));
        };
        while let Some(batch) = queued.next_batch() {
            send(&batch);
        }
        send(current);
    }

    /// The client now has all frames up to `position`, whose `events` an encoder would need.
    pub fn advance(&mut self, position: Position, events: &mut Events) {
        self.forwarded.position = position;
        events
            .iter()
            .for_each(|event| self.forwarded.events.push(event));
        events.clear();
    }

    /// Appends a keep-alive that fits between the forwarded frames of `attempt`.
    pub fn keep_alive_between_frames(&mut self, attempt: &Attempt, out: &mut Vec<u8>) {
        (protocol(attempt.api()).keep_alive)(attempt.opening(), &mut self.forwarded, out);
    }

    /// Ends the turn with the bytes `encoded`, and then the `queued` frames.
    pub fn forward_last(&mut self, encoded: Vec<u8>, queued: FrameQueue) -> Reply {
        let forwarded = std::mem::take(&mut self.forwarded);
        Reply {
            encoded,
            frames: Some((queued, self.asked.api(), forwarded)),
        }
    }

    /// Trips the latch, unless it has tripped. The encoder goes on where the frames of `attempt`
    /// left off, which may be inside a `live_call`.
    pub fn trip(
        &mut self,
        attempt: Option<&Attempt>,
        live_call: Option<&Call>,
    ) -> &mut dyn Encoder {
        &mut **self.encoder.get_or_insert_with(|| {
            let envelope =
                Envelope::new(&self.asked, self.seed, attempt.map_or("", Attempt::opening));
            let native = attempt.filter(|attempt| {
                attempt.api() == self.asked.api()
                    && !attempt.check().holds_unread_call(attempt.opening())
            });
            let (opening, read) = native
                .map(|attempt| (attempt.opening(), attempt.position()))
                .unwrap_or_default();
            let start = Start {
                opening: Raw::new(opening),
                read,
                forwarded: &self.forwarded,
                envelope,
                hides_own_tools: self.hides_own_tools,
            };
            let mut encoder = (protocol(self.asked.api()).encoder)(&self.asked, start);
            if let Some(call) = live_call {
                encoder.resume_call(call);
            }
            encoder
        })
    }
}

/// The last bytes of a turn, in batches. They are separate so that the record can be committed
/// first.
#[derive(Default)]
pub struct Reply {
    encoded: Vec<u8>,
    /// The provider's frames, which follow `encoded`, with what is needed to forward them.
    frames: Option<(FrameQueue, Api, Forwarded)>,
}

impl Reply {
    /// All of its batches in one.
    pub fn into_bytes(mut self) -> Vec<u8> {
        let mut all = self.next().unwrap_or_default();
        self.for_each(|batch| all.extend_from_slice(&batch));
        all
    }
}

impl From<Vec<u8>> for Reply {
    fn from(encoded: Vec<u8>) -> Self {
        Self {
            encoded,
            frames: None,
        }
    }
}

impl Iterator for Reply {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if !self.encoded.is_empty() {
            return Some(std::mem::take(&mut self.encoded));
        }
        let (frames, api, forwarded) = self.frames.as_mut()?;
        let batch = frames.next_batch()?;
        Some(
            protocol(*api)
                .renumbered(&batch, forwarded)
                .unwrap_or(batch),
        )
    }
}
