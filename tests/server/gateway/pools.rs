//! Which upstream a request goes to, and which ones rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{named, upstream};
use crate::support::{Client, Launch, Mock, Proxy, chat, dead_port, eventually, get, post};

/// A proxy whose every model goes to `order`. Each upstream is a name, a URL and more lines.
fn gateway(upstreams: &[(&str, &str, &str)], order: &str) -> Proxy {
    let sections: String = upstreams
        .iter()
        .map(|(name, url, more)| upstream(name, url, more))
        .collect();
    Launch::default()
        .config(&sections)
        .config(&format!("[models.'*']\nupstreams = {order}"))
        .start()
}

/// Who answers a turn of `session`.
fn speaker(proxy: &Proxy, session: usize) -> String {
    let headers = [("x-session-id", &*session.to_string())];
    chat::assemble(&post(
        proxy.address,
        chat::PATH,
        &headers,
        chat::request(true).to_string(),
    ))
    .content
}

fn turn_with(proxy: &Proxy, headers: &[(&str, &str)], changes: Value) -> String {
    let mut request = chat::request(true);
    request
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    chat::assemble(&post(
        proxy.address,
        chat::PATH,
        headers,
        request.to_string(),
    ))
    .content
}

fn signed_history() -> Value {
    let details = json!([{"type": "reasoning.encrypted", "data": "opaque"}]);
    json!({"messages": [{"role": "assistant", "content": "Yes.", "reasoning_details": details}, {"role": "user", "content": "Go"}]})
}

#[test]
fn replicas_agree_weights_count_and_a_loss_moves_only_its_own_sessions() {
    let ([a, b, c], (_held, dead)) = (["a", "b", "c"].map(named), dead_port());
    let speakers = |url_of_c: &str, order| {
        let proxy = gateway(
            &[
                ("a", &a.url(), "weight = 2"),
                ("b", &b.url(), ""),
                ("c", url_of_c, ""),
            ],
            order,
        );
        (0..200)
            .map(|session| speaker(&proxy, session))
            .collect::<Vec<_>>()
    };
    let whole = speakers(&c.url(), "[['a', 'b', 'c']]");
    assert_eq!(whole, speakers(&c.url(), "[['c', 'b', 'a']]"));
    let [at_a, at_b, at_c] =
        ["a", "b", "c"].map(|name| whole.iter().filter(|speaker| *speaker == name).count());
    assert!(
        (85..=115).contains(&at_a) && at_b.min(at_c) >= 35,
        "{at_a} {at_b} {at_c}"
    );
    for (before, after) in whole.iter().zip(speakers(&dead, "[['a', 'b', 'c']]")) {
        assert!(if before == "c" {
            ["a", "b"].contains(&&*after)
        } else {
            *before == after
        });
    }
}

#[test]
fn a_session_with_no_name_is_known_by_its_first_user_message() {
    let [a, b] = ["a", "b"].map(named);
    let proxy = gateway(&[("a", &a.url(), ""), ("b", &b.url(), "")], "[['a', 'b']]");
    let speakers = |time: &str| {
        let messages = |task| json!([{"role": "system", "content": time}, {"role": "user", "content": format!("Task {task}")}]);
        (0..16)
            .map(|task| turn_with(&proxy, &[], json!({"messages": messages(task)})))
            .collect::<String>()
    };
    let first = speakers("09:00");
    assert!(
        first == speakers("09:01") && first.contains('a') && first.contains('b'),
        "{first}"
    );
}

#[test]
fn a_full_upstream_is_passed_over_unless_all_are_or_the_history_is_signed() {
    let holding = |name: &'static str| {
        Mock::start(
            move |peer| match peer.request.json()["model"] == "endless" {
                true => peer.open(&[]).and_then(|()| peer.hang()),
                false => peer.stream(
                    &(chat::role()
                        + &chat::content(name)
                        + &chat::call("{\"command\": \"ls\",}")
                        + &chat::finish("tool_calls")),
                ),
            },
        )
    };
    let (a, b) = (holding("a"), holding("b"));
    let proxy = gateway(
        &[
            ("a", &a.url(), "max_open = 1"),
            ("b", &b.url(), "max_open = 1"),
        ],
        "['a', 'b']",
    );
    let hold = || {
        proxy
            .send(&json!({"model": "endless", "stream": true}))
            .reply()
    };
    let at_a = hold();
    assert_eq!(speaker(&proxy, 0), "b");
    assert_eq!(proxy.records()[0]["attempts"][0]["chosen"], "full");
    assert_eq!(turn_with(&proxy, &[], signed_history()), "a");
    let at_b = hold();
    assert_eq!((b.requests().len(), speaker(&proxy, 0).as_str()), (2, "a"));
    drop((at_a, at_b));
    eventually("the hang-ups are seen", || {
        proxy.metric("corrigo_streams_active", "") == 0.0
    });
    assert_eq!(
        (
            speaker(&proxy, 0).as_str(),
            proxy.metric("corrigo_upstream_rests_total", "")
        ),
        ("a", 0.0)
    );
}

