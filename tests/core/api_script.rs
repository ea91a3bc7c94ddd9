//! Scripted providers of Messages and Responses, and the requests of their clients.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::{Upstream, pieces};
use corrigo::mend::request::{Plan, prepare};
use corrigo::record::Log;
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::wire::{Fault, protocol};
use serde_json::{Value, json};

pub const NATIVE: [Api; 2] = [Api::Messages, Api::Responses];

pub fn relay(api: Api, request: &Value) -> Relay {
    Relay::new(protocol(api).read(request.to_string().into()), Arc::new(Settings::default()), 1)
}

/// Plays one turn of a client of `api`, whose provider speaks `served` and gives `answers`.
pub fn run(api: Api, served: Api, request: &Value, answers: &[Vec<u8>]) -> Played {
    let answers: Vec<_> = answers.iter().map(|body| Answer::new(served, body.clone())).collect();
    play(relay(api, request), &answers, || 97)
}

/// A request in `api` that declares the tool `read`.
pub fn ask(api: Api, stream: bool) -> Value {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let tools = json!([{"type": "function", "function": {"name": "read", "description": "", "parameters": schema}}]);
    let chat =
        json!({"model": "m", "stream": stream, "messages": [{"role": "user", "content": "Go."}], "tools": tools});
    if api == Api::Chat { chat } else { request_in(api, &chat).unwrap() }
}

