//! `corrigo log` and `corrigo show`, captures, retention and the stored format.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use corrigo::case::{Case, Toolbox};
use corrigo::journal::{
    Cursor, Filter, Journal, Measure, Payload, PendingCounts, Retention, TurnId,
};
use corrigo::relay::Finished;
use corrigo::{Outcome, Settings};
use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

use crate::support::journal::{
    SOUND, TRAILING_COMMA, ask, corrigo, echo, fail, id_of, lines, played, request, run, store,
};
use crate::support::{Launch, chat, eventually};

fn scratch() -> (TempDir, PathBuf, Journal) {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("journal.db");
    let journal = Journal::create(&path).unwrap();
    (directory, path, journal)
}

fn turn(model: &str, arguments: &str) -> Finished {
    played(&request(model, ""), &[chat::call_turn(arguments)])
}

fn hours_ago(hours: u64) -> Timestamp {
    Timestamp::now() - Duration::from_hours(hours)
}

fn count(journal: &Journal) -> usize {
    journal
        .list(&Filter::default(), Cursor::OLDEST, usize::MAX)
        .unwrap()
        .len()
}

#[test]
fn a_record_has_the_documented_shape_and_a_clean_turn_has_none() {
    let mock = echo();
    let proxy = Launch::before(&mock).start();
    ask(&proxy, "m", SOUND);
    let id = id_of(&ask(&proxy, &"é".repeat(5000), TRAILING_COMMA));
    eventually("it is on record", || !proxy.records().is_empty());
    let [record] = &proxy.records()[..] else {
        panic!("not one record")
    };
    assert_eq!(
        (&record["id"], &record["api"], &record["outcome"]),
        (&json!(id), &json!("chat"), &json!("repaired"))
    );
    assert_eq!(record["time"], json!(id.parse::<TurnId>().unwrap().time()));
    assert_eq!(
        (&record["model"], &record["attempts"][0]["end"]),
        (&json!("é".repeat(64)), &json!("complete"))
    );
    let repair = &record["repairs"][0];
    assert_eq!(
        (&repair["stage"], &repair["tool"]),
        (&json!("json"), &json!("bash"))
    );
    assert_eq!(
        repair["edits"],
        json!([{"at": 16, "removed": 1, "inserted": 0}])
    );

    let shown = run(&proxy.journal(), &["show", &id]);
    assert!(
        shown.contains("at byte 16 (-1 +0)") && !shown.contains("command"),
        "{shown}"
    );
    assert!(fail(&proxy.journal(), &["show", &id, "--case"]).contains("--capture"));
}

#[test]
fn log_applies_each_filter_and_prints_the_oldest_first() {
    let (_directory, path, mut journal) = scratch();
    store(
        &mut journal,
        hours_ago(50),
        5000,
        &turn("Qwen3", TRAILING_COMMA),
        None,
    );
    store(
        &mut journal,
        hours_ago(1),
        3,
        &turn("glm[1m]", "{'command': 'ls'}"),
        None,
    );
    store(
        &mut journal,
        hours_ago(49),
        1,
        &turn("slow", TRAILING_COMMA),
        None,
    );
    store(
        &mut journal,
        hours_ago(0),
        2,
        &turn("Qwen3", "no JSON"),
        None,
    );
    let models = |args: &str| -> Vec<String> {
        let args: Vec<_> = ["log", "--json"]
            .into_iter()
            .chain(args.split_whitespace())
            .collect();
        lines(&run(&path, &args))
            .iter()
            .map(|record| record["model"].as_str().unwrap().to_owned())
            .collect()
    };
    for (args, count) in [
        ("", 5006),
        ("--model qwen*", 5002),
        ("--model glm[1m]", 3),
        ("--model qwen", 0),
        ("--rule single-quote", 3),
        ("--rule quote", 0),
        ("--rule json --outcome Repaired --since 2d", 3),
        ("--tool bash --outcome refused", 2),
        ("--tool bas", 0),
        ("--api messages", 0),
        ("--since 2h", 5),
        ("--since 2999-01-01", 0),
        ("--limit 4096", 4096),
        ("--limit 0", 0),
    ] {
        assert_eq!(models(args).len(), count, "{args}");
    }
    assert_eq!(models("--limit 4"), ["glm[1m]", "slow", "Qwen3", "Qwen3"]);
    assert_eq!(run(&path, &["log"]).lines().count(), 50);
    assert!(fail(&path, &["log", "--since", "soon"]).contains("such as 30m"));
}

