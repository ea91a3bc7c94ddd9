//! A record on its way to the sinks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prometheus::IntCounter;
use tokio::sync::oneshot;

use crate::journal::Record;
use crate::printable::safe_json;

/// A record, shared by the sinks and the turn that waits for them.
#[derive(Debug)]
pub struct Entry {
    record: Record,
    is_diverted: AtomicBool,
    dropped: IntCounter,
}

impl Entry {
    pub fn new(record: Record, dropped: IntCounter) -> Arc<Self> {
        Arc::new(Self { record, is_diverted: AtomicBool::new(false), dropped })
    }

    /// Writes the record to the log and counts it, once, however many sinks fail.
    pub fn divert(&self) {
        if !self.is_diverted.swap(true, Ordering::Relaxed) {
            self.dropped.inc();
            let record = serde_json::to_string(&self.record).unwrap_or_default();
            tracing::error!(record = %safe_json(&record), "a record could not be stored in time");
        }
    }
}

/// One sink's duty to store an entry. Dropped before it is [done](Self::done), it diverts the
/// entry, so a full queue, a failed write and a dead thread all end alike.
pub struct Duty {
    entry: Arc<Entry>,
    is_done: bool,
    /// The turn goes on when the last of these is dropped.
    _turn: Option<Arc<oneshot::Sender<()>>>,
}

impl Duty {
    pub fn new(entry: &Arc<Entry>, turn: Option<&Arc<oneshot::Sender<()>>>) -> Self {
        Self { entry: Arc::clone(entry), is_done: false, _turn: turn.cloned() }
    }

    pub fn record(&self) -> &Record {
        &self.entry.record
    }

    pub fn done(mut self) {
        self.is_done = true;
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if !self.is_done {
            self.entry.divert();
        }
    }
}
