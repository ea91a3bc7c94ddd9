//! Holds one channel's text, and decides how much of it may go out.
//!
//! Most pieces have no byte at which markup can start, and pass unread. In the others the scanner
//! asks [`ThinkFinder`] and [`CallFinder`] what stands at each such byte. They only recognise
//! markup: the scanner alone moves through the text, holds it and releases it.
//!
//! ```text
//! Let me look.⏎<tool_call>{…}</tool_call>⏎<tool_ca
//!              ^ sent                     ^ at
//! ```
//!
//! The text before `sent` has gone out. The block after it waits for the end of the turn. The text
//! from `at` is undecided, and is read again when more has come.

mod thoughts;
mod walk;

use std::ops::Range;

use super::call_finder::CallFinder;
use super::held_calls::{HeldCalls, kept_parts};
use super::invented::InventedResult;
use super::markdown::Markdown;
use super::start_bytes::StartBytes;
use super::think_finder::ThinkFinder;
use super::{LeakedText, NOT_HELD};
use crate::basics::{Channel, Completion};
use crate::mend::answer::Context;
use crate::record::Stage;
use crate::turn::{Call, Events};

/// Undecided text up to this length is read again with each piece. Longer text waits until it has
/// grown by a quarter, so that reading it stays linear however it arrives.
const SHORT: usize = 96;

/// The state of one channel.
#[derive(Debug)]
pub(super) struct Scanner {
    channel: Channel,
    /// The text that has not gone out, or is undecided. `at` and `sent` are offsets in it.
    held: String,
    /// The offset of `held` in the channel's text.
    base: usize,
    /// How far the text has been scanned.
    at: usize,
    /// How far the text has gone out, or been dropped.
    sent: usize,
    /// Think markers after `sent` that a repair has removed, by their offsets in the channel.
    removed: Vec<Range<usize>>,
    /// The length that the undecided text must reach to be read again.
    retry_at: usize,
    /// Nothing is held or undecided, so text without a start byte passes unread.
    is_idle: bool,
    start_bytes: StartBytes,
    /// The last character that was scanned.
    last: char,
    markdown: Markdown,
    has_read_last_answer: bool,
    /// Only white space has come since the start, or since a think marker.
    at_start: bool,
    /// The answer has words of its own, beside markup and thoughts.
    has_words: bool,
    calls: CallFinder,
    thinking: ThinkFinder,
    /// Calls that ended the reasoning. They count if nothing follows them.
    draft: Option<HeldCalls>,
    /// Set once the model has begun a tool's result. The rest of the turn is discarded.
    invented: Option<Box<InventedResult>>,
}

/// The text in view during one scan, and where findings and released text go.
struct Pass<'a, 'b> {
    text: &'a str,
    /// How the text ended, once it has.
    end: Option<Completion>,
    context: &'a mut Context<'b>,
    out: &'a mut Events,
}

impl Scanner {
    pub fn new(channel: Channel, context: &Context<'_>) -> Self {
        let seeks_calls = context.settings.is_on(Stage::Leak) && !context.request.tools.is_empty();
        Self {
            channel,
            held: String::new(),
            base: 0,
            at: 0,
            sent: 0,
            removed: Vec::new(),
            retry_at: 0,
            is_idle: false,
            start_bytes: StartBytes::new(seeks_calls, channel == Channel::Content),
            last: '\n',
            markdown: Markdown::default(),
            has_read_last_answer: false,
            at_start: true,
            has_words: false,
            calls: CallFinder::new(seeks_calls),
            thinking: ThinkFinder::default(),
            draft: None,
            invented: None,
        }
    }

    /// Takes `text` as read, if it can go out in its own channel without a closer look.
    #[inline]
    pub fn passes(&mut self, text: &str) -> bool {
        let is_plain = self.is_idle && self.start_bytes.plain_length(text) == text.len();
        if is_plain {
            self.forget(text);
            self.last = text.chars().next_back().unwrap_or(self.last);
        }
        is_plain
    }

    /// Moves `base` past `text`, which is no longer held.
    #[inline]
    fn forget(&mut self, text: &str) {
        self.base += text.len();
        self.calls.remember(text);
    }

