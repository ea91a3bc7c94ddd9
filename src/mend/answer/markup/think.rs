//! Moves thoughts out of the content, and drops the wrapper of the answer.
//!
//! A think block is followed even where it may not be moved, since a call inside it is still only a draft.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;

use super::lane::{Lane, Scan};
use super::markdown::{Markdown, Within};
use super::{LATE_CLOSER, mention};
use crate::basics::Channel;
use crate::dialect::{Cursor, LEFTOVER_CLOSER, More, NO_OPENER, Sieve, THINKS, ThinkDialect, first_bytes};
use crate::mend::answer::Context;
use crate::record::{Evidence, Repair, Rule, Span};

/// Models whose template writes `<think>`: all the parts that a name has, in lower case and without punctuation.
const THINK_FIRST: &[&[&str]] = &[&["deepseekr1"], &["qwq"], &["qwen3", "thinking"], &["minimaxm2"], &["step35"]];

/// An opener after the answer has begun, which shows that the next closer is its own.
pub(super) const LATE_OPENER: &[&str] = &["<(seed:;mm:;ernie:;ifm|;)think(:$W;)>"];

/// The markers that count where the text is fresh.
static OPENERS: LazyLock<Sieve> = LazyLock::new(|| {
    Sieve::new(THINKS.iter().map(|row| [row.open, row.answer_open]).chain([[LEFTOVER_CLOSER.close, &[]]]))
});

/// How far the end of the backticks or the fence around a closer is sought.
const SPAN_REACH: usize = 256;
const FENCE_REACH: usize = 4096;

/// Where a lane stands among think markers.
#[derive(Debug, Default)]
pub(super) struct Thinking {
    pub thought: Option<Thought>,
    /// A row whose opener started the content, and is ordinary text unless its closer comes.
    suspect: Option<&'static ThinkDialect>,
    /// The row of a repair that was made, whose answer wrapper is dropped.
    frame: Option<&'static ThinkDialect>,
    is_wrapped: bool,
    /// A thought has stayed in the content, so the wrapper of the answer stays too.
    keeps_markers: bool,
    /// A closer with no opener may still come.
    expects_stray: bool,
    /// All content is held for that closer.
    awaits_stray: bool,
    /// The model's template writes the opener, and the server has split off no reasoning.
    starts_in_thought: bool,
    /// The rows whose tag was sought in the conversation, and whether it is there.
    mentions: Vec<(Rule, bool)>,
    /// Blank lines go with the marker before them.
    trims: bool,
    has_reasoned: bool,
    /// Closers before this offset of the channel stand in a fence.
    quoted_until: usize,
}

/// An open think block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thought {
    pub row: &'static ThinkDialect,
    moves: bool,
}

impl Thinking {
    pub fn is_moving(&self) -> bool {
        self.thought.is_some_and(|thought| thought.moves)
    }

    pub fn is_framed(&self) -> bool {
        self.frame.is_some()
    }

    /// Whether all content so far may yet turn out to be reasoning.
    pub fn holds_all(&self) -> bool {
        self.awaits_stray || self.suspect.is_some()
    }

    pub fn stop_holding(&mut self) {
        (self.awaits_stray, self.suspect) = (false, None);
    }

    pub fn saw_words(&mut self) {
        self.trims = false;
        self.has_reasoned |= self.thought.is_some();
    }
}

impl Lane {
    /// Decides, at the content's `first` character, whether to wait for a closer that has no opener.
    pub fn begin_answer(&mut self, first: char, whole: bool, has_reasoned: bool, context: &Context<'_>) {
        let format = context.request.format.as_ref();
        let is_held_anyway = whole || format.is_some_and(|format| !(format.strict && first == '{'));
        self.thinking.has_reasoned = has_reasoned;
        self.thinking.expects_stray = true;
        self.thinking.starts_in_thought = !has_reasoned && thinks_first(&context.request.model);
        self.thinking.awaits_stray = context.settings.allows(NO_OPENER.rule)
            && !context.request.refuses_reasoning
            && (is_held_anyway || (format.is_none() && self.thinking.starts_in_thought));
    }

    fn stop_at(&mut self, patterns: &[&str]) {
        first_bytes(patterns).for_each(|byte| self.stops.add(byte));
    }
}

fn thinks_first(model: &str) -> bool {
    let mut name = model.to_ascii_lowercase();
    name.retain(|character| character.is_ascii_alphanumeric());
    THINK_FIRST.iter().any(|parts| parts.iter().all(|part| name.contains(part)))
}

