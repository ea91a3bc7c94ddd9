//! Finds blocks of call markup, and leaves as text those that the text before them shows to be
//! none.

use std::cell::OnceCell;

use super::example::{
    introduces_example, may_be_caption, presents, promises_action, rejects, retracts,
};
use super::look_behind::LookBehind;
use super::markdown::Within;
use super::position::Position;
use super::waiting::{FoundBlock, WaitingBlocks};
use super::{CAPTIONED, DRAFT, ECHO, PARTIAL};
use crate::dialect::{
    self, AMBIGUOUS, BROKEN, Block, CUT, Cursor, DAMAGED, FORBIDDEN, More, NO_OPENER, Place,
    Surroundings, UNDECLARED, UNMARKED,
};
use crate::mend::answer::Context;
use crate::turn::Tools;
use crate::turn::conversation::{Part, Role};

/// Openers that come to nothing may cost this many times the text, and this many bytes more. Past
/// that, no calls are sought, which keeps the scan linear.
const WASTE_RATIO: usize = 8;
const WASTE_BYTES: usize = 1 << 16;

/// Elements whose inside is never a call.
const ENCLOSURES: [&str; 7] = [
    "tool_response",
    "pre",
    "code",
    "samp",
    "textarea",
    "blockquote",
    "example",
];

#[derive(Debug, Default)]
pub(super) struct CallFinder {
    pub waiting: WaitingBlocks,
    are_sought: bool,
    /// The open element of [`ENCLOSURES`].
    enclosure: Option<&'static str>,
    look_behind: LookBehind,
    /// The offset in the channel at which the text after the last block or think marker starts.
    words_from: usize,
    /// The tool of the last thing that was shaped like a call. A lone closer may end that call.
    last_tool: Option<String>,
    /// A strong block was not read to its end, so even a think closer after it may be its inside.
    is_in_broken_block: bool,
    shows_tool_tag: OnceCell<bool>,
    /// The bytes that were read after openers that came to nothing.
    wasted: usize,
}

impl CallFinder {
    pub fn new(are_sought: bool) -> Self {
        Self {
            are_sought,
            ..Self::default()
        }
    }

    pub fn are_sought(&self) -> bool {
        self.are_sought
    }

    /// Keeps the end of `text`, which leaves the scanner's view.
    #[inline]
    pub fn remember(&mut self, text: &str) {
        if self.are_sought {
            self.look_behind.push(text);
        }
    }

    /// Leaves all blocks as text, and seeks no more.
    pub fn stop(&mut self) {
        self.waiting.take();
        self.are_sought = false;
    }

    /// A thought has ended at `offset`, and nothing in it counts against a later call.
    pub fn end_thought(&mut self, offset: usize) {
        (self.waiting, self.enclosure, self.words_from) = (WaitingBlocks::default(), None, offset);
        self.last_tool = None;
        self.are_sought &= !self.is_in_broken_block;
    }

