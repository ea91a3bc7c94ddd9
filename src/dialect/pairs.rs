//! The two families whose values are raw text between tags.
//!
//! Nothing in a raw value is escaped, so a closer ends one only where the call can go on after it.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::calls::{END_TOKENS, MINIMAX_PREFIX, Pair, Value};
use super::pattern::{Cursor, More};
use super::reader::{BlockReader, Stop, ran_out};
use super::rows::{Rows, closer_of, longest};
use super::tools::node_of;
use super::{AMBIGUOUS, CALLS, CallDialect, Family, UNFIT};
use crate::json::{self, Object, Raw, Shape};
use crate::schema::Node;

const DEEPEST: usize = 16;

impl<'a> BlockReader<'a> {
    /// Reads the pairs of a call to `name`, if one starts here.
    pub fn tagged_arguments(&mut self, heads: Rows, name: &str) -> Result<bool, Stop> {
        // Any tag would pass for an element, so elements follow only the heads of their own rows.
        let rows = self
            .allowed
            .filter(|row| !row.pair.is_some_and(Pair::is_element))
            .or(heads);
        let Some((owners, key)) = longest(self.cursor.after_space(), rows, pair_opener)? else {
            return Ok(false);
        };
        let own = owners.and(self.seen).iter().next().or(owners.iter().next());
        let Some((family, pair)) = own.and_then(|(_, row)| Some((row.family, row.pair?))) else {
            return Ok(false);
        };
        if self.weak.is_some()
            && pair.is_element()
            && !node_of(self.declared(name)).declares(key.name)
        {
            return Ok(false);
        }
        self.admit(owners);
        self.family = family;
        let tool = self.tool(name)?;
        let node = node_of(tool);
        let closer = |cursor| self.closer_at(cursor);
        let head =
            |cursor| Ok(longest(cursor, heads.or(self.seen), call_opener)?.map(|(_, after)| after));
        let mut pairs = Pairs {
            cursor: self.cursor,
            pair,
            node: &node,
            family,
            closer: &closer,
            head: &head,
            keys: HashSet::new(),
        };
        let arguments = pairs.read();
        let (cursor, is_declared) = (
            pairs.cursor,
            pairs.keys.iter().all(|key| node.declares(key)),
        );
        self.cursor = cursor;
        if self.weak.is_some() && !is_declared {
            self.flaw.get_or_insert(UNFIT);
        }
        self.emit(name, tool, arguments?);
        Ok(true)
    }
}

fn pair_opener(row: &'static CallDialect) -> &'static [&'static str] {
    row.pair
        .as_ref()
        .map_or(&[], |pair| std::slice::from_ref(&pair.open))
}

/// Whether the opener of any row's pair stands at `cursor`, up to where its key would come.
fn starts_like_a_pair(cursor: Cursor<'_>) -> Result<bool, More> {
    static STEMS: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let openers = CALLS
            .iter()
            .filter_map(|row| row.pair)
            .filter(|pair| !pair.is_element());
        openers
            .filter_map(|pair| {
                pair.open
                    .split("$N")
                    .next()?
                    .split("$A")
                    .next()?
                    .split('=')
                    .next()
            })
            .collect()
    });
    Ok(cursor.after_any(&STEMS)?.is_some())
}

