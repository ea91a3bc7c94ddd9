//! Ollama's paths, in front of Ollama and of a server of Chat Completions.

use serde_json::{Value, json};

use crate::support::journal::lines;
use crate::support::{Client, Launch, Mock, chat, get, post};

const LINE: &str = r#"{"model":"m","message":{"role":"assistant","content":"Hi."},"done":true,"done_reason":"stop"}"#;
const WORD: &str = r#"{"model":"m","message":{"role":"assistant","content":"Hi. "},"done":false}"#;
const HELLO: &str = r#"{"model":"m","messages":[{"role":"user","content":"Hello."}]}"#;

#[test]
fn all_paths_reach_a_real_ollama_however_its_url_is_written() {
    for (end, api) in [
        ("", "auto"),
        ("/v1", "auto"),
        ("/v1", "ollama"),
        ("/api", "ollama"),
        ("/api/chat", "auto"),
    ] {
        let mock = Mock::answering(200, LINE);
        let url = format!("http://{}{end}", mock.address);
        let proxy = Launch::default()
            .args(["--upstream", &url, "--upstream-api", api])
            .start();
        let turn = post(
            proxy.address,
            "/api/chat",
            &[("content-type", "text/plain")],
            HELLO,
        );
        assert_eq!(
            (&*turn.text(), turn.header("content-type")),
            (LINE, Some("application/x-ndjson"))
        );
        let paths = [
            "/api/chat",
            "/api/show",
            "/api/pull",
            "/api/tags",
            "/api/version",
            "/api/ps",
        ];
        paths[1..3]
            .iter()
            .for_each(|path| drop(post(proxy.address, path, &[], r#"{"model":"m"}"#)));
        paths[3..]
            .iter()
            .for_each(|path| drop(get(proxy.address, path, &[])));
        assert_eq!(
            mock.requests()
                .iter()
                .map(|request| request.target())
                .collect::<Vec<_>>(),
            paths,
            "{url}"
        );
    }
}

#[test]
fn a_chat_client_is_served_by_ollamas_own_api() {
    let mock = Mock::answering(200, LINE);
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "ollama", "--context", "8192"])
        .start();
    assert_eq!(
        proxy.turn(false).json()["choices"][0]["message"]["content"],
        "Hi."
    );
    assert_eq!(
        proxy.turn(true).header("content-type"),
        Some("text/event-stream")
    );
    let sent = &mock.requests()[0];
    assert_eq!(
        (sent.target(), &sent.json()["options"]["num_ctx"]),
        ("/api/chat", &json!(8192))
    );
}

#[test]
fn a_chat_client_hears_of_ollamas_overflow_and_of_an_error_in_mid_stream() {
    let mock = Mock::start(|peer| match peer.request.json()["stream"] == true {
        true => peer.whole(
            200,
            &[],
            format!("{WORD}\n{{\"error\":\"the runner stopped\"}}\n"),
        ),
        false => peer.whole(
            400,
            &[],
            r#"{"error":"the input length exceeds the context length"}"#,
        ),
    });
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "ollama"])
        .start();
    assert_eq!(
        proxy.turn(false).json()["error"]["code"],
        "context_length_exceeded"
    );
    assert_eq!(mock.requests()[0].json()["truncate"], false);
    let got = chat::assemble(&proxy.turn(true));
    assert_eq!((&*got.content, &*got.finish), ("Hi. ", ""));
    assert!(got.error.contains("the runner stopped"), "{got:?}");
}

#[test]
fn ollamas_clients_are_kept_alive_by_lines_with_no_content() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        peer.chunk(format!("{WORD}\n"))?;
        peer.hang()
    });
    let proxy = Launch::before(&mock)
        .args(["--keep-alive", "20ms", "--idle-timeout", "1s"])
        .start();
    let reply = post(proxy.address, "/api/chat", &[], HELLO).text();
    let lines = lines(&reply);
    let is_keep_alive = |line: &&Value| line["message"]["content"] == "" && line["done"] == false;
    assert!(lines.iter().filter(is_keep_alive).count() > 1, "{reply}");
    assert!(lines.last().unwrap()["error"].is_string(), "{reply}");
}

