//! What the escapes of a string, or of a whole call, show of how their writer treats backslashes.
//!
//! One writer doubles them and slips now and then. Another doubles only those that would start an escape. A third
//! doubles none, so that its `\\` is two backslashes, and its `\n` may be a backslash and a letter.

use super::escape::{self, Escape, Kind};
use super::lex::Delimiter;
use super::place::Place;
use super::reading::Text;

/// So many invalid escapes in one string are a habit, and no slip.
const MANY_WITNESSES: usize = 5;
/// With fewer doubled backslashes than this for each witness, both kinds may be the text's own.
const DOUBLED_PER_SLIP: usize = 2;

#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    /// The invalid escapes, such as `\d`.
    witnesses: usize,
    /// The `\\`.
    doubled: usize,
    /// What follows the witnesses, and what follows the `\\`, each as a set of [`follower`]s.
    after_witness: u128,
    after_doubled: u128,
    /// The `\'`, outside Python.
    pub apostrophes: usize,
    /// A `\\` spares an escape of the content, as in `printf(\"a\\n\")`.
    has_doubled_escape: bool,
    /// An escape of the content seems to be left single, as in `printf(\"a\n\")`.
    has_single_escape: bool,
    /// A `\\"` stands among escaped quotes: the content's `\"`, with its backslash left single.
    pub has_single_before_quote: bool,
    pub has_escaped_quote: bool,
    pub has_line_break: bool,
    /// A `\u00e9`.
    pub has_code_escape: bool,
    /// A witness such as `\xe9` or `\U0001f600`.
    pub has_byte_witness: bool,
    pub has_raw_non_ascii: bool,
    /// A witness such as `\alpha` or `\(`.
    pub is_tex: bool,
}

impl Habits {
    /// The habits of `string`, which has `escapes` and which `text` ends with.
    pub fn of(text: &str, string: &Text, escapes: &[Escape], is_python: bool) -> Self {
        let (bytes, content) = (text.as_bytes(), &text.as_bytes()[string.inside.clone()]);
        let mut habits = Self { has_line_break: string.has_raw_newline, ..Self::default() };
        for escape in escapes {
            let (at, rest) = (escape.at(), &bytes[escape.at() + 1..]);
            match escape.kind {
                Kind::Space => {
                    habits.has_line_break |= rest.starts_with(b"n");
                    habits.has_single_escape |=
                        escape.is_in_quotes && matches!(rest, [_, b'"', ..] | [_, b'\\', b'"', ..]);
                }
                Kind::Quote => habits.has_escaped_quote = true,
                Kind::Backslash => {
                    habits.doubled += 1;
                    habits.after_doubled |= follower(&rest[1..]);
                    habits.has_single_before_quote |=
                        string.delimiter == Delimiter::Double && rest.starts_with(b"\\\"");
                    habits.has_doubled_escape =
                        habits.has_doubled_escape || Place::of(content, at - string.inside.start).spares_an_escape();
                }
                Kind::Apostrophe => habits.apostrophes += usize::from(!is_python),
                Kind::Unicode => habits.has_code_escape = true,
                Kind::Invalid if !is_python || !escape::is_python(bytes, at) => {
                    habits.witnesses += 1;
                    habits.after_witness |= follower(rest);
                    habits.has_byte_witness |= escape::python(bytes, at).is_some();
                    habits.is_tex |= rest.get(..3).is_some_and(|name| name.iter().all(u8::is_ascii_lowercase))
                        || matches!(rest, [b'(' | b'[', next, ..] if next.is_ascii_alphanumeric() || b" \\".contains(next));
                }
                Kind::Invalid | Kind::Slash | Kind::Rare | Kind::HalfPair => {}
            }
        }
        habits.has_single_before_quote &= habits.has_escaped_quote;
        habits.has_raw_non_ascii = habits.has_code_escape && !content.is_ascii();
        habits
    }

    /// The habits of a call that has both strings.
    pub fn and(self, other: Self) -> Self {
        Self {
            witnesses: self.witnesses + other.witnesses,
            doubled: self.doubled + other.doubled,
            after_witness: self.after_witness | other.after_witness,
            after_doubled: self.after_doubled | other.after_doubled,
            apostrophes: self.apostrophes + other.apostrophes,
            has_doubled_escape: self.has_doubled_escape || other.has_doubled_escape,
            has_single_escape: self.has_single_escape || other.has_single_escape,
            has_single_before_quote: self.has_single_before_quote || other.has_single_before_quote,
            has_escaped_quote: self.has_escaped_quote || other.has_escaped_quote,
            has_line_break: self.has_line_break || other.has_line_break,
            has_code_escape: self.has_code_escape || other.has_code_escape,
            has_byte_witness: self.has_byte_witness || other.has_byte_witness,
            has_raw_non_ascii: self.has_raw_non_ascii || other.has_raw_non_ascii,
            is_tex: self.is_tex || other.is_tex,
        }
    }

    pub fn has_witness(&self) -> bool {
        self.witnesses > 0
    }

    /// Whether there is a witness, or a weaker sign of single backslashes.
    pub fn is_lax(&self) -> bool {
        self.has_witness() || self.apostrophes > 0 || self.has_single_before_quote
    }

    pub fn is_mostly_single(&self) -> bool {
        self.witnesses >= MANY_WITNESSES && self.witnesses > self.doubled
    }

    /// Whether the writer doubles backslashes, and has forgotten a few: each witness has a doubled twin, as in
    /// `\\x9f\x92\\x99`.
    pub fn has_only_slips(&self) -> bool {
        let has_twins = self.after_witness & !self.after_doubled == 0;
        self.has_witness()
            && has_twins
            && self.doubled >= self.witnesses * DOUBLED_PER_SLIP
            && !self.shows_single_escape()
    }

    /// Whether the writer doubles a backslash that would start an escape, so that its `\n` is a line break.
    pub fn doubles_before_escapes(&self) -> bool {
        (self.has_doubled_escape || self.has_only_slips()) && !self.shows_single_escape()
    }

    fn shows_single_escape(&self) -> bool {
        self.has_single_escape || self.has_single_before_quote || self.apostrophes > 0
    }
}

/// A bit for what `text`, after a backslash, starts with. All names share one, and so do all digits.
fn follower(text: &[u8]) -> u128 {
    1 << match text {
        [b'A'..=b'Z' | b'a'..=b'w', b'a'..=b'z', b'a'..=b'z', ..] => b'a',
        [b'0'..=b'9', ..] => b'0',
        [byte @ ..0x80, ..] => *byte,
        _ => 0,
    }
}
