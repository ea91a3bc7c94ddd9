//! Seeded properties of the markup stage. Calls are written by filling in each row's own sample.

use std::collections::HashMap;

use corrigo::basics::{Channel, Completion};
use corrigo::dialect::{CALLS, CallDialect, Family, THINKS};
use corrigo::json::quote;
use corrigo::record::{Repair, Stage};
use corrigo::turn::Request;
use fastrand::Rng;
use serde_json::{Value, json};

use super::support::{Run, request};

const ROUNDS: u64 = 2000;
const STRING_TOKENS: [&str; 3] = ["<|\"|>", "<escape>", "<ctrl46>"];
const PLAIN: &[&str] = &[
    "word",
    "Word",
    " ",
    "\n",
    "\n\n",
    "    ",
    "\t",
    "\r\n",
    "\"",
    "'",
    "\\",
    "\\n",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ",",
    ":",
    ";",
    "<",
    ">",
    "&amp;",
    "`",
    "```",
    "007",
    "true",
    "é",
    "长",
    "🦀",
    "\u{1}",
    "</think>",
    "<|im_end|>",
    "<![CDATA[",
    "]]>",
];

/// Every tag of every sample.
fn markers() -> Vec<&'static str> {
    let samples = CALLS
        .iter()
        .map(|row| row.sample)
        .chain(THINKS.iter().map(|row| row.sample));
    let tags = samples
        .flat_map(|sample| sample.split_inclusive('>'))
        .filter_map(|piece| Some(&piece[piece.find('<')?..]));
    tags.chain(["[TOOL_CALLS]", "[ARGS]"]).collect()
}

fn hostile(rng: &mut Rng, markers: &[&str], row: &CallDialect) -> String {
    let own: Vec<_> = markers
        .iter()
        .copied()
        .filter(|marker| row.sample.contains(marker))
        .collect();
    let piece = |rng: &mut Rng| match rng.u8(..10) {
        0 => rng.choice(markers).copied(),
        1 => rng.choice(&own).copied(),
        _ => rng.choice(PLAIN).copied(),
    };
    (0..rng.usize(..8)).filter_map(|_| piece(rng)).collect()
}

