//! Providers that refuse, die, stall, or never stop.

use std::io;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde_json::json;

use crate::support::{Launch, Mock, Peer, chat, dead_port, eventually, every_api, get, post};

const LS: &str = r#"{"command":"ls"}"#;

#[test]
fn a_dead_or_mistaken_upstream_is_named_with_advice() {
    let (_dead, dead_url) = dead_port();
    let not_http = Mock::start(|peer| peer.write("SSH-2.0-Scripted\r\n"));
    let no_page = Mock::answering(404, "<h1>Not Found</h1>");
    for (url, status, advice) in [
        (dead_url, 502, "server is running"),
        (not_http.url(), 502, "Check the port"),
        (no_page.url(), 404, "its URL"),
    ] {
        let reply = Launch::default()
            .args(["--upstream", &url])
            .start()
            .turn(true);
        let message = reply.json()["error"]["message"].to_string();
        assert!(
            reply.status() == status && message.contains(&url) && message.contains(advice),
            "{message}"
        );
    }
}

#[test]
fn an_error_keeps_its_status_words_and_headers_and_is_not_tried_again() {
    let overflow =
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.";
    let body = json!({"error": {"message": overflow, "type": "invalid_request_error"}}).to_string();
    let headers = [
        ("retry-after", "7"),
        ("x-request-id", "theirs"),
        ("x-ratelimit-remaining-tokens", "0"),
    ];
    for status in [400, 429, 500] {
        let said = body.clone();
        let mock = Mock::start(move |peer| peer.whole(status, &headers, &said));
        let proxy = Launch::before(&mock)
            .args(["--upstream-api", "chat"])
            .start();
        for (path, request) in every_api(true) {
            let reply = post(proxy.address, path, &[], request);
            assert_eq!(reply.status(), status, "{path}");
            assert!(
                reply.json()["error"]["message"]
                    .as_str()
                    .unwrap()
                    .contains(overflow),
                "{path}"
            );
            headers
                .iter()
                .for_each(|(name, value)| assert_eq!(reply.header(name), Some(*value)));
        }
        assert_eq!(proxy.turn(false).text(), body);
        assert_eq!(mock.requests().len(), 4);
    }
}

#[test]
fn an_error_whose_body_breaks_off_or_stalls_keeps_its_status_and_what_came() {
    let mock = Mock::start(|peer| {
        peer.write("HTTP/1.1 429 Scripted\r\ncontent-length: 99\r\n\r\nSlow down")?;
        if peer.number == 0 {
            peer.close()
        } else {
            peer.hang()
        }
    });
    let proxy = Launch::before(&mock).start();
    for reply in [proxy.turn(true), proxy.turn(true)] {
        assert_eq!((reply.status(), &*reply.text()), (429, "Slow down"));
    }
}

#[test]
fn failover_and_retries_share_one_budget() {
    let ((_dead, dead_url), resetting) = (dead_port(), Mock::start(Peer::reset));
    let proxy = Launch::default()
        .config(&format!(
            "[upstreams.a]\nurl = '{dead_url}'\n[upstreams.b]\nurl = '{}'",
            resetting.url()
        ))
        .config("[models.m]\nupstreams = ['a', 'b']")
        .start();
    assert_eq!(
        (proxy.turn(true).status(), resetting.requests().len()),
        (502, 3)
    );
    post(
        proxy.address,
        chat::PATH,
        &[("x-corrigo-set", "attempts=2")],
        chat::request(true).to_string(),
    );
    post(
        proxy.address,
        chat::PATH,
        &[("x-corrigo-set", "attempts=9")],
        chat::request(true).to_string(),
    );
    assert_eq!(resetting.requests().len(), 3 + 2 + 3);
}

