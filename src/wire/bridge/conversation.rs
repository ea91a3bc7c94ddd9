//! The `messages` of a Chat Completions request. They borrow from the client's body, and are copied once, when written.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use super::{DETAILS, long_id_key, stowed};
use crate::json::{Quoted, Raw, list, quote};
use crate::wire::chat::{UNSIGNED_FOR_GEMINI, is_gemini};

/// A piece of a message. Every string is the inside of a JSON string, with its escapes.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Text(&'a str),
    /// The news that the deferred tool of this name can be called now.
    Loaded(Raw<'a>),
    /// Its URL in pieces, and its `detail` or `null`.
    Image([&'a str; 4], Raw<'a>),
    /// Its `data:` URL in pieces, and its name.
    File([&'a str; 4], &'a str),
    /// A part that is the same in Chat Completions.
    Same(Raw<'a>),
}

/// An earlier call.
#[derive(Debug)]
pub struct ToolCall<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// A JSON string.
    pub arguments: Cow<'a, str>,
    /// Gemini's signature, as JSON.
    pub extra_content: Option<String>,
}

#[derive(Debug, Default)]
struct Message<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
    reasoning: Vec<Part<'a>>,
    calls: Vec<ToolCall<'a>>,
    /// OpenRouter's signed reasoning, as JSON.
    details: Option<String>,
    /// The call that it answers, and whether that failed.
    answers: Option<(Cow<'a, str>, bool)>,
}

/// Arranges a history as chat templates want it: one system message, first, and results right after their calls.
#[derive(Debug, Default)]
pub struct Conversation<'a> {
    messages: Vec<Message<'a>>,
    /// What joins the next user message: late system text, and media that results cannot hold.
    waiting: Vec<Part<'a>>,
    /// What was stowed for the calls that follow: Gemini's signatures by their ids, and OpenRouter's details.
    stowed: HashMap<String, String>,
}

impl<'a> Conversation<'a> {
    /// Adds system text. Hoisting a late one would defeat prefix caches, so it joins the user's turn.
    pub fn system(&mut self, mut parts: Vec<Part<'a>>) {
        match self.messages.as_mut_slice() {
            _ if parts.iter().all(|part| matches!(part, Part::Text(""))) => {}
            [] | [Message { role: "system", .. }] if parts.iter().all(Part::is_text) => {
                self.last("system").parts.append(&mut parts);
            }
            [.., Message { role: "user", parts: earlier, .. }] => earlier.append(&mut parts),
            _ => self.waiting.append(&mut parts),
        }
    }

    /// Adds a user message.
    pub fn user(&mut self, mut parts: Vec<Part<'a>>) {
        self.waiting.append(&mut parts);
        if !self.waiting.is_empty() {
            self.messages.push(Message {
                role: "user",
                parts: std::mem::take(&mut self.waiting),
                ..Message::default()
            });
        }
    }

    /// Adds to the model's text.
    pub fn said(&mut self, text: &'a str) {
        self.assistant().parts.push(Part::Text(text));
    }

    /// Adds to the model's reasoning.
    pub fn thought(&mut self, text: &'a str) {
        if !text.is_empty() {
            self.assistant().reasoning.push(Part::Text(text));
        }
    }

    /// Takes out what an earlier answer stowed in the string `seal`.
    pub fn unstow(&mut self, seal: Raw<'_>) {
        self.stowed.extend(stowed(seal));
    }

    /// Adds to the model's calls.
    pub fn called(&mut self, mut call: ToolCall<'a>) {
        let details = self.stowed.remove(DETAILS);
        call.id = self.providers_id(call.id);
        call.extra_content = call.extra_content.or_else(|| self.stowed.remove(&*call.id));
        let message = self.assistant();
        message.details = message.details.take().or(details);
        message.calls.push(call);
    }

    /// Adds the result of the call `id`.
    pub fn result(&mut self, id: Cow<'a, str>, parts: Vec<Part<'a>>, is_error: bool) {
        let id = self.providers_id(id);
        let (mut parts, mut media): (Vec<_>, Vec<_>) = parts.into_iter().partition(Part::is_text);
        if parts.is_empty() && !media.is_empty() {
            parts.push(Part::Text("The result is attached to the next message."));
        }
        self.waiting.append(&mut media);
        self.messages.push(Message { role: "tool", parts, answers: Some((id, is_error)), ..Message::default() });
    }

    /// The list of messages for `model`.
    pub fn finish(&mut self, model: Raw<'_>) -> impl Display + use<'_, 'a> {
        self.user(Vec::new());
        if is_gemini(&model.text()) {
            // Gemini signs only the first of parallel calls.
            for call in self.messages.iter_mut().filter_map(|message| message.calls.first_mut()) {
                call.extra_content
                    .get_or_insert_with(|| Raw::new(UNSIGNED_FOR_GEMINI).get("extra_content").to_string());
            }
        }
        list(&self.messages)
    }

    /// The provider's id of the call that the client knows as `id`.
    fn providers_id(&self, id: Cow<'a, str>) -> Cow<'a, str> {
        let long = (!self.stowed.is_empty()).then(|| self.stowed.get(&long_id_key(&id))).flatten();
        long.map_or(id, |long| Raw::new(long).text().into_owned().into())
    }

    fn assistant(&mut self) -> &mut Message<'a> {
        // Nothing may come between calls and their results.
        if self.messages.last().is_none_or(|last| last.calls.is_empty()) {
            self.user(Vec::new());
        }
        self.last("assistant")
    }

    /// The last message, which is a new one unless it has `role`.
    fn last(&mut self, role: &'static str) -> &mut Message<'a> {
        if self.messages.last().is_none_or(|last| last.role != role) {
            self.messages.push(Message { role, ..Message::default() });
        }
        let last = self.messages.len() - 1;
        &mut self.messages[last]
    }
}

impl Part<'_> {
    fn is_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Loaded(_))
    }

    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => (*text).into(),
            Self::Loaded(name) => {
                let news = quote(&format!("The tool {} can be called now.", super::alias(&name.text())));
                news[1..news.len() - 1].to_owned().into()
            }
            _ => "".into(),
        }
    }
}

