//! The relay and the account of a turn, which are closed together however the turn ends.

use std::time::Instant;

use scopeguard::{OnSuccess, ScopeGuard};

use crate::audit;
use crate::prefetch;
use crate::proxy::keys::Keys;
use crate::record::{End, Timing};
use crate::relay::{Finished, Relay, Reply};

pub struct Books {
    pub relay: Relay,
    pub account: audit::Turn,
    /// One for each attempt.
    pub timings: Vec<Timing>,
    /// What must stay out of the capture, if there is one.
    keys: Option<Keys>,
}

/// Books that record a cancelled turn if they are dropped. After a panic they do not: the relay
/// could panic again, and that would end the process.
pub type Open = ScopeGuard<Box<Books>, fn(Box<Books>), OnSuccess>;

/// What is left to send of a turn that is on record.
pub struct Closed {
    pub reply: Reply,
    pub has_failed: bool,
    pub error_status: Option<u16>,
    pub attempt: Option<usize>,
    pub repairs: usize,
}

impl Books {
    pub fn open(relay: Relay, account: audit::Turn, keys: Option<Keys>) -> Open {
        scopeguard::guard_on_success(Box::new(Self { relay, account, timings: Vec::new(), keys }), |mut books| {
            let now = books.account.millis_at(Instant::now());
            if let Some(last) = books.timings.last_mut() {
                last.end_ms = now;
            }
            let (Finished { report, trace, .. }, account) = books.finish();
            account.record(report, trace);
        })
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch::whole(self);
        prefetch::whole(&*self.timings);
        self.account.prefetch();
        self.relay.prefetch();
    }

    /// Queues the record. The future says when the rest of the turn may go out.
    pub fn close(books: Open) -> (Box<Closed>, impl Future<Output = ()> + Send + 'static) {
        let (Finished { report, trace, reply, error_status, attempt, fault }, account) =
            Open::into_inner(books).finish();
        let (has_failed, repairs) = (fault.is_some(), report.log.repairs.len());
        let closed = Closed { reply, has_failed, error_status, attempt, repairs };
        (Box::new(closed), account.commit(report, trace))
    }

    fn finish(mut self: Box<Self>) -> (Finished, audit::Turn) {
        if let Some((attempt, opening, finish)) = self.relay.answer() {
            self.account.answered(attempt, opening, finish);
        }
        let mut finished = self.relay.finish();
        finished.report.attempts.iter_mut().zip(self.timings).for_each(|(attempt, timing)| attempt.timing = timing);
        if let (Some(keys), Some(capture)) = (self.keys, &mut finished.trace.capture) {
            let answers = capture.answers.iter_mut().zip(&finished.report.attempts);
            let errors = answers.filter(|(_, attempt)| attempt.end == End::Rejected).map(|(error, _)| &mut error.body);
            errors.chain(finished.fault.is_some().then_some(&mut capture.reply)).for_each(|error| keys.hide(error));
        }
        (finished, self.account)
    }
}
