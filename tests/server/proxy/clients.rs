//! Named clients: their keys, models, paths, tokens and budgets.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::journal::{SOUND, TRAILING_COMMA, id_of, lines, run};
use crate::support::{
    Client, Launch, Message, Mock, Proxy, chat, eventually, every_api, get, post,
};

const ANA: &str = "key-of-ana-0123456789";
const CI: &str = "key-of-ci-0123456789";
const USAGE: &str = r#"data: {"id":"c1","choices":[],"usage":{"prompt_tokens":90,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":60},"cost":0.0025}}"#;

/// A proxy with the clients `ana`, who has no limits, and `ci`, who has those in `limits`.
fn team(mock: &Mock, limits: &str) -> Launch {
    let clients =
        format!("[clients.ana]\ntoken_env = 'ANA'\n[clients.ci]\ntoken_env = 'CI'\n{limits}");
    Launch::before(mock)
        .env("ANA", ANA)
        .env("CI", CI)
        .config(&clients)
}

fn with_usage(stream: &str) -> String {
    stream.replace("data: [DONE]", &format!("{USAGE}\n\ndata: [DONE]"))
}

/// Answers with each of `streams` in turn. As real providers do, it adds usage only if asked to.
fn provider<const N: usize>(streams: [String; N]) -> Mock {
    Mock::start(move |peer| {
        let stream = &streams[peer.number.min(N - 1)];
        let is_asked = peer.request.json()["stream_options"]["include_usage"] == true;
        peer.stream(&if is_asked {
            with_usage(stream)
        } else {
            stream.clone()
        })
    })
}

fn hello() -> Mock {
    Mock::streaming([with_usage(&chat::text_turn("Hello."))])
}

fn ask(proxy: &Proxy, key: &str, request: &Value) -> Message {
    post(
        proxy.address,
        chat::PATH,
        &[("x-api-key", key)],
        request.to_string(),
    )
}

fn turn(proxy: &Proxy, key: &str) -> Message {
    ask(proxy, key, &chat::request(true))
}

