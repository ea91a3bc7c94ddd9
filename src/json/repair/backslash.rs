//! Decides what each backslash in a string means.
//!
//! A *lone backslash* starts no escape of JSON, as in `\d`, and is kept as a backslash. It also
//! shows that its writer does not always double backslashes, so the valid escapes near it may not
//! be meant: in `"cd C:\app\nmake"` the `\n` is a line break, or the start of a folder's name.
//! [`Clues`] weighs whether the writer doubles backslashes after all, and then JSON's reading
//! stands. If not, [`Habits`] gathers what the whole call shows of its writer, and [`Surroundings`]
//! what the text around one escape looks like. Where both readings are plausible the text is
//! refused. Elsewhere a valid escape means what it means in JSON.
//!
//! The cost is that a writer that doubles no backslash is sometimes taken for one that forgot a
//! few, and its `\\` becomes one backslash.

use super::doubling::Clues;
use super::escape::{self, Escape, Kind};
use super::habits::Habits;
use super::lex::Delimiter;
use super::reading::{Reading, ScannedString};
use super::rules::{
    ABANDONED_ESCAPE, AMBIGUOUS_ESCAPE, ESCAPED_APOSTROPHE, LONE_BACKSLASH, LONE_SURROGATE,
    NEEDLESS_ESCAPE, PYTHON_ESCAPE, VERBATIM_TEXT, WINDOWS_PATH,
};
use super::surroundings::{Quoting, Surroundings};
use super::{Refused, edit};
use crate::json::quote;
use crate::record::{Edit, Rule};

/// So many `\u` escapes in one string show a writer that uses them for all that is not ASCII.
const MANY_CODES: usize = 3;
const PATH_KEYS: [&str; 6] = ["path", "file", "filename", "dir", "directory", "cwd"];
const SHELL_KEYS: [&str; 2] = ["command", "cmd"];

/// The marks that models escape without need, and how many show that habit. A command or a pattern
/// does escape `$` or `*`, so those count only in text of several lines.
const ESCAPED_MARKS: [(&str, usize); 7] = [
    ("`", 1),
    ("${", 1),
    ("_", 1),
    ("$", 2),
    ("*", 2),
    ("#", 2),
    ("!", 2),
];
/// Brackets that models escape in the same way, straight after a word: `\<div\>`, `a\[0\]`. A
/// pattern does too, so they count only in text of several lines, or under one of [`TEXT_KEYS`].
const ESCAPED_BRACKETS: [char; 2] = ['>', '['];
const TEXT_KEYS: [&str; 6] = [
    "content",
    "contents",
    "text",
    "body",
    "new_string",
    "new_str",
];

/// An escape that cannot be decided.
pub(super) struct UndecidedEscape {
    reason: Rule,
    at: usize,
}

impl UndecidedEscape {
    /// The refusal, with the text read once with an escape here and once with a backslash.
    pub fn refusal(self, text: &str, mut reading: Reading) -> Refused {
        let Self { reason, at } = self;
        if [LONE_SURROGATE, NEEDLESS_ESCAPE].contains(&reason) {
            return Refused::new(reason, at);
        }
        let as_escape = reading.render(text);
        reading.edits.retain(|edit| edit.at().start != at);
        let backslashes = if text[at + 1..].starts_with(['\\', '"']) {
            "\\\\"
        } else {
            "\\"
        };
        let place = reading.edits.partition_point(|edit| edit.at().start < at);
        reading
            .edits
            .insert(place, edit(at..at, backslashes, LONE_BACKSLASH));
        let as_text = reading.render(text);
        if as_escape == as_text {
            Refused::new(reason, at)
        } else {
            Refused::between(reason, at, [as_escape, as_text])
        }
    }
}

