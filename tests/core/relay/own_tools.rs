//! The tools that corrigo answers itself, and the shake, on every route.

use std::sync::Arc;
use std::time::Duration;

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::json::Raw;
use corrigo::mend::request::Mend;
use corrigo::record::{End, Outcome, OwnTool};
use corrigo::relay::{Answer, Next, Played, Relay, Target, play};
use corrigo::settings::{OverflowMode, Settings, ToolMode, ToolPattern};
use corrigo::turn::Call;
use corrigo::wire::protocol;
use kit::apis::ROUTES;
use kit::client::sound;
use kit::script::{self, answer, request_in, with};
use serde_json::{Value, json};

pub const OWN_NAMES: [&str; 4] = ["read_result", "report_problem", "describe_tool", "use_tool"];
const READ: (&str, &str) = (
    "read_result",
    r#"{"call_id":"c0","offset":1000,"length":20}"#,
);
const BASH: (&str, &str) = ("bash", r#"{"command":"ls"}"#);

fn all_on() -> Settings {
    Settings {
        read_back: true,
        feedback: true,
        tools_keep: vec![ToolPattern::new("BA*")],
        tool_result_budget: Some(400),
        ..Settings::default()
    }
}

/// Numbered lines of ten bytes each.
fn result(lines: usize) -> String {
    (0..lines).map(|line| format!("line {line:04}\n")).collect()
}

/// A history of `rounds` calls, to `bash` and `deploy` in turn, with results of 3,000 bytes.
fn session(rounds: usize, stream: bool) -> Value {
    let tool = |name, about, key: &str, kind| {
        let schema =
            json!({"type": "object", "properties": {key: {"type": kind}}, "required": [key]});
        json!({"type": "function", "function": {"name": name, "description": about, "parameters": schema}})
    };
    let tools = [
        tool("bash", "Runs a command.", "command", "string"),
        tool("deploy", "Ships a build. Ask first.", "replicas", "integer"),
    ];
    let mut messages = vec![json!({"role": "user", "content": "Go on."})];
    for round in 0..rounds {
        let (name, arguments) = [BASH, ("deploy", r#"{"replicas":2}"#)][round % 2];
        let id = format!("c{round}");
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        messages.push(json!({"role": "assistant", "content": null, "tool_calls": [call]}));
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": result(300)}));
    }
    json!({"model": "m", "stream": stream, "messages": messages, "tools": tools})
}

fn says(content: &str, calls: &[(&str, &str)]) -> Upstream {
    let call = |&(name, arguments): &(&str, &str)| Call {
        name: name.into(),
        arguments: arguments.into(),
        ..Call::default()
    };
    Upstream {
        tool_calls: calls.iter().map(call).collect(),
        ..kit::turns::turn("", content, &[])
    }
}

fn relay(api: Api, request: &Value, settings: &Settings) -> Relay {
    Relay::new(
        protocol(api).read(request.to_string().into()),
        Arc::new(settings.clone()),
        7,
    )
}

struct Run {
    played: Played,
    got: Received,
}

impl Run {
    fn new(api: Api, request: &Value, settings: &Settings, answers: &[Answer]) -> Self {
        let played = play(relay(api, request, settings), answers, || 97);
        let output = String::from_utf8_lossy(&played.output);
        assert!(
            !OWN_NAMES.iter().any(|name| output.contains(name)),
            "{output}"
        );
        Self {
            got: sound(api, &played.output).gist,
            played,
        }
    }

    fn sent(&self, attempt: usize) -> &str {
        str::from_utf8(&self.played.requests[attempt]).unwrap()
    }

    fn calls(&self) -> Vec<(&str, Value)> {
        let calls = self.got.turn.tool_calls.iter();
        calls
            .map(|call| (&*call.name, call.arguments.parse().unwrap()))
            .collect()
    }

    fn own_calls(&self) -> Vec<(OwnTool, Option<&str>, bool)> {
        let calls = self.played.finished.report.own_calls.iter();
        calls
            .map(|call| (call.name, call.site.tool.as_deref(), call.answered))
            .collect()
    }

    /// The last result that a Chat Completions provider was sent.
    fn last_result(&self) -> String {
        let sent: Value = self.sent(self.played.requests.len() - 1).parse().unwrap();
        script::items(&sent["messages"]).last().unwrap()["content"]
            .as_str()
            .unwrap()
            .into()
    }
}

/// Plays `turns` on every route, streamed and whole, with calls that are held and that stream.
fn on_every_route(settings: &Settings, turns: &[Upstream], check: impl Fn(&Run)) {
    for (api, served) in ROUTES {
        for (stream, hold) in [(false, 10), (true, 10), (true, 0)] {
            println!("{api} from {served}, stream {stream}, hold {hold}");
            let settings = Settings {
                call_hold: Some(Duration::from_secs(hold)),
                ..settings.clone()
            };
            let request = request_in(api, &session(2, stream)).unwrap();
            let answers: Vec<_> = turns
                .iter()
                .map(|turn| answer(served, turn, stream, || 5))
                .collect();
            check(&Run::new(api, &request, &settings, &answers));
        }
    }
}

fn in_chat(request: &Value, settings: &Settings, turns: &[Upstream]) -> Run {
    let answers: Vec<_> = turns.iter().map(kit::turns::streamed).collect();
    Run::new(Api::Chat, request, settings, &answers)
}

#[test]
fn a_round_reads_back_what_was_cut_and_costs_no_attempt() {
    let turns = [says("I need more.", &[READ]), says("Found it.", &[BASH])];
    on_every_route(
        &Settings {
            attempts: 1,
            ..all_on()
        },
        &turns,
        |run| {
            assert!(
                run.sent(0)
                    .contains(r#"read_result with {\"call_id\": \"c0\", \"offset\": 200}"#)
            );
            assert!(!run.sent(0).contains("line 0100"));
            assert!(run.sent(1).contains(r#""line 0100\nline 0101\n""#));
            assert_eq!(run.got.turn.content, "I need more.\n\nFound it.");
            assert_eq!(
                run.played.finished.trace.received.content,
                run.got.turn.content
            );
            assert_eq!(run.calls(), [("bash", json!({"command": "ls"}))]);
            assert_eq!(run.own_calls(), [(OwnTool::ReadResult, None, true)]);
            let report = &run.played.finished.report;
            assert_eq!(
                (report.outcome, report.attempts[0].end),
                (Outcome::Clean, End::Round)
            );
        },
    );
}

#[test]
fn after_three_rounds_the_turn_ends_as_its_text() {
    on_every_route(&all_on(), &[says("More. ", &[READ])], |run| {
        assert_eq!(run.played.requests.len(), 4);
        assert_eq!(
            (run.got.turn.content.matches("More.").count(), run.calls()),
            (4, vec![])
        );
        assert_eq!(run.got.finish, Some(corrigo::turn::Finish::Stop));
    });
}

#[test]
fn beside_real_calls_own_ones_are_dropped_and_one_report_is_kept() {
    let report = |tool| format!(r#"{{"tool":"{tool}","problem":"Too vague."}}"#);
    let (first, second) = (report("deploy"), report("bash"));
    let reports = [("report_problem", &*first), ("report_problem", &*second)];
    for calls in [
        [reports[0], BASH, READ, reports[1]],
        [BASH, reports[0], READ, reports[1]],
    ] {
        for capture in [false, true] {
            on_every_route(
                &Settings {
                    capture,
                    ..all_on()
                },
                &[says("", &calls)],
                |run| {
                    assert_eq!((run.played.requests.len(), run.calls().len()), (1, 1));
                    let recorded = [
                        (OwnTool::ReportProblem, Some("deploy"), false),
                        (OwnTool::ReadResult, None, false),
                    ];
                    assert_eq!(run.own_calls(), recorded);
                    let finished = &run.played.finished;
                    assert!(
                        !serde_json::to_string(&finished.report)
                            .unwrap()
                            .contains("vague")
                    );
                    let problem = finished
                        .trace
                        .capture
                        .as_ref()
                        .and_then(|it| it.problem.as_deref());
                    assert_eq!(problem, capture.then_some("Too vague."));
                },
            );
        }
    }
}

#[test]
fn a_report_alone_is_noted_and_silence_after_it_ends_the_turn() {
    let report = ("report_problem", r#"{"tool":"my secret","problem":"Hm."}"#);
    let run = in_chat(
        &session(0, true),
        &all_on(),
        &[says("Done.", &[report]), says("", &[])],
    );
    assert_eq!(
        (run.last_result(), run.played.requests.len()),
        ("Noted.".into(), 2)
    );
    assert_eq!(run.own_calls(), [(OwnTool::ReportProblem, None, true)]);
}

#[test]
fn a_hidden_tool_is_described_unwrapped_and_mended() {
    let turns = [
        says("", &[("describe_tool", r#"{"name":"deploy"}"#)]),
        says(
            "",
            &[(
                "use_tool",
                r#"{"name":"deploy","arguments":{"replicas":"3"}}"#,
            )],
        ),
    ];
    on_every_route(&all_on(), &turns, |run| {
        assert!(run.sent(0).contains(r#"- deploy: Ships a build.""#));
        assert!(!run.sent(0).contains("Ask first") && run.sent(1).contains("Ask first"));
        let history = run.sent(0).replace('\\', "");
        assert!(history.contains(r#"{"name":"deploy","arguments":{"replicas":2}}"#));
        assert_eq!(run.calls(), [("deploy", json!({"replicas": 3}))]);
        let recorded = [
            (OwnTool::DescribeTool, Some("deploy"), true),
            (OwnTool::UseTool, Some("deploy"), false),
        ];
        assert_eq!(run.own_calls(), recorded);
    });
}

#[test]
fn a_failed_wrapper_is_shown_the_schema_and_falls_back_unwrapped() {
    let bad = says(
        "",
        &[(
            "use_tool",
            r#"{"name":"deploy","arguments":{"replicas":"many"}}"#,
        )],
    );
    on_every_route(&all_on(), &[bad], |run| {
        assert!(run.sent(1).contains("Ask first"));
        assert_eq!(run.calls(), [("deploy", json!({"replicas": "many"}))]);
    });
}

#[test]
fn a_round_inside_a_re_ask_keeps_the_sound_calls() {
    let turns = [
        says("", &[BASH, ("deploy", "{}"), READ]),
        says("", &[("describe_tool", r#"{"name":"deploy"}"#)]),
        says("", &[("deploy", r#"{"replicas":1}"#)]),
    ];
    let settings = Settings {
        call_hold: None,
        ..all_on()
    };
    let run = in_chat(&session(1, true), &settings, &turns);
    assert_eq!(
        run.calls(),
        [
            ("bash", json!({"command": "ls"})),
            ("deploy", json!({"replicas": 1}))
        ]
    );
    assert!(run.sent(2).starts_with(run.sent(1).trim_end_matches("]}")));
}

#[test]
fn no_damaged_own_call_reaches_the_client() {
    let leaked = |call: &str| says(&format!("Look.\n<tool_call>{call}</tool_call>"), &[]);
    let cut = |turn| Upstream {
        finish_reason: Some("length".into()),
        ..turn
    };
    let turns = [
        says("", &[("read_result", r#"{"call_id": "#)]),
        says("", &[("functions.Read_Result", r#"{"nothing":1}"#)]),
        says(
            "",
            &[("use_tool", r#"{"name":"deploy","replicas":2}"#), BASH],
        ),
        says("", &[("use_tool", r#"{"name":"use_tool","arguments":{}}"#)]),
        says(
            "",
            &[(
                "use_tool",
                r#"{"name":"bash","name":"deploy","arguments":{}}"#,
            )],
        ),
        says(
            "",
            &[(
                "use_tool",
                r#"{"name":"read_result","arguments":{"call_id":"c0"}}"#,
            )],
        ),
        cut(says(
            "",
            &[(
                "use_tool",
                r#"{"name":"bash","arguments":{"command":"rm -r /tm"#,
            )],
        )),
        cut(says("", &[READ])),
        leaked(r#"{"name": "read_result", "arguments": {"call_id": "c0"}}"#),
        leaked(r#"{"name": "use_tool", "arguments": {"name": "deploy", "replicas": 1}}"#),
    ];
    for turn in turns {
        for tool_mode in [ToolMode::Auto, ToolMode::Prompt] {
            let run = in_chat(
                &session(1, true),
                &Settings {
                    tool_mode,
                    ..all_on()
                },
                std::slice::from_ref(&turn),
            );
            assert_eq!((run.calls(), &run.got.error), (vec![], &None), "{turn:?}");
        }
    }
}

#[test]
fn read_result_slices_searches_and_explains() {
    let mut request = session(1, true);
    let texts = ["é".repeat(300), result(300)].map(|text| json!({"type": "text", "text": text}));
    request["messages"][2]["content"] = json!(texts);
    let read = |arguments: Value| {
        let arguments = with(&json!({"call_id": "c0"}), arguments).to_string();
        in_chat(
            &request,
            &all_on(),
            &[says("", &[("read_result", &arguments)]), says("Ok.", &[])],
        )
    };
    assert!(read(json!({})).sent(0).contains(r#"\"offset\": 801}"#));
    for (arguments, wanted) in [
        (
            json!({"offset": 801, "length": "10"}),
            "line 0020\n".to_owned(),
        ),
        (json!({"offset": 1, "length": 5}), "éé".into()),
        (json!({"length": 1}), "é".into()),
        (json!({"offset": -4, "length": u64::MAX}), "é".repeat(200)),
        (
            json!({"offset": 9999}),
            "Error: the result ends at byte 3601.".into(),
        ),
        (json!({"find": "LINE 0150"}), "2101: line 0150\n".into()),
        (json!({"find": "absent"}), "No line holds that text.".into()),
    ] {
        assert_eq!(read(arguments).last_result(), wanted);
    }
    let many = read(json!({"find": "line"})).last_result();
    assert!(
        many.len() <= 400 && many.ends_with("after these]"),
        "{many}"
    );
    assert!(
        read(json!({"call_id": "c9"}))
            .last_result()
            .starts_with("Error: no result")
    );
    assert!(
        read(json!({"offset": "far"}))
            .last_result()
            .contains("fits this schema")
    );
}

#[test]
fn results_that_share_an_id_are_told_apart() {
    let mut request: Value = session(2, true)
        .to_string()
        .replace("\"c1\"", "\"c0\"")
        .parse()
        .unwrap();
    request["messages"][4]["content"] = "x".repeat(500).into();
    let read = ("read_result", r#"{"call_id":"result-2","length":3}"#);
    let run = in_chat(&request, &all_on(), &[says("", &[read]), says("Ok.", &[])]);
    assert!(run.sent(0).contains("result-2"));
    assert_eq!(run.last_result(), "xxx");
}

#[test]
fn a_request_with_no_room_for_a_round_gets_no_own_tool() {
    let chat = session(1, true);
    let mut signed = request_in(Api::Messages, &chat).unwrap();
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"});
    signed["messages"][1]["content"]
        .as_array_mut()
        .unwrap()
        .insert(0, thought);
    let colliding = chat
        .to_string()
        .replace("deploy", "use_tool")
        .parse()
        .unwrap();
    for (api, request) in [
        (Api::Chat, with(&chat, json!({"tools": []}))),
        (Api::Chat, with(&chat, json!({"tool_choice": "required"}))),
        (Api::Chat, with(&chat, json!({"n": 2}))),
        (Api::Chat, colliding),
        (Api::Messages, signed),
        (
            Api::Responses,
            with(
                &request_in(Api::Responses, &chat).unwrap(),
                json!({"store": true}),
            ),
        ),
    ] {
        let run = Run::new(
            api,
            &request,
            &all_on(),
            &[answer(api, &says("", &[BASH]), true, || 5)],
        );
        assert!(!run.sent(0).contains("read_result"), "{}", run.sent(0));
    }
}

#[test]
fn a_signed_answer_is_asked_for_again_without_own_tools() {
    let api = Api::Messages;
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"});
    let signed = script::stream(
        api,
        &[thought, script::call(api, 0, READ.0, READ.1)],
        "tool_calls",
        || 5,
    );
    let answers = [
        Answer::new(api, signed),
        answer(api, &says("", &[BASH]), true, || 5),
    ];
    let run = Run::new(
        api,
        &request_in(api, &session(1, true)).unwrap(),
        &all_on(),
        &answers,
    );
    assert!(!run.sent(1).contains("read_result") && run.sent(1).contains("Ask first"));
    assert_eq!(
        (run.calls().len(), run.own_calls()),
        (1, vec![(OwnTool::ReadResult, None, false)])
    );
}

#[test]
fn a_response_repeats_the_clients_tools_and_not_corrigos() {
    let api = Api::Responses;
    for stream in [false, true] {
        let request = request_in(api, &session(1, stream)).unwrap();
        let body = String::from_utf8(answer(api, &says("Hi.", &[]), stream, || 5).body).unwrap();
        let echo = r#""tools":[{"type":"function","name":"read_result"}],"object":"response""#;
        let body = body
            .replace(r#""tools":[],"#, "")
            .replace(r#""object":"response""#, echo);
        assert!(body.contains("read_result"));
        let run = Run::new(api, &request, &all_on(), &[Answer::new(api, body.into())]);
        assert_eq!(
            sound(api, &run.played.output).last["tools"],
            request["tools"]
        );
    }
}

#[test]
fn a_turn_with_no_own_call_keeps_the_providers_bytes() {
    let turn = says("Listing.", &[BASH]);
    let run = in_chat(&session(1, true), &all_on(), std::slice::from_ref(&turn));
    assert_eq!(run.played.output, kit::turns::streamed(&turn).body);
}

#[test]
fn the_policy_judges_a_wrapped_call_and_no_own_one() {
    let policy = super::policy::denying("wipe").policy;
    let settings = Settings {
        policy,
        tools_keep: vec![ToolPattern::new("deploy")],
        ..all_on()
    };
    let wrapped = (
        "use_tool",
        r#"{"name":"bash","arguments":{"command":"wipe"}}"#,
    );
    on_every_route(
        &settings,
        &[says("", &[READ]), says("", &[wrapped])],
        |run| {
            assert!(run.calls().is_empty() && run.got.turn.content.contains("corrigo denied"));
            assert_eq!(run.own_calls()[0], (OwnTool::ReadResult, None, true));
        },
    );
    let halves = [
        says("<invoke", &[READ]),
        says(r#" name="bash">wipe</invoke>"#, &[]),
    ];
    on_every_route(&settings, &halves, |run| {
        assert!(!run.got.turn.content.contains("<invoke"))
    });

    let mut settings = all_on();
    settings.policy.denies_by_default = true;
    let run = in_chat(
        &session(1, true),
        &settings,
        &[says("", &[READ]), says("Yes.", &[])],
    );
    assert_eq!(
        (
            &*run.got.turn.content,
            run.played.finished.report.denials.len()
        ),
        ("Yes.", 0)
    );
}

#[test]
fn discovery_does_not_reach_a_dropped_tool() {
    let mut settings = Settings {
        tools_keep: vec![ToolPattern::new("other")],
        ..all_on()
    };
    settings.policy.dropped.push(ToolPattern::new("deploy"));
    let turns = [
        says("", &[("describe_tool", r#"{"name":"deploy"}"#)]),
        says(
            "",
            &[(
                "use_tool",
                r#"{"name":"deploy","arguments":{"replicas":1}}"#,
            )],
        ),
    ];
    on_every_route(&settings, &turns, |run| {
        assert!(run.sent(0).contains("- bash: Runs") && run.calls().is_empty());
        assert!((0..run.played.requests.len()).all(|at| !run.sent(at).contains("Ships a build")));
    });
}

/// A provider that counts `bytes_per_token`, and a proxy that remembers what it has learned there.
struct Server {
    served: Api,
    window: usize,
    bytes_per_token: usize,
    remembered: Vec<Mend>,
    refusals: usize,
}

impl Server {
    fn new(served: Api, window: usize, bytes_per_token: usize) -> Self {
        Self {
            served,
            window,
            bytes_per_token,
            remembered: Vec::new(),
            refusals: 0,
        }
    }

    /// The request that was accepted, or the client's error.
    fn ask(&mut self, api: Api, chat: &Value, settings: &Settings) -> Result<String, String> {
        let mut relay = relay(api, &request_in(api, chat).unwrap(), settings);
        let target = Target {
            name: "up".into(),
            api: self.served,
            model: None,
            backups: Vec::new(),
        };
        relay.recall(&self.remembered);
        loop {
            let body = relay.begin(&target).unwrap();
            let (tokens, window) = (body.len() / self.bytes_per_token, self.window);
            if tokens <= window {
                relay.accept();
                let answer = answer(self.served, &says("", &[BASH]), true, || 50);
                let _ = relay.push(&answer.body, &mut Vec::new());
                let found = relay.lesson().into_iter().flat_map(|lesson| lesson.found);
                self.remembered.extend(found.map(|(_, mend)| mend));
                return Ok(String::from_utf8(body.into()).unwrap());
            }
            self.refusals += 1;
            let message = format!(
                "request ({tokens} tokens) exceeds the available context size ({window} tokens)"
            );
            if relay.reject(
                400,
                json!({"error": {"message": message}})
                    .to_string()
                    .as_bytes(),
            ) == Next::Finish
            {
                return Err(String::from_utf8(relay.finish().reply.into_bytes()).unwrap());
            }
        }
    }

    /// The turns of a 30-turn session whose request does not begin with the one before.
    fn breaks(&mut self, api: Api, settings: &Settings) -> Vec<usize> {
        let sent: Vec<_> = (0..30)
            .map(|turn| self.ask(api, &session(turn, true), settings).unwrap())
            .collect();
        let list = if self.served == Api::Responses {
            "input"
        } else {
            "messages"
        };
        let continues = |turn: &usize| {
            let [before, now] = [turn - 1, *turn].map(|turn| {
                Raw::new(&sent[turn])
                    .fields(["tools", list])
                    .map(Raw::source)
            });
            assert!(before[0] == now[0] && before[1].len() > 2);
            now[1].starts_with(before[1].trim_end_matches(']'))
        };
        (1..sent.len()).filter(|turn| !continues(turn)).collect()
    }
}

fn shaking() -> Settings {
    Settings {
        overflow: OverflowMode::Shake,
        ..Settings::default()
    }
}

#[test]
fn each_request_of_a_session_begins_with_the_last() {
    let off = Settings::default;
    let each = [
        Settings {
            read_back: true,
            tool_result_budget: Some(400),
            ..off()
        },
        Settings {
            feedback: true,
            ..off()
        },
        Settings {
            tools_keep: all_on().tools_keep,
            ..off()
        },
        all_on(),
    ];
    for (api, served) in ROUTES {
        for settings in &each {
            assert_eq!(
                Server::new(served, usize::MAX, 4).breaks(api, settings),
                [0; 0],
                "{api} from {served}"
            );
        }
    }
}

#[test]
fn a_shake_moves_its_boundary_at_few_turns() {
    let with_all = Settings {
        overflow: OverflowMode::Shake,
        tool_result_budget: None,
        ..all_on()
    };
    for (api, served) in ROUTES {
        for settings in [&shaking(), &with_all] {
            // The session ends at twice the window.
            let mut server = Server::new(served, 12_500, 4);
            let breaks = server.breaks(api, settings);
            println!("{api} from {served}: {breaks:?}");
            assert!(
                (1..=3).contains(&breaks.len()) && server.refusals == 1,
                "{breaks:?}"
            );
        }
    }
}

#[test]
fn a_shake_leaves_out_only_old_results_whatever_a_replica_remembers() {
    let (request, mut server) = (session(20, true), Server::new(Api::Chat, 8000, 4));
    let settings = Settings {
        read_back: true,
        ..shaking()
    };
    let first = server.ask(Api::Chat, &request, &settings).unwrap();
    assert_eq!(
        (
            server.ask(Api::Chat, &request, &settings).as_ref(),
            server.refusals
        ),
        (Ok(&first), 1)
    );
    let sent: Value = first.parse().unwrap();
    let pairs = script::items(&sent["messages"])
        .iter()
        .zip(script::items(&request["messages"]));
    let changed: Vec<_> = pairs
        .filter(|(sent, asked)| sent != asked)
        .map(|(sent, _)| sent)
        .collect();
    assert!((10..20).contains(&changed.len()));
    for (round, message) in changed.into_iter().enumerate() {
        assert_eq!(message["tool_call_id"], format!("c{round}"));
        assert!(message["content"].as_str().unwrap().contains("read_result"));
    }
}

#[test]
fn a_shake_goes_further_for_dense_text_and_reports_what_cannot_fit() {
    assert!(
        Server::new(Api::Chat, 24_000, 1)
            .breaks(Api::Chat, &shaking())
            .len()
            <= 8
    );
    let too_small =
        Server::new(Api::Chat, 700, 4).ask(Api::Messages, &session(3, true), &shaking());
    assert!(too_small.unwrap_err().contains("prompt is too long"));
    let mut server = Server::new(Api::Chat, 8000, 4);
    assert!(
        server
            .ask(Api::Chat, &session(20, true), &Settings::default())
            .is_err()
    );
    let known = Settings {
        context: Some(8000),
        ..shaking()
    };
    assert!(server.ask(Api::Chat, &session(20, true), &known).is_ok());
    assert_eq!(server.refusals, 1);
}
