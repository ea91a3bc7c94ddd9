//! Finds the rows whose opener could start at a position, at a cost that does not grow with their number.

use std::sync::LazyLock;

use super::calls::Patterns;
use super::pattern::{first_bytes, is_name, prefixes};
use super::{CALLS, CallDialect, Family, Place, Strength};
use crate::turn::Tools;

pub(super) const DEPTH: usize = 4;

/// A set of call rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Rows(u128);

const _: () = assert!(CALLS.len() <= u128::BITS as usize, "widen `Rows`");

macro_rules! rows_where {
    ($row:pat) => {{
        let (mut bits, mut index) = (0, 0);
        while index < CALLS.len() {
            bits |= (matches!(CALLS[index], $row) as u128) << index;
            index += 1;
        }
        Rows(bits)
    }};
}

impl Rows {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u128::MAX >> (u128::BITS as usize - CALLS.len()));
    /// The rows whose markers are never ordinary text.
    pub const STRONG: Self = rows_where!(CallDialect { strength: Strength::Any, .. });
    /// The rows that can start in the middle of a line.
    pub const MID_LINE: Self = Self(Self::STRONG.0 | rows_where!(CallDialect { closer_suffices: true, .. }).0);
    /// The rows whose heads may follow a strong opener.
    pub const WRAPPABLE: Self = Self(Self::STRONG.0 | rows_where!(CallDialect { family: Family::Parameters, .. }).0);

    pub fn one(index: usize) -> Self {
        Self(1 << index)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Each row with its index, in the table's order.
    pub fn iter(mut self) -> impl Iterator<Item = (usize, &'static CallDialect)> {
        std::iter::from_fn(move || {
            let index = self.0.trailing_zeros() as usize;
            self.0 &= self.0.wrapping_sub(1);
            Some((index, CALLS.get(index)?))
        })
    }
}

/// For each of a marker's first bytes, the rows that allow each value there.
#[derive(Debug)]
pub(crate) struct Sieve {
    rows: [[Rows; 256]; DEPTH],
}

static CALL_OPENERS: LazyLock<Sieve> = LazyLock::new(|| Sieve::new(CALLS.iter().map(|row| [row.open, row.head])));

/// The bytes at which a call can start in the middle of a line. An opener that starts with a letter cannot.
pub(crate) static CALL_STOPS: LazyLock<[bool; 256]> = LazyLock::new(|| {
    let mut stops = [false; 256];
    let firsts = Rows::MID_LINE.iter().flat_map(|(_, row)| first_bytes(row.open).chain(first_bytes(row.head)));
    firsts.filter(|byte| !byte.is_ascii_alphabetic()).for_each(|byte| stops[usize::from(byte)] = true);
    stops
});

/// The rows that start with the name of a declared tool. To the sieve, any word could be one.
static NAME_FIRST: LazyLock<Rows> = LazyLock::new(|| {
    let is_name_first = |row: &CallDialect| row.open.iter().chain(row.head).all(|pattern| pattern.starts_with("$D"));
    Rows::ALL
        .iter()
        .filter(|(_, row)| is_name_first(row))
        .fold(Rows::NONE, |rows, (index, _)| rows.or(Rows::one(index)))
});

/// The rows whose opener could start `text` at `place`.
#[inline]
pub(super) fn candidates(text: &str, place: Place, tools: &Tools) -> Rows {
    let rows = CALL_OPENERS.sift(text).and(if place == Place::MidLine { Rows::MID_LINE } else { Rows::ALL });
    if rows.is_empty() || tools.may_start(text) { rows } else { rows.without(*NAME_FIRST) }
}

/// Whether a call could start `text` at `place`, as far as its first bytes show.
#[inline]
pub(crate) fn may_open(text: &str, place: Place, tools: &Tools) -> bool {
    !candidates(text, place, tools).is_empty()
}

impl Sieve {
    /// A sieve for the markers of up to 64 `rows`.
    pub fn new<const N: usize>(rows: impl IntoIterator<Item = [Patterns; N]>) -> Self {
        let mut sieve = Self { rows: [[Rows::NONE; 256]; DEPTH] };
        for (index, markers) in rows.into_iter().enumerate() {
            for prefix in markers.into_iter().flatten().flat_map(|pattern| prefixes(pattern.as_bytes(), DEPTH)) {
                sieve.admit(Rows::one(index), &prefix);
            }
        }
        sieve
    }

    fn admit(&mut self, row: Rows, prefix: &[u8]) {
        for (position, table) in self.rows.iter_mut().enumerate() {
            match prefix.get(position) {
                Some(&byte) => table[usize::from(byte)] = table[usize::from(byte)].or(row),
                // A pattern with no fixed start begins with a name.
                None => (0..=u8::MAX)
                    .zip(table)
                    .filter(|(byte, _)| position > 0 || is_name(char::from(*byte)))
                    .for_each(|(_, rows)| *rows = rows.or(row)),
            }
        }
    }

    #[inline]
    fn sift(&self, text: &str) -> Rows {
        let allowed = |at: usize| text.as_bytes().get(at).map_or(u128::MAX, |&byte| self.rows[at][usize::from(byte)].0);
        Rows((0..DEPTH).fold(u128::MAX, |rows, at| rows & allowed(at)))
    }

    /// Whether one of the markers could start `text`.
    #[inline]
    pub fn admits(&self, text: &str) -> bool {
        !self.sift(text).is_empty()
    }
}
