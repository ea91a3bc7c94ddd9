//! A request for an upstream of another API than the client's.
//!
//! The client's API reads the request and the upstream's API writes it. In between, these edits
//! turn what only the richer APIs can say into what Chat Completions can, or refuse the request.
//! Nothing of the user's is dropped in silence.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{DROPPED_HISTORY, DROPPED_TOOL, calls, order, tools};
use crate::basics::Api;
use crate::json::{Escaped, Quoted, Raw};
use crate::quirks::{self, Quirk, REASONING_MEMBERS};
use crate::record::{Log, Repair, Rule, Site};
use crate::turn::conversation::{
    Conversation, Foreign, Message, Parameter, Part, Parts, Role, Seal, ToolKind,
};
use crate::turn::{Request, ToolChoice, Tools};
use crate::wire::bridge::{DETAILS, REASONING_MEMBER, alias, invalid, long_id_key, uncarried};
use crate::wire::{Fault, mark, protocol};

/// Makes `conversation` one in `api`. Returns the client's request with the tools as they are now
/// declared.
pub fn translate(
    conversation: &mut Conversation<'_>,
    api: Api,
    log: &mut Log,
) -> Result<Request, Fault> {
    let asked = conversation.asked();
    if !matches!(api, Api::Chat | Api::Ollama) {
        let message = format!(
            "the upstream speaks only the {api} API, and the client speaks {}",
            asked.api()
        );
        return Err(Fault::rejection(400, "unsupported_api", message));
    }
    check_form(conversation)?;
    (protocol(asked.api()).before_bridge)(conversation)?;
    let offered = declare_functions(conversation, log)?;

    let (is_gemini, mut stowed) = (conversation.model_has(Quirk::SignsCalls), HashMap::new());
    let messages = conversation.messages();
    for message in messages.iter_mut() {
        restore_stowed(message, &mut stowed);
        message.parts = plain_parts(std::mem::take(&mut message.parts), message.role, log)?;
    }
    let is_blank = |part: &Part<'_>| part.as_text().is_some_and(Escaped::is_empty);
    messages.retain(|message| {
        !message
            .parts
            .iter()
            .all(|part| message.role.is_system() && is_blank(part))
    });
    order::system_first(messages);
    order::media_after_results(messages);
    order::join_neighbours(messages, &[Role::Assistant]);
    if is_gemini {
        calls::add_stand_in_signatures(messages);
    }
    conversation.translate(protocol(api).syntax);
    (protocol(api).after_bridge)(conversation)?;
    Ok(offered)
}

/// A lenient reading of a damaged request would lose history in silence.
fn check_form(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let asked = conversation.asked();
    let body = Raw::parse_structure(&asked.body)
        .map_err(|error| invalid(format!("the request is not JSON: {error}")))?;
    let list = asked.history.list();
    if !body.is_object() {
        return Err(invalid("the request is not a JSON object"));
    } else if !list.is_array() && (asked.api() != Api::Responses || list.escaped().is_none()) {
        return Err(invalid("the request has no list of messages"));
    }
    // An item that is no message has no role, and is rejected by its type.
    let is_item = |message: &Message<'_>| {
        matches!(
            message.parts.first().map(|part| &**part),
            Some(Part::Foreign(_))
        )
    };
    let unknown = conversation
        .messages()
        .iter()
        .find(|message| message.role == Role::Unknown && !is_item(message));
    match unknown.map(|message| message.source().get("role")) {
        Some(role) => Err(invalid(format!(
            "a message has the unknown role {}",
            Quoted(&role.text())
        ))),
        None => Ok(()),
    }
}

/// Leaves of the tools only functions, under names that Chat Completions accepts.
fn declare_functions(conversation: &mut Conversation<'_>, log: &mut Log) -> Result<Request, Fault> {
    let asked = conversation.asked();
    let parts = conversation.parts();
    let loaded = parts.filter_map(|part| {
        if let Part::LoadedTools(tools) = &**part {
            Some(tools.clone())
        } else {
            None
        }
    });
    let loaded: Vec<_> = loaded.flatten().collect();
    let count_functions = |tool: &ToolKind<'_>| {
        if let ToolKind::Namespace(members) = tool {
            members.len()
        } else {
            1
        }
    };
    let declared: usize = conversation
        .tools()
        .iter()
        .map(|tool| count_functions(&tool.kind))
        .sum();
    conversation.tools().extend(loaded);
    tools::as_functions(conversation);

    let (mut functions, mut names) = (Vec::new(), HashSet::new());
    for (position, mut tool) in std::mem::take(&mut **conversation.tools())
        .into_iter()
        .enumerate()
    {
        let is_forced = asked.choice == ToolChoice::Named(tool.name.to_string());
        match &tool.kind {
            _ if tool.name == quirks::PLACEHOLDER_TOOL => {}
            ToolKind::BuiltIn(kind) if quirks::is_run_by_client(kind) => {
                return Err(uncarried(format_args!(
                    "the built-in tool {}, which has no schema,",
                    Quoted(kind)
                )));
            }
            ToolKind::BuiltIn(kind) if is_forced => {
                return Err(uncarried(format_args!(
                    "a tool_choice of the server tool {}",
                    Quoted(kind)
                )));
            }
            ToolKind::BuiltIn(_) => note(DROPPED_TOOL, Some(&tool.name), log),
            _ if tool.name.is_empty() => return Err(invalid("a tool has no name")),
            _ if names.insert(alias(&tool.name).into_owned()) => {
                tool.name = alias(&tool.name).into_owned().into();
                functions.push(tool);
            }
            // A tool may be loaded twice. Two that are declared under one name could get each
            // other's calls.
            _ if position >= declared => {}
            _ => {
                return Err(invalid(format!(
                    "two tools collide under the name {}",
                    Quoted(&tool.name)
                )));
            }
        }
    }
    let tools = asked.tools.as_functions(|| Tools::new(&functions));
    let mut choice = asked.choice.clone();
    match &mut choice {
        ToolChoice::Named(name) => *name = alias(name).into_owned(),
        ToolChoice::Among { names, .. } => {
            names
                .iter_mut()
                .for_each(|name| *name = alias(name).into_owned());
            functions.retain(|function| names.iter().any(|name| *name == function.name));
        }
        _ => {}
    }
    // Servers refuse a choice of tools, or a word on parallel calls, where there are none.
    if functions.is_empty() && choice.requires_call() {
        return Err(uncarried("a tool_choice that no function can meet"));
    } else if functions.is_empty() {
        conversation.parameters.remove(Parameter::ParallelToolCalls);
    }
    *conversation.choice = conversation
        .choice
        .as_ref()
        .filter(|_| !functions.is_empty())
        .map(|_| choice.clone());
    **conversation.tools() = functions;
    // A provider of Chat Completions may send reasoning whatever the client asked for.
    Ok(Request {
        tools: Arc::clone(tools),
        choice,
        stored: false,
        refuses_reasoning: false,
        ..asked.clone()
    })
}

