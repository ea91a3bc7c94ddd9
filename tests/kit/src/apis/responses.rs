//! OpenAI's Responses, whose blocks are its output items.

use std::collections::HashSet;

use corrigo::case::Received;
use corrigo::turn::Finish;
use serde_json::{Value, json};

use super::{Frames, PieceSize, Speaker, flat_format, is_portable};
use crate::client::{Reply, append, call_of, events, text};
use crate::script::{items, with};

pub struct Responses;

impl Speaker for Responses {
    fn request(&self, chat: &Value) -> Option<Value> {
        let mut history = Vec::new();
        for message in items(&chat["messages"]) {
            let (role, content) = (&message["role"], &message["content"]);
            let text = content.as_str().or(content.is_null().then_some(""))?;
            if role == "tool" {
                history
                    .push(json!({"type": "function_call_output", "call_id": message["tool_call_id"], "output": text}));
            } else if !text.is_empty() {
                history.push(json!({"role": role, "content": text}));
            }
            for call in items(&message["tool_calls"]) {
                let (id, name, arguments) = (
                    &call["id"],
                    &call["function"]["name"],
                    &call["function"]["arguments"],
                );
                history.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}));
            }
        }
        let declare = |tool: &Value| Some(with(tool.get("function")?, json!({"type": "function"})));
        let tools: Vec<_> = items(&chat["tools"])
            .iter()
            .map(declare)
            .collect::<Option<_>>()?;
        let choice = match &chat["tool_choice"] {
            Value::Object(named) => {
                json!({"type": "function", "name": named.get("function")?["name"]})
            }
            other => other.clone(),
        };
        is_portable(chat).then(|| {
            json!({"model": chat["model"], "stream": chat["stream"], "tools": tools, "tool_choice": choice,
                "input": history, "max_output_tokens": chat["max_tokens"], "text": {"format": flat_format(chat)},
                "store": false})
        })
    }

    fn thought(&self, text: &str) -> Value {
        json!({"id": "rs_1", "type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]})
    }

    fn words(&self, text: &str) -> Value {
        json!({"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "phase": "commentary",
            "content": [{"type": "output_text", "text": text, "annotations": []}]})
    }

    fn call(&self, number: usize, name: &str, arguments: &str) -> Value {
        json!({"id": format!("fc_{number}"), "type": "function_call", "status": "completed",
            "call_id": format!("call_{number}"), "name": name, "arguments": arguments, "x_vendor": 1})
    }

    fn whole(&self, blocks: &[Value], finish: &str) -> Value {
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

    fn stream(&self, blocks: &[Value], finish: &str, size: PieceSize<'_>) -> Vec<u8> {
        let mut frames = Frames {
            number: Some(0),
            ..Frames::default()
        };
        write_response(&mut frames, &self.whole(blocks, finish), size);
        frames.text.into_bytes()
    }

    fn is_finish(&self, frame: &str) -> bool {
        frame.starts_with("event: response.completed")
            || frame.starts_with("event: response.incomplete")
    }

    fn overloaded(&self, position: usize) -> String {
        let mut frames = Frames {
            number: Some(position),
            ..Frames::default()
        };
        frames.push(
            "error",
            &json!({"code": "server_error", "message": "Overloaded."}),
        );
        frames.text
    }

    fn read_whole(&self, body: &str) -> Result<Reply, String> {
        with_usage(Reply::whole(body, "output")?)
    }

    fn read_stream(&self, body: &str) -> Result<Reply, String> {
        with_usage(read_response(&events(body)?)?)
    }

    fn gist(&self, reply: &Reply) -> Received {
        let mut got = Received::default();
        for item in &reply.blocks {
            match text(&item["type"]) {
                "message" => got.turn.content.extend(copies(item)),
                "reasoning" => got.turn.reasoning.extend(copies(item)),
                "function_call" => got.turn.tool_calls.push(call_of(
                    &item["call_id"],
                    &item["name"],
                    &item["arguments"],
                )),
                _ => {}
            }
        }
        got.finish = reply.last["status"].as_str().map(|status| match status {
            "completed" if got.turn.tool_calls.is_empty() => Finish::Stop,
            "completed" => Finish::Calls,
            "incomplete" => Finish::Length,
            other => Finish::Other(other.into()),
        });
        got
    }
}

fn write_response(frames: &mut Frames, last: &Value, size: PieceSize<'_>) {
    let fresh =
        json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null});
    frames.push("response.created", &json!({"response": with(last, fresh)}));
    for (index, item) in items(&last["output"]).iter().enumerate() {
        let at = json!({"item_id": item["id"], "output_index": index});
        let mut head = item.clone();
        head.as_object_mut()
            .unwrap()
            .shift_remove("encrypted_content");
        for (key, empty) in [
            ("content", json!([])),
            ("summary", json!([])),
            ("arguments", json!("")),
            ("input", json!("")),
        ] {
            head.get_mut(key)
                .into_iter()
                .for_each(|value| *value = empty.clone());
        }
        frames.push(
            "response.output_item.added",
            &json!({"output_index": index, "item": head}),
        );
        for (key, stem) in [
            ("arguments", "function_call_arguments"),
            ("input", "custom_tool_call_input"),
        ] {
            if let Some(text) = item.get(key) {
                frames.deltas(
                    &format!("response.{stem}.delta"),
                    &with(&at, json!({"delta": "@"})),
                    text,
                    size,
                );
                frames.push(
                    &format!("response.{stem}.done"),
                    &with(&at, json!({"name": item["name"], key: text})),
                );
            }
        }
        if item["type"] == "web_search_call" {
            frames.push("response.web_search_call.searching", &at);
        }
        for (list, frame) in [
            ("content", "content_part"),
            ("summary", "reasoning_summary_part"),
        ] {
            for (position, part) in items(&item[list]).iter().enumerate() {
                write_part(
                    frames,
                    &with(&at, json!({format!("{list}_index"): position})),
                    frame,
                    part,
                    size,
                );
            }
        }
        frames.push(
            "response.output_item.done",
            &json!({"output_index": index, "item": item}),
        );
    }
    frames.push(
        &format!("response.{}", last["status"].as_str().unwrap()),
        &json!({"response": last}),
    );
}

