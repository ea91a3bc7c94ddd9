//! Ollama's `/api/chat`, whose blocks are those of Chat Completions.
//!
//! Ollama itself sends no arguments but an object. So that every case can be played, this provider
//! sends any others in a string, as a server that only poses as Ollama may.

use corrigo::case::{Received, pieces};
use corrigo::json::quote;
use corrigo::turn::Finish;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::chat::Chat;
use super::{PieceSize, Speaker, flat_format, is_portable};
use crate::client::{Reply, text};
use crate::script::{items, with};

pub struct Ollama;

/// A line, with the types that Ollama's own client demands.
#[derive(Deserialize)]
struct Line {
    #[expect(dead_code, reason = "only its type is checked")]
    model: String,
    created_at: String,
    message: Message,
    done: bool,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: String,
    #[serde(default)]
    thinking: String,
    #[serde(default)]
    tool_calls: Vec<ToolCall>,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Box<RawValue>,
}

impl Speaker for Ollama {
    fn request(&self, chat: &Value) -> Option<Value> {
        let mut history = Vec::new();
        for message in items(&chat["messages"]) {
            let call = |call: &Value| {
                let arguments: Value = call["function"]["arguments"].as_str()?.parse().ok()?;
                Some(
                    json!({"id": call["id"], "function": {"name": call["function"]["name"], "arguments": arguments}}),
                )
            };
            let calls: Vec<_> = items(&message["tool_calls"])
                .iter()
                .map(call)
                .collect::<Option<_>>()?;
            let content = message["content"]
                .as_str()
                .or(message["content"].is_null().then_some(""))?;
            history.push(json!({"role": text(&message["role"]).replace("developer", "system"), "content": content,
                "tool_calls": calls, "tool_call_id": message["tool_call_id"]}));
        }
        let format = flat_format(chat).filter(|format| format["type"] != "text");
        let is_strict = format
            .as_ref()
            .is_some_and(|format| format["strict"] == true);
        let format = format.map(|format| format.get("schema").cloned().unwrap_or(json!("json")));
        let has_no_choice = chat["tool_choice"].is_null() || chat["tool_choice"] == "auto";
        (is_portable(chat) && has_no_choice && !is_strict).then(|| {
            json!({"model": chat["model"], "stream": chat["stream"] == true, "messages": history,
                "tools": chat["tools"], "format": format, "options": {"num_predict": chat["max_tokens"]}})
        })
    }

    fn thought(&self, text: &str) -> Value {
        Chat.thought(text)
    }

    fn words(&self, text: &str) -> Value {
        Chat.words(text)
    }

    fn call(&self, number: usize, name: &str, arguments: &str) -> Value {
        Chat.call(number, name, arguments)
    }

