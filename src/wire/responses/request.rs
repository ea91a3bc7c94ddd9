//! Reading a Responses request, and the edits that it can need.

use bytestring::ByteString;

use super::tools::{self, Declared};
use crate::basics::Api;
use crate::json::{Object, Raw, array, list, splice};
use crate::turn::{Entry, History, Request, Tool, ToolChoice, Tools, Transcript, read_members};
use crate::wire::blocks::{MARK, add_result, is_mark, may_have_mark, typed};
use crate::wire::chat::{fields_and_texts, read_format, text_parts};

pub fn read(body: ByteString) -> Request {
    let keys = [
        "model",
        "stream",
        "instructions",
        "input",
        "tools",
        "tool_choice",
        "text",
        "max_output_tokens",
        "store",
        "include",
        "top_logprobs",
        "conversation",
    ];
    let ([model, stream, instructions, input, tools, choice, text, limit, store, include, top, conversation], items) =
        read_members(&body, keys, "input");
    let with_loaded =
        tools::loaded(items.iter().copied()).map(|more| array(tools.items().chain(Raw::new(&more).items())));
    let history = match input.escaped() {
        Some(_) => History::new(&body, [Raw::new(&body)], read_bare_prompt),
        None => History::new(&body, std::iter::once(instructions).chain(items), read_item),
    };
    Request {
        model: model.text().into_owned(),
        stream: stream.is_true(),
        tools: Tools::cached(with_loaded.as_deref().map_or(tools, Raw::new), Api::Responses as u64, read_tools),
        choice: read_tool_choice(choice),
        format: read_format(text.get("format")),
        token_limit: limit.as_u64().filter(|&limit| limit > 0),
        has_stop_sequence: false,
        several_choices: false,
        logprobs: asks_for_logprobs(top, include),
        stored: store.source() != "false" || !conversation.is_blank(),
        refuses_reasoning: false,
        history,
        body,
    }
}

pub fn asks_for_logprobs(top_logprobs: Raw<'_>, include: Raw<'_>) -> bool {
    top_logprobs.as_u64().is_some_and(|count| count > 0)
        || include.items().any(|part| part.text().ends_with("logprobs"))
}

fn read_tools(tools: Raw<'_>) -> Vec<Tool> {
    let mut declared: Vec<_> = tools::declared(tools).collect();
    // A function may have the name of a built-in tool's type.
    declared.sort_by_key(Declared::is_built_in);
    let read = |tool: &Declared<'_>| match &*tool.kind {
        "function" => Tool::function(tool.full_name(), tool.source.get("parameters"), tool.source),
        _ => Tool::freeform(tool.full_name(), tool.source),
    };
    declared.iter().map(read).collect()
}

pub fn read_tool_choice(choice: Raw<'_>) -> ToolChoice {
    let [kind, name, allowed, mode] = choice.fields(["type", "name", "tools", "mode"]);
    match &*kind.text() {
        "function" | "custom" if !name.is_null() => ToolChoice::Named(tools::named_by(choice)),
        "allowed_tools" if allowed.is_array() => {
            // A built-in tool can meet the demand without any call that a client sees.
            let required = mode.text() == "required" && tools::declared(allowed).all(|tool| !tool.is_built_in());
            let name = |tool: Declared<'_>| match tool.namespace.is_null() && !tool.is_built_in() {
                true => tools::named_by(tool.source),
                false => tool.full_name(),
            };
            ToolChoice::Among { names: tools::declared(allowed).map(name).collect(), required }
        }
        "" | "function" | "custom" | "allowed_tools" => crate::wire::chat::read_tool_choice(choice),
        built_in => ToolChoice::Among { names: vec![built_in.to_owned()], required: false },
    }
}

/// Reads a whole request whose `input` is the user's text.
fn read_bare_prompt<'a>(body: Raw<'a>, entries: &mut Vec<Entry<'a>>) {
    let [instructions, input] = body.fields(["instructions", "input"]);
    entries.extend(text_parts(instructions).map(Entry::System).chain([Entry::User(input)]));
}

/// Reads an item of `input`, or the value of `instructions`.
fn read_item<'a>(item: Raw<'a>, entries: &mut Vec<Entry<'a>>) {
    let keys = ["type", "role", "content", "name", "arguments", "input", "output", "encrypted_content"];
    let ([kind, role, _, name, arguments, input, output, encrypted], texts) = fields_and_texts(item, keys);
    let texts = texts.into_iter();
    match (&*kind.text(), &*role.text()) {
        _ if !item.is_object() => entries.extend(item.escaped().map(|_| Entry::System(item))),
        ("" | "message", "user") => entries.extend(texts.map(Entry::User)),
        ("" | "message", "assistant") => entries.extend(texts.map(Entry::Assistant)),
        ("" | "message", _) => entries.extend(texts.map(Entry::System)),
        ("function_call", _) => entries.push(Entry::Call { name, arguments }),
        ("custom_tool_call", _) => entries.push(Entry::Call { name, arguments: input }),
        (kind, _) if kind.ends_with("_output") => add_result(output, entries),
        _ => entries.extend((!encrypted.is_blank() && !is_marked(item)).then_some(Entry::Signed)),
    }
}

/// Whether `item` is, or refers to, reasoning that corrigo made or cut. An id that has gone out cannot be changed,
/// and some clients send none back, so the mark is in `encrypted_content` too.
pub fn is_marked(item: Raw<'_>) -> bool {
    let [id, encrypted] = item.fields(["id", "encrypted_content"]);
    id.text().strip_prefix("rs_").is_some_and(|id| id.starts_with(MARK)) || is_mark(encrypted)
}

pub fn follow_up(body: Raw<'_>, turn: &Transcript, results: &[String]) -> String {
    let message = |role| typed("message").with_text("role", role);
    let input = body.get("input");
    let asked = input.escaped().map(|_| message("user").with("content", input));
    let said = (!turn.content.trim().is_empty()).then(|| message("assistant").with_text("content", &turn.content));
    // With an id, a provider would look for the reasoning item that went before the call.
    let calls: Vec<_> = turn.tool_calls.iter().map(|call| super::call::item(call, body.source())).collect();
    let calls: Vec<_> = calls.iter().map(|item| Object::from_members(Raw::new(item), &["id", "status"])).collect();
    let answers = results.iter().enumerate().map(|(position, result)| match turn.tool_calls.get(position) {
        Some(call) => {
            let kind = Raw::new(&call.source).get("type").as_str().unwrap_or("function_call".into());
            typed(&format!("{kind}_output")).with_text("call_id", &call.id).with_text("output", result)
        }
        None => message("user").with_text("content", result),
    });
    crate::wire::append_items(body, "input", asked.into_iter().chain(said).chain(calls).chain(answers))
}

pub fn without_marked_reasoning(body: Raw<'_>) -> Option<String> {
    let input = may_have_mark(body).then(|| body.get("input"))?;
    let (marked, kept): (Vec<_>, Vec<_>) = input.items().partition(|item| is_marked(*item));
    (!marked.is_empty()).then(|| splice(body.source(), [(input.range_in(body.source()), list(&kept).to_string())]))
}
