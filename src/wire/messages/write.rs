//! Writes a conversation as a Messages request.

use crate::json::{List, Object, Raw};
use crate::turn::ToolChoice;
use crate::turn::conversation::{Conversation, Declaration, Kept, Message, Part, Role, ToolKind};
use crate::wire::blocks::typed;

pub fn request(conversation: &Conversation<'_>) -> String {
    let (messages, tools) = (conversation.changed_messages(), conversation.changed_tools());
    let choice = &conversation.choice;
    let replaced = [
        messages.map(|_| "system"),
        messages.map(|_| "messages"),
        tools.map(|_| "tools"),
        choice.is_changed().then_some("tool_choice"),
    ];
    conversation.parameters.write(&replaced, |mut body| {
        body = body.with_some("tool_choice", choice.as_ref().filter(|_| choice.is_changed()).map(tool_choice));
        if let Some(tools) = tools.filter(|tools| !tools.is_empty()) {
            body = body.with_list("tools", tools, write_tool);
        }
        let Some(mut messages) = messages.map(Vec::as_slice) else { return body };
        if let [system, rest @ ..] = messages
            && system.role == Role::System
            && !system.source().is_object()
        {
            (body, messages) = (with_blocks(body, "system", &Vec::from_iter(&system.parts)), rest);
        }
        // Results and the words beside them were one message.
        let are_one = |a: &Kept<'_, Message<'_>>, b: &Kept<'_, Message<'_>>| {
            a.is_changed() && b.is_changed() && (a.role, b.role) == (Role::Tool, Role::User)
        };
        body.with_list("messages", messages.chunk_by(are_one), write_messages)
    })
}

fn tool_choice(choice: &ToolChoice) -> Object {
    match choice {
        ToolChoice::Auto | ToolChoice::Among { required: false, .. } => typed("auto"),
        ToolChoice::Required | ToolChoice::Among { required: true, .. } => typed("any"),
        ToolChoice::None => typed("none"),
        ToolChoice::Named(name) => typed("tool").with_text("name", name),
    }
}

fn write_tool(list: &mut List, tool: &Kept<'_, Declaration<'_>>) {
    let (None, ToolKind::Function { parameters, strict }) = (tool.verbatim(), &tool.kind) else {
        return list.push(tool.source());
    };
    list.push_object(|object| {
        object
            .with_text("name", &tool.name)
            .with("description", &tool.description)
            .with_some("input_schema", parameters.as_ref())
            .with_given("strict", *strict)
            .with_members(tool.source(), &["name", "description", "input_schema", "strict"])
    });
}

/// Writes `messages` as one.
fn write_messages(list: &mut List, messages: &[Kept<'_, Message<'_>>]) {
    let Some(first) = messages.first() else { return };
    if let Some(source) = first.verbatim() {
        return list.push(source);
    }
    let role = match first.role {
        Role::Tool => "user".into(),
        Role::Unknown => first.source().get("role").text(),
        role => <&str>::from(role).into(),
    };
    let parts: Vec<_> = messages.iter().flat_map(|message| &message.parts).collect();
    list.push_object(|object| {
        let object = with_blocks(object.with_text("role", &role), "content", &parts);
        object.with_members(first.source(), &["role", "content"])
    });
}

/// Adds `parts` under `key`, as the bare string that they came as or else as a list of blocks.
fn with_blocks(object: Object, key: &str, parts: &[&Kept<'_, Part<'_>>]) -> Object {
    match parts {
        [only] if !only.source().is_object() && only.as_text().is_some() => object.with_some(key, only.as_text()),
        _ => object.with_list(key, parts, |list, part| write_block(list, part)),
    }
}

fn write_block(list: &mut List, part: &Kept<'_, Part<'_>>) {
    let source = part.source();
    match (part.verbatim(), &**part) {
        (None, Part::Text(text)) => list.push_object(|block| {
            block.with_text("type", "text").with("text", text).with_members(source, &["type", "text"])
        }),
        // Signed reasoning is never edited, so this has no signature.
        (None, Part::Reasoning(reasoning)) => {
            list.push(typed("thinking").with("thinking", &reasoning.text).with_text("signature", ""));
        }
        (None, Part::Call(call)) => list.push_object(|block| {
            let block = block.with_text("type", "tool_use").with_text("id", &call.id).with_text("name", &call.name);
            let block = block.with("input", Raw::parse_object(&call.arguments_text()).map_or("{}", Raw::source));
            block.with_members(source, &["type", "id", "name", "input"])
        }),
        (None, Part::Result(result)) => list.push_object(|block| {
            let block = block.with_text("type", "tool_result").with_text("tool_use_id", &result.id);
            with_blocks(block, "content", &Vec::from_iter(&result.parts))
                .with_some("is_error", result.is_error.then_some(true))
                .with_members(source, &["type", "tool_use_id", "content", "is_error"])
        }),
        (None, Part::Document(parts)) => parts.iter().for_each(|part| write_block(list, part)),
        _ if source.is_object() => list.push(source),
        _ => {}
    }
}
