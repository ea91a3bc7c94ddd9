//! Bytes a second through each stage: over the corpus, clean and broken, and on worst-case shapes
//! at two sizes.
//!
//! `cargo bench --bench stages --no-default-features`. A shape is linear if it has the same rate at
//! both sizes.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::{Arc, LazyLock};

use corrigo::basics::{Api, Channel, Completion};
use corrigo::case::{Case, Toolbox, Upstream, pieces};
use corrigo::mend::answer::loops::Loops;
use corrigo::mend::answer::markup::Markup;
use corrigo::mend::answer::{Context, arguments};
use corrigo::record::{Log, Site};
use corrigo::relay::{Answer, Relay, play};
use corrigo::schema::{Schema, Verdict, mend};
use corrigo::settings::Settings;
use corrigo::turn::{Call, Events, Request};
use corrigo::wire::protocol;
use divan::Bencher;
use divan::counter::BytesCount;
use strum::VariantArray;

/// Characters in a token, roughly.
const TOKEN: usize = 4;

fn main() {
    divan::main();
}

struct Turn {
    request: Request,
    upstream: Upstream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Input {
    Clean,
    Broken,
}

static TOOLBOX: LazyLock<Toolbox> =
    LazyLock::new(|| Toolbox::parse(include_str!("../corpus/tools.json")).unwrap());

impl Turn {
    fn of(case: &Case) -> Self {
        let request = protocol(Api::Chat).read(case.chat_request(&TOOLBOX, true).unwrap().into());
        Self {
            request,
            upstream: case.upstream.unrolled(),
        }
    }

    fn texts(&self) -> impl Iterator<Item = (Channel, &str)> {
        let texts = [
            (Channel::Reasoning, &self.upstream.reasoning),
            (Channel::Content, &self.upstream.content),
        ];
        texts
            .into_iter()
            .filter_map(|(channel, text)| Some((channel, text.as_deref()?)))
    }

    fn arguments(&self) -> impl Iterator<Item = (Channel, &str)> {
        self.upstream
            .tool_calls
            .iter()
            .map(|call| (Channel::Arguments, call.arguments.as_str()))
    }
}

/// The clean turns of the whole corpus, or the broken ones of the files whose names start with one
/// of `files`.
fn corpus(input: Input, files: &[&str]) -> Vec<Turn> {
    let paths = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("corpus")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut turns = Vec::new();
    for path in paths.filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "jsonl")
    }) {
        let is_named = files.iter().any(|file| {
            path.file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with(file)
        });
        for line in std::fs::read_to_string(path).unwrap().lines() {
            let case: Case = serde_json::from_str(line).unwrap();
            let is_clean = case.expect.get() == "\"unchanged\"";
            if case.upstream.frames.is_none()
                && if input == Input::Clean {
                    is_clean
                } else {
                    is_named && !is_clean
                }
            {
                turns.push(Turn::of(&case));
            }
        }
    }
    turns
}

fn in_tokens<'a>(texts: impl Iterator<Item = (Channel, &'a str)>) -> Vec<(Channel, &'a str)> {
    texts
        .flat_map(|(channel, text)| pieces(text, || TOKEN).map(move |piece| (channel, piece)))
        .collect()
}

fn bytes_of(tokens: &[Vec<(Channel, &str)>]) -> BytesCount {
    BytesCount::new(
        tokens
            .iter()
            .flatten()
            .map(|(_, text)| text.len())
            .sum::<usize>(),
    )
}

#[divan::bench(args = [Input::Clean, Input::Broken], max_time = 1)]
fn think_and_leak(bencher: Bencher<'_, '_>, input: Input) {
    let (turns, settings) = (corpus(input, &["dialect"]), Settings::default());
    let tokens: Vec<_> = turns.iter().map(|turn| in_tokens(turn.texts())).collect();
    bencher.counter(bytes_of(&tokens)).bench_local(|| {
        turns
            .iter()
            .zip(&tokens)
            .for_each(|(turn, tokens)| scan(&turn.request, &settings, tokens.iter().copied()));
    });
}

