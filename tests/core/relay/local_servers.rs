//! What real Ollama and llama-server were seen to do.

use corrigo::basics::Api;
use corrigo::relay::Answer;
use corrigo::settings::Settings;
use kit::turns::{arguments_of, chunks, request, run, streamed, turn};
use serde_json::{Value, json};

/// Ollama's empty turn, with these `tokens` as its log probabilities.
fn deleted_call(tokens: &[&str]) -> Answer {
    let tokens = Vec::from_iter(tokens.iter().map(|token| json!({"token": token})));
    let delta = json!({"role": "assistant", "content": ""});
    let choices = [
        json!({"index": 0, "delta": delta, "logprobs": {"content": tokens}}),
        json!({"index": 0, "delta": delta, "finish_reason": "stop"}),
    ];
    let events = choices.map(|choice| {
        let chunk = json!({"id": "c", "system_fingerprint": "fp_ollama", "choices": [choice]});
        format!("data: {chunk}\n\n")
    });
    Answer::new(Api::Chat, (events.concat() + "data: [DONE]\n\n").into())
}

#[test]
fn a_call_is_not_read_from_tokens_that_lost_a_character() {
    let recovered = |word| {
        let start = r#"<tool_call>{"name": "bash", "arguments": {"command": "grep "#;
        let tokens = [start, word, r#"\d"}}"#, "</tool_call>"];
        let answers = [deleted_call(&[]), deleted_call(&tokens)];
        let (_, received) = run(&request(json!({})), Settings::default(), &answers);
        arguments_of(&received).concat()
    };
    assert_eq!(recovered("é"), r#"{"command": "grep é\\d"}"#);
    assert_eq!(recovered("\u{fffd}\u{fffd}"), "");
}

#[test]
fn a_deleted_call_that_cannot_be_restored_is_asked_for_again() {
    let call = |rest| {
        deleted_call(&[
            r#"<tool_call>{"name": "bash", "arguments": "#,
            rest,
            "}</tool_call>",
        ])
    };
    let invalid = r#"{"timeout": 5,}"#;
    for stream in [true, false] {
        for (third, expected) in [
            (r#"{"command": "\d"}"#, r#"{"command": "\\d"}"#),
            (invalid, ""),
        ] {
            let answers = [deleted_call(&[]), call(invalid), call(third)];
            let (played, received) = run(
                &request(json!({"stream": stream})),
                Settings::default(),
                &answers,
            );
            assert!(String::from_utf8_lossy(&played.requests[2]).contains("could not be read"));
            assert_eq!(arguments_of(&received).concat(), expected);
            let output = String::from_utf8(played.output).unwrap();
            assert!(
                output.contains("finish_reason") && !output.contains("<tool_call>"),
                "{output}"
            );
            assert_eq!(output.starts_with("data:"), stream);
        }
    }
}

/// Plays a turn of llama-server under `unbend`, and returns the number of requests and the command
/// that the client gets. Each token is the chosen one and the likeliest. The second attempt has the
/// `unbent` command.
fn unbend(thought: &[(&str, &str)], command: &[(&str, &str)], unbent: &str) -> (usize, Value) {
    let choice = |delta, (chosen, likeliest): (&str, &str)| {
        let token = json!({"token": chosen, "top_logprobs": [{"token": likeliest}]});
        json!({"index": 0, "delta": delta, "logprobs": {"content": [token]}})
    };
    let piece = |token: (&str, &str)| {
        let call = json!({"index": 0, "function": {"arguments": token.0}});
        choice(json!({"tool_calls": [call]}), token)
    };
    let (start, end) = (r#"{"command": ""#, r#""}"#);
    let call = json!({"index": 0, "id": "1", "function": {"name": "bash", "arguments": ""}});
    let mut choices = vec![json!({"index": 0, "delta": {"role": "assistant"}})];
    choices.extend(
        thought
            .iter()
            .map(|&token| choice(json!({"reasoning_content": token.0}), token)),
    );
    choices.push(json!({"index": 0, "delta": {"tool_calls": [call]}}));
    choices.extend(
        [&[(start, start)], command, &[(end, end)]]
            .concat()
            .into_iter()
            .map(piece),
    );
    choices.push(json!({"index": 0, "delta": {}, "finish_reason": "tool_calls"}));

    let text =
        format!(r#"<tool_call>{{"name": "bash", "arguments": {start}{unbent}{end}}}</tool_call>"#);
    let answers = [chunks(&choices), streamed(&turn("", &text, &[]))];
    let settings = Settings {
        unbend: true,
        ..Settings::default()
    };
    let (played, received) = run(&request(json!({})), settings, &answers);
    let mut arguments: Value = serde_json::from_str(&arguments_of(&received).concat()).unwrap();
    (played.requests.len(), arguments["command"].take())
}

#[test]
fn a_bend_counts_only_inside_a_call() {
    let thought = [("Is \"x\" in ", "Is \"x\" in "), ("$", r"\(")];
    assert_eq!(unbend(&thought, &[("ls", "ls")], "pwd"), (1, json!("ls")));
    let bent = [(r"grep \", r"grep \"), ("n", "d")];
    assert_eq!(unbend(&thought, &bent, r"grep \d"), (2, json!(r"grep \d")));
}

#[test]
fn a_backslash_before_u_can_be_bent_too() {
    let bent = [(r"dir C:\", r"dir C:\"), ("u", "u"), ("0073", "sers")];
    assert_eq!(
        unbend(&[], &bent, r"dir C:\users"),
        (2, json!(r"dir C:\users"))
    );
}

#[test]
fn a_template_with_no_tools_gets_strict_turns_and_prompted_tools_at_once() {
    let call =
        json!({"id": "1", "type": "function", "function": {"name": "bash", "arguments": "{"}});
    let messages = json!([
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Invalid."},
    ]);
    let message =
        "Jinja Exception: Conversation roles must alternate user/assistant/user/assistant/...";
    let rejection = || Answer {
        status: 400,
        ..Answer::new(
            Api::Chat,
            json!({"error": {"message": message}}).to_string().into(),
        )
    };
    let answers = [rejection(), rejection(), streamed(&turn("", "Ok.", &[]))];
    let (played, _) = run(
        &request(json!({"messages": messages})),
        Settings::default(),
        &answers,
    );
    let sent: Value = serde_json::from_slice(&played.requests[2]).unwrap();
    let roles = Vec::from_iter(
        sent["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| &message["role"]),
    );
    assert_eq!(roles, ["system", "user", "assistant", "user"]);
}
