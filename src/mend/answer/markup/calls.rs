//! Finds blocks of call markup, and leaves as text those that the text before them shows to be
//! none.

use std::cell::OnceCell;
use std::ops::Range;

use super::example::introduces_example;
use super::lane::Scan;
use super::markdown::{Markdown, Within};
use super::verdict::refuse;
use super::{ECHO, EXAMPLE, PARTIAL};
use crate::dialect::{self, AMBIGUOUS, BROKEN, Block, CUT, Cursor, More, Place, Setting, Strength};
use crate::record::Rule;
use crate::turn::conversation::{Part, Role};

/// Openers that come to nothing may cost this many times the text, and this many bytes more. Past that, no calls are
/// sought, which keeps the scan linear.
const WASTE_RATIO: usize = 8;
const WASTE_BYTES: usize = 1 << 16;

/// Elements whose inside is never a call.
const ENCLOSURES: [&str; 7] = ["tool_response", "pre", "code", "samp", "textarea", "blockquote", "example"];
const CALL_CLOSER: &str = "</(tool_call;function;invoke)>";

/// What [`Scan::call_tag`] looks for.
pub(super) const CALL_TAGS: &[&str] = &["<(/;)(tool;pre;code;samp;text;block;example)", CALL_CLOSER];

/// The blocks of one lane that wait for the end of the turn.
#[derive(Debug, Default)]
pub(super) struct Calls {
    pub blocks: Vec<Found>,
    /// Where the last run starts among them: the blocks that no words have followed yet.
    run: usize,
    are_sought: bool,
    /// Something shaped like a call has stayed text, so later blocks do too, for this reason.
    refusal: Option<Rule>,
    /// The open element of [`ENCLOSURES`].
    enclosure: Option<&'static str>,
    /// The offset in the channel at which the text after the last block or think marker starts.
    words_from: usize,
    has_read_last_answer: bool,
    shows_tool_tag: OnceCell<bool>,
    wasted: usize,
}

/// A block in its text.
#[derive(Debug)]
pub(super) struct Found {
    pub block: Block,
    /// Its bytes, with any closers and special tokens that follow.
    pub at: Range<usize>,
    /// The last character of the words before it on its line.
    pub after: Option<char>,
}

impl Calls {
    pub fn new(are_sought: bool) -> Self {
        Self { are_sought, ..Self::default() }
    }

    #[inline]
    pub fn are_sought(&self) -> bool {
        self.are_sought
    }

    #[inline]
    pub fn is_in_run(&self) -> bool {
        self.run < self.blocks.len()
    }

    pub fn last_in_run(&self) -> Option<&Found> {
        self.blocks.last().filter(|_| self.is_in_run())
    }

    pub fn take(&mut self) -> Vec<Found> {
        self.run = 0;
        std::mem::take(&mut self.blocks)
    }

    pub fn take_run(&mut self) -> Vec<Found> {
        self.blocks.split_off(self.run)
    }

    /// Takes the blocks that words have followed.
    pub fn take_before_run(&mut self) -> Vec<Found> {
        self.blocks.drain(..std::mem::take(&mut self.run)).collect()
    }

    /// Puts back a `run` that words have followed.
    pub fn keep_waiting(&mut self, run: Vec<Found>) {
        self.blocks.extend(run);
        self.run = self.blocks.len();
    }

    /// Leaves all blocks as text, and seeks no more.
    pub fn stop(&mut self) {
        self.take();
        self.are_sought = false;
    }

    /// A thought has ended at `offset`, and nothing in it counts against a later call.
    pub fn end_thought(&mut self, offset: usize) {
        (self.refusal, self.enclosure, self.words_from) = (None, None, offset);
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
        let follows_token = previous.is_some_and(|found| found.at.len() > found.block.length);
        let place = match after {
            _ if !lane.has_text && !lane.is_thought() && !follows_token => Place::Start,
            None => Place::LineStart,
            Some(_) => Place::MidLine,
        };
        if !dialect::may_open(rest, place, &self.context.request.tools) {
            return Ok(false);
        }
        let is_certain = !lane.is_thought() && !lane.thinking.holds_all() && lane.calls.enclosure.is_none();
        let stop_at_name = is_certain && after.is_none();
        let setting = Setting {
            request: self.context.request,
            settings: self.context.settings,
            place,
            end: self.end,
            stop_at_name,
            outside: lane.thinking.thought.map_or(&[], |thought| thought.row.close),
            previous: previous.map(|found| found.block.rule),
            shows_tool_tag: &lane.calls.shows_tool_tag,
        };
        let block = match dialect::read(rest, &setting)? {
            Ok(block) if self.overruns_thought(&block, rest) => return Ok(self.waste(block.length)),
            Ok(block) => block,
            Err(wasted) => {
                let list = self.cursor().with_tools(&self.context.request.tools).after("[ $D");
                if wasted > 0 && list.ok().flatten().is_some_and(|name| name.rest().starts_with('(')) {
                    self.leave_call_as_text();
                }
                return Ok(self.waste(wasted));
            }
        };
        if self.enter_open_fence() {
            return Ok(false);
        }
        let is_hopeless =
            stop_at_name && block.strength == Strength::Any && block.fault.is_some_and(|fault| fault != CUT);
        let at = self.lane.at..self.lane.at + block.length;
        self.keep(Found { block, at, after });
        if is_hopeless {
            // The block may not have been read to its end, so what follows may be its inside.
            self.refuse_blocks(PARTIAL);
            self.lane.calls.stop();
        }
        Ok(true)
    }

