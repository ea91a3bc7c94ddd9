//! Reading a Chat Completions request, and extending it for a re-ask.

use bytestring::ByteString;

use super::encode::call_object;
use crate::basics::Api;
use crate::json::{Object, Quoted, Raw, array};
use crate::turn::{Entry, Format, History, Request, Tool, ToolChoice, Tools, Transcript, read_members};

pub fn read(body: ByteString) -> Request {
    let keys = [
        "model",
        "stream",
        "tools",
        "tool_choice",
        "response_format",
        "max_tokens",
        "max_completion_tokens",
        "n",
        "logprobs",
        "stop",
    ];
    let ([model, stream, tools, choice, format, max_tokens, max_completion_tokens, choices, logprobs, stop], messages) =
        read_members(&body, keys, "messages");
    Request {
        model: model.text().into_owned(),
        stream: stream.is_true(),
        tools: Tools::cached(tools, Api::Chat as u64, |tools| tools.items().filter_map(read_tool).collect()),
        choice: read_tool_choice(choice),
        format: read_format(format),
        token_limit: [max_tokens, max_completion_tokens].into_iter().filter_map(Raw::as_u64).filter(|&n| n > 0).min(),
        has_stop_sequence: !stop.is_blank(),
        several_choices: choices.as_u64().is_some_and(|count| count > 1),
        logprobs: logprobs.is_true(),
        stored: false,
        refuses_reasoning: false,
        history: History::new(&body, messages, read_message),
        body,
    }
}

fn read_tool(declaration: Raw<'_>) -> Option<Tool> {
    let [function, custom] = declaration.fields(["function", "custom"]);
    let [name, parameters] = function.fields(["name", "parameters"]);
    match name.as_str() {
        Some(name) => Some(Tool::function(name.into_owned(), parameters, declaration)),
        None => Some(Tool::freeform(custom.get("name").as_str()?.into_owned(), declaration)),
    }
}

/// Reads `tool_choice`, nested as here or flat as in Responses.
pub fn read_tool_choice(choice: Raw<'_>) -> ToolChoice {
    if choice.is_null() {
        return ToolChoice::Auto;
    }
    let name_of = |tool: Raw<'_>| {
        let [function, custom] = tool.fields(["function", "custom"]);
        [function, custom, tool].into_iter().find_map(|named| named.get("name").as_str()).map(String::from)
    };
    if choice.get("type").text() == "allowed_tools" {
        let allowed = Some(choice.get("allowed_tools")).filter(|nested| nested.is_object()).unwrap_or(choice);
        let names = allowed.get("tools").items().filter_map(name_of).collect();
        return ToolChoice::Among { names, required: allowed.get("mode").text() == "required" };
    }
    match &*choice.text() {
        "none" => ToolChoice::None,
        "required" | "any" => ToolChoice::Required,
        _ => name_of(choice).map_or(ToolChoice::Auto, ToolChoice::Named),
    }
}

/// Reads `response_format`, nested as here or flat as in the other APIs.
pub fn read_format(format: Raw<'_>) -> Option<Format> {
    let [kind, nested] = format.fields(["type", "json_schema"]);
    let [schema, strict] = if nested.is_object() { nested } else { format }.fields(["schema", "strict"]);
    matches!(&*kind.text(), "json_object" | "json_schema")
        .then(|| Format { schema: (!schema.is_null()).then(|| schema.source().to_owned()), strict: strict.is_true() })
}

/// The strings of a `content` that is a string, or a list of parts of which some have a `text`.
pub fn text_parts(content: Raw<'_>) -> impl Iterator<Item = Raw<'_>> {
    std::iter::once(content).chain(content.items_with_fields(["text"]).map(|(_, [text])| text)).filter(is_string)
}

/// The members `keys` of a message, and the [`text_parts`] of the one that is `content`. It passes over an image once.
pub fn fields_and_texts<'a, const N: usize>(message: Raw<'a>, keys: [&str; N]) -> ([Raw<'a>; N], Vec<Raw<'a>>) {
    let (fields, mut texts): (_, Vec<_>) = message
        .fields_and_parts(keys, "content", ["text"], |parts| parts.map(|(_, [text])| text).filter(is_string).collect());
    texts.extend(
        keys.into_iter().zip(fields).find(|(key, _)| *key == "content").map(|(_, text)| text).filter(is_string),
    );
    (fields, texts)
}

fn is_string(value: &Raw<'_>) -> bool {
    value.escaped().is_some()
}

fn read_message<'a>(message: Raw<'a>, entries: &mut Vec<Entry<'a>>) {
    let ([role, _, calls, details], texts) =
        fields_and_texts(message, ["role", "content", "tool_calls", "reasoning_details"]);
    let entry = match &*role.text() {
        "system" | "developer" => Entry::System,
        "assistant" => Entry::Assistant,
        "tool" | "function" => Entry::Result,
        _ => Entry::User,
    };
    if super::details::are_signed(details) {
        entries.push(Entry::Signed);
    }
    entries.extend(texts.into_iter().map(entry));
    for call in calls.items() {
        let [function, extra] = call.fields(["function", "extra_content"]);
        let [name, arguments] = function.fields(["name", "arguments"]);
        entries.extend((!extra.is_blank()).then_some(Entry::Signed));
        entries.push(Entry::Call { name, arguments });
    }
}

pub fn follow_up(body: Raw<'_>, turn: &Transcript, results: &[String]) -> String {
    let calls = &turn.tool_calls;
    let said = Object::new()
        .with_text("role", "assistant")
        .with_text("content", &turn.content)
        .with_some("reasoning_content", (!turn.reasoning.is_empty()).then_some(Quoted(&turn.reasoning)))
        .with_some("tool_calls", (!calls.is_empty()).then(|| array(calls.iter().map(|call| call_object(call, None)))));
    let answers = results.iter().enumerate().map(|(position, result)| match calls.get(position) {
        Some(call) => {
            Object::new().with_text("role", "tool").with_text("tool_call_id", &call.id).with_text("content", result)
        }
        None => Object::new().with_text("role", "user").with_text("content", result),
    });
    // The request no longer ends in a prefill, and vLLM would continue the tool's result instead.
    let body = Object::from_members(body, &["continue_final_message", "add_generation_prompt"]).finish();
    crate::wire::append_items(Raw::new(&body), "messages", std::iter::once(said).chain(answers))
}