#[test]
fn a_stream_cut_at_any_byte_ends_in_an_error_and_no_call() {
    let unfinished = [chat::content("Hi. "), chat::call(LS)].concat();
    let cuts = unfinished.len() + 1;
    let mock = Mock::start(move |peer| {
        peer.open(&[])?;
        peer.chunk(&unfinished.as_bytes()[..peer.number % cuts])?;
        match peer.number / cuts {
            0 => peer.close(),
            1 => peer.reset(),
            _ => peer.end(),
        }
    });
    let proxy = Launch::before(&mock)
        .args(["--attempts", "1", "--journal", "off"])
        .start();
    for number in 0..3 * cuts {
        let reply = proxy.turn(true);
        let turn = chat::assemble(&reply);
        // A reset can overtake the headers.
        assert!(
            reply.status() == 502 || turn.error.starts_with("server error"),
            "{number}: {}",
            reply.text()
        );
        assert_eq!((&*turn.arguments, &*turn.finish), ("", ""), "{number}");
    }
}

#[test]
fn a_stream_that_dies_in_its_reasoning_is_continued_and_one_that_dies_in_its_text_is_not() {
    let start = [chat::reasoning("Hmm. "), chat::content("Well, ")];
    let mock = Mock::streaming([
        chat::role() + &start[0],
        chat::call_turn(LS),
        start.concat(),
    ]);
    let proxy = Launch::before(&mock).start();
    let healed = proxy.turn(true);
    assert_eq!(
        (
            &*chat::assemble(&healed).arguments,
            healed.text().matches("assistant").count()
        ),
        (LS, 1)
    );
    assert!(
        chat::assemble(&proxy.turn(true))
            .error
            .contains("ended before")
    );
    assert_eq!(mock.requests().len(), 3);
}

#[test]
fn a_pooled_connection_that_has_closed_costs_the_client_nothing() {
    let idle_close = Mock::start(|peer| {
        peer.stream(&chat::text_turn("Hello."))
            .and_then(|()| peer.close())
    });
    let late_close = Mock::start(|peer| match peer.number % 4 {
        1 => peer.close(),
        3 => peer.reset(),
        _ => peer.stream(&chat::text_turn("Hello.")),
    });
    for mock in [&idle_close, &late_close] {
        let proxy = Launch::before(mock).start();
        for _ in 0..5 {
            assert_eq!(proxy.turn(true).text(), chat::text_turn("Hello."));
            assert_eq!(get(proxy.address, "/health", &[]).status(), 200);
        }
    }
    assert!(late_close.requests().len() > 10);
}

#[test]
fn an_idle_connection_is_closed() {
    let mock = Mock::streaming([chat::text_turn("Hello.")]);
    let proxy = Launch::before(&mock).start();
    proxy.turn(true);
    eventually("the pool closes it", || mock.open_connections() == 0);
}

/// Opens a stream, and sends `first` and then `again` for as long as the proxy reads.
fn repeat(peer: &mut Peer, first: &str, again: &str, pause: Duration) -> io::Result<()> {
    peer.open(&[])?;
    peer.chunk(first)?;
    loop {
        peer.chunk(again)?;
        std::thread::sleep(pause);
    }
}

#[test]
fn silence_and_comments_end_in_an_error() {
    let mock = Mock::start(|peer| match peer.number {
        0 => peer.hang(),
        1 => repeat(peer, "", ": thinking\n\n", Duration::from_millis(20)),
        2 => repeat(
            peer,
            &chat::content("Well, "),
            ": thinking\n\n",
            Duration::from_millis(20),
        ),
        3 => repeat(
            peer,
            &chat::content("Well, "),
            &":\n\n".repeat(100),
            Duration::ZERO,
        ),
        _ => peer
            .open(&[])
            .and_then(|()| peer.chunk(chat::content("Well, ")))
            .and_then(|()| peer.hang()),
    });
    let proxy = Launch::before(&mock)
        .args([
            "--attempts=1",
            "--first-byte-timeout=2s",
            "--idle-timeout=200ms",
        ])
        .start();
    let unanswered = proxy.turn(true);
    assert!(unanswered.status() == 504 && unanswered.text().contains("first_byte_timeout"));
    for setting in [
        "first_byte_timeout",
        "idle_timeout",
        "idle_timeout",
        "idle_timeout",
    ] {
        assert!(chat::assemble(&proxy.turn(true)).error.contains(setting));
    }
    eventually("every request is dropped", || mock.open_connections() == 0);
}

