//! Calls that hold real source text, damaged as models damage them. The truth is known, so a repair
//! can be marked.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use corrigo::schema::Schema;
use fastrand::Rng;
use serde_json::{Value, json};
use strum::EnumIter;

const EXTENSIONS: [&str; 12] = [
    "rs", "py", "js", "ts", "c", "h", "sh", "html", "css", "md", "toml", "json",
];

/// What a backslash escapes in JSON, or is taken to.
const ESCAPE_LETTERS: [char; 10] = ['"', '\\', '/', 'b', 'f', 'n', 'r', 't', 'u', '\''];

/// The tools of the corpus, by name.
pub fn tools() -> Value {
    serde_json::from_str(include_str!("../../../corpus/tools.json")).unwrap()
}

/// The compiled `parameters` of a tool.
pub fn schema(tool: &Value) -> Arc<Schema> {
    Schema::compile(&tool["parameters"].to_string()).unwrap()
}

/// The source files under `path`, in a fixed order.
pub fn sources(path: &Path) -> Vec<String> {
    if let Ok(entries) = path.read_dir() {
        let entries = entries
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        return paths.iter().flat_map(|path| sources(path)).collect();
    }
    let is_source = path
        .extension()
        .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known));
    let text = is_source
        .then(|| std::fs::read_to_string(path).ok())
        .flatten();
    text.into_iter().filter(|text| text.len() > 200).collect()
}

/// This project's own code, docs and scripts as they are today, for the benchmarks.
pub fn own_sources() -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    ["src", "docs", "benches", "README.md", "Cargo.toml"]
        .iter()
        .flat_map(|part| sources(&root.join(part)))
        .collect()
}

/// Text for the tests, which no edit of the code or the docs can alter: the kit's texts, and the
/// corpus's sound turns.
pub fn stable_sources() -> Vec<String> {
    let of_case = |line| {
        let case = serde_json::from_str::<Value>(line)
            .ok()
            .filter(|case| case["expect"] == "unchanged")?;
        let call: Option<Value> = case["upstream"]["tool_calls"][0]["arguments"]
            .as_str()
            .and_then(|text| text.parse().ok());
        call.as_ref().unwrap_or(&case["upstream"])["content"]
            .as_str()
            .map(String::from)
    };
    let turns = include_str!("../../../corpus/loops.jsonl")
        .lines()
        .filter_map(of_case);
    crate::texts::all().into_iter().chain(turns).collect()
}

/// A way to write a call wrongly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Damage {
    RawQuotes,
    RawQuotesOnSomeLines,
    RawNewlines,
    RawQuotesAndNewlines,
    RawQuotesInFence,
    /// One quote of the content is raw, and all the others are escaped.
    OneRawQuote,
    /// One backslash is left single, where that makes an invalid escape.
    OneLoneBackslash,
    /// A backslash is left single wherever that makes an invalid escape.
    LoneBackslashes,
    Python,
    BareKeysAndTrailingCommas,
    CommentsAndNoCommas,
    TrailingToken,
    EncodedTwice,
    Repeated,
    SurplusBrace,
}

/// A damaged call.
#[derive(Debug)]
pub struct Sample {
    pub tool: &'static str,
    pub text: String,
    /// What the model meant. A call that was cut has no right reading.
    pub truth: Option<Value>,
}

/// A seeded supply of samples. None of them is valid JSON.
pub struct Generator<'a> {
    sources: &'a [String],
    random: Rng,
}

impl<'a> Generator<'a> {
    pub fn new(sources: &'a [String], seed: u64) -> Self {
        Self {
            sources,
            random: Rng::with_seed(seed),
        }
    }

    /// A call with `damage`.
    pub fn damaged(&mut self, damage: Damage) -> Sample {
        self.broken(|this, call| Some((write(call, damage, &mut this.random), true)))
    }