fn call_opener(row: &'static CallDialect) -> &'static [&'static str] {
    if row.head.is_empty() {
        row.open
    } else {
        row.head
    }
}

/// `text` as a JSON object, if it is nothing but whole argument pairs of one dialect and the call's
/// closers. The schema's `node` types the values.
pub fn argument_pairs(text: &str, node: &Node<'_>) -> Option<String> {
    let start = Cursor::new(text, true);
    let mut rows = Rows::STRONG
        .iter()
        .filter_map(|(_, row)| Some((row.family, row.pair?)));
    let (family, pair) = rows
        .find(|(_, pair)| !pair.is_element() && start.after_space().sees(pair.open) == Ok(true))?;
    let closer = |cursor| {
        let closer = closer_of(cursor, Rows::STRONG)?.map(|(_, after)| after);
        Ok(closer.or(Some(cursor).filter(|cursor: &Cursor<'_>| cursor.rest().is_empty())))
    };
    let mut pairs = Pairs {
        cursor: start,
        pair,
        node,
        family,
        closer: &closer,
        head: &|_| Ok(None),
        keys: HashSet::new(),
    };
    let arguments = pairs.read().ok()?;
    pairs
        .after_closers(pairs.cursor)
        .ok()?
        .rest()
        .is_empty()
        .then_some(arguments)
}

type Finder<'a, 'b> = &'b dyn Fn(Cursor<'a>) -> Result<Option<Cursor<'a>>, More>;

/// Reads the pairs of one call.
struct Pairs<'a, 'b> {
    cursor: Cursor<'a>,
    pair: Pair,
    node: &'b Node<'b>,
    family: Family,
    /// Finds a closer of the call.
    closer: Finder<'a, 'b>,
    /// Finds the start of another call of its kind.
    head: Finder<'a, 'b>,
    /// The keys that have been read.
    keys: HashSet<&'a str>,
}

impl<'a> Pairs<'a, '_> {
    /// Reads up to the call's closer. Values are typed only then, since a held call is read many
    /// times.
    fn read(&mut self) -> Result<String, Stop> {
        let mut values = Vec::new();
        while let Some(opened) = self.cursor.after_space().after(self.pair.open)? {
            self.cursor = opened;
            if !self.keys.insert(opened.name) {
                return Err(Stop::Flaw(AMBIGUOUS));
            }
            values.push((opened, self.value()?));
        }
        let members = values.into_iter().map(|(opened, raw)| {
            let is_string = opened.is_string.filter(|_| self.pair.value == Value::Typed);
            let node = self.node.member(opened.name);
            (opened.name, self.pair.json(raw, is_string, &node))
        });
        Ok(Object::from_iter(members).finish())
    }

    fn value(&mut self) -> Result<Written<'a>, Stop> {
        let start = self.cursor;
        if self.pair.value == Value::Cdata
            && let Some(inside) = start.after(" <![CDATA[")?
        {
            return self.cdata(inside);
        }
        let up_to = |end: Cursor<'a>| &start.text[start.at..end.at];
        // After an opener in the value, the next closer may be that opener's, and this value may
        // have none.
        let (mut has_closer, mut has_opener) = (false, false);
        for mark in start.brackets() {
            if self.ends_value(mark)? {
                // `ls</parameter></function>`
                return if has_opener {
                    Err(Stop::Flaw(AMBIGUOUS))
                } else {
                    Ok(self.closed(up_to(mark)))
                };
            }
            if mark.sees(self.pair.close)? {
                // `a</parameter>b`: the call does not go on, so the closer is part of the value.
                (has_closer, has_opener) = (true, false);
            }
            if self.starts_call(mark)? {
                self.cursor = mark;
                return Err(Stop::Flaw(AMBIGUOUS));
            }
            let Some(next) = mark
                .after(self.pair.open)?
                .filter(|_| !self.pair.is_element())
            else {
                continue;
            };
            if !self.node.declares(next.name) || self.keys.contains(next.name) {
                // `<parameter=unknown>` may be part of the value.
                has_opener = true;
                continue;
            }
            // `a.py⏎<parameter=content>`: the closer was forgotten. On one line that is a guess.
            let text = up_to(mark).trim_end_matches([' ', '\t']);
            let is_next_pair = text.ends_with('\n') && !has_closer;
            return if is_next_pair {
                self.unclosed(text, mark)
            } else {
                Err(Stop::Flaw(AMBIGUOUS))
            };
        }
        // `ls⏎</function></tool_call>` at the end of the turn has lost only the value's closer.
        let end = self
            .closers_at_the_end(start)?
            .filter(|_| !has_closer)
            .ok_or(ran_out(start))?;
        self.unclosed(up_to(end), end)
    }

    /// The value `text`, whose closer has been read. A call on one line may have a space for each
    /// line break, as in `<parameter=path> a.py </parameter> </function>`, and those spaces are
    /// padding.
    fn closed(&self, text: &'a str) -> Written<'a> {
        let inside = text
            .strip_prefix(' ')
            .and_then(|text| text.strip_suffix(' '));
        let is_padded = self.pair.is_padded() || self.cursor.rest().starts_with(" <");
        Written::Closed(
            inside
                .filter(|inside| is_padded && !inside.contains('\n'))
                .unwrap_or(text),
        )
    }

    /// A value that `end` ends in place of its closer, unless its last tag may be that closer
    /// misspelled, or it would swallow another parameter or another call.
    fn unclosed(&mut self, text: &'a str, end: Cursor<'a>) -> Result<Written<'a>, Stop> {
        let last_tag = text
            .trim_end()
            .rsplit_once("</")
            .map(|(_, tag)| tag.trim_end_matches('>'));
        let is_closer = |tag: &str| {
            tag == self.cursor.name || tag.starts_with("param") || self.pair.close.contains(tag)
        };
        let mut marks = self.cursor.brackets().take_while(|mark| mark.at < end.at);
        let is_key =
            |opened: Cursor<'_>| !self.pair.is_element() || self.node.declares(opened.name);
        let opens = |mark: Cursor<'a>| {
            matches!((self.head)(mark), Ok(Some(_)))
                || mark
                    .after(self.pair.open)
                    .ok()
                    .flatten()
                    .is_some_and(is_key)
        };
        if last_tag.is_some_and(is_closer) || marks.any(opens) {
            return Err(Stop::Flaw(AMBIGUOUS));
        }
        self.cursor = end;
        Ok(Written::Unclosed(text))
    }

    fn cdata(&mut self, inside: Cursor<'a>) -> Result<Written<'a>, Stop> {
        for mark in inside.brackets() {
            if let Some(after) = mark.after("]]> ")?
                && self.ends_value(after)?
            {
                return Ok(Written::Cdata(&inside.text[inside.at..mark.at]));
            }
        }
        Err(ran_out(inside))
    }

    /// Steps over the value's closer, if one stands at `mark` and the call goes on after it.
    fn ends_value(&mut self, mark: Cursor<'a>) -> Result<bool, Stop> {
        let Some(after) = mark.after(self.pair.close)? else {
            return Ok(false);
        };
        let next = after.after_space();
        let goes_on = (self.closer)(next)?.is_some() || next.sees(self.pair.open)?;
        if goes_on {
            self.cursor = after;
        } else if !self.pair.is_element() && starts_like_a_pair(next)? {
            // The value would swallow a parameter whose opener is damaged.
            return Err(Stop::Flaw(AMBIGUOUS));
        }
        Ok(goes_on)
    }

    /// Whether another call starts inside the value: as its text, or because the model gave up on
    /// this one.
    fn starts_call(&self, mark: Cursor<'a>) -> Result<bool, More> {
        let Some(after) = (self.head)(mark)? else {
            return Ok(false);
        };
        let name = if self.family == Family::KeyValue {
            " $W "
        } else {
            " "
        };
        after
            .after(name)?
            .map_or(Ok(false), |next| next.sees(self.pair.open))
    }

    /// Where the call's closers start, if they are the last thing in the turn.
    fn closers_at_the_end(&self, start: Cursor<'a>) -> Result<Option<Cursor<'a>>, More> {
        if !start.ended {
            return Err(More);
        }
        let mut passed = start.at;
        for mark in start.brackets() {
            if mark.at >= passed && (self.closer)(mark)?.is_some() {
                let after = self.after_closers(mark)?;
                if after.rest().is_empty() {
                    return Ok(Some(mark));
                }
                passed = after.at;
            }
        }
        Ok(None)
    }

    fn after_closers(&self, mut cursor: Cursor<'a>) -> Result<Cursor<'a>, More> {
        loop {
            cursor = cursor.after_space();
            match (self.closer)(cursor)?.or(cursor.after_any(END_TOKENS)?) {
                Some(after) if after.at > cursor.at => cursor = after,
                _ => return Ok(cursor),
            }
        }
    }
}

/// A raw value, and what ended it.
#[derive(Clone, Copy)]
enum Written<'a> {
    Closed(&'a str),
    /// The next tag, on a line of its own.
    Unclosed(&'a str),
    Cdata(&'a str),
}

impl Pair {
    pub fn is_element(self) -> bool {
        matches!(self.value, Value::Element | Value::PaddedElement)
    }

    fn json(self, written: Written<'_>, is_string: Option<bool>, node: &Node<'_>) -> String {
        match written {
            Written::Cdata(text) => typed(&text.replace("]]><![CDATA[", ""), None, node),
            Written::Unclosed(text) if !self.is_padded() => {
                typed(text.strip_suffix('\n').unwrap_or(text), is_string, node)
            }
            Written::Closed(text) | Written::Unclosed(text) if self.is_element() => {
                self.element(text, node, 0)
            }
            Written::Closed(text) | Written::Unclosed(text) => {
                typed(self.unpadded(text), is_string, node)
            }
        }
    }

    fn is_padded(self) -> bool {
        matches!(self.value, Value::Padded | Value::PaddedElement)
    }

    fn unpadded(self, text: &str) -> &str {
        if !self.is_padded() {
            return text;
        }
        let newline = if text.starts_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let text = text.strip_prefix(newline).unwrap_or(text);
        text.strip_suffix(newline)
            .or(text.strip_suffix('\n'))
            .unwrap_or(text)
    }

    fn element(self, text: &str, node: &Node<'_>, depth: usize) -> String {
        let may_nest = depth < DEEPEST
            && (!node.admits_string() || text.trim_start().starts_with(MINIMAX_PREFIX));
        match may_nest.then(|| self.children(text)).flatten() {
            // A blank element, where nothing asks for a list or an object.
            Some(children) if children.is_empty() && !node.wants_list() && !node.wants_object() => {
                json::quote(text)
            }
            // `<item>a</item><item>b</item>`
            Some(children)
                if children.iter().all(|(key, _)| *key == "item")
                    && (node.wants_list() || !node.wants_object()) =>
            {
                let items = children.iter().enumerate();
                json::array(
                    items
                        .map(|(index, (_, item))| self.element(item, &node.item(index), depth + 1)),
                )
            }
            // `<x>1</x><y>2</y>`
            Some(children)
                if children
                    .iter()
                    .map(|(key, _)| key)
                    .collect::<HashSet<_>>()
                    .len()
                    == children.len() =>
            {
                let member = |(key, text)| (key, self.element(text, &node.member(key), depth + 1));
                Object::from_iter(children.into_iter().map(member)).finish()
            }
            _ => typed(self.unpadded(text), None, node),
        }
    }

    /// The elements that `text` consists of, if it is nothing else.
    fn children(self, text: &str) -> Option<Vec<(&str, &str)>> {
        let (mut cursor, mut children) = (Cursor::new(text, true).after_space(), Vec::new());
        while !cursor.rest().is_empty() {
            let inside = cursor.after(self.open).ok()??;
            let (mut depth, mut passed) = (1, inside.at);
            let (end, after) = inside.brackets().find_map(|mark| {
                let reopened = mark
                    .after(self.open)
                    .ok()?
                    .filter(|after| after.name == inside.name);
                let after = reopened
                    .or(mark.after(self.close).ok()?)
                    .filter(|_| mark.at >= passed)?;
                passed = after.at;
                depth += if reopened.is_some() { 1 } else { -1 };
                (depth == 0).then_some((mark.at, after))
            })?;
            children.push((inside.name, &text[inside.at..end]));
            cursor = after.after_space();
        }
        Some(children)
    }
}

/// A raw value as JSON: text wherever a string may stand, and elsewhere the JSON that it spells.
/// What spells none stays text, for coercion to judge.
pub(super) fn typed(text: &str, is_string: Option<bool>, node: &Node<'_>) -> String {
    match is_string.unwrap_or_else(|| node.admits_string()) {
        false if Raw::is_valid(text) => Raw::new(text).source().into(),
        _ => json::quote(text),
    }
}
