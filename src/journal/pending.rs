//! Counts that have not reached the journal yet.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Measure, Series, clip, clip_model, day_of};
use crate::record::{Action, End, Outcome, Report, Site, Stage};
use crate::retry::MEND;
use crate::turn::Tools;

/// Past these, counts are kept without the names that clients chose. Pending counts are written
/// several times a second.
const MOST_COUNTS: usize = 8192;
const MOST_TOOLSETS: usize = 64;
/// No turn has more. A provider's absurd count must not overflow a sum.
const MOST_AT_ONCE: u64 = u32::MAX as u64;
/// The same for a cost, in billionths.
const HIGHEST_COST: u64 = 10_000_000_000_000;

/// Counts in memory.
#[derive(Debug, Default)]
pub struct PendingCounts {
    /// By [`Count::key`], so that a turn adds to a known series without copying its names.
    pub(super) counts: HashMap<Vec<u8>, Count>,
    pub(super) toolsets: HashMap<u64, Arc<Tools>>,
    /// Tokens, by the start of the day and the client.
    pub(super) spending: HashMap<(i64, Arc<str>), u64>,
}

/// The count of a series in one period.
#[derive(Debug)]
pub(super) struct Count {
    pub series: Series,
    pub period_start: i64,
    pub count: u64,
}

impl Count {
    /// Fills `key` with what tells one count from another. No name has the byte between them.
    fn key(measure: Measure, period_start: i64, names: [&str; 7], key: &mut Vec<u8>) {
        key.clear();
        key.push(measure as u8);
        key.extend(period_start.to_le_bytes());
        for name in names {
            key.extend(name.as_bytes());
            key.push(0xFF);
        }
    }

    fn own_key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        Self::key(
            self.series.measure,
            self.period_start,
            self.series.names(),
            &mut key,
        );
        key
    }
}

impl PendingCounts {
    /// Counts a turn of `client` that began at `time` and declared `tools`.
    pub fn count(
        &mut self,
        time: Timestamp,
        client: Option<&str>,
        report: &Report,
        tools: &Arc<Tools>,
    ) {
        if !tools.is_empty() && self.toolsets.len() < MOST_TOOLSETS {
            self.toolsets
                .entry(tools.hash())
                .or_insert_with(|| Arc::clone(tools));
        }
        let mut turn = Counter {
            pending: self,
            second: time.as_second(),
            model: clip_model(&report.model),
            client: client.unwrap_or_default(),
            key: Vec::with_capacity(256),
        };
        turn.add(Measure::Turns, report.outcome.into(), 1);
        turn.add(Measure::RecentTurns, report.outcome.into(), 1);
        if !tools.is_empty() {
            turn.add(Measure::Toolsets, &toolset_name(tools.hash()), 1);
        }
        turn.attempts(report);
        turn.help(report);
        turn.findings(report);
        turn.tools(report);
    }

    /// Adds to what `client` has used on the day of `time`.
    pub fn spend(&mut self, time: Timestamp, client: &Arc<str>, tokens: u64) {
        *self
            .spending
            .entry((day_of(time), Arc::clone(client)))
            .or_default() += tokens.min(MOST_AT_ONCE);
    }

    /// Takes over the counts of `other`.
    pub fn absorb(&mut self, other: Self) {
        other
            .spending
            .into_iter()
            .for_each(|(key, tokens)| *self.spending.entry(key).or_default() += tokens);
        other
            .counts
            .into_values()
            .for_each(|count| self.insert(count));
        self.toolsets.extend(
            other
                .toolsets
                .into_iter()
                .take(MOST_TOOLSETS.saturating_sub(self.toolsets.len())),
        );
    }

    /// Whether nothing has been counted.
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty() && self.spending.is_empty()
    }

    fn insert(&mut self, mut new: Count) {
        if self.counts.len() >= MOST_COUNTS && !self.counts.contains_key(&new.own_key()) {
            new.series = new.series.folded();
        }
        let count = new.count;
        self.counts
            .entry(new.own_key())
            .and_modify(|known| known.count += count)
            .or_insert(new);
    }
}

/// A set's hash in hexadecimal.
pub(super) fn toolset_name(hash: u64) -> String {
    format!("{hash:016x}")
}

/// Adds to the series of one turn's model, client and time.
struct Counter<'a> {
    pending: &'a mut PendingCounts,
    second: i64,
    model: &'a str,
    client: &'a str,
    key: Vec<u8>,
}

