//! Gives memory back to the system after a burst. The allocator does so only while it is in use, so
//! an idle process would keep its peak.

use std::time::Duration;

use tokio::runtime::Handle;

pub const INTERVAL: Duration = Duration::from_secs(2);
/// A smaller drop in use is not worth a purge.
const LEAST_DROP: usize = 4 << 20;
/// The threads of heavy work free their caches when they end, after 10 s without work.
const PURGES_AFTER_A_DROP: u8 = 7;

#[derive(Default)]
pub struct Purger {
    /// The most that requests have held since the last drop.
    highest: usize,
    purges_left: u8,
}

impl Purger {
    /// Call once an [`INTERVAL`], with the most that requests held during it.
    pub fn tick<'a>(&mut self, peak: usize, threads: impl Iterator<Item = &'a Handle>) {
        self.highest = self.highest.max(peak);
        // Use has fallen to less than half of its highest.
        if self.highest - peak > peak.max(LEAST_DROP) {
            (self.highest, self.purges_left) = (peak, PURGES_AFTER_A_DROP);
        }
        let Some(left) = self.purges_left.checked_sub(1) else {
            return;
        };
        self.purges_left = left;
        for thread in threads {
            thread.spawn(async {
                // Only a thread itself can free its pages. Any thread can do the slow unmapping.
                mimalloc::collect(false);
                super::offload::offload(true, || mimalloc::collect(true)).await;
            });
        }
    }
}