    /// Reads a block, if one starts `here`.
    pub fn read(
        &mut self,
        here: &Position<'_>,
        context: &mut Context<'_>,
    ) -> Result<Option<FoundBlock>, More> {
        if !self.are_sought || here.within.is_code() {
            return Ok(None);
        }
        let rest = here.cursor.rest();
        let previous = self.waiting.last_in_run();
        let newlines = previous.map(|found| here.since(found.at.end).matches('\n').count());
        // An indented or quoted block is text, unless it follows another in the same wrapper.
        if here.within == Within::SetOff && newlines.is_none_or(|count| count > 1) {
            return Ok(None);
        }
        let preceding_char = match previous {
            Some(found) => found.preceding_char.filter(|_| newlines == Some(0)),
            None => (here.within == Within::Prose).then_some(here.last),
        };
        // After `…</tool_call><|im_end|>`, bare JSON is no longer the whole of the content.
        let follows_trailer = previous.is_some_and(|found| found.at.len() > found.block.length);
        let place = match preceding_char {
            _ if !here.has_words && !here.in_thought && !follows_trailer => Place::Start,
            None => Place::LineStart,
            Some(_) => Place::MidLine,
        };
        let may_open = dialect::may_open(rest, place, &context.request.tools);
        if !may_open && !rest.starts_with(['<', '[']) {
            return Ok(None);
        }
        let seeks_attempted_calls = !here.in_thought
            && self.enclosure.is_none()
            && !self.waiting.only_shows()
            && context.request.format.is_none();
        let surroundings = Surroundings {
            request: context.request,
            settings: context.settings,
            place,
            end: here.end,
            stop_at_name: self.starts_line_in_answer(here, preceding_char) && !here.has_blocks,
            seeks_attempted_calls: seeks_attempted_calls
                && may_open
                && self.may_stand_unmarked(here, place),
            think_closers: here.think_row.map_or(&[], |row| row.close),
            previous: previous.map(|found| found.block.rule),
            shows_tool_tag: &self.shows_tool_tag,
        };
        let (mut block, mut is_lone_closer) = (None, false);
        let mut wasted = 0;
        if may_open {
            block = dialect::read(rest, &surroundings)?
                .map_err(|bytes| wasted = bytes)
                .ok();
        }
        if block.is_none() && seeks_attempted_calls {
            block = dialect::read_damaged(rest, &surroundings)?;
            if block.is_none() {
                (block, is_lone_closer) = (self.lone_closer(here, &context.request.tools)?, true);
            }
        }
        // `[bash(…)]` in a sentence stays text, and is still shaped like a call.
        if wasted > 0
            && here
                .cursor
                .with_tools(&context.request.tools)
                .sees("[ $D$P")
                == Ok(true)
            && block.is_none()
        {
            self.leave_call_as_text(here, context);
        }
        self.wasted += wasted
            + block
                .take_if(|block| overruns_thought(block, here))
                .map_or(0, |block| block.length);
        if self.wasted > WASTE_BYTES + WASTE_RATIO * here.offset() {
            self.stop();
            return Ok(None);
        }
        Ok(block.map(|block| FoundBlock {
            text: rest[..block.length].into(),
            at: here.offset()..here.offset() + block.length,
            lead_in: self.lead_in(here, context),
            block,
            preceding_char,
            is_lone_closer,
        }))
    }

    /// The closer that stands `here` after a body which no row could read, as in
    /// `bash", "arguments": {…}}⏎</tool_call>`.
    fn lone_closer(&self, here: &Position<'_>, tools: &Tools) -> Result<Option<Block>, More> {
        let ends_body = self
            .visible_before(here)
            .next()
            .is_some_and(|last| b"}>)]".contains(&last));
        if !ends_body || self.waiting.is_in_run() {
            return Ok(None);
        }
        let named =
            || dialect::named_tool(&self.look_behind.before(here.before(), usize::MAX), tools);
        let tool = || {
            self.last_tool
                .as_ref()
                .and_then(|name| tools.get(name))
                .or_else(named)
        };
        dialect::read_lone_closer(Cursor::new(here.cursor.rest(), here.end.is_some()), tool)
    }

    /// The bytes before `here` that are not white space, from the last one back.
    fn visible_before<'a>(&'a self, here: &Position<'a>) -> impl Iterator<Item = u8> + 'a {
        self.look_behind
            .backwards(here.before())
            .filter(|byte| !byte.is_ascii_whitespace())
    }

    /// Whether a form with no marker that starts `here` could be an attempt at a call.
    fn may_stand_unmarked(&self, here: &Position<'_>, place: Place) -> bool {
        let rest = here.cursor.rest();
        if place == Place::MidLine {
            // "Placing the order: [order(item=…)]", and not "the list [order(…)]" or "1.
            // [order(…)]".
            let mut last = self.visible_before(here);
            rest.starts_with(['[', '{'])
                && last.next().is_some_and(|last| b":.!".contains(&last))
                && last.next().is_some_and(|before| !before.is_ascii_digit())
        } else {
            // A fence after prose shows something, unless that prose is like "Let me look it up."
            !rest.starts_with('`')
                || promises_action(&self.look_behind.before(here.before(), usize::MAX))
        }
    }

