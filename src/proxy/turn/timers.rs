//! All that can interrupt a turn's wait for its provider, on one timer.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use crate::audit::{Cancelled, TurnAudit};
use crate::proxy::{Phase, Proxy};

/// A client that asked for a stream waits this many times `keep_alive` for its headers: four
/// minutes by default, since Node's `fetch` gives up after five.
const KEEP_ALIVES_BEFORE_OPENING: u32 = 16;

/// Why a wait was interrupted.
pub enum Alarm {
    /// The client has heard nothing for too long. Its stream may not be open yet.
    KeepAlive,
    Deadline,
    Cancelled,
    Shutdown,
}

/// The deadline and the keep-alive of a turn. Resetting tokio's timer for each chunk would be
/// costly, so a chunk only moves the due times here. The timer then fires early, and is set again.
pub struct Timers<'a> {
    proxy: &'a Proxy,
    cancelled: Cancelled,
    timer: Pin<&'a mut Sleep>,
    /// The last reading of the clock.
    pub now: Instant,
    deadline: Instant,
    /// Unset if the client did not ask for a stream.
    keep_alive: Option<Instant>,
    /// The client has the headers of a stream.
    is_streaming: bool,
}

impl<'a> Timers<'a> {
    pub fn new(
        proxy: &'a Proxy,
        audit: &TurnAudit,
        timer: Pin<&'a mut Sleep>,
        wants_stream: bool,
    ) -> Self {
        let now: Instant = audit.started().into();
        let keep_alive =
            wants_stream.then(|| now + proxy.config.keep_alive * KEEP_ALIVES_BEFORE_OPENING);
        Self {
            proxy,
            cancelled: audit.cancelled(),
            timer,
            now,
            deadline: now,
            keep_alive,
            is_streaming: false,
        }
    }

    pub fn read_clock(&mut self) {
        self.now = Instant::now();
    }

    /// Moves the deadline to `max_wait` after the last reading of the clock.
    pub fn set_deadline(&mut self, max_wait: Duration) {
        self.deadline = self.now + max_wait;
    }

    pub fn is_streaming(&self) -> bool {
        self.is_streaming
    }

    pub fn start_streaming(&mut self) {
        self.is_streaming = true;
        self.read_clock();
        self.delay_keep_alive();
    }

    /// Notes that the client has just been sent bytes, so no keep-alive is due for a while.
    pub fn delay_keep_alive(&mut self) {
        self.keep_alive = Some(self.now + self.proxy.config.keep_alive);
    }

    pub fn poll_alarm(&mut self, cx: &mut Context<'_>) -> Poll<Alarm> {
        if self.proxy.lifecycle.has_reached(Phase::Overdue) {
            return Poll::Ready(Alarm::Shutdown);
        }
        if Pin::new(&mut self.cancelled).poll(cx).is_ready() {
            return Poll::Ready(Alarm::Cancelled);
        }
        loop {
            let due = self
                .keep_alive
                .map_or(self.deadline, |keep_alive| keep_alive.min(self.deadline));
            if self.now >= due {
                return Poll::Ready(if self.now >= self.deadline {
                    Alarm::Deadline
                } else {
                    Alarm::KeepAlive
                });
            }
            // The timer would fire too late, or has fired already.
            if self.timer.deadline() > due || self.timer.deadline() <= self.now {
                self.timer.as_mut().reset(due);
            }
            ready!(self.timer.as_mut().poll(cx));
            self.read_clock();
        }
    }
}
