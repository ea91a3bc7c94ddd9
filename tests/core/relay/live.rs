//! Calls and JSON content that stream before the turn's end is known.

use std::sync::Arc;
use std::time::Duration;

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::json::Raw;
use corrigo::record::End;
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::wire::protocol;
use kit::client::received;
use kit::script::{answer, request_in};
use kit::turns::{self, turn};
use serde_json::{Value, json};

use crate::corpus::{CASES, TOOLBOX};

/// The client's API and the provider's, wherever a call comes and goes in pieces.
const ROUTES: [(Api, Api); 5] = [
    (Api::Chat, Api::Chat),
    (Api::Messages, Api::Messages),
    (Api::Messages, Api::Chat),
    (Api::Responses, Api::Responses),
    (Api::Responses, Api::Chat),
];
const LONG: &str = "echo a command that is long enough to stream, and then some more of it";

fn play_with(api: Api, request: &Value, call_hold: Option<Duration>, answers: &[Answer]) -> Played {
    let settings = Settings {
        call_hold,
        capture: true,
        ..Settings::default()
    };
    let request = protocol(api).read(request.to_string().into());
    play(Relay::new(request, Arc::new(settings), 1), answers, || 211)
}

fn play_live(api: Api, answers: &[Answer]) -> Played {
    let request = request_in(api, &turns::request(json!({}))).unwrap();
    play_with(api, &request, Some(Duration::ZERO), answers)
}

fn calls_of(received: &Received) -> Vec<(&str, &str)> {
    let calls = received.turn.tool_calls.iter();
    calls
        .map(|call| (&*call.name, call.arguments.trim()))
        .collect()
}

/// `turn` with a long text at the start of its first call's first string, so that this streams.
fn lengthened(turn: &Upstream) -> Upstream {
    let mut turn = turn.clone();
    let arguments = &mut turn.tool_calls[0].arguments;
    if let Some(at) = [": \"", ":\""]
        .iter()
        .find_map(|key_end| Some(arguments.find(key_end)? + key_end.len()))
    {
        arguments.insert_str(at, LONG);
    }
    turn
}

#[test]
fn every_case_gets_the_held_arguments_or_the_providers_or_an_error() {
    let mut streamed = 0;
    for case in CASES
        .iter()
        .filter(|case| !case.upstream.tool_calls.is_empty())
    {
        if case.upstream.cycle.is_some() || case.upstream.whole().len() > 4000 {
            continue;
        }
        let chat = serde_json::from_str(&case.chat_request(&TOOLBOX, true).unwrap());
        let ways = [case.upstream.clone(), lengthened(&case.upstream)];
        for ((api, served), turn) in ROUTES
            .iter()
            .flat_map(|&route| ways.iter().map(move |turn| (route, turn)))
        {
            let Some(request) = chat.as_ref().ok().and_then(|chat| request_in(api, chat)) else {
                continue;
            };
            let mut random = fastrand::Rng::with_seed(streamed);
            let sizes = if std::ptr::eq(turn, &ways[0]) {
                1..=1
            } else {
                1..=14
            };
            let answers = [answer(served, turn, true, || random.usize(sizes.clone()))];
            let held = play_with(api, &request, None, &answers).output;
            let live = play_with(api, &request, Some(Duration::ZERO), &answers).output;
            if live == held {
                continue;
            }
            streamed += 1;
            let place = format!("{} from {served} to {api}: {:?}", case.id, turn.tool_calls);
            assert!(
                held != answers[0].body || live == held,
                "a sound turn changed: {place}"
            );
            let (got, own) = (received(api, &live), received(served, &answers[0].body));
            let is_as_it_came = live == answers[0].body
                || (got.defect.is_none() && calls_of(&got) == calls_of(&own));
            let is_as_held =
                got.defect.is_none() && calls_of(&got) == calls_of(&received(api, &held));
            assert!(
                is_as_held || is_as_it_came || got.error.is_some(),
                "{place}\n{got}"
            );
        }
    }
    assert!(streamed > 500, "only {streamed} turns streamed a call");
}

