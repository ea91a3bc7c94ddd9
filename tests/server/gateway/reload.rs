//! SIGHUP, and a new process beside one that drains. `tests/e2e/gateway.py` reloads under load.
#![cfg(unix)]

use std::net::TcpStream;
use std::sync::{Mutex, mpsc};

use super::{named, upstream};
use crate::support::{Launch, Mock, chat, dead_port, eventually, get, post};

const BROKEN_CALL: &str = r#"{"command": "ls",}"#;

/// A provider whose first turn waits for a message before its broken call.
fn pausing() -> (Mock, mpsc::Sender<()>) {
    let (go_on, told) = mpsc::channel();
    let told = Mutex::new(told);
    let mock = Mock::start(move |peer| {
        peer.open(&[])?;
        peer.chunk(chat::role() + &chat::content("Start"))?;
        if peer.number == 0 {
            told.lock().unwrap().recv().unwrap();
        }
        peer.chunk(chat::call(BROKEN_CALL) + &chat::finish("tool_calls"))?;
        peer.end()
    });
    (mock, go_on)
}

#[test]
fn an_open_turn_keeps_its_configuration_and_a_bad_file_changes_nothing() {
    let (mock, go_on) = pausing();
    let proxy = Launch::default()
        .config(&upstream("a", &mock.url(), ""))
        .start();
    let mut open = proxy.open();
    open.read_until("Start");

    assert!(proxy.reload(&upstream(
        "a",
        &mock.url(),
        "json = 'observe'\nattempts = 1"
    )));
    assert!(!proxy.reload("[upstreams.a]\nurl = 'ftp://x'"));
    eventually("the mistake is in the log", || {
        proxy.log().contains("not reloaded: corrigo.toml:2")
    });
    assert_eq!(chat::assemble(&proxy.turn(true)).arguments, BROKEN_CALL);
    go_on.send(()).unwrap();
    assert_eq!(
        chat::assemble(&open.finish()).arguments,
        r#"{"command": "ls"}"#
    );

    let records = proxy.records();
    assert!(
        records.len() == 2
            && records[0]["config"].is_string()
            && records[0]["config"] != records[1]["config"]
    );
    assert_eq!(
        ["ok", "failed"].map(|outcome| proxy.metric("corrigo_reloads_total", outcome)),
        [1.0, 1.0]
    );
}

#[test]
fn a_key_is_rotated_on_the_same_connections() {
    let (mock, folder) = (named("a"), tempfile::tempdir().unwrap());
    let file = folder.path().join("key");
    std::fs::write(&file, "old\n").unwrap();
    let config = upstream(
        "a",
        &mock.url(),
        &format!("key_file = '{}'", file.display()),
    );
    let proxy = Launch::default().config(&config).start();
    let (_, client) = proxy.open().finish_and_keep();
    std::fs::write(&file, "new\n").unwrap();
    assert!(proxy.reload(&config));
    client
        .send("POST", chat::PATH, &[], chat::request(true).to_string())
        .reply()
        .finish();
    let keys: Vec<_> = mock
        .requests()
        .iter()
        .map(|sent| sent.header("authorization").unwrap().to_owned())
        .collect();
    assert_eq!(
        (keys, mock.connections()),
        (vec!["Bearer old".to_owned(), "Bearer new".to_owned()], 1)
    );
}

#[test]
fn a_rest_outlasts_a_reload_unless_the_url_is_new() {
    let ((_held, dead), a, b) = (dead_port(), named("a"), named("b"));
    let config = |url| {
        upstream("a", url, "") + &upstream("b", &b.url(), "") + "[models.m]\nupstreams = ['a', 'b']"
    };
    let proxy = Launch::default().config(&config(&dead)).start();
    proxy.turn(true);
    assert!(proxy.reload(&config(&dead)));
    assert_eq!(proxy.metric("corrigo_upstream_resting", ""), 1.0);
    assert!(proxy.reload(&config(&a.url())));
    assert_eq!(proxy.metric("corrigo_upstream_resting", ""), 0.0);
    assert_eq!(chat::assemble(&proxy.turn(true)).content, "a");
}

