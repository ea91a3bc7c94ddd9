//! Requests and a provider's answers in any API, and a relay to play them through.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::Upstream;
use corrigo::mend::request::{Plan, prepare};
use corrigo::record::Log;
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::wire::{Fault, protocol};
use serde_json::{Value, json};

use crate::apis::speaker;

/// The APIs that can be bridged, and whose events have names.
pub const NATIVE: [Api; 2] = [Api::Messages, Api::Responses];

pub fn relay(api: Api, request: &Value) -> Relay {
    Relay::new(
        protocol(api).read(request.to_string().into()),
        Arc::new(Settings::default()),
        1,
    )
}

/// Plays one turn of a client of `api`, whose provider speaks `served` and gives `answers`.
pub fn run(api: Api, served: Api, request: &Value, answers: &[Vec<u8>]) -> Played {
    let answers: Vec<_> = answers
        .iter()
        .map(|body| Answer::new(served, body.clone()))
        .collect();
    play(relay(api, request), &answers, || 97)
}

/// A request in `api` that declares the tool `read`.
pub fn ask(api: Api, stream: bool) -> Value {
    let schema =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let tools = json!([{"type": "function", "function": {"name": "read", "description": "", "parameters": schema}}]);
    let chat = json!({"model": "m", "stream": stream, "messages": [{"role": "user", "content": "Go."}], "tools": tools});
    request_in(api, &chat).unwrap()
}

/// The Chat Completions request `chat` in `api`, if that can say the same.
pub fn request_in(api: Api, chat: &Value) -> Option<Value> {
    speaker(api).request(chat)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `object` with the members of `changes`.
pub fn with(object: &Value, changes: Value) -> Value {
    let mut merged = object.clone();
    merged
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().cloned().unwrap_or_default());
    merged
}

pub fn turn(turn: Value) -> Upstream {
    serde_json::from_str(&turn.to_string()).unwrap()
}

pub fn thought(api: Api, text: &str) -> Value {
    speaker(api).thought(text)
}

pub fn words(api: Api, text: &str) -> Value {
    speaker(api).words(text)
}

pub fn call(api: Api, number: usize, name: &str, arguments: &str) -> Value {
    speaker(api).call(number, name, arguments)
}

pub fn blocks_of(api: Api, turn: &Upstream) -> Vec<Value> {
    let texts = [
        (&turn.reasoning, thought as fn(Api, &str) -> Value),
        (&turn.content, words),
    ];
    let texts = texts.into_iter().filter_map(|(text, block)| {
        Some(block(api, text.as_deref().filter(|text| !text.is_empty())?))
    });
    texts
        .chain(
            turn.tool_calls
                .iter()
                .enumerate()
                .map(|(n, made)| call(api, n, &made.name, &made.arguments)),
        )
        .collect()
}

/// The unstreamed reply of `blocks`. `finish` is in the words of Chat Completions.
pub fn whole(api: Api, blocks: &[Value], finish: &str) -> Value {
    speaker(api).whole(blocks, finish)
}

/// The stream of `blocks`, with as many characters in each delta as `size` says.
pub fn stream(
    api: Api,
    blocks: &[Value],
    finish: &str,
    mut size: impl FnMut() -> usize,
) -> Vec<u8> {
    speaker(api).stream(blocks, finish, &mut size)
}

/// The answer of a provider of `api` that makes `turn`, streamed as `size` says or whole.
pub fn answer(api: Api, turn: &Upstream, is_streamed: bool, size: impl FnMut() -> usize) -> Answer {
    let (blocks, finish) = (blocks_of(api, turn), turn.finish());
    let body = if is_streamed {
        stream(api, &blocks, finish, size)
    } else {
        whole(api, &blocks, finish).to_string().into()
    };
    Answer::new(api, body)
}

/// The body that an upstream of the API `served` is first sent for the request `body` in `api`.
pub fn sent_to(served: Api, api: Api, body: &str, log: &mut Log) -> Result<String, Fault> {
    let asked = Arc::new(protocol(api).read(body.into()));
    prepare(
        &asked,
        served,
        None,
        &Plan::default(),
        &Settings::default(),
        log,
    )
    .map(|prepared| prepared.body.to_string())
}
