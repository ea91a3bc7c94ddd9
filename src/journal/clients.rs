//! Who used how many tokens.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{History, Journal, Measure, Result};
use crate::basics::Cost;

const DAY: i64 = 24 * 3600;

/// The start of the UTC day of `time`, in Unix seconds.
pub fn day_of(time: Timestamp) -> i64 {
    time.as_second() - time.as_second().rem_euclid(DAY)
}

/// The turns of one client, and the tokens of all their attempts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClientUsage {
    /// The client's name, or `None` for the turns that had no client.
    pub client: Option<String>,
    /// Turns.
    pub turns: u64,
    /// Input, output and estimated tokens together, as a budget counts them.
    pub tokens: u64,
    /// Tokens read, as providers counted them.
    pub input_tokens: u64,
    /// The part of those that came from a cache.
    pub cached_tokens: u64,
    /// Tokens written, as providers counted them.
    pub output_tokens: u64,
    /// Further tokens, which no provider reported.
    pub estimated_tokens: u64,
    /// The sum of the costs that providers gave, if any gave one.
    pub cost: Option<Cost>,
}

impl ClientUsage {
    /// A row for each client in the counts that `read` gives, the heaviest user first.
    pub fn of_all(read: impl Fn(Measure) -> Result<Vec<History>>) -> Result<Vec<Self>> {
        type Field = fn(&mut ClientUsage) -> &mut u64;
        let fields: [(Measure, Field); 6] = [
            (Measure::Turns, |row| &mut row.turns),
            (Measure::InputTokens, |row| &mut row.input_tokens),
            (Measure::CachedTokens, |row| &mut row.cached_tokens),
            (Measure::OutputTokens, |row| &mut row.output_tokens),
            (Measure::EstimatedTokens, |row| &mut row.estimated_tokens),
            (Measure::Cost, |row| {
                &mut row.cost.get_or_insert_default().billionths
            }),
        ];
        let mut rows = BTreeMap::<String, Self>::new();
        for (measure, field) in fields {
            for history in read(measure)? {
                let total = history.total();
                *field(rows.entry(history.series.client).or_default()) += total;
            }
        }
        let rows = rows.into_iter().map(|(name, row)| Self {
            client: Some(name).filter(|name| !name.is_empty()),
            tokens: row.input_tokens + row.output_tokens + row.estimated_tokens,
            ..row
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.tokens, row.turns)));
        Ok(rows)
    }
}

impl Journal {
    /// The tokens that each client has used on the UTC day of `now`.
    pub fn spending(&self, now: Timestamp) -> Result<Vec<(String, u64)>> {
        let mut statement = self
            .connection
            .prepare("SELECT client, tokens FROM spending WHERE day = ?")?;
        let rows = statement.query_map([day_of(now)], |row| {
            Ok((row.get(0)?, row.get::<_, i64>(1)? as u64))
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}