/// Plays one turn through the markup stage alone.
#[inline(never)]
fn scan<'a>(
    request: &Request,
    settings: &Settings,
    texts: impl Iterator<Item = (Channel, &'a str)>,
) {
    let context = &mut Context {
        request,
        settings,
        log: &mut Log::default(),
    };
    let (mut markup, mut out) = (Markup::new(context, false), Events::default());
    for (channel, text) in texts {
        markup.push(channel, text, context, &mut out);
        out.clear();
    }
    markup.finish(Completion::Proven, &mut Vec::new(), context, &mut out);
}

#[divan::bench(args = [Input::Clean, Input::Broken], max_time = 1)]
fn loops(bencher: Bencher<'_, '_>, input: Input) {
    let (turns, settings) = (corpus(input, &["loop"]), Settings::default());
    let read = |turn: &Turn, tokens: &[(Channel, &str)]| {
        let mut loops = Loops::default();
        tokens
            .iter()
            .take_while(|(channel, text)| {
                loops
                    .push(*channel, text, &turn.request, &settings)
                    .is_none()
            })
            .count()
    };
    let mut tokens: Vec<_> = turns
        .iter()
        .map(|turn| in_tokens(turn.texts().chain(turn.arguments())))
        .collect();
    // What follows the cut is never read, so it must not count.
    turns
        .iter()
        .zip(&mut tokens)
        .for_each(|(turn, tokens)| tokens.truncate(read(turn, tokens) + 1));
    bencher.counter(bytes_of(&tokens)).bench_local(|| {
        turns
            .iter()
            .zip(&tokens)
            .map(|(turn, tokens)| read(turn, tokens))
            .sum::<usize>()
    });
}

#[divan::bench(args = [(Input::Clean, "any"), (Input::Broken, "json"), (Input::Broken, "coercion")], max_time = 1)]
fn json_and_coerce(bencher: Bencher<'_, '_>, (input, file): (Input, &str)) {
    let (turns, settings) = (corpus(input, &[file]), Settings::default());
    let whole: Vec<Vec<_>> = turns
        .iter()
        .map(|turn| turn.arguments().collect())
        .collect();
    let calls = || {
        turns
            .iter()
            .map(|turn| turn.upstream.tool_calls.clone())
            .collect::<Vec<_>>()
    };
    bencher
        .counter(bytes_of(&whole))
        .with_inputs(calls)
        .bench_local_refs(|calls| {
            for (turn, calls) in turns.iter().zip(calls) {
                let context = &mut Context {
                    request: &turn.request,
                    settings: &settings,
                    log: &mut Log::default(),
                };
                arguments::judge(calls, Completion::Proven, context);
            }
        });
}

/// A schema whose `items` are strings, and which holds itself in several ways.
const RECURSIVE: &str = r##"{"properties": {
    "items": {"items": {"type": "string"}},
    "inner": {"$ref": "#"},
    "0": false,
    "sealed": {"properties": {"a": {"$ref": "#"}}, "additionalProperties": false},
    "children": {"type": "array", "minItems": 1, "items": {"$ref": "#"}},
    "any": {"anyOf": [{"$ref": "#", "required": ["any"]}, {"$ref": "#", "required": ["items"]}]},
    "closed": {"anyOf": [{"$ref": "#"}, {"properties": {"leaf": {}}, "additionalProperties": false}]},
    "both": {"anyOf": [{"$ref": "#", "minProperties": 1}, {"properties": {"both": {"$ref": "#/properties/both"}}, "$ref": "#"}]},
    "set": {"type": "array", "uniqueItems": true, "items": {"$ref": "#"}},
    "either": {"oneOf": [
        {"$ref": "#", "properties": {"tag": {"const": "a"}}},
        {"$ref": "#", "properties": {"tag": {"const": "b"}}}
    ]}
}}"##;

fn coerce(bencher: Bencher<'_, '_>, arguments: &str) {
    let (schema, settings) = (Schema::compile(RECURSIVE).unwrap(), Settings::default());
    bencher
        .counter(BytesCount::of_str(arguments))
        .bench_local(|| {
            let verdict = mend(
                arguments,
                Some(&schema),
                Completion::Proven,
                &settings,
                &Site::default(),
                &mut Log::default(),
            );
            assert!(matches!(verdict, Verdict::Mended(_)));
        });
}

