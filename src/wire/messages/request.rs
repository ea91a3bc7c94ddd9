//! Reading a Messages request, and the edits that it can need.

use bytestring::ByteString;

use crate::basics::Api;
use crate::json::{Object, Raw, array, list, splice};
use crate::turn::{Entry, History, Request, Tool, ToolChoice, Tools, Transcript, read_members};
use crate::wire::blocks::{add_result, is_mark, may_have_mark, typed};
use crate::wire::chat::read_format;

pub fn read(body: ByteString) -> Request {
    let keys = [
        "model",
        "stream",
        "system",
        "tools",
        "tool_choice",
        "max_tokens",
        "output_config",
        "output_format",
        "stop_sequences",
        "thinking",
    ];
    let ([model, stream, system, tools, choice, max_tokens, config, old_format, stop, thinking], messages) =
        read_members(&body, keys, "messages");
    Request {
        model: model.text().into_owned(),
        stream: stream.is_true(),
        tools: Tools::cached(tools, Api::Messages as u64, |tools| tools.items().filter_map(read_tool).collect()),
        choice: read_tool_choice(choice),
        format: read_format(config.get("format")).or_else(|| read_format(old_format)),
        token_limit: max_tokens.as_u64().filter(|&limit| limit > 0),
        has_stop_sequence: !stop.is_blank(),
        several_choices: false,
        logprobs: false,
        stored: false,
        refuses_reasoning: !enables_thinking(thinking),
        history: History::new(&body, std::iter::once(system).chain(messages), read_message),
        body,
    }
}

fn enables_thinking(thinking: Raw<'_>) -> bool {
    !matches!(&*thinking.get("type").text(), "" | "disabled")
}

fn read_tool(declaration: Raw<'_>) -> Option<Tool> {
    let [kind, name, schema] = declaration.fields(["type", "name", "input_schema"]);
    let name = name.as_str()?.into_owned();
    Some(if is_function(kind) { Tool::function(name, schema, declaration) } else { Tool::freeform(name, declaration) })
}

/// Whether a tool of the type `kind` is the client's own, with a schema.
pub fn is_function(kind: Raw<'_>) -> bool {
    matches!(&*kind.text(), "" | "custom" | "function")
}

pub fn read_tool_choice(choice: Raw<'_>) -> ToolChoice {
    let [kind, name] = choice.fields(["type", "name"]);
    match &*kind.text() {
        "none" => ToolChoice::None,
        "any" => ToolChoice::Required,
        "tool" => ToolChoice::Named(name.text().into_owned()),
        _ => ToolChoice::Auto,
    }
}

const BLOCK_KEYS: [&str; 6] = ["type", "text", "name", "input", "content", "signature"];

/// Reads a message, or the value of `system`.
fn read_message<'a>(message: Raw<'a>, entries: &mut Vec<Entry<'a>>) {
    let ([role, content], blocks) = if message.is_object() {
        message.fields_and_parts(["role", "content"], "content", BLOCK_KEYS, read_blocks)
    } else {
        ([Raw::NULL, message], read_blocks(&mut message.items_with_fields(BLOCK_KEYS)))
    };
    let entry = match &*role.text() {
        "user" => Entry::User,
        "assistant" => Entry::Assistant,
        _ => Entry::System,
    };
    entries.extend(content.escaped().map(|_| entry(content)));
    entries.extend(blocks.into_iter().map(|block| if let Entry::System(text) = block { entry(text) } else { block }));
}

/// Text counts as the system's, since the role may come after the blocks.
fn read_blocks<'a>(blocks: &mut dyn Iterator<Item = (Raw<'a>, [Raw<'a>; 6])>) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for (block, [kind, text, name, input, content, signature]) in blocks {
        match &*kind.text() {
            "text" => entries.push(Entry::System(text)),
            "tool_use" => entries.push(Entry::Call { name, arguments: input }),
            "tool_result" => add_result(content, &mut entries),
            "thinking" if signature.is_blank() => {}
            "thinking" | "redacted_thinking" if !is_marked(&block) => entries.push(Entry::Signed),
            _ => {}
        }
    }
    entries
}

/// Whether `block` is reasoning that corrigo made or cut.
fn is_marked(block: &Raw<'_>) -> bool {
    let [kind, signature, data] = block.fields(["type", "signature", "data"]);
    kind.text().ends_with("thinking") && (is_mark(signature) || is_mark(data))
}

pub fn follow_up(body: Raw<'_>, turn: &Transcript, results: &[String]) -> String {
    let text = |text| typed("text").with_text("text", text);
    // Only unsigned turns are followed up, and the providers of those want reasoning back if it was asked for.
    let thinks = !turn.reasoning.is_empty() && enables_thinking(body.get("thinking"));
    let thought = thinks.then(|| typed("thinking").with_text("thinking", &turn.reasoning).with_text("signature", ""));
    let calls = turn.tool_calls.iter().map(|call| {
        let head = typed("tool_use").with_text("id", &call.id).with_text("name", &call.name);
        head.with("input", Raw::parse_object(&call.arguments).map_or("{}", Raw::source))
    });
    let words = (!turn.content.trim().is_empty()).then(|| text(&turn.content));
    let said: Vec<_> = thought.into_iter().chain(words).chain(calls).collect();
    let answers = results.iter().enumerate().map(|(position, result)| match turn.tool_calls.get(position) {
        Some(call) => {
            typed("tool_result").with_text("tool_use_id", &call.id).with_text("content", result).with("is_error", true)
        }
        None => text(result),
    });
    let messages =
        [("assistant", said), ("user", answers.collect())].into_iter().filter(|(_, blocks)| !blocks.is_empty());
    let messages = messages.map(|(role, blocks)| Object::new().with_text("role", role).with("content", array(blocks)));
    crate::wire::append_items(body, "messages", messages)
}

pub fn without_marked_reasoning(body: Raw<'_>) -> Option<String> {
    let messages = may_have_mark(body).then(|| body.get("messages"))?;
    let (mut kept, mut found) = (Vec::new(), false);
    for message in messages.items() {
        let content = message.get("content");
        let (marked, others): (Vec<_>, Vec<_>) = content.items().partition(is_marked);
        found |= !marked.is_empty();
        if marked.is_empty() {
            kept.push(std::borrow::Cow::Borrowed(message.source()));
        } else if !others.is_empty() {
            // A message left with no block is rejected, so it goes too.
            kept.push(splice(message.source(), [(content.range_in(message.source()), array(others))]).into());
        }
    }
    found.then(|| splice(body.source(), [(messages.range_in(body.source()), list(&kept).to_string())]))
}
