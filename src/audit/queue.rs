//! A bounded queue with a thread of its own, so that a slow sink never holds up a turn.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TrySendError};
use std::time::{Duration, Instant};
use std::{io, thread};

const CAPACITY: usize = 8192;
const LARGEST_BATCH: usize = 512;
/// A commit costs far more than a record. So while records come in small groups, the next gets this
/// long to grow.
const GATHERING: Duration = Duration::from_micros(300);

/// What a queue's thread does.
pub trait Sink: Send + 'static {
    type Item: Send;

    /// Takes the items that arrived since the last call, which may be none. Returns the time until
    /// the sink must be called again. With `flush`, the sink keeps nothing back.
    fn take(&mut self, batch: Vec<Self::Item>, flush: bool) -> Duration;
}

pub struct Queue<T>(SyncSender<Message<T>>);

enum Message<T> {
    Item(T),
    /// Dropped once all before it is written.
    Flush(Sender<()>),
}

impl<T: Send + 'static> Queue<T> {
    pub fn spawn(name: &str, sink: impl Sink<Item = T>) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(CAPACITY);
        thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || drain(&receiver, sink))?;
        Ok(Self(sender))
    }

    /// Returns whether there was room.
    #[must_use]
    pub fn push(&self, item: T) -> bool {
        self.0.try_send(Message::Item(item)).is_ok()
    }

    /// Waits until all that is queued is written, or until `deadline`.
    pub fn flush(&self, deadline: Instant) {
        let (done, wait) = mpsc::channel();
        while let Err(TrySendError::Full(_)) = self.0.try_send(Message::Flush(done.clone()))
            && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(5));
        }
        drop(done);
        let _ = wait.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

fn drain<S: Sink>(receiver: &Receiver<Message<S::Item>>, mut sink: S) {
    let mut pause = Duration::ZERO;
    loop {
        let first = receiver.recv_timeout(pause);
        if matches!(first, Err(RecvTimeoutError::Disconnected)) {
            sink.take(Vec::new(), true);
            return;
        }
        let (mut batch, mut flushes) = (Vec::new(), Vec::new());
        for message in first
            .into_iter()
            .chain(receiver.try_iter())
            .take(LARGEST_BATCH)
        {
            match message {
                Message::Item(item) => batch.push(item),
                Message::Flush(done) => flushes.push(done),
            }
        }
        let is_busy = (2..LARGEST_BATCH / 8).contains(&batch.len());
        pause = sink.take(batch, !flushes.is_empty());
        if is_busy && flushes.is_empty() {
            thread::sleep(GATHERING);
        }
    }
}

/// Logs when a sink starts to fail and when it recovers, and not each failure between.
pub struct Health {
    sink: &'static str,
    is_failing: bool,
}

impl Health {
    pub fn of(sink: &'static str) -> Self {
        Self {
            sink,
            is_failing: false,
        }
    }

    /// Returns whether `result` is a success.
    pub fn note(&mut self, result: Result<(), impl std::fmt::Display>) -> bool {
        match (&result, self.is_failing) {
            (Err(error), false) => tracing::error!(%error, "cannot write to {}", self.sink),
            (Ok(()), true) => tracing::info!("writing to {} again", self.sink),
            _ => {}
        }
        self.is_failing = result.is_err();
        result.is_ok()
    }
}
