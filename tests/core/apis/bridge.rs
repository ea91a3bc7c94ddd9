//! Clients of Messages and Responses with a provider of Chat Completions.

use corrigo::basics::Api;
use corrigo::json::Raw;
use corrigo::record::Log;
use corrigo::relay::{Answer, play};
use corrigo::wire::messages::count_tokens;
use kit::client::{Reply, sound};
use kit::script::{NATIVE, ask, relay, run, sent_to, turn, with};
use kit::turns::chunks;
use serde_json::{Value, json};

fn translated(api: Api, request: &Value) -> (Value, Log) {
    let mut log = Log::default();
    let chat = sent_to(Api::Chat, api, &request.to_string(), &mut log).unwrap();
    (serde_json::from_str(&chat).unwrap(), log)
}

fn bridged(api: Api, request: &Value, answer: impl Into<Vec<u8>>) -> Reply {
    sound(api, &run(api, Api::Chat, request, &[answer.into()]).output)
}

fn function(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn completion(calls: &[Value]) -> String {
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}});
    json!({"model": "served", "choices": [{"message": {"tool_calls": calls}, "finish_reason": "stop"}], "usage": usage})
        .to_string()
}

#[test]
fn a_bridged_thought_moves_though_the_request_enables_no_thinking() {
    let request = with(
        &ask(Api::Messages, false),
        json!({"thinking": {"type": "disabled"}}),
    );
    let answer = json!({"choices": [{"message": {"content": "<think>Add.</think>Four."}, "finish_reason": "stop"}]});
    let output = run(
        Api::Messages,
        Api::Chat,
        &request,
        &[answer.to_string().into()],
    )
    .output;
    assert!(
        String::from_utf8(output)
            .unwrap()
            .contains(r#""text":"Four.""#)
    );
}

#[test]
fn blank_arguments_do_not_become_an_object_that_the_tool_refuses() {
    let tools =
        json!([{"name": "run", "input_schema": {"type": "object", "required": ["command"]}}]);
    let request = with(&ask(Api::Messages, false), json!({"tools": tools}));
    let output = run(
        Api::Messages,
        Api::Chat,
        &request,
        &[completion(&[function("a", "run", "")]).into()],
    )
    .output;
    assert!(
        String::from_utf8(output)
            .unwrap()
            .contains("which this API cannot carry")
    );
}

#[test]
fn a_messages_request_is_translated() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let request = json!({"model": "m", "max_tokens": 9, "stream": true, "stop_sequences": ["x"], "temperature": 0.5,
        "metadata": {"user_id": "u"}, "thinking": {"type": "adaptive"}, "context_management": {"edits": []},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": {"type": "object"}}},
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
            {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": true},
        "tools": [{"name": "DeferredToolPlaceholder", "input_schema": {}},
            {"name": "read", "description": "Reads.", "input_schema": {"type": "object"}, "defer_loading": true}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "See."},
                {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
                {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "BBBB"}},
                {"type": "document", "title": "T", "source": {"type": "text", "data": "Plain."}}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "corrigo"},
                {"type": "text", "text": "A"}, {"type": "text", "text": "B"},
                {"type": "tool_use", "id": "a", "name": "read", "input": {"z": 1, "a": 2}},
                {"type": "tool_use", "id": "b", "name": "read", "input": {}},
                {"type": "tool_use", "id": "c", "name": "read", "input": {}}]},
            {"role": "user", "content": [{"type": "text", "text": "Go on."},
                {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Shot."}, image]},
                {"type": "tool_result", "tool_use_id": "b", "content": "Gone.", "is_error": true},
                {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "tool_reference", "tool_name": "read"}]}]},
            {"role": "system", "content": "Late."}]});
    let text = |text| json!({"type": "text", "text": text});
    let picture = |url| json!({"type": "image_url", "image_url": {"url": url}});
    let file = json!({"type": "file", "file": {"filename": "document.pdf", "file_data": "data:application/pdf;base64,BBBB"}});
    let expected = json!({"model": "m", "max_tokens": 9, "stream": true, "stream_options": {"include_usage": true},
        "stop": ["x"], "temperature": 0.5, "reasoning_effort": "high", "tool_choice": "required", "parallel_tool_calls": false,
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object"}}},
        "tools": [{"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [text("See."), picture("https://example.com/a.png"), file, text("T"), text("Plain.")]},
            {"role": "assistant", "content": "A\n\nB", "reasoning_content": "Hm.", "tool_calls": [
                function("a", "read", r#"{"z":1,"a":2}"#), function("b", "read", "{}"), function("c", "read", "{}")]},
            {"role": "tool", "tool_call_id": "a", "content": "Shot."},
            {"role": "tool", "tool_call_id": "b", "content": "Error: Gone."},
            {"role": "tool", "tool_call_id": "c", "content": "The tool read can be called now."},
            {"role": "user", "content": [picture("data:image/png;base64,AAAA"), text("Go on."), text("Late.")]}]});
    assert_eq!(
        translated(Api::Messages, &request),
        (expected, Log::default())
    );
}

#[test]
fn numbers_and_strings_keep_their_spelling() {
    let request = r#"{"system":"x-anthropic-billing-header: a\nCaf\u00e9","messages":[{"role":"assistant","content":
        [{"type":"tool_use","id":"a","name":"f","input":{"n":1.50,"big":12345678901234567890123}}]}]}"#;
    let chat = sent_to(Api::Chat, Api::Messages, request, &mut Log::default()).unwrap();
    assert!(
        chat.contains(r#""Caf\u00e9""#)
            && chat.contains(r#"{\"n\":1.50,\"big\":12345678901234567890123}"#),
        "{chat}"
    );
}

#[test]
fn an_unstreamed_input_keeps_every_digit() {
    let (api, arguments) = (Api::Messages, r#"{"path":"a","n":1234567890.123456789012}"#);
    assert_eq!(
        bridged(
            api,
            &ask(api, false),
            completion(&[function("a", "read", arguments)])
        )
        .blocks[0]["input"],
        arguments
    );
}

fn codex() -> Value {
    json!({"model": "m", "stream": true, "store": false, "input": "Go.", "tools": [
        {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": {"type": "grammar", "syntax": "lark", "definition": "start: x"}},
        {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read", "strict": false, "parameters": {"type": "object"}}]},
        {"type": "web_search"}]})
}

#[test]
fn a_responses_request_is_translated() {
    let changes = json!({"instructions": "Be brief.", "max_output_tokens": 9, "reasoning": {"effort": "low"},
        "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "parallel_tool_calls": true,
        "text": {"format": {"type": "json_schema", "name": "n", "strict": true, "schema": {}}},
        "tool_choice": {"type": "function", "namespace": "files", "name": "read"},
        "input": [
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Sandboxed."}]},
            {"role": "user", "content": "Go."},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "corrigo"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "So."}]},
            {"type": "function_call", "call_id": "a", "namespace": "files", "name": "read", "arguments": "{\"cut"},
            {"type": "custom_tool_call", "call_id": "b", "name": "apply_patch", "input": "*** \"x\"\n"},
            {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "Shot."},
                {"type": "input_image", "image_url": "data:x", "detail": "low"}]},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "Done."}]});
    let (chat, log) = translated(Api::Responses, &with(&codex(), changes));
    let calls = [
        function("a", "files__read", "{\"cut"),
        function("b", "apply_patch", r#"{"input":"*** \"x\"\n"}"#),
    ];
    let expected = json!({"model": "m", "stream": true, "stream_options": {"include_usage": true}, "max_tokens": 9,
        "reasoning_effort": "low", "parallel_tool_calls": true, "tools": chat["tools"],
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "strict": true, "schema": {}}},
        "tool_choice": {"type": "function", "function": {"name": "files__read"}},
        "messages": [
            {"role": "system", "content": "Be brief.\n\nSandboxed."},
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": "So.", "reasoning_content": "Hm.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "a", "content": "Shot."},
            {"role": "tool", "tool_call_id": "b", "content": "Done."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:x", "detail": "low"}}]}]});
    assert_eq!(chat, expected);
    let [patch, read] = [0, 1].map(|at| &chat["tools"][at]["function"]);
    assert!(
        patch["description"]
            .as_str()
            .unwrap()
            .ends_with("lark grammar:\nstart: x")
    );
    assert_eq!(
        (&patch["parameters"]["required"], &read["name"]),
        (&json!(["input"]), &json!("files__read"))
    );
    assert_eq!(
        log.notes
            .iter()
            .map(|note| (&*note.rule, note.site.tool.as_deref()))
            .collect::<Vec<_>>(),
        [("dropped-tool", Some("web_search"))]
    );
}

fn searching() -> Value {
    let tools = json!([{"type": "web_search_20250305", "name": "web_search"}, {"name": "read", "input_schema": {}}]);
    with(&ask(Api::Messages, true), json!({"tools": tools}))
}

#[test]
fn a_server_tool_is_dropped_and_noted() {
    let (chat, log) = translated(Api::Messages, &searching());
    assert_eq!(chat["tools"].as_array().unwrap().len(), 1);
    assert_eq!(
        (&*log.notes[0].rule, log.notes[0].site.tool.as_deref()),
        ("dropped-tool", Some("web_search"))
    );
}

#[test]
fn signed_reasoning_details_return_whole_with_their_calls() {
    let text = |changes| {
        with(
            &json!({"type": "reasoning.text", "index": 0, "format": "f"}),
            changes,
        )
    };
    let encrypted = json!({"type": "reasoning.encrypted", "index": 0, "id": "a", "data": "xyz"});
    let call = function("a", "read", r#"{"path":"a"}"#);
    let answer = chunks(&[
        json!({"delta": {"reasoning": "Let me ", "reasoning_details": [text(json!({"text": "Let me "}))]}}),
        json!({"delta": {"reasoning": "see.", "reasoning_details": [text(json!({"text": "see.", "signature": null}))]}}),
        json!({"delta": {"reasoning_details": [text(json!({"signature": "sig"})), encrypted]}}),
        json!({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}),
    ]);
    let details = json!([
        text(json!({"text": "Let me see.", "signature": "sig"})),
        encrypted
    ]);
    for (api, is_stream) in NATIVE
        .into_iter()
        .flat_map(|api| [(api, true), (api, false)])
    {
        let mut blocks = bridged(api, &ask(api, is_stream), answer.body.clone()).blocks;
        let history = if api == Api::Messages {
            blocks
                .iter_mut()
                .find(|block| block["type"] == "tool_use")
                .unwrap()["input"] = json!({"path": "a"});
            json!({"messages": [{"role": "assistant", "content": blocks}]})
        } else {
            json!({"input": blocks})
        };
        let request = with(&ask(api, true), history);
        let said = json!({"role": "assistant", "content": null, "reasoning": "Let me see.",
            "reasoning_details": details, "tool_calls": [call]});
        let (chat, log) = translated(api, &request);
        assert_eq!((&chat["messages"], log), (&json!([said]), Log::default()));
        let native = sent_to(api, api, &request.to_string(), &mut Log::default()).unwrap();
        assert!(!native.contains("xyz") && native.contains("read"));
    }
}

#[test]
fn a_call_that_an_unknown_reason_cut_is_not_shown_as_finished() {
    for (api, arguments) in NATIVE
        .into_iter()
        .flat_map(|api| [(api, ""), (api, r#"{"path":"ha"#)])
    {
        let cut = turn(
            json!({"tool_calls": [{"name": "read", "arguments": arguments}], "finish_reason": "lunch_break"}),
        );
        let reply = bridged(api, &ask(api, true), cut.stream(|| 4));
        assert!(reply.error.is_some() && reply.blocks.is_empty());
    }
}

#[test]
fn what_cannot_be_carried_is_refused_by_name() {
    let user = |part: Value| json!([{"role": "user", "content": [part]}]);
    let twins = json!([{"type": "function", "name": "a__b"}, {"type": "namespace", "name": "a", "tools": [{"type": "function", "name": "b"}]}]);
    for (api, changes, named) in [
        (
            Api::Responses,
            json!({"previous_response_id": "resp_1"}),
            "previous_response_not_found",
        ),
        (Api::Responses, json!({"conversation": "c"}), "conversation"),
        (Api::Responses, json!({"background": true}), "background"),
        (
            Api::Responses,
            json!({"input": [{"type": "item_reference", "id": "msg_1"}]}),
            "stored item",
        ),
        (
            Api::Responses,
            json!({"input": [{"type": "compaction", "encrypted_content": "x"}]}),
            "compaction",
        ),
        (
            Api::Responses,
            json!({"input": user(json!({"type": "input_image", "file_id": "f"}))}),
            "input_image",
        ),
        (
            Api::Responses,
            json!({"tool_choice": {"type": "web_search"}}),
            "web_search",
        ),
        (Api::Responses, json!({"tools": twins}), "a__b"),
        (
            Api::Messages,
            json!({"tools": [{"type": "bash_20250124", "name": "bash"}]}),
            "bash_20250124",
        ),
        (
            Api::Messages,
            with(
                &searching(),
                json!({"tool_choice": {"type": "tool", "name": "web_search"}}),
            ),
            "web_search_2",
        ),
        (
            Api::Messages,
            json!({"mcp_servers": [{"url": "u"}]}),
            "mcp_servers",
        ),
        (
            Api::Messages,
            json!({"messages": user(json!({"type": "image", "source": {"type": "file"}}))}),
            "image",
        ),
        (Api::Messages, json!({"messages": null}), "messages"),
    ] {
        let played = run(
            api,
            Api::Chat,
            &with(&ask(api, true), changes),
            &[Vec::new()],
        );
        assert_eq!(
            (played.finished.error_status, played.requests.len()),
            (Some(400), 0),
            "{named}"
        );
        assert!(
            sound(api, &played.output)
                .error
                .unwrap()
                .to_string()
                .contains(named),
            "{named}"
        );
    }
    for api in NATIVE {
        let cut = ask(api, true).to_string();
        assert_eq!(
            sent_to(Api::Chat, api, &cut[..cut.len() - 1], &mut Log::default())
                .unwrap_err()
                .status,
            400
        );
    }
}

#[test]
fn custom_and_namespace_calls_return_as_they_were_declared() {
    let calls = [
        function("a", "apply_patch", r#"{"input":"*** x\n"}"#),
        function("b", "files__read", "{}"),
    ];
    let reply = bridged(Api::Responses, &codex(), completion(&calls));
    assert_eq!(reply.kinds(), ["custom_tool_call", "function_call"]);
    assert_eq!(
        json!([
            reply.blocks[0]["input"],
            reply.blocks[1]["namespace"],
            reply.blocks[1]["name"]
        ]),
        json!(["*** x\n", "files", "read"])
    );
    assert_eq!(
        reply.last["usage"]["input_tokens_details"],
        json!({"cached_tokens": 20, "cache_write_tokens": 0})
    );
    let cut = turn(
        json!({"tool_calls": [{"name": "apply_patch", "arguments": "{\"input\":\"*** x"}], "finish_reason": "length"}),
    );
    let reply = bridged(Api::Responses, &codex(), cut.stream(|| 4));
    assert!(reply.error.is_some() && reply.blocks.is_empty());
}

#[test]
fn ids_long_names_and_signatures_survive_the_round_trip() {
    let name = format!("mcp__{}__read", "server".repeat(12));
    let signature = json!({"google": {"thought_signature": "Cu4+/_-=="}});
    for api in NATIVE {
        let mut request = with(
            &ask(api, true),
            json!({"model": "gemini-3", "thinking": {"type": "adaptive"}}),
        );
        request["tools"][0]["name"] = json!(name);
        let alias = translated(api, &request).0["tools"][0]["function"]["name"]
            .as_str()
            .unwrap()
            .to_owned();
        let signed = with(
            &function("functions.read:0", &alias, r#"{"path":"a"}"#),
            json!({"extra_content": signature}),
        );
        let calls = [signed, function("call_2", &alias, r#"{"path":"b"}"#)];
        let mut reply = bridged(api, &request, completion(&calls));
        let made = reply.gist.turn.tool_calls;
        assert_eq!(
            (alias.len(), &made[0].name, &*made[1].id),
            (64, &name, "call_2")
        );
        let unsigned = if api == Api::Messages {
            assert!(
                made[0]
                    .id
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
                "{}",
                made[0].id
            );
            assert_eq!(
                json!([
                    reply.last["stop_reason"],
                    reply.last["usage"]["input_tokens"]
                ]),
                json!(["tool_use", 10])
            );
            for block in &mut reply.blocks[1..] {
                block["input"] = serde_json::from_str(block["input"].as_str().unwrap()).unwrap();
            }
            request["messages"] = json!([{"role": "assistant", "content": reply.blocks}]);
            assert_ne!(
                bridged(api, &request, completion(&calls)).blocks[2]["id"],
                "call_2",
                "an id may not recur"
            );
            json!({"messages": [{"role": "assistant", "content": reply.blocks[2..]}]})
        } else {
            request["input"] = json!(reply.blocks);
            json!({"input": reply.blocks[2..]})
        };
        assert_eq!(
            translated(api, &request).0["messages"],
            json!([{"role": "assistant", "content": null, "tool_calls": calls}])
        );
        let stand_in = &translated(api, &with(&request, unsigned)).0["messages"][0]["tool_calls"]
            [0]["extra_content"];
        assert_eq!(
            stand_in["google"]["thought_signature"],
            "skip_thought_signature_validator"
        );
    }
}

#[test]
fn an_id_fits_a_file_name_and_returns_whole() {
    let (api, signature) = (Api::Messages, "c2ln+/".repeat(100));
    let extra = json!({"extra_content": {"google": {"thought_signature": signature}}});
    let calls = ["call_1".to_owned(), format!("call_2__thought__{signature}")];
    let calls = calls.map(|id| with(&function(&id, "read", r#"{"path":"a"}"#), extra.clone()));
    let request = with(&ask(api, false), json!({"thinking": {"type": "disabled"}}));
    for call in calls {
        let reply = bridged(api, &request, completion(std::slice::from_ref(&call)));
        assert_eq!(reply.kinds(), ["tool_use", "redacted_thinking"]);
        let mut blocks = reply.blocks;
        assert!(blocks[0]["id"].as_str().unwrap().len() < 64);
        blocks[0]["input"] = json!({"path": "a"});
        let result =
            json!([{"type": "tool_result", "tool_use_id": blocks[0]["id"], "content": "A."}]);
        let history =
            json!([{"role": "assistant", "content": blocks}, {"role": "user", "content": result}]);
        let sent = translated(api, &with(&request, json!({"messages": history}))).0;
        let [said, answered] = [0, 1].map(|position| &sent["messages"][position]);
        assert_eq!(
            (&said["tool_calls"][0], &answered["tool_call_id"]),
            (&call, &call["id"])
        );
    }
}

#[test]
fn messages_never_completes_a_cut_call() {
    let api = Api::Messages;
    for (arguments, is_stream, is_carried) in [
        (r#"{"path":"ha"#, true, true),
        (r#"{"path":"ha"#, false, false),
        ("", true, false),
    ] {
        let cut = turn(
            json!({"tool_calls": [{"name": "read", "arguments": arguments}], "finish_reason": "length"}),
        );
        let reply = bridged(
            api,
            &ask(api, is_stream),
            if is_stream {
                cut.stream(|| 4)
            } else {
                cut.whole().into()
            },
        );
        assert_eq!(
            (
                reply.error.is_none(),
                reply.last["stop_reason"] == "max_tokens"
            ),
            (is_carried, is_carried)
        );
    }
}

#[test]
fn an_overflow_is_told_in_the_words_that_each_client_knows() {
    for (words, told) in [
        (
            "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens (8000 in the messages)",
            "prompt is too long: 9000 tokens > 8192 maximum",
        ),
        (
            "request (5000 tokens) exceeds the available context size (4096 tokens)",
            "prompt is too long: 5000 tokens > 4096 maximum",
        ),
        (
            "Your input exceeds the context window of this model.",
            "prompt is too long: Your",
        ),
    ] {
        let error = json!({"error": {"message": words, "type": "BadRequestError", "code": 400}});
        for (api, (status, body)) in NATIVE.into_iter().flat_map(|api| {
            [
                (400, error.to_string()),
                (200, format!("data: {error}\n\n")),
            ]
            .map(|answer| (api, answer))
        }) {
            let answer = Answer {
                status,
                ..Answer::new(Api::Chat, body.into())
            };
            let error = sound(
                api,
                &play(relay(api, &ask(api, true)), &[answer], || 9).output,
            )
            .error
            .unwrap();
            let message = error["message"].as_str().unwrap();
            let is_known = if api == Api::Messages {
                message.starts_with(told)
            } else {
                error["code"] == "context_length_exceeded"
            };
            assert!(is_known && message.contains(words), "{error}");
        }
    }
}

#[test]
fn retries_and_re_asks_stay_inside_one_reply() {
    let said = |arguments| {
        turn(
            json!({"reasoning": "Hm.", "content": "So.", "tool_calls": [{"name": "read", "arguments": arguments}]}),
        )
    };
    let looping = turn(
        json!({"reasoning": "Wait, let me check that again. ".repeat(600), "finish_reason": "length"}),
    );
    for (api, first) in NATIVE
        .into_iter()
        .flat_map(|api| [(api, said("{}")), (api, looping.clone())])
    {
        let played = run(
            api,
            Api::Chat,
            &ask(api, true),
            &[first.stream(|| 5), said(r#"{"path":"a"}"#).stream(|| 5)],
        );
        let reply = sound(api, &played.output);
        let got = reply.gist.turn;
        assert_eq!(
            (
                reply.blocks.len(),
                &*got.content,
                &*got.tool_calls[0].arguments
            ),
            (3, "So.", r#"{"path":"a"}"#)
        );
        assert!(
            reply.blocks[0]["signature"] == "corrigo"
                || reply.blocks[0]["id"]
                    .as_str()
                    .unwrap()
                    .starts_with("rs_corrigo")
        );
    }
}

#[test]
fn tokens_are_estimated_from_text_and_not_from_an_images_bytes() {
    let count = |block: Value| {
        let request = json!({"messages": [{"role": "user", "content": [block]}]}).to_string();
        serde_json::from_str::<Value>(&count_tokens(Raw::new(&request))).unwrap()["input_tokens"]
            .as_u64()
            .unwrap()
    };
    let image = json!({"type": "image", "source": {"type": "base64", "data": "A".repeat(1 << 20)}});
    assert!((900..1400).contains(&count(
        json!({"type": "text", "text": "word ".repeat(1000)})
    )));
    assert!((1000..2000).contains(&count(json!({"type": "tool_result", "content": [image]}))));
}
