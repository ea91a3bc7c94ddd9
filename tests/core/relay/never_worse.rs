//! The promise that nobody is worse off than with no proxy, as a seeded property.
//!
//! For any turn that the provider finished, on a route with one API, the client gets calls that the
//! schema accepts or the very turn that the provider sent, and never an error. That holds whatever
//! becomes of the attempts that follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::record::{End, Outcome};
use corrigo::relay::{Answer, Relay, play};
use corrigo::turn::Finish;
use corrigo::wire::protocol;
use fastrand::Rng;
use kit::script::{answer, request_in};
use kit::turns::{request, turn};
use serde_json::{Value, json};

/// Arguments for `bash`: sound, mendable, or beyond any rule.
fn arguments(random: &mut Rng) -> String {
    let forms = [
        r#"{"command": "ls @"}"#,
        r#"{"command": "ls @", "timeout": 5}"#,
        r#"{'command': 'ls @',}"#,
        r#"{"command": "ls @", "timeout": "5"}"#,
        r#"{"command": "ls @", "timeout": "soon"}"#,
        r#"{"timeout": @}"#,
        r#"{"command": ls @, "timeout" "background"}"#,
        r#"{"command": "ls @"#,
        r#"["ls @", 1, 2]"#,
        "ls @",
        "",
    ];
    forms[random.usize(..forms.len())].replace('@', &random.u8(..3).to_string())
}

fn finished_turn(random: &mut Rng) -> Upstream {
    let calls: Vec<_> = (0..random.usize(..4)).map(|_| arguments(random)).collect();
    let reasoning = ["", "", "A plan."][random.usize(..3)];
    let mut content = ["", "Listing.", "<think>Hm.</think>Listing."][random.usize(..3)].to_owned();
    let native = if random.u8(..3) == 0 {
        random.usize(..=calls.len())
    } else {
        calls.len()
    };
    for arguments in &calls[native..] {
        content +=
            &format!("\n<tool_call>{{\"name\": \"bash\", \"arguments\": {arguments}}}</tool_call>");
    }
    let mut turn = turn(
        reasoning,
        &content,
        &Vec::from_iter(calls[..native].iter().map(String::as_str)),
    );
    if let Some(call) = turn.tool_calls.first_mut().filter(|_| random.u8(..8) == 0) {
        call.name = "browser.open".into();
    }
    turn
}

/// A later attempt: another finished turn, a refusal, or a stream that dies before any event.
fn later_answer(api: Api, is_streamed: bool, random: &mut Rng) -> Answer {
    let error = br#"{"error": {"message": "No."}}"#.to_vec();
    match random.u8(..6) {
        0 => Answer {
            status: [400, 429, 500][random.usize(..3)],
            ..Answer::new(api, error)
        },
        1 => Answer {
            interruption: Some((End::Dead, "lost".into())),
            ..Answer::new(api, Vec::new())
        },
        _ => answer(api, &finished_turn(random), is_streamed, || {
            random.usize(1..20)
        }),
    }
}

fn fits_the_schema(arguments: &str) -> bool {
    let value: Value = serde_json::from_str(arguments).unwrap_or_default();
    value["command"].is_string() && value.get("timeout").is_none_or(Value::is_i64)
}

/// The calls of a turn and its words, in whichever channel think markup left them.
fn gist(received: &Received) -> (Vec<(&str, &str)>, String) {
    let turn = &received.turn;
    let text = [&*turn.reasoning, &*turn.content]
        .concat()
        .replace("<think>", "")
        .replace("</think>", "");
    // Messages spells no arguments as `{}`.
    let calls = turn.tool_calls.iter().map(|call| {
        (
            &*call.name,
            if call.arguments.is_empty() {
                "{}"
            } else {
                &call.arguments
            },
        )
    });
    (calls.collect(), text.split_whitespace().collect())
}

fn check(seed: u64) -> (Api, Outcome) {
    let random = &mut Rng::with_seed(seed);
    let (api, is_streamed) = (
        [Api::Chat, Api::Messages, Api::Responses][random.usize(..3)],
        random.bool(),
    );
    let chat = request(
        json!({"stream": is_streamed, "tool_choice": (["auto", "auto", "required"][random.usize(..3)])}),
    );
    let asked = request_in(api, &chat).unwrap();
    let first = answer(api, &finished_turn(random), is_streamed, || {
        random.usize(1..20)
    });
    let answers = [
        first,
        later_answer(api, is_streamed, random),
        later_answer(api, is_streamed, random),
    ];

    let relay = Relay::new(
        protocol(api).read(asked.to_string().into()),
        Arc::default(),
        seed,
    );
    let played = play(relay, &answers, || random.usize(1..500));
    let (got, report) = (Received::read(api, &played.output), &played.finished.report);
    assert_eq!(
        (&got.error, &played.finished.fault),
        (&None, &None),
        "seed {seed}"
    );

    let calls = &got.turn.tool_calls;
    let is_mended = !calls.is_empty()
        && got.finish == Some(Finish::Calls)
        && calls
            .iter()
            .all(|call| call.name == "bash" && fits_the_schema(&call.arguments));
    // An empty turn gives way to whatever the next attempt brings.
    let originals = if report.attempts[0].end == End::Empty {
        &answers[..]
    } else {
        &answers[..1]
    };
    let is_original = originals.iter().any(|answer| {
        let original = Received::read(api, &answer.body);
        let ((calls, text), (got_calls, got_text)) = (gist(&original), gist(&got));
        let shown = original.turn.content.replace("<think>Hm.</think>", "");
        calls == got_calls
            && (text == got_text
                || (originals.len() > 1 && got.turn.content.trim().ends_with(shown.trim())))
    });
    assert!(
        is_mended || is_original,
        "seed {seed}: {got}\nfor {}",
        Received::read(api, &answers[0].body)
    );
    (api, report.outcome)
}

#[test]
fn a_finished_turn_arrives_mended_or_as_it_came() {
    let mut counts = BTreeMap::new();
    for (api, outcome) in (0..6000).map(check) {
        *counts.entry((api.to_string(), outcome)).or_insert(0) += 1;
    }
    // Each API must have met clean, repaired and refused turns, or the checks say little.
    assert!(
        counts.len() == 9 && counts.values().all(|&count| count > 100),
        "{counts:?}"
    );
}