#[test]
fn a_re_ask_stays_on_its_member_though_that_is_full() {
    let forgetful = || {
        Mock::streaming([
            chat::call_turn("{}"),
            chat::call_turn(r#"{"command": "ls"}"#),
        ])
    };
    let (a, b) = (forgetful(), forgetful());
    let proxy = gateway(
        &[
            ("a", &a.url(), "max_open = 1"),
            ("b", &b.url(), "max_open = 1"),
        ],
        "[['a', 'b']]",
    );
    assert_eq!(
        chat::assemble(&proxy.turn(true)).arguments,
        r#"{"command": "ls"}"#
    );
    assert_eq!(a.requests().len().abs_diff(b.requests().len()), 2);
    assert_eq!(proxy.records()[0]["attempts"][0]["chosen"], "rank");
}

#[test]
fn a_dead_upstream_is_tried_once_and_all_are_tried_when_all_rest() {
    let ((_held, dead), b) = (dead_port(), named("b"));
    let proxy = gateway(&[("a", &dead, ""), ("b", &b.url(), "")], "['a', 'b']");
    assert_eq!([speaker(&proxy, 0), speaker(&proxy, 1)], ["b", "b"]);
    assert_eq!(proxy.metric("corrigo_retries_total", "unreachable"), 1.0);
    assert_eq!(proxy.metric("corrigo_upstream_resting", "\"a\""), 1.0);
    assert_eq!(
        turn_with(&proxy, &[], signed_history()),
        "",
        "a signed history goes to the first, and only there"
    );

    let is_up = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_up);
    let c = Mock::start(move |peer| match flag.load(Ordering::SeqCst) {
        true => peer.stream(&chat::text_turn("c")),
        false => peer.whole(502, &[], "{}"),
    });
    let proxy = gateway(&[("a", &dead, ""), ("c", &c.url(), "")], "['a', 'c']");
    (0..3).for_each(|session| assert_eq!(speaker(&proxy, session), ""));
    assert_eq!(proxy.metric("corrigo_upstream_resting", ""), 2.0);
    is_up.store(true, Ordering::SeqCst);
    assert_eq!(
        (
            speaker(&proxy, 0).as_str(),
            proxy.metric("corrigo_upstream_resting", "\"c\"")
        ),
        ("c", 0.0)
    );
}

