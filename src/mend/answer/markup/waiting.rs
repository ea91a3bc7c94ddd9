//! The blocks that wait for the end of the turn, and what the text after them shows.
//!
//! Blocks with only white space and closers between them form a *run*. Words end a run. They may be
//! a remark between two calls, so the blocks wait on unless the words show them to be an example.

use std::ops::Range;

use super::markdown::Within;
use super::position::Position;
use super::{DRAFT, EXAMPLE, PARTIAL, WORDS_FOLLOW};
use crate::dialect::{self, AMBIGUOUS, BROKEN, Block, More};
use crate::mend::answer::Context;
use crate::record::{Evidence, Refusal, Rule};

/// A model says little between two calls. After more bytes than this the first was an example, and
/// the text flows on.
const MOST_BETWEEN: usize = 400;

/// A block, and where it stands in its channel.
#[derive(Debug)]
pub(super) struct FoundBlock {
    pub block: Block,
    /// Its bytes, with any closers and special tokens that follow.
    pub text: String,
    /// The offsets of those bytes.
    pub at: Range<usize>,
    /// The last character of the words before it on its line.
    pub preceding_char: Option<char>,
    /// The end of the words between the last block and this one.
    pub lead_in: String,
    /// It is only the closer of a call whose start has gone out as text.
    pub is_lone_closer: bool,
}

impl FoundBlock {
    /// Logs that the block stays text. A turn has one refusal for each reason.
    pub fn refuse(&self, reason: Rule, context: &mut Context<'_>) {
        if context
            .log
            .refusals
            .iter()
            .any(|refusal| refusal.reason == reason.name)
        {
            return;
        }
        let cause = format!("markup of the dialect {}", self.block.rule.name);
        let evidence = Evidence {
            cause,
            before: self.text.as_str().into(),
            after: Vec::new(),
        };
        context.log.refusals.push(Refusal {
            site: self.block.site.clone(),
            at: Some(self.at.start),
            evidence,
            ..Refusal::new(reason)
        });
    }
}

/// Logs that `drafts`, which stand in reasoning that something follows, stay text.
pub(super) fn refuse_drafts(drafts: &[FoundBlock], context: &mut Context<'_>) {
    if let Some(draft) = drafts
        .iter()
        .find(|found| found.block.flaw.is_none() && found.block.is_strong)
    {
        draft.refuse(DRAFT, context);
    }
}

#[derive(Debug, Default)]
pub(super) struct WaitingBlocks {
    blocks: Vec<FoundBlock>,
    /// Where the last run starts among them. No words have followed it yet.
    run: usize,
    refusal: Option<Rule>,
    /// Earlier markup was only shown, so later markup is no attempt at a call either.
    only_shows: bool,
}

impl WaitingBlocks {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn first(&self) -> Option<&FoundBlock> {
        self.blocks.first()
    }

    /// Whether a block waits that no words have followed.
    pub fn is_in_run(&self) -> bool {
        self.run < self.blocks.len()
    }

    pub fn last_in_run(&self) -> Option<&FoundBlock> {
        self.blocks[self.run..].last()
    }

    /// Why later blocks stay text, once something shaped like a call has.
    pub fn refusal(&self) -> Option<Rule> {
        self.refusal
    }

    pub fn only_shows(&self) -> bool {
        self.only_shows
    }

    /// Adds a block. One that can give no call waits too, in case the turn ends in it, unless the
    /// text only shows markup.
    pub fn push(&mut self, mut found: FoundBlock, context: &mut Context<'_>) {
        found.block.flaw = found.block.flaw.or(self.refusal);
        self.blocks.push(found);
        if self.only_shows {
            self.refuse(PARTIAL, context);
        }
    }

    pub fn take(&mut self) -> Vec<FoundBlock> {
        self.run = 0;
        std::mem::take(&mut self.blocks)
    }

    /// A thought ends. The blocks in it that words have followed were drafts.
    pub fn drop_drafts(&mut self, context: &mut Context<'_>) {
        refuse_drafts(
            self.blocks
                .drain(..std::mem::take(&mut self.run))
                .as_slice(),
            context,
        );
    }

    /// Leaves the blocks as text, and all later ones too, since calls may depend on each other. The
    /// record has the blocks' own flaws, or else `reason`.
    pub fn refuse(&mut self, reason: Rule, context: &mut Context<'_>) {
        let blocks = self.take();
        let mut refusals: Vec<_> = blocks
            .iter()
            .filter_map(|found| Some((found.block.flaw?, found)))
            .collect();
        if refusals.is_empty() {
            self.only_shows |= reason == WORDS_FOLLOW;
            refusals.extend(blocks.last().map(|last| (reason, last)));
        }
        refusals
            .into_iter()
            .for_each(|(reason, found)| found.refuse(reason, context));
        self.refusal.get_or_insert(PARTIAL);
    }

