//! What the client gets, and in whose bytes. This module alone owns the latch.
//!
//! **The problem.** A sound turn must pass byte for byte, but whether it is sound shows only as it
//! streams. And a repair is more than a change to one frame. If `<think>Hm.</think>Hi.` becomes a
//! block of reasoning and a block of text, every later block has another index and every later
//! event another sequence number, and the closing event must repeat the new text.
//!
//! **The decision.** A turn starts by forwarding: each of the provider's frames goes out as it
//! came, unless a stage is holding some of its text, as `markup` holds a `<`. Then the frames wait
//! in the attempt's [`Queue`], beside the events that the stages release. If the hold ends with no
//! repair, the frames go out and the events are dropped. At the first repair the frames are
//! dropped, and the latch trips: an encoder takes over at the point that the client has reached,
//! and writes events from then on. The latch never resets. A bridged attempt has no frames that the
//! client could read, and neither has one that follows another attempt's output.
//!
//! **The cost.** After one repair, the rest of the turn is written anew although it may be sound.
//! Its meaning and its unknown members survive that, but its spelling does not.

use std::borrow::Cow;
use std::sync::Arc;

use super::Candidate;
use super::attempt::Attempt;
use super::frame_queue::FrameQueue;
use super::live::{LiveCall, Liveness, is_first_piece, rest_of};
use super::rounds::take_from;
use super::trace::transcribe;
use crate::basics::{Api, Channel};
use crate::json::Raw;
use crate::mend::answer::Judgement;
use crate::mend::request::restore_calls;
use crate::policy::{self, Check, Waiver};
use crate::record::End;
use crate::retry::Seen;
use crate::turn::{Call, Ending, Event, Events, Finish, Request, Transcript};
use crate::wire::{Encoder, Envelope, Fault, Forwarded, OpenBlock, Position, Start, protocol};

/// What stands between the texts of two rounds.
const ROUND_BREAK: &str = "\n\n";

/// The client's side of a turn, which outlives any one attempt.
pub struct Client {
    asked: Arc<Request>,
    seed: u64,
    /// The latch: while there is no encoder, all that the client has received is the provider's own
    /// frames.
    encoder: Option<Box<dyn Encoder>>,
    /// How far those frames have brought the client.
    forwarded: Forwarded,
    /// What the client has of the current round.
    seen: Seen,
    /// The client has the headers of a stream.
    is_open: bool,
    /// The text of the rounds before the current one.
    earlier_rounds: Transcript,
    /// That text ends in the middle of a line, and no content has followed it yet.
    owes_break: bool,
    /// The provider's events repeat its request's tools, among them corrigo's own.
    hides_own_tools: bool,
    received: Transcript,
    /// How much of the provider's own reasoning and content was forwarded and is not in `received`
    /// yet. It is copied once, when it is needed, and not for each chunk.
    forwarded_text: Option<[usize; 2]>,
    /// What the client has of a call that streams.
    live_call: Option<Call>,
    /// Output that arose while the driver had no buffer to give.
    unsent: Vec<u8>,
}

/// What of one attempt has not gone out.
pub struct Queue {
    /// The provider's frames, for as long as the client could be sent them.
    frames: Option<FrameQueue>,
    /// What those frames said, if the API's closing events repeat it.
    decoded: Events,
    /// What the stages have released of those frames.
    events: Events,
    filter: Filter,
    pub liveness: Liveness,
    /// The text has markup that a harness would run, so all waits for the policy.
    pub has_markup: bool,
}

/// Keeps a later attempt from telling the client again what an earlier one has.
#[derive(Clone, Copy, Debug)]
struct Filter {
    drops_reasoning: bool,
    drops_content: bool,
    drops_foreign: bool,
    /// The answer has begun, so what follows no longer repeats the reasoning that the client has.
    is_answering: bool,
}

/// The last bytes of a turn, in batches. They are separate so that the record can be committed
/// first.
#[derive(Default)]
pub struct Reply {
    encoded: Vec<u8>,
    /// The provider's frames, which follow `encoded`, with what is needed to forward them.
    frames: Option<(FrameQueue, Api, Forwarded)>,
}

