//! Pairs up the quotes in the content of a string.
//!
//! A *literal* is a quoted span within one line of the content, such as `"done"` in `echo "done"`.
//! A raw quote that closes a literal is probably content. One that has no partner is probably the
//! end of the string.

use super::brackets::Brackets;
use super::lex::{Delimiter, is_word};

/// The quotes of a string so far, raw or escaped, that open or close a literal of its content.
pub(super) struct Literals {
    delimiter: Delimiter,
    /// The line has an odd number of such quotes, so the next would close a literal.
    pub is_in_literal: bool,
    /// The whole string has an odd number.
    pub is_odd: bool,
    pub line_start: usize,
    /// Quotes of a `"""` that are still to come.
    pub triple: u8,
    /// The offset after the last backslash of the content that escapes something there.
    after_backslash: usize,
}

impl Literals {
    pub fn new(delimiter: Delimiter, start: usize) -> Self {
        Self {
            delimiter,
            is_in_literal: false,
            is_odd: false,
            line_start: start,
            triple: 0,
            after_backslash: 0,
        }
    }

    pub fn new_line(&mut self, start: usize) {
        self.is_in_literal = false;
        self.line_start = start;
    }

    /// Notes the `\\` at `at`.
    pub fn backslash(&mut self, at: usize) {
        self.after_backslash = if self.after_backslash == at {
            0
        } else {
            at + 2
        };
    }

    /// Notes the quote written at `start..end`, and says whether it opens or closes a literal of
    /// its line.
    pub fn quote(&mut self, bytes: &[u8], start: usize, end: usize) -> bool {
        if self.triple > 0 {
            self.triple -= 1;
            return false;
        }
        let (previous, rest) = (bytes[start - 1], &bytes[end..]);
        let is_in_word =
            || previous.is_ascii_alphabetic() && rest.first().is_some_and(u8::is_ascii_alphabetic);
        // The content escapes this quote itself, as in `"a \" b"`, or it is the apostrophe of
        // `it's`.
        if start == self.after_backslash || self.delimiter.is_apostrophe() && is_in_word() {
            return false;
        }
        if !self.is_in_literal {
            // `"""` opens or closes a span of several lines, which is not followed.
            if self
                .after_quote(rest)
                .and_then(|rest| self.after_quote(rest))
                .is_some()
            {
                self.triple = 2;
                return false;
            }
            // `'"'` is a character, and `27"` is a size.
            let is_character_literal = previous == b'\'' && rest.starts_with(b"'");
            if is_character_literal
                || previous.is_ascii_digit() && ends_in_number(&bytes[self.line_start..start])
            {
                return false;
            }
            // The quote closes what an earlier line opened, as in
            // `git commit -m "Title\n\nBody" && ls`.
            let can_start_literal = || {
                matches!(previous, b'{' | b',' | b':') || is_opening(&bytes[self.line_start..start])
            };
            if self.is_odd
                && !can_start_literal()
                && matches!(
                    rest,
                    [b'"' | b' ' | b';' | b')' | b'\n', ..] | [b'\\', b'n', ..]
                )
            {
                self.is_odd = false;
                return false;
            }
        }
        self.is_in_literal = !self.is_in_literal;
        self.is_odd = !self.is_odd;
        true
    }

    fn after_quote<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let bytes = bytes.strip_prefix(b"\\").unwrap_or(bytes);
        (Delimiter::at(bytes) == Some(self.delimiter)).then(|| &bytes[self.delimiter.width()..])
    }
}

/// Whether a quote after `line` would be an inch mark, as in `27"` and not in `"$0"`.
fn ends_in_number(line: &[u8]) -> bool {
    let before = line
        .iter()
        .rev()
        .take(16)
        .find(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'/' | b'x' | b'\''));
    before.is_none_or(|&byte| !is_word(byte) && !matches!(byte, b'$' | b'"'))
}

/// Whether a quote after `content` would stand where a literal starts: after a space, a tab, an
/// operator or a prefix.
pub(super) fn is_opening(content: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 7] = [b"b", b"f", b"r", b"br", b"rb", b"fr", b"rf"];
    let unhashed = content
        .strip_suffix(b"##")
        .or(content.strip_suffix(b"#"))
        .unwrap_or(content);
    let is_prefix = |prefix: &&[u8]| {
        // The letter of an escape is no prefix, and no part of the word before one.
        unhashed
            .strip_suffix(*prefix)
            .is_some_and(|before| match before {
                [.., b'\\', b'n' | b't'] => true,
                [.., last] => !is_word(*last) && !matches!(last, b'\\' | b'.' | b'-' | b'/'),
                [] => false,
            })
    };
    matches!(
        content.last(),
        Some(b' ' | b'\t' | b'(' | b'[' | b'=' | b'+' | b'^')
    ) || content.ends_with(b"\\t")
        || PREFIXES.iter().any(is_prefix)
}

/// Whether `content` looks whole, and not like text that was broken off at a quote of its own.
pub(super) fn is_settled(content: &[u8]) -> bool {
    Brackets::default().of(content).are_balanced()
        && memchr::memchr_iter(b'"', content).count().is_multiple_of(2)
        && !is_opening(content)
        && !matches!(content.last(), Some(b',' | b':'))
}

/// Whether the `surplus` after the end of the JSON may belong to its last string, which has
/// `content`. The surplus may close the brackets that the string left open, or the string may have
/// been broken off at a quote of its own.
pub(super) fn may_go_on(content: &[u8], surplus: &[u8]) -> bool {
    let closers = surplus.iter().filter(|byte| b"}]".contains(byte));
    // A piece from the middle of a file leaves blocks open, and a closer that it lacked would have
    // an indent.
    let is_piece = content.trim_ascii_start().len() < content.len() || content.starts_with(b"\\t");
    let last_line = memchr::memmem::rfind(content, b"\\n").map_or(content, |at| &content[at + 2..]);
    let is_whole_lines = is_piece
        && last_line.len() < content.len()
        && !content.ends_with(b" ")
        && !content.ends_with(b"\\t");
    let lacks_them = !is_whole_lines && Brackets::default().of(content).are_closed_by(closers);
    let quotes = |text| memchr::memchr_iter(b'"', text).count();
    // A writer that has escaped its other quotes would have escaped one that opens a literal here.
    let may_open_literal = quotes(content) == 0 && is_opening(content);
    lacks_them
        || quotes(last_line) % 2 == 1 && !last_line.ends_with(br#"\"\"\""#)
        || may_open_literal
}
