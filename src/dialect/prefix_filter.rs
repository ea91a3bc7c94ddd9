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
    /// The rows with a marker that starts with a name and no fixed byte, as `get_weather(` does.
    name_first: Rows,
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

/// The rows whose opener could start `text` at `place`.
pub(super) fn candidates(text: &str, place: Place, tools: &Tools) -> Rows {
    let rows = CALL_OPENERS.matching(text, tools.may_start(text));
    match place {
        Place::MidLine => rows.and(Rows::MID_LINE),
        _ => rows,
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
            name_first: Rows::NONE,
        };
        for (index, markers) in rows.into_iter().enumerate() {
            for prefix in markers
                .into_iter()
                .flatten()
                .flat_map(|pattern| prefixes(pattern.as_bytes(), DEPTH))
            {
                if prefix.is_empty() {
                    filter.name_first = filter.name_first.or(Rows::one(index));
                    continue;
                }
                for (position, table) in filter.rows.iter_mut().enumerate() {
                    // Any byte may follow the end of a prefix.
                    (0..=u8::MAX)
                        .zip(table)
                        .filter(|(byte, _)| prefix.get(position).is_none_or(|fixed| fixed == byte))
                        .for_each(|(_, rows)| *rows = rows.or(Rows::one(index)));
                }
            }
        }
        filter
    }

    fn matching(&self, text: &str, may_be_name: bool) -> Rows {
        let rows = text
            .bytes()
            .zip(&self.rows)
            .fold(Rows::ALL, |rows, (byte, table)| {
                rows.and(table[usize::from(byte)])
            });
        if may_be_name {
            rows.or(self.name_first)
        } else {
            rows
        }
    }

    /// Whether one of the markers could start `text`.
    pub fn admits(&self, text: &str) -> bool {
        !self.matching(text, text.starts_with(is_name)).is_empty()
    }
}
