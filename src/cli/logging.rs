//! The process's own log.

use std::sync::Arc;

use anstream::{AutoStream, ColorChoice};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

use super::stderr::Stderr;
use crate::config::{LogFormat, Values};

/// Sends the log to stderr, as `log` and `log_format` say.
pub fn init(values: &Values) {
    let has_colour = AutoStream::choice(&std::io::stderr()) != ColorChoice::Never;
    init_to(values, Arc::new(Stderr::start()), has_colour);
}

/// Sends the log to `writer`.
pub fn init_to(
    values: &Values,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    has_colour: bool,
) {
    let layer = fmt::layer().with_writer(writer).log_internal_errors(false);
    let layer = match values.log_format {
        LogFormat::Text => layer.with_ansi(has_colour).with_target(false).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    // Libraries log headers and frames at their lower levels, keys among them.
    let own_or_grave = tracing_subscriber::filter::filter_fn(|event| {
        event.target().starts_with("corrigo") || *event.level() <= tracing::Level::WARN
    });
    let filter = values.log.parse::<Targets>().unwrap_or_default();
    tracing_subscriber::registry()
        .with(layer)
        .with(filter)
        .with(own_or_grave)
        .init();
}
