//! Anthropic's Messages. The `input` of a `tool_use` block is kept as raw text.

use std::collections::HashMap;

use corrigo::case::Received;
use corrigo::turn::Finish;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Frames, PieceSize, Speaker, flat_format, is_portable};
use crate::client::{Reply, append, call_of, events, text};
use crate::script::{items, with};

pub struct Messages;

impl Speaker for Messages {
    fn request(&self, chat: &Value) -> Option<Value> {
        let mut history = Vec::new();
        for message in items(&chat["messages"]) {
            let (role, content) = (&message["role"], &message["content"]);
            let text = content.as_str().or(content.is_null().then_some(""))?;
            match role.as_str()? {
                "tool" => history.push(json!({"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]})),
                "developer" => history.push(json!({"role": "system", "content": text})),
                _ => history.extend((!text.is_empty()).then(|| json!({"role": role, "content": text}))),
            }
            for call in items(&message["tool_calls"]) {
                let input: Value =
                    serde_json::from_str(call["function"]["arguments"].as_str()?).ok()?;
                let block = json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input});
                history.push(json!({"role": "assistant", "content": [block]}));
            }
        }
        let declare = |tool: &Value| {
            let function = tool.get("function")?;
            let description = text(&function["description"]);
            Some(
                json!({"name": function["name"], "description": description, "input_schema": function["parameters"]}),
            )
        };
        let tools: Vec<_> = items(&chat["tools"])
            .iter()
            .map(declare)
            .collect::<Option<_>>()?;
        let choice = match &chat["tool_choice"] {
            Value::Null => Value::Null,
            Value::String(word) => json!({"type": word.replace("required", "any")}),
            named => json!({"type": "tool", "name": named.get("function")?["name"]}),
        };
        is_portable(chat).then(|| {
            json!({"model": chat["model"], "stream": chat["stream"], "tools": tools, "tool_choice": choice,
                "messages": history, "max_tokens": chat["max_tokens"], "output_config": {"format": flat_format(chat)},
                "thinking": {"type": "adaptive"}})
        })
    }

    fn thought(&self, text: &str) -> Value {
        json!({"type": "thinking", "thinking": text, "signature": ""})
    }

    fn words(&self, text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    fn call(&self, number: usize, name: &str, arguments: &str) -> Value {
        json!({"type": "tool_use", "id": format!("call_{number}"), "name": name, "input": arguments, "x_vendor": 1})
    }

    fn whole(&self, blocks: &[Value], finish: &str) -> Value {
        let reason = match finish {
            "stop" => "end_turn",
            "tool_calls" => "tool_use",
            "length" => "max_tokens",
            "content_filter" => "refusal",
            other => other,
        };
        let parsed =
            |block: &Value| match block["input"].as_str().map(serde_json::from_str::<Value>) {
                Some(Ok(input)) => with(block, json!({"input": input})),
                _ => block.clone(),
            };
        json!({"id": "msg_0", "type": "message", "role": "assistant", "model": "m", "x_vendor": 1,
            "content": blocks.iter().map(parsed).collect::<Value>(), "stop_reason": reason, "stop_sequence": null,
            "usage": {"input_tokens": 9, "output_tokens": 9}})
    }

    fn stream(&self, blocks: &[Value], finish: &str, size: PieceSize<'_>) -> Vec<u8> {
        let mut frames = Frames::default();
        write_message(&mut frames, blocks, &self.whole(&[], finish), size);
        frames.text.into_bytes()
    }

    fn is_finish(&self, frame: &str) -> bool {
        frame.starts_with("event: message_delta")
    }

    fn overloaded(&self, _: usize) -> String {
        let mut frames = Frames::default();
        frames.push(
            "error",
            &json!({"error": {"type": "overloaded_error", "message": "Overloaded."}}),
        );
        frames.text
    }

    fn read_whole(&self, body: &str) -> Result<Reply, String> {
        #[derive(serde::Deserialize)]
        struct Spelled {
            #[serde(default)]
            content: Vec<HashMap<String, Box<RawValue>>>,
        }
        let mut reply = Reply::whole(body, "content")?;
        let spelled: Spelled = serde_json::from_str(body).map_err(|error| error.to_string())?;
        for (block, spelled) in reply.blocks.iter_mut().zip(spelled.content) {
            if let Some(input) = spelled.get("input") {
                require!(block["input"].is_object(), "an input that is no object");
                block["input"] = json!(input.get());
            }
        }
        checked(reply)
    }

    fn read_stream(&self, body: &str) -> Result<Reply, String> {
        checked(read_message(&events(body)?)?)
    }

    fn gist(&self, reply: &Reply) -> Received {
        let mut got = Received::default();
        for block in &reply.blocks {
            match text(&block["type"]) {
                "text" => got.turn.content += text(&block["text"]),
                "thinking" => got.turn.reasoning += text(&block["thinking"]),
                "tool_use" => {
                    got.turn
                        .tool_calls
                        .push(call_of(&block["id"], &block["name"], &block["input"]))
                }
                _ => {}
            }
        }
        got.finish = reply.last["stop_reason"]
            .as_str()
            .map(|reason| match reason {
                "tool_use" => Finish::Calls,
                "end_turn" => Finish::Stop,
                "max_tokens" => Finish::Length,
                other => Finish::Other(other.into()),
            });
        got
    }
}

fn write_message(frames: &mut Frames, blocks: &[Value], last: &Value, size: PieceSize<'_>) {
    frames.push(
        "message_start",
        &json!({"message": with(last, json!({"content": [], "stop_reason": null}))}),
    );
    for (index, block) in blocks.iter().enumerate() {
        let (emptied, kind, key, text) = match block["type"].as_str().unwrap() {
            "text" if block["citations"].is_array() => (
                json!({"text": "", "citations": []}),
                "text_delta",
                "text",
                &block["text"],
            ),
            "text" => (json!({"text": ""}), "text_delta", "text", &block["text"]),
            "thinking" => (
                json!({"thinking": "", "signature": ""}),
                "thinking_delta",
                "thinking",
                &block["thinking"],
            ),
            _ if block["input"].is_string() => (
                json!({"input": {}}),
                "input_json_delta",
                "partial_json",
                &block["input"],
            ),
            _ => (Value::Null, "", "", &Value::Null),
        };
        let delta = |delta: Value| json!({"index": index, "delta": delta});
        frames.push(
            "content_block_start",
            &json!({"index": index, "content_block": with(block, emptied)}),
        );
        for citation in items(&block["citations"]) {
            frames.push(
                "content_block_delta",
                &delta(json!({"type": "citations_delta", "citation": citation})),
            );
        }
        frames.deltas(
            "content_block_delta",
            &delta(json!({"type": kind, key: "@"})),
            text,
            size,
        );
        if let Some(signature) = block["signature"]
            .as_str()
            .filter(|signature| !signature.is_empty())
        {
            frames.push(
                "content_block_delta",
                &delta(json!({"type": "signature_delta", "signature": signature})),
            );
        }
        frames.push("content_block_stop", &json!({"index": index}));
    }
    let delta = json!({"stop_reason": last["stop_reason"], "stop_sequence": null});
    frames.push(
        "message_delta",
        &json!({"delta": delta, "usage": {"output_tokens": 9}}),
    );
    frames.push("message_stop", &json!({}));
}

/// A client needs the usage, and sends the blocks back to an API that rejects a blank one.
fn checked(reply: Reply) -> Result<Reply, String> {
    require!(
        reply.error.is_some() || reply.last["usage"]["output_tokens"].is_u64(),
        "no usage"
    );
    let is_blank =
        |block: &Value| block["type"] == "text" && text(&block["text"]).trim().is_empty();
    require!(
        reply.error.is_some() || !reply.blocks.iter().any(is_blank),
        "a blank text block"
    );
    Ok(reply)
}

fn read_message(events: &[Value]) -> Result<Reply, String> {
    let (mut reply, mut is_open) = (Reply::default(), false);
    for (position, event) in events.iter().enumerate() {
        let (kind, count) = (text(&event["type"]), reply.blocks.len());
        require!(
            matches!(kind, "ping" | "error") || reply.last.is_null() == (kind == "message_start"),
            "{kind} out of turn"
        );
        if kind.starts_with("content_block") {
            require!(
                is_open != kind.ends_with("start"),
                "{kind} with a block open: {is_open}"
            );
            require!(
                event["index"] == count - usize::from(is_open),
                "a wrong index in {event}"
            );
            is_open = !kind.ends_with("stop");
        }
        match kind {
            "message_start" => reply.last = event["message"].clone(),
            "content_block_start" => reply.blocks.push(event["content_block"].clone()),
            "content_block_delta" => {
                let (block, delta) = (&mut reply.blocks[count - 1], &event["delta"]);
                let (member, key) = match text(&delta["type"]) {
                    "input_json_delta" => ("input", "partial_json"),
                    "citations_delta" => {
                        block["citations"] = json!(
                            [items(&block["citations"]), &[delta["citation"].clone()]].concat()
                        );
                        continue;
                    }
                    other => (
                        other.trim_end_matches("_delta"),
                        other.trim_end_matches("_delta"),
                    ),
                };
                require!(block.get(member).is_some(), "{delta} does not fit {block}");
                require!(
                    text(&block["signature"]).is_empty(),
                    "{delta} after the signature"
                );
                append(&mut block[member], &delta[key]);
            }
            "message_delta" => {
                require!(
                    !is_open && event["usage"]["output_tokens"].is_u64(),
                    "an open block, or no usage"
                );
                reply.last = with(&reply.last, event["delta"].clone());
                reply.last["usage"] = with(&reply.last["usage"], event["usage"].clone());
            }
            "error" | "message_stop" => {
                require!(position + 1 == events.len(), "events after {kind}");
                reply.error = event.get("error").cloned();
                require!(
                    reply.error.is_some() || reply.last["stop_reason"].is_string(),
                    "no stop reason"
                );
                return Ok(reply);
            }
            _ => {}
        }
    }
    Err("the stream just stops".into())
}
