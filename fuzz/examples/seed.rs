//! Writes each fuzz target's first inputs, made from the cases of `corpus/`, to `fuzz/corpus/`.

use std::path::Path;

use corrigo::basics::Api;
use corrigo::case::Case;
use corrigo::json::Raw;
use corrigo::relay::Answer;
use corrigo_fuzz::{ROUTES, TOOLBOX, play_once};

const LONGEST: usize = 4096;

fn inputs(case: &Case, option: u8) -> Vec<(&'static str, u8, Vec<u8>)> {
    let turn = &case.upstream;
    let [content, reasoning] =
        [&turn.content, &turn.reasoning].map(|text| text.as_deref().unwrap_or_default());
    let call = turn.tool_calls.first().cloned().unwrap_or_default();
    let tool = case
        .tools
        .first()
        .and_then(|tool| TOOLBOX.declaration(Raw::new(tool.get())).ok())
        .unwrap_or_default();
    let schema = Raw::new(&tool).get("function").get("parameters").source();
    let joined = |target, fields: &[&str]| (target, option, fields.join("\0").into_bytes());
    let mut inputs = vec![joined(
        "relay",
        &[content, reasoning, &call.name, &call.arguments],
    )];
    if turn.tool_calls.is_empty() {
        inputs.push(joined("dialects", &[&format!("{content}\n§"), reasoning]));
        inputs.push(joined("dialects", &[content, reasoning]));
    } else {
        inputs.extend([
            joined("json", &[&call.name, &call.arguments]),
            joined("coercion", &[&call.arguments, schema]),
        ]);
    }
    for form in case.forms().filter(|form| form.read_size == usize::MAX) {
        let route = usize::from(option) % ROUTES.len();
        // The bridges turn a Chat Completions answer into one of each other API.
        let answer = Answer::new(Api::Chat, form.answer);
        let body = play_once(ROUTES[route].1, form.stream, &answer, usize::MAX).output;
        let first_option = if form.stream { 0 } else { 200 };
        inputs.extend([
            ("decoder", first_option + route as u8, body),
            ("chunks", option, chunked(&answer.body)),
        ]);
        inputs.extend([
            ("decoder", first_option, answer.body.clone()),
            ("framer", option, answer.body),
        ]);
    }
    inputs
}

/// An HTTP body with a chunk for each line. Now and then its head comes with it.
fn chunked(body: &[u8]) -> Vec<u8> {
    let head = if body.len().is_multiple_of(8) {
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
    } else {
        ""
    };
    let lines = body
        .split_inclusive(|&byte| byte == b'\n')
        .take(6)
        .chain([&[][..]]);
    head.bytes()
        .chain(
            lines.flat_map(|line| {
                [format!("{:x}\r\n", line.len()).as_bytes(), line, b"\r\n"].concat()
            }),
        )
        .collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (root, mut count) = (Path::new(env!("CARGO_MANIFEST_DIR")), 0_usize);
    for file in root.join("../corpus").read_dir()? {
        let path = file?.path();
        if path
            .extension()
            .is_none_or(|extension| extension != "jsonl")
        {
            continue;
        }
        for (number, line) in std::fs::read_to_string(path)?.lines().enumerate() {
            for (target, option, body) in inputs(&serde_json::from_str(line)?, number as u8) {
                if body.len() < LONGEST {
                    count += 1;
                    std::fs::create_dir_all(root.join("corpus").join(target))?;
                    std::fs::write(
                        root.join(format!("corpus/{target}/seed-{count}")),
                        [&[option], &*body].concat(),
                    )?;
                }
            }
        }
    }
    println!("{count} inputs");
    Ok(())
}
