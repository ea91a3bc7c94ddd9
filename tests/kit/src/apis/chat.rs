//! Chat Completions, whose blocks are the members of a message.
//!
//! Whole turns are written by [`Upstream`], which `corrigo replay` needs too. The functions at the
//! end write single frames, for a provider that pauses between them.

use corrigo::case::{Received, Upstream};
use corrigo::turn::Finish;
use serde_json::{Value, json};

use super::{PieceSize, Speaker};
use crate::client::{Reply, append, call_of, text};
use crate::script::items;

pub const PATH: &str = "/v1/chat/completions";

pub struct Chat;

impl Speaker for Chat {
    fn request(&self, chat: &Value) -> Option<Value> {
        Some(chat.clone())
    }

    fn thought(&self, text: &str) -> Value {
        json!({"reasoning_content": text})
    }

    fn words(&self, text: &str) -> Value {
        json!({"content": text})
    }

    fn call(&self, number: usize, name: &str, arguments: &str) -> Value {
        json!({"id": format!("call_{number}"), "type": "function", "function": {"name": name, "arguments": arguments}})
    }

    fn whole(&self, blocks: &[Value], finish: &str) -> Value {
        turn_of(blocks, finish).whole().parse().unwrap()
    }

    fn stream(&self, blocks: &[Value], finish: &str, size: PieceSize<'_>) -> Vec<u8> {
        turn_of(blocks, finish).stream(size)
    }

