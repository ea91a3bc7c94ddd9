//! Clients that leave, stall, or send too much.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::{Client, Launch, Mock, Peer, chat, eventually, every_api, get, post};

/// Opens a stream, sends `events` and goes silent.
fn pause_after(peer: &mut Peer, events: &str) -> std::io::Result<()> {
    peer.open(&[])?;
    peer.chunk(events)?;
    peer.hang()
}

/// Hangs up in each API once the provider has had `requests` and the client has read `seen`.
fn hang_up(
    stream: bool,
    requests: usize,
    seen: Option<&str>,
    script: fn(&mut Peer) -> std::io::Result<()>,
) {
    let mock = Mock::start(script);
    let proxy = Launch::before(&mock)
        .args(["--upstream-api", "chat"])
        .start();
    for (turns, (path, request)) in (1..).zip(every_api(stream)) {
        let mut client = Client::connect(proxy.address).send("POST", path, &[], request);
        eventually("the provider is asked", || {
            mock.requests().len() == turns * requests
        });
        if let Some(text) = seen {
            let mut reply = client.reply();
            reply.read_until(text);
            client = reply.client;
        }
        drop(client);
        eventually("the provider's connection closes", || {
            mock.open_connections() == 0
        });
        eventually("the turn is counted", || {
            proxy.metric("corrigo_turns_total", "cancelled") == turns as f64
        });
        assert_eq!(mock.requests().len(), turns * requests, "{path}");
    }
}

#[test]
fn hanging_up_before_the_headers_cancels_the_provider() {
    hang_up(true, 1, None, Peer::hang);
}

#[test]
fn hanging_up_in_the_text_cancels_the_provider() {
    hang_up(true, 1, Some("Hello"), |peer| {
        pause_after(peer, &chat::content("Hello, "))
    });
}

#[test]
fn hanging_up_while_a_call_is_held_cancels_the_provider() {
    hang_up(true, 1, Some("Hello"), |peer| {
        pause_after(peer, &(chat::content("Hello, ") + &chat::call("{")))
    });
}

#[test]
fn hanging_up_while_another_attempt_waits_cancels_the_provider() {
    hang_up(true, 2, None, |peer| match peer.number % 2 {
        0 => peer.open(&[]).and_then(|()| peer.close()),
        _ => peer.hang(),
    });
}

#[test]
fn hanging_up_on_an_unstreamed_turn_cancels_the_provider() {
    hang_up(false, 1, None, |peer| pause_after(peer, "{\"id\":"));
}

#[test]
fn hanging_up_on_a_provider_of_the_clients_own_api_cancels_it() {
    let mock = Mock::start(|peer| match peer.request.header("x-answer") {
        Some("never") => peer.hang(),
        _ if peer.request.target().ends_with("/messages") => pause_after(
            peer,
            "event: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"id\":\"m1\",\"content\":[]}}\n\n",
        ),
        _ => pause_after(
            peer,
            "event: response.created\ndata: {\"type\":\"response.created\",\"response\":{\"id\":\"r1\"}}\n\n",
        ),
    });
    let (proxy, mut turns) = (Launch::before(&mock).start(), 0);
    for (stream, answer) in [
        (true, "never"),
        (true, "begun"),
        (false, "never"),
        (false, "begun"),
    ] {
        for (path, request) in &every_api(stream)[1..] {
            let mut client =
                Client::connect(proxy.address).send("POST", path, &[("x-answer", answer)], request);
            turns += 1;
            eventually("the provider is asked", || mock.requests().len() == turns);
            if stream && answer == "begun" {
                client = client.reply().client;
            }
            drop(client);
            eventually("the provider's connection closes", || {
                mock.open_connections() == 0
            });
            eventually("the turn is counted", || {
                proxy.metric("corrigo_turns_total", "cancelled") == turns as f64
            });
            assert_eq!(
                mock.requests()[turns - 1..]
                    .iter()
                    .map(|sent| sent.target())
                    .collect::<Vec<_>>(),
                [*path]
            );
        }
    }
}

