//! Tools for a model or a server that takes none.
//!
//! The tools are declared in the system text, past calls become the text that the model would have
//! written, and results become user text. The stage `leak` then reads the new calls out of the
//! answer. Nothing here is random or depends on a later message, so prompt caches hold.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{order, tools};
use crate::json::{Escaped, Object, Quoted, Raw};
use crate::settings::ToolFormat;
use crate::turn::ToolChoice;
use crate::turn::conversation::{
    Conversation, Kept, Message, Parameter, Part, Parts, PastCall, Role, ToolKind,
};

/// Markup that a file or a page could hold, and that the model must not take for part of the
/// conversation.
const QUOTED_MARKUP: [&str; 5] = [
    "</tool_response",
    "<tool_response",
    "<tool_call",
    "</tool_call",
    "<function=",
];

/// Told only when not to call, a small model still calls for most questions (docs/accuracy.md).
const PLAIN_ANSWERS: &str = "Examples of requests that need no tool:
User: Hi!
Assistant: Hello! How can I help?
User: Which planet is the largest?
Assistant: Jupiter is the largest planet.
User: How do I make tea?
Assistant: Steep the leaves in hot water for three minutes.";

/// Moves the tools of `conversation` into its prompt, where calls are asked for in this `format`.
pub fn declare(conversation: &mut Conversation<'_>, format: ToolFormat) {
    // A provider that stores the turn would replay it with text where the client saw a call.
    let is_stored = conversation.asked().stored && conversation.api() == conversation.asked().api();
    let has_calls = conversation
        .messages()
        .iter()
        .any(|message| message.has_calls());
    if is_stored || (conversation.tools().is_empty() && !has_calls) {
        return;
    }
    tools::as_functions(conversation);
    let prompt = system_text(conversation, format);
    conversation.tools().clear();
    conversation.parameters.remove(Parameter::ParallelToolCalls);
    let demand = match conversation.choice.take() {
        Some(ToolChoice::Named(name)) => Some(format!("Call the tool {name} now.")),
        Some(ToolChoice::None) => Some("Answer in words now, with no call.".to_owned()),
        choice => choice
            .filter(ToolChoice::requires_call)
            .map(|_| "Call one of the tools now.".to_owned()),
    };

    let messages = &mut **conversation.messages();
    let mut names = HashMap::new();
    for message in messages
        .iter_mut()
        .filter(|message| message.role == Role::Tool || message.has_calls())
    {
        let role = if message.role == Role::Tool {
            Role::User
        } else {
            message.role
        };
        let parts = std::mem::take(&mut message.parts)
            .into_iter()
            .flat_map(|part| as_text(part, format, &mut names));
        *message = Message {
            role,
            parts: parts.collect(),
        }
        .into();
    }
    order::system_first(messages);
    match (prompt, messages.first_mut()) {
        (Some(prompt), Some(system)) if system.role == Role::System => {
            system.parts.push(Part::text(&prompt).into())
        }
        (Some(prompt), _) => messages.insert(0, Message::made(Role::System, [Part::text(&prompt)])),
        (None, _) => {}
    }
    // The demand changes from turn to turn, so it goes last.
    messages.extend(demand.map(|demand| Message::made(Role::User, [Part::text(&demand)])));
    // A template with no tools often wants strict turns too, and says both in the same words.
    order::alternate(messages);
}

