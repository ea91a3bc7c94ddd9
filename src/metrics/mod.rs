//! The Prometheus metrics. Every label comes from a fixed set or from the configuration, but for
//! `model`, which is capped.

mod builder;
mod observe;
mod zeros;

use std::fmt::Write;
use std::sync::Mutex;

use foldhash::HashSet;
use prometheus::core::Desc;
use prometheus::{
    GaugeVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry, TextEncoder,
};

use self::builder::{Builder, options};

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
    pub(crate) denials: IntCounterVec,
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
    /// All metrics. Those with labels have no series yet.
    pub fn new() -> prometheus::Result<Self> {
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
        Ok(Self {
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
            denials: all.counters(
                "denials_total",
                "Calls that a rule of the policy denied or observed.",
                &["rule", "action"],
            )?,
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
        })
    }

    /// The text that Prometheus scrapes.
    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// Every metric, as a Markdown table.
pub fn reference() -> prometheus::Result<String> {
    let mut table =
        String::from("| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n");
    for (metric, kind) in Metrics::new()?.descriptions {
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
