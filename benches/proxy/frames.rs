//! A turn as each kind of server writes it: the kit's frames, with that server's ids, extra members
//! and padding.

use bytes::Bytes;
use fastrand::Rng;
use kit::script::{self, with};
use serde_json::{Value, json};

use crate::text::noise;
use crate::workload::{Api, MODEL, Style, TOOL};

const CREATED: usize = 1_767_225_600;
const CHAT_ID: &str = "chatcmpl-8f14e45fceea167a5a36dedd4bea2543";
const CALL_ID: &str = "call_Zq3vT81mKd0PxW7uYhRb52Ln";
const MESSAGE_ID: &str = "msg_0c4a1d9be27f48d6a3b5e8107f92cd64";
const ITEM_ID: &str = "fc_7d21b0e6c93a4f58b1e4a6d0923c87f5";

/// The tokens of a turn's text, and those of its call's arguments.
pub struct Written {
    pub text: Vec<String>,
    pub call: Option<Vec<String>>,
}

impl Written {
    fn blocks(&self, api: Api) -> Vec<Value> {
        let (text_ids, call_ids) = match api {
            Api::Responses => (
                json!({"id": MESSAGE_ID}),
                json!({"id": ITEM_ID, "call_id": CALL_ID}),
            ),
            _ => (json!({}), json!({"id": CALL_ID})),
        };
        let call =
            |pieces: &Vec<String>| with(&script::call(api, 0, TOOL, &pieces.concat()), call_ids);
        [with(&script::words(api, &self.text.concat()), text_ids)]
            .into_iter()
            .chain(self.call.as_ref().map(call))
            .collect()
    }

    fn finish(&self) -> &'static str {
        if self.call.is_some() {
            "tool_calls"
        } else {
            "stop"
        }
    }
}

/// The body of an unstreamed reply.
pub fn whole(style: Style, turn: &Written) -> Bytes {
    let body = script::whole(style.api(), &turn.blocks(style.api()), turn.finish());
    with(&body, json!({"model": MODEL})).to_string().into()
}

/// The events of a streamed reply, with one token in each delta.
pub fn stream(style: Style, turn: &Written, rng: &mut Rng) -> Vec<Bytes> {
    let tokens = turn
        .text
        .iter()
        .chain(turn.call.iter().flatten())
        .filter(|token| !token.is_empty());
    let mut sizes: Vec<_> = tokens.map(|token| token.chars().count()).collect();
    sizes.reverse();
    let stream = script::stream(
        style.api(),
        &turn.blocks(style.api()),
        turn.finish(),
        || sizes.pop().unwrap_or(1),
    );
    let stream = String::from_utf8_lossy(&stream);
    if style == Style::Ollama {
        let named = |line: &str| {
            line.replacen(r#""model":"m""#, &format!(r#""model":"{MODEL}""#), 1)
                .into()
        };
        return stream.split_inclusive('\n').map(named).collect();
    }
    let restyle = |(number, frame): (usize, &str)| {
        let (name, data) = frame.split_once("data: ")?;
        let data = match (data.parse::<Value>(), style) {
            (Err(_), _) => data.to_owned(),
            (Ok(event), Style::Responses) => responses_event(event, rng).to_string(),
            // Anthropic pads each event with spaces before its last brace.
            (Ok(_), Style::Messages) => format!(
                "{}{}}}",
                data.strip_suffix('}')?,
                " ".repeat(rng.usize(..16))
            ),
            (Ok(chunk), _) => chat_chunk(style, number, chunk["choices"].get(0)?, rng).to_string(),
        };
        Some(format!("{name}data: {data}\n\n").into())
    };
    stream
        .split_terminator("\n\n")
        .enumerate()
        .filter_map(restyle)
        .collect()
}

fn chat_chunk(style: Style, number: usize, choice: &Value, rng: &mut Rng) -> Value {
    let (delta, finish, object) = (
        &choice["delta"],
        &choice["finish_reason"],
        "chat.completion.chunk",
    );
    match style {
        // llama.cpp stamps each chunk with the time of its writing.
        Style::LlamaCpp => json!({
            "choices": [{"finish_reason": finish, "index": 0, "delta": delta}], "created": CREATED + number / 50,
            "id": CHAT_ID, "model": MODEL, "system_fingerprint": "b8233-c5a778891", "object": object,
        }),
        Style::Vllm => json!({
            "id": CHAT_ID, "object": object, "created": CREATED, "model": MODEL,
            "choices": [{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish, "token_ids": null}],
        }),
        Style::OpenAi => json!({
            "id": CHAT_ID, "object": object, "created": CREATED, "model": MODEL, "service_tier": "default",
            "system_fingerprint": "fp_51e1070cf2",
            "choices": [{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish}],
            "usage": null, "obfuscation": noise(rng.usize(..16), rng),
        }),
        _ => json!({
            "id": CHAT_ID, "object": object, "created": CREATED, "model": MODEL,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }),
    }
}

/// OpenAI pads each delta, and gives text its `logprobs`.
fn responses_event(mut event: Value, rng: &mut Rng) -> Value {
    if let Some(members) = event
        .as_object_mut()
        .filter(|members| members.contains_key("delta"))
    {
        members.shift_remove("obfuscation");
        if members["type"] == "response.output_text.delta" {
            members.insert("logprobs".to_owned(), json!([]));
        }
        members.insert("obfuscation".to_owned(), json!(noise(rng.usize(..16), rng)));
    }
    event
}
