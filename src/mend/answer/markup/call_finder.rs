//! Finds blocks of call markup, and leaves as text those that the text before them shows to be
//! none.

use std::cell::OnceCell;

use super::example::introduces_example;
use super::look_behind::LookBehind;
use super::markdown::Within;
use super::position::Position;
use super::waiting::{FoundBlock, WaitingBlocks};
use super::{ECHO, EXAMPLE, PARTIAL};
use crate::dialect::{self, AMBIGUOUS, BROKEN, Block, CUT, Cursor, More, Place, Surroundings};
use crate::mend::answer::Context;
use crate::turn::conversation::{Part, Role};

/// Openers that come to nothing may cost this many times the text, and this many bytes more. Past
/// that, no calls are sought, which keeps the scan linear.
const WASTE_RATIO: usize = 8;
const WASTE_BYTES: usize = 1 << 16;

/// Elements whose inside is never a call.
const ENCLOSURES: [&str; 7] = ["tool_response", "pre", "code", "samp", "textarea", "blockquote", "example"];

#[derive(Debug, Default)]
pub(super) struct CallFinder {
    pub waiting: WaitingBlocks,
    are_sought: bool,
    /// The open element of [`ENCLOSURES`].
    enclosure: Option<&'static str>,
    look_behind: LookBehind,
    /// The offset in the channel at which the text after the last block or think marker starts.
    words_from: usize,
    shows_tool_tag: OnceCell<bool>,
    /// The bytes that were read after openers that came to nothing.
    wasted: usize,
}

impl CallFinder {
    pub fn new(are_sought: bool) -> Self {
        Self { are_sought, ..Self::default() }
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
    }

    /// Reads a block, if one starts `here`.
    pub fn read(&mut self, here: &Position<'_>, context: &mut Context<'_>) -> Result<Option<FoundBlock>, More> {
        if !self.are_sought || here.within.is_code() {
            return Ok(None);
        }
        let (rest, tools) = (here.cursor.rest(), &context.request.tools);
        let previous = self.waiting.last_in_run();
        let newlines = previous.map(|found| here.since(found.at.end).matches('\n').count());
        // An indented or quoted block is text, unless it follows another in the same wrapper.
        if here.within == Within::SetOff && newlines.is_none_or(|count| count > 1) {
            return Ok(None);
        }
        let after = match previous {
            Some(found) => found.after.filter(|_| newlines == Some(0)),
            None => (here.within == Within::Prose).then_some(here.last),
        };
        // After `…</tool_call><|im_end|>`, bare JSON is no longer the whole of the content.
        let follows_trailer = previous.is_some_and(|found| found.at.len() > found.block.length);
        let place = match after {
            _ if !here.has_words && !here.in_thought && !follows_trailer => Place::Start,
            None => Place::LineStart,
            Some(_) => Place::MidLine,
        };
        if !dialect::may_open(rest, place, tools) {
            return Ok(None);
        }
        let surroundings = Surroundings {
            request: context.request,
            settings: context.settings,
            place,
            end: here.end,
            stop_at_name: self.is_certain(here, after),
            think_closers: here.think_row.map_or(&[], |row| row.close),
            previous: previous.map(|found| found.block.rule),
            shows_tool_tag: &self.shows_tool_tag,
        };
        self.wasted += match dialect::read(rest, &surroundings)? {
            Ok(block) if overruns_thought(&block, rest, surroundings.think_closers) => block.length,
            Ok(block) => {
                let at = here.offset()..here.offset() + block.length;
                return Ok(Some(FoundBlock { text: rest[..block.length].into(), block, at, after }));
            }
            Err(wasted) => {
                // `[bash(…)]` after prose stays text, and is still shaped like a call.
                let list = here.cursor.with_tools(tools).after("[ $D");
                if wasted > 0 && list.ok().flatten().is_some_and(|name| name.rest().starts_with('(')) {
                    self.leave_call_as_text(here, context);
                }
                wasted
            }
        };
        if self.wasted > WASTE_BYTES + WASTE_RATIO * here.offset() {
            self.stop();
        }
        Ok(None)
    }

    /// Whether nothing that follows a block which starts `here` could show it to be a mere draft or
    /// a part of a sentence. `after` is the character before it on its line.
    fn is_certain(&self, here: &Position<'_>, after: Option<char>) -> bool {
        !here.in_thought && !here.may_be_thought && self.enclosure.is_none() && after.is_none()
    }

