//! Strict clients of Messages and Responses. They share no code with corrigo's decoders.

use std::collections::HashSet;

use corrigo::basics::Api;
use corrigo::case::Received;
use corrigo::turn::{Call, Finish};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api_script::{items, with};

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

/// A reply, put together.
#[derive(Debug, Default)]
pub struct Reply {
    /// Its blocks or items. The `input` of a `tool_use` is the raw text.
    pub blocks: Vec<Value>,
    /// The message or response as it ended.
    pub last: Value,
    pub error: Option<Value>,
}

/// Reads `body`, or says which invariant it breaks.
pub fn read(api: Api, body: &[u8]) -> Result<Reply, String> {
    let body = std::str::from_utf8(body).map_err(|error| error.to_string())?;
    let reply = match (body.starts_with('{'), api) {
        (true, _) => read_whole(body)?,
        (false, Api::Messages) => read_message(&events(body)?)?,
        (false, _) => read_response(&events(body)?)?,
    };
    require!(reply.error.is_some() || reply.last["usage"]["output_tokens"].is_u64(), "no usage");
    let is_blank = |block: &Value| block["type"] == "text" && text(&block["text"]).trim().is_empty();
    require!(reply.error.is_some() || !reply.blocks.iter().any(is_blank), "a blank text block");
    Ok(reply)
}

/// Reads a reply that must be well formed.
#[track_caller]
pub fn sound(api: Api, body: &[u8]) -> Reply {
    read(api, body).unwrap_or_else(|defect| panic!("{api}: {defect}\n{}", String::from_utf8_lossy(body)))
}

pub fn received(api: Api, body: &[u8]) -> Received {
    read(api, body).map_or_else(|defect| Received { defect: Some(defect), ..Received::default() }, |reply| reply.gist())
}

pub fn events(body: &str) -> Result<Vec<Value>, String> {
    require!(body.is_empty() || body.ends_with("\n\n"), "half an event");
    let read = |frame: &str| {
        let (name, data) =
            frame.strip_prefix("event: ").and_then(|rest| rest.split_once("\ndata: ")).ok_or("no name")?;
        let event: Value = serde_json::from_str(data).map_err(|error| error.to_string())?;
        require!(event["type"] == name, "{name} has the type {}", event["type"]);
        Ok(event)
    };
    body.split_terminator("\n\n").filter(|frame| !frame.starts_with(':')).map(read).collect()
}

fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

fn append(string: &mut Value, more: &Value) {
    match string {
        Value::String(so_far) => so_far.push_str(text(more)),
        _ => *string = json!(text(more)),
    }
}

fn read_whole(body: &str) -> Result<Reply, String> {
    #[derive(serde::Deserialize)]
    struct Message {
        #[serde(default)]
        content: Vec<std::collections::HashMap<String, Box<RawValue>>>,
    }
    let last: Value = serde_json::from_str(body).map_err(|error| error.to_string())?;
    let mut blocks = [items(&last["content"]), items(&last["output"])].concat();
    let spelled: Message = serde_json::from_str(body).map_err(|error| error.to_string())?;
    for (block, spelled) in blocks.iter_mut().zip(spelled.content).filter(|(block, _)| block.get("input").is_some()) {
        require!(block["input"].is_object(), "an input that is no object");
        block["input"] = json!(spelled["input"].get());
    }
    Ok(Reply { blocks, error: last.get("error").filter(|error| !error.is_null()).cloned(), last })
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
            require!(is_open != kind.ends_with("start"), "{kind} with a block open: {is_open}");
            require!(event["index"] == count - usize::from(is_open), "a wrong index in {event}");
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
                        block["citations"] = json!([items(&block["citations"]), &[delta["citation"].clone()]].concat());
                        continue;
                    }
                    other => (other.trim_end_matches("_delta"), other.trim_end_matches("_delta")),
                };
                require!(block.get(member).is_some(), "{delta} does not fit {block}");
                require!(text(&block["signature"]).is_empty(), "{delta} after the signature");
                append(&mut block[member], &delta[key]);
            }
            "message_delta" => {
                require!(!is_open && event["usage"]["output_tokens"].is_u64(), "an open block, or no usage");
                reply.last = with(&reply.last, event["delta"].clone());
                reply.last["usage"] = with(&reply.last["usage"], event["usage"].clone());
            }
            "error" | "message_stop" => {
                require!(position + 1 == events.len(), "events after {kind}");
                reply.error = event.get("error").cloned();
                require!(reply.error.is_some() || reply.last["stop_reason"].is_string(), "no stop reason");
                return Ok(reply);
            }
            _ => {}
        }
    }
    Err("the stream just stops".into())
}

/// The text of a call, and of each part.
fn copies(item: &Value) -> Vec<&str> {
    let parts = items(&item["content"]).iter().chain(items(&item["summary"]));
    let parts = parts.map(|part| part.get("refusal").unwrap_or(&part["text"]));
    parts.chain(item.get("arguments")).chain(item.get("input")).map(text).collect()
}

