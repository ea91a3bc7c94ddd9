//! Finds the markers around a thought, and the wrapper of the answer after it.
//!
//! An opener counts only at the start of the content, or straight after another think block. A
//! block is followed even where it may not be moved, since a call inside it is still only a draft.

use std::sync::LazyLock;

use memchr::memmem;

use super::markdown::Within;
use super::position::Position;
use super::{LATE_CLOSER, think_mentions};
use crate::dialect::{
    Cursor, LEFTOVER_CLOSER, More, NO_OPENER, PrefixFilter, THINKS, ThinkDialect,
};
use crate::mend::answer::Context;
use crate::quirks::{self, Quirk};
use crate::record::{Evidence, Repair, Rule, Span};

/// The markers that count at the start of the text.
static OPENERS: LazyLock<PrefixFilter> = LazyLock::new(|| {
    PrefixFilter::new(
        THINKS
            .iter()
            .map(|row| [row.open, row.answer_open])
            .chain([[LEFTOVER_CLOSER.close, &[]]]),
    )
});

/// How far the end of the backticks or the fence around a closer is sought.
const SPAN_REACH: usize = 256;
const FENCE_REACH: usize = 4096;

type Row = &'static ThinkDialect;

/// The marker at a position, if there is one, and where it ends.
type Finding = Result<Option<(Marker, usize)>, More>;

/// What a marker means for the text around it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Marker {
    /// `analysis` glued to a word. It is ordinary text unless its closer comes.
    PossibleOpener,
    /// `<think>`
    Opener(Thought),
    /// The `</think>` of the open thought.
    Closer,
    /// A closer which shows that the content from this offset on was a thought.
    UnopenedCloser { thought_start: usize },
    /// `<answer>` after a thought. It is removed.
    AnswerOpener,
    /// `</answer>`, or a `</think>` that starts the content. It is removed.
    Surplus,
}

/// An open think block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thought {
    row: Row,
    /// Its text goes to the reasoning, without its markers. Otherwise both stay in the content.
    pub moves: bool,
}

#[derive(Debug, Default)]
pub(super) struct ThinkFinder {
    thought: Option<Thought>,
    /// The row of a [`Marker::PossibleOpener`] that started the content.
    unconfirmed: Option<Row>,
    /// The row of the last marker that was removed. Its wrapper around the answer is removed too.
    wrapper: Option<Row>,
    is_in_wrapper: bool,
    /// A thought has stayed in the content, so the wrapper of the answer stays too.
    keeps_markers: bool,
    /// A closer with no opener may still come.
    expects_lone_closer: bool,
    /// All content is held for that closer.
    awaits_lone_closer: bool,
    /// The server split off no reasoning before the content.
    is_unsplit: bool,
    /// The rows whose tag was sought in the conversation, and whether it is there.
    mentions: Vec<(Rule, bool)>,
    /// Blank lines go with the marker before them.
    trims: bool,
    has_reasoned: bool,
    /// Closers before this offset of the channel stand in a fence.
    quoted_until: usize,
}

impl ThinkFinder {
    /// Decides, at the content's `first` character, whether to wait for a closer with no opener.
    pub fn begin_answer(
        &mut self,
        first: char,
        is_unstreamed: bool,
        has_reasoned: bool,
        context: &Context<'_>,
    ) {
        let format = context.request.format.as_ref();
        // JSON content is held to its end, unless it starts as an object, which streams.
        let is_held_anyway = is_unstreamed || (format.is_some() && first != '{');
        let is_enforced = format.is_some_and(|format| format.strict);
        self.has_reasoned = has_reasoned;
        self.expects_lone_closer = true;
        self.is_unsplit = !has_reasoned;
        self.awaits_lone_closer = may_move(&NO_OPENER, context)
            && (is_held_anyway || (!is_enforced && self.starts_in_thought(context)));
    }

    /// Whether the model's template wrote the opener of a thought that is still in the content.
    fn starts_in_thought(&self, context: &Context<'_>) -> bool {
        self.is_unsplit && quirks::has(&context.request.model, Quirk::StartsInThought)
    }

    /// The dialect of the open think block.
    pub fn open_row(&self) -> Option<Row> {
        self.thought.map(|thought| thought.row)
    }

    pub fn is_moving(&self) -> bool {
        self.thought.is_some_and(|thought| thought.moves)
    }

    /// Whether a thought was moved, so that a wrapper of the answer may follow.
    pub fn may_wrap_answer(&self) -> bool {
        self.wrapper.is_some()
    }

    /// Whether all content so far may yet turn out to be reasoning.
    pub fn holds_all(&self) -> bool {
        self.awaits_lone_closer || self.unconfirmed.is_some()
    }

    pub fn stop_holding(&mut self) {
        (self.awaits_lone_closer, self.unconfirmed) = (false, None);
    }

