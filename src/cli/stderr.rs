//! Standard error for the log. A reader that stops, such as a full pipe or a paused terminal, must
//! stop no stream.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Duration;

const QUEUED_LINES: usize = 8192;
/// A line is waited for, so that it is out before the turn that it is about ends.
const MAX_WAIT: Duration = Duration::from_millis(100);

/// Hands each write to a thread of its own.
pub struct Stderr {
    /// Each with a sender that is dropped once it is written.
    lines: SyncSender<(Vec<u8>, Sender<()>)>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    /// Until the queue has emptied, nobody waits.
    is_stuck: AtomicBool,
    dropped: AtomicUsize,
}

impl Stderr {
    pub fn start() -> Self {
        let (lines, queue) = mpsc::sync_channel(QUEUED_LINES);
        let backlog = Arc::<Backlog>::default();
        let stderr = Self {
            lines,
            backlog: Arc::clone(&backlog),
        };
        std::thread::spawn(move || {
            while let Ok(first) = queue.recv() {
                for (line, _written) in std::iter::once(first).chain(queue.try_iter()) {
                    let _nobody_to_tell = io::stderr().write_all(&line);
                }
                let dropped = backlog.dropped.swap(0, Ordering::Relaxed);
                if dropped > 0 {
                    tracing::error!(
                        dropped,
                        "lines of this log were lost, since nothing was reading it"
                    );
                }
                backlog.is_stuck.store(false, Ordering::Relaxed);
            }
        });
        stderr
    }
}

impl Write for &Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let Backlog { is_stuck, dropped } = &*self.backlog;
        let (written, wait) = mpsc::channel();
        if self.lines.try_send((line.to_vec(), written)).is_err() {
            dropped.fetch_add(1, Ordering::Relaxed);
        } else if !is_stuck.load(Ordering::Relaxed)
            && wait.recv_timeout(MAX_WAIT) == Err(mpsc::RecvTimeoutError::Timeout)
        {
            is_stuck.store(true, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
