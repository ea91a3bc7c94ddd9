//! What a turn or a reload adds to the metrics.

use std::sync::PoisonError;
use std::time::Duration;

use prometheus::IntCounterVec;

use super::{MOST_MODELS, Metrics, NONE, TOKEN_KINDS};
use crate::journal::{OTHER, clip};
use crate::mend::answer::cut_prompt::CUT_PROMPT;
use crate::printable::safe;
use crate::record::Report;

impl Metrics {
    /// Counts a turn that took `duration`.
    pub fn observe(&self, report: &Report, duration: Duration) {
        let model = &*self.model_label(&report.model);
        let upstream = report
            .attempts
            .last()
            .map_or(NONE, |attempt| &attempt.upstream);
        let route = [report.api.into(), upstream];
        let turns = self.turns.with_label_values(&[
            report.api.into(),
            upstream,
            model,
            report.outcome.into(),
        ]);
        if turns.get() == 0 {
            self.start_model_at_zero(model, report.api, upstream);
        }
        turns.inc();

        self.turn_duration
            .with_label_values(&route)
            .observe(duration.as_secs_f64());
        let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;
        let held_ms = report
            .attempts
            .iter()
            .map(|attempt| attempt.timing.held_ms)
            .sum();
        self.hold
            .with_label_values(&route)
            .observe(seconds(held_ms));
        for usage in report.attempts.iter().filter_map(|attempt| attempt.usage) {
            self.tokens
                .with_label_values(&[model, "input"])
                .inc_by(usage.input);
            self.tokens
                .with_label_values(&[model, "output"])
                .inc_by(usage.output);
        }
        if let Some((last, earlier)) = report.attempts.split_last() {
            if let Some(first_byte) = last.timing.first_byte_ms {
                self.first_chunk
                    .with_label_values(&route)
                    .observe(seconds(first_byte.saturating_sub(last.timing.start_ms)));
            }
            for attempt in earlier {
                self.retries
                    .with_label_values(&[&*attempt.upstream, attempt.end.into()])
                    .inc();
            }
        }
        for repair in &report.log.repairs {
            self.repairs
                .with_label_values(&[model, repair.stage.into(), &repair.rule])
                .inc();
        }
        for refusal in &report.log.refusals {
            self.refusals
                .with_label_values(&[model, refusal.stage.into(), &refusal.reason])
                .inc();
        }
        if report
            .log
            .notes
            .iter()
            .any(|note| note.rule == CUT_PROMPT.name)
        {
            self.cut_prompts.inc();
        }
        for denial in &report.denials {
            self.denials
                .with_label_values(&[&*denial.rule, denial.action.into()])
                .inc();
        }
        for found in &report.loops {
            self.loops
                .with_label_values(&[model, found.channel.into()])
                .inc();
        }
    }

    /// Counts a reload.
    pub fn observe_reload(&self, is_ok: bool) {
        self.last_reload_failed.set((!is_ok).into());
        self.reloads
            .with_label_values(&[if is_ok { "ok" } else { "failed" }])
            .inc();
    }

    /// Counts the tokens of a turn for its client and its upstreams.
    pub fn observe_tokens(&self, client: Option<&str>, report: &Report) {
        let add = |counters: &IntCounterVec, owner: &str, counts: &[u64]| {
            for (kind, &count) in TOKEN_KINDS
                .into_iter()
                .zip(counts)
                .filter(|(_, count)| **count > 0)
            {
                counters.with_label_values(&[owner, kind]).inc_by(count);
            }
        };
        for attempt in &report.attempts {
            let (usage, estimate) = (
                attempt.usage.unwrap_or_default(),
                attempt.estimate.unwrap_or_default(),
            );
            let counts = [usage.input, usage.cached, usage.output, estimate.total()];
            add(&self.client_tokens, client.unwrap_or(NONE), &counts);
            add(&self.upstream_tokens, &attempt.upstream, &counts[..2]);
        }
    }

    /// Replaces the share of its budget that each client has used.
    pub fn set_budgets<'a>(&self, shares: impl Iterator<Item = (&'a str, f64)>) {
        self.budget_used.reset();
        for (client, share) in shares.chain([(NONE, 0.0)]) {
            self.budget_used.with_label_values(&[client]).set(share);
        }
    }

    /// Clients choose the names of models, so those past the cap share the label `other`.
    fn model_label(&self, model: &str) -> String {
        let model = if model.is_empty() { NONE } else { clip(model) };
        let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        if !models.contains(model) {
            if model == OTHER || models.len() >= MOST_MODELS {
                return OTHER.to_owned();
            }
            models.insert(model.to_owned());
        }
        // The encoder escapes a line feed itself.
        model.split('\n').map(safe).collect::<Vec<_>>().join("\n")
    }
}
