//! What the escapes of a string, or of a whole call, show of how their writer treats backslashes.
//!
//! One writer doubles them and slips now and then. Another doubles only those that would start an
//! escape. A third doubles none, so that its `\\` is two backslashes, and its `\n` may be a
//! backslash and a letter.

use super::escape::{self, Escape, Kind};
use super::lex::Delimiter;
use super::reading::ScannedString;
use super::surroundings::Surroundings;

/// So many lone backslashes in one string are a habit, and no slip.
const MANY_LONE: usize = 5;

#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    /// The lone backslashes, such as `\d`.
    pub lone: usize,
    /// The `\\`.
    pub doubled: usize,
    /// The `\'`, outside Python.
    pub apostrophes: usize,
    /// A `\\` spares an escape of the content, as in `printf(\"a\\n\")`.
    has_doubled_escape: bool,
    /// An escape of the content seems to be left single, as in `printf(\"a\n\")`.
    has_single_escape: bool,
    /// A `\\"`.
    has_pair_before_raw_quote: bool,
    pub has_escaped_quote: bool,
    pub has_line_break: bool,
    /// A `\u00e9`.
    pub has_code_escape: bool,
    /// A lone backslash such as `\xe9` or `\U0001f600`.
    pub has_lone_byte_escape: bool,
    pub has_raw_non_ascii: bool,
    /// A lone backslash such as `\alpha` or `\(`.
    pub is_tex: bool,
}

impl Habits {
    /// These habits and those of `string`, which has `escapes` and which `text` ends with.
    pub fn with(
        mut self,
        text: &str,
        string: &ScannedString,
        escapes: &[Escape],
        is_python: bool,
    ) -> Self {
        let (bytes, content) = (text.as_bytes(), &text.as_bytes()[string.inside.clone()]);
        let has = |kind| escapes.iter().any(|escape| escape.kind == kind);
        self.has_escaped_quote |= has(Kind::Quote);
        self.has_line_break |= string.has_raw_newline;
        self.has_raw_non_ascii |= has(Kind::Unicode) && !content.is_ascii();
        for escape in escapes {
            let (at, rest) = (escape.at(), &bytes[escape.at() + 1..]);
            match escape.kind {
                Kind::Space => {
                    self.has_line_break |= rest.starts_with(b"n");
                    self.has_single_escape |=
                        escape.is_in_quotes && matches!(rest, [_, b'"', ..] | [_, b'\\', b'"', ..]);
                }
                Kind::Backslash => {
                    self.doubled += 1;
                    self.has_pair_before_raw_quote |=
                        string.delimiter == Delimiter::Double && rest.starts_with(b"\\\"");
                    self.has_doubled_escape = self.has_doubled_escape
                        || Surroundings::of(content, at - string.inside.start).spares_an_escape();
                }
                Kind::Apostrophe => self.apostrophes += usize::from(!is_python),
                Kind::Unicode => self.has_code_escape = true,
                Kind::Invalid if !is_python || !escape::is_python(bytes, at) => {
                    self.lone += 1;
                    self.has_lone_byte_escape |= escape::python(bytes, at).is_some();
                    self.is_tex |= rest
                        .get(..3)
                        .is_some_and(|name| name.iter().all(u8::is_ascii_lowercase))
                        || matches!(rest, [b'(' | b'[', next, ..] if next.is_ascii_alphanumeric() || b" \\".contains(next));
                }
                Kind::Quote | Kind::Invalid | Kind::Slash | Kind::Rare | Kind::HalfPair => {}
            }
        }
        self
    }

    /// Whether the content's `\"` was written with its backslash left single, by a writer that
    /// escapes its other quotes.
    pub fn leaves_single_before_quote(&self) -> bool {
        self.has_pair_before_raw_quote && self.has_escaped_quote
    }

    pub fn has_lone(&self) -> bool {
        self.lone > 0
    }

    /// Whether there is a lone backslash, or weaker evidence of single backslashes.
    pub fn is_lax(&self) -> bool {
        self.has_lone() || self.apostrophes > 0 || self.leaves_single_before_quote()
    }

    pub fn is_mostly_single(&self) -> bool {
        self.lone >= MANY_LONE && self.lone > self.doubled
    }

    /// Whether the writer doubles a backslash that would start an escape, so that its `\n` is a
    /// line break.
    pub fn doubles_before_escapes(&self) -> bool {
        self.has_doubled_escape
            && !(self.has_single_escape
                || self.leaves_single_before_quote()
                || self.apostrophes > 0)
    }
}
