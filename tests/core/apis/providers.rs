//! What real providers do that no case of the corpus can express.
//!
//! Each line of `fixtures/exchanges.jsonl` is a request, the provider's answer, and what the client
//! must get. The expected values are model-labelled.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::Received;
use corrigo::record::{End, Outcome};
use corrigo::relay::{Answer, Relay, Step, Target, play};
use corrigo::settings::Settings;
use corrigo::turn::Finish;
use corrigo::wire::protocol;
use kit::client::received;
use kit::script::{ask, relay, run, turn};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Exchange {
    id: String,
    api: Api,
    /// The provider speaks Chat Completions.
    #[serde(default)]
    bridged: bool,
    request: String,
    status: u16,
    body: String,
    expect: Expectation,
}

#[derive(Deserialize)]
struct Expectation {
    verdict: Verdict,
    /// The fields of the turn that matter.
    #[serde(default)]
    turn: serde_json::Map<String, Value>,
    /// The most requests that the provider may get, if more than one.
    requests: Option<usize>,
    /// Text that the reply must hold.
    #[serde(default)]
    contains: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Unchanged,
    Repaired,
    Error,
}

fn summary(got: &Received) -> Value {
    let calls = got.turn.tool_calls.iter();
    let calls = calls
        .map(|call| json!({"name": call.name, "arguments": call.arguments.parse::<Value>().ok()}));
    let finish = match got.finish {
        Some(Finish::Stop) => "stop",
        Some(Finish::Length) => "length",
        _ => "other",
    };
    json!({"reasoning": got.turn.reasoning, "content": got.turn.content, "finish": finish,
        "tool_calls": calls.collect::<Value>()})
}

/// Plays `exchange` in reads of `read_size` bytes. Returns the reply if it is not the expected one.
fn wrong_reply(exchange: &Exchange, read_size: usize) -> Option<String> {
    let Exchange { api, expect, .. } = exchange;
    let served = if exchange.bridged { Api::Chat } else { *api };
    let answer = Answer {
        status: exchange.status,
        ..Answer::new(served, exchange.body.clone().into())
    };
    let played = play(
        relay(*api, &exchange.request.parse().unwrap()),
        &[answer],
        || read_size,
    );
    let reply = String::from_utf8_lossy(&played.output);
    let got = || {
        if *api == Api::Chat {
            Received::read(*api, &played.output)
        } else {
            received(*api, &played.output)
        }
    };
    let is_expected = match expect.verdict {
        Verdict::Unchanged => {
            reply == exchange.body && played.finished.report.outcome == Outcome::Clean
        }
        Verdict::Error => got().error.is_some(),
        Verdict::Repaired => {
            let got = got();
            let has_turn = expect
                .turn
                .iter()
                .all(|(key, value)| summary(&got)[key] == *value);
            got.error.is_none() && got.defect.is_none() && has_turn
        }
    };
    let holds = is_expected
        && played.requests.len() <= expect.requests.unwrap_or(1)
        && expect.contains.iter().all(|text| reply.contains(text));
    (!holds).then(|| {
        format!(
            "{}, after {} requests:\n{reply}",
            exchange.id,
            played.requests.len()
        )
    })
}

#[test]
fn every_exchange_gets_what_it_expects() {
    let exchanges = include_str!("../../fixtures/exchanges.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    let in_any_reads = |exchange| {
        [usize::MAX, 7, 1]
            .into_iter()
            .find_map(|size| wrong_reply(&exchange, size))
    };
    let failures: Vec<_> = exchanges.filter_map(in_any_reads).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_finish_reason_that_is_a_failure_is_tried_again() {
    let answers = [
        json!({"finish_reason": "network_error"}),
        json!({"content": "Teal."}),
    ];
    let answers = answers.map(|said| turn(said).stream(|| 4));
    let played = run(Api::Chat, Api::Chat, &ask(Api::Chat, true), &answers);
    assert_eq!(
        (
            &*Received::read(Api::Chat, &played.output).turn.content,
            played.requests.len()
        ),
        ("Teal.", 2)
    );
}

#[test]
fn a_turn_that_is_left_alone_for_its_finish_reason_is_on_record() {
    for (reason, rule) in [
        ("lunch_break", "unknown-finish"),
        ("repetition", "provider-cut-loop"),
    ] {
        let answer = turn(json!({"content": "So so", "finish_reason": reason})).stream(|| 4);
        let played = run(
            Api::Chat,
            Api::Chat,
            &ask(Api::Chat, true),
            std::slice::from_ref(&answer),
        );
        let report = played.finished.report;
        assert_eq!(
            (
                played.output,
                report.outcome,
                &*report.log.refusals[0].reason
            ),
            (answer, Outcome::Refused, rule)
        );
    }
}

#[test]
fn of_a_repeated_key_the_last_is_read_and_rewritten() {
    let body = r#"{"model":"x","model":"fast","messages":[]}"#;
    let request = protocol(Api::Chat).read(body.into());
    assert_eq!(request.model, "fast");
    let target = Target {
        name: "up".into(),
        api: Api::Chat,
        model: Some("real"),
        backups: Vec::new(),
    };
    let sent = Relay::new(request, Arc::default(), 1)
        .begin(&target)
        .unwrap();
    assert_eq!(sent, body.replace("fast", "real"));
}

#[test]
fn white_space_before_an_answer_is_progress() {
    let mut relay = relay(Api::Chat, &ask(Api::Chat, false));
    relay
        .begin(&Target {
            name: "up".into(),
            api: Api::Chat,
            model: None,
            backups: Vec::new(),
        })
        .unwrap();
    relay.accept();
    for count in 1..=3 {
        assert_eq!(
            (relay.push(b"  \n\n", &mut Vec::new()), relay.progress()),
            (Step::Read, count)
        );
    }
    assert!(!relay.has_begun());
    assert_eq!(
        (relay.push(b"{", &mut Vec::new()), relay.has_begun()),
        (Step::Read, true)
    );
}

#[test]
fn a_hosted_tools_events_are_not_kept_and_its_items_have_a_cap() {
    let api = Api::Responses;
    let item = json!({"type": "image_generation_call", "id": "ig_1"});
    let image = "A".repeat(500);
    let partial = json!({"type": "response.image_generation_call.partial_image", "output_index": 0, "image": image});
    let whole = json!({"type": "response.output_item.added", "item": {"type": "image_generation_call", "result": image}});
    for (repeated, end) in [(partial, End::Complete), (whole, End::TooLarge)] {
        let opening = [
            json!({"type": "response.created", "response": {"id": "resp_1"}}),
            json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        ];
        let closing =
            json!({"type": "response.completed", "response": {"id": "resp_1", "output": [item]}});
        let events = opening
            .into_iter()
            .chain(vec![repeated; 100])
            .chain([closing]);
        let answer = Answer::new(
            api,
            events
                .flat_map(|event| format!("data: {event}\n\n").into_bytes())
                .collect(),
        );
        let settings = Settings {
            max_event: 1000,
            max_held: 1000,
            ..Settings::default()
        };
        let relay = Relay::new(
            protocol(api).read(ask(api, true).to_string().into()),
            Arc::new(settings),
            1,
        );
        assert_eq!(
            play(relay, &[answer], || 97).finished.report.attempts[0].end,
            end
        );
    }
}
