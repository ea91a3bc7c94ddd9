//! Objects to a reading whose raw quotes are better explained by damage between the strings.
//!
//! `{"command": "ls", "description" "x"}` lacks a colon. With its raw quotes read as text it parses
//! too, as the one command `ls", "description" "x`, which must not run. Each function here looks
//! for one such kind of damage, and gives the offset at which it shows. The cost is that content
//! which happens to look the same is refused.

use super::Refused;
use super::brackets::Brackets;
use super::escape::{Escape, Kind};
use super::lex::{Delimiter, Name, bare_word, is_word};
use super::literals::is_opening;
use super::rules::{DOUBLED_DELIMITER, JOINED_STRINGS, NESTED_ESCAPE, SWALLOWED_KEY};
use super::string::OpenString;

/// A raw quote that was read as text.
#[derive(Clone, Copy, Debug)]
pub(super) struct RawQuote {
    at: u32,
    /// Where the content of its string starts.
    string: u32,
    pub delimiter: Delimiter,
    /// A literal of the content was open before the quote.
    pub is_in_literal: bool,
    /// The quote opens or closes such a literal.
    pub counts: bool,
}

impl RawQuote {
    pub fn new(at: usize, open: &OpenString, is_in_literal: bool, counts: bool) -> Self {
        Self {
            at: at as u32,
            string: open.start as u32,
            delimiter: open.delimiter,
            is_in_literal,
            counts,
        }
    }

    pub fn at(&self) -> usize {
        self.at as usize
    }

    pub fn string(&self) -> usize {
        self.string as usize
    }

    fn end(&self) -> usize {
        self.at() + self.delimiter.width()
    }

    /// The content of its string up to the quote.
    pub fn before<'a>(&self, text: &'a str) -> &'a [u8] {
        &text.as_bytes()[self.string()..self.at()]
    }

    /// Whether this may be a quote of the key `key`. Those of a word in running text are not:
    /// `grep "path" a.txt`.
    fn is_beside(&self, text: &str, key: &[u8]) -> bool {
        let (before, after) = (self.before(text), &text.as_bytes()[self.end()..]);
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| !is_word(byte));
        let is_running_text = |rest: &[u8]| {
            let is_named = matches!(
                rest.get(1..).unwrap_or_default().trim_ascii_start(),
                [b':' | b'=' | b'"', ..] | [b'>', b'!'..=b'~', ..]
            );
            let is_placed = matches!(
                before.trim_ascii_end().last(),
                None | Some(b',' | b';' | b'=')
            );
            !self.is_in_literal && rest.starts_with(b"\"") && !is_named && !is_placed
        };
        let opens = after
            .strip_prefix(key)
            .is_some_and(|rest| is_edge(rest.first()) && !is_running_text(rest));
        let may_close = !self.is_in_literal || after.starts_with(b":");
        opens
            || may_close
                && before
                    .strip_suffix(key)
                    .is_some_and(|rest| is_edge(rest.last()))
    }
}

/// The first objection to the string that `text` ends with. `is_odd` says that its quotes do not
/// pair up.
pub(super) fn in_string(
    text: &str,
    quotes: &[RawQuote],
    escapes: &[Escape],
    is_odd: bool,
) -> Option<Refused> {
    let found = |reason, at: Option<usize>| at.map(|at| Refused::new(reason, at));
    found(DOUBLED_DELIMITER, doubled_delimiter(text, quotes, is_odd))
        .or_else(|| {
            found(
                JOINED_STRINGS,
                early_end(text, quotes).or_else(|| early_brace(text, quotes)),
            )
        })
        .or_else(|| {
            found(
                SWALLOWED_KEY,
                lost_end(text, quotes, is_odd).or_else(|| escaped_end(text, quotes, escapes)),
            )
        })
        .or_else(|| found(NESTED_ESCAPE, nested_escape(text, quotes, escapes)))
}

/// A raw quote beside a key that its object lacks, outside any brace of the content:
/// `"ls", "description" "x"`.
pub(super) fn swallowed_key<'a>(
    text: &str,
    quotes: &[RawQuote],
    mut lacking: impl Iterator<Item = &'a str>,
) -> Option<Refused> {
    if quotes.is_empty() {
        return None;
    }
    let at = lacking.find_map(|key| {
        let mut strings = quotes.chunk_by(|one, next| one.string == next.string);
        strings.find_map(|quotes| {
            outside_braces(text, quotes, |quote| quote.is_beside(text, key.as_bytes()))
        })
    })?;
    Some(Refused::new(SWALLOWED_KEY, at))
}

