//! Ollama's own API: natively, as an upstream, and for its clients on Chat Completions.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::record::{Log, Outcome};
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::turn::Call;
use corrigo::wire::ollama::timestamp;
use corrigo::wire::protocol;
use kit::client::sound;
use kit::script::{answer, ask, relay, run, sent_to, turn, with};
use serde_json::{Value, json};

const OTHERS: [Api; 3] = [Api::Chat, Api::Messages, Api::Responses];

/// A stream with a line for each of `messages`, and then one that ends in `last`.
fn lines(messages: &[Value], last: Value) -> Vec<u8> {
    let line = |message: &Value, rest: Value| {
        let message = with(
            &json!({"role": "assistant", "content": ""}),
            message.clone(),
        );
        let line = json!({"model": "m", "created_at": "2026-01-02T03:04:05Z", "message": message, "done": false});
        format!("{}\n", with(&line, rest))
    };
    let start: String = messages
        .iter()
        .map(|message| line(message, json!({})))
        .collect();
    (start + &line(&json!({}), with(&json!({"done": true}), last))).into_bytes()
}

fn stop() -> Value {
    json!({"done_reason": "stop", "prompt_eval_count": 30, "eval_count": 5, "eval_duration": 7})
}

fn read(path: Value) -> Value {
    json!({"tool_calls": [{"function": {"name": "read", "arguments": {"path": path}}}]})
}

fn native(answers: &[Vec<u8>]) -> Played {
    run(Api::Ollama, Api::Ollama, &ask(Api::Ollama, true), answers)
}

