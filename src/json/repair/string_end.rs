//! Decides where a string with raw quotes ends.
//!
//! # The problem
//!
//! Models forget to escape the quotes in a command or a file:
//!
//! ```text
//! {"command": "grep "a", "b" notes.txt", "timeout": 5}
//! ```
//!
//! Any of the five quotes after `grep` could end the string. Ending it too early runs half a
//! command. Ending it too late makes `timeout` a part of the command.
//!
//! # The decision
//!
//! This module is asked only about values, and only after a parse that ended every string at its
//! first raw quote has failed. A key always ends at its first raw quote.
//!
//! A raw quote can end its string only if JSON could go on after it. That is, after any commas,
//! closers and white space, there comes one of these:
//!
//! - the end of the text;
//! - a key with its colon (a bare key, or one in another kind of quotes, needs a comma before it or
//!   must be declared);
//! - in an array, the next item; or after the last closer, another object;
//! - a comma, a quoted word, and then `,` or `}`. That is a key with no value, which the pass goes
//!   on to refuse.
//!
//! Every other raw quote is content. Above, only the quote before `, "timeout":` is an end.
//!
//! A quote that passes this test is the end, unless it could also open or close a *literal*. Here
//! that word means a quoted span within one line of the content, such as `"a"` above (see
//! [`Literals`](super::literals::Literals)). Such a quote is *doubtful*, and so is one that may lie
//! in JSON that the content embeds. Two kinds of evidence change that verdict:
//!
//! - A quote that closes a literal is content if what follows cannot be this JSON's own. One such
//!   thing is a key that the object has already or that its schema does not declare.
//!   `role_of_quote` has the others, each with an example.
//! - The last quote of the text is also doubtful if the content looks cut, as when it leaves a
//!   brace open (`role_of_last_quote`).
//!
//! [`search`](super::search) first takes every doubtful quote for content. If they all lie in
//! balanced embedded JSON, that reading wins. Otherwise it tries each both ways, and exactly one
//! choice may parse. A sure end is never passed over, so a string cannot swallow the members after
//! it.
//!
//! # The known cost
//!
//! Content with an unpaired quote before something like a key, as in `27", "size": 1`, ends its
//! string there. The rest then fails to parse, and a text that had one reading is refused. A text
//! that is cut just after its first raw quote and a brace is valid JSON, and only the finish reason
//! shows the cut.

use super::brackets::Brackets;
use super::lex::{self, Delimiter, MAX_LOOK, Name};
use super::literals::is_opening;
use super::pass::{Container, Pass};
use super::rules::COMMENT;
use super::string::OpenString;
use crate::json::Shape;

/// What a raw quote is to its string.
pub(super) enum QuoteRole {
    End,
    /// The quote may be the end or content.
    Doubtful {
        /// The quote would close a literal within brackets of the content, as in embedded JSON.
        is_enclosed: bool,
    },
    Content,
}

/// The commas, closers and white space after a quote.
struct Gap<'a> {
    /// The text after the gap.
    rest: &'a str,
    /// How many containers stay open after the closers. `None` if those are the wrong closers.
    depth: Option<usize>,
    has_closer: bool,
    /// A comma follows the last closer.
    has_comma: bool,
    /// The gap has a *written break*: a backslash and then `n`, `r` or `t`.
    has_written_break: bool,
}

