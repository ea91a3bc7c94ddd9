//! Adding records and counts.

use std::thread;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::pending::{Count, toolset_name};
use super::{Declared, Journal, Payload, PendingCounts, Record, Result, Series, clip};

/// Past these, new counts are kept without the names that clients chose, until old ones expire.
const MOST_SERIES: i64 = 20_000;
const MOST_TOOLSETS: i64 = 1000;
const MOST_TOOLS_IN_A_SET: usize = 1000;

impl Journal {
    /// Makes a write fail once it has waited about `max_wait` for another process's.
    pub fn give_up_after(&mut self, max_wait: Duration) -> Result<()> {
        // SQLite's own handler backs off to 100 ms, and so starves beside a busy writer.
        const PAUSE: Duration = Duration::from_micros(500);
        Ok(self.connection.busy_handler(Some(move |tries: i32| {
            thread::sleep(PAUSE);
            PAUSE * tries.unsigned_abs() < max_wait
        }))?)
    }

    /// Adds records and counts: all of them, or none.
    pub fn append<'a>(
        &mut self,
        records: impl IntoIterator<Item = (&'a Record, Option<&'a Payload>)>,
        pending: &PendingCounts,
    ) -> Result<()> {
        self.check_file()?;
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (record, payload) in records {
            let id = record.id.to_string();
            let (shape, json) = (
                shape_id(&transaction, record)?,
                serde_json::to_string(record)?,
            );
            let [client, session, request_id] = record.caller.columns().map(|(_, value)| value);
            let insert = "INSERT INTO records (id, shape, record, client, session, request_id) VALUES (?, ?, ?, ?, ?, ?)";
            transaction
                .prepare_cached(insert)?
                .execute(params![id, shape, json, client, session, request_id])?;
            if let Some(payload) = payload {
                transaction
                    .prepare_cached("INSERT INTO payloads (id, payload) VALUES (?, ?)")?
                    .execute(params![id, serde_json::to_string(payload)?])?;
            }
        }
        add_counts(&transaction, pending)?;
        add_toolsets(&transaction, pending)?;
        Ok(transaction.commit()?)
    }

    /// Empties the write-ahead log into the main file, so that a copy of that alone is whole.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(self
            .connection
            .pragma_update(None, "wal_checkpoint", "TRUNCATE")?)
    }
}

fn shape_id(connection: &Connection, record: &Record) -> Result<i64> {
    let mut tools = record.tools();
    let mut rules: Vec<&str> = record
        .rules()
        .into_iter()
        .flat_map(|(stage, name)| [stage.into(), name])
        .collect();
    tools.sort_unstable();
    rules.sort_unstable();
    rules.dedup();
    let (tools, rules, report) = (
        serde_json::to_string(&tools)?,
        serde_json::to_string(&rules)?,
        &record.report,
    );
    let shape = [
        report.api.into(),
        report.model.as_str(),
        report.outcome.into(),
        &tools,
        &rules,
    ];
    let find = "SELECT id FROM shapes WHERE (api, model, outcome, tools, rules) = (?, ?, ?, ?, ?)";
    if let Some(id) = connection
        .prepare_cached(find)?
        .query_row(shape, |row| row.get(0))
        .optional()?
    {
        return Ok(id);
    }
    let insert = "INSERT INTO shapes (api, model, outcome, tools, rules) VALUES (?, ?, ?, ?, ?)";
    Ok(connection.prepare_cached(insert)?.insert(shape)?)
}

fn add_counts(connection: &Connection, pending: &PendingCounts) -> Result<()> {
    let mut claim_row = row_quota(connection, "series", MOST_SERIES);
    let mut add = connection.prepare_cached(
        "INSERT INTO counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
    )?;
    for Count {
        series,
        period_start,
        count,
    } in pending.counts.values()
    {
        let id = match find_series(connection, series)? {
            Some(id) => id,
            None if claim_row()? => add_series(connection, series)?,
            None => {
                let folded = series.folded();
                find_series(connection, &folded)?
                    .map_or_else(|| add_series(connection, &folded), Ok)?
            }
        };
        add.execute(params![id, period_start, series.client, *count as i64])?;
    }
    for ((day, client), tokens) in &pending.spending {
        let add = "INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens";
        connection
            .prepare_cached(add)?
            .execute(params![day, &**client, *tokens as i64])?;
    }
    Ok(())
}

fn add_toolsets(connection: &Connection, pending: &PendingCounts) -> Result<()> {
    let mut claim_row = row_quota(connection, "toolsets", MOST_TOOLSETS);
    for (hash, tools) in &pending.toolsets {
        let hash = toolset_name(*hash);
        let is_known = connection
            .prepare_cached("SELECT 1 FROM toolsets WHERE hash = ?")?
            .exists([&hash])?;
        if !is_known && claim_row()? {
            let declared = tools.iter().map(|tool| Declared {
                tool: clip(&tool.name).to_owned(),
                bytes: tool.bytes as u64,
            });
            let declared =
                serde_json::to_string(&declared.take(MOST_TOOLS_IN_A_SET).collect::<Vec<_>>())?;
            connection
                .prepare_cached("INSERT INTO toolsets VALUES (?, ?)")?
                .execute([hash, declared])?;
        }
    }
    Ok(())
}

/// Returns a function that claims one of the `limit` rows of `table`, if one is free. SQLite reads
/// a table to count it, so that is done at most once.
fn row_quota(connection: &Connection, table: &str, limit: i64) -> impl FnMut() -> Result<bool> {
    let mut known = None;
    move || {
        let count = || {
            connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                row.get(0)
            })
        };
        let rows: i64 = known.map_or_else(count, Ok)?;
        known = Some(rows + 1);
        Ok(rows < limit)
    }
}

fn key_of(series: &Series) -> [&str; 7] {
    let [model, _client, stage, name, tool, schema, parameter] = series.names();
    [
        series.measure.into(),
        model,
        stage,
        name,
        tool,
        schema,
        parameter,
    ]
}

fn find_series(connection: &Connection, series: &Series) -> Result<Option<i64>> {
    let find = "SELECT id FROM series WHERE (measure, model, stage, name, tool, schema, parameter) = (?, ?, ?, ?, ?, ?, ?)";
    Ok(connection
        .prepare_cached(find)?
        .query_row(key_of(series), |row| row.get(0))
        .optional()?)
}

fn add_series(connection: &Connection, series: &Series) -> Result<i64> {
    Ok(connection
        .prepare_cached("INSERT INTO series VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?
        .insert(key_of(series))?)
}
