//! Finds what is odd about a valid call, for the record. The call passes all the same.

use std::cell::LazyCell;

use super::coerce::{Spellings, Step};
use super::node::Node;
use super::parameter::Parameter;
use super::rules::{FOREIGN_KEY, MARKUP_IN_STRING, MISCASED_KEY};
use super::tree::Value;
use super::types::Types;
use crate::json::Shape;
use crate::record::{Rule, Span};

/// What follows a `<` in the markup that ends a parameter or starts the next.
const MARKUP: [&str; 10] = [
    "/parameter>",
    "parameter=",
    "parameter name=",
    "/arg_value>",
    "arg_key>",
    "/invoke>",
    "/tool_call>",
    "｜DSML｜",
    "/｜DSML｜",
    "|tool_call",
];

/// A model that slips in a long list does so in its first items too, and a valid call should cost
/// little.
const ITEMS_SEEN: usize = 4;

/// The first sighting of each kind of oddity.
pub(super) fn suspicions(arguments: Value<'_>, node: &Node<'_>) -> Vec<Step> {
    let mut found = Vec::new();
    keys(arguments, node, &Parameter::Root, &mut found);
    let source = arguments.source();
    let markup = memchr::memchr_iter(b'<', source.as_bytes())
        .find(|at| {
            MARKUP
                .iter()
                .any(|markup| source[at + 1..].starts_with(markup))
        })
        .map(|at| arguments.range().start + at);
    if let Some(at) = markup {
        let key = arguments
            .entries()
            .find(|(_, value)| value.range().contains(&at))
            .map(|(key, _)| key.text());
        add(
            MARKUP_IN_STRING,
            at,
            &member(&Parameter::Root, &key.unwrap_or_default(), node),
            &mut found,
        );
    }
    found
}

fn keys(value: Value<'_>, node: &Node<'_>, path: &Parameter<'_>, found: &mut Vec<Step>) {
    if node.branches.is_empty() {
        return;
    }
    for (index, item) in value
        .items()
        .take(ITEMS_SEEN)
        .enumerate()
        .filter(|(_, item)| item.is_filled())
    {
        keys(item, &node.item(index), &Parameter::Item(path), found);
    }
    let spellings = LazyCell::new(|| Spellings::new(node.declared()));
    for (key, value) in value.entries() {
        let (name, at) = (key.text(), key.range().start);
        let is_data = || {
            node.admitting(Types::OBJECT)
                .any(|branch| branch.maps(&name) || branch.declared().next().is_none())
        };
        if !node.declares(&name) && !is_data() {
            match spellings.declared_as(&name) {
                Some(declared) => add(
                    MISCASED_KEY,
                    at,
                    &Parameter::Declared(path, declared),
                    found,
                ),
                None => add(FOREIGN_KEY, at, &Parameter::Undeclared(path), found),
            }
        } else if value.is_filled() {
            keys(
                value,
                &node.member(&name),
                &member(path, &name, node),
                found,
            );
        }
    }
}

fn member<'a>(parent: &'a Parameter<'a>, key: &'a str, node: &Node<'_>) -> Parameter<'a> {
    if node.declares(key) {
        Parameter::Declared(parent, key)
    } else {
        Parameter::Undeclared(parent)
    }
}

fn add(rule: Rule, at: usize, path: &Parameter<'_>, found: &mut Vec<Step>) {
    if found.iter().all(|suspicion| suspicion.rule != rule) {
        found.push(Step {
            rule,
            span: Span {
                at,
                removed: 0,
                inserted: 0,
            },
            parameter: path.name(),
            more: 0,
        });
    }
}
