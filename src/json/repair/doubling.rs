//! Weighs whether the writer of a call doubles its backslashes.
//!
//! # The problem
//!
//! A call has a lone backslash, and elsewhere a `\\`:
//!
//! ```text
//! {"content": "a = b'\\x9f\x92'\nb = 1\n"}
//! ```
//!
//! If the writer doubles backslashes and slipped once, `\\` is one backslash. If it doubles none,
//! `\\` is two, and each `\n` may be a backslash and a letter. No single escape decides that.
//!
//! # The decision
//!
//! Each run of backslashes gives [`Clue`]s, by what follows it and by the kind of literal that it
//! stands in. Source code seldom has `\\x9f` beside `\x92`, so that speaks for a slip. It often has
//! `"\\."`, which speaks against one. Each kind of clue counts once, and the writer is taken to
//! double if their weights add up to [`ENOUGH`].
//!
//! The weights are log odds in tenths, fitted to generated damage of both kinds
//! (`benches/accuracy/README.md`).
//!
//! # The known cost
//!
//! Some text is the same from both writers, such as `/\d[\\/]/`. Such text is refused, although
//! most of it comes from a slip.

use strum::VariantArray;

use super::escape::{Escape, Kind};
use super::surroundings::{Quoting, Surroundings};

/// The sum of weights from which a writer is taken to double its backslashes.
const ENOUGH: i32 = 13;

/// Something in a call that speaks for or against a writer that doubles. Examples are as the writer
/// wrote them.
#[derive(Clone, Copy, VariantArray)]
enum Clue {
    /// The one lone backslash has a doubled twin in the same kind of literal: `'\\x9f\x92'`.
    Twin,
    /// The twin even has the same character after it.
    ExactTwin,
    /// The call has four `\\` or more.
    SeveralPairs,
    /// The call has eight `\\` or more.
    ManyPairs,
    /// `\\\\`, which text seldom has of its own.
    TwoPairs,
    /// `"C:\\\Users"`: three backslashes where a plain literal needs two.
    ThreeInLiteral,
    /// `'\x9f\\\x92'`: three backslashes, and one before the same character.
    ThreeAmongSingles,
    /// `'\\\\'` or `'it\\'s'`: a plain literal with one backslash, or with an apostrophe.
    UsualLiteral,
    /// `'\\n'` or `'\\u00e9'`: such a pair starts a plain literal.
    PairStartsLiteral,
    /// `\\n` or `\\t`.
    PairBeforeSpace,
    /// `\\b`, `\\frac` or `it\\'s`.
    PairBeforeEscape,
    /// `r"\\s"`: a pair before a letter in a raw literal, where the text has no need to double.
    PairInRawLiteral,
    /// `/// \\brief`: a pair before a word, outside any literal.
    PairBeforeCommand,
    /// `a \\\n`: a line that a backslash continues.
    PairEndsLine,
    /// `\"a \\\" b\"`: a quote that the content escapes.
    PairBeforeQuote,
    /// `r"\\("`: a pattern escapes a mark.
    PairBeforeMarkInRaw,
    /// `[/\\\]`: three backslashes where a pattern needs two.
    ThreeBeforeMark,
    /// `\\d`, which would start no escape if it were single, outside any literal.
    NeedlessPairOutside,
    /// The same in a plain literal, where source code doubles backslashes itself.
    NeedlessPairInLiteral,
    /// The same anywhere, beside several lone backslashes, which are then no slip.
    NeedlessPairAmongLone,
    /// A lone backslash stands in the same kind of literal as such a pair, and there are others.
    MixedLiteral,
    /// `\\.` or `[^\\]`: a pattern may match a backslash there.
    PairBeforeMark,
    /// `'\\'`, `/\\/g` or `[\\/]`, where a single backslash would make no sense.
    EscapedBackslash,
    /// ` \\n  b`: a single backslash that continues a line.
    ContinuedLine,
    /// `\b`, `\f`, `\/`, `\'` or `\u00e9`, which few writers of JSON use.
    UnusualEscape,
    /// `printf(\"a\n\")`.
    SpaceEndsLiteral,
    /// `/\r?\n/`.
    SpaceInRawLiteral,
    /// `say('one\n two')`.
    SpaceInLiteral,
}

