//! Counts right, wrong and refused repairs for corrigo and for other libraries, on the same texts.
//!
//! `cargo bench --bench accuracy -- [--samples N] [--alone] [--show wrong|refused] [DIRECTORY…]`
//!
//! The libraries are installed under `target/`, unless `--alone` leaves them out. The damage is
//! done to the source files in the directories, or to this project's own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod rivals;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corrigo::basics::Completion;
use corrigo::json::{self, AnyShape, Refused, Repaired};
use corrigo::schema::Schema;
use kit::json_damage::{self as damage, Damage, Generator, Sample};
use serde_json::Value;
use strum::IntoEnumIterator;

const SEED: u64 = 1;

/// A text to repair.
struct Text {
    text: String,
    /// The `parameters` of its tool, as JSON and compiled.
    schema: Arc<(Value, Arc<Schema>)>,
    /// `None` if it must be refused.
    truth: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Mark {
    Right,
    Wrong,
    Refused,
}

impl Text {
    /// Anything but an object counts as a refusal, since no harness would run it.
    fn mark(&self, answer: Option<&str>) -> Mark {
        match answer
            .and_then(|answer| serde_json::from_str::<Value>(answer).ok())
            .filter(Value::is_object)
        {
            None => Mark::Refused,
            value if value == self.truth => Mark::Right,
            _ => Mark::Wrong,
        }
    }

    fn repair(&self) -> Result<Repaired, Refused> {
        json::repair(&self.text, self.schema.1.root(), Completion::Proven)
    }
}

#[derive(Default)]
struct Options {
    samples: Option<usize>,
    is_alone: bool,
    show: Option<Mark>,
    directories: Vec<PathBuf>,
}

impl Options {
    fn parse() -> Self {
        let (mut options, mut arguments) = (Self::default(), std::env::args().skip(1));
        while let Some(argument) = arguments.next() {
            let mut value = || arguments.next().unwrap_or_default();
            match argument.as_str() {
                "--bench" => {}
                "--alone" => options.is_alone = true,
                "--samples" => {
                    options.samples = Some(value().parse().expect("--samples takes a number"))
                }
                "--show" => {
                    options.show = Some(value().parse().expect("--show takes wrong or refused"))
                }
                _ if Path::new(&argument).is_dir() => options.directories.push(argument.into()),
                _ => panic!("{argument} is neither an option nor a directory"),
            }
        }
        options
    }
}

fn main() {
    // `cargo test --all-targets` runs this too, and should install nothing.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let options = Options::parse();
    let sources: Vec<_> = if options.directories.is_empty() {
        damage::own_sources()
    } else {
        options
            .directories
            .iter()
            .flat_map(|directory| damage::sources(directory))
            .collect()
    };
    assert!(!sources.is_empty(), "no source files were found");
    let sets = sets(&sources, options.samples.unwrap_or(200));
    let rivals = if options.is_alone {
        Vec::new()
    } else {
        rivals::install()
    };

    let names: Vec<_> = ["corrigo", "corrigo, no schema"]
        .into_iter()
        .chain(rivals.iter().map(|rival| rival.name))
        .collect();
    println!(
        "Right / wrong / refused. The damage is done to {} source files.\n",
        sources.len()
    );
    println!(
        "| texts | count | {} |\n|{}",
        names.join(" | "),
        " --- |".repeat(2 + names.len())
    );
    for (name, texts) in &sets {
        let text_of =
            |outcome: Result<Repaired, Refused>| outcome.ok().map(|repaired| repaired.text);
        let mut columns: Vec<Vec<_>> = vec![
            texts
                .iter()
                .map(|text| text_of(text.repair()).filter(|answer| text.schema.1.accepts(answer)))
                .collect(),
            texts
                .iter()
                .map(|text| text_of(json::repair(&text.text, AnyShape, Completion::Proven)))
                .collect(),
        ];
        columns.extend(rivals.iter().map(|rival| rival.repair(texts)));
        let cells: Vec<_> = columns.iter().map(|answers| cell(texts, answers)).collect();
        println!("| {name} | {} | {} |", texts.len(), cells.join(" | "));

        for ((text, answer), without_schema) in texts.iter().zip(&columns[0]).zip(&columns[1]) {
            if [answer, without_schema]
                .iter()
                .any(|answer| options.show == Some(text.mark(answer.as_deref())))
            {
                let refused = text
                    .repair()
                    .err()
                    .map(|refused| (refused.reason.name, refused.at));
                let Text { text, truth, .. } = text;
                let miss = serde_json::json!({
                    "set": name, "text": text, "truth": truth,
                    "answer": answer, "without_schema": without_schema, "refused": refused,
                });
                eprintln!("{miss}");
            }
        }
    }
}

fn cell(texts: &[Text], answers: &[Option<String>]) -> String {
    let marks: Vec<_> = texts
        .iter()
        .zip(answers)
        .map(|(text, answer)| text.mark(answer.as_deref()))
        .collect();
    let count = |wanted| {
        marks
            .iter()
            .filter(|&&mark| mark == wanted)
            .count()
            .to_string()
    };
    [Mark::Right, Mark::Wrong, Mark::Refused]
        .map(count)
        .join(" / ")
}

fn compiled(tool: &Value) -> Arc<(Value, Arc<Schema>)> {
    Arc::new((tool["parameters"].clone(), damage::schema(tool)))
}

/// The corpus, and `count` samples of each kind of damage.
fn sets(sources: &[String], count: usize) -> Vec<(String, Vec<Text>)> {
    let tools = damage::tools();
    let schemas: HashMap<_, _> = tools
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, tool)| (&**name, compiled(tool)))
        .collect();
    let mut generator = Generator::new(sources, SEED);
    let mut draw = |sample: &dyn Fn(&mut Generator<'_>) -> Sample| -> Vec<Text> {
        let text = |Sample { tool, text, truth }| Text {
            text,
            schema: schemas[tool].clone(),
            truth,
        };
        (0..count).map(|_| text(sample(&mut generator))).collect()
    };

    let (to_repair, to_refuse) = corpus(&tools)
        .into_iter()
        .partition(|text| text.truth.is_some());
    let mut sets = vec![
        ("corpus, to repair".into(), to_repair),
        ("corpus, to refuse".into(), to_refuse),
    ];
    sets.extend(Damage::iter().map(|damage| {
        (
            format!("{damage:?}"),
            draw(&|generator| generator.damaged(damage)),
        )
    }));
    sets.push(("Cut".into(), draw(&|generator| generator.cut())));
    sets.push(("Mistyped".into(), draw(&|generator| generator.mistyped())));
    sets.push(("Undoubled".into(), draw(&|generator| generator.undoubled())));
    sets.push((
        "Overescaped".into(),
        draw(&|generator| generator.overescaped()),
    ));
    sets
}

/// The broken arguments in the corpus. Turns that the token limit ended are left out: only corrigo
/// would be told.
fn corpus(tools: &Value) -> Vec<Text> {
    let cases = include_str!("../../corpus/json.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases = cases.filter(|case| {
        case["expect"] != "unchanged" && case["upstream"]["finish_reason"] != "length"
    });
    let text = |case: Value| {
        let text = case["upstream"]["tool_calls"][0]["arguments"]
            .as_str()?
            .to_owned();
        let tool = &case["tools"][0];
        let schema = compiled(tool.as_str().map_or(tool, |name| &tools[name]));
        Some(Text {
            text,
            schema,
            truth: case.pointer("/expect/tool_calls/0/arguments").cloned(),
        })
    };
    cases.filter_map(text).collect()
}
