//! `max_memory`: what open turns may hold together, and memory that goes back to the system.

use std::io::Write;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::support::{Client, Launch, Mock, Proxy, chat, eventually, post};

const MIB: usize = 1 << 20;

fn request_of(bytes: usize) -> Value {
    json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": "x".repeat(bytes)}]})
}

/// Starts each answer, and never ends it.
fn endless() -> Mock {
    Mock::start(|peer| {
        peer.open(&[])?;
        peer.hang()
    })
}

/// The status for a body of `bytes`, of which none is sent.
fn status_for_stated(proxy: &Proxy, bytes: usize) -> u16 {
    let length = [("content-length", &*bytes.to_string())];
    Client::connect(proxy.address)
        .send("POST", chat::PATH, &length, "")
        .reply()
        .finish()
        .status()
}

#[test]
fn past_the_bound_a_turn_gets_503_until_another_ends() {
    let mock = endless();
    let proxy = Launch::before(&mock).args(["--max-memory", "5MiB"]).start();
    let ask = |bytes| proxy.send(&request_of(bytes)).reply();
    let (first, _second) = (ask(2 * MIB), ask(2 * MIB));
    let refused = ask(2 * MIB).finish();
    assert_eq!(
        (refused.status(), refused.header("retry-after")),
        (503, Some("1"))
    );
    assert!(refused.text().contains("max_memory"));
    assert_eq!(status_for_stated(&proxy, 2 * MIB), 503);
    assert_eq!(ask(100).message.status(), 200);

    drop(first);
    eventually("there is room again", || {
        ask(2 * MIB).message.status() == 200
    });
}

#[test]
fn a_body_that_could_never_fit_gets_413_in_any_form() {
    let mock = endless();
    let proxy = Launch::before(&mock).args(["--max-memory", "1MiB"]).start();
    let body = request_of(2 * MIB).to_string();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(body.as_bytes()).unwrap();
    let chunked = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
    let replies = [
        post(proxy.address, chat::PATH, &[], &body),
        post(
            proxy.address,
            chat::PATH,
            &[("transfer-encoding", "chunked")],
            chunked,
        ),
        post(
            proxy.address,
            chat::PATH,
            &[("content-encoding", "gzip")],
            gzip.finish().unwrap(),
        ),
    ];
    for reply in replies {
        assert!(
            reply.status() == 413 && reply.text().contains("max_memory"),
            "{}",
            reply.text()
        );
    }
    assert_eq!(
        proxy
            .send(&request_of(MIB * 9 / 10))
            .reply()
            .message
            .status(),
        200
    );
}

#[test]
fn a_held_answer_counts_towards_the_bound() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        if peer.number == 0 {
            peer.chunk(chat::call(&format!(r#"{{"command": "{}"#, "x".repeat(MIB))))?;
        }
        peer.hang()
    });
    let proxy = Launch::before(&mock)
        .args(["--max-memory", "1MiB", "--loops", "off"])
        .start();
    let holding = proxy.open();
    eventually("the call fills the bound", || {
        proxy.open().message.status() == 503
    });
    drop(holding);
    eventually("there is room again", || {
        proxy.open().message.status() == 200
    });
}

#[test]
fn answers_that_together_pass_the_bound_all_arrive() {
    let arguments = format!(r#"{{"command": "{}"}}"#, "x".repeat(MIB));
    let (answer, all_asked, served) = (
        chat::whole_call(&arguments),
        Barrier::new(4),
        AtomicUsize::new(0),
    );
    let expected = answer.clone();
    let mock = Mock::start(move |peer| {
        all_asked.wait();
        peer.whole(200, &[], &answer)
    });
    let proxy = Launch::before(&mock).args(["--max-memory", "1MiB"]).start();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                served.fetch_add(
                    usize::from(proxy.turn(false).text() == expected),
                    Ordering::SeqCst,
                )
            });
        }
    });
    assert_eq!(served.load(Ordering::SeqCst), 4);
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_is_a_quarter_of_the_data_limit() {
    let mock = endless();
    let proxy = Launch::before(&mock).data_size(256 * MIB).start();
    assert_eq!(status_for_stated(&proxy, 64 * MIB), 413);
    let open: Vec<_> = (0..3)
        .map(|_| proxy.send(&request_of(8 * MIB)).reply())
        .collect();
    assert!(open.iter().all(|reply| reply.message.status() == 200));
    assert_eq!(status_for_stated(&proxy, 48 * MIB), 503);
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_process_gives_back_what_a_burst_took() {
    let mock = endless();
    let proxy = Launch::before(&mock).start();
    let resident = || -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.pid())).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("VmRSS"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            << 10
    };
    let (before, body) = (resident(), request_of(8 * MIB).to_string());
    let open = |_| {
        Client::connect(proxy.address)
            .send("POST", chat::PATH, &[], &body)
            .reply()
    };
    let burst: Vec<_> = (0..10).map(open).collect();
    assert!(resident() > before + 70 * MIB);
    drop(burst);
    eventually("the memory is given back", || {
        resident() < before + 30 * MIB
    });
}