    fn keep(&mut self, found: Found) {
        let is_judged = found.block.fault.is_none() && !self.lane.is_thought();
        let refusal = is_judged.then(|| self.lane.calls.refusal.or_else(|| self.is_example().then_some(EXAMPLE)));
        let lane = &mut *self.lane;
        (lane.at, lane.markdown) = (found.at.end, Markdown::PROSE);
        lane.calls.words_from = lane.base + lane.at;
        lane.is_fresh = lane.thinking.is_framed() && !lane.is_thought();
        lane.thinking.saw_words();
        match lane.calls.enclosure {
            None => lane.calls.blocks.push(found),
            Some("tool_response") if found.block.strength == Strength::Any => {
                return refuse(ECHO, &found, self.text, lane.base, self.context);
            }
            Some(_) => return,
        }
        if let Some(reason) = refusal.flatten() {
            self.refuse_blocks(reason);
            self.lane.calls.refusal = Some(reason);
        }
    }

    /// Whether the words before the block that starts here, or else the prefill, announce an
    /// example.
    fn is_example(&self) -> bool {
        let lane = &*self.lane;
        let before = lane.recent.before(&self.text[..lane.at], lane.base + lane.at - lane.calls.words_from);
        let continues_request = lane.calls.words_from == 0 && before.trim().is_empty();
        match continues_request.then(|| self.context.request.history.newest_first().next()).flatten() {
            Some((Role::Assistant, Part::Text(prefill))) => {
                introduces_example(&lane.recent.before(&prefill.decode(), usize::MAX))
            }
            _ => introduces_example(&before),
        }
    }

    /// Enters the fence that the model's last answer left open, if there is one. The history is
    /// read only at the content's first block or fence, since nothing before those depends on it.
    pub fn enter_open_fence(&mut self) -> bool {
        let lane = &mut *self.lane;
        if !lane.calls.are_sought || lane.is_thought() || std::mem::replace(&mut lane.calls.has_read_last_answer, true)
        {
            return false;
        }
        self.context.request.history.last_answer().is_some_and(|answer| lane.markdown.continue_fence(&answer))
    }

    /// Whether `block` is a draft that the model abandoned, and that would swallow the end of its thought.
    fn overruns_thought(&self, block: &Block, rest: &str) -> bool {
        let is_unreadable = block.fault.is_some_and(|fault| [CUT, BROKEN, AMBIGUOUS].contains(&fault));
        self.lane.thinking.thought.filter(|_| is_unreadable).is_some_and(|thought| {
            let inside = Cursor::new(&rest[..block.length], true);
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

    /// Leaves the waiting blocks as text, and all later ones too, since calls may depend on each
    /// other. The record has the blocks' own faults, or else `reason`.
    pub fn refuse_blocks(&mut self, reason: Rule) {
        self.lane.release_draft(self.context, self.out);
        let blocks = self.lane.calls.take();
        let mut refusals: Vec<_> = blocks.iter().filter_map(|found| Some((found.block.fault?, found))).collect();
        if refusals.is_empty() {
            refusals.extend(blocks.last().map(|last| (reason, last)));
        }
        refusals.into_iter().for_each(|(reason, found)| refuse(reason, found, self.text, self.lane.base, self.context));
        self.lane.calls.refusal.get_or_insert(PARTIAL);
        self.lane.has_text |= !self.lane.is_thought();
    }

    /// Text that is shaped like a call stays text, so no call beside it may run.
    fn leave_call_as_text(&mut self) {
        if !self.lane.is_thought() && self.lane.calls.enclosure.is_none() {
            self.refuse_blocks(PARTIAL);
        }
    }

    /// Looks back from a `{` that stays text for the start of a call: `"name": "bash", "arguments":
    /// `. A fence that has more before that, such as a `<tool_call>`, holds an example.
    pub fn note_arguments(&mut self, within: Within) {
        let (recent, text) = (&self.lane.recent, &self.text[..self.lane.at]);
        if !recent.backwards(text).filter(|&byte| byte != b' ').take(2).eq(*b":\"") {
            return;
        }
        let before = recent.before(text, usize::MAX);
        let Some((outside, object)) = before.rsplit_once('{') else { return };
        let sees =
            |pattern| Cursor::new(object, true).after(pattern).ok().flatten().is_some_and(|end| end.rest().is_empty());
        let is_call = sees(" \"(name;tool_name)\" : \"$W\" , \"(arguments;parameters;args;input)\" : ")
            || sees(" \"arguments\" : ");
        let opens_fence = || {
            let outside = outside.trim_end().trim_end_matches('[').trim_end();
            outside.trim_end_matches("json").ends_with("```")
        };
        if is_call && (matches!(within, Within::Prose) || (matches!(within, Within::Fence(_)) && opens_fence())) {
            self.leave_call_as_text();
        }
    }

    /// Follows the tags of [`ENCLOSURES`], and notes the closer of a call that has stayed text.
    pub fn call_tag(&mut self, within: Within) -> Result<(), More> {
        let (mut cursor, calls) = (self.cursor(), &mut self.lane.calls);
        if let Some(name) = calls.enclosure {
            cursor.name = name;
            calls.enclosure = (!cursor.sees("</$=>")?).then_some(name);
        } else if calls.are_sought && within != Within::SetOff {
            for name in ENCLOSURES {
                cursor.name = name;
                // In a sentence, a bare tag opens nothing unless a body follows.
                let opener = if within == Within::LineStart { "<$=>" } else { "<$=>($L;<;{;[)" };
                if cursor.sees(opener)? || cursor.sees("<$= (class;id;lang;style)=")? {
                    calls.enclosure = Some(name);
                }
            }
            let ends_body = within == Within::LineStart || self.lane.last == '}';
            if ends_body && !calls.is_in_run() && cursor.sees(CALL_CLOSER)? {
                self.leave_call_as_text();
            }
        }
        Ok(())
    }
}
