//! The Prometheus metrics. Every label comes from a fixed set or from the configuration, but for
//! `model`, which is capped.

use std::fmt::Write;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashSet;
use prometheus::core::{Collector, Desc};
use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder,
};
use strum::IntoEnumIterator;

use crate::basics::{Api, Channel};
use crate::catalog;
use crate::journal::{OTHER, clip};
use crate::mend::answer::cut_prompt::CUT_PROMPT;
use crate::printable::safe;
use crate::record::{End, Outcome, Report};

/// Distinct values of the label `model`, beside `other`.
pub const MOST_MODELS: usize = 100;
/// The label's value for a turn that reached no upstream, named no model, or had no client.
const NONE: &str = "none";
/// `cached` is a part of `input`, and `estimated` is beside both that and `output`.
const TOKEN_KINDS: [&str; 4] = ["input", "cached", "output", "estimated"];

/// The metrics of one process.
pub struct Metrics {
    registry: Registry,
    pub(crate) turns: IntCounterVec,
    pub(crate) repairs: IntCounterVec,
    pub(crate) refusals: IntCounterVec,
    pub(crate) loops: IntCounterVec,
    pub(crate) retries: IntCounterVec,
    pub(crate) cut_prompts: IntCounter,
    tokens: IntCounterVec,
    pub(crate) client_tokens: IntCounterVec,
    upstream_tokens: IntCounterVec,
    budget_used: GaugeVec,
    turn_duration: HistogramVec,
    first_chunk: HistogramVec,
    hold: HistogramVec,
    pub(crate) upstream_resting: IntGaugeVec,
    pub(crate) upstream_rests: IntCounterVec,
    reloads: IntCounterVec,
    last_reload_failed: IntGauge,
    /// Turns under way. Whoever scrapes sets it.
    pub streams_active: IntGauge,
    /// The journal's size. Whoever scrapes sets it.
    pub journal_size: IntGauge,
    /// Records that went to the log.
    pub journal_dropped: IntCounter,
    /// Spans that the collector did not take.
    pub spans_dropped: IntCounter,
    /// The models that have a label of their own.
    models: Mutex<HashSet<String>>,
    descriptions: Vec<(Desc, &'static str)>,
}

impl Metrics {
    /// All metrics, with every known series at 0 under the model `other`.
    pub fn new<'a>(upstreams: impl IntoIterator<Item = &'a str>) -> prometheus::Result<Self> {
        let mut all = Builder::default();
        let durations = prometheus::exponential_buckets(0.01, 2.0, 17)?;
        let holds = prometheus::exponential_buckets(0.001, 4.0, 10)?;
        let build = options("build_info", "Always 1.");
        all.register("gauge", IntGaugeVec::new(build, &["version"])?)?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let resting = options(
            "upstream_resting",
            "1 from the failure that rests an upstream until it answers again.",
        );
        let budget_used = options(
            "budget_used_ratio",
            "The share of its budget that a client has used in this process.",
        );
        let metrics = Self {
            turns: all.counters(
                "turns_total",
                "Turns, by how they ended for the client and by their last upstream.",
                &["api", "upstream", "model", "outcome"],
            )?,
            repairs: all.counters("repairs_total", "Repairs that were made.", &["model", "stage", "rule"])?,
            refusals: all.counters(
                "refusals_total",
                "Defects that no rule could mend without a guess.",
                &["model", "stage", "reason"],
            )?,
            loops: all.counters("loops_total", "Loops that were found.", &["model", "channel"])?,
            retries: all.counters(
                "retries_total",
                "Attempts that another one followed, by their upstream and how they ended.",
                &["upstream", "reason"],
            )?,
            cut_prompts: all.counter("cut_prompts_total", "Turns of whose prompt the provider read only a part.")?,
            tokens: all.counters(
                "tokens_total",
                "Tokens of all attempts, as providers counted them.",
                &["model", "direction"],
            )?,
            client_tokens: all.counters(
                "client_tokens_total",
                "Tokens of all attempts: `input` (of which `cached`), `output`, and further `estimated` ones.",
                &["client", "kind"],
            )?,
            upstream_tokens: all.counters(
                "upstream_tokens_total",
                "Tokens that an upstream read (`input`), and the part that came from its cache (`cached`).",
                &["upstream", "kind"],
            )?,
            budget_used: all.register("gauge", GaugeVec::new(budget_used, &["client"])?)?,
            turn_duration: all.histograms(
                "turn_duration_seconds",
                "From a request to the end of its turn.",
                &durations,
            )?,
            first_chunk: all.histograms(
                "first_chunk_seconds",
                "From the start of a turn's last attempt to the first byte of its answer.",
                &durations,
            )?,
            hold: all.histograms("hold_seconds", "How long a turn's output was held back, in all.", &holds)?,
            upstream_resting: all.register("gauge", IntGaugeVec::new(resting, &["upstream"])?)?,
            upstream_rests: all.counters(
                "upstream_rests_total",
                "Rests of an upstream, or of one model there.",
                &["upstream"],
            )?,
            reloads: all.counters("reloads_total", "Reloads, which are `ok` or `failed`.", &["outcome"])?,
            last_reload_failed: all.gauge("last_reload_failed", "1 from a failed reload until one succeeds.")?,
            streams_active: all.gauge("streams_active", "Turns under way.")?,
            journal_size: all.gauge("journal_size_bytes", "The journal's file and its write-ahead log.")?,
            journal_dropped: all.counter(
                "journal_dropped_total",
                "Records that went to the log, since the journal or the JSON lines did not take them in time.",
            )?,
            spans_dropped: all.counter("spans_dropped_total", "Spans that the OTLP collector did not take.")?,
            models: Mutex::default(),
            registry: all.registry,
            descriptions: all.descriptions,
        };
        metrics.start_at_zero(upstreams);
        Ok(metrics)
    }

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