    /// The markers that can now stand in the middle of a line.
    pub fn awaited_closers(&self) -> impl Iterator<Item = &'static str> {
        let closers = [
            self.open_row().or(self.unconfirmed).map(|row| row.close),
            self.wrapper.map(|row| row.answer_close),
        ];
        closers.into_iter().flatten().flatten().copied()
    }

    /// Whether the white space `next` goes with a marker. The indent of the answer's first line
    /// stays.
    pub fn trims(&self, next: char) -> bool {
        self.trims && (next == '\n' || self.thought.is_some())
    }

    pub fn note_words(&mut self) {
        self.trims = false;
        self.has_reasoned |= self.thought.is_some();
    }

    /// The scanner has passed a marker, which ends any open thought.
    pub fn note_marker(&mut self, trims: bool) {
        (self.thought, self.expects_lone_closer, self.trims) = (None, false, trims);
        self.stop_holding();
    }

    pub fn begin_thought(&mut self, thought: Thought) {
        self.thought = Some(thought);
        // A second thought keeps its leading white space, which parts it from the first.
        self.trims = thought.moves && !self.has_reasoned;
    }

    /// Finds the marker that stands `here`, and logs it if it is to be removed. `at_start` says
    /// that only white space has come since the content's start, or since the last marker.
    pub fn marker(
        &mut self,
        here: &Position<'_>,
        at_start: bool,
        context: &mut Context<'_>,
    ) -> Finding {
        if let Some(row) = self.open_row().or(self.unconfirmed) {
            return self.closer(row, here, context);
        }
        if at_start && OPENERS.admits(here.cursor.rest()) {
            if let found @ Some(_) = self.opener(here, context)? {
                return Ok(found);
            }
            if let found @ Some(_) = self.answer_opener(here, context)? {
                return Ok(found);
            }
        }
        self.answer_closer(here, at_start, context)
    }

    fn opener(&mut self, here: &Position<'_>, context: &mut Context<'_>) -> Finding {
        if here.has_blocks {
            return Ok(None);
        }
        for row in THINKS {
            match here.cursor.after_any(row.open) {
                Ok(None) => {}
                _ if !row.fits(&context.request.model) => {}
                // "`<think>` is how…". A block after another may go on in the middle of a sentence.
                Ok(Some(after))
                    if !row.needs_closer
                        && self.wrapper.is_none()
                        && think_mentions::is_subject(after, here.end)? =>
                {
                    return Ok(None);
                }
                after => {
                    return Ok(after?.and_then(|after| {
                        Some((self.open(row, here, after.at, context)?, after.at))
                    }));
                }
            }
        }
        // `</think>⏎Done.`: the server split the reasoning off, and left its closer.
        if here.has_words || !context.settings.allows(LEFTOVER_CLOSER.rule) {
            return Ok(None);
        }
        let Some(after) = here.cursor.after_any(LEFTOVER_CLOSER.close)? else {
            return Ok(None);
        };
        if think_mentions::is_subject(after, here.end)?
            || self.is_mentioned(&LEFTOVER_CLOSER, here, after.at, context)
        {
            return Ok(None);
        }
        log_removal(&LEFTOVER_CLOSER, here, after.at, context);
        Ok(Some((Marker::Surplus, after.at)))
    }

    /// What the opener of `row` that ends at `end` means.
    fn open(
        &mut self,
        row: Row,
        here: &Position<'_>,
        end: usize,
        context: &mut Context<'_>,
    ) -> Option<Marker> {
        let moves = may_move(row, context)
            && (row.needs_closer || !self.is_mentioned(row, here, end, context));
        if row.needs_closer && self.wrapper.is_none_or(|wrapper| wrapper.rule != row.rule) {
            self.unconfirmed = (moves && !here.has_words).then_some(row);
            return self.unconfirmed.map(|_| Marker::PossibleOpener);
        }
        if moves {
            log_removal(row, here, end, context);
            self.expect_wrapper(row);
        }
        self.keeps_markers |= !moves;
        Some(Marker::Opener(Thought { row, moves }))
    }

    /// Whether the conversation has the marker of `row` that ends at `end`.
    fn is_mentioned(
        &mut self,
        row: Row,
        here: &Position<'_>,
        end: usize,
        context: &Context<'_>,
    ) -> bool {
        if let Some(&(_, is_mentioned)) = self.mentions.iter().find(|(rule, _)| *rule == row.rule) {
            return is_mentioned;
        }
        let is_mentioned = think_mentions::is_in_conversation(
            &here.cursor.text[here.cursor.at..end],
            &context.request.history,
        );
        self.mentions.push((row.rule, is_mentioned));
        is_mentioned
    }

    fn expect_wrapper(&mut self, row: Row) {
        (self.wrapper, self.is_in_wrapper) = (Some(row), row.answer_open.is_empty());
    }

    /// Finds `row`'s closer, unless it is being quoted.
    fn closer(&mut self, row: Row, here: &Position<'_>, context: &mut Context<'_>) -> Finding {
        let Some(after) = here.cursor.after_any(row.close)? else {
            return Ok(None);
        };
        let is_quoted = match here.within {
            // A closer that only looks ahead, to `<|channel|>final`, is never quoted.
            _ if after.at == here.cursor.at => false,
            // "It ends with `</think>`."
            Within::Span => span_closes(after)?,
            Within::Fence(mark) => self.fence_closes(mark, here, after)?,
            _ => false,
        };
        if is_quoted {
            return Ok(None);
        }
        let marker = if self.unconfirmed.is_some() {
            self.confirm(row, here, context)
        } else {
            Marker::Closer
        };
        if self.is_moving() {
            log_removal(row, here, after.at, context);
        }
        Ok(Some((marker, after.at)))
    }

    /// A closer stands `here`, so all that is held is a thought of `row`.
    fn confirm(&mut self, row: Row, here: &Position<'_>, context: &mut Context<'_>) -> Marker {
        let cursor = here.cursor.moved(here.sent).after_space();
        let opener = cursor.after_any(row.open).ok().flatten();
        opener.inspect(|after| log_removal(row, &Position { cursor, ..*here }, after.at, context));
        self.expect_wrapper(row);
        (self.thought, self.has_reasoned) = (Some(Thought { row, moves: true }), true);
        Marker::UnopenedCloser {
            thought_start: opener.map_or(here.sent, |after| after.at),
        }
    }

    /// Whether the fence around a closer ends, and another closer follows. If not, the thought left
    /// its fence open.
    fn fence_closes(
        &mut self,
        mark: char,
        here: &Position<'_>,
        after: Cursor<'_>,
    ) -> Result<bool, More> {
        if here.base + after.at <= self.quoted_until {
            return Ok(true);
        }
        let fence = if mark == '`' { b"```" } else { b"~~~" };
        let Some(at) = find_within(after, FENCE_REACH, |text| memmem::find(text, fence))? else {
            return Ok(false);
        };
        let end = after.moved(after.text.len() - after.text[at..].trim_start_matches(mark).len());
        let closer = &after.text.as_bytes()[here.cursor.at..after.at];
        let closes = end.sees("($L;<)")?
            && find_within(end, usize::MAX, |text| memmem::find(text, closer))?.is_some();
        if closes {
            self.quoted_until = here.base + at;
        }
        Ok(closes)
    }

    fn answer_opener(&mut self, here: &Position<'_>, context: &mut Context<'_>) -> Finding {
        // A special token, such as `<|START_RESPONSE|>`, is a wrapper even where no thought came.
        let is_first = !here.has_words && !here.has_blocks && !self.keeps_markers;
        let special = THINKS
            .iter()
            .filter(|row| is_first && row.only_for.is_empty() && !row.needs_closer);
        for row in self.wrapper.into_iter().chain(special) {
            if let Some(after) = here.cursor.after_any(row.answer_open)?
                && context.settings.allows(row.rule)
                && (self.wrapper.is_some() || !self.is_mentioned(row, here, after.at, context))
            {
                log_removal(row, here, after.at, context);
                (self.wrapper, self.is_in_wrapper) = (Some(row), true);
                return Ok(Some((Marker::AnswerOpener, after.at)));
            }
        }
        Ok(None)
    }

    fn answer_closer(
        &self,
        here: &Position<'_>,
        at_start: bool,
        context: &mut Context<'_>,
    ) -> Finding {
        let Some(row) = self.wrapper.filter(|_| self.is_in_wrapper) else {
            return Ok(None);
        };
        let Some(after) = here.cursor.after_any(row.answer_close)? else {
            return Ok(None);
        };
        // A closer that only looks ahead would be found again and again at the same place.
        let is_spent = after.at == here.cursor.at && at_start;
        // In code, `</answer>` closes the wrapper only if it ends the turn.
        if is_spent || (!here.within.is_prose() && after.after_space().peek()?.is_some()) {
            return Ok(None);
        }
        log_removal(row, here, after.at, context);
        Ok(Some((Marker::Surplus, after.at)))
    }

    /// Finds a closer that has no opener, as in `Plan.⏎</think>⏎Done.` It must start or end its
    /// line.
    pub fn lone_closer(
        &mut self,
        here: &Position<'_>,
        follows_call: bool,
        context: &mut Context<'_>,
    ) -> Finding {
        if !self.expects_lone_closer || here.within == Within::SetOff {
            return Ok(None);
        }
        // An opener after the answer has begun shows that the next closer is its own.
        if here.cursor.sees("<(seed:;mm:;ernie:;ifm|;)think(:$W;)>")? {
            (self.expects_lone_closer, self.awaits_lone_closer) = (false, false);
        }
        let Some(after) = here.cursor.after_any(NO_OPENER.close)? else {
            return Ok(None);
        };
        let line_end = after.after("$L")?;
        if !(here.within == Within::LineStart
            || line_end.is_some()
            || after.after_space().peek()?.is_none())
        {
            return Ok(None);
        }
        if self.awaits_lone_closer
            && self.plainly_ends_thought(
                here.before(),
                follows_call || context.request.choice.requires_call(),
                after,
                context,
            )?
            && !self.is_mentioned(&NO_OPENER, here, after.at, context)
        {
            let marker = self.confirm(&NO_OPENER, here, context);
            log_removal(&NO_OPENER, here, after.at, context);
            // The model may be one that wraps its answer.
            let is_own = |row: &Row| {
                matches!(here.cursor.after_any(row.close), Ok(Some(_)))
                    && row.fits(&context.request.model)
            };
            if let Some(row) = THINKS
                .iter()
                .find(is_own)
                .filter(|row| context.settings.allows(row.rule))
            {
                self.expect_wrapper(row);
            }
            return Ok(Some((marker, after.at)));
        }
        if !self.awaits_lone_closer && may_move(&NO_OPENER, context) {
            let edits = vec![Span {
                at: here.offset(),
                removed: 0,
                inserted: 0,
            }];
            context.log.notes.push(Repair {
                edits,
                ..Repair::new(LATE_CLOSER)
            });
        }
        // The text stays content, but any call in it was a draft all the same.
        self.thought = Some(Thought {
            row: &NO_OPENER,
            moves: false,
        });
        Ok(Some((
            Marker::UnopenedCloser {
                thought_start: here.sent,
            },
            line_end.unwrap_or(after).at,
        )))
    }

    /// Whether the text `before` a lone closer is plainly reasoning: the model always starts with
    /// some, or the closer stands between a whole sentence and an answer. "The tag is `</think>`"
    /// is not.
    fn plainly_ends_thought(
        &self,
        before: &str,
        has_call: bool,
        after: Cursor<'_>,
        context: &Context<'_>,
    ) -> Result<bool, More> {
        let words = before.trim_end();
        let is_in_sentence = words.ends_with([':', '：'])
            || (before.ends_with(' ')
                && !before[words.len()..].contains('\n')
                && !words.ends_with(['.', '!', '?']));
        let has_answer = has_call || after.after_space().peek()?.is_some();
        Ok(!words.is_empty()
            && ((has_answer && !is_in_sentence) || self.starts_in_thought(context)))
    }
}

