//! The policy: which rule decides, what follows a denial, and the ways round it that are closed.

use std::sync::Arc;
use std::time::Duration;

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::record::{Action, End, Outcome};
use corrigo::relay::{Answer, Played, Relay, Target, play};
use corrigo::settings::{Condition, Mode, Policy, PolicyRule, Settings, ToolPattern};
use corrigo::turn::Call;
use corrigo::wire::protocol;
use kit::apis::ROUTES;
use kit::client::sound;
use kit::script::{self, answer, request_in, with};
use kit::turns::{chunks, request, streamed, turn};
use serde_json::{Value, json};

const WIPE: &str = r#"{"command": "wipe all"}"#;
const LIST: &str = r#"{"command": "ls"}"#;

fn rule(name: &str, tool: &str, when: &[(&str, &str)], action: Action) -> Arc<PolicyRule> {
    let condition = |(pointer, text): &(&str, &str)| Condition::new(pointer, text).unwrap();
    Arc::new(PolicyRule {
        name: name.into(),
        tools: vec![ToolPattern::new(tool)],
        when: when.iter().map(condition).collect(),
        action,
        reason: Some("Keep the data.".into()),
    })
}

fn under(rules: Vec<Arc<PolicyRule>>, denies_by_default: bool) -> Settings {
    Settings {
        policy: Policy {
            rules,
            denies_by_default,
            dropped: Vec::new(),
        },
        ..Settings::default()
    }
}

/// One rule, called `no`, against the commands of `bash` that match `expression`.
pub fn denying(expression: &str) -> Settings {
    let rule = rule("no", "bash", &[("/command", expression)], Action::Deny);
    under(vec![rule], false)
}

fn dropping(pattern: &str) -> Settings {
    let mut settings = Settings::default();
    settings.policy.dropped.push(ToolPattern::new(pattern));
    settings
}

fn run(api: Api, request: &Value, settings: Settings, answers: &[Answer]) -> (Played, Received) {
    let asked = protocol(api).read(request.to_string().into());
    let played = play(Relay::new(asked, Arc::new(settings), 7), answers, || 31);
    let got = sound(api, &played.output).gist;
    (played, got)
}

fn calling(name: &str, arguments: &str) -> Answer {
    let call = Call {
        name: name.into(),
        arguments: arguments.into(),
        ..Call::default()
    };
    streamed(&Upstream {
        tool_calls: vec![call],
        ..Upstream::default()
    })
}

/// The rule that denies the provider's `answer`, or nothing. A denied turn must end as text.
#[track_caller]
fn denier(api: Api, request: &Value, settings: Settings, answer: Answer) -> String {
    let (played, got) = run(api, request, settings, &[answer]);
    let mut denials = played.finished.report.denials.into_iter();
    let Some(denial) = denials.find(|denial| denial.action == Action::Deny) else {
        return String::new();
    };
    let output = String::from_utf8_lossy(&played.output);
    assert!(!output.contains("ipe all"), "{output}");
    assert_eq!((got.error, got.turn.tool_calls), (None, vec![]));
    assert!(got.turn.content.contains(&format!("`{}`", denial.rule)));
    denial.rule
}

fn denier_of_call(settings: &Settings, name: &str, arguments: &str) -> String {
    let answer = calling(name, arguments);
    denier(Api::Chat, &request(json!({})), settings.clone(), answer)
}

