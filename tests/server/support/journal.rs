//! What the tests of the journal, the exports and the inspector share.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;

use corrigo::journal::{Journal, Payload, PendingCounts, Record, TurnId};
use corrigo::relay::{Answer, Finished, Relay, play};
use corrigo::{Api, Settings};
use jiff::Timestamp;
use serde_json::Value;

use crate::support::{Message, Mock, Proxy, chat};

pub const SOUND: &str = r#"{"command": "ls"}"#;
pub const TRAILING_COMMA: &str = r#"{"command": "ls",}"#;

/// A provider that calls `bash` with the text of the request's first message as its arguments.
pub fn echo() -> Mock {
    Mock::start(|peer| {
        let arguments = peer.request.json()["messages"][0]["content"]
            .as_str()
            .unwrap()
            .to_owned();
        peer.stream(&chat::call_turn(&arguments))
    })
}

/// The request that makes [`echo`] answer with `arguments`.
pub fn request(model: &str, arguments: &str) -> Value {
    let mut request = chat::request(true);
    (request["model"], request["messages"][0]["content"]) = (model.into(), arguments.into());
    request
}

pub fn ask(proxy: &Proxy, model: &str, arguments: &str) -> Message {
    proxy.send(&request(model, arguments)).reply().finish()
}

pub fn id_of(reply: &Message) -> String {
    reply.header("x-corrigo-id").unwrap().to_owned()
}

/// The binary, with no configuration but `journal`.
pub fn corrigo(journal: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_corrigo"));
    command
        .env_clear()
        .env("TZ", "UTC0")
        .env("CORRIGO_JOURNAL", journal);
    command
}

/// The stdout of a command that must succeed.
#[track_caller]
pub fn run(journal: &Path, args: &[&str]) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = corrigo(journal).args(args).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The stderr of a command that must be unable to run.
#[track_caller]
pub fn fail(journal: &Path, args: &[&str]) -> String {
    let output = corrigo(journal).args(args).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

pub fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Plays a captured turn in this process, with one of `streams` for each attempt.
pub fn played(request: &Value, streams: &[String]) -> Finished {
    let request = corrigo::wire::protocol(Api::Chat).read(request.to_string().into());
    let relay = Relay::new(
        request,
        Arc::new(Settings {
            capture: true,
            ..Settings::default()
        }),
        1,
    );
    let answers: Vec<_> = streams
        .iter()
        .map(|stream| Answer::new(Api::Chat, stream.clone().into()))
        .collect();
    play(relay, &answers, || 64).finished
}

/// Stores `count` such turns as if they had begun at `time`, with `payload` if they are notable.
pub fn store(
    journal: &mut Journal,
    time: Timestamp,
    count: usize,
    turn: &Finished,
    payload: Option<&Payload>,
) {
    let mut pending = PendingCounts::default();
    (0..count).for_each(|_| pending.count(time, None, &turn.report, &turn.trace.request.tools));
    let notable = if turn.report.is_notable() { count } else { 0 };
    let records: Vec<_> = (0..notable)
        .map(|_| Record::new(TurnId::new(time), turn.report.clone()))
        .collect();
    journal
        .append(records.iter().map(|record| (record, payload)), &pending)
        .unwrap();
}
