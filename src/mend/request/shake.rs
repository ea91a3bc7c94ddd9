//! `overflow = "shake"`: fits a history into the model's window by leaving out its oldest results.
//!
//! **The problem.** A client that cannot compact dies at its first overflow. Leaving out just
//! enough would move the boundary on every turn, and the server would read the whole prompt anew
//! each time.
//!
//! **The decision.** The history is walked from its start, as if each of its turns were being asked
//! now. Whenever it passes the limit, the oldest results go until most of the room is free again.
//! So the boundary follows from the history and the window alone, and a longer history takes the
//! same steps as the shorter one that it begins with.
//!
//! **The cost.** Sizes are estimated from bytes. If the server still refuses, a smaller window is
//! assumed, at the price of another round trip.

use super::Mend;
use super::rejected::SHAKEN;
use super::results::{ResultNames, how_to_read};
use crate::quirks::rejections::Objection;
use crate::record::BYTES_PER_TOKEN;
use crate::settings::{OverflowMode, Settings};
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Kept, Message, Part, Role, ToolResult};
use crate::wire::{Fault, Overflow};

/// The bytes of prompt for each token of the window. That leaves a quarter of it for the answer.
const LIMIT_BYTES_PER_TOKEN: u64 = BYTES_PER_TOKEN * 3 / 4;
/// After a step, the results that are left fill at most one such part of the room for results.
const KEPT_PART: usize = 3;
/// A template's markers around one part.
const PART_BYTES: usize = 32;
/// Providers scale an image down to about 1,600 tokens, however large its file is.
const MEDIA_BYTES: usize = 1600 * BYTES_PER_TOKEN as usize;
/// About the size of the notice that stands for a result.
const NOTICE_BYTES: usize = 128;
/// No model has a smaller window, so a smaller number in an error is something else.
const LEAST_WINDOW: u64 = 256;

/// Marks the detail of a mend whose window no error named, such as `~5460`. That one suits the text
/// of one session, and says nothing of the others.
pub(super) const ASSUMED: char = '~';

/// The mends to try for `fault`, if it is an overflow: the window, and then ever smaller ones for
/// text that takes more tokens than the estimate.
pub fn mends_for(fault: &Fault, asked: &Request, settings: &Settings) -> Vec<Vec<Mend>> {
    let Some(overflow) = Overflow::find(fault).filter(|_| is_on(settings)) else {
        return Vec::new();
    };
    // "prompt is too long: 210000 tokens > 200000 maximum"
    let under_asked = Overflow::numbers(&fault.message)
        .into_iter()
        .filter(|&number| number >= LEAST_WINDOW && Some(number) < overflow.asked)
        .max();
    // A power of two, so that requests of about one size make the same guess.
    let guess = (asked.body.len() as u64 / BYTES_PER_TOKEN).next_power_of_two();
    let named = overflow.window.or(under_asked).or(settings.context);
    std::iter::successors(Some(named.unwrap_or(guess)), |window| Some(window / 3 * 2))
        .take_while(|&window| window >= LEAST_WINDOW)
        .map(|window| {
            vec![Mend {
                objection: Objection::Overflow,
                detail: if Some(window) == named {
                    window.to_string()
                } else {
                    format!("{ASSUMED}{window}")
                },
            }]
        })
        .collect()
}

fn is_on(settings: &Settings) -> bool {
    settings.overflow == OverflowMode::Shake
}

/// The window to fit: the smallest that is configured, or that `mends` have learned.
pub fn window(mends: &[Mend], settings: &Settings) -> Option<u64> {
    let learned = mends
        .iter()
        .filter(|mend| mend.objection == Objection::Overflow)
        .filter_map(|mend| mend.detail.trim_start_matches(ASSUMED).parse().ok());
    is_on(settings)
        .then(|| {
            learned
                .chain(settings.context.filter(|_| settings.allows(SHAKEN)))
                .min()
        })
        .flatten()
}

/// Replaces the oldest results with notices, until the history fits `window` beside `tool_bytes` of
/// declarations. With `reads_back`, a notice says how to read its result.
pub fn fit(conversation: &mut Conversation<'_>, window: u64, tool_bytes: usize, reads_back: bool) {
    let limit = usize::try_from(window.saturating_mul(LIMIT_BYTES_PER_TOKEN)).unwrap_or(usize::MAX);
    let messages = conversation.messages();
    let boundary = boundary(messages, limit.saturating_sub(tool_bytes));
    let mut names = ResultNames::default();
    for at in 0..boundary {
        for position in 0..messages[at].parts.len() {
            let part = &messages[at].parts[position];
            let Part::Result(result) = &**part else {
                continue;
            };
            let name = names.next(result);
            if saving(part) > 0 {
                let advice = if reads_back {
                    how_to_read(&name, 0)
                } else {
                    String::new()
                };
                let notice =
                    format!("[The contents of this result are left out to save room{advice}]");
                let shaken = part.with_value(Part::Result(ToolResult {
                    id: result.id.clone(),
                    parts: vec![Part::text(&notice).into()],
                    is_error: result.is_error,
                }));
                messages[at].parts[position] = shaken;
            }
        }
    }
}

/// The position of the first message whose results stay.
fn boundary(messages: &[Kept<'_, Message<'_>>], limit: usize) -> usize {
    let saving_of =
        |message: &Message<'_>| message.parts.iter().map(|part| saving(part)).sum::<usize>();
    // The bytes that must stay, and those that leaving out the results from the boundary on saves.
    let (mut fixed, mut loose) = (0, 0);
    let (mut boundary, mut latest_round) = (0, 0);
    for (at, message) in messages.iter().enumerate() {
        let saved = saving_of(message);
        fixed += message.parts.iter().map(|part| size(part)).sum::<usize>() - saved;
        loose += saved;
        if message.role == Role::Tool {
            latest_round = at;
        }
        if message.role != Role::Assistant && fixed + loose > limit {
            while boundary < latest_round && loose > limit.saturating_sub(fixed) / KEPT_PART {
                loose -= saving_of(&messages[boundary]);
                boundary += 1;
            }
        }
    }
    boundary
}

/// What a notice in the place of `part` saves. A result that loads tools must stay.
fn saving(part: &Part<'_>) -> usize {
    let is_content = |inner: &Kept<'_, Part<'_>>| {
        matches!(
            **inner,
            Part::Text(_) | Part::Image(_) | Part::File(_) | Part::Document(_)
        )
    };
    match part {
        Part::Result(result) if result.parts.iter().all(is_content) => {
            size(part).saturating_sub(PART_BYTES + NOTICE_BYTES)
        }
        _ => 0,
    }
}

/// The bytes of prompt that `part` stands for. Its JSON would not do: clients move their cache
/// markers from turn to turn.
fn size(part: &Part<'_>) -> usize {
    match part {
        Part::Text(text) => text.decode().len(),
        Part::Reasoning(reasoning) => reasoning.text.decode().len(),
        Part::Image(_) | Part::File(_) | Part::Audio(_) => MEDIA_BYTES,
        Part::Call(call) => PART_BYTES + call.name.len() + call.arguments.len(),
        _ => PART_BYTES + part.inner().iter().map(|inner| size(inner)).sum::<usize>(),
    }
}
