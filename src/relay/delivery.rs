//! Decides what of which attempt reaches the client, and in whose bytes.

use std::sync::Arc;

use super::attempt::Attempt;
use super::held::Held;
use super::outlet::{Gate, Outlet};
use super::verdict::Verdict;
use crate::basics::Api;
use crate::mend::answer::loops::AfterCut;
use crate::record::End;
use crate::retry::Seen;
use crate::settings::Settings;
use crate::turn::{Event, Request};
use crate::wire::{Decoder, Encoder, Fault, protocol};

pub struct Delivery {
    pub api: Api,
    pub request: Arc<Request>,
    pub outlet: Outlet,
    /// A finished turn that was not good enough. It goes out after all if the next attempt is no better, so until
    /// then that attempt is held.
    pub fallback: Option<(Box<Attempt>, Verdict)>,
    /// Fallbacks that a better attempt replaced, for the record.
    #[expect(clippy::vec_box, reason = "an attempt is boxed for all its life")]
    pub replaced: Vec<Box<Attempt>>,
    seed: u64,
}

/// The last bytes of a turn, in batches. They are separate so that the record can be committed first.
#[derive(Default)]
pub struct Reply {
    encoded: Vec<u8>,
    raw: Option<(Held, Box<dyn Decoder>)>,
}

impl Delivery {
    pub fn new(api: Api, request: Arc<Request>, seed: u64) -> Self {
        Self { api, request, outlet: Outlet::new(), fallback: None, replaced: Vec::new(), seed }
    }

    /// The gate for the next attempt, whose provider speaks `api`.
    pub fn gate(&self, api: Api) -> Gate {
        let has_spoken = self.outlet.seen >= Seen::Reasoning;
        let drops_content = has_spoken && self.is_reasking();
        Gate { drops_reasoning: has_spoken, drops_content, drops_foreign: api != self.api, answering: false }
    }

    pub fn is_reasking(&self) -> bool {
        self.fallback.as_ref().is_some_and(|fallback| fallback.1.end != End::Empty)
    }

    /// Sends on `frame`, which `attempt` has just read, or what became of it; or holds it.
    #[inline]
    pub fn pass(&mut self, attempt: &mut Attempt, frame: &[u8], settings: &Settings, out: &mut Vec<u8>) {
        if self.fallback.is_some() && self.request.stream && !self.is_reasking() {
            // Any answer is better than an empty turn.
            if attempt.ready.iter().next_back().is_some_and(Event::is_answer) {
                self.drop_fallback(out);
            }
        }
        attempt.check_latch(frame, &self.outlet, settings);
        let may_send = attempt.is_streamed && self.fallback.is_none();
        if attempt.is_raw {
            if may_send && !attempt.is_holding() {
                attempt.forward(frame, &mut self.outlet, out);
            } else {
                attempt.held.push(frame);
            }
        } else if may_send && !attempt.ready.is_empty() {
            self.encode_ready(attempt, out);
        }
        if self.outlet.seen == Seen::Content {
            attempt.loops.after_cut = AfterCut::Error;
        }
    }

    fn encode_ready(&mut self, attempt: &mut Attempt, out: &mut Vec<u8>) {
        self.encoder(Some(attempt));
        self.outlet.catch_up(&attempt.trace.sent);
        self.outlet.encode(&attempt.ready, &mut attempt.gate, out);
        attempt.ready.clear();
    }

    /// The encoder, which starts where the raw frames of `attempt` left off.
    fn encoder(&mut self, attempt: Option<&Attempt>) -> &mut dyn Encoder {
        let Self { api, request, outlet, seed, .. } = self;
        &mut **outlet.encoder.get_or_insert_with(|| {
            let mut envelope = attempt.map(|attempt| attempt.decoder.envelope()).unwrap_or_default();
            envelope.id = format!("{seed:016x}");
            if envelope.model.is_empty() {
                envelope.model.clone_from(&request.model);
            }
            match attempt.filter(|attempt| attempt.api == *api) {
                Some(native) => native.decoder.encoder(request, envelope),
                None => protocol(*api).encoder(request, envelope),
            }
        })
    }

