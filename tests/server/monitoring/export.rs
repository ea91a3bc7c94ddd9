//! Records as JSON lines, and spans over OTLP.

use std::fs;

use serde_json::{Value, json};

use crate::support::journal::{SOUND, TRAILING_COMMA, ask, echo, id_of, lines, request};
use crate::support::{Launch, Message, Mock, Proxy, chat, eventually, post};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

fn exporting(mock: &Mock, collector: &Mock) -> Launch {
    Launch::before(mock).env(
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        &format!("http://{}", collector.address),
    )
}

fn ask_within(proxy: &Proxy, traceparent: &str) -> Message {
    post(
        proxy.address,
        chat::PATH,
        &[("traceparent", traceparent)],
        request("m", SOUND).to_string(),
    )
}

fn spans_after_exit(mut proxy: Proxy, collector: &Mock) -> Vec<Value> {
    proxy.signal("TERM");
    assert!(proxy.wait().success());
    let spans = |export: &Message| {
        export.json()["resourceSpans"][0]["scopeSpans"][0]["spans"]
            .as_array()
            .unwrap()
            .clone()
    };
    collector.requests().iter().flat_map(spans).collect()
}

fn attribute(holder: &Value, key: &str) -> Value {
    let pair = holder["attributes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pair| pair["key"] == key);
    pair.map_or(Value::Null, |pair| {
        pair["value"]
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .clone()
    })
}

#[test]
fn a_record_is_in_the_file_before_the_turn_ends_and_the_file_can_be_rotated() {
    let mock = echo();
    let proxy = Launch::before(&mock)
        .args(["--records", "records.jsonl"])
        .start();
    let path = proxy.journal().with_file_name("records.jsonl");
    ask(&proxy, "m", SOUND);
    ask(&proxy, "m", TRAILING_COMMA);
    let are_filed = |from: usize| {
        let (filed, stored) = (
            lines(&fs::read_to_string(&path).unwrap_or_default()),
            proxy.records(),
        );
        filed.len() == 1 && stored.get(from..) == Some(&filed)
    };
    // Only a machine that stalls a writer for 250 ms lets the turn end first, and that is counted.
    assert!(are_filed(0) || proxy.metric("corrigo_journal_dropped_total", "") > 0.0);
    eventually("the record is in the file", || are_filed(0));
    fs::rename(&path, path.with_extension("1")).unwrap();
    ask(&proxy, "m", TRAILING_COMMA);
    eventually("the next is in a new file", || are_filed(1));
}

#[test]
fn a_replica_with_no_journal_prints_its_records_and_writes_no_file() {
    let mock = echo();
    let proxy = Launch::before(&mock)
        .args(["--journal", "off", "--records", "stdout"])
        .start();
    let id = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    eventually("the record is printed", || proxy.log().contains("\n{"));
    assert_eq!(
        lines(
            proxy
                .log()
                .lines()
                .find(|line| line.starts_with('{'))
                .unwrap()
        )[0]["id"],
        id
    );
    assert!(!proxy.journal().exists());
}

#[test]
fn each_attempt_is_a_client_span_in_the_callers_trace() {
    let (mock, collector) = (
        Mock::streaming(["{}", TRAILING_COMMA].map(chat::call_turn)),
        Mock::answering(200, "{}"),
    );
    let proxy = exporting(&mock, &collector)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
        .start();
    let id = id_of(&ask_within(&proxy, &format!("00-{TRACE}-{PARENT}-01")));
    let spans = spans_after_exit(proxy, &collector);

    let export = &collector.requests()[0];
    assert_eq!(
        (export.target(), export.header("x-team")),
        ("/v1/traces", Some("a b"))
    );
    assert_eq!(
        attribute(
            &export.json()["resourceSpans"][0]["resource"],
            "service.name"
        ),
        "corrigo"
    );
    assert_eq!(spans.len(), 2);
    assert_ne!(spans[0]["spanId"], spans[1]["spanId"]);
    for (span, sent) in spans.iter().zip(mock.requests()) {
        assert_eq!(
            [&span["traceId"], &span["parentSpanId"], &span["name"]],
            [TRACE, PARENT, "chat m"]
        );
        assert_eq!(
            (&span["kind"], attribute(span, "corrigo.id")),
            (&json!(3), json!(id))
        );
        assert_eq!(
            attribute(span, "server.port"),
            mock.address.port().to_string()
        );
        assert_eq!(
            sent.header("traceparent").unwrap(),
            format!("00-{TRACE}-{}-01", span["spanId"].as_str().unwrap())
        );
    }
    assert_eq!(
        [0, 1].map(|span| attribute(&spans[span], "error.type")),
        [json!("invalid-call"), Value::Null]
    );
    let [id, model, finish] = ["id", "model", "finish_reasons"]
        .map(|name| attribute(&spans[1], &format!("gen_ai.response.{name}")));
    assert_eq!(
        [id, model, finish],
        [
            json!("c1"),
            json!("m"),
            json!({"values": [{"stringValue": "tool_calls"}]})
        ]
    );
    let repair = &spans[1]["events"][0];
    assert_eq!(
        (&repair["name"], attribute(repair, "gen_ai.tool.name")),
        (&json!("corrigo.repair"), json!("bash"))
    );
}

#[test]
fn an_unsampled_trace_passes_untouched_and_a_malformed_one_is_replaced() {
    let (mock, collector) = (echo(), Mock::answering(200, "{}"));
    let (unsampled, sampled) = (
        format!("00-{TRACE}-{PARENT}-00"),
        format!("00-{TRACE}-{PARENT}-01"),
    );
    let proxy = exporting(&mock, &collector).start();
    ask_within(&proxy, &unsampled);
    ask_within(&proxy, "00-nonsense");
    ask_within(&Launch::before(&mock).start(), &sampled);
    let [span] = &spans_after_exit(proxy, &collector)[..] else {
        panic!("not one span")
    };
    let own = format!(
        "00-{}-{}-01",
        span["traceId"].as_str().unwrap(),
        span["spanId"].as_str().unwrap()
    );
    let sent: Vec<_> = mock
        .requests()
        .iter()
        .map(|request| request.header("traceparent").unwrap().to_owned())
        .collect();
    assert_eq!(sent, [unsampled, own, sampled]);
}

#[test]
fn a_silent_collector_holds_up_neither_turns_nor_the_exit() {
    let (mock, collector) = (echo(), Mock::start(|peer| peer.hang()));
    let mut proxy = exporting(&mock, &collector)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
        .start();
    ask(&proxy, "m", SOUND);
    eventually("an export hangs", || !collector.requests().is_empty());
    assert!((0..20).all(|_| chat::assemble(&ask(&proxy, "m", TRAILING_COMMA)).arguments == SOUND));
    proxy.signal("TERM");
    assert!(proxy.wait().success());
    assert_eq!(proxy.records().len(), 20);
}

#[test]
fn spans_that_a_collector_refuses_or_rejects_are_counted_and_not_sent_again() {
    for (status, body) in [
        (400, "{}"),
        (200, r#"{"partialSuccess": {"rejectedSpans": "1"}}"#),
        (200, r#"{"partialSuccess": {"rejectedSpans": 1}}"#),
    ] {
        let (mock, collector) = (echo(), Mock::answering(status, body));
        let proxy = exporting(&mock, &collector).start();
        ask(&proxy, "m", SOUND);
        eventually("the loss is logged", || {
            proxy.log().contains("cannot write to the OTLP collector")
        });
        assert_eq!(
            (
                proxy.metric("corrigo_spans_dropped_total", ""),
                collector.requests().len()
            ),
            (1.0, 1)
        );
    }
}

#[test]
fn a_busy_collector_gets_the_spans_again_with_their_cached_and_reasoning_tokens() {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens_details": {"reasoning_tokens": 5}}});
    let mock =
        Mock::streaming([chat::call_turn(SOUND)
            .replace("data: [DONE]", &format!("data: {usage}\n\ndata: [DONE]"))]);
    let collector = Mock::start(|peer| {
        // An answer that takes a moment would miss a timeout of 0, if that were a limit.
        std::thread::sleep(std::time::Duration::from_millis(20));
        let status = if peer.number < 2 { 503 } else { 200 };
        peer.whole(status, &[("retry-after", "0")], "{}")
    });
    let proxy = exporting(&mock, &collector)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
        .start();
    ask(&proxy, "m", SOUND);
    eventually("the third try has come", || collector.requests().len() == 3);
    assert_eq!(proxy.metric("corrigo_spans_dropped_total", ""), 0.0);
    let spans = spans_after_exit(proxy, &collector);
    assert!(spans.len() == 3 && spans[0] == spans[2]);
    let counts = ["cache_read.input_tokens", "reasoning.output_tokens"];
    assert_eq!(
        counts.map(|name| attribute(&spans[2], &format!("gen_ai.usage.{name}"))),
        ["80", "5"]
    );
}

#[test]
fn a_protocol_other_than_json_gets_a_warning() {
    let (mock, collector) = (echo(), Mock::answering(200, "{}"));
    for (protocol, warns) in [
        ("grpc", true),
        ("http/protobuf", true),
        ("http/json", false),
    ] {
        let proxy = exporting(&mock, &collector)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .start();
        assert_eq!(
            proxy.log().contains("OTEL_EXPORTER_OTLP_PROTOCOL"),
            warns,
            "{protocol}"
        );
    }
}
