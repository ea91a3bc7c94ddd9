//! Records as lines of JSON, for a log shipper.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;

use super::queue::{Health, Queue, Sink};
use super::queued::PendingWrite;
use crate::config::Records;
use crate::journal::private_file;
use crate::printable::safe_json;

pub struct Lines {
    target: Records,
    health: Health,
}

impl Lines {
    /// Starts the sink's thread. A file that cannot be written fails now, not at the first record.
    pub fn start(target: Records) -> anyhow::Result<Queue<PendingWrite>> {
        let lines = Self {
            target,
            health: Health::of("the JSON lines"),
        };
        lines
            .write(&[])
            .with_context(|| format!("cannot write records to {}", lines.target))?;
        Ok(Queue::spawn("records", lines)?)
    }

    /// One write for a batch keeps the lines of several processes whole. The file is opened each
    /// time, so that it can be rotated by renaming.
    fn write(&self, batch: &[PendingWrite]) -> io::Result<()> {
        let mut text = Vec::new();
        for write in batch {
            text.extend_from_slice(safe_json(&serde_json::to_string(write.record())?).as_bytes());
            text.push(b'\n');
        }
        match &self.target {
            Records::File(path) => private_file()
                .append(true)
                .create(true)
                .open(path)?
                .write_all(&text),
            Records::Stdout => io::stdout().write_all(&text),
        }
    }
}

impl Sink for Lines {
    type Item = PendingWrite;

    fn take(&mut self, batch: Vec<PendingWrite>, _flush: bool) -> Duration {
        if !batch.is_empty() && self.health.note(self.write(&batch)) {
            batch.into_iter().for_each(PendingWrite::done);
        }
        Duration::MAX
    }
}
