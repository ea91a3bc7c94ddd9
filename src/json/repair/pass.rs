//! The tolerant parser. A *pass* is one scan of the text, and ends in one of three ways: with a
//! reading, with a fault of syntax or of keys, or at the end of the text with something still open
//! (`unfinished`).

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSet;

use super::broken_structure::{self, RawQuote};
use super::lex::{self, Delimiter, Name};
use super::reading::Reading;
use super::rules::{
    BARE_KEY, COMMENT, KEY_WITHOUT_VALUE, LEADING_ZERO, MISPLACED_NEWLINE, MISSING_BRACE,
    MISSING_COMMA, NESTED_TOO_DEEP, NO_OBJECT, PLACEHOLDER_COMMENT, PYTHON_LITERAL, REPEATED_KEY,
    SURPLUS_CLOSER, SYNTAX, TRAILING_COMMA, UNFINISHED, UNKNOWN_BARE_KEY, UNSETTLED_STRING,
    WRONG_KEYS,
};
use super::search::Choices;
use super::string::StringRole;
use super::{MAX_DEPTH, Refused, edit, literals, remarks};
use crate::json::{Shape, unescape};
use crate::record::Rule;

pub(super) struct Pass<'a, S> {
    pub text: &'a str,
    pub at: usize,
    /// The open objects and arrays, outermost first.
    pub containers: Vec<Container<'a, S>>,
    pub reading: Reading,
    /// What a search has chosen for this pass. With `None`, each string ends at its first raw
    /// quote.
    pub choices: Option<&'a mut Choices>,
    /// The raw quotes that were read as text.
    pub raw_quotes: Vec<RawQuote>,
    /// The inside of the last string value, while only closers have come after it.
    last_string: Option<Range<usize>>,
    /// A written `\n`, `\r` or `\t` has stood between tokens.
    pub has_written_break: bool,
}

/// An open object or array.
pub(super) struct Container<'a, S> {
    pub shape: S,
    pub closer: u8,
    pub keys: HashSet<Cow<'a, str>>,
}

impl<'a, S: Shape> Pass<'a, S> {
    pub fn new(text: &'a str, at: usize, choices: Option<&'a mut Choices>) -> Self {
        Self {
            text,
            at,
            containers: Vec::new(),
            reading: Reading::default(),
            choices,
            raw_quotes: Vec::new(),
            last_string: None,
            has_written_break: false,
        }
    }

    /// Reads to the end of the text.
    pub fn read(mut self, shape: &S) -> Result<Reading, Refused> {
        if !matches!(self.peek()?, Some(b'{' | b'[')) {
            return Err(self.fault(NO_OBJECT));
        }
        self.root(shape)?;
        while self.at < self.text.len() {
            let (last_string, end) = (self.last_string.clone(), self.at);
            match self.peek()? {
                Some(b'{') => {
                    self.root(shape)?;
                    continue;
                }
                Some(b',') => self.replace(1, "", TRAILING_COMMA),
                Some(b'}' | b']') if self.choices.is_none() => self.replace(1, "", SURPLUS_CLOSER),
                Some(_) => return Err(self.fault(SYNTAX)),
                None => {}
            }
            // What is dropped here may have been the rest of the last string: in `{"a": "x = "}}`
            // the text may have been cut in the literal `"}}"`.
            let bytes = self.text.as_bytes();
            // Not so in `"}]}}`: a brace of the string would stand before the `]`.
            let may_go_on = |inside: Range<usize>| {
                !bytes[inside.end..end].contains(&b']')
                    && literals::may_go_on(&bytes[inside], &bytes[end..])
            };
            if last_string.is_some_and(may_go_on) {
                return Err(Refused::new(UNSETTLED_STRING, end));
            }
            self.last_string = None;
        }
        Ok(self.reading)
    }

    /// Reads one object or array, and gives the offset at which it ends.
    pub fn extent(mut self, shape: &S) -> Result<usize, Refused> {
        self.root(shape)?;
        if self.reading.lacks_brace {
            Err(self.fault(UNFINISHED))
        } else {
            Ok(self.at)
        }
    }

    fn root(&mut self, shape: &S) -> Result<(), Refused> {
        let start = self.at;
        self.container(shape.clone())?;
        self.reading.roots.push(start..self.at);
        Ok(())
    }

