//! Bytes a second through JSON repair, beside the `jsonrepair` crate.
//!
//! `cargo bench --bench json`. The cost is linear if a shape has the same rate at both of its
//! sizes.

#![allow(clippy::unwrap_used)]

use corrigo::basics::Completion;
use corrigo::json::{AnyShape, repair};
use divan::Bencher;
use divan::counter::BytesCount;
use kit::json_damage::{self as damage, Damage};
use serde_json::{Value, json};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];

fn main() {
    divan::main();
}

/// Ten calls that each write `size` bytes of this project's code, and that corrigo repairs after
/// `damage`.
fn calls(size: usize, damage: Option<Damage>) -> Vec<String> {
    let schema = damage::schema(&damage::tools()["write_file"]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut write = |content: &str| -> (String, Value) {
        let call = json!({"path": "src/a.rs", "content": content});
        (
            damage.map_or_else(
                || call.to_string(),
                |damage| damage::write(&call, damage, &mut random),
            ),
            call,
        )
    };
    // A refusal can come early, and would flatter the rate.
    let is_repaired = |text: &str| repair(text, schema.root(), Completion::Proven).is_ok();
    let sources = damage::own_sources();
    let code: String = sources
        .into_iter()
        .filter(|source| is_repaired(&write(source).0))
        .collect();
    let mut lines = code.split_inclusive('\n').cycle();
    let contents = std::iter::repeat_with(|| {
        let mut content = String::new();
        while content.len() < size {
            content.push_str(lines.next().unwrap());
        }
        content
    });
    let is_as_meant = |text: &String| {
        is_repaired(text) && serde_json::from_str::<Value>(text).is_ok() == damage.is_none()
    };
    let calls: Vec<_> = contents
        .take(1000)
        .map(|content| write(&content).0)
        .filter(is_as_meant)
        .take(10)
        .collect();
    assert_eq!(
        calls.len(),
        10,
        "too few calls of {size} bytes are repaired"
    );
    calls
}

fn measure<T>(bencher: Bencher<'_, '_>, texts: &[String], repair: impl Fn(&str) -> T) {
    let bytes = BytesCount::new(texts.iter().map(String::len).sum::<usize>());
    bencher.counter(bytes).bench_local(|| {
        texts
            .iter()
            .for_each(|text| drop(divan::black_box(repair(text))))
    });
}

macro_rules! beside_jsonrepair {
    ($($group:ident: $damage:expr,)*) => {$(
        mod $group {
            use super::*;

            #[divan::bench(args = SIZES)]
            fn corrigo(bencher: Bencher<'_, '_>, size: usize) {
                let schema = damage::schema(&damage::tools()["write_file"]);
                measure(bencher, &calls(size, $damage), |text| repair(text, schema.root(), Completion::Proven));
            }

            #[divan::bench(args = SIZES, max_time = 1)]
            fn jsonrepair(bencher: Bencher<'_, '_>, size: usize) {
                let options = ::jsonrepair::Options::default();
                measure(bencher, &calls(size, $damage), |text| ::jsonrepair::repair_to_string(text, &options));
            }
        }
    )*};
}

beside_jsonrepair! {
    clean: None,
    raw_quotes: Some(Damage::RawQuotes),
    raw_newlines: Some(Damage::RawNewlines),
    python: Some(Damage::Python),
    trailing_commas: Some(Damage::BareKeysAndTrailingCommas),
}

macro_rules! worst_cases {
    ($($shape:ident: $start:literal, $unit:literal, $end:expr;)*) => {
        mod worst_case {
            use super::*;
            $(
                #[divan::bench(args = [10_000, 100_000])]
                fn $shape(bencher: Bencher<'_, '_>, size: usize) {
                    let units = (0..size / $unit.len()).map(|count| $unit.replace("#####", &format!("{count:05}")));
                    let text = [$start, &units.collect::<String>(), $end].concat();
                    measure(bencher, &[text], |text| repair(text, AnyShape, Completion::Proven));
                }
            )*
        }
    };
}

worst_cases! {
    only_quotes: r#"{"a": "x "#, r#""""#, r#" y"}"#;
    doubtful_quotes: r#"{"a": "{"#, r#""k": "v", "#, r#"}"}"#;
    sixteen_passes: r#"{"a": "x "#, r#"g("x") "#, &(r#"["y"], "k": 1 "#.repeat(15) + r#"z"}"#);
    open_brackets: r#"{"a": "x "#, r#"({["y", "#, r#""}"#;
    open_comments: r#"{"a": "x "#, r#""y", /* "#, r#""}"#;
    long_gaps: r#"{"a": "x "y""#, ", ] } ", r#"z"}"#;
    lone_backslashes: r#"{"a": "\d "#, r#"x\n\\'"#, r#""}"#;

    inch_marks: "{'a': 'x ", "1'", " y'}";
    many_keys: "{", "k#####: 1 ", "}";
    many_objects: "", r#"{"a": 1,}"#, "";
    many_tokens: "{}", "<|end|>", "";
    encoded_twice: r#""{"#, r#"\"k#####\": True, "#, r#"}""#;
}
