//! Messages and Responses with a provider of the same API.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::record::Outcome;
use corrigo::relay::{Answer, Relay, play};
use corrigo::settings::Settings;
use corrigo::turn::Finish;
use corrigo::wire::protocol;
use kit::client::{events, sound};
use kit::script::{
    NATIVE, ask, call, items, relay, run, sent_to, stream, thought, whole, with, words,
};
use serde_json::{Value, json};

const GOOD: &str = r#"{"path":"a"}"#;
const BROKEN: &str = r#"{"path":"a",}"#;
const LEAK: &str = r#"<tool_call>{"name":"read","arguments":{"path":"a"}}</tool_call>"#;

fn streamed(api: Api, blocks: &[Value], finish: &str) -> Vec<u8> {
    stream(api, blocks, finish, || 3)
}

fn signed(api: Api, id: &str, text: &str) -> Value {
    match api {
        Api::Messages => with(&thought(api, text), json!({"signature": id})),
        _ => json!({"id": id, "type": "reasoning", "encrypted_content": "gAAA",
            "summary": [{"type": "summary_text", "text": text}, {"type": "summary_text", "text": "More."}]}),
    }
}

/// Blocks that corrigo must never touch.
fn untouchable(api: Api) -> Vec<Value> {
    let cited = json!([{"type": "url_citation", "start_index": 0, "end_index": 4, "url": "u"}]);
    match api {
        Api::Messages => vec![
            signed(api, "sig1", "Hm."),
            signed(api, "sig2", ""),
            json!({"type": "redacted_thinking", "data": "xyz"}),
            json!({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": r#"{"query":"q"}"#}),
            json!({"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"url": "u"}]}),
            words(api, "It says: "),
            with(&words(api, "this <"), json!({"citations": cited})),
            words(api, ". <"),
            signed(api, "sig3", "Again."),
            json!({"type": "from_the_future", "x": [1]}),
        ],
        _ => vec![
            signed(api, "rs_a", "Hm."),
            json!({"id": "rs_b", "type": "reasoning", "summary": [], "encrypted_content": "gBBB"}),
            json!({"id": "ws_1", "type": "web_search_call", "status": "failed", "action": {"query": "q"}}),
            with(
                &words(api, ""),
                json!({"content": [
                {"type": "output_text", "text": "this <", "annotations": cited},
                {"type": "refusal", "refusal": "No more."}]}),
            ),
            with(&words(api, "First <"), json!({"id": "msg_a"})),
            with(
                &words(api, "Last <"),
                json!({"id": "msg_b", "phase": "final_answer"}),
            ),
            signed(api, "rs_c", "Again."),
            json!({"id": "x_1", "type": "from_the_future", "x": [1]}),
        ],
    }
}

#[test]
fn sound_turns_keep_their_bytes() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..150 {
        let api = NATIVE[round % 2];
        let mut blocks = untouchable(api);
        blocks.retain(|_| random.bool());
        let text: String = (0..random.usize(1..20))
            .map(|_| ["a", " <", "\n", "é😀", "\"", "{", "\\"][random.usize(..7)])
            .collect();
        blocks.push(with(
            &words(api, &format!("So {text}")),
            if api == Api::Responses {
                json!({"id": "msg_2"})
            } else {
                json!({})
            },
        ));
        let calls = random.usize(..3);
        blocks.extend(
            (0..calls).map(|number| call(api, number, "read", &json!({"path": text}).to_string())),
        );
        let (finish, is_stream) = (
            if calls > 0 { "tool_calls" } else { "stop" },
            random.u8(..4) > 0,
        );
        let body = match is_stream {
            true => stream(api, &blocks, finish, || random.usize(1..6)),
            false => whole(api, &blocks, finish).to_string().into_bytes(),
        };
        let (request, answers) = (ask(api, is_stream), [Answer::new(api, body)]);
        let played = play(relay(api, &request), &answers, || random.usize(1..400));
        assert_eq!(
            String::from_utf8_lossy(&played.output),
            String::from_utf8_lossy(&answers[0].body),
            "round {round}"
        );
        assert_eq!(
            (played.finished.report.outcome, &played.requests[0]),
            (Outcome::Clean, &request.to_string().into())
        );
    }
}

#[test]
fn a_repair_or_a_change_of_form_leaves_all_else_as_it_was() {
    for api in NATIVE {
        let row = |arguments| {
            let later = [
                call(api, 0, "read", GOOD),
                signed(api, "rs_z", "Then."),
                call(api, 1, "read", arguments),
            ];
            [untouchable(api), later.into()].concat()
        };
        let with_mark = [
            b"\xef\xbb\xbf".to_vec(),
            streamed(api, &row(GOOD), "tool_calls"),
        ]
        .concat();
        let unstreamed = whole(api, &row(GOOD), "tool_calls")
            .to_string()
            .into_bytes();
        for answer in [
            streamed(api, &row(BROKEN), "tool_calls"),
            with_mark,
            unstreamed,
        ] {
            for is_stream in [true, false] {
                let reply = sound(
                    api,
                    &run(
                        api,
                        api,
                        &ask(api, is_stream),
                        std::slice::from_ref(&answer),
                    )
                    .output,
                );
                assert_eq!(reply.blocks, row(GOOD), "{api}, streamed: {is_stream}");
                assert_eq!(
                    (
                        &reply.last["x_vendor"],
                        &reply.last["usage"]["input_tokens"]
                    ),
                    (&json!(1), &json!(9))
                );
                assert_eq!(reply.gist.finish, Some(Finish::Calls));
            }
        }
    }
}

#[test]
fn a_call_in_signed_reasoning_is_copied_and_not_cut() {
    for api in NATIVE {
        let thinking = match api {
            Api::Messages => signed(api, "sig", &format!("I will read.\n{LEAK}")),
            _ => with(
                &thought(api, &format!("I will read.\n{LEAK}")),
                json!({"encrypted_content": "gAAA"}),
            ),
        };
        let reply = sound(
            api,
            &run(
                api,
                api,
                &ask(api, true),
                &[streamed(api, std::slice::from_ref(&thinking), "stop")],
            )
            .output,
        );
        assert_eq!(
            (&reply.blocks[0], reply.gist.turn.tool_calls.len()),
            (&thinking, 1)
        );
    }
}

#[test]
fn a_leaked_call_outlasts_the_blocks_that_follow_it() {
    for (api, prose) in NATIVE
        .into_iter()
        .flat_map(|api| [(api, ""), (api, "Reading.")])
    {
        let server_tool = untouchable(api).swap_remove(if api == Api::Messages { 3 } else { 2 });
        for later in [thought(api, "Hm."), signed(api, "rs_a", "Hm."), server_tool] {
            let blocks = [words(api, &format!("{prose}{LEAK}")), later.clone()];
            let reply = sound(
                api,
                &run(api, api, &ask(api, true), &[streamed(api, &blocks, "stop")]).output,
            );
            let got = reply.gist.turn;
            assert_eq!((&*got.content, got.tool_calls.len()), (prose, 1), "{later}");
            assert_eq!(reply.blocks[usize::from(!prose.is_empty())], later);
        }
    }
}

#[test]
fn annotations_follow_their_text_when_a_thought_is_moved_out() {
    let api = Api::Responses;
    let cited = |start: u64| json!({"type": "url_citation", "start_index": start, "end_index": start + 4, "url": "u"});
    let mut message = words(api, "<think>Hé.</think>See this.");
    message["content"][0]["annotations"] = json!([cited(22)]);
    let output = run(
        api,
        api,
        &ask(api, true),
        &[streamed(api, &[message], "stop")],
    )
    .output;
    let part = &sound(api, &output).blocks[1]["content"][0];
    assert_eq!(
        (&part["text"], &part["annotations"]),
        (&json!("See this."), &json!([cited(4)]))
    );
    let all = events(std::str::from_utf8(&output).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(all.iter().filter_map(|event| event.get("annotation"))),
        [&cited(4)]
    );
}

#[test]
fn markup_in_signed_reasoning_stays() {
    let texts = [
        "<think>Hm.</think>",
        "Hm.</think>\n\nSo.",
        "\n Hm. \n",
        &format!("{LEAK}\nNo, not that."),
    ];
    for (api, text) in NATIVE
        .into_iter()
        .flat_map(|api| texts.map(|text| (api, text)))
    {
        let blocks = |arguments| {
            [
                signed(api, "rs_a", text),
                words(api, "So."),
                call(api, 0, "read", arguments),
            ]
        };
        for is_stream in [true, false] {
            let played = run(
                api,
                api,
                &ask(api, is_stream),
                &[streamed(api, &blocks(BROKEN), "tool_calls")],
            );
            assert_eq!(sound(api, &played.output).blocks, blocks(GOOD));
        }
    }
}

#[test]
fn custom_and_built_in_calls_are_held_and_never_mended() {
    let api = Api::Responses;
    let patch = json!({"id": "ctc_1", "type": "custom_tool_call", "status": "completed", "call_id": "c1", "name": "apply_patch", "input": BROKEN});
    let shell = json!({"id": "lsh_1", "type": "local_shell_call", "call_id": "c2", "action": {"command": ["ls"]}});
    let answer = streamed(
        api,
        &[patch.clone(), shell.clone(), call(api, 0, "read", BROKEN)],
        "stop",
    );
    let reply = sound(api, &run(api, api, &ask(api, true), &[answer]).output);
    assert_eq!(
        reply.blocks,
        [patch.clone(), shell.clone(), call(api, 0, "read", GOOD)]
    );
    for item in [patch, shell] {
        let answer = streamed(api, &[words(api, "Now."), item], "stop");
        let reply = sound(
            api,
            &run(
                api,
                api,
                &ask(api, true),
                &[answer[..answer.len() - 9].to_vec()],
            )
            .output,
        );
        assert_eq!(
            (reply.kinds(), reply.error.is_some()),
            (vec!["message"], true)
        );
    }
}

#[test]
fn a_leak_gets_its_namespace_back_unless_the_turn_is_stored() {
    let api = Api::Responses;
    let mut request = ask(api, true);
    request["tools"] = json!([{"type": "namespace", "name": "files", "tools": request["tools"]}]);
    let answer = [streamed(
        api,
        &[words(api, &LEAK.replace("read", "files__read"))],
        "stop",
    )];
    let reply = sound(api, &run(api, api, &request, &answer).output);
    assert_eq!(reply.kinds(), ["function_call"]);
    assert_eq!(
        (&reply.blocks[0]["namespace"], &reply.blocks[0]["name"]),
        (&json!("files"), &json!("read"))
    );
    request["store"] = Value::Null;
    assert_eq!(run(api, api, &request, &answer).output, answer[0]);
}

#[test]
fn a_stream_cut_at_any_byte_is_an_error_with_no_call() {
    for api in NATIVE {
        let answer = stream(
            api,
            &[
                thought(api, "Hm."),
                words(api, "Hé."),
                call(api, 0, "read", GOOD),
            ],
            "tool_calls",
            || 7,
        );
        let request = protocol(api).read(ask(api, true).to_string().into());
        let settings = Arc::new(Settings {
            attempts: 1,
            ..Settings::default()
        });
        for length in 1..answer.len() {
            let relay = Relay::new(request.clone(), Arc::clone(&settings), 1);
            let reply = sound(
                api,
                &play(
                    relay,
                    &[Answer::new(api, answer[..length].to_vec())],
                    || usize::MAX,
                )
                .output,
            );
            let error = reply
                .error
                .as_ref()
                .unwrap_or_else(|| panic!("{api} at {length}"));
            assert_eq!(
                error[if api == Api::Messages { "type" } else { "code" }],
                if api == Api::Messages {
                    "overloaded_error"
                } else {
                    "server_error"
                }
            );
            assert!(
                reply.gist.turn.tool_calls.is_empty()
                    && error["message"]
                        .as_str()
                        .unwrap()
                        .starts_with("server error")
            );
        }
    }
}

#[test]
fn a_retry_joins_one_sound_reply_wherever_the_first_attempt_died() {
    for api in NATIVE {
        let blocks = [
            signed(api, "rs_a", "Let me see."),
            words(api, "Reading."),
            call(api, 0, "read", GOOD),
        ];
        let answer = streamed(api, &blocks, "tool_calls");
        let other = String::from_utf8_lossy(&answer)
            .replace("resp_1", "resp_2")
            .into_bytes();
        let first_word = answer
            .windows(5)
            .position(|bytes| bytes == b"\"Rea\"")
            .unwrap();
        for length in (0..first_word).step_by(23) {
            let got = sound(
                api,
                &run(
                    api,
                    api,
                    &ask(api, true),
                    &[answer[..length].to_vec(), other.clone()],
                )
                .output,
            )
            .gist;
            assert_eq!(
                (&*got.turn.content, got.turn.tool_calls.len(), got.error),
                ("Reading.", 1, None),
                "{api} at {length}"
            );
        }
    }
}

#[test]
fn a_retry_loses_nothing_of_its_answer() {
    for api in NATIVE {
        let cited = json!([{"type": "url_citation", "url": "u"}]);
        let mut first = words(api, "See.");
        match api {
            Api::Messages => first["citations"] = cited,
            _ => first["content"][0]["annotations"] = cited,
        }
        let blocks = [
            thought(api, "Hm, let me see."),
            first,
            signed(api, "rs_a", "Again."),
            call(api, 0, "read", GOOD),
        ];
        let answer = streamed(api, &blocks, "tool_calls");
        let cut = answer
            .windows(5)
            .position(|bytes| bytes == b"\"t m\"")
            .unwrap();
        let mut reply = sound(
            api,
            &run(api, api, &ask(api, true), &[answer[..cut].to_vec(), answer]).output,
        );
        reply.blocks[1]
            .get_mut("id")
            .into_iter()
            .for_each(|id| *id = json!("msg_1"));
        assert_eq!(reply.blocks[1..], blocks[1..]);
    }
}

/// The request that follows `blocks`, as its provider would get it.
fn replayed(api: Api, blocks: &[Value]) -> Vec<Value> {
    let mut request = ask(api, true);
    match api {
        Api::Messages => request["messages"]
            .as_array_mut()
            .unwrap()
            .push(json!({"role": "assistant", "content": blocks})),
        _ => request["input"]
            .as_array_mut()
            .unwrap()
            .extend_from_slice(blocks),
    }
    let body = request.to_string();
    assert!(!protocol(api).read(body.as_str().into()).history.is_signed());
    let sent: Value =
        serde_json::from_slice(&run(api, api, &request, &[Vec::new()]).requests[0]).unwrap();
    if api == Api::Messages {
        items(&sent["messages"][1]["content"]).into()
    } else {
        items(&sent["input"])[1..].into()
    }
}

#[test]
fn reasoning_that_corrigo_made_or_cut_is_marked_and_never_sent_on() {
    for api in NATIVE {
        let good = streamed(api, &[thought(api, "Short."), words(api, "Done.")], "stop");
        let looping = streamed(
            api,
            &[thought(api, &"Wait, let me check that again. ".repeat(600))],
            "length",
        );
        let markup = streamed(api, &[words(api, "<think>Hm.</think>\n\nDone.")], "stop");
        for answers in [vec![looping, good], vec![markup]] {
            let reply = sound(api, &run(api, api, &ask(api, true), &answers).output);
            assert_eq!(
                (reply.blocks.len(), reply.gist.turn.content.trim()),
                (2, "Done.")
            );
            assert_eq!(
                reply.blocks[0][if api == Api::Messages {
                    "signature"
                } else {
                    "encrypted_content"
                }],
                "corrigo"
            );
            assert_eq!(replayed(api, &reply.blocks), reply.blocks[1..]);
        }
        let own = [thought(api, "corrigo"), words(api, "corrigo")];
        assert_eq!(replayed(api, &own), own);
    }
    let reference = json!({"input": [{"type": "item_reference", "id": "rs_corrigo1"}]}).to_string();
    assert_eq!(
        sent_to(
            Api::Responses,
            Api::Responses,
            &reference,
            &mut Default::default()
        )
        .unwrap(),
        r#"{"input":[]}"#
    );
}

#[test]
fn a_re_ask_tells_the_model_and_the_client_gets_one_turn() {
    for api in NATIVE {
        let turn = |arguments| {
            [
                thought(api, "Hm."),
                words(api, "Reading."),
                call(api, 0, "read", arguments),
            ]
        };
        for is_stream in [true, false] {
            let answers = ["{}", GOOD].map(|arguments| match is_stream {
                true => streamed(api, &turn(arguments), "tool_calls"),
                false => whole(api, &turn(arguments), "tool_calls")
                    .to_string()
                    .into_bytes(),
            });
            let played = run(api, api, &ask(api, is_stream), &answers);
            assert_eq!(sound(api, &played.output).blocks, turn(GOOD));
            let asked: Value = serde_json::from_slice(&played.requests[1]).unwrap();
            let (made, id, complaint) = match api {
                Api::Messages => {
                    let result = &asked["messages"][2]["content"][0];
                    (
                        &asked["messages"][1]["content"][2]["id"],
                        &result["tool_use_id"],
                        &result["content"],
                    )
                }
                _ => (
                    &asked["input"][2]["call_id"],
                    &asked["input"][3]["call_id"],
                    &asked["input"][3]["output"],
                ),
            };
            assert!(
                made == "call_0" && id == made && complaint.as_str().unwrap().contains("path"),
                "{asked}"
            );
        }
    }
}

#[test]
fn a_turn_of_reasoning_alone_is_followed_by_the_next_answer() {
    for api in NATIVE {
        let answers = [
            &[signed(api, "rs_a", "Hm.")][..],
            &[signed(api, "rs_b", "So."), words(api, "Done.")],
        ];
        let reply = sound(
            api,
            &run(
                api,
                api,
                &ask(api, true),
                &answers.map(|blocks| streamed(api, blocks, "stop")),
            )
            .output,
        );
        assert_eq!(
            (
                &reply.blocks[0],
                reply.blocks.len(),
                &*reply.gist.turn.content
            ),
            (&answers[0][0], 2, "Done.")
        );
    }
}

#[test]
fn a_providers_error_keeps_its_words_and_drops_the_held_call() {
    let failed = json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "context_length_exceeded", "message": "Too long."}}});
    let limited =
        json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Too long."}});
    for (api, event, error) in [
        (Api::Responses, &failed, &failed["response"]["error"]),
        (Api::Messages, &limited, &limited["error"]),
    ] {
        let answer = String::from_utf8(streamed(
            api,
            &[words(api, "So."), call(api, 0, "read", GOOD)],
            "tool_calls",
        ))
        .unwrap();
        let answer = format!(
            "{}data: {event}\n\n",
            &answer[..answer.rfind("event: ").unwrap()]
        );
        let reply = sound(
            api,
            &run(api, api, &ask(api, true), &[answer.into_bytes()]).output,
        );
        assert_eq!((reply.error.as_ref(), reply.blocks.len()), (Some(error), 1));
    }
}