impl<'a> Scan<'a, '_> {
    /// Deals with a think marker, if one stands here.
    #[inline]
    pub fn think_marker(&mut self, within: Within) -> Result<bool, More> {
        let thinking = &self.lane.thinking;
        if let Some(row) = thinking.thought.map(|thought| thought.row).or(thinking.suspect) {
            let Some(end) = self.closer(row, within)? else { return Ok(false) };
            if let Some(row) = self.lane.thinking.suspect {
                self.confirm(row);
            }
            self.close(end);
            return Ok(true);
        }
        let is_opening =
            self.lane.is_fresh && self.lane.channel == Channel::Content && OPENERS.admits(self.cursor().rest());
        Ok((is_opening && (self.opener()? || self.answer_opener()?)) || self.answer_closer(within)?)
    }

    fn opener(&mut self) -> Result<bool, More> {
        if !self.lane.calls.blocks.is_empty() {
            return Ok(false);
        }
        let cursor = self.cursor();
        for row in THINKS {
            match cursor.after_any(row.open) {
                Ok(None) => {}
                _ if !row.fits(&self.context.request.model) => {}
                Ok(Some(after)) if !row.needs_closer && mention::is_subject(after)? => return Ok(false),
                after => return Ok(after?.is_some_and(|after| self.open(row, after.at))),
            }
        }
        if self.lane.has_text || !self.context.settings.allows(LEFTOVER_CLOSER.rule) {
            return Ok(false);
        }
        let Some(after) = cursor.after_any(LEFTOVER_CLOSER.close)? else { return Ok(false) };
        if mention::is_subject(after)? || self.is_mentioned(&LEFTOVER_CLOSER, after.at) {
            return Ok(false);
        }
        self.drop_marker(LEFTOVER_CLOSER.rule, after.at);
        Ok(true)
    }

    /// Starts a thought after the opener that ends at `end`, if that is certain.
    fn open(&mut self, row: &'static ThinkDialect, end: usize) -> bool {
        let is_new = self.lane.thinking.frame.is_none_or(|frame| frame.rule != row.rule);
        let is_allowed = self.context.settings.allows(row.rule) && !self.context.request.refuses_reasoning;
        let moves = is_allowed && (row.needs_closer || !self.is_mentioned(row, end));
        if row.needs_closer && is_new {
            if moves && !self.lane.has_text {
                self.lane.thinking.suspect = Some(row);
                self.lane.stop_at(row.close);
            }
            return false;
        }
        if moves {
            self.drop_marker(row.rule, end);
            self.frame(row);
        } else {
            self.pass_marker(end);
            self.lane.thinking.keeps_markers = true;
        }
        self.lane.release_draft(self.context, self.out);
        self.lane.stop_at(row.close);
        let thinking = &mut self.lane.thinking;
        thinking.thought = Some(Thought { row, moves });
        thinking.trims = moves && !thinking.has_reasoned;
        true
    }

    /// Whether the conversation has the marker of `row` that ends at `end`.
    fn is_mentioned(&mut self, row: &ThinkDialect, end: usize) -> bool {
        let mentions = &mut self.lane.thinking.mentions;
        let known = mentions.iter().find(|(rule, _)| *rule == row.rule).map(|&(_, is_mentioned)| is_mentioned);
        known.unwrap_or_else(|| {
            let is_mentioned =
                mention::is_in_conversation(&self.text[self.lane.at..end], &self.context.request.history);
            mentions.push((row.rule, is_mentioned));
            is_mentioned
        })
    }

    fn frame(&mut self, row: &'static ThinkDialect) {
        self.lane.stop_at(row.answer_close);
        self.lane.thinking.frame = Some(row);
        self.lane.thinking.is_wrapped = row.answer_open.is_empty();
    }

    /// A closer has come, so all that is held is a thought of `row`.
    fn confirm(&mut self, row: &'static ThinkDialect) {
        let start = self.cursor().moved(self.lane.sent).spaced();
        if let Ok(Some(after)) = start.after_any(row.open) {
            self.log(row.rule, start.at..after.at);
            self.lane.sent = after.at;
        }
        self.frame(row);
        self.lane.thinking.thought = Some(Thought { row, moves: true });
        self.lane.thinking.has_reasoned = true;
        self.lane.has_text = false;
    }

    /// Ends the thought with the closer that ends at `end`.
    fn close(&mut self, end: usize) {
        let Some(Thought { row, moves }) = self.lane.thinking.thought else { return };
        if moves {
            self.log(row.rule, self.lane.at..end);
        }
        self.keep_draft(if moves { self.lane.at } else { end });
        self.lane.sent = self.lane.sent.max(end);
        self.lane.thinking.thought = None;
        self.lane.calls.end_thought(self.lane.base + end);
        self.pass_marker(end);
        self.lane.thinking.trims = moves;
    }

    /// Releases the thought up to `end`, but for the calls that end it.
    pub fn keep_draft(&mut self, end: usize) {
        let drafts = self.lane.calls.take_before_run();
        self.note_drafts(&drafts);
        if let Some(draft) = self.take_held(end) {
            self.lane.release_draft(self.context, self.out);
            self.lane.draft = Some(draft);
        }
        if self.lane.has_text {
            self.lane.release_draft(self.context, self.out);
        }
    }

    /// The end of `row`'s closer, if it stands here and is not being quoted.
    fn closer(&mut self, row: &ThinkDialect, within: Within) -> Result<Option<usize>, More> {
        let Some(after) = self.cursor().after_any(row.close)? else { return Ok(None) };
        let is_quoted = match within {
            _ if after.at == self.lane.at => false,
            Within::Span => span_closes(after)?,
            Within::Fence(mark) => self.fence_closes(mark, after)?,
            _ => false,
        };
        Ok((!is_quoted).then_some(after.at))
    }

    /// Whether the fence around a closer ends, and another closer follows. If not, the thought left its fence open.
    fn fence_closes(&mut self, mark: char, after: Cursor<'a>) -> Result<bool, More> {
        if self.lane.base + after.at <= self.lane.thinking.quoted_until {
            return Ok(true);
        }
        let fence = if mark == '`' { "```" } else { "~~~" };
        let Some(at) = find_within(after, FENCE_REACH, |text| memmem::find(text, fence.as_bytes()))? else {
            return Ok(false);
        };
        let end = after.moved(self.text.len() - self.text[at..].trim_start_matches(mark).len());
        let closer = &self.text.as_bytes()[self.lane.at..after.at];
        let closes = end.sees("($L;<)")? && find_within(end, usize::MAX, |text| memmem::find(text, closer))?.is_some();
        if closes {
            self.lane.thinking.quoted_until = self.lane.base + at;
        }
        Ok(closes)
    }

    fn answer_opener(&mut self) -> Result<bool, More> {
        // A special token shows a wrapper even where no thought came first.
        let is_first = !self.lane.has_text && self.lane.calls.blocks.is_empty() && !self.lane.thinking.keeps_markers;
        let unframed = THINKS.iter().filter(|row| is_first && row.only_for.is_empty() && !row.needs_closer);
        for row in self.lane.thinking.frame.into_iter().chain(unframed) {
            if let Some(after) = self.cursor().after_any(row.answer_open)?
                && self.context.settings.allows(row.rule)
                && (self.lane.thinking.frame.is_some() || !self.is_mentioned(row, after.at))
            {
                self.drop_marker(row.rule, after.at);
                self.frame(row);
                (self.lane.thinking.is_wrapped, self.lane.is_fresh) = (true, !self.lane.has_text);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn answer_closer(&mut self, within: Within) -> Result<bool, More> {
        let Some(row) = self.lane.thinking.frame.filter(|_| self.lane.thinking.is_wrapped) else { return Ok(false) };
        let Some(after) = self.cursor().after_any(row.answer_close)? else { return Ok(false) };
        let is_code = !matches!(within, Within::LineStart | Within::Prose);
        // A closer that only looks ahead has done its work once the lane is fresh.
        if (after.at == self.lane.at && self.lane.is_fresh) || (is_code && after.spaced().peek()?.is_some()) {
            return Ok(false);
        }
        self.drop_marker(row.rule, after.at);
        Ok(true)
    }

    /// Deals with a closer that has no opener, if one starts or ends its line here.
    pub fn stray_closer(&mut self, within: Within) -> Result<bool, More> {
        let cursor = self.cursor();
        if !self.lane.thinking.expects_stray || within == Within::SetOff {
            return Ok(false);
        }
        if cursor.after_any(LATE_OPENER)?.is_some() {
            (self.lane.thinking.expects_stray, self.lane.thinking.awaits_stray) = (false, false);
        }
        let Some(after) = cursor.after_any(NO_OPENER.close)? else { return Ok(false) };
        let line_end = after.after("$L")?;
        if !(within == Within::LineStart || line_end.is_some() || after.spaced().peek()?.is_none()) {
            return Ok(false);
        }
        let was_held = self.lane.thinking.awaits_stray;
        if was_held && self.plainly_ends_thought(after)? && !self.is_mentioned(&NO_OPENER, after.at) {
            self.confirm(&NO_OPENER);
            // The model may be one that wraps its answer.
            let (model, settings) = (&self.context.request.model, self.context.settings);
            let is_own = |row: &&ThinkDialect| matches!(cursor.after_any(row.close), Ok(Some(_))) && row.fits(model);
            if let Some(row) = THINKS.iter().find(is_own).filter(|row| settings.allows(row.rule)) {
                self.frame(row);
            }
            self.close(after.at);
        } else {
            // The text stays content, but any call in it was a draft all the same.
            if !was_held && self.context.settings.allows(NO_OPENER.rule) && !self.context.request.refuses_reasoning {
                let edits = vec![Span { at: self.lane.base + cursor.at, removed: 0, inserted: 0 }];
                self.context.log.notes.push(Repair { edits, ..Repair::new(LATE_CLOSER) });
            }
            self.lane.thinking.thought = Some(Thought { row: &NO_OPENER, moves: false });
            self.lane.has_text = false;
            self.close(line_end.unwrap_or(after).at);
            self.lane.is_fresh = false;
        }
        Ok(true)
    }

    /// Whether the held text before a lone closer is plainly reasoning: the model always starts
    /// with some, or the closer stands between a whole sentence and an answer. "The tag is
    /// `</think>`" is not.
    fn plainly_ends_thought(&self, after: Cursor<'_>) -> Result<bool, More> {
        let before = &self.text[..self.lane.at];
        let words = before.trim_end();
        let is_in_sentence = words.ends_with([':', '：'])
            || (before.ends_with(' ') && !before[words.len()..].contains('\n') && !words.ends_with(['.', '!', '?']));
        let has_answer = self.lane.calls.is_in_run() || after.spaced().peek()?.is_some();
        Ok(!words.is_empty() && (self.lane.thinking.starts_in_thought || (has_answer && !is_in_sentence)))
    }

    /// Drops the white space `next` if it goes with a marker. The indent of the answer's first line stays.
    #[inline]
    pub fn trim(&mut self, next: char) {
        if self.lane.thinking.trims && (next == '\n' || self.lane.thinking.thought.is_some()) {
            self.lane.sent = self.lane.at + next.len_utf8();
        }
    }

    /// Removes the marker that ends at `end`.
    fn drop_marker(&mut self, rule: Rule, end: usize) {
        self.log(rule, self.lane.at..end);
        let is_first = !self.lane.has_text && self.lane.calls.blocks.is_empty();
        if self.lane.calls.blocks.is_empty() {
            if !is_first {
                self.send(self.lane.at);
            }
            self.lane.sent = end;
        } else if end > self.lane.at {
            self.lane.drops.push(self.lane.at..end);
        }
        self.pass_marker(end);
        self.lane.thinking.trims = is_first;
    }

    /// Steps over a marker, after which the text starts anew.
    fn pass_marker(&mut self, end: usize) {
        let lane = &mut *self.lane;
        (lane.at, lane.markdown, lane.is_fresh) = (end, Markdown::default(), true);
        lane.thinking.expects_stray = false;
        lane.thinking.stop_holding();
    }

    /// Logs the removal of `marker`. A turn has one repair for each row.
    fn log(&mut self, rule: Rule, marker: Range<usize>) {
        let span = Span { at: self.lane.base + marker.start, removed: marker.len(), inserted: 0 };
        let repairs = &mut self.context.log.repairs;
        match repairs.iter_mut().find(|repair| repair.rule == rule.name) {
            Some(_) if marker.is_empty() => {}
            Some(repair) => repair.add_edit(span),
            None => {
                let cause = format!("the content has the marker {}", &self.text[marker]);
                let evidence = Evidence { cause, ..Evidence::default() };
                repairs.push(Repair { edits: vec![span], evidence, ..Repair::new(rule) });
            }
        }
    }
}

/// Whether the next backtick on the line closes a span. One after a space opens another.
fn span_closes(after: Cursor<'_>) -> Result<bool, More> {
    let next = find_within(after, SPAN_REACH, |text| memchr::memchr2(b'`', b'\n', text))?;
    Ok(next.is_some_and(|at| {
        after.text[at..].starts_with('`') && (at <= after.at + 1 || !after.text[..at].ends_with(' '))
    }))
}

/// The offset of what `find` finds in the `reach` bytes after `cursor`.
fn find_within(cursor: Cursor<'_>, reach: usize, find: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<usize>, More> {
    let rest = cursor.rest().as_bytes();
    match find(rest.get(..reach).unwrap_or(rest)) {
        None if rest.len() < reach && !cursor.ended => Err(More),
        found => Ok(found.map(|offset| cursor.at + offset)),
    }
}
