//! One answer on its way through the decoder and the stages.

use std::sync::Arc;

use bytestring::ByteString;

use super::held::Held;
use super::outlet::{Gate, Outlet};
use super::reader::{Form, Reader, check_reply_size, text_of};
use super::trace::{AttemptTrace, transcribe};
use super::verdict::{Verdict, settle_ids};
use crate::basics::{Api, Channel, Completion};
use crate::json::Raw;
use crate::mend::answer::loops::{AfterCut, Loops};
use crate::mend::answer::{Context, Pipeline};
use crate::prefetch;
use crate::record::{End, Log, Loop};
use crate::retry::Seen;
use crate::settings::{Mode, Settings};
use crate::turn::{Ending, Event, Events, Finish, Request};
use crate::wire::{Decoder, Fault, REPLY_FORM, Sink, protocol};

/// Raw frames, and text that waits for the end of the turn, may be this many times the limit on held arguments.
const HELD_FACTOR: usize = 8;
const TRACED_FRAME_BYTES: usize = 32 << 10;

pub struct Attempt {
    /// Its position among the turn's attempts.
    pub number: usize,
    /// The API that the provider speaks.
    pub api: Api,
    /// What the provider was asked, before any re-ask or change of sampling.
    pub request: Arc<Request>,
    /// What it was sent.
    pub body: ByteString,
    pub decoder: Box<dyn Decoder>,
    pub gate: Gate,
    pub log: Log,
    pub trace: AttemptTrace,
    pub found_loop: Option<Loop>,
    pub output_bytes: usize,
    /// Counts the events with data.
    pub progress: u64,
    /// The latch: the provider's own frames go out until the first repair.
    pub is_raw: bool,
    /// The provider signed its reasoning.
    pub is_signed: bool,
    /// Frames that have not gone out, while `is_raw`.
    pub held: Held,
    /// What the stages have released of those frames.
    pub ready: Events,
    /// Copies of the request's flags, since a paced chunk finds the request out of the cache.
    pub is_streamed: bool,
    several_choices: bool,
    reader: Reader,
    decoded: Events,
    pipeline: Pipeline,
    rehearsal: Option<Box<Rehearsal>>,
    pub loops: Loops,
    argument_bytes: usize,
}

/// A second pipeline in which the stages that only observe are on.
struct Rehearsal {
    settings: Settings,
    pipeline: Pipeline,
    log: Log,
    out: Events,
}

impl Attempt {
    /// It is boxed, since it is large and changes hands several times.
    pub fn new(
        number: usize,
        api: Api,
        request: Arc<Request>,
        body: ByteString,
        gate: Gate,
        settings: &Settings,
    ) -> Box<Self> {
        let pipeline_for = |settings: &Settings| {
            Pipeline::new(&Context { request: &request, settings, log: &mut Log::default() }, !request.stream)
        };
        let rehearsal = settings.rehearsal().map(|settings| {
            Box::new(Rehearsal {
                pipeline: pipeline_for(&settings),
                settings,
                log: Log::default(),
                out: Events::default(),
            })
        });
        Box::new(Self {
            pipeline: pipeline_for(settings),
            rehearsal,
            decoder: protocol(api).decoder(gate.drops_foreign),
            is_streamed: request.stream,
            several_choices: request.several_choices,
            is_raw: !gate.drops_foreign,
            number,
            api,
            request,
            body,
            gate,
            log: Log::default(),
            trace: AttemptTrace::default(),
            found_loop: None,
            output_bytes: 0,
            progress: 0,
            is_signed: false,
            held: Held::default(),
            ready: Events::default(),
            reader: Reader::default(),
            decoded: Events::default(),
            loops: Loops::default(),
            argument_bytes: 0,
        })
    }

    /// Asks for what a chunk of plain text touches.
    #[inline]
    pub fn prefetch(&self) {
        prefetch::whole(self);
        prefetch::whole(&*self.decoder);
        self.reader.shortcut.prefetch();
        self.decoded.prefetch();
        self.ready.prefetch();
        let sent = &self.trace.sent;
        prefetch::end(if sent.content.is_empty() { &sent.reasoning } else { &sent.content }.as_bytes());
    }

