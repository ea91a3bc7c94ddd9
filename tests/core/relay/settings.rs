//! Modes, limits and edits to the request.

use corrigo::basics::Api;
use corrigo::record::{End, Outcome};
use corrigo::relay::{Answer, Step, Target};
use corrigo::settings::{Mode, Settings};
use kit::turns::{awkward_text, chunks, relay, request, run, streamed, turn};
use serde_json::{Value, json};

type SetMode = fn(&mut Settings) -> &mut Mode;

#[test]
fn off_and_observe_change_nothing_and_observe_records() {
    let leak = r#"<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#;
    let defects: [(SetMode, _); 5] = [
        (
            |settings| &mut settings.json,
            turn("", "", &[r#"{"command": "ls",}"#]),
        ),
        (
            |settings| &mut settings.coerce,
            turn("", "", &[r#"{"command": "ls", "timeout": "5"}"#]),
        ),
        (|settings| &mut settings.leak, turn("", leak, &[])),
        (
            |settings| &mut settings.think,
            turn("", "<think>Hm.</think>Yes.", &[]),
        ),
        (
            |settings| &mut settings.loops,
            turn("", &"Let me check the file again. ".repeat(200), &[]),
        ),
    ];
    for (mode_of, defect) in defects {
        let answer = [streamed(&defect)];
        for mode in [Mode::On, Mode::Observe, Mode::Off] {
            let mut settings = Settings::default();
            *mode_of(&mut settings) = mode;
            let (played, _) = run(&request(json!({})), settings, &answer);
            let report = played.finished.report;
            assert_eq!(
                played.output == answer[0].body,
                mode != Mode::On,
                "{mode}: {report:?}"
            );
            assert_eq!(
                report.outcome == Outcome::Clean,
                mode != Mode::On,
                "{mode}: {report:?}"
            );
            assert_eq!(report.is_notable(), mode != Mode::Off, "{mode}: {report:?}");
        }
    }
}

#[test]
fn text_with_log_probabilities_or_several_choices_is_left_alone() {
    let answer = [streamed(&turn("", "<think>Hm.</think>Yes.", &[]))];
    for fields in [json!({"logprobs": true}), json!({"n": 2})] {
        assert!(run(&request(fields), Settings::default(), &answer).0.output == answer[0].body);
    }
}

#[test]
fn a_long_tool_result_is_shortened_the_same_way_on_every_turn() {
    let result = json!({"role": "tool", "content": format!("head{}tail", "é".repeat(500))});
    let settings = Settings {
        tool_result_budget: Some(101),
        ..Settings::default()
    };
    let sent = [
        json!([result]),
        json!([result, {"role": "user", "content": "x".repeat(500)}]),
    ]
    .map(|messages| {
        let (played, _) = run(
            &request(json!({"messages": messages})),
            settings.clone(),
            &[streamed(&turn("", "Ok.", &[]))],
        );
        assert_eq!(played.finished.report.log.notes[0].rule, "result-budget");
        serde_json::from_slice::<Value>(&played.requests[0]).unwrap()["messages"].take()
    });
    let shortened = sent[0][0]["content"].as_str().unwrap();
    assert!(
        shortened.starts_with("head")
            && shortened.ends_with("tail")
            && shortened.contains("908 bytes"),
        "{shortened}"
    );
    assert_eq!(
        (&sent[0][0], sent[1][1]["content"].as_str().unwrap().len()),
        (&sent[1][0], 500)
    );
}

#[test]
fn an_endless_event_and_endless_arguments_are_refused() {
    let settings = Settings {
        max_event: 2000,
        max_held: 2000,
        ..Settings::default()
    };
    let arguments =
        json!({"command": awkward_text(&mut fastrand::Rng::with_seed(0), 500)}).to_string();
    for answer in [
        Answer::new(Api::Chat, [b"data: ".as_slice(), &[b'x'; 5000]].concat()),
        streamed(&turn("", "", &[&arguments])),
    ] {
        let (played, got) = run(&request(json!({})), settings.clone(), &[answer]);
        assert_eq!(
            played
                .finished
                .report
                .attempts
                .iter()
                .map(|attempt| attempt.end)
                .collect::<Vec<_>>(),
            [End::TooLarge]
        );
        assert!(got.error.unwrap().contains("2000 bytes"));
    }
}

#[test]
fn text_flows_at_once_and_a_call_waits_behind_keep_alives() {
    let stream =
        String::from_utf8(turn("", "Sure.", &[r#"{"command":"ls"}"#]).stream(|| 99)).unwrap();
    let mut relay = relay(&request(json!({})), Settings::default());
    relay
        .begin(&Target {
            name: "u".into(),
            api: Api::Chat,
            model: None,
            backups: Vec::new(),
        })
        .unwrap();
    relay.accept();
    for (position, event) in stream.split_inclusive("\n\n").enumerate() {
        let mut out = Vec::new();
        assert!(!matches!(
            relay.push(event.as_bytes(), &mut out),
            Step::Over(_)
        ));
        assert_eq!(out, if position < 2 { event.as_bytes() } else { b"" });
    }
    let mut out = Vec::new();
    relay.keep_alive(&mut out);
    let chunk: Value = serde_json::from_slice(&out[6..]).unwrap();
    assert_eq!(
        (&chunk["id"], &chunk["choices"][0]["delta"]),
        (&json!("chatcmpl-1"), &json!({}))
    );
}

#[test]
fn unknown_fields_survive_a_repair() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let call = json!({"index": 0, "id": "a", "function": {"name": "bash", "arguments": "{'command': 'ls'}"}, "extra_content": signature});
    let answer = chunks(&[
        json!({"delta": {"content": "<think>Hm.</think>"}}),
        json!({"delta": {"reasoning_details": [{"data": "sealed"}]}}),
        json!({"delta": {"tool_calls": [call]}}),
        json!({"delta": {}, "finish_reason": "tool_calls", "stop_reason": 128009}),
    ]);
    let output = String::from_utf8(
        run(&request(json!({})), Settings::default(), &[answer])
            .0
            .output,
    )
    .unwrap();
    for kept in [
        &signature.to_string(),
        r#""reasoning_details":[{"data":"sealed"}]"#,
        r#""stop_reason":128009"#,
    ] {
        assert!(output.contains(kept), "{kept} is not in {output}");
    }
}

#[test]
fn unknown_fields_inside_a_function_survive_a_repair() {
    let piece =
        |function: Value| json!({"delta": {"tool_calls": [{"index": 0, "function": function}]}});
    let head = json!({"index": 0, "id": "a", "type": "function", "function": {"name": "bash", "namespace": "shell"}});
    let answer = chunks(&[
        json!({"delta": {"tool_calls": [head]}}),
        piece(json!({"arguments": "{'command': "})),
        piece(json!({"arguments": "'ls'}", "thought_signature": "c2ln", "namespace": ""})),
        json!({"delta": {"tool_calls": [{"index": 1, "function": {"arguments": "", "strict": false}}]}}),
        json!({"delta": {}, "finish_reason": "tool_calls"}),
    ]);
    let output = String::from_utf8(
        run(&request(json!({})), Settings::default(), &[answer])
            .0
            .output,
    )
    .unwrap();
    let function = json!({"name": "bash", "arguments": r#"{"command": "ls"}"#, "namespace": "shell", "thought_signature": "c2ln"});
    assert!(
        output.contains(&format!(r#""function":{function}}}"#)),
        "{output}"
    );
}

#[test]
fn made_up_calls_suit_kimi_and_gemini() {
    let answer = [streamed(&turn(
        "",
        r#"<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#,
        &[],
    ))];
    for (model, wanted) in [
        ("moonshotai/Kimi-K2", r#""id":"functions.bash:0""#),
        ("gemini-3", "skip_thought_signature_validator"),
    ] {
        let (played, _) = run(
            &request(json!({"model": model})),
            Settings::default(),
            &answer,
        );
        assert!(String::from_utf8(played.output).unwrap().contains(wanted));
    }
}

#[test]
fn replaying_a_capture_gives_what_the_client_got() {
    let leak = r#"<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>"#;
    let answers = [
        streamed(&turn("A plan.", "", &[])),
        streamed(&turn("", leak, &[])),
    ];
    let (played, _) = run(
        &request(json!({})),
        Settings {
            capture: true,
            ..Settings::default()
        },
        &answers,
    );
    let capture = played.finished.trace.capture.unwrap();
    assert!(
        capture.reply == played.output
            && capture.replay(&Settings::default()).output == played.output
    );
    assert!(
        capture
            .replay(&Settings {
                leak: Mode::Off,
                ..Settings::default()
            })
            .output
            != played.output
    );
}

#[test]
fn built_in_calls_that_share_an_id_each_get_their_own() {
    let call = |id| json!({"type": "local_shell_call", "id": id, "call_id": "same", "action": {"command": ["ls"]}});
    let reply = json!({"id": "resp_1", "object": "response", "status": "completed", "output": [call("a"), call("b")]});
    let mut turn = corrigo::Turn::new(
        Api::Responses,
        r#"{"model": "m", "store": false, "input": "Go on."}"#,
    );
    turn.push(reply.to_string().as_bytes());
    let output = serde_json::from_slice::<Value>(&turn.finish().0).unwrap()["output"].take();
    assert!(
        output[0]["call_id"] == "same"
            && output[1]["call_id"].as_str().is_some_and(|id| id != "same"),
        "{output}"
    );
    assert_eq!(output[1]["action"], call("b")["action"]);
}

#[test]
fn a_call_that_finishes_as_another_type_is_an_error() {
    let item = |kind| json!({"type": kind, "id": "fc_1", "call_id": "c", "name": "bash", "arguments": "{}"});
    let events = [
        json!({"type": "response.output_item.added", "output_index": 0, "item": item("function_call")}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item("other_call")}),
        json!({"type": "response.completed", "response": {"status": "completed", "output": []}}),
    ];
    let mut turn = corrigo::Turn::new(
        Api::Responses,
        r#"{"model": "m", "stream": true, "input": "Go on."}"#,
    );
    events
        .iter()
        .for_each(|event| drop(turn.push(format!("data: {event}\n\n").as_bytes())));
    assert_eq!(turn.finish().1.outcome, Outcome::Error);
}

#[test]
fn a_made_up_id_differs_from_those_that_the_turn_has() {
    let ids = |given: [&str; 2]| {
        let function = json!({"name": "bash", "arguments": r#"{"command":"ls"}"#});
        let calls =
            [0, 1].map(|index| json!({"index": index, "id": given[index], "function": function}));
        let answer =
            chunks(&[json!({"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"})]);
        let calls = run(&request(json!({})), Settings::default(), &[answer])
            .0
            .finished
            .trace
            .received
            .tool_calls;
        [calls[0].id.clone(), calls[1].id.clone()]
    };
    let [_, first_made] = ids(["a", ""]);
    let [kept, made] = ids([&first_made, ""]);
    assert!(kept == first_made && made != kept);
}
