//! One channel's text: what has been scanned, what is held and what goes out.

use std::ops::Range;
use std::sync::LazyLock;

use super::NOT_HELD;
use super::calls::{CALL_TAGS, Calls};
use super::ending::Invented;
use super::markdown::{Markdown, Within};
use super::recent::Recent;
use super::stops::Stops;
use super::think::{LATE_OPENER, Thinking};
use super::verdict::{Held, refuse};
use crate::basics::{Channel, Completion};
use crate::dialect::{Cursor, More, NO_OPENER, Sieve};
use crate::mend::answer::Context;
use crate::record::Stage;
use crate::turn::{Call, Events};

/// An undecided marker is read again with each piece up to this length. A longer one waits until it has grown by
/// [`GROWTH`], so that reading it stays linear however it arrives.
const SHORT: usize = 96;
const GROWTH: usize = 4;

/// The tags that matter in prose although they open nothing.
static TAGS: LazyLock<Sieve> = LazyLock::new(|| Sieve::new([[CALL_TAGS], [LATE_OPENER], [NO_OPENER.close]]));

/// The state of one channel. Offsets count from the start of `held`.
#[derive(Debug)]
pub(super) struct Lane {
    pub channel: Channel,
    held: String,
    /// The offset of `held` in the channel's text.
    pub base: usize,
    /// How far the text has been scanned.
    pub at: usize,
    /// How far it has gone out, or been dropped.
    pub sent: usize,
    /// The length that the undecided text must reach to be read again.
    retry_at: usize,
    /// Nothing is held or undecided, so text without a stop byte passes unread.
    is_idle: bool,
    pub stops: Stops,
    /// The last character that was scanned.
    pub last: char,
    pub markdown: Markdown,
    /// Only white space has come since the start, or since a think marker.
    pub is_fresh: bool,
    /// The answer has words of its own.
    pub has_text: bool,
    /// Markers in the held text that a repair has removed.
    pub drops: Vec<Range<usize>>,
    pub calls: Calls,
    pub thinking: Thinking,
    /// Calls that ended the reasoning, and count if nothing follows.
    pub draft: Option<Held>,
    /// The content just before `held`. It is kept only while calls are sought.
    pub recent: Recent,
    /// Set once the turn is over, and the rest of it is discarded.
    pub invented: Option<Box<Invented>>,
}

/// What stands at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Text,
    /// A marker or a block, which has been dealt with.
    Markup,
    /// Perhaps a tag that changes no text, so nothing need be held while it is undecided.
    Unsure,
}

impl Lane {
    pub fn new(channel: Channel, context: &Context<'_>) -> Self {
        let seeks_calls = context.settings.is_on(Stage::Leak) && !context.request.tools.is_empty();
        Self {
            channel,
            held: String::new(),
            base: 0,
            at: 0,
            sent: 0,
            retry_at: 0,
            is_idle: false,
            stops: Stops::new(seeks_calls, channel == Channel::Content),
            last: '\n',
            markdown: Markdown::default(),
            is_fresh: true,
            has_text: false,
            drops: Vec::new(),
            calls: Calls::new(seeks_calls),
            thinking: Thinking::default(),
            draft: None,
            recent: Recent::default(),
            invented: None,
        }
    }

    /// Takes `text` as read, if it can go out in its own channel without a closer look.
    #[inline]
    pub fn passes(&mut self, text: &str) -> bool {
        let is_clean = self.is_idle && self.stops.plain_length(text) == text.len();
        if is_clean {
            self.base += text.len();
            self.remember(text);
            self.last = text.chars().next_back().unwrap_or(self.last);
        }
        is_clean
    }

    #[inline]
    fn remember(&mut self, text: &str) {
        if self.calls.are_sought() && self.channel == Channel::Content {
            self.recent.push(text);
        }
    }

    #[inline]
    pub fn is_holding(&self) -> bool {
        self.sent < self.held.len()
            || self.invented.as_ref().is_some_and(|invented| invented.calls.is_some())
            || self.draft.as_ref().is_some_and(|draft| !draft.is_sent)
    }

    /// Whether a block waits, or more undecided text than a marker alone: a block may end only with the turn.
    pub fn holds_call(&self) -> bool {
        const LONGEST_MARKER: usize = 32;
        !self.calls.blocks.is_empty() || self.invented.is_some() || self.held.len() > self.at + LONGEST_MARKER
    }

    /// Whether anything is here that reasoning must not overtake unasked.
    #[inline]
    pub fn has_anything(&self) -> bool {
        !self.held.is_empty() || self.draft.is_some() || self.invented.is_some()
    }

    pub fn push(&mut self, piece: &str, context: &mut Context<'_>, out: &mut Events) {
        if self.invented.is_some() {
            self.discard(self.channel, piece, context);
        } else if self.held.len() + piece.len() < self.at + self.retry_at {
            self.held.push_str(piece);
        } else {
            self.scan(piece, None, context, out, |_| {});
        }
        let drafted = self.draft.as_ref().map_or(0, |draft| draft.text.len());
        if self.held.len() - self.sent + drafted > context.settings.max_held {
            self.release(context, out);
        }
    }

