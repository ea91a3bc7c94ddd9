//! Requests that must not reach a provider, and keys that must not get out.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use serde_json::json;

use crate::support::{Launch, Mock, Proxy, chat, dead_port, eventually, get, post};

fn hello() -> Mock {
    Mock::streaming([chat::text_turn("Hello.")])
}

fn status(to: SocketAddr, headers: &[(&str, &str)]) -> u16 {
    post(to, chat::PATH, headers, chat::request(true).to_string()).status()
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let mock = hello();
    let proxy = Launch::before(&mock)
        .args(["--allow-hosts", "gateway.test"])
        .start();
    let foreign = [
        ("host", "page.test:7117"),
        ("host", "localhost.page.test"),
        ("origin", "https://page.test"),
        ("origin", "null"),
    ];
    for header in foreign {
        assert_eq!(status(proxy.address, &[header]), 403, "{header:?}");
        assert_eq!(
            get(proxy.address, "/v1/models", &[header]).status(),
            403,
            "{header:?}"
        );
    }
    assert_eq!(mock.connections(), 0);
    for host in [
        "LOCALHOST:7117",
        "[::1]:7117",
        "[::1]",
        "127.0.0.1",
        "gateway.test:80",
    ] {
        assert_eq!(status(proxy.address, &[("host", host)]), 200, "{host}");
    }
}

#[test]
fn off_loopback_a_service_name_works_and_a_key_needs_the_client_token() {
    let mock = hello();
    let exposed = || Launch::before(&mock).args(["--listen", "0.0.0.0:0"]);
    let service = ("host", "corrigo.agents.svc.cluster.local:7117");
    assert_eq!(
        status(
            exposed().args(["--allow-hosts", "corrigo"]).start().address,
            &[service]
        ),
        403
    );

    let keyed = || {
        exposed()
            .args(["--upstream-key-env", "KEY"])
            .env("KEY", "configured")
    };
    let (exit, said) = keyed().try_start().err().unwrap();
    assert!(exit.code() == Some(2) && said.contains("CORRIGO_CLIENT_TOKEN"));

    let proxy = keyed().env("CORRIGO_CLIENT_TOKEN", "a-long-token").start();
    assert_eq!(status(proxy.address, &[service]), 401);
    assert_eq!(
        status(proxy.address, &[("authorization", "Bearer a-long-toke")]),
        401
    );
    assert_eq!(get(proxy.address, "/v1/models", &[]).status(), 401);
    assert_eq!(mock.requests().len(), 0);
    assert_eq!(
        status(
            proxy.address,
            &[service, ("authorization", "Bearer a-long-token")]
        ),
        200
    );
    assert_eq!(
        mock.requests()[0].header("authorization"),
        Some("Bearer configured")
    );
}

#[test]
fn off_loopback_only_what_a_rebinding_page_could_send_is_refused() {
    let mock = hello();
    let proxy = Launch::before(&mock)
        .args(["--listen", "0.0.0.0:0"])
        .start();
    assert_eq!(
        get(proxy.address, "/slots", &[("host", "page.test:7117")]).status(),
        403
    );
    assert_eq!(
        status(
            proxy.address,
            &[
                ("host", "page.test:7117"),
                ("origin", "http://page.test:7117")
            ]
        ),
        403
    );
    assert_eq!(mock.connections(), 0);
    assert_eq!(status(proxy.address, &[("host", "gateway.test")]), 200);
    for host in [
        "corrigo:7117",
        "corrigo.agents.svc",
        "corrigo.agents.svc.cluster.local.",
        "Corrigo.Internal",
    ] {
        assert_eq!(
            get(proxy.address, "/v1/models", &[("host", host)]).status(),
            200,
            "{host}"
        );
    }
    let guarded = Launch::before(&mock)
        .args(["--listen", "0.0.0.0:0"])
        .env("CORRIGO_CLIENT_TOKEN", "token")
        .start();
    assert_eq!(
        get(
            guarded.address,
            "/v1/models",
            &[("host", "gateway.test"), ("x-api-key", "token")]
        )
        .status(),
        200
    );
}

