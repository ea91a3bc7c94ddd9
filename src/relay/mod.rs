//! One turn of a client, from its request to its last byte, over as many attempts as it takes.
//!
//! **The problem.** An answer must stream, and yet any part of it may need a repair or turn out to
//! be useless. Say that a model writes "Listing." and then a call with broken arguments. By the
//! time the call is known to be broken, the client has the text, and it cannot be taken back.
//!
//! **The decision.** Text goes out as it comes, and calls wait for the end of the turn, unless one
//! takes so long that `live` streams it. An `Attempt` reads one answer and knows nothing of the
//! client. The `Client` knows what has gone out, and decides in whose bytes the rest goes (see
//! `client::latch`). When an attempt ends, `recover` asks the tactics what
//! follows. In the example that is a re-ask, of whose answer the client gets only the calls. The
//! first attempt is kept as the fallback: if the re-ask fails too, it goes out as it came.
//!
//! **The cost.** Once some of the answer has gone out, a loop or a lost connection can only end in
//! an error, since a second attempt would repeat or contradict that text.
//!
//! The relay has no socket and no clock. Its driver calls [`Relay::begin`] and sends what that
//! returns; passes the answer to [`Relay::accept`] and [`Relay::push`], or to [`Relay::reject`];
//! calls [`Relay::close`] when the answer ends; and does as each [`Next`] says. [`play`] is such a
//! driver for answers that are already in memory.

mod assemble;
mod attempt;
mod capture;
mod cause;
mod client;
mod denial;
mod finish;

mod frame_reader;
mod live;
mod mending;
mod nudge;
mod recorder;
mod recover;
mod rounds;
mod swallowed;
mod trace;

use core::time::Duration;
use std::sync::Arc;

pub use assemble::assemble;
use bytes::Bytes;
pub use capture::{Answer, Capture, Played, play};
pub use client::Reply;
pub use finish::Finished;
pub use mending::Lesson;
pub use trace::{AttemptTrace, Trace};

use self::attempt::Attempt;
use self::client::{Client, Queue};
use self::live::Liveness;
use self::mending::Mending;
use self::recorder::Recorder;
use crate::basics::Api;
use crate::mend::answer::{Judgement, unfinished};
use crate::mend::request::{self, Plan};
use crate::record::{End, Log};
use crate::settings::Settings;
use crate::turn::{Ending, Finish, Request};
use crate::wire::Fault;
use crate::wire::chat::usage_chunk;

/// Where an attempt goes.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    /// The upstream's name, for the record.
    pub name: Arc<str>,
    /// The API that it is spoken to in. If that is not the client's, the turn is bridged.
    pub api: Api,
    /// The model to ask it for, where the client named an alias.
    pub model: Option<&'a str>,
    /// The APIs in which the model's later upstreams are spoken to.
    pub backups: Vec<Api>,
}

/// What the driver does after [`Relay::push`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Step {
    /// Read on.
    Read,
    /// The stream's last event has come. Push what follows it promptly, then close without waiting
    /// long.
    Complete,
    /// The attempt is over: drop its connection.
    Over(Next),
}

/// What the driver does after an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Next {
    /// Call [`Relay::begin`] with the same upstream.
    Again,
    /// Call [`Relay::begin`] with the model's next upstream.
    FailOver,
    /// Call [`Relay::finish`].
    Finish,
}

/// Repairs one turn as it streams.
pub struct Relay {
    /// The client's request. What a provider was sent is in each attempt.
    asked: Arc<Request>,
    settings: Arc<Settings>,
    /// The source of the ids that corrigo makes up.
    random: fastrand::Rng,
    state: State,
    /// A finished turn that was not good enough. It goes out after all if no later attempt is
    /// better.
    fallback: Option<(Box<Candidate>, Box<Judgement>)>,
    /// What the current or next attempt asks that the client did not.
    plan: Plan,
    mending: Mending,
    /// The APIs of the upstreams after the current one.
    backups: Vec<Api>,
    client: Client,
    recorder: Recorder,
}

