//! The loop detector.

use corrigo::basics::Channel::{self, Arguments, Content, Reasoning};
use corrigo::case::Upstream;
use corrigo::mend::answer::loops::{self, AfterCut, Loops};
use corrigo::record::{End, Loop};
use corrigo::settings::Settings;
use corrigo::turn::{Format, Request};
use fastrand::Rng;
use kit::turns::{arguments_of, request, run, streamed, turn, whole};
use serde_json::{Value, json};

const LINE: &str = "I will not push to the main branch on a Friday.\n";

fn asking(message: &str) -> Request {
    corrigo::wire::protocol(corrigo::Api::Chat).read(
        json!({"messages": [{"role": "user", "content": message}]})
            .to_string()
            .into(),
    )
}

fn judge(channel: Channel, text: &str, request: &Request) -> Option<Loop> {
    Loops::default().push(channel, text, request, &Settings::default())
}

fn rule(channel: Channel, text: &str) -> Option<String> {
    judge(channel, text, &Request::default()).map(|found| found.rule.into_owned())
}

fn judge_in_pieces(
    channel: Channel,
    mut text: &str,
    request: &Request,
    most: usize,
    rng: &mut Rng,
) -> Option<Loop> {
    let (mut loops, settings) = (Loops::default(), Settings::default());
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(rng.usize(1..=most)));
        if let Some(found) = loops.push(channel, piece, request, &settings) {
            return Some(found);
        }
        text = rest;
    }
    None
}

/// Appends `unit` to `text` up to 64 KB, with a counter in place of `{n}`.
fn unrolled(text: &str, unit: &str) -> String {
    let mut text = text.to_owned();
    for n in 1.. {
        if unit.is_empty() || text.len() >= 64 << 10 {
            break;
        }
        text += &unit.replace("{n}", &n.to_string());
    }
    text
}