    fn container(&mut self, shape: S) -> Result<(), Refused> {
        if self.containers.len() == MAX_DEPTH {
            return Err(self.fault(NESTED_TOO_DEEP));
        }
        let (start, closer) = (
            self.at,
            match self.text.as_bytes()[self.at] {
                b'{' => b'}',
                b'[' => b']',
                _ => b')',
            },
        );
        let first_quote = self.raw_quotes.len();
        self.containers.push(Container {
            shape: shape.clone(),
            closer,
            keys: HashSet::default(),
        });
        self.at += 1;
        self.last_string = None;
        let mut count = 0;
        let mut has_more = self.expect()? != closer;
        while has_more {
            if closer == b'}' {
                let (key, range) = self.key(&shape)?;
                self.value(range, || shape.member(&key))?;
            } else {
                self.value(0..0, || shape.item(count))?;
            }
            count += 1;
            has_more = self.separator(closer)?;
        }
        if closer == b')' {
            // `("a")` is no tuple, but `("a",)` is.
            if count == 1 && !self.text[..self.at].trim_ascii_end().ends_with(',') {
                return Err(Refused::new(SYNTAX, start));
            }
            let brackets = [(start, "["), (self.at, "]")];
            self.reading
                .edits
                .extend(brackets.map(|(at, with)| edit(at..at + 1, with, PYTHON_LITERAL)));
        }
        let is_searched_object = self.choices.is_some() && closer == b'}';
        if let Some(container) = self
            .containers
            .pop()
            .filter(|_| is_searched_object && count > 0)
        {
            if !shape.required().all(|key| container.keys.contains(key)) {
                return Err(self.fault(WRONG_KEYS));
            }
            let lacking = shape
                .declared()
                .filter(|&key| !container.keys.contains(key));
            self.object_to(broken_structure::swallowed_key(
                self.text,
                &self.raw_quotes[first_quote..],
                lacking,
            ));
        }
        self.at = self.text.len().min(self.at + 1);
        Ok(())
    }

