//! `corrigo repair` and `corrigo replay`.

use std::io::Write;
use std::process::{Command, Stdio};

use corrigo::Api;
use serde_json::{Value, json};

use crate::support::{Launch, Mock, chat};

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/tools.json");
const LEAK: &str = "Listing.\n<tool_call>{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\", \"timeout\": \"5\"}}</tool_call>";

/// The exit status, stdout and stderr of a command that runs beside `files`.
fn run(args: &[&str], input: &str, files: &[(&str, &str)]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_corrigo"));
    command
        .args(args)
        .env_clear()
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _may_have_exited = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn repair(args: &[&str], input: &str) -> (i32, String, String) {
    run(&[&["repair"], args].concat(), input, &[])
}

#[test]
fn sound_input_of_each_kind_keeps_its_bytes() {
    for input in [
        "{ \"a\": 1.50 }\r\n",
        "\u{feff}{\"a\": 1}",
        "[1, 2]\n",
        "Plain words.\n",
        &chat::text_turn("Hello."),
    ] {
        let expected = if input.contains("data:") {
            input
        } else {
            input.trim_start_matches('\u{feff}')
        };
        assert_eq!(repair(&[], input), (0, expected.to_owned(), String::new()));
    }
}

#[test]
fn json_is_repaired_and_its_edits_are_listed() {
    assert_eq!(repair(&[], "{'a': True,}\n").1, "{\"a\": true}\n");
    assert_eq!(
        repair(&[], "Here it is: {\"a\": 1}. Enjoy.").1,
        "{\"a\": 1}"
    );
    let printed: Value = serde_json::from_str(&repair(&["--json"], "{\"a\": 1,}").1).unwrap();
    assert_eq!(
        (&printed["outcome"], &printed["output"]),
        (&json!("repaired"), &json!("{\"a\": 1}"))
    );
    assert_eq!(
        printed["repairs"][0]["edits"],
        json!([{"at": 7, "removed": 1, "inserted": 0}])
    );
}

#[test]
fn a_refusal_names_its_reason_and_offset() {
    let (status, output, message) = repair(&[], "{\"command\": \"rm -rf ./cache/");
    assert_eq!((status, &*output), (1, ""));
    assert!(
        message.starts_with("refused: ") && message.contains(" at byte 28"),
        "{message}"
    );
}

#[test]
fn a_refusal_shows_both_readings() {
    let (status, _, message) = repair(&[], r#"{"command": "cd C:\Projects\app\nmake"}"#);
    assert!(
        status == 1 && message.contains(r#"app\nmake"}"#) && message.contains(r#"app\\nmake"}"#),
        "{message}"
    );
}

#[test]
fn input_that_nothing_could_be_done_with_is_not_passed_in_silence() {
    let (status, _, message) = repair(&[], "\n");
    assert!(
        status == 2 && message.contains("the input is empty"),
        "{message}"
    );
    assert!(
        repair(&[], "<function=bash></function>")
            .2
            .contains("pass --tools FILE")
    );
    assert_eq!(
        repair(&["--tools", TOOLS], "{'command': 'ls'}").1,
        r#"{"command": "ls"}"#
    );
}

#[test]
fn a_schema_is_found_inside_a_response_format_or_a_tool() {
    let schema = json!({"properties": {"days": {"type": "integer"}}});
    for file in [
        json!({"type": "json_schema", "json_schema": {"name": "plan", "schema": schema}}),
        json!({"type": "json_schema", "name": "plan", "schema": schema}),
        json!({"type": "function", "function": {"name": "plan", "parameters": schema}}),
        json!({"name": "plan", "input_schema": schema}),
    ] {
        let files = [("schema.json", &*file.to_string())];
        assert_eq!(
            run(
                &["repair", "--schema", "schema.json"],
                r#"{"days": "3"}"#,
                &files
            )
            .1,
            r#"{"days": 3}"#,
            "{file}"
        );
    }
}

#[test]
fn a_brace_is_added_only_to_text_that_is_known_to_be_complete() {
    let (status, _, message) = repair(&[], "{\"a\": \"b\"");
    assert!(
        status == 1 && message.contains("pass --complete"),
        "{message}"
    );
    assert_eq!(repair(&["--complete"], "{\"a\": \"b\"").1, "{\"a\": \"b\"}");
}

#[test]
fn a_schema_or_a_tool_adds_coercion() {
    let schema = [(
        "schema.json",
        "\u{feff}{\"properties\": {\"timeout\": {\"type\": \"integer\"}}}\r\n",
    )];
    for flags in [
        &["--schema", "schema.json"][..],
        &["--tools", TOOLS, "--tool", "bash"],
    ] {
        let run = |input| run(&[&["repair"], flags].concat(), input, &schema);
        assert_eq!(
            run(r#"{"command": "ls", "timeout": "5",}"#).1,
            r#"{"command": "ls", "timeout": 5}"#
        );
        assert_eq!(run(r#"{"command": "ls", "timeout": "soon"}"#).0, 1);
    }
}

#[test]
fn a_tool_whose_schema_does_not_compile_gets_a_warning() {
    for (maximum, is_warned) in [(json!(600), false), (json!("n/a"), true)] {
        let schema = json!({"properties": {"timeout": {"type": "integer", "maximum": maximum}}});
        let tools = json!([{"name": "bash", "parameters": schema}, {"name": "done"}]);
        let (status, _, message) = run(
            &["repair", "--tools", "tools.json"],
            LEAK,
            &[("tools.json", &tools.to_string())],
        );
        assert_eq!(status, 0);
        assert_eq!(message.contains("\"bash\""), is_warned, "{message}");
        assert!(!message.contains("\"done\""), "{message}");
    }
}

#[test]
fn tools_are_read_in_the_form_of_every_api() {
    let schema = json!({"type": "object", "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}}});
    let files = [
        json!([{"type": "function", "function": {"name": "bash", "parameters": schema}}]),
        json!({"model": "m", "tools": [{"type": "web_search"}, {"type": "function", "name": "bash", "parameters": schema}]}),
        json!([{"name": "bash", "input_schema": schema}]),
        json!({"result": {"tools": [{"name": "bash", "inputSchema": schema}]}}),
        json!({"name": "bash", "parameters": schema}),
        json!({"bash": {"parameters": schema}}),
        json!({"bash": schema}),
    ];
    for file in files {
        let (_, output, message) = run(
            &["repair", "--tools", "tools.json"],
            LEAK,
            &[("tools.json", &file.to_string())],
        );
        let turn: Value = serde_json::from_str(&output).expect(&message);
        assert_eq!(
            turn["tool_calls"][0]["arguments"], r#"{"command": "ls", "timeout": 5}"#,
            "{file}"
        );
    }
    for (file, cause) in [("[1]", "entry 1"), ("[]", "no tool"), ("[{", "line 1")] {
        let (status, _, message) = run(
            &["repair", "--tools", "tools.json"],
            LEAK,
            &[("tools.json", file)],
        );
        assert!(status == 2 && message.contains(cause), "{message}");
    }
}

#[test]
fn a_recorded_stream_is_repaired_and_a_cut_one_fails() {
    let stream = chat::text_turn(LEAK);
    let (status, output, _) = repair(&["--tools", TOOLS], &stream);
    assert!(
        status == 0
            && output.contains("\"finish_reason\":\"tool_calls\"")
            && output.ends_with("[DONE]\n\n"),
        "{output}"
    );
    let (status, output, _) = repair(&["--tools", TOOLS], &stream[..stream.len() / 2]);
    assert!(status == 1 && output.contains("server error"), "{output}");
}

#[test]
fn a_recorded_stream_stays_in_its_api() {
    for api in [Api::Messages, Api::Responses, Api::Ollama] {
        let stream = kit::script::stream(api, &[kit::script::words(api, LEAK)], "stop", || 5);
        let (status, output, _) = repair(&["--tools", TOOLS], str::from_utf8(&stream).unwrap());
        let calls = kit::client::sound(api, output.as_bytes())
            .gist
            .turn
            .tool_calls;
        assert_eq!((status, calls.len()), (0, 1), "{output}");
    }
}

#[test]
fn replay_prints_what_differs() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/coercion.jsonl");
    assert_eq!(
        run(&["replay", cases], "", &[]),
        (0, "84 played, 0 different\n".to_owned(), String::new())
    );
    let (status, output, _) = run(&["replay", cases, "--coerce", "off"], "", &[]);
    assert!(
        status == 1 && output.contains("got      the turn unchanged"),
        "{output}"
    );

    let (status, _, message) = run(
        &["replay", "typo.jsonl"],
        "",
        &[("typo.jsonl", "\r\n{\"id\": \"a\", \"upstraem\": {}}\r\n")],
    );
    assert!(
        status == 2 && message.contains("upstraem") && message.contains("line 2"),
        "{message}"
    );
}

#[test]
fn replay_shows_what_a_setting_would_change_in_captured_turns() {
    let mock = Mock::streaming([chat::text_turn("<think>Hm.</think>Yes.")]);
    let proxy = Launch::before(&mock).args(["--capture"]).start();
    proxy.turn(true);
    let replay = |args: &[&str]| {
        let output = proxy.command().arg("replay").args(args).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    };
    assert_eq!(
        replay(&["--captured"]),
        (0, "1 played, 0 different\n".to_owned())
    );
    let (status, output) = replay(&[proxy.records()[0]["id"].as_str().unwrap(), "--think", "off"]);
    assert!(
        status == 1 && output.contains(r#"now  {"content":"<think>Hm.</think>Yes."}"#),
        "{output}"
    );
}

#[test]
fn a_live_replay_asks_another_model_and_leaves_no_record() {
    let answers = [
        chat::text_turn("Before."),
        chat::call_turn(r#"{"command": "ls\u001b",}"#),
    ];
    let mock = Mock::streaming(answers);
    let proxy = Launch::before(&mock).args(["--capture"]).start();
    proxy.turn(true);
    let id = proxy.records()[0]["id"].as_str().unwrap().to_owned();
    let fork = |url: &str, more: &[&str]| {
        let mut command = proxy.command();
        command
            .args(["replay", &id, "--live", "--upstream", url])
            .args(more);
        let output = command
            .env("CORRIGO_CLIENT_TOKEN", "a-token-of-some-length")
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    };

    let (status, output) = fork(&mock.url(), &["--model", "other"]);
    let rows: Vec<Vec<_>> = output
        .lines()
        .map(|row| row.split('│').map(str::trim).collect())
        .collect();
    let expected = [
        ["then: m", "now: other"],
        ["Before.", r#"call: bash {"command": "ls\u001b"}"#],
    ];
    assert_eq!((status, rows), (0, expected.map(Vec::from).into()));
    let mut asked = mock.requests()[0].json();
    asked["model"] = "other".into();
    assert_eq!(mock.requests()[1].json(), asked);
    assert_eq!(proxy.records().len(), 1);

    let failing = Mock::answering(400, r#"{"error":{"message":"No."}}"#);
    let (status, output) = fork(&failing.url(), &["--json"]);
    let output: serde_json::Value = output.parse().unwrap();
    assert_eq!((status, &output["now"]["error"]), (1, &"No.".into()));
}