    /// No more of `attempt` will reach the client; what has is continued by the encoder.
    pub fn give_up(&mut self, attempt: &Attempt, out: &mut Vec<u8>) {
        if self.fallback.is_none() && self.outlet.seen > Seen::Nothing {
            self.encoder(Some(attempt)).restart(out);
        }
    }

    /// A later attempt has done better than the fallback.
    pub fn drop_fallback(&mut self, out: &mut Vec<u8>) {
        let Some((mut earlier, verdict)) = self.fallback.take() else { return };
        verdict.refused.inspect(|refused| refused.release_prose(&mut earlier.ready));
        if self.outlet.seen >= Seen::Reasoning {
            // The later attempt's text is dropped, so the client needs the rest of this one's.
            self.encode_ready(&mut earlier, out);
        }
        self.give_up(&earlier, out);
        self.replaced.push(earlier);
    }

    pub fn keep_alive(&mut self, current: Option<&mut Attempt>, out: &mut Vec<u8>) {
        let mut fallback = self.fallback.take();
        match fallback.as_mut().map(|fallback| &mut *fallback.0).or(current) {
            Some(speaker) if speaker.is_raw && self.outlet.encoder.is_none() => speaker.decoder.keep_alive(out),
            speaker => self.encoder(speaker.as_deref()).keep_alive(out),
        }
        self.fallback = fallback;
    }

    /// Ends the turn with `attempt`. What is encoded on the way goes to `out`, even if the turn then fails.
    pub fn deliver(
        &mut self,
        attempt: &mut Attempt,
        verdict: Verdict,
        settings: &Settings,
        out: &mut Vec<u8>,
    ) -> Result<Reply, Fault> {
        verdict.refused.inspect(|refused| refused.release_markup(&mut attempt.ready));
        let mut ending = verdict.ending;
        attempt.check_latch(&[], &self.outlet, settings);
        if attempt.is_raw {
            self.outlet.witness(&attempt.ready, &attempt.trace.sent);
            self.outlet.catch_up(&attempt.trace.sent);
            self.outlet.received.tool_calls = ending.calls;
            return Ok(Reply::default());
        }
        let received = ending.calls.clone();
        if attempt.api != self.api {
            protocol(self.api).adopt(&self.request, &mut ending)?;
        }
        self.encode_ready(attempt, out);
        let mut encoded = Vec::new();
        self.encoder(Some(attempt)).end(&ending, &mut encoded)?;
        self.outlet.received.tool_calls = received;
        Ok(Reply::from(encoded))
    }

    /// Ends a stream whose headers have gone out in an error event.
    pub fn fail(&mut self, attempt: Option<&Attempt>, fault: &Fault) -> Reply {
        let mut encoded = Vec::new();
        self.encoder(attempt).fail(fault, &mut encoded);
        Reply::from(encoded)
    }
}

impl Reply {
    pub(super) fn raw(held: Held, decoder: Box<dyn Decoder>) -> Self {
        Self { encoded: Vec::new(), raw: Some((held, decoder)) }
    }

    /// All of its batches in one.
    pub fn into_bytes(mut self) -> Vec<u8> {
        let mut all = self.next().unwrap_or_default();
        self.for_each(|batch| all.extend_from_slice(&batch));
        all
    }

    pub(super) fn prepend(&mut self, mut earlier: Vec<u8>) {
        if !earlier.is_empty() {
            earlier.append(&mut self.encoded);
            self.encoded = earlier;
        }
    }
}

impl From<Vec<u8>> for Reply {
    fn from(encoded: Vec<u8>) -> Self {
        Self { encoded, raw: None }
    }
}

impl Iterator for Reply {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if !self.encoded.is_empty() {
            return Some(std::mem::take(&mut self.encoded));
        }
        let (held, decoder) = self.raw.as_mut()?;
        let batch = held.next_batch()?;
        Some(decoder.forwarded(&batch).unwrap_or(batch))
    }
}
