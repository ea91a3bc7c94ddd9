//! Where every turn is accounted for: its id, the journal, the metrics and the exports.
//!
//! A clean turn only adds to counters. Any other becomes a record, which goes through a bounded
//! queue to each sink's thread. A record that a sink does not take goes to the log.

mod active;
mod changes;
mod estimate;
mod genai;
mod lines;
mod queue;
mod queued;
mod recent;
mod spans;
mod spending;
mod summary;
mod turn;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use active::{ActiveTurn, Cancelled};
pub use changes::{Change, Mark, Piece};
use jiff::Timestamp;
pub use recent::RecentTurn;
pub use summary::Summary;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
pub use turn::TurnAudit;

use self::lines::Lines;
use self::queue::Queue;
use self::queued::PendingWrite;
use self::recent::Recent;
use self::spans::Spans;
use self::spending::Spending;
use self::writer::{Job, Writer};
use crate::config::{Budget, Config, NamedClient};
use crate::journal::{self, Journal, Location, Payload, PendingCounts, Retention, TurnId};
use crate::metrics::Metrics;
use crate::record::Report;
use crate::upstream::Network;

/// The size of the journal in memory that the inspector reads when there is no file.
const MEMORY_JOURNAL_BYTES: u64 = 8 << 20;
const QUEUED_PAYLOAD_BYTES: usize = 256 << 20;
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// The records, counts and metrics of one process.
pub struct Audit {
    active: Mutex<BTreeMap<TurnId, Arc<ActiveTurn>>>,
    /// Shared with the journal's thread, which takes the counts several times a second.
    counts: Arc<Mutex<PendingCounts>>,
    spending: Mutex<Spending>,
    metrics: Metrics,
    recent: Mutex<Recent>,
    location: Location,
    writer: Queue<Job>,
    payload_room: Arc<Semaphore>,
    lines: Option<Queue<PendingWrite>>,
    spans: Option<Spans>,
}

impl Audit {
    /// Opens the journal and the exports.
    pub fn open(config: &Config, network: &Arc<Network>) -> anyhow::Result<Arc<Self>> {
        let (journal, max_bytes) = match &config.journal {
            Some(path) => (Journal::create(path)?, config.journal_max_size),
            None => (Journal::in_memory()?, MEMORY_JOURNAL_BYTES),
        };
        let retention = Retention {
            max_bytes,
            max_age: config.journal_max_age,
            payload_age: config.payload_max_age,
        };
        let (counts, location) = (Arc::default(), journal.location().clone());
        let metrics = Metrics::new()?;
        let (mut spending, now) = (Spending::default(), Timestamp::now());
        // A damaged journal must not stop a start: the first write that meets the damage replaces
        // it.
        let saved = journal
            .spending(now)
            .inspect_err(|error| tracing::warn!(%error, "today's budgets start anew"));
        for (client, tokens) in saved.unwrap_or_default() {
            spending.add(&client.into(), tokens, now);
        }
        let audit = Self {
            spending: Mutex::new(spending),
            lines: config.records.clone().map(Lines::start).transpose()?,
            spans: Spans::start(config, network, &metrics.spans_dropped)?,
            writer: Queue::spawn(
                "journal",
                Writer::new(journal, retention, Arc::clone(&counts))?,
            )?,
            payload_room: Arc::new(Semaphore::new(QUEUED_PAYLOAD_BYTES)),
            recent: Mutex::default(),
            active: Mutex::default(),
            counts,
            metrics,
            location,
        };
        audit.configure(config);
        Ok(Arc::new(audit))
    }

    /// Takes note of the upstreams and clients of `config`, at the start and after a reload.
    pub fn configure(&self, config: &Config) {
        lock(&self.spending).set_budgets(&config.clients);
        let upstreams = config.upstreams.iter().map(|upstream| &*upstream.name);
        self.metrics.start_at_zero(upstreams);
        self.metrics.start_policy_at_zero(config);
        for client in config.clients.iter() {
            self.metrics.start_client_at_zero(&client.name);
        }
        self.spans.iter().for_each(|spans| spans.locate(config));
    }

    /// The metrics of this process.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Whether `client` has used all of `budget`. Turns that are under way have not been counted.
    pub fn has_spent(&self, client: &str, budget: Budget) -> bool {
        lock(&self.spending).share(client, budget, Timestamp::now()) >= 1.0
    }

    /// Adds the tokens of a finished turn to what `client` has used today.
    fn charge(&self, client: &NamedClient, report: &Report) {
        let tokens = report
            .attempts
            .iter()
            .fold(0, |sum, attempt| attempt.tokens().saturating_add(sum));
        let now = Timestamp::now();
        lock(&self.counts).spend(now, &client.name, tokens);
        let mut spending = lock(&self.spending);
        spending.add(&client.name, tokens, now);
        let is_spent = |budget| spending.share(&client.name, budget, now) >= 1.0;
        if client.budget.is_some_and(is_spent) {
            tracing::warn!(client = &*client.name, "a client has spent its budget");
        }
    }

    /// The totals of this process.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.metrics)
    }

    /// Writes out all that is queued. The call blocks for two seconds at most.
    pub fn close(&self) {
        let deadline = Instant::now() + CLOSING_TIME;
        self.writer.flush(deadline);
        self.lines.iter().for_each(|lines| lines.flush(deadline));
        self.spans.iter().for_each(|spans| spans.flush(deadline));
    }

    /// The text that Prometheus scrapes.
    pub fn scrape(&self) -> prometheus::Result<String> {
        self.metrics
            .streams_active
            .set(lock(&self.active).len() as i64);
        self.metrics.journal_size.set(self.location.size() as i64);
        let spending = lock(&self.spending);
        self.metrics.set_budgets(spending.shares(Timestamp::now()));
        drop(spending);
        self.metrics.render()
    }

    /// The turns under way, the oldest first.
    pub fn active_turns(&self) -> Vec<Arc<ActiveTurn>> {
        lock(&self.active).values().cloned().collect()
    }

    /// The turn `id`, if it is under way.
    pub fn active_turn(&self, id: TurnId) -> Option<Arc<ActiveTurn>> {
        lock(&self.active).get(&id).cloned()
    }

    /// A recent notable turn with its words, if it is still in memory.
    pub fn kept(&self, id: TurnId) -> Option<Arc<RecentTurn>> {
        lock(&self.recent).get(id)
    }

    /// A new connection for reading the journal. Without a file, it has this process's latest
    /// records.
    pub fn journal(&self) -> Result<Journal, journal::Error> {
        self.location.read()
    }

    fn reserve(&self, payload: Payload) -> Option<(Payload, OwnedSemaphorePermit)> {
        let bytes = u32::try_from(payload.bytes()).unwrap_or(u32::MAX);
        let room = Arc::clone(&self.payload_room).try_acquire_many_owned(bytes);
        room.inspect_err(|_| {
            tracing::warn!("the journal is behind, so a turn is recorded without its capture")
        })
        .map(|room| (payload, room))
        .ok()
    }
}

/// A panic in one turn must not stop the audit of the others, so a poisoned lock is taken anyway.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
