//! Most frames differ from the one before only in their text. The shortcut matches those without
//! framing or parsing them.
//!
//! The shortcut only ever stands in front of a decoder: what does not match exactly takes the
//! general path.

use std::ops::Range;

use crate::json::{Raw, after_string};

/// The values of a frame that may change while its meaning stays "more text in the same place".
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a> {
    /// The string that holds the text.
    pub text: Raw<'a>,
    /// A string that means nothing, such as OpenAI's `obfuscation`; or `null`.
    pub padding: Raw<'a>,
    /// A whole number that the decoder wants to be told; or `null`.
    pub number: Raw<'a>,
}

impl<'a> Pattern<'a> {
    /// The pattern of frames that differ only in the string `text`.
    pub fn of(text: Raw<'a>) -> Self {
        Self {
            text,
            padding: Raw::NULL,
            number: Raw::NULL,
        }
    }
}

/// A place in which the next frame may differ.
#[derive(Clone, Copy, Debug)]
enum Hole {
    Text,
    Padding,
    Number,
    /// Anthropic pads each event with spaces before its last brace.
    Spaces,
}

/// The last frame, with holes where the next may differ.
#[derive(Debug, Default)]
pub struct Shortcut {
    literal: Vec<u8>,
    /// Each hole, and its offset in `literal`.
    holes: Vec<(usize, Hole)>,
}

/// A frame that matched.
#[derive(Debug, PartialEq, Eq)]
pub struct Match<'a> {
    /// The frame's length.
    pub length: usize,
    /// The inside of the frame's text string.
    pub escaped: &'a str,
    /// The frame's number, if it has one.
    pub number: Option<u64>,
}

impl Shortcut {
    /// Remembers the frame `raw`, from which `pattern` was read. With no pattern, nothing matches
    /// any more.
    pub fn learn(&mut self, raw: &str, pattern: Option<Pattern<'_>>) {
        self.literal.clear();
        self.holes.clear();
        // After a lone CR the framer must see the next byte, which may be the LF that belongs to
        // it.
        let Some(pattern) = pattern.filter(|_| raw.ends_with('\n') && !raw.starts_with('\n'))
        else {
            return;
        };
        let inside = |string: Raw<'_>| {
            string
                .escaped()
                .map(|_| string.range_in(raw))
                .map(|at| at.start + 1..at.end - 1)
        };
        let mut holes = [
            inside(pattern.text).map(|range| (range, Hole::Text)),
            inside(pattern.padding).map(|range| (range, Hole::Padding)),
            pattern
                .number
                .as_u64()
                .map(|_| (pattern.number.range_in(raw), Hole::Number)),
            last_spaces(raw).map(|range| (range, Hole::Spaces)),
        ];
        // Data on several lines was joined in a copy, so its values do not lie in `raw`.
        if holes[0].is_none()
            || holes
                .iter()
                .flatten()
                .any(|(range, _)| raw.get(range.clone()).is_none())
        {
            return;
        }
        holes.sort_by_key(|hole| hole.as_ref().map(|(range, _)| range.start));
        let mut copied = 0;
        for (range, hole) in holes.into_iter().flatten() {
            self.literal
                .extend_from_slice(&raw.as_bytes()[copied..range.start]);
            self.holes.push((self.literal.len(), hole));
            copied = range.end;
        }
        self.literal.extend_from_slice(&raw.as_bytes()[copied..]);
    }

    /// The frame at the start of `bytes`, if it is whole and matches.
    pub fn find<'a>(&self, bytes: &'a [u8]) -> Option<Match<'a>> {
        let (mut rest, mut compared) = (bytes, 0);
        let (mut escaped, mut number) = (None, None);
        for &(at, hole) in &self.holes {
            rest = rest.strip_prefix(&self.literal[std::mem::replace(&mut compared, at)..at])?;
            let length = match hole {
                Hole::Text => escaped.insert(string_at(rest)?).len(),
                Hole::Padding => string_at(rest)?.len(),
                Hole::Spaces => rest.iter().take_while(|&&byte| byte == b' ').count(),
                Hole::Number => {
                    let (value, digits) = number_at(rest)?;
                    number = Some(value);
                    digits
                }
            };
            rest = &rest[length..];
        }
        let escaped = escaped?;
        rest = rest.strip_prefix(&self.literal[compared..])?;
        Some(Match {
            length: bytes.len() - rest.len(),
            escaped,
            number,
        })
    }
}

/// The spaces before the brace that ends the frame's data, if there are any.
fn last_spaces(raw: &str) -> Option<Range<usize>> {
    let padded = raw.trim_ascii_end().strip_suffix('}')?;
    Some(padded.trim_end_matches(' ').len()..padded.len()).filter(|spaces| !spaces.is_empty())
}

/// What precedes the next closing quote, if it is the inside of a valid JSON string.
fn string_at(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(&bytes[..bytes.len() - after_string(bytes)?.len() - 1]).ok()
}

/// The value and length of the JSON integer at the start of `bytes`.
fn number_at(bytes: &[u8]) -> Option<(u64, usize)> {
    const MOST_DIGITS: usize = 18;
    let digits = &bytes[..bytes
        .iter()
        .take(MOST_DIGITS)
        .take_while(|byte| byte.is_ascii_digit())
        .count()];
    let value = digits
        .iter()
        .fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    matches!(digits, [_] | [b'1'..=b'9', ..]).then_some((value, digits.len()))
}
