//! A Responses request as a Chat Completions request.

use std::borrow::Cow;

use super::request::{asks_for_logprobs, is_marked, read_tool_choice};
use super::tools::{self, Declared};
use crate::json::{Object, Quoted, Raw, quote};
use crate::record::Log;
use crate::turn::ToolChoice;
use crate::wire::bridge::{self, Conversation, Fields, Functions, Part, ToolCall, inside, invalid, note, uncarried};
use crate::wire::chat::text_parts;
use crate::wire::{DROPPED_HISTORY, DROPPED_TOOL, Fault};

/// The parameters of the function that stands in for a custom tool.
const ONE_STRING: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as raw text."}},"required":["input"],"additionalProperties":false}"#;

pub fn translate(body: Raw<'_>, log: &mut Log) -> Result<String, Fault> {
    let fields = Fields::of(body, "input")?;
    check_stateless(&fields)?;
    let input = fields.get("input");
    if !input.is_array() && input.escaped().is_none() {
        return Err(invalid("the request has no input"));
    }
    let items = fields.history.iter().copied();
    let mut conversation = Conversation::default();
    conversation.system(parts(fields.get("instructions"))?);
    conversation.user(Vec::from_iter(input.escaped().map(Part::Text)));
    items.clone().try_for_each(|item| add_item(item, &mut conversation, log))?;

    let chat = fields
        .start_chat()
        .with_given("max_tokens", fields.get("max_output_tokens"))
        .with_some("response_format", bridge::response_format(fields.get("text").get("format")))
        .with_given("reasoning_effort", fields.get("reasoning").get("effort"))
        .with("messages", conversation.finish(fields.get("model")));

    let (choice, loaded) = (read_tool_choice(fields.get("tool_choice")), tools::loaded(items).unwrap_or_default());
    let is_offered =
        |tool: &Declared<'_>| !matches!(choice, ToolChoice::Among { .. }) || choice.allows(&tool.full_name());
    let mut functions = Functions::default();
    for tool in tools::declared(fields.get("tools")).filter(is_offered) {
        declare(&tool, &mut functions, log)?;
    }
    for tool in tools::declared(Raw::new(&loaded)).filter(is_offered) {
        if !functions.has(&tool.full_name()) {
            declare(&tool, &mut functions, log)?;
        }
    }
    let [kind, mode] = fields.get("tool_choice").fields(["type", "mode"]);
    let choice = match &choice {
        ToolChoice::Auto => (!fields.get("tool_choice").is_null()).then(|| quote("auto")),
        ToolChoice::None => Some(quote("none")),
        ToolChoice::Required => Some(quote("required")),
        ToolChoice::Named(name) => Some(bridge::named_choice(name)),
        ToolChoice::Among { .. } if kind.text() == "allowed_tools" => mode.as_str().map(|mode| quote(&mode)),
        ToolChoice::Among { .. } => return Err(uncarried(format_args!("a tool_choice of the built-in tool {kind}"))),
    };
    Ok(functions.write(choice, fields.get("parallel_tool_calls"), chat)?.finish())
}

/// Ignoring a reference to what a provider stores would lose the history in silence.
fn check_stateless(fields: &Fields<'_>) -> Result<(), Fault> {
    let needs_store = |key: &str| uncarried(format_args!("{key}, which needs a store of responses,"));
    if !fields.get("previous_response_id").is_blank() {
        return Err(Fault { code: Some("previous_response_not_found".into()), ..needs_store("previous_response_id") });
    }
    let is_set = |key: &&str| !fields.get(key).is_blank() && fields.get(key).source() != "false";
    if let Some(key) = ["conversation", "background", "prompt"].into_iter().find(is_set) {
        return Err(needs_store(key));
    }
    if asks_for_logprobs(fields.get("top_logprobs"), fields.get("include")) {
        return Err(uncarried("a request for log probabilities"));
    }
    Ok(())
}

