//! The client's side of a turn: what it has received, and what it gets next.
//!
//! Each frame of an answer goes through [`Client::pass`], which sends it, or what became of it, or
//! leaves it in the attempt's [`Queue`]. `latch` decides in whose bytes it goes. `live` sends a call
//! before its turn has ended, `rounds` joins the texts of several rounds, and `last` ends the turn.

mod frame_queue;
mod last;
mod latch;
mod live;
mod queue;
mod rounds;

use std::borrow::Cow;
use std::sync::Arc;

pub use latch::Reply;
pub use queue::Queue;

use self::latch::Latch;
use self::queue::Filter;
use self::rounds::EarlierRounds;
use super::Candidate;
use super::attempt::Attempt;
use super::live::Liveness;
use super::trace::transcribe;
use crate::basics::Channel;

use crate::mend::request::restore_calls;
use crate::retry::Seen;
use crate::turn::{Call, Ending, Event, Events, Request, Transcript};
use crate::wire::{Encoder, Fault, Forwarded, protocol};

/// The client's side of a turn, which outlives any one attempt.
pub struct Client {
    asked: Arc<Request>,
    latch: Latch,
    /// What the client has of the current round.
    seen: Seen,
    /// The client has the headers of a stream.
    is_open: bool,
    earlier_rounds: EarlierRounds,
    received: Transcript,
    /// How much of the provider's own reasoning and content was forwarded and is not in `received`
    /// yet. It is copied once, when it is needed, and not for each chunk.
    forwarded_text: Option<[usize; 2]>,
    /// What the client has of a call that streams.
    live_call: Option<Call>,
    /// Output that arose while the driver had no buffer to give.
    unsent: Vec<u8>,
}

impl Client {
    pub fn new(asked: Arc<Request>, seed: u64) -> Self {
        Self {
            latch: Latch::new(Arc::clone(&asked), seed),
            asked,
            seen: Seen::Nothing,
            is_open: false,
            earlier_rounds: EarlierRounds::default(),
            received: Transcript::default(),
            forwarded_text: None,
            live_call: None,
            unsent: Vec::new(),
        }
    }

