//! The rules for the keys of a failing object, which apply before its values are looked at.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::key_path::{self, Segment};
use super::{Location, NoReading, Slot};
use crate::record::Rule;
use crate::schema::node::Branch;
use crate::schema::rules::{KEY_ALIAS, KEY_SPELLING, MISSING_KEY, RIVAL_KEYS, UNKNOWN_KEY};
use crate::schema::tree::Value;
use crate::schema::types::Types;
use crate::schema::words::{fold, folds_like, names_a_limit, without_closing_tags};

/// The names that harnesses give to the same parameter.
const ALIASES: [&[&str]; 5] = [
    &["path", "file_path", "filename"],
    &["command", "cmd"],
    &["content", "contents", "file_text"],
    &["old_string", "old_str", "old_text"],
    &["new_string", "new_str", "new_text"],
];

/// A member of an object, and what becomes of its key.
pub(super) struct Member<'a> {
    pub key: Value<'a>,
    pub value: Value<'a>,
    /// The key that the member will have.
    pub name: Cow<'a, str>,
    pub change: KeyChange,
}

pub(super) enum KeyChange {
    Kept,
    Renamed(Rule),
    /// The key is a forbidden parameter, and its value is null.
    Dropped,
    /// The key is the first of the paths into one declared key, as in `edits[0].old`. The text is
    /// the value that all those paths spell together.
    Nested(String),
    /// The key is a later one of those paths.
    Merged,
}

/// Decides on each key of `object`, such that none is forbidden, missing or claimed twice.
pub(super) fn plan<'a>(
    object: Value<'a>,
    branch: &Branch<'a>,
    location: &Location<'_>,
) -> Result<Vec<Member<'a>>, NoReading> {
    let failure = |reason, at: Value<'_>, name: &str| {
        let slot = if branch.declares(name) {
            Slot::Property { name, object }
        } else {
            Slot::MapValue
        };
        NoReading::new(reason, at, &location.child(slot, &[]))
    };
    let member = |(key, value): (Value<'a>, _)| Member {
        key,
        value,
        name: key.text(),
        change: KeyChange::Kept,
    };
    let mut members: Vec<_> = object.entries().map(member).collect();
    let mut names = HashSet::new();
    if let Some(repeated) = members
        .iter()
        .find(|member| !names.insert(member.name.clone()))
    {
        return Err(failure(RIVAL_KEYS, repeated.key, &repeated.name));
    }

    let missing: Vec<_> = branch
        .required()
        .filter(|key| !names.contains(*key))
        .collect();
    let spellings = LazyCell::new(|| Spellings::new(branch.declared()));
    let mut paths: IndexMap<&str, Vec<(usize, Vec<Segment>)>> = IndexMap::new();
    let (mut ignored, mut ignored_limit) = (None, None);
    for (index, member) in members.iter_mut().enumerate() {
        let key = member.name.clone();
        if branch.declares(&key) || branch.maps(&key) {
            continue;
        }
        let spelled = spellings.declared_as(&key).map(|name| (KEY_SPELLING, name));
        if let Some((rule, name)) = spelled.or_else(|| Some((KEY_ALIAS, alias(&key, &missing)?))) {
            if !names.insert(name.into()) {
                return Err(failure(RIVAL_KEYS, member.key, name));
            }
            (member.name, member.change) = (name.into(), KeyChange::Renamed(rule));
        } else if let Some((name, segments)) = key_path::parse(&key, branch) {
            (member.name, member.change) = (name.into(), KeyChange::Merged);
            paths.entry(name).or_default().push((index, segments));
        } else if branch.forbids(&key) && member.value.is(Types::NULL) && location.is_root() {
            member.change = KeyChange::Dropped;
        } else if branch.forbids(&key) {
            return Err(failure(UNKNOWN_KEY, member.key, &key));
        } else if !member.value.is(Types::NULL) {
            ignored = ignored.or(Some(member.key));
            let is_limit = member.value.is(Types::BOOLEAN) || names_a_limit(&key);
            ignored_limit = ignored_limit.or(is_limit.then_some(member.key));
        }
    }
    // The model may count on a key that the tool ignores, if that key limits the call, as
    // `"dry_run": true` does, or if the model misnamed another one too.
    let has_misnamed = members
        .iter()
        .any(|member| !matches!(member.change, KeyChange::Kept));
    let ignored_limit = ignored_limit.filter(|_| branch.declared().next().is_some());
    if let Some(key) = ignored.filter(|_| has_misnamed).or(ignored_limit) {
        return Err(failure(UNKNOWN_KEY, key, &key.text()));
    }

    for (name, paths) in paths {
        let leaves = paths
            .iter()
            .map(|(index, segments)| (&segments[..], members[*index].value))
            .collect();
        let first = &mut members[paths[0].0];
        if !names.insert(name.into()) {
            return Err(failure(RIVAL_KEYS, first.key, name));
        }
        first.change = KeyChange::Nested(
            key_path::nest(leaves).ok_or_else(|| failure(UNKNOWN_KEY, first.key, name))?,
        );
    }
    match missing.into_iter().find(|key| !names.contains(*key)) {
        Some(key) => Err(failure(MISSING_KEY, object, key)),
        None => Ok(members),
    }
}

/// The declared keys by how they fold. Where two fold alike, neither is found.
pub(in crate::schema) struct Spellings<'a>(HashMap<String, Option<&'a str>>);

impl<'a> Spellings<'a> {
    pub fn new(declared: impl Iterator<Item = &'a str>) -> Self {
        let mut spellings = HashMap::new();
        for key in declared {
            let known = spellings.entry(fold(key).collect()).or_insert(Some(key));
            *known = known.filter(|known| *known == key);
        }
        Self(spellings)
    }

    /// The one declared key that `key` spells, apart from white space, a pair of quotes and closing
    /// tags.
    pub fn declared_as(&self, key: &str) -> Option<&'a str> {
        let key = without_closing_tags(key);
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| key.strip_prefix(quote)?.strip_suffix(quote));
        *self
            .0
            .get(&fold(unquoted.map_or(key, without_closing_tags)).collect::<String>())?
    }
}

/// The one `missing` key that `key` is another name for.
fn alias<'a>(key: &str, missing: &[&'a str]) -> Option<&'a str> {
    let is_in = |group: &[&str], key: &str| group.iter().any(|name| folds_like(name, key));
    let group = ALIASES.into_iter().find(|group| is_in(group, key))?;
    let mut named = missing.iter().copied().filter(|name| is_in(group, name));
    named
        .next()
        .filter(|first| named.all(|name| name == *first))
}
