//! What a schema says of one place in a value, through references, `allOf` and unions.

use std::ptr;

use super::graph::{Id, Part};
use super::types::Types;
use crate::json::{PathStep, Shape};

/// A place with more ways to be valid is treated as one of which nothing is known.
const MAX_BRANCHES: usize = 256;

/// What a schema says of one place in a value.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The ways to be valid here. With none, nothing is known.
    pub(super) branches: Vec<Branch<'a>>,
}

impl<'a> Node<'a> {
    /// The node of a value with no schema.
    pub const ANY: Node<'static> = Node {
        branches: Vec::new(),
    };

    /// The place to which all the parts `ids` apply.
    pub(super) fn new(graph: &'a [Part], ids: &[Id]) -> Self {
        let start = vec![Branch {
            graph,
            parts: Vec::new(),
            types: Types::ALL,
        }];
        Self {
            branches: ids
                .iter()
                .try_fold(start, |branches, &id| narrow(branches, &graph[id]))
                .unwrap_or_default(),
        }
    }

    /// Whether a string may stand here, or the schema says nothing.
    pub fn admits_string(&self) -> bool {
        self.admits(Types::STRING)
    }

    /// Whether the schema names a list among the types here.
    pub fn wants_list(&self) -> bool {
        self.wants(Types::LIST)
    }

    /// Whether the schema names an object among the types here.
    pub fn wants_object(&self) -> bool {
        self.wants(Types::OBJECT)
    }

    /// Whether `value` may stand at `path` with no coercion, by its keys, its type and any `enum`.
    /// Of a string, a list or an object, `value` may be only the first character.
    pub fn fits(&self, path: &[PathStep], value: &str) -> bool {
        match path {
            [PathStep::Key(key), rest @ ..] => {
                (self.declares(key) || self.declared().next().is_none())
                    && self.member(key).fits(rest, value)
            }
            [PathStep::Index(index), rest @ ..] => self.item(*index).fits(rest, value),
            [] => {
                let types = match value.as_bytes().first() {
                    Some(b'{') => Types::OBJECT,
                    Some(b'[') => Types::LIST,
                    Some(b'"') => Types::STRING,
                    Some(b'n') => Types::NULL,
                    Some(b't' | b'f') => Types::BOOLEAN,
                    _ if value.contains(['.', 'e', 'E']) => Types::FRACTION,
                    _ => Types::INTEGER,
                };
                let is_member = self.members().next().is_none()
                    || self.members().any(|own| own.starts_with(value));
                self.admits(types) && is_member
            }
        }
    }

    /// Whether one of `types` may stand here.
    pub(super) fn admits(&self, types: Types) -> bool {
        self.branches.is_empty() || self.admitting(types).next().is_some()
    }

    /// Whether the schema names one of `types` here.
    pub(super) fn wants(&self, types: Types) -> bool {
        self.admitting(types)
            .any(|branch| branch.types != Types::ALL)
    }

    /// The branches in which one of `types` may stand.
    pub(super) fn admitting(&self, types: Types) -> impl Iterator<Item = &Branch<'a>> + Clone {
        self.branches
            .iter()
            .filter(move |branch| branch.types.meets(types))
    }

    /// The source text of each `enum` member and `const` here.
    pub(super) fn members(&self) -> impl Iterator<Item = &'a str> + Clone {
        self.branches
            .iter()
            .filter_map(Branch::members)
            .flatten()
            .map(String::as_str)
    }

    /// The union of what each branch that admits `container` says of one place inside it.
    fn inside(&self, container: Types, place: impl Fn(&Branch<'a>) -> Option<Vec<Id>>) -> Self {
        let (mut places, mut branches) = (Vec::new(), Vec::new());
        for branch in self.admitting(container) {
            let Some(ids) = place(branch).filter(|ids| !places.contains(ids)) else {
                continue;
            };
            let node = Self::new(branch.graph, &ids);
            if node.branches.is_empty() || branches.len() + node.branches.len() > MAX_BRANCHES {
                return Node::ANY;
            }
            branches.extend(node.branches);
            places.push(ids);
        }
        Self { branches }
    }
}

impl Shape for Node<'_> {
    fn declared(&self) -> impl Iterator<Item = &str> {
        self.admitting(Types::OBJECT)
            .flat_map(|branch| branch.declared())
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let objects = self.admitting(Types::OBJECT);
        let first = objects.clone().take(1).flat_map(|branch| branch.required());
        first.filter(move |key| objects.clone().all(|branch| branch.requires(key)))
    }

    fn declares(&self, key: &str) -> bool {
        self.admitting(Types::OBJECT)
            .any(|branch| branch.declares(key))
    }

    fn forbids(&self, key: &str) -> bool {
        self.admitting(Types::OBJECT)
            .map(|branch| branch.forbids(key))
            .reduce(|all, one| all && one)
            == Some(true)
    }

    fn member(&self, key: &str) -> Self {
        self.inside(Types::OBJECT, |branch| {
            (!branch.forbids(key)).then(|| branch.member(key))
        })
    }

    fn item(&self, index: usize) -> Self {
        self.inside(Types::LIST, |branch| Some(branch.item(index)))
    }
}