    /// A call whose writer escapes quotes and newlines, and doubles no backslash.
    pub fn undoubled(&mut self) -> Sample {
        self.broken(|_, call| Some((call.to_string().replace("\\\\", "\\"), true)))
    }

    /// A call whose writer puts a backslash before every backtick and `${`, or before every
    /// underscore.
    pub fn overescaped(&mut self) -> Sample {
        const KEY_ENDS: [&str; 3] = ["_path\":", "_string\":", "_all\":"];
        let marks: &[&str] = if self.random.bool() {
            &["`", "${"]
        } else {
            &["_"]
        };
        self.broken(|_, call| {
            let mut text = call.to_string();
            for mark in marks {
                let is_content =
                    |at: usize| !KEY_ENDS.iter().any(|end| text[at..].starts_with(end));
                let places = text.match_indices(mark).filter(|&(at, _)| is_content(at));
                text = corrigo::json::splice(&text, places.map(|(at, _)| (at..at, "\\")));
            }
            Some((text, true))
        })
    }

    /// A call with one bracket, comma, colon or delimiter lost, doubled or replaced.
    pub fn mistyped(&mut self) -> Sample {
        self.broken(|this, call| {
            let mut text = serde_json::to_string(call).ok()?;
            let at = this.random.choice(structural_offsets(&text))?;
            let original = &text[at..=at];
            let with = this
                .random
                .choice(["", &original.repeat(2), ";", ",", ":", "'", "]", "}"])?
                .to_owned();
            text.replace_range(at..=at, &with);
            Some((text, true))
        })
    }

    /// A call that ends early: anywhere, or just after a raw quote and a brace, where it looks most
    /// like a whole one. Cuts that the text cannot show are left out.
    pub fn cut(&mut self) -> Sample {
        let is_at_brace = self.random.u8(..4) == 0;
        self.broken(|this, call| {
            let damage = this.random.choice([
                Damage::RawQuotes,
                Damage::RawNewlines,
                Damage::RawQuotesAndNewlines,
            ])?;
            let mut text = write(call, damage, &mut this.random);
            let end = if is_at_brace {
                this.random.choice(
                    text[..text.len() - 1]
                        .match_indices("\"}")
                        .map(|(at, _)| at + 2)
                        .collect::<Vec<_>>(),
                )?
            } else {
                text.floor_char_boundary(this.random.usize(1..text.len() - 1))
            };
            text.truncate(end);
            (!looks_whole(&text)).then_some((text, false))
        })
    }

    /// A valid call that holds pieces of the sources, and does not turn into another valid call if
    /// its quotes are raw.
    pub fn call(&mut self) -> (&'static str, Value) {
        loop {
            let (tool, call) = self.any_call();
            let with_raw_quotes =
                serde_json::from_str::<Value>(&write(&call, Damage::RawQuotes, &mut self.random));
            if !with_raw_quotes.is_ok_and(|other| other != call) {
                return (tool, call);
            }
        }
    }

    fn any_call(&mut self) -> (&'static str, Value) {
        match self.random.u8(..8) {
            0 | 1 => (
                "write_file",
                json!({"path": "src/a.txt", "content": self.piece(8000)}),
            ),
            2 => (
                "write_file",
                json!({"content": self.piece(8000), "path": "src/a.txt"}),
            ),
            3 | 4 => {
                let (old, new) = (self.piece(1000), self.piece(1000));
                (
                    "edit_file",
                    json!({"file_path": "a", "old_string": old, "new_string": new, "replace_all": false}),
                )
            }
            5 => {
                let edits =
                    [(); 2].map(|()| json!({"old": self.piece(400), "new": self.piece(400)}));
                ("multi_edit", json!({"path": "a", "edits": edits}))
            }
            6 => (
                "bash",
                json!({"command": self.piece(1000), "description": "Run it", "timeout": 30}),
            ),
            _ => (
                "exec",
                json!({"argv": ["sh", "-c", self.piece(400)], "cwd": "/srv"}),
            ),
        }
    }

