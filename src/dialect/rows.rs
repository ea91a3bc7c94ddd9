//! Sets of call rows, and which of them own the marker at a position.

use std::cmp::Reverse;

use super::pattern::{Cursor, More};
use super::{CALLS, CallDialect, Family, Strength};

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
    pub const STRONG: Self = rows_where!(CallDialect {
        strength: Strength::Any,
        ..
    });
    /// The rows that can start in the middle of a line.
    pub const MID_LINE: Self = Self(
        Self::STRONG.0
            | rows_where!(CallDialect {
                closer_suffices: true,
                ..
            })
            .0,
    );
    /// The rows whose heads may follow a strong opener.
    pub const WRAPPABLE: Self = Self(
        Self::STRONG.0
            | rows_where!(CallDialect {
                family: Family::Parameters,
                ..
            })
            .0,
    );

    /// The rows of this set for which `keep` holds.
    pub fn filter(self, keep: impl Fn(&CallDialect) -> bool) -> Self {
        Self(
            self.iter()
                .filter(|(_, row)| keep(row))
                .map(|(index, _)| 1 << index)
                .sum(),
        )
    }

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

/// The rows that own a marker, and where the marker ends.
type Marker<'a> = (Rows, Cursor<'a>);

/// The closer of a head or of a wrapper at `cursor`, among those of `rows`.
pub(super) fn closer_of(cursor: Cursor<'_>, rows: Rows) -> Result<Option<Marker<'_>>, More> {
    Ok(
        match (
            longest(cursor, rows, |row| row.end)?,
            longest(cursor, rows, |row| row.close)?,
        ) {
            (Some((ends, after)), Some((closes, _))) => Some((ends.or(closes), after)),
            (end, close) => end.or(close),
        },
    )
}

/// The longest marker at `cursor` among those that `pick` takes from `rows`, and all the rows that
/// own it.
pub(super) fn longest<'a>(
    cursor: Cursor<'a>,
    rows: Rows,
    pick: impl Fn(&'static CallDialect) -> &'static [&'static str],
) -> Result<Option<Marker<'a>>, More> {
    // A prefix such as `call:` belongs to the marker, not to the name.
    let rank = |after: &Cursor<'_>| (after.at, Reverse(after.name.len()));
    let mut best: Option<Marker<'a>> = None;
    for (index, row) in rows.iter() {
        let Some(after) = cursor.after_any(pick(row))? else {
            continue;
        };
        match &mut best {
            Some((owners, end)) if rank(end) == rank(&after) => {
                *owners = owners.or(Rows::one(index))
            }
            Some((_, end)) if rank(end) > rank(&after) => {}
            _ => best = Some((Rows::one(index), after)),
        }
    }
    Ok(best)
}