#[test]
fn a_key_that_a_provider_repeats_reaches_neither_the_client_nor_a_capture() {
    let mock = Mock::start(|peer| {
        let request = &peer.request;
        let said = format!(
            "Refused {} at {}",
            request.header("authorization").unwrap(),
            request.target()
        );
        let error = json!({"error": {"message": said}});
        match request.header("x-answer") {
            Some("event") => peer.stream(&format!("{}data: {error}\n\n", chat::content("Well, "))),
            _ => peer.whole(401, &[], error.to_string()),
        }
    });
    let errors = |proxy: &Proxy| {
        let key = ("authorization", "Bearer secret-of-the-client");
        let turn = |answer| {
            post(
                proxy.address,
                chat::PATH,
                &[key, ("x-answer", answer)],
                chat::request(true).to_string(),
            )
        };
        [
            turn("status"),
            turn("event"),
            get(proxy.address, "/v1/models", &[key]),
        ]
        .map(|reply| reply.text())
    };
    let url = format!("{}?key=secret-in-the-url", mock.url());
    let keyed = Launch::default().args(["--upstream", &url, "--upstream-key-env=KEY", "--capture"]);
    let (keyed, keyless) = (
        keyed.env("KEY", "secret-configured").start(),
        Launch::before(&mock).args(["--capture"]).start(),
    );
    for error in errors(&keyed) {
        assert!(
            error.contains("Refused Bearer [key] at /v1/") && !error.contains("secret"),
            "{error}"
        );
    }
    assert!(
        errors(&keyless)
            .iter()
            .all(|error| error.contains("secret-of-the-client"))
    );
    for mut proxy in [keyed, keyless] {
        proxy.signal("TERM");
        proxy.wait();
        let journal =
            String::from_utf8_lossy(&std::fs::read(proxy.journal()).unwrap()).into_owned();
        assert!(journal.contains("Refused Bearer [key]") && !journal.contains("secret-"));
    }
}

#[test]
fn the_client_token_never_reaches_a_provider() {
    let mock = hello();
    let proxy = Launch::before(&mock)
        .env("CORRIGO_CLIENT_TOKEN", "a-long-token")
        .start();
    assert_eq!(
        status(
            proxy.address,
            &[
                ("authorization", "Bearer a-long-token"),
                ("x-api-key", "a-long-token")
            ]
        ),
        200
    );
    assert_eq!(
        status(
            proxy.address,
            &[
                ("x-corrigo-token", "a-long-token"),
                ("authorization", "Bearer mine")
            ]
        ),
        200
    );
    assert!(!format!("{:?}", mock.requests()).contains("a-long-token"));
    assert_eq!(
        mock.requests()[1].header("authorization"),
        Some("Bearer mine")
    );
}

#[test]
fn a_request_cannot_pick_its_destination() {
    let (configured, other) = (hello(), hello());
    let proxy = Launch::before(&configured).start();
    let (address, mut request) = (other.address.to_string(), chat::request(true));
    (request["api_base"], request["base_url"]) = (json!(other.url()), json!(other.url()));
    let naming = [("host", &*address), ("x-forwarded-host", &*address)];
    assert_eq!(
        post(proxy.address, chat::PATH, &naming, request.to_string()).status(),
        200
    );
    assert_eq!(
        get(proxy.address, &format!("//{address}/v1/models"), &[]).status(),
        200
    );

    let absolute = format!("{}/chat/completions", other.url());
    for target in [
        &*absolute,
        "/v1/../admin",
        "/v1/%2e%2E/admin",
        "/v1/..%2fadmin",
    ] {
        assert_eq!(
            post(proxy.address, target, &[], request.to_string()).status(),
            400,
            "{target}"
        );
    }
    assert_eq!((configured.requests().len(), other.connections()), (2, 0));
}

#[test]
fn a_redirect_is_neither_followed_nor_passed_on() {
    let other = hello();
    let location = format!("{}/chat/completions?key=hidden", other.url());
    let mock = Mock::start(move |peer| peer.whole(307, &[("location", &location)], ""));
    let proxy = Launch::before(&mock).start();
    for reply in [proxy.turn(true), get(proxy.address, "/v1/models", &[])] {
        assert_eq!((reply.status(), reply.header("location")), (502, None));
        assert!(reply.text().contains(&other.url()) && !reply.text().contains("hidden"));
    }
    assert_eq!((mock.requests().len(), other.connections()), (2, 0));
}

