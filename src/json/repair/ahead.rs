//! Judges a raw quote by what follows it: does the string end there?
//!
//! A sure end is never passed, so a string cannot swallow the members after it.

use super::lex::{self, Delimiter, Name, REACH};
use super::pass::Pass;
use super::rules::COMMENT;
use super::string::Open;
use super::tally::{Brackets, is_opening};
use crate::json::Shape;

pub(super) enum Verdict {
    End,
    /// `is_enclosed`: the quote would close a literal within brackets of the content, as in embedded JSON.
    Doubtful {
        is_enclosed: bool,
    },
    Content,
}

/// The commas, closers and white space after a quote.
struct Gap<'a> {
    /// The text after them.
    rest: &'a str,
    /// The frames that stay open after the closers, unless those are the wrong ones.
    depth: Option<usize>,
    has_closer: bool,
    /// A comma follows the last closer.
    has_comma: bool,
    has_written_space: bool,
}

impl<'a, S: Shape> Pass<'a, S> {
    /// The verdict on the quote at `at`, in the string value `open`.
    #[inline]
    pub fn judge(&self, at: usize, open: &mut Open) -> Verdict {
        let after = at + open.delimiter.width();
        match self.text.as_bytes().get(after) {
            None | Some(..=b' ' | b',' | b'}' | b']' | b'\\' | b'/' | 0xC2) => self.judge_gap(at, after, open),
            Some(_) => Verdict::Content,
        }
    }

    fn judge_gap(&self, at: usize, after: usize, open: &mut Open) -> Verdict {
        let gap = self.gap(after);
        let (content, is_inside) = (&self.text.as_bytes()[open.start..at], open.tally.is_inside);
        if gap.rest.is_empty() {
            let is_doubtful = is_inside
                || open.tally.is_odd
                || gap.has_written_space
                || self.may_be_miscounted(open, b"r#")
                || has_open_brace(&self.text.as_bytes()[open.tally.line_start..at])
                || is_opening(content) && !self.raw_quotes.is_empty();
            return if is_doubtful { Verdict::Doubtful { is_enclosed: false } } else { Verdict::End };
        }
        if gap.rest.len() == self.text.len() - after {
            return Verdict::Content;
        }

        let landing = gap.depth.and_then(|depth| self.frames.get(depth.checked_sub(1)?));
        let is_in_array = landing.is_some_and(|frame| frame.closer == b']');
        if (is_in_array || gap.depth == Some(0)) && (gap.has_closer || gap.has_comma) && starts_object(gap.rest) {
            return if is_inside { self.doubt(content, open) } else { Verdict::End };
        }
        if is_in_array && gap.has_comma && starts_value(gap.rest) {
            let is_doubtful = is_inside || is_opening(content) || open.brackets.of(content).has_open();
            return if is_doubtful { self.doubt(content, open) } else { Verdict::End };
        }

        // Inside a literal only a declared bare key matters, and after a comma; this spares a look at most words.
        let is_quoted = Delimiter::at(gap.rest.as_bytes()).is_some();
        let Some(name) = (is_quoted || gap.has_comma || !is_inside).then(|| Name::at(gap.rest)).flatten() else {
            return Verdict::Content;
        };
        let is_like_string = name.delimiter == Some(open.delimiter) || name.delimiter == Some(Delimiter::Double);
        let is_closing = || gap.has_comma && !is_inside && !is_opening(content);
        if !name.rest.starts_with(':') {
            let lacks_value = is_like_string && !gap.has_closer && name.rest.starts_with([',', '}']);
            return if lacks_value && is_closing() { Verdict::End } else { Verdict::Content };
        }

        let is_declared = landing.is_some_and(|frame| frame.shape.declares(name.text));
        let is_foreign = !is_declared && landing.is_some_and(|frame| frame.shape.declared().next().is_some());
        // A field often follows the docstring of its class.
        let ends_docstring = !gap.has_comma && content.ends_with(b"\"\"");
        if !is_like_string && (!is_declared || ends_docstring) {
            return if is_closing() { Verdict::End } else { Verdict::Content };
        }
        if !is_inside {
            let may_be_embedded =
                (is_foreign || self.may_be_miscounted(open, b":")) && open.brackets.of(content).has_open_brace();
            return if may_be_embedded { self.doubt(content, open) } else { Verdict::End };
        }
        let is_taken = landing.is_some_and(|frame| frame.keys.contains(name.text));
        if !gap.has_closer && (is_foreign || is_taken) { Verdict::Content } else { self.doubt(content, open) }
    }

    /// Whether the last raw quote was counted as closing a literal, though it stands after `opener`. Quotes within
    /// a literal, as in `r#"{"a":"b"}"#`, turn the count around.
    fn may_be_miscounted(&self, open: &Open, opener: &[u8]) -> bool {
        self.raw_quotes
            .last()
            .filter(|last| last.string() == open.start && last.is_inside)
            .is_some_and(|last| self.text.as_bytes()[open.start..last.at()].trim_ascii_end().ends_with(opener))
    }

    fn doubt(&self, content: &[u8], open: &mut Open) -> Verdict {
        let brackets = open.brackets.of(content);
        let is_item = self.frames.last().is_some_and(|frame| frame.closer == b']');
        let is_in_brackets = if is_item { brackets.has_open() } else { brackets.has_open_brace() };
        Verdict::Doubtful { is_enclosed: is_in_brackets && open.tally.is_inside }
    }

    /// A gap holds no quote, so the gaps of one pass never overlap.
    fn gap(&self, mut at: usize) -> Gap<'a> {
        let bytes = self.text.as_bytes();
        let depth = Some(self.frames.len());
        let mut gap = Gap { rest: "", depth, has_closer: false, has_comma: false, has_written_space: false };
        while let Some(&byte) = bytes.get(at) {
            match byte {
                b' ' | b'\n' | b'\r' | b'\t' => {}
                b',' => gap.has_comma = true,
                b'}' | b']' => {
                    let outer = gap.depth.and_then(|depth| depth.checked_sub(1));
                    gap.depth = outer.filter(|&outer| self.frames[outer].closer == byte);
                    (gap.has_closer, gap.has_comma) = (true, false);
                }
                _ => {
                    let near = &bytes[at..bytes.len().min(at + REACH)];
                    let Some((length, rule)) = lex::filler(near) else { break };
                    let has_quote = || near[..length].iter().any(|byte| matches!(byte, b'"' | b'\'' | 0xE2));
                    if rule == COMMENT && (length == REACH || has_quote()) {
                        break;
                    }
                    gap.has_written_space |= byte == b'\\';
                    at += length - 1;
                }
            }
            at += 1;
        }
        Gap { rest: &self.text[at..], ..gap }
    }
}

/// Whether `line` leaves a brace open before its last character. A fragment of code often ends in one.
fn has_open_brace(line: &[u8]) -> bool {
    let line = line.strip_suffix(b"{").unwrap_or(line);
    memchr::memchr(b'{', line).is_some() && Brackets::default().of(line).has_open_brace()
}

fn starts_object(text: &str) -> bool {
    let inside =
        text.strip_prefix('{').map(|inside| inside.trim_ascii_start().trim_start_matches("\\n").trim_ascii_start());
    inside.is_some_and(|inside| inside.starts_with('}') || Name::key_at(inside).is_some())
}

fn starts_value(text: &str) -> bool {
    Delimiter::at(text.as_bytes()).is_some()
        || text.starts_with(['{', '['])
        || lex::number(text.as_bytes()).1
        || matches!(lex::bare_word(text), "true" | "false" | "null" | "True" | "False" | "None")
}
