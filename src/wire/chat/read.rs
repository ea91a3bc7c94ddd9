//! Reads a Chat Completions request.

use bytestring::ByteString;

use super::details::are_signed;
use crate::basics::Api;
use crate::json::{Escaped, Object, Raw};
use crate::quirks::REASONING_MEMBERS;
use crate::turn::conversation::{
    Declaration, Kept, Media, Message, Messages, Part, PastCall, Reasoning, Role, Syntax, ToolKind,
};
use crate::turn::{Format, Request, ToolChoice};
use crate::wire::request::{TopLevel, read_limit};

pub static SYNTAX: Syntax = Syntax {
    api: Api::Chat,
    paths: &[],
    splits_turns: false,
    read_message,
    read_tool,
};

pub fn request(body: ByteString) -> Request {
    let top = TopLevel::read(&body, "messages");
    Request {
        choice: read_tool_choice(top.get("tool_choice")),
        format: read_format(top.get("response_format")),
        token_limit: ["max_tokens", "max_completion_tokens"]
            .iter()
            .filter_map(|key| read_limit(top.get(key)))
            .min(),
        has_stop_sequence: !top.get("stop").is_blank(),
        several_choices: top.get("n").as_u64().is_some_and(|count| count > 1),
        logprobs: top.get("logprobs").is_true(),
        ..top.request(&SYNTAX, Raw::NULL, top.get("tools"))
    }
}

pub fn read_tool(declaration: Raw<'_>) -> Declaration<'_> {
    let [kind, function, custom] = declaration.fields(["type", "function", "custom"]);
    let keys = ["name", "description", "parameters", "strict"];
    let (kind, name, description) = match (function.fields(keys), custom.fields(keys)) {
        ([name, description, parameters, strict], _) if !name.is_null() => {
            (ToolKind::function(parameters, strict), name, description)
        }
        (_, [name, description, ..]) if !name.is_null() => (
            ToolKind::Custom {
                syntax: Escaped::default(),
                grammar: Escaped::default(),
            },
            name,
            description,
        ),
        _ => (ToolKind::BuiltIn(kind.text()), Raw::NULL, Raw::NULL),
    };
    Declaration {
        name: name.text(),
        description: Escaped::or_empty(description),
        kind,
    }
}

/// Reads `tool_choice`, nested as here or flat as in Responses.
pub fn read_tool_choice(choice: Raw<'_>) -> ToolChoice {
    if choice.is_null() {
        return ToolChoice::Auto;
    }
    let name_of = |tool: Raw<'_>| {
        let [function, custom] = tool.fields(["function", "custom"]);
        [function, custom, tool]
            .into_iter()
            .find_map(|named| named.get("name").as_str())
            .map(String::from)
    };
    if choice.get("type").text() == "allowed_tools" {
        let allowed = Some(choice.get("allowed_tools"))
            .filter(|nested| nested.is_object())
            .unwrap_or(choice);
        let names = allowed.get("tools").items().filter_map(name_of).collect();
        return ToolChoice::Among {
            names,
            required: allowed.get("mode").text() == "required",
        };
    }
    match &*choice.text() {
        "none" => ToolChoice::None,
        "required" | "any" => ToolChoice::Required,
        _ => name_of(choice).map_or(ToolChoice::Auto, ToolChoice::Named),
    }
}

/// Reads `response_format`, nested as here or flat as in the other APIs.
pub fn read_format(format: Raw<'_>) -> Option<Format> {
    let [kind, nested] = format.fields(["type", "json_schema"]);
    let flat = if nested.is_object() { nested } else { format };
    matches!(&*kind.text(), "json_object" | "json_schema").then(|| {
        let [schema, strict] = flat.fields(["schema", "strict"]);
        Format {
            schema: (!schema.is_null()).then(|| schema.source().to_owned()),
            strict: strict.is_true(),
            labels: Object::from_members(flat, &["type", "schema"]).finish(),
        }
    })
}

const PART_KEYS: [&str; 4] = ["type", "text", "image_url", "file"];

fn read_part<'a>((source, fields): (Raw<'a>, [Raw<'a>; 4])) -> Kept<'a, Part<'a>> {
    let [kind, text, image, file] = fields;
    let media = |data, label| Media {
        media_type: None,
        data: Escaped::or_empty(data),
        label,
    };
    let part = match (Escaped::read(text), &*kind.text()) {
        (Some(text), _) => Part::Text(text),
        (None, "image_url") => {
            let [url, detail] = image.fields(["url", "detail"]);
            Part::Image(media(if image.is_object() { url } else { image }, detail))
        }
        (None, "file") => {
            let [data, name] = file.fields(["file_data", "filename"]);
            Part::File(media(data, name))
        }
        (None, "input_audio") => Part::Audio(source),
        (None, _) => Part::essential(format_args!("a part of type {kind}")),
    };
    Kept::read(part, source)
}

fn read_call(source: Raw<'_>) -> Kept<'_, Part<'_>> {
    let [id, function, custom, extra] =
        source.fields(["id", "function", "custom", "extra_content"]);
    let is_freeform = function.is_blank() && !custom.is_blank();
    let [name, arguments] = if is_freeform {
        custom.fields(["name", "input"])
    } else {
        function.fields(["name", "arguments"])
    };
    let call = PastCall {
        id: id.text(),
        namespace: "".into(),
        name: name.text(),
        arguments: arguments.source().into(),
        is_freeform,
        signature: (!extra.is_blank()).then(|| extra.source().into()),
    };
    Kept::read(Part::Call(call), source)
}

fn read_message<'a>(source: Raw<'a>, messages: &mut Messages<'a>) {
    let [thought_key, other_key] = REASONING_MEMBERS;
    let keys = [
        "role",
        "content",
        "tool_calls",
        "tool_call_id",
        "reasoning_details",
        thought_key,
        other_key,
    ];
    let ([role, content, calls, id, details, thoughts @ ..], mut parts): (_, Vec<_>) = source
        .fields_and_parts(keys, "content", PART_KEYS, |parts| {
            parts.map(read_part).collect()
        });
    parts.extend(Part::read_string(content));

    // `function` is the role of a result in the API's first form of tools.
    let role = if role.text() == "function" {
        Role::Tool
    } else {
        Role::read(role)
    };
    if role == Role::Tool {
        let result = Part::result(id.text(), parts);
        return messages.push(Message::read(
            role,
            vec![Kept::read(result, source)],
            source,
        ));
    }
    let reasoning = REASONING_MEMBERS
        .into_iter()
        .zip(thoughts)
        .filter_map(|(member, thought)| {
            let reasoning = Reasoning {
                text: Escaped::read(thought)?,
                member: Some(member),
                ..Reasoning::default()
            };
            Some(Kept::read(Part::Reasoning(reasoning), thought))
        });
    let details = (!details.is_blank()).then(|| {
        let part = Part::ReasoningDetails {
            json: details.source().into(),
            is_signed: are_signed(details),
        };
        Kept::read(part, details)
    });
    parts.splice(..0, reasoning.chain(details));
    parts.extend(calls.items().map(read_call));
    messages.push(Message::read(role, parts, source));
}