    /// The client gets the headers of its stream now, if it asked for one.
    pub fn open(&mut self) {
        self.is_open = self.asked.stream;
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn seen(&self) -> Seen {
        self.seen
    }

    pub fn has_content(&self) -> bool {
        self.seen >= Seen::Content
    }

    /// The queue for a new `attempt`.
    pub fn queue_for(&mut self, attempt: &Attempt, is_reask: bool) -> Queue {
        let has_spoken = self.seen >= Seen::Reasoning;
        let frames = self.latch.frames_for(attempt);
        let filter = Filter {
            drops_reasoning: has_spoken,
            drops_content: has_spoken && is_reask,
            drops_foreign: !self.latch.can_read(attempt),
            is_answering: false,
        };
        Queue::new(frames.filter(|_| self.seen == Seen::Nothing), filter)
    }

    /// Appends the output that is waiting for a buffer.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        if !self.unsent.is_empty() {
            out.append(&mut self.unsent);
        }
    }

    /// Sends on the `frame` that `attempt` has just read, or what became of it; or queues it.
    pub fn pass(
        &mut self,
        attempt: &mut Attempt,
        queue: &mut Queue,
        frame: &[u8],
        may_send: bool,
        out: &mut Vec<u8>,
    ) {
        self.drop_useless_frames(attempt, queue, frame);
        if may_send && matches!(queue.liveness, Liveness::Due | Liveness::Live(_)) {
            self.stream_call(attempt, queue, out);
        }
        if queue.frames.is_some() && protocol(attempt.api()).repeats_turn_at_end {
            attempt
                .last_events()
                .iter()
                .filter(Forwarded::needs)
                .for_each(|event| queue.decoded.push(event));
        }
        match &mut queue.frames {
            Some(frames) if may_send && !attempt.is_holding() => {
                self.latch.forward(frames, frame, out);
                self.latch.advance(attempt.position(), &mut queue.decoded);
                self.note_forwarded(attempt.sent(), &mut queue.events);
            }
            Some(frames) => frames.push(frame),
            // Text would close a streaming call, and a closed call is run.
            None if may_send && !queue.events.is_empty() && self.live_call.is_none() => {
                self.encode(attempt, queue, out)
            }
            None => {}
        }
        if self.has_content() {
            attempt.note_answer_sent();
        }
    }

    /// Drops the queued frames if the client can no longer be sent them, `frame` among them.
    fn drop_useless_frames(&self, attempt: &mut Attempt, queue: &mut Queue, frame: &[u8]) {
        let must_encode = attempt.is_repaired() || self.latch.has_tripped();
        if let Some(mut frames) = queue
            .frames
            .take_if(|frames| must_encode || frames.size() > attempt.most_held())
        {
            attempt.trace.keep(&frames.next_batch().unwrap_or_default());
        }
        if queue.frames.is_none() {
            attempt.keep_replaced(frame);
        }
    }

    /// Notes that the client has received `events`, and so all that the provider has `sent`, in the
    /// provider's frames.
    fn note_forwarded(&mut self, sent: &Transcript, events: &mut Events) {
        self.forwarded_text = Some([sent.reasoning.len(), sent.content.len()]);
        if self.seen < Seen::Content {
            self.seen = events
                .iter()
                .map(seen_in)
                .fold(self.seen.max(Seen::Opening), Seen::max);
        }
        events.clear();
    }

    /// Copies into `received` what was forwarded of `attempt`, before that attempt is put aside.
    pub fn catch_up(&mut self, attempt: &Attempt) {
        if let Some([reasoning, content]) = self.forwarded_text.take() {
            attempt.sent().reasoning[..reasoning].clone_into(&mut self.received.reasoning);
            attempt.sent().content[..content].clone_into(&mut self.received.content);
        }
    }

    /// Writes those of the queued events that the filter lets through.
    fn encode(&mut self, attempt: &Attempt, queue: &mut Queue, out: &mut Vec<u8>) {
        self.catch_up(attempt);
        self.seen = self.seen.max(Seen::Opening);
        for event in queue
            .events
            .iter()
            .filter(|event| queue.filter.admits(*event))
        {
            if let Some(gap) = self.earlier_rounds.break_before(event) {
                self.encoder(Some(attempt)).event(gap, out);
            }
            transcribe(&mut self.received, event);
            self.seen = self.seen.max(seen_in(event));
            self.encoder(Some(attempt)).event(event, out);
        }
        queue.events.clear();
    }

    /// The turn's encoder. The first call trips the latch.
    fn encoder(&mut self, attempt: Option<&Attempt>) -> &mut dyn Encoder {
        self.latch.trip(attempt, self.live_call.as_ref())
    }

    /// The turn that the client would have after the rest of `queue`.
    pub fn turn_with(&self, queue: &Queue) -> Transcript {
        self.received.clone().with(&queue.events)
    }

    /// The content of that turn, which is copied only if some of it is still in `queue`.
    pub fn content_with(&self, queue: &Queue) -> Cow<'_, str> {
        let mut content = Cow::from(&self.received.content);
        for event in queue.events.iter() {
            if let Event::Text(Channel::Content, text) = event {
                content.to_mut().push_str(text);
            }
        }
        content
    }

    /// No more of `attempt` will reach the client. The encoder continues what has.
    pub fn give_up(&mut self, attempt: &Attempt) {
        if self.seen > Seen::Nothing {
            self.write_later(|client, out| client.encoder(Some(attempt)).restart(out));
        }
    }

    fn write_later(&mut self, write: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        let mut unsent = std::mem::take(&mut self.unsent);
        write(self, &mut unsent);
        self.unsent = unsent;
    }

    /// Appends a keep-alive that fits into the output of `speaker`.
    pub fn keep_alive(&mut self, speaker: Option<&Candidate>, out: &mut Vec<u8>) {
        match speaker {
            Some(Candidate { attempt, queue })
                if queue.frames.is_some() && !self.latch.has_tripped() =>
            {
                self.latch.keep_alive_between_frames(attempt, out);
            }
            _ => self
                .encoder(speaker.map(|speaker| &speaker.attempt))
                .keep_alive(out),
        }
    }

    /// Whether the model was offered the client's tools under other names or types.
    fn has_other_tools(&self, attempt: &Attempt) -> bool {
        let offered = attempt.offered();
        let tools = offered
            .offer
            .as_ref()
            .map_or(&offered.tools, |offer| &offer.clients_tools);
        !Arc::ptr_eq(tools, &self.asked.tools)
    }

    /// Brings the `ending` of `attempt` into the client's API, with the tools that the client
    /// declared.
    pub fn translate(&self, attempt: &Attempt, ending: &mut Ending) -> Result<(), Fault> {
        if attempt.api() != self.asked.api() {
            (protocol(self.asked.api()).translate_ending)(&self.asked, ending)?;
        }
        if self.has_other_tools(attempt) {
            restore_calls(&self.asked.tools, &mut ending.calls)?;
        }
        Ok(())
    }
}

fn seen_in(event: Event<'_>) -> Seen {
    match event {
        _ if event.is_answer() => Seen::Content,
        Event::Text(Channel::Reasoning, _) => Seen::Reasoning,
        _ => Seen::Opening,
    }
}
