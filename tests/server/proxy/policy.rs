//! The policy and `max_steps` through the binary: the file, the refusals, the record and replay.

use std::fs;

use serde_json::json;

use crate::support::journal::{SOUND, ask, corrigo, echo, id_of, request, run};
use crate::support::{Launch, Mock, chat, eventually, get, post};

const RULES: &str = r#"
[[policy]]
name = "seen"
tool = "*"
action = "observe"

[[policy]]
name = "no-secrets"
tool = "*"
when = { "" = 'secret\b' }
action = "deny"
reason = "Secrets stay closed."
"#;
const SECRET: &str = r#"{"command": "cat secret"}"#;

#[test]
fn a_denial_is_on_record_when_the_client_has_its_turn() {
    let mock = echo();
    let proxy = Launch::before(&mock).config(RULES).start();
    let headers = [("x-corrigo-set", "json=off, coerce=off, leak=off")];
    let body = request("m", SECRET).to_string();
    let reply = post(proxy.address, chat::PATH, &headers, body);
    let got = chat::assemble(&reply);
    assert!(got.content.contains("`no-secrets`. Secrets stay closed."));
    assert_eq!((&*got.arguments, &*got.finish), ("", "stop"));

    let record = &proxy.records()[0];
    let denials = record["denials"].as_array().unwrap();
    let rules: Vec<_> = denials.iter().map(|denial| &denial["rule"]).collect();
    assert_eq!(rules, ["no-secrets", "seen", "no-secrets", "seen"]);
    assert_eq!(denials[0]["arguments_hash"], denials[2]["arguments_hash"]);
    assert!(!record.to_string().contains("cat secret"));
    assert_eq!(proxy.metric("corrigo_denials_total", "no-secrets"), 2.0);
    let listed = run(
        &proxy.journal(),
        &["log", "--rule", "policy", "--tool", "bash"],
    );
    assert!(listed.contains("no-secrets"), "{listed}");
    let shown = run(&proxy.journal(), &["show", &id_of(&reply)]);
    assert!(
        shown.contains("denied policy/no-secrets in bash"),
        "{shown}"
    );

    for setting in [
        "policy_default=allow",
        "tools_drop=x",
        "max_steps=off",
        "no-secrets=off",
    ] {
        let reply = post(
            proxy.address,
            chat::PATH,
            &[("x-corrigo-set", setting)],
            "{}",
        );
        assert_eq!(reply.status(), 400);
    }
}

#[test]
fn the_rules_of_a_model_come_before_the_others() {
    let own = "[[models.trusted.policy]]\ntool = 'bash'\naction = 'allow'";
    let mock = echo();
    let proxy = Launch::before(&mock).config(RULES).config(own).start();
    assert_eq!(
        chat::assemble(&ask(&proxy, "trusted", SECRET)).arguments,
        SECRET
    );
    assert_eq!(chat::assemble(&ask(&proxy, "other", SECRET)).arguments, "");
}