/// llama.cpp numbers nothing, and finishes all its items at the end.
#[test]
fn a_loosely_framed_response_is_repaired_too() {
    let api = Api::Responses;
    let answer = String::from_utf8(streamed(
        api,
        &[thought(api, "Hm."), words(api, LEAK)],
        "stop",
    ))
    .unwrap();
    let mut all = events(&answer).unwrap();
    all.sort_by_key(|event| {
        ["response.output_item.done", "response.completed"]
            .iter()
            .position(|late| event["type"] == *late)
    });
    let loose = all.iter_mut().map(|event| {
        event.as_object_mut().unwrap().retain(|key, _| {
            !matches!(&**key, "sequence_number" | "output_index" | "content_index")
        });
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    });
    let output = run(
        api,
        api,
        &ask(api, false),
        &[String::from_iter(loose).into_bytes()],
    )
    .output;
    let got = sound(api, &output).gist.turn;
    assert_eq!(
        (
            &*got.reasoning,
            &*got.content,
            &*got.tool_calls[0].arguments
        ),
        ("Hm.", "", GOOD)
    );
}

#[test]
fn frames_that_are_lost_repeated_or_swapped_add_nothing_to_a_call() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..120 {
        let api = NATIVE[round % 2];
        let blocks = [
            untouchable(api),
            vec![call(api, 0, "read", BROKEN), signed(api, "rs_z", "Then.")],
        ]
        .concat();
        let answer = String::from_utf8(stream(api, &blocks, "tool_calls", || 20)).unwrap();
        let mut frames: Vec<_> = answer.split_inclusive("\n\n").collect();
        for _ in 0..random.usize(1..6) {
            let [here, there] = [(); 2].map(|()| random.usize(..frames.len()));
            match random.u8(..3) {
                0 => drop(frames.remove(here)),
                1 => frames.insert(here, frames[there]),
                _ => frames.swap(here, there),
            }
        }
        let output = run(api, api, &ask(api, false), &[frames.concat().into_bytes()]).output;
        let calls = kit::client::received(api, &output).turn.tool_calls;
        // Arguments that no rule can mend go on as they came, and then no client can read them.
        let is_harmless = |text: &str| {
            text == GOOD || text == "{}" || serde_json::from_str::<Value>(text).is_err()
        };
        assert!(
            calls.iter().all(|call| is_harmless(&call.arguments)),
            "round {round}: {calls:?}"
        );
    }
}
