//! Think markup and leaked calls in reasoning and content.
//!
//! Each channel is a `Lane`, which passes clean text on and scans the rest. Calls that it finds
//! wait, with all that follows them, for the end of the turn: only that shows that no words follow
//! the last one, and that the turn has no native twin, bad sibling or cut.

mod calls;
mod echo;
mod ending;
mod example;
mod lane;
mod markdown;
mod mention;
mod placeholder;
mod recent;
mod stops;
mod think;
mod verdict;

use lane::Lane;

use super::Context;
use crate::basics::{Channel, Completion};
use crate::dialect::{self, CALLS, THINKS};
use crate::record::Rule;
use crate::turn::{Call, Events};

crate::rules! {
    /// The repairs that are no dialect's own.
    REPAIRS: Leak {
        NATIVE_TWIN = "native-twin", "Markup that spells one of the turn's real calls is removed, so that it runs once.";
        INVENTED_RESULT = "invented-result", "The model wrote a tool's result after its own call. The turn ends at the call, and the rest is discarded.";
    }
}

crate::rules! {
    /// Why a sound block is still no call.
    OBJECTIONS: Leak {
        WORDS_FOLLOW = "words-after-call", "Words follow the markup, so it does not end the turn.";
        EXAMPLE = "example", "The text before the markup calls it an example, or shows it to be a line of a diff or a comment.";
        PLACEHOLDER = "placeholder", "A value in the markup is a placeholder, such as `<your_word>`.";
        PARTIAL = "partial-calls", "Something shaped like a call has stayed text, and this call would run without it.";
        ECHO = "echo", "The markup repeats a tool result, a prompt or an earlier call's argument, or stands in a `<tool_response>`.";
        DRAFT = "draft", "The call stands in reasoning, and more reasoning, an answer or another call follows it.";
        BESIDE_NATIVE = "beside-native-call", "The turn has real calls, and the markup spells none of them.";
        NOT_HELD = "markup-not-held", "The markup passed `max_held`, or had to go out before the turn's end was known.";
    }
}

crate::rules! {
    /// What it records of text that passes unchanged.
    NOTES: Think {
        LATE_CLOSER = "think-closer-too-late", "A `</think>` with no opener came after the text before it had gone out.";
    }
}

/// The repairs of this stage, every dialect among them.
pub fn rules() -> impl Iterator<Item = Rule> {
    CALLS.iter().map(|row| row.rule).chain(REPAIRS.iter().copied()).chain(THINKS.iter().map(|row| row.rule))
}

/// Its reasons to leave markup as text.
pub const REFUSALS: &[Rule] = &{
    let mut all = [ECHO; dialect::FAULTS.len() + OBJECTIONS.len()];
    let (faults, objections) = all.split_at_mut(dialect::FAULTS.len());
    faults.copy_from_slice(dialect::FAULTS);
    objections.copy_from_slice(OBJECTIONS);
    all
};

/// The end of a turn's text, out of which calls were taken. Which form the client gets is known only
/// when those calls have been judged: markup whose call is refused stays text.
#[derive(Debug)]
pub struct LeakedText {
    /// Where it goes.
    pub channel: Channel,
    /// The text with the markup.
    pub as_it_came: String,
    /// What is left without the markup.
    pub without_calls: String,
}

/// Reads one attempt's text as it arrives.
#[derive(Debug)]
pub struct Markup {
    reasoning: Lane,
    content: Lane,
    whole: bool,
    has_reasoned: bool,
    /// Content other than white space has come.
    has_answered: bool,
}

impl Markup {
    /// `whole` says that the client waits for the whole reply, so holding text back costs nothing.
    pub fn new(context: &Context<'_>, whole: bool) -> Self {
        let (reasoning, content) = (Lane::new(Channel::Reasoning, context), Lane::new(Channel::Content, context));
        Self { reasoning, content, whole, has_reasoned: false, has_answered: false }
    }

    /// Reads more reasoning or content, and appends what can be released.
    #[inline]
    pub fn push(&mut self, channel: Channel, text: &str, context: &mut Context<'_>, out: &mut Events) {
        match channel {
            Channel::Content if self.content.passes(text) => out.text(channel, text),
            Channel::Content => self.push_content(text, context, out),
            Channel::Reasoning if self.is_over() => self.content.discard(channel, text, context),
            Channel::Reasoning if !self.content.has_anything() && self.reasoning.passes(text) => {
                out.text(channel, text)
            }
            Channel::Reasoning => self.push_reasoning(text, context, out),
            Channel::Arguments => out.text(channel, text),
        }
    }

    fn push_content(&mut self, text: &str, context: &mut Context<'_>, out: &mut Events) {
        if !self.has_answered
            && let Some(first) = text.trim_ascii_start().chars().next()
        {
            self.has_answered = true;
            self.end_reasoning(Completion::Unproven, context, out);
            self.content.begin_answer(first, self.whole, self.has_reasoned, context);
        }
        self.content.push(text, context, out);
    }

    fn push_reasoning(&mut self, text: &str, context: &mut Context<'_>, out: &mut Events) {
        if !text.trim_ascii().is_empty() {
            self.has_reasoned = true;
            self.content.release_draft(context, out);
        }
        if self.has_answered {
            return out.text(Channel::Reasoning, text);
        }
        // White space that came as content must not keep a long thought from streaming.
        if !self.reasoning.is_holding() {
            self.content.release_blank(context, out);
        }
        self.reasoning.push(text, context, out);
    }

    /// Hands the calls that end the reasoning to the content, which decides whether they were drafts.
    fn end_reasoning(&mut self, completion: Completion, context: &mut Context<'_>, out: &mut Events) {
        if let Some(draft) = self.reasoning.end_thought(completion, context, out) {
            self.content.release_draft(context, out);
            self.content.draft = Some(draft);
        }
    }

    /// Whether any text that it was given is neither released nor accounted for by a logged repair.
    #[inline]
    pub fn is_holding(&self) -> bool {
        self.content.is_holding() || self.reasoning.is_holding()
    }

    /// Whether the content has a block that waits for the end of the turn.
    pub fn holds_call(&self) -> bool {
        self.content.holds_call()
    }

    /// Whether the turn is over although the model writes on: its calls are whole, and the rest is
    /// a result that it invented. The provider's connection may be dropped. Later text is
    /// discarded, and [`finish`](Self::finish) gives the calls whatever its `completion`.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.content.invented.is_some()
    }

    /// The reasoning so far is signed: releases it uncut. A call that ends it may still be copied out.
    pub fn seal_reasoning(&mut self, context: &mut Context<'_>, out: &mut Events) {
        self.end_reasoning(Completion::Unproven, context, out);
        if let Some(draft) = self.content.draft.as_mut().filter(|draft| draft.channel == Channel::Reasoning) {
            draft.send(out);
        }
    }

    /// Gives up on whatever is held, and releases it as text. The calls of a turn that is over
    /// stay.
    pub fn release(&mut self, context: &mut Context<'_>, out: &mut Events) {
        self.reasoning.release(context, out);
        self.content.release(context, out);
    }

    /// The turn is over. Appends the leaked calls, without ids, to the native `calls`, and returns the text
    /// that held them. Releases all other text.
    pub fn finish(
        &mut self,
        completion: Completion,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<LeakedText> {
        self.end_reasoning(completion, context, out);
        self.content.finish(completion, calls, context, out)
    }
}