/// Writes text `parts` as one string.
fn write_joined(prefix: &str, parts: &[Part<'_>], out: &mut Formatter<'_>) -> fmt::Result {
    write!(out, "\"{prefix}")?;
    let mut separator = "";
    for text in parts.iter().map(Part::text).filter(|text| !text.is_empty()) {
        write!(out, "{}{text}", std::mem::replace(&mut separator, r"\n\n"))?;
    }
    out.write_str("\"")
}

impl Display for Message<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, r#"{{"role":"{}","#, self.role)?;
        if let Some((id, _)) = &self.answers {
            write!(out, r#""tool_call_id":{},"#, Quoted(id))?;
        }
        out.write_str(r#""content":"#)?;
        if self.parts.is_empty() && !self.calls.is_empty() {
            out.write_str("null")?;
        } else if self.parts.iter().all(Part::is_text) {
            write_joined(if matches!(self.answers, Some((_, true))) { "Error: " } else { "" }, &self.parts, out)?;
        } else {
            list(&self.parts).fmt(out)?;
        }
        if !self.reasoning.is_empty() {
            out.write_str(r#","reasoning_content":"#)?;
            write_joined("", &self.reasoning, out)?;
        }
        if let Some(details) = &self.details {
            write!(out, r#","{DETAILS}":{details}"#)?;
        }
        if !self.calls.is_empty() {
            write!(out, r#","tool_calls":{}"#, list(&self.calls))?;
        }
        out.write_str("}")
    }
}

impl Display for Part<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) | Self::Loaded(_) => write!(out, r#"{{"type":"text","text":"{}"}}"#, self.text()),
            Self::Image([a, b, c, d], detail) => {
                write!(out, r#"{{"type":"image_url","image_url":{{"url":"{a}{b}{c}{d}""#)?;
                if !detail.is_null() {
                    write!(out, r#","detail":{detail}"#)?;
                }
                out.write_str("}}")
            }
            Self::File([a, b, c, d], name) => {
                write!(out, r#"{{"type":"file","file":{{"filename":"{name}","file_data":"{a}{b}{c}{d}"}}}}"#)
            }
            Self::Same(part) => part.fmt(out),
        }
    }
}

impl Display for ToolCall<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (id, name, arguments) = (Quoted(&self.id), super::alias(&self.name), &self.arguments);
        let name = Quoted(&name);
        write!(out, r#"{{"id":{id},"type":"function","function":{{"name":{name},"arguments":{arguments}}}"#)?;
        if let Some(extra) = &self.extra_content {
            write!(out, r#","extra_content":{extra}"#)?;
        }
        out.write_str("}")
    }
}
