//! The admin listener: who may use it, and what its API says.

use std::time::Duration;

use corrigo::journal::Journal;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::journal::{
    SOUND, TRAILING_COMMA, ask, echo, id_of, lines, played, request, run, store,
};
use crate::support::{Client, Launch, Message, Mock, Proxy, chat, eventually, every_api, get};

const BEARER: (&str, &str) = ("authorization", "Bearer t0/k+en");

fn launch(mock: &Mock) -> Launch {
    Launch::before(mock).env("CORRIGO_ADMIN_TOKEN", "t0/k+en")
}

fn call(proxy: &Proxy, method: &str, path: &str) -> Message {
    Client::connect(proxy.admin)
        .send(method, &format!("/api/{path}"), &[BEARER], "")
        .reply()
        .finish()
}

#[track_caller]
fn api(proxy: &Proxy, method: &str, path: &str) -> Value {
    let reply = call(proxy, method, path);
    assert_eq!(reply.status(), 200, "{}", reply.text());
    reply.json()
}

#[test]
fn probes_are_open_and_the_inspector_is_guarded() {
    let mock = echo();
    let proxy = launch(&mock).start();
    let status = |path: &str, headers: &[(&str, &str)]| get(proxy.admin, path, headers).status();
    for path in ["/live", "/ready", "/metrics"] {
        assert_eq!(status(path, &[("host", "corrigo.svc.example")]), 200);
    }
    let own = format!("http://{}", proxy.admin);
    for path in [
        "/",
        "/api/turns",
        "/api/overview",
        "/api/flights",
        "/api/rules",
    ] {
        assert_eq!(status(path, &[BEARER, ("origin", &own)]), 200, "{path}");
        assert_eq!(status(path, &[]), 401);
        assert_eq!(
            status(&format!("{path}?token=t0"), &[("authorization", "Bearer ")]),
            401
        );
        for foreign in [
            ("host", "rebound.example"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
        ] {
            assert_eq!(status(path, &[BEARER, foreign]), 403, "{path} {foreign:?}");
        }
    }

    let page = get(proxy.admin, "/?token=t0%2Fk%2Ben", &[]);
    assert!(
        page.header("content-security-policy")
            .unwrap()
            .starts_with("default-src 'none'; script-src 'self';")
    );
    let (cookie, attributes) = page.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict"));
    assert_eq!(
        status("/api/turns", &[("cookie", &format!("other=1; {cookie}"))]),
        200
    );
}

#[test]
fn the_list_filters_and_pages_both_ways_with_or_without_a_journal() {
    let mock = echo();
    for journal in ["journal.db", "off"] {
        let proxy = launch(&mock).args(["--journal", journal]).start();
        ask(&proxy, "a", SOUND);
        let ids = ["a", "b", "a", "a"].map(|model| id_of(&ask(&proxy, model, TRAILING_COMMA)));
        let outcomes = json!({"clean": 1, "repaired": 4});
        eventually("all are counted", || {
            api(&proxy, "GET", "overview?since=1h")["outcomes"] == outcomes
        });
        let overview = api(&proxy, "GET", "overview");
        assert_eq!(
            (
                &overview["models"][0]["model"],
                &overview["rules"][0]["count"]
            ),
            (&json!("a"), &json!(4))
        );

        let page = |query: &str| {
            let page = api(&proxy, "GET", &format!("turns?{query}"));
            let place = |turn: &Value| {
                ids.iter()
                    .position(|id| turn["record"]["id"] == *id)
                    .unwrap()
            };
            (
                page["turns"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(place)
                    .collect::<Vec<_>>(),
                page["has_more"] == true,
            )
        };
        assert_eq!(page("model=&outcome="), (vec![3, 2, 1, 0], false));
        assert_eq!(page("model=a&tool=bash&limit=2"), (vec![3, 2], true));
        assert_eq!(page("model=a&before=3"), (vec![0], false));
        assert_eq!(page("after=1&limit=2"), (vec![2, 1], true));
        assert_eq!(page("outcome=cut"), (vec![], false));
        assert_eq!(call(&proxy, "GET", "turns?outcome=fine").status(), 400);
    }
}

#[test]
fn a_turn_comes_from_memory_or_its_capture_or_its_bare_record() {
    let mock = echo();
    let first = launch(&mock)
        .config("[models.kept]\ncapture = true")
        .start();
    let [captured, bare] = ["kept", "m"].map(|model| id_of(&ask(&first, model, TRAILING_COMMA)));
    let second = launch(&mock)
        .args(["--journal", first.journal().to_str().unwrap()])
        .start();
    let pieces = json!([
        {"mark": "same", "text": "{\"command\": \"ls\"", "rule": null},
        {"mark": "removed", "text": ",", "rule": "trailing-comma"},
        {"mark": "same", "text": "}", "rule": null},
    ]);
    for (proxy, id, source) in [(&first, &bare, "memory"), (&second, &captured, "capture")] {
        let turn = api(proxy, "GET", &format!("turns/{id}"));
        assert_eq!(
            (&turn["source"], &turn["changes"][0]["pieces"]),
            (&json!(source), &pieces)
        );
        assert_eq!(
            turn["attempts"][0]["sent"]["tool_calls"][0]["arguments"],
            TRAILING_COMMA
        );
        assert_eq!(turn["received"]["tool_calls"][0]["arguments"], SOUND);
        assert_eq!(
            api(proxy, "POST", &format!("turns/{id}/replay"))["is_same"],
            true
        );
        let case = api(proxy, "GET", &format!("turns/{id}/case"));
        assert_eq!(
            case["expect"]["tool_calls"][0]["arguments"],
            json!({"command": "ls"})
        );
    }
    let turn = api(&second, "GET", &format!("turns/{bare}"));
    assert_eq!(
        (&turn["source"], &turn["changes"][0]["rules"]),
        (&json!("record"), &json!(["trailing-comma"]))
    );
    assert_eq!(
        call(&second, "GET", &format!("turns/{bare}/case")).status(),
        410
    );
    assert_eq!(
        call(&second, "GET", "turns/00000000000000000000").status(),
        404
    );

    let rules = api(&second, "GET", "rules");
    let setting = &rules
        .as_array()
        .unwrap()
        .iter()
        .find(|rule| rule["name"] == "trailing-comma")
        .unwrap()["setting"];
    let third = launch(&mock)
        .args(["--journal", first.journal().to_str().unwrap()])
        .config(setting.as_str().unwrap())
        .start();
    // With that rule off the call is refused, and the model would be asked again.
    let replay = api(&third, "POST", &format!("turns/{captured}/replay"));
    assert_eq!(
        json!([replay["is_same"], replay["goes_on"]]),
        json!([null, true])
    );
}

#[test]
fn a_loop_shows_its_unit_once() {
    let unit = "Let me check that file again. ";
    let mock = Mock::streaming([chat::role() + &chat::content(unit).repeat(2000)]);
    let proxy = launch(&mock).start();
    let found = &api(
        &proxy,
        "GET",
        &format!("turns/{}", id_of(&proxy.turn(true))),
    )["loops"][0];
    let shown = found["unit"].as_str().unwrap();
    assert!(
        shown.len() == unit.len()
            && unit.repeat(2).contains(shown)
            && found["count"].as_u64() > Some(2),
        "{found}"
    );
}

#[test]
fn the_oldest_words_leave_memory() {
    let mock = echo();
    let proxy = launch(&mock).args(["--loops", "off"]).start();
    let long = TRAILING_COMMA.replace("ls", &"x".repeat(500_000));
    let ids: Vec<_> = (0..12).map(|_| id_of(&ask(&proxy, "m", &long))).collect();
    let source = |id: &String| api(&proxy, "GET", &format!("turns/{id}"))["source"].clone();
    assert_eq!([source(&ids[0]), source(&ids[11])], ["record", "memory"]);
}

#[test]
fn a_turn_in_flight_can_be_cancelled() {
    let mock = Mock::start(|peer| {
        peer.open(&[])?;
        peer.chunk(chat::role() + &chat::content("So far. "))?;
        peer.hang()
    });
    let proxy = launch(&mock).start();
    let mut reply = proxy.open();
    let id = id_of(&reply.read_until("So far").message);
    let flight = &api(&proxy, "GET", "flights")[0];
    assert!(
        flight["id"] == id && flight["attempts"] == 1 && flight["bytes"].as_u64() > Some(0),
        "{flight}"
    );
    assert_eq!(proxy.metric("corrigo_streams_active", ""), 1.0);

    let cancel = format!("flights/{id}/cancel");
    assert_eq!(call(&proxy, "GET", &cancel).status(), 404);
    api(&proxy, "POST", &cancel);
    assert_ne!(chat::assemble(&reply.finish()).error, "");
    eventually("the provider is hung up on", || {
        mock.open_connections() == 0
    });
    eventually("it is on record", || !proxy.records().is_empty());
    assert_eq!(
        (
            api(&proxy, "GET", "flights"),
            &proxy.records()[0]["outcome"]
        ),
        (json!([]), &json!("cancelled"))
    );
    assert_eq!(call(&proxy, "POST", &cancel).status(), 404);
}

#[test]
fn a_cancelled_request_gets_a_status_that_no_client_retries() {
    let mock = Mock::start(|peer| peer.hang());
    let proxy = launch(&mock).start();
    for (number, (path, body)) in every_api(false).into_iter().enumerate() {
        let client = Client::connect(proxy.address).send("POST", path, &[], body);
        eventually("it is in flight", || mock.requests().len() > number);
        let id = api(&proxy, "GET", "flights")[0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(call(&proxy, "GET", &format!("turns/{id}")).status(), 409);
        api(&proxy, "POST", &format!("flights/{id}/cancel"));
        let reply = client.reply().finish();
        assert_eq!(
            (reply.status(), &reply.json()["error"]["type"]),
            ([400, 400, 499][number], &json!("invalid_request_error"))
        );
        assert_eq!(
            api(&proxy, "GET", &format!("turns/{id}"))["record"]["cause"],
            "operator"
        );
    }
}

#[test]
fn the_overview_and_the_report_count_turns_and_rules_over_one_period() {
    let mock = echo();
    let proxy = launch(&mock).start();
    let turn = played(&request("m", ""), &[chat::call_turn(TRAILING_COMMA)]);
    let mut journal = Journal::create(&proxy.journal()).unwrap();
    for minutes in [0, 61, 80, 100, 119, 200] {
        store(
            &mut journal,
            Timestamp::now() - Duration::from_mins(minutes),
            1,
            &turn,
            None,
        );
    }
    let overview = api(&proxy, "GET", "overview?since=1h");
    let since = overview["since"].as_str().unwrap();
    let report = lines(&run(
        &proxy.journal(),
        &["report", "--json", "--since", since],
    ))
    .remove(0);
    let listed = api(&proxy, "GET", &format!("turns?since={since}"))["turns"]
        .as_array()
        .unwrap()
        .len();
    let counts = [
        &overview["outcomes"]["repaired"],
        &overview["rules"][0]["count"],
        &report["turns"],
    ];
    assert!(
        since.ends_with(":00:00Z") && (1..6).contains(&listed),
        "{overview}"
    );
    assert_eq!(counts, [listed; 3]);
}
