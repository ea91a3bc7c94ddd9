//! Every rule by name, for settings, the manual and the corpus's coverage.

use crate::mend::answer::{arguments, cut_prompt, loops, markup, repeats, swallowed, unfinished};
use crate::mend::request::rejected;
use crate::mend::{answer, request};
use crate::record::{Rule, Stage};
use crate::{dialect, json, schema, wire};

/// The rules that change a turn.
pub fn repairs() -> impl Iterator<Item = Rule> {
    let listed = [
        json::RULES,
        schema::RULES,
        arguments::RULES,
        loops::RULES,
        rejected::RULES,
        swallowed::RULES,
        unfinished::RULES,
        wire::RULES,
    ];
    listed.into_iter().flatten().copied().chain(markup::rules())
}

/// The reasons to leave a defect as it is.
pub fn refusals() -> impl Iterator<Item = Rule> {
    [
        json::REFUSALS,
        schema::REFUSALS,
        arguments::REFUSALS,
        dialect::FLAWS,
        markup::REFUSALS,
        swallowed::REFUSALS,
        wire::REFUSALS,
        answer::REFUSALS,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// What is recorded though the reply is unchanged.
pub fn notes() -> impl Iterator<Item = Rule> {
    [
        schema::NOTES,
        arguments::NOTES,
        arguments::own::NOTES,
        markup::NOTES,
        repeats::NOTES,
        cut_prompt::NOTES,
        rejected::NOTES,
        request::NOTES,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// The rules that a setting can turn off: all repairs but those of the wire, without which no
/// client could read the turn.
pub fn switchable() -> impl Iterator<Item = Rule> {
    repairs().filter(|rule| rule.stage != Stage::Wire)
}

/// The rule, reason or note that a record names.
pub fn find(stage: Stage, name: &str) -> Option<Rule> {
    repairs()
        .chain(refusals())
        .chain(notes())
        .find(|rule| rule.stage == stage && rule.name == name)
}
