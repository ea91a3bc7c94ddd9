//! The steps of a shutdown.

use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::{Notify, watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// No more connections are accepted, and each open one closes after its request.
    Draining = 1,
    /// The time is up, and open turns end in an error.
    Overdue,
}

#[derive(Default)]
pub struct Lifecycle {
    phase: AtomicU8,
    advanced: Notify,
    /// No value is ever sent. The receivers are the [`ShutdownGuard`]s.
    guards: watch::Sender<()>,
}

/// Something that a shutdown waits for: the listener, or a connection.
pub type ShutdownGuard = watch::Receiver<()>;

impl Lifecycle {
    pub fn advance(&self, phase: Phase) {
        self.phase.fetch_max(phase as u8, Ordering::SeqCst);
        self.advanced.notify_waiters();
    }

    /// Each connection's task is woken when the phase changes, so a request need only ask this when
    /// it is polled.
    pub fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(Ordering::SeqCst) >= phase as u8
    }

    pub async fn reached(&self, phase: Phase) {
        loop {
            // Made before the check, so that no change is missed between the two.
            let advanced = self.advanced.notified();
            if self.has_reached(phase) {
                return;
            }
            advanced.await;
        }
    }

    pub fn hold(&self) -> ShutdownGuard {
        self.guards.subscribe()
    }

    /// Waits until no [`ShutdownGuard`] is left.
    pub async fn released(&self) {
        self.guards.closed().await;
    }
}