/// The Chat Completions request `chat` in `api`, if that can say the same.
pub fn request_in(api: Api, chat: &Value) -> Option<Value> {
    let known =
        ["model", "stream", "stream_options", "messages", "tools", "tool_choice", "response_format", "max_tokens"];
    chat.as_object()?.keys().all(|key| known.contains(&key.as_str())).then_some(())?;
    let is_messages = api == Api::Messages;
    let mut history = Vec::new();
    for message in items(&chat["messages"]) {
        let (role, content) = (&message["role"], &message["content"]);
        let text = content.as_str().or(content.is_null().then_some(""))?;
        match (role.as_str()?, is_messages) {
            ("tool", true) => history.push(json!({"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]})),
            ("tool", false) => {
                history
                    .push(json!({"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}));
            }
            ("developer", true) => history.push(json!({"role": "system", "content": text})),
            _ => history.extend((!text.is_empty()).then(|| json!({"role": role, "content": text}))),
        }
        for call in items(&message["tool_calls"]) {
            let (id, name, arguments) = (&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
            history.push(if is_messages {
                let input: Value = serde_json::from_str(arguments.as_str()?).ok()?;
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": input}]})
            } else {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
            });
        }
    }
    let declare = |tool: &Value| {
        let function = tool.get("function")?;
        Some(match is_messages {
            true => {
                json!({"name": function["name"], "description": function["description"].as_str().unwrap_or_default(), "input_schema": function["parameters"]})
            }
            false => with(function, json!({"type": "function"})),
        })
    };
    let tools: Vec<_> = items(&chat["tools"]).iter().map(declare).collect::<Option<_>>()?;
    let choice = match (&chat["tool_choice"], is_messages) {
        (Value::Null, _) => Value::Null,
        (Value::String(word), true) => json!({"type": word.replace("required", "any")}),
        (Value::String(word), false) => json!(word),
        (named, _) => {
            json!({"type": if is_messages { "tool" } else { "function" }, "name": named.get("function")?["name"]})
        }
    };
    let format =
        chat.get("response_format").map(|form| with(&json!({"type": form["type"]}), form["json_schema"].clone()));
    let shared = json!({"model": chat["model"], "stream": chat["stream"], "tools": tools, "tool_choice": choice});
    Some(with(
        &shared,
        match is_messages {
            true => json!({"messages": history, "max_tokens": chat["max_tokens"], "output_config": {"format": format},
                "thinking": {"type": "adaptive"}}),
            false => {
                json!({"input": history, "max_output_tokens": chat["max_tokens"], "text": {"format": format}, "store": false})
            }
        },
    ))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `object` with the members of `changes`.
pub fn with(object: &Value, changes: Value) -> Value {
    let mut merged = object.clone();
    merged.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap_or_default());
    merged
}

pub fn turn(turn: Value) -> Upstream {
    serde_json::from_str(&turn.to_string()).unwrap()
}

pub fn thought(api: Api, text: &str) -> Value {
    match api {
        Api::Messages => json!({"type": "thinking", "thinking": text, "signature": ""}),
        _ => {
            json!({"id": "rs_1", "type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]})
        }
    }
}

pub fn words(api: Api, text: &str) -> Value {
    match api {
        Api::Messages => json!({"type": "text", "text": text}),
        _ => {
            json!({"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "phase": "commentary",
            "content": [{"type": "output_text", "text": text, "annotations": []}]})
        }
    }
}

/// A call. In Messages its `input` is the raw text.
pub fn call(api: Api, number: usize, name: &str, arguments: &str) -> Value {
    let id = format!("call_{number}");
    match api {
        Api::Messages => json!({"type": "tool_use", "id": id, "name": name, "input": arguments, "x_vendor": 1}),
        _ => json!({"id": format!("fc_{number}"), "type": "function_call", "status": "completed", "call_id": id,
            "name": name, "arguments": arguments, "x_vendor": 1}),
    }
}

pub fn blocks_of(api: Api, turn: &Upstream) -> Vec<Value> {
    let texts = [(&turn.reasoning, thought as fn(Api, &str) -> Value), (&turn.content, words)];
    let texts = texts
        .into_iter()
        .filter_map(|(text, block)| Some(block(api, text.as_deref().filter(|text| !text.is_empty())?)));
    texts.chain(turn.tool_calls.iter().enumerate().map(|(n, made)| call(api, n, &made.name, &made.arguments))).collect()
}

/// The unstreamed reply of `blocks`. `finish` is in the words of Chat Completions.
pub fn whole(api: Api, blocks: &[Value], finish: &str) -> Value {
    if api == Api::Messages {
        let reason = match finish {
            "stop" => "end_turn",
            "tool_calls" => "tool_use",
            "length" => "max_tokens",
            "content_filter" => "refusal",
            other => other,
        };
        let parsed = |block: &Value| match block["input"].as_str().map(serde_json::from_str::<Value>) {
            Some(Ok(input)) => with(block, json!({"input": input})),
            _ => block.clone(),
        };
        return json!({"id": "msg_0", "type": "message", "role": "assistant", "model": "m", "x_vendor": 1,
            "content": blocks.iter().map(parsed).collect::<Value>(), "stop_reason": reason, "stop_sequence": null,
            "usage": {"input_tokens": 9, "output_tokens": 9}});
    }
    let reason = match finish {
        "stop" | "tool_calls" => None,
        "length" => Some("max_output_tokens"),
        other => Some(other),
    };
    json!({"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "x_vendor": 1, "output": blocks,
        "status": if reason.is_some() { "incomplete" } else { "completed" },
        "incomplete_details": reason.map(|reason| json!({"reason": reason})),
        "usage": {"input_tokens": 9, "output_tokens": 9, "total_tokens": 18}})
}

/// The stream of `blocks`, with as many characters in each delta as `size` says.
pub fn stream(api: Api, blocks: &[Value], finish: &str, mut size: impl FnMut() -> usize) -> Vec<u8> {
    let mut frames = Frames { is_numbered: api == Api::Responses, count: 0, text: String::new() };
    let last = whole(api, blocks, finish);
    match api {
        Api::Messages => frames.message(blocks, &last, &mut size),
        _ => frames.response(&last, &mut size),
    }
    frames.text.into_bytes()
}

struct Frames {
    is_numbered: bool,
    count: usize,
    text: String,
}

impl Frames {
    fn push(&mut self, kind: &str, members: &Value) {
        let number = if self.is_numbered { format!(r#","sequence_number":{}"#, self.count) } else { String::new() };
        let members = if *members == json!({}) { "}".to_owned() } else { members.to_string().replacen('{', ",", 1) };
        self.text += &format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{number}{members}\n\n");
        self.count += 1;
    }

    /// An event like `model` for each piece of `text`, in place of the string `@`.
    fn deltas(&mut self, kind: &str, model: &Value, text: &Value, size: &mut impl FnMut() -> usize) {
        let model = model.to_string().replacen('{', ",", 1);
        let (before, after) = model.split_once("\"@\"").unwrap();
        for piece in pieces(text.as_str().unwrap_or_default(), size).map(corrigo::json::quote) {
            let number = if self.is_numbered { format!(r#","sequence_number":{}"#, self.count) } else { String::new() };
            self.text += &format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{number}{before}{piece}{after}\n\n");
            self.count += 1;
        }
    }

    fn message(&mut self, blocks: &[Value], last: &Value, size: &mut impl FnMut() -> usize) {
        self.push("message_start", &json!({"message": with(last, json!({"content": [], "stop_reason": null}))}));
        for (index, block) in blocks.iter().enumerate() {
            let (emptied, kind, key, text) = match block["type"].as_str().unwrap() {
                "text" if block["citations"].is_array() => {
                    (json!({"text": "", "citations": []}), "text_delta", "text", &block["text"])
                }
                "text" => (json!({"text": ""}), "text_delta", "text", &block["text"]),
                "thinking" => {
                    (json!({"thinking": "", "signature": ""}), "thinking_delta", "thinking", &block["thinking"])
                }
                _ if block["input"].is_string() => {
                    (json!({"input": {}}), "input_json_delta", "partial_json", &block["input"])
                }
                _ => (Value::Null, "", "", &Value::Null),
            };
            let delta = |delta: Value| json!({"index": index, "delta": delta});
            self.push("content_block_start", &json!({"index": index, "content_block": with(block, emptied)}));
            for citation in items(&block["citations"]) {
                self.push("content_block_delta", &delta(json!({"type": "citations_delta", "citation": citation})));
            }
            self.deltas("content_block_delta", &delta(json!({"type": kind, key: "@"})), text, size);
            if let Some(signature) = block["signature"].as_str().filter(|signature| !signature.is_empty()) {
                self.push("content_block_delta", &delta(json!({"type": "signature_delta", "signature": signature})));
            }
            self.push("content_block_stop", &json!({"index": index}));
        }
        let delta = json!({"stop_reason": last["stop_reason"], "stop_sequence": null});
        self.push("message_delta", &json!({"delta": delta, "usage": {"output_tokens": 9}}));
        self.push("message_stop", &json!({}));
    }

    fn response(&mut self, last: &Value, size: &mut impl FnMut() -> usize) {
        let fresh = json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null});
        self.push("response.created", &json!({"response": with(last, fresh)}));
        for (index, item) in items(&last["output"]).iter().enumerate() {
            let at = json!({"item_id": item["id"], "output_index": index});
            let mut head = item.clone();
            head.as_object_mut().unwrap().shift_remove("encrypted_content");
            for (key, empty) in
                [("content", json!([])), ("summary", json!([])), ("arguments", json!("")), ("input", json!(""))]
            {
                head.get_mut(key).into_iter().for_each(|value| *value = empty.clone());
            }
            self.push("response.output_item.added", &json!({"output_index": index, "item": head}));
            for (key, stem) in [("arguments", "function_call_arguments"), ("input", "custom_tool_call_input")] {
                if let Some(text) = item.get(key) {
                    self.deltas(&format!("response.{stem}.delta"), &with(&at, json!({"delta": "@"})), text, size);
                    self.push(&format!("response.{stem}.done"), &with(&at, json!({"name": item["name"], key: text})));
                }
            }
            if item["type"] == "web_search_call" {
                self.push("response.web_search_call.searching", &at);
            }
            for (list, frame) in [("content", "content_part"), ("summary", "reasoning_summary_part")] {
                for (position, part) in items(&item[list]).iter().enumerate() {
                    self.part(&with(&at, json!({format!("{list}_index"): position})), frame, part, size);
                }
            }
            self.push("response.output_item.done", &json!({"output_index": index, "item": item}));
        }
        self.push(&format!("response.{}", last["status"].as_str().unwrap()), &json!({"response": last}));
    }

    fn part(&mut self, at: &Value, frame: &str, part: &Value, size: &mut impl FnMut() -> usize) {
        let stem = part["type"].as_str().unwrap().replace("summary_text", "reasoning_summary_text");
        let key = if stem == "refusal" { "refusal" } else { "text" };
        let mut head = with(part, json!({key: ""}));
        head.get_mut("annotations").into_iter().for_each(|annotations| *annotations = json!([]));
        self.push(&format!("response.{frame}.added"), &with(at, json!({"part": head})));
        self.deltas(
            &format!("response.{stem}.delta"),
            &with(at, json!({"delta": "@", "obfuscation": "x"})),
            &part[key],
            size,
        );
        for annotation in items(&part["annotations"]) {
            self.push("response.output_text.annotation.added", &with(at, json!({"annotation": annotation})));
        }
        self.push(&format!("response.{stem}.done"), &with(at, json!({key: part[key]})));
        self.push(&format!("response.{frame}.done"), &with(at, json!({"part": part})));
    }
}

/// The body that an upstream of the API `served` is first sent for the request `body` in `api`.
pub fn sent_to(served: Api, api: Api, body: &str, log: &mut Log) -> Result<String, Fault> {
    let asked = Arc::new(protocol(api).read(body.into()));
    prepare(&asked, served, None, &Plan::default(), &Settings::default(), log).map(|prepared| prepared.body.to_string())
}
