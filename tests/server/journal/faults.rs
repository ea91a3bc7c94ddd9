//! The journal under a kill, a lock, a full disk, other processes and bad paths; and what must
//! never be in it.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Mutex;
use std::{fs, thread};

use corrigo::journal::Journal;
use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::journal::{
    SOUND, TRAILING_COMMA, ask, corrigo, echo, fail, id_of, lines, request, run,
};
use crate::support::{Launch, Message, Mock, Proxy, chat, dead_port, eventually, get, post};

const DROPPED: &str = "corrigo_journal_dropped_total";

fn ids(records: &[Value]) -> HashSet<String> {
    records
        .iter()
        .map(|record| record["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Plays a repaired turn on a proxy that may die.
fn try_turn(address: SocketAddr) -> io::Result<String> {
    let (mut socket, body) = (
        TcpStream::connect(address)?,
        request("m", TRAILING_COMMA).to_string(),
    );
    let head = format!(
        "POST {} HTTP/1.1\r\nhost: {address}\r\ncontent-length: {}\r\n\r\n",
        chat::PATH,
        body.len()
    );
    socket.write_all((head + &body).as_bytes())?;
    let mut socket = BufReader::new(socket);
    let mut reply = Message::read_head(&mut socket)?;
    let _cut_after_the_last_event_is_whole = reply.read_body(&mut socket);
    reply
        .text()
        .contains("[DONE]")
        .then(|| id_of(&reply))
        .ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn assert_is_stored_or_logged(proxy: &Proxy, received: &[String]) {
    let (stored, log) = (ids(&proxy.records()), proxy.log());
    let lost: Vec<_> = received
        .iter()
        .filter(|id| !stored.contains(*id) && !log.contains(*id))
        .collect();
    assert_eq!(lost, Vec::<&String>::new());
}

#[test]
fn sigkill_under_load_loses_no_repair_that_a_client_received() {
    let (mock, mut whole_rounds) = (echo(), 0);
    for _ in 0..20 {
        let (proxy, received) = (Launch::before(&mock).start(), Mutex::new(Vec::new()));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    while let Ok(id) = try_turn(proxy.address) {
                        received.lock().unwrap().push(id);
                    }
                });
            }
            eventually("the load is up", || received.lock().unwrap().len() >= 100);
            proxy.signal("KILL");
        });
        let received = received.into_inner().unwrap();
        assert_is_stored_or_logged(&proxy, &received);
        // A machine that stalls the writer for 250 ms puts records in the log, and then this round
        // proves nothing.
        if !proxy.log().contains("could not be stored") {
            assert!(ids(&proxy.records()).is_superset(&HashSet::from_iter(received)));
            whole_rounds += 1;
        }
        if whole_rounds == 3 {
            return;
        }
    }
    panic!("records keep going to the log");
}

#[test]
fn after_a_shutdown_the_main_file_alone_has_every_record() {
    let mock = echo();
    let mut proxy = Launch::before(&mock).start();
    let id = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    proxy.signal("TERM");
    proxy.wait();
    let copy = proxy.journal().with_file_name("copy.db");
    fs::copy(proxy.journal(), &copy).unwrap();
    assert_eq!(lines(&run(&copy, &["log", "--json"]))[0]["id"], id);
}

#[test]
fn a_journal_that_is_deleted_or_emptied_is_made_again() {
    let (mock, directory) = (echo(), TempDir::new().unwrap());
    let path = directory.path().join("state/journal.db");
    let proxies = [(); 2].map(|()| {
        Launch::before(&mock)
            .args(["--journal", path.to_str().unwrap()])
            .start()
    });
    let harms: [&dyn Fn() -> io::Result<()>; 3] = [
        &|| fs::remove_file(&path),
        &|| fs::remove_dir_all(path.parent().unwrap()),
        &|| fs::write(&path, ""),
    ];
    for harm in harms {
        harm().unwrap();
        let received = proxies
            .each_ref()
            .map(|proxy| id_of(&ask(proxy, "m", TRAILING_COMMA)));
        let stored = || {
            String::from_utf8(
                corrigo(&path)
                    .args(["log", "--json"])
                    .output()
                    .unwrap()
                    .stdout,
            )
            .unwrap()
        };
        eventually("the new journal has both records", || {
            received.iter().all(|id| stored().contains(id))
        });
    }
}

