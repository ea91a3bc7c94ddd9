//! Writes a conversation as a request to `/api/chat`.

use std::collections::HashMap;

use super::read::MESSAGE_MEMBERS;
use crate::json::{Escaped, List, Object, Raw, quote};
use crate::turn::conversation::{Kept, Media, Message, Part, PastCall, Role};
use crate::wire::chat::{tool_choice, write_tool};
use crate::wire::request::{RequestWriter, role_name};

pub static WRITER: RequestWriter = RequestWriter {
    history_members: &["messages"],
    with_history,
    write_tool,
    tool_choice,
    format: Some(("format", |format| {
        format.schema.clone().unwrap_or_else(|| quote("json"))
    })),
};

fn with_history(body: Object, messages: &[Kept<'_, Message<'_>>]) -> Object {
    // Templates label a result with its tool's name, which the other APIs have only in the call.
    let mut names = HashMap::new();
    body.with_list("messages", messages, |list, message| {
        names.extend(message.calls().map(|call| (&*call.id, &*call.name)));
        match (message.verbatim(), message.role) {
            (Some(source), _) => list.push(source),
            (None, Role::Tool) => message
                .parts
                .iter()
                .for_each(|result| write_result(list, result, &names)),
            (None, _) => list.push_object(|object| {
                with_parts(
                    object.with_text("role", &role_name(message)),
                    &message.parts,
                    message.source(),
                )
            }),
        }
    })
}

fn write_result(list: &mut List, part: &Kept<'_, Part<'_>>, names: &HashMap<&str, &str>) {
    let (None, Part::Result(result)) = (part.verbatim(), &**part) else {
        return list.push(part.source());
    };
    list.push_object(|object| {
        let mut object = object
            .with_text("role", "tool")
            .with_text_if_any("tool_call_id", &result.id);
        if let Some(name) = names.get(&*result.id).filter(|_| part.source().is_null()) {
            object = object.with_text("tool_name", name);
        }
        with_parts(object, &result.parts, part.source())
    });
}

/// Adds the members that hold `parts`, and the unknown members of the message's `source`.
fn with_parts(object: Object, parts: &[Kept<'_, Part<'_>>], source: Raw<'_>) -> Object {
    let (mut thoughts, mut images, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts {
        match &**part {
            Part::Reasoning(reasoning) => thoughts.push(&reasoning.text),
            Part::Image(image) => images.extend(base64_of(image)),
            Part::Call(call) => calls.push((call, part.source())),
            _ => {}
        }
    }
    let mut object = object
        .with(
            "content",
            Escaped::paragraphs(parts.iter().filter_map(|part| part.as_text())),
        )
        .with_some(
            "thinking",
            (!thoughts.is_empty()).then(|| Escaped::paragraphs(thoughts.iter().copied())),
        );
    if !images.is_empty() {
        object = object.with_list("images", images, |list, base64| {
            list.push(format_args!("\"{base64}\""))
        });
    }
    if !calls.is_empty() {
        object = object.with_list("tool_calls", calls, |list, (call, source)| {
            write_call(list, call, source)
        });
    }
    object.with_members(source, &MESSAGE_MEMBERS)
}

fn write_call(list: &mut List, call: &PastCall<'_>, source: Raw<'_>) {
    let arguments = call.arguments_text();
    // Ollama rejects a history with arguments that are no object, and Codex sends broken ones back.
    let arguments = Raw::parse_object(&arguments).map_or("{}", Raw::source);
    list.push_object(|object| with_call(object, &call.id, &call.name, arguments, source));
}

/// Adds the members of a call, whose `arguments` are JSON, and the unknown members of `source`.
pub fn with_call(object: Object, id: &str, name: &str, arguments: &str, source: Raw<'_>) -> Object {
    let function = |function: Object| {
        let function = function
            .with_text("name", name)
            .with("arguments", arguments);
        function.with_members(source.get("function"), &["name", "arguments"])
    };
    object
        .with_text_if_any("id", id)
        .with_object("function", function)
        .with_members(source, &["id", "function"])
}

/// The bare base64 of `image`, still escaped for JSON, unless the request has only a link to it.
pub fn base64_of<'a>(image: &'a Media<'_>) -> Option<&'a str> {
    match (&image.media_type, image.data.source()) {
        (Some(_), base64) => Some(base64),
        (None, url) => url
            .strip_prefix("data:")?
            .split_once(";base64,")
            .map(|(_, base64)| base64),
    }
}