    /// Lets the block that was read `here` wait, or leaves it as text.
    pub fn add(&mut self, found: FoundBlock, here: &Position<'_>, context: &mut Context<'_>) {
        let Block { is_strong, fault, .. } = found.block;
        let is_hopeless = self.is_certain(here, found.after) && is_strong && fault.is_some_and(|fault| fault != CUT);
        let is_judged = fault.is_none() && !here.in_thought;
        let refusal =
            is_judged.then(|| self.waiting.refusal().or_else(|| self.is_example(here, context).then_some(EXAMPLE)));
        self.words_from = found.at.end;
        match self.enclosure {
            None => self.waiting.push(found),
            Some("tool_response") if is_strong => return found.refuse(ECHO, context),
            Some(_) => return,
        }
        if let Some(reason) = refusal.flatten() {
            self.waiting.refuse_all(reason, context);
        } else if is_hopeless {
            // `<tool_call>{"name": "undeclared"` was not read to its end, so what follows may be
            // its inside.
            self.waiting.refuse(PARTIAL, context);
            self.stop();
        }
    }

    /// Whether the words before the block that starts `here`, or else the prefill, announce an
    /// example.
    fn is_example(&self, here: &Position<'_>, context: &Context<'_>) -> bool {
        let before = self.look_behind.before(here.before(), here.offset() - self.words_from);
        let continues_request = self.words_from == 0 && before.trim().is_empty();
        match continues_request.then(|| context.request.history.newest_first().next()).flatten() {
            Some((Role::Assistant, Part::Text(prefill))) => {
                introduces_example(&self.look_behind.before(&prefill.decode(), usize::MAX))
            }
            _ => introduces_example(&before),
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
        if next == '{' && self.are_sought && self.starts_arguments(here) {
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
    fn starts_arguments(&self, here: &Position<'_>) -> bool {
        if !self.look_behind.backwards(here.before()).filter(|&byte| byte != b' ').take(2).eq(*b":\"") {
            return false;
        }
        let before = self.look_behind.before(here.before(), usize::MAX);
        let Some((outside, object)) = before.rsplit_once('{') else { return false };
        let starts = [" \"(name;tool_name)\" : \"$W\" , \"(arguments;parameters;args;input)\" : ", " \"arguments\" : "];
        let is_call =
            Cursor::new(object, true).after_any(&starts).ok().flatten().is_some_and(|end| end.rest().is_empty());
        let opens_fence = outside.trim_end().trim_end_matches('[').trim_end().trim_end_matches("json").ends_with("```");
        is_call && (here.within == Within::Prose || (matches!(here.within, Within::Fence(_)) && opens_fence))
    }

    /// Follows the tags of [`ENCLOSURES`], and notes the closer of a call that has stayed text.
    pub fn note_tag(&mut self, here: &Position<'_>, context: &mut Context<'_>) -> Result<(), More> {
        let mut cursor = here.cursor;
        if let Some(name) = self.enclosure {
            cursor.name = name;
            self.enclosure = (!cursor.sees("</$=>")?).then_some(name);
        } else if self.are_sought && here.within != Within::SetOff {
            // In a sentence, as in "the <pre> tag", a bare tag opens nothing unless a body follows.
            let opener = if here.within == Within::LineStart { "<$=>" } else { "<$=>($L;<;{;[)" };
            let second = cursor.rest().as_bytes().get(1);
            for name in ENCLOSURES.into_iter().filter(|name| second.is_none() || name.as_bytes().first() == second) {
                cursor.name = name;
                if cursor.after_any(&[opener, "<$= (class;id;lang;style)="])?.is_some() {
                    self.enclosure = Some(name);
                }
            }
            // `…}</tool_call>` after a body that no row could read.
            let ends_body = here.within == Within::LineStart || here.last == '}';
            if ends_body && !self.waiting.is_in_run() && cursor.sees("</(tool_call;function;invoke)>")? {
                self.leave_call_as_text(here, context);
            }
        }
        Ok(())
    }
}

/// Whether `block` is a draft that the model abandoned, and that would swallow the end of its
/// thought, as in `<tool_call>{"name": "bash"… no, wait</think>`.
fn overruns_thought(block: &Block, rest: &str, think_closers: &[&str]) -> bool {
    let inside = Cursor::new(&rest[..block.length], true);
    block.fault.is_some_and(|fault| [CUT, BROKEN, AMBIGUOUS].contains(&fault))
        && (0..block.length).any(|at| matches!(inside.moved(at).after_any(think_closers), Ok(Some(_))))
}