#[test]
fn a_journal_that_is_truncated_under_a_running_proxy_is_set_aside() {
    let mock = echo();
    let proxy = Launch::before(&mock).start();
    let fill = "CREATE TABLE filler AS SELECT zeroblob(400000); PRAGMA wal_checkpoint(TRUNCATE)";
    eventually("the file is large", || {
        Connection::open(proxy.journal())
            .unwrap()
            .execute_batch(fill)
            .is_ok()
    });
    ask(&proxy, "m", TRAILING_COMMA);
    eventually("a record is stored", || !proxy.records().is_empty());
    fs::File::options()
        .write(true)
        .open(proxy.journal())
        .unwrap()
        .set_len(200_000)
        .unwrap();
    let id = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    eventually("a new journal begins", || {
        proxy.log().contains("a new journal")
    });
    eventually("the record is stored", || {
        ids(&proxy.records()).contains(&id)
    });
}

#[test]
fn a_truncated_journal_is_set_aside_at_the_start() {
    let (mock, directory) = (echo(), TempDir::new().unwrap());
    for length in [10, 5000, 20_480] {
        let path = directory.path().join(format!("{length}.db"));
        drop(Journal::create(&path).unwrap());
        fs::File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_len(length)
            .unwrap();
        let proxy = Launch::before(&mock)
            .args(["--journal", path.to_str().unwrap()])
            .start();
        let id = id_of(&ask(&proxy, "m", TRAILING_COMMA));
        eventually("the record is stored", || {
            ids(&lines(&run(&path, &["log", "--json"]))).contains(&id)
        });
        assert_eq!(
            fs::metadata(path.with_extension("db.damaged"))
                .unwrap()
                .len(),
            length
        );
    }
}

#[test]
fn control_and_bidi_characters_are_escaped_in_metrics_and_json() {
    const MODEL: &str = "m\u{1b}[31m\u{7f}\u{9b}\u{202e}";
    let mock = echo();
    let proxy = Launch::before(&mock)
        .args(["--capture", "--records", "stdout"])
        .start();
    let id = id_of(&ask(&proxy, MODEL, TRAILING_COMMA));
    let printed = |args: &[&str]| {
        String::from_utf8(proxy.command().args(args).output().unwrap().stdout).unwrap()
    };
    eventually("the turn is counted", || {
        printed(&["report", "--json"]).contains("[31m")
    });
    let commands = [
        &["log", "--json"][..],
        &["report", "--json"],
        &["show", &id, "--json"],
    ]
    .map(printed);
    for output in commands
        .into_iter()
        .chain([get(proxy.admin, "/metrics", &[]).text(), proxy.log()])
    {
        assert!(
            output.contains("[31m") && !output.contains(['\u{1b}', '\u{7f}', '\u{9b}', '\u{202e}']),
            "{output}"
        );
    }
    assert_eq!(proxy.records()[0]["model"], MODEL);
}

