//! A seeded simulation: turns with random defects meet random faults at random bytes.

use std::collections::{BTreeMap, HashSet};

use corrigo::basics::Api;
use corrigo::case::Upstream;
use corrigo::json::Raw;
use corrigo::record::{Attempt, End, Outcome};
use corrigo::relay::{Answer, Played, play};
use corrigo::settings::Settings;
use fastrand::Rng;
use serde_json::json;

use crate::turns::{relay, request, turn};

const TURNS: u64 = 100_000;

/// One attempt's answer. Each word of its text, and its command, says which attempt it is from.
struct Script {
    answer: Answer,
    /// The command of the call that the provider finished, if it did.
    finished_command: Option<String>,
}

fn defective_turn(attempt: usize, random: &mut Rng) -> Upstream {
    let mut words =
        |tag: &str| -> String { (0..random.usize(..3)).map(|word| format!("{tag}{attempt}w{word} ")).collect() };
    let (reasoning, content) = (words("r"), words("c"));
    let sound = format!(r#"{{"command": "run{attempt}"}}"#);
    match random.u8(..100) {
        0..25 => turn(&reasoning, &content, &[]),
        25..50 => turn(&reasoning, &content, &[&sound]),
        50..60 => turn(&reasoning, &content, &[&sound.replace('"', "'")]),
        60..70 => turn(&reasoning, &content, &[&sound.replace('}', r#", "timeout": "soon"}"#)]),
        70..78 => turn(&reasoning, &content, &[&sound[..sound.len() - 3]]),
        78..89 => turn("", &format!("<think>{reasoning}</think>{content}"), &[&sound]),
        89..99 => turn(
            &reasoning,
            &format!("{content}\n<tool_call>{{\"name\": \"bash\", \"arguments\": {sound}}}</tool_call>"),
            &[],
        ),
        _ => Upstream {
            finish_reason: Some("length".into()),
            ..turn(&(reasoning + &"And so on. ".repeat(150)), "", &[])
        },
    }
}

fn script(attempt: usize, stream: bool, random: &mut Rng) -> Script {
    let turn = defective_turn(attempt, random);
    let longest = if turn.finish_reason.is_some() { 600 } else { 40 };
    let body = if stream { turn.stream(|| random.usize(1..longest)) } else { turn.whole().into_bytes() };
    let finish = memchr::memmem::find(&body, format!("\"{}\"}}]}}\n\n", turn.finish()).as_bytes());
    let finished_at = finish.map_or(body.len(), |at| at + turn.finish().len() + 7);
    let mut answer = Answer { has_next: random.bool(), ..Answer::new(Api::Chat, body) };
    let at = random.usize(..answer.body.len());
    let event_start = memchr::memmem::rfind(&answer.body[..at], b"\n\n").map_or(0, |end| end + 2);
    let mut is_finished = false;
    match random.u8(..12) {
        0..4 => {
            answer.body.truncate(at);
            let ends = [None, Some(End::Dead), Some(End::Stall), Some(End::Shutdown)];
            answer.interruption = ends[random.usize(..4)].map(|end| (end, "server error: a fault".into()));
            is_finished = at >= finished_at;
        }
        4 => {
            (answer.status, answer.body) =
                ([400, 429, 500][random.usize(..3)], br#"{"error":{"message":"No."}}"#.to_vec())
        }
        5 => {
            let end = [End::Unreachable, End::StaleConnection][random.usize(..2)];
            (answer.body, answer.interruption) = (Vec::new(), Some((end, "server error: no answer".into())));
        }
        6 if stream => {
            let intruder = ["data: {\"error\":{\"message\":\"Overloaded.\"}}\n\n", "data: {\"choices\":[{\"del\n\n"];
            answer.body.splice(event_start..event_start, intruder[random.usize(..2)].bytes());
        }
        _ => is_finished = true,
    }
    Script { answer, finished_command: is_finished.then(|| format!("run{attempt}")) }
}

/// What a client makes of the reply, read without the product's decoder.
#[derive(Debug, Default)]
struct Client {
    text: String,
    arguments: String,
    roles: usize,
    finishes: usize,
    errors: usize,
}

impl Client {
    fn read(played: &Played, stream: bool) -> Self {
        let (mut client, output) = (Self::default(), std::str::from_utf8(&played.output).unwrap());
        let is_stream = stream && played.finished.error_status.is_none();
        assert!(!is_stream || output.ends_with("\n\n") || output.trim_end().ends_with("[DONE]"), "half an event");
        let events = output.split_terminator("\n\n").map(|event| event.strip_prefix("data: ").unwrap_or(event).trim());
        for event in events.filter(|event| *event != "[DONE]") {
            assert_eq!(client.errors, 0, "an event follows the error");
            let [error, choices] = Raw::parse(event).unwrap().fields(["error", "choices"]);
            client.errors += usize::from(!error.is_null());
            choices.items().for_each(|choice| client.read_choice(choice, if is_stream { "delta" } else { "message" }));
        }
        client
    }

    fn read_choice(&mut self, choice: Raw<'_>, part: &str) {
        let [part, finish] = choice.fields([part, "finish_reason"]);
        let [role, reasoning, content, calls] = part.fields(["role", "reasoning_content", "content", "tool_calls"]);
        self.roles += usize::from(!role.is_null());
        self.finishes += usize::from(!finish.is_null());
        self.text.extend([reasoning.text(), content.text()]);
        self.arguments.extend(calls.items().map(|call| call.get("function").get("arguments").text()));
    }

    /// Text in one channel comes from one attempt, and no word of it comes twice.
    fn check_text(&self) {
        let is_tagged = |word: &&str| matches!(word.as_bytes(), [b'r' | b'c', b'0'..=b'9', b'w', b'0'..=b'9']);
        let (mut words, mut sources) = (HashSet::new(), BTreeMap::new());
        for word in self.text.split([' ', '>']).filter(is_tagged) {
            assert!(words.insert(word), "{word} came twice");
            assert_eq!(*sources.entry(&word[..1]).or_insert(&word[1..2]), &word[1..2], "two attempts' text");
        }
    }
}

fn simulate(seed: u64) -> (Outcome, usize) {
    let random = &mut Rng::with_seed(seed);
    let (stream, budget) = (random.u8(..5) > 0, random.usize(1..=3));
    let scripts: Vec<_> = (0..8).map(|attempt| script(attempt, stream, random)).collect();
    let mut answers: Vec<_> = scripts.iter().map(|script| script.answer.clone()).collect();
    answers[7].has_next = false;
    let relay = relay(&request(json!({"stream": stream})), Settings { attempts: budget, ..Settings::default() });
    let played = play(relay, &answers, || random.usize(1..900));

    let client = Client::read(&played, stream);
    assert_eq!(client.finishes + client.errors, 1, "not exactly one ending");
    assert!(client.roles <= 1, "a second role");
    let reached = |attempt: &&Attempt| !matches!(attempt.end, End::Unreachable | End::StaleConnection);
    assert!(played.finished.report.attempts.iter().filter(reached).count() <= budget, "over the budget");
    client.check_text();
    if !client.arguments.is_empty() {
        assert_eq!(client.errors, 0, "an error after a call");
        let mut finished =
            scripts.iter().take(played.requests.len()).filter_map(|script| script.finished_command.as_ref());
        // Arguments that the model itself left open go on as they came: `{"command": "run`.
        let is_its = |command: &String| client.arguments.contains(command) || client.arguments.ends_with("run");
        assert!(finished.any(is_its), "an unfinished call");
    }
    (played.finished.report.outcome, played.requests.len())
}

#[test]
fn every_turn_keeps_the_promises_under_random_faults() {
    let mut counts = BTreeMap::new();
    for seed in 0..TURNS {
        let result = std::panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| panic!("seed {seed}"));
        *counts.entry(result).or_insert(0) += 1;
    }
    // The faults must have led everywhere, or the checks above say little.
    for outcome in [Outcome::Repaired, Outcome::Refused, Outcome::Error] {
        assert!((1..=3).all(|attempts| counts.contains_key(&(outcome, attempts))), "{counts:?}");
    }
    assert!(counts.contains_key(&(Outcome::Clean, 1)) && counts.contains_key(&(Outcome::Cut, 1)), "{counts:?}");
}
