//! The repairing stages, in their order.

use super::format::JsonContent;
use super::markup::Markup;
use super::{Context, arguments};
use crate::event::{Channel, Completion, Ending, Event, Events, Finish};
use crate::record::Stage;

/// Takes one attempt's events through every stage that can change them.
#[derive(Debug)]
pub struct Pipeline {
    /// First, so that JSON which the model drafted in a think block is never taken for its answer.
    markup: Option<Markup>,
    format: Option<JsonContent>,
    between: Events,
}

impl Pipeline {
    /// `whole` says that the client waits for the whole reply.
    pub fn new(context: &Context<'_>, whole: bool) -> Self {
        let Context { request, settings, .. } = context;
        let may_edit = !request.logprobs && !request.several_choices;
        let reads_markup = may_edit && (settings.is_on(Stage::Think) || settings.is_on(Stage::Leak));
        let reads_json = may_edit && request.format.is_some() && settings.is_on(Stage::Json);
        Self {
            markup: reads_markup.then(|| Markup::new(context, whole)),
            format: reads_json.then(JsonContent::default),
            between: Events::default(),
        }
    }

    /// Reads an event, and appends what can be released.
    #[inline]
    pub fn push(&mut self, event: Event<'_>, context: &mut Context<'_>, out: &mut Events) {
        let next = if self.format.is_some() { &mut self.between } else { &mut *out };
        match (event, &mut self.markup) {
            (Event::Text(Channel::Arguments, _), _) => return,
            (Event::Text(channel, text), Some(markup)) => markup.push(channel, text, context, next),
            (Event::Signed, Some(markup)) => {
                markup.seal_reasoning(context, next);
                next.push(event);
            }
            (Event::Boundary, Some(markup)) if markup.holds_call() => next.push(event),
            (Event::Barrier | Event::Boundary, Some(markup)) => {
                markup.release(context, next);
                next.push(event);
            }
            _ => next.push(event),
        }
        self.pass_between(context, out);
    }

    #[inline]
    fn pass_between(&mut self, context: &mut Context<'_>, out: &mut Events) {
        let Some(format) = &mut self.format else { return };
        for event in self.between.iter() {
            match event {
                Event::Text(Channel::Content, text) => format.push(text, context, out),
                Event::Barrier | Event::Boundary => {
                    format.release(out);
                    out.push(event);
                }
                _ => out.push(event),
            }
        }
        self.between.clear();
    }

    /// Whether a stage holds text.
    #[inline]
    pub fn is_holding(&self) -> bool {
        self.markup.as_ref().is_some_and(Markup::is_holding)
            || self.format.as_ref().is_some_and(JsonContent::is_holding)
    }

    /// Whether the turn's calls are whole, and all that the provider still sends is a result that
    /// the model invented.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.markup.as_ref().is_some_and(Markup::is_over)
    }

    /// The turn is over: releases the rest of its text, adds leaked calls to `ending`, and mends all calls. Returns
    /// for each call what to tell the model, if it was refused.
    pub fn finish(&mut self, ending: &mut Ending, context: &mut Context<'_>, out: &mut Events) -> Vec<Option<String>> {
        let mut completion = ending.completion(context.request.token_limit);
        if completion == Completion::Cut && !ending.finish_given && ending.finish == Finish::Stop {
            // The provider gave no reason, and its usage shows that the token limit ended the turn.
            ending.finish = Finish::Length;
        }
        let mut is_understood = !matches!(ending.finish, Finish::Other(_)) && !context.request.several_choices;
        if let Some(markup) = &mut self.markup {
            let next = if self.format.is_some() { &mut self.between } else { &mut *out };
            let has_native_calls = !ending.calls.is_empty();
            if !is_understood {
                markup.release(context, next);
            }
            if is_understood || markup.is_over() {
                markup.finish(completion, &mut ending.calls, context, next);
            }
            // The turn ended at its calls, however the invented result after them ended.
            if markup.is_over() && !has_native_calls {
                (ending.finish, completion, is_understood) = (Finish::Calls, Completion::Proven, true);
            }
        }
        self.pass_between(context, out);
        match &mut self.format {
            // Words beside a call are not the answer that the format asks for.
            Some(format) if is_understood && ending.calls.is_empty() => format.finish(completion, context, out),
            Some(format) => format.release(out),
            None => {}
        }
        if !is_understood {
            return Vec::new();
        }
        // The model went on to another call, so only the last can have been cut.
        let whole = if completion == Completion::Cut { ending.calls.len().saturating_sub(1) } else { 0 };
        let (earlier, rest) = ending.calls.split_at_mut(whole);
        let mut complaints = arguments::judge(earlier, Completion::Unproven, context);
        complaints.extend(arguments::judge(rest, completion, context));
        complaints
    }
}