/// `edit_file` with `arguments`, as `row` would write it. `None` if the row has no way to write one
/// of the values.
fn write(row: &CallDialect, arguments: &Value) -> Option<String> {
    let sample = row.sample.replace("get_weather", "edit_file");
    let members = || arguments.as_object().unwrap().iter();
    let holds = |markers: &[&str]| {
        members()
            .filter_map(|(_, value)| value.as_str())
            .any(|text| markers.iter().any(|marker| text.contains(marker)))
    };
    let raw = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    Some(match row.family {
        Family::Envelope | Family::Named => {
            sample.replace(r#"{"city": "Oslo"}"#, &arguments.to_string())
        }
        Family::Python if sample.contains('{') => {
            sample.replace(r#"{"city": "Oslo"}"#, &arguments.to_string())
        }
        Family::BareKeys if sample.contains("--city") => {
            let flags: Vec<_> = members()
                .map(|(key, value)| format!("--{key} {value}"))
                .collect();
            sample.replace(r#"--city "Oslo""#, &flags.join("\n"))
        }
        Family::Python => {
            let keywords: Vec<_> = members()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            sample.replace(r#"city="Oslo""#, &keywords.join(", "))
        }
        Family::BareKeys => {
            let token = STRING_TOKENS
                .into_iter()
                .find(|token| sample.contains(token))
                .unwrap_or_default();
            // With no token, a value that starts with a quote or a token is a quoted one.
            if holds(if token.is_empty() {
                &["\"", "'", "<|\"|>", "<escape>", "<ctrl46>"]
            } else {
                std::slice::from_ref(&token)
            }) {
                return None;
            }
            let member = |(key, value): (&String, &Value)| match value.as_str() {
                Some(text) => format!("{key}:{token}{text}{token}"),
                None => format!("{key}:{value}"),
            };
            sample.replace(
                &format!("city:{token}Oslo{token}"),
                &members().map(member).collect::<Vec<_>>().join(","),
            )
        }
        Family::Parameters | Family::KeyValue => {
            let start = sample[..sample.find("city")?].rfind('<')?;
            let start = sample[..start].trim_end_matches("]<]minimax[>[").len();
            let closers = [
                "parameter>",
                "param>",
                "argument<|sep|>",
                "</city>",
                "_value>",
            ];
            let value = sample.find("Oslo")?;
            let end = closers
                .iter()
                .find_map(|closer| Some(value + sample[value..].find(closer)? + closer.len()))?;
            let pair = |(key, value): (&String, &Value)| {
                let pair = sample[start..end].replace("city", key);
                match (row.rule.name, value) {
                    (_, Value::Bool(_)) => pair
                        .replace("\"true\"", "\"false\"")
                        .replace("\"string\"", "\"boolean\"")
                        .replace("Oslo", &raw(value)),
                    ("tag-per-tool", _) => pair.replace("Oslo", &format!("\n{}\n", raw(value))),
                    ("minicpm", _) if holds(&["<![CDATA["]) => pair.replace(
                        "Oslo",
                        &format!(
                            "<![CDATA[{}]]>",
                            raw(value).replace("]]>", "]]]]><![CDATA[>")
                        ),
                    ),
                    _ => pair.replace("Oslo", &raw(value)),
                }
            };
            format!(
                "{}{}{}",
                &sample[..start],
                members().map(pair).collect::<String>(),
                &sample[end..]
            )
        }
    })
}

fn play<'a>(request: &'a Request, text: &str, rng: &mut Rng) -> Run<'a> {
    let longest = *rng.choice(&[1, 4, 30, 9999]).unwrap();
    Run::streamed(request).push(Channel::Content, text, || rng.usize(1..=longest))
}

fn random_call(seed: u64, markers: &[&str]) -> Option<(&'static CallDialect, Value, String, Rng)> {
    let mut rng = Rng::with_seed(seed);
    let row = rng.choice(CALLS)?;
    let [path, old, new] = [(); 3].map(|()| hostile(&mut rng, markers, row));
    let mut arguments = json!({"file_path": path, "old_string": old, "new_string": new});
    if rng.bool() {
        arguments["replace_all"] = rng.bool().into();
    }
    let text = write(row, &arguments)?;
    Some((row, arguments, text, rng))
}

/// Whether a raw value holds a closer and then an opener, and so has the very bytes of another
/// call.
fn spells_another_pair(row: &CallDialect, text: &str) -> bool {
    // Only the markers in a value still have the samples' key.
    let mut openers = text
        .match_indices("city")
        .filter_map(|(key, _)| text[..key].rfind('<'));
    matches!(row.family, Family::Parameters | Family::KeyValue)
        && openers.any(|opener| text[..opener].trim_end().ends_with('>'))
}

#[test]
fn a_call_comes_back_exactly_or_stays_text() {
    let (request, markers) = (request(), markers());
    let mut counts: HashMap<String, (u32, u32)> = HashMap::new();
    for seed in 0..ROUNDS {
        let Some((row, arguments, text, mut rng)) = random_call(seed, &markers) else {
            continue;
        };
        let run = play(&request, &text, &mut rng).finish();
        let (exact, all) = counts.entry(row.family.to_string()).or_default();
        *all += 1;
        let got: Vec<_> = run
            .got
            .tool_calls
            .iter()
            .map(|call| (&*call.name, call.arguments.parse::<Value>().unwrap()))
            .collect();
        if !got.is_empty() && !spells_another_pair(row, &text) {
            assert_eq!(
                (got, &*run.got.content),
                (vec![("edit_file", arguments)], ""),
                "seed {seed}: {}",
                quote(&text)
            );
            *exact += 1;
        }
    }

    assert!(
        counts.len() == 6 && counts.values().all(|(exact, all)| exact * 10 >= all * 7),
        "{counts:?}"
    );
}

#[test]
fn a_call_that_is_cut_before_its_last_value_ends_is_never_emitted() {
    let (request, markers) = (request(), markers());
    for seed in 0..ROUNDS {
        let Some((_, arguments, text, mut rng)) = random_call(seed, &markers) else {
            continue;
        };
        let cut = &text[..text.floor_char_boundary(rng.usize(..text.len()))];
        assert_eq!(
            play(&request, cut, &mut rng)
                .end(Completion::Cut)
                .got
                .tool_calls,
            [],
            "seed {seed}"
        );
        // A server may hide the cut. Then a call comes only if nothing of it is missing, or a value
        // spells its end.
        let spells_end = ["</", "<|", "<｜", "}"]
            .iter()
            .any(|closer| arguments.to_string().trim_end_matches('}').contains(closer));
        for call in play(&request, cut, &mut rng)
            .end(Completion::Unproven)
            .got
            .tool_calls
        {
            assert!(
                spells_end || call.arguments.parse::<Value>().unwrap() == arguments,
                "seed {seed}: {}",
                quote(cut)
            );
        }
    }
}

/// Samples, their pieces, markers and prose, in any order.
fn soup(rng: &mut Rng, markers: &[&str]) -> String {
    let piece = |rng: &mut Rng| match rng.u8(..12) {
        0..=2 => rng.choice(CALLS).unwrap().sample,
        3 => rng.choice(THINKS).unwrap().sample,
        4 => {
            let sample = if rng.bool() {
                rng.choice(CALLS).unwrap().sample
            } else {
                rng.choice(THINKS).unwrap().sample
            };
            let (head, tail) =
                sample.split_at(sample.floor_char_boundary(rng.usize(..sample.len())));
            if rng.bool() { head } else { tail }
        }
        5 => rng.choice(markers).unwrap(),
        6 => rng.choice(["\n", "<think>", "</think>"]).unwrap(),
        _ => rng.choice(PLAIN).unwrap(),
    };
    (0..rng.usize(..9)).map(|_| piece(rng)).collect()
}

#[test]
fn chunking_changes_nothing_and_no_text_is_lost() {
    let (request, markers) = (request(), markers());
    for seed in 0..ROUNDS {
        let mut rng = Rng::with_seed(seed);
        let reasoning = if rng.u8(..4) == 0 {
            soup(&mut rng, &markers)
        } else {
            String::new()
        };
        let content = soup(&mut rng, &markers);
        let [whole, cut] = [9999, rng.usize(1..6)].map(|size| {
            Run::streamed(&request)
                .push(Channel::Reasoning, &reasoning, || size)
                .push(Channel::Content, &content, || size)
                .finish()
        });
        let story = format!(
            "seed {seed}: {} then {}",
            quote(&reasoning),
            quote(&content)
        );
        assert_eq!(
            (&cut.got, &cut.log.repairs, cut.refusals(), &cut.correction),
            (
                &whole.got,
                &whole.log.repairs,
                whole.refusals(),
                &whole.correction
            ),
            "{story}"
        );

        // But for white space, the output is the input less what the repairs say that they removed.
        let ink = |text: &str| {
            text.bytes()
                .filter(|byte| !byte.is_ascii_whitespace())
                .count()
        };
        let removed = |repair: &Repair| match repair.stage {
            Stage::Leak => ink(&repair.evidence.before),
            Stage::Think => repair
                .edits
                .iter()
                .map(|span| ink(&content[span.at..][..span.removed]))
                .sum(),
            _ => 0,
        };
        let accounted = ink(&cut.got.reasoning)
            + ink(&cut.got.content)
            + cut.log.repairs.iter().map(removed).sum::<usize>();
        assert_eq!(accounted, ink(&reasoning) + ink(&content), "{story}");
    }
}

#[test]
fn the_history_is_read_no_more_often_for_many_calls_than_for_two() {
    use std::cell::Cell;

    use corrigo::json::Raw;
    use corrigo::turn::History;
    use corrigo::turn::conversation::Syntax;

    thread_local!(static READS: Cell<usize> = const { Cell::new(0) });
    let mut request = request();
    let counting = Box::leak(Box::new(Syntax {
        read_message: |message, out| {
            READS.set(READS.get() + 1);
            (corrigo::wire::protocol(corrigo::basics::Api::Chat)
                .syntax
                .read_message)(message, out);
        },
        ..*request.history.syntax()
    }));
    let message =
        serde_json::json!({"role": "user", "content": "Look in /path/to/a for the arguments."});
    let body: bytestring::ByteString = serde_json::Value::from(vec![message; 200])
        .to_string()
        .into();
    let list = Raw::new(&body);
    request.history = History::new(
        counting,
        &body,
        Raw::NULL,
        list,
        &list.items().collect::<Vec<_>>(),
        Raw::NULL,
    );
    let reads = |calls: usize| {
        let call = |n| {
            format!(
                r#"<tool_call>{{"name": "read_file", "arguments": {{"path": "/path/to/a", "limit": {n}}}}}</tool_call>"#
            )
        };
        READS.set(0);
        let text = (1..=calls)
            .map(call)
            .fold("Let me look.\n".to_owned(), |all, call| all + &call);
        assert_eq!(
            Run::streamed(&request)
                .content(&text)
                .finish()
                .got
                .tool_calls
                .len(),
            calls
        );
        READS.get()
    };
    let few = reads(2);
    assert!(few >= 200);
    assert_eq!(reads(100), few);
}
