//! The thread that writes the journal: all records that are waiting go into one transaction.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;

use super::lock;
use super::queue::{Health, Sink};
use super::queued::PendingWrite;
use crate::journal::{self, Journal, Payload, PendingCounts, Retention};

/// How often counts are written, and so how much of them `kill -9` can lose.
const COUNT_INTERVAL: Duration = Duration::from_millis(200);
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);
/// Shorter than a turn's wait for its record, so that a locked journal fails here first.
const LOCK_TIMEOUT: Duration = Duration::from_millis(150);

pub struct Job {
    pub write: PendingWrite,
    /// With its share of the memory that queued payloads may take.
    pub payload: Option<(Payload, OwnedSemaphorePermit)>,
}

pub struct Writer {
    journal: Journal,
    retention: Retention,
    counts: Arc<Mutex<PendingCounts>>,
    /// Counts are kept until a write succeeds.
    unwritten: PendingCounts,
    next_count: Instant,
    next_prune: Instant,
    health: Health,
}

impl Writer {
    pub fn new(
        journal: Journal,
        retention: Retention,
        counts: Arc<Mutex<PendingCounts>>,
    ) -> Result<Self, journal::Error> {
        let journal = prepared(journal, &retention)?;
        let now = Instant::now();
        Ok(Self {
            journal,
            retention,
            counts,
            unwritten: PendingCounts::default(),
            next_count: now,
            next_prune: now,
            health: Health::of("the journal"),
        })
    }

    fn write(&mut self, batch: Vec<Job>) {
        let appended = self.append(&batch);
        if self.health.note(appended) {
            self.unwritten = PendingCounts::default();
            batch.into_iter().for_each(|job| job.write.done());
        }
    }

    /// Begins a new journal if this one is gone or damaged.
    fn append(&mut self, batch: &[Job]) -> Result<(), journal::Error> {
        let records = || {
            batch.iter().map(|job| {
                (
                    job.write.record(),
                    job.payload.as_ref().map(|(payload, _)| payload),
                )
            })
        };
        match self.journal.append(records(), &self.unwritten) {
            Err(error) if error.needs_new_file() => {
                self.journal = prepared(self.journal.successor()?, &self.retention)?;
                tracing::warn!(%error, "records now go to a new journal");
                self.journal.append(records(), &self.unwritten)
            }
            appended => appended,
        }
    }

    /// Returns whether there is more to delete.
    fn prune(&mut self, now: Instant) -> bool {
        let has_more = self
            .journal
            .prune(&self.retention, Timestamp::now())
            .unwrap_or_else(|error| {
                tracing::debug!(%error, "cannot delete old records");
                false
            });
        let shortest_age = self.retention.payload_age.min(self.retention.max_age);
        let interval = (shortest_age / 10).clamp(COUNT_INTERVAL, PRUNE_INTERVAL);
        self.next_prune = if has_more { now } else { now + interval };
        has_more
    }
}

fn prepared(mut journal: Journal, retention: &Retention) -> Result<Journal, journal::Error> {
    journal.limit_log(retention)?;
    journal.give_up_after(LOCK_TIMEOUT)?;
    Ok(journal)
}

impl Sink for Writer {
    type Item = Job;

    fn take(&mut self, batch: Vec<Job>, flush: bool) -> Duration {
        let now = Instant::now();
        let is_due = flush || now >= self.next_count;
        if is_due {
            let counts = std::mem::take(&mut *lock(&self.counts));
            self.unwritten.absorb(counts);
            self.next_count = now + COUNT_INTERVAL;
        }
        let has_grown = is_due && !self.unwritten.is_empty();
        if has_grown || !batch.is_empty() {
            self.write(batch);
        }
        if flush && let Err(error) = self.journal.checkpoint() {
            tracing::debug!(%error, "the latest records stay in the write-ahead log");
        }
        let must_prune = now >= self.next_prune
            || has_grown && self.journal.is_too_large(&self.retention).unwrap_or(false);
        if must_prune && self.prune(now) {
            // Other processes get their turn at the lock.
            return Duration::from_millis(2);
        }
        self.next_count.saturating_duration_since(Instant::now())
    }
}
