//! Finds blocks of call markup, and drops those that the text around them shows to be examples.

use std::ops::Range;

use super::lane::Scan;
use super::markdown::{Markdown, Within};
use super::verdict::refuse;
use super::{DRAFT, ECHO};
use crate::dialect::{self, AMBIGUOUS, BROKEN, Block, CUT, More, Place, Setting, Strength, UNDECLARED};

/// Openers that come to nothing may cost this many times the text, and this many bytes more. Past that, no calls are
/// sought, which keeps the scan linear.
const WASTE_RATIO: usize = 8;
const WASTE_BYTES: usize = 1 << 16;

/// A strong block that is this long, and still without fault, is taken to be a call until the turn's end shows more.
const LONG: usize = 512;

/// What [`Scan::call_tag`] looks for.
pub(super) const CALL_TAGS: &[&str] = &["<tool_response>", "</tool_(response;call)>"];

/// The blocks of one lane that wait for the end of the turn.
#[derive(Debug, Default)]
pub(super) struct Calls {
    pub blocks: Vec<Found>,
    /// Where the last run starts among them: the blocks that no words have followed yet.
    run: usize,
    are_sought: bool,
    /// Nothing will go out before the turn ends, so what follows need be read only then, and once.
    pub awaits_end: bool,
    in_tool_response: bool,
    /// An envelope that starts a line has passed as text.
    has_passed_envelope: bool,
    wasted: usize,
}

/// A block in its text.
#[derive(Debug)]
pub(super) struct Found {
    pub block: Block,
    pub at: Range<usize>,
    /// It follows another block with no words between.
    pub is_joined: bool,
    /// The last character of the words before it on its line.
    after: Option<char>,
}

impl Calls {
    pub fn new(are_sought: bool) -> Self {
        Self { are_sought, ..Self::default() }
    }

    #[inline]
    pub fn is_in_run(&self) -> bool {
        self.run < self.blocks.len()
    }

    pub fn take(&mut self) -> Vec<Found> {
        (self.run, self.awaits_end) = (0, false);
        std::mem::take(&mut self.blocks)
    }

    /// Takes the blocks that words have followed.
    pub fn take_before_run(&mut self) -> Vec<Found> {
        self.blocks.drain(..std::mem::take(&mut self.run)).collect()
    }

    /// Leaves all blocks as text, and seeks no more.
    pub fn stop(&mut self) {
        self.take();
        self.are_sought = false;
    }

    fn last_in_run(&self) -> Option<&Found> {
        self.blocks.last().filter(|_| self.is_in_run())
    }
}

impl Scan<'_, '_> {
    /// Reads a block, if one starts here.
    pub fn call(&mut self, within: Within) -> Result<bool, More> {
        let (lane, rest) = (&*self.lane, self.cursor().rest());
        if !lane.calls.are_sought || matches!(within, Within::Span | Within::Fence(_)) {
            return Ok(false);
        }
        let previous = lane.calls.last_in_run();
        let newlines = previous.map(|found| self.text[found.at.end..lane.at].matches('\n').count());
        // The calls in one wrapper may be indented.
        if within == Within::SetOff && newlines.is_none_or(|count| count > 1) {
            return Ok(false);
        }
        let after = match previous {
            Some(found) => found.after.filter(|_| newlines == Some(0)),
            None => (within == Within::Prose).then_some(lane.last),
        };
        let place = match after {
            _ if !lane.has_text && !lane.is_thought() => Place::Start,
            None => Place::LineStart,
            Some(_) => Place::MidLine,
        };
        let Some(strength) = dialect::may_open(rest, place, &self.context.request.tools) else { return Ok(false) };
        let is_certain = !lane.is_thought() && !lane.thinking.holds_all() && !lane.calls.in_tool_response;
        let setting = Setting {
            request: self.context.request,
            settings: self.context.settings,
            place,
            end: self.end,
            stop_at_name: is_certain && after.is_none(),
            outside: lane.thinking.thought.map_or(&[], |thought| thought.row.close),
            previous: previous.map(|found| found.block.rule),
        };
        let is_joined = previous.is_some();
        let read = dialect::read(rest, &setting).inspect_err(|More| {
            self.lane.calls.awaits_end |= setting.stop_at_name && strength == Strength::Any && rest.len() > LONG;
        });
        let block = match read? {
            Ok(block) if self.overruns_thought(&block, rest) => return Ok(self.waste(block.length)),
            Ok(block) => block,
            Err(wasted) => {
                if is_joined && is_cut_opener(rest, &setting) {
                    self.lane.calls.blocks.iter_mut().for_each(|found| found.block.fault = Some(CUT));
                }
                self.lane.calls.has_passed_envelope |= after.is_none() && dialect::starts_envelope(rest);
                return Ok(self.waste(wasted));
            }
        };
        let is_firm = setting.stop_at_name && block.strength == Strength::Any;
        let is_hopeless = is_firm && block.fault.is_some_and(|fault| fault != CUT);
        self.lane.calls.awaits_end |= is_firm;
        let at = self.lane.at..self.lane.at + block.length;
        self.keep(Found { block, at, is_joined, after });
        if is_hopeless {
            self.give_up();
            self.lane.has_text = true;
        }
        Ok(true)
    }

