//! Builds JSON out of source text, so that what corrigo does not understand keeps its spelling.

use std::fmt::{Display, Write};
use std::ops::Range;

use super::{Quoted, Raw};

/// A JSON object under construction.
#[derive(Debug, Default)]
#[must_use]
pub struct Object {
    /// The object less its closing brace. Inside another object or a list, their text comes first.
    text: String,
    has_members: bool,
}

/// A JSON array under construction, inside an [`Object`].
#[derive(Debug)]
pub struct List {
    text: String,
    has_items: bool,
}

impl Object {
    /// An object with no members.
    pub fn new() -> Self {
        Self::default()
    }

    /// An object with no members, and room for `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            text: String::with_capacity(bytes),
            has_members: false,
        }
    }

    /// The members of `source`, less those named in `dropped`.
    pub fn from_members(source: Raw<'_>, dropped: &[&str]) -> Self {
        Self::new().with_members(source, dropped)
    }

    /// Adds a member whose value formats as JSON: a number, a [`Raw`], a [`Quoted`] or another
    /// object.
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        // A write to a string cannot fail.
        let _ = write!(self.start_member(key), "{value}");
        self
    }

    /// Adds a string member.
    pub fn with_text(mut self, key: &str, text: &str) -> Self {
        let Roomy(out) = self.start_member(key);
        out.reserve(with_room(text.len()));
        let _ = Quoted(text).write_to(out);
        self
    }

    /// Adds a string member, unless `text` is empty.
    pub fn with_text_if_any(self, key: &str, text: &str) -> Self {
        if text.is_empty() {
            self
        } else {
            self.with_text(key, text)
        }
    }

    /// Adds an object, which `fill` writes in place. So a long text is copied once however deep it
    /// lies.
    pub fn with_object(mut self, key: &str, fill: impl FnOnce(Object) -> Object) -> Self {
        self.start_member(key);
        Self {
            text: fill(Self {
                text: self.text,
                has_members: false,
            })
            .finish(),
            ..self
        }
    }

    /// Adds a list, to which `write` pushes what becomes of each of `items`.
    pub fn with_list<T>(
        mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut List, T),
    ) -> Self {
        self.start_member(key);
        let mut list = List {
            text: self.text + "[",
            has_items: false,
        };
        items.into_iter().for_each(|item| write(&mut list, item));
        Self {
            text: list.text + "]",
            ..self
        }
    }

    /// Adds a `member` that is already written out, key and all.
    pub fn with_source(mut self, member: &str) -> Self {
        self.separate();
        self.text.push_str(member);
        self
    }

    fn separate(&mut self) {
        self.text
            .push(if std::mem::replace(&mut self.has_members, true) {
                ','
            } else {
                '{'
            });
    }

    /// Writes `key` and its colon, and returns the writer of its value. The first makes room for a
    /// few short members.
    fn start_member(&mut self, key: &str) -> Roomy<'_> {
        self.text
            .reserve(key.len() + if self.text.capacity() == 0 { 192 } else { 8 });
        self.separate();
        let _ = Quoted(key).write_to(&mut self.text);
        self.text.push(':');
        Roomy(&mut self.text)
    }

    /// Adds a member if there is a value.
    pub fn with_some(self, key: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// Adds a member unless `value` is `null`.
    pub fn with_given(self, key: &str, value: Raw<'_>) -> Self {
        self.with_some(key, (!value.is_null()).then_some(value))
    }

    /// Adds the members of `source`, less those named in `dropped`.
    pub fn with_members(mut self, source: Raw<'_>, dropped: &[&str]) -> Self {
        for (key, value) in source
            .members()
            .filter(|(key, _)| !dropped.contains(&&**key))
        {
            let _ = self.start_member(&key).write_str(value.source());
        }
        self
    }

    /// The members of `source`, with those of `changes` in place of any of the same name.
    pub fn merged(source: Raw<'_>, changes: impl Display) -> Self {
        let changes = changes.to_string();
        let replaced: Vec<_> = Raw::new(&changes).members().map(|(key, _)| key).collect();
        let replaced: Vec<_> = replaced.iter().map(|key| &**key).collect();
        Self::from_members(source, &replaced).with_members(Raw::new(&changes), &[])
    }

    /// The object's text, without a copy.
    pub fn finish(self) -> String {
        self.finish_with("}")
    }

    /// The object's text, with `tail` in place of the closing brace.
    pub fn finish_with(self, tail: &str) -> String {
        self.text + if self.has_members { "" } else { "{" } + tail
    }

    /// Whether the object has no members.
    pub fn is_empty(&self) -> bool {
        !self.has_members
    }
}

impl<K: AsRef<str>, V: Display> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        members
            .into_iter()
            .fold(Self::new(), |object, (key, value)| {
                object.with(key.as_ref(), value)
            })
    }
}

/// An object whose first member is `"type": kind`.
pub fn typed(kind: &str) -> Object {
    Object::new().with_text("type", kind)
}

impl Display for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.text)?;
        formatter.write_str(if self.has_members { "}" } else { "{}" })
    }
}

impl List {
    /// Adds an item that formats as JSON.
    pub fn push(&mut self, item: impl Display) {
        let separator = if std::mem::replace(&mut self.has_items, true) {
            ","
        } else {
            ""
        };
        let _ = write!(Roomy(&mut self.text), "{separator}{item}");
    }

    /// Adds an object, which `fill` writes in place.
    pub fn push_object(&mut self, fill: impl FnOnce(Object) -> Object) {
        self.push("");
        self.text = fill(Object {
            text: std::mem::take(&mut self.text),
            has_members: false,
        })
        .finish();
    }
}

/// Leaves room after a long value, or the next brace would move all of it to twice the memory.
struct Roomy<'a>(&'a mut String);

impl Write for Roomy<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.capacity() - self.0.len() < text.len() {
            self.0.reserve(with_room(text.len()));
        }
        self.0.write_str(text)
    }
}

/// The capacity for a text of `length` that may yet grow a little.
pub(crate) fn with_room(length: usize) -> usize {
    length + length / 8 + 8
}

/// A JSON array of values that format as JSON.
pub fn array(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut list = List {
        text: "[".to_owned(),
        has_items: false,
    };
    items.into_iter().for_each(|item| list.push(item));
    list.text + "]"
}

/// `text` with each range, in order, replaced.
pub fn splice(
    text: &str,
    replacements: impl IntoIterator<Item = (Range<usize>, impl AsRef<str>)>,
) -> String {
    let mut spliced = String::with_capacity(with_room(text.len()));
    let mut copied = 0;
    for (range, with) in replacements {
        spliced.push_str(text.get(copied..range.start).unwrap_or_default());
        spliced.push_str(with.as_ref());
        copied = range.end;
    }
    spliced.push_str(text.get(copied..).unwrap_or_default());
    spliced
}
