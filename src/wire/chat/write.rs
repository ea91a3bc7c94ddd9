//! Writes a conversation as a Chat Completions request.

use crate::json::{Escaped, List, Object, Raw, quote, typed};
use crate::quirks::REASONING_MEMBERS;
use crate::turn::conversation::{Declaration, Kept, Message, Part, PastCall, Role, ToolKind};
use crate::turn::{Format, ToolChoice};
use crate::wire::request::{RequestWriter, role_name, with_content, with_function, write_text};

pub static WRITER: RequestWriter = RequestWriter {
    history_members: &["messages"],
    with_history: |body, messages| body.with_list("messages", messages, write_message),
    write_tool,
    tool_choice,
    format: Some(("response_format", response_format)),
};

pub fn tool_choice(choice: &ToolChoice) -> String {
    match choice {
        ToolChoice::None => quote("none"),
        ToolChoice::Named(name) => typed("function")
            .with("function", Object::new().with_text("name", name))
            .finish(),
        _ if choice.requires_call() => quote("required"),
        _ => quote("auto"),
    }
}

pub fn response_format(format: &Format) -> String {
    let Some(schema) = &format.schema else {
        return typed("json_object").finish();
    };
    let labels = Raw::new(&format.labels);
    let name = labels
        .get("name")
        .as_str()
        .filter(|name| !name.is_empty())
        .unwrap_or("answer".into());
    let named = Object::new()
        .with_text("name", &name)
        .with("schema", schema);
    typed("json_schema")
        .with("json_schema", named.with_members(labels, &["name"]))
        .finish()
}

pub fn write_tool(list: &mut List, tool: &Kept<'_, Declaration<'_>>) {
    let source = tool.source();
    let (None, ToolKind::Function { .. }) = (tool.verbatim(), &tool.kind) else {
        return list.push(source);
    };
    let function = |function| with_function(function, tool, "parameters", source.get("function"));
    list.push_object(|object| {
        object
            .with_text("type", "function")
            .with_object("function", function)
            .with_members(source, &["type", "function"])
    });
}

fn write_message(list: &mut List, message: &Kept<'_, Message<'_>>) {
    match (message.verbatim(), message.role) {
        (Some(source), _) => list.push(source),
        (None, Role::Tool) => message
            .parts
            .iter()
            .for_each(|result| write_result(list, result)),
        (None, _) => list.push_object(|object| with_message(object, message)),
    }
}

fn with_message(object: Object, message: &Kept<'_, Message<'_>>) -> Object {
    let (source, has_calls) = (message.source(), message.has_calls());
    let content = message.parts.iter().filter(|part| is_content(part));
    let object = object.with_text("role", &role_name(message));
    let mut object = match content.clone().next() {
        None if has_calls => object.with("content", Raw::NULL),
        _ => with_content(object, "content", content, write_part),
    };
    for member in REASONING_MEMBERS {
        let thoughts = message.parts.iter().filter_map(|part| match &**part {
            Part::Reasoning(thought)
                if thought.member.unwrap_or(REASONING_MEMBERS[0]) == member =>
            {
                Some(&thought.text)
            }
            _ => None,
        });
        object = object.with_some(
            member,
            thoughts
                .clone()
                .next()
                .map(|_| Escaped::paragraphs(thoughts)),
        );
    }
    let details = message.parts.iter().find_map(|part| match &**part {
        Part::ReasoningDetails { json, .. } => Some(json),
        _ => None,
    });
    object = object.with_some("reasoning_details", details);
    if has_calls {
        object = object.with_list("tool_calls", &message.parts, |list, part| {
            match (part.verbatim(), &**part) {
                (Some(source), Part::Call(_)) => list.push(source),
                (None, Part::Call(call)) => {
                    list.push_object(|object| with_call(object, call, part.source()))
                }
                _ => {}
            }
        });
    }
    let [thought_key, other_key] = REASONING_MEMBERS;
    object.with_members(
        source,
        &[
            "role",
            "content",
            "tool_calls",
            "reasoning_details",
            thought_key,
            other_key,
        ],
    )
}

fn is_content(part: &Part<'_>) -> bool {
    !matches!(
        part,
        Part::Reasoning(_) | Part::ReasoningDetails { .. } | Part::Call(_)
    )
}

fn write_part(list: &mut List, part: &Kept<'_, Part<'_>>) {
    match (part.verbatim(), &**part) {
        (None, Part::Text(text)) => write_text(list, "text", text, part.source()),
        (None, Part::Image(image)) => list.push_object(|object| {
            let url = |url: Object| {
                url.with("url", image.url())
                    .with_given("detail", image.label)
            };
            object
                .with_text("type", "image_url")
                .with_object("image_url", url)
        }),
        (None, Part::File(file)) => list.push_object(|object| {
            let name = file.label.as_str().unwrap_or("document.pdf".into());
            let named = |inner: Object| {
                inner
                    .with_text("filename", &name)
                    .with("file_data", file.url())
            };
            object.with_text("type", "file").with_object("file", named)
        }),
        (_, Part::Audio(source)) => list.push(source),
        _ => list.push(part.source()),
    }
}

fn with_call(object: Object, call: &PastCall<'_>, source: Raw<'_>) -> Object {
    let (kind, key) = super::calls::member_names(call.is_freeform);
    let object = object
        .with_text("id", &call.id)
        .with_text("type", kind)
        .with_object(kind, |inner| {
            let inner = inner.with_text("name", &call.name);
            let inner = match Raw::new(&call.arguments).escaped() {
                Some(_) => inner.with(key, &call.arguments),
                None => inner.with_text(key, &call.arguments_text()),
            };
            inner.with_members(source.get(kind), &["name", key])
        });
    object
        .with_some("extra_content", call.signature.as_ref())
        .with_members(source, &["id", "type", kind, "extra_content"])
}

fn write_result(list: &mut List, part: &Kept<'_, Part<'_>>) {
    let (None, Part::Result(result)) = (part.verbatim(), &**part) else {
        return list.push(part.source());
    };
    // The result's text is most of a history, so its end is not searched for again.
    let text = result.parts.first().map_or(Raw::NULL, Kept::source);
    let members: Vec<_> = part.source().members_around([text]).collect();
    let role = members.iter().rfind(|(key, _)| key == "role");
    list.push_object(|object| {
        // A result in the API's first form of tools has the role `function`, and no id.
        let object = match role
            .and_then(|(_, role)| role.as_str())
            .filter(|role| role != "tool")
        {
            Some(role) => object.with_text("role", &role),
            None => object
                .with_text("role", "tool")
                .with_text("tool_call_id", &result.id),
        };
        let object = with_content(object, "content", result.parts.iter(), write_part);
        let unknown = members
            .iter()
            .filter(|(key, _)| !matches!(&**key, "role" | "tool_call_id" | "content"));
        unknown.fold(object, |object, (key, value)| object.with(key, value))
    });
}
