//! The tokens that each client has used, against which its budget is checked.
//!
//! These counters belong to the process and not to its configuration, so a reload keeps them.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::config::{Budget, Clients};
use crate::journal::day_of;

#[derive(Default)]
pub struct Spending {
    spent: HashMap<Arc<str>, Spent>,
    /// The budgets of the newest configuration, for the metric. A turn is held to those of its own.
    budgets: Vec<(Arc<str>, Budget)>,
}

#[derive(Default)]
struct Spent {
    /// The start of the UTC day that `that_day` counts.
    day: i64,
    that_day: u64,
    in_all: u64,
}

impl Spending {
    pub fn add(&mut self, client: &Arc<str>, tokens: u64, now: Timestamp) {
        let spent = self.spent.entry(Arc::clone(client)).or_default();
        if day_of(now) > spent.day {
            (spent.day, spent.that_day) = (day_of(now), 0);
        }
        spent.that_day = spent.that_day.saturating_add(tokens);
        spent.in_all = spent.in_all.saturating_add(tokens);
    }

    /// The share of `budget` that `client` has used, which is 1 or more once it is spent.
    pub fn share(&self, client: &str, budget: Budget, now: Timestamp) -> f64 {
        let spent = self.spent.get(client);
        let (used, most) = match budget {
            Budget::Day(most) => {
                let today = spent.filter(|spent| spent.day >= day_of(now));
                (today.map_or(0, |spent| spent.that_day), most)
            }
            Budget::Run(most) => (spent.map_or(0, |spent| spent.in_all), most),
        };
        if most == 0 {
            1.0
        } else {
            used as f64 / most as f64
        }
    }

    pub fn set_budgets(&mut self, clients: &Clients) {
        self.budgets = clients
            .iter()
            .filter_map(|client| Some((Arc::clone(&client.name), client.budget?)))
            .collect();
    }

    /// The share of each client that has a budget.
    pub fn shares(&self, now: Timestamp) -> impl Iterator<Item = (&str, f64)> {
        self.budgets
            .iter()
            .map(move |(client, budget)| (&**client, self.share(client, *budget, now)))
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
        assert_eq!(spending.share(&client, Budget::Day(100), evening), 1.0);
        assert_eq!(spending.share(&client, Budget::Day(100), morning), 0.0);
        spending.add(&client, 50, morning);
        assert_eq!(spending.share(&client, Budget::Day(100), morning), 0.5);
        assert_eq!(spending.share(&client, Budget::Run(100), morning), 1.5);
    }
}
