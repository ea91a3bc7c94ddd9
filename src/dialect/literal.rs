//! Literals as Python and the bare-key rows write them, rewritten as JSON. Nothing is evaluated.

use std::collections::HashSet;

use super::calls::STRING_TOKENS;
use super::pattern::Cursor;
use super::reader::{Stop, ran_out};
use super::{AMBIGUOUS, BROKEN};
use crate::json::{self, Object, Raw};

const DEEPEST: usize = 64;
const LONGEST_WORD: usize = 512;

/// Reads literals at a cursor.
pub(super) struct Literals<'a> {
    pub cursor: Cursor<'a>,
    /// Whether any string so far had delimiters.
    pub saw_string: bool,
    has_bare_keys: bool,
    depth: usize,
}

impl<'a> Literals<'a> {
    pub fn python(cursor: Cursor<'a>) -> Self {
        Self {
            cursor,
            saw_string: false,
            has_bare_keys: false,
            depth: 0,
        }
    }

    pub fn bare_keys(cursor: Cursor<'a>) -> Self {
        Self {
            has_bare_keys: true,
            ..Self::python(cursor)
        }
    }

    /// Reads Python's keyword arguments, from after the `(`.
    pub fn keywords(&mut self) -> Result<String, Stop> {
        self.members(b'=', b')', true)
    }

    pub fn value(&mut self) -> Result<String, Stop> {
        if let Some(text) = self.string()? {
            return Ok(json::quote(&text));
        }
        let opener @ (b'{' | b'[' | b'(') = self.next()? else {
            return self.scalar();
        };
        self.cursor.at += 1;
        self.depth += 1;
        let value = match opener {
            _ if self.depth > DEEPEST => Err(Stop::Flaw(BROKEN)),
            b'{' => self.members(b':', b'}', self.has_bare_keys),
            b'[' => self
                .sequence(b']', Self::value)
                .map(|(items, _)| json::array(items)),
            // Brackets around one value with no comma make no tuple.
            _ => self
                .sequence(b')', Self::value)
                .map(|(items, has_comma)| match &items[..] {
                    [only] if !has_comma => only.clone(),
                    _ => json::array(items),
                }),
        };
        self.depth -= 1;
        value
    }

    /// The next byte that is not white space.
    fn next(&mut self) -> Result<u8, Stop> {
        self.cursor = self.cursor.after_space();
        self.cursor.peek()?.ok_or(ran_out(self.cursor))
    }

    fn skip(&mut self, byte: u8) -> Result<bool, Stop> {
        let is_there = self.next()? == byte;
        self.cursor.at += usize::from(is_there);
        Ok(is_there)
    }

    fn sequence<T>(
        &mut self,
        closer: u8,
        read: impl Fn(&mut Self) -> Result<T, Stop>,
    ) -> Result<(Vec<T>, bool), Stop> {
        let (mut items, mut has_comma) = (Vec::new(), false);
        while !self.skip(closer)? {
            if !items.is_empty() && !has_comma && !self.is_at_flag()? {
                return Err(Stop::Flaw(BROKEN));
            }
            items.push(read(self)?);
            has_comma = self.skip(b',')?;
        }
        Ok((items, has_comma))
    }

    fn members(&mut self, separator: u8, closer: u8, may_be_bare: bool) -> Result<String, Stop> {
        let (members, _) = self.sequence(closer, |this| {
            if this.is_at_flag()? {
                return Ok((this.word()?[2..].into(), this.value()?));
            }
            let key = match this.string()? {
                Some(key) => key,
                // JSON has no other way to write the key of `{1: "a"}`.
                None if may_be_bare || this.next()?.is_ascii_digit() => this.word()?.into(),
                None => return Err(Stop::Flaw(BROKEN)),
            };
            if this.skip(separator)? {
                Ok((key, this.value()?))
            } else {
                Err(Stop::Flaw(BROKEN))
            }
        })?;
        if members
            .iter()
            .map(|(key, _)| key)
            .collect::<HashSet<_>>()
            .len()
            < members.len()
        {
            return Err(Stop::Flaw(AMBIGUOUS));
        }
        Ok(Object::from_iter(members).finish())
    }

    /// Whether a member in the form `--city "Oslo"` starts here. It needs no colon and no comma.
    fn is_at_flag(&self) -> Result<bool, Stop> {
        Ok(self.has_bare_keys && self.cursor.sees("--$G")?)
    }

