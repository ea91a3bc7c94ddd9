//! The client, session and request id of records, and the stored formats that hold them.

use std::fs;
use std::path::{Path, PathBuf};

use corrigo::journal::{FORMAT, Journal};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::journal::{SOUND, TRAILING_COMMA, echo, lines, request, run};
use crate::support::{Launch, chat, get, post};

/// A copy of the stored journal whose name ends in `format`, and the records that it holds.
fn fixture(format: impl std::fmt::Display) -> (TempDir, PathBuf, Vec<Value>) {
    let stored =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/journal-{format}.db"));
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("journal.db");
    fs::copy(&stored, &path).unwrap();
    (
        directory,
        path,
        lines(&fs::read_to_string(stored.with_extension("jsonl")).unwrap()),
    )
}

fn printed(path: &Path, command: &str, flags: &[&str]) -> Vec<Value> {
    lines(&run(path, &[&[command, "--json"], flags].concat()))
}

#[test]
fn log_report_and_the_inspector_filter_by_client_session_and_request_id() {
    let mock = echo();
    let launch = Launch::before(&mock)
        .config("[clients.ana]\ntoken_env = 'A'\n[clients.bo]\ntoken_env = 'B'");
    let mut proxy = launch
        .env("A", "a")
        .env("B", "b")
        .env("CORRIGO_ADMIN_TOKEN", "admin")
        .start();
    let (broken, mut keyed) = (
        request("m", TRAILING_COMMA),
        request("other", TRAILING_COMMA),
    );
    keyed["prompt_cache_key"] = "s'1".into();
    for (headers, body) in [
        (
            &[
                ("x-api-key", "a"),
                ("session-id", "s'1"),
                ("x-request-id", "r1"),
            ][..],
            &broken,
        ),
        (&[("x-api-key", "b")], &keyed),
        (&[("x-api-key", "b")], &broken),
        (
            &[("x-api-key", "a"), ("session-id", "s'1")],
            &request("m", SOUND),
        ),
    ] {
        assert_eq!(
            post(proxy.address, chat::PATH, headers, body.to_string()).status(),
            200
        );
    }
    let records = proxy.records();
    let hashed = records[2]["session"].as_str().unwrap();
    let callers: Vec<_> = records
        .iter()
        .map(|of| json!([of["client"], of["session"], of["request_id"]]))
        .collect();
    assert_eq!(
        callers,
        [
            json!(["ana", "s'1", "r1"]),
            json!(["bo", "s'1", null]),
            json!(["bo", hashed, null])
        ]
    );

    for (filter, expected) in [
        (&[("client", "bo")][..], &records[1..]),
        (&[("session", "s'1")], &records[..2]),
        (&[("session", hashed)], &records[2..]),
        (&[("request_id", "r1")], &records[..1]),
        (&[("session", "s'1"), ("client", "bo")], &records[1..2]),
        (&[("client", "bo"), ("model", "m")], &records[2..]),
        (&[("client", "b")], &[]),
    ] {
        let flags: Vec<_> = filter
            .iter()
            .map(|(name, value)| format!("--{}={value}", name.replace('_', "-")))
            .collect();
        assert_eq!(
            printed(
                &proxy.journal(),
                "log",
                &Vec::from_iter(flags.iter().map(String::as_str))
            ),
            expected
        );
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(filter)
            .finish();
        let page = get(
            proxy.admin,
            &format!("/api/turns?{query}"),
            &[("authorization", "Bearer admin")],
        )
        .json();
        assert!(
            page["turns"]
                .as_array()
                .unwrap()
                .iter()
                .rev()
                .map(|turn| &turn["record"])
                .eq(expected),
            "{query}"
        );
    }
    proxy.signal("TERM");
    proxy.wait();
    let outcomes = |flags: &[&str]| {
        printed(
            &proxy.journal(),
            "report",
            &[flags, &["--model", "m"]].concat(),
        )[0]["models"][0]["outcomes"]
            .clone()
    };
    assert_eq!(outcomes(&[]), json!({"clean": 1, "repaired": 2}));
    assert_eq!(
        outcomes(&["--client", "ana"]),
        json!({"clean": 1, "repaired": 1})
    );
    assert_eq!(outcomes(&["--session", "s'1"]), json!({"repaired": 1}));
}

#[test]
fn format_1_is_read_as_it_is_and_migrates_whole_when_several_writers_open_it() {
    let (_directory, path, records) = fixture(1);
    let (stored, report) = (fs::read(&path).unwrap(), printed(&path, "report", &[]));
    assert_eq!(report[0]["clients"][0]["turns"], records.len());
    assert_eq!(
        printed(&path, "log", &["--session", "any"]),
        Vec::<Value>::new()
    );
    assert!(fs::read(&path).unwrap() == stored);

    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Journal::create(&path).unwrap());
        }
    });
    let connection = Connection::open(&path).unwrap();
    assert_eq!(
        connection.pragma_query_value(None, "user_version", |row| row.get(0)),
        Ok(FORMAT)
    );
    assert_eq!(
        connection.pragma_query_value(None, "integrity_check", |row| row.get(0)),
        Ok("ok".to_owned())
    );
    assert_eq!(
        (printed(&path, "log", &[]), printed(&path, "report", &[])),
        (records, report)
    );
}

#[test]
fn a_migration_that_fails_leaves_format_1_whole() {
    let (_directory, path, records) = fixture(1);
    Connection::open(&path)
        .unwrap()
        .execute_batch("CREATE TABLE spending (in_the_way)")
        .unwrap();
    assert!(Journal::create(&path).is_err());
    assert_eq!(printed(&path, "log", &[]), records);
    assert_eq!(printed(&path, "report", &[])[0]["turns"], records.len());
}

/// The fixture is never rewritten: every later release must read it.
#[test]
fn a_journal_of_format_2_opens_whole() {
    let (_directory, path, records) = fixture(2);
    assert_eq!(printed(&path, "log", &[]), records);
    assert_eq!(
        printed(&path, "log", &["--client", "ci", "--session", "nightly"]),
        records[1..]
    );
    let journal = Journal::create(&path).unwrap();
    let captured: Vec<_> = journal.captured().map(Result::unwrap).collect();
    assert_eq!(
        captured
            .iter()
            .map(|(record, _)| json!(record))
            .collect::<Vec<_>>(),
        records
    );
    assert_eq!(
        journal.spending(captured[0].0.time).unwrap(),
        [("ana".to_owned(), 100), ("ci".to_owned(), 142)]
    );
    let expected = json!({"client": "ci", "turns": 2, "tokens": 142, "input_tokens": 90, "cached_tokens": 60,
        "output_tokens": 10, "estimated_tokens": 42, "cost": 0.0025});
    assert_eq!(printed(&path, "report", &[])[0]["clients"][0], expected);
}

/// This fixture has causes, mends, rounds and denials, and the words of each capture.
#[test]
fn the_optional_fields_of_format_2_open_whole() {
    let (_directory, path, turns) = fixture("2-optional");
    for turn in &turns {
        assert_eq!(
            printed(&path, "show", &[turn["id"].as_str().unwrap()])[0],
            *turn
        );
    }
    let report = printed(&path, "report", &[]).remove(0);
    let (help, failures) = (&report["help"]["kinds"], &report["upstream_failures"]);
    assert_eq!(
        json!([
            help["answer"],
            help["policy"],
            report["tools"][0]["reported"]
        ]),
        json!([1, 1, 1])
    );
    assert_eq!(failures.as_array().unwrap().len(), 2);
}
