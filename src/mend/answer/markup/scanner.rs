//! Walks through one channel's text, and decides how much of it may go out.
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

use std::ops::Range;

use super::call_finder::CallFinder;
use super::held_calls::{HeldCalls, kept_parts};
use super::invented::{InventedResult, ends_a_thought};
use super::markdown::{Markdown, Within};
use super::position::Position;
use super::start_bytes::StartBytes;
use super::think_finder::{Marker, ThinkFinder};
use super::{INVENTED_RESULT, LeakedText, NOT_HELD, WORDS_FOLLOW};
use crate::basics::{Channel, Completion};
use crate::dialect::{Cursor, More};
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

/// What stands at a position.
enum Step {
    Text,
    /// A marker or a block, which has been dealt with.
    Markup,
    /// Perhaps a tag such as `<pre>`, which changes no text. Nothing need be held for it.
    Unsure,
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
            || self.is_over()
            || self.held.len() > self.at + LONGEST_MARKER
    }

    /// Whether nothing is here that reasoning could overtake.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.draft.is_none() && !self.is_over()
    }

    /// Whether the model has begun to invent a tool's result.
    pub fn is_over(&self) -> bool {
        self.invented.is_some()
    }

    /// Tells the think finder the content's `first` character.
    pub fn begin_answer(
        &mut self,
        first: char,
        whole: bool,
        has_reasoned: bool,
        context: &Context<'_>,
    ) {
        self.thinking
            .begin_answer(first, whole, has_reasoned, context);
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
            this.replace_draft(None, pass.context, pass.out);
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
            this.replace_draft(None, pass.context, pass.out);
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
            && !self.is_over()
            && self.may_skip()
            && self.output() == self.channel;
        result
    }

    /// Scans as far as the text decides, and releases what no block or think marker may claim.
    fn walk(&mut self, pass: &mut Pass<'_, '_>) {
        let mut is_unsure = false;
        while let Some(next) = self.skip_plain(pass.text) {
            let mut within = self.markdown.before(next);
            if within == Within::LineStart
                && matches!(next, '`' | '~')
                && self.enter_open_fence(pass)
            {
                within = self.markdown.before(next);
            }
            // Between calls, a no-break space is no word either.
            if next.is_ascii_whitespace()
                || next == '\u{feff}'
                || (next.is_whitespace() && self.calls.waiting.is_in_run())
            {
                if self.thinking.trims(next) {
                    self.sent = self.at + next.len_utf8();
                }
            } else {
                match self.step(within, pass) {
                    Ok(Step::Markup) => continue,
                    Ok(Step::Text) => self.words(next, within, pass),
                    undecided => {
                        is_unsure = undecided.is_ok();
                        break;
                    }
                }
            }
            self.markdown.step(next);
            self.last = next;
            self.at += next.len_utf8();
        }
        if !self.thinking.holds_all() && (self.has_words || self.in_thought()) {
            let decided = if is_unsure { pass.text.len() } else { self.at };
            self.send(self.first_block().unwrap_or(decided), pass);
        }
    }

    /// Whether nothing but a start byte can matter.
    fn may_skip(&self) -> bool {
        self.markdown.is_steady() && !self.at_start && self.calls.waiting.is_empty()
    }

    /// Steps over text that cannot matter, and gives the character after it.
    fn skip_plain(&mut self, text: &str) -> Option<char> {
        let rest = text.get(self.at..)?;
        let (plain, rest) = rest.split_at_checked(if self.may_skip() {
            self.start_bytes.plain_length(rest)
        } else {
            0
        })?;
        self.last = plain.chars().next_back().unwrap_or(self.last);
        self.at += plain.len();
        rest.chars().next()
    }

    fn position<'a>(&self, within: Within, pass: &Pass<'a, '_>) -> Position<'a> {
        Position {
            cursor: Cursor::new(pass.text, pass.end.is_some()).moved(self.at),
            base: self.base,
            sent: self.sent,
            end: pass.end,
            within,
            last: self.last,
            has_words: self.has_words,
            has_blocks: !self.calls.waiting.is_empty(),
            in_thought: self.in_thought(),
            think_row: self.thinking.open_row(),
            may_be_thought: self.thinking.holds_all(),
        }
    }

    /// Deals with the markup that starts at `at`, if any does.
    fn step(&mut self, within: Within, pass: &mut Pass<'_, '_>) -> Result<Step, More> {
        let here = &self.position(within, pass);
        let may_open = self.at_start && self.channel == Channel::Content;
        let marker = self.thinking.marker(here, may_open, pass.context)?;
        if self.apply(marker, pass)
            || self.invented_result(here, pass)?
            || self.block(within, pass)?
        {
            return Ok(Step::Markup);
        }
        if here.cursor.rest().starts_with('<') && !within.is_code() {
            let follows_call = self.calls.waiting.is_in_run();
            let tag = self.calls.note_tag(here, pass.context);
            let Ok(marker) =
                tag.and_then(|()| self.thinking.lone_closer(here, follows_call, pass.context))
            else {
                return Ok(Step::Unsure);
            };
            if self.apply(marker, pass) {
                return Ok(Step::Markup);
            }
        }
        let Some(end) = self.calls.waiting.add_trailer(here)? else {
            return Ok(Step::Text);
        };
        (self.at, self.markdown) = (end, Markdown::PROSE);
        Ok(Step::Markup)
    }

    /// Ordinary text starts with `next`.
    fn words(&mut self, next: char, within: Within, pass: &mut Pass<'_, '_>) {
        self.calls
            .note_words(next, &self.position(within, pass), pass.context);
        self.at_start = false;
        self.thinking.note_words();
        self.note_answer(pass);
    }

    /// Something has stayed text. Outside a thought it is an answer, after which no draft counts.
    fn note_answer(&mut self, pass: &mut Pass<'_, '_>) {
        if !self.in_thought() {
            self.has_words = true;
            self.replace_draft(None, pass.context, pass.out);
        }
    }

    /// Steps over the block of call markup that starts at `at`, if one does.
    fn block(&mut self, within: Within, pass: &mut Pass<'_, '_>) -> Result<bool, More> {
        let here = &self.position(within, pass);
        let Some(found) = self
            .calls
            .read(here, pass.context)?
            .filter(|_| !self.enter_open_fence(pass))
        else {
            return Ok(false);
        };
        (self.at, self.markdown) = (found.at.end - self.base, Markdown::PROSE);
        self.calls.add(found, here, pass.context);
        self.at_start = self.thinking.may_wrap_answer() && !here.in_thought;
        self.thinking.note_words();
        if self.calls.waiting.refusal().is_some() {
            self.note_answer(pass);
        }
        Ok(true)
    }

    /// Enters the fence that the model's last answer left open, if there is one. The history is
    /// read only at the content's first block or fence, since nothing before those depends on it.
    fn enter_open_fence(&mut self, pass: &Pass<'_, '_>) -> bool {
        self.calls.are_sought()
            && !self.in_thought()
            && !std::mem::replace(&mut self.has_read_last_answer, true)
            && pass
                .context
                .request
                .history
                .last_answer()
                .is_some_and(|answer| self.markdown.continue_fence(&answer))
    }

    /// Ends the turn `here`, if a tool's result starts after calls to which nothing objects.
    fn invented_result(
        &mut self,
        here: &Position<'_>,
        pass: &mut Pass<'_, '_>,
    ) -> Result<bool, More> {
        if here.in_thought || !self.calls.waiting.precede_result(here)? {
            return Ok(false);
        }
        if here.may_be_thought && here.end.is_none() {
            return Err(More);
        }
        let rest = here.cursor.rest();
        // In `<tool_call>…<tool_response>…</think>`, the model only imagined the call.
        if (here.may_be_thought && ends_a_thought(rest))
            || !pass.context.settings.allows(INVENTED_RESULT)
        {
            self.calls.waiting.refuse(WORDS_FOLLOW, pass.context);
            self.note_answer(pass);
            return Ok(false);
        }
        self.thinking.stop_holding();
        self.replace_draft(None, pass.context, pass.out);
        let held = self
            .take_calls(self.at, pass)
            .and_then(|held| held.if_sound(pass.context, pass.out));
        self.calls.stop();
        let Some(held) = held else { return Ok(false) };
        let invented = self
            .invented
            .insert(Box::new(InventedResult::new(held, here.offset())));
        invented.discard(Channel::Content, rest, pass.context);
        (self.at, self.sent) = (pass.text.len(), pass.text.len());
        Ok(true)
    }

    /// Does to the text what a think marker asks for. Tells whether the scan has passed a marker.
    fn apply(&mut self, found: Option<(Marker, usize)>, pass: &mut Pass<'_, '_>) -> bool {
        let Some((marker, end)) = found else {
            return false;
        };
        match marker {
            Marker::PossibleOpener => {}
            Marker::Opener(thought) => {
                if thought.moves {
                    self.remove_marker(end, pass);
                } else {
                    self.pass_marker(end, false);
                }
                self.replace_draft(None, pass.context, pass.out);
                self.thinking.begin_thought(thought);
            }
            Marker::Closer => self.end_thought(end, pass),
            Marker::UnopenedCloser { thought_start } => {
                (self.sent, self.has_words) = (thought_start, false);
                self.end_thought(end, pass);
                self.at_start = self.thinking.may_wrap_answer();
            }
            Marker::AnswerOpener => {
                self.remove_marker(end, pass);
                self.at_start = !self.has_words;
            }
            Marker::Surplus => self.remove_marker(end, pass),
        }
        self.start_bytes.add(self.thinking.awaited_closers());
        !matches!(marker, Marker::PossibleOpener)
    }

    /// Ends the thought with the closer that ends at `end`.
    fn end_thought(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        let moves = self.thinking.is_moving();
        self.keep_draft(if moves { self.at } else { end }, pass);
        self.sent = self.sent.max(end);
        self.calls.end_thought(self.base + end);
        self.pass_marker(end, moves);
    }

    /// Releases the thought up to `end`, but for the calls that end it.
    fn keep_draft(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        self.calls.waiting.drop_drafts(pass.context);
        if let Some(draft) = self.take_calls(end, pass) {
            self.replace_draft(Some(draft), pass.context, pass.out);
        }
        if self.has_words {
            self.replace_draft(None, pass.context, pass.out);
        }
    }

    /// Leaves out the think marker that ends at `end`.
    fn remove_marker(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        let has_blocks = !self.calls.waiting.is_empty();
        if !has_blocks {
            if self.has_words {
                self.send(self.at, pass);
            }
            self.sent = end;
        } else if end > self.at {
            self.removed.push(self.base + self.at..self.base + end);
        }
        self.pass_marker(end, !self.has_words && !has_blocks);
    }

    /// Steps over a think marker, after which the text starts anew. With `trims`, the blank lines
    /// after the marker are dropped.
    fn pass_marker(&mut self, end: usize, trims: bool) {
        (self.at, self.markdown, self.at_start) = (end, Markdown::default(), true);
        self.thinking.note_marker(trims);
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
        self.replace_draft(None, pass.context, pass.out);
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
}
