//! Reads a Messages request.

use bytestring::ByteString;

use crate::basics::Api;
use crate::json::{Escaped, Raw};
use crate::turn::conversation::{
    Declaration, Foreign, Kept, Media, Message, Messages, Parameter, Part, Parts, PastCall, Role,
    Seal, Syntax, ToolKind, ToolResult,
};
use crate::turn::{Request, ToolChoice};
use crate::wire::chat::read_format;
use crate::wire::mark::is_mark;
use crate::wire::request::{TopLevel, read_limit, read_role};

/// A result may hold a document, which may hold blocks.
const DEEPEST_BLOCK: usize = 3;

pub static SYNTAX: Syntax = Syntax {
    api: Api::Messages,
    paths: &[
        (Parameter::Stop, "stop_sequences"),
        (Parameter::ReasoningEffort, "output_config.effort"),
    ],
    splits_turns: false,
    read_message,
    read_tool,
};

pub fn request(body: ByteString) -> Request {
    let top = TopLevel::read(&body, "messages");
    Request {
        choice: read_tool_choice(top.get("tool_choice")),
        format: [
            top.get("output_config").get("format"),
            top.get("output_format"),
        ]
        .into_iter()
        .find_map(read_format),
        token_limit: read_limit(top.get("max_tokens")),
        has_stop_sequence: !top.get("stop_sequences").is_blank(),
        refuses_reasoning: matches!(&*top.get("thinking").get("type").text(), "" | "disabled"),
        ..top.request(&SYNTAX, top.get("system"), top.get("tools"))
    }
}

fn read_tool(declaration: Raw<'_>) -> Declaration<'_> {
    let [kind, name, description, schema, strict] =
        declaration.fields(["type", "name", "description", "input_schema", "strict"]);
    let kind = match kind.text() {
        kind if matches!(&*kind, "" | "custom" | "function") => ToolKind::function(schema, strict),
        kind => ToolKind::BuiltIn(kind),
    };
    Declaration {
        name: name.text(),
        description: Escaped::or_empty(description),
        kind,
    }
}

fn read_tool_choice(choice: Raw<'_>) -> ToolChoice {
    let [kind, name] = choice.fields(["type", "name"]);
    match &*kind.text() {
        "none" => ToolChoice::None,
        "any" => ToolChoice::Required,
        "tool" => ToolChoice::Named(name.text().into_owned()),
        _ => ToolChoice::Auto,
    }
}

/// Reads a message, or the value of `system`.
fn read_message<'a>(source: Raw<'a>, messages: &mut Messages<'a>) {
    let ([role, content], mut parts): (_, Parts<'a>) =
        source.fields_and_parts(["role", "content"], "content", BLOCK_KEYS, |blocks| {
            blocks.map(|block| read_block(block, 0)).collect()
        });
    parts.extend(Part::read_string(content));
    if !source.is_object() {
        parts = read_content(source, 0);
    }

    let (role, is_result) = (read_role(role), |part: &Kept<'a, Part<'a>>| {
        matches!(**part, Part::Result(_))
    });
    match parts.iter().filter(|part| is_result(part)).count() {
        0 => messages.push(Message::read(role, parts, source)),
        results if results == parts.len() => {
            messages.push(Message::read(Role::Tool, parts, source))
        }
        // Results beside the user's words, as Claude Code sends its reminders. The writer joins
        // them again.
        _ => {
            let (results, parts) = parts.into_iter().partition(is_result);
            messages.push(Kept::changed(
                Message {
                    role: Role::Tool,
                    parts: results,
                },
                source,
            ));
            messages.push(Kept::changed(Message { role, parts }, source));
        }
    }
}

pub fn read_content(content: Raw<'_>, depth: usize) -> Parts<'_> {
    if depth > DEEPEST_BLOCK {
        return vec![
            Part::essential(format_args!(
                "blocks that are nested more than {DEEPEST_BLOCK} deep"
            ))
            .into(),
        ];
    }
    let blocks = content
        .items_with_fields(BLOCK_KEYS)
        .map(|block| read_block(block, depth));
    Part::read_string(content)
        .into_iter()
        .chain(blocks)
        .collect()
}

const BLOCK_KEYS: [&str; 11] = [
    "type",
    "text",
    "content",
    "id",
    "name",
    "input",
    "tool_use_id",
    "is_error",
    "thinking",
    "signature",
    "source",
];

fn read_block<'a>((block, fields): (Raw<'a>, [Raw<'a>; 11]), depth: usize) -> Kept<'a, Part<'a>> {
    let [
        kind,
        text,
        content,
        id,
        name,
        input,
        result_id,
        is_error,
        thinking,
        signature,
        source,
    ] = fields;
    let reasoning = |seal: Raw<'a>, providers| {
        let seal = match seal {
            _ if is_mark(seal) => Seal::Marked(seal),
            _ if seal.is_blank() => Seal::None,
            _ => providers,
        };
        Part::reasoning(Escaped::or_empty(thinking), seal)
    };
    let part = match &*kind.text() {
        "text" => Part::Text(Escaped::or_empty(text)),
        "tool_use" => Part::Call(PastCall {
            id: id.text(),
            name: name.text(),
            arguments: input.source().into(),
            ..PastCall::default()
        }),
        "tool_result" => Part::Result(ToolResult {
            id: result_id.text(),
            parts: read_content(content, depth + 1),
            is_error: is_error.is_true(),
        }),
        "thinking" => reasoning(signature, Seal::Signed),
        "redacted_thinking" => reasoning(block.get("data"), Seal::Encrypted),
        "tool_reference" => Part::ToolReference(block.get("tool_name").text()),
        "search_result" => document(
            [block.get("title"), source],
            read_content(content, depth + 1),
        ),
        "image" | "document" => read_attachment(block, kind, source, depth),
        kind if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") => {
            Part::Foreign(Foreign::ProvidersWork { is_signed: false })
        }
        _ => Part::essential(format_args!("a block of type {kind}")),
    };
    Kept::read(part, block)
}

/// Reads a block of the `kind` image or document, which has its data in `source`.
fn read_attachment<'a>(block: Raw<'a>, kind: Raw<'a>, source: Raw<'a>, depth: usize) -> Part<'a> {
    let [form, media_type, data, url, content] =
        source.fields(["type", "media_type", "data", "url", "content"]);
    let inline = |label| Media {
        media_type: Escaped::read(media_type),
        data: Escaped::or_empty(data),
        label,
    };
    let labels = || block.fields(["title", "context"]);
    match (&*kind.text(), &*form.text()) {
        ("image", "base64") => Part::Image(inline(Raw::NULL)),
        ("image", "url") => Part::Image(Media {
            media_type: None,
            data: Escaped::or_empty(url),
            label: Raw::NULL,
        }),
        ("document", "base64") => {
            let [title, context] = labels();
            document([context], vec![Part::File(inline(title)).into()])
        }
        ("document", "text") => document(labels(), read_content(data, depth + 1)),
        ("document", "content") => document(labels(), read_content(content, depth + 1)),
        _ => Part::essential(format_args!("a block of type {kind} with a {form} source")),
    }
}

fn document<'a>(labels: impl IntoIterator<Item = Raw<'a>>, content: Parts<'a>) -> Part<'a> {
    Part::Document(
        labels
            .into_iter()
            .filter_map(Part::read_string)
            .chain(content)
            .collect(),
    )
}
