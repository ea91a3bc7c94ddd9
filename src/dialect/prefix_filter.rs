//! Finds the rows whose opener could start at a position, at a cost that does not grow with their
//! number.

use std::sync::LazyLock;

use super::calls::Patterns;
use super::pattern::{first_bytes, is_name, prefixes};
use super::rows::Rows;
use super::{CALLS, Place};
use crate::turn::Tools;

/// How many of a marker's first bytes are looked at.
pub(super) const DEPTH: usize = 4;

/// For each of a marker's first bytes, the rows that allow each value there.
#[derive(Debug)]
pub(crate) struct PrefixFilter {
    rows: [[Rows; 256]; DEPTH],
}

static CALL_OPENERS: LazyLock<PrefixFilter> =
    LazyLock::new(|| PrefixFilter::new(CALLS.iter().map(|row| [row.open, row.head])));

/// The bytes at which a call can start in the middle of a line. An opener that starts with a letter
/// cannot.
pub(crate) static CALL_START_BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let openers = Rows::MID_LINE
        .iter()
        .flat_map(|(_, row)| row.open.iter().chain(row.head));
    openers
        .flat_map(|pattern| first_bytes(pattern))
        .filter(|byte| !byte.is_ascii_alphabetic())
        .collect()
});

/// The rows that start with the name of a declared tool. To the filter, any word could be one.
static NAME_FIRST: LazyLock<Rows> = LazyLock::new(|| {
    Rows::ALL.filter(|row| {
        row.open
            .iter()
            .chain(row.head)
            .all(|pattern| pattern.trim_start_matches("$?").starts_with("$D"))
    })
});

/// The rows whose opener could start `text` at `place`.
pub(super) fn candidates(text: &str, place: Place, tools: &Tools) -> Rows {
    let rows = CALL_OPENERS.matching(text).and(if place == Place::MidLine {
        Rows::MID_LINE
    } else {
        Rows::ALL
    });
    if rows.is_empty() || tools.may_start(text) {
        rows
    } else {
        rows.without(*NAME_FIRST)
    }
}

/// Whether a call could start `text` at `place`, as far as its first bytes show.
pub(crate) fn may_open(text: &str, place: Place, tools: &Tools) -> bool {
    !candidates(text, place, tools).is_empty()
}

impl PrefixFilter {
    /// A filter for the markers of `rows`, which may be as many as there are call rows.
    pub fn new<const N: usize>(rows: impl IntoIterator<Item = [Patterns; N]>) -> Self {
        let mut filter = Self {
            rows: [[Rows::NONE; 256]; DEPTH],
        };
        for (index, markers) in rows.into_iter().enumerate() {
            for prefix in markers
                .into_iter()
                .flatten()
                .flat_map(|pattern| prefixes(pattern.as_bytes(), DEPTH))
            {
                for (position, table) in filter.rows.iter_mut().enumerate() {
                    // A pattern with no fixed start begins with a name, and any byte may follow the
                    // end of a prefix.
                    let fits = |byte| {
                        prefix
                            .get(position)
                            .map_or(position > 0 || is_name(char::from(byte)), |&fixed| {
                                fixed == byte
                            })
                    };
                    (0..=u8::MAX)
                        .zip(table)
                        .filter(|(byte, _)| fits(*byte))
                        .for_each(|(_, rows)| *rows = rows.or(Rows::one(index)));
                }
            }
        }
        filter
    }

    fn matching(&self, text: &str) -> Rows {
        text.bytes()
            .zip(&self.rows)
            .fold(Rows::ALL, |rows, (byte, table)| {
                rows.and(table[usize::from(byte)])
            })
    }

    /// Whether one of the markers could start `text`.
    pub fn admits(&self, text: &str) -> bool {
        !self.matching(text).is_empty()
    }
}
