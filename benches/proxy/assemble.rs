//! Reads a reply as a client would. It shares no code with the proxy that it checks.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::workload::Api;

/// What a client makes of a reply.
#[derive(Debug, Default)]
pub struct Turn {
    pub reasoning: String,
    pub text: String,
    /// Names and arguments.
    pub calls: Vec<(String, String)>,
    pub finished: bool,
    pub failed: bool,
}

impl Turn {
    pub fn read(api: Api, streamed: bool, body: &[u8]) -> Result<Self> {
        let body = str::from_utf8(body)?;
        let events = body
            .lines()
            .filter_map(|line| line.strip_prefix(if api == Api::Ollama { "" } else { "data: " }))
            .filter(|data| *data != "[DONE]");
        let mut turn = Self::default();
        for data in if streamed {
            events.collect()
        } else {
            vec![body]
        } {
            let event: Value = data
                .parse()
                .with_context(|| format!("not JSON: {data:.200}"))?;
            turn.failed |= !event["error"].is_null()
                || event["type"] == "error"
                || event["type"] == "response.failed";
            match api {
                Api::Ollama => turn.ollama(&event),
                Api::Chat => turn.chat(
                    &event["choices"][0],
                    if streamed { "delta" } else { "message" },
                ),
                Api::Responses => turn.responses(&event),
                Api::Messages => turn.messages(&event),
            }
        }
        Ok(turn)
    }

    /// Whether both ended alike, with the same text apart from white space at its ends, and the
    /// same calls.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let calls = |turn: &Self| -> Vec<(String, Option<Value>)> {
            turn.calls
                .iter()
                .map(|(name, arguments)| (name.clone(), arguments.parse().ok()))
                .collect()
        };
        (self.finished, self.failed) == (other.finished, other.failed)
            && (self.reasoning.trim(), self.text.trim())
                == (other.reasoning.trim(), other.text.trim())
            && calls(self) == calls(other)
    }

    fn chat(&mut self, choice: &Value, field: &str) {
        self.reasoning += text(&choice[field]["reasoning_content"]);
        self.text += text(&choice[field]["content"]);
        for call in list(&choice[field]["tool_calls"]) {
            self.call(
                &call["function"]["name"],
                text(&call["function"]["arguments"]),
            );
        }
        self.finished |= choice["finish_reason"]
            == if self.calls.is_empty() {
                "stop"
            } else {
                "tool_calls"
            };
    }

    fn ollama(&mut self, line: &Value) {
        self.reasoning += text(&line["message"]["thinking"]);
        self.text += text(&line["message"]["content"]);
        for call in list(&line["message"]["tool_calls"]) {
            self.call(
                &call["function"]["name"],
                &call["function"]["arguments"].to_string(),
            );
        }
        self.finished |= line["done"] == true && line["done_reason"] == "stop";
    }

    fn responses(&mut self, event: &Value) {
        match text(&event["type"]) {
            "response.output_text.delta" => self.text += text(&event["delta"]),
            "response.output_item.done" => {
                self.call(&event["item"]["name"], text(&event["item"]["arguments"]))
            }
            "response.completed" => self.finished = true,
            _ => {}
        }
        for item in list(&event["output"]) {
            self.text.extend(
                list(&item["content"])
                    .iter()
                    .map(|part| text(&part["text"])),
            );
            self.call(&item["name"], text(&item["arguments"]));
        }
        self.finished |= event["status"] == "completed";
    }

    fn messages(&mut self, event: &Value) {
        self.text += text(&event["delta"]["text"]);
        self.call(
            &event["content_block"]["name"],
            text(&event["delta"]["partial_json"]),
        );
        for block in list(&event["content"]) {
            self.text += text(&block["text"]);
            self.call(
                &block["name"],
                &block.get("input").map(Value::to_string).unwrap_or_default(),
            );
        }
        let ending = if self.calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        };
        self.finished |= event["stop_reason"] == ending || event["delta"]["stop_reason"] == ending;
    }

    /// Opens a call if there is a `name`, and adds `arguments` to the last call.
    fn call(&mut self, name: &Value, arguments: &str) {
        if let Some(name) = name.as_str() {
            self.calls.push((name.to_owned(), String::new()));
        }
        if let Some((_, so_far)) = self.calls.last_mut() {
            *so_far += arguments;
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