#[test]
fn times_are_printed_in_a_named_zone() {
    let mock = echo();
    let proxy = Launch::before(&mock).start();
    let id = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    eventually("the record is stored", || !proxy.records().is_empty());
    // A zone of the test's own, nine hours ahead, since a machine may have no database of zones.
    let zones = TempDir::new().unwrap();
    let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let zone = [
        &b"TZif"[..],
        &[0; 16],
        &counts,
        &32_400_u32.to_be_bytes(),
        &[0, 0],
        b"JST\0",
    ]
    .concat();
    fs::create_dir(zones.path().join("Asia")).unwrap();
    fs::write(zones.path().join("Asia/Tokyo"), zone).unwrap();
    let shown = |name| {
        proxy
            .command()
            .args(["show", &id])
            .env("TZDIR", zones.path())
            .env("TZ", name)
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(
        String::from_utf8(shown("Asia/Tokyo")),
        String::from_utf8(shown("JST-9"))
    );
    assert_ne!(shown("Asia/Tokyo"), shown("UTC0"));
}

#[test]
fn a_log_that_nobody_reads_stops_no_turn() {
    let ((_dead, url), directory) = (dead_port(), TempDir::new().unwrap());
    let mut serve = corrigo(&directory.path().join("journal.db"));
    serve
        .args([
            "serve",
            "--upstream",
            &url,
            "--listen=127.0.0.1:0",
            "--admin=127.0.0.1:0",
        ])
        .stderr(Stdio::piped());
    let mut child = scopeguard::guard(serve.spawn().unwrap(), |mut child| {
        drop(child.kill().and(child.wait()))
    });
    let mut log = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let base = log.find(|line| line.contains("Base URL")).unwrap();
    let address = base.split('/').nth(2).unwrap().parse().unwrap();
    // Together their warnings are more than a pipe holds.
    let replies: Vec<_> = (0..500)
        .map(|_| post(address, chat::PATH, &[], chat::request(true).to_string()))
        .collect();
    assert!(replies.iter().all(|reply| reply.status() == 502));
    assert!(log.any(|line| line.contains(&id_of(&replies[499]))));
}

#[test]
fn a_locked_journal_sends_records_to_the_log_and_catches_up_on_counts() {
    let mock = echo();
    let proxy = Launch::before(&mock).start();
    let lock = Connection::open(proxy.journal()).unwrap();
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    for _ in 0..3 {
        let reply = ask(&proxy, "m", TRAILING_COMMA);
        assert_eq!(chat::assemble(&reply).arguments, SOUND);
        eventually("the log has it", || proxy.log().contains(&id_of(&reply)));
    }
    assert_eq!(proxy.metric(DROPPED, ""), 3.0);

    drop(lock);
    let id = id_of(&ask(&proxy, "m", TRAILING_COMMA));
    eventually("the journal works again", || {
        ids(&proxy.records()).contains(&id)
    });
    eventually("all turns are counted", || {
        lines(&run(&proxy.journal(), &["report", "--json"]))[0]["turns"] == 4
    });
}

#[test]
fn a_full_disk_stops_no_stream() {
    let mock = echo();
    let proxy = Launch::before(&mock).file_size(256 << 10).start();
    let replies: Vec<_> = (0..60).map(|_| ask(&proxy, "m", TRAILING_COMMA)).collect();
    assert!(
        replies
            .iter()
            .all(|reply| chat::assemble(reply).arguments == SOUND)
    );
    assert!(proxy.metric(DROPPED, "") > 0.0);
    assert!(proxy.log().contains("cannot write to the journal"));
    assert_is_stored_or_logged(&proxy, &replies.iter().map(id_of).collect::<Vec<_>>());
}

#[test]
fn processes_that_start_together_share_one_journal() {
    let (mock, directory) = (echo(), TempDir::new().unwrap());
    let path = directory.path().join("new/journal.db");
    let serve = || {
        let mut proxy = Launch::before(&mock)
            .args(["--journal", path.to_str().unwrap()])
            .start();
        let ids: Vec<_> = (0..10)
            .map(|_| id_of(&ask(&proxy, "m", TRAILING_COMMA)))
            .collect();
        ask(&proxy, "m", SOUND);
        proxy.signal("TERM");
        assert!(proxy.wait().success());
        ids
    };
    let received = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(serve))
            .map(|ids| ids.join().unwrap())
            .concat()
    });
    assert_eq!(
        ids(&lines(&run(&path, &["log", "--json"]))),
        HashSet::from_iter(received)
    );
    let outcomes = &lines(&run(&path, &["report", "--json"]))[0]["models"][0]["outcomes"];
    assert_eq!(*outcomes, serde_json::json!({"clean": 4, "repaired": 40}));
}

#[test]
fn connections_that_race_to_make_a_journal_all_succeed() {
    for _ in 0..10 {
        let (directory, start) = (TempDir::new().unwrap(), std::sync::Barrier::new(6));
        let create = || {
            start.wait();
            Journal::create(&directory.path().join("journal.db")).unwrap()
        };
        thread::scope(|scope| {
            [(); 6]
                .map(|()| scope.spawn(create))
                .map(|journal| journal.join().unwrap())
        });
    }
}

#[test]
fn the_journal_and_its_side_files_are_private_even_if_the_file_was_not() {
    let (mock, directory) = (echo(), TempDir::new().unwrap());
    let touched = directory.path().join("journal.db");
    fs::write(&touched, "").unwrap();
    fs::set_permissions(&touched, fs::Permissions::from_mode(0o644)).unwrap();
    let proxies = [
        Launch::before(&mock).start(),
        Launch::before(&mock)
            .args(["--journal", touched.to_str().unwrap()])
            .start(),
    ];
    for (proxy, path) in proxies.iter().zip([proxies[0].journal(), touched]) {
        ask(proxy, "m", TRAILING_COMMA);
        for suffix in ["", "-wal", "-shm"] {
            assert_eq!(
                fs::metadata(format!("{}{suffix}", path.display()))
                    .unwrap()
                    .permissions()
                    .mode()
                    & 0o777,
                0o600
            );
        }
    }
}