enum State {
    /// No attempt is under way, and the driver is to begin one.
    Waiting,
    /// An answer is being read.
    Reading(Box<Candidate>),
    /// The client gets this finished turn.
    Delivering(Box<Candidate>, Box<Judgement>),
    /// The client gets this error. There is no attempt if no request could be made.
    Failing(Option<Box<Candidate>>, Fault),
}

/// An attempt, with all of it that the client has not received. It is large and changes hands
/// several times, so it lives in a box.
struct Candidate {
    attempt: Attempt,
    queue: Queue,
}

impl Relay {
    /// A relay for the request that a client `asked`. Ids that corrigo makes up derive from `seed`.
    pub fn new(asked: Request, settings: Arc<Settings>, seed: u64) -> Self {
        let capture = settings.capture.then(|| Capture::new(&asked, seed));
        let asked = Arc::new(request::without_dropped_tools(asked, &settings.policy));
        Self {
            recorder: Recorder::new(capture, settings.max_held),
            client: Client::new(Arc::clone(&asked), seed),
            random: fastrand::Rng::with_seed(seed),
            state: State::Waiting,
            fallback: None,
            plan: Plan {
                seed: seed as u32 >> 1,
                ..Plan::default()
            },
            mending: Mending::default(),
            backups: Vec::new(),
            asked,
            settings,
        }
    }

    /// The client's request.
    pub fn request(&self) -> &Arc<Request> {
        &self.asked
    }

    /// Replaces the settings from the next attempt on. Some differ from one upstream to the next.
    pub fn use_settings(&mut self, settings: Arc<Settings>) {
        self.settings = settings;
    }

    /// Has the provider count the turn's tokens even if the client did not ask it to. Call this
    /// before the first attempt.
    pub fn require_usage(&mut self) {
        self.plan.adds_usage = usage_chunk::is_missing_for(&self.asked);
        if let Some(capture) = &mut self.recorder.capture {
            capture.adds_usage = self.plan.adds_usage;
        }
    }

    /// Starts an attempt and returns the body to send; or, if `target` cannot carry the request,
    /// what to do instead.
    pub fn begin(&mut self, target: &Target<'_>) -> Result<Bytes, Next> {
        self.backups.clone_from(&target.backups);
        self.mending.model = target.model.map(Into::into);
        let mut notes = Log::default();
        let prepared = match request::prepare(
            &self.asked,
            target.api,
            target.model,
            &self.plan,
            &self.settings,
            &mut notes,
        ) {
            Ok(prepared) => prepared,
            Err(_) if self.has_able_backup() => {
                self.leave_upstream();
                return Err(Next::FailOver);
            }
            Err(fault) => {
                self.state = State::Failing(None, fault);
                return Err(Next::Finish);
            }
        };
        let number = self.recorder.begin(target, prepared.change.clone(), notes);
        self.recorder.recalled(&self.mending.recalled);
        let mut attempt = Attempt::answering(number, target.api, &prepared, &self.settings);
        attempt.expect_after_cut(self.after_cut(&attempt), !self.recorder.loops.is_empty());
        let queue = self.client.queue_for(&attempt, self.is_reasking());
        self.state = State::Reading(Box::new(Candidate { attempt, queue }));
        self.note_held(Duration::ZERO);
        Ok(prepared.body.into_bytes())
    }

    /// The provider answered with a success. If the client asked for a stream, its headers go out
    /// now, and any later failure reaches it as an event.
    pub fn accept(&mut self) {
        self.client.open();
    }

    /// Output has been held back for `time` without a break. From `call_hold` on, a call streams.
    pub fn note_held(&mut self, time: Duration) {
        if let State::Reading(candidate) = &mut self.state
            && let liveness @ (Liveness::Held | Liveness::Due) = &mut candidate.queue.liveness
        {
            let is_due = self.settings.call_hold.is_some_and(|hold| time >= hold);
            self.recorder.call_is_due(is_due);
            *liveness = if is_due {
                Liveness::Due
            } else {
                Liveness::Held
            };
        }
    }