    fn word(&mut self) -> Result<&'a str, Stop> {
        let rest = self.cursor.rest();
        let is_part =
            |character: &char| character.is_alphanumeric() || "_-+.$".contains(*character);
        match rest
            .chars()
            .take(LONGEST_WORD)
            .take_while(is_part)
            .map(char::len_utf8)
            .sum()
        {
            length if length == rest.len() => Err(ran_out(self.cursor)),
            0 => Err(Stop::Flaw(BROKEN)),
            length => {
                self.cursor.at += length;
                Ok(&rest[..length])
            }
        }
    }

    fn scalar(&mut self) -> Result<String, Stop> {
        let json = match self.word()? {
            "True" => "true".into(),
            "False" => "false".into(),
            "None" => "null".into(),
            // `+5`, `.5`, `5.` and `1_000` are numbers in Python only.
            word if word.starts_with('+')
                && word[1..].starts_with(|first: char| first.is_ascii_digit()) =>
            {
                word[1..].into()
            }
            word if word.ends_with('.') => format!("{word}0"),
            word if word.starts_with('.') => format!("0{word}"),
            word if word.starts_with(|first: char| first.is_ascii_digit()) => word.replace('_', ""),
            word => word.into(),
        };
        if Raw::is_valid(&json) {
            Ok(json)
        } else {
            Err(Stop::Flaw(BROKEN))
        }
    }

    fn string(&mut self) -> Result<Option<String>, Stop> {
        self.next()?;
        for &token in STRING_TOKENS.iter().filter(|_| self.has_bare_keys) {
            if self.cursor.eat(token)? {
                self.saw_string = true;
                let (text, _) = self
                    .cursor
                    .rest()
                    .split_once(token)
                    .ok_or(ran_out(self.cursor))?;
                self.cursor.at += text.len() + token.len();
                return Ok(Some(text.into()));
            }
        }
        let is_raw = !self.has_bare_keys && self.cursor.eat("(r;R)$?(\";')")?;
        for quote in ["\"\"\"", "'''", "\"", "'"] {
            if self.cursor.eat(quote)? {
                self.saw_string = true;
                let written = self.quoted(quote)?;
                let text = if is_raw {
                    Some(written.into())
                } else {
                    unescape(written, self.has_bare_keys)
                };
                return text.map(Some).ok_or(Stop::Flaw(BROKEN));
            }
        }
        Ok(None)
    }

    /// Steps past the closing `quote`, and gives what stands before it.
    fn quoted(&mut self, quote: &str) -> Result<&'a str, Stop> {
        let rest = self.cursor.rest();
        let is_escaped = |at: usize| {
            rest[..at]
                .bytes()
                .rev()
                .take_while(|&byte| byte == b'\\')
                .count()
                % 2
                == 1
        };
        let mut quotes = memchr::memchr_iter(quote.as_bytes()[0], rest.as_bytes());
        let mut next_quote = || {
            quotes
                .find(|&at| rest[at..].starts_with(quote) && !is_escaped(at))
                .ok_or(ran_out(self.cursor))
        };
        let after = |at: usize| self.cursor.moved(self.cursor.at + at + quote.len());
        let mut end = next_quote()?;
        // In `'grep -c 'fn main' lib.rs'`, a quote between a space and a word cannot end the
        // string. It opens a quotation, whose closer must not look like the string's end either.
        while quote.len() == 1 && rest[..end].ends_with(' ') && after(end).sees("$G")? {
            let closer = next_quote()?;
            let next = after(closer).after_space().peek()?;
            if rest[..closer].ends_with([' ', '=', '+', '(', '[', ':'])
                || next.is_none_or(|next| b",:)]}+".contains(&next))
            {
                return Err(Stop::Flaw(AMBIGUOUS));
            }
            end = next_quote()?;
        }
        self.cursor.at += end + quote.len();
        Ok(&rest[..end])
    }
}

/// Applies Python's escapes, in which an unknown one keeps its backslash. `None` if one names no
/// character.
fn unescape(mut written: &str, is_json_like: bool) -> Option<String> {
    let mut text = String::with_capacity(written.len());
    while let Some((before, escape)) = written.split_once('\\') {
        text.push_str(before);
        let hex = |digits: std::ops::Range<usize>| {
            u32::from_str_radix(
                escape
                    .get(digits)
                    .filter(|digits| !digits.starts_with('+'))?,
                16,
            )
            .ok()
        };
        let (code, length) = match escape.bytes().next()? {
            b'\n' => {
                written = &escape[1..];
                continue;
            }
            byte @ (b'\\' | b'"' | b'\'') => (byte.into(), 1),
            b'/' if is_json_like => (b'/'.into(), 1),
            b'n' => (0x0A, 1),
            b'r' => (0x0D, 1),
            b't' => (0x09, 1),
            b'a' => (0x07, 1),
            b'b' => (0x08, 1),
            b'f' => (0x0C, 1),
            b'v' => (0x0B, 1),
            b'x' => (hex(1..3)?, 3),
            b'U' => (hex(1..9)?, 9),
            b'u' => match (
                hex(1..5)?,
                hex(7..11).filter(|_| escape.get(5..7) == Some("\\u")),
            ) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    (0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF), 11)
                }
                (code, _) => (code, 5),
            },
            b'0'..=b'7' => {
                let digits = escape
                    .bytes()
                    .take(3)
                    .take_while(|byte| (b'0'..=b'7').contains(byte))
                    .count();
                (u32::from_str_radix(&escape[..digits], 8).ok()?, digits)
            }
            b'N' if escape.starts_with("N{") => return None,
            _ => (b'\\'.into(), 0),
        };
        text.push(char::from_u32(code)?);
        written = &escape[length..];
    }
    Some(text + written)
}
