//! `corrigo doctor`, against scripted providers.

use corrigo::case::Upstream;
use serde_json::{Value, json};

use super::basics::{Home, finish};
use crate::support::Mock;

const MODELS: &str = r#"{"data": [{"id": "qwen3-8b"}]}"#;

/// A Chat Completions server with one model, which needs a key, has no parsers, and cannot copy
/// hard strings.
fn server_without_parsers() -> Mock {
    Mock::start(|peer| {
        let error = |message: &str| json!({"error": {"message": message}}).to_string();
        match (peer.request.target(), peer.request.header("authorization")) {
            (_, key) if key != Some("Bearer right") => {
                let echo = error(&format!("Incorrect key: {key:?}"));
                return peer.whole(401, &[], echo);
            }
            ("/v1/models", _) => return peer.whole(200, &[], MODELS),
            ("/v1/chat/completions", _) => {}
            _ => return peer.whole(404, &[], error("Not Found")),
        }
        let request = peer.request.json();
        if request["model"] != "qwen3-8b" {
            return peer.whole(404, &[], error("That does not exist."));
        }
        let leak = |name, arguments| {
            format!(
                "<tool_call>\n{}\n</tool_call>",
                json!({"name": name, "arguments": arguments})
            )
        };
        let content = match request["tools"][0]["function"]["name"].as_str() {
            Some("get_weather") => leak("get_weather", json!({"city": "Oslo", "days": 3})),
            Some(name) => leak(name, json!({"path": "a.py", "content": "print()"})),
            None if request["response_format"].is_object() => {
                r#"{"city": "Oslo", "country": "Norway"}"#.to_owned()
            }
            None if peer.request.text().contains("train") => {
                "<think>Add 85.</think>At 11:05.".to_owned()
            }
            None => "Hello.".to_owned(),
        };
        let turn = Upstream {
            content: Some(content),
            ..Upstream::default()
        };
        if request["stream"] == true {
            peer.stream(&String::from_utf8_lossy(&turn.stream(|| 4)))
        } else {
            peer.whole(200, &[], turn.whole())
        }
    })
}

fn doctor(url: &str, key: &str, more: &[&str]) -> (i32, Value) {
    let args = [
        &[
            "doctor",
            "--json",
            "--upstream",
            url,
            "--upstream-key-env",
            "KEY",
        ],
        more,
    ]
    .concat();
    let ended = finish(Home::new().corrigo(&args).env("KEY", key));
    (
        ended.status,
        serde_json::from_str(&ended.stdout).expect(&ended.stderr),
    )
}