    /// Whether nothing that follows a block which starts `here` could show it to be a mere draft or
    /// a part of a sentence. `preceding_char` is the last character before it on its line.
    fn starts_line_in_answer(&self, here: &Position<'_>, preceding_char: Option<char>) -> bool {
        !here.in_thought
            && !here.may_be_thought
            && self.enclosure.is_none()
            && preceding_char.is_none()
    }

    /// Lets the block that was read `here` wait, or leaves it as text.
    pub fn add(&mut self, mut found: FoundBlock, here: &Position<'_>, context: &mut Context<'_>) {
        let Block {
            is_strong, flaw, ..
        } = found.block;
        self.words_from = found.at.end;
        match self.enclosure {
            None => {}
            Some("tool_response") if is_strong => return found.refuse(ECHO, context),
            Some(_) => return,
        }
        let is_unread = self.starts_line_in_answer(here, found.preceding_char)
            && is_strong
            && flaw.is_some_and(|flaw| flaw != CUT && flaw != DAMAGED);
        self.is_in_broken_block |= is_unread;
        self.last_tool.clone_from(&found.block.site.tool);
        if here.in_thought && rejects(&found.lead_in) {
            found.block.flaw.get_or_insert(DRAFT);
        }
        // `Use [Calling tool: bash(…)] to…` is a sentence, which a damaged marker would swallow.
        let is_in_sentence = flaw == Some(DAMAGED)
            && found
                .lead_in
                .trim_end_matches(' ')
                .ends_with(char::is_alphabetic)
            && !found.is_lone_closer;
        let is_shown = || {
            introduces_example(&found.lead_in)
                || (found.block.is_plain && presents(&found.lead_in))
                || (is_in_sentence && !promises_action(&found.lead_in))
                || (here.has_blocks && retracts(&found.lead_in))
        };
        if !here.in_thought && !self.waiting.only_shows() && is_shown() {
            found.block.flaw = flaw.filter(|&flaw| flaw != UNMARKED);
            self.waiting.note_example();
        }
        let is_first = !here.in_thought && !here.has_blocks && self.waiting.refusal().is_none();
        let is_free = !context.request.choice.requires_call();
        if is_first && is_strong && is_free && may_be_caption(&found.lead_in) {
            found.block.flaw.get_or_insert(CAPTIONED);
        }
        let is_misnamed = found.block.calls.is_empty()
            && flaw.is_some_and(|flaw| [UNDECLARED, FORBIDDEN].contains(&flaw));
        self.waiting.push(found, context);
        if is_unread && is_misnamed && !here.has_blocks {
            // `<tool_call>{"name": "undeclared"` was read no further, and goes out at once.
            self.waiting.refuse(PARTIAL, context);
            self.stop();
        }
    }

    /// The words before the block that starts `here`, or else the prefill that the turn continues.
    fn lead_in(&self, here: &Position<'_>, context: &Context<'_>) -> String {
        let before = self
            .look_behind
            .before(here.before(), here.offset() - self.words_from);
        let continues_request = self.words_from == 0 && before.trim().is_empty();
        match continues_request
            .then(|| context.request.history.newest_first().next())
            .flatten()
        {
            Some((Role::Assistant, Part::Text(prefill))) => {
                self.look_behind.before(&prefill.decode(), usize::MAX)
            }
            _ => before,
        }
    }

    /// Text that is shaped like a call stays text, so no call beside it may run.
    fn leave_call_as_text(&mut self, here: &Position<'_>, context: &mut Context<'_>) {
        if !here.in_thought && self.enclosure.is_none() {
            self.waiting.refuse(PARTIAL, context);
        }
    }

    /// Ordinary text starts `here`, with `next`.
    pub fn note_words(&mut self, next: char, here: &Position<'_>, context: &mut Context<'_>) {
        if here.has_blocks {
            self.waiting.note_words(next, here, context);
        }
        if next == '{' && self.are_sought && self.starts_arguments(here, context) {
            self.leave_call_as_text(here, context);
        }
        let starts_answer = !here.has_words && !here.in_thought && self.waiting.is_empty();
        if starts_answer && matches!(next, '{' | '[') && context.request.format.is_some() {
            // Markup in the strings of a structured answer is data.
            self.stop();
        }
    }