impl<'a, S: Shape> Pass<'a, S> {
    /// The role of the raw quote at `at`, in the string value `open`. In the examples below, `▸`
    /// points at that quote.
    pub fn role_of_quote(&self, at: usize, open: &mut OpenString) -> QuoteRole {
        let after = at + open.delimiter.width();
        // `"echo ▸"done`: text touches the quote, as it does most. 0xC2 starts a no-break space.
        if !matches!(
            self.text.as_bytes().get(after),
            None | Some(..=b' ' | b',' | b'}' | b']' | b'\\' | b'/' | 0xC2)
        ) {
            return QuoteRole::Content;
        }
        let gap = self.gap(after);
        let (content, is_in_literal) = (
            &self.text.as_bytes()[open.start..at],
            open.literals.is_in_literal,
        );
        if gap.rest.is_empty() {
            return self.role_of_last_quote(content, &gap, open);
        }
        // `"ls ▸"/tmp`: what looked like the start of a comment is text.
        if gap.rest.len() == self.text.len() - after {
            return QuoteRole::Content;
        }

        // `"{\n  "a": "b▸",\n  "c": …`: the quote closes a literal, and this writer has put no
        // written line break between tokens.
        if is_in_literal && gap.has_written_break && !self.has_written_break {
            return QuoteRole::Content;
        }

        let container = gap
            .depth
            .and_then(|depth| self.containers.get(depth.checked_sub(1)?));
        let is_in_array = container.is_some_and(|container| container.closer == b']');
        // `[{"old": "a▸"}, {"old": …`: the next object follows.
        if (is_in_array || gap.depth == Some(0))
            && (gap.has_closer || gap.has_comma)
            && starts_object(gap.rest)
        {
            return if is_in_literal {
                self.doubtful(content, open)
            } else {
                QuoteRole::End
            };
        }
        // `["ls▸", "-l"]`: the next item follows. So it seems to in `["f("a▸", "b")"]`, where a
        // literal and a bracket are open, and in `["cut -d ▸", " a"]`, where a literal may start.
        if is_in_array && gap.has_comma && starts_value(gap.rest) {
            // `["{"a": "b▸", "c": 1}"]`: no item has a colon after it. In `["  "b▸","], …` what
            // looks like the start of an item is the end of this one.
            let is_before_end = ["\"],", "\"]}"].iter().any(|end| gap.rest.starts_with(end));
            if is_in_literal && (is_before_end || Name::key_at(gap.rest).is_some()) {
                return QuoteRole::Content;
            }
            let is_doubtful =
                is_in_literal || is_opening(content) || open.brackets.of(content).has_open();
            return if is_doubtful {
                self.doubtful(content, open)
            } else {
                QuoteRole::End
            };
        }

        // `"echo "a▸" b: c`: after a literal, a bare word with no comma before it is never a key.
        let may_be_key =
            Delimiter::at(gap.rest.as_bytes()).is_some() || gap.has_comma || !is_in_literal;
        match may_be_key.then(|| Name::at(gap.rest)).flatten() {
            Some(name) => self.role_before_name(content, &name, &gap, container, open),
            None => QuoteRole::Content,
        }
    }

    /// The role of a quote that only commas, closers and white space follow, as in
    /// `"echo "done"▸"}`. That quote is the end, unless the text may have been cut in the middle of
    /// the content.
    fn role_of_last_quote(&self, content: &[u8], gap: &Gap<'_>, open: &OpenString) -> QuoteRole {
        let line = &content[open.literals.line_start - open.start..];
        // `"d = {"a": "b▸"}`: the quote would close a literal.
        let is_doubtful = open.literals.is_in_literal
            // `"say "a\nb▸"}`: an earlier line left a quote unpaired.
            || open.literals.is_odd
            // `"help = {"a": """Text.\n""▸"}`: the quote is the third of a `"""` on a line of its
            // own.
            || line.trim_ascii() == b"\"\""
            // `"f("a")▸"\n}`: the written line break is more likely content.
            || gap.has_written_break
            // `"f(r#"{"a":"b▸"}`.
            || self.may_be_miscounted(open, b"r#")
            // `"d = {"a": 27▸"}`: the brace may close the content's own.
            || leaves_brace_open(line)
            // `"f("a") + ▸"}`: a literal may start here.
            || is_opening(content) && !self.raw_quotes.is_empty();
        if is_doubtful {
            QuoteRole::Doubtful { is_enclosed: false }
        } else {
            QuoteRole::End
        }
    }

    /// The role of a quote that `gap` and then `name` follow. As a key, `name` would join `object`.
    fn role_before_name(
        &self,
        content: &[u8],
        name: &Name<'_>,
        gap: &Gap<'_>,
        object: Option<&Container<'a, S>>,
        open: &mut OpenString,
    ) -> QuoteRole {
        let is_in_literal = open.literals.is_in_literal;
        let is_like_string =
            name.delimiter == Some(open.delimiter) || name.delimiter == Some(Delimiter::Double);
        let looks_like_end = || gap.has_comma && !is_in_literal && !is_opening(content);
        // `"ls▸", "description"}` has a key with no value. Any other name without a colon is
        // content.
        if !name.rest.starts_with(':') {
            let lacks_value =
                is_like_string && !gap.has_closer && name.rest.starts_with([',', '}']);
            return if lacks_value && looks_like_end() {
                QuoteRole::End
            } else {
                QuoteRole::Content
            };
        }

        let is_declared = object.is_some_and(|container| container.shape.declares(name.text));
        let is_foreign = !is_declared
            && object.is_some_and(|container| container.shape.declared().next().is_some());
        // `"ls▸", mode: 1`: an undeclared bare key needs its comma. So does a declared one in
        // `"""Docs.""▸"\n path: str`, since a field often follows the docstring of its class.
        let ends_docstring = !gap.has_comma && content.ends_with(b"\"\"");
        if !is_like_string && (!is_declared || ends_docstring) {
            // In `"""Text.""▸", 'EXAMPLES': …` the quote is the third of a `"""`.
            return if looks_like_end() && !(is_foreign && open.literals.triple > 0) {
                QuoteRole::End
            } else {
                QuoteRole::Content
            };
        }
        // `"echo "a"▸", "timeout": 5`: the usual end. But in `"{"size": "27\"▸", "unit": …` the
        // content has a brace open, and the key is not one of the schema's.
        if !is_in_literal {
            let may_be_embedded = (is_foreign || self.may_be_miscounted(open, b":"))
                && open.brackets.of(content).has_open_brace();
            return if may_be_embedded {
                self.doubtful(content, open)
            } else {
                QuoteRole::End
            };
        }
        // `"{"name": "a▸", "version": …`: the quote closes a literal, and the object cannot take
        // that key. With a key that it can take, such as `path`, both readings stay open.
        let is_taken = object.is_some_and(|container| container.keys.contains(name.text));
        if !gap.has_closer && (is_foreign || is_taken) {
            QuoteRole::Content
        } else {
            self.doubtful(content, open)
        }
    }

