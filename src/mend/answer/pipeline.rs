//! The repairing stages, in their order.

use super::format::JsonContent;
use super::markup::{LeakedText, Markup};
use super::{Context, arguments};
use crate::basics::{Channel, Completion};
use crate::mend::request::Correction;
use crate::record::{Repair, Stage};
use crate::turn::{Call, Ending, Event, Events, Finish, Offer};

/// The calls of a turn in which at least one was refused, or could not be read at all. They matter
/// only if a re-ask succeeds: otherwise the turn goes on as it came.
#[derive(Debug)]
pub struct RefusedCalls {
    /// Every call, mended where it could be.
    pub calls: Vec<Call>,
    /// For each, what to tell the model if it was refused.
    pub complaints: Vec<Option<String>>,
    /// The repairs behind `calls`.
    pub repairs: Vec<Repair>,
    /// The text that they were written in, which has not been released.
    pub leaked: Option<LeakedText>,
}

impl RefusedCalls {
    /// The calls that had no fault.
    pub fn sound(&self) -> impl Iterator<Item = &Call> {
        self.calls
            .iter()
            .zip(&self.complaints)
            .filter(|(_, complaint)| complaint.is_none())
            .map(|(call, _)| call)
    }

    /// Whether there are calls, and all have arguments that are a JSON object.
    pub fn are_readable(&self) -> bool {
        !self.calls.is_empty()
            && self
                .calls
                .iter()
                .all(|call| crate::json::Raw::parse_object(&call.arguments).is_some())
    }

    /// What to tell the model.
    pub fn correction(&self) -> Correction {
        match self
            .leaked
            .as_ref()
            .and_then(|leaked| leaked.correction.clone())
        {
            Some(message) => Correction::OfTurn(message),
            None => Correction::OfCalls(self.complaints.clone()),
        }
    }

    /// The withheld text, if no call could be read out of it. The model must see it to mend it.
    pub fn unread_text(&self) -> Option<Event<'_>> {
        let leaked = self.leaked.as_ref().filter(|_| self.calls.is_empty())?;
        Some(Event::Text(leaked.channel, &leaked.as_it_came))
    }

    /// Whether the withheld text names one of the own tools of `offer`.
    pub fn spells_own_call(&self, offer: &Offer) -> bool {
        self.leaked
            .as_ref()
            .is_some_and(|leaked| offer.named_in(&leaked.as_it_came).is_some())
    }

    /// Releases the text that the calls were written in, for a turn that goes on as it came.
    pub fn release_markup(&self, out: &mut Events) {
        self.leaked
            .iter()
            .for_each(|leaked| out.text(leaked.channel, &leaked.as_it_came));
    }

    /// Releases the rest of that text, for a turn whose calls a re-ask has replaced.
    pub fn release_prose(&self, out: &mut Events) {
        self.leaked
            .iter()
            .for_each(|leaked| out.text(leaked.channel, &leaked.without_calls));
    }
}

/// Takes one attempt's events through every stage that can change them.
#[derive(Debug)]
pub struct Pipeline {
    /// First, so that JSON which the model drafted in a think block is never taken for its answer.
    markup: Option<Markup>,
    format: Option<JsonContent>,
    between: Events,
}

impl Pipeline {
    /// `is_unstreamed` says that the client waits for the whole reply.
    pub fn new(context: &Context<'_>, is_unstreamed: bool) -> Self {
        let Context {
            request, settings, ..
        } = context;
        let may_edit = !request.logprobs && !request.several_choices;
        let reads_markup =
            may_edit && (settings.is_on(Stage::Think) || settings.is_on(Stage::Leak));
        let reads_json = may_edit && request.format.is_some() && settings.is_on(Stage::Json);
        Self {
            markup: reads_markup.then(|| Markup::new(context, is_unstreamed)),
            format: reads_json.then(JsonContent::default),
            between: Events::default(),
        }
    }

    /// Reads an event, and appends what can be released.
    pub fn push(&mut self, event: Event<'_>, context: &mut Context<'_>, out: &mut Events) {
        let next = if self.format.is_some() {
            &mut self.between
        } else {
            &mut *out
        };
        match (event, &mut self.markup) {
            (Event::CallStart { .. } | Event::CallPiece { .. }, _) => return,
            (Event::Text(channel, text), Some(markup)) => markup.push(channel, text, context, next),
            (Event::Signed, Some(markup)) => {
                markup.seal_reasoning(context, next);
                next.push(event);
            }
            (Event::OtherBlock, Some(markup)) if markup.holds_call() => next.push(event),
            (Event::TextPinned | Event::OtherBlock, Some(markup)) => {
                markup.release(context, next);
                next.push(event);
            }
            _ => next.push(event),
        }
        self.pass_between(context, out);
    }