/// Adds the edits for all backslashes and sorts the edits of `reading`. Gives the first escape that
/// is in doubt.
pub(super) fn resolve(text: &str, reading: &mut Reading) -> Option<UndecidedEscape> {
    let Reading {
        edits,
        strings,
        escapes,
        has_single_quoted_key,
        ..
    } = reading;
    let values = || {
        strings
            .iter()
            .map(|string| EscapeResolver::new(text, string, escapes, *has_single_quoted_key))
    };
    let call = values().fold(Habits::default(), |call, value| {
        call.with(value.text, value.string, value.escapes, value.is_python)
    });
    // The clues matter only where a `\\` stands beside a lone backslash or a raw quote.
    let mut clues = Clues::default();
    if call.doubled > 0 && (call.is_lax() || strings.iter().any(|string| string.has_raw_quote)) {
        values().for_each(|value| {
            clues.add(
                value.text.as_bytes(),
                value.string.inside.start,
                value.escapes,
            )
        });
    }
    let doubles = clues.show_doubling() && !call.leaves_single_before_quote();
    let doubt = values().fold(None, |doubt, value| {
        doubt.or(EscapeResolver {
            call,
            doubles,
            ..value
        }
        .resolve(edits))
    });
    edits.sort_by_key(|edit| (edit.at().start, edit.at().end));
    doubt
}

/// A string, with what it and its call show of their writer's habits.
struct EscapeResolver<'a> {
    /// The text up to the end of the string.
    text: &'a str,
    string: &'a ScannedString,
    escapes: &'a [Escape],
    is_python: bool,
    /// What this string shows.
    own: Habits,
    /// What all the strings of the call show.
    call: Habits,
    /// The writer doubles its backslashes, but for the lone ones.
    doubles: bool,
    /// The string has an apostrophe without a backslash.
    has_bare_apostrophe: bool,
    has_space: bool,
}

impl<'a> EscapeResolver<'a> {
    fn new(
        text: &'a str,
        string: &'a ScannedString,
        escapes: &'a [Escape],
        has_single_quoted_key: bool,
    ) -> Self {
        let (text, escapes) = (&text[..string.inside.end], &escapes[string.escapes.clone()]);
        let is_python = has_single_quoted_key || string.delimiter == Delimiter::Single;
        let own = Habits::default().with(text, string, escapes, is_python);
        let content = &text[string.inside.clone()];
        Self {
            text,
            string,
            escapes,
            is_python,
            own,
            call: own,
            doubles: false,
            has_bare_apostrophe: own.apostrophes > 0
                && content.matches('\'').count() > own.apostrophes,
            has_space: content.contains([' ', '\n', '\t']),
        }
    }

    fn resolve(&self, edits: &mut Vec<Edit>) -> Option<UndecidedEscape> {
        let is_drive_path = self.is_drive_path();
        if is_drive_path && (self.own.has_lone() || self.call.has_lone() && !self.has_space) {
            let start = self.string.inside.start;
            edits.extend(
                self.content()
                    .match_indices('\\')
                    .map(|(at, _)| edit(start + at..start + at, "\\", WINDOWS_PATH)),
            );
            return None;
        }
        // A writer that escapes neither quotes nor newlines may have escaped nothing at all.
        let may_be_verbatim =
            self.has_only_raw_quotes() && self.string.has_raw_newline && !self.has_only_doubled();
        if let Some(at) = self.abandoned_escape() {
            edits.push(edit(at..at + 1, "", ABANDONED_ESCAPE));
            return None;
        }
        let needless = self
            .own
            .has_lone()
            .then(|| self.needless_escape().or_else(|| self.escaped_bracket()))
            .flatten();
        let mut doubt = needless.map(|at| UndecidedEscape {
            reason: NEEDLESS_ESCAPE,
            at,
        });
        for escape in self.escapes {
            edits.extend(self.edit(escape));
            if doubt.is_some() {
                continue;
            }
            let reason = match escape.kind {
                Kind::HalfPair => LONE_SURROGATE,
                kind if may_be_verbatim && kind != Kind::Invalid => VERBATIM_TEXT,
                _ if is_drive_path || self.is_ambiguous(escape) => AMBIGUOUS_ESCAPE,
                _ => continue,
            };
            doubt = Some(UndecidedEscape {
                reason,
                at: escape.at(),
            });
        }
        doubt
    }

