//! The pool in which the readings of one value meet.

use super::{Coercer, Failing, Outcome, Reading, Stop};
use crate::schema::rules::{INVALID_VALUE, RIVAL_VALUES};

pub(super) struct Pool<'a> {
    coercer: &'a Coercer<'a>,
    failing: Failing<'a>,
    reading: Option<Reading>,
    /// The first dead end, which is reported if nothing else comes.
    dead_end: Option<Stop>,
}

impl<'a> Pool<'a> {
    pub fn new(coercer: &'a Coercer<'a>, failing: Failing<'a>) -> Self {
        Self { coercer, failing, reading: None, dead_end: None }
    }

    /// Fails as soon as it is plain that there will be no single reading.
    pub fn offer(&mut self, outcome: Outcome) -> Result<(), Stop> {
        match outcome {
            Ok(reading) => match self.reading.take() {
                None => self.reading = Some(reading),
                Some(first) if reading.canonical() == first.canonical() => self.reading = Some(first),
                Some(first) => return self.contest([first, reading]),
            },
            Err(stop) if stop.is_doubt() => return Err(stop),
            Err(stop) => self.dead_end = self.dead_end.take().or(Some(stop)),
        }
        Ok(())
    }

    pub fn finish(self) -> Outcome {
        let Self { failing: Failing { value, place, .. }, reading, dead_end, .. } = self;
        reading.ok_or_else(|| dead_end.unwrap_or_else(|| Stop::new(INVALID_VALUE, value, place)))
    }

    /// Two readings are rivals only if both are valid, and a deep one has not been checked yet.
    fn contest(&mut self, readings: [Reading; 2]) -> Result<(), Stop> {
        match readings.map(|reading| self.coercer.check(reading, self.failing)) {
            [Ok(first), Ok(second)] => {
                let stop = Stop::new(RIVAL_VALUES, self.failing.value, self.failing.place);
                Err(Stop { rivals: vec![first.text, second.text], ..stop })
            }
            outcomes => outcomes.into_iter().try_for_each(|outcome| self.offer(outcome)),
        }
    }
}