    /// Releases everything as text. After a block has gone out, what follows may be its inside, so no more are sought.
    pub fn release(&mut self, context: &mut Context<'_>, out: &mut Events) {
        self.scan("", Some(Completion::Cut), context, out, |scan| {
            if let Some(first) = scan.lane.calls.blocks.first() {
                refuse(NOT_HELD, first, scan.text, scan.lane.base, scan.context);
                scan.lane.calls.stop();
                scan.lane.has_text |= !scan.lane.is_thought();
            }
            scan.lane.thinking.stop_holding();
            scan.lane.release_draft(scan.context, scan.out);
            scan.send(scan.text.len());
        });
    }

    /// Releases the white space that the content has held so far.
    pub fn release_blank(&mut self, context: &mut Context<'_>, out: &mut Events) {
        if !self.held.is_empty() {
            self.scan("", None, context, out, |scan| scan.send(scan.text.len()));
        }
    }

    pub fn release_draft(&mut self, context: &mut Context<'_>, out: &mut Events) {
        if let Some(draft) = self.draft.take() {
            draft.withdraw(context, out);
        }
    }

    /// The reasoning ends here. Releases it, but for the calls that end it.
    pub fn end_thought(&mut self, end: Completion, context: &mut Context<'_>, out: &mut Events) -> Option<Held> {
        let mut draft = None;
        if !self.held.is_empty() {
            self.scan("", Some(end), context, out, |scan| draft = scan.take_held(scan.text.len()));
        }
        draft
    }