    /// Reads more of the answer, and hands each whole frame to `pass` once the stages have had it.
    #[inline]
    pub fn read(
        &mut self,
        bytes: &[u8],
        settings: &Settings,
        mut pass: impl FnMut(&mut Self, &[u8]),
    ) -> Result<(), Fault> {
        let sniffed;
        let mut bytes = bytes;
        if self.reader.form == Form::Unknown && !self.reader.starts_plainly(bytes) {
            sniffed = self.reader.sniff(bytes, &mut self.log).unwrap_or_default();
            bytes = &sniffed;
        }
        if self.reader.form != Form::Stream {
            // White space before the answer counts too: providers send it to show that they are at work.
            self.progress += 1;
            self.reader.pending.extend_from_slice(std::mem::take(&mut bytes));
        }
        while !bytes.is_empty() {
            if let Some(length) = self.read_alike(bytes, settings)? {
                let frame;
                (frame, bytes) = bytes.split_at(length);
                pass(self, frame);
            } else if let Some(event) = self.reader.take_event(&mut bytes) {
                let joined = std::mem::take(&mut self.reader.pending);
                let frame = if event.is_empty() { &joined } else { event };
                // Only a frame that lay in two reads has not been compared with the last one yet.
                if !event.is_empty() || self.read_alike(frame, settings)?.is_none() {
                    self.decode(frame, settings)?;
                }
                pass(self, frame);
            }
        }
        self.reader.check(settings.max_event)
    }

    /// Takes the frame at the start of `bytes` through the stages if it is like the last one, and returns its length.
    #[inline]
    fn read_alike(&mut self, bytes: &[u8], settings: &Settings) -> Result<Option<usize>, Fault> {
        let sink = &mut Sink { events: &mut self.decoded, log: &mut self.log };
        let Some(length) = self.reader.read_alike(bytes, &mut *self.decoder, sink) else { return Ok(None) };
        self.progress += 1;
        self.run_stages(settings, true).map(|()| Some(length))
    }

    fn decode(&mut self, frame: &[u8], settings: &Settings) -> Result<(), Fault> {
        if self.decoder.is_done() {
            return Ok(());
        }
        let sink = &mut Sink { events: &mut self.decoded, log: &mut self.log };
        self.progress += u64::from(self.reader.decode(frame, &mut *self.decoder, sink)?);
        self.run_stages(settings, true)
    }

    #[inline]
    fn run_stages(&mut self, settings: &Settings, judges_loops: bool) -> Result<(), Fault> {
        let request = &*self.request;
        let judges_loops = judges_loops && settings.loops != Mode::Off && !self.several_choices;
        for event in self.decoded.iter() {
            transcribe(&mut self.trace.sent, event);
            self.is_signed |= matches!(event, Event::Signed);
            if let Event::Text(channel, text) = event {
                self.output_bytes += text.len();
                self.argument_bytes += if channel == Channel::Arguments { text.len() } else { 0 };
                if judges_loops && self.found_loop.is_none() {
                    self.found_loop = self.loops.push(channel, text, request, settings);
                }
            }
            self.pipeline.push(event, &mut Context { request, settings, log: &mut self.log }, &mut self.ready);
            if let Some(Rehearsal { settings, pipeline, log, out }) = self.rehearsal.as_deref_mut() {
                pipeline.push(event, &mut Context { request, settings, log }, out);
                out.clear();
            }
        }
        self.decoded.clear();
        if self.argument_bytes > settings.max_held || self.ready.bytes() > settings.max_held.saturating_mul(HELD_FACTOR)
        {
            return Err(too_much_held(settings));
        }
        self.check_loop(settings)
    }

    fn check_loop(&self, settings: &Settings) -> Result<(), Fault> {
        match &self.found_loop {
            Some(Loop { channel, .. }) if settings.loops == Mode::On => Err(Fault::new(
                End::Loop,
                format_args!("the model was repeating itself in its {channel}, and was cut off"),
            )),
            _ => Ok(()),
        }
    }

    /// The closing events of Responses repeat the whole turn, so for such a `client` all of it is kept.
    #[inline]
    pub fn check_kept(&self, client: Api, settings: &Settings) -> Result<(), Fault> {
        if client != Api::Responses {
            return Ok(());
        }
        if self.output_bytes > settings.max_held.saturating_mul(HELD_FACTOR) {
            return Err(too_much_held(settings));
        }
        check_reply_size(self.decoder.kept_bytes(), settings.max_event)
    }

    /// About how many bytes of the answer it has in memory.
    #[inline]
    pub fn kept_bytes(&self) -> usize {
        let text = self.trace.sent.reasoning.len() + self.trace.sent.content.len();
        self.reader.pending.len()
            + self.held.size()
            + self.ready.bytes()
            + self.argument_bytes
            + text
            + self.decoder.kept_bytes()
    }

