//! Reads a request to `/api/chat`.

use bytestring::ByteString;

use crate::basics::Api;
use crate::json::{Escaped, Raw};
use crate::turn::conversation::{
    Kept, Media, Message, Messages, Parameter, Part, Parts, PastCall, Role, Seal, Syntax,
};
use crate::turn::{Format, Request};
use crate::wire::chat::read_tool;
use crate::wire::request::{TopLevel, read_limit};

/// The members of a message that become its parts.
pub const MESSAGE_MEMBERS: [&str; 6] = [
    "role",
    "content",
    "thinking",
    "images",
    "tool_calls",
    "tool_call_id",
];

/// How the base64 of each type of image starts. Ollama's images come with no media type.
const IMAGE_TYPES: [(&str, &str); 3] = [
    ("iVBOR", "image/png"),
    ("R0lGO", "image/gif"),
    ("UklGR", "image/webp"),
];

pub static SYNTAX: Syntax = Syntax {
    api: Api::Ollama,
    paths: &[
        (Parameter::Temperature, "options.temperature"),
        (Parameter::TopP, "options.top_p"),
        (Parameter::TopK, "options.top_k"),
        (Parameter::MinP, "options.min_p"),
        (Parameter::Seed, "options.seed"),
        (Parameter::FrequencyPenalty, "options.frequency_penalty"),
        (Parameter::PresencePenalty, "options.presence_penalty"),
        (Parameter::RepetitionPenalty, "options.repeat_penalty"),
        (Parameter::MaxTokens, "options.num_predict"),
        (Parameter::Stop, "options.stop"),
        (Parameter::ReasoningEffort, "think"),
    ],
    splits_turns: false,
    read_message,
    read_tool,
};

pub fn request(body: ByteString) -> Request {
    let top = TopLevel::read(&body, "messages");
    let [limit, stop] = top.get("options").fields(["num_predict", "stop"]);
    let format = top.get("format");
    let schema = format.is_object().then(|| format.to_string());
    Request {
        stream: top.get("stream").source() != "false",
        format: (schema.is_some() || format.text() == "json").then(|| Format {
            schema,
            ..Format::default()
        }),
        token_limit: read_limit(limit),
        has_stop_sequence: !stop.is_blank(),
        logprobs: top.get("logprobs").is_true(),
        ..top.request(&SYNTAX, Raw::NULL, top.get("tools"))
    }
}

fn read_message<'a>(source: Raw<'a>, messages: &mut Messages<'a>) {
    let [role, content, thinking, images, calls, id] = source.fields(MESSAGE_MEMBERS);
    let reasoning = Escaped::read(thinking).map(|text| Part::reasoning(text, Seal::None));
    let mut parts = Parts::from_iter(reasoning.map(|part| Kept::read(part, thinking)));
    match Part::read_string(content) {
        _ if content.is_blank() => {}
        Some(text) => parts.push(text),
        None => parts.push(Kept::read(
            Part::essential("content that is no string"),
            content,
        )),
    }
    parts.extend(
        images
            .items()
            .map(read_image)
            .chain(calls.items().map(read_call)),
    );
    let role = Role::read(role);
    if role == Role::Tool {
        parts = vec![Kept::read(Part::result(id.text(), parts), source)];
    }
    messages.push(Message::read(role, parts, source));
}

fn read_image(source: Raw<'_>) -> Kept<'_, Part<'_>> {
    let data = Escaped::or_empty(source);
    let known = IMAGE_TYPES
        .iter()
        .find(|(start, _)| data.source().starts_with(start));
    let media_type = Some(Escaped::new(
        known.map_or("image/jpeg", |(_, media_type)| media_type),
    ));
    Kept::read(
        Part::Image(Media {
            media_type,
            data,
            label: Raw::NULL,
        }),
        source,
    )
}

fn read_call(source: Raw<'_>) -> Kept<'_, Part<'_>> {
    let [id, function] = source.fields(["id", "function"]);
    let [name, arguments] = function.fields(["name", "arguments"]);
    let call = PastCall {
        id: id.text(),
        name: name.text(),
        arguments: arguments.source().into(),
        ..PastCall::default()
    };
    Kept::read(Part::Call(call), source)
}
