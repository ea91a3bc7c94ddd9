//! Finds values that stand for a value which someone has yet to supply.

use serde_json::Value;

use super::waiting::FoundBlock;
use crate::json::Escaped;
use crate::turn::History;
use crate::turn::conversation::Role;

/// Longer values, and those of several lines, are documents, which may well have placeholders of
/// their own.
const LONGEST: usize = 120;
/// How many suspects are sought in the history, which keeps the work linear.
const MOST_SOUGHT: usize = 4;

/// Words that ask the reader to fill something in.
const REQUESTS: [&str; 3] = ["your", "insert", "enter"];
/// What a lone word in angle brackets names, if it is no HTML tag.
const NOUNS: &str = "value name word keyword term string query file filename filepath path dir directory folder url id city location";

/// The first of `blocks` that has a placeholder for a value. `has_lead_in` says that words came
/// before.
///
/// A value that the user or a tool wrote is meant as it is, as in a search for `YOUR_API_KEY`.
pub(super) fn find<'a>(
    blocks: &'a [FoundBlock],
    has_lead_in: bool,
    history: &History,
) -> Option<&'a FoundBlock> {
    let mut known: Vec<String> = Vec::new();
    for (found, call) in blocks
        .iter()
        .flat_map(|found| std::iter::repeat(found).zip(&found.block.calls))
    {
        let Ok(arguments) = serde_json::from_str(&call.arguments) else {
            continue;
        };
        let mut suspects = Vec::new();
        collect("", arguments, has_lead_in, &mut suspects);
        for suspect in suspects {
            if known.contains(&suspect) {
                continue;
            }
            let has_it = |(role, text): (Role, Escaped<'_>)| {
                matches!(role, Role::User | Role::Tool) && text.decode().contains(&suspect)
            };
            if known.len() == MOST_SOUGHT || !history.texts().any(has_it) {
                return Some(found);
            }
            known.push(suspect);
        }
    }
    None
}

fn collect(key: &str, value: Value, has_lead_in: bool, suspects: &mut Vec<String>) {
    match value {
        Value::String(text) if text.len() <= LONGEST && !text.contains('\n') => {
            let (key, value) = (key.to_lowercase(), text.trim().to_lowercase());
            if is_plain_placeholder(&key, &value) || (has_lead_in && is_likely_placeholder(&value))
            {
                suspects.push(text);
            }
        }
        Value::Array(items) => items
            .into_iter()
            .for_each(|item| collect(key, item, has_lead_in, suspects)),
        Value::Object(members) => members
            .into_iter()
            .for_each(|(key, value)| collect(&key, value, has_lead_in, suspects)),
        _ => {}
    }
}

/// `...`, `cd <your folder>`, `[insert name]`, the command `rm -rf {directory}`, or the parameter's
/// own name, as in `<path>` or `{{path}}`.
fn is_plain_placeholder(key: &str, value: &str) -> bool {
    let asks = |inside: &str| {
        is_label(inside)
            && words(inside).count() > 1
            && words(inside).any(|word| REQUESTS.contains(&word))
    };
    let mut bracketed = value
        .split(['<', '[', '{'])
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(['>', ']', '}'])?.0));
    let names_key = |inside: &str| words(inside).any(|word| words(key).any(|part| part == word));
    let whole = [("<", ">"), ("{{", "}}"), ("{", "}"), ("[", "]")]
        .into_iter()
        .find_map(|brackets| label(value, brackets));
    let is_slot = |word: &str| {
        let inside = label(word, ("{", "}")).or_else(|| label(word, ("<", ">")));
        inside
            .and_then(|inside| words(inside).last())
            .is_some_and(|last| NOUNS.split(' ').any(|noun| noun == last))
    };
    let has_slot = matches!(key, "command" | "cmd") && value.split(' ').any(is_slot);
    matches!(value, "..." | "…" | "<...>")
        || bracketed.any(asks)
        || whole.is_some_and(names_key)
        || has_slot
}

/// `<search term>`, `<city>`, `YOUR_API_KEY`, `name_here` or `/path/to/file`. A model that has no
/// value also writes these into calls that it means, but then without a word before them.
fn is_likely_placeholder(value: &str) -> bool {
    let is_named = |inside: &str| {
        inside.contains(['_', ' '])
            || !inside.is_ascii()
            || NOUNS.split(' ').any(|noun| noun == inside)
    };
    let is_request = value.starts_with("your_")
        || value.starts_with("your-")
        || value.ends_with("_here")
        || value.ends_with(" goes here");
    label(value, ("<", ">")).is_some_and(is_named)
        || label(value, ("{{", "}}")).is_some()
        || (is_label(value) && is_request)
        || value.trim_start_matches('/').starts_with("path/to/")
}

/// What `value` has between `open` and `close`, if it is nothing else and only words.
fn label<'a>(value: &'a str, (open, close): (&str, &str)) -> Option<&'a str> {
    Some(value.strip_prefix(open)?.strip_suffix(close)?.trim()).filter(|inside| is_label(inside))
}

fn is_label(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|character| character.is_alphanumeric() || " _-".contains(character))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '_', '-']).filter(|word| !word.is_empty())
}
