//! Starting and stopping.
#![cfg(unix)]

use std::net::TcpStream;
use std::sync::{Mutex, mpsc};

use crate::support::{Client, Launch, Mock, Proxy, chat, eventually, get};

fn terminate(proxy: &Proxy) {
    proxy.signal("TERM");
    eventually("readiness fails", || {
        get(proxy.admin, "/ready", &[]).status() == 503
    });
}

fn silent_in_a_call() -> Mock {
    Mock::start(|peer| {
        peer.open(&[])?;
        peer.chunk(chat::content("Well, ") + &chat::call(r#"{"command":"ls"}"#))?;
        peer.hang()
    })
}

#[test]
fn open_and_accepted_requests_finish_and_are_recorded() {
    let (go_on, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    let mock = Mock::start(move |peer| {
        if peer.number != 1 {
            return peer.stream(&chat::text_turn("Hello."));
        }
        peer.open(&[])?;
        wait.lock().unwrap().recv().unwrap();
        peer.chunk(chat::call_turn(r#"{"command":"ls",}"#))?;
        peer.end()
    });
    let mut proxy = Launch::before(&mock).start();
    let (_, idle) = proxy.open().finish_and_keep();
    let (streaming, accepted) = (proxy.open(), Client::connect(proxy.address));
    terminate(&proxy);

    let late = accepted
        .send("POST", chat::PATH, &[], chat::request(true).to_string())
        .reply()
        .finish();
    assert_eq!(
        (late.text(), late.header("connection")),
        (chat::text_turn("Hello."), Some("close"))
    );
    assert_eq!(idle.read_until_closed(), "");
    assert!(TcpStream::connect(proxy.address).is_err());
    assert_eq!(get(proxy.admin, "/live", &[]).status(), 200);

    go_on.send(()).unwrap();
    assert_eq!(
        chat::assemble(&streaming.finish()).arguments,
        r#"{"command":"ls"}"#
    );
    assert_eq!(proxy.wait().code(), Some(0));
    assert_eq!(proxy.records()[0]["outcome"], "repaired");
}

#[test]
fn at_the_deadline_streams_end_in_an_error_event() {
    let mock = silent_in_a_call();
    let mut proxy = Launch::before(&mock)
        .args(["--drain-timeout", "300ms"])
        .start();
    let (mut streamed, unstreamed) = (proxy.open(), proxy.send(&chat::request(false)));
    streamed.read_until("Well");
    eventually("both are under way", || mock.requests().len() == 2);
    proxy.signal("TERM");
    let turn = chat::assemble(&streamed.finish());
    assert!(turn.error.contains("shut down") && turn.arguments.is_empty());
    assert_eq!(unstreamed.reply().finish().status(), 503);
    assert_eq!(proxy.wait().code(), Some(0));
    let ends: Vec<_> = proxy
        .records()
        .iter()
        .map(|record| record["attempts"][0]["end"].clone())
        .collect();
    assert_eq!(ends, ["shutdown"; 2]);
}

#[test]
fn a_second_signal_exits_at_once() {
    let mock = silent_in_a_call();
    let mut proxy = Launch::before(&mock).start();
    let _open = proxy.open();
    terminate(&proxy);
    proxy.signal("INT");
    assert_eq!(proxy.wait().code(), Some(130));
}

#[test]
fn a_port_in_use_is_named() {
    let mock = Mock::answering(200, "{}");
    let taken = mock.address.to_string();
    let (exit, said) = Launch::before(&mock)
        .args(["--admin", &taken])
        .try_start()
        .err()
        .unwrap();
    assert!(
        exit.code() == Some(2) && said.contains(&taken) && said.contains("--admin"),
        "{said}"
    );
}