/// What is left of `branches` once `part` applies too. `None` if its unions make too many.
fn narrow<'a>(mut branches: Vec<Branch<'a>>, part: &'a Part) -> Option<Vec<Branch<'a>>> {
    // A union that is reached twice has had its choice, and a second would square the branches.
    if !part.unions.is_empty()
        && branches
            .iter()
            .all(|branch| branch.parts.iter().any(|own| ptr::eq(*own, part)))
    {
        return Some(branches);
    }
    branches.retain_mut(|branch| {
        branch.parts.push(part);
        branch.types = branch.types & part.types;
        branch.types != Types::NONE
    });
    let Some(graph) = branches.first().map(|branch| branch.graph) else {
        return Some(branches);
    };
    for &id in &part.all {
        branches = narrow(branches, &graph[id])?;
    }
    for union in &part.unions {
        let mut pooled = Vec::new();
        for &id in union {
            pooled.extend(narrow(branches.clone(), &graph[id])?);
            if pooled.len() > MAX_BRANCHES {
                return None;
            }
        }
        branches = pooled;
    }
    Some(branches)
}

/// One way to be valid: parts that apply together, with a choice made in each union.
#[derive(Clone, Debug)]
pub(super) struct Branch<'a> {
    graph: &'a [Part],
    pub parts: Vec<&'a Part>,
    pub types: Types,
}

impl<'a> Branch<'a> {
    /// The source text of the only values that may stand here.
    pub fn members(&self) -> Option<&'a [String]> {
        self.parts
            .iter()
            .filter_map(|part| part.members.as_deref())
            .min_by_key(|members| members.len())
    }

    /// The keys that the branch names. One that several parts name comes once for each.
    pub fn declared(&self) -> impl Iterator<Item = &'a str> {
        let keys = |part: &&'a Part| {
            let part = *part;
            part.properties.keys().chain(
                part.required
                    .iter()
                    .filter(|key| !part.properties.contains_key(*key)),
            )
        };
        self.parts.iter().flat_map(keys).map(String::as_str)
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.parts
            .iter()
            .flat_map(|part| &part.required)
            .map(String::as_str)
    }

    pub fn declares(&self, key: &str) -> bool {
        self.parts
            .iter()
            .any(|part| part.properties.contains_key(key) || part.required.contains(key))
    }

    /// The schema's own copy of `key`, if it is among the properties.
    pub fn property(&self, key: &str) -> Option<&'a str> {
        self.parts
            .iter()
            .find_map(|part| part.properties.get_key_value(key))
            .map(|(key, _)| key.as_str())
    }

    pub fn requires(&self, key: &str) -> bool {
        self.parts.iter().any(|part| part.required.contains(key))
    }

    /// Whether the description of this object, or of its `key`, may give null or an empty value a
    /// meaning.
    pub fn explains_null(&self, key: &str) -> bool {
        let member = Node::new(self.graph, &self.member(key));
        member
            .branches
            .iter()
            .chain([self])
            .flat_map(|branch| &branch.parts)
            .any(|part| part.explains_null)
    }

    pub fn forbids(&self, key: &str) -> bool {
        let ids = self.member(key);
        let is_sealed = self.parts.iter().any(|part| part.sealed)
            && self.parts.iter().all(|part| part.conditions.is_empty());
        ids.iter().any(|&id| self.graph[id].types == Types::NONE) || (is_sealed && ids.is_empty())
    }

    /// Whether `key` is the key of a map here, and so is data.
    pub fn maps(&self, key: &str) -> bool {
        !self.declares(key)
            && self
                .member(key)
                .iter()
                .any(|&id| self.graph[id].types != Types::NONE)
    }

    /// The parts that apply to the value under `key`.
    pub fn member(&self, key: &str) -> Vec<Id> {
        let mut ids = Vec::new();
        for part in &self.parts {
            let before = ids.len();
            ids.extend(part.properties.get(key));
            ids.extend(
                part.patterns
                    .iter()
                    .filter(|(pattern, _)| pattern.matches(key))
                    .map(|(_, id)| id),
            );
            ids.extend(part.others.filter(|_| ids.len() == before));
        }
        distinct(ids)
    }

    /// The source text of the one value that `key` may have, if it is a tag.
    pub fn tag(&self, key: &str) -> Option<&'a str> {
        let node = self
            .declares(key)
            .then(|| Node::new(self.graph, &self.member(key)))?;
        let mut members = node.members();
        members
            .next()
            .filter(|_| members.next().is_none() && node.branches.len() == 1)
    }

    /// The parts that apply to the item at `index`.
    pub fn item(&self, index: usize) -> Vec<Id> {
        distinct(
            self.parts
                .iter()
                .filter_map(|part| part.prefix.get(index).copied().or(part.items))
                .collect(),
        )
    }
}

/// A part that is reached twice would otherwise double at each level of a recursive schema.
pub(super) fn distinct(mut ids: Vec<Id>) -> Vec<Id> {
    ids.sort_unstable();
    ids.dedup();
    ids
}
