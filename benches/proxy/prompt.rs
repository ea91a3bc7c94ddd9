//! The client's requests, in each API.

use bytes::Bytes;
use fastrand::Rng;
use memchr::memmem;
use serde_json::{Value, json};

use crate::text::{Kind, noise, text};
use crate::workload::{Api, MODEL, Pace, TOOL, Workload};

/// Each request names its ticket after this word, and so the provider knows what to answer through
/// any proxy.
const TICKET: &str = "ticket#";
const DIGITS: usize = 10;

/// A request's body, less its ticket.
pub struct Prompt {
    body: Vec<u8>,
    slots: Vec<usize>,
}

impl Prompt {
    pub fn new(workload: &Workload, rng: &mut Rng) -> Self {
        let api = workload.api;
        let slot = format!("{TICKET}{:0DIGITS$}", 0);
        let system = text(Kind::Prose, 250 + workload.history / 20, rng);
        let mut messages = vec![json!({"role": "user", "content": text(Kind::Prose, 100, rng)})];
        for _ in 0..workload.history / 3_700 {
            messages.extend(earlier_step(api, rng));
        }
        messages.push(question(
            api,
            &format!("{} {slot}", text(Kind::Prose, 100, rng)),
            &noise(workload.image, rng),
        ));
        let remark = if workload.fresh_schemas { &slot } else { "" };
        let tools: Vec<_> = (0..workload.tools)
            .map(|number| tool(api, number, remark))
            .collect();
        let stream = workload.pace != Pace::Whole;

        let body = match api {
            Api::Chat | Api::Ollama => {
                messages.insert(0, json!({"role": "system", "content": system}));
                json!({"model": MODEL, "messages": messages, "tools": tools, "stream": stream})
            }
            Api::Responses => json!({
                "model": MODEL, "instructions": system, "input": messages, "tools": tools, "store": false,
                "stream": stream,
            }),
            Api::Messages => json!({
                "model": MODEL, "max_tokens": 1_000_000, "system": system, "messages": messages, "tools": tools,
                "stream": stream,
            }),
        };
        let body = body.to_string().into_bytes();
        Self {
            slots: memmem::find_iter(&body, TICKET)
                .map(|at| at + TICKET.len())
                .collect(),
            body,
        }
    }

    pub fn len(&self) -> usize {
        self.body.len()
    }

    pub fn with_ticket(&self, ticket: u64) -> Bytes {
        let (mut body, digits) = (self.body.clone(), format!("{ticket:0DIGITS$}"));
        for &slot in &self.slots {
            body[slot..][..DIGITS].copy_from_slice(digits.as_bytes());
        }
        body.into()
    }
}

/// The ticket that a request's `body` names.
pub fn ticket_in(body: &[u8]) -> Option<u64> {
    let digits = body
        .get(memmem::find(body, TICKET.as_bytes())? + TICKET.len()..)?
        .get(..DIGITS)?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn question(api: Api, words: &str, image: &str) -> Value {
    let url = format!("data:image/png;base64,{image}");
    let content = match api {
        _ if image.is_empty() => json!(words),
        Api::Ollama => return json!({"role": "user", "content": words, "images": [image]}),
        Api::Chat => {
            json!([{"type": "text", "text": words}, {"type": "image_url", "image_url": {"url": url}}])
        }
        Api::Responses => {
            json!([{"type": "input_text", "text": words}, {"type": "input_image", "image_url": url}])
        }
        Api::Messages => json!([
            {"type": "text", "text": words},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}},
        ]),
    };
    json!({"role": "user", "content": content})
}

/// A remark, a call and its result.
fn earlier_step(api: Api, rng: &mut Rng) -> Vec<Value> {
    let id = format!("call_{}", noise(24, rng));
    let (remark, result) = (text(Kind::Prose, 300, rng), text(Kind::Code, 2_500, rng));
    let input =
        json!({"path": format!("src/{}.rs", noise(8, rng)), "content": text(Kind::Code, 300, rng)});
    let arguments = input.to_string();
    match api {
        Api::Ollama => vec![
            json!({"role": "assistant", "content": remark, "tool_calls": [
                {"function": {"name": TOOL, "arguments": input}},
            ]}),
            json!({"role": "tool", "tool_name": TOOL, "content": result}),
        ],
        Api::Chat => vec![
            json!({"role": "assistant", "content": remark, "tool_calls": [
                {"id": id, "type": "function", "function": {"name": TOOL, "arguments": arguments}},
            ]}),
            json!({"role": "tool", "tool_call_id": id, "content": result}),
        ],
        Api::Responses => vec![
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": remark}]}),
            json!({"type": "function_call", "call_id": id, "name": TOOL, "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": id, "output": result}),
        ],
        Api::Messages => vec![
            json!({"role": "assistant", "content": [
                {"type": "text", "text": remark}, {"type": "tool_use", "id": id, "name": TOOL, "input": input},
            ]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
        ],
    }
}

/// The same in every request, as a harness's tools are, but for `remark`.
fn tool(api: Api, number: usize, remark: &str) -> Value {
    let rng = &mut Rng::with_seed(number as u64);
    let (name, about) = if number == 0 {
        (TOOL.to_owned(), 40)
    } else {
        (format!("tool_{number}"), 900)
    };
    let description = text(Kind::Prose, about, rng);
    let schema = json!({
        "type": "object",
        "properties": {
            "path": {"type": "string", "description": text(Kind::Prose, about / 8, rng) + remark},
            "content": {"type": "string"},
            "mode": {"type": "integer", "minimum": 0},
        },
        "required": ["path", "content"],
        "additionalProperties": false,
    });
    match api {
        Api::Chat | Api::Ollama => {
            json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
        }
        Api::Responses => {
            json!({"type": "function", "name": name, "description": description, "parameters": schema})
        }
        Api::Messages => json!({"name": name, "description": description, "input_schema": schema}),
    }
}
