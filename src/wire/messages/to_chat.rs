//! A Messages request as a Chat Completions request.

use super::id;
use super::request::{is_function, read_tool_choice};
use crate::json::{Quoted, Raw, quote};
use crate::record::Log;
use crate::turn::ToolChoice;
use crate::wire::blocks::is_mark;
use crate::wire::bridge::{self, Conversation, Fields, Functions, Part, ToolCall, inside, invalid, note, uncarried};
use crate::wire::{DROPPED_HISTORY, DROPPED_TOOL, Fault};

/// Claude Code opens `system` with this line. It can change between requests, which would defeat prefix caches.
const BILLING_LINE: &str = "x-anthropic-billing-header:";
/// Claude Code declares this tool only to switch on deferred loading.
const PLACEHOLDER: &str = "DeferredToolPlaceholder";
/// The built-in tools that a client runs itself. An agent that is built on one can do nothing without it.
const CLIENT_TOOLS: [&str; 4] = ["bash_", "text_editor_", "computer_", "memory_"];
/// A result may hold a document, which may hold blocks.
const DEEPEST_BLOCK: usize = 3;

pub fn translate(body: Raw<'_>, log: &mut Log) -> Result<String, Fault> {
    let fields = Fields::of(body, "messages")?;
    if let Some(key) = ["mcp_servers", "container"].into_iter().find(|key| !fields.get(key).is_blank()) {
        return Err(uncarried(key));
    } else if !fields.get("messages").is_array() {
        return Err(invalid("the request has no list of messages"));
    }
    let mut conversation = Conversation::default();
    conversation.system(parts(fields.get("system"))?.into_iter().map(without_billing_line).collect());
    for message in &fields.history {
        let [role, content] = message.fields(["role", "content"]);
        match &*role.text() {
            "user" => add_user(content, &mut conversation)?,
            "assistant" => add_assistant(content, &mut conversation, log),
            "system" => conversation.system(parts(content)?),
            other => return Err(invalid(format!("a message has the unknown role {}", Quoted(other)))),
        }
    }

    let [format, effort] = fields.get("output_config").fields(["format", "effort"]);
    let stop = fields.get("stop_sequences");
    let chat = fields
        .start_chat()
        .with_given("max_tokens", fields.get("max_tokens"))
        .with_some("stop", (!stop.is_blank()).then_some(stop))
        .with_some(
            "response_format",
            [format, fields.get("output_format")].into_iter().find_map(bridge::response_format),
        )
        // Few servers know a level above this one.
        .with_given("reasoning_effort", if effort.text() == "max" { Raw::new("\"high\"") } else { effort })
        .with("messages", conversation.finish(fields.get("model")));

    let choice = fields.get("tool_choice");
    let is_serial = choice.get("disable_parallel_tool_use").is_true();
    let asked = read_tool_choice(choice);
    let functions = functions(fields.get("tools"), &asked, log)?;
    let choice = match asked {
        ToolChoice::None => Some(quote("none")),
        ToolChoice::Required => Some(quote("required")),
        ToolChoice::Named(name) => Some(bridge::named_choice(&name)),
        _ => choice.is_object().then(|| quote("auto")),
    };
    let parallel = if is_serial { Raw::new("false") } else { Raw::NULL };
    Ok(functions.write(choice, parallel, chat)?.finish())
}

fn functions<'a>(tools: Raw<'a>, choice: &ToolChoice, log: &mut Log) -> Result<Functions<'a>, Fault> {
    let mut functions = Functions::default();
    let keys = ["type", "name", "description", "input_schema", "strict"];
    for (_, [kind, name, description, schema, strict]) in tools.items_with_fields(keys) {
        match &*name.text() {
            PLACEHOLDER => {}
            name if is_function(kind) => functions.add(name, inside(description).into(), schema, strict)?,
            _ if CLIENT_TOOLS.iter().any(|stem| kind.text().starts_with(stem)) => {
                return Err(uncarried(format_args!("the built-in tool {kind}, which has no schema,")));
            }
            name if choice == &ToolChoice::Named(name.to_owned()) => {
                return Err(uncarried(format_args!("a tool_choice of the server tool {kind}")));
            }
            name => note(DROPPED_TOOL, Some(name), log),
        }
    }
    Ok(functions)
}