#[test]
fn a_proxy_that_is_its_own_upstream_says_so() {
    let own = Arc::new(OnceLock::new());
    let known = Arc::clone(&own);
    let mirror = Mock::start(move |peer| {
        let headers: Vec<_> = peer
            .request
            .headers
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .collect();
        let reply = post(
            *known.get().unwrap(),
            peer.request.target(),
            &headers,
            &peer.request.body,
        );
        peer.whole(reply.status(), &[], reply.body)
    });
    let proxy = Launch::before(&mirror).start();
    own.set(proxy.address).unwrap();
    let reply = proxy.turn(true);
    assert!(reply.status() == 508 && reply.text().contains("not itself"));
    assert_eq!(mirror.requests().len(), 1);
}

#[test]
fn no_key_appears_in_any_output_on_any_path() {
    const MARKER: &str = "sk-marker-4f1d9c";
    let mock = Mock::start(|peer| match &*peer.request.json()["user"].to_string() {
        "0" => peer.whole(
            401,
            &[],
            json!({"error": {"message": format!("Wrong key {MARKER}")}}).to_string(),
        ),
        "1" => peer.whole(404, &[], "no such page"),
        "2" => peer.whole(
            302,
            &[("location", &format!("/elsewhere?key={MARKER}"))],
            "",
        ),
        "3" => peer.write("not HTTP\r\n\r\n"),
        "4" => peer.reset(),
        "5" => peer.hang(),
        "6" => peer.stream(&chat::content("cut")),
        _ => peer.stream(&chat::call_turn(r#"{"command": "ls",}"#)),
    });
    let (_dead, dead_url) = dead_port();
    let mut proxy = Launch::default()
        .config(&format!(
            "[upstreams.a]\nurl = '{}?key={MARKER}'\nkey_env = 'KEY'",
            mock.url()
        ))
        .config(&format!(
            "[upstreams.b]\nurl = '{dead_url}?key={MARKER}'\n[models.dead]\nupstreams = ['b']"
        ))
        .args([
            "--log",
            "trace",
            "--capture",
            "--records",
            "stdout",
            "--first-byte-timeout",
            "300ms",
        ])
        .env("KEY", MARKER)
        .env("CORRIGO_ADMIN_TOKEN", MARKER)
        .start();
    let mut outputs = Vec::new();
    for (model, script) in (0..8).map(|script| ("m", script)).chain([("dead", 0)]) {
        let mut request = chat::request(true);
        (request["model"], request["user"]) = (json!(model), json!(script));
        let target = format!("{}?api_key={MARKER}", chat::PATH);
        let reply = post(
            proxy.address,
            &target,
            &[("authorization", &format!("Bearer {MARKER}"))],
            request.to_string(),
        );
        outputs.push(format!("{:?} {}", reply.headers, reply.text()));
    }
    eventually("all turns are counted", || {
        proxy.metric("corrigo_turns_total", "") == 9.0
    });
    outputs.push(get(proxy.admin, "/metrics", &[]).text());
    proxy.signal("TERM");
    proxy.wait();
    outputs.extend([
        proxy.log(),
        String::from_utf8_lossy(&std::fs::read(proxy.journal()).unwrap()).into_owned(),
    ]);
    assert_eq!(outputs.iter().find(|output| output.contains(MARKER)), None);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&proxy.journal().metadata().unwrap()) & 0o077,
        0
    );
}

#[test]
fn a_schemas_reference_is_never_fetched() {
    let (schemas, file) = (
        Mock::answering(200, r#"{"type":"integer"}"#),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, r#"{"type":"integer"}"#).unwrap();
    let turn = chat::call_turn(r#"{"command":"7"}"#);
    let mock = Mock::streaming([turn.clone()]);
    let proxy = Launch::before(&mock).start();
    for reference in [schemas.url(), format!("file://{}", file.path().display())] {
        let mut request = chat::request(true);
        request["tools"][0]["function"]["parameters"]["properties"]["command"] =
            json!({"$ref": reference});
        // Had the schema been read, "7" would have become a number.
        assert_eq!(proxy.send(&request).reply().finish().text(), turn);
    }
    assert_eq!(schemas.connections(), 0);
}
