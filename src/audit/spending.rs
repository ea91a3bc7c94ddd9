//! The tokens that each client has used, against which its budget is checked.
//!
//! These counters belong to the process and not to its configuration, so a reload keeps them.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::config::Budget;
use crate::journal::day_of;

#[derive(Default)]
pub struct Spending(HashMap<Arc<str>, Spent>);

#[derive(Default)]
struct Spent {
    /// The start of the UTC day that `that_day` counts.
    day: i64,
    that_day: u64,
    in_all: u64,
    /// The budget at the last check, for the metric.
    budget: Option<Budget>,
}

impl Spending {
    pub fn add(&mut self, client: &Arc<str>, tokens: u64, now: Timestamp) {
        let spent = self.0.entry(Arc::clone(client)).or_default();
        if day_of(now) > spent.day {
            (spent.day, spent.that_day) = (day_of(now), 0);
        }
        spent.that_day = spent.that_day.saturating_add(tokens);
        spent.in_all = spent.in_all.saturating_add(tokens);
    }

    /// The share of `budget` that `client` has used, which is 1 or more once it is spent.
    pub fn share(
        &mut self,
        client: &Arc<str>,
        budget: Option<Budget>,
        now: Timestamp,
    ) -> Option<f64> {
        let spent = self.0.entry(Arc::clone(client)).or_default();
        spent.budget = budget;
        spent.share(now)
    }

    /// The share of each client that had a budget when it was last checked.
    pub fn shares(&self, now: Timestamp) -> impl Iterator<Item = (&str, f64)> {
        self.0
            .iter()
            .filter_map(move |(client, spent)| Some((&**client, spent.share(now)?)))
    }
}

impl Spent {
    fn share(&self, now: Timestamp) -> Option<f64> {
        let (used, most) = match self.budget? {
            Budget::Day(most) => (
                if day_of(now) > self.day {
                    0
                } else {
                    self.that_day
                },
                most,
            ),
            Budget::Run(most) => (self.in_all, most),
        };
        Some(if most == 0 {
            1.0
        } else {
            used as f64 / most as f64
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midnight_utc_renews_a_days_budget_and_not_a_runs() {
        let [evening, morning] =
            ["2026-05-01T23:59:59Z", "2026-05-02T00:00:00Z"].map(|time| time.parse().unwrap());
        let (mut spending, client) = (Spending::default(), Arc::from("ci"));
        spending.add(&client, 100, evening);
        assert_eq!(
            spending.share(&client, Some(Budget::Day(100)), evening),
            Some(1.0)
        );
        assert_eq!(
            spending.share(&client, Some(Budget::Day(100)), morning),
            Some(0.0)
        );
        spending.add(&client, 50, morning);
        assert_eq!(
            spending.share(&client, Some(Budget::Day(100)), morning),
            Some(0.5)
        );
        assert_eq!(
            spending.share(&client, Some(Budget::Run(100)), morning),
            Some(1.5)
        );
    }
}