/// The offset of the first of one string's `quotes` that `is_suspect` and stands in no brace of the
/// content.
fn outside_braces(
    text: &str,
    quotes: &[RawQuote],
    is_suspect: impl Fn(&RawQuote) -> bool,
) -> Option<usize> {
    let mut brackets = Brackets::default();
    quotes
        .iter()
        .find(|quote| is_suspect(quote) && !brackets.of(quote.before(text)).has_open_brace())
        .map(RawQuote::at)
}

/// A quote, punctuation with a brace in it, and then a key that the string's own object has. The
/// string may have swallowed the next item of its array: `"a"},;"old": "b"` or `"a"],{"old": "b"`.
/// A `"}` that closes a brace of the content is not suspect.
pub(super) fn swallowed_item(
    text: &str,
    quotes: &[RawQuote],
    is_own_key: impl Fn(&str) -> bool,
) -> Option<Refused> {
    let is_before_item = |quote: &RawQuote| {
        let after = &text[quote.end()..];
        let (gap, next) = after.split_at(
            after
                .bytes()
                .take_while(|byte| b" ,;:'{}]".contains(byte))
                .count(),
        );
        (gap.starts_with('}') || gap.contains('{') && !gap.starts_with([':', '{']))
            && next
                .strip_prefix('"')
                .is_some_and(|key| is_own_key(bare_word(key)))
    };
    let unclosed = quotes
        .iter()
        .find(|quote| !text[quote.end()..].starts_with('}') && is_before_item(quote));
    let at = unclosed
        .map(RawQuote::at)
        .or_else(|| outside_braces(text, quotes, is_before_item))?;
    Some(Refused::new(SWALLOWED_KEY, at))
}

/// A first raw quote that looks like the end of its string, with an expression or broken structure
/// after it: `"a" + "b"`, `"a" "b"`, `"a"; "key": "b"`.
fn early_end(text: &str, quotes: &[RawQuote]) -> Option<usize> {
    let first = quotes.first().filter(|first| !first.is_in_literal)?;
    let (before, after) = (first.before(text), &text[first.end()..]);
    let starts_with_quote =
        |text: &str| Delimiter::at(text.trim_ascii_start().as_bytes()) == Some(first.delimiter);
    let next = after.trim_start_matches([' ', '\t']);
    // What is left if one character stands where a comma should.
    let after_comma = next
        .strip_prefix([',', ';', '.', ':', '\'', '}', ']'])
        .unwrap_or(next)
        .trim_ascii_start();

    // `"a" + "b"`.
    let is_sum = next
        .strip_prefix('+')
        .is_some_and(|term| starts_with_quote(term) || after.starts_with(" + "));
    // `"a"` and then `"b"` on the next line, as Python and C join literals.
    let next_line = ["\n", "\r\n", "\\\n", "\\n"]
        .iter()
        .find_map(|line_break| next.strip_prefix(line_break));
    let is_continued = first.counts && next_line.is_some_and(starts_with_quote);
    // `"a"; "key": "b"`.
    let is_before_key = Name::key_at(after_comma)
        .is_some_and(|key| key.delimiter.is_some() || next.starts_with(','));
    if is_sum || is_continued || is_before_key {
        return Some(first.at());
    }

    // A literal starts in `echo "a`, and `-d","` is an option with its argument.
    if is_opening(before)
        || matches!(before, [.., b' ', b'-', letter] if letter.is_ascii_alphabetic())
    {
        return None;
    }
    // `"a" "b"`, but not `{"": 1}` or `"""`.
    let is_empty_literal =
        matches!(before.last(), Some(b'{' | b':' | b',')) && after.starts_with('"');
    let is_before_string =
        starts_with_quote(after_comma) && !is_empty_literal && !after.starts_with("\"\"");
    // `"a". Then "b"`: a literal seldom opens at the end of a word.
    let is_after_word = first.counts
        && !first.delimiter.is_apostrophe()
        && matches!(before, [.., letter, last] if is_word(*last) && *letter != b'\\');
    // `"a"], {"key": "b"`.
    let is_before_item = after_comma.strip_prefix(',').is_some_and(|item| {
        Name::key_at(item.trim_start_matches([' ', '\n', '{']))
            .is_some_and(|key| key.delimiter.is_some())
    });
    let is_closing = is_before_string
        || is_before_item
        || after.starts_with([',', ':', '}', ']'])
        || is_after_word && after.starts_with([' ', '\n', '.', ';', ')']);
    is_closing.then_some(first.at())
}