/// Gives the calls of `message` back what their provider sent with them, and the client had no
/// place for.
fn restore_stowed(message: &mut Message<'_>, known: &mut HashMap<String, String>) {
    for part in &message.parts {
        if let Part::Reasoning(reasoning) = &**part
            && let Seal::Marked(seal) = reasoning.seal
        {
            known.extend(mark::payload(seal));
        }
    }
    if known.is_empty() {
        return;
    }
    for part in &mut message.parts {
        let (id, signature) = match &mut **part {
            Part::Call(call) => (&mut call.id, Some(&mut call.signature)),
            Part::Result(result) => (&mut result.id, None),
            _ => continue,
        };
        if let Some(long) = known.get(&long_id_key(id)) {
            *id = Raw::new(long).text().into_owned().into();
        }
        if let Some(signature) = signature {
            *signature = known.remove(&**id).map(Into::into);
        }
    }
    if let Some(member) = known.remove(REASONING_MEMBER) {
        for part in &mut message.parts {
            if let Part::Reasoning(reasoning) = &mut **part {
                reasoning.member = REASONING_MEMBERS
                    .into_iter()
                    .find(|known| Raw::new(&member).text() == *known);
            }
        }
    }
    if message.has_calls()
        && let Some(json) = known.remove(DETAILS)
    {
        message.parts.push(
            Part::ReasoningDetails {
                json: json.into(),
                is_signed: true,
            }
            .into(),
        );
    }
}

/// `parts` as Chat Completions can say them in a message of this `role`.
fn plain_parts<'a>(parts: Parts<'a>, role: Role, log: &mut Log) -> Result<Parts<'a>, Fault> {
    let mut plain = Parts::with_capacity(parts.len());
    for mut part in parts {
        let is_kept = match &mut *part {
            Part::Text(_) | Part::ReasoningDetails { .. } => true,
            Part::Reasoning(reasoning) => {
                if reasoning.seal == Seal::Encrypted {
                    note(DROPPED_HISTORY, None, log);
                }
                reasoning.seal = Seal::None;
                !reasoning.text.is_empty()
            }
            Part::Call(call) => {
                call.name = alias(&call.name).into_owned().into();
                if matches!(&*call.arguments, "null" | "\"\"") {
                    call.arguments = "{}".into();
                }
                true
            }
            Part::LoadedTools(_) => false,
            Part::Foreign(Foreign::Essential { what, .. }) if role != Role::Assistant => {
                return Err(uncarried(what));
            }
            _ if role == Role::Assistant => {
                note(DROPPED_HISTORY, None, log);
                false
            }
            Part::Foreign(_) => {
                note(DROPPED_HISTORY, None, log);
                false
            }
            Part::Result(result) => {
                result.parts = plain_parts(std::mem::take(&mut result.parts), role, log)?;
                if std::mem::take(&mut result.is_error) {
                    say_error(&mut result.parts);
                }
                true
            }
            Part::Document(inner) => {
                plain.extend(plain_parts(std::mem::take(inner), role, log)?);
                false
            }
            Part::ToolReference(name) => {
                plain.push(
                    Part::text(&format!("The tool {} can be called now.", alias(name))).into(),
                );
                false
            }
            Part::Image(image) if image.label.text() == "original" => {
                image.label = Raw::new("\"high\"");
                true
            }
            Part::Image(_) | Part::File(_) | Part::Audio(_) => true,
        };
        plain.extend(is_kept.then_some(part));
    }
    Ok(plain)
}

/// Starts a result with "Error: ", since Chat Completions has no flag for a call that failed.
fn say_error(parts: &mut Parts<'_>) {
    let mut text = Escaped::new("Error: ");
    if let Some(first) = parts
        .iter()
        .position(|part| part.as_text().is_some_and(|text| !text.is_empty()))
    {
        parts
            .remove(first)
            .as_text()
            .into_iter()
            .for_each(|words| text.push(words));
    }
    parts.insert(0, Part::Text(text).into());
}

/// Notes, once, that `rule` left something out.
fn note(rule: Rule, tool: Option<&str>, log: &mut Log) {
    const MOST_NOTES: usize = 32;
    let is_noted = log
        .notes
        .iter()
        .any(|note| note.rule == rule.name && note.site.tool.as_deref() == tool);
    if !is_noted && log.notes.len() < MOST_NOTES {
        log.notes.push(Repair {
            site: Site {
                tool: tool.map(Into::into),
                ..Site::default()
            },
            ..Repair::new(rule)
        });
    }
}
