//! The last bytes of a turn: those of a finished attempt, which may be the fallback, or an error.

use super::{Client, Queue, Reply};
use crate::basics::Channel;
use crate::mend::answer::{Judgement, RefusedCalls};
use crate::policy::Check;
use crate::record::End;
use crate::relay::Candidate;
use crate::relay::attempt::Attempt;
use crate::relay::live::rest_of;
use crate::relay::rounds::take_from;
use crate::retry::Seen;
use crate::turn::{Ending, Finish};
use crate::wire::{Fault, protocol};

impl Client {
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
        if let Some(refused) = refused {
            release(refused, attempt, queue, &mut ending);
        }
        if self.has_other_tools(attempt) && !ending.calls.is_empty() {
            queue.drop_frames();
        }
        self.drop_useless_frames(attempt, queue, &[]);
        if let Some(frames) = queue.frames.take() {
            self.note_forwarded(attempt.sent(), &mut queue.events);
            self.catch_up(attempt);
            self.received.tool_calls = ending.calls;
            return Ok(self
                .latch
                .forward_last(std::mem::take(&mut self.unsent), frames));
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
            let is_cut = ending.finish.is_cut() && ending.calls.len() == 1;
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
}

/// Puts calls that were `refused`, and that no later attempt has bettered, back into the turn.
fn release(
    mut refused: RefusedCalls,
    attempt: &mut Attempt,
    queue: &mut Queue,
    ending: &mut Ending,
) {
    let offer = attempt.offered().offer.clone();
    if attempt.is_prompted() && refused.are_readable() {
        // Under prompted tools corrigo stands in for the server's parser, which would pass such a
        // call on.
        refused.release_prose(&mut queue.events);
        attempt.log.repairs.append(&mut refused.repairs);
        if let Some(offer) = offer {
            take_from(&mut refused.calls, &offer, attempt.offered());
        }
        if !refused.calls.is_empty() {
            (ending.calls, ending.finish) = (refused.calls, Finish::Calls);
        }
    } else if offer.is_some_and(|offer| refused.spells_own_call(&offer)) {
        refused.release_prose(&mut queue.events);
    } else {
        refused.release_markup(&mut queue.events);
    }
}