#[test]
fn it_reports_what_works_and_names_the_servers_missing_flags() {
    let mock = server_without_parsers();
    let (status, manifest) = doctor(&mock.url(), "right", &[]);
    let verdicts = manifest["probes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|probe| probe["supported"].as_str().unwrap());
    assert_eq!(
        verdicts.collect::<Vec<_>>(),
        [
            "yes", "yes", "repaired", "no", "no", "no", "yes", "repaired", "repaired", "repaired",
            "repaired", "no", "no"
        ]
    );
    assert_eq!((status, &manifest["model"]), (0, &json!("qwen3-8b")));
    assert_eq!(manifest["settings"], json!({"upstream_api": "chat"}));

    let args = [
        "doctor",
        "--upstream",
        &mock.url(),
        "--upstream-key-env",
        "KEY",
    ];
    let printed = finish(Home::new().corrigo(&args).env("KEY", "right")).stdout;
    for advice in [
        "--tool-call-parser hermes",
        "--reasoning-parser qwen3",
        "--upstream-api chat",
        "one call of two",
    ] {
        assert!(printed.contains(advice), "{advice} is not in\n{printed}");
    }
}

#[test]
fn a_wrong_url_key_or_model_is_named_as_such() {
    let (mock, page) = (
        server_without_parsers(),
        Mock::start(|peer| peer.whole(200, &[("content-type", "text/html")], "<p>")),
    );
    let closed = format!(
        "http://{}",
        std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    for (url, key, model, cause, words) in [
        (&closed, "right", "qwen3-8b", "url", "no server answers"),
        (
            &format!("http://{}/v2", mock.address),
            "right",
            "qwen3-8b",
            "url",
            "check its path",
        ),
        (&page.url(), "right", "qwen3-8b", "url", "web pages"),
        (
            &mock.url(),
            "marker",
            "qwen3-8b",
            "key",
            "the key was not accepted",
        ),
        (
            &mock.url(),
            "right",
            "qwen3-9b",
            "model",
            "did you mean `qwen3-8b`?",
        ),
    ] {
        let (status, manifest) = doctor(url, key, &["--model", model]);
        let message = manifest["problem"]["message"].as_str().unwrap();
        assert_eq!(
            (status, &manifest["problem"]["cause"]),
            (1, &json!(cause)),
            "{message}"
        );
        assert!(
            message.contains(words) && !message.contains("marker"),
            "{message}"
        );
    }
}

/// A server whose list of models says `owned_by`, and which answers turns as `reply` says: with the
/// words of an error, or with a stream.
fn server(owned_by: &'static str, reply: fn(&Value) -> Result<Upstream, &'static str>) -> Mock {
    Mock::start(move |peer| match peer.request.target() {
        "/v1/models" => {
            let list = json!({"data": [{"id": "granite:latest", "owned_by": owned_by}]});
            peer.whole(200, &[], list.to_string())
        }
        "/api/version" if owned_by == "library" => peer.whole(200, &[], r#"{"version": "1"}"#),
        "/v1/chat/completions" => match (
            reply(&peer.request.json()),
            peer.request.json()["stream"] == true,
        ) {
            (Ok(turn), true) => peer.stream(&String::from_utf8_lossy(&turn.stream(|| 4))),
            (Ok(turn), false) => peer.whole(200, &[], turn.whole()),
            (Err(words), _) => peer.whole(400, &[], json!({"error": words}).to_string()),
        },
        _ => peer.whole(404, &[], "{}"),
    })
}

/// A model that calls a tool only if its prompt declares one.
fn needs_prompted_tools(request: &Value) -> Upstream {
    let call = r#"<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo", "days": 3}}</tool_call>"#;
    let prompt = request["messages"].to_string();
    let is_asked = prompt.contains("<tools>") && prompt.contains("next 3 days");
    Upstream {
        content: Some(if is_asked { call } else { "Hello." }.to_owned()),
        ..Upstream::default()
    }
}

#[test]
fn it_names_the_mends_that_ollama_needs_and_no_other_servers_flags() {
    let mock = server("library", |request| match request {
        _ if request.get("tools").is_some() => Err("granite does not support tools"),
        _ if request.get("reasoning_effort").is_some() => Err("granite does not support thinking"),
        _ => Ok(needs_prompted_tools(request)),
    });
    let (status, manifest) = doctor(&mock.url(), "key", &["--model", "granite"]);
    assert_eq!(
        (status, &manifest["mends"]),
        (0, &json!(["hint"])),
        "{manifest}"
    );
    assert_eq!(manifest["probes"][2]["supported"], "repaired");
    let advice = manifest["advice"].to_string();
    assert!(advice.contains("`ollama show`"), "{advice}");
    for wrong in ["vLLM", "--jinja", "It answered to", "Calls arrive as text"] {
        assert!(!advice.contains(wrong), "{advice}");
    }
}

#[test]
fn it_finds_that_a_server_drops_tools_in_silence() {
    let mock = server("llamacpp", |request| Ok(needs_prompted_tools(request)));
    let (status, manifest) = doctor(&mock.url(), "key", &[]);
    assert_eq!(
        (status, &manifest["settings"]["tool_mode"]),
        (0, &json!("prompt"))
    );
}