#[test]
fn only_an_error_that_is_the_servers_own_rests_it() {
    let b = named("b");
    let (poisoned, wait) = (
        "Failed to parse tool call arguments as JSON",
        &[("retry-after", "60")][..],
    );
    let key = &[("authorization", "Bearer own")][..];
    for (status, headers, message, clients_headers, asked) in [
        (500, &[][..], "out of memory", &[][..], 3),
        (500, &[], poisoned, &[], 6),
        (500, &[], "image input is not supported", &[], 6),
        (404, &[], "no such model", &[], 6),
        (429, &[], "slow down", &[], 6),
        (429, wait, "slow down", &[], 1),
        (429, wait, "slow down", key, 6),
        (503, wait, "loading", key, 1),
        (
            503,
            &[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")],
            "loading",
            &[],
            1,
        ),
    ] {
        let a = Mock::start(move |peer| {
            peer.whole(
                status,
                headers,
                json!({"error": {"message": message}}).to_string(),
            )
        });
        let proxy = gateway(&[("a", &a.url(), ""), ("b", &b.url(), "")], "['a', 'b']");
        (0..6).for_each(|_| drop(turn_with(&proxy, clients_headers, json!({}))));
        assert_eq!(a.requests().len(), asked, "{status} {message}");
        if asked == 1 {
            turn_with(&proxy, &[], json!({"model": "other"}));
            assert_eq!(a.requests().len(), 2, "Retry-After is for one model");
        }
    }
}

#[test]
fn a_call_that_the_server_could_not_read_rests_nobody() {
    let message = "The model produced output that does not match the expected peg-native format";
    let a = Mock::answering(500, json!({"error": {"message": message}}).to_string());
    let b = named("b");
    let proxy = gateway(&[("a", &a.url(), ""), ("b", &b.url(), "")], "['a', 'b']");
    (0..4).for_each(|_| drop(proxy.turn(true)));
    assert!(a.requests().len() >= 4);
    assert_eq!(proxy.metric("corrigo_upstream_rests_total", "\"a\""), 0.0);
}

#[test]
fn when_a_rest_ends_one_request_tries_and_the_others_go_elsewhere() {
    let a = Mock::start(|peer| match peer.number {
        0 => peer.whole(503, &[("retry-after", "0")], "{}"),
        1 => peer.hang(),
        _ => peer.stream(&chat::text_turn("a")),
    });
    let b = named("b");
    let proxy = gateway(&[("a", &a.url(), ""), ("b", &b.url(), "")], "['a', 'b']");
    assert_eq!(speaker(&proxy, 0), "b");
    let trial = proxy.send(&chat::request(true));
    eventually("the trial arrives", || a.requests().len() == 2);
    assert_eq!([speaker(&proxy, 1), speaker(&proxy, 2)], ["b", "b"]);
    drop(trial);
    eventually("another request tries", || speaker(&proxy, 3) == "a");
}

#[test]
fn the_clients_key_goes_to_each_member_of_the_first_entry_and_no_further() {
    let busy = || Mock::answering(503, "{}");
    let (a, b, cloud) = (busy(), busy(), named("cloud"));
    let proxy = gateway(
        &[
            ("a", &a.url(), ""),
            ("b", &b.url(), ""),
            ("c", &cloud.url(), ""),
        ],
        "[['a', 'b'], 'c']",
    );
    // From the fourth turn on, the pool rests and the last entry is asked first.
    (0..5).for_each(|_| {
        assert_eq!(
            turn_with(&proxy, &[("authorization", "Bearer own")], json!({})),
            "cloud"
        )
    });
    let with_key = |mock: &Mock| {
        mock.requests()
            .iter()
            .filter(|sent| sent.header("authorization").is_some())
            .count()
    };
    assert_eq!([&a, &b, &cloud].map(with_key), [3, 3, 0]);
}

#[test]
fn a_stored_response_is_continued_and_fetched_where_it_was_made() {
    let [a, b] = [(); 2].map(|()| Mock::answering(404, "{}"));
    let proxy = gateway(&[("a", &a.url(), ""), ("b", &b.url(), "")], "[['a', 'b']]");
    for task in 0..6 {
        post(
            proxy.address,
            "/v1/responses",
            &[],
            json!({"model": "m", "input": format!("Task {task}")}).to_string(),
        );
        let next = json!({"model": "m", "input": format!("More {task}"), "previous_response_id": "resp_1", "store": false});
        post(proxy.address, "/v1/responses", &[], next.to_string());
        get(proxy.address, "/v1/responses/resp_1", &[]);
    }
    assert_eq!(a.requests().len().abs_diff(b.requests().len()), 18);
}

#[test]
fn other_paths_fail_over_under_each_upstreams_name_but_stored_things_do_not() {
    let (a, b) = (
        Mock::answering(503, "{}"),
        Mock::answering(200, r#"{"data": [{"id": "of-b"}]}"#),
    );
    let sections = upstream("a", &a.url(), "") + &upstream("b", &b.url(), "");
    let proxy = Launch::default()
        .config(&sections)
        .config("[models.m]\nupstreams = ['a', 'b']\nmodel.b = 'real'")
        .start();
    let send = |method, path| {
        let body = if method == "POST" {
            r#"{"model":"m"}"#
        } else {
            ""
        };
        Client::connect(proxy.address)
            .send(method, path, &[("x-api-key", "own")], body)
            .reply()
            .finish()
    };
    assert!(send("GET", "/v1/models").text().contains("of-b"));
    for (method, path) in [
        ("GET", "/v1/models/m"),
        ("POST", "/v1/embeddings"),
        ("POST", "/v1/messages/count_tokens"),
    ] {
        assert_eq!(send(method, path).status(), 200, "{path}");
    }
    for (method, path) in [
        ("POST", "/v1/files"),
        ("GET", "/v1/responses/resp_1"),
        ("DELETE", "/api/delete"),
    ] {
        assert_eq!(send(method, path).status(), 503, "{path}");
    }
    let at_b = b.requests();
    assert_eq!(
        (at_b.len(), at_b[1].target(), at_b[2].text().as_str()),
        (4, "/v1/models/real", r#"{"model":"real"}"#)
    );
    assert!(at_b.iter().all(|sent| sent.header("x-api-key").is_none()));
    assert!(!format!("{:?}", a.requests()).contains("real"));
}

#[test]
fn responses_over_a_bridge_are_not_stored_and_so_spread() {
    let [a, b] = ["a", "b"].map(named);
    let proxy = gateway(
        &[
            ("a", &a.url(), "api = 'chat'"),
            ("b", &b.url(), "api = 'chat'"),
        ],
        "[['a', 'b']]",
    );
    for task in 0..20 {
        let request = json!({"model": "m", "stream": true, "input": format!("Task {task}")});
        assert_eq!(
            post(proxy.address, "/v1/responses", &[], request.to_string()).status(),
            200
        );
    }
    assert!(a.requests().len().min(b.requests().len()) >= 5);
}

#[test]
fn a_stream_from_before_a_rest_does_not_end_it() {
    let may_end = Arc::new(AtomicBool::new(false));
    let told = Arc::clone(&may_end);
    let stopping = Mock::start(move |peer| {
        if peer.number > 0 {
            return peer.whole(502, &[], "{}");
        }
        peer.open(&[])?;
        peer.chunk(chat::role() + &chat::content("Start"))?;
        eventually("the test lets it go", || told.load(Ordering::SeqCst));
        peer.chunk(chat::finish("stop"))?;
        peer.end()
    });
    let b = named("b");
    let proxy = gateway(
        &[("a", &stopping.url(), ""), ("b", &b.url(), "")],
        "['a', 'b']",
    );
    let mut open = proxy.open();
    open.read_until("Start");
    (0..3).for_each(|session| assert_eq!(speaker(&proxy, session), "b"));
    may_end.store(true, Ordering::SeqCst);
    assert_eq!(chat::assemble(&open.finish()).finish, "stop");
    assert_eq!(proxy.metric("corrigo_upstream_resting", ""), 1.0);
}

/// A provider that refuses the member `seed`.
fn refusing_seed() -> Mock {
    Mock::start(|peer| {
        if peer.request.json()["seed"].is_null() {
            return peer.stream(&chat::text_turn("strict"));
        }
        peer.whole(
            400,
            &[],
            r#"{"error": {"message": "Unsupported parameter: 'seed'"}}"#,
        )
    })
}

#[test]
fn a_mend_is_remembered_for_its_own_member_alone() {
    let (strict, easy) = (refusing_seed(), named("easy"));
    let proxy = gateway(
        &[("a", &strict.url(), ""), ("b", &easy.url(), "")],
        "[['a', 'b']]",
    );
    let speakers: Vec<_> = (0..20)
        .map(|session| {
            turn_with(
                &proxy,
                &[("session-id", &session.to_string())],
                json!({"seed": 7}),
            )
        })
        .collect();
    let at_strict = speakers.iter().filter(|name| *name == "strict").count();
    assert!((2..19).contains(&at_strict), "{speakers:?}");
    assert_eq!(strict.requests().len(), at_strict + 1);
    assert!(easy.requests().iter().all(|sent| sent.json()["seed"] == 7));
}

#[test]
fn the_mends_of_an_upstream_that_cannot_carry_a_turn_do_not_reach_the_next() {
    let (strict, native) = (refusing_seed(), Mock::answering(404, "{}"));
    let proxy = gateway(
        &[
            ("a", &strict.url(), "api = 'chat'"),
            ("b", &native.url(), ""),
        ],
        "['a', 'b']",
    );
    assert_eq!(turn_with(&proxy, &[], json!({"seed": 7})), "strict");
    let stored = json!({"model": "m", "input": "Go", "seed": 7, "previous_response_id": "resp_1"});
    post(proxy.address, "/v1/responses", &[], stored.to_string());
    assert_eq!(native.requests()[0].text(), stored.to_string());
}

#[test]
fn a_client_that_hangs_up_rests_nobody_and_three_stalls_do() {
    let (silent, b) = (Mock::start(|peer| peer.hang()), named("b"));
    let start = |more| {
        gateway(
            &[("a", &silent.url(), more), ("b", &b.url(), "")],
            "['a', 'b']",
        )
    };
    let patient = start("");
    for turns in 1..=4 {
        let client = patient.send(&chat::request(true));
        eventually("the turn arrives", || silent.requests().len() == turns);
        drop(client);
    }
    eventually("all are recorded", || patient.records().len() == 4);
    assert_eq!(patient.metric("corrigo_upstream_rests_total", ""), 0.0);

    let hasty = start("first_byte_timeout = '100ms'");
    (0..4).for_each(|session| assert_eq!(speaker(&hasty, session), "b"));
    eventually("three turns arrive", || silent.requests().len() == 4 + 3);
    assert_eq!(hasty.metric("corrigo_upstream_rests_total", ""), 1.0);
}