    #[inline]
    pub fn is_holding(&self) -> bool {
        self.sent < self.held.len()
            || self
                .invented
                .as_ref()
                .is_some_and(|invented| invented.is_holding())
            || self.draft.as_ref().is_some_and(HeldCalls::is_holding)
    }

    /// Whether a block waits, or more text is undecided than a marker alone would be.
    pub fn holds_call(&self) -> bool {
        const LONGEST_MARKER: usize = 32;
        !self.calls.waiting.is_empty()
            || self.has_invented_result()
            || self.held.len() > self.at + LONGEST_MARKER
    }

    /// Whether nothing is here that reasoning could overtake.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.draft.is_none() && !self.has_invented_result()
    }

    /// Whether the model has begun to invent a tool's result.
    pub fn has_invented_result(&self) -> bool {
        self.invented.is_some()
    }

    /// Tells the think finder the content's `first` character.
    pub fn begin_answer(
        &mut self,
        first: char,
        is_unstreamed: bool,
        has_reasoned: bool,
        context: &Context<'_>,
    ) {
        self.thinking
            .begin_answer(first, is_unstreamed, has_reasoned, context);
    }

    /// Reads a `piece`. Only after an invented result may it be of the other `channel`.
    pub fn push(
        &mut self,
        channel: Channel,
        piece: &str,
        context: &mut Context<'_>,
        out: &mut Events,
    ) {
        if let Some(invented) = &mut self.invented {
            invented.discard(channel, piece, context);
        } else if self.held.len() + piece.len() < self.at + self.retry_at {
            self.held.push_str(piece);
        } else {
            self.scan(piece, None, context, out, |_, _| {});
        }
        if self.held.len() - self.sent + self.draft.as_ref().map_or(0, HeldCalls::bytes)
            > context.settings.max_held
        {
            self.release(context, out);
        }
    }

    /// Releases everything as text.
    pub fn release(&mut self, context: &mut Context<'_>, out: &mut Events) {
        self.scan("", Some(Completion::Cut), context, out, |this, pass| {
            if let Some(first) = this.calls.waiting.first() {
                first.refuse(NOT_HELD, pass.context);
                // What follows may be the inside of the block that goes out.
                this.calls.stop();
                this.note_answer(pass);
            }
            this.thinking.stop_holding();
            this.release_draft(pass);
            this.send(pass.text.len(), pass);
        });
    }

    /// Releases the white space that the content has held so far.
    pub fn release_blank(&mut self, context: &mut Context<'_>, out: &mut Events) {
        if !self.held.is_empty() {
            self.scan("", None, context, out, |this, pass| {
                this.send(pass.text.len(), pass)
            });
        }
    }

    /// Releases the draft as text, since something follows it, and keeps `next` in its place.
    pub fn replace_draft(
        &mut self,
        next: Option<HeldCalls>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) {
        if let Some(draft) = std::mem::replace(&mut self.draft, next) {
            draft.release_as_draft(context, out);
        }
    }

    /// Releases a draft in signed reasoning uncut. Its calls may still be copied out.
    pub fn seal_draft(&mut self, out: &mut Events) {
        if let Some(draft) = self
            .draft
            .as_mut()
            .filter(|draft| draft.channel == Channel::Reasoning)
        {
            draft.send(out);
        }
    }

    /// The reasoning ends here. Releases it, but for the calls that end it.
    pub fn end_reasoning(
        &mut self,
        end: Completion,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<HeldCalls> {
        if self.held.is_empty() {
            return None;
        }
        self.scan("", Some(end), context, out, |this, pass| {
            this.take_calls(pass.text.len(), pass)
        })
    }

    /// The content ends here. Appends the calls that it held to `calls`, and releases the rest.
    pub fn finish(
        &mut self,
        end: Completion,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<LeakedText> {
        if self.is_empty() {
            return None;
        }
        let leaked = self.scan("", Some(end), context, out, |this, pass| {
            this.thinking.stop_holding();
            if this.in_thought() {
                this.keep_draft(pass.text.len(), pass);
            }
            // A call that ends the reasoning counts only in a turn that has nothing else.
            let has_nothing_else =
                !this.has_words && calls.is_empty() && this.calls.waiting.is_empty();
            let draft = this.draft.take_if(|_| has_nothing_else);
            let drafted = draft.and_then(|draft| draft.judge(end, calls, pass.context, pass.out));
            if drafted.is_some() {
                this.sent = pass.text.len();
            }
            this.release_draft(pass);
            let held = this.take_calls(pass.text.len(), pass);
            held.and_then(|held| held.judge_or_ask(end, calls, pass.context, pass.out))
                .or(drafted)
        });
        self.invented
            .as_mut()
            .and_then(|invented| invented.finish(calls, context, out))
            .or(leaked)
    }

    /// Scans the held text and `piece`, lets `then` act on it, and keeps what is still needed.
    fn scan<T>(
        &mut self,
        piece: &str,
        end: Option<Completion>,
        context: &mut Context<'_>,
        out: &mut Events,
        then: impl FnOnce(&mut Self, &mut Pass<'_, '_>) -> T,
    ) -> T {
        // With nothing held, the piece is read where it lies, and only its undecided end is copied.
        let mut held = std::mem::take(&mut self.held);
        let is_borrowed = held.is_empty();
        if !is_borrowed {
            held.push_str(piece);
        }
        let text = if is_borrowed { piece } else { &held };
        let pass = &mut Pass {
            text,
            end,
            context,
            out,
        };
        self.walk(pass);
        let result = then(self, pass);

        let (done, undecided) = (self.sent.min(self.at), text.len() - self.at);
        self.retry_at = if undecided > SHORT {
            undecided + undecided / 4
        } else {
            0
        };
        self.forget(&text[..done]);
        if is_borrowed {
            held.push_str(&piece[done..]);
        } else {
            held.drain(..done);
        }
        (self.held, self.at, self.sent) = (held, self.at - done, self.sent - done);
        self.is_idle = self.held.is_empty()
            && !self.has_invented_result()
            && self.may_skip()
            && self.output() == self.channel;
        result
    }

    /// Whether the text at `at` is reasoning, wherever it goes.
    fn in_thought(&self) -> bool {
        self.channel == Channel::Reasoning || self.thinking.open_row().is_some()
    }

    /// The channel that the text at `at` goes to.
    fn output(&self) -> Channel {
        if self.thinking.is_moving() {
            Channel::Reasoning
        } else {
            self.channel
        }
    }

    /// Where the first waiting block starts in the held text.
    fn first_block(&self) -> Option<usize> {
        self.calls
            .waiting
            .first()
            .map(|first| first.at.start - self.base)
    }

    /// Releases the text up to `end`, less the markers that were removed.
    fn send(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        let Some(text) = pass
            .text
            .get(self.sent..end)
            .filter(|text| !text.is_empty())
        else {
            return;
        };
        self.release_draft(pass);
        let passed = self
            .removed
            .partition_point(|marker| marker.start < self.base + end);
        let channel = self.output();
        kept_parts(text, self.base + self.sent, self.removed.drain(..passed))
            .for_each(|part| pass.out.text(channel, part));
        self.sent = end;
    }

    /// Takes the waiting blocks out with their text up to `end`, and releases what precedes them.
    fn take_calls(&mut self, end: usize, pass: &mut Pass<'_, '_>) -> Option<HeldCalls> {
        let Some(first) = self.first_block() else {
            self.send(end, pass);
            return None;
        };
        if self.has_words || self.in_thought() {
            self.send(first, pass);
        }
        let start = std::mem::replace(&mut self.sent, end);
        Some(HeldCalls {
            channel: self.output(),
            text: Some(pass.text.get(start..end).unwrap_or_default().into()),
            base: self.base + start,
            removed: std::mem::take(&mut self.removed),
            has_words: self.has_words,
            ends_in_call: self.calls.waiting.is_in_run(),
            blocks: self.calls.waiting.take(),
        })
    }

    /// Sends the draft as the text that it is, if there is one.
    fn release_draft(&mut self, pass: &mut Pass<'_, '_>) {
        self.replace_draft(None, pass.context, pass.out);
    }
}
