//! The patterns in which rows spell their markers, matched against text that may still be growing.
//!
//! | in a pattern | matches |
//! | --- | --- |
//! | a space | any white space, or none |
//! | `(a;b;)` | the first choice that fits. Groups do not nest |
//! | `$N`, `$D` | a name, which is captured; for `$D` only that of a declared tool |
//! | `$S` | a name, which is captured without the words of a stripped Harmony header at its end |
//! | `$W` | a name that is of no interest |
//! | `$=` | the captured name again |
//! | `$A` | XML attributes, of which `name`, `tool` or `key` is captured |
//! | `$L` | the end of a line |
//! | `$P` | an opening parenthesis |
//! | `$G` | nothing, if a word is glued on |
//! | `$?` | nothing; the rest of the pattern must follow, but is not consumed |
//!
//! An answer other than [`More`] never changes when the text grows, which is why chunking cannot
//! change a result.

use crate::turn::Tools;

const LONGEST_NAME: usize = 160;
const MOST_ATTRIBUTES: usize = 8;

/// Only more text can decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct More;

/// A position in a text. Copy it to look ahead.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    /// No more text will come.
    pub ended: bool,
    /// The name that was last captured.
    pub name: &'a str,
    /// Whether the last attributes call their value a string, if they say.
    pub is_string: Option<bool>,
    tools: Option<&'a Tools>,
}

enum Miss {
    Differs,
    RanOut,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, ended: bool) -> Self {
        Self {
            text,
            at: 0,
            ended,
            name: "",
            is_string: None,
            tools: None,
        }
    }

    pub fn with_tools(self, tools: &'a Tools) -> Self {
        Self {
            tools: Some(tools),
            ..self
        }
    }

    /// This cursor at another offset.
    pub fn moved(self, at: usize) -> Self {
        Self { at, ..self }
    }

    pub fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The next byte, or `None` at the true end.
    pub fn peek(&self) -> Result<Option<u8>, More> {
        match self.text.as_bytes().get(self.at) {
            None if !self.ended => Err(More),
            byte => Ok(byte.copied()),
        }
    }

    /// This cursor after any white space.
    pub fn after_space(self) -> Self {
        self.moved(
            self.at
                + self
                    .bytes()
                    .iter()
                    .take_while(|byte| byte.is_ascii_whitespace())
                    .count(),
        )
    }

    /// This cursor after the white space, and the comma or semicolon, that may join two calls.
    pub fn after_separator(self) -> Result<Self, More> {
        let next = self.after_space();
        Ok(next
            .moved(next.at + usize::from(matches!(next.peek()?, Some(b',' | b';'))))
            .after_space())
    }

    /// Where `pattern` ends, if it starts here.
    pub fn after(self, pattern: &str) -> Result<Option<Self>, More> {
        if self.rules_out(pattern.as_bytes()) {
            return Ok(None);
        }
        let mut cursor = self;
        match cursor.walk(pattern.as_bytes()) {
            Ok(()) => Ok(Some(cursor)),
            Err(Miss::RanOut) if !self.ended => Err(More),
            Err(_) => Ok(None),
        }
    }

    /// Where the first of `patterns` that starts here ends.
    pub fn after_any(self, patterns: &[&str]) -> Result<Option<Self>, More> {
        patterns
            .iter()
            .find_map(|pattern| self.after(pattern).transpose())
            .transpose()
    }

    pub fn sees(self, pattern: &str) -> Result<bool, More> {
        Ok(self.after(pattern)?.is_some())
    }

    /// Steps over `pattern` if it starts here.
    pub fn eat(&mut self, pattern: &str) -> Result<bool, More> {
        Ok(self.after(pattern)?.map(|after| *self = after).is_some())
    }

    /// A cursor at each `<`, `[` and `]` from here on, since a marker starts with one of those.
    pub fn brackets(self) -> impl Iterator<Item = Self> {
        memchr::memchr3_iter(b'<', b'[', b']', self.bytes())
            .map(move |offset| self.moved(self.at + offset))
    }

    fn bytes(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// Whether the fixed start of `pattern` differs from the text, which is how nearly every match
    /// fails.
    fn rules_out(&self, pattern: &[u8]) -> bool {
        let text = self.bytes();
        let mut same = 0;
        while let Some(&wanted) = pattern.get(same)
            && !is_special(wanted)
        {
            match text.get(same) {
                Some(&found) if found == wanted => same += 1,
                Some(_) => return true,
                None => return self.ended,
            }
        }
        false
    }

    fn next(&self) -> Result<u8, Miss> {
        self.text
            .as_bytes()
            .get(self.at)
            .copied()
            .ok_or(Miss::RanOut)
    }

    fn walk(&mut self, mut pattern: &[u8]) -> Result<(), Miss> {
        loop {
            pattern = match pattern {
                [] => return Ok(()),
                [b' ', rest @ ..] => {
                    *self = self.after_space();
                    rest
                }
                [b'(', rest @ ..] => {
                    let (choices, rest) = group(rest);
                    self.choose(choices)?;
                    rest
                }
                [b'$', b'?', rest @ ..] => {
                    let at = self.at;
                    return self.walk(rest).map(|()| self.at = at);
                }
                [b'$', class, rest @ ..] => {
                    self.class(*class)?;
                    rest
                }
                [byte, rest @ ..] => {
                    self.byte(*byte)?;
                    rest
                }
            };
        }
    }

    fn byte(&mut self, wanted: u8) -> Result<(), Miss> {
        require(self.next()? == wanted).map(|()| self.at += 1)
    }

    fn choose<'p>(&mut self, choices: impl Iterator<Item = &'p [u8]>) -> Result<(), Miss> {
        let start = *self;
        for choice in choices.filter(|choice| !start.rules_out(choice)) {
            match self.walk(choice) {
                Ok(()) => return Ok(()),
                Err(Miss::RanOut) if !self.ended => return Err(Miss::RanOut),
                Err(_) => *self = start,
            }
        }
        Err(Miss::Differs)
    }

    fn class(&mut self, class: u8) -> Result<(), Miss> {
        match class {
            b'N' => self.word().map(|word| self.name = word),
            b'D' => self.declared(),
            b'S' => self
                .word()
                .map(|word| self.name = self.without_header(word)),
            b'W' => self.word().map(drop),
            b'=' => self.name.bytes().try_for_each(|byte| self.byte(byte)),
            b'P' => self.byte(b'('),
            b'A' => self.attributes(),
            b'G' => self
                .next()
                .and_then(|next| require(next.is_ascii_alphanumeric() || !next.is_ascii())),
            b'L' => {
                self.at += self
                    .bytes()
                    .iter()
                    .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
                    .count();
                self.byte(b'\n')
            }
            _ => Err(Miss::Differs),
        }
    }

    fn word(&mut self) -> Result<&'a str, Miss> {
        let rest = self.rest();
        let length: usize = rest
            .chars()
            .take(LONGEST_NAME)
            .take_while(|&c| is_name(c))
            .map(char::len_utf8)
            .sum();
        if length == rest.len() && !self.ended && !rest.starts_with('/') {
            return Err(Miss::RanOut);
        }
        require(length > 0 && !rest.starts_with('/'))?;
        self.at += length;
        Ok(&rest[..length])
    }

    fn declared(&mut self) -> Result<(), Miss> {
        let (tools, rest) = (self.tools.ok_or(Miss::Differs)?, self.rest());
        match self.word() {
            Ok(word) => require(tools.get(word).is_some()).map(|()| self.name = word),
            Err(Miss::RanOut) if tools.iter().any(|tool| tool.name.starts_with(rest)) => {
                Err(Miss::RanOut)
            }
            Err(_) => Err(Miss::Differs),
        }
    }

    /// `word` less the parts of a Harmony header that stripping has glued to it, unless a tool has
    /// that name.
    fn without_header(&self, word: &'a str) -> &'a str {
        let is_declared = |name| self.tools.is_some_and(|tools| tools.get(name).is_some());
        let strip = |name: &'a str, part| {
            name.strip_suffix(part)
                .filter(|_| !is_declared(name))
                .unwrap_or(name)
        };
        ["json", "commentary", "analysis"]
            .into_iter()
            .fold(word, strip)
    }

    fn attributes(&mut self) -> Result<(), Miss> {
        let mut name = None;
        self.is_string = None;
        for _ in 0..MOST_ATTRIBUTES {
            let next = self.after_space();
            if !next.next()?.is_ascii_alphabetic() || next.at == self.at {
                break;
            }
            *self = next;
            let key = self.word()?;
            self.walk(b" = ")?;
            match (key, self.attribute_value()?) {
                ("name" | "tool" | "key", value) => require(name.replace(value).is_none())?,
                ("string", value) => self.is_string = Some(!value.eq_ignore_ascii_case("false")),
                ("type", value) => self.is_string = Some(value == "string"),
                _ => {}
            }
        }
        *self = self.after_space();
        name.map(|name| self.name = name).ok_or(Miss::Differs)
    }

    fn attribute_value(&mut self) -> Result<&'a str, Miss> {
        let quote @ (b'"' | b'\'') = self.next()? else {
            return self.word();
        };
        self.at += 1;
        let start = self.at;
        self.at += self
            .bytes()
            .iter()
            .take(LONGEST_NAME)
            .take_while(|&&byte| byte != quote && byte != b'\n')
            .count();
        self.byte(quote).map(|()| &self.text[start..self.at - 1])
    }
}