fn add_user<'a>(content: Raw<'a>, conversation: &mut Conversation<'a>) -> Result<(), Fault> {
    let mut own = Vec::from_iter(content.escaped().map(Part::Text));
    for (block, [kind, call, result, is_error]) in
        content.items_with_fields(["type", "tool_use_id", "content", "is_error"])
    {
        if kind.text() == "tool_result" {
            conversation.result(id::decode(call), parts(result)?, is_error.is_true());
        } else {
            add_block(block, 0, &mut own)?;
        }
    }
    if !own.is_empty() {
        conversation.user(own);
    }
    Ok(())
}

fn add_assistant<'a>(content: Raw<'a>, conversation: &mut Conversation<'a>, log: &mut Log) {
    if let Some(text) = content.escaped() {
        conversation.said(text);
    }
    let blocks: Vec<_> =
        content.items_with_fields(["type", "text", "thinking", "id", "name", "input", "data"]).collect();
    // What was stowed for the calls may stand after them.
    blocks.iter().for_each(|(_, [.., data])| conversation.unstow(*data));
    for (_, [kind, text, thinking, call, name, input, data]) in blocks {
        match &*kind.text() {
            "text" => conversation.said(inside(text)),
            "thinking" => conversation.thought(inside(thinking)),
            "tool_use" => {
                let arguments = quote(if input.is_null() { "{}" } else { input.source() }).into();
                conversation.called(ToolCall {
                    id: id::decode(call),
                    name: name.text(),
                    arguments,
                    extra_content: None,
                });
            }
            _ if is_mark(data) => {}
            _ => note(DROPPED_HISTORY, None, log),
        }
    }
}

fn parts(content: Raw<'_>) -> Result<Vec<Part<'_>>, Fault> {
    let mut parts = Vec::new();
    add_content(content, 0, &mut parts).map(|()| parts)
}

fn add_content<'a>(content: Raw<'a>, depth: usize, parts: &mut Vec<Part<'a>>) -> Result<(), Fault> {
    if depth > DEEPEST_BLOCK {
        return Err(invalid(format!("blocks are nested more than {DEEPEST_BLOCK} deep")));
    }
    parts.extend(content.escaped().map(Part::Text));
    content.items().try_for_each(|block| add_block(block, depth, parts))
}

fn add_block<'a>(block: Raw<'a>, depth: usize, parts: &mut Vec<Part<'a>>) -> Result<(), Fault> {
    let [kind, text, source, title, context, content, tool] =
        block.fields(["type", "text", "source", "title", "context", "content", "tool_name"]);
    let [form, media_type, data, url, nested] = source.fields(["type", "media_type", "data", "url", "content"]);
    let data_url = ["data:", inside(media_type), ";base64,", inside(data)];
    let labels = |labels: [Raw<'a>; 2]| labels.into_iter().filter_map(Raw::escaped).map(Part::Text);
    match (&*kind.text(), &*form.text()) {
        ("text", _) => parts.push(Part::Text(inside(text))),
        ("tool_reference", _) => parts.push(Part::Loaded(tool)),
        ("image", "base64") => parts.push(Part::Image(data_url, Raw::NULL)),
        ("image", "url") => parts.push(Part::Image([inside(url), "", "", ""], Raw::NULL)),
        ("document", "base64") => {
            parts.extend(context.escaped().map(Part::Text));
            parts.push(Part::File(data_url, title.escaped().unwrap_or("document.pdf")));
        }
        ("document", "text" | "content") => {
            parts.extend(labels([title, context]));
            add_content(if nested.is_null() { data } else { nested }, depth + 1, parts)?;
        }
        ("search_result", _) => {
            parts.extend(labels([title, source]));
            add_content(content, depth + 1, parts)?;
        }
        ("image" | "document", _) => {
            return Err(uncarried(format_args!("a block of type {kind} with a {form} source")));
        }
        _ => return Err(uncarried(format_args!("a block of type {kind}"))),
    }
    Ok(())
}

fn without_billing_line(part: Part<'_>) -> Part<'_> {
    match part {
        Part::Text(text) if text.starts_with(BILLING_LINE) => {
            Part::Text(text.split_once(r"\n").map_or("", |(_, rest)| rest))
        }
        other => other,
    }
}