fn write_part(frames: &mut Frames, at: &Value, frame: &str, part: &Value, size: PieceSize<'_>) {
    let stem = part["type"]
        .as_str()
        .unwrap()
        .replace("summary_text", "reasoning_summary_text");
    let key = if stem == "refusal" { "refusal" } else { "text" };
    let mut head = with(part, json!({key: ""}));
    head.get_mut("annotations")
        .into_iter()
        .for_each(|annotations| *annotations = json!([]));
    frames.push(
        &format!("response.{frame}.added"),
        &with(at, json!({"part": head})),
    );
    frames.deltas(
        &format!("response.{stem}.delta"),
        &with(at, json!({"delta": "@", "obfuscation": "x"})),
        &part[key],
        size,
    );
    for annotation in items(&part["annotations"]) {
        frames.push(
            "response.output_text.annotation.added",
            &with(at, json!({"annotation": annotation})),
        );
    }
    frames.push(
        &format!("response.{stem}.done"),
        &with(at, json!({key: part[key]})),
    );
    frames.push(
        &format!("response.{frame}.done"),
        &with(at, json!({"part": part})),
    );
}

fn with_usage(reply: Reply) -> Result<Reply, String> {
    require!(
        reply.error.is_some() || reply.last["usage"]["output_tokens"].is_u64(),
        "no usage"
    );
    Ok(reply)
}

/// The text of a call, and of each part.
fn copies(item: &Value) -> Vec<&str> {
    let parts = items(&item["content"])
        .iter()
        .chain(items(&item["summary"]));
    let parts = parts.map(|part| part.get("refusal").unwrap_or(&part["text"]));
    parts
        .chain(item.get("arguments"))
        .chain(item.get("input"))
        .map(text)
        .collect()
}

fn read_response(events: &[Value]) -> Result<Reply, String> {
    let (mut reply, mut open, mut ids) = (Reply::default(), HashSet::new(), HashSet::new());
    let mut open_parts = HashSet::new();
    for (position, event) in events.iter().enumerate() {
        let kind = text(&event["type"]).trim_start_matches("response.");
        require!(
            event["sequence_number"] == position,
            "event {position} is {event}"
        );
        require!(
            (kind == "created") == (position == 0),
            "{kind} at {position}"
        );
        if let Some(response) = event.get("response") {
            require!(
                response["id"] == events[0]["response"]["id"],
                "the response's id changed"
            );
        }
        let Some(index) = event["output_index"].as_u64().map(|index| index as usize) else {
            match kind {
                "error" => require!(
                    event["error"]["message"] == event["message"],
                    "the error is not nested"
                ),
                "failed" => require!(
                    events[position - 1]["type"] == "error",
                    "no error before the failure"
                ),
                "completed" | "incomplete" => {
                    require!(
                        open.is_empty() && event["response"]["status"] == kind,
                        "an open item, or a wrong status"
                    );
                    require!(
                        items(&event["response"]["output"]) == reply.blocks,
                        "the last output differs"
                    );
                }
                _ => continue,
            }
            if kind == "error" {
                continue;
            }
            require!(position + 1 == events.len(), "events after {kind}");
            reply.error = (kind == "failed").then(|| event["response"]["error"].clone());
            return Ok(Reply {
                last: event["response"].clone(),
                ..reply
            });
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
        require!(
            *event.get("item_id").unwrap_or(&event["item"]["id"]) == item["id"],
            "the item's id changed: {event}"
        );
        let list = if event.get("summary_index").is_some() {
            "summary"
        } else {
            "content"
        };
        let at = event[format!("{list}_index")]
            .as_u64()
            .map(|at| at as usize);
        if kind.ends_with("part.added") {
            require!(
                at == Some(items(&item[list]).len()),
                "a wrong part index: {event}"
            );
            item[list] = json!([items(&item[list]), &[event["part"].clone()]].concat());
            open_parts.insert((index, list, at));
            continue;
        }
        require!(
            at.is_none() || open_parts.contains(&(index, list, at)),
            "outside its part: {event}"
        );
        let key = ["arguments", "input", "refusal"]
            .into_iter()
            .find(|key| kind.contains(key))
            .unwrap_or("text");
        let holder = match at {
            Some(at) => &mut item[list][at],
            None => &mut *item,
        };
        match kind {
            "output_item.done" => {
                require!(
                    copies(item) == copies(&event["item"]),
                    "the deltas differ from {event}"
                );
                require!(
                    open_parts.iter().all(|part| part.0 != index),
                    "a part was never finished"
                );
                *item = event["item"].clone();
                open.remove(&index);
            }
            _ if kind.ends_with("part.done") => {
                require!(
                    holder["text"] == event["part"]["text"],
                    "the deltas differ from {event}"
                );
                open_parts.remove(&(index, list, at));
            }
            _ if kind.ends_with(".delta") => append(&mut holder[key], &event["delta"]),
            _ if kind.ends_with(".done") => {
                require!(holder[key] == event[key], "the deltas differ from {event}")
            }
            _ => {}
        }
    }
    Err("the stream just stops".into())
}
