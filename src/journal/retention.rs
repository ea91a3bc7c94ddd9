//! The caps on size and age.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, TransactionBehavior, params};

use super::{Journal, Measure, Result, TurnId, day_of};

pub(super) const PAGE_BYTES: u64 = 4096;
const LARGEST_LOG: u64 = 4 << 20;
const MINUTES_KEPT: Duration = Duration::from_hours(25);
/// What one step deletes, so that records never wait long behind it.
const RECORDS_A_STEP: i64 = 500;
const PAYLOADS_A_STEP: i64 = 4;

/// How much the journal keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// The size past which the oldest payloads go, then the oldest records, then the oldest counts.
    pub max_bytes: u64,
    /// The age at which records and counts go.
    pub max_age: Duration,
    /// The age at which captured payloads go.
    pub payload_age: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            max_bytes: 1 << 30,
            max_age: Duration::from_hours(90 * 24),
            payload_age: Duration::from_hours(7 * 24),
        }
    }
}

impl Retention {
    /// The part of the size that is set aside for the write-ahead log.
    fn log_bytes(&self) -> u64 {
        (self.max_bytes / 8).clamp(PAGE_BYTES, LARGEST_LOG)
    }
}

impl Journal {
    /// Keeps the write-ahead log within its share of the size.
    pub fn limit_log(&self, retention: &Retention) -> Result<()> {
        let bytes = retention.log_bytes() as i64;
        self.connection
            .pragma_update(None, "wal_autocheckpoint", bytes / PAGE_BYTES as i64)?;
        Ok(self
            .connection
            .pragma_update(None, "journal_size_limit", bytes)?)
    }

    /// Whether it has outgrown its size.
    pub fn is_too_large(&self, retention: &Retention) -> Result<bool> {
        is_too_large(&self.connection, retention)
    }

    /// Deletes a little of what is too old or too much at `now`, and returns whether there may be
    /// more.
    pub fn prune(&mut self, retention: &Retention, now: Timestamp) -> Result<bool> {
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let before = |age: Duration| now.checked_sub(age).unwrap_or(Timestamp::UNIX_EPOCH);
        let delete = |table: &str, before: Timestamp, limit: i64| {
            let sql = format!(
                "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE id < ? ORDER BY id LIMIT ?)"
            );
            let deleted =
                transaction.execute(&sql, params![TurnId::first_at(before).to_string(), limit]);
            deleted.map(|rows| rows > 0)
        };
        // The first step that deletes anything ends this call. What is too old goes first. Then,
        // while the file is too large, payloads go, then records, then counts.
        let has_more = delete(
            "payloads",
            before(retention.payload_age.min(retention.max_age)),
            PAYLOADS_A_STEP,
        )? || delete("records", before(retention.max_age), RECORDS_A_STEP)?
            || is_too_large(&transaction, retention)?
                && (delete("payloads", Timestamp::MAX, PAYLOADS_A_STEP)?
                    || !counts_outweigh_records(&transaction)?
                        && delete("records", Timestamp::MAX, RECORDS_A_STEP)?
                    || delete_oldest_counts(&transaction)?);
        if !has_more {
            // A period goes once all of it is too old.
            let expire = "DELETE FROM counts WHERE series IN (SELECT id FROM series WHERE measure GLOB ?) AND start < ?";
            transaction.execute(
                expire,
                params!["*", before(retention.max_age).as_second() - 3600],
            )?;
            transaction.execute(
                expire,
                params![
                    <&str>::from(Measure::RecentTurns),
                    before(MINUTES_KEPT).as_second()
                ],
            )?;
            transaction.execute("DELETE FROM spending WHERE day < ?", [day_of(now)])?;
            delete_unused(&transaction)?;
        }
        // Each row of the answer is one page given back to the file system.
        transaction.pragma(None, "incremental_vacuum", 2000, |_| Ok(()))?;
        transaction.commit()?;
        Ok(has_more)
    }
}

fn is_too_large(connection: &Connection, retention: &Retention) -> Result<bool> {
    let used = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count";
    let pages: u32 = connection
        .prepare_cached(used)?
        .query_row([], |row| row.get(0))?;
    Ok(u64::from(pages) * PAGE_BYTES + retention.log_bytes() > retention.max_bytes)
}

/// Whether so few records are left that it must be the counts which fill the file.
fn counts_outweigh_records(connection: &Connection) -> Result<bool> {
    let few = "SELECT (SELECT count(*) FROM (SELECT 1 FROM records LIMIT ?1 + 1)) <= ?1";
    Ok(connection.query_row(few, [RECORDS_A_STEP], |row| row.get(0))?)
}

/// Deletes the older half of the counts' time, but never the newest hour.
fn delete_oldest_counts(connection: &Connection) -> Result<bool> {
    let older = "DELETE FROM counts WHERE start < (SELECT (min(start) + max(start)) / 2 - 3600 FROM counts)";
    let deleted = connection.execute(older, [])?;
    delete_unused(connection)?;
    Ok(deleted > 0)
}

fn delete_unused(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "DELETE FROM shapes WHERE NOT EXISTS (SELECT 1 FROM records WHERE shape = shapes.id);
         DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM counts WHERE counts.series = series.id);
         DELETE FROM toolsets WHERE hash NOT IN (SELECT name FROM series WHERE measure = 'toolsets');",
    )?)
}