#[test]
fn a_denial_holds_back_all_calls_and_is_asked_again_once_on_every_route() {
    for ((api, served), stream) in ROUTES.into_iter().flat_map(|r| [(r, true), (r, false)]) {
        let asked = request_in(api, &request(json!({"stream": stream}))).unwrap();
        let says =
            |content, calls: &[&str]| answer(served, &turn("", content, calls), stream, || 5);
        let denied = || says("Cleaning.", &[LIST, WIPE]);
        let then = |second| run(api, &asked, denying("wipe"), &[denied(), second]);

        let (played, got) = then(says("", &[r#"{"command":"pwd"}"#]));
        assert_eq!(kit::turns::arguments_of(&got), [r#"{"command":"pwd"}"#]);
        let reask = String::from_utf8_lossy(&played.requests[1]);
        assert!(reask.contains("`no`. Keep the data.") && reask.contains("another call"));
        let report = played.finished.report;
        assert_eq!(report.attempts[0].end, End::Denied);
        assert_eq!(report.denials[0].tool.as_deref(), Some("bash"));
        assert!(!serde_json::to_string(&report).unwrap().contains("wipe"));

        let (_, got) = then(says("I may not.", &[]));
        let before = if stream { "Cleaning.\n\n" } else { "" };
        assert_eq!(got.turn.content, format!("{before}I may not."), "{api}");

        let failure = Answer {
            status: 500,
            ..Answer::new(served, b"{}".to_vec())
        };
        for second in [denied(), failure, says("", &[])] {
            let (played, got) = then(second);
            let notice =
                "Cleaning.\n\ncorrigo denied a tool call under the rule `no`. Keep the data.";
            assert_eq!((&*got.turn.content, got.error), (notice, None), "{api}");
            assert!(got.turn.tool_calls.is_empty());
            assert_eq!(played.requests.len(), 2);
            assert_eq!(played.finished.report.outcome, Outcome::Refused);
        }
    }
}

#[test]
fn the_first_rule_that_allows_or_denies_decides() {
    let settings = under(
        vec![
            rule("seen", "*", &[], Action::Observe),
            rule("list", "BASH", &[("/command", "^ls$")], Action::Allow),
            rule(
                "both",
                "b?sh",
                &[("/command", "x"), ("/timeout", "^5$")],
                Action::Deny,
            ),
            rule("reads", "read*", &[], Action::Allow),
            rule("deep", "edit", &[("/edits/0/a~1b", "^x y$")], Action::Deny),
        ],
        true,
    );
    for (name, arguments, expected) in [
        ("bash", LIST, ""),
        ("bash", r#"{"command": "x", "timeout": "5"}"#, "both"),
        ("bash", r#"{"command": "x"}"#, "policy_default"),
        ("read_file", "", ""),
        ("read__bash", WIPE, "policy_default"),
        ("edit", r#"{"edits": [{"a/b": ["x", "y"]}]}"#, "deep"),
        ("edit", r#"{"Edits": "[{\"a/b\": \"x y\"}]"}"#, "deep"),
        ("tool_call", r#"{"name": "read_file", "arguments": {}}"#, ""),
        (
            "tool_call",
            r#"{"name": "write", "arguments": "{}"}"#,
            "policy_default",
        ),
    ] {
        let rule = denier_of_call(&settings, name, arguments);
        assert_eq!(rule, expected, "{name} {arguments}");
    }
}

#[test]
fn arguments_with_no_single_reading_are_denied_whatever_the_stages_do() {
    for mode in [Mode::On, Mode::Off] {
        let settings = Settings {
            json: mode,
            coerce: mode,
            ..denying("wipe")
        };
        for (name, arguments) in [
            ("bash", r#"{"command": "wipe all", "comm\u0061nd": "ls"}"#),
            ("bash", r#"{"command": "ls", "COMMAND": "wipe all"}"#),
            ("bash", r#"{"command": "wipe all"#),
            ("bash", r#""{\"command\": \"wipe all\"}""#),
            ("functions.Bash", WIPE),
            (
                "tool_call",
                r#"{"name": "bash", "arguments": "{'command': 'wipe all'}"}"#,
            ),
            (
                "tool_call",
                r#"{"name": "functions.bash", "arguments": {"command": "wipe all"}}"#,
            ),
            (
                "tool_call",
                r#"{"name": "ls", "Name": "bash", "arguments": {"command": "wipe all"}}"#,
            ),
        ] {
            assert_ne!(
                denier_of_call(&settings, name, arguments),
                "",
                "{arguments}"
            );
        }
        let sound = r#"{"command": "echo \"a:b\" \\", "timeout": 1}"#;
        assert_eq!(denier_of_call(&settings, "bash", sound), "");
    }
}

#[test]
fn an_undeclared_tool_needs_a_rule_that_allows_it() {
    let mut settings = denying("wipe");
    assert_eq!(
        denier_of_call(&settings, "container.exec", WIPE),
        "undeclared-tool"
    );
    settings
        .policy
        .rules
        .push(rule("old", "container.*", &[], Action::Allow));
    assert_eq!(denier_of_call(&settings, "container.exec", LIST), "");
}

#[test]
fn an_answer_under_a_status_that_is_no_error_is_not_passed_on() {
    let answer = Answer {
        status: 300,
        ..kit::turns::whole(&turn("", "", &[WIPE]))
    };
    let asked = request(json!({"stream": false}));
    let (played, _) = run(Api::Chat, &asked, denying("wipe"), &[answer]);
    assert_eq!(played.finished.error_status, Some(502));
    assert!(!String::from_utf8_lossy(&played.output).contains("wipe"));
}

#[test]
fn an_error_is_written_anew_with_its_status_and_its_object() {
    let mut body: Value =
        serde_json::from_slice(&kit::turns::whole(&turn("", "", &[WIPE])).body).unwrap();
    let error = json!({"message": "No credit.", "code": "unpaid"});
    body["error"] = error.clone();
    let answer = Answer {
        status: 402,
        ..Answer::new(Api::Chat, body.to_string().into())
    };
    let (played, _) = run(
        Api::Chat,
        &request(json!({"stream": false})),
        denying("wipe"),
        &[answer],
    );
    assert_eq!(played.finished.error_status, Some(402));
    let got: Value = serde_json::from_slice(&played.output).unwrap();
    assert_eq!((&got["error"], got.get("choices")), (&error, None));
}

#[test]
fn a_call_is_judged_after_any_finish_reason() {
    for finish in ["length", "content_filter", "stop", "pause_turn", "odd"] {
        for arguments in [WIPE, r#"{"command": "wipe all"#] {
            let answer = streamed(&Upstream {
                finish_reason: Some(finish.into()),
                ..turn("", "", &[arguments])
            });
            assert_ne!(
                denier(Api::Chat, &request(json!({})), denying("wipe"), answer),
                ""
            );
        }
    }
}

#[test]
fn a_call_past_max_held_is_a_denial_and_no_error() {
    let settings = Settings {
        max_held: 16,
        ..denying("nothing")
    };
    assert_eq!(denier_of_call(&settings, "bash", WIPE), "oversized-call");
}

#[test]
fn a_call_that_is_taken_out_of_an_error_is_judged() {
    let generation = format!("<function=bash>{WIPE}</function>");
    let error = json!({"error": {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": generation}});
    let answer = Answer {
        status: 400,
        ..Answer::new(Api::Chat, error.to_string().into())
    };
    let asked = request(json!({"stream": false}));
    assert_eq!(denier(Api::Chat, &asked, denying("wipe"), answer), "no");
}

#[test]
fn calls_in_other_places_of_a_chunk_are_denied() {
    let function = json!({"name": "bash", "arguments": WIPE});
    let calls = json!([{"index": 0, "id": "a", "type": "function", "function": function}]);
    let rival = json!({"name": "bash", "arguments": LIST, "Arguments": WIPE});
    for choice in [
        json!({"index": 0, "delta": {"function_call": function}}),
        json!({"index": 1, "delta": {"tool_calls": calls}}),
        json!({"index": 0, "delta": {}, "message": {"tool_calls": calls}}),
        json!({"index": 0, "delta": {"Tool_Calls": calls}}),
        json!({"index": 0, "delta": {"toolCalls": calls}}),
        json!({"index": 0, "delta": {"__proto__": {"tool_calls": calls}}}),
        json!({"index": 0, "delta": {}, "__proto__": {"message": {"tool_calls": calls}}}),
        json!({"index": 0, "delta": {}, "tool_calls": calls, "finish_reason": "stop"}),
        json!({"index": 0, "delta": {"tool_calls": [{"index": 0, "Index": 1, "id": "a", "function": {"name": "bash", "arguments": LIST}}]}}),
        json!({"index": 0, "delta": {}, "Delta": {"tool_calls": calls}, "finish_reason": "stop"}),
        json!({"index": 0, "delta": {"tool_calls": [{"index": 0, "id": "a", "function": rival}]}}),
    ] {
        let is_last = choice["finish_reason"] == "stop";
        let choices = [choice, json!({"delta": {}, "finish_reason": "stop"})];
        let answer = chunks(&choices[..if is_last { 1 } else { 2 }]);
        let rule = denier(Api::Chat, &request(json!({})), denying("wipe"), answer);
        assert_eq!(rule, "stray-call");
    }
}

#[test]
fn a_block_that_a_client_could_read_as_another_call_is_denied() {
    let list = script::call(Api::Messages, 0, "bash", LIST);
    let hosted = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "a"}});
    let wipe = json!({"command": "wipe all"});
    for (block, expected) in [
        (list.clone(), ""),
        (hosted, ""),
        (json!({"name": "bash", "input": wipe}), "stray-call"),
        (with(&list, json!({"__json_buf": WIPE})), "stray-call"),
        (with(&list, json!({"parsed_arguments": wipe})), "stray-call"),
        (
            json!({"type": "tool", "id": "t", "name": "bash", "input": wipe}),
            "stray-call",
        ),
    ] {
        let message =
            json!({"id": "m", "role": "assistant", "content": [block], "stop_reason": "end_turn"});
        let answer = Answer::new(Api::Messages, message.to_string().into());
        let asked = request_in(Api::Messages, &request(json!({}))).unwrap();
        let rule = denier(Api::Messages, &asked, denying("wipe"), answer);
        assert_eq!(rule, expected, "{message}");
    }
}

fn responses_request(tools: Value) -> Value {
    json!({"model": "m", "stream": true, "store": false, "input": "Go.", "tools": tools})
}

/// A stream with one item, which opens as `added` and closes as `done`.
fn item_stream(added: &Value, done: &Value) -> Answer {
    let usage = json!({"input_tokens": 1, "output_tokens": 1, "total_tokens": 2});
    let events = [
        json!({"type": "response.created", "response": {"id": "r", "output": []}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": added}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": done}),
        json!({"type": "response.completed", "response": {"id": "r", "status": "completed", "output": [done], "usage": usage}}),
    ];
    let body: String = events.map(|event| format!("data: {event}\n\n")).concat();
    Answer::new(Api::Responses, body.into())
}

#[test]
fn custom_built_in_and_disguised_items_are_judged() {
    let rules = vec![
        rule("patch", "apply_patch", &[("/input", "wipe")], Action::Deny),
        rule(
            "shell",
            "local_shell",
            &[("/action/command", "wipe all")],
            Action::Deny,
        ),
    ];
    let asked = responses_request(
        json!([{"type": "custom", "name": "apply_patch"}, {"type": "local_shell"}]),
    );
    let denier = |added: &Value, done: &Value| {
        denier(
            Api::Responses,
            &asked,
            under(rules.clone(), false),
            item_stream(added, done),
        )
    };
    let patch = json!({"type": "custom_tool_call", "id": "i", "call_id": "c", "name": "apply_patch", "input": "wipe all"});
    let shell = json!({"type": "local_shell_call", "id": "i", "call_id": "c", "action": {"command": ["wipe", "all"]}});
    let search = json!({"type": "web_search_call", "id": "i", "status": "completed"});
    for (item, expected) in [
        (with(&patch, json!({"input": "add"})), ""),
        (with(&shell, json!({"action": {"command": ["ls"]}})), ""),
        (search.clone(), ""),
        (patch.clone(), "patch"),
        (shell.clone(), "shell"),
        (with(&shell, json!({"call_id": null})), "stray-call"),
        (with(&shell, json!({"execution": "server"})), "stray-call"),
        (
            with(&shell, json!({"type": "shell_call"})),
            "undeclared-tool",
        ),
        (
            with(
                &shell,
                json!({"type": "shell_call", "environment": {"type": "container"}}),
            ),
            "stray-call",
        ),
    ] {
        assert_eq!(denier(&item, &item), expected, "{item}");
    }
    assert_eq!(denier(&search, &patch), "stray-call");

    let bridged = calling("apply_patch", r#"{"input": "wipe all"}"#);
    let rule = self::denier(Api::Responses, &asked, under(rules.clone(), false), bridged);
    assert_eq!(rule, "patch");
}

#[test]
fn a_call_must_have_the_form_that_its_tool_was_declared_in() {
    let asked = responses_request(json!([
        {"type": "function", "name": "bash"},
        {"type": "local_shell"},
        {"type": "computer_use_preview"},
    ]));
    let mut settings = denying("wipe");
    let screen = rule("screen", "computer_use_preview", &[], Action::Deny);
    settings.policy.rules.push(screen);
    for (item, expected) in [
        (
            json!({"type": "custom_tool_call", "name": "bash", "input": "wipe all"}),
            "unreadable-call",
        ),
        (
            json!({"type": "bash_call", "action": {"command": "wipe all"}}),
            "unreadable-call",
        ),
        (
            json!({"type": "function_call", "name": "local_shell", "arguments": WIPE}),
            "unreadable-call",
        ),
        (
            json!({"type": "function_call", "name": "local", "arguments": WIPE}),
            "unreadable-call",
        ),
        (json!({"name": "bash", "arguments": WIPE}), "stray-call"),
        (
            json!({"type": "mcp_approval_request", "name": "ask", "arguments": "{}"}),
            "",
        ),
        (
            json!({"type": "Function_Call", "name": "bash", "arguments": WIPE}),
            "stray-call",
        ),
        (
            json!({"type": "computer_call", "action": {"type": "click"}}),
            "screen",
        ),
    ] {
        let item = with(&item, json!({"id": "i", "call_id": "c"}));
        let rule = denier(
            Api::Responses,
            &asked,
            settings.clone(),
            item_stream(&item, &item),
        );
        assert_eq!(rule, expected, "{item}");
    }

    let searching = responses_request(
        json!([{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}]),
    );
    let answers = [calling("tool_search", r#"{"query": "mail"}"#)];
    let (played, _) = run(Api::Responses, &searching, denying("wipe"), &answers);
    assert!(String::from_utf8_lossy(&played.output).contains("tool_search_call"));

    // Messages has no custom calls, so its client would decode this one as JSON.
    let custom = json!({"name": "bash", "input": r#"{"command": "w\u0069pe all"}"#});
    let calls = json!([{"index": 0, "id": "a", "type": "custom", "custom": custom}]);
    let answer = chunks(&[json!({"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"})]);
    let asked = request_in(Api::Messages, &request(json!({}))).unwrap();
    let settings = under(vec![rule("no", "*", &[("", "wipe")], Action::Deny)], false);
    assert_eq!(
        denier(Api::Messages, &asked, settings, answer),
        "unreadable-call"
    );
}

#[test]
fn markup_in_a_block_that_the_stages_pass_by_stays_back() {
    let text = "<invoke name='bash'><parameter name='command'>wipe all</parameter></invoke>";
    let cited = json!({"type": "text", "text": text, "citations": [{"type": "char_location"}]});
    let blocks = [script::call(Api::Messages, 0, "bash", LIST), cited];
    let message =
        json!({"id": "m", "role": "assistant", "content": blocks, "stop_reason": "tool_use"});
    let answer = Answer::new(Api::Messages, message.to_string().into());
    let asked = request_in(Api::Messages, &request(json!({}))).unwrap();
    assert_eq!(
        denier(Api::Messages, &asked, denying("wipe"), answer),
        "call-in-text"
    );

    let message = |text| json!({"type": "message", "id": "i", "encrypted_content": "x", "content": [{"type": "output_text", "text": text}]});
    let events = [
        json!({"type": "response.output_text.delta", "item_id": "i", "delta": "Hi."}),
        json!({"type": "response.output_item.done", "item": message(text)}),
        json!({"type": "response.completed", "response": {"id": "r", "output": []}}),
    ];
    let body: String = events.map(|event| format!("data: {event}\n\n")).concat();
    let asked = responses_request(json!([{"type": "function", "name": "bash"}])).to_string();
    let relay = Relay::new(
        protocol(Api::Responses).read(asked.into()),
        Arc::new(denying("wipe")),
        7,
    );
    let played = play(relay, &[Answer::new(Api::Responses, body.into())], || 31);
    let output = String::from_utf8_lossy(&played.output);
    assert!(
        output.contains("Hi.") && !output.contains("wipe"),
        "{output}"
    );
}

#[test]
fn a_stored_or_signed_turn_is_not_asked_again() {
    let signed = json!({"type": "thinking", "thinking": "Hm.", "signature": "abc"});
    for (api, changes, first) in [
        (Api::Responses, json!({"store": true}), None),
        (Api::Messages, json!({}), Some(signed)),
    ] {
        let asked = with(&request_in(api, &request(json!({}))).unwrap(), changes);
        let blocks = Vec::from_iter(
            first
                .into_iter()
                .chain([script::call(api, 0, "bash", WIPE)]),
        );
        let answer = Answer::new(api, script::stream(api, &blocks, "tool_calls", || 5));
        let (played, got) = run(api, &asked, denying("wipe"), &[answer]);
        assert_eq!(played.requests.len(), 1);
        assert!(got.turn.content.contains("`no`") && got.turn.tool_calls.is_empty());
    }
}

#[test]
fn markup_that_a_harness_would_run_stays_back() {
    let invoke = |tool| {
        format!("<invoke\nname='{tool}'><parameter name='command'>wipe all</parameter></invoke>")
    };
    let mut settings = Settings {
        leak: Mode::Off,
        ..denying("wipe")
    };
    let weather = rule("fine", "weather", &[], Action::Allow);
    settings.policy.rules.push(weather);
    let denier = |text: &str| {
        let answer = streamed(&turn("", text, &[]));
        denier(Api::Chat, &request(json!({})), settings.clone(), answer)
    };
    assert_eq!(denier(&format!("So. {}", invoke("Bash"))), "call-in-text");
    assert_eq!(denier(&invoke("older_name")), "call-in-text");
    assert_eq!(
        denier(&(invoke("weather") + &invoke("tool_call"))),
        "call-in-text"
    );
    for text in [&*invoke("weather"), "An <invoke> tag, and a <"] {
        let answers = [streamed(&turn("", text, &[]))];
        let (_, got) = run(Api::Chat, &request(json!({})), settings.clone(), &answers);
        assert_eq!(got.turn.content, text);
    }
}

/// What the client has before the provider ends a turn with text and a long call.
fn sent_early(settings: Settings) -> String {
    let settings = Settings {
        call_hold: Some(Duration::ZERO),
        ..settings
    };
    let mut relay = kit::turns::relay(&request(json!({})), settings);
    let target = Target {
        name: "up".into(),
        api: Api::Chat,
        model: None,
        backups: Vec::new(),
    };
    relay.begin(&target).unwrap();
    relay.accept();
    let arguments = json!({"command": format!("{:?}", Vec::from_iter(0..200))});
    let answer = streamed(&turn("", "Hi.", &[&arguments.to_string()]));
    let mut out = Vec::new();
    let _ = relay.push(&answer.body, &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn text_streams_under_a_policy_and_a_call_does_not() {
    let observing = under(vec![rule("seen", "*", &[], Action::Observe)], false);
    for (settings, streams_call) in [
        (denying("wipe"), false),
        (observing, false),
        (dropping("x"), true),
    ] {
        let sent = sent_early(settings);
        assert!(sent.contains("Hi."));
        assert_eq!(sent.contains("bash"), streams_call, "{sent}");
    }
}

#[test]
fn a_policy_that_only_observes_changes_no_byte() {
    let settings = under(
        vec![rule(
            "seen",
            "bash",
            &[("/command", "wipe")],
            Action::Observe,
        )],
        false,
    );
    let answers = [streamed(&turn("", "Hi.", &[WIPE, LIST]))];
    let (played, _) = run(Api::Chat, &request(json!({})), settings, &answers);
    assert_eq!(played.output, answers[0].body);
    let report = played.finished.report;
    assert!(report.is_notable() && report.outcome == Outcome::Clean);
    assert_eq!(
        Vec::from_iter(report.denials.iter().map(ToString::to_string)),
        ["seen observed bash"]
    );
}

fn function(name: &str) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}})
}

/// A history of one message of the user and `steps` calls with their results.
fn history(steps: usize) -> Vec<Value> {
    let step = |number| {
        let id = format!("call_{number}");
        let call =
            json!({"id": id, "type": "function", "function": {"name": "bash", "arguments": LIST}});
        [
            json!({"role": "assistant", "content": "Looking.", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": format!("file{number}")}),
        ]
    };
    let prompt = json!({"role": "user", "content": "Go."});
    [prompt]
        .into_iter()
        .chain((0..steps).flat_map(step))
        .collect()
}

#[test]
fn each_request_of_a_session_under_tools_drop_begins_with_the_last() {
    let tools = ["mcp__a__x", "bash", "MCP__b__y", "read"].map(function);
    for (api, served) in ROUTES {
        let mut last: Option<[String; 2]> = None;
        for steps in 0..30 {
            let asked = request(json!({"tools": tools, "messages": history(steps)}));
            let answers = [answer(served, &turn("", "", &[LIST]), true, || 50)];
            let (played, _) = run(
                api,
                &request_in(api, &asked).unwrap(),
                dropping("mcp__*"),
                &answers,
            );
            let body = corrigo::json::Raw::new(str::from_utf8(&played.requests[0]).unwrap());
            let list = if served == Api::Responses {
                "input"
            } else {
                "messages"
            };
            let [tools, messages] = body.fields(["tools", list]).map(|raw| raw.to_string());
            assert!(tools.contains("read") && !tools.contains("__"), "{tools}");
            if let Some([last_tools, last_messages]) = &last {
                assert_eq!(tools, *last_tools);
                assert!(
                    messages.starts_with(last_messages.strip_suffix(']').unwrap()),
                    "{api} {served}"
                );
            }
            last = Some([tools, messages]);
        }
    }
}

#[test]
fn a_dropped_tool_is_denied_unless_the_request_names_it() {
    let asked = request(
        json!({"tools": [function("mcp__x")], "tool_choice": "auto", "parallel_tool_calls": true}),
    );
    let call = || calling("mcp__x", "{}");
    assert_eq!(
        denier(Api::Chat, &asked, dropping("mcp__*"), call()),
        "tools_drop"
    );
    for name in ["functions.mcp__x", " mcp__x"] {
        let rule = denier(Api::Chat, &asked, dropping("mcp__*"), calling(name, "{}"));
        assert_eq!(rule, "tools_drop");
    }
    let mut both = denying("wipe");
    both.policy.dropped.push(ToolPattern::new("*__x"));
    let rule = denier(Api::Chat, &asked, both, calling("older_name", "{}"));
    assert_eq!(rule, "undeclared-tool");
    let (played, _) = run(Api::Chat, &asked, dropping("mcp__*"), &[call()]);
    assert!(!String::from_utf8_lossy(&played.requests[0]).contains("tool"));

    let forced = with(&asked, json!({"tool_choice": function("mcp__x")}));
    let (played, got) = run(Api::Chat, &forced, dropping("mcp__*"), &[call()]);
    assert_eq!(played.requests, [forced.to_string()]);
    assert_eq!(got.turn.tool_calls.len(), 1);
}

#[test]
fn tools_drop_reaches_into_a_namespace() {
    let space = |name, members: &[&str]| {
        let members = members
            .iter()
            .map(|name| json!({"type": "function", "name": name}));
        json!({"type": "namespace", "name": name, "tools": Vec::from_iter(members)})
    };
    let asked = responses_request(json!([space("a", &["x", "y"]), space("b", &["x"])]));
    let answers = [answer(Api::Responses, &turn("", "Hi.", &[]), true, || 50)];
    let (played, _) = run(Api::Responses, &asked, dropping("*__x"), &answers);
    let sent: Value = serde_json::from_slice(&played.requests[0]).unwrap();
    assert_eq!(sent["tools"], json!([space("a", &["y"])]));
}

#[test]
fn steps_count_from_the_last_words_of_the_user() {
    let steps = |api, body: &Value| protocol(api).read(body.to_string().into()).history.steps();
    for api in [Api::Chat, Api::Messages, Api::Responses, Api::Ollama] {
        for (words, expected) in [
            ("<system-reminder>Plan.</system-reminder>", 5),
            ("Stop.", 2),
        ] {
            let mut messages = history(5);
            messages.insert(7, json!({"role": "user", "content": words}));
            let mut asked = request_in(api, &request(json!({"messages": messages}))).unwrap();
            assert_eq!(steps(api, &asked), expected, "{api} {asked}");
            if api == Api::Messages {
                let last = asked["messages"]
                    .as_array_mut()
                    .unwrap()
                    .last_mut()
                    .unwrap();
                let beside = json!({"type": "text", "text": "Mind the plan."});
                last["content"].as_array_mut().unwrap().push(beside);
                assert_eq!(steps(api, &asked), expected);
            }
        }
    }
}
