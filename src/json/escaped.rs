//! Text that stays in JSON's spelling, so that it passes from one request to another with no
//! decoding.

use std::borrow::Cow;
use std::fmt;

use super::text::escape;
use super::{Raw, unescape, with_room};

/// What stands between the quotes of a JSON string. It formats as that string, quotes included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Escaped<'a>(Cow<'a, str>);

impl<'a> Escaped<'a> {
    /// Escapes `text`.
    pub fn new(text: &str) -> Self {
        Self::between(text, &Escaped::default(), "")
    }

    /// The text of `value`, if that is a string.
    pub fn read(value: Raw<'a>) -> Option<Self> {
        value.escaped().map(|text| Self(text.into()))
    }

    /// The text of `value`, which is empty unless that is a string.
    pub fn or_empty(value: Raw<'a>) -> Self {
        Self::read(value).unwrap_or_default()
    }

    /// Those of `texts` that are not empty, as one JSON string with a blank line between them.
    pub fn paragraphs<'t>(
        texts: impl Iterator<Item = &'t Escaped<'t>> + Clone,
    ) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            out.write_str("\"")?;
            for (position, text) in texts.clone().filter(|text| !text.is_empty()).enumerate() {
                out.write_str(if position == 0 { "" } else { r"\n\n" })?;
                out.write_str(&text.0)?;
            }
            out.write_str("\"")
        })
    }

    /// `text` with `before` and `after` it.
    pub fn between(before: &str, text: &Escaped<'_>, after: &str) -> Self {
        let mut all = String::with_capacity(with_room(before.len() + after.len()) + text.0.len());
        // A write to a string cannot fail.
        let _ = escape(before, &mut all);
        all.push_str(&text.0);
        let _ = escape(after, &mut all);
        Self(all.into())
    }

    /// Appends `more`.
    pub fn push(&mut self, more: &Escaped<'_>) {
        self.0.to_mut().push_str(&more.0);
    }

    /// Removes the first line.
    pub fn remove_line(&mut self) {
        self.0 = self
            .0
            .split_once(r"\n")
            .map_or("", |(_, rest)| rest)
            .to_owned()
            .into();
    }

    /// The text with its escapes.
    pub fn source(&self) -> &str {
        &self.0
    }

    /// The text that the escapes stand for.
    pub fn decode(&self) -> Cow<'a, str> {
        match &self.0 {
            Cow::Borrowed(text) => unescape(text),
            Cow::Owned(text) => unescape(text).into_owned().into(),
        }
    }

    /// Whether there is no text.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        ["\"", &self.0, "\""]
            .into_iter()
            .try_for_each(|piece| out.write_str(piece))
    }
}
