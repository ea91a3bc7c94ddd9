//! Finds tool calls and thoughts that a model wrote as text.
//!
//! # The problem
//!
//! A server with the wrong parser, or none, leaves the model's own markup in the text. The harness
//! then shows the user a call, and runs nothing. But the same bytes also stand in examples, in
//! quotations and in plans that the model abandons, and a call made of those gets executed.
//!
//! ```text
//! Let me look.
//! <tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>
//! ```
//!
//! This is a call. With "Shall I go ahead?" on the next line, it is a question to the user.
//!
//! # The decision
//!
//! Calls are sought if the request declares tools, and asks neither for logprobs nor for several
//! choices. A *block* is the markup of one call or several, as `dialect` reads it. A block is
//! *strong* if its markers never occur in ordinary text, like `<tool_call>`: its row in
//! `dialect/calls/table.rs` has `Strength::Any`. Otherwise, like bare JSON, it is *weak*.
//!
//! The modules named below note a flaw as they find it. At the end, `HeldCalls::judge` makes a
//! turn's blocks into calls, all or none, if all of these hold. `Pipeline::finish` turns them back
//! into text if their arguments are then refused.
//!
//! 1. Each block is complete, has one reading, and names a declared tool that `tool_choice` allows.
//!    A weak block must also pass the tool's schema, and stand where its row says: at the start
//!    of a line (`Line`), or as all of the content (`Whole`).
//! 2. None stands in code, a quotation or an element such as `<pre>`, or after words that announce
//!    an example (`markdown`, `call_finder`, `example`). The user has not asked only to see it
//!    (`prompt`). After a caption such as "The parser expects:", the model is asked what it meant.
//! 3. No words follow the last block. Between a strong block and the next there may be a short
//!    remark with no question (`waiting`). A result that the model invents ends the turn, and
//!    whatever follows it is ignored, a cut included (`invented`).
//! 4. Nothing else in the answer that is shaped like a call has stayed text (`call_finder`).
//! 5. No value is a placeholder, and no block repeats the prompt or a tool's result (`placeholder`,
//!    `echo`).
//! 6. The turn has a known finish reason, the token limit did not cut it, and it has no native
//!    call. A block that equals a native call is only removed (`held_calls`).
//! 7. Blocks in reasoning end that reasoning, and the turn has nothing else (`scanner`).
//! 8. The held text stays under `max_held`, and the provider does not store the turn, since its
//!    copy would lack the calls.
//!
//! Only the end of the turn shows most of these, so a block is held, with all that follows it,
//! until then. Text before it streams. Thoughts need no such wait, and move to the reasoning as
//! they come (`think_finder`).
//!
//! Blocks that fail these tests stay text. If the turn still ends in an *attempted call*, markup
//! that the model seems to have meant as one, the text is withheld while the model is asked to make
//! the call again (`reask`).
//!
//! # The known cost
//!
//! A real call that words follow costs a re-ask, or is missed if they speak to the user. An example
//! that ends the turn, and that nothing marks as one, is taken for a call. A leaked call reaches
//! the client no sooner than the turn's end.

mod call_finder;
mod echo;
mod example;
mod held_calls;
mod invented;
mod look_behind;
mod markdown;
mod placeholder;
mod position;
mod prompt;
mod reask;
mod scanner;
mod start_bytes;
mod think_finder;
mod think_mentions;
mod waiting;

use scanner::Scanner;

use super::Context;
use crate::basics::{Channel, Completion};
use crate::dialect::{CALLS, THINKS};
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
    REFUSALS: Leak {
        WORDS_FOLLOW = "words-after-call", "Words follow the markup, so it does not end the turn.";
        EXAMPLE = "example", "The text before the markup calls it an example, or shows it to be a line of a diff or a comment.";
        CAPTIONED = "captioned-call", "The markup follows a lead-in that ends in a colon and tells of no act, so it may be an example.";
        PLACEHOLDER = "placeholder", "A value in the markup is a placeholder, such as `<your_word>`.";
        PARTIAL = "partial-calls", "Something shaped like a call has stayed text, and this call would run without it.";
        ECHO = "echo", "The markup repeats a tool result, a prompt or an earlier call's argument, or stands in a `<tool_response>`.";
        DRAFT = "draft", "The call stands in reasoning, and more reasoning, an answer or another call follows it.";
        BESIDE_NATIVE = "beside-native-call", "The turn has real calls, and the markup spells none of them.";
        NOT_HELD = "markup-not-held", "The markup passed `max_held`, or had to go out before the turn's end was known.";
    }
}

