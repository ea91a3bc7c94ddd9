//! Seeded properties of the relay and the parts in front of its decoders.

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::json::{Raw, unescape};
use corrigo::record::Outcome;
use corrigo::relay::{Answer, Relay, play};
use corrigo::settings::Settings;
use corrigo::wire::protocol;
use fastrand::Rng;
use kit::turns::{awkward_text, relay, request, run, turn};
use serde_json::{Value, json};

use crate::corpus::{CASES, TOOLBOX};

fn sound_turn(random: &mut Rng) -> Upstream {
    let mut text = |most| {
        let words = random.usize(..most);
        awkward_text(random, words)
    };
    let (reasoning, content) = (text(10), format!("Well, {}", text(30)));
    let calls = [
        json!({"command": text(20)}).to_string(),
        format!("{{ \"timeout\":5,\n\"command\" : {}}}", json!(text(5))),
    ];
    turn(
        &reasoning,
        &content,
        &calls.each_ref().map(String::as_str)[..random.usize(..3)],
    )
}

/// The same events in another of the spellings that the standard allows.
fn respelled(stream: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    let mut stream = String::from_utf8(stream).unwrap();
    if random.bool() {
        let comment = |event: &str| {
            format!(
                "{event}{}",
                if random.u8(..8) == 0 {
                    ": waiting\n\n"
                } else {
                    ""
                }
            )
        };
        stream = stream.split_inclusive("\n\n").map(comment).collect();
    }
    if random.bool() {
        stream = stream.replace("\ndata: ", "\ndata:");
    }
    stream
        .replace('\n', ["\n", "\r\n", "\r"][random.usize(..3)])
        .into_bytes()
}

#[test]
fn sound_turns_keep_their_bytes() {
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let (turn, stream) = (sound_turn(random), random.u8(..4) > 0);
        let body = if stream {
            respelled(turn.stream(|| random.usize(1..9)), random)
        } else {
            turn.whole().into_bytes()
        };
        let (request, most) = (request(json!({"stream": stream})), random.usize(1..600));
        let answers = [Answer::new(Api::Chat, body)];
        let played = play(relay(&request, Settings::default()), &answers, || {
            random.usize(1..=most)
        });
        assert!(
            played.output == answers[0].body,
            "seed {seed}: {:?}",
            played.finished.report
        );
        assert_eq!(
            played.finished.report.outcome,
            Outcome::Clean,
            "seed {seed}"
        );
        assert_eq!(played.requests, [request.to_string()], "seed {seed}");
    }
}

#[test]
fn a_long_call_in_tiny_pieces_keeps_its_bytes() {
    let random = &mut Rng::with_seed(1);
    let arguments = json!({"command": awkward_text(random, 3000)}).to_string();
    let answer = Answer::new(
        Api::Chat,
        turn("", "", &[&arguments]).stream(|| random.usize(1..3)),
    );
    let (played, _) = run(
        &request(json!({})),
        Settings::default(),
        std::slice::from_ref(&answer),
    );
    assert!(answer.body.len() > 2 << 20 && played.output == answer.body);
}

#[test]
fn chunking_never_changes_the_result() {
    let is_short = |case: &&corrigo::case::Case| {
        case.upstream.frames.is_none() && case.upstream.whole().len() < 2000
    };
    let cases = CASES
        .iter()
        .filter(|case| is_short(case) && case.upstream.cycle.is_none());
    for (seed, case) in cases.enumerate() {
        let random = &mut Rng::with_seed(seed as u64);
        let results: Vec<_> = [1, 4, 30, 1000]
            .into_iter()
            .map(|most| {
                let request =
                    protocol(Api::Chat).read(case.chat_request(&TOOLBOX, true).unwrap().into());
                let answers = [Answer::new(
                    Api::Chat,
                    case.upstream.stream(|| random.usize(1..=most)),
                )];
                let played = play(Relay::new(request, Default::default(), 1), &answers, || {
                    random.usize(1..400)
                });
                let mut rules: Vec<_> = played
                    .finished
                    .report
                    .log
                    .repairs
                    .into_iter()
                    .map(|repair| repair.rule)
                    .collect();
                rules.sort();
                let mut received = Received::read(Api::Chat, &played.output);
                // How much text precedes an error depends on when the fault showed.
                received.turn = if received.error.is_some() {
                    Default::default()
                } else {
                    received.turn
                };
                (received, rules, played.finished.report.outcome)
            })
            .collect();
        results
            .iter()
            .for_each(|result| assert_eq!(*result, results[0], "{}", case.id));
    }
}

/// Reads of one byte never hold a whole frame, so they never take the shortcut.
#[test]
fn the_shortcut_agrees_with_the_decoder() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let stream = String::from_utf8(sound_turn(random).stream(|| random.usize(1..9))).unwrap();
        let pad = |event: &str| {
            event.replace(
                "null}]}",
                &format!(
                    "null}}],\"obfuscation\":\"{}\"}}",
                    "x".repeat(random.usize(..9))
                ),
            )
        };
        let mut body = stream
            .split_inclusive("\n\n")
            .map(pad)
            .collect::<String>()
            .into_bytes();
        for _ in 0..random.usize(..3) {
            // Damage where the shortcut has a hole is what it could most easily let through.
            let quotes: Vec<_> = memchr::memmem::find_iter(&body, "\":\"").collect();
            let damage: &[&[u8]] = &[
                b"\\",
                b"\"",
                b"\\ud83d",
                b"\\ude00",
                b"\\u12",
                b"\n",
                b"\xff",
                b"\",\"role\":\"x",
            ];
            let at = quotes[random.usize(..quotes.len())] + 3;
            body.splice(at..at, damage[random.usize(..damage.len())].iter().copied());
        }
        let answers = [Answer::new(Api::Chat, body)];
        let [general, shortcut] = [1, usize::MAX].map(|size| {
            play(
                relay(&request(json!({})), Settings::default()),
                &answers,
                || size,
            )
        });
        assert_eq!(
            general.finished.report, shortcut.finished.report,
            "seed {seed}"
        );
        assert!(general.output == shortcut.output, "seed {seed}");
    }
}

