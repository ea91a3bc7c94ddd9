//! One answer of a provider on its way through the decoder and the stages.
//!
//! An attempt never writes to the client. It appends what the stages release to a list of events
//! that its caller owns.

use std::borrow::Cow;
use std::sync::Arc;

use super::frame_reader::{Form, FrameReader, ReadFrame, check_reply_size, text_of};
use super::trace::{AttemptTrace, transcribe};
use crate::basics::{Api, Completion, Usage};
use crate::json::Raw;
use crate::mend::answer::loops::AfterCut;
use crate::mend::answer::{Context, Judgement, Stages, Tokens, give_ids, swallowed};
use crate::mend::request::Prepared;
use crate::policy::{Check, STRAY};
use crate::quirks::failures;
use crate::quirks::rejections::Objection;
use crate::record::{End, Log, Loop, Rule, Stage};
use crate::settings::Settings;
use crate::turn::{Call, Ending, Event, Events, Finish, Request, Transcript};
use crate::wire::{Decoded, Decoder, Fault, Position, REPLY_FORM, protocol, responses};

/// Raw frames, and text that waits for the end of the turn, may be this many times the limit on
/// held arguments.
const HELD_FACTOR: usize = 8;

pub struct Attempt {
    /// Its position among the turn's attempts.
    number: usize,
    /// The API that the provider speaks.
    api: Api,
    /// The client's request, with the tools as the model was offered them.
    offered: Arc<Request>,
    settings: Arc<Settings>,
    reader: FrameReader,
    decoder: Box<dyn Decoder>,
    /// The events of one frame, between the decoder and the stages.
    decoded: Events,
    stages: Stages,
    pub log: Log,
    pub trace: AttemptTrace,
    output_bytes: usize,
    argument_bytes: usize,
    /// The tool of the latest call, and the `argument_bytes` before it.
    last_call: Option<(String, usize)>,
    /// Counts the events with data.
    progress: u64,
    is_signed: bool,
    /// The tools were in the prompt, so a call written as text is no defect.
    is_prompted: bool,
    /// The request lacked the oldest results.
    pub is_shaken: bool,
    /// The model's tokens, if corrigo asked for them.
    tokens: Option<Box<Tokens>>,
}

impl Attempt {
    pub fn new(number: usize, api: Api, offered: Arc<Request>, settings: &Arc<Settings>) -> Self {
        Self {
            stages: Stages::new(&offered, settings),
            decoder: (protocol(api).decoder)(api != offered.api()),
            reader: FrameReader::new(protocol(api).framing, offered.stream),
            settings: Arc::clone(settings),
            number,
            api,
            offered,
            decoded: Events::default(),
            log: Log::default(),
            trace: AttemptTrace::default(),
            output_bytes: 0,
            argument_bytes: 0,
            last_call: None,
            progress: 0,
            is_signed: false,
            is_prompted: false,
            is_shaken: false,
            tokens: None,
        }
    }

    /// An attempt that answers the request `prepared`.
    pub fn answering(
        number: usize,
        api: Api,
        prepared: &Prepared,
        settings: &Arc<Settings>,
    ) -> Self {
        Self {
            is_prompted: prepared
                .applied
                .iter()
                .any(|mend| mend.objection == Objection::PromptedTools),
            is_shaken: prepared.is_shaken,
            trace: AttemptTrace {
                request_bytes: prepared.body.len(),
                ..AttemptTrace::default()
            },
            tokens: prepared.asks_for_tokens.then(Box::default),
            // Tokens are asked for in a stream.
            reader: FrameReader::new(
                protocol(api).framing,
                prepared.offered.stream || prepared.asks_for_tokens,
            ),
            ..Self::new(number, api, Arc::clone(&prepared.offered), settings)
        }
    }

    /// Tells the loop detector what a cut would lead to, and whether an earlier attempt was cut.
    pub fn expect_after_cut(&mut self, after_cut: AfterCut, follows_cut: bool) {
        (self.stages.loops.after_cut, self.stages.loops.follows_cut) = (after_cut, follows_cut);
    }

    /// Some of the answer has reached the client, so a cut would now end the turn in an error.
    pub fn note_answer_sent(&mut self) {
        self.stages.loops.after_cut = AfterCut::Error;
    }

