//! `corrigo run`, with shell scripts in place of the harnesses. `tests/e2e/harnesses.py` runs the
//! real ones.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::basics::{Home, finish};
use crate::support::{Mock, chat, post};

/// Runs `script` as the command `name`. The shell writes the file: a descriptor that was open for
/// writing in this process could be inherited by another test's child, and make it busy.
pub fn script_as(home: &Home, name: &str, script: &str, flags: &[&str]) -> Command {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0"; chmod +x "$0""#;
    assert!(
        Command::new("sh")
            .args(["-c", write, name, script])
            .current_dir(&home.0)
            .status()
            .unwrap()
            .success()
    );
    home.corrigo(&[&["run"], flags, &["--", &format!("./{name}")]].concat())
}

fn harness(home: &Home, mock: &Mock, name: &str, script: &str, flags: &[&str]) -> Command {
    script_as(
        home,
        name,
        script,
        &[&["--upstream", &mock.url()], flags].concat(),
    )
}

/// Starts `command` and waits for its first line.
pub fn started(command: &mut Command) -> (Child, String) {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    (child, line.trim().to_owned())
}

fn unused_mock() -> Mock {
    Mock::answering(404, "{}")
}

#[test]
fn a_command_gets_the_proxy_and_its_status_and_repairs_are_reported() {
    let (home, mock) = (
        Home::new(),
        Mock::streaming([chat::call_turn(r#"{"command": "echo "hi" now"}"#)]),
    );
    let script = "echo $OPENAI_BASE_URL $ANTHROPIC_BASE_URL $NO_PROXY; read line; exit 7";
    let mut command = harness(
        &home,
        &mock,
        "agent",
        script,
        &["--records", "stdout", "--journal", "own.db"],
    );
    command
        .env("OPENAI_BASE_URL", "http://127.0.0.1:9")
        .env("HTTPS_PROXY", "http://127.0.0.1:9");
    let (mut child, line) = started(&mut command);
    let address = line.split('/').nth(2).unwrap();
    assert_eq!(
        line,
        format!("http://{address}/v1 http://{address} 127.0.0.1")
    );

    let reply = post(
        address.parse().unwrap(),
        chat::PATH,
        &[],
        chat::request(true).to_string(),
    );
    assert_eq!(
        chat::assemble(&reply).arguments,
        r#"{"command": "echo \"hi\" now"}"#
    );
    writeln!(child.stdin.take().unwrap()).unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        (output.status.code(), output.stdout.as_slice()),
        (Some(7), &b""[..])
    );
    assert!(
        stderr.contains("corrigo: 1 turn (1 repaired)\n  repaired inner-quote ×1"),
        "{stderr}"
    );
    assert!(stderr.contains("corrigo log --journal own.db"), "{stderr}");
}

#[test]
fn the_command_never_gets_a_key_that_the_proxy_holds() {
    const KEY: &str = "made-up-provider-key";
    let (home, mock) = (Home::new(), unused_mock());
    for name in ["agent", "codex", "opencode"] {
        let mut command = harness(
            &home,
            &mock,
            name,
            "env",
            &["--upstream-key-env", "OPENAI_API_KEY", "--model", "m"],
        );
        command
            .env("OPENAI_API_KEY", KEY)
            .env("COPY", format!("Bearer {KEY}"))
            .env("CORRIGO_ADMIN_TOKEN", "admin-word");
        let variables = finish(command.env("OTHER", "kept")).stdout;
        assert!(variables.contains("OTHER=kept"), "{variables}");
        assert!(
            !variables.contains(KEY) && !variables.contains("admin-word"),
            "{variables}"
        );
    }
}

#[test]
fn the_command_keeps_the_limit_on_open_files() {
    let (home, mock) = (Home::new(), unused_mock());
    let run =
        r#"ulimit -Sn 200; exec "$0" run --upstream "$1" --journal off -- sh -c 'ulimit -Sn'"#;
    let mut shell = Command::new("sh");
    shell
        .args(["-c", run, env!("CARGO_BIN_EXE_corrigo"), &mock.url()])
        .current_dir(&home.0);
    assert_eq!(
        finish(shell.env_clear().env("PATH", "/usr/bin:/bin")).stdout,
        "200\n"
    );
}

#[test]
fn signals_reach_the_command() {
    for (signal, status) in [("TERM", 143), ("INT", 130), ("HUP", 129)] {
        let (home, mock) = (Home::new(), unused_mock());
        let mut command = harness(
            &home,
            &mock,
            "agent",
            "sleep 0.2; echo ready; exec sleep 30",
            &[],
        );
        let (mut child, _) = started(command.process_group(0));
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(child.wait().unwrap().code(), Some(status), "{signal}");
    }
}

#[test]
fn a_file_in_the_working_directory_is_read_only_if_named() {
    let (home, mock) = (Home::new(), unused_mock());
    home.write(
        "corrigo.toml",
        &format!("upstream = '{}'\nupstream_key_env = 'PATH'", mock.url()),
    );
    let found = finish(&mut home.corrigo(&["run", "--", "true"]));
    assert_eq!(found.status, 2);
    assert!(
        found.stderr.contains("pass --config corrigo.toml"),
        "{}",
        found.stderr
    );
    assert_eq!(
        finish(&mut home.corrigo(&["run", "--config", "corrigo.toml", "--", "true"])).status,
        0
    );
}

#[test]
fn a_missing_command_or_model_is_named() {
    let (home, mock) = (
        Home::new(),
        Mock::answering(200, r#"{"data": [{"id": "a"}, {"id": "b"}]}"#),
    );
    let absent =
        finish(&mut home.corrigo(&["run", "--upstream", &mock.url(), "--", "no-such-harness"]));
    assert!(
        absent.status == 2
            && absent
                .stderr
                .contains("there is no command `no-such-harness`")
    );
    let unnamed = finish(&mut harness(&home, &mock, "pi", "true", &[]));
    assert!(
        unnamed.status == 2
            && unnamed
                .stderr
                .contains("--model with one of the upstream's, such as a, b")
    );
}

#[test]
fn misplaced_flags_and_a_failing_upstream_are_named() {
    let (home, mock) = (
        Home::new(),
        Mock::answering(503, r#"{"error": {"message": "still loading"}}"#),
    );
    let misplaced = finish(&mut home.corrigo(&["run", "true", "--upstream", &mock.url()]));
    assert!(misplaced.status == 2 && misplaced.stderr.contains("flags go before the command"));
    let failing = finish(&mut harness(&home, &mock, "pi", "true", &[]));
    assert!(
        failing.status == 2 && failing.stderr.contains("still loading"),
        "{}",
        failing.stderr
    );
}

#[test]
fn opencode_gets_the_only_model_and_keeps_the_users_other_settings() {
    let (home, mock) = (
        Home::new(),
        Mock::answering(200, r#"{"data": [{"id": "org/only"}]}"#),
    );
    let mut command = harness(
        &home,
        &mock,
        "opencode",
        r#"printf %s "$OPENCODE_CONFIG_CONTENT""#,
        &[],
    );
    command.env(
        "OPENCODE_CONFIG_CONTENT",
        r#"{"theme": "dark", "model": "other/m", /* mine */}"#,
    );
    let settings: Value = serde_json::from_str(&finish(&mut command).stdout).unwrap();
    assert_eq!(
        [&settings["theme"], &settings["model"]],
        ["dark", "corrigo/org/only"]
    );
}

#[test]
fn claude_code_gets_merged_settings_and_no_token_in_its_arguments() {
    let (home, mock) = (Home::new(), unused_mock());
    let mut command = harness(
        &home,
        &mock,
        "claude",
        r#"echo "$@" >&2; cat "$5""#,
        &["--context", "32000"],
    );
    command.args([
        "-p",
        "--settings",
        r#"{"env": {"A": "1"}}"#,
        "--model=qwen",
        "--",
        "--model",
    ]);
    let ended = finish(command.env("CORRIGO_CLIENT_TOKEN", "marker"));
    assert!(
        ended.stderr.contains("-p --model qwen --settings /")
            && ended.stderr.contains(".json -- --model\n")
    );
    assert!(!ended.stderr.contains("marker"));
    let env = &serde_json::from_str::<Value>(&ended.stdout).unwrap()["env"];
    let names = [
        "A",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    ];
    assert_eq!(
        names.map(|name| &env[name]),
        ["1", "marker", "qwen", "32000"]
    );
}

#[test]
fn images_and_reasoning_stay_on_for_a_model_of_which_nothing_is_known() {
    let (home, mock) = (Home::new(), unused_mock());
    for (name, script, wanted) in [
        ("pi", r#"cat "$2""#, r#""reasoning":true,"#),
        ("pi", r#"cat "$2""#, r#""input":["text","image"]"#),
        (
            "opencode",
            r#"echo "$OPENCODE_CONFIG_CONTENT""#,
            r#"["text","image"],"output":["text"]},"reasoning":true"#,
        ),
        (
            "qwen",
            r#"cat "$QWEN_CODE_SYSTEM_SETTINGS_PATH""#,
            r#""modalities":{"image":true}"#,
        ),
    ] {
        let given = finish(&mut harness(&home, &mock, name, script, &["--model", "m"])).stdout;
        assert!(given.contains(wanted), "{given}");
    }
}

#[test]
fn ollamas_clients_get_the_proxy_too() {
    let script = "echo $ANTHROPIC_BASE_URL $OLLAMA_HOST $OLLAMA_API_BASE $OLLAMA_BASE_URL";
    let given = finish(&mut harness(
        &Home::new(),
        &unused_mock(),
        "agent",
        script,
        &[],
    ))
    .stdout;
    let urls: Vec<_> = given.split_whitespace().collect();
    assert_eq!(urls, [urls[0]; 4]);
}

#[test]
fn a_command_that_cannot_be_pointed_at_the_proxy_is_named() {
    let (home, mock) = (Home::new(), unused_mock());
    for (name, args, warning) in [
        ("gemini", &[][..], Some("cannot point gemini at the proxy")),
        (
            "codex",
            &["exec", "--oss"],
            Some("with `--oss`, codex chooses its own server"),
        ),
        (
            "bash",
            &["-c", "codex exec"],
            Some("write `corrigo run -- codex`"),
        ),
        ("agent", &["pi"], None),
    ] {
        let said = finish(harness(&home, &mock, name, "true", &[]).args(args)).stderr;
        assert!(
            warning.map_or(!said.contains("warning"), |warning| said.contains(warning)),
            "{said}"
        );
        assert!(said.contains("it went past corrigo"), "{said}");
    }
}

#[test]
fn qwen_code_keeps_an_administrators_policy() {
    let (home, mock) = (Home::new(), unused_mock());
    home.write("policy.json", r#"{"tools": {"exclude": ["web_fetch"]}}"#);
    let mut command = harness(
        &home,
        &mock,
        "qwen",
        r#"cat "$QWEN_CODE_SYSTEM_SETTINGS_PATH""#,
        &["--model", "m"],
    );
    let ended = finish(command.env("QWEN_CODE_SYSTEM_SETTINGS_PATH", "policy.json"));
    let settings: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(
        [
            &settings["tools"]["exclude"][0],
            &settings["modelProviders"]["openai"][0]["id"]
        ],
        ["web_fetch", "m"]
    );
}

#[test]
fn a_run_stops_at_its_token_budget_and_names_the_command_for_its_own_turns() {
    let usage = "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 90, \"completion_tokens\": 10}}\n\ndata: [DONE]";
    let stream = chat::call_turn(r#"{"command": "ls",}"#).replace("data: [DONE]", usage);
    let (home, mock) = (Home::new(), Mock::streaming([stream]));
    home.write("team.toml", "[clients.ci]\ntoken_env = 'CI_TOKEN'");
    for (budget, statuses) in [("150", [200, 200, 400]), ("100", [200, 400, 400])] {
        let flags = [
            "--token-budget",
            budget,
            "--journal",
            "own.db",
            "--config",
            "team.toml",
        ];
        let mut command = harness(
            &home,
            &mock,
            "agent",
            "echo $OPENAI_BASE_URL $CI_TOKEN; read line",
            &flags,
        );
        let (mut child, line) = started(command.env("CI_TOKEN", "key-of-ci"));
        assert!(!line.contains("key-of-ci"));
        let address = line.split('/').nth(2).unwrap().parse().unwrap();
        let replies =
            statuses.map(|_| post(address, chat::PATH, &[], chat::request(true).to_string()));
        assert_eq!(replies.each_ref().map(|reply| reply.status()), statuses);
        assert!(replies[2].text().contains("--token-budget"));
        assert_eq!(post(address, "/v1/completions", &[], "{}").status(), 403);
        writeln!(child.stdin.take().unwrap()).unwrap();

        let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        let turns = statuses.iter().filter(|status| **status == 200).count();
        assert!(
            stderr.contains(&format!("{turns}00, so --token-budget {budget} is spent")),
            "{stderr}"
        );
        let (_, command) = stderr
            .lines()
            .last()
            .unwrap()
            .split_once("corrigo ")
            .unwrap();
        assert_eq!(
            finish(&mut home.corrigo(&Vec::from_iter(command.split(' '))))
                .stdout
                .lines()
                .count(),
            turns
        );
    }
}