    /// Whether the `{` that stands `here` follows `{"name": "bash", "arguments": `. A fence that
    /// has more before that, such as a `<tool_call>`, holds an example and does not count.
    fn starts_arguments(&mut self, here: &Position<'_>, context: &Context<'_>) -> bool {
        if !self.visible_before(here).take(2).eq(*b":\"") {
            return false;
        }
        let before = self.look_behind.before(here.before(), usize::MAX);
        if here.within.is_prose()
            && ["\"arguments\":", "\"parameters\":"]
                .iter()
                .any(|key| before.trim_end().ends_with(key))
        {
            self.last_tool =
                dialect::named_tool(&before, &context.request.tools).map(|tool| tool.name.clone());
        }
        let Some((outside, object)) = before.rsplit_once('{') else {
            return false;
        };
        let starts = [
            " \"(name;tool;func)($W;)\" : \"$W\" , \"(arg;param;input)($W;)\" : ",
            " \"arguments\" : ",
        ];
        let is_call = Cursor::new(object, true)
            .after_any(&starts)
            .ok()
            .flatten()
            .is_some_and(|end| end.rest().is_empty());
        let opens_fence = outside
            .trim_end()
            .trim_end_matches('[')
            .trim_end()
            .trim_end_matches("json")
            .ends_with("```");
        is_call
            && (here.within == Within::Prose
                || (matches!(here.within, Within::Fence(_)) && opens_fence))
    }

    /// Follows the tags of [`ENCLOSURES`], and notes the closer of a call that has stayed text.
    pub fn note_tag(&mut self, here: &Position<'_>, context: &mut Context<'_>) -> Result<(), More> {
        let mut cursor = here.cursor;
        if let Some(name) = self.enclosure {
            cursor.name = name;
            self.enclosure = (!cursor.sees("</$=>")?).then_some(name);
        } else if self.are_sought && here.within != Within::SetOff {
            // In a sentence, as in "the <pre> tag", a bare tag opens nothing unless a body follows.
            let opener = if here.within == Within::LineStart {
                "<$=>"
            } else {
                "<$=>($L;<;{;[)"
            };
            let second = cursor.rest().as_bytes().get(1);
            for name in ENCLOSURES
                .into_iter()
                .filter(|name| second.is_none() || name.as_bytes().first() == second)
            {
                cursor.name = name;
                if cursor
                    .after_any(&[opener, "<$= (class;id;lang;style)="])?
                    .is_some()
                {
                    self.enclosure = Some(name);
                }
            }
            // `…}</tool_call>` after a body that no row could read.
            let ends_body = here.within == Within::LineStart || here.last == '}';
            if ends_body
                && !self.waiting.is_in_run()
                && cursor.sees("</(tool_call;function;invoke)>")?
            {
                self.leave_call_as_text(here, context);
            }
        }
        Ok(())
    }
}

/// Whether `block` is a draft that the model abandoned, and that would swallow the end of its
/// thought, as in `<tool_call>{"name": "bash"… no, wait</think>`.
fn overruns_thought(block: &Block, here: &Position<'_>) -> bool {
    // Where only a closer could show a thought, that closer may as well be a strong block's value.
    let is_weak = !block.is_strong || block.flaw == Some(DAMAGED);
    let Some(row) = here
        .think_row
        .or((here.may_be_thought && is_weak).then_some(&NO_OPENER))
    else {
        return false;
    };
    let inside = Cursor::new(&here.cursor.rest()[..block.length], true);
    block
        .flaw
        .is_some_and(|flaw| [CUT, BROKEN, AMBIGUOUS, DAMAGED].contains(&flaw))
        && (0..block.length).any(|at| matches!(inside.moved(at).after_any(row.close), Ok(Some(_))))
}
