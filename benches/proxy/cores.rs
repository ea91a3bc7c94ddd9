//! Keeps the load and the proxy on different cores.
//!
//! Left alone, the kernel often runs both on one core while another is idle, and then the tail of
//! the delays is the time that they wait for each other.

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The cores that this thread may use. It gets them all back when this is dropped.
pub struct Cores {
    all: CpuSet,
    first: usize,
}

impl Cores {
    /// Moves this thread, and so each process that it starts, off the first core.
    pub fn for_proxy() -> Result<Self> {
        let all = sched_getaffinity(None)?;
        ensure!(all.count() > 1, "the load and the proxy need a core each");
        let (mut others, first) = (
            all,
            (0..CpuSet::MAX_CPU)
                .position(|core| all.is_set(core))
                .unwrap_or(0),
        );
        others.unset(first);
        sched_setaffinity(None, &others)?;
        Ok(Self { all, first })
    }

    /// Moves this thread to the first core.
    pub fn for_load(&self) -> Result<()> {
        let mut own = CpuSet::new();
        own.set(self.first);
        Ok(sched_setaffinity(None, &own)?)
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        let _had_them_before = sched_setaffinity(None, &self.all);
    }
}
