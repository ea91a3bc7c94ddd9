//! The budget for tool results.

use super::RESULT_BUDGET;
use super::results::{ResultNames, TEXT_SEPARATOR, how_to_read};
use crate::record::{Log, Repair, Span};
use crate::turn::conversation::{Conversation, Kept, Part};

/// Cuts each text of a result that is over `budget` bytes to its head and tail. The cut depends on
/// no later message, so later turns send the same bytes and prompt caches hold. With `reads_back`,
/// the notice says how to read the rest.
pub fn shorten_results(
    conversation: &mut Conversation<'_>,
    budget: usize,
    reads_back: bool,
    log: &mut Log,
) {
    let (body, mut note) = (&conversation.asked().body, Repair::new(RESULT_BUDGET));
    let mut names = reads_back.then(ResultNames::default);
    // Escapes only make a text longer, so most are passed over undecoded.
    let may_be_long = |part: &Kept<'_, Part<'_>>| {
        part.as_text()
            .is_some_and(|text| text.source().len() > budget)
    };
    conversation.replace_parts(|part| {
        let Part::Result(whole) = &**part else {
            return None;
        };
        let name = names.as_mut().map(|names| names.next(whole));
        let mut result = whole.parts.iter().any(may_be_long).then(|| part.clone())?;
        let (count, mut next_start) = (note.edits.len() + note.more_edits, 0);
        for piece in result.inner_mut()? {
            let start = next_start;
            if reads_back {
                let sizes = piece
                    .texts()
                    .into_iter()
                    .map(|text| text.decode().len() + TEXT_SEPARATOR.len());
                next_start += sizes.sum::<usize>();
            }
            let advice = |offset| name.as_ref().map(|name| how_to_read(name, start + offset));
            let Some(short) = piece
                .as_text()
                .filter(|_| may_be_long(piece))
                .and_then(|text| head_and_tail(&text.decode(), budget, advice))
            else {
                continue;
            };
            note.add_edit(Span {
                at: piece.source().range_in(body).start,
                removed: piece.source().source().len(),
                inserted: short.len(),
            });
            **piece = Part::text(&short);
        }
        (note.edits.len() + note.more_edits > count).then_some(result)
    });
    log.notes.extend((!note.edits.is_empty()).then_some(note));
}

/// `advice` ends the notice, given the offset of what is left out.
fn head_and_tail(
    text: &str,
    budget: usize,
    advice: impl Fn(usize) -> Option<String>,
) -> Option<String> {
    (text.len() > budget).then(|| {
        let (head, tail) = (
            text.floor_char_boundary(budget / 2),
            text.ceil_char_boundary(text.len() - budget / 2),
        );
        format!(
            "{}\n[{} bytes of this result are left out here{}]\n{}",
            &text[..head],
            tail - head,
            advice(head).unwrap_or_default(),
            &text[tail..]
        )
    })
}