    pub fn finish(
        &mut self,
        end: Completion,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<super::LeakedText> {
        if !self.has_anything() {
            return None;
        }
        let mut leaked = None;
        self.scan("", Some(end), context, out, |scan| {
            scan.lane.thinking.stop_holding();
            let is_empty = !scan.lane.has_text && calls.is_empty();
            if scan.lane.is_thought() {
                scan.keep_draft(scan.text.len());
            }
            if is_empty
                && scan.lane.calls.blocks.is_empty()
                && let Some(draft) = scan.lane.draft.take()
            {
                leaked = draft.judge(end, calls, scan.context, scan.out);
                if !calls.is_empty() {
                    scan.lane.sent = scan.text.len();
                }
            }
            scan.lane.release_draft(scan.context, scan.out);
            if let Some(held) = scan.take_held(scan.text.len()) {
                leaked = held.judge(end, calls, scan.context, scan.out).or(leaked.take());
            }
        });
        self.end_at_result(calls, context, out).or(leaked)
    }

    /// Whether the text at the scan is reasoning, wherever it goes.
    pub fn is_thought(&self) -> bool {
        self.channel == Channel::Reasoning || self.thinking.thought.is_some()
    }

    /// The channel that the text at the scan goes to.
    pub fn output(&self) -> Channel {
        if self.thinking.is_moving() { Channel::Reasoning } else { self.channel }
    }

    /// Scans the held text and `piece`, lets `then` act on it, and keeps what is still needed.
    fn scan(
        &mut self,
        piece: &str,
        end: Option<Completion>,
        context: &mut Context<'_>,
        out: &mut Events,
        then: impl FnOnce(&mut Scan<'_, '_>),
    ) {
        let mut held = std::mem::take(&mut self.held);
        let is_borrowed = held.is_empty();
        if !is_borrowed {
            held.push_str(piece);
        }
        let text = if is_borrowed { piece } else { &held };
        let mut scan = Scan { lane: self, text, end, context, out };
        scan.run();
        then(&mut scan);

        let (done, undecided) = (self.sent.min(self.at), text.len() - self.at);
        self.retry_at = if undecided > SHORT { undecided + undecided / GROWTH } else { 0 };
        self.remember(&text[..done]);
        if is_borrowed {
            held.push_str(&piece[done..]);
        } else {
            held.drain(..done);
        }
        self.held = held;
        self.forget(done);
        self.is_idle = self.held.is_empty() && self.invented.is_none() && self.skims() && self.output() == self.channel;
    }

    fn forget(&mut self, length: usize) {
        if length == 0 {
            return;
        }
        (self.base, self.at, self.sent) = (self.base + length, self.at - length, self.sent - length);
        let blocks = self.calls.blocks.iter_mut().map(|found| &mut found.at);
        blocks.chain(&mut self.drops).for_each(|range| *range = range.start - length..range.end - length);
    }

    /// Whether only a stop byte can matter.
    fn skims(&self) -> bool {
        self.markdown.is_steady() && !self.is_fresh && self.calls.blocks.is_empty()
    }
}

/// A lane with its text in view. The think and call rules add their methods in their own files.
pub(super) struct Scan<'a, 'b> {
    pub lane: &'a mut Lane,
    pub text: &'a str,
    /// How the text ended, once it has.
    pub end: Option<Completion>,
    pub context: &'a mut Context<'b>,
    pub out: &'a mut Events,
}

impl<'a> Scan<'a, '_> {
    pub fn cursor(&self) -> Cursor<'a> {
        Cursor::new(self.text, self.end.is_some()).moved(self.lane.at)
    }

    fn run(&mut self) {
        let mut is_unsure = false;
        while let Some(next) = self.skim() {
            let mut within = self.lane.markdown.before(next);
            if within == Within::LineStart && matches!(next, '`' | '~') && self.enter_open_fence() {
                within = self.lane.markdown.before(next);
            }
            if next.is_ascii_whitespace() || next == '\u{feff}' || (next.is_whitespace() && self.lane.calls.is_in_run())
            {
                self.trim(next);
            } else {
                match self.markup(next, within) {
                    Ok(Step::Markup) => continue,
                    Ok(Step::Text) => self.words(next, within),
                    undecided => {
                        is_unsure = undecided.is_ok();
                        break;
                    }
                }
            }
            self.lane.markdown.step(next);
            self.lane.last = next;
            self.lane.at += next.len_utf8();
        }
        let lane = &self.lane;
        if !lane.thinking.holds_all() && (lane.has_text || lane.is_thought()) {
            let decided = if is_unsure { self.text.len() } else { lane.at };
            self.send(lane.calls.blocks.first().map_or(decided, |first| first.at.start));
        }
    }

    /// Steps over text that cannot matter, and gives the character after it.
    #[inline]
    fn skim(&mut self) -> Option<char> {
        let lane = &mut *self.lane;
        let rest = self.text.get(lane.at..)?;
        if !lane.skims() {
            return rest.chars().next();
        }
        let plain = lane.stops.plain_length(rest);
        let (skimmed, rest) = rest.split_at_checked(plain)?;
        lane.last = skimmed.chars().next_back().unwrap_or(lane.last);
        lane.at += plain;
        rest.chars().next()
    }

    fn markup(&mut self, next: char, within: Within) -> Result<Step, More> {
        if self.think_marker(within)? || self.invented_result()? || self.call(within)? {
            return Ok(Step::Markup);
        }
        if next == '<' && !matches!(within, Within::Span | Within::Fence(_)) && TAGS.admits(self.cursor().rest()) {
            match self.call_tag(within).and_then(|()| self.stray_closer(within)) {
                Ok(true) => return Ok(Step::Markup),
                Ok(false) => {}
                Err(More) => return Ok(Step::Unsure),
            }
        }
        Ok(if self.trailer()? { Step::Markup } else { Step::Text })
    }

    /// Ordinary text starts with `next`.
    fn words(&mut self, next: char, within: Within) {
        if !self.lane.calls.blocks.is_empty() {
            self.words_after_blocks(next, within);
        }
        if next == '{' && self.lane.calls.are_sought() {
            self.note_arguments(within);
        }
        let starts_answer = !self.lane.has_text && !self.lane.is_thought() && self.lane.calls.blocks.is_empty();
        if starts_answer && matches!(next, '{' | '[') && self.context.request.format.is_some() {
            // Markup in the strings of a structured answer is data.
            self.lane.calls.stop();
        }
        self.lane.is_fresh = false;
        self.lane.thinking.saw_words();
        self.lane.has_text |= !self.lane.is_thought();
    }

    /// Releases the text up to `end`, less the markers that were dropped.
    pub fn send(&mut self, end: usize) {
        if end <= self.lane.sent {
            return;
        }
        self.lane.release_draft(self.context, self.out);
        let (channel, lane) = (self.lane.output(), &mut *self.lane);
        let passed = lane.drops.partition_point(|drop| drop.start < end);
        for drop in lane.drops.drain(..passed) {
            self.out.text(channel, self.text.get(lane.sent..drop.start).unwrap_or_default());
            lane.sent = lane.sent.max(drop.end);
        }
        self.out.text(channel, self.text.get(lane.sent..end).unwrap_or_default());
        lane.sent = lane.sent.max(end);
    }

    /// Takes the waiting blocks out with their text up to `end`, and releases what precedes them.
    pub fn take_held(&mut self, end: usize) -> Option<Held> {
        let Some(first) = self.lane.calls.blocks.first().map(|first| first.at.start) else {
            self.send(end);
            return None;
        };
        if self.lane.has_text || self.lane.is_thought() {
            self.send(first);
        }
        let start = std::mem::replace(&mut self.lane.sent, end);
        let shift = |range: Range<usize>| range.start.saturating_sub(start)..range.end.saturating_sub(start);
        let ends_in_call = self.lane.calls.is_in_run();
        let mut blocks = self.lane.calls.take();
        blocks.iter_mut().for_each(|found| found.at = shift(found.at.clone()));
        Some(Held {
            channel: self.lane.output(),
            text: self.text.get(start..end).unwrap_or_default().into(),
            base: self.lane.base + start,
            blocks,
            drops: self.lane.drops.drain(..).map(shift).collect(),
            has_words: self.lane.has_text,
            ends_in_call,
            is_sent: false,
        })
    }
}
