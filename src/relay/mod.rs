//! One client turn, from its request to its last byte, over as many attempts as it takes.
//!
//! The relay has no socket and no clock. Its driver calls [`Relay::begin`] and sends what that returns; passes the
//! answer to [`Relay::accept`] and [`Relay::push`], or to [`Relay::reject`]; calls [`Relay::close`] when the answer
//! ends; and does as each [`Next`] says. [`play`] is such a driver for answers that are already in memory.

mod assemble;
mod attempt;
mod capture;
mod delivery;
mod held;
mod outlet;
mod prepare;
mod reader;
mod recover;
mod report;
mod trace;
mod verdict;

use std::sync::Arc;

pub use assemble::assemble;
use bytes::Bytes;
use bytestring::ByteString;
pub use capture::{Answer, Capture, Played, play};
pub use delivery::Reply;
pub use report::Finished;
pub use trace::{AttemptTrace, Trace};
pub use verdict::REFUSALS;

use self::attempt::Attempt;
use self::delivery::Delivery;
use self::recover::Plan;
use self::report::Ledger;
use self::verdict::Verdict;
use crate::basics::Api;
use crate::record::End;
use crate::retry::Seen;
use crate::settings::Settings;
use crate::turn::{Finish, Request};
use crate::wire::Fault;

/// Where an attempt goes.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    /// The upstream's name, for the record.
    pub name: Arc<str>,
    /// The API that it is spoken to in: the client's, or [`Api::Chat`] for a bridge.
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
    /// The stream's last event has come. Push what follows it promptly, then close without waiting long.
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
    settings: Arc<Settings>,
    random: fastrand::Rng,
    delivery: Delivery,
    ledger: Ledger,
    /// The attempt under way, or the one that the turn ends with.
    attempt: Option<Box<Attempt>>,
    /// How the turn ends, once that is decided.
    conclusion: Option<Result<Verdict, Fault>>,
    /// The next request, if it is not simply the client's.
    plan: Option<Plan>,
    backups: Vec<Api>,
    /// The client has the headers of a stream.
    is_open: bool,
    /// The body of the last attempt's error status.
    rejection: Option<Vec<u8>>,
    /// Output that arose between attempts.
    unsent: Vec<u8>,
}

impl Relay {
    /// A relay for `request`, which the client made in `api`. Ids that corrigo makes up derive from `seed`.
    pub fn new(api: Api, request: Request, settings: Arc<Settings>, seed: u64) -> Self {
        Self {
            ledger: Ledger::new(settings.capture.then(|| Capture::new(api, &request, seed))),
            delivery: Delivery::new(api, Arc::new(request), seed),
            random: fastrand::Rng::with_seed(seed),
            settings,
            attempt: None,
            conclusion: None,
            plan: None,
            backups: Vec::new(),
            is_open: false,
            rejection: None,
            unsent: Vec::new(),
        }
    }

    /// The client's request.
    pub fn request(&self) -> &Arc<Request> {
        &self.delivery.request
    }

    /// Starts an attempt and returns the body to send; or, if `target` cannot carry the request, what to do instead.
    pub fn begin(&mut self, target: &Target<'_>) -> Result<Bytes, Next> {
        self.backups.clone_from(&target.backups);
        let plan = match self.plan.take() {
            Some(plan) => Ok(plan),
            None => {
                let Delivery { request, api, .. } = &self.delivery;
                prepare::for_target(request, *api, target, &self.settings, &mut self.ledger.log).map(Plan::unchanged)
            }
        };
        let Plan { request, body, change } = match plan {
            Ok(plan) => plan,
            Err(_) if self.has_able_backup() => return Err(Next::FailOver),
            Err(fault) => {
                self.conclusion = Some(Err(fault));
                return Err(Next::Finish);
            }
        };
        let number = self.ledger.begin(target, change);
        let gate = self.delivery.gate(target.api);
        let mut attempt = Attempt::new(number, target.api, request, ByteString::clone(&body), gate, &self.settings);
        attempt.is_raw &= self.delivery.outlet.seen == Seen::Nothing;
        attempt.loops.after_cut = self.after_cut(&attempt.request);
        attempt.loops.follows_cut = self.ledger.loop_count() > 0;
        (self.attempt, self.rejection) = (Some(attempt), None);
        Ok(body.into_bytes())
    }

    /// The provider answered with a success. If the client asked for a stream, its headers go out now, and any later
    /// failure reaches it as an event.
    pub fn accept(&mut self) {
        self.is_open = self.delivery.request.stream;
    }

