//! Decides, at the end of the turn, whether the blocks that waited are calls.

use std::ops::Range;

use serde_json::Value;

use super::echo::first_echo;
use super::prompt::forbids_call;
use super::reask;
use super::waiting::{FoundBlock, refuse_drafts};
use super::{
    BESIDE_NATIVE, CAPTIONED, ECHO, EXAMPLE, LeakedText, NATIVE_TWIN, PLACEHOLDER, WORDS_FOLLOW,
    placeholder,
};
use crate::basics::{Channel, Completion};
use crate::dialect::CUT;
use crate::json;
use crate::mend::answer::Context;
use crate::record::{Evidence, Log, Repair, Rule, Site, Span};
use crate::schema::{self, Verdict};
use crate::turn::{Call, Events, History, Tool};

/// Blocks with the text that was held for them. Offsets count in the channel that it came in.
#[derive(Debug)]
pub(super) struct HeldCalls {
    /// Where the text goes.
    pub channel: Channel,
    /// `None` once the text has gone out uncut, after which its calls can only be copied.
    pub text: Option<String>,
    /// The offset of the text.
    pub base: usize,
    pub blocks: Vec<FoundBlock>,
    /// The parts of the text that a repair has removed.
    pub removed: Vec<Range<usize>>,
    /// The answer has words of its own.
    pub has_words: bool,
    /// No words follow the last block.
    pub ends_in_call: bool,
}

impl HeldCalls {
    pub fn is_holding(&self) -> bool {
        self.text.is_some()
    }

    pub fn bytes(&self) -> usize {
        self.text.as_ref().map_or(0, String::len)
    }

    pub fn send(&mut self, out: &mut Events) {
        out.text(self.channel, &self.kept_text());
        self.text = None;
    }

    fn kept_text(&mut self) -> String {
        self.removed.sort_by_key(|part| part.start);
        kept_parts(
            self.text.as_deref().unwrap_or_default(),
            self.base,
            self.removed.iter().cloned(),
        )
        .collect()
    }

    /// Something follows the reasoning that these calls ended.
    pub fn release_as_draft(mut self, context: &mut Context<'_>, out: &mut Events) {
        refuse_drafts(&self.blocks, context);
        self.send(out);
    }

