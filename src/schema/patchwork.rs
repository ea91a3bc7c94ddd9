//! JSON text in the making, which refers to the long values in it that are indexed already.
//!
//! Coercion rewrites a call from the inside out. A level that copied the one below would index and validate it again,
//! at a cost of the square of the depth. So the level below is grafted on, with all that is known about it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::tree::{SHORT, Value};
use crate::json::quote;

/// What stands in the text for a graft. No JSON value begins with it.
pub(super) const HOLE: u8 = b'@';

/// Strict JSON text, once each hole is filled with its graft. `Display` does that.
#[derive(Clone, Debug, Default)]
pub(super) struct Patchwork<'a> {
    text: Cow<'a, str>,
    /// In the order of their holes.
    grafts: Vec<Graft<'a>>,
}

#[derive(Clone, Copy, Debug)]
struct Graft<'a> {
    at: usize,
    value: Value<'a>,
    /// The length of the value when it is written out.
    len: usize,
}

impl<'a> Patchwork<'a> {
    pub fn plain(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), grafts: Vec::new() }
    }

    /// A value that is copied if it is short, and grafted if not.
    pub fn of(value: Value<'a>) -> Self {
        let value = value.target();
        if !value.is_long() {
            return Self::plain(value.source());
        }
        let graft = Graft { at: 0, value, len: value.patchwork().len_of(value.range()) };
        Self { text: char::from(HOLE).to_string().into(), grafts: vec![graft] }
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(["[", "]"], items)
    }

    pub fn object<'k>(members: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self::joined(
            ["{", "}"],
            members.into_iter().map(|(key, value)| Self::joined([&(quote(key) + ":"), ""], [value])),
        )
    }

    /// Whether it is long, and more than a graft.
    pub fn needs_index(&self) -> bool {
        self.len() > SHORT && self.text.len() > 1
    }

    /// The text, with its holes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its length when it is written out.
    pub fn len(&self) -> usize {
        self.len_of(0..self.text.len())
    }

    /// The length of a part of the text when it is written out.
    pub fn len_of(&self, range: Range<usize>) -> usize {
        range.len() + self.grafts_in(range).iter().map(|graft| graft.len - 1).sum::<usize>()
    }

    /// The value that the hole at the offset `at` stands for.
    #[cold]
    pub fn grafted_at(&self, at: usize) -> Option<Value<'a>> {
        self.grafts_in(at..at + 1).first().map(|graft| graft.value)
    }

    pub fn append(&mut self, other: &Self) {
        self.append_part(other, 0..other.text.len());
    }

    pub fn append_part(&mut self, other: &Self, range: Range<usize>) {
        let moved = |graft: &Graft<'a>| Graft { at: self.text.len() + graft.at - range.start, ..*graft };
        self.grafts.extend(other.grafts_in(range.clone()).iter().map(moved));
        self.text.to_mut().push_str(&other.text[range]);
    }

    fn joined([open, close]: [&str; 2], parts: impl IntoIterator<Item = Self>) -> Self {
        let mut patchwork = Self::plain(open.to_owned());
        for (index, part) in parts.into_iter().enumerate() {
            patchwork.text.to_mut().push_str(if index > 0 { "," } else { "" });
            patchwork.append(&part);
        }
        patchwork.text.to_mut().push_str(close);
        patchwork
    }

    fn grafts_in(&self, range: Range<usize>) -> &[Graft<'a>] {
        let before = |offset| self.grafts.partition_point(|graft| graft.at < offset);
        &self.grafts[before(range.start)..before(range.end)]
    }

    fn write_part(&self, mut range: Range<usize>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Graft { at, value, .. } in self.grafts_in(range.clone()) {
            out.write_str(&self.text[range.start..*at])?;
            value.patchwork().write_part(value.range(), out)?;
            range.start = at + 1;
        }
        out.write_str(&self.text[range])
    }
}

impl fmt::Display for Patchwork<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_part(0..self.text.len(), out)
    }
}