fn declare<'a>(tool: &Declared<'a>, functions: &mut Functions<'a>, log: &mut Log) -> Result<(), Fault> {
    if tool.is_built_in() {
        note(DROPPED_TOOL, Some(&tool.kind), log);
        return Ok(());
    }
    let [description, parameters, strict, format] =
        tool.source.fields(["description", "parameters", "strict", "format"]);
    let mut description = Cow::Borrowed(inside(description));
    if tool.kind == "function" {
        return functions.add(&tool.full_name(), description, parameters, strict);
    }
    let [syntax, grammar] = format.fields(["syntax", "definition"]).map(inside);
    if !grammar.is_empty() {
        description =
            format!(r"{description}\n\nThe string `input` must follow this {syntax} grammar:\n{grammar}").into();
    }
    functions.add(&tool.full_name(), description, Raw::new(ONE_STRING), Raw::NULL)
}

fn add_item<'a>(item: Raw<'a>, conversation: &mut Conversation<'a>, log: &mut Log) -> Result<(), Fault> {
    let keys = ["type", "role", "content", "summary", "encrypted_content", "call_id", "arguments", "input", "output"];
    let [kind, role, content, summary, encrypted, id, arguments, input, output] = item.fields(keys);
    match (&*kind.text(), &*role.text()) {
        ("" | "message", "system" | "developer") => conversation.system(parts(content)?),
        ("" | "message", "user") => conversation.user(parts(content)?),
        ("" | "message", "assistant") => {
            let refusals = content.items().map(|part| part.get("refusal"));
            text_parts(content).chain(refusals).filter_map(Raw::escaped).for_each(|text| conversation.said(text));
        }
        ("reasoning", _) => {
            let thoughts = if text_parts(content).any(|text| !text.is_blank()) { content } else { summary };
            text_parts(thoughts).for_each(|text| conversation.thought(inside(text)));
            if is_marked(item) {
                conversation.unstow(encrypted);
            } else if !encrypted.is_blank() {
                note(DROPPED_HISTORY, None, log);
            }
        }
        (kind @ ("function_call" | "custom_tool_call"), _) => {
            let arguments = match arguments.escaped() {
                _ if kind == "custom_tool_call" => quote(&Object::new().with("input", input).finish()).into(),
                Some(text) if !text.is_empty() => arguments.source().into(),
                None if arguments.is_object() => quote(arguments.source()).into(),
                _ => Cow::Borrowed("\"{}\""),
            };
            let (id, name) = (id.text(), tools::named_by(item).into());
            conversation.called(ToolCall { extra_content: None, id, name, arguments });
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            conversation.result(id.text(), parts(output)?, false)
        }
        ("item_reference" | "", "") if is_marked(item) => {}
        ("item_reference" | "", "") => return Err(uncarried("a reference to a stored item (set store to false)")),
        ("" | "message", role) => return Err(invalid(format!("a message has the unknown role {}", Quoted(role)))),
        ("additional_tools", _) => {}
        (kind, _) if kind.ends_with("_call") || kind.ends_with("_output") || kind.starts_with("mcp_") => {
            note(DROPPED_HISTORY, None, log);
        }
        _ => return Err(uncarried(format_args!("an item of type {kind}"))),
    }
    Ok(())
}

fn parts(content: Raw<'_>) -> Result<Vec<Part<'_>>, Fault> {
    let own = content.escaped().map(|text| Ok(Part::Text(text)));
    if content.is_object() {
        return Err(invalid("content must be a string or a list of parts"));
    }
    own.into_iter().chain(content.items().map(part)).collect()
}

fn part(part: Raw<'_>) -> Result<Part<'_>, Fault> {
    let [kind, text, url, detail, data, name] =
        part.fields(["type", "text", "image_url", "detail", "file_data", "filename"]);
    Ok(match (&*kind.text(), url.escaped(), data.escaped()) {
        ("input_text" | "output_text" | "text", ..) => Part::Text(inside(text)),
        ("input_image", Some(url), _) => {
            Part::Image([url, "", "", ""], if detail.text() == "original" { Raw::new("\"high\"") } else { detail })
        }
        ("input_file", _, Some(data)) => Part::File([data, "", "", ""], name.escaped().unwrap_or("document.pdf")),
        ("input_audio", ..) => Part::Same(part),
        ("input_image" | "input_file", ..) => {
            return Err(uncarried(format_args!("a part of type {kind} with no data")));
        }
        _ => return Err(uncarried(format_args!("a part of type {kind}"))),
    })
}
