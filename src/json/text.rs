//! JSON strings to text and back.
//!
//! serde_json refuses half a surrogate pair, which a stream can split over two chunks.

use std::borrow::Cow;
use std::fmt;

use super::ends::next_special;
use super::with_room;

/// The text that the inside of a JSON string stands for. Half a surrogate pair becomes U+FFFD.
pub fn unescape(escaped: &str) -> Cow<'_, str> {
    if !has_escape(escaped) {
        return Cow::Borrowed(escaped);
    }
    let mut text = String::new();
    unescape_into(escaped, &mut text);
    Cow::Owned(text)
}

/// Whether the inside of a JSON string differs from its text. A token ends before a vector search
/// has paid for its start.
#[inline]
pub(crate) fn has_escape(escaped: &str) -> bool {
    let bytes = escaped.as_bytes();
    if bytes.len() < 16 {
        bytes.contains(&b'\\')
    } else {
        memchr::memchr(b'\\', bytes).is_some()
    }
}

/// Appends what [`unescape`] would return.
pub fn unescape_into(mut escaped: &str, text: &mut String) {
    text.reserve(escaped.len());
    while let Some(at) = memchr::memchr(b'\\', escaped.as_bytes()) {
        text.push_str(&escaped[..at]);
        let (character, length) = escape_at(&escaped[at..]);
        text.push(character);
        escaped = &escaped[at + length..];
    }
    text.push_str(escaped);
}

/// The character that the escape at the start of `text` names, and the escape's length.
fn escape_at(text: &str) -> (char, usize) {
    let simple = match text.as_bytes().get(1) {
        Some(b'n') => '\n',
        Some(b't') => '\t',
        Some(b'r') => '\r',
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
        _ => {
            let Some(first) = code_unit(text) else {
                return ('\\', 1);
            };
            let units = [Some(first), text.get(6..).and_then(code_unit)];
            let character = char::decode_utf16(units.into_iter().flatten())
                .next()
                .and_then(Result::ok);
            return character.map_or((char::REPLACEMENT_CHARACTER, 6), |found| {
                (found, 6 * found.len_utf16())
            });
        }
    };
    (simple, 2)
}

fn code_unit(text: &str) -> Option<u16> {
    let digits = text
        .strip_prefix("\\u")?
        .get(..4)
        .filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}

/// Splits the inside of a JSON string before a last escape that is the first half of a surrogate
/// pair.
pub fn split_high_surrogate(escaped: &str) -> Option<(&str, &str)> {
    let (head, half) = escaped.split_at_checked(escaped.len().checked_sub(6)?)?;
    let is_high = code_unit(half).is_some_and(|unit| (0xD800..0xDC00).contains(&unit));
    (is_high && head.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0)
        .then_some((head, half))
}

/// Appends `text` as a JSON string.
pub fn quote_into(text: &str, out: &mut Vec<u8>) {
    // Neither a string nor a write to memory can fail.
    let _ = serde_json::to_writer(out, text);
}

/// Appends `number` as JSON.
pub fn write_number(number: u64, out: &mut Vec<u8>) {
    let _ = serde_json::to_writer(out, &number);
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(with_room(text.len()));
    let _ = Quoted(text).write_to(&mut quoted);
    quoted
}

/// Writes `text` as the inside of a JSON string, in serde_json's spelling. That crate looks at
/// every byte, which takes three times the instructions on a long text.
pub(super) fn escape(mut text: &str, out: &mut impl fmt::Write) -> fmt::Result {
    while let Some(at) = next_special(text.as_bytes(), 0, b'"') {
        out.write_str(&text[..at])?;
        match text.as_bytes()[at] {
            b'"' => out.write_str("\\\""),
            b'\\' => out.write_str(r"\\"),
            b'\n' => out.write_str(r"\n"),
            b'\r' => out.write_str(r"\r"),
            b'\t' => out.write_str(r"\t"),
            0x08 => out.write_str(r"\b"),
            0x0C => out.write_str(r"\f"),
            control => write!(out, r"\u{control:04x}"),
        }?;
        text = &text[at + 1..];
    }
    out.write_str(text)
}

/// Formats as a JSON string.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a>(pub &'a str);

impl Quoted<'_> {
    pub(super) fn write_to(self, out: &mut impl fmt::Write) -> fmt::Result {
        out.write_char('"')?;
        escape(self.0, out)?;
        out.write_char('"')
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_to(formatter)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quote_spells_every_ascii_character_as_serde_does() {
        let text: String = ('\0'..='\u{ff}').chain("and a plain end".chars()).collect();
        for (start, _) in text.char_indices() {
            let text = &text[start..];
            assert_eq!(super::quote(text), serde_json::json!(text).to_string());
        }
    }
}
