//! Re-asks, retries and failover inside one reply.

use corrigo::basics::Api;
use corrigo::case::Upstream;
use corrigo::record::{End, Outcome};
use corrigo::relay::{Answer, Next, Played, Target};
use corrigo::settings::{Mode, Settings};
use corrigo::turn::Finish;
use corrigo::wire::Fault;
use kit::turns::{arguments_of, chunks, request, run, streamed, turn, whole};
use serde_json::{Value, json};

const LS: &str = r#"{"command":"ls"}"#;
const PWD: &str = r#"{"command":"pwd"}"#;
const INVALID: &str = r#"{"timeout":5}"#;

fn looping(channel: &str) -> Upstream {
    let text = "I should look at the file once more. ".repeat(200);
    let turn = if channel == "reasoning" {
        turn(&text, "", &[])
    } else {
        turn("", &text, &[])
    };
    Upstream {
        finish_reason: Some("length".into()),
        ..turn
    }
}

fn rejection(status: u16, has_next: bool) -> Answer {
    Answer {
        status,
        has_next,
        ..Answer::new(
            Api::Chat,
            br#"{"error": {"message": "Try later."}}"#.to_vec(),
        )
    }
}

fn died(mut answer: Answer) -> Answer {
    answer
        .body
        .truncate(memchr::memmem::find(&answer.body, br#""delta":{},"#).unwrap());
    answer
}

fn story(played: &Played) -> Vec<(End, Option<&str>)> {
    played
        .finished
        .report
        .attempts
        .iter()
        .map(|attempt| (attempt.end, attempt.policy.as_deref()))
        .collect()
}

fn sent(played: &Played, attempt: usize) -> Value {
    serde_json::from_slice(&played.requests[attempt]).unwrap()
}

#[test]
fn a_reask_says_what_was_wrong_and_only_its_calls_follow_text() {
    let answers = [
        streamed(&turn("", "Listing.", &[LS, INVALID])),
        streamed(&turn("Oh.", "Sorry.", &[PWD])),
    ];
    let (played, got) = run(&request(json!({})), Settings::default(), &answers);
    assert_eq!(
        (&*got.turn.content, &*got.turn.reasoning, arguments_of(&got)),
        ("Listing.", "", vec![LS, PWD])
    );
    assert_eq!(
        story(&played),
        [(End::InvalidCall, Some("re-ask")), (End::Complete, None)]
    );
    assert_eq!(played.finished.report.outcome, Outcome::Repaired);
    assert_eq!(
        memchr::memmem::find_iter(&played.output, "\"role\"").count(),
        1
    );

    let messages = &sent(&played, 1)["messages"];
    assert_eq!(messages[1]["content"], "Listing.");
    assert_eq!(
        messages[3]["tool_call_id"],
        messages[1]["tool_calls"][1]["id"]
    );
    assert!(
        messages[2]["content"]
            .as_str()
            .unwrap()
            .ends_with("Do not send it again.")
    );
    assert!(messages[3]["content"].as_str().unwrap().contains("command"));
}

#[test]
fn an_attempt_at_a_call_is_shown_to_the_model_and_not_to_the_client() {
    let attempt = "Listing.\n[bash(command=pwd)]";
    let answers = [
        streamed(&turn("", attempt, &[])),
        streamed(&turn("", "", &[PWD])),
    ];
    let (played, got) = run(&request(json!({})), Settings::default(), &answers);
    assert_eq!(
        (got.turn.content.trim(), arguments_of(&got)),
        ("Listing.", vec![PWD])
    );
    assert_eq!(played.finished.report.outcome, Outcome::Repaired);
    let messages = &sent(&played, 1)["messages"];
    assert_eq!(
        (&messages[1]["content"], &messages[2]["role"]),
        (&json!(attempt), &json!("user"))
    );
    assert!(
        messages[2]["content"]
            .as_str()
            .unwrap()
            .contains("literal value")
    );
}

#[test]
fn a_failed_reask_gives_the_first_turn_byte_for_byte() {
    let first = streamed(&turn("", "Listing.", &[INVALID]));
    let failures = [
        streamed(&turn("", "No.", &[])),
        streamed(&looping("content")),
        rejection(500, true),
        first.clone(),
    ];
    for second in failures {
        let (played, _) = run(
            &request(json!({})),
            Settings::default(),
            &[first.clone(), second],
        );
        assert!(played.output == first.body);
        assert_eq!(
            (played.requests.len(), played.finished.report.outcome),
            (2, Outcome::Refused)
        );
    }
}

#[test]
fn a_kept_call_goes_out_once_and_mended_under_an_id_of_its_own() {
    for again in [&[PWD][..], &[r#"{ "command": "ls" }"#, PWD]] {
        let answers = [
            whole(&turn("", "", &["{'command':'ls'}", INVALID])),
            whole(&turn("", "", again)),
        ];
        let (played, got) = run(
            &request(json!({"stream": false})),
            Settings::default(),
            &answers,
        );
        assert_eq!((arguments_of(&got), &got.defect), (vec![LS, PWD], &None));
        let rules: Vec<_> = played
            .finished
            .report
            .log
            .repairs
            .iter()
            .map(|repair| &*repair.rule)
            .collect();
        assert!(
            rules.len() == 2 && rules.contains(&"kept-calls"),
            "{rules:?}"
        );
    }
}

#[test]
fn a_reask_that_only_repeats_the_sound_call_has_failed() {
    let answers = [
        streamed(&turn("", "", &["{'command':'ls'}", INVALID])),
        streamed(&turn("", "", &[LS])),
    ];
    let (played, _) = run(&request(json!({})), Settings::default(), &answers);
    assert!(played.output == answers[0].body && played.finished.report.log.repairs.is_empty());
}

#[test]
fn a_reask_continues_no_prefill() {
    let messages =
        json!([{"role": "user", "content": "List."}, {"role": "assistant", "content": "Here"}]);
    let prefilled = request(
        json!({"messages": messages, "continue_final_message": true, "add_generation_prompt": false}),
    );
    let (played, _) = run(
        &prefilled,
        Settings::default(),
        &[streamed(&turn("", "", &[INVALID]))],
    );
    let again = sent(&played, 1);
    assert_eq!(
        (
            again.get("continue_final_message"),
            again.get("add_generation_prompt")
        ),
        (None, None)
    );
}

#[test]
fn an_empty_turn_under_a_stop_sequence_or_a_prefill_is_clean() {
    let prefill =
        json!([{"role": "user", "content": "Done?"}, {"role": "assistant", "content": "Yes."}]);
    for fields in [json!({"stop": ["\n"]}), json!({"messages": prefill})] {
        let (played, _) = run(
            &request(fields),
            Settings::default(),
            &[streamed(&turn("", "", &[]))],
        );
        assert_eq!(
            (played.requests.len(), played.finished.report.outcome),
            (1, Outcome::Clean)
        );
    }
}

#[test]
fn a_timeout_goes_only_to_another_upstream_and_a_lost_connection_costs_no_attempt() {
    let failure = |end, has_next| Answer {
        interruption: Some((end, "no".into())),
        has_next,
        ..Answer::new(Api::Chat, vec![])
    };
    let sound = streamed(&turn("", "Hello.", &[]));
    let rows = [
        (End::Stall, false, 3, 1),
        (End::Stall, true, 3, 2),
        (End::StaleConnection, false, 1, 2),
        (End::Unreachable, true, 1, 2),
    ];
    for (end, has_next, attempts, requests) in rows {
        let settings = Settings {
            attempts,
            ..Settings::default()
        };
        let (played, _) = run(
            &request(json!({})),
            settings,
            &[failure(end, has_next), sound.clone()],
        );
        assert_eq!(played.requests.len(), requests, "{end}");
    }
}

#[test]
fn an_upstream_that_cannot_carry_the_request_is_passed_over() {
    let stored = json!({"model": "m", "input": "Go.", "previous_response_id": "resp_0"});
    let target = |api, backups: &[Api]| Target {
        name: "up".into(),
        api,
        model: None,
        backups: backups.to_vec(),
    };
    let mut relay = kit::script::relay(Api::Responses, &stored);
    assert_eq!(
        relay.begin(&target(Api::Chat, &[Api::Responses, Api::Chat])),
        Err(Next::FailOver)
    );
    relay.begin(&target(Api::Responses, &[Api::Chat])).unwrap();
    assert_eq!(relay.reject(429, b"Slow down."), Next::Finish);
    let finished = relay.finish();
    assert_eq!(
        (finished.error_status, finished.reply.into_bytes()),
        (Some(429), b"Slow down.".to_vec())
    );
}

#[test]
fn arguments_that_never_parse_go_on_as_they_came_and_are_replayed_as_an_empty_object() {
    let broken = streamed(&turn("", "", &[r#"{"command": "rm"#]));
    let (played, _) = run(
        &request(json!({})),
        Settings::default(),
        std::slice::from_ref(&broken),
    );
    assert!(played.output == broken.body);
    assert_eq!(
        sent(&played, 1)["messages"][1]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
}

#[test]
fn a_call_cut_by_the_token_limit_is_not_asked_for_again() {
    let cut = streamed(&Upstream {
        finish_reason: Some("length".into()),
        ..turn("", "", &[r#"{"command": "rm"#])
    });
    let (played, _) = run(
        &request(json!({})),
        Settings::default(),
        std::slice::from_ref(&cut),
    );
    assert!(played.output == cut.body && played.requests.len() == 1);

    let mislabelled = streamed(&turn("", "", &[r#"{"command": "rm""#]));
    let (_, got) = run(
        &request(json!({"max_tokens": 9})),
        Settings::default(),
        &[mislabelled],
    );
    assert_eq!(
        (arguments_of(&got), &got.finish),
        (vec![r#"{"command": "rm""#], &Some(Finish::Length))
    );
}

#[test]
fn signed_history_is_asked_again_unchanged_and_never_fails_over() {
    let call = json!({"function": {"name": "bash", "arguments": "{}"}, "extra_content": {"google": {"thought_signature": "x"}}});
    let request = request(json!({"messages": [{"role": "assistant", "tool_calls": [call]}]}));
    let (played, _) = run(
        &request,
        Settings::default(),
        &[streamed(&turn("", "", &[INVALID]))],
    );
    assert_eq!(played.requests[0], played.requests[1]);
    let (played, _) = run(&request, Settings::default(), &[rejection(503, true)]);
    assert_eq!(story(&played), [(End::Rejected, Some("pass-on"))]);
}

#[test]
fn a_turn_with_signed_details_is_asked_again_unchanged_and_the_new_call_keeps_its_own() {
    let answers = [("first", INVALID), ("second", LS)].map(|(id, arguments)| {
        let call = json!({"index": 0, "id": id, "function": {"name": "bash", "arguments": arguments}});
        let details = json!([{"type": "reasoning.encrypted", "id": id, "data": format!("seal-of-{id}")}]);
        let last =
            json!({"delta": {"reasoning_details": details, "tool_calls": [call]}, "finish_reason": "tool_calls"});
        chunks(&[json!({"delta": {"reasoning": "Hm."}}), last])
    });
    let (played, got) = run(&request(json!({})), Settings::default(), &answers);
    assert_eq!(
        (&played.requests[0], arguments_of(&got)),
        (&played.requests[1], vec![LS])
    );
    assert_eq!(
        memchr::memmem::find_iter(&played.output, "seal-of-second").count(),
        1
    );
}

#[test]
fn a_call_from_an_indented_reply_is_streamed_on_one_line() {
    let function = json!({"name": "bash", "arguments": r#"{"command": "ls",}"#});
    let message =
        json!({"tool_calls": [{"id": "a", "function": function, "unknown": {"kept": 1}}]});
    let reply = format!(
        "{:#}",
        json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    );
    let (played, got) = run(
        &request(json!({})),
        Settings::default(),
        &[Answer::new(Api::Chat, reply.into_bytes())],
    );
    assert_eq!(arguments_of(&got), [r#"{"command": "ls"}"#]);
    let output = String::from_utf8(played.output).unwrap();
    assert!(output.contains(r#""kept": 1"#), "{output}");
    assert!(
        output
            .lines()
            .all(|line| line.is_empty() || line.starts_with("data: ")),
        "{output}"
    );
}

#[test]
fn a_long_cumulative_call_counts_by_its_own_size() {
    let command: String = (0..3000_u64)
        .map(|number| format!("{:x} ", number * number * 7919))
        .collect();
    let arguments = json!({"command": command}).to_string();
    let piece = |end| json!({"index": 0, "id": "a", "function": {"name": "bash", "arguments": &arguments[..end]}});
    let ends = (5..arguments.len()).step_by(200).chain([arguments.len()]);
    let pieces = ends.map(|end| json!({"delta": {"tool_calls": [piece(end)]}}));
    let answer = chunks(&Vec::from_iter(
        pieces.chain([json!({"delta": {}, "finish_reason": "tool_calls"})]),
    ));
    let (_, got) = run(
        &request(json!({})),
        Settings {
            max_held: 64 << 10,
            ..Settings::default()
        },
        &[answer],
    );
    assert_eq!(
        (arguments_of(&got), got.error.as_ref()),
        (vec![&*arguments], None)
    );
}

#[test]
fn a_cut_turn_never_ends_as_a_finished_one() {
    let usage = "data: {\"choices\":[],\"usage\":{\"completion_tokens\":9}}\n\ndata: [DONE]";
    let said = |finish| json!({"delta": {"content": "So "}, "finish_reason": finish});
    let at_limit = String::from_utf8(chunks(&[said("tool_calls")]).body)
        .unwrap()
        .replace("data: [DONE]", usage);
    for answer in [
        Answer::new(Api::Chat, at_limit.into()),
        chunks(&[said("length"), json!({"finish_reason": "stop"})]),
    ] {
        let (played, _) = run(
            &request(json!({"max_tokens": 9})),
            Settings::default(),
            &[answer],
        );
        let output = String::from_utf8(played.output).unwrap();
        assert!(
            output.contains("\"length\"") && !output.contains("\"stop\""),
            "{output}"
        );
    }
}

#[test]
fn a_finish_on_every_chunk_does_not_hide_a_lost_connection() {
    let said =
        "data: {\"choices\":[{\"delta\":{\"content\":\"So \"},\"finish_reason\":\"stop\"}]}\n\n";
    for interruption in [None, Some(Fault::unfinished())] {
        let (mut relay, is_lost) = (
            kit::turns::relay(&request(json!({})), Settings::default()),
            interruption.is_some(),
        );
        relay
            .begin(&Target {
                name: "up".into(),
                api: Api::Chat,
                model: None,
                backups: Vec::new(),
            })
            .unwrap();
        let _ = (
            relay.push(said.repeat(2).as_bytes(), &mut Vec::new()),
            relay.close(interruption),
        );
        assert_eq!(relay.finish().report.outcome == Outcome::Error, is_lost);
    }
}

#[test]
fn an_unreadable_call_is_no_better_than_reasoning_alone() {
    let answers = [
        streamed(&turn("A plan.", "", &[])),
        streamed(&turn("", "", &[r#"{"command": "rm"#])),
    ];
    let (played, _) = run(
        &request(json!({})),
        Settings {
            attempts: 2,
            ..Settings::default()
        },
        &answers,
    );
    assert!(played.output == answers[0].body);
}

#[test]
fn a_required_call_is_asked_for() {
    let answers = [
        whole(&turn("", "I will list.", &[])),
        whole(&turn("", "", &[LS])),
    ];
    let (played, _) = run(
        &request(json!({"tool_choice": "required", "stream": false})),
        Settings::default(),
        &answers,
    );
    assert!(played.output == answers[1].body);
    assert_eq!(sent(&played, 1)["messages"][2]["role"], "user");
}

#[test]
fn a_loop_in_reasoning_is_retried_with_other_sampling() {
    let answers = [
        streamed(&looping("reasoning")),
        streamed(&turn("Afresh.", "Done.", &[LS])),
    ];
    let (played, got) = run(
        &request(json!({"temperature": 0, "seed": 1})),
        Settings::default(),
        &answers,
    );
    assert_eq!(
        (&*got.turn.content, arguments_of(&got)),
        ("Done.", vec![LS])
    );
    assert!(!got.turn.reasoning.contains("Afresh"));
    assert!(
        sent(&played, 1)["temperature"].as_f64().unwrap() > 0.5
            && sent(&played, 1).get("seed").is_none()
    );
    assert!(
        played.finished.report.attempts[1]
            .change
            .as_ref()
            .unwrap()
            .contains("temperature")
    );
}

#[test]
fn sampling_that_the_provider_rejects_is_taken_back() {
    let answers = [
        streamed(&looping("reasoning")),
        rejection(400, false),
        streamed(&turn("", "Done.", &[])),
    ];
    let (played, got) = run(&request(json!({})), Settings::default(), &answers);
    assert_eq!(
        (&*got.turn.content, &played.requests[2]),
        ("Done.", &played.requests[0])
    );
}

#[test]
fn nothing_is_retried_once_content_has_gone_out() {
    for (answer, outcome) in [
        (streamed(&looping("content")), Outcome::Cut),
        (died(streamed(&turn("", "Half", &[]))), Outcome::Error),
    ] {
        let (played, got) = run(&request(json!({})), Settings::default(), &[answer]);
        assert!(got.error.is_some());
        assert_eq!(
            (
                story(&played)[0].1,
                played.requests.len(),
                played.finished.report.outcome
            ),
            (Some("content-sent"), 1, outcome)
        );
    }
}

#[test]
fn an_unstreamed_loop_is_retried_once() {
    let (played, _) = run(
        &request(json!({"stream": false})),
        Settings::default(),
        &[whole(&looping("content"))],
    );
    assert_eq!(
        (played.requests.len(), played.finished.error_status),
        (2, Some(502))
    );
}

#[test]
fn reasoning_alone_gets_the_answer_of_one_more_attempt() {
    let first = streamed(&turn("A plan.", "", &[]));
    let (_, got) = run(
        &request(json!({})),
        Settings::default(),
        &[first.clone(), streamed(&turn("Again.", "Yes.", &[]))],
    );
    assert_eq!(
        (&*got.turn.reasoning, &*got.turn.content),
        ("A plan.", "Yes.")
    );
    for second in [
        streamed(&turn("Again.", "", &[])),
        died(streamed(&turn("Again.", "", &[]))),
    ] {
        let (played, _) = run(
            &request(json!({})),
            Settings::default(),
            &[first.clone(), second],
        );
        assert!(played.output == first.body && played.requests.len() == 2);
    }
}

#[test]
fn silence_is_retried_unless_it_answers_a_tool_result() {
    for (role, requests) in [("user", 2), ("tool", 1)] {
        let request = request(json!({"messages": [{"role": role, "content": "ok"}]}));
        assert_eq!(
            run(
                &request,
                Settings::default(),
                &[streamed(&turn("", "", &[]))]
            )
            .0
            .requests
            .len(),
            requests
        );
    }
}

#[test]
fn an_error_status_fails_over_or_passes_untouched() {
    let sound = streamed(&turn("", "Hello.", &[]));
    let (played, _) = run(
        &request(json!({})),
        Settings::default(),
        &[rejection(429, true), sound.clone()],
    );
    assert!(played.output == sound.body);
    for answer in [rejection(429, false), rejection(400, true)] {
        let (played, _) = run(
            &request(json!({})),
            Settings::default(),
            &[answer.clone(), sound.clone()],
        );
        assert_eq!(
            (played.output, played.finished.error_status),
            (answer.body, Some(answer.status))
        );
    }
}

#[test]
fn the_same_call_turn_after_turn_is_noted_or_reasked() {
    let history = |results: [&str; 5]| -> Value {
        let call = json!({"role": "assistant", "tool_calls": [{"function": {"name": "bash", "arguments": "{\"command\": \"ls\"}"}}]});
        request(
            json!({"messages": results.iter().flat_map(|result| [call.clone(), json!({"role": "tool", "content": result})]).collect::<Value>()}),
        )
    };
    let answers = [
        streamed(&turn("", "", &[LS])),
        streamed(&turn("", "It is empty.", &[])),
    ];
    let on = Settings {
        repeats: Mode::On,
        ..Settings::default()
    };

    let (played, _) = run(&history(["a"; 5]), Settings::default(), &answers);
    assert!(
        played.output == answers[0].body && played.finished.report.log.notes[0].rule == "same-call"
    );
    let (played, got) = run(&history(["a"; 5]), on.clone(), &answers);
    assert_eq!(
        (&*got.turn.content, story(&played)[0]),
        ("It is empty.", (End::Repeat, Some("re-ask")))
    );
    let (played, _) = run(&history(["a", "b", "a", "a", "a"]), on, &answers);
    assert!(!played.finished.report.is_notable());
}

#[test]
fn a_leaked_call_that_fails_its_schema_is_reasked_or_stays_text() {
    let leaked = streamed(&turn(
        "",
        &format!(r#"<tool_call>{{"name": "bash", "arguments": {INVALID}}}</tool_call>"#),
        &[],
    ));
    let (_, got) = run(
        &request(json!({})),
        Settings::default(),
        &[leaked.clone(), streamed(&turn("", "", &[LS]))],
    );
    assert_eq!(arguments_of(&got), [LS]);
    let (played, _) = run(
        &request(json!({})),
        Settings::default(),
        std::slice::from_ref(&leaked),
    );
    assert!(played.output == leaked.body && played.finished.report.outcome == Outcome::Refused);
}
