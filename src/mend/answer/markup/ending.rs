//! What follows a run of blocks: closers, words, or a result that the model invented.

use memchr::memmem;

use super::calls::Found;
use super::lane::{Lane, Scan};
use super::markdown::{Markdown, Within};
use super::verdict::{Held, refuse};
use super::{DRAFT, INVENTED_RESULT, PARTIAL, WORDS_FOLLOW};
use crate::basics::{Channel, Completion};
use crate::dialect::{self, AMBIGUOUS, More, Strength};
use crate::mend::answer::Context;
use crate::record::{Evidence, Repair, Span};
use crate::turn::{Call, Events};

/// A model says little between two calls. After more bytes than this the first was an example, and
/// the text flows on.
const MOST_BETWEEN: usize = 400;

/// The end of a turn whose model went on to write its own tool result.
#[derive(Debug)]
pub(super) struct Invented {
    /// The calls before the result, until they are delivered.
    pub calls: Option<Held>,
    /// The content that is discarded.
    span: Span,
    /// The first `max_held` bytes of all that is discarded.
    text: String,
}

impl Lane {
    /// Takes `text`, which follows an invented result.
    pub fn discard(&mut self, channel: Channel, text: &str, context: &Context<'_>) {
        let Some(invented) = &mut self.invented else { return };
        invented.span.removed += if channel == Channel::Content { text.len() } else { 0 };
        let room = context.settings.max_held.saturating_sub(invented.text.len());
        invented.text.push_str(&text[..text.floor_char_boundary(room)]);
    }

    /// Delivers the calls before an invented result, and logs what was discarded.
    pub fn end_at_result(
        &mut self,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<super::LeakedText> {
        let invented = self.invented.as_mut()?;
        let mut leaked = invented.calls.take()?.judge(Completion::Proven, calls, context, out);
        leaked.iter_mut().for_each(|leaked| leaked.as_it_came.push_str(&invented.text));
        let cause = "the content has a tool's result that no tool gave".into();
        let evidence = Evidence { cause, before: std::mem::take(&mut invented.text).into(), after: Vec::new() };
        context.log.repairs.push(Repair { edits: vec![invented.span], evidence, ..Repair::new(INVENTED_RESULT) });
        leaked
    }
}

impl Scan<'_, '_> {
    /// Ends the turn here, if a tool's result starts after calls to which nothing objects.
    pub fn invented_result(&mut self) -> Result<bool, More> {
        let (lane, cursor) = (&*self.lane, self.cursor());
        let Some(last) = lane.calls.last_in_run().filter(|_| !lane.is_thought()) else { return Ok(false) };
        if !dialect::starts_result(&self.text[last.at.clone()], cursor)? {
            return Ok(false);
        }
        if lane.thinking.holds_all() && !cursor.ended {
            return Err(More);
        }
        let is_draft = lane.thinking.holds_all() && ends_a_thought(cursor.rest());
        if is_draft || !self.context.settings.allows(INVENTED_RESULT) {
            self.refuse_blocks(WORDS_FOLLOW);
            return Ok(false);
        }
        self.lane.thinking.stop_holding();
        self.lane.release_draft(self.context, self.out);
        let held = self.take_held(cursor.at).and_then(|held| held.if_sound(self.context, self.out));
        self.lane.calls.stop();
        let Some(held) = held else { return Ok(false) };
        let span = Span { at: self.lane.base + cursor.at, removed: 0, inserted: 0 };
        self.lane.invented = Some(Box::new(Invented { calls: Some(held), span, text: String::new() }));
        self.lane.discard(Channel::Content, cursor.rest(), self.context);
        (self.lane.at, self.lane.sent) = (self.text.len(), self.text.len());
        Ok(true)
    }

    /// Adds the closer or special token that stands here to the block before it.
    pub fn trailer(&mut self) -> Result<bool, More> {
        let Some(last) = self.lane.calls.last_in_run() else { return Ok(false) };
        if !self.text[last.at.end..self.lane.at].trim().is_empty() {
            return Ok(false);
        }
        let Some(after) = dialect::after_trailer(self.cursor())? else { return Ok(false) };
        let lane = &mut *self.lane;
        if let Some(last) = lane.calls.blocks.last_mut() {
            last.at.end = after.at;
        }
        (lane.at, lane.markdown) = (after.at, Markdown::PROSE);
        Ok(true)
    }

    /// Text that starts with `next` follows the waiting blocks. They wait on only while it may be a
    /// remark between two calls.
    pub fn words_after_blocks(&mut self, next: char, within: Within) {
        if self.lane.calls.is_in_run() {
            self.end_run(next);
        }
        let lane = &*self.lane;
        let Some(last) = lane.calls.blocks.last() else { return };
        let is_prose = matches!(within, Within::LineStart | Within::Prose);
        if within != Within::Span && matches!((lane.last, next), ('<', '/' | '|' | '｜') | ('|', '>')) {
            // A closer that nothing opened: a value may have spelled the end of its call.
            self.refuse_blocks(AMBIGUOUS);
        } else if lane.at - last.at.end > MOST_BETWEEN || (is_prose && matches!(next, '?' | '？')) {
            self.refuse_blocks(WORDS_FOLLOW);
        }
    }

    fn end_run(&mut self, next: char) {
        let run = self.lane.calls.take_run();
        let gap = run.last().map_or("", |last| &self.text[last.at.end..self.lane.at]);
        // One example may hold several calls, each on lines of its own.
        let opening = if gap.contains('\n') { run.last() } else { run.first() };
        let is_in_sentence =
            opening.and_then(|found| found.after).is_some_and(|last| continues_sentence(last, gap, next));
        let is_weak = |found: &Found| found.block.strength != Strength::Any;
        if self.lane.is_thought() {
            return self.note_drafts(if is_in_sentence { &[] } else { &run });
        }
        if is_in_sentence || run.iter().all(is_weak) {
            // Such markup is ordinary text, and is worth a record only beside other calls.
            if run.iter().any(|found| found.block.fault.is_none()) {
                self.refuse_blocks(PARTIAL);
            }
            return;
        }
        let is_refused = run.iter().any(|found| found.block.fault.is_some() || is_weak(found));
        self.lane.calls.keep_waiting(run);
        if is_refused {
            self.refuse_blocks(WORDS_FOLLOW);
        }
    }

    pub fn note_drafts(&mut self, drafts: &[Found]) {
        let is_sound = |found: &&Found| found.block.fault.is_none() && found.block.strength == Strength::Any;
        if let Some(draft) = drafts.iter().find(is_sound) {
            refuse(DRAFT, draft, self.text, self.lane.base, self.context);
        }
    }
}

/// Whether `rest` closes a thought that it did not open, so that all before it was reasoning.
fn ends_a_thought(rest: &str) -> bool {
    let first_tag = memmem::find(rest.as_bytes(), b"think>").and_then(|at| rest[..at].rsplit_once('<'));
    first_tag.is_some_and(|(_, tag)| tag.starts_with('/')) || rest.contains("assistantfinal")
}

/// Whether the sentence that had come to `before` goes on, after markup and the white space `gap`,
/// with `next`.
fn continues_sentence(before: char, gap: &str, next: char) -> bool {
    match gap.matches('\n').count() {
        // A script with no letter case shows only whether the words before the block ended their
        // sentence.
        0 if next.is_alphabetic() && !next.is_lowercase() && !next.is_uppercase() => !"。！？.!?".contains(before),
        0 => !(next.is_uppercase() || next.is_numeric() || next == '<'),
        1 => next.is_lowercase(),
        _ => false,
    }
}
