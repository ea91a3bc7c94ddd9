//! What JSON repair promises of any text, tried on damaged source code and on random tokens.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use corrigo::basics::Completion;
use corrigo::json::{self, AnyShape, Refused, Repaired, Shape};
use corrigo::schema::Schema;
use fastrand::Rng;
use kit::json_damage::{self, Damage, Generator, Sample};
use serde_json::Value;
use strum::IntoEnumIterator;

static SOURCES: LazyLock<Vec<String>> = LazyLock::new(json_damage::stable_sources);

static SCHEMAS: LazyLock<HashMap<String, Arc<Schema>>> = LazyLock::new(|| {
    let tools = json_damage::tools();
    tools
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, tool)| (name.clone(), json_damage::schema(tool)))
        .collect()
});

/// Repairs `text`, and checks what holds of every outcome.
fn checked(text: &str, shape: impl Shape, completion: Completion) -> Result<String, Refused> {
    let outcome = json::repair(text, shape.clone(), completion);
    let Repaired {
        text: repaired,
        edits,
    } = outcome.inspect_err(|refused| {
        assert!(text.is_char_boundary(refused.at), "{refused} in {text:?}");
        assert!(json::REFUSALS.contains(&refused.reason), "{refused}");
        assert_ne!(
            (refused.reason.name, refused.at),
            ("syntax", text.len()),
            "the edits to {text:?} do not parse"
        );
    })?;
    assert!(
        edits.is_sorted_by(|edit, next| edit.at().end <= next.at().start),
        "{text:?}: {edits:?}"
    );
    assert_eq!(
        json::splice(text, edits.iter().map(|edit| (edit.at(), edit.with()))),
        repaired
    );
    serde_json::from_str::<serde::de::IgnoredAny>(&repaired).unwrap();
    let again = json::repair(&repaired, shape, completion).unwrap();
    assert_eq!((&again.text, again.edits.len()), (&repaired, 0));
    Ok(repaired)
}

/// The arguments that a client would get for `text`, if any.
fn arguments(tool: &str, text: &str) -> Option<Value> {
    let schema = &SCHEMAS[tool];
    let repaired = checked(text, schema.root(), Completion::Proven)
        .ok()
        .filter(|repaired| schema.accepts(repaired))?;
    Some(serde_json::from_str(&repaired).unwrap())
}

#[test]
fn damaged_calls_come_back_exactly_or_not_at_all() {
    let (mut generator, mut random) = (Generator::new(&SOURCES, 1), Rng::with_seed(1));
    let (mut broken, mut exact) = (0, 0);
    for _ in 0..400 {
        let (tool, call) = generator.call();
        let texts = Damage::iter().map(|damage| json_damage::write(&call, damage, &mut random));
        for text in texts.filter(|text| {
            !serde_json::from_str::<Value>(text).is_ok_and(|value| value.is_object())
        }) {
            broken += 1;
            if let Some(repaired) = arguments(tool, &text) {
                assert_eq!(repaired, call, "{text}");
                exact += 1;
            }
        }
    }
    println!("{exact} of {broken} are exact");
    assert!(exact * 100 >= broken * 97);
}

#[test]
fn most_raw_quotes_are_recovered() {
    let mut generator = Generator::new(&SOURCES, 2);
    let samples = std::iter::repeat_with(|| generator.damaged(Damage::RawQuotes)).take(1000);
    let exact = samples
        .filter(|Sample { tool, text, truth }| arguments(tool, text) == *truth)
        .count();
    println!("{exact} of 1000 are exact");
    assert!(exact >= 900);
}

#[test]
fn needless_backslashes_never_reach_a_value() {
    let mut generator = Generator::new(&SOURCES, 8);
    for Sample { tool, text, .. } in std::iter::repeat_with(|| generator.overescaped()).take(500) {
        assert_eq!(arguments(tool, &text), None, "{text}");
    }
}

#[test]
fn cut_calls_are_never_closed() {
    let mut generator = Generator::new(&SOURCES, 3);
    for Sample { tool, text, .. } in std::iter::repeat_with(|| generator.cut()).take(1000) {
        assert_eq!(arguments(tool, &text), None, "{text}");
    }
}

