//! Text from clients and models in a form that cannot drive a terminal: control characters, and
//! those that reorder text, are escaped.

use std::borrow::Cow;
use std::fmt::Write;

/// `text` as one line that is safe to print.
pub fn safe(text: &str) -> Cow<'_, str> {
    escape(text, is_unsafe, as_in_rust)
}

/// As [`safe`], but line feeds and tabs stay.
pub fn safe_lines(text: &str) -> Cow<'_, str> {
    escape(
        text,
        |c| is_unsafe(c) && !matches!(c, '\n' | '\t'),
        as_in_rust,
    )
}

/// The same JSON value, safe to print. JSON escapes the characters below a space itself, and the
/// other unsafe ones can only stand in a string.
pub fn safe_json(json: &str) -> Cow<'_, str> {
    let as_in_json = |c, out: &mut String| {
        let _cannot_fail = write!(out, "\\u{:04x}", u32::from(c));
    };
    escape(json, |c| c > '~' && is_unsafe(c), as_in_json)
}

fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn as_in_rust(c: char, out: &mut String) {
    out.extend(c.escape_default());
}

fn escape(
    text: &str,
    must_escape: impl Fn(char) -> bool,
    spell: fn(char, &mut String),
) -> Cow<'_, str> {
    if !text.contains(&must_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if must_escape(c) {
            spell(c, &mut escaped)
        } else {
            escaped.push(c)
        }
    }
    Cow::Owned(escaped)
}
