//! Counts of all turns over time. Reports read these and never the records, so their cost does not
//! grow with traffic.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::{Journal, OTHER, Result};
use crate::record::Effect;

/// What a series counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Measure {
    /// Turns, named by outcome.
    Turns,
    /// The same by the minute, for the last day.
    RecentTurns,
    /// Turns that call a tool, named `clean`, `repaired` or `refused` by what happened to those
    /// calls.
    ToolTurns,
    /// Uses of a rule.
    Repairs,
    /// Refusals, named by reason.
    Refusals,
    /// Notes.
    Notes,
    /// Loops, named by rule.
    Loops,
    /// Turns that declared a set of tools, named by its hash.
    Toolsets,
    /// Tokens read by all attempts.
    InputTokens,
    /// Tokens written by all attempts.
    OutputTokens,
    /// The part of the tokens read that came from a cache.
    CachedTokens,
    /// Further tokens, read or written, which no provider reported.
    EstimatedTokens,
    /// What providers said that they charged, in billionths.
    Cost,
    /// Attempts that came to nothing, named by how they ended.
    FailedAttempts,
    /// Tokens that the provider counted for failed attempts.
    FailedTokens,
    /// Bytes written by failed attempts for which it gave no count.
    FailedBytes,
    /// Attempts at which an upstream failed, named by cause.
    UpstreamFailures,
    /// Turns that corrigo helped, named by the kind of help. Their stage is their outcome.
    Helped,
    /// Milliseconds that attempts after a turn's first added.
    AddedTime,
    /// Tokens that those attempts read and wrote, counted or estimated.
    AddedTokens,
    /// Attempts whose answer showed the kind of server, named by that.
    Servers,
}

impl From<Effect> for Measure {
    fn from(effect: Effect) -> Self {
        match effect {
            Effect::Repair => Self::Repairs,
            Effect::Refusal => Self::Refusals,
            Effect::Loop => Self::Loops,
            Effect::Note => Self::Notes,
        }
    }
}

impl Measure {
    /// The start of the period that `second` is counted in.
    pub(super) fn period_of(self, second: i64) -> i64 {
        second - second.rem_euclid(if self == Self::RecentTurns { 60 } else { 3600 })
    }
}

/// What is counted, and for what. A field that does not apply is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    /// What is counted.
    pub measure: Measure,
    /// The model.
    pub model: String,
    /// The client.
    pub client: String,
    /// The stage of a rule, or the upstream of a failure.
    pub stage: String,
    /// What the measure says that it is named by.
    pub name: String,
    /// The tool.
    pub tool: String,
    /// The hash of its schema.
    pub schema: String,
    /// The tool's parameter.
    pub parameter: String,
}

impl Series {
    /// The series that takes this one's counts when there are too many: it has no name that a
    /// client chose.
    pub(super) fn folded(&self) -> Self {
        Self {
            model: OTHER.to_owned(),
            name: if self.measure == Measure::Toolsets {
                OTHER
            } else {
                &self.name
            }
            .to_owned(),
            tool: if self.tool.is_empty() { "" } else { OTHER }.to_owned(),
            schema: String::new(),
            parameter: String::new(),
            ..self.clone()
        }
    }

    /// The series of `measure` with these [`names`](Self::names).
    pub(super) fn new(measure: Measure, names: [String; 7]) -> Self {
        let [model, client, stage, name, tool, schema, parameter] = names;
        Self {
            measure,
            model,
            client,
            stage,
            name,
            tool,
            schema,
            parameter,
        }
    }

    /// All that tells two series of one measure apart.
    pub(super) fn names(&self) -> [&str; 7] {
        [
            &self.model,
            &self.client,
            &self.stage,
            &self.name,
            &self.tool,
            &self.schema,
            &self.parameter,
        ]
    }
}

/// A series and its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// What was counted.
    pub series: Series,
    /// The start of each period in Unix seconds, and its count; the oldest first.
    pub counts: Vec<(i64, u64)>,
}

impl History {
    /// The sum of its counts.
    pub fn total(&self) -> u64 {
        self.counts.iter().map(|(_, count)| count).sum()
    }
}

/// A declared tool, without its description or schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    /// The tool's name.
    pub tool: String,
    /// The size of its declaration.
    pub bytes: u64,
}

impl Journal {
    /// Each series of `measure` that has counts from the period of `since` on.
    pub fn histories(&self, measure: Measure, since: Option<Timestamp>) -> Result<Vec<History>> {
        let since = since.map_or(0, |since| measure.period_of(since.as_second()));
        let mut all_series = self.connection.prepare_cached(
            "SELECT id, model, stage, name, tool, schema, parameter FROM series WHERE measure = ?",
        )?;
        let client = if self.has_callers()? { "client" } else { "''" };
        let sql = format!(
            "SELECT {client}, start, count FROM counts WHERE series = ? AND start >= ? ORDER BY start"
        );
        let mut counts_of = self.connection.prepare_cached(&sql)?;
        let mut histories = Vec::new();
        let mut rows = all_series.query([<&str>::from(measure)])?;
        while let Some(row) = rows.next()? {
            let (id, model, stage, name, tool, schema, parameter): (i64, _, _, _, _, _, _) =
                row.try_into()?;
            let series = Series::new(
                measure,
                [model, String::new(), stage, name, tool, schema, parameter],
            );
            let mut by_client = BTreeMap::<String, Vec<_>>::new();
            for row in
                counts_of.query_map([id, since], |row| <(String, i64, i64)>::try_from(row))?
            {
                let (client, start, count) = row?;
                by_client
                    .entry(client)
                    .or_default()
                    .push((start, count as u64));
            }
            for (client, counts) in by_client {
                histories.push(History {
                    series: Series {
                        client,
                        ..series.clone()
                    },
                    counts,
                });
            }
        }
        Ok(histories)
    }

    /// The tools of each set that [`Measure::Toolsets`] names.
    pub fn toolsets(&self) -> Result<HashMap<String, Vec<Declared>>> {
        let mut statement = self
            .connection
            .prepare("SELECT hash, tools FROM toolsets")?;
        let rows = statement.query_and_then([], |row| {
            Ok((
                row.get(0)?,
                serde_json::from_str(&row.get::<_, String>(1)?)?,
            ))
        })?;
        rows.collect()
    }
}
