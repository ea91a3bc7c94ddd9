//! Reads the few fields that matter out of JSON text, and keeps the spelling of all the rest.
//!
//! A 200 KB request is mostly strings that nobody looks at, and this reader jumps from quote to
//! quote through them. The reader does not validate: on text that is not JSON it yields less, and
//! never panics. Call [`Raw::parse`] where that matters.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::cursor::Cursor;
use super::ends::string_end;
use super::text::unescape;

/// The source text of one JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    /// `null`.
    pub const NULL: Raw<'static> = Raw("null");

    /// Takes `text` for JSON without checking it.
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    /// Takes `text` as it is, for it has no white space around it.
    pub(super) fn exactly(text: &'a str) -> Self {
        Self(text)
    }

    /// Checks that `text` is one JSON value. Half a surrogate pair is accepted.
    pub fn parse(text: &'a str) -> Result<Self, serde_json::Error> {
        serde_json::from_str::<IgnoredAny>(text)?;
        Ok(Self::new(text))
    }

    /// Like [`parse`](Self::parse), but it jumps over what is inside strings, in a third of the
    /// time. That is enough where strings are only copied.
    pub fn parse_structure(text: &'a str) -> Result<Self, serde_json::Error> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        let mut hollow = Vec::with_capacity(text.len() / 16);
        while let Some(&byte) = bytes.get(at) {
            hollow.push(byte);
            at += 1;
            if byte == b'"'
                && let Some(end) = string_end(bytes, at)
            {
                hollow.push(byte);
                at = end;
            } else if byte == b'"' {
                break;
            }
        }
        match serde_json::from_slice::<IgnoredAny>(&hollow) {
            Ok(_) => Ok(Self::new(text)),
            // The error must name a place in the real text.
            Err(_) => Self::parse(text),
        }
    }

    /// Whether [`parse`](Self::parse) accepts `text`.
    pub fn is_valid(text: &str) -> bool {
        Raw::parse(text).is_ok()
    }

    /// `text`, if it is one JSON value as Python writes and reads it: `NaN`, `Infinity` and
    /// `-Infinity` are numbers.
    pub fn parse_with_non_finite(text: &'a str) -> Option<Self> {
        // An empty list is valid wherever a value may stand, and inside a string. It is valid
        // nowhere else.
        let finite = || {
            text.replace("-Infinity", "[]")
                .replace("Infinity", "[]")
                .replace("NaN", "[]")
        };
        (Self::is_valid(text) || Self::is_valid(&finite())).then(|| Self::new(text))
    }

    /// `text`, if it is one JSON object.
    pub fn parse_object(text: &'a str) -> Option<Self> {
        Some(Self::new(text)).filter(|value| value.is_object() && Self::is_valid(text))
    }

    /// The text as it came.
    pub fn source(self) -> &'a str {
        self.0
    }

    /// Where this value lies in `whole`, the text that it was read from.
    pub fn range_in(self, whole: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        start..start.wrapping_add(self.0.len())
    }

    /// Whether this is `null`, which is also what a missing member reads as.
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// Whether this is `true`.
    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    /// Whether this is an object.
    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether this is an array.
    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// Whether this is `null`, `""`, `[]` or `{}`: the ways in which servers spell an absent field.
    pub fn is_blank(self) -> bool {
        let is_hollow = || {
            self.0
                .get(1..self.0.len() - 1)
                .is_some_and(|inside| inside.trim_ascii().is_empty())
        };
        self.is_null() || self.0 == "\"\"" || ((self.is_object() || self.is_array()) && is_hollow())
    }

    /// Whether this is [blank](Self::is_blank), `0` or `false`, or an object with only such
    /// members. Some servers write an absent field so: `"error": false`,
    /// `{"name": "", "input": ""}`.
    pub fn is_unset(self) -> bool {
        let is_zero = |value: Self| value.is_blank() || matches!(value.0, "0" | "false");
        is_zero(self) || (self.is_object() && self.members().all(|(_, value)| is_zero(value)))
    }

    /// What stands between the quotes of a string, escapes and all.
    pub fn escaped(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    /// The text of a string.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.escaped().map(unescape)
    }

    /// The text of a string, or nothing.
    pub fn text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    /// The value of a whole number that is not negative.
    pub fn as_u64(self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// The members of an object, in order.
    pub fn members(self) -> Members<'a> {
        Members(Cursor::inside(self, self.is_object()))
    }

    /// The items of an array.
    pub fn items(self) -> impl Iterator<Item = Raw<'a>> {
        let mut cursor = Cursor::inside(self, self.is_array());
        std::iter::from_fn(move || cursor.value())
    }

    /// The member named `key`, or `null`. Of a repeated key every reader here takes the last, as
    /// providers and clients do.
    pub fn get(self, key: &str) -> Raw<'a> {
        self.members()
            .filter(|(name, _)| name == key)
            .last()
            .map_or(Raw::NULL, |(_, value)| value)
    }

    /// Several members in one pass, each `null` if it is missing.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [Raw<'a>; N] {
        self.fields_and_more(keys).0
    }

    /// Like [`fields`](Self::fields), and whether any other member is more than
    /// [blank](Self::is_blank).
    #[inline]
    pub fn fields_and_more<const N: usize>(self, keys: [&str; N]) -> ([Raw<'a>; N], bool) {
        if self.is_object() {
            self.members().0.fields_and_more(keys)
        } else {
            ([Raw::NULL; N], false)
        }
    }

    /// Each item of an array with its [`fields`](Self::fields), in one pass.
    pub fn items_with_fields<const N: usize>(
        self,
        keys: [&str; N],
    ) -> impl Iterator<Item = (Raw<'a>, [Raw<'a>; N])> {
        let mut cursor = Cursor::inside(self, self.is_array());
        std::iter::from_fn(move || cursor.value_with_fields(keys))
    }

    /// The members of an object. The ends of its long values `known` are not searched for again.
    pub fn members_around<const N: usize>(
        self,
        known: [Raw<'a>; N],
    ) -> impl Iterator<Item = (Cow<'a, str>, Raw<'a>)> {
        let mut cursor = self.members().0;
        std::iter::from_fn(move || Some((cursor.key()?, cursor.value_or_known(&known)?)))
    }

    /// The members of an object and, from the same pass, the items of the array under `list`.
    pub fn members_and_items(self, list: &str) -> (Vec<(Cow<'a, str>, Raw<'a>)>, Vec<Raw<'a>>) {
        let mut members = Vec::with_capacity(16);
        let items = self
            .members()
            .0
            .members_through(list, Cursor::values, |key, value| {
                members.push((key, value))
            });
        (members, items)
    }

    /// Like [`fields`](Self::fields), and what `read` makes in the same pass of the items under
    /// `list`, each with its fields `part_keys`.
    pub fn fields_and_parts<const N: usize, const M: usize, T: Default>(
        self,
        keys: [&str; N],
        list: &str,
        part_keys: [&str; M],
        read: impl Fn(&mut dyn Iterator<Item = (Raw<'a>, [Raw<'a>; M])>) -> T,
    ) -> ([Raw<'a>; N], T) {
        let mut fields = [Raw::NULL; N];
        let read = |inside: &mut Cursor<'a>| {
            read(&mut std::iter::from_fn(|| {
                inside.value_with_fields(part_keys)
            }))
        };
        let parts = self.members().0.members_through(list, read, |name, value| {
            if let Some(position) = keys.iter().position(|key| *key == name) {
                fields[position] = value;
            }
        });
        (fields, parts)
    }

    /// The text of a string, or the source of any other value.
    pub fn text_or_source(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(self.0.into())
    }

    /// The text of a call's arguments, which APIs send as a string or as the value itself. It is
    /// `absent` if there are none.
    pub fn arguments_or(self, absent: &'static str) -> Cow<'a, str> {
        if self.is_null() {
            absent.into()
        } else {
            self.text_or_source()
        }
    }
}

impl fmt::Display for Raw<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

/// The members of an object.
#[derive(Debug)]
pub struct Members<'a>(Cursor<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Raw<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.member()
    }
}