fn require(condition: bool) -> Result<(), Miss> {
    if condition {
        Ok(())
    } else {
        Err(Miss::Differs)
    }
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b' ' | b'(' | b'$')
}

pub(super) fn is_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '.' | ':' | '/')
}

/// The choices of the group whose `(` came just before `pattern`, and what follows the group.
fn group(pattern: &[u8]) -> (impl Iterator<Item = &[u8]>, &[u8]) {
    let end = pattern
        .iter()
        .position(|&byte| byte == b')')
        .unwrap_or(pattern.len());
    (
        pattern[..end].split(|&byte| byte == b';'),
        pattern.get(end + 1..).unwrap_or_default(),
    )
}

/// Each fixed text, of at most `limit` bytes, with which a match of `pattern` can start.
pub(super) fn prefixes(pattern: &[u8], limit: usize) -> Vec<Vec<u8>> {
    let fixed = pattern
        .iter()
        .take(limit)
        .take_while(|&&byte| !is_special(byte))
        .count();
    let tails = match &pattern[fixed..] {
        _ if fixed == limit => vec![Vec::new()],
        [b'$', b'?', rest @ ..] => prefixes(rest, limit - fixed),
        [b'(', rest @ ..] => {
            let (choices, rest) = group(rest);
            choices
                .flat_map(|choice| prefixes(&[choice, rest].concat(), limit - fixed))
                .collect()
        }
        _ => vec![Vec::new()],
    };
    tails
        .iter()
        .map(|tail| [&pattern[..fixed], tail].concat())
        .collect()
}

/// The fixed bytes with which a match of `pattern` can start.
pub(crate) fn first_bytes(pattern: &str) -> Vec<u8> {
    prefixes(pattern.as_bytes(), 1).concat()
}
