//! An index over JSON text, so that a value can be walked many times while its strings are read
//! once.

mod digest;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use super::number;
use super::types::Types;
use crate::json::{Raw, string_end};

/// Whatever walks a tree recurses, so deeper text gets none.
pub(super) const MAX_DEPTH: usize = 128;
/// Up to this many tokens, a pass over an object finds a key sooner than sorting its keys would.
const SMALL: usize = 64;

/// Strict JSON text, and where each of its keys and values lies.
#[derive(Debug)]
pub(super) struct Tree<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    /// For each large object that was searched, by its offset: the positions of its keys among its
    /// tokens, sorted by their text. A schema may look up thousands of keys.
    sorted_keys: RefCell<BTreeMap<u32, Vec<usize>>>,
}

/// A call can have a token for every two bytes, so this is kept small.
#[derive(Debug)]
struct Token {
    start: u32,
    end: u32,
    /// The tokens of this value, its own included.
    size: u32,
    first_byte: u8,
}

impl<'a> Tree<'a> {
    /// `None` if `text` is not one JSON value, or is nested too deeply.
    pub fn parse(text: &'a str) -> Option<Self> {
        Raw::is_valid(text).then(|| Self::index(text)).flatten()
    }

    /// Indexes text that has passed a strict parse. `None` if it is nested too deeply.
    pub fn index(text: &'a str) -> Option<Self> {
        let mut tokens = Vec::with_capacity(text.len().div_ceil(4).min(16));
        read(
            text.as_bytes(),
            text.len() - text.trim_ascii_start().len(),
            0,
            &mut tokens,
        )?;
        Some(Self {
            text,
            tokens,
            sorted_keys: RefCell::default(),
        })
    }

    /// Indexes exactly one string, number or literal.
    pub fn scalar(text: &'a str) -> Self {
        let token = Token {
            start: 0,
            end: text.len() as u32,
            size: 1,
            first_byte: text.bytes().next().unwrap_or_default(),
        };
        Self {
            text,
            tokens: vec![token],
            sorted_keys: RefCell::default(),
        }
    }

    /// The whole value.
    pub fn root(&self) -> Value<'_> {
        Value {
            tree: self,
            tokens: &self.tokens,
        }
    }
}

/// Adds the tokens of the value that starts at `start`, and returns its end.
fn read(bytes: &[u8], start: usize, depth: usize, tokens: &mut Vec<Token>) -> Option<usize> {
    let (position, first_byte) = (tokens.len(), *bytes.get(start)?);
    let is_gap = |byte: u8| matches!(byte, b',' | b':') || byte.is_ascii_whitespace();
    let is_closer = |byte: u8| matches!(byte, b'}' | b']');
    tokens.push(Token {
        start: start.try_into().ok()?,
        end: 0,
        size: 1,
        first_byte,
    });
    let end = match first_byte {
        b'"' => string_end(bytes, start + 1)?,
        b'{' | b'[' if depth == MAX_DEPTH => return None,
        b'{' | b'[' => {
            let mut at = start + 1;
            loop {
                match *bytes.get(at)? {
                    byte if is_closer(byte) => break at + 1,
                    byte if is_gap(byte) => at += 1,
                    _ => at = read(bytes, at, depth + 1, tokens)?,
                }
            }
        }
        _ => {
            start
                + bytes[start..]
                    .iter()
                    .take_while(|&&byte| !is_gap(byte) && !is_closer(byte))
                    .count()
        }
    };
    (tokens[position].end, tokens[position].size) = (
        end.try_into().ok()?,
        (tokens.len() - position).try_into().ok()?,
    );
    Some(end)
}

/// A key or a value in a [`Tree`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    tree: &'a Tree<'a>,
    /// The value's own token, then those of its contents.
    tokens: &'a [Token],
}

impl<'a> Value<'a> {
    /// Where the value lies in the tree's text.
    pub fn range(self) -> Range<usize> {
        self.tokens[0].start as usize..self.tokens[0].end as usize
    }

    /// The value's text as it came.
    pub fn source(self) -> &'a str {
        &self.tree.text[self.range()]
    }

    /// A number that no other value has while its tree lives.
    pub fn address(self) -> usize {
        self.tokens.as_ptr().addr()
    }

    /// Whether the value is a list or an object with something in it.
    pub fn is_filled(self) -> bool {
        self.tokens.len() > 1
    }

    /// The value's one type.
    pub fn kind(self) -> Types {
        match self.tokens[0].first_byte {
            b'"' => Types::STRING,
            b'{' => Types::OBJECT,
            b'[' => Types::LIST,
            b't' | b'f' => Types::BOOLEAN,
            b'n' => Types::NULL,
            _ if number::is_written_as_integer(self.source()) => Types::INTEGER,
            _ => Types::FRACTION,
        }
    }

    /// Whether the value's type is among `types`.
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
        if self.tokens.len() <= SMALL || !self.is(Types::OBJECT) {
            return self
                .entries()
                .filter(|(name, _)| name.text() == key)
                .last()
                .map(|(_, value)| value);
        }
        let mut sorted_keys = self.tree.sorted_keys.borrow_mut();
        let keys = sorted_keys.entry(self.tokens[0].start).or_insert_with(|| {
            let position =
                |(key, _): (Self, _)| (key.address() - self.address()) / size_of::<Token>();
            let mut keys: Vec<_> = self.entries().map(position).collect();
            keys.sort_by_cached_key(|&position| self.at(position).text());
            keys
        });
        let last =
            *keys[..keys.partition_point(|&position| *self.at(position).text() <= *key)].last()?;
        (self.at(last).text() == key).then(|| self.at(last + 1))
    }

    fn at(self, position: usize) -> Self {
        Self {
            tokens: &self.tokens[position..][..self.tokens[position].size as usize],
            ..self
        }
    }

    fn children(self, container: Types) -> Children<'a> {
        Children {
            tree: self.tree,
            tokens: if self.is(container) {
                &self.tokens[1..]
            } else {
                &[]
            },
        }
    }
}

/// The values directly inside another.
#[derive(Clone, Debug)]
pub(super) struct Children<'a> {
    tree: &'a Tree<'a>,
    tokens: &'a [Token],
}

impl<'a> Iterator for Children<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let tokens = self
            .tokens
            .split_off(..self.tokens.first()?.size as usize)?;
        Some(Value {
            tree: self.tree,
            tokens,
        })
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