impl Client {
    pub fn new(asked: Arc<Request>, seed: u64) -> Self {
        Self {
            asked,
            seed,
            encoder: None,
            forwarded: Forwarded::default(),
            seen: Seen::Nothing,
            is_open: false,
            earlier_rounds: Transcript::default(),
            owes_break: false,
            hides_own_tools: false,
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

    pub fn has_earlier_content(&self) -> bool {
        !self.earlier_rounds.content.trim().is_empty()
    }

    /// The queue for a new `attempt`.
    pub fn queue_for(&mut self, attempt: &Attempt, is_reask: bool) -> Queue {
        let has_spoken = self.seen >= Seen::Reasoning;
        // Frames in another API, or with tokens that the client did not ask for, are not for the
        // client.
        let has_other_frames = attempt.api() != self.asked.api() || attempt.tokens().is_some();
        self.hides_own_tools |=
            protocol(attempt.api()).repeats_turn_at_end && attempt.offered().offer.is_some();
        Queue {
            frames: Waiver::for_frames(attempt.check().policy)
                .filter(|_| {
                    !has_other_frames && !self.hides_own_tools && self.seen == Seen::Nothing
                })
                .map(FrameQueue::new),
            decoded: Events::default(),
            events: Events::default(),
            filter: Filter {
                drops_reasoning: has_spoken,
                drops_content: has_spoken && is_reask,
                drops_foreign: has_other_frames,
                is_answering: false,
            },
            liveness: Liveness::Held,
            has_markup: false,
        }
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
        let protocol = protocol(attempt.api());
        if queue.frames.is_some() && protocol.repeats_turn_at_end {
            attempt
                .last_events()
                .iter()
                .filter(Forwarded::needs)
                .for_each(|event| queue.decoded.push(event));
        }
        match &mut queue.frames {
            Some(frames) if may_send && !attempt.is_holding() => {
                let forwarded = &mut self.forwarded;
                while let Some(batch) = frames.next_batch() {
                    out.extend_from_slice(&protocol.renumbered(&batch, forwarded).unwrap_or(batch));
                }
                out.extend_from_slice(
                    protocol
                        .renumbered(frame, forwarded)
                        .as_deref()
                        .unwrap_or(frame),
                );
                forwarded.advance(attempt.position(), &mut queue.decoded);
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

    /// Sends the safe part of the call that `attempt` is reading, up to its current frame.
    fn stream_call(&mut self, attempt: &mut Attempt, queue: &mut Queue, out: &mut Vec<u8>) {
        let has_piece = attempt.last_events().iter().any(is_first_piece);
        let is_of_call = |event| is_first_piece(event) || matches!(event, Event::Foreign(_));
        queue.liveness = match std::mem::take(&mut queue.liveness) {
            Liveness::Due if has_piece => {
                let can_stream =
                    protocol(self.asked.api()).streams_calls && !queue.filter.drops_reasoning;
                let live = LiveCall::start(attempt, |call| {
                    can_stream.then(|| self.head_of(attempt, call))?
                });
                live.filter(|_| attempt.release_text(&mut queue.events))
                    .map_or(Liveness::Stuck, Liveness::Live)
            }
            Liveness::Live(mut live) if attempt.last_events().iter().all(is_of_call) => {
                if let Some(position) = live.safe_position.filter(|_| has_piece) {
                    self.send_live(&live, position, attempt, queue, out);
                }
                live.extend(attempt);
                Liveness::Live(live)
            }
            Liveness::Live(_) => Liveness::Stuck,
            waiting => waiting,
        };
    }

    /// The client's name and id for the provider's `call`, unless the client wants its arguments in
    /// another form, or must not get it at all.
    fn head_of(&self, attempt: &Attempt, call: &Call) -> Option<Call> {
        if attempt
            .offered()
            .offer
            .as_ref()
            .is_some_and(|offer| offer.aimed_at(&call.name).is_some())
        {
            return None;
        }
        let calls = vec![Call {
            arguments: "{}".into(),
            ..call.clone()
        }];
        let mut ending = Ending {
            calls,
            ..Ending::new(Finish::Calls, true)
        };
        self.translate(attempt, &mut ending).ok()?;
        ending
            .calls
            .pop()
            .filter(|head| !head.freeform)
            .map(|head| Call {
                arguments: String::new(),
                ..head
            })
    }

    /// Sends all of `live`, which the provider's frames had brought at `position`.
    fn send_live(
        &mut self,
        live: &LiveCall,
        position: Position,
        attempt: &Attempt,
        queue: &mut Queue,
        out: &mut Vec<u8>,
    ) {
        let unsent = &live.call.arguments[self.sent_arguments().map_or(0, str::len)..];
        if self.has_other_tools(attempt) {
            queue.drop_frames();
        }
        if let Some(frames) = &mut queue.frames {
            while let Some(batch) = frames.next_batch() {
                out.extend_from_slice(
                    &protocol(attempt.api())
                        .renumbered(&batch, &self.forwarded)
                        .unwrap_or(batch),
                );
            }
            self.forwarded.advance(
                Position {
                    open: Some(OpenBlock::Call),
                    ..position
                },
                &mut queue.decoded,
            );
            self.note_forwarded(attempt.sent(), &mut queue.events);
        } else {
            if self.live_call.is_none() {
                self.encode(attempt, queue, out);
                self.encoder(Some(attempt)).open_call(&live.head, out);
            }
            self.encoder(Some(attempt)).extend_call(unsent, out);
        }
        self.live_call
            .get_or_insert_with(|| live.head.clone())
            .arguments
            .push_str(unsent);
        self.seen = Seen::Call;
    }

    /// The arguments that the client has of a call that streams.
    pub fn sent_arguments(&self) -> Option<&str> {
        self.live_call.as_ref().map(|call| &*call.arguments)
    }

    /// Drops the queued frames if the client can no longer be sent them, `frame` among them.
    fn drop_useless_frames(&self, attempt: &mut Attempt, queue: &mut Queue, frame: &[u8]) {
        let must_encode = attempt.is_repaired() || self.encoder.is_some();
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
            if let (true, Event::Text(Channel::Content, text)) = (self.owes_break, event) {
                self.owes_break = false;
                if !text.starts_with(char::is_whitespace) {
                    self.earlier_rounds.content.push_str(ROUND_BREAK);
                    self.encoder(Some(attempt))
                        .event(Event::Text(Channel::Content, ROUND_BREAK), out);
                }
            }
            transcribe(&mut self.received, event);
            self.seen = self.seen.max(seen_in(event));
            self.encoder(Some(attempt)).event(event, out);
        }
        queue.events.clear();
    }

    /// Trips the latch, unless it has tripped. The encoder goes on where the frames of `attempt`
    /// left off.
    fn encoder(&mut self, attempt: Option<&Attempt>) -> &mut dyn Encoder {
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
            self.live_call
                .iter()
                .for_each(|call| encoder.resume_call(call));
            encoder
        })
    }

    /// The turn that the client would have after the rest of `queue`.
    pub fn turn_with(&self, queue: &Queue) -> Transcript {
        let mut turn = self.received.clone();
        queue.events.iter().for_each(|event| turn.push(event));
        turn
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

    /// Sends the rest of the text of `attempt`, whose calls corrigo has answered. The next round
    /// continues the reply, and may be asked for again as if it were the first.
    pub fn end_round(&mut self, attempt: &Attempt, queue: &mut Queue) {
        // The next round could complete the markup, and the policy reads each round by itself.
        if queue.holds_markup(attempt) {
            policy::cut_at_markup(&mut queue.events);
            queue.events.text(Channel::Content, ROUND_BREAK);
        }
        let has_text = queue
            .events
            .iter()
            .any(|event| seen_in(event) > Seen::Opening);
        // Words beside a call would spoil the JSON that the client asked for.
        if self.has_content() || (has_text && self.asked.format.is_none()) {
            self.write_later(|client, out| client.encode(attempt, queue, out));
        }
        self.give_up(attempt);
        self.seen = self.seen.min(Seen::Opening);
        let Transcript {
            reasoning, content, ..
        } = std::mem::take(&mut self.received);
        self.earlier_rounds.reasoning.push_str(&reasoning);
        self.earlier_rounds.content.push_str(&content);
        self.owes_break = self
            .earlier_rounds
            .content
            .ends_with(|last: char| !last.is_whitespace());
    }

    /// A later attempt has done better than the fallback `earlier`, whose attempt is returned for
    /// the record.
    pub fn replace(
        &mut self,
        (mut earlier, judgement): (Box<Candidate>, Box<Judgement>),
    ) -> Attempt {
        let Candidate { attempt, queue } = &mut *earlier;
        if self.seen >= Seen::Reasoning {
            // The later attempt's text is dropped, so the client needs the rest of this one's.
            judgement
                .refused
                .inspect(|refused| refused.release_prose(&mut queue.events));
            self.write_later(|client, out| client.encode(attempt, queue, out));
        }
        self.give_up(attempt);
        earlier.attempt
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
                if queue.frames.is_some() && self.encoder.is_none() =>
            {
                (protocol(attempt.api()).keep_alive)(attempt.opening(), &mut self.forwarded, out);
            }
            _ => self
                .encoder(speaker.map(|speaker| &speaker.attempt))
                .keep_alive(out),
        }
    }

    /// Ends the turn with `candidate`. Fails if the client's API cannot carry its calls.
    pub fn deliver(
        &mut self,
        candidate: &mut Candidate,
        judgement: Box<Judgement>,
    ) -> Result<Reply, Fault> {
        let Candidate { attempt, queue } = candidate;
        let Judgement {
            mut ending,
            refused,
            denied,
            ..
        } = *judgement;
        let offer = attempt.offered().offer.clone();
        match refused {
            // Under prompted tools corrigo stands in for the server's parser, which would pass such
            // a call on.
            Some(mut refused) if attempt.is_prompted() && refused.are_readable() => {
                refused.release_prose(&mut queue.events);
                attempt.log.repairs.append(&mut refused.repairs);
                offer
                    .inspect(|offer| drop(take_from(&mut refused.calls, offer, attempt.offered())));
                if !refused.calls.is_empty() {
                    (ending.calls, ending.finish) = (refused.calls, Finish::Calls);
                }
            }
            Some(refused)
                if offer
                    .as_ref()
                    .is_some_and(|offer| refused.spells_own_call(offer)) =>
            {
                refused.release_prose(&mut queue.events)
            }
            Some(refused) => refused.release_markup(&mut queue.events),
            None => {}
        }
        if self.has_other_tools(attempt) && !ending.calls.is_empty() {
            queue.drop_frames();
        }
        self.drop_useless_frames(attempt, queue, &[]);
        if let Some(frames) = queue.frames.take() {
            let frames = Some((frames, attempt.api(), std::mem::take(&mut self.forwarded)));
            self.note_forwarded(attempt.sent(), &mut queue.events);
            self.catch_up(attempt);
            self.received.tool_calls = ending.calls;
            return Ok(Reply {
                encoded: std::mem::take(&mut self.unsent),
                frames,
            });
        }
        let calls = ending.calls.clone();
        self.translate(attempt, &mut ending)?;
        ending.closing.has_sent_first_call = self.live_call.is_some();
        let check = Check {
            request: &self.asked,
            ..attempt.check()
        };
        let ending = check.clear(ending).map_err(|finding| {
            let explanation = finding.explanation();
            Fault::rejection(400, "denied", format!("a call was denied {explanation}"))
        })?;
        let mut encoded = std::mem::take(&mut self.unsent);
        if let Some(sent) = &self.live_call {
            let changed = || {
                Fault::new(
                    End::Dead,
                    "the provider changed the start of a call that had gone out",
                )
            };
            let rest = rest_of(&ending.calls, sent).ok_or_else(changed)?;
            let is_cut = matches!(ending.finish, Finish::Length | Finish::Filtered)
                && ending.calls.len() == 1;
            let encoder = self.encoder(Some(attempt));
            encoder.extend_call(rest, &mut encoded);
            encoder.close_call(&ending.calls[0], is_cut, &mut encoded);
        }
        self.encode(attempt, queue, &mut encoded);
        if let Some(denied) = denied {
            let gap = if self.has_content() { "\n\n" } else { "" };
            queue.filter.drops_content = false;
            (queue.events).text(Channel::Content, &[gap, &denied.notice].concat());
            self.encode(attempt, queue, &mut encoded);
        }
        self.encoder(Some(attempt)).end(&ending, &mut encoded);
        self.received.tool_calls = calls;
        Ok(encoded.into())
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

    /// Ends the turn in `fault`: as an event if the client has the headers of a stream, and else as
    /// a whole body.
    pub fn fail(&mut self, attempt: Option<&Attempt>, fault: &Fault) -> Reply {
        if !self.is_open {
            let api = self.asked.api();
            return fault
                .body_in(api)
                .map_or_else(|| protocol(api).error_body(fault).into_bytes(), Vec::from)
                .into();
        }
        let mut encoded = std::mem::take(&mut self.unsent);
        self.encoder(attempt).fail(fault, &mut encoded);
        encoded.into()
    }

    /// What the client has received in all.
    pub fn into_received(mut self) -> Transcript {
        self.received
            .reasoning
            .insert_str(0, &self.earlier_rounds.reasoning);
        self.received
            .content
            .insert_str(0, &self.earlier_rounds.content);
        self.received
    }
}

fn seen_in(event: Event<'_>) -> Seen {
    match event {
        _ if event.is_answer() => Seen::Content,
        Event::Text(Channel::Reasoning, _) => Seen::Reasoning,
        _ => Seen::Opening,
    }
}

impl Queue {
    /// The list to which the attempt appends what its stages release.
    pub fn events(&mut self) -> &mut Events {
        &mut self.events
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
    fn admits(&mut self, event: Event<'_>) -> bool {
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
