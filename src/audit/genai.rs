//! OpenTelemetry's names for generative AI, as of its conventions 1.41. The names still change, so
//! they stand here alone.

use std::collections::HashMap;

use hyper::Uri;
use serde_json::{Value, json};

use super::spans::TracedTurn;
use crate::basics::{Api, Usage};
use crate::journal::clip;
use crate::json::Raw;
use crate::record::{Attempt, Effect, Fired};
use crate::turn::Finish;

const KIND_CLIENT: u8 = 3;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;
/// The most events on a span, as in OpenTelemetry's SDKs.
const MOST_EVENTS: usize = 128;

/// What a provider said about the answer that a turn ended with.
pub struct AnswerInfo {
    attempt: usize,
    id: Option<String>,
    model: Option<String>,
    finish: Option<String>,
}

impl AnswerInfo {
    pub fn new(attempt: usize, opening: &str, finish: Option<&Finish>) -> Self {
        let name =
            |field: Raw<'_>| Some(clip(&field.text()).to_owned()).filter(|name| !name.is_empty());
        let [id, model] = Raw::new(opening).fields(["id", "model"]).map(name);
        let finish = finish.map(|finish| match finish {
            // The provider's own word could be anything.
            Finish::Other(_) => "other".to_owned(),
            finish => finish.word().to_owned(),
        });
        Self {
            attempt,
            id,
            model,
            finish,
        }
    }
}

/// The body of an export.
pub fn export(resource: &[(String, String)], spans: Vec<Value>) -> Value {
    let resource = attributes(
        resource
            .iter()
            .map(|(key, value)| (key.as_str(), json!(value))),
    );
    let mut scoped = json!({"scope": {"name": "corrigo", "version": env!("CARGO_PKG_VERSION")}});
    scoped["spans"] = Value::Array(spans);
    json!({"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": [scoped]}]})
}

/// A span for each attempt of `turn`.
pub fn spans<'a>(
    turn: &'a TracedTurn,
    upstreams: &'a HashMap<String, Uri>,
) -> impl Iterator<Item = Value> + 'a {
    let TracedTurn {
        context, record, ..
    } = turn;
    record.report.attempts.iter().enumerate().map(move |(number, attempt)| {
        let at = |milliseconds: u64| (record.time.as_nanosecond() + i128::from(milliseconds) * 1_000_000).to_string();
        let end = at(attempt.timing.end_ms.max(attempt.timing.start_ms));
        json!({
            "traceId": format!("{:032x}", context.trace),
            "spanId": format!("{:016x}", context.span_id(number)),
            "parentSpanId": context.parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
            "name": format!("chat {}", record.report.model),
            "kind": KIND_CLIENT,
            "startTimeUnixNano": at(attempt.timing.start_ms),
            "endTimeUnixNano": end,
            "attributes": span_attributes(turn, number, attempt, upstreams.get(&*attempt.upstream)),
            "events": events(turn, number, &end),
            "status": {"code": if record.report.has_failed(attempt) { STATUS_ERROR } else { STATUS_UNSET }},
        })
    })
}

fn span_attributes(
    turn: &TracedTurn,
    number: usize,
    attempt: &Attempt,
    server: Option<&Uri>,
) -> Vec<Value> {
    let (report, timing) = (&turn.record.report, attempt.timing);
    let first_chunk = timing
        .first_byte_ms
        .filter(|_| turn.is_stream)
        .map(|at| at.saturating_sub(timing.start_ms));
    let port = server.map(|url| {
        url.port_u16()
            .unwrap_or(if url.scheme_str() == Some("https") {
                443
            } else {
                80
            })
    });
    let error = attempt
        .status
        .map_or_else(|| attempt.end.to_string(), |status| status.to_string());
    let answer = turn
        .answer
        .as_ref()
        .filter(|answer| answer.attempt == number);
    // A provider that does not count a part has not said that it is 0.
    let part = |count: fn(Usage) -> u64| json!(attempt.usage.map(count).filter(|count| *count > 0));
    attributes([
        ("gen_ai.operation.name", json!("chat")),
        // The conventions ask for the flavour of the API where the provider behind it is unknown.
        (
            "gen_ai.provider.name",
            json!(if report.api == Api::Messages {
                "anthropic"
            } else {
                "openai"
            }),
        ),
        ("gen_ai.request.model", json!(report.model)),
        ("gen_ai.request.stream", json!(turn.is_stream)),
        ("gen_ai.response.id", json!(answer.map(|answer| &answer.id))),
        (
            "gen_ai.response.model",
            json!(answer.map(|answer| &answer.model)),
        ),
        (
            "gen_ai.response.finish_reasons",
            json!(answer.and_then(|answer| Some([answer.finish.as_ref()?]))),
        ),
        (
            "gen_ai.response.time_to_first_chunk",
            json!(first_chunk.map(|milliseconds| milliseconds as f64 / 1000.0)),
        ),
        (
            "gen_ai.usage.input_tokens",
            json!(attempt.usage.map(|usage| usage.input)),
        ),
        (
            "gen_ai.usage.output_tokens",
            json!(attempt.usage.map(|usage| usage.output)),
        ),
        (
            "gen_ai.usage.cache_read.input_tokens",
            part(|usage| usage.cached),
        ),
        (
            "gen_ai.usage.cache_creation.input_tokens",
            part(|usage| usage.cache_written),
        ),
        (
            "gen_ai.usage.reasoning.output_tokens",
            part(|usage| usage.reasoning),
        ),
        ("server.address", json!(server.and_then(Uri::host))),
        ("server.port", json!(port)),
        (
            "error.type",
            json!(report.has_failed(attempt).then_some(error)),
        ),
        ("corrigo.cause", json!(attempt.cause)),
        ("corrigo.id", json!(turn.record.id)),
        ("corrigo.client", json!(turn.record.caller.client)),
        ("corrigo.outcome", json!(report.outcome)),
        ("corrigo.upstream", json!(attempt.upstream)),
    ])
}

fn events(turn: &TracedTurn, attempt: usize, time: &str) -> Vec<Value> {
    let event = |Fired {
                     effect,
                     stage,
                     rule,
                     site,
                     ..
                 }| {
        let name = format!("corrigo.{}", <&str>::from(effect));
        let attributes = attributes([
            ("corrigo.stage", json!(stage)),
            ("corrigo.rule", json!(rule)),
            ("gen_ai.tool.name", json!(site.tool)),
            ("corrigo.schema", json!(site.schema)),
            ("corrigo.parameter", json!(site.parameter)),
        ]);
        json!({"timeUnixNano": time, "name": name, "attributes": attributes})
    };
    let fired = turn.record.report.fired();
    fired
        .filter(|fired| fired.attempt == attempt && fired.effect != Effect::Note)
        .map(event)
        .take(MOST_EVENTS)
        .collect()
}

/// OTLP's list of keys and typed values. Nulls are left out.
fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<Value> {
    pairs
        .into_iter()
        .filter_map(|(key, value)| Some(json!({"key": key, "value": typed(value)?})))
        .collect()
}

fn typed(value: Value) -> Option<Value> {
    Some(match value {
        Value::String(text) => json!({"stringValue": text}),
        Value::Bool(truth) => json!({"boolValue": truth}),
        Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
        Value::Number(number) => json!({"intValue": number.as_i64()?.to_string()}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": Vec::from_iter(items.into_iter().filter_map(typed))}})
        }
        Value::Null | Value::Object(_) => return None,
    })
}