#[test]
fn follow_prints_records_as_they_come_and_ends_with_its_reader() {
    let mock = echo();
    let proxy = Launch::before(&mock).start();
    let earlier = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    let mut follower = proxy
        .command()
        .args(["log", "--follow", "--model", "m"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = BufReader::new(follower.stdout.take().unwrap()).lines();
    assert!(printed.next().unwrap().unwrap().contains(&earlier));
    ask(&proxy, "another", TRAILING_COMMA);
    let later = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    assert!(printed.next().unwrap().unwrap().contains(&later));
    drop(printed);
    eventually("it notices", || {
        ask(&proxy, "m", TRAILING_COMMA).status() == 200 && follower.try_wait().unwrap().is_some()
    });
    assert!(follower.wait().unwrap().success());
}

#[test]
fn show_takes_either_end_of_an_id_and_refuses_an_ambiguous_one() {
    let (_directory, path, mut journal) = scratch();
    store(
        &mut journal,
        Timestamp::now(),
        2,
        &turn("m", TRAILING_COMMA),
        None,
    );
    let record = lines(&run(&path, &["log", "--json"])).remove(0);
    let id = record["id"].as_str().unwrap();
    for part in [id, &id[..18], &id[12..], &id.to_uppercase()] {
        assert_eq!(
            lines(&run(&path, &["show", part, "--json"])),
            std::slice::from_ref(&record)
        );
    }
    assert!(fail(&path, &["show", &id[..4]]).contains("several ids"));
    assert!(fail(&path, &["show", "*"]).contains("no record"));
}

#[test]
fn a_capture_replays_to_what_the_client_got_and_makes_a_case() {
    let mock = echo();
    let proxy = Launch::before(&mock).args(["--capture"]).start();
    let stated = r#"{"command": "ls", "description": "List the files"}"#;
    let replies = [stated, "no JSON", TRAILING_COMMA].map(|arguments| ask(&proxy, "m", arguments));
    let captured: Vec<_> = Journal::open(&proxy.journal())
        .unwrap()
        .captured()
        .map(Result::unwrap)
        .collect();
    assert_eq!(captured.len(), 3);
    for ((record, payload), reply) in captured.iter().zip(&replies) {
        assert_eq!(record.id.to_string(), id_of(reply));
        assert_eq!(
            String::from_utf8(payload.capture.replay(&Settings::default()).output).unwrap(),
            reply.text()
        );
    }
    assert_eq!(captured[0].0.report.outcome, Outcome::Clean);
    assert_eq!(
        captured[0].1.intents[0].intent.as_deref(),
        Some("List the files")
    );

    let id = id_of(&replies[2]);
    let shown = run(&proxy.journal(), &["show", &id]);
    assert!(
        shown.contains(&format!("  - {TRAILING_COMMA}\n  + {SOUND}\n")),
        "{shown}"
    );
    let coloured = corrigo(&proxy.journal())
        .env("CLICOLOR_FORCE", "1")
        .args(["show", &id])
        .output()
        .unwrap()
        .stdout;
    assert!(
        String::from_utf8(coloured)
            .unwrap()
            .contains("\x1b[31m,\x1b[0m")
    );

    let case: Case =
        serde_json::from_str(&run(&proxy.journal(), &["show", &id, "--case"])).unwrap();
    assert_eq!(case.upstream.tool_calls[0].arguments, TRAILING_COMMA);
    let trials = case.play(&Toolbox::default(), &Arc::default()).unwrap();
    assert!(!trials.is_empty() && trials.iter().all(|trial| trial.difference.is_none()));
}

#[test]
fn no_command_lets_a_model_or_a_client_drive_the_terminal() {
    const TITLE: &str = "\x1b]0;owned\x07";
    let (_directory, path, mut journal) = scratch();
    let mut turn = turn(TITLE, &format!("{{\"command\": \"{TITLE}\"}}"));
    let payload = Payload::take(&mut turn.trace, &turn.report);
    store(&mut journal, Timestamp::now(), 3, &turn, payload.as_ref());
    let id = lines(&run(&path, &["log", "--json"]))[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    for args in [&["log"][..], &["show", &id], &["report"]] {
        let output = String::from_utf8(
            corrigo(&path)
                .env("CLICOLOR_FORCE", "1")
                .args(args)
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap();
        assert!(
            output.contains("owned") && !output.contains("\x1b]") && !output.contains('\x07'),
            "{output}"
        );
    }
}

#[test]
fn payloads_expire_before_records_and_leave_nothing_behind() {
    let (_directory, path, mut journal) = scratch();
    for (days, word) in [
        (100, "ancient-secret"),
        (10, "stale-secret"),
        (1, "fresh-secret"),
    ] {
        let mut turn = turn("m", &TRAILING_COMMA.replace("ls", word));
        let payload = Payload::take(&mut turn.trace, &turn.report);
        store(
            &mut journal,
            hours_ago(24 * days),
            10,
            &turn,
            payload.as_ref(),
        );
    }
    while journal
        .prune(&Retention::default(), Timestamp::now())
        .unwrap()
    {}
    assert_eq!((count(&journal), journal.captured().count()), (20, 10));
    assert_eq!(
        journal.histories(Measure::Turns, None).unwrap()[0].total(),
        20
    );
    drop(journal);
    let file = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    assert!(
        file.contains("fresh-secret")
            && !file.contains("stale-secret")
            && !file.contains("ancient-secret")
    );
}

#[test]
fn a_running_proxy_keeps_the_journal_within_its_size_and_keeps_the_newest() {
    const LIMIT: u64 = 2 << 20;
    let (_directory, path, mut journal) = scratch();
    store(
        &mut journal,
        hours_ago(2),
        10_000,
        &turn("old", TRAILING_COMMA),
        None,
    );
    drop(journal);
    let mock = echo();
    let args = [
        "--journal",
        path.to_str().unwrap(),
        "--journal-max-size",
        "2MiB",
        "--capture",
    ];
    let proxy = Launch::before(&mock).args(args).start();
    let long = TRAILING_COMMA.replace(
        "ls",
        &(0..9000)
            .map(|number| format!("{number} "))
            .collect::<String>(),
    );
    let ids: Vec<_> = (0..20).map(|_| id_of(&ask(&proxy, "m", &long))).collect();
    eventually("it fits", || {
        ask(&proxy, "m", SOUND).status() == 200
            && proxy.metric("corrigo_journal_size_bytes", "") <= LIMIT as f64
    });
    let journal = Journal::open(&path).unwrap();
    assert!(ids.iter().all(|id| journal.find(id).is_ok()) && count(&journal) > 500);
}

#[test]
fn counts_level_off_however_many_names_clients_make_up() {
    let (_directory, _, mut journal) = scratch();
    let mut turn = turn("m", SOUND);
    for batch in 0..10 {
        let mut pending = PendingCounts::default();
        for number in batch * 1000..(batch + 1) * 1000 {
            (turn.report.model, turn.report.calls[0].tool) =
                (format!("model-{number}"), Some(format!("tool-{number}")));
            pending.count(
                Timestamp::now(),
                None,
                &turn.report,
                &turn.trace.request.tools,
            );
        }
        journal.append([], &pending).unwrap();
    }
    for measure in [Measure::Turns, Measure::ToolTurns] {
        let histories = journal.histories(measure, None).unwrap();
        assert!(histories.len() <= 5001, "{}", histories.len());
        assert_eq!(
            histories.iter().map(|history| history.total()).sum::<u64>(),
            10_000
        );
    }
}

#[test]
fn a_thousand_sets_of_tools_are_described_and_every_turn_is_counted() {
    let (_directory, _, mut journal) = scratch();
    let mut request = request("m", "");
    // Each batch repeats half of the one before.
    for batch in 0..40 {
        let mut pending = PendingCounts::default();
        for number in batch * 30..batch * 30 + 60 {
            request["tools"][0]["function"]["name"] = format!("tool-{number}").into();
            let turn = played(&request, &[chat::call_turn(SOUND)]);
            pending.count(
                Timestamp::now(),
                None,
                &turn.report,
                &turn.trace.request.tools,
            );
        }
        journal.append([], &pending).unwrap();
        assert_eq!(
            journal.toolsets().unwrap().len(),
            (batch * 30 + 60).min(1000)
        );
    }
    let histories = journal.histories(Measure::Toolsets, None).unwrap();
    assert_eq!(
        histories.iter().map(|history| history.total()).sum::<u64>(),
        40 * 60
    );
}

/// The fixture is never rewritten: every later release must read it.
#[test]
fn a_journal_of_format_1_opens_whole() {
    let (fixtures, directory) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"),
        TempDir::new().unwrap(),
    );
    let path = directory.path().join("journal.db");
    std::fs::copy(fixtures.join("journal-1.db"), &path).unwrap();
    let expected = lines(&std::fs::read_to_string(fixtures.join("journal-1.jsonl")).unwrap());
    assert_eq!(lines(&run(&path, &["log", "--json"])), expected);

    let mut journal = Journal::create(&path).unwrap();
    let captured: Vec<_> = journal.captured().map(Result::unwrap).collect();
    assert_eq!(
        captured
            .iter()
            .map(|(record, _)| json!(record))
            .collect::<Vec<_>>(),
        expected
    );
    store(
        &mut journal,
        Timestamp::now(),
        1,
        &turn("m", TRAILING_COMMA),
        None,
    );
    let report = lines(&run(&path, &["report", "--json"])).remove(0);
    assert_eq!(report["turns"], expected.len() + 1);
    assert_eq!(report["declared_tools"]["tools"][0]["tool"], "bash");
}
