//! The budget for tool results.

use super::RESULT_BUDGET;
use crate::record::{Log, Repair, Span};
use crate::turn::conversation::{Conversation, Kept, Part};

/// Cuts each text of a result that is over `budget` bytes to its head and tail. The cut depends on
/// that text alone, so later turns send the same bytes and prompt caches hold.
pub fn shorten_results(conversation: &mut Conversation<'_>, budget: usize, log: &mut Log) {
    let (body, mut note) = (&conversation.asked().body, Repair::new(RESULT_BUDGET));
    // Escapes only make a text longer, so most are passed over undecoded.
    let may_be_long = |part: &Kept<'_, Part<'_>>| {
        part.as_text()
            .is_some_and(|text| text.source().len() > budget)
    };
    conversation.replace_parts(|part| {
        let mut result = (matches!(**part, Part::Result(_))
            && part.inner().iter().any(may_be_long))
        .then(|| part.clone())?;
        let count = note.edits.len() + note.more_edits;
        for piece in result
            .inner_mut()?
            .iter_mut()
            .filter(|piece| may_be_long(piece))
        {
            let Some(short) = piece
                .as_text()
                .and_then(|text| head_and_tail(&text.decode(), budget))
            else {
                continue;
            };
            let (at, removed) = (
                piece.source().range_in(body).start,
                piece.source().source().len(),
            );
            note.add_edit(Span {
                at,
                removed,
                inserted: short.len(),
            });
            **piece = Part::text(&short);
        }
        (note.edits.len() + note.more_edits > count).then_some(result)
    });
    log.notes.extend((!note.edits.is_empty()).then_some(note));
}

fn head_and_tail(text: &str, budget: usize) -> Option<String> {
    (text.len() > budget).then(|| {
        let (head, tail) = (
            text.floor_char_boundary(budget / 2),
            text.ceil_char_boundary(text.len() - budget / 2),
        );
        format!(
            "{}\n[{} bytes of this result are left out here]\n{}",
            &text[..head],
            tail - head,
            &text[tail..]
        )
    })
}
