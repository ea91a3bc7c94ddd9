//! Requests and answers for tests that drive the relay over Chat Completions.

use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::{Received, Upstream};
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::turn::Call;
use corrigo::wire::protocol;
use fastrand::Rng;
use serde_json::{Value, json};

/// A streamed request that declares `bash`, with `fields` on top.
pub fn request(fields: Value) -> Value {
    let properties = json!({"command": {"type": "string"}, "timeout": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["command"]});
    let mut request = json!({
        "model": "m",
        "stream": true,
        "messages": [{"role": "user", "content": "Go on."}],
        "tools": [{"type": "function", "function": {"name": "bash", "parameters": schema}}],
    });
    request
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    request
}

pub fn relay(request: &Value, settings: Settings) -> Relay {
    Relay::new(
        protocol(Api::Chat).read(request.to_string().into()),
        Arc::new(settings),
        7,
    )
}

/// A provider's turn. Each of `calls` is the arguments of a call to `bash`.
pub fn turn(reasoning: &str, content: &str, calls: &[&str]) -> Upstream {
    let text = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let call = |arguments: &&str| Call {
        name: "bash".into(),
        arguments: (*arguments).into(),
        ..Call::default()
    };
    Upstream {
        reasoning: text(reasoning),
        content: text(content),
        tool_calls: calls.iter().map(call).collect(),
        ..Upstream::default()
    }
}

pub fn streamed(turn: &Upstream) -> Answer {
    Answer::new(Api::Chat, turn.stream(|| 5))
}

pub fn whole(turn: &Upstream) -> Answer {
    Answer::new(Api::Chat, turn.whole().into_bytes())
}

/// A stream with a chunk for each choice, then `[DONE]`.
pub fn chunks(choices: &[Value]) -> Answer {
    let events = choices.iter().map(|choice| {
        format!(
            "data: {}\n\n",
            json!({"id": "c", "model": "m", "choices": [choice]})
        )
    });
    Answer::new(
        Api::Chat,
        (events.collect::<String>() + "data: [DONE]\n\n").into_bytes(),
    )
}

pub fn run(request: &Value, settings: Settings, answers: &[Answer]) -> (Played, Received) {
    let played = play(relay(request, settings), answers, || 97);
    let received = Received::read(Api::Chat, &played.output);
    (played, received)
}

pub fn arguments_of(received: &Received) -> Vec<&str> {
    received
        .turn
        .tool_calls
        .iter()
        .map(|call| call.arguments.as_str())
        .collect()
}

/// Text that is awkward to frame and to escape, and that is no markup.
pub fn awkward_text(random: &mut Rng, words: usize) -> String {
    const WORDS: &[&str] = &[
        "the",
        "file",
        "a < b",
        "<div>",
        "`x`",
        "\"quoted\"",
        "back\\slash",
        "\n",
        "\n\n",
        "\t",
        "北京",
        "é",
        "😀",
        "[1]",
        "{k}",
        "data:",
        "[DONE]",
        "\r\n",
        "\u{1}",
        "<tool",
        "call",
        "\u{2028}",
    ];
    (0..words)
        .map(|count| format!("{} {count} ", WORDS[random.usize(..WORDS.len())]))
        .collect()
}
