//! Writes a conversation as a Messages request.

use crate::json::{List, Object, Raw, typed};
use crate::turn::ToolChoice;
use crate::turn::conversation::{Declaration, Kept, Message, Part, Role};
use crate::wire::request::{RequestWriter, role_name, take_system, with_function, write_text};

pub static WRITER: RequestWriter = RequestWriter {
    history_members: &["system", "messages"],
    with_history,
    write_tool,
    tool_choice,
    format: None,
};

fn with_history(mut body: Object, mut messages: &[Kept<'_, Message<'_>>]) -> Object {
    if let Some(system) = take_system(&mut messages) {
        body = with_blocks(body, "system", &Vec::from_iter(&system.parts));
    }
    // The reader split a message that had both results and the user's words.
    let were_one = |a: &Kept<'_, Message<'_>>, b: &Kept<'_, Message<'_>>| {
        a.is_changed() && b.is_changed() && (a.role, b.role) == (Role::Tool, Role::User)
    };
    body.with_list("messages", messages.chunk_by(were_one), write_messages)
}

fn tool_choice(choice: &ToolChoice) -> String {
    let choice = match choice {
        ToolChoice::None => typed("none"),
        ToolChoice::Named(name) => typed("tool").with_text("name", name),
        _ if choice.requires_call() => typed("any"),
        _ => typed("auto"),
    };
    choice.finish()
}

fn write_tool(list: &mut List, tool: &Kept<'_, Declaration<'_>>) {
    match tool.verbatim() {
        Some(source) => list.push(source),
        None => {
            list.push_object(|object| with_function(object, tool, "input_schema", tool.source()))
        }
    }
}

/// Writes `messages` as one.
fn write_messages(list: &mut List, messages: &[Kept<'_, Message<'_>>]) {
    let Some(first) = messages.first() else {
        return;
    };
    if let Some(source) = first.verbatim() {
        return list.push(source);
    }
    let role = if first.role == Role::Tool {
        "user".into()
    } else {
        role_name(first)
    };
    let mut parts: Vec<_> = messages.iter().flat_map(|message| &message.parts).collect();
    // The reader put the results first. The blocks of one message go back into the client's order.
    let start = |part: &&Kept<'_, Part<'_>>| part.source().source().as_ptr();
    let own = first.source().source().as_bytes().as_ptr_range();
    if messages.len() > 1 && parts.iter().all(|part| own.contains(&start(part))) {
        parts.sort_by_key(start);
    }
    list.push_object(|object| {
        let object = with_blocks(object.with_text("role", &role), "content", &parts);
        object.with_members(first.source(), &["role", "content"])
    });
}

/// Adds `parts` under `key`, as the bare string that they came as or else as a list of blocks.
fn with_blocks(object: Object, key: &str, parts: &[&Kept<'_, Part<'_>>]) -> Object {
    match parts {
        [only] if !only.source().is_object() && only.as_text().is_some() => {
            object.with_some(key, only.as_text())
        }
        _ => object.with_list(key, parts, |list, part| write_block(list, part)),
    }
}

fn write_block(list: &mut List, part: &Kept<'_, Part<'_>>) {
    let source = part.source();
    match (part.verbatim(), &**part) {
        (None, Part::Text(text)) => write_text(list, "text", text, source),
        // Signed reasoning is never edited, so this has no signature.
        (None, Part::Reasoning(reasoning)) => {
            list.push(
                typed("thinking")
                    .with("thinking", &reasoning.text)
                    .with_text("signature", ""),
            );
        }
        (None, Part::Call(call)) => list.push_object(|block| {
            let block = block
                .with_text("type", "tool_use")
                .with_text("id", &call.id)
                .with_text("name", &call.name);
            let block = block.with(
                "input",
                Raw::parse_object(&call.arguments_text()).map_or("{}", Raw::source),
            );
            block.with_members(source, &["type", "id", "name", "input"])
        }),
        (None, Part::Result(result)) => list.push_object(|block| {
            let block = block
                .with_text("type", "tool_result")
                .with_text("tool_use_id", &result.id);
            with_blocks(block, "content", &Vec::from_iter(&result.parts))
                .with_some("is_error", result.is_error.then_some(true))
                .with_members(source, &["type", "tool_use_id", "content", "is_error"])
        }),
        (None, Part::Document(parts)) => parts.iter().for_each(|part| write_block(list, part)),
        _ if source.is_object() => list.push(source),
        _ => {}
    }
}