    /// Whole lines of one source, from 50 to about `most` bytes.
    fn piece(&mut self, most: u32) -> &'a str {
        loop {
            let source = self.random.choice(self.sources).unwrap();
            let line_end = |from: usize| {
                source
                    .bytes()
                    .skip(from)
                    .position(|byte| byte == b'\n')
                    .map(|at| from + at + 1)
            };
            let length = (50.0 * (f64::from(most) / 50.0).powf(self.random.f64())) as usize;
            let Some(start) = line_end(self.random.usize(..source.len())) else {
                continue;
            };
            let piece = &source[start..line_end(start + length).unwrap_or(source.len())];
            if (50..most as usize + 200).contains(&piece.len()) {
                return if self.random.bool() {
                    piece
                } else {
                    piece.trim_end()
                };
            }
        }
    }

    /// Draws calls until `write` gives text that does not parse, and whether the call is all there.
    fn broken(
        &mut self,
        mut write: impl FnMut(&mut Self, &Value) -> Option<(String, bool)>,
    ) -> Sample {
        loop {
            let (tool, call) = self.call();
            let Some((text, is_whole)) = write(self, &call) else {
                continue;
            };
            if !serde_json::from_str::<Value>(&text).is_ok_and(|value| value.is_object()) {
                return Sample {
                    tool,
                    text,
                    truth: is_whole.then_some(call),
                };
            }
        }
    }
}

/// Whether a cut text is one that cannot be told from a whole one. It lacks only its outer brace;
/// or it ends in a quote and a brace, and that quote is the first of its string, opens a literal
/// after `{`, `,` or `:`, or is within `"""`.
fn looks_whole(text: &str) -> bool {
    let Some(content) = text
        .trim_end_matches(['}', ']', ',', ' ', '\n'])
        .strip_suffix('"')
    else {
        return serde_json::from_str::<Value>(&format!("{text}}}")).is_ok();
    };
    let one_line = text.replace(['\n', '\r', '\t'], " ");
    let starts = ["\\n", "\n", "\":\"", "\": \""]
        .iter()
        .filter_map(|start| Some(content.rfind(start)? + start.len()));
    let is_opening = content[starts.max().unwrap_or(0)..]
        .matches('"')
        .count()
        .is_multiple_of(2);
    [format!("{text}}}"), one_line]
        .iter()
        .any(|text| serde_json::from_str::<Value>(text).is_ok())
        || is_opening && content.ends_with(['{', ',', ':'])
        || !text.matches("\"\"\"").count().is_multiple_of(2)
}

/// The offsets of the punctuation in strict JSON.
fn structural_offsets(text: &str) -> Vec<usize> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_structural = |&(_, byte): &(usize, u8)| {
        let is_delimiter = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_in_string ^= is_delimiter;
        is_delimiter || !is_in_string && b"{}[],:".contains(&byte)
    };
    text.bytes()
        .enumerate()
        .filter(is_structural)
        .map(|(at, _)| at)
        .collect()
}

/// `call` as a writer with this fault would put it.
pub fn write(call: &Value, damage: Damage, random: &mut Rng) -> String {
    let space = if random.bool() { " " } else { "" };
    let text = Writer {
        damage,
        space,
        random,
    }
    .value(call);
    match damage {
        Damage::RawQuotesInFence => format!("```json\n{text}\n```"),
        Damage::TrailingToken => {
            text + random
                .choice(["<|call|>", "\n</tool_call>", "<|im_end|>\n"])
                .unwrap()
        }
        Damage::EncodedTwice if random.bool() => json!(text).to_string(),
        Damage::EncodedTwice => json!(text).to_string().trim_matches('"').to_owned(),
        Damage::Repeated => format!("{}{text}", if random.bool() { "{}" } else { &text }),
        Damage::SurplusBrace => text + "}",
        Damage::OneRawQuote => with_one_slip(text, random, |rest| rest.starts_with('"')),
        Damage::OneLoneBackslash => with_one_slip(text, random, |rest| {
            rest.strip_prefix('\\')
                .is_some_and(|after| !after.starts_with(ESCAPE_LETTERS))
        }),
        _ => text,
    }
}

