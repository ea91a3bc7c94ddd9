//! A child process, and what Linux says that it uses.

use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// A child that is killed when dropped.
pub struct Process {
    pub child: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self {
            child: command
                .spawn()
                .with_context(|| format!("cannot run {}", command.get_program().display()))?,
        })
    }

    /// Its user plus system time. The scheduler's count is exact but forgets threads that have
    /// ended, and the count in ticks has them all, so this is the greater of the two.
    pub fn cpu(&self) -> Result<Duration> {
        let threads = fs::read_dir(self.path("task"))?.flatten();
        let counts =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        let nanos = counts
            .filter_map(|counts| counts.split(' ').next()?.parse::<u64>().ok())
            .sum();
        let ticks = self
            .stat()?
            .split(' ')
            .skip(11)
            .take(2)
            .map(str::parse::<u32>)
            .sum::<Result<u32, _>>()?;
        Ok(Duration::from_nanos(nanos).max(TICK * ticks))
    }

    /// Its resident memory in KiB.
    pub fn resident(&self) -> Result<f64> {
        let memory = fs::read_to_string(self.path("smaps_rollup"))?;
        let size = memory
            .lines()
            .find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"));
        Ok(size.context("no resident size")?.trim().parse()?)
    }

    /// Its open sockets and files. Event queues are left out: a worker that starts under load keeps
    /// its own.
    pub fn descriptors(&self) -> Result<usize> {
        let targets = fs::read_dir(self.path("fd"))?
            .flatten()
            .filter_map(|entry| fs::read_link(entry.path()).ok());
        Ok(targets
            .filter(|target| !target.to_string_lossy().starts_with("anon_inode:"))
            .count())
    }

    /// Whether it has ended. Unlike waiting for it, this leaves its times readable.
    pub fn has_ended(&self) -> Result<bool> {
        Ok(self.stat()?.starts_with('Z'))
    }

    /// The fields that follow the program's name.
    fn stat(&self) -> Result<String> {
        Ok(fs::read_to_string(self.path("stat"))?
            .rsplit_once(") ")
            .context("no process name")?
            .1
            .to_owned())
    }

    fn path(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.child.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the child has been waited for already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