#[test]
fn a_slow_live_stream_outlasts_every_timeout() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        for number in 0..45 {
            peer.chunk(chat::content(&format!("{number} ")))?;
            std::thread::sleep(Duration::from_millis(100));
        }
        peer.chunk(chat::finish("stop"))?;
        peer.end()
    });
    let proxy = Launch::before(&mock)
        .args([
            "--first-byte-timeout=4s",
            "--idle-timeout=4s",
            "--header-timeout=4s",
        ])
        .start();
    assert_eq!(chat::assemble(&proxy.turn(true)).finish, "stop");
}

#[test]
fn keep_alives_flow_while_a_call_is_held_and_while_another_attempt_waits() {
    let (heard, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    let mock = Mock::start(move |peer| {
        if peer.number == 0 {
            peer.open(&[])?;
            peer.chunk(chat::role() + &chat::call("{"))?;
        }
        wait.lock().unwrap().recv().unwrap();
        if peer.number == 0 {
            peer.close()
        } else {
            peer.stream(&chat::call_turn(LS))
        }
    });
    let proxy = Launch::before(&mock).args(["--keep-alive", "50ms"]).start();
    let mut reply = proxy.open();
    for requests in [1, 2] {
        eventually("the provider is asked", || {
            mock.requests().len() == requests
        });
        for _ in 0..3 {
            reply.message.body.clear();
            reply.read_until(r#""delta":{}"#);
        }
        heard.send(()).unwrap();
    }
    assert_eq!(chat::assemble(&reply.finish()).arguments, LS);
}

#[test]
fn a_stream_opens_though_the_provider_has_sent_no_headers() {
    for fails in [false, true] {
        let (heard, wait) = mpsc::channel();
        let wait = Mutex::new(wait);
        let mock = Mock::start(move |peer| {
            wait.lock().unwrap().recv().unwrap();
            if fails {
                return peer.write(
                    "HTTP/1.1 400 Scripted\r\ncontent-length: 18\r\n\r\n{\"error\":\"No way\"}",
                );
            }
            peer.stream(&chat::call_turn(LS))
        });
        let proxy = Launch::before(&mock).args(["--keep-alive", "10ms"]).start();
        let mut reply = proxy.open();
        reply.read_until(r#""delta":{}"#);
        heard.send(()).unwrap();
        if fails {
            reply.read_until("No way");
        } else {
            assert_eq!(chat::assemble(&reply.finish()).arguments, LS);
        }
    }
}

#[test]
fn an_answer_without_end_meets_a_limit() {
    let mock = Mock::start(|peer| match peer.number {
        0 => repeat(peer, "data: ", &"a".repeat(4096), Duration::ZERO),
        1 => repeat(
            peer,
            &chat::call("{\"command\":\""),
            &chat::arguments(&"a".repeat(4096)),
            Duration::ZERO,
        ),
        _ => {
            peer.write("HTTP/1.1 500 Scripted\r\n\r\n")?;
            loop {
                peer.write([b'a'; 4096])?;
            }
        }
    });
    let proxy = Launch::before(&mock)
        .args(["--loops=off", "--max-event=1MB", "--max-held=1MB"])
        .start();
    assert!(
        chat::assemble(&proxy.turn(true))
            .error
            .contains("max_event")
    );
    assert!(chat::assemble(&proxy.turn(true)).error.contains("max_held"));
    let error = proxy.turn(true);
    assert_eq!((error.status(), error.body.len()), (500, 1 << 20));
    eventually("every request is dropped", || mock.open_connections() == 0);
}

#[test]
fn the_text_that_is_kept_for_a_responses_client_meets_a_limit() {
    let mock = Mock::start(|peer| {
        repeat(
            peer,
            "",
            &chat::content(&"word ".repeat(800)),
            Duration::ZERO,
        )
    });
    let proxy = Launch::before(&mock)
        .args(["--loops=off", "--max-held=64KB", "--upstream-api=chat"])
        .start();
    let [_, (path, request), _] = every_api(true);
    assert!(
        post(proxy.address, path, &[], request)
            .text()
            .contains("max_held")
    );
}

#[test]
fn a_record_lists_only_the_first_of_endless_edits() {
    let mock = Mock::streaming([chat::text_turn(
        &("<think>Hmm.</think>".repeat(3000) + "Done."),
    )]);
    let proxy = Launch::before(&mock).args(["--loops=off"]).start();
    assert_eq!(chat::assemble(&proxy.turn(true)).content, "Done.");
    eventually("the turn is on record", || !proxy.records().is_empty());
    let repair = &proxy.records()[0]["repairs"][0];
    assert_eq!(
        (
            repair["edits"].as_array().unwrap().len(),
            &repair["more_edits"]
        ),
        (4096, &json!(6000 - 4096))
    );
}

#[test]
fn a_retry_that_is_told_to_wait_is_not_followed_by_another() {
    let mock = Mock::start(|peer| match peer.number {
        0 => peer.stream(&chat::reasoning("Hmm. ")),
        _ => peer.whole(
            429,
            &[("retry-after", "30")],
            r#"{"error": {"message": "Slow down."}}"#,
        ),
    });
    let proxy = Launch::before(&mock).start();
    assert!(
        chat::assemble(&proxy.turn(true))
            .error
            .contains("Slow down.")
    );
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn arguments_in_tiny_pieces_or_deeply_nested_end_the_turn_in_good_order() {
    let text: String = (0..10_000_u32).map(|n| n.to_string()).collect();
    let pieces = text
        .chars()
        .map(|digit| chat::arguments("#").replace('#', &digit.to_string()));
    let tiny = [
        chat::call("{\"command\":\""),
        pieces.collect(),
        chat::arguments("\"}"),
        chat::finish("tool_calls"),
    ]
    .concat();
    let mock = Mock::streaming([tiny.clone(), chat::call_turn(&"[".repeat(200_000))]);
    let proxy = Launch::before(&mock)
        .args(["--loops=off", "--attempts=1"])
        .start();
    assert!(proxy.turn(true).text() == tiny);
    assert!(proxy.turn(true).text() == chat::call_turn(&"[".repeat(200_000)));
}

#[test]
fn a_stream_keeps_flowing_beside_schemas_that_would_explode() {
    let doubling = (0..40).map(|n| {
        (
            format!("d{n}"),
            json!({"anyOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 2]}),
        )
    });
    let doubling: serde_json::Map<_, _> = doubling
        .chain([("d40".into(), json!({"type": "integer"}))])
        .collect();
    let schemas = [
        json!({"$defs": doubling, "properties": {"command": {"$ref": "#/$defs/d0"}}}),
        json!({"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}, "properties": {"command": {"$ref": "#/$defs/a"}}}),
        json!({"properties": {"command": {"type": "string", "pattern": "^(a+)+$"}}}),
    ];
    let (go_on, wait) = mpsc::channel::<String>();
    let wait = Mutex::new(wait);
    let mock = Mock::start(move |peer| {
        if peer.number > 0 {
            return peer.stream(&chat::call_turn(
                &json!({"command": "a".repeat(60) + "!"}).to_string(),
            ));
        }
        peer.open(&[])?;
        wait.lock()
            .unwrap()
            .iter()
            .try_for_each(|word| peer.chunk(chat::content(&word)))
    });
    let proxy = Launch::before(&mock).args(["--workers=1"]).start();
    let mut parallel = proxy.open();
    for (number, schema) in schemas.into_iter().enumerate() {
        let mut request = chat::request(true);
        request["tools"][0]["function"]["parameters"] = schema;
        let reply = proxy.send(&request).reply();
        go_on.send(format!("word{number} ")).unwrap();
        parallel.read_until(&format!("word{number}"));
        assert_eq!(chat::assemble(&reply.finish()).finish, "tool_calls");
    }
}