impl Clue {
    fn weight(self) -> i32 {
        match self {
            Self::Twin => 8,
            Self::ExactTwin => 17,
            Self::SeveralPairs => 9,
            Self::ManyPairs => 12,
            Self::TwoPairs => 5,
            Self::ThreeInLiteral => 29,
            Self::ThreeAmongSingles => -25,
            Self::UsualLiteral => 8,
            Self::PairStartsLiteral => 13,
            Self::PairBeforeSpace => 8,
            Self::PairBeforeEscape => 12,
            Self::PairInRawLiteral => 22,
            Self::PairBeforeCommand => 15,
            Self::PairEndsLine => 10,
            Self::PairBeforeQuote => -9,
            Self::PairBeforeMarkInRaw => -6,
            Self::ThreeBeforeMark => 10,
            Self::NeedlessPairOutside => 7,
            Self::NeedlessPairInLiteral => -8,
            Self::NeedlessPairAmongLone => -19,
            Self::MixedLiteral => -15,
            Self::PairBeforeMark => -11,
            Self::EscapedBackslash => -22,
            Self::ContinuedLine => -26,
            Self::UnusualEscape => -35,
            Self::SpaceEndsLiteral => -31,
            Self::SpaceInRawLiteral => -21,
            Self::SpaceInLiteral => -7,
        }
    }
}

/// The clues of the strings of a call so far.
#[derive(Default)]
pub(super) struct Clues {
    /// A bit for each [`Clue`].
    found: u32,
    lone: usize,
    pairs: usize,
    /// For each [`Quoting`], the characters after a lone backslash, as a set of ASCII codes.
    after_lone: [u128; 3],
    /// The characters after three backslashes in a plain literal.
    after_three: u128,
    /// For each [`Quoting`], the characters after the pairs that would start no escape if they were
    /// single.
    after_needless_pair: [u128; 3],
}

impl Clues {
    /// Adds the clues of a string whose content starts at `start` and ends with `text`.
    pub fn add(&mut self, text: &[u8], start: usize, escapes: &[Escape]) {
        for run in
            escapes.chunk_by(|one, next| one.kind == Kind::Backslash && one.at() + 2 == next.at())
        {
            let (first, last) = (run[0], run[run.len() - 1]);
            let pairs = run.len() - usize::from(last.kind != Kind::Backslash);
            let around = Surroundings::of(&text[start..], first.at() - start);
            let (quoting, closer) = around.quoting();
            let next = text
                .get(last.at() + 1 + usize::from(last.kind == Kind::Backslash))
                .map_or(0, |next| *next.min(&127));
            self.pairs += pairs;
            self.note(Clue::TwoPairs, pairs > 1);
            self.note(
                Clue::UsualLiteral,
                pairs > 0 && quoting == Quoting::Plain && around.is_in_usual_literal(),
            );
            match (pairs, last.kind) {
                (_, Kind::Invalid) => {
                    self.lone += 1;
                    self.after_lone[quoting as usize] |= u128::from(pairs == 0) << next;
                    self.note(
                        Clue::ThreeBeforeMark,
                        pairs == 1 && next.is_ascii_punctuation(),
                    );
                    self.after_three |= u128::from(pairs == 1 && quoting == Quoting::Plain) << next;
                    self.note(
                        Clue::ThreeInLiteral,
                        pairs == 1 && quoting == Quoting::Plain,
                    );
                }
                (0, Kind::Space)
                    if closer.is_some_and(|closer| around.is_closed_on_line(closer)) =>
                {
                    self.note(
                        if quoting == Quoting::Raw {
                            Clue::SpaceInRawLiteral
                        } else {
                            Clue::SpaceInLiteral
                        },
                        true,
                    );
                    self.note(
                        Clue::SpaceEndsLiteral,
                        matches!(around.after, [b'\'', ..] | [b'\\', b'"', ..]),
                    );
                }
                (1, Kind::Space) => {
                    self.note(Clue::PairEndsLine, quoting != Quoting::Raw && next == b'n')
                }
                (1, Kind::Quote) => self.note(Clue::PairBeforeQuote, quoting == Quoting::Plain),
                (1, Kind::Backslash) => self.add_pair(around, quoting, next),
                (_, Kind::Rare | Kind::Slash | Kind::Apostrophe | Kind::Unicode) => {
                    self.note(Clue::UnusualEscape, true)
                }
                _ => {}
            }
        }
    }

