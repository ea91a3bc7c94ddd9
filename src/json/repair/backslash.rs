//! Decides what each backslash in a string means.
//!
//! An invalid escape keeps its backslash. It is also a *witness*: its writer does not always double backslashes, so
//! the valid escapes near it may not be meant. Where both readings are plausible, the text is refused.

use super::escape::{self, Escape, Kind};
use super::lex::Delimiter;
use super::place::Place;
use super::reading::{Reading, Text};
use super::rules::{
    AMBIGUOUS_ESCAPE, ESCAPED_APOSTROPHE, LONE_BACKSLASH, LONE_SURROGATE, PYTHON_ESCAPE, VERBATIM_TEXT, WINDOWS_PATH,
};
use super::{Refused, edit};
use crate::json::quote;
use crate::record::{Edit, Rule};

/// So many invalid escapes in one string are a habit, and no slip.
const MANY_WITNESSES: usize = 5;

/// An escape that cannot be decided.
pub(super) struct Doubt {
    reason: Rule,
    at: usize,
}

impl Doubt {
    /// The refusal, with the text read once with an escape here and once with a backslash.
    pub fn refusal(self, text: &str, mut reading: Reading) -> Refused {
        let Self { reason, at } = self;
        if reason == LONE_SURROGATE {
            return Refused::new(reason, at);
        }
        let as_escape = reading.render(text);
        reading.edits.retain(|edit| edit.at.start != at);
        let backslashes = if text[at + 1..].starts_with(['\\', '"']) { "\\\\" } else { "\\" };
        let place = reading.edits.partition_point(|edit| edit.at.start < at);
        reading.edits.insert(place, edit(at..at, backslashes, LONE_BACKSLASH));
        let as_text = reading.render(text);
        if as_escape == as_text { Refused::new(reason, at) } else { Refused::between(reason, at, [as_escape, as_text]) }
    }
}

/// Adds the edits for all backslashes and sorts the edits of `reading`. Gives the first escape that is in doubt.
pub(super) fn resolve(text: &str, reading: &mut Reading) -> Option<Doubt> {
    let Reading { edits, strings, escapes, has_single_quoted_key, .. } = reading;
    let survey = |string| Value::new(text, string, escapes, *has_single_quoted_key);
    let mut values: Vec<_> = strings.iter().map(survey).collect();
    let call_has_witness = values.iter().any(|value| value.has_witness);
    let call_is_lax = values.iter().any(|value| value.call_is_lax);
    let mut doubt = None;
    for value in &mut values {
        (value.call_has_witness, value.call_is_lax) = (call_has_witness, call_is_lax);
        doubt = doubt.or(value.resolve(edits));
    }
    if !edits.is_sorted_by_key(|edit| (edit.at.start, edit.at.end)) {
        edits.sort_by_key(|edit| (edit.at.start, edit.at.end));
    }
    doubt
}

/// A string, with what it shows of its writer's habits.
struct Value<'a> {
    /// The text up to the end of the string.
    text: &'a str,
    string: &'a Text,
    escapes: &'a [Escape],
    is_python: bool,
    has_witness: bool,
    /// It has many witnesses, and fewer doubled backslashes.
    is_mostly_single: bool,
    call_has_witness: bool,
    /// The call has a witness, or a weaker sign of single backslashes: `\'`, or `\\"` among escaped quotes.
    call_is_lax: bool,
    has_escaped_quote: bool,
    /// It has an apostrophe without a backslash.
    has_bare_apostrophe: bool,
    has_space: bool,
    is_tex: bool,
}