#[test]
fn no_prefix_of_a_valid_call_is_closed_without_proof_of_its_end() {
    let mut generator = Generator::new(&SOURCES, 4);
    for (tool, call) in std::iter::repeat_with(|| generator.call()).take(15) {
        let text = call.to_string();
        for (end, _) in text.char_indices().skip(1).take(600) {
            assert!(
                checked(&text[..end], SCHEMAS[tool].root(), Completion::Unproven).is_err(),
                "{}",
                &text[..end]
            );
        }
    }
}

#[test]
fn a_mistyped_bracket_or_delimiter_never_changes_a_value() {
    let mut generator = Generator::new(&SOURCES, 5);
    for Sample { tool, text, truth } in std::iter::repeat_with(|| generator.mistyped()).take(1000) {
        let repaired = arguments(tool, &text);
        assert!(repaired.is_none() || repaired == truth, "{text}");
    }
}

#[test]
fn valid_calls_have_no_edits_however_the_turn_ended() {
    let mut generator = Generator::new(&SOURCES, 6);
    for (tool, call) in std::iter::repeat_with(|| generator.call()).take(200) {
        for (text, completion) in [
            (call.to_string(), Completion::Cut),
            (format!(" {call:#}\n"), Completion::Proven),
        ] {
            assert_eq!(
                json::repair(&text, SCHEMAS[tool].root(), completion),
                Ok(Repaired {
                    text,
                    edits: Vec::new()
                })
            );
        }
    }
}

#[test]
fn random_tokens_keep_every_promise() {
    #[rustfmt::skip]
    const TOKENS: [&str; 44] = [
        "{", "}", "}", "[", "]", ",", ", ", ":", "\"", "\"", "\"", "'", "“", "”", "’", " ", "\n", "\u{1}", "\u{a0}", "é",
        "\\", "\\n", "\\\"", "\\\\", "\\'", "\\d", "\\x1b", "\\ud83d", "\\ude00", "C:\\", "//", "/*", "*/", "```", "<|x|>",
        "\"command\": ", "\"é\":", "timeout", "True", "null", "1", "-0.", "(", "{}",
    ];
    const FRAMES: [(&str, &str); 7] = [
        ("", ""),
        ("{", "}"),
        ("{\"command\": \"", "\"}"),
        ("{'command': '", "'}"),
        ("[\"", "\"]"),
        ("{“a”: “", "”}"),
        ("\"{\\\"a\\\": ", "}\""),
    ];
    let mut random = Rng::with_seed(7);
    let mut repairs = 0;
    for _ in 0..60_000 {
        let (start, end) = random.choice(FRAMES).unwrap();
        let middle: String = (0..random.usize(..9))
            .map(|_| random.choice(TOKENS).unwrap())
            .collect();
        let text = [start, &middle, end].concat();
        let outcome = checked(&text, AnyShape, Completion::Proven);
        if serde_json::from_str::<Value>(&text)
            .is_ok_and(|value| value.is_object() || value.is_array())
        {
            assert_eq!(outcome.as_ref(), Ok(&text));
        } else {
            repairs += usize::from(outcome.is_ok());
        }
        let _ = checked(&text, SCHEMAS["bash"].root(), Completion::Unproven);
        if let Ok(Repaired { text: found, edits }) =
            json::repair_content(&text, AnyShape, Completion::Proven, |_| true)
        {
            assert_eq!(
                json::splice(&text, edits.iter().map(|edit| (edit.at(), edit.with()))),
                found
            );
        }
    }
    assert!(repairs > 5000, "only {repairs} texts were repaired");
}

#[test]
fn the_check_of_structure_agrees_with_a_parse_where_strings_are_sound() {
    const PIECES: [&str; 10] = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "1",
        " ",
        r#""a\"]""#,
        r#""\\""#,
    ];
    let mut random = Rng::with_seed(1);
    let mut valid = 0;
    for _ in 0..20_000 {
        let mut text: String = (0..random.usize(1..7))
            .map(|_| PIECES[random.usize(..10)])
            .collect();
        text.extend((random.u8(..9) == 0).then_some('"'));
        let is_valid = json::Raw::is_valid(&text);
        assert_eq!(
            json::Raw::parse_structure(&text).is_ok(),
            is_valid,
            "{text}"
        );
        valid += usize::from(is_valid);
    }
    assert!(valid > 500);
}