impl Counter<'_> {
    fn attempts(&mut self, report: &Report) {
        for (number, attempt) in report.attempts.iter().enumerate() {
            let usage = attempt.usage.unwrap_or_default();
            self.add(Measure::InputTokens, "", usage.input);
            self.add(Measure::OutputTokens, "", usage.output);
            self.add(Measure::CachedTokens, "", usage.cached);
            self.add(
                Measure::EstimatedTokens,
                "",
                attempt.estimate.unwrap_or_default().total(),
            );
            self.add(Measure::Cost, "", usage.cost.unwrap_or_default().billionths);
            if let Some(server) = &attempt.server {
                self.add(Measure::Servers, server, 1);
            }
            // Neither a closed idle connection nor a rejection that has a mend needs anyone's care.
            let is_routine =
                attempt.end == End::StaleConnection || attempt.policy.as_deref() == Some(MEND);
            if let Some(cause) = attempt
                .cause
                .filter(|cause| !cause.is_interrupt() && !is_routine)
            {
                self.add_at(
                    Measure::UpstreamFailures,
                    &attempt.upstream,
                    cause.into(),
                    Site::NOWHERE,
                    1,
                );
            }
            let was_replaced = number + 1 < report.attempts.len()
                && attempt.end != End::Cancelled
                && report.has_failed(attempt);
            let was_lost = matches!(report.outcome, Outcome::Cut | Outcome::Error);
            if was_replaced || (was_lost && attempt.end != End::Round) {
                let end = attempt.end.into();
                self.add(Measure::FailedAttempts, end, 1);
                match attempt.usage.filter(|usage| usage.output > 0) {
                    Some(_) => self.add(Measure::FailedTokens, end, usage.output),
                    None => self.add(Measure::FailedBytes, end, attempt.output_bytes as u64),
                }
                self.add(Measure::FailedTokens, end, usage.input);
            }
        }
    }

    fn help(&mut self, report: &Report) {
        if let Some(help) = report.help() {
            self.add_at(
                Measure::Helped,
                report.outcome.into(),
                help.into(),
                Site::NOWHERE,
                1,
            );
        }
        let added = report.added();
        self.add(Measure::AddedTime, "", added.milliseconds);
        self.add(Measure::AddedTokens, "", added.tokens);
    }

    fn findings(&mut self, report: &Report) {
        for fired in report.fired() {
            self.add_at(
                fired.effect.into(),
                fired.stage.into(),
                fired.rule,
                fired.site,
                1,
            );
        }
        for denial in &report.denials {
            let measure = match denial.action {
                Action::Deny => Measure::Refusals,
                Action::Allow | Action::Observe => Measure::Notes,
            };
            self.add_at(
                measure,
                Stage::Policy.into(),
                &denial.rule,
                Site::NOWHERE,
                1,
            );
        }
    }

    /// Counts each tool of the turn once, by the worst that happened to its calls.
    fn tools(&mut self, report: &Report) {
        let refused = report
            .log
            .refusals
            .iter()
            .map(|refusal| (&refusal.site, Outcome::Refused));
        let repaired = report
            .log
            .repairs
            .iter()
            .map(|repair| (&repair.site, Outcome::Repaired));
        let sites = refused
            .chain(repaired)
            .chain(report.calls.iter().map(|site| (site, Outcome::Clean)));
        let mut seen = std::collections::BTreeSet::new();
        for (site, outcome) in sites.filter(|(site, _)| site.tool.is_some()) {
            if seen.insert(&site.tool) {
                self.add_at(Measure::ToolTurns, "", outcome.into(), site, 1);
            }
        }
    }

    fn add(&mut self, measure: Measure, name: &str, count: u64) {
        self.add_at(measure, "", name, Site::NOWHERE, count);
    }

    fn add_at(&mut self, measure: Measure, stage: &str, name: &str, site: &Site, count: u64) {
        if count == 0 {
            return;
        }
        let [tool, schema, parameter] = [&site.tool, &site.schema, &site.parameter]
            .map(|part| part.as_deref().map_or("", clip));
        let parameter = if measure == Measure::ToolTurns {
            ""
        } else {
            parameter
        };
        let most = if measure == Measure::Cost {
            HIGHEST_COST
        } else {
            MOST_AT_ONCE
        };
        let (count, period_start) = (count.min(most), measure.period_of(self.second));
        let names = [
            self.model,
            self.client,
            stage,
            name,
            tool,
            schema,
            parameter,
        ];
        Count::key(measure, period_start, names, &mut self.key);
        if let Some(known) = self.pending.counts.get_mut(&self.key) {
            known.count += count;
            return;
        }
        let series = Series::new(measure, names.map(str::to_owned));
        self.pending.insert(Count {
            series,
            period_start,
            count,
        });
    }
}