#[test]
fn a_reload_puts_no_key_on_the_listener_that_is_really_open() {
    let mock = named("a");
    // An empty variable counts as unset, so the file decides.
    let launch = Launch::default()
        .env("CORRIGO_LISTEN", "")
        .env("KEY", "made-up");
    let proxy = launch
        .config("listen = '0.0.0.0:0'")
        .config(&upstream("a", &mock.url(), ""))
        .start();
    let keyed = upstream("a", &mock.url(), "key_env = 'KEY'");
    assert!(!proxy.reload(&format!("listen = '127.0.0.1:0'\n{keyed}")));
    assert!(proxy.reload(&format!(
        "listen = '127.0.0.1:0'\nworkers = 3\nclient_token = 'word'\n{keyed}"
    )));
    for name in ["listen", "workers"] {
        eventually("it names the setting", || {
            proxy
                .log()
                .contains(&format!("`{name}` has changed, which takes a restart"))
        });
    }
    assert_eq!(proxy.turn(true).status(), 401);
    assert_eq!(
        post(
            proxy.address,
            chat::PATH,
            &[("x-api-key", "word")],
            chat::request(true).to_string()
        )
        .status(),
        200
    );
}

#[test]
fn a_new_process_serves_while_the_old_one_drains_and_then_takes_the_admin_port() {
    let (mock, go_on) = pausing();
    let mut old = Launch::before(&mock).start();
    let mut open = old.open();
    open.read_until("Start");
    old.signal("TERM");
    eventually("the old one drains", || {
        get(old.admin, "/ready", &[]).status() == 503
    });

    let addresses = [
        "--listen",
        &old.address.to_string(),
        "--admin",
        &old.admin.to_string(),
    ];
    let new = Launch::before(&mock).args(addresses).start();
    assert_eq!(new.turn(true).status(), 200);
    go_on.send(()).unwrap();
    assert_eq!(chat::assemble(&open.finish()).finish, "tool_calls");
    assert!(old.wait().success());
    eventually("the new one has the admin port", || {
        TcpStream::connect(new.admin).is_ok()
    });
    assert_eq!(get(new.admin, "/ready", &[]).status(), 200);
}

#[test]
fn a_reload_adds_and_removes_clients_and_changes_budgets_but_keeps_what_was_spent() {
    let usage = r#"data: {"choices":[],"usage":{"prompt_tokens":90,"completion_tokens":10}}"#;
    let stream = chat::text_turn("Hi").replace("data: [DONE]", &format!("{usage}\n\ndata: [DONE]"));
    let (mock, folder) = (Mock::streaming([stream]), tempfile::tempdir().unwrap());
    let client = |name: &str, budget: u32| {
        let file = folder.path().join(name);
        std::fs::write(&file, format!("\u{feff}key-of-{name}\r\n")).unwrap();
        format!(
            "[clients.{name}]\ntoken_file = '{}'\ntokens_per_day = {budget}\n",
            file.display()
        )
    };
    let proxy = Launch::before(&mock).config(&client("ana", 100)).start();
    let status = |name: &str| {
        let headers = [("x-api-key", &*format!("key-of-{name}"))];
        post(
            proxy.address,
            chat::PATH,
            &headers,
            chat::request(true).to_string(),
        )
        .status()
    };
    let used = || proxy.metric("corrigo_budget_used_ratio", "\"ana\"");
    assert_eq!(["ana", "ana", "bo"].map(status), [200, 400, 401]);

    assert!(proxy.reload(&(client("ana", 200) + &client("bo", 100))));
    assert_eq!(used(), 0.5);
    let metrics = get(proxy.admin, "/metrics", &[]).text();
    assert!(metrics.contains(r#"corrigo_client_tokens_total{client="bo",kind="input"} 0"#));
    assert_eq!(["ana", "ana", "bo"].map(status), [200, 400, 200]);

    assert!(!proxy.reload("[clients.cy]\ntoken_file = 'absent'"));
    assert!(proxy.reload(&client("bo", 200)));
    assert_eq!(["ana", "bo"].map(status), [401, 200]);
    assert_eq!(used(), 0.0);
}