    /// Whether the provider has sent more than white space.
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.reader.form != Form::Unknown
    }

    /// Whether the frames so far may not go out yet.
    #[inline]
    pub fn is_holding(&self) -> bool {
        (self.decoder.is_holding() || self.pipeline.is_holding()) && !self.several_choices
    }

    /// Trips the latch if the client can no longer be sent the provider's own bytes, `frame` among them.
    #[inline]
    pub fn check_latch(&mut self, frame: &[u8], outlet: &Outlet, settings: &Settings) {
        if self.several_choices {
            self.log.repairs.clear();
        }
        let overflows = self.held.size() > settings.max_held.saturating_mul(HELD_FACTOR);
        if self.is_raw && (!self.log.repairs.is_empty() || outlet.encoder.is_some() || overflows) {
            self.is_raw = false;
            let replaced = std::mem::take(&mut self.held).next_batch().unwrap_or_default();
            let first = &replaced[..replaced.len().min(TRACED_FRAME_BYTES)];
            self.trace.frames = [first, &frame[..frame.len().min(TRACED_FRAME_BYTES - first.len())]].concat();
        }
    }

    /// Sends the held frames and then `frame` as they came.
    #[inline]
    pub fn forward(&mut self, frame: &[u8], outlet: &mut Outlet, out: &mut Vec<u8>) {
        while let Some(batch) = (!self.held.is_empty()).then(|| self.held.next_batch()).flatten() {
            out.extend_from_slice(&self.decoder.forwarded(&batch).unwrap_or(batch));
        }
        out.extend_from_slice(self.decoder.forwarded(frame).as_deref().unwrap_or(frame));
        self.decoder.mark_forwarded();
        outlet.witness(&self.ready, &self.trace.sent);
        self.ready.clear();
    }

    /// No more of the answer will come. Fails unless the provider finished the turn.
    pub fn conclude(&mut self, seen: Seen, settings: &Settings, random: &mut fastrand::Rng) -> Result<Verdict, Fault> {
        let mut ending = self.read_ending(settings)?;
        protocol(self.api).resolve_names(&self.request, &mut ending.calls);
        self.trace.sent.tool_calls.clone_from(&ending.calls);
        self.trace.was_cut = ending.completion(self.request.token_limit) == Completion::Cut;
        if ending.finish == Finish::Length && self.found_loop.is_none() {
            self.found_loop = self.loops.at_token_limit(&self.trace.sent, &self.request, settings);
            self.check_loop(settings)?;
        }
        if (self.reader.form == Form::Stream) != self.request.stream {
            self.log.repair_once(REPLY_FORM);
        }
        let request = &*self.request;
        if let Some(mut rehearsal) = self.rehearsal.take() {
            let Rehearsal { settings: rehearsed, pipeline, log, out } = &mut *rehearsal;
            pipeline.finish(
                &mut ending.clone(),
                &ending.calls,
                &mut Context { request, settings: rehearsed, log },
                out,
            );
            self.log.notes.extend(log.repairs.drain(..).filter(|repair| settings.mode(repair.stage) == Mode::Observe));
        }
        let context = &mut Context { request, settings, log: &mut self.log };
        let mut refused = self.pipeline.finish(&mut ending, &self.trace.sent.tool_calls, context, &mut self.ready);
        if let Some(refused) = &mut refused {
            settle_ids(&mut refused.calls, request, random, &mut Log::default());
        }
        settle_ids(&mut ending.calls, request, random, context.log);
        let answered = seen == Seen::Content || request.several_choices || self.ready.iter().any(Event::is_answer);
        Ok(Verdict::new(ending, refused, answered, context))
    }

    /// Decodes what is left of the answer.
    pub fn read_ending(&mut self, settings: &Settings) -> Result<Ending, Fault> {
        if self.reader.form != Form::Whole {
            let is_event = self.reader.ends_in_event();
            let rest = std::mem::take(&mut self.reader.pending);
            if is_event {
                self.decode(&rest, settings)?;
            }
            if is_event || self.decoder.is_done() {
                self.held.push(&rest);
            }
            return self.decoder.end(&mut self.log);
        }
        let body = std::mem::take(&mut self.reader.pending);
        let reply = Raw::parse_with_non_finite(text_of(&body)?)
            .ok_or_else(|| Fault::new(End::Dead, "the provider's answer is not whole JSON"))?;
        self.decoder.whole(reply, &mut Sink { events: &mut self.decoded, log: &mut self.log })?;
        self.held = Held::whole(body);
        let ending = self.decoder.end(&mut self.log)?;
        // A turn that the model ended itself is no loop.
        self.loops.after_cut = AfterCut::NothingSaved;
        self.run_stages(settings, ending.finish == Finish::Length).inspect_err(|_| {
            self.trace.sent.tool_calls.clone_from(&ending.calls);
        })?;
        Ok(ending)
    }
}

fn too_much_held(settings: &Settings) -> Fault {
    let cause = format_args!("the turn needs more than {} bytes held (see the setting max_held)", settings.max_held);
    Fault::new(End::TooLarge, cause)
}
