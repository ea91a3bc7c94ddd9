//! Steps through the text, and asks the finders what stands at each byte where markup can start.

use super::{Pass, Scanner};
use crate::basics::Channel;
use crate::dialect::{Cursor, More};
use crate::mend::answer::markup::invented::{InventedResult, ends_a_thought};
use crate::mend::answer::markup::markdown::{Markdown, Within};
use crate::mend::answer::markup::position::Position;
use crate::mend::answer::markup::{INVENTED_RESULT, WORDS_FOLLOW};

/// What stands at a position.
enum Step {
    Text,
    /// A marker or a block, which has been dealt with.
    Markup,
    /// Perhaps a tag such as `<pre>`, which changes no text. Nothing need be held for it.
    Unsure,
}

impl Scanner {
    /// Scans as far as the text decides, and releases what no block or think marker may claim.
    pub(super) fn walk(&mut self, pass: &mut Pass<'_, '_>) {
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
    pub(super) fn may_skip(&self) -> bool {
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
    pub(super) fn note_answer(&mut self, pass: &mut Pass<'_, '_>) {
        if !self.in_thought() {
            self.has_words = true;
            self.release_draft(pass);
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
        self.release_draft(pass);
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
}
