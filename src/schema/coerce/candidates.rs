//! Collects what the rules make of one value, and keeps it only if they agree.

use super::{Coerced, Failing, NoReading, Reading};
use crate::schema::rules::{INVALID_VALUE, RIVAL_VALUES};

pub(super) struct Candidates<'a> {
    pub failing: Failing<'a>,
    reading: Option<Reading>,
    /// The first dead end, which is reported if nothing else comes.
    dead_end: Option<NoReading>,
}

impl<'a> Candidates<'a> {
    pub fn new(failing: Failing<'a>) -> Self {
        Self {
            failing,
            reading: None,
            dead_end: None,
        }
    }

    /// Fails as soon as it is plain that there will be no single reading.
    pub fn offer(&mut self, outcome: Coerced) -> Result<(), NoReading> {
        match (outcome, &self.reading) {
            (Ok(reading), None) => self.reading = Some(reading),
            (Ok(reading), Some(first)) if reading.agrees_with(first) => {}
            (Ok(reading), Some(first)) => {
                let readings = [first, &reading]
                    .map(|rival| rival.text.as_str().into())
                    .into();
                return Err(NoReading {
                    readings,
                    ..NoReading::new(RIVAL_VALUES, self.failing.value, self.failing.location)
                });
            }
            (Err(failure), _) if failure.is_doubt() => return Err(failure),
            (Err(failure), _) => self.dead_end = self.dead_end.take().or(Some(failure)),
        }
        Ok(())
    }

    pub fn finish(self) -> Coerced {
        let Failing {
            value, location, ..
        } = self.failing;
        self.reading.ok_or_else(|| {
            self.dead_end
                .unwrap_or_else(|| NoReading::new(INVALID_VALUE, value, location))
        })
    }
}