    /// The provider answered with the error `status` and `body`.
    pub fn reject(&mut self, status: u16, body: &[u8]) -> Next {
        let Some(attempt) = self.attempt() else {
            return Next::Finish;
        };
        let mut fault = Fault::from_response(attempt.api(), status, body);
        // Ollama's client takes a body under any status below 400 for an answer.
        if status < 400 && attempt.check().policy.can_deny() {
            fault = Fault::new(
                End::Rejected,
                format_args!("the provider answered {status}"),
            );
        }
        self.recorder.rejected(status, body);
        self.fail(fault)
    }

    /// Reads more of the answer, and appends what the client gets now to `out`. Nothing is appended
    /// for a client that did not ask for a stream.
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Step {
        let start = out.len();
        let read = self.read(bytes, out);
        self.recorder.capture(bytes, &out[start..]);
        read.unwrap_or_else(|fault| Step::Over(self.fail(fault)))
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<Step, Fault> {
        let State::Reading(candidate) = &mut self.state else {
            return Ok(Step::Over(Next::Finish));
        };
        let Candidate { attempt, queue } = &mut **candidate;
        self.client.flush(out);
        let bytes = attempt.start_reading(bytes);
        let mut rest = &*bytes;
        while let Some(frame) = attempt.read_frame(&mut rest, &mut queue.events)? {
            if self.plan.adds_usage && attempt.last_events().is_empty() && usage_chunk::is(&frame) {
                continue;
            }
            // Any answer is better than an empty turn, so it need not wait for its end.
            if let Some(empty) = self
                .fallback
                .take_if(|(_, first)| first.end == End::Empty && queue.has_begun_answer())
            {
                self.recorder.retire(self.client.replace(empty));
                self.client.flush(out);
            }
            let is_nudged = self
                .fallback
                .as_ref()
                .is_some_and(|(_, first)| first.end == End::Unfinished);
            if is_nudged
                && queue
                    .events
                    .iter()
                    .next_back()
                    .is_some_and(unfinished::is_fixed_word)
            {
                return Err(Fault::new(End::Declined, "the model has no call to add"));
            }
            let may_send =
                self.asked.stream && self.fallback.is_none() && !queue.holds_markup(attempt);
            self.client.pass(attempt, queue, &frame, may_send, out);
        }
        attempt.check_size(self.asked.api())?;
        if attempt.has_invented_result() {
            // The turn ended at its calls, so the rest of the answer is not waited for, or paid
            // for.
            queue.drop_frames();
            return Ok(Step::Over(self.judge(Ending::new(Finish::Stop, true))));
        }
        Ok(if attempt.is_done() {
            Step::Complete
        } else {
            Step::Read
        })
    }

    /// The answer has ended: in good order, or for the reason in `interruption`, which does not
    /// count if the provider had finished the turn by then.
    pub fn close(&mut self, interruption: Option<Fault>) -> Next {
        let State::Reading(candidate) = &mut self.state else {
            if let (State::Waiting, Some(fault)) = (&self.state, interruption) {
                self.state = State::Failing(None, fault);
            }
            return Next::Finish;
        };
        self.recorder.interrupted(interruption.as_ref());
        if let Some(cancelled) = interruption
            .as_ref()
            .filter(|fault| fault.end == End::Cancelled)
        {
            return self.recover(Err(cancelled.clone()));
        }
        let Candidate { attempt, queue } = &mut **candidate;
        let ending = attempt
            .read_ending(&mut queue.events)
            .map(|(mut ending, mut last_bytes)| {
                if self.plan.adds_usage {
                    ending.closing.trailing.clear();
                    if usage_chunk::is(&last_bytes) {
                        last_bytes.clear();
                    }
                }
                queue.hold_last(attempt, last_bytes);
                ending
            });
        let ending = match (ending, interruption) {
            (Ok(ending), Some(fault)) if !ending.finish_given && !attempt.is_done() => Err(fault),
            (Err(unfinished), Some(fault)) if unfinished.end == End::Dead => Err(fault),
            (ending, _) => ending,
        };
        match ending {
            Ok(ending) => self.judge(ending),
            Err(fault) => self.fail(fault),
        }
    }

    /// The current attempt has a finished turn.
    fn judge(&mut self, mut ending: Ending) -> Next {
        let State::Reading(candidate) = &mut self.state else {
            return Next::Finish;
        };
        let Candidate { attempt, queue } = &mut **candidate;
        swallowed::restore_deleted_calls(attempt, &mut ending);
        let mut judgement = attempt.judge(
            ending,
            self.client.has_content(),
            &mut self.random,
            &mut queue.events,
        );
        if let Ok(judgement) = &mut judgement {
            swallowed::reask_deleted_call(attempt, judgement);
        }
        if let (Ok(judgement), None) = (&mut judgement, &self.fallback) {
            swallowed::suspect_parser(attempt, judgement, &self.settings);
            self.client
                .sent_arguments()
                .inspect(|sent| live::keep_what_was_sent(sent, attempt, judgement));
        }
        self.recover(judgement)
    }

    /// Appends a keep-alive to `out`. It is due when a client with an open stream has heard nothing
    /// for a while.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        let start = out.len();
        self.client.flush(out);
        self.recorder.capture(&[], &out[start..]);
        // While a fallback waits, the client has only that attempt's frames.
        let speaker = match (&self.fallback, &self.state) {
            (Some((candidate, _)), _) | (None, State::Reading(candidate)) => Some(&**candidate),
            _ => None,
        };
        self.client.keep_alive(speaker, out);
    }