    fn pass_between(&mut self, context: &mut Context<'_>, out: &mut Events) {
        let Some(format) = &mut self.format else {
            return;
        };
        for event in self.between.iter() {
            match event {
                Event::Text(Channel::Content, text) => format.push(text, context, out),
                Event::TextPinned | Event::OtherBlock => {
                    format.release(out);
                    out.push(event);
                }
                _ => out.push(event),
            }
        }
        self.between.clear();
    }

    /// Whether a stage holds text.
    pub fn is_holding(&self) -> bool {
        self.markup.as_ref().is_some_and(Markup::is_holding)
            || self.format.as_ref().is_some_and(JsonContent::is_holding)
    }

    /// Whether the turn's calls are whole, and all that the provider still sends is a result that
    /// the model invented.
    pub fn has_invented_result(&self) -> bool {
        self.markup
            .as_ref()
            .is_some_and(Markup::has_invented_result)
    }

    /// The turn is over: releases the rest of its text, adds leaked calls to `ending`, and mends
    /// all calls.
    ///
    /// If any call is refused, none is mended: `ending` gets back the provider's own calls, of
    /// which `sent` is a copy.
    pub fn finish(
        &mut self,
        ending: &mut Ending,
        sent: &[Call],
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<RefusedCalls> {
        let (earlier_repairs, mut leaked) = (context.log.repairs.len(), None);
        let mut completion = ending.completion(context.request.token_limit);
        if completion == Completion::Cut && !ending.finish_given && ending.finish == Finish::Stop {
            // The provider gave no reason, and its usage shows that the token limit ended the turn.
            ending.finish = Finish::Length;
        }
        let given_finish = ending.finish.clone();
        let mut is_understood =
            !matches!(ending.finish, Finish::Other(_)) && !context.request.several_choices;
        if let Some(markup) = &mut self.markup {
            let next = if self.format.is_some() {
                &mut self.between
            } else {
                &mut *out
            };
            let has_native_calls = !ending.calls.is_empty();
            if !is_understood {
                markup.release(context, next);
            }
            if is_understood || markup.has_invented_result() {
                leaked = markup.finish(completion, &mut ending.calls, context, next);
            }
            // The turn ended at its calls, however the invented result after them ended.
            if markup.has_invented_result() && !has_native_calls {
                (ending.finish, completion, is_understood) =
                    (Finish::Calls, Completion::Proven, true);
            }
        }
        self.pass_between(context, out);
        match &mut self.format {
            // Words beside a call are not the answer that the format asks for.
            Some(format) if is_understood && ending.calls.is_empty() => {
                // Content gets no brace: a client that stops the model at `}` adds its own.
                format.finish(completion.without_proof(), context, out);
            }
            Some(format) => format.release(out),
            None => {}
        }
        if !is_understood {
            return None;
        }
        if leaked
            .as_ref()
            .is_some_and(|leaked| leaked.correction.is_some())
        {
            return Some(RefusedCalls {
                calls: Vec::new(),
                complaints: Vec::new(),
                repairs: Vec::new(),
                leaked,
            });
        }
        // The model went on to another call, so only the last can have been cut.
        let whole = if completion == Completion::Cut {
            ending.calls.len().saturating_sub(1)
        } else {
            0
        };
        let (earlier, rest) = ending.calls.split_at_mut(whole);
        let mut complaints = arguments::judge(earlier, Completion::Unproven, context);
        complaints.extend(arguments::judge(rest, completion, context));
        if completion == Completion::Cut || complaints.iter().all(Option::is_none) {
            leaked.inspect(|leaked| out.text(leaked.channel, &leaked.without_calls));
            return None;
        }
        let is_of_calls = |repair: &mut Repair| repair.stage != Stage::Think;
        let repairs = context
            .log
            .repairs
            .extract_if(earlier_repairs.., is_of_calls)
            .collect();
        ending.finish = given_finish;
        let calls = std::mem::replace(&mut ending.calls, sent.to_vec());
        Some(RefusedCalls {
            calls,
            complaints,
            repairs,
            leaked,
        })
    }

    /// Reads `text` as all the content of a turn. Returns its calls, and appends the rest to `out`.
    /// `is_complete` says that the model ended the turn itself.
    pub fn read_whole(
        text: &str,
        is_complete: bool,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Vec<Call> {
        let (mut pipeline, mut ending) = (
            Self::new(context, true),
            Ending::new(Finish::Stop, is_complete),
        );
        pipeline.push(Event::Text(Channel::Content, text), context, out);
        if let Some(refused) = pipeline.finish(&mut ending, &[], context, out) {
            refused.release_markup(out);
        }
        ending.calls
    }
}