#[test]
fn corrigo_poses_as_ollama_before_a_chat_server() {
    let mock = Mock::start(|peer| match peer.request.target() {
        chat::PATH => peer.stream(&chat::text_turn("Hi.")),
        "/v1/models" => peer.whole(200, &[], r#"{"data":[{"id":"theirs"}]}"#),
        _ => peer.whole(404, &[], "{}"),
    });
    let sections = "[models.alias]\nmodel = 'theirs'\ncontext = 9000";
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "chat"])
        .config(sections)
        .start();
    let to = proxy.address;
    assert_eq!(get(to, "/", &[]).text(), "Ollama is running");
    assert_eq!(get(to, "/api/version", &[]).json()["version"], "0.24.0");
    assert_eq!(get(to, "/api/ps", &[]).json(), json!({"models": []}));
    for (model, window) in [("alias", 9000), ("theirs", 32_768)] {
        let shown = post(to, "/api/show", &[], json!({"model": model}).to_string()).json();
        assert_eq!(shown["capabilities"], json!(["completion", "tools"]));
        assert_eq!(
            shown["model_info"],
            json!({"general.architecture": "corrigo", "corrigo.context_length": window})
        );
    }
    assert_eq!(
        post(to, "/api/chat", &[], r#"{"model":"m","messages":[]}"#).json()["done_reason"],
        "load"
    );
    for (method, path) in [
        ("POST", "/api/pull"),
        ("POST", "/api/create"),
        ("DELETE", "/api/delete"),
    ] {
        let refused = Client::connect(to)
            .send(method, path, &[], "{}")
            .reply()
            .finish();
        assert!(refused.status() == 400 && refused.json()["error"].is_string());
    }
    assert!(mock.requests().is_empty());

    let tags = get(to, "/api/tags", &[]).json();
    let names: Vec<_> = tags["models"]
        .as_array()
        .unwrap()
        .iter()
        .map(|model| &model["name"])
        .collect();
    assert_eq!(names, ["alias", "theirs"]);
    let turn = post(to, "/api/chat", &[], HELLO);
    assert_eq!(
        (turn.header("content-type"), turn.text().lines().count()),
        (Some("application/x-ndjson"), 2)
    );
}

#[test]
fn a_list_that_fails_is_an_error_and_not_an_empty_one() {
    let mock = Mock::answering(401, "{}");
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "chat"])
        .start();
    let tags = get(proxy.address, "/api/tags", &[]);
    assert!(tags.status() == 502 && tags.json()["error"].is_string());
}

#[test]
fn a_pool_of_both_apis_serves_a_keyed_client_and_counts_its_tokens() {
    const KEY: &str = "made-up-key-of-a-client";
    let counted = LINE.replace(
        r#""done":true"#,
        r#""done":true,"prompt_eval_count":90,"eval_count":20"#,
    );
    let (busy, ollama) = (
        Mock::answering(503, "{}"),
        Mock::start(move |peer| peer.whole(200, &[], &counted)),
    );
    let config = format!(
        "[upstreams.a]\nurl = '{}'\napi = 'chat'\n[upstreams.b]\nurl = '{}'\napi = 'ollama'\n\
         [models.m]\nupstreams = ['a', 'b']\n\
         [clients.ci]\ntoken_env = 'CI_KEY'\nmodels = ['m']\ntokens_per_day = 100",
        busy.url(),
        ollama.url()
    );
    let proxy = Launch::default().env("CI_KEY", KEY).config(&config).start();
    let send = |key: &str, body: &str| {
        post(
            proxy.address,
            "/api/chat",
            &[("authorization", &format!("Bearer {key}"))],
            body,
        )
    };
    let refused = [
        send("wrong", HELLO),
        send(KEY, &HELLO.replace(r#""m""#, r#""other""#)),
    ];
    assert!(send(KEY, HELLO).text().contains(r#""eval_count":20"#));
    for (reply, status) in refused
        .into_iter()
        .chain([send(KEY, HELLO)])
        .zip([401, 403, 400])
    {
        assert_eq!(
            (reply.status(), reply.json()["error"].is_string()),
            (status, true)
        );
    }
    let [first, second] = [&busy, &ollama].map(|mock| mock.requests().remove(0));
    assert_eq!(
        (first.target(), second.target(), &*second.text()),
        (chat::PATH, "/api/chat", HELLO)
    );
    assert!(!format!("{first:?}{second:?}").contains(KEY));
}

#[test]
fn only_a_client_that_refers_by_id_gets_a_carrier() {
    let mock = Mock::streaming([chat::text_turn("Hi.")]);
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "chat"])
        .start();
    for (agent, store, items) in [
        ("ai/6 ai-sdk/openai/3", true, 2),
        ("ai-sdk/openai/3", false, 1),
        ("other", true, 1),
    ] {
        let request = json!({"model": "m", "input": "Hello.", "store": store}).to_string();
        let response = post(
            proxy.address,
            "/v1/responses",
            &[("user-agent", agent)],
            request,
        )
        .json();
        assert_eq!(
            response["output"].as_array().unwrap().len(),
            items,
            "{agent}"
        );
    }
}