/// The tools and how to call them, if there are any. The example has placeholders, since a small
/// model copies values that look real.
fn system_text(conversation: &mut Conversation<'_>, format: ToolFormat) -> Option<String> {
    let mut lines = String::new();
    for tool in conversation.tools().iter() {
        if let ToolKind::Function { parameters, .. } = &tool.kind {
            let line = Object::new()
                .with_text("name", &tool.name)
                .with("description", &tool.description);
            // A client's indentation would only cost tokens.
            let parameters = parameters.as_deref().and_then(|schema| {
                let is_spaced = memchr::memchr(b'\n', schema.as_bytes()).is_some()
                    || schema.contains("\": ")
                    || schema.contains("\\u");
                let compact = || Some(schema.parse::<serde_json::Value>().ok()?.to_string().into());
                if is_spaced {
                    compact()
                } else {
                    Some(Cow::from(schema))
                }
            });
            let _ = writeln!(lines, "{}", line.with_some("parameters", parameters));
        }
    }
    let example = spelled(
        "TOOL_NAME",
        &Escaped::new(r#"{"PARAMETER": VALUE}"#),
        format,
    )
    .decode();
    (!lines.is_empty()).then(|| {
        format!(
            "You can use these tools:\n<tools>\n{lines}</tools>\n\n\
             To use a tool, reply in exactly this form, and then stop:\n{example}\n\
             Its result will come in the next message. Never write a result yourself.\n\n\
             Use a tool only when the request needs one. Answer a greeting, a question of general knowledge, or a \
             request for writing or advice in plain words, with no tool.\n\n{PLAIN_ANSWERS}"
        )
    })
}

/// A call as the model is asked to write it.
fn spelled(name: &str, arguments: &Escaped<'_>, format: ToolFormat) -> Escaped<'static> {
    let json = |opener: &str, closer: &str| {
        let start = format!(r#"{opener}{{"name": {}, "arguments": "#, Quoted(name));
        Escaped::between(&start, arguments, closer)
    };
    match format {
        ToolFormat::Hermes => json("<tool_call>\n", "}\n</tool_call>"),
        ToolFormat::Json => json("", "}"),
        ToolFormat::Xml => {
            let parameter = |(key, value): (_, Raw<'_>)| {
                format!(
                    "<parameter={key}>\n{}\n</parameter>\n",
                    value.text_or_source()
                )
            };
            let parameters: String = Raw::new(&arguments.decode())
                .members()
                .map(parameter)
                .collect();
            Escaped::new(&format!(
                "<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"
            ))
        }
    }
}

/// `part` as text, if it is a call or a result. `names` keeps the tool of each call for its result.
fn as_text<'a>(
    part: Kept<'a, Part<'a>>,
    format: ToolFormat,
    names: &mut HashMap<String, String>,
) -> Parts<'a> {
    match &*part {
        Part::Call(call @ PastCall { id, name, .. }) => {
            names.insert(id.to_string(), name.to_string());
            vec![Part::Text(spelled(name, &call.escaped_arguments(), format)).into()]
        }
        Part::Result(result) => {
            let name = names
                .get(&*result.id)
                .map_or(String::new(), |name| format!(" name={}", Quoted(name)));
            let error = if result.is_error { "Error: " } else { "" };
            let opener = format!("<tool_response{name}>\n{error}");
            let block = Part::Text(Escaped::between(
                &opener,
                &defused(part.texts()),
                "\n</tool_response>",
            ));
            let media = result
                .parts
                .iter()
                .filter(|inner| inner.texts().is_empty())
                .cloned();
            std::iter::once(block.into()).chain(media).collect()
        }
        _ => vec![part],
    }
}

/// `texts` as one, in which no [`QUOTED_MARKUP`] is left.
fn defused(mut texts: Vec<Escaped<'_>>) -> Escaped<'_> {
    // Encoders spell `<`, `/` and `=` in several ways, but never letters.
    static WORDS: LazyLock<[Finder<'_>; 3]> =
        LazyLock::new(|| ["tool_", "function=", "function\\u"].map(Finder::new));
    let is_plain = |text: &Escaped<'_>| {
        WORDS
            .iter()
            .all(|word| word.find(text.source().as_bytes()).is_none())
    };
    if texts.len() == 1 && is_plain(&texts[0]) {
        return texts.remove(0);
    }
    let texts: Vec<_> = texts.iter().map(Escaped::decode).collect();
    // A visible backslash, since models copy an invisible character into their later calls.
    let defuse = |text: String, tag: &&str| text.replace(tag, &format!("<\\{}", &tag[1..]));
    Escaped::new(&QUOTED_MARKUP.iter().fold(texts.join("\n"), defuse))
}