    fn edit(&self, escape: &Escape) -> Option<Edit> {
        let (at, kind) = (escape.at(), escape.kind);
        let literal = || Some(edit(at..at, "\\", LONE_BACKSLASH));
        match kind {
            Kind::Apostrophe => Some(edit(
                at..at + 1,
                "",
                if self.is_python {
                    PYTHON_ESCAPE
                } else {
                    ESCAPED_APOSTROPHE
                },
            )),
            Kind::Rare if self.call.has_lone() && self.starts_word(at) => literal(),
            Kind::Invalid => {
                match escape::python(self.text.as_bytes(), at).filter(|_| self.is_python) {
                    Some((character, length)) => {
                        let quoted = quote(&character.to_string());
                        Some(edit(
                            at..at + length,
                            &quoted[1..quoted.len() - 1],
                            PYTHON_ESCAPE,
                        ))
                    }
                    None => literal(),
                }
            }
            _ => None,
        }
    }

    fn is_ambiguous(&self, escape: &Escape) -> bool {
        let (bytes, at, Self { own, call, .. }) = (self.text.as_bytes(), escape.at(), self);
        let is_unescaped = self.string.has_raw_newline || self.has_only_raw_quotes();
        match escape.kind {
            // `"path": "src\new"`.
            Kind::Space if !self.has_space && self.is_named(&PATH_KEYS) => true,
            // `\\host\share`.
            Kind::Backslash
                if own.has_lone()
                    && !own.has_lone_byte_escape
                    && self.around(at).starts_network_path() =>
            {
                true
            }
            Kind::Space | Kind::Backslash | Kind::Unicode if self.doubles => false,
            Kind::Space => {
                // `printf("a\n")`.
                (is_unescaped || call.is_lax()) && !call.doubles_before_escapes() && self.is_in_literal(escape)
                    // `cd C:\app\nmake`.
                    || own.has_lone() && self.may_be_text(at)
                    // `\(x \neq 0\)`.
                    || call.is_tex && self.may_be_tex(at)
                    // `b'\n\x12'`.
                    || own.has_lone() && self.around(at).starts_literal()
                    // `split(/\r?\n/)`.
                    || call.is_lax() && self.around(at).is_in_raw_literal()
            }
            Kind::Backslash => call.is_lax() && self.may_be_two(escape),
            // A shell needs the backslash of `echo it\'s`, and source code may have one in
            // `"can\'t"`.
            Kind::Apostrophe if !self.is_python => {
                let is_in_shell = || own.apostrophes % 2 == 1 && self.is_named(&SHELL_KEYS);
                own.has_lone()
                    || self.has_bare_apostrophe
                    // `\'\'\'` stands in a docstring, and `\'{e}` in TeX.
                    || matches!(bytes[at + 2..], [b'{', _, b'}', ..] | [b'\\', b'\'', b'\\', b'\'', ..])
                    || if escape.is_in_quotes { own.has_line_break } else { is_in_shell() }
            }
            // `\bword\d` is a pattern. `\bword` with no lone backslash, or `\f$` beside one, may be
            // either.
            Kind::Rare => call.has_lone() != self.starts_word(at),
            // `s/\/\d//` needs its backslash, and JSON drops it.
            Kind::Slash => call.has_lone() || call.leaves_single_before_quote() || self.is_python,
            // `repr` writes `\x1b`, but never `\a` or `\1`, which are more often TeX or a back
            // reference.
            Kind::Invalid if self.is_python && escape::is_python(bytes, at) => {
                own.has_lone() == escape::python(bytes, at).is_some()
            }
            // In `\uc0c8\로` the writer began an escape, and then wrote the character itself.
            Kind::Invalid => {
                call.has_code_escape && bytes.get(at + 1).is_some_and(|next| !next.is_ascii())
            }
            Kind::Unicode => {
                call.leaves_single_before_quote() || call.has_lone() && self.may_be_code(escape)
            }
            Kind::Apostrophe | Kind::Quote | Kind::HalfPair => false,
        }
    }

