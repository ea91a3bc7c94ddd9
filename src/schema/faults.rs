//! Lists what is wrong with a call as it was sent, for the model that sent it.
//!
//! The validator's own list of errors can be exponential in a schema's unions. This walk follows
//! one branch.

use std::collections::HashSet;

use super::coerce::{MAX_DEPTH, NoReading};
use super::compiled::Schema;
use super::describe::{self, given, listed, shown, wanted};
use super::graph::{Id, ROOT};
use super::node::Branch;
use super::rules::RIVAL_KEYS;
use super::tree::Value;
use super::types::Types;

pub(super) const MAX_FAULTS: usize = 5;

/// One line for each of the first faults of `arguments`. The one that `failure` names is always
/// among them.
pub(super) fn faults(arguments: Value<'_>, schema: &Schema, failure: &NoReading) -> Vec<String> {
    let mut walk = Walk {
        schema,
        failure,
        faults: Vec::new(),
        depth: 0,
    };
    walk.value(arguments, &[ROOT], "");
    walk.faults.sort_by_key(|(at, _)| *at);
    walk.faults.into_iter().map(|(_, line)| line).collect()
}

struct Walk<'a> {
    schema: &'a Schema,
    failure: &'a NoReading,
    /// Each with the offset that orders it.
    faults: Vec<(usize, String)>,
    depth: usize,
}

impl Walk<'_> {
    fn value(&mut self, value: Value<'_>, ids: &[Id], path: &str) {
        if !self.has_room(value.range().end) || self.schema.fits(value, ids) {
            return;
        }
        let (node, before) = (self.schema.node(ids), self.faults.len());
        let is_failure = self.failure.at == value.range().start;
        self.depth += 1;
        match (value.kind(), &self.failure.readings[..]) {
            (_, [one, other]) if is_failure => {
                let (given, rivals) = (given(value), describe::two_readings(one, other));
                self.add(
                    value.range().start,
                    path,
                    &format!("expected {}; got {given}, which {rivals}", wanted(&node)),
                );
            }
            // Each level validates all that is below it, so the walk goes no deeper than coercion.
            _ if self.depth > MAX_DEPTH => {}
            (Types::OBJECT, _) => {
                if let [branch] = self.schema.branches_for(value, &node)[..] {
                    self.object(value, branch, path);
                }
            }
            (Types::LIST, _) => {
                if let [branch] = node.admitting(Types::LIST).collect::<Vec<_>>()[..] {
                    for (index, item) in value.items().enumerate() {
                        self.value(item, &branch.item(index), &format!("{path}[{index}]"));
                    }
                }
            }
            _ => {}
        }
        self.depth -= 1;
        if self.faults.len() == before {
            let wanted = if node.branches.is_empty() {
                "something else".into()
            } else {
                wanted(&node)
            };
            self.add(
                value.range().start,
                path,
                &format!("expected {wanted}; got {}", given(value)),
            );
        }
    }

    fn object(&mut self, object: Value<'_>, branch: &Branch<'_>, path: &str) {
        let path_to = |key: &str| {
            format!(
                "{path}{}{}",
                if path.is_empty() { "" } else { "." },
                shown(key).escape_debug()
            )
        };
        let mut seen: HashSet<_> = object.entries().map(|(key, _)| key.text()).collect();
        for key in branch.required() {
            if self.has_room(object.range().start + 1) && seen.insert(key.into()) {
                let wanted = wanted(&self.schema.node(&branch.member(key)));
                self.add(
                    object.range().end - 1,
                    &path_to(key),
                    &format!("required ({wanted}), but missing"),
                );
            }
        }
        for (key, value) in object.entries() {
            let (name, at) = (key.text(), key.range().start);
            if !self.has_room(value.range().end) {
                continue;
            }
            if self.failure.at == at && self.failure.reason == RIVAL_KEYS {
                self.add(
                    at,
                    &path_to(&name),
                    "names the same parameter as another key",
                );
            } else if branch.forbids(&name) {
                let allowed =
                    match listed(branch.declared().filter(|key| !branch.forbids(key)), ", ") {
                        keys if keys.is_empty() => String::new(),
                        keys => format!("; the allowed keys are {keys}"),
                    };
                self.add(at, &path_to(&name), &format!("not an allowed key{allowed}"));
            } else {
                self.value(value, &branch.member(&name), &path_to(&name));
            }
        }
    }

    /// Whether a fault in what ends at `end` can be listed. The last line is kept until the walk
    /// reaches the failure.
    fn has_room(&self, end: usize) -> bool {
        self.faults.len() + usize::from(end <= self.failure.at) < MAX_FAULTS
    }

    fn add(&mut self, at: usize, path: &str, fault: &str) {
        self.faults.push((
            at,
            format!(
                "{}: {fault}.",
                if path.is_empty() { "arguments" } else { path }
            ),
        ));
    }
}
