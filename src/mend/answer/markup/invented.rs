//! The end of a turn whose model went on to write its own tool result.
//!
//! In `<tool_call>…</tool_call><tool_response>…`, all that follows the call rests on a result that
//! no tool gave. The call is delivered, and the rest is discarded.

use super::held_calls::HeldCalls;
use super::{INVENTED_RESULT, LeakedText};
use crate::basics::{Channel, Completion};
use crate::mend::answer::Context;
use crate::record::{Evidence, Repair, Span};
use crate::turn::{Call, Events};

#[derive(Debug)]
pub(super) struct InventedResult {
    /// The calls before the result, until they are delivered.
    calls: Option<HeldCalls>,
    /// The content that is discarded.
    span: Span,
    /// The first `max_held` bytes of all that is discarded.
    text: String,
}

impl InventedResult {
    /// A result that starts at the content's offset `at`, after `calls`.
    pub fn new(calls: HeldCalls, at: usize) -> Self {
        Self {
            calls: Some(calls),
            span: Span {
                at,
                removed: 0,
                inserted: 0,
            },
            text: String::new(),
        }
    }

    pub fn is_holding(&self) -> bool {
        self.calls.is_some()
    }

    /// Takes more `text` of the result, or of what follows it.
    pub fn discard(&mut self, channel: Channel, text: &str, context: &Context<'_>) {
        self.span.removed += if channel == Channel::Content {
            text.len()
        } else {
            0
        };
        let room = context.settings.max_held.saturating_sub(self.text.len());
        self.text.push_str(&text[..text.floor_char_boundary(room)]);
    }

    /// Delivers the calls, and logs what was discarded.
    pub fn finish(
        &mut self,
        calls: &mut Vec<Call>,
        context: &mut Context<'_>,
        out: &mut Events,
    ) -> Option<LeakedText> {
        let mut leaked = self
            .calls
            .take()?
            .judge(Completion::Proven, calls, context, out);
        leaked
            .iter_mut()
            .for_each(|leaked| leaked.as_it_came.push_str(&self.text));
        let cause = "the content has a tool's result that no tool gave".into();
        let evidence = Evidence {
            cause,
            before: std::mem::take(&mut self.text).into(),
            after: Vec::new(),
        };
        context.log.repairs.push(Repair {
            edits: vec![self.span],
            evidence,
            ..Repair::new(INVENTED_RESULT)
        });
        leaked
    }
}

/// Whether `rest` closes a thought that it did not open, so that all before it was reasoning.
pub(super) fn ends_a_thought(rest: &str) -> bool {
    let first_tag = rest
        .split_once("think>")
        .and_then(|(before, _)| before.rsplit_once('<'));
    first_tag.is_some_and(|(_, tag)| tag.starts_with('/')) || rest.contains("assistantfinal")
}
