//! Reads one string: finds its end, escapes what JSON forbids in it, and notes its backslashes for later.

use std::borrow::Cow;
use std::ops::Range;

use super::ahead::Verdict;
use super::escape::{self, Escape, Kind};
use super::lex::{Delimiter, next_special};
use super::pass::Pass;
use super::reading::Text;
use super::rules::{CONTROL_CHARACTER, INNER_QUOTE, UNFINISHED};
use super::signs::{self, RawQuote};
use super::tally::{Brackets, Tally};
use super::{Refused, edit};
use crate::json::Shape;

/// A string that has not ended yet.
pub(super) struct Open {
    pub delimiter: Delimiter,
    /// Where its content starts.
    pub start: usize,
    pub tally: Tally,
    pub brackets: Brackets,
    /// Its first entry in the raw quotes of the pass.
    first_quote: usize,
    has_doubt: bool,
}

impl<S: Shape> Pass<'_, S> {
    /// Reads the value of `key` (empty in an array), or with `None` a key. Gives the range between the delimiters.
    pub fn string(&mut self, delimiter: Delimiter, key: Option<Range<usize>>) -> Result<Range<usize>, Refused> {
        self.delimiter(delimiter);
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let (tally, brackets) = (Tally::new(delimiter, start), Brackets::default());
        let mut open = Open { delimiter, start, tally, brackets, first_quote: self.raw_quotes.len(), has_doubt: false };
        let is_searched = key.is_some() && self.choices.is_some();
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
                    self.reading.edits.push(edit(at..at + 1, &escaped(control), CONTROL_CHARACTER));
                    if control == b'\n' {
                        has_raw_newline = true;
                        open.tally.new_line(at + 1);
                    }
                    1
                }
                _ if Delimiter::at(&bytes[at..]) == Some(delimiter) => {
                    if !is_searched || self.ends_at(at, &mut open) {
                        break;
                    }
                    self.raw_quote(at, &mut open)
                }
                other => {
                    let rule = delimiter.rule().filter(|_| other == b'"');
                    self.reading.edits.extend(rule.map(|rule| edit(at..at, "\\", rule)));
                    1
                }
            };
        }

        let has_raw_quote = self.raw_quotes.len() > open.first_quote;
        let (inside, escapes) = (start..at, first_escape..self.reading.escapes.len());
        let text = Text { inside, delimiter, escapes, has_raw_quote, has_raw_newline, key: key.unwrap_or_default() };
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
    #[inline]
    fn escape(&mut self, at: usize, open: &mut Open) -> usize {
        let bytes = self.text.as_bytes();
        let (kind, length) = escape::at(bytes, at);
        if self.reading.escapes.is_empty() {
            // Room for a newline on each line of a short file spares the first, small steps of growth.
            self.reading.escapes.reserve((bytes.len() / 16).min(64));
        }
        self.reading.escapes.push(Escape::new(at, kind, open.tally.is_inside));
        match kind {
            Kind::Space if bytes[at + 1] == b'n' => open.tally.new_line(at + 2),
            Kind::Backslash => open.tally.backslash(at),
            Kind::Quote | Kind::Apostrophe if bytes[at + 1] == open.delimiter.first_byte() => {
                open.tally.quote(bytes, at, at + 2);
            }
            _ => {}
        }
        length
    }

    /// Takes the quote at `at` for text, and gives its length.
    #[inline]
    fn raw_quote(&mut self, at: usize, open: &mut Open) -> usize {
        let (is_inside, end) = (open.tally.is_inside, at + open.delimiter.width());
        let counts = open.tally.quote(self.text.as_bytes(), at, end);
        self.raw_quotes.push(RawQuote::new(at, open, is_inside, counts));
        if open.delimiter == Delimiter::Double {
            self.reading.edits.push(edit(at..at, "\\", INNER_QUOTE));
        }
        end - at
    }

    #[inline]
    fn ends_at(&mut self, at: usize, open: &mut Open) -> bool {
        match (self.judge(at, open), &mut self.choices) {
            (Verdict::Content, _) => false,
            (Verdict::Doubtful { is_enclosed }, Some(choices)) => {
                let ends = choices.ends_at(at);
                choices.is_unclean |= !is_enclosed;
                open.has_doubt = true;
                ends
            }
            _ => true,
        }
    }

    /// Weighs a string that has ended, and had raw quotes.
    fn review(&mut self, text: &Text, open: &mut Open) {
        if let Some(choices) = self.choices.as_mut().filter(|_| open.has_doubt) {
            let content = &self.text.as_bytes()[text.inside.clone()];
            choices.is_unclean |= open.tally.is_odd || !open.brackets.of(content).are_balanced();
        }
        let (quotes, escapes) = (&self.raw_quotes[open.first_quote..], &self.reading.escapes[text.escapes.clone()]);
        let so_far = &self.text[..text.inside.end];
        let is_own_key = |key: &str| self.frames.last().is_some_and(|frame| frame.keys.contains(key));
        let sign = signs::in_string(so_far, quotes, escapes, open.tally.is_odd)
            .or_else(|| signs::swallowed_item(so_far, quotes, is_own_key));
        self.note(sign);
    }
}

/// The escape for a control character.
#[inline]
fn escaped(control: u8) -> Cow<'static, str> {
    match control {
        b'\n' => "\\n".into(),
        b'\r' => "\\r".into(),
        b'\t' => "\\t".into(),
        _ => format!("\\u{control:04x}").into(),
    }
}
