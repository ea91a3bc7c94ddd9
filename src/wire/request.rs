//! What reading and writing a request have in common in all APIs.

use std::borrow::Cow;

use bytestring::ByteString;

use crate::json::{Escaped, List, Object, Raw};
use crate::turn::conversation::{
    Conversation, Declaration, Kept, Message, Part, Role, Syntax, ToolKind,
};
use crate::turn::{Format, History, Request, ToolChoice, Tools};

/// The members of a request's body, and the items of its history, all unread.
pub struct TopLevel<'a> {
    body: &'a ByteString,
    members: Vec<(Cow<'a, str>, Raw<'a>)>,
    list: &'static str,
    pub items: Vec<Raw<'a>>,
}

impl<'a> TopLevel<'a> {
    /// Reads `body`, whose history is the member `list`.
    pub fn read(body: &'a ByteString, list: &'static str) -> Self {
        let (members, items) = Raw::new(body).members_and_items(list);
        Self {
            body,
            members,
            list,
            items,
        }
    }

    /// The member `key`, or `null`. Of two with one key the last counts, as it does for servers.
    pub fn get(&self, key: &str) -> Raw<'a> {
        self.members
            .iter()
            .rfind(|(name, _)| name == key)
            .map_or(Raw::NULL, |(_, value)| *value)
    }

    /// The request as far as all APIs spell it alike. `system` is the system text outside its
    /// history.
    pub fn request(&self, syntax: &'static Syntax, system: Raw<'_>, tools: Raw<'_>) -> Request {
        Request {
            body: self.body.clone(),
            model: self.get("model").text().into_owned(),
            stream: self.get("stream").is_true(),
            tools: Tools::read(tools, syntax),
            history: History::new(
                syntax,
                self.body,
                system,
                self.get(self.list),
                &self.items,
                self.get("tools"),
            ),
            ..Request::default()
        }
    }
}

/// The limit that `value` sets, if it is a number above 0.
pub fn read_limit(value: Raw<'_>) -> Option<u64> {
    value.as_u64().filter(|&limit| limit > 0)
}

/// How an API writes the members of a request that an edit has changed.
pub struct RequestWriter {
    /// The members that hold the history.
    pub history_members: &'static [&'static str],
    pub with_history: fn(Object, &[Kept<'_, Message<'_>>]) -> Object,
    pub write_tool: fn(&mut List, &Kept<'_, Declaration<'_>>),
    pub tool_choice: fn(&ToolChoice) -> String,
    /// The member that asks for JSON content, and its value, if a bridge leads to this API.
    pub format: Option<(&'static str, WriteFormat)>,
}

type WriteFormat = fn(&Format) -> String;

impl RequestWriter {
    /// The body for `conversation`. The members that no edit has touched keep their bytes.
    pub fn write(&self, conversation: &Conversation<'_>) -> String {
        let (messages, tools) = (
            conversation.changed_messages(),
            conversation.changed_tools(),
        );
        let (choice, format) = (
            &conversation.choice,
            self.format.filter(|_| conversation.format.is_changed()),
        );
        let mut replaced = vec![
            tools.map(|_| "tools"),
            choice.is_changed().then_some("tool_choice"),
            format.map(|(key, _)| key),
        ];
        replaced.extend(
            self.history_members
                .iter()
                .map(|key| messages.map(|_| *key)),
        );
        conversation.parameters.write(&replaced, |mut body| {
            body = body.with_some(
                "tool_choice",
                choice
                    .as_ref()
                    .filter(|_| choice.is_changed())
                    .map(self.tool_choice),
            );
            if let Some((key, write)) = format {
                body = body.with_some(key, conversation.format.as_ref().map(write));
            }
            if let Some(tools) = tools.filter(|tools| !tools.is_empty()) {
                body = body.with_list("tools", tools, self.write_tool);
            }
            messages
                .into_iter()
                .fold(body, |body, messages| (self.with_history)(body, messages))
        })
    }
}

/// Adds the members of the function `tool`, with its schema under `schema_key`, and then the
/// unknown members of `source`.
pub fn with_function(
    object: Object,
    tool: &Declaration<'_>,
    schema_key: &str,
    source: Raw<'_>,
) -> Object {
    let ToolKind::Function { parameters, strict } = &tool.kind else {
        return object.with_members(source, &[]);
    };
    object
        .with_text("name", &tool.name)
        .with("description", &tool.description)
        .with_some(schema_key, parameters.as_ref())
        .with_given("strict", *strict)
        .with_members(source, &["name", "description", schema_key, "strict"])
}

/// Takes the first of `messages` off, if it is system text that stands outside the list of
/// messages.
pub fn take_system<'m, 'a, 'b>(
    messages: &mut &'m [Kept<'a, Message<'b>>],
) -> Option<&'m Kept<'a, Message<'b>>> {
    messages
        .first()
        .filter(|first| first.role == Role::System && !first.source().is_object())?;
    messages.split_off_first()
}

/// The name of the role of `message`.
pub fn role_name<'a>(message: &'a Kept<'_, Message<'_>>) -> Cow<'a, str> {
    match message.role {
        Role::Unknown => message.source().get("role").text(),
        role => <&str>::from(role).into(),
    }
}

/// Adds `parts` under `key`. Text goes as one string, which every server takes, unless the client
/// sent it as a list. Each item of a list is written by `write_part`.
pub fn with_content<'p, 'a: 'p>(
    object: Object,
    key: &str,
    parts: impl Iterator<Item = &'p Kept<'a, Part<'a>>> + Clone,
    write_part: fn(&mut List, &Kept<'_, Part<'_>>),
) -> Object {
    if parts
        .clone()
        .all(|part| part.as_text().is_some() && !part.source().is_object())
    {
        return object.with(
            key,
            Escaped::paragraphs(parts.filter_map(|part| part.as_text())),
        );
    }
    object.with_list(key, parts, write_part)
}

/// Writes a part of the type `kind` that holds `text`, with the unknown members of `source`.
pub fn write_text(list: &mut List, kind: &str, text: &Escaped<'_>, source: Raw<'_>) {
    list.push_object(|part| {
        part.with_text("type", kind)
            .with("text", text)
            .with_members(source, &["type", "text"])
    });
}

/// The role of a message in an API whose results are no messages, so that `tool` is not a role.
pub fn read_role(name: Raw<'_>) -> Role {
    Some(Role::read(name))
        .filter(|role| *role != Role::Tool)
        .unwrap_or(Role::Unknown)
}
