//! What every turn touches, split by thread so that threads do not wait for each other.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::ActiveTurn;
use crate::journal::{PendingCounts, TurnId};

const SHARDS: usize = 32;

#[derive(Default)]
pub struct Shards([Padded; SHARDS]);

/// On cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Shard>);

#[derive(Default)]
pub struct Shard {
    pub active_turns: BTreeMap<TurnId, Arc<ActiveTurn>>,
    pub pending: PendingCounts,
}

impl Shards {
    /// The number of the calling thread's shard.
    pub fn own() -> usize {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS);
        OWN.with(|own| *own)
    }

    pub fn lock(&self, number: usize) -> MutexGuard<'_, Shard> {
        self.0[number].0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks each shard in turn.
    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, Shard>> {
        (0..SHARDS).map(|number| self.lock(number))
    }

    pub fn take_counts(&self, into: &mut PendingCounts) {
        self.each().map(|mut shard| std::mem::take(&mut shard.pending)).for_each(|pending| into.absorb(pending));
    }
}