/// Whether the settings and the client let a thought of `row` move to the reasoning.
fn may_move(row: Row, context: &Context<'_>) -> bool {
    context.settings.allows(row.rule) && !context.request.refuses_reasoning
}

/// Logs the removal of the marker from `here` to `end`. A turn has one repair for each row.
fn log_removal(row: Row, here: &Position<'_>, end: usize, context: &mut Context<'_>) {
    let marker = &here.cursor.text[here.cursor.at..end];
    let span = Span {
        at: here.offset(),
        removed: marker.len(),
        inserted: 0,
    };
    let repairs = &mut context.log.repairs;
    match repairs
        .iter_mut()
        .find(|repair| repair.rule == row.rule.name)
    {
        Some(_) if marker.is_empty() => {}
        Some(repair) => repair.add_edit(span),
        None => {
            let evidence = Evidence {
                cause: format!("the content has the marker {marker}"),
                ..Evidence::default()
            };
            repairs.push(Repair {
                edits: vec![span],
                evidence,
                ..Repair::new(row.rule)
            });
        }
    }
}

/// Whether the next backtick on the line closes a span. One after a space opens another.
fn span_closes(after: Cursor<'_>) -> Result<bool, More> {
    let next = find_within(after, SPAN_REACH, |text| memchr::memchr2(b'`', b'\n', text))?;
    Ok(next.is_some_and(|at| {
        after.text[at..].starts_with('`')
            && (at <= after.at + 1 || !after.text[..at].ends_with(' '))
    }))
}

/// The offset of what `find` finds in the `reach` bytes after `cursor`.
fn find_within(
    cursor: Cursor<'_>,
    reach: usize,
    find: impl Fn(&[u8]) -> Option<usize>,
) -> Result<Option<usize>, More> {
    let rest = cursor.rest().as_bytes();
    match find(rest.get(..reach).unwrap_or(rest)) {
        None if rest.len() < reach && !cursor.ended => Err(More),
        found => Ok(found.map(|offset| cursor.at + offset)),
    }
}
