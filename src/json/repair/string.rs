//! Reads one string: finds its end, escapes what JSON forbids in it, and notes its backslashes for
//! later.

use std::borrow::Cow;
use std::ops::Range;

use super::brackets::Brackets;
use super::broken_structure::{self, RawQuote};
use super::escape::{self, Escape, Kind};
use super::lex::Delimiter;
use super::literals::Literals;
use super::pass::Pass;
use super::reading::ScannedString;
use super::rules::{CONTROL_CHARACTER, INNER_QUOTE, UNFINISHED};
use super::string_end::QuoteRole;
use super::{Refused, edit};
use crate::json::Shape;
use crate::json::ends::next_special;

/// A string that has not ended yet.
pub(super) struct OpenString {
    pub delimiter: Delimiter,
    /// Where the content starts.
    pub start: usize,
    pub literals: Literals,
    pub brackets: Brackets,
    /// Where the raw quotes of this string start in [`Pass::raw_quotes`].
    first_quote: usize,
    has_doubt: bool,
}

/// What a string is to its container.
pub(super) enum StringRole {
    Key,
    /// The value of the key at this range, which is empty in an array.
    ValueOf(Range<usize>),
}

impl<S: Shape> Pass<'_, S> {
    /// Reads a string, and gives the range between its delimiters.
    pub fn string(
        &mut self,
        delimiter: Delimiter,
        role: StringRole,
    ) -> Result<Range<usize>, Refused> {
        self.delimiter(delimiter);
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut open = OpenString {
            delimiter,
            start,
            literals: Literals::new(delimiter, start),
            brackets: Brackets::default(),
            first_quote: self.raw_quotes.len(),
            has_doubt: false,
        };
        let (key, is_searched) = match role {
            StringRole::Key => (0..0, false),
            StringRole::ValueOf(key) => (key, self.choices.is_some()),
        };
        let first_escape = self.reading.escapes.len();
        let mut has_raw_newline = false;

        let mut at = start;
        loop {
            let Some(special) = next_special(bytes, at, delimiter.first_byte()) else {
                return Err(Refused::new(UNFINISHED, bytes.len()));
            };
            at = special;
            at += match bytes[at] {
                b'\\' => self.escape(at, &mut open),
                control @ ..b' ' => {
                    self.reading
                        .edits
                        .push(edit(at..at + 1, &escaped(control), CONTROL_CHARACTER));
                    if control == b'\n' {
                        has_raw_newline = true;
                        open.literals.new_line(at + 1);
                    }
                    1
                }
                _ if Delimiter::at(&bytes[at..]) == Some(delimiter) => {
                    if !is_searched || self.ends_at(at, &mut open) {
                        break;
                    }
                    self.raw_quote(at, &mut open)
                }
                // A double quote within single or curly ones needs a backslash in JSON.
                other => {
                    let rule = delimiter.rule().filter(|_| other == b'"');
                    self.reading
                        .edits
                        .extend(rule.map(|rule| edit(at..at, "\\", rule)));
                    1
                }
            };
        }

        let has_raw_quote = self.raw_quotes.len() > open.first_quote;
        let text = ScannedString {
            inside: start..at,
            delimiter,
            escapes: first_escape..self.reading.escapes.len(),
            has_raw_quote,
            has_raw_newline,
            key,
        };
        if has_raw_quote {
            self.review(&text, &mut open);
        }
        if !text.escapes.is_empty() {
            self.reading.strings.push(text);
        }
        self.at = at;
        self.delimiter(delimiter);
        Ok(start..at)
    }

    fn delimiter(&mut self, delimiter: Delimiter) {
        match delimiter.rule() {
            Some(rule) => self.replace(delimiter.width(), "\"", rule),
            None => self.at += 1,
        }
    }

    /// Notes the escape at `at`, and gives its length.
    fn escape(&mut self, at: usize, open: &mut OpenString) -> usize {
        let bytes = self.text.as_bytes();
        let (kind, length) = escape::at(bytes, at);
        self.reading
            .escapes
            .push(Escape::new(at, kind, open.literals.is_in_literal));
        match kind {
            Kind::Space if bytes[at + 1] == b'n' => open.literals.new_line(at + 2),
            Kind::Backslash => open.literals.backslash(at),
            Kind::Quote | Kind::Apostrophe if bytes[at + 1] == open.delimiter.first_byte() => {
                open.literals.quote(bytes, at, at + 2);
            }
            _ => {}
        }
        length
    }

    /// Takes the quote at `at` for text, and gives its length.
    fn raw_quote(&mut self, at: usize, open: &mut OpenString) -> usize {
        let (is_in_literal, end) = (open.literals.is_in_literal, at + open.delimiter.width());
        let counts = open.literals.quote(self.text.as_bytes(), at, end);
        self.raw_quotes
            .push(RawQuote::new(at, open, is_in_literal, counts));
        if open.delimiter == Delimiter::Double {
            self.reading.edits.push(edit(at..at, "\\", INNER_QUOTE));
        }
        end - at
    }

    fn ends_at(&mut self, at: usize, open: &mut OpenString) -> bool {
        match (self.role_of_quote(at, open), &mut self.choices) {
            (QuoteRole::Content, _) => false,
            (QuoteRole::Doubtful { is_enclosed }, Some(choices)) => {
                let ends = choices.ends_at(at);
                choices.needs_other_passes |= !is_enclosed;
                open.has_doubt = true;
                ends
            }
            _ => true,
        }
    }

    /// Checks a string that has ended and had raw quotes: is it balanced, and does it hide broken
    /// structure?
    fn review(&mut self, text: &ScannedString, open: &mut OpenString) {
        if let Some(choices) = self.choices.as_mut().filter(|_| open.has_doubt) {
            let content = &self.text.as_bytes()[text.inside.clone()];
            choices.needs_other_passes |=
                open.literals.is_odd || !open.brackets.of(content).are_balanced();
        }
        let (quotes, escapes) = (
            &self.raw_quotes[open.first_quote..],
            &self.reading.escapes[text.escapes.clone()],
        );
        let so_far = &self.text[..text.inside.end];
        let is_own_key = |key: &str| {
            self.containers
                .last()
                .is_some_and(|container| container.keys.contains(key))
        };
        let objection = broken_structure::in_string(so_far, quotes, escapes, open.literals.is_odd)
            .or_else(|| broken_structure::swallowed_item(so_far, quotes, is_own_key));
        self.object_to(objection);
    }
}

/// The escape for a control character.
fn escaped(control: u8) -> Cow<'static, str> {
    match control {
        b'\n' => "\\n".into(),
        b'\r' => "\\r".into(),
        b'\t' => "\\t".into(),
        _ => format!("\\u{control:04x}").into(),
    }
}
