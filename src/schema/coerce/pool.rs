//! The pool in which the readings of one value meet.

use super::{Failing, Outcome, Reading, Stop};
use crate::schema::rules::{INVALID_VALUE, RIVAL_VALUES};

pub(super) struct Pool<'a, 'p> {
    failing: Failing<'a, 'p>,
    reading: Option<Reading<'a>>,
    /// The first dead end, which is reported if nothing else comes.
    dead_end: Option<Stop>,
}

impl<'a, 'p> Pool<'a, 'p> {
    pub fn new(failing: Failing<'a, 'p>) -> Self {
        Self { failing, reading: None, dead_end: None }
    }

    /// Fails as soon as it is plain that there will be no single reading.
    pub fn offer(&mut self, outcome: Outcome<'a>) -> Result<(), Stop> {
        match (outcome, &self.reading) {
            (Ok(reading), None) => self.reading = Some(reading),
            (Ok(reading), Some(first)) if reading.agrees_with(first) => {}
            (Ok(reading), Some(first)) => {
                let rivals = [first, &reading].map(|rival| rival.text.to_string().into()).into();
                return Err(Stop { rivals, ..Stop::new(RIVAL_VALUES, self.failing.value, self.failing.place) });
            }
            (Err(stop), _) if stop.is_doubt() => return Err(stop),
            (Err(stop), _) => self.dead_end = self.dead_end.take().or(Some(stop)),
        }
        Ok(())
    }

    pub fn finish(self) -> Outcome<'a> {
        let Self { failing: Failing { value, place, .. }, reading, dead_end } = self;
        reading.ok_or_else(|| dead_end.unwrap_or_else(|| Stop::new(INVALID_VALUE, value, place)))
    }
}
