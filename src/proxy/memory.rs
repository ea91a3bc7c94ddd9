//! The bound on what all open requests hold together, which is the setting `max_memory`.
//!
//! A request that does not fit is rejected. An answer is never rejected, since it has been paid
//! for: past the bound, one turn at a time reads on, and the others that hold much wait for room.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::record::End;
use crate::wire::Fault;

/// What a request is charged for its connections and its state, whatever its size.
const OPEN_REQUEST: usize = 32 << 10;

/// The count of bytes that open requests hold.
pub struct Memory {
    limit: usize,
    used: AtomicUsize,
    /// The most that was used since [`Memory::take_peak`].
    peak: AtomicUsize,
    /// Whether one turn has been allowed to grow past the limit.
    is_overdrawn: AtomicBool,
}

/// The bytes of one request. Dropping it frees them.
pub struct MemoryShare {
    memory: Arc<Memory>,
    bytes: AtomicUsize,
    may_overdraw: AtomicBool,
}

impl Memory {
    pub fn new(limit: usize) -> Arc<Self> {
        let (used, peak, is_overdrawn) = Default::default();
        Arc::new(Self {
            limit,
            used,
            peak,
            is_overdrawn,
        })
    }

    /// A share of no bytes yet.
    pub fn share(self: &Arc<Self>) -> MemoryShare {
        MemoryShare {
            memory: Arc::clone(self),
            bytes: AtomicUsize::new(0),
            may_overdraw: AtomicBool::new(false),
        }
    }

    /// The largest body that fits if no other request is open.
    pub fn largest_body(&self) -> usize {
        self.limit.saturating_sub(OPEN_REQUEST)
    }

    /// Fails unless `bytes` more would fit now.
    pub fn check_room(&self, bytes: usize) -> Result<(), Fault> {
        if self.used.load(Relaxed).saturating_add(bytes) <= self.limit {
            Ok(())
        } else {
            Err(self.full())
        }
    }

    /// The most that was in use since the last call.
    pub fn take_peak(&self) -> usize {
        self.peak.swap(self.used.load(Relaxed), Relaxed)
    }

    fn full(&self) -> Fault {
        let cause = format_args!(
            "corrigo has no memory left of its {} bytes (see the setting max_memory)",
            self.limit
        );
        Fault {
            status: 503,
            ..Fault::new(End::Rejected, cause)
        }
    }
}

impl MemoryShare {
    /// Takes what any open request needs, or fails with a 503.
    pub fn open(&self) -> Result<(), Fault> {
        self.reserve(OPEN_REQUEST.min(self.memory.limit))
    }

    /// Takes `bytes` that are about to be allocated, or fails with a 503.
    pub fn reserve(&self, bytes: usize) -> Result<(), Fault> {
        let memory = &*self.memory;
        let fitting = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= memory.limit);
        let before = memory
            .used
            .try_update(Relaxed, Relaxed, fitting)
            .map_err(|_| memory.full())?;
        self.note(before, bytes);
        Ok(())
    }

    /// Counts `bytes` that are held already, whether or not they fit.
    pub fn charge(&self, bytes: usize) {
        self.note(self.memory.used.fetch_add(bytes, Relaxed), bytes);
    }

    /// Frees `bytes` of those that this share has taken.
    pub fn release(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.memory.used.fetch_sub(bytes, Relaxed);
    }

    /// Whether this turn may read more of an answer. The first to ask past the limit may do so
    /// until it ends, so that turns never all wait for each other.
    pub fn may_grow(&self) -> bool {
        if self.may_overdraw.load(Relaxed) || self.memory.used.load(Relaxed) <= self.memory.limit {
            return true;
        }
        let is_first = !self.memory.is_overdrawn.swap(true, Relaxed);
        self.may_overdraw.store(is_first, Relaxed);
        is_first
    }

    fn note(&self, used_before: usize, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.memory.peak.fetch_max(used_before + bytes, Relaxed);
    }
}

impl Drop for MemoryShare {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
        if *self.may_overdraw.get_mut() {
            self.memory.is_overdrawn.store(false, Relaxed);
        }
    }
}