    fn keep(&mut self, found: Found) {
        let lane = &mut *self.lane;
        (lane.at, lane.markdown) = (found.at.end, Markdown::PROSE);
        lane.is_fresh = lane.thinking.is_framed() && !lane.is_thought();
        lane.thinking.saw_words();
        if !lane.calls.in_tool_response {
            lane.calls.blocks.push(found);
        } else if found.block.strength == Strength::Any {
            refuse(ECHO, &found, self.text, lane.base, self.context);
        }
    }

    /// Whether `block` is a draft that the model abandoned, and that would swallow the end of its thought.
    fn overruns_thought(&self, block: &Block, rest: &str) -> bool {
        let is_unreadable = block.fault.is_some_and(|fault| [CUT, BROKEN, AMBIGUOUS].contains(&fault));
        self.lane.thinking.thought.filter(|_| is_unreadable).is_some_and(|thought| {
            let inside = dialect::Cursor::new(&rest[..block.length], true);
            (0..block.length).any(|at| matches!(inside.moved(at).after_any(thought.row.close), Ok(Some(_))))
        })
    }

    fn waste(&mut self, bytes: usize) -> bool {
        let lane = &mut *self.lane;
        lane.calls.wasted += bytes;
        if lane.calls.wasted > WASTE_BYTES + WASTE_RATIO * (lane.base + lane.at) {
            lane.calls.stop();
        }
        false
    }

    /// Words that start with `next` follow a run of blocks.
    pub fn end_run(&mut self, next: char) {
        let (calls, at) = (&mut self.lane.calls, self.lane.at);
        let mut run = calls.blocks.split_off(calls.run);
        let gap = run.last().map_or("", |last| &self.text[last.at.end..at]);
        // One example may hold several calls, each on lines of its own.
        let opening = if gap.contains('\n') { run.last() } else { run.first() };
        if let Some(before) = opening.and_then(|found| found.after)
            && continues_sentence(before, gap, next)
        {
            run.clear();
        }
        // A weak form that words follow is text, so the calls beside it would run without it.
        if run.iter().any(|found| found.block.strength != Strength::Any) {
            run.retain(|found| found.block.strength == Strength::Any);
            run.iter_mut().for_each(|found| found.block.fault = found.block.fault.or(Some(AMBIGUOUS)));
        }
        if self.lane.is_thought() {
            return self.note_drafts(&run);
        }
        let is_spoiled = run.iter().any(|found| found.block.fault.is_some());
        self.lane.calls.blocks.append(&mut run);
        self.lane.calls.run = self.lane.calls.blocks.len();
        // While a `</think>` may still come, the bad call may be a mere draft.
        if is_spoiled && !self.lane.thinking.holds_all() {
            self.give_up();
        }
    }

    pub fn note_drafts(&mut self, drafts: &[Found]) {
        if let Some(draft) = drafts.iter().find(|found| found.block.fault.is_none()) {
            refuse(DRAFT, draft, self.text, self.lane.base, self.context);
        }
    }

    /// One bad call leaves all as text, since later ones may depend on it.
    fn give_up(&mut self) {
        for found in &self.lane.calls.blocks {
            if let Some(fault) = found.block.fault {
                refuse(fault, found, self.text, self.lane.base, self.context);
            }
        }
        self.lane.calls.stop();
    }

    /// Follows the tags around a tool result that the model writes out, and the closer that shows an envelope which
    /// has passed as text to be a bad call.
    pub fn call_tag(&mut self, within: Within) -> Result<(), More> {
        let (cursor, is_thought, calls) = (self.cursor(), self.lane.is_thought(), &mut self.lane.calls);
        if calls.in_tool_response {
            calls.in_tool_response = !cursor.sees("</tool_response>")?;
        } else if calls.has_passed_envelope && !is_thought && cursor.sees("</tool_call>")? {
            calls.blocks.iter_mut().for_each(|found| found.block.fault = Some(UNDECLARED));
            self.give_up();
        } else if calls.are_sought {
            // In a sentence, the tag opens nothing unless a body follows.
            let is_alone = within == Within::LineStart;
            calls.in_tool_response =
                cursor.sees(if is_alone { "<tool_response>" } else { "<tool_response>($L;<;{;[)" })?;
        }
        Ok(())
    }
}

/// Whether the text ended in what would have been another call.
fn is_cut_opener(rest: &str, setting: &Setting<'_>) -> bool {
    let is_marker = rest.len() > 1 && (rest.len() > 8 || !rest.starts_with(char::is_alphanumeric));
    setting.end.is_some() && is_marker && dialect::read(rest, &Setting { end: None, ..*setting }).is_err()
}

/// Whether the sentence that had come to `before` goes on, after markup and the white space `gap`, with `next`.
fn continues_sentence(before: char, gap: &str, next: char) -> bool {
    match gap.matches('\n').count() {
        // A script with no letter case shows only whether the words before the block ended their sentence.
        0 if next.is_alphabetic() && !next.is_lowercase() && !next.is_uppercase() => !"。！？.!?".contains(before),
        0 => !(next.is_uppercase() || next.is_numeric() || next == '<'),
        1 => next.is_lowercase(),
        _ => false,
    }
}
