//! Which headers cross the proxy, and whose key goes where.

use crate::support::{Client, Launch, Message, Mock, chat, every_api, get, post};

fn hello() -> Mock {
    Mock::streaming([chat::text_turn("Hello.")])
}

fn request() -> String {
    chat::request(true).to_string()
}

fn has(message: &Message, text: &str) -> bool {
    format!("{} {:?} {}", message.line, message.headers, message.text()).contains(text)
}

#[test]
fn only_end_to_end_headers_cross() {
    let mock = Mock::start(|peer| {
        peer.open(&[
            ("x-request-id", "theirs"),
            ("connection", "x-near"),
            ("x-near", "1"),
            ("x-corrigo-id", "inner"),
        ])?;
        peer.chunk(chat::text_turn("Hello."))?;
        peer.end()
    });
    let proxy = Launch::before(&mock).start();
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let kept = [
        ("authorization", "Bearer mine"),
        ("traceparent", trace),
        ("x-session-id", "7"),
    ];
    let dropped = [
        ("connection", "x-near"),
        ("x-near", "1"),
        ("proxy-authorization", "p"),
        ("x-corrigo-set", "loops=off"),
    ];
    let reply = post(
        proxy.address,
        chat::PATH,
        &[&kept[..], &dropped].concat(),
        request(),
    );

    let arrived = &mock.requests()[0];
    kept.iter()
        .for_each(|(name, value)| assert_eq!(arrived.header(name), Some(*value)));
    dropped
        .iter()
        .for_each(|(name, _)| assert_eq!(arrived.header(name), None));
    assert_eq!(arrived.header("host"), Some(&*mock.address.to_string()));
    assert_eq!(
        (reply.header("x-request-id"), reply.header("x-near")),
        (Some("theirs"), None)
    );
    assert!(reply.header("x-corrigo-id").is_some_and(|id| id != "inner"));
}

#[test]
fn a_configured_key_replaces_the_clients() {
    let mock = hello();
    let proxy = Launch::before(&mock)
        .args(["--upstream-key-env", "KEY"])
        .env("KEY", "configured")
        .start();
    post(
        proxy.address,
        chat::PATH,
        &[("authorization", "Bearer mine"), ("x-api-key", "mine")],
        request(),
    );
    assert_eq!(
        mock.requests()[0].header("authorization"),
        Some("Bearer configured")
    );
    assert!(!has(&mock.requests()[0], "mine"));
}

#[test]
fn a_bridge_turns_anthropics_key_into_a_bearer_token() {
    let mock = hello();
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "chat"])
        .start();
    let [.., (_, request)] = every_api(true);
    let headers = [("x-api-key", "mine"), ("anthropic-version", "2023-06-01")];
    assert_eq!(
        post(proxy.address, "/v1/messages?beta=true", &headers, request).status(),
        200
    );
    let arrived = &mock.requests()[0];
    assert_eq!(
        (arrived.target(), arrived.header("authorization")),
        (chat::PATH, Some("Bearer mine"))
    );
    assert!(!has(arrived, "x-api-key") && !has(arrived, "anthropic-"));
}

#[test]
fn failover_never_carries_the_clients_key() {
    let (first, keyless, keyed) = (
        Mock::answering(429, "{}"),
        Mock::answering(500, "{}"),
        hello(),
    );
    let proxy = Launch::default()
        .config(&format!(
            "[upstreams.a]\nurl = '{}'\n[upstreams.b]\nurl = '{}'",
            first.url(),
            keyless.url()
        ))
        .config(&format!(
            "[upstreams.c]\nurl = '{}'\nkey_env = 'KEY'",
            keyed.url()
        ))
        .config("[models.m]\nupstreams = ['a', 'b', 'c']")
        .env("KEY", "configured")
        .start();
    let headers = [
        ("authorization", "Bearer mine"),
        ("x-gateway-api-key", "mine"),
        ("cookie", "s=mine"),
    ];
    let reply = post(
        proxy.address,
        "/v1/chat/completions?key=mine",
        &headers,
        request(),
    );
    assert_eq!(chat::assemble(&reply).content, "Hello.");
    assert_eq!(
        first.requests()[0].header("authorization"),
        Some("Bearer mine")
    );
    assert!(!has(&keyless.requests()[0], "mine") && !has(&keyless.requests()[0], "configured"));
    assert!(!has(&keyed.requests()[0], "mine") && has(&keyed.requests()[0], "Bearer configured"));
}

#[test]
fn an_allowed_origin_gets_cors() {
    let (mock, origin) = (hello(), "http://localhost:3000");
    let proxy = Launch::before(&mock)
        .args(["--allow-origins", origin])
        .env("CORRIGO_CLIENT_TOKEN", "a-long-token")
        .start();
    let asking = [
        ("origin", origin),
        ("access-control-request-method", "POST"),
        ("access-control-request-headers", "x-a"),
    ];
    let preflight = Client::connect(proxy.address)
        .send("OPTIONS", chat::PATH, &asking, "")
        .reply()
        .finish();
    assert_eq!(
        (
            preflight.status(),
            preflight.header("access-control-allow-headers")
        ),
        (204, Some("x-a"))
    );
    assert_eq!(mock.connections(), 0);

    let reply = post(
        proxy.address,
        chat::PATH,
        &[("origin", origin), ("x-api-key", "a-long-token")],
        request(),
    );
    assert_eq!(
        (reply.status(), reply.header("access-control-allow-origin")),
        (200, Some(origin))
    );
    assert_eq!(mock.requests()[0].header("origin"), None);
    assert_eq!(
        get(
            proxy.address,
            "/v1/models",
            &[("origin", "http://localhost:3001")]
        )
        .status(),
        403
    );
}

#[test]
fn two_corrigos_can_be_chained() {
    let mock = hello();
    let inner = Launch::before(&mock).start();
    let outer = Launch::default()
        .args(["--upstream", &format!("http://{}", inner.address)])
        .start();
    assert_eq!(outer.turn(true).text(), chat::text_turn("Hello."));
    assert_eq!(
        mock.requests()[0]
            .headers
            .iter()
            .filter(|(name, _)| name == "via")
            .count(),
        2
    );
}

#[test]
fn the_resend_after_a_stale_connection_keeps_its_idempotency_key_and_is_no_repair() {
    let mock = Mock::start(|peer| {
        if peer.number == 1 {
            peer.close()
        } else {
            peer.stream(&chat::text_turn("Hello."))
        }
    });
    let proxy = Launch::before(&mock).start();
    for key in ["one", "two"] {
        post(
            proxy.address,
            chat::PATH,
            &[("idempotency-key", key)],
            chat::request(true).to_string(),
        );
    }
    let requests = mock.requests();
    let keys: Vec<_> = requests
        .iter()
        .map(|request| request.header("idempotency-key"))
        .collect();
    assert_eq!(keys, ["one", "two", "two"].map(Some));
    assert_eq!(proxy.metric("corrigo_turns_total", "clean"), 2.0);
}