#[test]
fn a_repair_is_on_record_though_its_client_hangs_up() {
    let mock = Mock::start(|peer| pause_after(peer, &chat::content("<think>Hmm.</think>Hello, ")));
    let proxy = Launch::before(&mock).start();
    proxy.open().read_until("Hello");
    eventually("the turn is on record", || !proxy.records().is_empty());
    let record = &proxy.records()[0];
    assert_eq!(
        [&record["outcome"], &record["repairs"][0]["stage"]],
        ["cancelled", "think"]
    );
}

#[test]
fn large_headers_pass_and_past_their_limit_comes_431() {
    let mock = Mock::streaming([chat::text_turn("Hello.")]);
    let proxy = Launch::before(&mock).start();
    assert_eq!(
        get(
            proxy.address,
            "/v1/models",
            &[("cookie", &"c".repeat(60_000))]
        )
        .status(),
        200
    );
    assert_eq!(
        mock.requests()[0].header("cookie").map(str::len),
        Some(60_000)
    );
    let mut head = b"GET / HTTP/1.1\r\ncookie: ".to_vec();
    head.resize(64 << 10, b'c');
    let endless = Client::connect(proxy.address).write(head);
    assert_eq!(endless.reply().message.status(), 431);
}

#[test]
fn abandoned_streams_leave_nothing_behind() {
    let mock = Mock::start(|peer| pause_after(peer, &chat::content("Hello, ")));
    let proxy = Launch::before(&mock).start();
    assert_eq!(proxy.metric("corrigo_streams_active", ""), 0.0);
    let before = proxy.descriptors();
    for _ in 0..20 {
        let open: Vec<_> = (0..100).map(|_| proxy.open()).collect();
        assert!(proxy.metric("corrigo_streams_active", "") >= open.len() as f64);
    }
    eventually("every provider's connection closes", || {
        mock.open_connections() == 0
    });
    eventually("the gauge is back at 0", || {
        proxy.metric("corrigo_streams_active", "") == 0.0
    });
    // SQLite opens its log and that log's index with the first record.
    eventually("the descriptors are closed", || {
        proxy.descriptors() <= before.map(|count| count + 2)
    });
    assert_eq!(mock.requests().len(), 2000);
}

#[test]
fn a_client_that_stops_reading_stops_its_provider_and_nobody_else() {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&sent);
    let mock = Mock::start(move |peer| {
        if peer.number > 0 {
            return peer.stream(&chat::text_turn("Hello."));
        }
        peer.open(&[])?;
        let event = chat::content(&"words ".repeat(10_000));
        while counter.fetch_add(event.len(), Ordering::SeqCst) < 1 << 30 {
            peer.chunk(&event)?;
        }
        peer.close()
    });
    let proxy = Launch::before(&mock)
        .args(["--loops", "off", "--client-write-timeout", "2s"])
        .start();
    let _not_reading = proxy.open();
    eventually("the stream flows", || sent.load(Ordering::SeqCst) > 1 << 20);
    assert_eq!(chat::assemble(&proxy.turn(true)).content, "Hello.");
    eventually("the stalled client is dropped", || {
        proxy.metric("corrigo_turns_total", "cancelled") == 1.0
    });
    // What the provider could send is what the sockets' buffers hold.
    assert!(sent.load(Ordering::SeqCst) < 64 << 20);
}