#[test]
fn what_cannot_be_checked_gets_400_and_reaches_no_provider() {
    let mock = Mock::answering(200, "{}");
    let proxy = Launch::before(&mock).config(RULES).start();
    for (path, body) in [
        ("/v1/completions", "{}"),
        ("/api/generate", "{}"),
        ("/v1/chat/%63ompletions", "{}"),
        ("/v1/completions;/embeddings", "{}"),
        ("/v1/completions/messages/count_tokens", "{}"),
        ("/v1beta/models/m:generateContent", "{}"),
        (chat::PATH, r#"{"n": 2}"#),
        (chat::PATH, r#"{"functions": [{"name": "bash"}]}"#),
        ("/v1/responses", r#"{"background": true}"#),
    ] {
        let reply = post(proxy.address, path, &[], body);
        assert_eq!(reply.status(), 400, "{path} {body}");
        assert!(reply.text().contains("tool policy"));
    }
    for path in [
        "/v1/responses/resp_1",
        "/v1/chat/deferred-completion/1",
        "/slots",
        "/v1/models/%2e%2e/responses/resp_1",
        "/v1/responses/resp_1%3F/models",
    ] {
        assert_eq!(get(proxy.address, path, &[]).status(), 400, "{path}");
    }
    assert!(mock.requests().is_empty());
    for path in ["/v1/embeddings", "/api/embed", "/v1/messages/count_tokens"] {
        assert_eq!(post(proxy.address, path, &[], "{}").status(), 200);
    }
    for path in [
        "/v1/models",
        "/api/v0/models/a%2Fb",
        "/v1/files/1",
        "/props",
    ] {
        assert_eq!(get(proxy.address, path, &[]).status(), 200, "{path}");
    }
}

#[test]
fn the_provider_does_not_choose_how_a_reply_is_decoded() {
    let mock = Mock::start(|peer| {
        let body = json!({"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]})
            .to_string();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json; charset=utf-7";
        peer.write(format!(
            "{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ))
    });
    let proxy = Launch::before(&mock).config(RULES).start();
    let reply = post(
        proxy.address,
        chat::PATH,
        &[],
        r#"{"model": "m", "messages": []}"#,
    );
    assert!(reply.text().contains("Hi."));
    assert_eq!(reply.header("content-type"), Some("application/json"));
}

#[test]
fn a_history_that_holds_max_steps_gets_400() {
    let mock = echo();
    let proxy = Launch::before(&mock).args(["--max-steps", "2"]).start();
    let mut asked = request("m", SECRET);
    for expected in [200, 200, 400] {
        let reply = post(proxy.address, chat::PATH, &[], asked.to_string());
        assert_eq!(reply.status(), expected);
        assert_eq!(reply.text().contains("(max_steps)"), expected == 400);
        asked["messages"].as_array_mut().unwrap().extend([
            json!({"role": "assistant", "content": "Looking."}),
            json!({"role": "tool", "tool_call_id": "a", "content": "Found."}),
        ]);
    }
}

#[test]
fn replay_shows_what_new_rules_would_have_denied() {
    let mock = echo();
    let proxy = Launch::before(&mock).args(["--capture"]).start();
    let [secret, harmless] = [SECRET, SOUND].map(|call| id_of(&ask(&proxy, "m", call)));
    eventually("both are stored", || proxy.records().len() == 2);
    let file = proxy.journal().with_file_name("new.toml");
    fs::write(
        &file,
        RULES.replace("\"observe\"", "\"allow\"\nwhen = { '/command' = '^ls$' }"),
    )
    .unwrap();
    let mut replay = proxy.command();
    let output = replay
        .args(["replay", "--captured", "--config"])
        .arg(file)
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        printed.contains(&secret) && !printed.contains(&harmless),
        "{printed}"
    );
    assert!(
        printed.contains("no-secrets denied bash") && printed.contains("2 played, 1 different")
    );
}

#[test]
fn check_names_each_mistake_in_a_rule() {
    let home = tempfile::TempDir::new().unwrap();
    let check = |rules: &str| {
        let file = home.path().join("corrigo.toml");
        fs::write(
            &file,
            format!("upstream = 'http://localhost:1/v1'\n{rules}"),
        )
        .unwrap();
        let mut command = corrigo(&home.path().join("journal.db"));
        let output = command
            .args(["check", "--config"])
            .arg(file)
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.success(), printed)
    };
    for (right, wrong, expected) in [
        (
            r"'secret\b'",
            "'(?=a)'",
            ":11: the expression for `` does not compile: look-around",
        ),
        (r"'secret\b'", r#""secret\b""#, "single quotes"),
        (r#""" ="#, "command =", r#"write "/command""#),
        ("when", "wehn", "did you mean `when`?"),
        (r#""deny""#, "'block'", "not one of allow, deny, observe"),
        (
            r#"action = "deny""#,
            "",
            "the rule `no-secrets` has no `action`",
        ),
        (r#""*""#, "'bash|sh'", "only `*` and `?` are special"),
        ("no-secrets", "seen", "two rules have the name `seen`"),
        ("reason", "policy_default", "at the top of the file"),
    ] {
        let (is_valid, printed) = check(&RULES.replace(right, wrong));
        assert!(!is_valid && printed.contains(expected), "{printed}");
    }
    let (is_valid, printed) = check(&RULES.replace("observe", "allow"));
    assert!(
        is_valid && printed.contains("no call reaches the rule `no-secrets`"),
        "{printed}"
    );
}

#[test]
fn report_suggests_the_tools_to_drop() {
    let mock = echo();
    let mut proxy = Launch::before(&mock).start();
    let mut asked = request("m", SOUND);
    let unused = ["mcp__git__log", "mcp__git__push", "notes"];
    let declare = |name| json!({"type": "function", "function": {"name": name}});
    asked["tools"]
        .as_array_mut()
        .unwrap()
        .extend(unused.map(declare));
    for _ in 0..20 {
        proxy.send(&asked).reply().finish();
    }
    proxy.signal("TERM");
    proxy.wait();
    let report = run(&proxy.journal(), &["report", "--json"]);
    let suggested = r#"tools_drop = [\"mcp__git__*\", \"notes\"]"#;
    assert!(report.contains(suggested), "{report}");
}
