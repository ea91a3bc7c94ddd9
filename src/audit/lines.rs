//! Records as lines of JSON, for a log shipper.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::queue::{Health, Sink};
use super::queued::PendingWrite;
use crate::journal::private_file;
use crate::printable::safe_json;

pub struct Lines {
    /// `None` is stdout.
    path: Option<PathBuf>,
    health: Health,
}

impl Lines {
    /// Fails now if `path` cannot be written. `-` is stdout.
    pub fn open(path: &Path) -> io::Result<Self> {
        let lines = Self { path: (path != "-").then(|| path.to_owned()), health: Health::of("the JSON lines") };
        lines.write(&[])?;
        Ok(lines)
    }

    /// One write for a batch keeps the lines of several processes whole. The file is opened each
    /// time, so that it can be rotated by renaming.
    fn write(&self, batch: &[PendingWrite]) -> io::Result<()> {
        let mut text = Vec::new();
        for write in batch {
            text.extend_from_slice(safe_json(&serde_json::to_string(write.record())?).as_bytes());
            text.push(b'\n');
        }
        match &self.path {
            Some(path) => private_file().append(true).create(true).open(path)?.write_all(&text),
            None => io::stdout().write_all(&text),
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