    fn whole(&self, blocks: &[Value], finish: &str) -> Value {
        let joined = |key: &str| {
            quote(
                &blocks
                    .iter()
                    .map(|block| text(&block[key]))
                    .collect::<String>(),
            )
        };
        let calls: Vec<_> = blocks.iter().filter_map(call_in).collect();
        let (content, thinking, calls) = (
            joined("content"),
            joined("reasoning_content"),
            calls.join(","),
        );
        let members =
            format!(r#""content":{content},"thinking":{thinking},"tool_calls":[{calls}]"#);
        line(0, &members, Some(finish)).parse().unwrap()
    }

    fn stream(&self, blocks: &[Value], finish: &str, size: PieceSize<'_>) -> Vec<u8> {
        let mut messages = Vec::new();
        for block in blocks {
            for (key, start) in [
                ("reasoning_content", r#""content":"","thinking":"#),
                ("content", r#""content":"#),
            ] {
                messages.extend(
                    pieces(text(&block[key]), &mut *size)
                        .map(|piece| [start, &quote(piece)].concat()),
                );
            }
            messages.extend(
                call_in(block).map(|call| format!(r#""content":"","tool_calls":[{call}]"#)),
            );
        }
        let lines: String = messages
            .iter()
            .enumerate()
            .map(|(number, members)| line(number, members, None))
            .collect();
        (lines + &line(messages.len(), r#""content":"""#, Some(finish))).into_bytes()
    }

    fn frame_end(&self) -> &'static str {
        "\n"
    }

    fn is_finish(&self, frame: &str) -> bool {
        frame.contains(r#""done":true"#)
    }

    fn overloaded(&self, _: usize) -> String {
        format!("{}\n", json!({"error": "Overloaded."}))
    }

    fn read_whole(&self, body: &str) -> Result<Reply, String> {
        let (mut reply, mut count) = (Reply::default(), 0);
        for source in body.lines() {
            require!(
                reply.last.is_null() && reply.error.is_none(),
                "{source} follows the end"
            );
            if let Ok(Failure { error }) = serde_json::from_str(source) {
                reply.error = Some(json!({"message": error}));
                continue;
            }
            let Line {
                created_at,
                message,
                done,
                ..
            } = serde_json::from_str(source).map_err(|error| error.to_string())?;
            require!(
                created_at.len() >= 20 && created_at.ends_with('Z'),
                "{created_at} is no time"
            );
            require!(message.role == "assistant", "the role {}", message.role);
            reply
                .blocks
                .extend((!message.thinking.is_empty()).then(|| self.thought(&message.thinking)));
            reply
                .blocks
                .extend((!message.content.is_empty()).then(|| self.words(&message.content)));
            for ToolCall { id, function } in message.tool_calls {
                let spelled = function.arguments.get();
                let arguments =
                    serde_json::from_str(spelled).unwrap_or_else(|_| spelled.to_owned());
                require!(
                    spelled.starts_with('{') || !is_object(&arguments),
                    "an object in a string: {spelled}"
                );
                let call = self.call(count, &function.name, &arguments);
                reply
                    .blocks
                    .push(with(&call, id.map_or(Value::Null, |id| json!({"id": id}))));
                count += 1;
            }
            if done {
                reply.last = serde_json::from_str::<Last>(source)
                    .map(|last| json!(last))
                    .map_err(|error| error.to_string())?;
            }
        }
        require!(
            reply.error.is_some() == reply.last.is_null(),
            "not exactly one ending"
        );
        Ok(reply)
    }

    fn read_stream(&self, body: &str) -> Result<Reply, String> {
        self.read_whole(body)
    }

    fn gist(&self, reply: &Reply) -> Received {
        let got = Chat.gist(reply);
        let finish = reply.last["done_reason"]
            .as_str()
            .map(|reason| match reason {
                "stop" if got.turn.tool_calls.is_empty() => Finish::Stop,
                "stop" => Finish::Calls,
                "length" => Finish::Length,
                other => Finish::Other(other.into()),
            });
        Received { finish, ..got }
    }
}

#[derive(Deserialize)]
struct Failure {
    error: String,
}

/// What only the last line has.
#[derive(Deserialize, serde::Serialize)]
struct Last {
    done_reason: String,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
}

fn is_object(arguments: &str) -> bool {
    serde_json::from_str::<&RawValue>(arguments).is_ok_and(|value| value.get().starts_with('{'))
}

/// The call in `block`, if it is one, with its arguments as they are spelled.
fn call_in(block: &Value) -> Option<String> {
    let (id, function) = (&block["id"], block.get("function")?);
    let arguments = text(&function["arguments"]);
    let arguments = if is_object(arguments) {
        arguments.replace(['\n', '\r'], " ")
    } else {
        quote(arguments)
    };
    Some(format!(
        r#"{{"id":{id},"function":{{"name":{},"arguments":{arguments}}}}}"#,
        function["name"]
    ))
}

/// The line `number`, whose message has `members`. Each line has another time, as Ollama's do.
fn line(number: usize, members: &str, finish: Option<&str>) -> String {
    let end = finish.map_or("false".into(), |finish| {
        let reason = quote(&finish.replace("tool_calls", "stop"));
        format!(
            r#"true,"done_reason":{reason},"total_duration":1,"prompt_eval_count":9,"eval_count":9"#
        )
    });
    let start = format!(r#""model":"m","created_at":"2026-01-02T03:04:05.{number:09}Z""#);
    format!(r#"{{{start},"message":{{"role":"assistant",{members}}},"done":{end}}}"#) + "\n"
}
