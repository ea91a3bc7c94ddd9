//! The relay's part in the stage `unfinished`: what a nudge's answer does to the turn before it.

use super::{Candidate, Relay};
use crate::mend::answer::{Context, Judgement, unfinished};
use crate::record::End;

impl Relay {
    /// Has the stage read the finished turn of `candidate`. A turn gets one re-ask at most, and
    /// signed reasoning can be bound to the messages before it, so none may be added after it.
    pub(super) fn find_unfinished(
        &self,
        Candidate { attempt, queue }: &mut Candidate,
        judgement: &mut Judgement,
    ) {
        if !self.is_reasking() && !attempt.is_signed() {
            let context = &mut Context {
                request: &self.asked,
                settings: &self.settings,
                log: &mut attempt.log,
            };
            unfinished::judge(judgement, || self.client.content_with(queue), context);
        }
    }

    /// If the fallback lacked a call, and `candidate` has brought one, records that and joins the
    /// two.
    pub(super) fn complete_unfinished(&self, candidate: &mut Candidate, judgement: &mut Judgement) {
        let Some((earlier, first)) = &self.fallback else {
            return;
        };
        let Some(rule) = first.unfinished else { return };
        let has_calls = !judgement.ending.calls.is_empty() || judgement.refused.is_some();
        if first.end == End::Unfinished
            && (!has_calls || candidate.queue.events.iter().any(unfinished::is_fixed_word))
        {
            judgement.end = End::Declined;
        } else if has_calls && judgement.end == End::Complete {
            candidate.attempt.log.repair_once(rule);
            // The words of this attempt answer a nudge that the client never sees.
            if first.end == End::Unfinished {
                candidate.queue.take_text_of(&earlier.queue);
            }
        }
    }
}