#[test]
fn a_file_that_cannot_be_the_journal_is_refused_by_name_and_left_alone() {
    let (mock, directory) = (echo(), TempDir::new().unwrap());
    let [text, other, newer] =
        ["notes.txt", "other.db", "newer.db"].map(|name| directory.path().join(name));
    fs::write(
        &text,
        "Not a database, but long enough to have a header.\n".repeat(9),
    )
    .unwrap();
    Connection::open(&other)
        .unwrap()
        .execute_batch("CREATE TABLE mine (x)")
        .unwrap();
    drop(Journal::create(&newer).unwrap());
    Connection::open(&newer)
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let refusal = |path: &std::path::Path| {
        let (status, log) = Launch::before(&mock)
            .args(["--journal", path.to_str().unwrap()])
            .try_start()
            .err()
            .unwrap();
        assert_eq!(status.code(), Some(2));
        log
    };
    for (path, message) in [
        (&text, "not a corrigo journal"),
        (&other, "not a corrigo journal"),
        (&newer, "format 99"),
    ] {
        let before = fs::read(path).unwrap();
        assert!(refusal(path).contains(message) && fail(path, &["log"]).contains(message));
        assert_eq!(fs::read(path).unwrap(), before);
    }
    for unwritable in [&text.join("state/journal.db"), directory.path()] {
        let log = refusal(unwritable);
        assert!(
            log.contains("cannot write the journal") && log.contains("--journal off"),
            "{log}"
        );
    }
    assert!(fail(&directory.path().join("none.db"), &["log"]).contains("there is no journal"));
}

#[test]
fn no_key_prompt_or_value_reaches_a_file_the_log_or_a_metric() {
    const MARKER: &str = "zq7marker";
    let leaked = format!(
        "<tool_call>{{\"name\": \"bash\", \"arguments\": {{\"command\": \"{MARKER}\"}}}}</tool_call>"
    );
    let streams = [
        chat::call_turn(&format!(r#"{{"command": "echo "{MARKER}" now"}}"#)),
        chat::call_turn(&format!(
            r#"{{"command": {{"{MARKER}": "{MARKER}"}}, "{MARKER}": 1}}"#
        )),
        chat::call_turn(&format!("{MARKER} is no JSON")),
        chat::call_turn(SOUND).replace("bash", MARKER),
        chat::call_turn(TRAILING_COMMA).replace("call_1", MARKER),
        chat::role() + &chat::call(TRAILING_COMMA) + &chat::finish(MARKER),
        chat::text_turn(&leaked),
        chat::text_turn(&leaked.replace("bash", MARKER)),
        chat::text_turn(&format!("<think>{MARKER}</think>{MARKER}")),
        chat::text_turn(&format!("I will say {MARKER} again. ").repeat(2000)),
        chat::role()
            + &chat::content(MARKER)
            + &format!("data: {{\"error\": {{\"message\": \"{MARKER}\"}}}}\n\n"),
        chat::role() + &format!("data: {{{MARKER}\n\n"),
    ];
    let turns = streams.len() + 1;
    let mock = Mock::start(move |peer| {
        match streams.get(peer.request.json()["seed"].as_u64().unwrap() as usize) {
            Some(stream) => peer.stream(stream),
            None => peer.whole(
                401,
                &[],
                format!(r#"{{"error": {{"message": "bad key {MARKER}"}}}}"#),
            ),
        }
    });
    let collector = Mock::answering(200, "{}");
    let mut proxy = Launch::before(&mock)
        .args(["--log", "trace", "--records", "records.jsonl"])
        .env(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &format!("http://{}", collector.address),
        )
        .start();
    for turn in 0..turns {
        let mut request = request("m", MARKER);
        (
            request["seed"],
            request["tools"][0]["function"]["description"],
        ) = (turn.into(), MARKER.into());
        let key = format!("Bearer {MARKER}");
        post(
            proxy.address,
            &format!("{}?key={MARKER}", chat::PATH),
            &[("authorization", &key)],
            request.to_string(),
        );
    }
    eventually("the turns are on record", || {
        proxy.records().len() >= turns - 1
    });

    let files = |proxy: &Proxy| -> Vec<Vec<u8>> {
        let entries = fs::read_dir(proxy.journal().parent().unwrap()).unwrap();
        entries
            .map(|entry| fs::read(entry.unwrap().path()).unwrap())
            .collect()
    };
    let mut outputs = files(&proxy);
    outputs.push(get(proxy.admin, "/metrics", &[]).body);
    proxy.signal("TERM");
    proxy.wait();
    assert!(!collector.requests().is_empty());
    outputs.extend(
        files(&proxy)
            .into_iter()
            .chain(collector.requests().into_iter().map(|request| request.body)),
    );
    for output in outputs.iter().map(|output| String::from_utf8_lossy(output)) {
        assert_eq!(output.lines().find(|line| line.contains(MARKER)), None);
    }
}
