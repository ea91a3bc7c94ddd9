//! Reads a Responses request.

use bytestring::ByteString;

use crate::basics::Api;
use crate::json::{Escaped, Raw, array};
use crate::turn::conversation::{
    Declaration, Foreign, Kept, Media, Message, Messages, Parameter, Part, Parts, PastCall, Role,
    Seal, Syntax, ToolKind, full_name,
};
use crate::turn::{Request, ToolChoice};
use crate::wire::chat;
use crate::wire::mark::{MARK, is_mark};
use crate::wire::request::{TopLevel, read_limit, read_role};

/// The items that load more tools in the course of a conversation.
const LOADING_ITEMS: [&str; 2] = ["tool_search_output", "additional_tools"];

pub static SYNTAX: Syntax = Syntax {
    api: Api::Responses,
    paths: &[
        (Parameter::MaxTokens, "max_output_tokens"),
        (Parameter::ReasoningEffort, "reasoning.effort"),
    ],
    splits_turns: true,
    read_message: read_item,
    read_tool,
};

pub fn request(body: ByteString) -> Request {
    let top = TopLevel::read(&body, "input");
    let tools = top.get("tools");
    // The search for the key is quicker than a pass over the members of every item.
    let key = memchr::memmem::Finder::new("\"tools\"");
    let loading = top.items.iter().filter(|item| {
        key.find(item.source().as_bytes()).is_some()
            && LOADING_ITEMS.contains(&&*item.get("type").text())
    });
    let loaded: Vec<_> = loading.flat_map(|item| item.get("tools").items()).collect();
    let all_tools = (!loaded.is_empty()).then(|| array(tools.items().chain(loaded)));
    Request {
        choice: read_tool_choice(top.get("tool_choice")),
        format: chat::read_format(top.get("text").get("format")),
        token_limit: read_limit(top.get("max_output_tokens")),
        logprobs: read_limit(top.get("top_logprobs")).is_some()
            || top
                .get("include")
                .items()
                .any(|part| part.text().ends_with("logprobs")),
        stored: top.get("store").source() != "false" || !top.get("conversation").is_blank(),
        ..top.request(
            &SYNTAX,
            top.get("instructions"),
            all_tools.as_deref().map_or(tools, Raw::new),
        )
    }
}