#[test]
fn a_large_request_passes_and_one_past_the_limit_gets_413_at_once() {
    let mock = Mock::streaming([chat::text_turn("A cat.")]);
    let proxy = Launch::before(&mock)
        .args(["--max-request", "21MB"])
        .start();
    let mut request = chat::request(true);
    let url = format!("data:image/png;base64,{}", "A".repeat(20_000_000));
    request["messages"][0]["content"] = json!([{"type": "image_url", "image_url": {"url": "URL"}}]);
    let request = request.to_string().replace("URL", &url);
    assert_eq!(post(proxy.address, chat::PATH, &[], &request).status(), 200);
    assert!(mock.requests()[0].body == request.as_bytes());

    let announced = post(
        proxy.address,
        chat::PATH,
        &[("content-length", "30000000")],
        "",
    );
    assert!(announced.status() == 413 && announced.text().contains("max_request"));
    // These clients read the answer only when they have sent everything.
    let blank = " ".repeat(40_000_000);
    assert_eq!(post(proxy.address, chat::PATH, &[], &blank).status(), 413);
    let chunked = format!("{:x}\r\n{blank}\r\n0\r\n\r\n", blank.len());
    assert_eq!(
        post(
            proxy.address,
            chat::PATH,
            &[("transfer-encoding", "chunked")],
            chunked
        )
        .status(),
        413
    );
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_request_that_stops_halfway_is_dropped() {
    let mock = Mock::answering(200, "{}");
    let proxy = Launch::before(&mock)
        .args(["--header-timeout", "2s"])
        .start();
    let half_headers =
        Client::connect(proxy.address).write("POST /v1/chat/completions HTTP/1.1\r\nhost: loc");
    assert_eq!(
        post(proxy.address, chat::PATH, &[("content-length", "10")], "{").status(),
        408
    );
    assert_eq!(half_headers.read_until_closed(), "");
    assert_eq!(
        post(proxy.address, chat::PATH, &[], b"{\"model\":\"\xff\"}").status(),
        400
    );
    assert_eq!(mock.connections(), 0);
}

#[test]
fn past_the_cap_on_open_requests_comes_503() {
    let mock = Mock::start(|peer| pause_after(peer, &chat::role()));
    let proxy = Launch::before(&mock)
        .args(["--max-open-requests", "2"])
        .start();
    let open = [proxy.open(), proxy.open()];
    let refused = proxy.turn(true);
    assert_eq!(
        (refused.status(), refused.header("retry-after")),
        (503, Some("1"))
    );
    assert_eq!(mock.requests().len(), 2);
    drop(open);
    eventually("there is room again", || {
        proxy.open().message.status() == 200
    });
}

#[cfg(unix)]
#[test]
fn it_recovers_from_running_out_of_descriptors() {
    let mock = Mock::streaming([chat::text_turn("Hello.")]);
    let proxy = Launch::before(&mock).descriptors(64).start();
    let crowd: Vec<_> = (0..100).map(|_| Client::connect(proxy.address)).collect();
    eventually("accepting fails", || proxy.log().contains("cannot accept"));
    drop(crowd);
    eventually("a turn passes", || proxy.turn(true).status() == 200);
    assert_eq!(get(proxy.admin, "/ready", &[]).status(), 200);
}

#[cfg(target_os = "linux")]
#[test]
fn a_lack_of_descriptors_is_a_503_that_names_it() {
    let mock = Mock::start(|peer| pause_after(peer, &chat::content("Hello, ")));
    let proxy = Launch::before(&mock).descriptors(64).start();
    let mut crowd: Vec<_> = (0..100).map(|_| Client::connect(proxy.address)).collect();
    eventually("accepting fails", || proxy.log().contains("cannot accept"));
    // The proxy may have closed a file since. A turn that gets its descriptor stays open.
    let mut open_turns = Vec::new();
    let reply = loop {
        let request = chat::request(true).to_string();
        let client = crowd.remove(0).send("POST", chat::PATH, &[], request);
        match client.reply() {
            reply if reply.message.status() == 200 => open_turns.push(reply),
            reply => break reply.finish(),
        }
    };
    assert_eq!(
        (reply.status(), reply.header("retry-after")),
        (503, Some("1"))
    );
    assert!(
        reply.text().contains("file descriptor") && !reply.text().contains("upstream"),
        "{}",
        reply.text()
    );
}

#[test]
fn connections_beyond_one_threads_share_are_served() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mock = Mock::streaming([chat::text_turn("Hello.")]);
    let mut proxy = Launch::before(&mock).args(["--workers", "2"]).start();
    let crowd: Vec<_> = (0..600).map(|_| Client::connect(proxy.address)).collect();
    assert_eq!(proxy.turn(true).text(), chat::text_turn("Hello."));
    assert_eq!(mock.connections(), 1);
    drop(crowd);
    proxy.signal("TERM");
    assert!(proxy.wait().success());
}
