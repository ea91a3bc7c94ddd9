//! Decides, at the end of the turn, which of the waiting blocks are calls.

use std::ops::Range;

use serde_json::Value;

use super::calls::Found;
use super::echo::first_echo;
use super::{BESIDE_NATIVE, DRAFT, ECHO, LeakedText, NATIVE_TWIN, PLACEHOLDER, WORDS_FOLLOW, placeholder};
use crate::basics::{Channel, Completion};
use crate::dialect::{CUT, Leaked, Strength};
use crate::json;
use crate::mend::answer::Context;
use crate::record::{Evidence, Log, Refusal, Repair, Rule, Site, Span};
use crate::schema::{self, Verdict};
use crate::turn::{Call, Events, History, Tool};

/// Blocks with the text that was held for them.
#[derive(Debug)]
pub(super) struct Held {
    /// Where the text goes.
    pub channel: Channel,
    pub text: String,
    /// Its offset in the channel that it came in.
    pub base: usize,
    pub blocks: Vec<Found>,
    /// Think markers in it, which go whatever becomes of the blocks.
    pub drops: Vec<Range<usize>>,
    /// The answer has words of its own.
    pub has_words: bool,
    /// No words follow the last block.
    pub ends_in_call: bool,
    /// It has gone out uncut, so its calls can only be copied.
    pub is_sent: bool,
}

impl Held {
    pub fn send(&mut self, out: &mut Events) {
        out.text(self.channel, &self.unsent_text());
        self.is_sent = true;
    }