    /// Whether the last raw quote of this line was counted as closing a literal, though it stands
    /// after `opener`. Quotes within a literal, as in `r#"{"a":"b"}"#`, turn the count around.
    fn may_be_miscounted(&self, open: &OpenString, opener: &[u8]) -> bool {
        self.raw_quotes
            .last()
            .filter(|last| last.at() >= open.literals.line_start && last.is_in_literal)
            .is_some_and(|last| last.before(self.text).trim_ascii_end().ends_with(opener))
    }

    fn doubtful(&self, content: &[u8], open: &mut OpenString) -> QuoteRole {
        let brackets = open.brackets.of(content);
        let is_item = self
            .containers
            .last()
            .is_some_and(|container| container.closer == b']');
        let is_in_brackets = if is_item {
            brackets.has_open()
        } else {
            brackets.has_open_brace()
        };
        QuoteRole::Doubtful {
            is_enclosed: is_in_brackets && open.literals.is_in_literal,
        }
    }

    /// Reads the gap that starts at `at`. A gap holds no quote, so a pass reads no byte as a gap
    /// twice.
    fn gap(&self, mut at: usize) -> Gap<'a> {
        let bytes = self.text.as_bytes();
        let depth = Some(self.containers.len());
        let mut gap = Gap {
            rest: "",
            depth,
            has_closer: false,
            has_comma: false,
            has_written_break: false,
        };
        while let Some(&byte) = bytes.get(at) {
            match byte {
                b' ' | b'\n' | b'\r' | b'\t' => {}
                b',' => gap.has_comma = true,
                b'}' | b']' => {
                    let outer = gap.depth.and_then(|depth| depth.checked_sub(1));
                    gap.depth = outer.filter(|&outer| self.containers[outer].closer == byte);
                    (gap.has_closer, gap.has_comma) = (true, false);
                }
                _ => {
                    let near = &bytes[at..bytes.len().min(at + MAX_LOOK)];
                    let Some((length, rule)) = lex::filler(near) else {
                        break;
                    };
                    let has_quote = || {
                        near[..length]
                            .iter()
                            .any(|byte| matches!(byte, b'"' | b'\'' | 0xE2))
                    };
                    if rule == COMMENT && (length == MAX_LOOK || has_quote()) {
                        break;
                    }
                    gap.has_written_break |= byte == b'\\';
                    at += length - 1;
                }
            }
            at += 1;
        }
        Gap {
            rest: &self.text[at..],
            ..gap
        }
    }
}

/// Whether `line` leaves a brace open before its last character. A fragment of code often ends in
/// one.
fn leaves_brace_open(line: &[u8]) -> bool {
    let line = line.strip_suffix(b"{").unwrap_or(line);
    Brackets::default().of(line).has_open_brace()
}

fn starts_object(text: &str) -> bool {
    let inside = text.strip_prefix('{').map(|inside| {
        inside
            .trim_ascii_start()
            .trim_start_matches("\\n")
            .trim_ascii_start()
    });
    inside.is_some_and(|inside| inside.starts_with('}') || Name::key_at(inside).is_some())
}

fn starts_value(text: &str) -> bool {
    Delimiter::at(text.as_bytes()).is_some()
        || text.starts_with(['{', '['])
        || lex::number(text.as_bytes()).1
        || matches!(
            lex::bare_word(text),
            "true" | "false" | "null" | "True" | "False" | "None"
        )
}