fn tokens(proxy: &Proxy, client: &str) -> [u64; 4] {
    let label = |kind| format!(r#"client="{client}",kind="{kind}""#);
    ["input", "cached", "output", "estimated"]
        .map(|kind| proxy.metric("corrigo_client_tokens_total", &label(kind)) as u64)
}

/// Stops `proxy`, and returns its `report --json`.
fn report(proxy: &mut Proxy, flags: &[&str]) -> Value {
    proxy.signal("TERM");
    proxy.wait();
    lines(&run(
        &proxy.journal(),
        &[&["report", "--json"], flags].concat(),
    ))
    .remove(0)
}

#[test]
fn a_wrong_key_gets_401_and_the_shared_token_still_works() {
    let mock = hello();
    let proxy = team(&mock, "")
        .env("CORRIGO_CLIENT_TOKEN", "shared-token")
        .start();
    for (path, request) in every_api(true) {
        for wrong in ["", &CI[..CI.len() - 1], &format!("{CI}0"), "ci"] {
            assert_eq!(
                post(proxy.address, path, &[("x-api-key", wrong)], &request).status(),
                401
            );
        }
    }
    assert_eq!(get(proxy.address, "/v1/models", &[]).status(), 401);
    assert!(mock.requests().is_empty());
    assert_eq!(
        [CI, "shared-token"].map(|key| turn(&proxy, key).status()),
        [200, 200]
    );
    assert_eq!(
        ["ci", "none", "ana"].map(|client| tokens(&proxy, client)[0]),
        [90, 90, 0]
    );
}

#[test]
fn no_key_reaches_a_provider_a_log_a_metric_or_the_journal() {
    let mock = Mock::streaming([chat::call_turn(TRAILING_COMMA)]);
    let mut proxy = team(&mock, "")
        .args(["--capture", "--log", "trace", "--records", "stdout"])
        .start();
    let (bearer, cookie) = (format!("Bearer {CI}"), format!("a=1; key={CI}"));
    let repeated =
        ["api-key", "x-goog-api-key", "x-request-id", "x-session-id"].map(|name| (name, CI));
    let headers = [
        &repeated[..],
        &[
            ("authorization", &bearer),
            ("cookie", &cookie),
            ("x-api-key", ANA),
        ],
    ]
    .concat();
    let (target, request) = (
        format!("{}?key={CI}&beta=true", chat::PATH),
        chat::request(true).to_string(),
    );
    assert_eq!(
        post(proxy.address, &target, &headers, &request).status(),
        200
    );
    assert_eq!(get(proxy.address, "/v1/files", &headers).status(), 200);
    let passing = [
        ("x-corrigo-token", CI),
        ("authorization", "Bearer for-the-provider"),
    ];
    assert_eq!(
        post(proxy.address, chat::PATH, &passing, &request).status(),
        200
    );

    let requests = mock.requests();
    assert_eq!(requests[0].target(), "/v1/chat/completions?beta=true");
    assert_eq!(
        requests[2].header("authorization"),
        Some("Bearer for-the-provider")
    );
    let metrics = get(proxy.admin, "/metrics", &[]).text();
    assert_eq!(report(&mut proxy, &["--client", "ci"])["turns"], 2);
    let journal = String::from_utf8_lossy(&std::fs::read(proxy.journal()).unwrap()).into_owned();
    for text in [format!("{requests:?}"), metrics, proxy.log(), journal] {
        assert!(!text.contains("key-of-"), "{text}");
    }
}

#[test]
fn a_wrong_model_gets_403_wherever_a_provider_would_read_it() {
    let mock = hello();
    let proxy = team(&mock, "models = ['qwen*']").start();
    let status = |key, target: &str, members: &str| {
        let body = format!(r#"{{{members}, "stream": true, "messages": []}}"#);
        post(proxy.address, target, &[("x-api-key", key)], body).status()
    };
    for path in [
        chat::PATH,
        "/v1/responses",
        "/v1/messages",
        "/v1/messages/count_tokens",
        "/api/chat",
        "/api/show",
    ] {
        for members in [
            r#""model": "large""#,
            r#""model": "large", "model": "qwen3""#,
            r#""model": "qwen3", "MODEL": "large""#,
            r#""model": "qwen3", "models": ["large"]"#,
            r#""Model": "qwen3""#,
        ] {
            assert_eq!(status(CI, path, members), 403, "{path} {members}");
        }
    }
    let allowed = r#""model": "Qwen3""#;
    let azure = |name| format!("/openai/deployments/{name}/chat/completions?api-version=1");
    for target in [
        &*azure("large"),
        "/upstream/large/v1/chat/completions",
        "/v1/chat/completions?model=large",
    ] {
        assert_eq!(status(CI, target, allowed), 403, "{target}");
    }
    assert!(mock.requests().is_empty());
    for target in [
        chat::PATH,
        "/api/v1/chat/completions",
        &azure("qwen3"),
        "/v1/messages/count_tokens?beta=true",
    ] {
        assert_eq!(status(CI, target, allowed), 200, "{target}");
    }
    assert_eq!(status(ANA, chat::PATH, r#""model": "large""#), 200);
}

#[test]
fn a_limited_key_may_use_only_the_paths_that_are_read() {
    for limit in ["models = ['m']", "tokens_per_day = 1_000"] {
        let mock = Mock::answering(200, "{}");
        let proxy = team(&mock, limit).start();
        for path in [
            "/v1/completions",
            "/v1/embeddings",
            "/api/generate",
            "/api/pull",
            "/api/delete",
            "/v1/batches",
        ] {
            let status = |key| {
                post(
                    proxy.address,
                    path,
                    &[("x-api-key", key)],
                    r#"{"model": "m"}"#,
                )
                .status()
            };
            assert_eq!([CI, ANA].map(status), [403, 200], "{path}");
        }
        assert_eq!(
            get(proxy.address, "/v1/responses/resp_1", &[("x-api-key", CI)]).status(),
            403
        );
        assert_eq!(
            get(proxy.address, "/v1/models", &[("x-api-key", CI)]).status(),
            200
        );
    }
}

#[test]
fn the_lists_of_models_show_a_client_only_its_own() {
    let ids = json!([{"id": "qwen3"}, {"id": "large"}]);
    let names = json!([{"name": "qwen3"}, {"name": "large"}]);
    let mock = Mock::answering(200, json!({"data": ids, "models": names}).to_string());
    for api in ["auto", "chat"] {
        let proxy = team(&mock, "models = ['qwen*']")
            .args(["--upstream-api", api])
            .start();
        for path in ["/v1/models", "/api/tags"] {
            let lists = [CI, ANA].map(|key| get(proxy.address, path, &[("x-api-key", key)]).text());
            assert!(lists.iter().all(|list| list.contains("qwen3")), "{lists:?}");
            assert_eq!(
                lists.map(|list| list.contains("large")),
                [false, true],
                "{api} {path}"
            );
        }
    }
}

#[test]
fn a_spent_budget_gets_400_in_every_api_and_outlasts_a_restart() {
    let (mock, directory) = (
        provider([chat::text_turn("Hello.")]),
        TempDir::new().unwrap(),
    );
    let journal = directory.path().join("journal.db");
    let start = |limit| {
        team(&mock, limit)
            .args([
                "--journal",
                journal.to_str().unwrap(),
                "--journal-max-age",
                "1s",
            ])
            .start()
    };
    let mut proxy = start("tokens_per_day = 150");
    assert_eq!(
        [CI, CI, CI, ANA].map(|key| turn(&proxy, key).status()),
        [200, 200, 400, 200]
    );
    for (path, request) in every_api(true) {
        let refusal = post(proxy.address, path, &[("x-api-key", CI)], request);
        assert_eq!(refusal.status(), 400);
        assert!(
            refusal.json()["error"]["message"]
                .as_str()
                .unwrap()
                .contains("tokens_per_day")
        );
    }
    let as_ollama = post(
        proxy.address,
        "/api/chat",
        &[("x-api-key", CI)],
        chat::request(true).to_string(),
    );
    assert!(
        as_ollama.json()["error"]
            .as_str()
            .unwrap()
            .contains("tokens_per_day")
    );
    assert_eq!(mock.requests().len(), 3);
    assert_eq!(
        proxy.metric("corrigo_budget_used_ratio", r#"client="ci""#),
        200.0 / 150.0
    );
    proxy.signal("TERM");
    proxy.wait();

    assert_eq!(turn(&start("tokens_per_day = 150"), CI).status(), 400);
    let raised = start("tokens_per_day = 300");
    assert_eq!([CI, CI].map(|key| turn(&raised, key).status()), [200, 400]);
}

#[test]
fn usage_is_asked_for_under_a_budget_and_reaches_only_a_client_that_asked() {
    let stream = chat::call_turn(SOUND);
    let mock = provider([stream.clone()]);
    let proxy = team(&mock, "tokens_per_day = 9000").start();
    let with_options = |options: Value| {
        let mut request = chat::request(true);
        request["stream_options"] = options;
        request
    };
    assert_eq!(turn(&proxy, CI).text(), stream);
    assert_eq!(
        ask(
            &proxy,
            CI,
            &with_options(json!({"include_usage": false, "other": 1}))
        )
        .text(),
        stream
    );
    assert_eq!(
        ask(&proxy, CI, &with_options(json!({"include_usage": true}))).text(),
        with_usage(&stream)
    );
    assert_eq!(turn(&proxy, ANA).text(), stream);

    let requests = mock.requests();
    assert_eq!(
        requests[1].json()["stream_options"],
        json!({"include_usage": true, "other": 1})
    );
    assert_eq!(requests[3].text(), chat::request(true).to_string());
    assert_eq!(tokens(&proxy, "ci"), [270, 180, 30, 0]);
    let estimate = chat::request(true).to_string().len().div_ceil(4) + SOUND.len().div_ceil(4);
    assert_eq!(tokens(&proxy, "ana"), [0, 0, 0, estimate as u64]);
}

#[test]
fn a_stream_that_passes_unread_is_counted_too() {
    let stream = chat::text_turn("Hello.");
    let mock = provider([stream.clone()]);
    let proxy = team(&mock, "tokens_per_day = 9000").start();
    let mut several = chat::request(true);
    several["n"] = 2.into();
    assert_eq!(ask(&proxy, CI, &several).text(), stream);
    assert_eq!(tokens(&proxy, "ci"), [90, 60, 10, 0]);
}

#[test]
fn every_attempt_is_counted_and_a_repaired_stream_hides_the_added_usage_too() {
    let mock = provider([chat::call_turn("{}"), chat::call_turn(TRAILING_COMMA)]);
    let mut proxy = team(&mock, "tokens_per_day = 9000")
        .args(["--capture"])
        .start();
    let reply = turn(&proxy, CI);
    assert_eq!(chat::assemble(&reply).arguments, SOUND);
    assert!(!reply.text().contains("usage"), "{}", reply.text());
    assert_eq!(
        proxy.metric(
            "corrigo_upstream_tokens_total",
            r#"kind="cached",upstream="default""#
        ),
        120.0
    );
    assert_eq!(proxy.records()[0]["attempts"][1]["usage"]["cost"], 0.0025);
    let shown = run(&proxy.journal(), &["show", &id_of(&reply)]);
    assert!(
        shown.contains("The client got") && shown.contains("client     ci"),
        "{shown}"
    );

    let expected = json!([{"client": "ci", "turns": 1, "tokens": 200, "input_tokens": 180, "cached_tokens": 120,
        "output_tokens": 20, "estimated_tokens": 0, "cost": 0.005}]);
    assert_eq!(report(&mut proxy, &[])["clients"], expected);
    let printed = run(&proxy.journal(), &["report"]);
    assert!(printed.lines().any(|line| {
        line.split_whitespace()
            .eq(["ci", "1", "200", "180", "120", "20", "0.0050"])
    }));
}

#[test]
fn a_backup_is_asked_for_usage_too_and_a_rejected_attempt_costs_nothing() {
    let (down, backup) = (
        Mock::answering(503, "{}"),
        provider([chat::text_turn("Hello.")]),
    );
    let routes = format!(
        "[upstreams.backup]\nurl = '{}'\n[models.m]\nupstreams = ['default', 'backup']",
        backup.url()
    );
    let proxy = team(&down, "tokens_per_day = 9000").config(&routes).start();
    assert_eq!(turn(&proxy, CI).text(), chat::text_turn("Hello."));
    assert_eq!(tokens(&proxy, "ci"), [90, 60, 10, 0]);
}

#[test]
fn unstreamed_and_bridged_turns_are_counted() {
    let mut whole: Value = serde_json::from_str(&chat::whole_call(SOUND)).unwrap();
    whole["usage"] = json!({"prompt_tokens": 7, "completion_tokens": 3});
    let mock = Mock::answering(200, whole.to_string());
    let proxy = team(&mock, "tokens_per_day = 9000")
        .args(["--upstream-api", "chat"])
        .start();
    for (path, request) in every_api(false) {
        assert_eq!(
            post(proxy.address, path, &[("x-api-key", CI)], request).status(),
            200
        );
    }
    assert!(
        mock.requests()
            .iter()
            .all(|request| !request.text().contains("stream_options"))
    );
    assert_eq!(tokens(&proxy, "ci"), [21, 0, 9, 0]);
}

#[test]
fn hanging_up_before_the_usage_spends_an_estimate_in_which_an_image_is_not_text() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        peer.chunk(chat::role() + &chat::content("Forty bytes of text, and then no more..."))?;
        peer.hang()
    });
    let proxy = team(&mock, "tokens_per_day = 1000").start();
    let (mut request, image) = (
        chat::request(true),
        format!("data:image/png;base64,{}", "A".repeat(400_000)),
    );
    request["messages"][0]["content"] = json!([{"type": "image_url", "image_url": {"url": image}}]);
    let request = request.to_string();
    Client::connect(proxy.address)
        .send("POST", chat::PATH, &[("x-api-key", CI)], &request)
        .reply()
        .read_until("more");
    eventually("the turn is recorded", || !proxy.records().is_empty());

    let (attempt, input) = (
        &proxy.records()[0]["attempts"][0],
        (request.len() - image.len()).div_ceil(4) + 1600,
    );
    assert_eq!(
        [&attempt["usage"], &attempt["estimate"]],
        [&Value::Null, &json!({"input": input, "output": 10})]
    );
    assert_eq!(turn(&proxy, CI).status(), 400);
}

#[test]
fn a_cut_messages_stream_keeps_its_counted_input_and_estimates_its_output() {
    let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 20, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"id": "m1", "role": "assistant", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Twenty bytes of text"}}),
    ];
    let mock = Mock::streaming([events.map(|event| format!("data: {event}\n\n")).concat()]);
    let proxy = team(&mock, "").start();
    let [.., (path, request)] = every_api(true);
    post(proxy.address, path, &[("x-api-key", CI)], request);
    assert_eq!(tokens(&proxy, "ci"), [50, 20, 1, 4]);
}

#[test]
fn mistakes_in_a_clients_section_are_named_without_any_key() {
    let sections = "[clients.a]\ntoken_env = 'ANA'\ntokens_per_day = -1\n[clients.b]\ntoken_env = 'CI'\nmodel = 'm'\n\
        [clients.c]\ntoken_env = 'pasted_key'\n[clients.'d e']\ntoken = 'pasted_key'";
    let (_, said) = team(&hello(), "")
        .config(sections)
        .try_start()
        .err()
        .unwrap();
    for expected in [
        "tokens_per_day: `-1` is not a whole number",
        "client `b` has the same key as `ci`",
        "did you mean `models`?",
        "the variable with the key of `c` is not set",
        "`d e` cannot be a client's name",
        "client `d e` has no `token_env`",
    ] {
        assert!(said.contains(expected), "{expected} in {said}");
    }
    assert!(
        !said.contains("key-of-") && !said.contains("pasted_key"),
        "{said}"
    );
}