#[divan::bench(args = [5_000, 50_000], max_time = 2)]
fn coerce_items(bencher: Bencher<'_, '_>, count: usize) {
    coerce(
        bencher,
        &format!(r#"{{"items": [{}1]}}"#, "1,".repeat(count - 1)),
    );
}

/// How each level of a deep value holds the next.
#[derive(Clone, Copy, Debug, VariantArray)]
enum Level {
    Object,
    List,
    Set,
    MissingList,
    IndexedList,
    KeyPath,
    TaggedUnion,
    UnionByKeys,
    UnionWithClosedBranch,
    UnionOfLikeBranches,
}

/// What else each level holds.
#[derive(Clone, Copy, Debug, VariantArray)]
enum Beside {
    Nothing,
    ValidItems,
    MistypedItems,
}

fn nestings() -> impl Iterator<Item = (Level, Beside)> {
    Level::VARIANTS
        .iter()
        .flat_map(|&level| Beside::VARIANTS.iter().map(move |&beside| (level, beside)))
}

#[divan::bench(consts = [3, 6], max_time = 0.2, args = nestings())]
fn coerce_at_depth<const DEPTH: usize>(bencher: Bencher<'_, '_>, (level, beside): (Level, Beside)) {
    let items = match beside {
        Beside::Nothing => String::new(),
        Beside::ValidItems => format!(r#""items": [{}"a"], "#, r#""a word", "#.repeat(50)),
        Beside::MistypedItems => r#""items": [1, 2], "#.into(),
    };
    let (open, close, levels) = match level {
        Level::Object => (r#""inner": "#, "", DEPTH),
        Level::List => (r#""children": ["#, "]", DEPTH / 2),
        Level::Set => (r#""set": [{}, "#, "]", DEPTH / 2),
        Level::MissingList => (r#""children": "#, "", DEPTH / 2),
        Level::IndexedList => (r#""children": {"0": "#, "}", DEPTH / 2),
        Level::KeyPath => (r#""sealed": {"a.inner": "#, "}", DEPTH / 3),
        Level::TaggedUnion => (r#""either": "#, r#", "tag": "b""#, DEPTH),
        Level::UnionByKeys => (r#""any": "#, "", DEPTH),
        Level::UnionWithClosedBranch => (r#""closed": "#, "", DEPTH),
        Level::UnionOfLikeBranches => (r#""both": "#, "", DEPTH),
    };
    let (open, close) = (
        format!("{{{items}{open}").repeat(levels),
        format!("{close}}}").repeat(levels),
    );
    coerce(
        bencher,
        &[&open, r#"{"items": [1], "tag": "b"}"#, &close].concat(),
    );
}

/// Counts the bytes of the provider's stream.
fn relay(bencher: Bencher<'_, '_>, turns: &[Turn], settings: Settings) {
    let settings = Arc::new(Settings {
        attempts: 1,
        ..settings
    });
    let answers: Vec<_> = turns
        .iter()
        .map(|turn| [Answer::new(Api::Chat, turn.upstream.stream(|| TOKEN))])
        .collect();
    bencher
        .counter(BytesCount::new(
            answers
                .iter()
                .map(|[answer]| answer.body.len())
                .sum::<usize>(),
        ))
        .bench_local(|| {
            for (turn, answer) in turns.iter().zip(&answers) {
                play(
                    Relay::new(turn.request.clone(), Arc::clone(&settings), 1),
                    answer,
                    || 16 << 10,
                );
            }
        });
}

#[divan::bench(args = [Input::Clean, Input::Broken], max_time = 1)]
fn whole_relay(bencher: Bencher<'_, '_>, input: Input) {
    relay(
        bencher,
        &corpus(input, &["json", "coercion", "dialect"]),
        Settings::default(),
    );
}

macro_rules! worst_cases {
    ($($name:ident: $tool:literal, $start:literal, $unit:literal, $end:literal;)*) => {
        /// A start, a unit over and over, and an end: as content, or as the arguments of a tool.
        mod worst_case {
            use super::*;
            $(
                #[divan::bench(args = [20_000, 200_000], max_time = 0.5)]
                fn $name(bencher: Bencher<'_, '_>, size: usize) {
                    worst_case(bencher, $tool, [$start, &$unit.repeat(size / $unit.len()), $end].concat());
                }
            )*
        }

        /// The same texts as content, through the markup stage alone: in pieces of one character,
        /// and in one piece.
        mod worst_markup {
            use super::*;
            $(
                #[divan::bench(consts = [1, 1_000_000], args = [2_000, 20_000, 200_000], max_time = 0.2)]
                fn $name<const PIECE: usize>(bencher: Bencher<'_, '_>, size: usize) {
                    let text = [$start, &$unit.repeat(size / $unit.len()), $end].concat();
                    let (request, settings) = (empty_turn().request, Settings::default());
                    let texts = || pieces(&text, || PIECE).map(|piece| (Channel::Content, piece));
                    bencher.counter(BytesCount::of_str(&text)).bench_local(|| scan(&request, &settings, texts()));
                }
            )*
        }
    };
}

fn empty_turn() -> Turn {
    let case = r#"{"id": "", "tools": ["bash", "write_file", "todo_write", "read_many"], "upstream": {}, "expect": 0}"#;
    Turn::of(&serde_json::from_str(case).unwrap())
}

fn worst_case(bencher: Bencher<'_, '_>, tool: &str, text: String) {
    let mut turn = empty_turn();
    match tool {
        "" => turn.upstream.content = Some(text),
        _ => turn.upstream.tool_calls.push(Call {
            name: tool.into(),
            arguments: text,
            ..Call::default()
        }),
    }
    // The detector reads on, and cuts nothing.
    relay(
        bencher,
        &[turn],
        Settings {
            loop_tolerance: 1000.0,
            ..Settings::default()
        },
    );
}

worst_cases! {
    angle_brackets: "", "", "<", "";
    openers_with_no_body: "", "", "<tool_call> ", "";
    nested_openers: "", "", "<tool_call>{\"name\":\"bash\",\"arguments\":{\"command\":\"", "";
    unclosed_parameters: "", "<tool_call><function=bash>", "<parameter=command>x\n", "";
    closers_in_a_value: "", "<function=bash><parameter=command>", "</parameter> x", "</parameter></function>";
    many_leaked_calls: "", "", "<tool_call>{\"name\":\"bash\",\"arguments\":{\"command\":\"ls\"}}</tool_call>\n", "";
    python_list: "", "[", "bash(command='ls'), ", "]";
    backticks: "", "", "` <tool_call>", "";
    white_space: "", "<tool_call>", " \n", "";
    near_closers_in_a_think_block: "", "<think>", "</thin", "";
    nested_objects: "", "x ", "{\"id\":", "";
    dense_html: "", "", "<tr><td class=\"a\"><b>1</b></td></tr>\n", "";
    short_lines: "", "", "a\nread the\n- call it\n", "";
    many_tagged_calls: "", "", "<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n", "";
    html_in_a_value: "", "<function=bash><parameter=command>", "<td>[1]</td>", "</parameter></function>";
    long_json_value: "", "<tool_call>{\"name\":\"bash\",\"arguments\":{\"command\":\"", "ls -l; ", "\"}}</tool_call>";
    calls_in_sentences: "", "", "a <function=bash>{\"command\":\"ls\"}</function> ", "";
    blank_lines_after_a_call: "", "<function=bash>{\"command\":\"ls\"}</function>", "\n", "";
    fenced_closers_in_a_think_block: "", "<think>\n", "```\n</think>\n```\n", "</think>";
    leftover_closers: "", "", "</think>\n", "";
    drafts_in_a_think_block: "", "<think>", "<function=bash>{\"command\":\"ls\"}</function>\nNo.\n", "</think>";
    raw_quotes: "write_file", "{\"path\":\"a\",\"content\":\"", "{\"k\": \"v\"}, ", "\"}";
    mistyped_items: "read_many", "{\"paths\":[", "1,", "1]}";
    failing_items: "todo_write", "{\"todos\":[", "{\"content\":null},", "{}]}";
}