fn sent(served: Api, api: Api, request: &Value) -> Value {
    sent_to(served, api, &request.to_string(), &mut Log::default())
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn sound_lines_pass_byte_for_byte_in_every_spelling() {
    let messages = [
        json!({"thinking": "Hm."}),
        json!({"content": "a < b"}),
        read(json!("a")),
        read(json!("b")),
    ];
    let usual = String::from_utf8(lines(&messages, stop())).unwrap();
    let spellings = [
        usual.replace('\n', "\r\n"),
        usual.replace('\n', "\n\n"),
        usual.replace('<', r"\u003c"),
        usual.trim_end().to_owned(),
        usual.replace(r#""done_reason":"stop","#, ""),
        usual,
    ];
    for (spelling, size) in spellings
        .iter()
        .flat_map(|spelling| [1, 50, usize::MAX].map(|size| (spelling, size)))
    {
        let answer = Answer::new(Api::Ollama, spelling.clone().into_bytes());
        let played = play(
            relay(Api::Ollama, &ask(Api::Ollama, true)),
            &[answer],
            || size,
        );
        assert_eq!(
            (&*played.output, played.finished.report.outcome),
            (spelling.as_bytes(), Outcome::Clean)
        );
    }
}

#[test]
fn a_request_that_only_loads_a_model_passes() {
    let loaded = lines(&[], json!({"done_reason": "load"}))
        .trim_ascii_end()
        .to_vec();
    let played = run(
        Api::Ollama,
        Api::Ollama,
        &json!({"model": "m", "messages": []}),
        std::slice::from_ref(&loaded),
    );
    assert_eq!(
        (
            played.output,
            played.requests.len(),
            played.finished.report.outcome
        ),
        (loaded, 1, Outcome::Clean)
    );
}

#[test]
fn a_repair_keeps_what_else_the_lines_hold() {
    let messages = [
        json!({"content": "<think>Hm.</think>Hi."}),
        json!({"images": ["AAAA"]}),
        read(json!(7)),
    ];
    let output = native(&[lines(&messages, stop())]).output;
    let got = sound(Api::Ollama, &output).gist.turn;
    assert_eq!(
        (
            &*got.reasoning,
            &*got.content,
            &*got.tool_calls[0].arguments
        ),
        ("Hm.", "Hi.", r#"{"path":"7"}"#)
    );
    let output = String::from_utf8(output).unwrap();
    assert!(
        output.contains(r#""images":["AAAA"]"#) && output.contains(r#""eval_duration":7"#),
        "{output}"
    );
}

#[test]
fn a_reask_and_a_change_of_sampling_are_in_ollamas_words() {
    let missing = json!({"tool_calls": [{"function": {"name": "read", "arguments": {}}}]});
    let looping = vec![json!({"thinking": "I should read that file once more. "}); 300];
    let played = native(&[
        lines(&looping, stop()),
        lines(&[missing], stop()),
        lines(&[read(json!("a"))], stop()),
    ]);
    assert_eq!(
        sound(Api::Ollama, &played.output).gist.turn.tool_calls[0].arguments,
        r#"{"path":"a"}"#
    );
    let last: Value = serde_json::from_slice(&played.requests[2]).unwrap();
    assert_eq!(
        (&last["options"]["temperature"], &last["temperature"]),
        (&json!(0.7), &Value::Null)
    );
    let [_, said, result] = last["messages"].as_array().unwrap().as_slice() else {
        panic!("{last}")
    };
    assert_eq!(
        said["tool_calls"][0]["function"],
        json!({"name": "read", "arguments": {}})
    );
    assert_eq!(
        (&result["tool_name"], &result["tool_call_id"]),
        (&json!("read"), &said["tool_calls"][0]["id"])
    );
}

#[test]
fn a_call_that_ollama_deleted_is_read_from_its_tokens() {
    let token = json!({"token": r#"<tool_call>{"name": "read", "arguments": {"path": "a\d"}}</tool_call>"#});
    let answers = [
        lines(&[], stop()),
        lines(&[], with(&stop(), json!({"logprobs": [token]}))),
    ];
    for (api, stream) in OTHERS
        .into_iter()
        .chain([Api::Ollama])
        .flat_map(|api| [(api, true), (api, false)])
    {
        let played = run(api, Api::Ollama, &ask(api, stream), &answers);
        let calls = sound(api, &played.output).gist.turn.tool_calls;
        assert_eq!(
            calls[0].arguments.parse::<Value>().unwrap(),
            json!({"path": r"a\d"}),
            "{api}"
        );
        assert!(
            !String::from_utf8(played.output)
                .unwrap()
                .contains("tool_call>"),
            "{api}"
        );
    }
}

#[test]
fn a_stream_that_fails_or_stops_ends_in_an_error_and_no_call() {
    let whole = String::from_utf8(lines(
        &[json!({"content": "Hi."}), read(json!("a"))],
        stop(),
    ))
    .unwrap();
    let start: String = whole.split_inclusive('\n').take(2).collect();
    for (end, words) in [
        (r#"{"error":"out of memory"}"#, "out of memory"),
        ("", "server error"),
    ] {
        for api in OTHERS.into_iter().chain([Api::Ollama]) {
            let output = run(
                api,
                Api::Ollama,
                &ask(api, true),
                &[(start.clone() + end).into_bytes()],
            )
            .output;
            let got = sound(api, &output).gist;
            assert!(
                got.turn.tool_calls.is_empty() && got.error.unwrap().contains(words),
                "{api}"
            );
        }
    }
}

#[test]
fn a_chat_request_is_translated() {
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    let call = json!({"id": "a", "type": "function", "function": {"name": "read", "arguments": "{\"n\": 1}"}});
    let tool = |name| json!({"type": "function", "function": {"name": name, "description": "", "parameters": {}}});
    let request = json!({"model": "m", "max_completion_tokens": 9, "stop": "x", "temperature": 0.5, "user": "u",
        "reasoning_effort": "high", "parallel_tool_calls": true, "response_format": {"type": "json_object"},
        "tools": [tool("read"), tool("write")], "tool_choice": {"type": "function", "function": {"name": "read"}},
        "messages": [{"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "See."}, image]},
            {"role": "assistant", "content": null, "reasoning": "Hm.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": "Done."}]});
    let expected = json!({"model": "m", "stream": false, "truncate": false, "format": "json", "tools": [tool("read")],
        "options": {"temperature": 0.5, "stop": ["x"], "num_predict": 9},
        "messages": [{"role": "system", "content": "Be brief."},
            {"role": "user", "content": "See.", "images": ["AAAA"]},
            {"role": "assistant", "content": "", "thinking": "Hm.",
                "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": {"n": 1}}}]},
            {"role": "tool", "tool_call_id": "a", "tool_name": "read", "content": "Done."}]});
    assert_eq!(sent(Api::Ollama, Api::Chat, &request), expected);
    for (changes, think) in [
        (json!({"model": "gpt-oss:20b"}), json!("high")),
        (json!({"reasoning_effort": "none"}), json!(false)),
    ] {
        assert_eq!(
            sent(Api::Ollama, Api::Chat, &with(&request, changes))["think"],
            think
        );
    }
    let linked = json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://a.example"}}]}]);
    for changes in [
        json!({"n": 2}),
        json!({"logprobs": true}),
        json!({"messages": linked}),
    ] {
        let fault = sent_to(
            Api::Ollama,
            Api::Chat,
            &with(&request, changes).to_string(),
            &mut Log::default(),
        );
        assert_eq!(fault.unwrap_err().status, 400);
    }
}

#[test]
fn the_window_is_sent_only_over_a_bridge_and_only_from_the_setting() {
    for (api, context) in OTHERS
        .into_iter()
        .chain([Api::Ollama])
        .flat_map(|api| [(api, None), (api, Some(8192))])
    {
        let request = ask(api, true).to_string();
        let settings = Arc::new(Settings {
            context,
            ..Settings::default()
        });
        let answer = Answer::new(Api::Ollama, lines(&[json!({"content": "Hi."})], stop()));
        let played = play(
            Relay::new(protocol(api).read(request.as_str().into()), settings, 1),
            &[answer],
            || 97,
        );
        let sent: Value = serde_json::from_slice(&played.requests[0]).unwrap();
        if api == Api::Ollama {
            assert_eq!(played.requests[0], request);
        } else {
            assert_eq!(
                (&sent["truncate"], sent["options"]["num_ctx"].as_u64()),
                (&json!(false), context),
                "{api}"
            );
        }
    }
}

#[test]
fn an_overflow_is_told_in_the_clients_words() {
    let ollamas = [
        "the input length exceeds the context length",
        "the prompt is longer than the context length currently available to the model",
    ];
    let routes = ollamas.into_iter().flat_map(|said| {
        let words = [
            "context_length_exceeded",
            "prompt is too long",
            "context_length_exceeded",
        ];
        OTHERS
            .into_iter()
            .zip(words)
            .map(move |(api, words)| (api, Api::Ollama, said, words))
    });
    for (api, served, said, words) in routes.chain([(
        Api::Ollama,
        Api::Chat,
        "The maximum context length is 8.",
        ollamas[0],
    )]) {
        let rejection = Answer {
            status: 400,
            ..Answer::new(served, json!({"error": said}).to_string().into())
        };
        let mut answers = vec![(rejection.clone(), Some(400))];
        if served == Api::Ollama {
            let with_status = |status| Answer {
                status,
                ..rejection.clone()
            };
            answers.extend([(with_status(500), Some(400)), (with_status(200), None)]);
        }
        for (answer, status) in answers {
            let played = play(relay(api, &ask(api, true)), &[answer], || 97);
            let output = String::from_utf8(played.output).unwrap();
            assert!(output.contains(words), "{api}: {output}");
            assert_eq!(played.finished.error_status, status);
        }
    }
}

/// The request that follows when Ollama rejects `request` with the words `said`, and the calls that
/// the client then gets for `message`.
fn mended(api: Api, request: &Value, said: &str, message: Value) -> (Value, Vec<Call>) {
    let rejection = Answer {
        status: 400,
        ..Answer::new(Api::Ollama, json!({"error": said}).to_string().into())
    };
    let answers = [
        rejection,
        Answer::new(Api::Ollama, lines(&[message], stop())),
    ];
    let played = play(relay(api, request), &answers, || 97);
    assert_eq!(played.requests.len(), 2, "{api}: {said}");
    (
        serde_json::from_slice(&played.requests[1]).unwrap(),
        sound(api, &played.output).gist.turn.tool_calls,
    )
}

#[test]
fn a_model_with_no_tools_gets_them_in_its_prompt() {
    let said = "smol:latest does not support tools";
    let leak = json!({"content": r#"<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>"#});
    for api in OTHERS.into_iter().chain([Api::Ollama]) {
        let (sent, calls) = mended(api, &ask(api, true), said, leak.clone());
        assert!(
            sent["tools"].is_null()
                && sent["messages"][0]["content"]
                    .as_str()
                    .unwrap()
                    .contains("<tools>")
        );
        assert_eq!(calls[0].name, "read", "{api}");
    }
    let call = |name| json!({"function": {"name": name, "arguments": {}}});
    let history = json!({"messages": [{"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [call("a"), call("b")]},
        {"role": "tool", "content": "1"}, {"role": "tool", "content": "2"}]});
    let (sent, _) = mended(
        Api::Ollama,
        &with(&ask(Api::Ollama, true), history),
        said,
        leak,
    );
    let results = sent["messages"][3]["content"].as_str().unwrap();
    assert!(
        results.contains("name=\"a\">\n1") && results.contains("name=\"b\">\n2"),
        "{results}"
    );
}

#[test]
fn what_ollama_rejects_is_mended() {
    let schema = |schema| json!({"tools": [{"type": "function", "function": {"name": "read", "parameters": schema}}]});
    let property = |value| schema(json!({"type": "object", "properties": {"path": value}}));
    let field = |kind, end| {
        format!(
            "json: cannot unmarshal {kind} into Go struct field ToolFunctionParameters.tools.function.parameters.{end}"
        )
    };
    let call = json!({"function": {"name": "read", "arguments": "{\"n\": 1}"}});
    let history = json!({"messages": [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "1"}]});
    type IsMended = fn(&Value) -> bool;
    // The errors are those of Ollama 0.24.0.
    let rows: [(Value, String, &str, IsMended); 6] = [
        (
            json!({"think": true}),
            "\"m\" does not support thinking".into(),
            "/think",
            Value::is_null,
        ),
        (
            history,
            "Value looks like object, but can't find closing '}' symbol".into(),
            "/messages/0/tool_calls/0/function/arguments/n",
            Value::is_number,
        ),
        (
            property(json!(true)),
            field("bool", "properties of type api.ToolProperty"),
            "/properties/path",
            Value::is_object,
        ),
        (
            property(json!({"anyOf": [true]})),
            field("bool", "properties.anyOf of type api.ToolProperty"),
            "/properties/path/anyOf/0",
            |member| !member.is_boolean(),
        ),
        (
            property(json!({"type": "string", "required": true})),
            field("bool", "properties.required of type []string"),
            "/properties/path/required",
            Value::is_null,
        ),
        (
            schema(json!({"type": ["object", "null"], "properties": {}})),
            field("array", "type of type string"),
            "/type",
            Value::is_string,
        ),
    ];
    for (changes, said, pointer, is_taken) in rows {
        let is_of_schema = changes["tools"].is_array();
        let (sent, _) = mended(
            Api::Ollama,
            &with(&ask(Api::Ollama, true), changes),
            &said,
            json!({"content": "Hi."}),
        );
        let root = if is_of_schema {
            &sent["tools"][0]["function"]["parameters"]
        } else {
            &sent
        };
        assert!(
            is_taken(root.pointer(pointer).unwrap_or(&Value::Null)),
            "{said}: {sent}"
        );
    }
}

#[test]
fn a_call_in_ollamas_error_is_recovered() {
    let said = r#"error parsing tool call: raw='{"path": "a",}', err=invalid character '}'"#;
    let line = format!("{}\n", json!({"error": said})).into_bytes();
    for (api, status) in OTHERS
        .into_iter()
        .chain([Api::Ollama])
        .flat_map(|api| [(api, 200), (api, 500)])
    {
        let answer = Answer {
            status,
            ..Answer::new(Api::Ollama, line.clone())
        };
        let played = play(relay(api, &ask(api, true)), &[answer], || 97);
        let calls = sound(api, &played.output).gist.turn.tool_calls;
        assert_eq!(calls[0].arguments, r#"{"path": "a"}"#, "{api}");
    }
}

#[test]
fn a_bridged_turn_with_no_ids_is_clean_and_keeps_its_counts() {
    let answer = lines(
        &[read(json!("a")), read(json!("b"))],
        with(&stop(), json!({"prompt_eval_cached_count": 23})),
    );
    for api in OTHERS {
        let request = with(
            &ask(api, true),
            json!({"stream_options": {"include_usage": true}}),
        );
        let played = run(api, Api::Ollama, &request, std::slice::from_ref(&answer));
        let calls = sound(api, &played.output).gist.turn.tool_calls;
        assert!(!calls[0].id.is_empty() && calls[0].id != calls[1].id);
        assert_eq!(played.finished.report.outcome, Outcome::Clean);
        assert!(
            String::from_utf8(played.output)
                .unwrap()
                .contains("_tokens\":23"),
            "{api}"
        );
    }
}

#[test]
fn a_chat_client_gets_usage_where_it_expects_it() {
    let asking = with(
        &ask(Api::Chat, true),
        json!({"stream_options": {"include_usage": true}}),
    );
    for (request, has_usage) in [
        (ask(Api::Chat, true), false),
        (asking, true),
        (ask(Api::Chat, false), true),
    ] {
        let answer = answer(
            Api::Ollama,
            &turn(json!({"content": "Hi."})),
            request["stream"] == true,
            || 2,
        );
        let output =
            String::from_utf8(play(relay(Api::Chat, &request), &[answer], || 97).output).unwrap();
        assert_eq!(
            output.contains(r#""completion_tokens":9"#),
            has_usage,
            "{output}"
        );
    }
}

#[test]
fn an_ollama_request_is_translated_and_its_results_are_paired() {
    let call = |name| json!({"function": {"name": name, "arguments": {}}});
    let request = json!({"model": "m", "think": true, "keep_alive": "5m", "format": {"type": "object"},
        "options": {"num_ctx": 9, "num_predict": -1, "temperature": 0.5, "stop": ["x"]},
        "messages": [{"role": "user", "content": "See.", "images": ["iVBORw0K"]},
            {"role": "assistant", "thinking": "Hm.", "tool_calls": [call("a"), call("b"), call("a"), call("c")]},
            {"role": "tool", "tool_name": "b", "content": "1"}, {"role": "tool", "tool_name": "a", "content": "0"},
            {"role": "tool", "tool_name": "a", "content": "2"}, {"role": "tool", "content": "3"},
            {"role": "assistant", "tool_calls": [with(&call("a"), json!({"id": "own"}))]},
            {"role": "tool", "tool_call_id": "own", "content": "4"},
            {"role": "assistant", "tool_calls": [with(&call("a"), json!({"id": "own"}))]},
            {"role": "tool", "tool_call_id": "own", "content": "5"}]});
    let mut chat = sent(Api::Chat, Api::Ollama, &request);
    let messages = chat.as_object_mut().unwrap().remove("messages").unwrap();
    let format = json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object"}}});
    let expected = json!({"model": "m", "stream": true, "stream_options": {"include_usage": true}, "temperature": 0.5,
        "stop": ["x"], "response_format": format});
    assert_eq!(chat, expected);
    assert_eq!(
        messages[0]["content"][1]["image_url"]["url"],
        "data:image/png;base64,iVBORw0K"
    );

    let all = messages.as_array().unwrap();
    let ids: Vec<_> = all
        .iter()
        .filter_map(|said| said["tool_calls"].as_array())
        .flatten()
        .map(|call| &call["id"])
        .collect();
    assert_eq!(
        ids,
        [
            "call00000",
            "call00001",
            "call00002",
            "call00003",
            "own",
            "call00005"
        ]
    );
    for result in all.iter().filter(|message| message["role"] == "tool") {
        assert_eq!(
            &result["tool_call_id"],
            ids[result["content"]
                .as_str()
                .unwrap()
                .parse::<usize>()
                .unwrap()]
        );
    }
}

#[test]
fn a_call_that_is_no_object_is_an_error_for_an_ollama_client() {
    let cut = turn(
        json!({"tool_calls": [{"name": "read", "arguments": "{\"path\": \"a"}], "finish_reason": "length"}),
    );
    let played = play(
        relay(Api::Ollama, &ask(Api::Ollama, true)),
        &[answer(Api::Chat, &cut, true, || 3)],
        || 97,
    );
    let got = sound(Api::Ollama, &played.output).gist;
    assert!(got.turn.tool_calls.is_empty() && got.error.unwrap().contains("cut short"));
}

#[test]
fn times_are_written_as_rfc_3339() {
    let times = [
        (0, "1970-01-01T00:00:00Z"),
        (1_709_251_199, "2024-02-29T23:59:59Z"),
        (u64::MAX, "1970-01-01T00:00:00Z"),
    ];
    times
        .into_iter()
        .for_each(|(seconds, written)| assert_eq!(timestamp(seconds), written));
}
