//! Writes a conversation as a Responses request.

use std::borrow::Cow;
use std::collections::HashMap;

use super::call::payload;
use crate::json::{Escaped, List, Object, typed};
use crate::turn::ToolChoice;
use crate::turn::conversation::{Declaration, Kept, Message, Part, PastCall, Role, ToolKind};
use crate::wire::chat;
use crate::wire::request::{RequestWriter, take_system, with_content, with_function, write_text};

pub static WRITER: RequestWriter = RequestWriter {
    history_members: &["instructions", "input"],
    with_history,
    write_tool,
    tool_choice,
    format: None,
};

fn with_history(mut body: Object, mut messages: &[Kept<'_, Message<'_>>]) -> Object {
    body = match take_system(&mut messages) {
        Some(system) if system.is_changed() => body.with(
            "instructions",
            Escaped::paragraphs(system.parts.iter().filter_map(|part| part.as_text())),
        ),
        system => body.with_some("instructions", system.map(Kept::source)),
    };
    let mut call_types = HashMap::new();
    body.with_list("input", messages, |list, message| {
        write_message(list, message, &mut call_types)
    })
}

fn tool_choice(choice: &ToolChoice) -> String {
    match choice {
        ToolChoice::Named(name) => typed("function").with_text("name", name).finish(),
        choice => chat::tool_choice(choice),
    }
}

fn write_tool(list: &mut List, tool: &Kept<'_, Declaration<'_>>) {
    match (tool.verbatim(), &tool.kind) {
        (None, ToolKind::Function { .. }) => list.push_object(|object| {
            let kind = tool.source().is_null().then_some("\"function\"");
            with_function(
                object.with_some("type", kind),
                tool,
                "parameters",
                tool.source(),
            )
        }),
        (None, ToolKind::Namespace(members)) => list.push_object(|object| {
            object
                .with_members(tool.source(), &["tools"])
                .with_list("tools", members, write_tool)
        }),
        _ => list.push(tool.source()),
    }
}

/// The type of each call so far, by its id. The type of a result follows from it.
type CallTypes<'a> = HashMap<&'a str, Cow<'a, str>>;

fn write_message<'a>(
    list: &mut List,
    message: &'a Kept<'_, Message<'_>>,
    call_types: &mut CallTypes<'a>,
) {
    for part in &message.parts {
        if let Part::Call(call) = &**part {
            let by_kind = if call.is_freeform {
                "custom_tool_call"
            } else {
                "function_call"
            };
            let own = part
                .source()
                .get("type")
                .as_str()
                .filter(|own| payload(own).is_none());
            call_types.insert(&call.id, own.unwrap_or(by_kind.into()));
        }
    }
    match (message.verbatim(), message.role) {
        (Some(source), _) => list.push(source),
        (None, Role::Assistant | Role::Tool) => message
            .parts
            .iter()
            .for_each(|part| write_item(list, part, call_types)),
        (None, Role::Unknown) => list.push(message.source()),
        (None, role) => list.push_object(|item| {
            let item = item
                .with_text("type", "message")
                .with_text("role", role.into());
            with_content(item, "content", message.parts.iter(), write_part)
                .with_members(message.source(), &["type", "role", "content"])
        }),
    }
}

fn write_item(list: &mut List, part: &Kept<'_, Part<'_>>, call_types: &CallTypes<'_>) {
    let type_of = |id: &str| call_types.get(id).map_or("function_call", |kind| kind);
    match (part.verbatim(), &**part) {
        (None, Part::Text(text)) => list.push(
            typed("message")
                .with_text("role", "assistant")
                .with("content", text),
        ),
        (None, Part::Call(call)) => list.push_object(|item| {
            // With its id, a provider would look for the reasoning item that went before the call.
            let known = [
                "type",
                "id",
                "status",
                "call_id",
                "namespace",
                "name",
                "arguments",
                "input",
            ];
            with_call(item, call, type_of(&call.id)).with_members(part.source(), &known)
        }),
        (None, Part::Result(result)) => list.push_object(|item| {
            let item = item.with_text("type", &format!("{}_output", type_of(&result.id)));
            let item = with_content(
                item.with_text("call_id", &result.id),
                "output",
                result.parts.iter(),
                write_part,
            );
            item.with_members(part.source(), &["type", "call_id", "output"])
        }),
        _ if part.source().is_object() => list.push(part.source()),
        // A provider takes back only the reasoning items that it made itself.
        _ => {}
    }
}

fn with_call(item: Object, call: &PastCall<'_>, kind: &str) -> Object {
    let item = item.with_text("type", kind).with_text("call_id", &call.id);
    let Some((key, _)) = payload(kind) else {
        return item;
    };
    item.with_text_if_any("namespace", &call.namespace)
        .with_text("name", &call.name)
        .with_text(key, &call.arguments_text())
}

fn write_part(list: &mut List, part: &Kept<'_, Part<'_>>) {
    match (part.verbatim(), part.as_text()) {
        (None, Some(text)) => write_text(list, "input_text", text, part.source()),
        _ => list.push(part.source()),
    }
}
