//! The small tokens of tolerant JSON, each read from the start of a text.

use super::rules::{COMMENT, CURLY_QUOTE, SINGLE_QUOTE, STRAY_SPACE};
use crate::record::Rule;

/// How far a heuristic may look ahead or back. The limit keeps the work for each byte constant.
pub(super) const MAX_LOOK: usize = 200;

/// The quotes around a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delimiter {
    Double,
    Single,
    CurlyDouble,
    CurlySingle,
}

impl Delimiter {
    /// Models mix up left and right curly quotes, so either may open or close a string.
    pub fn at(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [b'"', ..] => Some(Self::Double),
            [b'\'', ..] => Some(Self::Single),
            [0xE2, 0x80, 0x9C | 0x9D, ..] => Some(Self::CurlyDouble),
            [0xE2, 0x80, 0x98 | 0x99, ..] => Some(Self::CurlySingle),
            _ => None,
        }
    }

    pub fn first_byte(self) -> u8 {
        match self {
            Self::Double => b'"',
            Self::Single => b'\'',
            Self::CurlyDouble | Self::CurlySingle => 0xE2,
        }
    }

    pub fn width(self) -> usize {
        if self.first_byte().is_ascii() { 1 } else { 3 }
    }

    pub fn is_apostrophe(self) -> bool {
        matches!(self, Self::Single | Self::CurlySingle)
    }

    /// The rule that rewrites this delimiter, if JSON does not have it.
    pub fn rule(self) -> Option<Rule> {
        match self {
            Self::Double => None,
            Self::Single => Some(SINGLE_QUOTE),
            Self::CurlyDouble | Self::CurlySingle => Some(CURLY_QUOTE),
        }
    }
}

/// The length of a comment or of white space that JSON does not know, and the rule that drops it.
/// A comment that never ends takes all of `bytes`.
pub(super) fn filler(bytes: &[u8]) -> Option<(usize, Rule)> {
    let comment = |length: Option<usize>| Some((length.unwrap_or(bytes.len()), COMMENT));
    match bytes {
        [b'\\', b'n' | b'r' | b't', ..] | [0xC2, 0xA0, ..] => Some((2, STRAY_SPACE)),
        [0xEF, 0xBB, 0xBF, ..] | [0xE2, 0x80, 0x8B, ..] => Some((3, STRAY_SPACE)),
        [b'/', b'/', ..] | [b'#', b' ', ..] => comment(memchr::memchr2(b'\n', b'\r', bytes)),
        [b'/', b'*', rest @ ..] => comment(memchr::memmem::find(rest, b"*/").map(|at| at + 4)),
        _ => None,
    }
}

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The word that could be a key without quotes.
pub(super) fn bare_word(text: &str) -> &str {
    let is_part =
        |character: char| character.is_alphanumeric() || matches!(character, '_' | '$' | '-' | '.');
    let end = text
        .char_indices()
        .find(|&(at, character)| at >= MAX_LOOK || !is_part(character));
    &text[..end.map_or(text.len(), |(at, _)| at)]
}

/// A name that could be a key, with what comes after it.
pub(super) struct Name<'a> {
    pub text: &'a str,
    pub delimiter: Option<Delimiter>,
    /// The text after the name, from the next token on.
    pub rest: &'a str,
}

impl<'a> Name<'a> {
    pub fn at(text: &'a str) -> Option<Self> {
        let delimiter = Delimiter::at(text.as_bytes());
        let (name, rest) = match delimiter {
            Some(delimiter) => {
                let inside = &text[delimiter.width()..];
                let closes =
                    |&at: &usize| Delimiter::at(&inside.as_bytes()[at..]) == Some(delimiter);
                let end = (0..inside.len().min(MAX_LOOK)).find(closes)?;
                (&inside[..end], &inside[end + delimiter.width()..])
            }
            None => text.split_at(bare_word(text).len()),
        };
        let rest = &rest[rest
            .bytes()
            .take(MAX_LOOK)
            .take_while(|&byte| is_space(byte))
            .count()..];
        is_plausible_key(name).then_some(Self {
            text: name,
            delimiter,
            rest,
        })
    }

    /// A name with a colon after it.
    pub fn key_at(text: &'a str) -> Option<Self> {
        Self::at(text).filter(|name| name.rest.starts_with(':'))
    }
}

/// Tells a key from the code between two literals, such as ` or s == ` in `s == " " or s == ":"`.
fn is_plausible_key(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with([' ', ',', ';', ')', ']', '}'])
        && !name.ends_with([' ', ',', '(', '[', '{', '='])
        && !name.contains(['\n', '\\'])
}

/// The length of the longest start of `bytes` that could begin a number, and whether it is a whole
/// one.
pub(super) fn number(bytes: &[u8]) -> (usize, bool) {
    let digits = |from: usize| {
        let count = bytes[from..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        (from + count, count > 0)
    };
    let (mut end, mut is_whole) = digits(usize::from(bytes.starts_with(b"-")));
    if is_whole && bytes.get(end) == Some(&b'.') {
        (end, is_whole) = digits(end + 1);
    }
    if is_whole && matches!(bytes.get(end), Some(b'e' | b'E')) {
        (end, is_whole) =
            digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))));
    }
    (end, is_whole)
}