crate::rules! {
    /// What this stage records of text that passes unchanged.
    NOTES: Think {
        LATE_CLOSER = "think-closer-too-late", "A `</think>` with no opener came after the text before it had gone out.";
    }
}

/// The repairs of this stage, every dialect among them.
pub fn rules() -> impl Iterator<Item = Rule> {
    CALLS
        .iter()
        .map(|row| row.rule)
        .chain(REPAIRS.iter().copied())
        .chain(THINKS.iter().map(|row| row.rule))
}

/// The end of a turn's text, which holds calls or an attempt at one. Which form the client gets is
/// known only when those calls have been judged: markup whose call is refused stays text.
#[derive(Debug)]
pub struct LeakedText {
    /// Where the text goes.
    pub channel: Channel,
    /// The text with the markup.
    pub as_it_came: String,
    /// What is left without the markup.
    pub without_calls: String,
    /// What to tell the model, if the markup is an attempt at a call that gave none.
    pub correction: Option<String>,
}

/// Reads one attempt's text as it arrives.
#[derive(Debug)]
pub struct Markup {
    reasoning: Scanner,
    content: Scanner,
    is_unstreamed: bool,
    has_reasoned: bool,
    /// Content other than white space has come.
    has_answered: bool,
}

impl Markup {
    /// `is_unstreamed` says that the client waits for the whole reply, so holding text back costs
    /// nothing.
    pub fn new(context: &Context<'_>, is_unstreamed: bool) -> Self {
        Self {
            reasoning: Scanner::new(Channel::Reasoning, context),
            content: Scanner::new(Channel::Content, context),
            is_unstreamed,
            has_reasoned: false,
            has_answered: false,
        }
    }

    /// Reads more reasoning or content, and appends what can be released.
    #[inline]
    pub fn push(
        &mut self,
        channel: Channel,
        text: &str,
        context: &mut Context<'_>,
        out: &mut Events,
    ) {
        match channel {
            Channel::Content if self.content.passes(text) => out.text(channel, text),
            Channel::Content => self.push_content(text, context, out),
            Channel::Reasoning if self.has_invented_result() => {
                self.content.push(channel, text, context, out)
            }
            Channel::Reasoning if self.content.is_empty() && self.reasoning.passes(text) => {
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
            self.content
                .begin_answer(first, self.is_unstreamed, self.has_reasoned, context);
        }
        self.content.push(Channel::Content, text, context, out);
    }

    fn push_reasoning(&mut self, text: &str, context: &mut Context<'_>, out: &mut Events) {
        if !text.trim_ascii().is_empty() {
            self.has_reasoned = true;
            self.content.replace_draft(None, context, out);
        }
        if self.has_answered {
            return out.text(Channel::Reasoning, text);
        }
        // White space that came as content must not keep a long thought from streaming.
        if !self.reasoning.is_holding() {
            self.content.release_blank(context, out);
        }
        self.reasoning.push(Channel::Reasoning, text, context, out);
    }

    /// Hands the calls that end the reasoning to the content, which decides whether they were
    /// drafts.
    fn end_reasoning(
        &mut self,
        completion: Completion,
        context: &mut Context<'_>,
        out: &mut Events,
    ) {
        if let draft @ Some(_) = self.reasoning.end_reasoning(completion, context, out) {
            self.content.replace_draft(draft, context, out);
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

    /// Whether the turn's calls are complete, and the model has gone on to invent their result.
    /// The provider's connection may then be dropped. Later text is
    /// discarded, and [`finish`](Self::finish) gives the calls whatever its `completion`.
    #[inline]
    pub fn has_invented_result(&self) -> bool {
        self.content.has_invented_result()
    }

    /// The reasoning so far is signed: releases it uncut. A call that ends it may still be copied
    /// out.
    pub fn seal_reasoning(&mut self, context: &mut Context<'_>, out: &mut Events) {
        self.end_reasoning(Completion::Unproven, context, out);
        self.content.seal_draft(out);
    }

    /// Gives up on whatever is held, and releases it as text. Calls that an invented result
    /// follows stay.
    pub fn release(&mut self, context: &mut Context<'_>, out: &mut Events) {
        self.reasoning.release(context, out);
        self.content.release(context, out);
    }

    /// The answer has ended. Appends the leaked calls, without ids, to the native `calls`, and
    /// returns the text that held them. Releases all other text.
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