impl<'a> Value<'a> {
    fn new(text: &'a str, string: &'a Text, escapes: &'a [Escape], has_single_quoted_key: bool) -> Self {
        let (text, escapes) = (&text[..string.inside.end], &escapes[string.escapes.clone()]);
        let (bytes, content) = (text.as_bytes(), &text[string.inside.clone()]);
        let is_python = has_single_quoted_key || string.delimiter == Delimiter::Single;
        // Most strings have one or two kinds, so the others cost no pass.
        let kinds = escapes.iter().fold(0_u16, |kinds, escape| kinds | 1 << escape.kind as u8);
        let of_kind = |kind: Kind| {
            let among = if kinds & 1 << kind as u8 == 0 { &[] } else { escapes };
            among.iter().filter(move |escape| escape.kind == kind).map(|escape| escape.at)
        };
        let mut witnesses = of_kind(Kind::Invalid).filter(|&at| !is_python || !is_python_escape(bytes, at));
        let witness_count = witnesses.clone().count();
        let has_witness = witness_count > 0;
        let is_command =
            |at: usize| bytes.get(at + 1..at + 4).is_some_and(|name| name.iter().all(u8::is_ascii_alphabetic));
        let apostrophes = if is_python { 0 } else { of_kind(Kind::Apostrophe).count() };
        let has_escaped_quote = of_kind(Kind::Quote).next().is_some();
        let is_before_quote = |at: usize| string.delimiter == Delimiter::Double && bytes.get(at + 2) == Some(&b'"');
        Self {
            text,
            string,
            escapes,
            is_python,
            has_witness,
            is_mostly_single: witness_count >= MANY_WITNESSES && witness_count > of_kind(Kind::Backslash).count(),
            call_has_witness: has_witness,
            call_is_lax: has_witness
                || apostrophes > 0
                || has_escaped_quote && of_kind(Kind::Backslash).any(is_before_quote),
            has_escaped_quote,
            has_bare_apostrophe: apostrophes > 0 && content.matches('\'').count() > apostrophes,
            has_space: content.contains([' ', '\n', '\t']),
            is_tex: witnesses.any(is_command),
        }
    }

    fn resolve(&self, edits: &mut Vec<Edit>) -> Option<Doubt> {
        let is_drive_path = self.is_drive_path();
        if is_drive_path && (self.has_witness || self.call_has_witness && !self.has_space) {
            let backslashes =
                memchr::memchr_iter(b'\\', self.content().as_bytes()).map(|at| self.string.inside.start + at);
            edits.extend(backslashes.map(|at| edit(at..at, "\\", WINDOWS_PATH)));
            return None;
        }
        let may_be_verbatim = self.has_only_raw_quotes() && self.string.has_raw_newline;
        let mut doubt = None;
        for escape in self.escapes {
            if let Some(edit) = self.edit(escape) {
                edits.push(edit);
            }
            if doubt.is_some() {
                continue;
            }
            let reason = match escape.kind {
                Kind::HalfPair => LONE_SURROGATE,
                kind if may_be_verbatim && kind != Kind::Invalid => VERBATIM_TEXT,
                _ if is_drive_path || self.is_ambiguous(escape) => AMBIGUOUS_ESCAPE,
                _ => continue,
            };
            doubt = Some(Doubt { reason, at: escape.at });
        }
        doubt
    }

    #[inline]
    fn edit(&self, &Escape { at, kind, .. }: &Escape) -> Option<Edit> {
        let literal = || Some(edit(at..at, "\\", LONE_BACKSLASH));
        match kind {
            Kind::Apostrophe => {
                Some(edit(at..at + 1, "", if self.is_python { PYTHON_ESCAPE } else { ESCAPED_APOSTROPHE }))
            }
            Kind::Rare if self.call_has_witness && self.starts_word(at) => literal(),
            Kind::Invalid => match escape::python(self.text.as_bytes(), at).filter(|_| self.is_python) {
                Some((character, length)) => {
                    let quoted = quote(&character.to_string());
                    Some(edit(at..at + length, quoted[1..quoted.len() - 1].to_owned(), PYTHON_ESCAPE))
                }
                None => literal(),
            },
            _ => None,
        }
    }

    #[inline]
    fn is_ambiguous(&self, escape: &Escape) -> bool {
        let (bytes, at) = (self.text.as_bytes(), escape.at);
        let is_unescaped = self.string.has_raw_newline || self.has_only_raw_quotes();
        match escape.kind {
            Kind::Space => {
                (is_unescaped || self.call_is_lax) && self.is_in_literal(escape)
                    || self.has_witness && self.may_be_text(at)
                    || self.call_has_witness && !self.has_space && self.is_named_as_path()
            }
            Kind::Backslash => self.call_is_lax && self.may_be_two(at),
            Kind::Apostrophe => !self.is_python && (self.has_witness || self.has_bare_apostrophe),
            Kind::Rare if self.call_has_witness => !self.starts_word(at),
            Kind::Rare => (is_unescaped || self.call_is_lax) && self.starts_word(at),
            Kind::Slash => self.call_has_witness || self.is_python,
            // `repr` writes `\x1b`, but never `\a` or `\1`, which are more often TeX or a back reference.
            Kind::Invalid if self.is_python && is_python_escape(bytes, at) => {
                self.has_witness == escape::python(bytes, at).is_some()
            }
            Kind::Unicode => self.is_mostly_single,
            Kind::Invalid | Kind::Quote | Kind::HalfPair => false,
        }
    }