    /// The provider answered with the error `status` and `body`.
    pub fn reject(&mut self, status: u16, body: &[u8]) -> Next {
        let Some(attempt) = &self.attempt else { return Next::Finish };
        let fault = Fault::from_provider(attempt.api, Some(status), &String::from_utf8_lossy(body));
        self.rejection = (attempt.api == self.delivery.api).then(|| body.to_vec());
        self.ledger.rejected(status, body);
        self.recover(Err(fault))
    }

    /// Asks the processor for the memory that [`Relay::push`] needs, so that it arrives while the driver reads.
    #[inline]
    pub fn prefetch(&self) {
        self.attempt.iter().for_each(|attempt| attempt.prefetch());
    }

    /// Reads more of the answer, and appends what the client gets now to `out`. Nothing is appended for a client
    /// that did not ask for a stream.
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Step {
        let Some(attempt) = self.attempt.as_mut().filter(|_| self.conclusion.is_none()) else {
            return Step::Over(Next::Finish);
        };
        let start = out.len();
        if !self.unsent.is_empty() {
            out.append(&mut self.unsent);
        }
        let (delivery, settings) = (&mut self.delivery, &*self.settings);
        let read = attempt.read(bytes, settings, |attempt, frame| delivery.pass(attempt, frame, settings, out));
        let read = read.and_then(|()| attempt.check_kept(delivery.api, settings));
        let is_done = attempt.decoder.is_done();
        self.ledger.capture(bytes, &out[start..], settings.max_held);
        match read {
            Ok(()) if is_done => Step::Complete,
            Ok(()) => Step::Read,
            Err(fault) => Step::Over(self.recover(Err(fault))),
        }
    }

    /// The answer has ended: in good order, or for the reason in `interruption`, which does not count if the
    /// provider had finished the turn by then.
    pub fn close(&mut self, interruption: Option<Fault>) -> Next {
        let Some(attempt) = self.attempt.as_mut().filter(|_| self.conclusion.is_none()) else {
            self.conclusion = self.conclusion.take().or(interruption.map(Err));
            return Next::Finish;
        };
        self.ledger.interrupted(interruption.as_ref());
        let verdict = match interruption {
            Some(fault) if fault.end == End::Cancelled => Err(fault),
            _ => match (attempt.conclude(self.delivery.outlet.seen, &self.settings, &mut self.random), interruption) {
                (Ok(verdict), Some(fault)) if !verdict.ending.finish_given && !attempt.decoder.is_done() => Err(fault),
                (Err(unfinished), Some(fault)) if unfinished.end == End::Dead => Err(fault),
                (result, _) => result,
            },
        };
        self.recover(verdict)
    }

    /// Appends a keep-alive to `out`. It is due when a client with an open stream has heard nothing for a while.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.ledger.capture(&[], &self.unsent, self.settings.max_held);
        out.append(&mut self.unsent);
        self.delivery.keep_alive(self.attempt.as_deref_mut(), out);
    }

    /// Rises with each event of the current attempt that has data. Comments are not progress.
    pub fn progress(&self) -> u64 {
        self.attempt.as_ref().map_or(0, |attempt| attempt.progress)
    }

    /// Whether the current attempt's answer has more than white space, which providers send while they work.
    pub fn has_begun(&self) -> bool {
        self.attempt.as_deref().is_some_and(Attempt::has_begun)
    }

    /// Bytes of reasoning, content and arguments in the current attempt so far.
    pub fn text_bytes(&self) -> usize {
        self.attempt.as_ref().map_or(0, |attempt| attempt.output_bytes)
    }

    /// About how many bytes of its answer the current attempt has in memory.
    #[inline]
    pub fn kept_bytes(&self) -> usize {
        self.attempt.as_deref().map_or(0, Attempt::kept_bytes)
    }

    /// The number of the current attempt, the JSON that names its answer, and why its provider stopped.
    pub fn answer(&self) -> Option<(usize, &str, Option<&Finish>)> {
        let verdict = self.conclusion.as_ref().and_then(|conclusion| conclusion.as_ref().ok());
        let finish = verdict.map(|verdict| &verdict.ending.finish);
        self.attempt.as_ref().map(|attempt| (attempt.number, attempt.decoder.opening(), finish))
    }

    /// Whether output is being held back.
    pub fn is_holding(&self) -> bool {
        self.delivery.fallback.is_some() || self.attempt.as_deref().is_some_and(Attempt::is_holding)
    }
}