    fn is_finish(&self, frame: &str) -> bool {
        frame.contains(r#""finish_reason":""#)
    }

    fn overloaded(&self, _: usize) -> String {
        format!("data: {}\n\n", json!({"error": {"message": "Overloaded."}}))
    }

    fn read_whole(&self, body: &str) -> Result<Reply, String> {
        let mut reply = Reply::whole(body, "choices")?;
        reply.last = reply.blocks.pop().unwrap_or_default();
        require!(
            reply.error.is_some() != reply.last["finish_reason"].is_string(),
            "not exactly one ending"
        );
        let message = &reply.last["message"];
        reply.blocks = blocks_in(message, items(&message["tool_calls"]));
        Ok(reply)
    }

    fn read_stream(&self, body: &str) -> Result<Reply, String> {
        require!(
            body.ends_with("\n\n") || body.trim_end().ends_with("[DONE]"),
            "half an event"
        );
        let (mut reply, mut message, mut calls) = (Reply::default(), json!({}), Vec::new());
        let mut is_over = false;
        for frame in body
            .split_terminator("\n\n")
            .filter(|frame| !frame.starts_with(':'))
        {
            let data = frame.strip_prefix("data: ").ok_or("no data")?.trim();
            require!(!is_over, "{data} follows the end");
            if data == "[DONE]" {
                is_over = true;
                continue;
            }
            let chunk: Value = serde_json::from_str(data).map_err(|error| error.to_string())?;
            reply.error = chunk.get("error").cloned();
            is_over = reply.error.is_some();
            for choice in items(&chunk["choices"]) {
                let is_keep_alive =
                    choice["delta"] == json!({}) && choice["finish_reason"].is_null();
                require!(
                    reply.last.is_null() || is_keep_alive,
                    "{choice} follows the finish"
                );
                read_delta(&choice["delta"], &mut message, &mut calls)?;
                if choice["finish_reason"].is_string() {
                    reply.last = choice.clone();
                }
            }
        }
        require!(
            reply.error.is_some() == reply.last.is_null(),
            "not exactly one ending"
        );
        Ok(Reply {
            blocks: blocks_in(&message, &calls),
            ..reply
        })
    }

    fn gist(&self, reply: &Reply) -> Received {
        let Upstream {
            reasoning,
            content,
            tool_calls,
            ..
        } = turn_of(&reply.blocks, "");
        let mut got = Received::default();
        (got.turn.reasoning, got.turn.content) =
            (reasoning.unwrap_or_default(), content.unwrap_or_default());
        got.turn.tool_calls = tool_calls;
        got.finish = reply.last["finish_reason"]
            .as_str()
            .map(|reason| match reason {
                "stop" => Finish::Stop,
                "tool_calls" => Finish::Calls,
                "length" => Finish::Length,
                other => Finish::Other(other.into()),
            });
        got
    }
}

fn turn_of(blocks: &[Value], finish: &str) -> Upstream {
    let joined = |key: &str| {
        blocks
            .iter()
            .filter_map(|block| block[key].as_str())
            .map(String::from)
            .reduce(|a, b| a + &b)
    };
    let call = |block: &Value| {
        let function = block.get("function")?;
        Some(call_of(
            &block["id"],
            &function["name"],
            &function["arguments"],
        ))
    };
    Upstream {
        reasoning: joined("reasoning_content"),
        content: joined("content"),
        tool_calls: blocks.iter().filter_map(call).collect(),
        finish_reason: Some(finish.into()),
        ..Upstream::default()
    }
}

fn blocks_in(message: &Value, calls: &[Value]) -> Vec<Value> {
    let texts = ["reasoning_content", "content"]
        .into_iter()
        .filter(|key| !text(&message[key]).is_empty());
    texts
        .map(|key| json!({key: message[key]}))
        .chain(calls.iter().cloned())
        .collect()
}

fn read_delta(delta: &Value, message: &mut Value, calls: &mut Vec<Value>) -> Result<(), String> {
    require!(
        delta["role"].is_null() || message["role"].is_null(),
        "a second role"
    );
    for key in ["role", "reasoning_content", "content"]
        .into_iter()
        .filter(|key| delta[key].is_string())
    {
        append(&mut message[key], &delta[key]);
    }
    for piece in items(&delta["tool_calls"]) {
        let (index, function) = (
            piece["index"].as_u64().ok_or("a call has no index")? as usize,
            &piece["function"],
        );
        if let Some(call) = calls.get_mut(index) {
            require!(function["name"].is_null(), "a second name in {piece}");
            append(&mut call["function"]["arguments"], &function["arguments"]);
        } else {
            require!(
                index == calls.len() && piece["id"].is_string(),
                "a wrong index, or no id, in {piece}"
            );
            calls.push(json!({"id": piece["id"], "type": piece["type"], "function": function}));
        }
    }
    Ok(())
}

/// A request to the model `m`, with the tool `bash`, whose `command` is a required string.
pub fn request(stream: bool) -> Value {
    let parameters = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
    json!({
        "model": "m",
        "stream": stream,
        "messages": [{"role": "user", "content": "List the files."}],
        "tools": [{"type": "function", "function": {"name": "bash", "parameters": parameters}}],
    })
}

fn chunk(delta: Value, finish: Option<&str>) -> String {
    let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
    let chunk = json!({"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices});
    format!("data: {chunk}\n\n")
}

pub fn role() -> String {
    chunk(json!({"role": "assistant"}), None)
}

pub fn content(text: &str) -> String {
    chunk(json!({"content": text}), None)
}

pub fn reasoning(text: &str) -> String {
    chunk(json!({"reasoning_content": text}), None)
}

/// The start of a call to `bash`.
pub fn call(arguments: &str) -> String {
    let function = json!({"name": "bash", "arguments": arguments});
    chunk(
        json!({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}),
        None,
    )
}

/// More of that call.
pub fn arguments(more: &str) -> String {
    chunk(
        json!({"tool_calls": [{"index": 0, "function": {"arguments": more}}]}),
        None,
    )
}

pub fn finish(reason: &str) -> String {
    chunk(json!({}), Some(reason)) + "data: [DONE]\n\n"
}

/// A stream that says `text`.
pub fn text_turn(text: &str) -> String {
    [role(), content(text), finish("stop")].concat()
}

/// A stream that calls `bash`.
pub fn call_turn(arguments: &str) -> String {
    [role(), call(arguments), finish("tool_calls")].concat()
}

/// An unstreamed reply that calls `bash`.
pub fn whole_call(arguments: &str) -> String {
    crate::turns::turn("", "", &[arguments]).whole()
}
