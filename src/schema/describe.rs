//! Plain words for what a schema wants and for what came.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::node::{Branch, Node};
use super::tree::Value;
use super::types::Types;
use crate::json::Shape;

/// The characters of the model's own text that are shown back to it.
const MAX_SHOWN: usize = 80;
const MAX_LISTED: usize = 100;

/// `text`, cut to a length that suits a message.
pub(crate) fn shown(text: &str) -> Cow<'_, str> {
    text.char_indices()
        .nth(MAX_SHOWN)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Each of `words` once, between `separator`s.
pub(super) fn listed<'a>(
    words: impl Iterator<Item = impl Into<Cow<'a, str>>>,
    separator: &str,
) -> String {
    let mut words: Vec<Cow<'_, str>> = words
        .map(Into::into)
        .collect::<IndexSet<_>>()
        .into_iter()
        .collect();
    if words.len() > MAX_LISTED {
        let more = format!("and {} more", words.len() - MAX_LISTED);
        words.splice(MAX_LISTED.., [more.into()]);
    }
    words.join(separator)
}

/// Two readings, each from a little before the point where they part.
pub(super) fn two_readings(one: &str, other: &str) -> String {
    let shared = one
        .bytes()
        .zip(other.bytes())
        .take_while(|(one, other)| one == other)
        .count();
    let start = one.floor_char_boundary(shared.saturating_sub(MAX_SHOWN / 2));
    let lead = if start > 0 { "…" } else { "" };
    format!(
        "could mean {lead}{} or {lead}{}",
        shown(&one[start..]),
        shown(&other[start..])
    )
}

/// Such as `the string "1,000"`.
pub(super) fn given(value: Value<'_>) -> String {
    let noun = match value.kind() {
        Types::STRING => "the string ",
        Types::INTEGER | Types::FRACTION => "the number ",
        Types::LIST => "the list ",
        Types::OBJECT => "the object ",
        _ => "",
    };
    // Strict JSON has line breaks only between its tokens.
    format!("{noun}{}", shown(value.source()).replace(['\n', '\r'], " "))
}

/// Such as `an integer of at least 1, or null`.
pub(super) fn wanted(node: &Node<'_>) -> String {
    let members = match node.members().count() {
        0 => None,
        1 => Some(node.members().map(shown).collect()),
        _ => Some(format!(
            "one of {}",
            listed(node.members().map(shown), ", ")
        )),
    };
    let others = node
        .branches
        .iter()
        .filter(|branch| branch.members().is_none())
        .map(|branch| phrase(branch, node));
    Some(listed(members.into_iter().chain(others), ", or "))
        .filter(|words| !words.is_empty())
        .unwrap_or("a value".into())
}

fn phrase(branch: &Branch<'_>, node: &Node<'_>) -> String {
    let mut phrase = nouns(branch.types, false).join(" or ");
    let item = (branch.types == Types::LIST
        && branch.parts.iter().all(|part| part.prefix.is_empty()))
    .then(|| node.item(0))
    .filter(|item| !item.branches.is_empty());
    match item {
        Some(item) if item.members().next().is_some() && !item.wants_list() => {
            phrase += &format!(" whose items are each {}", wanted(&item));
        }
        Some(item) => {
            let types = item
                .branches
                .iter()
                .fold(Types::NONE, |types, branch| types | branch.types);
            phrase += &format!(" of {}", nouns(types, true).join(" or "));
        }
        None if branch.types == Types::OBJECT && branch.required().next().is_some() => {
            let key = |key| {
                branch.tag(key).map_or(Cow::from(key), |tag| {
                    format!("{key} set to {}", shown(tag)).into()
                })
            };
            phrase += &format!(" with {}", listed(branch.required().map(key), ", "));
        }
        None => {}
    }
    let limits = branch.parts.iter().flat_map(|part| &part.limits);
    let is_conditional = branch.parts.iter().any(|part| !part.conditions.is_empty());
    let further = is_conditional.then(|| "that meets the further conditions of the schema".into());
    let limits = listed(
        limits
            .filter_map(|(keyword, value)| limit(keyword, value))
            .chain(further),
        " and ",
    );
    if limits.is_empty() {
        phrase
    } else {
        format!("{phrase} {limits}")
    }
}

fn nouns(types: Types, plural: bool) -> Vec<&'static str> {
    const NOUNS: [(Types, [&str; 2]); 6] = [
        (Types::STRING, ["a string", "strings"]),
        (Types::INTEGER, ["an integer", "integers"]),
        (Types::BOOLEAN, ["a boolean", "booleans"]),
        (Types::LIST, ["a list", "lists"]),
        (Types::OBJECT, ["an object", "objects"]),
        (Types::NULL, ["null", "nulls"]),
    ];
    let noun = |(own, nouns): (Types, [&'static str; 2])| match own {
        Types::INTEGER if types.meets(Types::FRACTION) => ["a number", "numbers"],
        _ => nouns,
    };
    let nouns: Vec<_> = match types {
        Types::ALL => vec![["a value", "values"]],
        _ => NOUNS
            .into_iter()
            .filter(|(own, _)| types.meets(*own))
            .map(noun)
            .collect(),
    };
    nouns
        .into_iter()
        .map(|nouns| nouns[usize::from(plural)])
        .collect()
}

fn limit(keyword: &str, value: &str) -> Option<String> {
    let count = |bound: &str, noun: &str| {
        format!(
            "with {bound} {value} {noun}{}",
            if value == "1" { "" } else { "s" }
        )
    };
    Some(match keyword {
        "minimum" => format!("of at least {value}"),
        "maximum" => format!("of at most {value}"),
        "exclusiveMinimum" => format!("above {value}"),
        "exclusiveMaximum" => format!("below {value}"),
        "multipleOf" => format!("that is a multiple of {value}"),
        "minLength" => count("at least", "character"),
        "maxLength" => count("at most", "character"),
        "minItems" => count("at least", "item"),
        "maxItems" => count("at most", "item"),
        "minProperties" => count("at least", "key"),
        "maxProperties" => count("at most", "key"),
        "pattern" => format!("that matches {}", shown(value)),
        "uniqueItems" if value == "true" => "with no item twice".into(),
        _ => return None,
    })
}