    /// The text announces an example, so the next block and all others stay text.
    pub fn note_example(&mut self) {
        (self.refusal, self.only_shows) = (Some(EXAMPLE), true);
    }

    /// Whether a tool's result starts `here`, straight after a block.
    pub fn precede_result(&self, here: &Position<'_>) -> Result<bool, More> {
        self.last_in_run().map_or(Ok(false), |last| {
            dialect::starts_result(&last.text, here.cursor)
        })
    }

    /// Adds the closer or special token that stands `here` to the block before it. Gives its end.
    pub fn add_trailer(&mut self, here: &Position<'_>) -> Result<Option<usize>, More> {
        let Some(last) = self.blocks[self.run..].last_mut() else {
            return Ok(None);
        };
        let gap = here.since(last.at.end);
        let Some(after) = gap
            .trim()
            .is_empty()
            .then(|| dialect::after_trailer(here.cursor))
            .transpose()?
            .flatten()
        else {
            return Ok(None);
        };
        last.text
            .extend([gap, &after.text[here.cursor.at..after.at]]);
        last.at.end = here.base + after.at;
        Ok(Some(after.at))
    }

    /// Text that starts with `next` follows the blocks.
    pub fn note_words(&mut self, next: char, here: &Position<'_>, context: &mut Context<'_>) {
        self.end_run(next, here, context);
        let Some(last) = self.blocks.last_mut() else {
            return;
        };
        if here.within != Within::Span
            && matches!((here.last, next), ('<', '/' | '|' | '｜') | ('|', '>'))
        {
            // `…</tool_call> rest</parameter>`: a value may have spelled the end of its own call.
            last.block.flaw.get_or_insert(AMBIGUOUS);
        } else if here.offset() - last.at.end > MOST_BETWEEN
            || (here.within.is_prose() && matches!(next, '?' | '？'))
        {
            // `…</tool_call>⏎Shall I go ahead?`
            self.refuse(WORDS_FOLLOW, context);
        }
    }

    fn end_run(&mut self, next: char, here: &Position<'_>, context: &mut Context<'_>) {
        let mut run = self.blocks.split_off(self.run);
        let Some((first, last)) = run.first().zip(run.last()) else {
            return;
        };
        let gap = here.since(last.at.end);
        // One example may hold several calls, each on lines of its own.
        let opening = if gap.contains('\n') { last } else { first };
        let is_in_sentence = opening
            .preceding_char
            .is_some_and(|before| continues_sentence(before, gap, next));
        let is_weak = run.iter().all(|found| !found.block.is_strong);
        let names_tool = run.iter().any(|found| found.block.site.tool.is_some());
        // `[bash(…)].` may be a call with a full stop.
        let is_set_apart = gap.contains('\n') || (next == '.' && first.preceding_char.is_none());
        if here.in_thought {
            refuse_drafts(if is_in_sentence { &[] } else { &run }, context);
        } else if is_in_sentence || (is_weak && !(names_tool && is_set_apart)) {
            // `It prints <tool_call>…</tool_call> and stops`, or `{"name": …} is the form`. Such
            // markup is ordinary text, and is worth a record only beside other calls.
            // A signature, as in `search(query): finds pages`, is not even shaped like a call.
            let is_signature = |found: &FoundBlock| {
                found.block.flaw == Some(BROKEN) && found.text.starts_with(char::is_alphabetic)
            };
            if names_tool && !run.iter().all(is_signature) {
                self.refuse(PARTIAL, context);
                self.only_shows = true;
            }
        } else {
            // `…</tool_call>⏎Then the tests:` may be a remark. A weak form allows none.
            for found in run.iter_mut().filter(|found| !found.block.is_strong) {
                found.block.flaw.get_or_insert(WORDS_FOLLOW);
            }
            self.blocks.extend(run);
            self.run = self.blocks.len();
        }
    }
}

/// Whether the sentence that had come to `before` goes on, after markup and the white space `gap`,
/// with `next`.
fn continues_sentence(before: char, gap: &str, next: char) -> bool {
    match gap.matches('\n').count() {
        // `它输出…然后`: a script with no letter case shows only whether the sentence had ended.
        0 if next.is_alphabetic() && !next.is_lowercase() && !next.is_uppercase() => {
            !"。！？.!?".contains(before)
        }
        // `It prints …, and` goes on. `Listing. … Then` does not.
        0 => !(next.is_uppercase() || next.is_numeric() || next == '<'),
        // `It prints …⏎and stops` is a wrapped line.
        1 => next.is_lowercase(),
        _ => false,
    }
}
