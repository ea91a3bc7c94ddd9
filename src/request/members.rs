//! The one pass over a request's body.

use std::cell::RefCell;

use crate::json::Raw;

const MOST_REMEMBERED: usize = 1 << 20;

/// The members of `body` named in `keys`, one of which is `tools`, and the items of its member `messages`.
///
/// An agent declares the same tools on every turn, and comparing them with the last is far cheaper than finding the end
/// of so many short strings.
pub fn read_members<'a, const N: usize>(
    body: &'a str,
    keys: [&str; N],
    messages: &str,
) -> ([Raw<'a>; N], Vec<Raw<'a>>) {
    thread_local!(static LAST_TOOLS: RefCell<String> = const { RefCell::new(String::new()) });
    LAST_TOOLS.with_borrow_mut(|last| {
        let (fields, items) = Raw::new(body).fields_and_items(keys, messages, last);
        let tools = keys.iter().zip(fields).find(|(key, value)| **key == "tools" && value.is_array());
        if let Some((_, tools)) = tools.filter(|(_, tools)| tools.source().len() <= MOST_REMEMBERED) {
            tools.source().clone_into(last);
        }
        (fields, items)
    })
}
