//! Picks the one object that is meant out of several in a row, as in `{}{"a": 1}`. A *root* is a
//! value at the top level of the text.

use std::collections::BTreeMap;
use std::ops::Range;

use super::rules::{DIFFERENT_OBJECTS, EXTRA_OBJECT};
use super::{Refused, apply, edit};
use crate::json::Raw;
use crate::record::Edit;

/// Adds to `edits` the removal of each root that is empty or a repeat.
pub(super) fn keep_one(
    text: &str,
    roots: &[Range<usize>],
    mut edits: Vec<Edit>,
) -> Result<Vec<Edit>, Refused> {
    let [first, .., last] = roots else {
        return Ok(edits);
    };
    let rendered = roots.iter().map(|root| (root, render(text, root, &edits)));
    let mut filled = rendered.filter(|(_, value)| !Raw::new(value).is_blank());
    let (kept, mut value) = filled.next().unwrap_or((first, String::new()));
    // Each is compared with the one before, so that a long first one is read only once.
    for (root, next) in filled {
        if !is_same(Raw::new(&value), Raw::new(&next)) {
            return Err(Refused::between(
                DIFFERENT_OBJECTS,
                root.start,
                [value, next],
            ));
        }
        value = next;
    }

    let dropped = [first.start..kept.start, kept.end..last.end]
        .into_iter()
        .filter(|range| !range.is_empty());

    for range in dropped {
        edits.splice(within(&edits, &range), [edit(range, "", EXTRA_OBJECT)]);
    }
    Ok(edits)
}

/// One root, after those of the sorted `edits` that lie in it.
pub(super) fn render(text: &str, root: &Range<usize>, edits: &[Edit]) -> String {
    apply(text, root.clone(), &edits[within(edits, root)])
}

fn within(edits: &[Edit], range: &Range<usize>) -> Range<usize> {
    edits.partition_point(|edit| edit.at().start < range.start)
        ..edits.partition_point(|edit| edit.at().end <= range.end)
}

/// Whether two strict values differ only in spacing, escapes and the order of keys. Numbers keep
/// every digit.
pub(super) fn is_same(one: Raw<'_>, other: Raw<'_>) -> bool {
    if one == other {
        true
    } else if one.is_object() && other.is_object() {
        let [one, other] = [one, other].map(|object| object.members().collect::<BTreeMap<_, _>>());
        one.keys().eq(other.keys())
            && one
                .values()
                .zip(other.values())
                .all(|(one, other)| is_same(*one, *other))
    } else if one.is_array() && other.is_array() {
        one.items().count() == other.items().count()
            && one
                .items()
                .zip(other.items())
                .all(|(one, other)| is_same(one, other))
    } else {
        one.as_str()
            .is_some_and(|text| Some(text) == other.as_str())
    }
}
