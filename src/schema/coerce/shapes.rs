//! The rules that turn strings, lists and objects into one another. What they yield is coerced in
//! turn.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::split::split;
use super::{Candidates, Coerced, Coercer, Failing, NoReading, Reading, Slot, work_of};
use crate::basics::Completion;
use crate::json::{self, Quoted, Raw, Shape, array, quote};
use crate::record::Rule;
use crate::schema::node::Node;
use crate::schema::rules::{DECODE, INDEXED, ITEM, JSON_TEXT, SPLIT, UNWRAP, WRAP};
use crate::schema::tree::Value;
use crate::schema::types::Types;
use crate::schema::words::without_closing_tags;

/// The strings that may be a whole document.
const DOCUMENT_KEYS: [&str; 5] = ["content", "contents", "text", "body", "data"];
/// The words that may stand for an empty list.
const NO_ITEMS: [&str; 5] = ["null", "none", "nil", "undefined", "n/a"];

impl Coercer<'_> {
    pub(super) fn shapes(&self, candidates: &mut Candidates<'_>) -> Result<(), NoReading> {
        let failing = candidates.failing;
        let Failing {
            value,
            location,
            node,
        } = failing;
        // `"[1, 2]"` for a list.
        if let Some(decoded) = value.as_str().and_then(|text| decode(&text, node)) {
            let outcome = self.derived(&decoded.text, value, location, |value| {
                self.value(value, &location.again())
            });
            let rules = decoded.repairs.into_iter().rev().chain([DECODE]);
            candidates.offer(outcome.map(|reading| {
                rules.fold(reading, |reading, rule| reading.after(rule, failing))
            }))?;
        }
        // `{"path": "a.json", "content": {"a": 1}}`, where the content is a string.
        if node.wants(Types::STRING)
            && value.is(Types::LIST | Types::OBJECT)
            && is_json_document(value, location.slot)
        {
            // Strings may be the document's lines, or a list that is the document.
            if value.is_filled()
                && value.is(Types::LIST)
                && value.items().all(|item| item.is(Types::STRING))
            {
                return Ok(());
            }
            self.offer(JSON_TEXT, quote(value.source()), candidates)?;
        }
        // `["README.md"]` for a string.
        if let Some(item) = sole_item(value, node) {
            candidates.offer(
                self.value(item, &location.again())
                    .map(|reading| reading.after(UNWRAP, failing)),
            )?;
        }
        if node.wants_list() && !location.is_root() {
            self.lists(candidates)?;
        }
        Ok(())
    }

    /// The rules that make a list.
    fn lists(&self, candidates: &mut Candidates<'_>) -> Result<(), NoReading> {
        let failing = candidates.failing;
        let Failing {
            value,
            location,
            node,
        } = failing;
        let mut offer = |rule: Rule, list: String| {
            let outcome = self.derived(&list, value, location, |list| self.list(list, failing));
            candidates.offer(outcome.map(|reading| reading.after(rule, failing)))
        };
        if let Some(list) = indexed(value).filter(|_| !node.wants_object()) {
            offer(INDEXED, list)?;
        }
        if let Some(list) = under_item(value) {
            offer(ITEM, list)?;
        }
        // In a list of lists, `[1, 2]` could be one row or two.
        if matches!(location.slot, Slot::Item) {
            return Ok(());
        }
        let text = value.text();
        self.spend(
            text.matches(',').count() * work_of(&node.item(0)),
            value,
            location,
        )?;
        if let Some(pieces) = split(&text, node, location.slot) {
            offer(SPLIT, array(pieces.into_iter().map(Quoted)))?;
        }
        if is_one_item(value) {
            offer(WRAP, array([value.source()]))?;
        }
        Ok(())
    }

    /// A list that a rule has made, with its items coerced.
    fn list(&self, value: Value<'_>, Failing { location, node, .. }: Failing<'_>) -> Coerced {
        if self.fits(value, location)? {
            return Ok(Reading::unchanged(value));
        }
        let mut candidates = Candidates::new(Failing {
            value,
            location,
            node,
        });
        self.items(&mut candidates)?;
        candidates.finish()
    }
}

/// The JSON inside a string.
struct Decoded {
    text: String,
    /// The rules of JSON repair that the text needed.
    repairs: Vec<Rule>,
}