    /// The text less its `drops`, unless it has gone out.
    fn unsent_text(&mut self) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        self.drops.sort_by_key(|drop| drop.start);
        for drop in self.drops.iter().chain([&(self.text.len()..0)]).filter(|_| !self.is_sent) {
            text.push_str(self.text.get(copied..drop.start).unwrap_or_default());
            copied = copied.max(drop.end);
        }
        text
    }

    /// Something follows the reasoning that these calls ended.
    pub fn withdraw(mut self, context: &mut Context<'_>, out: &mut Events) {
        let is_sound = |found: &&Found| found.block.fault.is_none() && found.block.strength == Strength::Any;
        if let Some(draft) = self.blocks.iter().find(is_sound) {
            refuse(DRAFT, draft, &self.text, self.base, context);
        }
        self.send(out);
    }

    /// Appends the blocks to the turn's native `calls`, all or none. If it takes none, it releases its
    /// text; otherwise it returns that text, with and without them.
    pub fn judge(
        mut self,
        end: Completion,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<LeakedText> {
        let taken = match self.may_go(end, !calls.is_empty(), context) {
            true if calls.is_empty() => std::mem::take(&mut self.blocks),
            true => self.twins(calls, context),
            false => Vec::new(),
        };
        if taken.is_empty() {
            self.send(out);
            return None;
        }
        let as_it_came = self.unsent_text();
        self.remove(taken, calls, context);
        Some(LeakedText { channel: self.channel, as_it_came, without_calls: self.unsent_text() })
    }

    /// Itself, if its blocks would be calls in a turn that ended here. Otherwise it goes out as
    /// text.
    pub fn if_sound(mut self, context: &mut Context<'_>, out: &mut Events) -> Option<Self> {
        if self.may_go(Completion::Proven, false, context) {
            return Some(self);
        }
        self.send(out);
        None
    }

    /// Whether the blocks may be taken out of the text. Logs the objection if there is one.
    fn may_go(&self, end: Completion, has_native: bool, context: &mut Context<'_>) -> bool {
        let faulty = self.blocks.iter().find_map(|found| Some((found.block.fault?, found)));
        let cut = self.blocks.last().filter(|_| end == Completion::Cut).map(|last| (CUT, last));
        // Beside native calls no block becomes a call, so it does not matter whether one is only
        // shown.
        let shown = || if has_native { None } else { self.only_shown(&context.request.history) };
        if let Some((reason, found)) = faulty.or(cut).or_else(shown) {
            refuse(reason, found, &self.text, self.base, context);
            return false;
        }
        self.blocks.iter().all(|found| context.settings.allows(found.block.rule))
    }

    /// A block that the model shows or quotes, and how that is known.
    fn only_shown(&self, history: &History) -> Option<(Rule, &Found)> {
        if !self.ends_in_call {
            return self.blocks.last().map(|last| (WORDS_FOLLOW, last));
        }
        let calls = self.blocks.iter().flat_map(|found| found.block.calls.iter().map(move |call| (found, call)));
        if let Some(found) = placeholder::find(calls, self.has_words, history) {
            return Some((PLACEHOLDER, found));
        }
        let markup: Vec<_> =
            self.blocks.iter().map(|found| &self.text[found.at.start..][..found.block.markup]).collect();
        Some((ECHO, self.blocks.get(first_echo(&markup, history)?)?))
    }

    /// The blocks that spell nothing but `native` calls.
    fn twins(&mut self, native: &[Call], context: &mut Context<'_>) -> Vec<Found> {
        let native: Vec<_> = native.iter().filter_map(|call| meaning(&call.name, &call.arguments, context)).collect();
        let is_native =
            |call: &Leaked| meaning(&call.name, &call.arguments, context).is_some_and(|call| native.contains(&call));
        let (twins, others): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.blocks).into_iter().partition(|found| found.block.calls.iter().all(is_native));
        if let Some(other) = others.first() {
            refuse(BESIDE_NATIVE, other, &self.text, self.base, context);
        }
        if context.settings.allows(NATIVE_TWIN) { twins } else { Vec::new() }
    }

    /// Takes the `taken` blocks out of the text, with any white space that would be left between or beyond them.
    fn remove(&mut self, taken: Vec<Found>, calls: &mut Vec<Call>, context: &mut Context<'_>) {
        let (are_twins, mut previous_end) = (!calls.is_empty(), 0);
        for Found { block, at, .. } in taken {
            self.drop_if_blank(previous_end..at.start);
            previous_end = at.end;
            let spelled =
                |call: &Leaked| json::Object::new().with_text("name", &call.name).with("arguments", &call.arguments);
            let evidence = Evidence {
                cause: format!("the {} has a call written as text", self.channel),
                before: self.text[at.clone()].into(),
                after: block.calls.iter().map(|call| spelled(call).to_string().into()).collect(),
            };
            let removed = if self.is_sent { 0 } else { at.len() };
            let edits = vec![Span { at: self.base + at.start, removed, inserted: 0 }];
            let repair = Repair::new(if are_twins { NATIVE_TWIN } else { block.rule });
            context.log.repairs.push(Repair { site: block.site, edits, evidence, ..repair });
            self.drops.push(at);
            if !are_twins {
                context.log.repairs.extend(block.repairs);
                let call = |Leaked { id, name, arguments }| Call { id, name, arguments, ..Call::default() };
                calls.extend(block.calls.into_iter().map(call));
            }
        }
        if previous_end > 0 {
            self.drop_if_blank(previous_end..self.text.len());
        }
    }

    fn drop_if_blank(&mut self, gap: Range<usize>) {
        if self.text[gap.clone()].trim_ascii().is_empty() {
            self.drops.push(gap);
        }
    }
}

/// A call as its tool would get it.
fn meaning(name: &str, arguments: &str, context: &Context<'_>) -> Option<(String, Value)> {
    let schema = context.request.tools.get(name).and_then(Tool::schema);
    let (site, scratch) = (Site::default(), &mut Log::default());
    let value = match schema::mend(arguments, schema, Completion::Unproven, context.settings, &site, scratch) {
        Verdict::Mended(mended) => serde_json::from_str(&mended),
        _ => serde_json::from_str(arguments),
    };
    Some((name.into(), value.ok()?))
}

/// Logs that `found`, a block of the `text` at `base`, stays text. A turn has one refusal for each reason.
pub(super) fn refuse(reason: Rule, found: &Found, text: &str, base: usize, context: &mut Context<'_>) {
    if context.log.refusals.iter().any(|refusal| refusal.reason == reason.name) {
        return;
    }
    let evidence = Evidence {
        cause: format!("markup of the dialect {}", found.block.rule.name),
        before: text.get(found.at.clone()).unwrap_or_default().into(),
        after: Vec::new(),
    };
    let (site, at) = (found.block.site.clone(), Some(base + found.at.start));
    context.log.refusals.push(Refusal { site, at, evidence, ..Refusal::new(reason) });
}
