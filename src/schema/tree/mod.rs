//! An index over JSON text, so that a value can be walked many times while its strings are read once.

mod digest;

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use self::digest::Digest;
use super::number;
use super::patchwork::{HOLE, Patchwork};
use super::types::Types;
use crate::json::{Raw, string_end};

/// Whatever walks a tree recurses, so deeper text gets none.
pub(super) const MAX_DEPTH: usize = 128;
/// Up to this many tokens, a pass over an object finds a key sooner than sorting its keys would.
const SMALL: usize = 64;
/// Up to this many bytes, a value costs less to read again than to keep.
pub(super) const SHORT: usize = 64;

/// Strict JSON text, and where each of its keys and values lies.
#[derive(Debug)]
pub(super) struct Tree<'a> {
    patchwork: Patchwork<'a>,
    tokens: Vec<Token>,
    /// By the offset of their value.
    notes: RefCell<BTreeMap<u32, Rc<Notes>>>,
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

/// What has been worked out about a list or an object.
#[derive(Debug, Default)]
struct Notes {
    /// The positions of a large object's keys among its tokens, by their text. A schema may look up thousands.
    sorted_keys: OnceCell<Box<[usize]>>,
    verdicts: RefCell<BTreeMap<usize, bool>>,
    digest: OnceCell<Digest>,
}

impl Token {
    fn size(&self) -> usize {
        self.size as usize
    }
}

impl<'a> Tree<'a> {
    /// `None` if `text` is not one JSON value, or is nested too deeply.
    pub fn parse(text: &'a str) -> Option<Self> {
        Raw::is_valid(text).then(|| Self::index(text)).flatten()
    }

    /// Indexes text that has passed a strict parse. `None` if it is nested too deeply.
    pub fn index(text: &'a str) -> Option<Self> {
        Self::of(Patchwork::plain(text))
    }

    /// Indexes a patchwork, but for its grafts. `None` if it is nested too deeply.
    pub fn of(patchwork: Patchwork<'a>) -> Option<Self> {
        let (bytes, mut tokens) =
            (patchwork.text().as_bytes(), Vec::with_capacity(patchwork.text().len().div_ceil(4).min(16)));
        read(bytes, bytes.len() - bytes.trim_ascii_start().len(), 0, &mut tokens)?;
        Some(Self { patchwork, tokens, notes: RefCell::default() })
    }

    /// Indexes exactly one string, number or literal.
    pub fn scalar(text: &'a str) -> Self {
        let token =
            Token { start: 0, end: text.len() as u32, size: 1, first_byte: text.bytes().next().unwrap_or_default() };
        Self { patchwork: Patchwork::plain(text), tokens: vec![token], notes: RefCell::default() }
    }

    /// The whole value.
    pub fn root(&self) -> Value<'_> {
        Value { tree: self, tokens: &self.tokens }
    }

    /// The memory that it takes beside its text.
    pub fn index_bytes(&self) -> usize {
        size_of_val(&self.tokens[..])
    }

    pub fn into_patchwork(self) -> Patchwork<'a> {
        self.patchwork
    }
}

/// Adds the tokens of the value that starts at `start`, and returns its end.
fn read(bytes: &[u8], start: usize, depth: usize, tokens: &mut Vec<Token>) -> Option<usize> {
    let (position, first_byte) = (tokens.len(), *bytes.get(start)?);
    let is_gap = |byte: u8| matches!(byte, b',' | b':') || byte.is_ascii_whitespace();
    let is_closer = |byte: u8| matches!(byte, b'}' | b']');
    tokens.push(Token { start: start.try_into().ok()?, end: 0, size: 1, first_byte });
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
        _ => start + bytes[start..].iter().take_while(|&&byte| !is_gap(byte) && !is_closer(byte)).count(),
    };
    (tokens[position].end, tokens[position].size) = (end.try_into().ok()?, (tokens.len() - position).try_into().ok()?);
    Some(end)
}

/// A key or a value in a [`Tree`]. A hole has its own range and source, and is its graft in all else.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value<'a> {
    tree: &'a Tree<'a>,
    /// Its own token, then those of its contents.
    tokens: &'a [Token],
}

impl<'a> Value<'a> {
    /// Where it lies in the tree's text.
    pub fn range(self) -> Range<usize> {
        self.tokens[0].start as usize..self.tokens[0].end as usize
    }

    /// Its text as it came.
    pub fn source(self) -> &'a str {
        &self.patchwork().text()[self.range()]
    }

    /// The text that it lies in.
    pub fn patchwork(self) -> &'a Patchwork<'a> {
        &self.tree.patchwork
    }

    /// The graft of a hole, or else itself.
    pub fn target(self) -> Self {
        if self.first_byte() == HOLE { self.patchwork().grafted_at(self.range().start).unwrap_or(self) } else { self }
    }

    /// Whether it is a string, a list or an object that is not [`SHORT`].
    pub fn is_long(self) -> bool {
        self.is(Types::STRING | Types::LIST | Types::OBJECT) && self.patchwork().len_of(self.range()) > SHORT
    }

    /// A number that no other value has while its tree lives.
    pub fn address(self) -> usize {
        self.tokens.as_ptr().addr()
    }

    /// Whether it is a list or an object with something in it.
    pub fn is_filled(self) -> bool {
        self.target().tokens.len() > 1
    }

    /// Its one type.
    pub fn kind(self) -> Types {
        match self.target().first_byte() {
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
        Raw::new(self.target().source()).as_str()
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
        let object = self.target();
        if object.tokens.len() <= SMALL || !object.is(Types::OBJECT) {
            return object.entries().filter(|(name, _)| name.text() == key).last().map(|(_, value)| value);
        }
        let notes = self.notes();
        let keys = notes.sorted_keys.get_or_init(|| {
            let mut next = 1;
            let advance = |(_, value): (_, Self)| {
                let position = next;
                next += 1 + value.tokens.len();
                position
            };
            let mut keys: Box<[usize]> = self.entries().map(advance).collect();
            keys.sort_by_cached_key(|&position| object.at(position).text());
            keys
        });
        let last = *keys[..keys.partition_point(|&position| *object.at(position).text() <= *key)].last()?;
        (object.at(last).text() == key).then(|| object.at(last + 1))
    }

    /// The answer to the numbered `question` about it, if that was remembered.
    pub fn verdict(self, question: usize) -> Option<bool> {
        let Self { tree, tokens } = self.target();
        tree.notes.borrow().get(&tokens[0].start)?.verdicts.borrow().get(&question).copied()
    }

    pub fn remember(self, question: usize, verdict: bool) {
        self.notes().verdicts.borrow_mut().insert(question, verdict);
    }

    fn first_byte(self) -> u8 {
        self.tokens[0].first_byte
    }

    fn notes(self) -> Rc<Notes> {
        let Self { tree, tokens } = self.target();
        Rc::clone(tree.notes.borrow_mut().entry(tokens[0].start).or_default())
    }

    fn at(self, position: usize) -> Self {
        Self { tree: self.tree, tokens: &self.tokens[position..position + self.tokens[position].size()] }
    }

    fn children(self, container: Types) -> Children<'a> {
        let Self { tree, tokens } = self.target();
        Children { tree, tokens: if self.is(container) { &tokens[1..] } else { &[] } }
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
        let tokens = self.tokens.split_off(..self.tokens.first()?.size())?;
        Some(Value { tree: self.tree, tokens })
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