fn read_response(events: &[Value]) -> Result<Reply, String> {
    let (mut reply, mut open, mut ids) = (Reply::default(), HashSet::new(), HashSet::new());
    let mut open_parts = HashSet::new();
    for (position, event) in events.iter().enumerate() {
        let kind = text(&event["type"]).trim_start_matches("response.");
        require!(event["sequence_number"] == position, "event {position} is {event}");
        require!((kind == "created") == (position == 0), "{kind} at {position}");
        if let Some(response) = event.get("response") {
            require!(response["id"] == events[0]["response"]["id"], "the response's id changed");
        }
        let Some(index) = event["output_index"].as_u64().map(|index| index as usize) else {
            match kind {
                "error" => require!(event["error"]["message"] == event["message"], "the error is not nested"),
                "failed" => require!(events[position - 1]["type"] == "error", "no error before the failure"),
                "completed" | "incomplete" => {
                    require!(open.is_empty() && event["response"]["status"] == kind, "an open item, or a wrong status");
                    require!(items(&event["response"]["output"]) == reply.blocks, "the last output differs");
                }
                _ => continue,
            }
            if kind == "error" {
                continue;
            }
            require!(position + 1 == events.len(), "events after {kind}");
            reply.error = (kind == "failed").then(|| event["response"]["error"].clone());
            return Ok(Reply { last: event["response"].clone(), ..reply });
        };
        if kind == "output_item.added" {
            require!(
                index == reply.blocks.len() && ids.insert(text(&event["item"]["id"])),
                "a reused index or id: {event}"
            );
            reply.blocks.push(event["item"].clone());
            open.insert(index);
            continue;
        }
        require!(open.contains(&index), "outside its item: {event}");
        let item = &mut reply.blocks[index];
        require!(*event.get("item_id").unwrap_or(&event["item"]["id"]) == item["id"], "the item's id changed: {event}");
        let list = if event.get("summary_index").is_some() { "summary" } else { "content" };
        let at = event[format!("{list}_index")].as_u64().map(|at| at as usize);
        if kind.ends_with("part.added") {
            require!(at == Some(items(&item[list]).len()), "a wrong part index: {event}");
            item[list] = json!([items(&item[list]), &[event["part"].clone()]].concat());
            open_parts.insert((index, list, at));
            continue;
        }
        require!(at.is_none() || open_parts.contains(&(index, list, at)), "outside its part: {event}");
        let key = ["arguments", "input", "refusal"].into_iter().find(|key| kind.contains(key)).unwrap_or("text");
        let holder = match at {
            Some(at) => &mut item[list][at],
            None => &mut *item,
        };
        match kind {
            "output_item.done" => {
                require!(copies(item) == copies(&event["item"]), "the deltas differ from {event}");
                require!(open_parts.iter().all(|part| part.0 != index), "a part was never finished");
                *item = event["item"].clone();
                open.remove(&index);
            }
            _ if kind.ends_with("part.done") => {
                require!(holder["text"] == event["part"]["text"], "the deltas differ from {event}");
                open_parts.remove(&(index, list, at));
            }
            _ if kind.ends_with(".delta") => append(&mut holder[key], &event["delta"]),
            _ if kind.ends_with(".done") => require!(holder[key] == event[key], "the deltas differ from {event}"),
            _ => {}
        }
    }
    Err("the stream just stops".into())
}

impl Reply {
    pub fn kinds(&self) -> Vec<&str> {
        self.blocks.iter().map(|block| text(&block["type"])).collect()
    }

    pub fn gist(&self) -> Received {
        let mut got =
            Received { error: self.error.as_ref().map(|error| text(&error["message"]).into()), ..Received::default() };
        for block in &self.blocks {
            let call = |id: &str, arguments: &Value| Call {
                id: text(&block[id]).into(),
                name: text(&block["name"]).into(),
                arguments: arguments.as_str().map_or_else(|| arguments.to_string(), Into::into),
                ..Call::default()
            };
            match text(&block["type"]) {
                "text" => got.turn.content += text(&block["text"]),
                "thinking" => got.turn.reasoning += text(&block["thinking"]),
                "message" => got.turn.content.extend(copies(block)),
                "reasoning" => got.turn.reasoning.extend(copies(block)),
                "tool_use" => got.turn.tool_calls.push(call("id", &block["input"])),
                "function_call" => got.turn.tool_calls.push(call("call_id", &block["arguments"])),
                _ => {}
            }
        }
        got.finish = match self.last.get("stop_reason").unwrap_or(&self.last["status"]).as_str() {
            Some("completed") if !got.turn.tool_calls.is_empty() => Some(Finish::Calls),
            Some("tool_use") => Some(Finish::Calls),
            Some("end_turn" | "completed") => Some(Finish::Stop),
            Some("max_tokens" | "incomplete") => Some(Finish::Length),
            other => other.map(|reason| Finish::Other(reason.into())),
        };
        got
    }
}
