//! One file for each API: its requests, a provider that writes its answers, and a strict client.
//!
//! To add an API, implement [`Speaker`] in a new file, and name it in [`speaker`] and [`ROUTES`].

pub mod chat;
mod messages;
mod ollama;
mod responses;

use corrigo::basics::Api;
use corrigo::case::{Received, pieces};
use corrigo::json::quote;
use serde_json::{Value, json};

use crate::client::Reply;

/// Each pair of a client's API and a provider's that corrigo serves.
pub const ROUTES: [(Api, Api); 10] = [
    (Api::Chat, Api::Chat),
    (Api::Messages, Api::Messages),
    (Api::Responses, Api::Responses),
    (Api::Messages, Api::Chat),
    (Api::Responses, Api::Chat),
    (Api::Ollama, Api::Ollama),
    (Api::Ollama, Api::Chat),
    (Api::Chat, Api::Ollama),
    (Api::Messages, Api::Ollama),
    (Api::Responses, Api::Ollama),
];

/// Says how many characters the next delta has.
pub type PieceSize<'a> = &'a mut dyn FnMut() -> usize;

/// Both ends of one API. An answer is a list of blocks, and `finish` is always in the words of Chat
/// Completions.
pub trait Speaker {
    /// The Chat Completions request `chat` in this API, if it can say the same.
    fn request(&self, chat: &Value) -> Option<Value>;
    /// A block of reasoning.
    fn thought(&self, text: &str) -> Value;
    /// A block of content.
    fn words(&self, text: &str) -> Value;
    /// The block of the turn's call `number`, whose `arguments` are raw text.
    fn call(&self, number: usize, name: &str, arguments: &str) -> Value;
    /// An unstreamed answer.
    fn whole(&self, blocks: &[Value], finish: &str) -> Value;
    /// A streamed answer.
    fn stream(&self, blocks: &[Value], finish: &str, size: PieceSize<'_>) -> Vec<u8>;
    /// What ends each frame of a stream.
    fn frame_end(&self) -> &'static str {
        "\n\n"
    }
    /// Whether `frame` is the one with which a provider finishes its turn.
    fn is_finish(&self, frame: &str) -> bool;
    /// The frame with which a provider gives up for now, after `position` other frames.
    fn overloaded(&self, position: usize) -> String;
    /// Puts an unstreamed reply together, or says which invariant it breaks.
    fn read_whole(&self, body: &str) -> Result<Reply, String>;
    /// Puts a stream together, or says which invariant it breaks.
    fn read_stream(&self, body: &str) -> Result<Reply, String>;
    /// The text, calls and finish of `reply`.
    fn gist(&self, reply: &Reply) -> Received;
}

pub fn speaker(api: Api) -> &'static dyn Speaker {
    match api {
        Api::Chat => &chat::Chat,
        Api::Messages => &messages::Messages,
        Api::Responses => &responses::Responses,
        Api::Ollama => &ollama::Ollama,
    }
}

/// Whether the Chat Completions request `chat` has only fields that every API has.
fn is_portable(chat: &Value) -> bool {
    let known = [
        "model",
        "stream",
        "stream_options",
        "messages",
        "tools",
        "tool_choice",
        "response_format",
        "max_tokens",
    ];
    chat.as_object()
        .is_some_and(|fields| fields.keys().all(|key| known.contains(&key.as_str())))
}

/// The `response_format` of `chat`, with its schema beside its type.
fn flat_format(chat: &Value) -> Option<Value> {
    let format = chat.get("response_format")?;
    Some(crate::script::with(
        &json!({"type": format["type"]}),
        format["json_schema"].clone(),
    ))
}

/// A stream whose events have names.
#[derive(Default)]
struct Frames {
    /// The next `sequence_number`, in an API that has them.
    number: Option<usize>,
    text: String,
}

impl Frames {
    fn push(&mut self, kind: &str, members: &Value) {
        let rest = if *members == json!({}) {
            "}".to_owned()
        } else {
            members.to_string().replacen('{', ",", 1)
        };
        self.write(kind, &rest);
    }

    /// An event like `model` for each piece of `text`, in place of the string `@`.
    fn deltas(&mut self, kind: &str, model: &Value, text: &Value, size: PieceSize<'_>) {
        let model = model.to_string().replacen('{', ",", 1);
        let (before, after) = model.split_once("\"@\"").unwrap();
        for piece in pieces(text.as_str().unwrap_or_default(), size) {
            self.write(kind, &[before, &quote(piece), after].concat());
        }
    }

    fn write(&mut self, kind: &str, rest: &str) {
        let number = self
            .number
            .map(|number| format!(r#","sequence_number":{number}"#))
            .unwrap_or_default();
        self.text += &format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{number}{rest}\n\n");
        self.number = self.number.map(|number| number + 1);
    }
}