    /// The attempt under way, or the one that the turn ends with.
    fn attempt(&self) -> Option<&Attempt> {
        self.candidate().map(|candidate| &candidate.attempt)
    }

    fn candidate(&self) -> Option<&Candidate> {
        match &self.state {
            State::Reading(candidate) | State::Delivering(candidate, _) => Some(candidate),
            State::Failing(candidate, _) => candidate.as_deref(),
            State::Waiting => None,
        }
    }

    /// Rises with each event of the current attempt that has data. Comments are not progress.
    pub fn progress(&self) -> u64 {
        self.attempt().map_or(0, Attempt::progress)
    }

    /// Whether the current attempt's answer has more than white space, which providers send while
    /// they work.
    pub fn has_begun(&self) -> bool {
        self.attempt().is_some_and(Attempt::has_begun)
    }

    /// Bytes of reasoning, content and arguments in the current attempt so far.
    pub fn text_bytes(&self) -> usize {
        self.attempt().map_or(0, Attempt::output_bytes)
    }

    /// The tool of the call that the current attempt is writing, and the bytes of its arguments so
    /// far.
    pub fn open_call(&self) -> Option<(&str, usize)> {
        self.attempt()?.open_call()
    }

    /// Whether any attempt has ended in a fault.
    pub fn has_met_fault(&self) -> bool {
        self.recorder
            .traces
            .iter()
            .any(|trace| !trace.error.is_empty())
    }

    /// About how many bytes of its answer the current attempt has in memory.
    pub fn kept_bytes(&self) -> usize {
        self.candidate().map_or(0, |candidate| {
            candidate.attempt.kept_bytes() + candidate.queue.size()
        })
    }

    /// The number of the current attempt, the JSON that names its answer, and why its provider
    /// stopped.
    pub fn answer(&self) -> Option<(usize, &str, Option<&Finish>)> {
        let finish = match &self.state {
            State::Delivering(_, judgement) => Some(&judgement.ending.finish),
            _ => None,
        };
        self.attempt()
            .map(|attempt| (attempt.number(), attempt.opening(), finish))
    }

    /// Whether output is being held back.
    pub fn is_holding(&self) -> bool {
        self.fallback.is_some() || self.attempt().is_some_and(Attempt::is_holding)
    }
}
