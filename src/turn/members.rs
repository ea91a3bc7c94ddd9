//! The one pass over a request's body.

use super::Tools;
use crate::json::Raw;

/// The members of `body` named in `keys`, and the items of its member `messages`.
///
/// An agent declares the same tools on every turn, and comparing them with the last is far cheaper than finding the end
/// of so many short strings.
pub fn read_members<'a, const N: usize>(
    body: &'a str,
    keys: [&str; N],
    messages: &str,
) -> ([Raw<'a>; N], Vec<Raw<'a>>) {
    Tools::with_last_source(|last| Raw::new(body).fields_and_items(keys, messages, last))
}
