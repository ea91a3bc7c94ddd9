//! Keys that spell a path, such as `edits[0].old`.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::MAX_DEPTH;
use crate::json::{Object, array};
use crate::schema::node::Branch;
use crate::schema::tree::Value;

/// One step of a path.
pub(super) enum Segment {
    Index(usize),
    Key(String),
}

/// The declared key that the path `key` starts at, and its further steps.
pub(super) fn parse<'a>(key: &str, branch: &Branch<'a>) -> Option<(&'a str, Vec<Segment>)> {
    let (head, mut rest) = key.split_at(key.find(['.', '['])?);
    let head = branch.property(head)?;
    let mut segments = Vec::new();
    while !rest.is_empty() && segments.len() < MAX_DEPTH {
        if let Some(after) = rest.strip_prefix('.') {
            let name;
            (name, rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            segments.push(Segment::Key(
                Some(name).filter(|name| !name.is_empty())?.into(),
            ));
        } else {
            let index;
            (index, rest) = rest.strip_prefix('[')?.split_once(']')?;
            segments.push(Segment::Index(index.parse().ok()?));
        }
    }
    rest.is_empty().then_some((head, segments))
}

/// The value that has each leaf at its path. `None` if the paths clash, or their indexes have a
/// gap.
pub(super) fn nest(leaves: Vec<(&[Segment], Value<'_>)>) -> Option<String> {
    if let [([], value)] = leaves[..] {
        return Some(value.source().into());
    }
    let (mut items, mut members) = (BTreeMap::<_, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
    for (path, value) in leaves {
        match path.split_first()? {
            (Segment::Index(index), rest) => items.entry(*index).or_default().push((rest, value)),
            (Segment::Key(key), rest) => members.entry(key).or_default().push((rest, value)),
        }
    }
    if items.is_empty() {
        let add =
            |object: Object, (key, leaves): (&String, _)| Some(object.with(key, nest(leaves)?));
        return members
            .into_iter()
            .try_fold(Object::new(), add)
            .map(Object::finish);
    }
    if !members.is_empty() || !items.keys().copied().eq(0..items.len()) {
        return None;
    }
    items
        .into_values()
        .map(nest)
        .collect::<Option<Vec<_>>>()
        .map(array)
}
