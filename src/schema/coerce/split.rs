//! When text with commas is a list.

use super::Slot;
use super::scalars::members_like;
use crate::json::Shape;
use crate::schema::node::Node;
use crate::schema::number;
use crate::schema::types::Types;

/// The items that `text` lists for the list `node`, unless it could as well be one item.
pub(super) fn split<'a>(text: &'a str, node: &Node<'_>, slot: Slot<'_>) -> Option<Vec<&'a str>> {
    let pieces: Vec<_> = text.split(',').map(str::trim).collect();
    if pieces.len() < 2 || pieces.contains(&"") {
        return None;
    }
    (is_typed(text.trim(), &pieces, node) || is_free(text, &pieces, &node.item(0), slot))
        .then_some(pieces)
}

/// Each piece is a number or an enum member, and the whole is neither.
fn is_typed(text: &str, pieces: &[&str], list: &Node<'_>) -> bool {
    let first = list.item(0);
    let is_one_number = first.wants(Types::NUMBER)
        && number::is_one_with_commas(text, first.wants(Types::FRACTION));
    let is_item = |(index, piece): (usize, &&str)| {
        let item = list.item(index);
        (item.wants(Types::NUMBER) && number::is_number(piece))
            || !members_like(piece, &item).is_empty()
    };
    !is_one_number
        && members_like(text, &first).is_empty()
        && pieces.iter().enumerate().all(is_item)
}

/// Each piece is a whole path by its own look, or the key is named for paths and each piece is a
/// bare word. A mix may be one path with a comma in it: `docs/Smith,J.pdf`.
fn is_free(text: &str, pieces: &[&str], item: &Node<'_>, slot: Slot<'_>) -> bool {
    let is_plain = |piece: &&str| {
        piece
            .chars()
            .all(|character| character.is_alphanumeric() || "_-./*".contains(character))
    };
    let is_named_for_paths = match slot {
        Slot::Property { name, .. } => ["paths", "files"]
            .iter()
            .any(|word| name.to_lowercase().ends_with(word)),
        _ => false,
    };
    item.wants(Types::STRING)
        && pieces.iter().all(is_plain)
        && (pieces.iter().all(|piece| is_whole_path(piece))
            || share_a_folder(pieces)
            || (is_named_for_paths && !text.contains([' ', '.', '/'])))
}

/// `a.rs`, `src/` or `docs/*`, but not `docs/Smith`, `J.Smith` or `v1.2`.
fn is_whole_path(piece: &str) -> bool {
    let is_extension = |end: &str| end.starts_with(char::is_lowercase) && !end.contains('/');
    piece.ends_with('/')
        || piece.ends_with("/*")
        || piece
            .rsplit_once('.')
            .is_some_and(|(_, end)| is_extension(end))
}

/// `src/api, src/cli`.
fn share_a_folder(pieces: &[&str]) -> bool {
    let folder = pieces
        .first()
        .and_then(|first| first.get(..=first.find('/')?));
    folder.is_some_and(|folder| {
        !folder.starts_with(char::is_numeric)
            && pieces.iter().all(|piece| piece.starts_with(folder))
    })
}