fn decode(text: &str, node: &Node<'_>) -> Option<Decoded> {
    if !node.wants(Types::LIST | Types::OBJECT) && node.members().next().is_none() {
        return None;
    }
    let is_member = |text: &str| {
        node.members()
            .any(|member| Raw::new(member).as_str().is_some_and(|own| own == text))
    };
    let mut text = Cow::Borrowed(text);
    for _ in 0..2 {
        let decoded = parse(without_closing_tags(&text), node)?;
        match Raw::new(&decoded.text).as_str() {
            Some(inner) if !is_member(&inner) => text = inner.into_owned().into(),
            _ => return Some(decoded),
        }
    }
    None
}

/// All of `text` as one list, object or string. No bracket is added, and nothing after the value is
/// dropped.
fn parse(text: &str, node: &Node<'_>) -> Option<Decoded> {
    if !text.starts_with(['[', '{', '"']) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if values.next()?.is_ok() {
        return (values.byte_offset() == text.len()).then(|| Decoded {
            text: text.into(),
            repairs: Vec::new(),
        });
    }
    let repaired = json::repair(text, node.clone(), Completion::Unproven).ok()?;
    let mut repairs = Vec::new();
    for edit in repaired.edits {
        if !repairs.contains(&edit.rule) {
            repairs.push(edit.rule);
        }
    }
    Some(Decoded {
        text: repaired.text,
        repairs,
    })
}

/// Whether `slot` holds a document, and the rest of its object says that it is JSON.
fn is_json_document(document: Value<'_>, slot: Slot<'_>) -> bool {
    let Slot::Property { name, object } = slot else {
        return false;
    };
    let is_json_type = |(key, value): (Value<'_>, Value<'_>)| {
        let media_type = || {
            value
                .text()
                .split(';')
                .next()
                .unwrap_or_default()
                .trim()
                .to_lowercase()
        };
        key.text().eq_ignore_ascii_case("content-type")
            && ["/json", "+json"]
                .iter()
                .any(|end| media_type().ends_with(end))
    };
    let says_json = |key: Value<'_>, sibling: Value<'_>| {
        // A sentence such as "Load config.json" does not name the file that is written.
        let is_name =
            || !sibling.text().contains(' ') || key.text().to_lowercase().contains("path");
        (sibling.text().ends_with(".json") && is_name()) || sibling.entries().any(is_json_type)
    };
    DOCUMENT_KEYS.contains(&name)
        && object
            .entries()
            .any(|(key, value)| value.range() != document.range() && says_json(key, value))
}

/// The one item of a list that stands where no list may.
fn sole_item<'a>(list: Value<'a>, node: &Node<'_>) -> Option<Value<'a>> {
    let mut items = list.items();
    let item = items
        .next()
        .filter(|_| items.next().is_none() && !node.admits(Types::LIST))?;
    match item.kind() {
        Types::NULL | Types::LIST => None,
        Types::OBJECT => node.wants_object().then_some(item),
        _ => Some(item),
    }
}

/// Whether `value` cannot be meant as several items, or as none.
fn is_one_item(value: Value<'_>) -> bool {
    match value.as_str() {
        Some(text) => {
            // Each script has separators of its own, such as `，`, `、` and `،`.
            let is_separator = |character: char| {
                character.is_whitespace()
                    || matches!(character, ',' | ';' | '|')
                    || !(character.is_ascii() || character.is_alphanumeric())
            };
            !text.is_empty()
                && !text.contains(is_separator)
                && !text.starts_with(['[', '{', '<', '"', '\'', '`'])
                && !NO_ITEMS.iter().any(|word| word.eq_ignore_ascii_case(&text))
        }
        None => value.is(Types::NUMBER) || value.entries().next().is_some(),
    }
}

/// The values of an object whose keys are exactly `0` to n−1, as a list.
fn indexed(object: Value<'_>) -> Option<String> {
    let mut items = vec![None; object.entries().count()];
    for (key, value) in object.entries() {
        let key = key.text();
        let index = key
            .parse::<usize>()
            .ok()
            .filter(|index| index.to_string() == key)?;
        *items.get_mut(index)? = Some(value.source());
    }
    items
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .filter(|items| !items.is_empty())
        .map(array)
}

/// The list that an object with the one key `item` stands for.
fn under_item(object: Value<'_>) -> Option<String> {
    let mut entries = object.entries();
    let (_, value) = entries
        .next()
        .filter(|(key, _)| key.text() == "item" && entries.next().is_none())?;
    match value.kind() {
        Types::LIST => Some(value.source().into()),
        // This may be the list in a string, or one odd item.
        Types::STRING if value.text().trim_start().starts_with('[') => None,
        _ => Some(array([value.source()])),
    }
}