    /// Adds the clues of exactly two backslashes before the character `next`.
    fn add_pair(&mut self, around: Surroundings<'_>, quoting: Quoting, next: u8) {
        let is_escaped_backslash =
            around.may_be_escaped_backslash() && (next != b'`' || around.follows_quote());
        self.note(Clue::EscapedBackslash, is_escaped_backslash);
        let is_before_word = around
            .after
            .get(..3)
            .is_some_and(|word| word.iter().all(u8::is_ascii_lowercase));
        self.note(
            Clue::PairBeforeCommand,
            is_before_word && quoting == Quoting::Outside && around.starts_word(),
        );
        self.note(
            Clue::PairInRawLiteral,
            quoting == Quoting::Raw && next.is_ascii_alphabetic() && !is_escaped_backslash,
        );
        self.note(
            Clue::PairStartsLiteral,
            quoting == Quoting::Plain && b"nrtu".contains(&next) && around.follows_quote(),
        );
        match next {
            b'n' if around.may_continue_line()
                && (quoting == Quoting::Outside || around.follows_opener_of_lines()) =>
            {
                self.note(Clue::ContinuedLine, true)
            }
            b'n' | b'r' | b't' => self.note(Clue::PairBeforeSpace, true),
            // `'\\begin'` is how a plain literal has TeX.
            b'b' | b'f' | b'u' if is_before_word && quoting == Quoting::Plain => {
                self.after_needless_pair[quoting as usize] |= 1 << next
            }
            b'u' => {}
            b'b' | b'f' | b'\'' | b'/' => self.note(Clue::PairBeforeEscape, !is_escaped_backslash),
            _ => {
                self.after_needless_pair[quoting as usize] |= 1 << next;
                let clue = if quoting == Quoting::Raw {
                    Clue::PairBeforeMarkInRaw
                } else {
                    Clue::PairBeforeMark
                };
                self.note(clue, next.is_ascii_punctuation() && next != b'`');
            }
        }
    }

    /// Whether the clues show a writer that doubles its backslashes, but for its lone ones.
    pub fn show_doubling(mut self) -> bool {
        let needless = self.after_needless_pair;
        for (lone, needless) in self.after_lone.into_iter().zip(needless) {
            let is_mixed = lone != 0 && needless != 0;
            self.note(
                if self.lone == 1 {
                    Clue::Twin
                } else {
                    Clue::MixedLiteral
                },
                is_mixed,
            );
            self.note(Clue::ExactTwin, self.lone == 1 && lone & needless != 0);
        }
        self.note(
            Clue::ThreeAmongSingles,
            self.after_three & self.after_lone[Quoting::Plain as usize] != 0,
        );
        self.note(Clue::SeveralPairs, self.pairs >= 4);
        self.note(Clue::ManyPairs, self.pairs >= 8);
        self.note(
            Clue::NeedlessPairOutside,
            needless[Quoting::Outside as usize] != 0,
        );
        self.note(
            Clue::NeedlessPairInLiteral,
            needless[Quoting::Plain as usize] != 0,
        );
        self.note(
            Clue::NeedlessPairAmongLone,
            self.lone > 1 && needless != [0; 3],
        );
        let found = Clue::VARIANTS
            .iter()
            .filter(|&&clue| self.found >> clue as u32 & 1 == 1);
        found.map(|clue| clue.weight()).sum::<i32>() >= ENOUGH
    }

    fn note(&mut self, clue: Clue, is_found: bool) {
        self.found |= u32::from(is_found) << clue as u32;
    }
}