/// Strict JSON less the backslash of one escape. `is_apt` picks the escapes by the text after that
/// backslash.
fn with_one_slip(mut text: String, random: &mut Rng, is_apt: impl Fn(&str) -> bool) -> String {
    let mut is_escape = false;
    let starts_apt_escape = |&at: &usize| {
        is_escape = text.as_bytes()[at] == b'\\' && !is_escape;
        is_escape && is_apt(&text[at + 1..])
    };
    if let Some(at) = random.choice(
        (0..text.len())
            .filter(starts_apt_escape)
            .collect::<Vec<_>>(),
    ) {
        text.remove(at);
    }
    text
}

struct Writer<'a> {
    damage: Damage,
    space: &'static str,
    random: &'a mut Rng,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) -> String {
        let space = self.space;
        let comma = format!(",{space}");
        let last = if self.damage == Damage::BareKeysAndTrailingCommas {
            ","
        } else {
            ""
        };
        match value {
            Value::Object(members) => {
                let member = |(key, value): (&String, &Value)| {
                    let key = if last.is_empty() {
                        self.string(key)
                    } else {
                        key.clone()
                    };
                    format!("{key}:{space}{}", self.value(value))
                };
                let members: Vec<_> = members.iter().map(member).collect();
                let separator = if self.damage == Damage::CommentsAndNoCommas {
                    " // and\n"
                } else {
                    &comma
                };
                format!("{{{}{last}}}", members.join(separator))
            }
            Value::Array(items) => {
                format!(
                    "[{}{last}]",
                    items
                        .iter()
                        .map(|item| self.value(item))
                        .collect::<Vec<_>>()
                        .join(&comma)
                )
            }
            Value::String(text) => self.string(text),
            Value::Bool(false) if self.damage == Damage::Python => "False".into(),
            other => other.to_string(),
        }
    }

    fn string(&mut self, text: &str) -> String {
        use Damage::{
            LoneBackslashes, Python, RawNewlines, RawQuotes, RawQuotesAndNewlines, RawQuotesInFence,
        };
        let is_single_quoted =
            self.damage == Python && (text.contains('"') || !text.contains('\''));
        let delimiter = if is_single_quoted { '\'' } else { '"' };
        let mut written = String::from(delimiter);
        for line in text.split_inclusive('\n') {
            let has_raw_quotes = matches!(
                self.damage,
                RawQuotes | RawQuotesAndNewlines | RawQuotesInFence
            ) || self.damage == Damage::RawQuotesOnSomeLines
                && self.random.bool();
            for (at, character) in line.char_indices() {
                let starts_escape = || {
                    line[at + 1..]
                        .chars()
                        .next()
                        .is_none_or(|next| next < ' ' || ESCAPE_LETTERS.contains(&next))
                };
                match character {
                    '\\' if self.damage == LoneBackslashes && !starts_escape() => {
                        written.push('\\')
                    }
                    '\\' => written.push_str("\\\\"),
                    _ if character == delimiter && !has_raw_quotes => {
                        written.extend(['\\', delimiter])
                    }
                    ' '.. => written.push(character),
                    _ if matches!(self.damage, RawNewlines | RawQuotesAndNewlines) => {
                        written.push(character)
                    }
                    '\n' => written.push_str("\\n"),
                    '\t' => written.push_str("\\t"),
                    '\r' => written.push_str("\\r"),
                    _ if self.damage == Python => {
                        write!(written, "\\x{:02x}", u32::from(character)).unwrap()
                    }
                    _ => write!(written, "\\u{:04x}", u32::from(character)).unwrap(),
                }
            }
        }
        written.push(delimiter);
        written
    }
}