    fn content(&self) -> &'a str {
        &self.text[self.string.inside.start..]
    }

    fn place(&self, at: usize) -> Place<'a> {
        Place::of(self.content().as_bytes(), at - self.string.inside.start)
    }

    fn has_only_raw_quotes(&self) -> bool {
        self.string.has_raw_quote && !self.has_escaped_quote
    }

    /// `C:\Users\new`, but not a path and then a second line, nor one whose backslashes are doubled.
    fn is_drive_path(&self) -> bool {
        let content = self.content();
        let [drive, b':', b'\\', path @ ..] = content.as_bytes() else { return false };
        let ends_file_name = |(at, _)| {
            let extension = content[..at].bytes().rev().take(5).take_while(u8::is_ascii_alphanumeric).count();
            extension > 0 && matches!(content.as_bytes()[..at - extension], [.., stem, b'.'] if stem != b'\\')
        };
        // `a:\nb` is more likely a line of YAML.
        (matches!(drive, b'C'..=b'Z') || drive.is_ascii_alphabetic() && self.has_witness)
            && !path.iter().any(|byte| matches!(byte, ..b' ' | b'<' | b'>' | b':' | b'"' | b'|' | b'?' | b'*'))
            && !content.contains("\\\\")
            && !content.match_indices("\\n").any(ends_file_name)
    }

    fn is_named_as_path(&self) -> bool {
        let key = &self.text.as_bytes()[self.string.key.clone()];
        let ends_in = |name: &&str| {
            key.len() >= name.len() && key[key.len() - name.len()..].eq_ignore_ascii_case(name.as_bytes())
        };
        ["path", "file", "filename", "dir", "directory", "cwd"].iter().any(ends_in)
    }

    /// `\b`, or `\f` before a letter.
    fn starts_word(&self, at: usize) -> bool {
        matches!(self.text.as_bytes()[at + 1..], [b'b', ..] | [b'f', b'a'..=b'z' | b'A'..=b'Z', ..])
    }

    /// Whether the escape stands in a one-line literal of the content, as in `printf("a\n")`.
    #[inline]
    fn is_in_literal(&self, escape: &Escape) -> bool {
        let (place, own) = (self.place(escape.at), self.string.delimiter.first_byte());
        if escape.is_in_quotes {
            return place.is_closed_by(own);
        }
        place.is_in_quoted_word(own) || self.call_is_lax && place.is_in_quoted_phrase(own)
    }

    /// Whether the `\n`, `\r` or `\t` at `at`, beside a witness, may be a backslash and a letter.
    fn may_be_text(&self, at: usize) -> bool {
        let place = self.place(at);
        !self.has_space
            || place.continues_path()
            || place.is_in_pattern()
            || match self.text.as_bytes()[at + 1] {
                b'r' => !place.after.starts_with(b"\\n"),
                b't' => {
                    !place.is_in_indent() || self.is_tex && place.after.first().is_some_and(u8::is_ascii_alphabetic)
                }
                _ => self.is_tex && place.spells_tex_command(),
            }
    }

    /// Whether the `\\` at `at`, from a lax writer, may be two backslashes, or a single one and the start of an escape.
    fn may_be_two(&self, at: usize) -> bool {
        let place = self.place(at);
        self.has_witness && (place.starts_network_path() || self.is_tex && place.may_break_row())
            || self.call_has_witness && place.may_be_escaped_backslash()
            || place.may_continue_line()
            || self.is_mostly_single && !place.needs_doubling()
    }
}

/// Whether Python reads an escape at `at`, where JSON has none.
fn is_python_escape(bytes: &[u8], at: usize) -> bool {
    escape::python(bytes, at).is_some()
        || matches!(bytes[at + 1..], [b'a' | b'v' | b'0'..=b'7' | b'\n', ..] | [b'N', b'{', ..])
}
