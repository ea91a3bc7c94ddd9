//! An index over JSON text, so that a value can be walked many times while its strings are read once.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use super::number::{self, Decimal};
use super::types::Types;
use crate::json::{Quoted, Raw, string_end};

/// Whatever walks a tree recurses, so deeper text gets none.
pub(super) const MAX_DEPTH: usize = 128;
/// Up to this many tokens, a pass over an object finds a key sooner than sorting its keys would.
const SMALL: usize = 64;

/// Strict JSON text, and where each of its keys and values lies.
#[derive(Debug)]
pub(super) struct Tree<'a> {
    text: &'a str,
    tokens: Vec<Token>,
}

#[derive(Debug)]
struct Token {
    range: Range<usize>,
    /// The tokens of this value, its own included.
    size: usize,
    notes: OnceCell<Box<Notes>>,
}

/// What has been worked out about a list or an object.
#[derive(Debug, Default)]
struct Notes {
    /// The positions of a large object's keys among its tokens, by their text. A schema may look up thousands.
    sorted_keys: OnceCell<Box<[usize]>>,
    verdicts: RefCell<BTreeMap<usize, bool>>,
}

impl Token {
    fn new(range: Range<usize>, size: usize) -> Self {
        Self { range, size, notes: OnceCell::new() }
    }
}

impl<'a> Tree<'a> {
    /// `None` if `text` is not one JSON value, or is nested too deeply.
    pub fn parse(text: &'a str) -> Option<Self> {
        Raw::parse(text).ok().and_then(|_| Self::index(text))
    }

    /// Indexes text that has passed a strict parse. `None` if it is nested too deeply.
    pub fn index(text: &'a str) -> Option<Self> {
        let mut tree = Self { text, tokens: Vec::with_capacity(16) };
        tree.read(text.len() - text.trim_ascii_start().len(), 0)?;
        Some(tree)
    }

    /// Indexes exactly one string, number or literal.
    pub fn scalar(text: &'a str) -> Self {
        Self { text, tokens: vec![Token::new(0..text.len(), 1)] }
    }

    /// The whole value.
    pub fn root(&self) -> Value<'_> {
        Value { text: self.text, tokens: &self.tokens }
    }

    /// Adds the value that starts at `start`, and returns its end.
    fn read(&mut self, start: usize, depth: usize) -> Option<usize> {
        let (bytes, position) = (self.text.as_bytes(), self.tokens.len());
        let is_gap = |byte: u8| matches!(byte, b',' | b':') || byte.is_ascii_whitespace();
        let is_closer = |byte: u8| matches!(byte, b'}' | b']');
        self.tokens.push(Token::new(start..start, 1));
        let end = match *bytes.get(start)? {
            b'"' => string_end(bytes, start + 1)?,
            b'{' | b'[' if depth == MAX_DEPTH => return None,
            b'{' | b'[' => {
                let mut at = start + 1;
                loop {
                    match *bytes.get(at)? {
                        byte if is_closer(byte) => break at + 1,
                        byte if is_gap(byte) => at += 1,
                        _ => at = self.read(at, depth + 1)?,
                    }
                }
            }
            _ => start + bytes[start..].iter().take_while(|&&byte| !is_gap(byte) && !is_closer(byte)).count(),
        };
        self.tokens[position] = Token::new(start..end, self.tokens.len() - position);
        Some(end)
    }
}

/// A key or a value in a [`Tree`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    text: &'a str,
    /// Its own token, then those of its contents.
    tokens: &'a [Token],
}

impl<'a> Value<'a> {
    /// Where it lies in the tree's text.
    pub fn range(self) -> Range<usize> {
        self.tokens[0].range.clone()
    }