    /// Reads what comes after a member or an item. Stops at the next one and returns `true`, or at
    /// `closer`.
    fn separator(&mut self, closer: u8) -> Result<bool, Refused> {
        let end = self.at;
        let last = self.text.as_bytes()[end - 1];
        let Some(next) = self.peek()? else {
            return self.missing_brace(closer, last).map(|()| false);
        };
        if next == b',' {
            let comma = self.at;
            self.at += 1;
            self.last_string = None;
            let is_trailing = self.expect()? == closer;
            if is_trailing {
                self.reading
                    .edits
                    .push(edit(comma..comma + 1, "", TRAILING_COMMA));
            }
            return Ok(!is_trailing);
        }
        if next == closer {
            return Ok(false);
        }
        // `{"a": "x" "b": 1}` lacks a comma. In `{"a": "say "b: 1}` a bare word touches the quote,
        // and is far more likely to be the text of the string. So is an undeclared word in quotes,
        // if that string looks broken off.
        let is_declared = |key: &str| {
            self.containers
                .last()
                .is_some_and(|container| container.shape.declares(key))
        };
        let starts_member = |key: Name<'_>| {
            self.at > end
                || key.delimiter.is_some()
                    && (is_declared(key.text) || self.is_last_string_settled())
        };
        let lacks_comma = if closer == b'}' {
            Name::key_at(self.rest()).is_some_and(starts_member)
        } else {
            last == b'}' && next == b'{'
        };
        if !lacks_comma {
            return Err(self.fault(SYNTAX));
        }
        self.reading.edits.push(edit(end..end, ",", MISSING_COMMA));
        Ok(true)
    }

    /// Closes `{"path": "a.rs"`, but not `{"limit": 1`, whose number may have been cut.
    fn missing_brace(&mut self, closer: u8, last: u8) -> Result<(), Refused> {
        let is_outer_brace =
            closer == b'}' && self.containers.len() == 1 && self.reading.roots.is_empty();
        if !is_outer_brace
            || self.choices.is_some()
            || last.is_ascii_digit()
            || !self.is_last_string_settled()
        {
            return Err(self.fault(UNFINISHED));
        }
        self.reading.lacks_brace = true;
        self.replace(0, "}", MISSING_BRACE);
        Ok(())
    }

    fn is_last_string_settled(&self) -> bool {
        self.last_string
            .clone()
            .is_none_or(|inside| literals::is_settled(&self.text.as_bytes()[inside]))
    }

    /// Reads a key and its colon.
    fn key(&mut self, shape: &S) -> Result<(Cow<'a, str>, Range<usize>), Refused> {
        let (text, start) = (self.text, self.at);
        let delimiter = Delimiter::at(self.rest().as_bytes());
        let range = match delimiter {
            Some(delimiter) => self.string(delimiter, StringRole::Key)?,
            None => start..start + lex::bare_word(self.rest()).len(),
        };
        let key = unescape(&text[range.clone()]);
        if delimiter.is_none() && !key.is_empty() {
            self.replace(0, "\"", BARE_KEY);
            self.at += key.len();
            // `description": "x"` has lost only its opening quote.
            if self.rest().starts_with("\":") && shape.declares(&key) {
                self.at += 1;
            } else {
                self.replace(0, "\"", BARE_KEY);
            }
        }
        self.reading.has_single_quoted_key |= delimiter == Some(Delimiter::Single);
        self.last_string = None;

        let next = self.expect()?;
        let reason = if self.at == start || text[range.clone()].contains('\n') {
            SYNTAX
        } else if next != b':' {
            if matches!(next, b',' | b'}') {
                KEY_WITHOUT_VALUE
            } else {
                SYNTAX
            }
        } else if delimiter.is_none() && !shape.declares(&key) && shape.declared().next().is_some()
        {
            UNKNOWN_BARE_KEY
        } else if self.choices.is_some() && shape.forbids(&key) {
            WRONG_KEYS
        } else if !self
            .containers
            .last_mut()
            .is_some_and(|container| container.keys.insert(key.clone()))
        {
            REPEATED_KEY
        } else {
            self.at += 1;
            if !matches!(self.expect()?, b',' | b'}') {
                return Ok((key, range));
            }
            KEY_WITHOUT_VALUE
        };
        Err(Refused::new(reason, start))
    }

    fn value(&mut self, key: Range<usize>, shape: impl FnOnce() -> S) -> Result<(), Refused> {
        let rest = self.rest().as_bytes();
        if let Some(delimiter) = Delimiter::at(rest) {
            self.last_string = Some(self.string(delimiter, StringRole::ValueOf(key))?);
            return Ok(());
        }
        let (length, is_whole) = match rest {
            [b'{' | b'[', ..] => return self.container(shape()),
            // A search does not know `)` for a closer, so it could not find the end of a string in
            // a tuple.
            [b'(', ..] if self.choices.is_none() => return self.container(shape()),
            [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] => {
                return Err(self.fault(LEADING_ZERO));
            }
            [b'-' | b'0'..=b'9', ..] => lex::number(rest),
            _ => match lex::bare_word(self.rest()) {
                word @ ("True" | "False" | "None") => {
                    let literal = if word == "None" {
                        "null".into()
                    } else {
                        word.to_lowercase()
                    };
                    self.replace(word.len(), &literal, PYTHON_LITERAL);
                    return Ok(());
                }
                word => (word.len(), matches!(word, "true" | "false" | "null")),
            },
        };
        if !is_whole {
            return Err(self.fault(if length == rest.len() {
                UNFINISHED
            } else {
                SYNTAX
            }));
        }
        self.at += length;
        Ok(())
    }

    /// Steps to the next token, which the text must have.
    fn expect(&mut self) -> Result<u8, Refused> {
        self.peek()?.ok_or_else(|| self.fault(UNFINISHED))
    }

    /// Steps over white space and comments to the next token.
    fn peek(&mut self) -> Result<Option<u8>, Refused> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(&byte) if lex::is_space(byte) => self.at += 1,
                Some(b'\\' | b'/' | b'#' | 0x80..) if self.drop_filler()? => {}
                next => return Ok(next.copied()),
            }
        }
    }

    fn drop_filler(&mut self) -> Result<bool, Refused> {
        let Some((length, rule)) = lex::filler(self.rest().as_bytes()) else {
            return Ok(false);
        };
        let filler = &self.rest()[..length];
        // A comment with a quote in it may be no comment: `"a "//host/b"` is one string. It may
        // also hide the members on its later lines, or the real end of the text.
        let hides_end = length == self.rest().len() && filler.ends_with(['}', ']']);
        if rule == COMMENT
            && filler.contains('"')
            && (self.last_string.is_some() || filler.contains("\\n") || hides_end)
        {
            return Err(self.fault(SYNTAX));
        }
        let closer = self.containers.last().map(|container| container.closer);
        if rule == COMMENT && remarks::is_placeholder(self.text, self.at..self.at + length, closer)
        {
            self.object_to(Some(self.fault(PLACEHOLDER_COMMENT)));
        }
        // In `{"a": "x"\n}` the only written line break may belong at the end of the value.
        if filler.starts_with('\\') && !std::mem::replace(&mut self.has_written_break, true) {
            let after = self.rest().trim_start_matches(['\\', 'n', 'r', 't', ' ']);
            if after.starts_with(['}', ']']) {
                return Err(self.fault(MISPLACED_NEWLINE));
            }
        }
        self.replace(length, "", rule);
        Ok(true)
    }

    /// Replaces the next `length` bytes, and steps over them.
    pub fn replace(&mut self, length: usize, with: &str, rule: Rule) {
        self.reading
            .edits
            .push(edit(self.at..self.at + length, with, rule));
        self.at += length;
    }

    /// Keeps the first reason to refuse this reading. The pass goes on, because a reading that will
    /// be refused must still count as the rival of any other.
    pub fn object_to(&mut self, objection: Option<Refused>) {
        self.reading.objection = self.reading.objection.take().or(objection);
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn fault(&self, reason: Rule) -> Refused {
        Refused::new(
            reason,
            if reason == UNFINISHED {
                self.text.len()
            } else {
                self.at
            },
        )
    }
}