    /// Makes the series of `client`, so that Prometheus sees its first turn as an increase.
    pub fn start_client_at_zero(&self, client: &str) {
        for kind in TOKEN_KINDS {
            self.client_tokens.with_label_values(&[client, kind]);
        }
    }

    /// Replaces the share of its budget that each client has used.
    pub fn set_budgets<'a>(&self, shares: impl Iterator<Item = (&'a str, f64)>) {
        self.budget_used.reset();
        for (client, share) in shares.chain([(NONE, 0.0)]) {
            self.budget_used.with_label_values(&[client]).set(share);
        }
    }

    /// The text that Prometheus scrapes.
    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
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

    /// Prometheus sees an increase only in a series that it has scraped before, so the series that
    /// a model may need are made with its first turn.
    fn start_model_at_zero(&self, model: &str, api: Api, upstream: &str) {
        for channel in Channel::iter() {
            self.loops.with_label_values(&[model, channel.into()]);
        }
        for outcome in Outcome::iter() {
            self.turns
                .with_label_values(&[api.into(), upstream, model, outcome.into()]);
        }
        for direction in ["input", "output"] {
            self.tokens.with_label_values(&[model, direction]);
        }
        for histogram in [&self.turn_duration, &self.first_chunk, &self.hold] {
            histogram.with_label_values(&[api.into(), upstream]);
        }
    }

    /// Makes every known series that is missing, as after a reload has added `upstreams`.
    pub fn start_at_zero<'a>(&self, upstreams: impl IntoIterator<Item = &'a str>) {
        self.start_client_at_zero(NONE);
        for outcome in ["ok", "failed"] {
            self.reloads.with_label_values(&[outcome]);
        }
        for upstream in upstreams {
            self.upstream_resting.with_label_values(&[upstream]);
            self.upstream_rests.with_label_values(&[upstream]);
            for kind in &TOKEN_KINDS[..2] {
                self.upstream_tokens.with_label_values(&[upstream, kind]);
            }
            Api::iter().for_each(|api| self.start_model_at_zero(OTHER, api, upstream));
            for end in End::iter().filter(|end| {
                !matches!(
                    end,
                    End::Complete | End::Declined | End::Cancelled | End::Shutdown
                )
            }) {
                self.retries.with_label_values(&[upstream, end.into()]);
            }
        }
        for rule in catalog::repairs() {
            self.repairs
                .with_label_values(&[OTHER, rule.stage.into(), rule.name]);
        }
        for reason in catalog::refusals() {
            self.refusals
                .with_label_values(&[OTHER, reason.stage.into(), reason.name]);
        }
    }
}

/// Every metric, as a Markdown table.
pub fn reference() -> prometheus::Result<String> {
    let mut table =
        String::from("| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n");
    for (metric, kind) in Metrics::new([])?.descriptions {
        let labels: Vec<_> = metric
            .variable_labels
            .iter()
            .map(|label| format!("`{label}`"))
            .collect();
        let _ = writeln!(
            table,
            "| `{}` | {kind} | {} | {} |",
            metric.fq_name,
            labels.join(", "),
            metric.help
        );
    }
    Ok(table)
}

/// Registers metrics, and keeps what the reference says of them.
#[derive(Default)]
struct Builder {
    registry: Registry,
    descriptions: Vec<(Desc, &'static str)>,
}

impl Builder {
    fn counter(&mut self, name: &str, help: &str) -> prometheus::Result<IntCounter> {
        self.register("counter", IntCounter::with_opts(options(name, help))?)
    }

    fn counters(
        &mut self,
        name: &str,
        help: &str,
        labels: &[&str],
    ) -> prometheus::Result<IntCounterVec> {
        self.register("counter", IntCounterVec::new(options(name, help), labels)?)
    }

    fn gauge(&mut self, name: &str, help: &str) -> prometheus::Result<IntGauge> {
        self.register("gauge", IntGauge::with_opts(options(name, help))?)
    }

    fn histograms(
        &mut self,
        name: &str,
        help: &str,
        buckets: &[f64],
    ) -> prometheus::Result<HistogramVec> {
        let options = HistogramOpts::from(options(name, help)).buckets(buckets.to_vec());
        self.register(
            "histogram",
            HistogramVec::new(options, &["api", "upstream"])?,
        )
    }

    fn register<C: Collector + Clone + 'static>(
        &mut self,
        kind: &'static str,
        metric: C,
    ) -> prometheus::Result<C> {
        self.registry.register(Box::new(metric.clone()))?;
        self.descriptions.extend(
            metric
                .desc()
                .into_iter()
                .map(|description| (description.clone(), kind)),
        );
        Ok(metric)
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("corrigo")
}