    /// Like [`judge`](Self::judge), for the blocks that end the content. If they are an attempt at
    /// a call, their text is returned with a correction, and not released.
    pub fn judge_or_ask(
        mut self,
        end: Completion,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<LeakedText> {
        let may_ask = calls.is_empty() && end != Completion::Cut;
        let correction = may_ask.then(|| self.correction(context)).flatten();
        if correction.is_none() {
            return self.judge(end, calls, context, out);
        }
        let as_it_came = self.kept_text();
        self.removed
            .extend(self.blocks.iter().map(|found| found.at.clone()));
        Some(LeakedText {
            channel: self.channel,
            as_it_came,
            without_calls: self.kept_text().trim_end().into(),
            correction,
        })
    }

    /// What to tell the model, if the blocks are an attempt at a call. Logs the objection then.
    fn correction(&self, context: &mut Context<'_>) -> Option<String> {
        let (reason, flawed) = self.flaws().next().or_else(|| self.words_follow())?;
        let tail = self
            .text
            .as_ref()?
            .get(self.blocks.last()?.at.end - self.base..)?;
        let correction = reask::correction(&self.blocks, (reason, flawed), tail, context)?;
        self.only_shown(&context.request.history)
            .is_none()
            .then(|| {
                flawed.refuse(reason, context);
                correction
            })
    }

    fn flaws(&self) -> impl Iterator<Item = (Rule, &FoundBlock)> {
        self.blocks
            .iter()
            .filter_map(|found| Some((found.block.flaw?, found)))
    }

    fn words_follow(&self) -> Option<(Rule, &FoundBlock)> {
        self.blocks
            .last()
            .filter(|_| !self.ends_in_call)
            .map(|last| (WORDS_FOLLOW, last))
    }

    /// Appends the blocks to the turn's native `calls`, all or none. If it takes none, it releases
    /// the text. Otherwise it returns the text, with and without them.
    pub fn judge(
        mut self,
        end: Completion,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<LeakedText> {
        let taken = match self.may_be_taken(end, !calls.is_empty(), context) {
            true if calls.is_empty() => std::mem::take(&mut self.blocks),
            true => self.twins(calls, context),
            false => Vec::new(),
        };
        if taken.is_empty() {
            self.send(out);
            return None;
        }
        let as_it_came = self.kept_text();
        self.remove(taken, calls, context);
        Some(LeakedText {
            channel: self.channel,
            as_it_came,
            without_calls: self.kept_text(),
            correction: None,
        })
    }

    /// Returns the blocks if they would be calls in a turn that ended here. Otherwise they go out
    /// as text.
    pub fn if_sound(mut self, context: &mut Context<'_>, out: &mut Events) -> Option<Self> {
        if self.may_be_taken(Completion::Proven, false, context) {
            return Some(self);
        }
        self.send(out);
        None
    }

    /// Whether the blocks may be taken out of the text. Logs the objection if there is one.
    fn may_be_taken(&self, end: Completion, has_native: bool, context: &mut Context<'_>) -> bool {
        let cut = self
            .blocks
            .last()
            .filter(|_| end == Completion::Cut)
            .map(|last| (CUT, last));
        // Beside native calls no block becomes a call, so it does not matter whether one is only
        // shown.
        let shown = || {
            if has_native {
                None
            } else {
                self.words_follow()
                    .or_else(|| self.only_shown(&context.request.history))
            }
        };
        let flaw = self
            .flaws()
            .find(|(flaw, _)| !(has_native && *flaw == CAPTIONED));
        if let Some((reason, found)) = flaw.or(cut).or_else(shown) {
            found.refuse(reason, context);
            return false;
        }
        self.blocks
            .iter()
            .all(|found| context.settings.allows(found.block.rule))
    }

    /// A block that the model shows or quotes, and how that is known.
    fn only_shown(&self, history: &History) -> Option<(Rule, &FoundBlock)> {
        let first = self.blocks.first()?;
        if history
            .open_prompt()
            .is_some_and(|prompt| forbids_call(&prompt, first))
        {
            return Some((EXAMPLE, first));
        }
        if let Some(found) = placeholder::find(&self.blocks, self.has_words, history) {
            return Some((PLACEHOLDER, found));
        }
        // A lone closer stands in every prompt that teaches its dialect.
        let blocks: Vec<_> = self
            .blocks
            .iter()
            .filter(|found| !found.is_lone_closer)
            .collect();
        let markup: Vec<_> = blocks
            .iter()
            .map(|found| &found.text[..found.block.markup])
            .collect();
        Some((ECHO, blocks.get(first_echo(&markup, history)?)?))
    }

    /// The blocks that spell nothing but `native` calls.
    fn twins(&mut self, native: &[Call], context: &mut Context<'_>) -> Vec<FoundBlock> {
        let native: Vec<_> = native
            .iter()
            .filter_map(|call| meaning(call, context))
            .collect();
        let is_native =
            |call: &Call| meaning(call, context).is_some_and(|call| native.contains(&call));
        let twins = self
            .blocks
            .extract_if(.., |found| found.block.calls.iter().all(is_native))
            .collect();
        self.blocks
            .first()
            .inspect(|other| other.refuse(BESIDE_NATIVE, context));
        if context.settings.allows(NATIVE_TWIN) {
            twins
        } else {
            Vec::new()
        }
    }

    /// Takes the `taken` blocks out of the text, with any white space that would be left between or
    /// beyond them.
    fn remove(&mut self, taken: Vec<FoundBlock>, calls: &mut Vec<Call>, context: &mut Context<'_>) {
        let (are_twins, mut previous_end) = (!calls.is_empty(), self.base);
        for FoundBlock {
            block, text, at, ..
        } in taken
        {
            self.remove_if_blank(previous_end..at.start);
            previous_end = at.end;
            let spelled = |call: &Call| {
                json::Object::new()
                    .with_text("name", &call.name)
                    .with("arguments", &call.arguments)
            };
            let evidence = Evidence {
                cause: format!("the {} has a call written as text", self.channel),
                before: text.into(),
                after: block
                    .calls
                    .iter()
                    .map(|call| spelled(call).to_string().into())
                    .collect(),
            };
            let edits = vec![Span {
                at: at.start,
                removed: if self.is_holding() { at.len() } else { 0 },
                inserted: 0,
            }];
            let repair = Repair::new(if are_twins { NATIVE_TWIN } else { block.rule });
            context.log.repairs.push(Repair {
                site: block.site,
                edits,
                evidence,
                ..repair
            });
            self.removed.push(at);
            if !are_twins {
                context.log.repairs.extend(block.repairs);
                calls.extend(block.calls);
            }
        }
        self.remove_if_blank(previous_end..self.base + self.bytes());
    }

    fn remove_if_blank(&mut self, gap: Range<usize>) {
        let text = self
            .text
            .as_ref()
            .and_then(|text| text.get(gap.start - self.base..gap.end - self.base));
        if text.is_some_and(|text| text.trim_ascii().is_empty()) {
            self.removed.push(gap);
        }
    }
}

/// The parts of `text`, which starts at the offset `base`, that lie between the sorted `removed`.
pub(super) fn kept_parts(
    text: &str,
    base: usize,
    removed: impl Iterator<Item = Range<usize>>,
) -> impl Iterator<Item = &str> {
    let mut start = 0;
    removed
        .chain(std::iter::once(base + text.len()..base))
        .filter_map(move |part| {
            let kept = text.get(start..part.start.saturating_sub(base));
            start = start.max(part.end.saturating_sub(base));
            kept
        })
}

/// A call as its tool would get it.
fn meaning(
    Call {
        name, arguments, ..
    }: &Call,
    context: &Context<'_>,
) -> Option<(String, Value)> {
    let schema = context.request.tools.get(name).and_then(Tool::schema);
    let value = match schema::mend(
        arguments,
        schema,
        Completion::Unproven,
        context.settings,
        &Site::default(),
        &mut Log::default(),
    ) {
        Verdict::Mended(mended) => serde_json::from_str(&mended),
        _ => serde_json::from_str(arguments),
    };
    Some((name.into(), value.ok()?))
}
