//! What one process has seen.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use prometheus::IntCounterVec;
use prometheus::core::Collector;

use crate::metrics::Metrics;
use crate::record::Outcome;

/// The totals of this process, for the closing lines of `corrigo run`.
pub struct Summary {
    /// Turns by outcome. Outcomes that did not occur are absent.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// Repairs by rule, the commonest first.
    pub repairs: Vec<(String, u64)>,
    /// Refusals by reason, the commonest first.
    pub refusals: Vec<(String, u64)>,
    /// Denied and observed calls by rule, the commonest first.
    pub denials: Vec<(String, u64)>,
    /// Loops that were found.
    pub loops: u64,
    /// Attempts after a turn's first.
    pub retries: u64,
    /// Turns of whose prompt the provider read only a part.
    pub cut_prompts: u64,
    /// Tokens that all attempts read and wrote, counted or estimated.
    pub tokens: u64,
    /// The part of those that was estimated.
    pub estimated_tokens: u64,
    /// Records that went to the log, since the journal did not take them in time.
    pub dropped: u64,
}

impl Summary {
    pub(super) fn of(metrics: &Metrics) -> Self {
        let outcomes = sums(&metrics.turns, "outcome").into_iter();
        let total = |counters, label| sums(counters, label).iter().map(|(_, count)| count).sum();
        let tokens = BTreeMap::from_iter(sums(&metrics.client_tokens, "kind"));
        let [input, output, estimated] =
            ["input", "output", "estimated"].map(|kind| *tokens.get(kind).unwrap_or(&0));
        Self {
            tokens: input.saturating_add(output).saturating_add(estimated),
            estimated_tokens: estimated,
            outcomes: outcomes
                .filter_map(|(name, count)| Some((name.parse().ok()?, count)))
                .collect(),
            repairs: sums(&metrics.repairs, "rule"),
            refusals: sums(&metrics.refusals, "reason"),
            denials: sums(&metrics.denials, "rule"),
            loops: total(&metrics.loops, "channel"),
            retries: total(&metrics.retries, "reason"),
            cut_prompts: metrics.cut_prompts.get(),
            dropped: metrics.journal_dropped.get(),
        }
    }

    /// All turns.
    pub fn turns(&self) -> u64 {
        self.outcomes.values().sum()
    }
}

/// The sum for each value of `label` that is above 0, the largest first.
fn sums(counters: &IntCounterVec, label: &str) -> Vec<(String, u64)> {
    let mut sums = BTreeMap::new();
    for series in counters
        .collect()
        .iter()
        .flat_map(|family| family.get_metric())
    {
        let count = series.get_counter().get_value() as u64;
        if let Some(pair) = series
            .get_label()
            .iter()
            .find(|pair| pair.name() == label && count > 0)
        {
            *sums.entry(pair.value().to_owned()).or_default() += count;
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, count)| Reverse(*count));
    sums
}