#[test]
fn a_call_that_dies_anywhere_never_parses_and_ends_in_an_error() {
    let arguments = json!({"command": LONG, "timeout": 5}).to_string();
    for (api, served) in ROUTES {
        let body = answer(served, &turn("", "Running it.", &[&arguments]), true, || 6).body;
        let text = String::from_utf8(body).unwrap();
        let finish = [
            "\"finish_reason\":\"",
            "message_delta",
            "response.completed",
        ];
        let finish = finish.iter().find_map(|mark| text.find(mark)).unwrap();
        let mut longest = 0;
        for (end, _) in text[..finish].match_indices("\n\n") {
            let dead = Answer {
                interruption: Some((End::Dead, "gone".into())),
                ..Answer::new(served, text[..end + 2].into())
            };
            let output = String::from_utf8(play_live(api, &[dead]).output).unwrap();
            let events = output
                .lines()
                .filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
            let piece = |event: Value| {
                let pointers = [
                    "/choices/0/delta/tool_calls/0/function/arguments",
                    "/delta/partial_json",
                ];
                let own = (event["type"] == "response.function_call_arguments.delta")
                    .then(|| &event["delta"]);
                let piece =
                    own.or_else(|| pointers.iter().find_map(|pointer| event.pointer(pointer)));
                piece?.as_str().map(str::to_owned)
            };
            let sent: String = events.filter_map(piece).collect();
            assert!(
                arguments.starts_with(&sent) && !Raw::is_valid(&sent),
                "{api}: {sent}"
            );
            assert!(!output.contains("arguments.done"), "{output}");
            assert!(
                received(api, output.as_bytes()).error.is_some(),
                "{api}: {output}"
            );
            longest = longest.max(sent.len());
        }
        assert!(
            longest > LONG.len() - 6,
            "{served} to {api} sent {longest} bytes"
        );
    }
}

#[test]
fn the_end_of_a_streaming_call_is_still_mended() {
    let broken = format!(r#"{{"command": "{LONG} "quoted" words", "timeout": "5",}}"#);
    for (api, served) in ROUTES {
        let answers = [answer(
            served,
            &turn("Hm.", "Running it.", &[&broken, r#"{"command": "ls"}"#]),
            true,
            || 5,
        )];
        let got = received(api, &play_live(api, &answers).output);
        let arguments = turns::arguments_of(&got)
            .into_iter()
            .map(|text| text.parse().unwrap());
        let mended = json!({"command": format!("{LONG} \"quoted\" words"), "timeout": 5});
        assert_eq!(
            arguments.collect::<Vec<Value>>(),
            [mended, json!({"command": "ls"})],
            "{got}"
        );
        assert_eq!(
            (&*got.turn.reasoning, &*got.turn.content),
            ("Hm.", "Running it.")
        );
    }
}

#[test]
fn a_repair_of_what_has_gone_out_is_refused_and_a_replay_says_the_same() {
    // Only `\d` shows that the `\t` before it was no tab.
    let undoubled = r#"{"command": "c:\temp\tests_of_the_parser_and_of_the_printer\tables\data"}"#;
    let answer = turns::streamed(&turn("", "", &[undoubled]));
    let due = Answer {
        call_due_at: Some(400),
        ..answer.clone()
    };
    let request = turns::request(json!({}));
    let hold = Settings::default().call_hold;

    let held = play_with(Api::Chat, &request, hold, std::slice::from_ref(&answer));
    assert!(!held.finished.report.log.repairs.is_empty());
    let live = play_with(Api::Chat, &request, hold, &[due]);
    assert!(live.output == answer.body && live.requests.len() == 1);
    assert_eq!(
        live.finished.report.log.refusals[0].reason,
        "sent-too-early"
    );
    let capture = live.finished.trace.capture.unwrap();
    assert!(capture.replay(&Settings::default()).output == answer.body);
}

#[test]
fn json_content_goes_out_before_its_end_and_is_still_mended() {
    let request = turns::request(json!({"tools": [], "response_format": {"type": "json_object"}}));
    for content in [
        r#"{"sizes": [1, 2, 3, 4, 5, 6, 7, 8, 9],}"#,
        r#"{"a": "x", "b": "y", "c": "zzzzzzz",}"#,
    ] {
        let body = turn("", content, &[]).stream(|| 1);
        let (mut relay, mut early) = (turns::relay(&request, Settings::default()), Vec::new());
        let target = corrigo::relay::Target {
            name: "a".into(),
            api: Api::Chat,
            model: None,
            backups: Vec::new(),
        };
        relay.begin(&target).unwrap();
        relay.accept();
        let _ = relay.push(&body, &mut early);
        assert!(
            early.len() * 3 > body.len() * 2,
            "{} of {} bytes",
            early.len(),
            body.len()
        );
        let (_, got) = turns::run(
            &request,
            Settings::default(),
            &[Answer::new(Api::Chat, body)],
        );
        assert_eq!(got.turn.content, content.replace(",}", "}"));
    }
}