#[test]
fn the_corpus_is_judged_right_however_it_is_cut() {
    let files = [
        include_str!("../../corpus/loops.jsonl"),
        include_str!("../../corpus/loop-rules.jsonl"),
        include_str!("../../corpus/loop-limits.jsonl"),
        include_str!("../../corpus/reports.jsonl"),
    ];
    let (mut rng, mut fired) = (Rng::with_seed(1), Vec::new());
    for line in files.iter().flat_map(|file| file.lines()) {
        let case: Value = serde_json::from_str(line).unwrap();
        let (id, turn) = (&case["id"], &case["upstream"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let prompts = list(&case["request"]["messages"])
            .into_iter()
            .filter(|message| message["role"] != "tool");
        let mut request = asking(
            &prompts
                .map(|message| text(&message["content"]) + "\n")
                .collect::<String>(),
        );
        request.format = case["request"]
            .get("response_format")
            .map(|_| Format::default());
        let arguments = list(&turn["tool_calls"])
            .iter()
            .map(|call| text(&call["arguments"]))
            .collect();

        for (channel, written) in [
            (Reasoning, text(&turn["reasoning"])),
            (Content, text(&turn["content"])),
            (Arguments, arguments),
        ] {
            let loops = turn["loop"]["in"] == channel.to_string();
            let written = if loops {
                unrolled(&written, &text(&turn["loop"]["repeat"]))
            } else {
                written
            };
            let found = judge(channel, &written, &request);
            assert_eq!(found.is_some(), loops, "{id} in {channel}: {found:?}");
            for most in [1, 9, 700] {
                assert_eq!(
                    judge_in_pieces(channel, &written, &request, most, &mut rng),
                    found,
                    "{id}, by {most}"
                );
            }
            fired.extend(found.map(|found| found.rule));
        }
    }
    for rule in loops::RULES {
        assert!(
            fired.iter().any(|name| name == rule.name),
            "no case for {}",
            rule.name
        );
    }
}

#[test]
fn source_and_docs_are_no_loop() {
    for file in kit::texts::all() {
        for (channel, text) in [
            (Content, &file),
            (Arguments, &Value::from(file.as_str()).to_string()),
        ] {
            assert_eq!(
                rule(channel, text),
                None,
                "{}",
                file.lines().next().unwrap()
            );
        }
    }
}

#[test]
fn any_cycle_up_to_8_kb_is_caught() {
    let text = include_str!("../../corpus/dialects.jsonl");
    let mut rng = Rng::with_seed(2);
    for round in 0..150 {
        let from = text.floor_char_boundary(rng.usize(3_000..text.len() - 8_200));
        let len = rng.usize(1..=if round % 2 == 0 { 8_100 } else { 200 });
        let unit = &text[from..text.ceil_char_boundary(from + len)];
        let lead = &text[text.floor_char_boundary(from - rng.usize(..3_000))..from];
        let channel = [Reasoning, Content, Arguments][round % 3];
        let written = lead.to_owned() + &unit.repeat(70_000 / unit.len());
        let found = judge(channel, &written, &Request::default());
        assert!(
            found.is_some(),
            "round {round}: {} bytes in {channel}",
            unit.len()
        );
        assert_eq!(
            judge_in_pieces(channel, &written, &Request::default(), 9, &mut rng),
            found,
            "round {round}"
        );
    }
}

#[test]
fn each_kind_of_text_has_its_limit() {
    for (channel, lead, unit, rule, limit) in [
        (Reasoning, "", LINE, loops::PROSE, 1_024),
        (Content, "<think>", LINE, loops::PROSE, 1_024),
        (Content, "\n[THINK]", LINE, loops::PROSE, 1_024),
        (
            Content,
            "<think>Plan, at some length, what to say.</think>",
            LINE,
            loops::PROSE,
            128 * LINE.len(),
        ),
        (Content, "", LINE, loops::PROSE, 128 * LINE.len()),
        (Content, "", "No way. ", loops::PROSE, 4_096),
        (Reasoning, "", "!", loops::UNBROKEN, 2_048),
        (Content, "", "!", loops::UNBROKEN, 12_288),
        (Content, "", "R U R' U' ", loops::FIGURES, 6_144),
        (Content, "", "91*2+58\n", loops::FIGURES, 6_144),
        (Content, "", "0,", loops::FIGURES, 16_384),
        (Content, "```\n", LINE, loops::CODE, 8_192),
        (Content, "1. Run:\n   ```sh\n", LINE, loops::CODE, 8_192),
        (
            Content,
            "```\nls\n```\n",
            LINE,
            loops::PROSE,
            128 * LINE.len(),
        ),
        (Content, "\n[\"", LINE, loops::CODE, 8_192),
        (Arguments, "", LINE, loops::CODE, 16_384),
        (Arguments, "", "0, ", loops::FIGURES, 49_152),
        (Content, "", " \n", loops::BLANKS, 12_288),
        (Arguments, "", "\\n\\t", loops::BLANKS, 24_576),
    ] {
        let found = judge(channel, &unrolled(lead, unit), &Request::default()).unwrap();
        assert_eq!(found.rule, rule.name, "{lead}{unit}");
        assert!(
            (limit..limit + 256).contains(&found.end),
            "{lead}{unit}: {found:?}"
        );
    }
}

#[test]
fn a_loop_is_placed_in_the_text_as_it_was_written() {
    let (lead, unit) = (
        Value::from(kit::texts::RUST).to_string(),
        r#"print(\"again\")\n"#,
    );
    let found = judge(Arguments, &unrolled(&lead, unit), &Request::default()).unwrap();
    assert_eq!(found.period, Some(unit.len()));
    assert!(found.start.abs_diff(lead.len()) <= 192, "{found:?}");
}

#[test]
fn bare_numbers_may_count_for_ever() {
    assert_eq!(rule(Content, &unrolled("", "{n}, ")), None);
}

#[test]
fn numbers_are_counters_only_if_their_step_is_constant() {
    let rows = |value: fn(u64) -> u64| -> String {
        (0..4_000)
            .map(|n| format!("INSERT INTO stock VALUES ({n}, {});\n", value(n)))
            .collect()
    };
    for counter in [|_| 7, |n| 25 * n, |n| 90_000 - 3 * n] {
        assert!(
            rule(Reasoning, &rows(counter))
                .unwrap()
                .ends_with("-counter")
        );
    }
    for data in [|n| n * n, |n| n * 7_919 % 101, |n| n / 30] {
        assert_eq!(rule(Reasoning, &rows(data)), None);
    }
}

#[test]
fn data_passes_in_one_attempt_whether_the_model_or_the_token_limit_ends_it() {
    fn hanoi(disks: u32, [from, to, spare]: [char; 3]) -> String {
        let Some(rest) = disks.checked_sub(1) else {
            return String::new();
        };
        let step = format!("Move the top disk from peg {from} to peg {to}.\n");
        hanoi(rest, [from, spare, to]) + &step + &hanoi(rest, [spare, to, from])
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let labels: String = (0..2_000)
        .map(|_| ["positive\n", "negative\n", "not relevant\n"][rng.usize(..3)])
        .collect();
    let inserts = unrolled("", "INSERT INTO seats VALUES ({n}, 'free', NULL);\n");
    let checklist = unrolled(
        "",
        "- [ ] Day {n}: walk for thirty minutes, and note your pulse.\n",
    );
    let silence = format!("UklGRiQfAABXQVZF{}", "A".repeat(10_668));
    let passes = |upstream: Upstream| {
        let (played, got) = run(
            &request(json!({})),
            Settings::default(),
            &[streamed(&upstream)],
        );
        played.requests.len() == 1 && got.error.is_none()
    };
    for text in [
        &labels,
        &inserts,
        &checklist,
        &silence,
        &hanoi(10, ['A', 'C', 'B']),
    ] {
        assert!(passes(turn("", text, &[])), "{}", &text[..40]);
        assert!(
            passes(turn("", "", &[&json!({"command": text}).to_string()])),
            "{}",
            &text[..40]
        );
    }
    for text in [&labels, &inserts[..20_000], &checklist[..20_000]] {
        assert!(
            passes(Upstream {
                finish_reason: Some("length".into()),
                ..turn("", text, &[])
            }),
            "{}",
            &text[..40]
        );
    }
}

#[test]
fn reasoning_in_the_last_of_several_attempts_has_the_limits_of_content() {
    let mut loops = Loops::default();
    (loops.after_cut, loops.follows_cut) = (AfterCut::Error, true);
    let found = loops
        .push(
            Reasoning,
            &unrolled("", LINE),
            &Request::default(),
            &Settings::default(),
        )
        .unwrap();
    assert_eq!(
        found.end,
        judge(Content, &unrolled("", LINE), &Request::default())
            .unwrap()
            .end
    );
}

#[test]
fn the_last_attempt_runs_on_and_its_end_decides() {
    let card = "<div class='card'><h2>A title goes here</h2><p>A line of text goes here.</p></div>";
    for (unit, is_cut_early) in [
        ("<li id='item-{n}'>An item</li>", false),
        (card, true),
        ("0, ", true),
    ] {
        let arguments = json!({"command": unrolled("", unit)}).to_string();
        for (content, attempts) in [("", 3), ("I will write the file.", 1)] {
            let ended = turn("", content, &[&arguments]);
            let (played, got) = run(
                &request(json!({})),
                Settings::default(),
                &[streamed(&ended)],
            );
            let asked = if is_cut_early { attempts } else { 1 };
            assert_eq!(
                (played.requests.len(), arguments_of(&got)),
                (asked, vec![&*arguments])
            );

            let endless = Upstream {
                finish_reason: Some("length".into()),
                ..turn("", content, &[&arguments[..60_000]])
            };
            let (played, got) = run(
                &request(json!({})),
                Settings::default(),
                &[streamed(&endless)],
            );
            assert!(got.error.is_some());
            assert_eq!(played.finished.report.attempts[attempts - 1].end, End::Loop);
        }
    }
}

#[test]
fn only_repetition_that_reaches_the_token_limit_makes_an_unstreamed_reply_a_loop() {
    let source = kit::texts::RUST;
    let asked = json!({"stream": false, "messages": [{"role": "system", "content": "Write each line 500 times."}]});
    for (fields, content, is_loop) in [
        (json!({"stream": false}), LINE.repeat(60), true),
        (json!({"stream": false}), LINE.repeat(20), false),
        (json!({"stream": false}), LINE.repeat(400) + source, false),
        (json!({"stream": false}), source.repeat(2), false),
        (asked, LINE.repeat(60), false),
    ] {
        let cut = Upstream {
            finish_reason: Some("length".into()),
            ..turn("", &content, &[])
        };
        let (played, _) = run(&request(fields), Settings::default(), &[whole(&cut)]);
        assert_eq!(
            !played.finished.report.loops.is_empty(),
            is_loop,
            "{} bytes",
            content.len()
        );
    }
    let cut = Upstream {
        finish_reason: Some("length".into()),
        ..turn(&LINE.repeat(60), "", &[])
    };
    let (played, _) = run(
        &request(json!({"stream": false})),
        Settings::default(),
        &[whole(&cut)],
    );
    assert_eq!(played.finished.report.loops[0].channel, Reasoning);
}

#[test]
fn the_copies_that_were_asked_for_pass_and_endless_ones_do_not() {
    let pasted = format!("{} Now write it 300 times.", "é".repeat(2_000));
    for (message, copies) in [
        ("Write it 300 times, as in ticket 9000.", 300),
        ("Write it 1,000 times.", 1_000),
        ("I need 400 identical rows", 400),
        ("Say it Two Hundred times", 200),
        ("把这句话写五百遍", 500),
        ("Напиши это 350 раз", 350),
        ("200 of these, please", 200),
        (&pasted, 300),
    ] {
        let (request, text) = (
            asking(message),
            LINE.repeat(copies)
                + "That is all of them. Tell me if you need any more of these lines, or another sentence.",
        );
        assert!(rule(Content, &text).is_some());
        assert_eq!(judge(Content, &text, &request), None, "{message}");
        assert!(judge(Reasoning, &text, &request).is_some(), "{message}");
        assert!(
            judge(Content, &LINE.repeat(copies * 6), &request).is_some(),
            "{message}"
        );
    }
}

#[test]
fn copies_of_a_long_paragraph_may_be_asked_for() {
    let paragraph: String = ('a'..='z')
        .map(|letter| format!("The word for {letter} comes next. "))
        .collect();
    assert_eq!(rule(Content, &paragraph.repeat(20)), None);
    assert!(rule(Content, &paragraph.repeat(30)).is_some());
    assert_eq!(
        judge(
            Content,
            &paragraph.repeat(30),
            &asking("Give me 30 paragraphs of filler.")
        ),
        None
    );
}

#[test]
fn a_number_that_counts_nothing_allows_16_kb_at_most() {
    let found = judge(
        Content,
        &unrolled("", LINE),
        &asking("Why does port 8080 refuse me?"),
    )
    .unwrap();
    assert!((16_384..16_576).contains(&found.end), "{found:?}");
}

#[test]
fn tolerance_multiplies_the_limits() {
    for (loop_tolerance, limit) in [(0.25, 1_536), (4.0, 24_576)] {
        let settings = Settings {
            loop_tolerance,
            ..Settings::default()
        };
        let (mut loops, request) = (Loops::default(), Request::default());
        let lines = (1..1_000)
            .find(|_| loops.push(Content, LINE, &request, &settings).is_some())
            .unwrap();
        assert!(
            (limit..limit + 192).contains(&(lines * LINE.len())),
            "{lines} lines"
        );
        assert_eq!(
            loops.push(Content, &LINE.repeat(1_000), &request, &settings),
            None,
            "a loop is reported once"
        );
    }
}

#[test]
fn a_rule_that_is_off_leaves_the_others_on() {
    let settings = Settings {
        rules_off: vec![loops::UNBROKEN],
        ..Settings::default()
    };
    let cut =
        |unit| Loops::default().push(Content, &unrolled("", unit), &Request::default(), &settings);
    assert_eq!(cut("!"), None);
    assert!(cut(LINE).is_some());
}
