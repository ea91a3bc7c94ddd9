//! The steps of a shutdown.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use tokio::sync::Notify;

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
    holds: AtomicUsize,
    released: Notify,
}

/// Something that a shutdown waits for: the listener, or a connection.
pub struct ShutdownGuard(Arc<Lifecycle>);

impl Lifecycle {
    pub fn advance(&self, phase: Phase) {
        self.phase.fetch_max(phase as u8, Ordering::SeqCst);
        self.advanced.notify_waiters();
    }

    /// Each connection's task is woken when the phase changes, so a request need only ask this when
    /// it is polled.
    #[inline]
    pub fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(Ordering::SeqCst) >= phase as u8
    }

    pub async fn reached(&self, phase: Phase) {
        until(&self.advanced, || self.has_reached(phase)).await;
    }

    pub fn hold(self: &Arc<Self>) -> ShutdownGuard {
        self.holds.fetch_add(1, Ordering::SeqCst);
        ShutdownGuard(Arc::clone(self))
    }

    /// Waits until no [`ShutdownGuard`] is left.
    pub async fn released(&self) {
        until(&self.released, || self.holds.load(Ordering::SeqCst) == 0).await;
    }
}

async fn until(changed: &Notify, condition: impl Fn() -> bool) {
    loop {
        let change = changed.notified();
        if condition() {
            return;
        }
        change.await;
    }
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        if self.0.holds.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.released.notify_waiters();
        }
    }
}
