//! Writes a conversation as a Chat Completions request.

use super::read::REASONING_MEMBERS;
use crate::json::{Escaped, List, Object, Quoted, Raw, quote};
use crate::turn::conversation::{Conversation, Declaration, Kept, Message, Part, PastCall, Role, ToolKind};
use crate::turn::{Format, ToolChoice};
use crate::wire::blocks::typed;

pub fn request(conversation: &Conversation<'_>) -> String {
    let (messages, tools) = (conversation.changed_messages(), conversation.changed_tools());
    let (choice, format) = (&conversation.choice, &conversation.format);
    let replaced = [
        messages.map(|_| "messages"),
        tools.map(|_| "tools"),
        choice.is_changed().then_some("tool_choice"),
        format.is_changed().then_some("response_format"),
    ];
    conversation.parameters.write(&replaced, |mut body| {
        body = body
            .with_some("tool_choice", choice.as_ref().filter(|_| choice.is_changed()).map(tool_choice))
            .with_some("response_format", format.as_ref().filter(|_| format.is_changed()).map(response_format));
        if let Some(tools) = tools.filter(|tools| !tools.is_empty()) {
            body = body.with_list("tools", tools, write_tool);
        }
        match messages {
            Some(messages) => body.with_list("messages", messages, write_message),
            None => body,
        }
    })
}

fn tool_choice(choice: &ToolChoice) -> String {
    match choice {
        ToolChoice::Auto | ToolChoice::Among { required: false, .. } => quote("auto"),
        ToolChoice::Required | ToolChoice::Among { required: true, .. } => quote("required"),
        ToolChoice::None => quote("none"),
        ToolChoice::Named(name) => typed("function").with("function", Object::new().with_text("name", name)).finish(),
    }
}

fn response_format(format: &Format) -> Object {
    let Some(schema) = &format.schema else { return typed("json_object") };
    let labels = Raw::new(&format.labels);
    let name = labels.get("name").as_str().filter(|name| !name.is_empty()).unwrap_or("answer".into());
    let named = Object::new().with_text("name", &name).with("schema", schema);
    typed("json_schema").with("json_schema", named.with_members(labels, &["name"]))
}

pub fn write_tool(list: &mut List, tool: &Kept<'_, Declaration<'_>>) {
    let (None, ToolKind::Function { parameters, strict }) = (tool.verbatim(), &tool.kind) else {
        return list.push(tool.source());
    };
    list.push_object(|object| {
        let object = object.with_text("type", "function").with_object("function", |function| {
            function
                .with_text("name", &tool.name)
                .with("description", &tool.description)
                .with_some("parameters", parameters.as_ref())
                .with_given("strict", *strict)
                .with_members(tool.source().get("function"), &["name", "description", "parameters", "strict"])
        });
        object.with_members(tool.source(), &["type", "function"])
    });
}

fn write_message(list: &mut List, message: &Kept<'_, Message<'_>>) {
    match (message.verbatim(), message.role) {
        (Some(source), _) => list.push(source),
        (None, Role::Tool) => message.parts.iter().for_each(|result| write_result(list, result)),
        (None, _) => list.push_object(|object| with_message(object, message)),
    }
}

fn with_message(object: Object, message: &Kept<'_, Message<'_>>) -> Object {
    let (source, has_calls) = (message.source(), message.calls().next().is_some());
    let role =
        if message.role == Role::Unknown { source.get("role").text() } else { <&str>::from(message.role).into() };
    let content: Vec<_> = message.parts.iter().filter(|part| is_content(part)).collect();
    let mut object = match content[..] {
        [] if has_calls => object.with_text("role", &role).with("content", Raw::NULL),
        _ => with_content(object.with_text("role", &role), &content),
    };
    for member in REASONING_MEMBERS {
        let thoughts = message.parts.iter().filter_map(|part| match &**part {
            Part::Reasoning(thought) if thought.member.unwrap_or(REASONING_MEMBERS[0]) == member => Some(&thought.text),
            _ => None,
        });
        object = object.with_some(member, thoughts.clone().next().map(|_| Escaped::paragraphs(thoughts)));
    }
    let details = message.parts.iter().find_map(|part| match &**part {
        Part::ReasoningDetails { json, .. } => Some(json),
        _ => None,
    });
    object = object.with_some("reasoning_details", details);
    if has_calls {
        object = object.with_list("tool_calls", &message.parts, |list, part| match (part.verbatim(), &**part) {
            (Some(source), Part::Call(_)) => list.push(source),
            (None, Part::Call(call)) => list.push_object(|object| with_call(object, call, part.source())),
            _ => {}
        });
    }
    let [thought_key, other_key] = REASONING_MEMBERS;
    object.with_members(source, &["role", "content", "tool_calls", "reasoning_details", thought_key, other_key])
}

fn is_content(part: &Part<'_>) -> bool {
    !matches!(part, Part::Reasoning(_) | Part::ReasoningDetails { .. } | Part::Call(_))
}

/// Text goes as one string, which every server takes, unless the client sent it as a list.
fn with_content(object: Object, parts: &[&Kept<'_, Part<'_>>]) -> Object {
    if parts.iter().all(|part| part.as_text().is_some() && !part.source().is_object()) {
        return object.with("content", Escaped::paragraphs(parts.iter().filter_map(|part| part.as_text())));
    }
    object.with_list("content", parts, |list, part| match (part.verbatim(), &***part) {
        (None, Part::Text(text)) => list.push_object(|object| {
            object.with_text("type", "text").with("text", text).with_members(part.source(), &["type", "text"])
        }),
        (None, Part::Image(image)) => list.push_object(|object| {
            let url = |url: Object| url.with("url", image.url()).with_given("detail", image.label);
            object.with_text("type", "image_url").with_object("image_url", url)
        }),
        (None, Part::File(file)) => list.push_object(|object| {
            let name = file.label.as_str().unwrap_or("document.pdf".into());
            let named = |inner: Object| inner.with_text("filename", &name).with("file_data", file.url());
            object.with_text("type", "file").with_object("file", named)
        }),
        (_, Part::Audio(source)) => list.push(source),
        _ => list.push(part.source()),
    })
}

fn with_call(object: Object, call: &PastCall<'_>, source: Raw<'_>) -> Object {
    let (kind, key) = super::calls::member_names(call.is_freeform);
    let object = object.with_text("id", &call.id).with_text("type", kind).with_object(kind, |inner| {
        let inner = match Raw::new(&call.arguments).escaped() {
            Some(_) => inner.with_text("name", &call.name).with(key, &call.arguments),
            None => inner.with_text("name", &call.name).with(key, Quoted(&call.arguments_text())),
        };
        inner.with_members(source.get(kind), &["name", key])
    });
    object
        .with_some("extra_content", call.signature.as_ref())
        .with_members(source, &["id", "type", kind, "extra_content"])
}

fn write_result(list: &mut List, part: &Kept<'_, Part<'_>>) {
    let (None, Part::Result(result)) = (part.verbatim(), &**part) else { return list.push(part.source()) };
    list.push_object(|object| {
        let object = object.with_text("role", "tool").with_text("tool_call_id", &result.id);
        let object = with_content(object, &Vec::from_iter(&result.parts));
        object.with_members(part.source(), &["role", "tool_call_id", "content"])
    });
}
