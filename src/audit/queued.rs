//! A record on its way to the sinks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prometheus::IntCounter;
use tokio::sync::oneshot;

use crate::journal::Record;
use crate::printable::safe_json;

/// A record, shared by the sinks and the turn that waits for them.
#[derive(Debug)]
pub struct QueuedRecord {
    record: Record,
    is_logged: AtomicBool,
    dropped: IntCounter,
}

impl QueuedRecord {
    pub fn new(record: Record, dropped: IntCounter) -> Arc<Self> {
        Arc::new(Self {
            record,
            is_logged: AtomicBool::new(false),
            dropped,
        })
    }

    /// Writes the record to the log and counts it, once, however many sinks fail.
    pub fn log_instead(&self) {
        if !self.is_logged.swap(true, Ordering::Relaxed) {
            self.dropped.inc();
            let record = serde_json::to_string(&self.record).unwrap_or_default();
            tracing::error!(record = %safe_json(&record), "a record could not be stored in time");
        }
    }
}

/// One sink's task of storing a record. If this is dropped before it is [done](Self::done), the
/// record goes to the log. So a full queue, a failed write and a dead thread all end alike.
pub struct PendingWrite {
    queued: Arc<QueuedRecord>,
    is_done: bool,
    /// The turn goes on when the last of these is dropped.
    _turn: Option<Arc<oneshot::Sender<()>>>,
}

impl PendingWrite {
    pub fn new(queued: &Arc<QueuedRecord>, turn: Option<&Arc<oneshot::Sender<()>>>) -> Self {
        Self {
            queued: Arc::clone(queued),
            is_done: false,
            _turn: turn.cloned(),
        }
    }

    pub fn record(&self) -> &Record {
        &self.queued.record
    }

    pub fn done(mut self) {
        self.is_done = true;
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        if !self.is_done {
            self.queued.log_instead();
        }
    }
}
