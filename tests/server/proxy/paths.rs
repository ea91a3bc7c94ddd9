//! Which path goes where.

use serde_json::json;

use crate::support::{Client, Launch, Mock, Proxy, chat, get, post};

fn targets(mock: &Mock) -> Vec<String> {
    mock.requests()
        .iter()
        .map(|request| request.target().to_owned())
        .collect()
}

fn messages_request(model: &str) -> String {
    json!({"model": model, "max_tokens": 99, "messages": [{"role": "user", "content": "Hello."}]})
        .to_string()
}

#[test]
fn a_turn_is_repaired_under_every_spelling_of_its_path() {
    let mock = Mock::answering(200, chat::whole_call(r#"{"command": "ls",}"#));
    let proxy = Launch::before(&mock).start();
    for base in [
        "/v1",
        "",
        "/v1/",
        "//v1",
        "/v1/v1",
        "/openai/v1",
        "/openai/deployments/d",
    ] {
        let reply = post(
            proxy.address,
            &format!("{base}/chat/completions?a=1"),
            &[],
            chat::request(false).to_string(),
        );
        assert_eq!(reply.header("x-corrigo-repairs"), Some("1"), "{base}");
    }
    assert_eq!(targets(&mock), ["/v1/chat/completions?a=1"; 7]);
}

#[test]
fn a_turn_behind_a_prefix_is_repaired_and_keeps_its_prefix() {
    let mock = Mock::answering(200, chat::whole_call(r#"{"command": "ls",}"#));
    for base in ["/v1", "/api/v1"] {
        let proxy = Launch::default()
            .args(["--upstream", &format!("http://{}{base}", mock.address)])
            .start();
        let reply = post(
            proxy.address,
            "/api/v1/chat/completions",
            &[],
            chat::request(false).to_string(),
        );
        assert_eq!(reply.header("x-corrigo-repairs"), Some("1"), "{base}");
    }
    let bridge = Launch::before(&mock)
        .args(["--upstream-api", "chat"])
        .start();
    assert_eq!(
        post(
            bridge.address,
            "/anthropic/v1/messages",
            &[],
            messages_request("m")
        )
        .json()["type"],
        "message"
    );
    assert_eq!(
        targets(&mock)[..3],
        [
            "/api/v1/chat/completions",
            "/api/v1/chat/completions",
            "/v1/chat/completions"
        ]
    );
}

/// A proxy that sends the alias `fast` to `own` as `org/real`, and any other model to `first`.
fn routing(first: &Mock, own: &Mock) -> Proxy {
    let upstreams = format!(
        "[upstreams.first]\nurl = '{}'\n[upstreams.own]\nurl = '{}'",
        first.url(),
        own.url()
    );
    Launch::default()
        .config(&upstreams)
        .config("[models.fast]\nupstreams = ['own']\nmodel = 'org/real'")
        .start()
}

#[test]
fn any_request_that_names_a_model_goes_to_its_upstream_under_its_real_name() {
    let (first, own) = (Mock::answering(200, "{}"), Mock::answering(200, "{}"));
    let proxy = routing(&first, &own);
    let part = |name: &str, value: &str| {
        format!("--b\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n")
    };
    let sound = part(
        r#"name="file"; filename="model""#,
        &"model=other ".repeat(200_000),
    );
    let (json, form) = ("application/json", "application/x-www-form-urlencoded");
    let requests = [
        (
            "/v1/embeddings",
            json,
            r#"{"input": "Hello.", "model": "MODEL"}"#.to_owned(),
        ),
        (
            "/v1/responses/compact",
            form,
            format!(
                r#"{{"input": "{}", "model": "MODEL"}}"#,
                "x".repeat(2 << 20)
            ),
        ),
        (
            "/v1/messages/batches",
            json,
            r#"{"requests": [{"params": {"model": "MODEL"}}, {"params": {"model": "MODEL"}}]}"#
                .into(),
        ),
        (
            "/v1/realtime/client_secrets",
            json,
            r#"{"session": {"model": "MODEL"}}"#.into(),
        ),
        (
            "/v1/audio/transcriptions",
            "multipart/form-data; boundary=b",
            sound + &part(r#"name="model""#, "MODEL") + "--b--",
        ),
        ("/v1/audio/speech", form, "input=Hello&model=MODEL".into()),
        (
            "/v1/realtime/calls?model=MODEL",
            "application/sdp",
            "v=0".into(),
        ),
        ("/v1beta/models/MODEL:embedContent", json, "{}".into()),
    ];
    for (target, content_type, body) in &requests {
        let headers = [
            ("content-type", *content_type),
            ("authorization", "Bearer for-own"),
        ];
        post(
            proxy.address,
            &target.replace("MODEL", "fast"),
            &headers,
            body.replace("MODEL", "fast"),
        );
        let got = own.requests().pop().unwrap();
        assert_eq!(got.target(), target.replace("MODEL", "org/real"));
        assert!(got.text() == body.replace("MODEL", "org/real"), "{target}");
        assert_eq!(got.header("authorization"), Some("Bearer for-own"));
    }
    get(proxy.address, "/v1/models/fast", &[]);
    post(
        proxy.address,
        "/v1/embeddings",
        &[("transfer-encoding", "chunked")],
        "10\r\n{\"model\":\"fast\"}\r\n0\r\n\r\n",
    );
    post(
        proxy.address,
        "/v1/messages/count_tokens",
        &[],
        "\u{feff}{\"model\":\"fast\"}",
    );
    assert_eq!(
        targets(&own)[requests.len()..],
        [
            "/v1/models/org/real",
            "/v1/embeddings",
            "/v1/messages/count_tokens"
        ]
    );

    let mixed = r#"{"requests": [{"params": {"model": "other"}}, {"params": {"model": "fast"}}]}"#;
    assert_eq!(
        post(proxy.address, "/v1/messages/batches", &[], mixed).status(),
        400
    );
    assert_eq!(first.connections(), 0);
    post(
        proxy.address,
        "/v1/embeddings",
        &[],
        r#"{"model": "other"}"#,
    );
    assert_eq!(targets(&first), ["/v1/embeddings"]);
}

#[test]
fn a_redirect_within_the_server_is_followed_but_not_for_ever() {
    let mock = Mock::start(|peer| match peer.request.target() {
        "/moved" => peer.whole(200, &[], chat::whole_call(r#"{"command": "ls"}"#)),
        "/circle" => peer.whole(307, &[("location", "/circle")], ""),
        "/away" => peer.whole(307, &[("location", "//elsewhere.test/moved")], ""),
        _ => peer.whole(
            308,
            &[(
                "location",
                &format!("http://{}/moved", peer.request.header("host").unwrap()),
            )],
            "",
        ),
    });
    let proxy = Launch::before(&mock).start();
    let body = chat::request(false).to_string();
    let statuses = [chat::PATH, "/v1/embeddings", "/circle", "/away"]
        .map(|path| post(proxy.address, path, &[], &body).status());
    assert_eq!(statuses, [200, 200, 502, 502]);
    assert!(mock.requests().iter().all(|request| request.text() == body));
}

#[test]
fn an_azure_deployment_is_the_base_urls_or_else_the_clients() {
    let mock = Mock::answering(200, chat::whole_call(r#"{"command": "ls"}"#));
    for base in ["/openai", "/openai/deployments/own?api-version=2"] {
        let proxy = Launch::default()
            .args(["--upstream", &format!("http://{}{base}", mock.address)])
            .start();
        post(
            proxy.address,
            "/openai/deployments/d/chat/completions?api-version=1",
            &[],
            chat::request(false).to_string(),
        );
    }
    let expected = [
        "d/chat/completions?api-version=1",
        "own/chat/completions?api-version=2",
    ];
    assert_eq!(
        targets(&mock),
        expected.map(|rest| format!("/openai/deployments/{rest}"))
    );
}

#[test]
fn other_paths_pass_through_unread() {
    let mock = Mock::start(|peer| peer.whole(201, &[("x-kept", "yes")], peer.request.body.clone()));
    let proxy = Launch::before(&mock).start();
    let upload: Vec<u8> = (0..3_000_000_u32).map(|n| n as u8).collect();
    let echoed = post(proxy.address, "/v1/files?purpose=batch", &[], &upload);
    assert_eq!(
        (echoed.status(), echoed.header("x-kept")),
        (201, Some("yes"))
    );
    assert!(echoed.body == upload && echoed.header("x-corrigo-id").is_some());

    let chunked = [("transfer-encoding", "chunked")];
    assert_eq!(
        post(
            proxy.address,
            "/v1/threads/t/messages",
            &chunked,
            "2\r\n{,\r\n0\r\n\r\n"
        )
        .text(),
        "{,"
    );
    for path in ["/health", "/metrics", "/v1/models"] {
        assert_eq!(get(proxy.address, path, &[]).status(), 201);
    }
    assert_eq!(
        targets(&mock),
        [
            "/v1/files?purpose=batch",
            "/v1/threads/t/messages",
            "/health",
            "/metrics",
            "/v1/models"
        ]
    );
}

#[test]
fn a_passed_stream_flows_and_is_not_made_to_look_whole() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        peer.chunk("data: first\n\n")?;
        if peer.number == 0 {
            peer.hang()
        } else {
            peer.close()
        }
    });
    let proxy = Launch::before(&mock).start();
    let send = || Client::connect(proxy.address).send("POST", "/v1/completions", &[], "{}");
    send().reply().read_until("first");
    assert!(!send().read_until_closed().ends_with("0\r\n\r\n"));
}

#[test]
fn the_list_of_models_has_the_configured_names() {
    let mock = Mock::start(|peer| match peer.number {
        0 => peer.whole(
            200,
            &[],
            r#"{"object":"list","data":[{"id":"theirs"},{"id":"both","max_model_len":9}]}"#,
        ),
        _ => peer.whole(404, &[], "{}"),
    });
    let sections = "[models.alias]\nmodel = 'theirs'\n[models.both]\nattempts = 1\n[models.'qwen*']\nattempts = 1";
    let proxy = Launch::before(&mock).config(sections).start();
    let ids = || -> Vec<_> {
        let list = get(proxy.address, "/v1/models", &[]).json();
        list["data"]
            .as_array()
            .unwrap()
            .iter()
            .map(|model| model["id"].clone())
            .collect()
    };
    assert_eq!(ids(), ["alias", "theirs", "both"]);
    assert_eq!(ids(), ["alias", "both"]);
}

#[test]
fn tokens_are_counted_by_the_models_upstream_or_estimated_for_a_bridge() {
    let (bridged, native) = (
        Mock::answering(404, "{}"),
        Mock::answering(200, r#"{"input_tokens":777}"#),
    );
    let proxy = Launch::default()
        .config(&format!(
            "[upstreams.a]\nurl = '{}'\napi = 'chat'\n[upstreams.b]\nurl = '{}'",
            bridged.url(),
            native.url()
        ))
        .config("[models.alias]\nupstreams = ['b']\nmodel = 'real'")
        .start();
    let count = |model| {
        post(
            proxy.address,
            "/v1/messages/count_tokens?beta=true",
            &[],
            messages_request(model),
        )
        .json()
    };
    assert_eq!(count("alias")["input_tokens"], 777);
    assert_eq!(native.requests()[0].json()["model"], "real");
    assert!((1..20).contains(&count("other")["input_tokens"].as_u64().unwrap()));
    assert_eq!(bridged.connections(), 0);
}

#[test]
fn a_missing_api_names_the_flag_and_a_missing_model_does_not() {
    let no_model = r#"{"type":"error","error":{"type":"not_found_error","message":"model: m"}}"#;
    let mock = Mock::start(move |peer| {
        peer.whole(
            404,
            &[],
            if peer.number < 2 {
                r#"{"detail":"Not Found"}"#
            } else {
                no_model
            },
        )
    });
    let proxy = Launch::before(&mock).start();
    for path in ["/v1/messages", "/v1/responses"] {
        let reply = post(proxy.address, path, &[], messages_request("m"));
        let message = reply.json()["error"]["message"].to_string();
        assert!(
            reply.status() == 404
                && message.contains("Not Found")
                && message.contains("--upstream-api chat")
        );
    }
    assert_eq!(
        post(proxy.address, "/v1/messages", &[], messages_request("m")).text(),
        no_model
    );
}

#[test]
fn a_websocket_upgrade_gets_426() {
    let mock = Mock::answering(200, "{}");
    let proxy = Launch::before(&mock).start();
    assert_eq!(
        get(
            proxy.address,
            "/v1/responses",
            &[("connection", "Upgrade"), ("upgrade", "websocket")]
        )
        .status(),
        426
    );
    assert_eq!(mock.connections(), 0);
}