    /// Takes in the `bytes` of one read, and returns those that [`read_frame`](Self::read_frame) is
    /// to be given. Those of an unstreamed reply wait for its end.
    pub fn start_reading<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let bytes = self.reader.find_form(bytes, &mut self.log);
        if self.reader.form == Form::Stream {
            return bytes;
        }
        // White space before the answer counts too: providers send it to show that they are at
        // work.
        self.progress += 1;
        self.reader.pending.extend_from_slice(&bytes);
        Cow::Borrowed(&[])
    }

    /// Takes the next whole frame out of `bytes` and through the stages, and returns it.
    pub fn read_frame<'a>(
        &mut self,
        bytes: &mut &'a [u8],
        released: &mut Events,
    ) -> Result<Option<Cow<'a, [u8]>>, Fault> {
        self.decoded.clear();
        let sink = &mut Decoded {
            events: &mut self.decoded,
            log: &mut self.log,
        };
        let Some(ReadFrame {
            bytes: frame,
            has_data,
        }) = self.reader.read_frame(bytes, &mut *self.decoder, sink)?
        else {
            return Ok(None);
        };
        self.progress += u64::from(has_data);
        self.run_stages(released)?;
        Ok(Some(frame))
    }

    fn run_stages(&mut self, released: &mut Events) -> Result<(), Fault> {
        let context = &mut Context {
            request: &self.offered,
            settings: &self.settings,
            log: &mut self.log,
        };
        let check = Check {
            policy: &self.settings.policy,
            request: &self.offered,
        };
        for event in self.decoded.iter() {
            transcribe(&mut self.trace.sent, event);
            match event {
                Event::Foreign(foreign) if check.holds_call(foreign.json) => {
                    return Err(Fault::new(End::Denied, STRAY.reason));
                }
                Event::Text(_, text) => self.output_bytes += text.len(),
                Event::CallStart { name, .. } => {
                    self.last_call = Some((name.to_owned(), self.argument_bytes))
                }
                Event::CallPiece { text, .. } => {
                    self.output_bytes += text.len();
                    self.argument_bytes += text.len();
                }
                Event::Signed => self.is_signed = true,
                Event::Foreign(foreign) if self.output_bytes < self.settings.max_held => {
                    self.tokens
                        .iter_mut()
                        .for_each(|tokens| tokens.read(Raw::new(foreign.json)));
                }
                _ => {}
            }
            self.stages.push(event, context, released);
        }
        if self.argument_bytes > self.settings.max_held || released.bytes() > self.most_held() {
            return Err(self.too_much_held());
        }
        self.check_loop()
    }

    fn check_loop(&self) -> Result<(), Fault> {
        let Some(Loop { channel, .. }) = self.stages.loop_to_cut(&self.settings) else {
            return Ok(());
        };
        Err(Fault::new(
            End::Loop,
            format_args!("the model was repeating itself in its {channel}, and was cut off"),
        ))
    }

    /// Fails if too much of the answer is pending or kept.
    pub fn check_size(&self, client: Api) -> Result<(), Fault> {
        self.reader.check(self.settings.max_event)?;
        if !protocol(client).repeats_turn_at_end {
            return Ok(());
        }
        if self.output_bytes > self.most_held() {
            return Err(self.too_much_held());
        }
        check_reply_size(self.decoder.kept_bytes(), self.settings.max_event)
    }

    /// The most bytes of frames, or of text, that may wait for the end of the turn.
    pub fn most_held(&self) -> usize {
        self.settings.max_held.saturating_mul(HELD_FACTOR)
    }

    fn too_much_held(&self) -> Fault {
        let limit = self.settings.max_held;
        Fault::new(
            End::TooLarge,
            format_args!("the turn needs more than {limit} bytes held (see the setting max_held)"),
        )
    }

    /// No more of the answer will come. Returns its ending, and its last bytes, which no frame has
    /// covered: all of an unstreamed reply. Fails unless the provider finished the turn.
    pub fn read_ending(&mut self, released: &mut Events) -> Result<(Ending, Vec<u8>), Fault> {
        let is_event = self.reader.form != Form::Whole && self.reader.ends_in_event();
        let mut rest = std::mem::take(&mut self.reader.pending);
        self.decoded.clear();
        let sink = &mut Decoded {
            events: &mut self.decoded,
            log: &mut self.log,
        };
        if self.reader.form == Form::Whole {
            let not_json = || Fault::new(End::Dead, "the provider's answer is not whole JSON");
            self.decoder.whole(
                Raw::parse_with_non_finite(text_of(&rest)?).ok_or_else(not_json)?,
                sink,
            )?;
        } else if is_event {
            self.reader.decode(&rest, &mut *self.decoder, sink)?;
        } else if !self.decoder.is_done() {
            rest.clear();
        }
        let mut ending = self.decoder.end(&mut self.log)?;
        ending
            .calls
            .iter_mut()
            .for_each(|call| responses::resolve_name(&self.offered, call));
        self.trace.sent.tool_calls.clone_from(&ending.calls);
        if let Finish::Other(word) = &ending.finish {
            self.trace.unknown_finish = Some(word.clone());
        }
        self.trace.was_cut = ending.completion(self.offered.token_limit) == Completion::Cut;
        if self.reader.form == Form::Whole {
            // A cut would save nothing now, and a turn that the model ended itself is no loop.
            self.stages.loops.after_cut = AfterCut::NothingSaved;
            self.stages.watches_loops &= ending.finish == Finish::Length;
        }
        self.run_stages(released)?;
        Ok((ending, rest))
    }

    /// Has the stages mend the finished turn. `has_answered` says that the client has some of its
    /// content.
    pub fn judge(
        &mut self,
        mut ending: Ending,
        has_answered: bool,
        random: &mut fastrand::Rng,
        released: &mut Events,
    ) -> Result<Box<Judgement>, Fault> {
        if ending.finish == Finish::Length {
            self.stages
                .find_loop_at_token_limit(&self.trace.sent, &self.offered, &self.settings);
            self.check_loop()?;
        }
        if self.api == Api::Ollama {
            // A call needs no id in Ollama's API, so giving it one is no repair.
            give_ids(
                &mut ending.calls,
                &self.offered,
                random,
                &mut Log::default(),
            );
        }
        if self.has_begun()
            && self.tokens.is_none()
            && (self.reader.form == Form::Stream) != self.offered.stream
        {
            self.log.repair_once(REPLY_FORM);
        }
        let context = &mut Context {
            request: &self.offered,
            settings: &self.settings,
            log: &mut self.log,
        };
        Ok(Box::new(self.stages.finish(
            ending,
            &self.trace.sent.tool_calls,
            has_answered,
            random,
            context,
            released,
        )))
    }

    /// The valid calls that `text`, which the server kept from the answer, ends in. They are logged
    /// under `rule`.
    pub fn recover_calls(
        &mut self,
        text: &str,
        completion: Completion,
        rule: Rule,
    ) -> Option<Vec<Call>> {
        // Beside a call that has begun to arrive, the text is only the rest of it.
        if !self.settings.allows(rule) || self.has_native_calls() {
            return None;
        }
        let context = &mut Context {
            request: &self.offered,
            settings: &self.settings,
            log: &mut self.log,
        };
        swallowed::calls_in(text, completion, context).inspect(|_| self.log.repair_once(rule))
    }

    pub fn has_native_calls(&self) -> bool {
        self.argument_bytes > 0
            || !self.trace.sent.tool_calls.is_empty()
            || !self.decoder.partial_calls().is_empty()
    }

    /// Whether the turn's calls are whole, and all that the model still writes is a result that it
    /// invented. With native tools a real call may still follow, so only a prompted turn ends
    /// there.
    pub fn has_invented_result(&self) -> bool {
        self.is_prompted
            && self.stages.has_invented_result()
            && !self.decoder.is_done()
            && !self.has_native_calls()
    }

    /// Has the stages release the text before a call that is about to stream. Returns whether they
    /// hold none now.
    pub fn release_text(&mut self, released: &mut Events) -> bool {
        if self.stages.is_holding() {
            let context = &mut Context {
                request: &self.offered,
                settings: &self.settings,
                log: &mut self.log,
            };
            self.stages.push(Event::OtherBlock, context, released);
        }
        !self.stages.is_holding()
    }

    /// The calls as far as they have come.
    pub fn partial_calls(&self) -> Vec<Call> {
        self.decoder.partial_calls()
    }

    /// The tool of the latest call, and the bytes of its arguments so far.
    pub fn open_call(&self) -> Option<(&str, usize)> {
        let (tool, before) = self.last_call.as_ref()?;
        Some((tool, self.argument_bytes - before))
    }

    /// Keeps for the trace a `frame` that the client does not get. The text that a bridge passes on
    /// is in the transcript, so frames are kept only from the first call or repair on.
    pub fn keep_replaced(&mut self, frame: &[u8]) {
        if !self.trace.frames.is_empty() || self.is_repaired() || self.decoder.is_holding() {
            self.trace.keep(frame);
        }
    }

    /// The kind of server, if its answer shows that.
    pub fn server(&self) -> Option<&'static str> {
        match self.api {
            Api::Ollama => Some(failures::OLLAMA),
            _ => failures::server_of(&Raw::new(self.opening()).get("system_fingerprint").text()),
        }
    }

    /// Whether the frames so far may not go out yet.
    pub fn is_holding(&self) -> bool {
        (self.decoder.is_holding() || self.stages.is_holding()) && !self.offered.several_choices
    }

    /// Whether the client must get something else than the provider sent. An answer with several
    /// choices passes as it comes.
    pub fn is_repaired(&self) -> bool {
        !self.log.repairs.is_empty() && !self.offered.several_choices
    }

    /// About how many bytes of the answer it has in memory.
    pub fn kept_bytes(&self) -> usize {
        let text = self.trace.sent.reasoning.len() + self.trace.sent.content.len();
        self.reader.pending.len() + self.argument_bytes + text + self.decoder.kept_bytes()
    }

    /// Hands over the loop that was found, if there is one.
    pub fn take_loop(&mut self) -> Option<Loop> {
        self.stages.take_loop().map(|found| Loop {
            attempt: self.number,
            ..found
        })
    }

    /// Its findings and its words, for the record.
    pub fn into_record(mut self) -> (Log, AttemptTrace) {
        if self.trace.sent.tool_calls.is_empty() {
            self.trace.sent.tool_calls = self.decoder.partial_calls();
        }
        if self.offered.several_choices {
            self.log.repairs.clear();
        }
        let is_prompted = self.is_prompted;
        self.log.notes.extend(
            self.log
                .repairs
                .extract_if(.., |repair| is_prompted && repair.stage == Stage::Leak),
        );
        self.trace.api = Some(self.api);
        (self.log, self.trace)
    }

    /// Whether anything was wrong with the answer and has been put right.
    pub fn had_defect(&self) -> bool {
        self.is_repaired()
            && self
                .log
                .repairs
                .iter()
                .any(|repair| !self.is_prompted || repair.stage != Stage::Leak)
    }

    /// The policy, for the request as the model was offered it.
    pub fn check(&self) -> Check<'_> {
        Check {
            policy: &self.settings.policy,
            request: &self.offered,
        }
    }

    pub fn is_prompted(&self) -> bool {
        self.is_prompted
    }

    pub fn tokens(&self) -> Option<&Tokens> {
        self.tokens.as_deref()
    }

    pub fn number(&self) -> usize {
        self.number
    }

    pub fn api(&self) -> Api {
        self.api
    }

    pub fn offered(&self) -> &Arc<Request> {
        &self.offered
    }

    /// The turn as the provider sent it.
    pub fn sent(&self) -> &Transcript {
        &self.trace.sent
    }

    /// The events of the last frame, before the stages had them.
    pub fn last_events(&self) -> &Events {
        &self.decoded
    }

    pub fn opening(&self) -> &str {
        self.decoder.opening()
    }

    pub fn position(&self) -> Position {
        self.decoder.position()
    }

    pub fn usage(&self) -> Option<Usage> {
        self.decoder.usage()
    }

    pub fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// Whether the provider has sent more than white space.
    pub fn has_begun(&self) -> bool {
        self.reader.form != Form::Unknown
    }

    /// Whether the stream's last event has come.
    pub fn is_done(&self) -> bool {
        self.decoder.is_done()
    }

    /// Whether the provider signed its reasoning.
    pub fn is_signed(&self) -> bool {
        self.is_signed
    }
}