fn read_tool(source: Raw<'_>) -> Declaration<'_> {
    match source.fields(["type", "name", "description", "tools"]) {
        // A namespace holds no other, so the depth of this reading is bounded.
        [kind, name, description, tools] if kind.text() == "namespace" => Declaration {
            name: name.text(),
            description: Escaped::or_empty(description),
            kind: ToolKind::Namespace(
                tools
                    .items()
                    .map(|tool| Kept::read(read_single_tool(tool), tool))
                    .collect(),
            ),
        },
        _ => read_single_tool(source),
    }
}

fn read_single_tool(source: Raw<'_>) -> Declaration<'_> {
    let [kind, name, description, parameters, strict, format] = source.fields([
        "type",
        "name",
        "description",
        "parameters",
        "strict",
        "format",
    ]);
    let [syntax, grammar] = format
        .fields(["syntax", "definition"])
        .map(Escaped::or_empty);
    Declaration {
        name: name.as_str().unwrap_or_else(|| kind.text()),
        description: Escaped::or_empty(description),
        kind: match &*kind.text() {
            "function" => ToolKind::function(parameters, strict),
            "custom" => ToolKind::Custom { syntax, grammar },
            _ => ToolKind::BuiltIn(kind.text()),
        },
    }
}

/// The full name of the tool that a call or a `tool_choice` names.
pub fn named_by(value: Raw<'_>) -> String {
    let [namespace, name] = value.fields(["namespace", "name"]);
    full_name(&namespace.text(), &name.text())
}

fn read_tool_choice(choice: Raw<'_>) -> ToolChoice {
    let [kind, name, allowed, mode] = choice.fields(["type", "name", "tools", "mode"]);
    match &*kind.text() {
        "function" | "custom" if !name.is_null() => ToolChoice::Named(named_by(choice)),
        "allowed_tools" if allowed.is_array() => {
            let (mut names, mut required) = (Vec::new(), mode.text() == "required");
            for tool in SYNTAX.read_tools(allowed) {
                match &tool.kind {
                    ToolKind::Namespace(members) => {
                        names.extend(
                            members
                                .iter()
                                .map(|member| full_name(&tool.name, &member.name)),
                        );
                    }
                    // A built-in tool can meet the demand without any call that a client sees.
                    ToolKind::BuiltIn(_) => {
                        names.push(tool.name.to_string());
                        required = false;
                    }
                    _ => names.push(named_by(tool.source())),
                }
            }
            ToolChoice::Among { names, required }
        }
        "" | "function" | "custom" | "allowed_tools" => chat::read_tool_choice(choice),
        built_in => ToolChoice::Among {
            names: vec![built_in.to_owned()],
            required: false,
        },
    }
}

/// Whether `item` is, or refers to, reasoning that corrigo made or cut. An id that has gone out
/// cannot be changed, and some clients send none back, so the mark is in `encrypted_content` too.
pub fn is_marked(item: Raw<'_>) -> bool {
    let [id, encrypted] = item.fields(["id", "encrypted_content"]);
    id.text()
        .strip_prefix("rs_")
        .is_some_and(|id| id.starts_with(MARK))
        || is_mark(encrypted)
}

/// Reads an item of `input`, or the value of `instructions`, or an `input` that is a bare string.
/// In the model's turn and in results, each item is one part.
fn read_item<'a>(item: Raw<'a>, messages: &mut Messages<'a>) {
    if !item.is_object() {
        return messages.push(Message::read(Role::User, read_content(item), item));
    }
    let keys = [
        "type",
        "role",
        "content",
        "call_id",
        "name",
        "namespace",
        "arguments",
        "input",
        "output",
        "encrypted_content",
    ];
    let (fields, mut parts): (_, Parts<'a>) =
        item.fields_and_parts(keys, "content", PART_KEYS, |parts| {
            parts.map(read_part).collect()
        });
    let [
        kind,
        role,
        content,
        id,
        name,
        namespace,
        arguments,
        input,
        output,
        encrypted,
    ] = fields;
    parts.extend(read_bare_content(content));
    let call = |arguments: Raw<'a>, is_freeform| {
        Part::Call(PastCall {
            id: id.text(),
            namespace: namespace.text(),
            name: name.text(),
            arguments: arguments.source().into(),
            is_freeform,
            signature: None,
        })
    };
    let is_signed = !encrypted.is_blank();
    let (role, part) = match (&*kind.text(), &*role.text()) {
        ("" | "message", "assistant") => (Role::Assistant, Part::Text(joined(&parts))),
        ("" | "item_reference" | "reasoning", "")
            if super::reference::read(item, item.get("id"), messages) =>
        {
            return;
        }
        ("" | "item_reference", "") if !is_marked(item) => (
            Role::User,
            Part::essential("a reference to a stored item (set store to false)"),
        ),
        ("" | "item_reference", "") | ("reasoning", _) => {
            let text = Some(joined(&parts)).filter(|text| !text.is_empty());
            let seal = match is_signed {
                _ if is_marked(item) => Seal::Marked(encrypted),
                true => Seal::Encrypted,
                false => Seal::None,
            };
            let text = text.unwrap_or_else(|| joined(&read_content(item.get("summary"))));
            (Role::Assistant, Part::reasoning(text, seal))
        }
        ("" | "message", _) => {
            return messages.push(Message::read(read_role(role), parts, item));
        }
        ("function_call", _) => (Role::Assistant, call(arguments, false)),
        ("custom_tool_call", _) => (Role::Assistant, call(input, true)),
        ("function_call_output" | "custom_tool_call_output", _) => {
            (Role::Tool, Part::result(id.text(), read_content(output)))
        }
        (kind, _) if LOADING_ITEMS.contains(&kind) => (
            Role::Tool,
            Part::LoadedTools(SYNTAX.read_tools(item.get("tools"))),
        ),
        (kind, _) if kind.ends_with("_output") => (
            Role::Tool,
            Part::Foreign(Foreign::ProvidersWork { is_signed }),
        ),
        (kind, _) if kind.ends_with("_call") || kind.starts_with("mcp_") => (
            Role::Assistant,
            Part::Foreign(Foreign::ProvidersWork { is_signed }),
        ),
        _ => (
            Role::Unknown,
            Part::Foreign(Foreign::Essential {
                what: format!("an item of type {kind}"),
                is_signed,
            }),
        ),
    };
    messages.push(Message::read(role, vec![Kept::read(part, item)], item));
}

/// The texts of `parts`, with a blank line between them.
fn joined<'a>(parts: &Parts<'a>) -> Escaped<'a> {
    let texts = parts
        .iter()
        .filter_map(|part| part.as_text())
        .filter(|text| !text.is_empty())
        .cloned();
    let join = |mut all: Escaped<'a>, next| {
        all.push(&Escaped::new("\n\n"));
        all.push(&next);
        all
    };
    texts.reduce(join).unwrap_or_default()
}

fn read_content(content: Raw<'_>) -> Parts<'_> {
    read_bare_content(content)
        .into_iter()
        .chain(content.items_with_fields(PART_KEYS).map(read_part))
        .collect()
}

/// Reads a `content` that is no list.
fn read_bare_content(content: Raw<'_>) -> Option<Kept<'_, Part<'_>>> {
    let object = || {
        content
            .is_object()
            .then(|| Kept::read(Part::essential("content that is an object"), content))
    };
    Part::read_string(content).or_else(object)
}

const PART_KEYS: [&str; 7] = [
    "type",
    "text",
    "refusal",
    "image_url",
    "detail",
    "file_data",
    "filename",
];

fn read_part<'a>((source, fields): (Raw<'a>, [Raw<'a>; 7])) -> Kept<'a, Part<'a>> {
    let [kind, text, refusal, url, detail, data, name] = fields;
    let part = match (
        &*kind.text(),
        Escaped::read(text).or(Escaped::read(refusal)),
    ) {
        (_, Some(text)) => Part::Text(text),
        ("input_audio", None) => Part::Audio(source),
        ("input_image" | "input_file", None) => match (Escaped::read(url), Escaped::read(data)) {
            (Some(data), _) => Part::Image(Media {
                media_type: None,
                data,
                label: detail,
            }),
            (_, Some(data)) => Part::File(Media {
                media_type: None,
                data,
                label: name,
            }),
            _ => Part::essential(format_args!("a part of type {kind} with no data")),
        },
        _ => Part::essential(format_args!("a part of type {kind}")),
    };
    Kept::read(part, source)
}
