//! A share of turns over time, and the hour at which it changed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

/// Standard errors between two rates that differ. Every hour is tried as the change and turns come
/// in runs, so the usual two or three would see changes in noise.
const LEAST_SCORE: f64 = 5.0;
const LEAST_RATIO: f64 = 1.5;
const FEWEST_TURNS: u64 = 20;

/// Counts by the start of their hour.
pub type Hours = BTreeMap<i64, u64>;

/// How often something happened.
#[derive(Debug, Serialize)]
pub struct Rate {
    /// The share of turns in which it happened.
    pub rate: f64,
    /// The first and the last hour in which it could be seen.
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The largest change in the share, if there is a clear one.
    pub change: Option<Shift>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Shift {
    /// The first hour of the new rate.
    pub at: Timestamp,
    pub before: f64,
    pub after: f64,
}

/// `hits` among `turns`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub hits: u64,
    pub turns: u64,
}

impl Rate {
    /// The share of `turns` that `hits` has. In no hour does it count as more than all.
    pub fn of(hits: &Hours, turns: &Hours) -> Self {
        let sample = |(hour, &turns): (&i64, &u64)| Sample {
            hits: hits.get(hour).map_or(0, |&hits| hits.min(turns)),
            turns,
        };
        let samples: Vec<Sample> = turns.iter().map(sample).collect();
        let all = Sample {
            hits: samples.iter().map(|sample| sample.hits).sum(),
            turns: turns.values().sum(),
        };
        let (mut before, mut best) = (Sample::default(), None::<(f64, Shift)>);
        // Each hour is tried as the moment of change, and the clearest split wins.
        for (&hour, sample) in turns.keys().zip(samples) {
            let after = Sample {
                hits: all.hits - before.hits,
                turns: all.turns - before.turns,
            };
            if let Some(score) = before
                .distance(after)
                .filter(|score| best.is_none_or(|(best, _)| *score > best))
            {
                best = Some((
                    score,
                    Shift {
                        at: time(Some(&hour)),
                        before: before.share(),
                        after: after.share(),
                    },
                ));
            }
            before = Sample {
                hits: before.hits + sample.hits,
                turns: before.turns + sample.turns,
            };
        }
        Self {
            rate: all.share(),
            first_seen: time(turns.keys().next()),
            last_seen: time(turns.keys().next_back()),
            change: best.map(|(_, shift)| shift),
        }
    }
}

impl Sample {
    pub fn share(self) -> f64 {
        self.hits as f64 / self.turns.max(1) as f64
    }

    /// The score of a test of two proportions, if the two clearly differ.
    pub fn distance(self, other: Self) -> Option<f64> {
        let pooled = Self {
            hits: self.hits + other.hits,
            turns: self.turns + other.turns,
        }
        .share();
        let error =
            (pooled * (1.0 - pooled) * (1.0 / self.turns as f64 + 1.0 / other.turns as f64)).sqrt();
        let (low, high) = (
            self.share().min(other.share()),
            self.share().max(other.share()),
        );
        let score = (high - low) / error;
        (self.turns.min(other.turns) >= FEWEST_TURNS
            && high >= low * LEAST_RATIO
            && score >= LEAST_SCORE)
            .then_some(score)
    }
}

pub fn time(second: Option<&i64>) -> Timestamp {
    second
        .and_then(|second| Timestamp::from_second(*second).ok())
        .unwrap_or_default()
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// An hour in the user's time zone.
pub fn hour(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%F %H:%M")
        .to_string()
}