    /// Its text as it came.
    pub fn source(self) -> &'a str {
        &self.text[self.range()]
    }

    /// The keys and values in it, itself included.
    pub fn size(self) -> usize {
        self.tokens.len()
    }

    /// Its one type.
    pub fn kind(self) -> Types {
        match self.text.as_bytes()[self.tokens[0].range.start] {
            b'"' => Types::STRING,
            b'{' => Types::OBJECT,
            b'[' => Types::LIST,
            b't' | b'f' => Types::BOOLEAN,
            b'n' => Types::NULL,
            _ if number::is_written_as_integer(self.source()) => Types::INTEGER,
            _ => Types::FRACTION,
        }
    }

    /// Whether its type is among `types`.
    pub fn is(self, types: Types) -> bool {
        self.kind().meets(types)
    }

    /// The text of a string.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        Raw::new(self.source()).as_str()
    }

    /// The text of a string, or nothing.
    pub fn text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    /// The items of a list.
    pub fn items(self) -> Children<'a> {
        self.children(Types::LIST)
    }

    /// The keys and values of an object.
    pub fn entries(self) -> Entries<'a> {
        Entries(self.children(Types::OBJECT))
    }

    /// The value under `key`. Of two, the last counts, as in most parsers.
    pub fn get(self, key: &str) -> Option<Self> {
        if self.size() <= SMALL || !self.is(Types::OBJECT) {
            return self.entries().filter(|(name, _)| name.text() == key).last().map(|(_, value)| value);
        }
        let keys = self.notes().sorted_keys.get_or_init(|| {
            let mut next = 1;
            let advance = |(_, value): (_, Self)| {
                let position = next;
                next += 1 + value.size();
                position
            };
            let mut keys: Box<[usize]> = self.entries().map(advance).collect();
            keys.sort_by_cached_key(|&position| self.at(position).text());
            keys
        });
        let last = *keys[..keys.partition_point(|&position| *self.at(position).text() <= *key)].last()?;
        (self.at(last).text() == key).then(|| self.at(last + 1))
    }

    /// The answer to the numbered `question` about it, if that was remembered.
    pub fn verdict(self, question: usize) -> Option<bool> {
        self.tokens[0].notes.get()?.verdicts.borrow().get(&question).copied()
    }

    pub fn remember(self, question: usize, verdict: bool) {
        self.notes().verdicts.borrow_mut().insert(question, verdict);
    }

    /// A text that two values share exactly if they are equal.
    pub fn canonical(self) -> String {
        let mut text = String::new();
        self.write_canonical(&mut text);
        text
    }

    fn notes(self) -> &'a Notes {
        self.tokens[0].notes.get_or_init(Box::default)
    }

    fn at(self, position: usize) -> Self {
        Self { text: self.text, tokens: &self.tokens[position..position + self.tokens[position].size] }
    }

    fn children(self, container: Types) -> Children<'a> {
        Children { text: self.text, tokens: if self.is(container) { &self.tokens[1..] } else { &[] } }
    }

    fn write_canonical(self, out: &mut String) {
        // A write to a string cannot fail.
        let _ = match self.kind() {
            Types::OBJECT => {
                let mut entries: Vec<_> = self.entries().collect();
                entries.sort_by_cached_key(|(key, _)| key.text());
                out.push('{');
                entries.into_iter().flat_map(<[_; 2]>::from).for_each(|value| value.write_canonical(out));
                write!(out, "}}")
            }
            Types::LIST => {
                out.push('[');
                self.items().for_each(|item| item.write_canonical(out));
                write!(out, "]")
            }
            Types::STRING => write!(out, "{}", Quoted(&self.text())),
            _ => match self.is(Types::NUMBER).then(|| Decimal::new(self.source())).flatten() {
                Some(number) => write!(out, "{number},"),
                None => write!(out, "{},", self.source()),
            },
        };
    }
}

/// The values directly inside another.
#[derive(Clone, Debug)]
pub(super) struct Children<'a> {
    text: &'a str,
    tokens: &'a [Token],
}

impl<'a> Iterator for Children<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let tokens = self.tokens.split_off(..self.tokens.first()?.size)?;
        Some(Value { text: self.text, tokens })
    }
}

/// The keys and values of an object.
#[derive(Clone, Debug)]
pub(super) struct Entries<'a>(Children<'a>);

impl<'a> Iterator for Entries<'a> {
    type Item = (Value<'a>, Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().zip(self.0.next())
    }
}