/// A first raw quote that looks like the start of the next key or item, after a lost delimiter:
/// `"a, "key": "b"`.
fn lost_end(text: &str, quotes: &[RawQuote], is_odd: bool) -> Option<usize> {
    let first = quotes.first()?;
    let before = first.before(text).trim_ascii_end();
    let follows_comma = before
        .strip_suffix(b"{")
        .unwrap_or(before)
        .trim_ascii_end()
        .ends_with(b",");
    let is_key_on_same_line = || {
        first.at() - first.string() - before.len() < 2
            && Name::key_at(&text[first.at()..]).is_some()
    };
    // In `f(a, "b\")` the one raw quote pairs with an escaped one. The start of an item stands in
    // no bracket of the item before it.
    let is_unpaired =
        || quotes.len() == 1 && !(first.counts && Brackets::default().of(before).has_open());
    (follows_comma && (is_odd || is_unpaired() || is_key_on_same_line())).then_some(first.at())
}

/// A quote and a brace that close nothing in the content, so they may close the object:
/// `"a"} or {"key": "b"`.
fn early_brace(text: &str, quotes: &[RawQuote]) -> Option<usize> {
    outside_braces(text, quotes, |quote| {
        !quote.is_in_literal
            && text[quote.end()..].trim_ascii_start().starts_with('}')
            && !is_opening(quote.before(text))
    })
}

/// `"a.py""` or `"""text"""`.
fn doubled_delimiter(text: &str, quotes: &[RawQuote], is_odd: bool) -> Option<usize> {
    let (first, last) = (quotes.first()?, quotes.last()?);
    // The quotes at the edge of a docstring are three, and its first or last line is no empty
    // literal: `x = ""`.
    let content = &text[first.string()..];
    let opens_docstring = ["\"\"\"", "\"\\\"\\\""].iter().any(|triple| {
        content
            .strip_prefix(triple)
            .is_some_and(|rest| !rest.starts_with("\\\""))
    });
    let closes_docstring = content
        .strip_suffix("\\\"\\\"\"")
        .is_some_and(|text| text.trim_end_matches(' ').ends_with("\\n") || text.ends_with('.'));
    let (at_start, at_end) = (
        first.at() == first.string() && !opens_docstring,
        last.end() == text.len() && !closes_docstring,
    );
    let touch =
        |pair: Option<&[RawQuote; 2]>| pair.is_some_and(|[one, next]| one.end() == next.at());
    let is_unpaired = (at_start || at_end) && (quotes.len() == 1 || is_odd);
    let is_tripled =
        at_start && at_end && touch(quotes.first_chunk()) && touch(quotes.last_chunk());
    (is_unpaired || is_tripled).then_some(if at_start { first.at() } else { last.at() })
}

/// A value that ends in a single backslash, which then escapes its delimiter:
/// `"C:\dir\", "key": "b"`.
fn escaped_end(text: &str, quotes: &[RawQuote], escapes: &[Escape]) -> Option<usize> {
    let first = quotes.first()?;
    let escape = escapes[..escapes.partition_point(|escape| escape.at() < first.at())].last()?;
    let is_end = matches!(escape.kind, Kind::Quote | Kind::Apostrophe)
        && !escape.is_in_quotes
        && text[escape.at() + 2..first.at()]
            .trim_ascii_start()
            .starts_with([',', '}', ']'])
        && text[escape.at() + 2..first.at()]
            .bytes()
            .all(|byte| b",{}[] \n\r\t".contains(&byte));
    is_end.then_some(escape.at())
}

/// An escaped quote in a literal that raw quotes open and close: `"sh -c "echo \"a\"""`.
fn nested_escape(text: &str, quotes: &[RawQuote], escapes: &[Escape]) -> Option<usize> {
    let own = if quotes.first()?.delimiter == Delimiter::Single {
        Kind::Apostrophe
    } else {
        Kind::Quote
    };
    let mut escaped = escapes
        .iter()
        .filter(|escape| escape.kind == own)
        .map(|escape| escape.at())
        .peekable();
    escaped.peek()?;
    let mut literals = quotes
        .array_windows()
        .filter(|[opener, _]| opener.counts && !opener.is_in_literal);
    literals.find_map(|[opener, closer]| {
        while escaped.next_if(|&at| at < opener.at()).is_some() {}
        let is_one_line = || !text[opener.at()..closer.at()].contains('\n');
        escaped.next_if(|&at| at < closer.at() && is_one_line())
    })
}
