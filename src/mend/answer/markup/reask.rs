//! Decides whether blocks that give no call were an attempt at one, and words the re-ask.
//!
//! A harness takes markup that stays text for the final answer, and the work ends there. So the
//! model is told what was wrong, once. But a re-ask can also talk a model into an action that it
//! only meant to show or to offer, so there is none where the words around the markup speak to the
//! user.

use super::example::{is_remark, speaks_to_user};
use super::prompt::forbids_reask;
use super::waiting::FoundBlock;
use super::{CAPTIONED, PARTIAL, WORDS_FOLLOW};
use crate::dialect::{
    AMBIGUOUS, BROKEN, CUT, DAMAGED, FORBIDDEN, UNDECLARED, UNFIT, UNMARKED, is_marker_remnant,
};
use crate::mend::answer::Context;
use crate::record::Rule;

/// What the model is told of each objection that it can mend.
const COMPLAINTS: [(Rule, &str); 10] = [
    (
        BROKEN,
        "It does not parse. Every argument needs its name and a literal value.",
    ),
    (
        AMBIGUOUS,
        "It can be read in two ways: a key repeats, or a value's end is unclear.",
    ),
    (
        CUT,
        "It is not complete: a quote, a bracket or a closing tag is missing.",
    ),
    (
        DAMAGED,
        "Its markers are damaged, or are not those of a tool call.",
    ),
    (UNFIT, "Its arguments do not fit the tool's schema."),
    (
        UNDECLARED,
        "One of the calls names a tool that does not exist.",
    ),
    (UNMARKED, "It was written as plain text after other words."),
    (
        CAPTIONED,
        "It may be only an example. If it is, or if it needs the user's approval, do not make it.",
    ),
    (
        PARTIAL,
        "Another call in the message was written as plain text.",
    ),
    (
        WORDS_FOLLOW,
        "Words follow it, and a call must end the message.",
    ),
];

/// How many lines of a parser's or a schema's own words the model gets.
const MOST_DETAILS: usize = 8;

/// What to tell the model, if its turn ends in an attempt at a call. `reason` is the objection to
/// the block `flawed`, and `tail` is the text after the last of `blocks`.
pub(super) fn correction(
    blocks: &[FoundBlock],
    (reason, flawed): (Rule, &FoundBlock),
    tail: &str,
    context: &Context<'_>,
) -> Option<String> {
    let Context {
        request, settings, ..
    } = context;
    let (_, complaint) = COMPLAINTS.iter().find(|(rule, _)| *rule == reason)?;
    let tool = [flawed]
        .into_iter()
        .chain(blocks)
        .find_map(|found| found.block.site.tool.as_deref())?;
    let is_allowed = |found: &FoundBlock| {
        found.block.flaw != Some(FORBIDDEN) && settings.allows(found.block.rule)
    };
    if request.stored
        || request.format.is_some()
        || !request.choice.allows(tool)
        || !blocks.iter().all(is_allowed)
    {
        return None;
    }
    let last = blocks.last()?;
    // A block with no closer takes in all that follows it, such as "Shall I run it?".
    let last_line = last
        .text
        .trim_end()
        .rsplit_once('\n')
        .map_or("", |(_, line)| line);
    let has_swallowed_talk =
        !last_line.ends_with(['>', ']', '}', ')']) && speaks_to_user(last_line);
    let ends_turn = matches!(tail.trim(), "" | ".")
        || is_marker_remnant(tail.trim())
        || (reason != UNMARKED && is_remark(tail));
    // The doubt about a caption is whether it speaks to the user, and the model is told so.
    let mut lead_ins = blocks.iter().skip(usize::from(reason == CAPTIONED));
    if !ends_turn
        || has_swallowed_talk
        || is_sketch(last)
        || lead_ins.any(|found| speaks_to_user(&found.lead_in))
    {
        return None;
    }
    // Nothing is broken in these two, so they may be just what the user asked to see.
    if [UNMARKED, WORDS_FOLLOW].contains(&reason)
        && forbids_reask(&request.history.last_user_text())
    {
        return None;
    }
    let details = flawed.block.details.iter().take(MOST_DETAILS);
    let details = details.fold(String::new(), |all, line| all + "\n" + line);
    Some(format!(
        "Error: your last message has a call to {tool} that could not be run, so none of its calls ran. \
         {complaint}{details}\nMake all of those calls again as proper tool calls, with no other text. \
         If you did not mean to call a tool, say so."
    ))
}

/// Whether `found` shows a form and has no values, as `"arguments": {...}` and the signature
/// `write(path, content)` do.
fn is_sketch(found: &FoundBlock) -> bool {
    let text = found.text.trim_start_matches("```");
    let is_signature = !found.block.is_strong
        && !text
            .contains(|character: char| character.is_numeric() || "\"'=[{./".contains(character));
    let gaps = ["(...)", "{...}", "{…}", "(…)"];
    found.block.calls.is_empty() && (is_signature || gaps.iter().any(|gap| text.contains(gap)))
}
