//! What the two bridges to Chat Completions share.

mod conversation;
mod ending;
mod overflow;
mod tools;

pub use conversation::{Conversation, Part, ToolCall};
pub use ending::{Adopted, DETAILS, adopt, long_id_key, stow, stowed};
pub use overflow::Overflow;
pub use tools::{Functions, alias, named_choice};

use super::Fault;
use crate::json::{Object, Raw};
use crate::record::{Log, Repair, Rule, Site};

/// Fields that mean the same to every server that knows them. Any other is an API's own, and strict servers refuse it.
const COPIED: [&str; 11] = [
    "model",
    "stream",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "chat_template_kwargs",
];

/// A request's top level, split once: its history is long, and is not to be crossed again for each field.
pub struct Fields<'a> {
    members: Vec<(std::borrow::Cow<'a, str>, Raw<'a>)>,
    /// The items of its history.
    pub history: Vec<Raw<'a>>,
    bytes: usize,
}

impl<'a> Fields<'a> {
    /// Fails unless `body` is a JSON object. A lenient reading of a damaged one would lose history in silence.
    pub fn of(body: Raw<'a>, history_key: &str) -> Result<Self, Fault> {
        match Raw::parse(body.source()) {
            Ok(body) if body.is_object() => {
                let (members, history) = body.members_and_items(history_key);
                Ok(Self { members, history, bytes: body.source().len() })
            }
            Ok(_) => Err(invalid("the request is not a JSON object")),
            Err(error) => Err(invalid(format!("the request is not JSON: {error}"))),
        }
    }

    /// The field `key`, or `null`.
    pub fn get(&self, key: &str) -> Raw<'a> {
        self.members.iter().rfind(|(name, _)| name == key).map_or(Raw::NULL, |(_, value)| *value)
    }

    /// The start of the Chat Completions request, with room for all of it.
    pub fn start_chat(&self) -> Object {
        let chat = Object::with_capacity(self.bytes + self.bytes / 16 + 256);
        let chat = COPIED.iter().fold(chat, |chat, key| chat.with_given(key, self.get(key)));
        chat.with_some("stream_options", self.get("stream").is_true().then_some(r#"{"include_usage":true}"#))
    }
}

/// The `response_format` for a flat `format`.
pub fn response_format(format: Raw<'_>) -> Option<Object> {
    let [kind, name] = format.fields(["type", "name"]);
    let typed = Object::new().with("type", kind);
    match &*kind.text() {
        "json_object" => Some(typed),
        "json_schema" => {
            let named = Object::new().with("name", if name.is_blank() { "\"answer\"" } else { name.source() });
            Some(typed.with("json_schema", named.with_members(format, &["type", "name"])))
        }
        _ => None,
    }
}

/// What stands between the quotes of `string`, or nothing.
pub fn inside(string: Raw<'_>) -> &str {
    string.escaped().unwrap_or_default()
}

/// The refusal of a request that is wrong in its own API.
pub fn invalid(message: impl Into<String>) -> Fault {
    Fault::refusal(400, "invalid_request", message)
}

/// The refusal of something that has no equivalent.
pub fn uncarried(what: impl std::fmt::Display) -> Fault {
    let message = format!("corrigo cannot carry {what} to an upstream that speaks only Chat Completions");
    Fault::refusal(400, "unsupported_by_bridge", message)
}

/// Notes, once, that `rule` left something out.
pub fn note(rule: Rule, tool: Option<&str>, log: &mut Log) {
    const MOST_NOTES: usize = 32;
    let is_noted = log.notes.iter().any(|note| note.rule == rule.name && note.site.tool.as_deref() == tool);
    if !is_noted && log.notes.len() < MOST_NOTES {
        log.notes.push(Repair { site: Site { tool: tool.map(Into::into), ..Site::default() }, ..Repair::new(rule) });
    }
}