    fn content(&self) -> &'a str {
        &self.text[self.string.inside.start..]
    }

    fn around(&self, at: usize) -> Surroundings<'a> {
        Surroundings::of(self.content().as_bytes(), at - self.string.inside.start)
    }

    fn has_only_raw_quotes(&self) -> bool {
        self.string.has_raw_quote && !self.own.has_escaped_quote
    }

    /// The offsets of the backslashes that start no escape of JSON.
    fn lone_backslashes(&self) -> impl Iterator<Item = usize> {
        self.escapes
            .iter()
            .filter(|escape| escape.kind == Kind::Invalid)
            .map(Escape::at)
    }

    /// The backslash of `\uc0c8\로 \ub9cc\ub4e0`. The writer gives all other characters by their
    /// codes, so it began one here too, and then wrote the character itself. Anything else that is
    /// odd in the call leaves that in doubt.
    fn abandoned_escape(&self) -> Option<usize> {
        let count = |kind| {
            self.escapes
                .iter()
                .filter(|escape| escape.kind == kind)
                .count()
        };
        let [code, lone] = self
            .escapes
            .array_windows()
            .find(|[_, next]| next.kind == Kind::Invalid)?;
        let is_sole_defect = self.call.lone == 1
            && !self.string.has_raw_quote
            && count(Kind::Unicode) + count(Kind::Space) + count(Kind::Quote) + 1
                == self.escapes.len();
        let is_within_word = code.kind == Kind::Unicode && code.at() + 6 == lone.at();
        let raw = self
            .content()
            .char_indices()
            .filter(|(_, character)| !character.is_ascii());
        let is_only_raw = raw
            .map(|(at, _)| self.string.inside.start + at)
            .eq([lone.at() + 1]);
        (is_sole_defect
            && is_within_word
            && self.has_space
            && count(Kind::Unicode) >= MANY_CODES
            && is_only_raw)
            .then_some(lone.at())
    }

    /// Whether every backslash is doubled, and some plainly by the writer, as in `printf("a\\n")`.
    fn has_only_doubled(&self) -> bool {
        (self.doubles || self.own.doubles_before_escapes())
            && self
                .escapes
                .iter()
                .all(|escape| escape.kind == Kind::Backslash)
    }

    /// `C:\Users\new`, but not a path and then a second line, nor one whose backslashes are
    /// doubled.
    fn is_drive_path(&self) -> bool {
        let content = self.content();
        let [drive, b':', b'\\', path @ ..] = content.as_bytes() else {
            return false;
        };
        let ends_file_name = |(at, _)| {
            let extension = content[..at]
                .bytes()
                .rev()
                .take(5)
                .take_while(u8::is_ascii_alphanumeric)
                .count();
            extension > 0
                && matches!(content.as_bytes()[..at - extension], [.., stem, b'.'] if stem != b'\\')
        };
        // `a:\nb` is more likely a line of YAML.
        (matches!(drive, b'C'..=b'Z') || drive.is_ascii_alphabetic() && self.own.has_lone())
            && !path.iter().any(|byte| {
                matches!(
                    byte,
                    ..b' ' | b'<' | b'>' | b':' | b'"' | b'|' | b'?' | b'*'
                )
            })
            && !content.contains("\\\\")
            && !content.match_indices("\\n").any(ends_file_name)
    }

    /// Whether the string's key ends in one of `names`.
    fn is_named(&self, names: &[&str]) -> bool {
        let key = self.text[self.string.key.clone()].to_ascii_lowercase();
        names.iter().any(|name| key.ends_with(name))
    }

    /// `\b`, or `\f` before a letter.
    fn starts_word(&self, at: usize) -> bool {
        matches!(self.text.as_bytes()[at + 1..], [b'b', ..] | [b'f', b'a'..=b'z' | b'A'..=b'Z', ..])
    }

    /// Whether the escape stands in a one-line literal of the content, as in `printf("a\n")`.
    fn is_in_literal(&self, escape: &Escape) -> bool {
        let (around, own) = (self.around(escape.at()), self.string.delimiter.first_byte());
        if escape.is_in_quotes {
            // The count of quotes is wrong after `'"[^"]*'`, where they stand in another literal.
            return around.is_in_short_literal(own)
                && (own != b'"' || around.quoting().0 != Quoting::Outside);
        }
        around.is_in_quoted_word(own) || self.call.is_lax() && around.is_in_quoted_phrase(own)
    }

    /// Whether the `\n`, `\r` or `\t` at `at`, beside a lone backslash, may be a backslash and a
    /// letter.
    fn may_be_text(&self, at: usize) -> bool {
        let around = self.around(at);
        !self.has_space
            || around.continues_path()
            || around.is_in_pattern()
            || match self.text.as_bytes()[at + 1] {
                b'r' => !around.after.starts_with(b"\\n"),
                // Source code lines up its columns with tabs, as in `#define\tMAX\t8`.
                b't' => {
                    !around.is_in_indent()
                        && (!self.own.has_line_break
                            || self.may_be_tex(at)
                            || matches!(around.after, [b']' | b'|' | b')' | b'+' | b'*', ..])
                            || around.quoting().0 != Quoting::Outside)
                }
                _ => around.is_amid_line(),
            }
    }

    /// Whether the `\n`, `\r` or `\t` at `at` may start a command, such as `\neq`, `\rho` or
    /// `\times`.
    fn may_be_tex(&self, at: usize) -> bool {
        let around = self.around(at);
        match self.text.as_bytes()[at + 1] {
            b'n' => around.spells_tex_command(),
            _ => around.after.first().is_some_and(u8::is_ascii_lowercase),
        }
    }

    /// Whether a `\u00e9` beside a lone backslash may be six characters of source code.
    fn may_be_code(&self, escape: &Escape) -> bool {
        self.own.is_mostly_single()
            || self.call.has_lone_byte_escape
            || self.call.has_raw_non_ascii
            || self.is_in_literal(escape)
            || self.around(escape.at()).is_in_class()
            || self.around(escape.at()).is_in_raw_literal()
    }

    /// Whether a `\\` from a lax writer may be two backslashes, or a single one and the start of an
    /// escape.
    fn may_be_two(&self, escape: &Escape) -> bool {
        let (around, Self { own, call, .. }) = (self.around(escape.at()), self);
        if own.is_tex && around.may_break_row() {
            return true;
        }
        if call.leaves_single_before_quote() {
            // Only the `\\"` themselves have one reading.
            return !around.after.starts_with(b"\"");
        }
        // Source code doubles backslashes of its own, as in `RegExp('\\s')`. A pattern or a command
        // seldom does.
        let may_be_source = own.is_mostly_single()
            || own.has_line_break
            || self.is_in_literal(escape) && !around.needs_doubling();
        call.has_lone() && (may_be_source || around.may_be_escaped_backslash())
            || !call.doubles_before_escapes() && around.may_continue_line()
    }

    /// The first backslash between a word and a bracket that has one wherever it stands.
    fn escaped_bracket(&self) -> Option<usize> {
        let content = Some(self.content())
            .filter(|_| self.own.has_line_break || self.is_named(&TEXT_KEYS))?;
        let is_always_escaped = |bracket: &char| {
            content
                .match_indices(*bracket)
                .all(|(at, _)| content[..at].ends_with('\\'))
        };
        ESCAPED_BRACKETS
            .into_iter()
            .filter(is_always_escaped)
            .find_map(|bracket| {
                self.lone_backslashes().find(|&at| {
                    self.text[at + 1..].starts_with(bracket)
                        && self.text[..at].ends_with(char::is_alphanumeric)
                })
            })
    }

    /// The first backslash before a mark that has one wherever it stands. Models escape marks as if
    /// their text stood in a template literal or in Markdown, and real text almost never escapes
    /// every one.
    fn needless_escape(&self) -> Option<usize> {
        let content = self.content();
        let is_always_escaped = |&&(mark, fewest): &&(&str, usize)| {
            let mut places = content.match_indices(mark).map(|(at, _)| at);
            (fewest == 1 || self.own.has_line_break)
                && places.clone().nth(fewest - 1).is_some()
                && places.all(|at| content[..at].ends_with('\\'))
        };
        ESCAPED_MARKS
            .iter()
            .filter(is_always_escaped)
            .find_map(|&(mark, fewest)| {
                let is_in_pattern = |at| fewest > 1 && self.around(at).quoting().0 == Quoting::Raw;
                self.lone_backslashes()
                    .find(|&at| self.text[at + 1..].starts_with(mark) && !is_in_pattern(at))
            })
    }
}