#[test]
fn a_stream_cut_before_its_finish_ends_in_an_error_and_no_call() {
    let stream = turn("Hm.", "Sure.", &[r#"{"command": "rm -rf ./cache/old"}"#]).stream(|| 9);
    let finish = memchr::memmem::find(&stream, b"\"tool_calls\"}]}\n\n").unwrap() + 17;
    for cut in 0..=stream.len() {
        let (played, received) = run(
            &request(json!({})),
            Settings::default(),
            &[Answer::new(Api::Chat, stream[..cut].to_vec())],
        );
        let has_call = memchr::memmem::find(&played.output, b"tool_calls").is_some();
        assert_eq!(
            (received.error.is_some(), has_call),
            (cut < finish, cut >= finish),
            "cut at {cut}"
        );
    }
}

fn random_value(random: &mut Rng, depth: usize) -> Value {
    let count = random.usize(..4);
    match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => json!(awkward_text(random, count * count) + ["", "\\", "\\\\\""][random.usize(..3)]),
        1 => json!(random.i32(..)),
        2 => [json!(null), json!(true), json!(1.5)][random.usize(..3)].clone(),
        3 => (0..count)
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => (0..count)
            .map(|_| (awkward_text(random, 2), random_value(random, depth - 1)))
            .collect(),
    }
}

fn rebuilt(raw: Raw<'_>) -> Value {
    match raw.escaped() {
        Some(escaped) => json!(unescape(escaped)),
        None if raw.is_object() => raw
            .members()
            .map(|(key, value)| (key, rebuilt(value)))
            .collect(),
        None if raw.is_array() => raw.items().map(rebuilt).collect(),
        None => serde_json::from_str(raw.source()).unwrap(),
    }
}

#[test]
fn the_raw_reader_agrees_with_serde_json() {
    for seed in 0..2000 {
        let value = random_value(&mut Rng::with_seed(seed), 4);
        for text in [
            format!("{value}"),
            format!("{value:#}").replace('😀', "\\ud83d\\ude00"),
        ] {
            assert_eq!(rebuilt(Raw::new(&text)), value, "seed {seed}");
        }
    }
}

#[test]
fn the_fields_of_items_are_those_that_each_item_has() {
    for seed in 0..2000 {
        let random = &mut Rng::with_seed(seed);
        let items: Value = (0..4)
            .map(|_| json!({"a": random_value(random, 2), "z": random_value(random, 2)}))
            .collect();
        for text in [
            format!("{items:#}"),
            json!([random_value(random, 2), items[0], {}, items[1]]).to_string(),
        ] {
            let (list, keys) = (Raw::new(&text), ["a", "missing"]);
            let one_by_one: Vec<_> = list.items().map(|item| (item, item.fields(keys))).collect();
            assert_eq!(
                list.items_with_fields(keys).collect::<Vec<_>>(),
                one_by_one,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_token_that_comes_twice_is_no_cumulative_piece() {
    let cut = Upstream {
        finish_reason: Some("length".into()),
        ..turn("", "", &["{{{{"])
    };
    for size in [1, 2, 4] {
        let (played, received) = run(
            &request(json!({})),
            Settings::default(),
            &[Answer::new(Api::Chat, cut.stream(|| size))],
        );
        assert_eq!(
            (
                &*received.turn.tool_calls[0].arguments,
                &played.finished.report.log.repairs[..]
            ),
            ("{{{{", &[][..])
        );
    }
}

#[test]
fn a_message_is_read_the_same_whether_its_role_or_its_parts_come_first() {
    let parts = r#""content": [0, {"text": "a", "type": "text"}, {"type": "image", "source": {"text": "b"}}, {"type": "text", "text": "c"}]"#;
    for (api, list) in [
        (Api::Chat, "messages"),
        (Api::Messages, "messages"),
        (Api::Responses, "input"),
    ] {
        for message in [
            format!(r#"{{"role": "user", {parts}}}"#),
            format!(r#"{{{parts} , "role": "user"}}"#),
        ] {
            let request = protocol(api).read(format!(r#"{{"{list}": [{message}]}}"#).into());
            assert_eq!(request.history.last_user_text(), "a\nc", "{api}: {message}");
        }
    }
}

#[test]
fn text_after_an_example_in_a_sentence_keeps_its_order() {
    let call = "<invoke name=\"bash\">\n<parameter name=\"command\">ls</parameter>\n</invoke>\n";
    let example = format!(
        "It prints <function_calls>\n{call}{call}</function_calls>, sadly.\nThe end <b>\nof it, truly."
    );
    for size in 1..40 {
        let answer = Answer::new(
            Api::Chat,
            turn("", &format!("<think>Hm.</think>{example}"), &[]).stream(|| size),
        );
        assert_eq!(
            run(&request(json!({})), Settings::default(), &[answer])
                .1
                .turn
                .content,
            example,
            "pieces of {size}"
        );
    }
}
