//! Declares each metric in one line.

use prometheus::core::{Collector, Desc};
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
};

/// Registers metrics, and keeps what the reference says of them.
#[derive(Default)]
pub struct Builder {
    pub registry: Registry,
    pub descriptions: Vec<(Desc, &'static str)>,
}

impl Builder {
    pub fn counter(&mut self, name: &str, help: &str) -> prometheus::Result<IntCounter> {
        self.register("counter", IntCounter::with_opts(options(name, help))?)
    }

    pub fn counters(
        &mut self,
        name: &str,
        help: &str,
        labels: &[&str],
    ) -> prometheus::Result<IntCounterVec> {
        self.register("counter", IntCounterVec::new(options(name, help), labels)?)
    }

    pub fn gauge(&mut self, name: &str, help: &str) -> prometheus::Result<IntGauge> {
        self.register("gauge", IntGauge::with_opts(options(name, help))?)
    }

    pub fn histograms(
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

    pub fn register<C: Collector + Clone + 'static>(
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

pub fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("corrigo")
}
