//! The messages of a request, unread. Most turns never look at them, and the rest mostly need the
//! last few.

use std::borrow::Cow;
use std::ops::Range;

use bytestring::ByteString;

use super::conversation::{Declaration, Kept, Message, Messages, Part, Role, Syntax, ToolKind};
use crate::basics::Api;
use crate::json::{Escaped, Raw};

/// Where the messages lie in a request's body.
#[derive(Clone, Debug)]
pub struct History {
    body: ByteString,
    syntax: &'static Syntax,
    /// The system text that stands outside the list.
    system: Option<Range<usize>>,
    list: Option<Range<usize>>,
    items: Vec<Range<usize>>,
    /// The declared tools, which are long too.
    tools: Option<Range<usize>>,
}

impl History {
    /// The history of `body`: its `system` text, and the `items` of its `list`. The list may also
    /// be a bare string, and either may be `null`.
    pub fn new(
        syntax: &'static Syntax,
        body: &ByteString,
        system: Raw<'_>,
        list: Raw<'_>,
        items: &[Raw<'_>],
        tools: Raw<'_>,
    ) -> Self {
        let range = |value: Raw<'_>| (!value.is_null()).then(|| value.range_in(body));
        let bare_prompt = list.escaped().map(|_| list);
        let items = items
            .iter()
            .copied()
            .chain(bare_prompt)
            .filter_map(range)
            .collect();
        Self {
            body: body.clone(),
            syntax,
            system: range(system),
            list: range(list),
            items,
            tools: range(tools),
        }
    }

    /// The spelling of the request's API.
    pub fn syntax(&self) -> &'static Syntax {
        self.syntax
    }

    /// The JSON of the list of messages, or `null`.
    pub fn list(&self) -> Raw<'_> {
        self.list.as_ref().map_or(Raw::NULL, |list| self.at(list))
    }

    /// The long values of the body, which a reader of its other members can step over.
    pub fn long_values(&self) -> [Raw<'_>; 3] {
        [&self.system, &self.list, &self.tools]
            .map(|range| range.as_ref().map_or(Raw::NULL, |range| self.at(range)))
    }

    fn at(&self, range: &Range<usize>) -> Raw<'_> {
        self.body.get(range.clone()).map_or(Raw::NULL, Raw::new)
    }

    /// What the item at `range` holds.
    fn read<'a>(&'a self, range: &Range<usize>, messages: &mut Messages<'a>) {
        let source = self.at(range);
        (self.syntax.read_message)(source, messages);
        if self.system.as_ref() == Some(range) {
            let parts = messages
                .drain(..)
                .flat_map(|message| message.into_value().parts)
                .collect();
            messages.push(Message::read(Role::System, parts, source));
        }
    }

    /// Every message, with the items of one turn joined.
    pub(super) fn read_all(&self) -> Messages<'_> {
        let mut messages = Vec::with_capacity(self.items.len() + 4);
        for range in self.system.iter().chain(&self.items) {
            let count = messages.len();
            self.read(range, &mut messages);
            let continues =
                |role| role == Role::Tool || (role == Role::Assistant && self.syntax.splits_turns);
            if let Some([earlier, next, ..]) = messages.get(count.wrapping_sub(1)..)
                && earlier.role == next.role
                && continues(next.role)
            {
                let next = messages.remove(count);
                self.join(&mut messages[count - 1], next);
            }
        }
        messages
    }

    /// Adds `next` to `earlier`. Their items are neighbours in the body, so one slice holds both.
    fn join<'a>(&'a self, earlier: &mut Kept<'a, Message<'a>>, next: Kept<'a, Message<'a>>) {
        let range_of = |message: &Kept<'_, Message<'_>>| {
            message.verbatim().map(|source| source.range_in(&self.body))
        };
        let sources = range_of(earlier).zip(range_of(&next));
        earlier.parts.append(&mut next.into_value().parts);
        if let Some((first, last)) = sources {
            let both = self.at(&(first.start..last.end));
            *earlier = Message::read(earlier.role, std::mem::take(&mut earlier.parts), both);
        }
    }

    /// Every part with the role of its message, the newest first. A message is read when it is
    /// reached.
    pub fn newest_first(&self) -> impl Iterator<Item = (Role, Part<'_>)> {
        self.newest_first_where(|_| true)
    }

    /// The same, but only the messages whose JSON `may_matter` are read.
    pub fn newest_first_where(
        &self,
        may_matter: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (Role, Part<'_>)> {
        let messages = self
            .system
            .iter()
            .chain(&self.items)
            .rev()
            .filter(move |range| may_matter(self.at(range).source()))
            .flat_map(|range| {
                self.messages_at(range)
                    .into_iter()
                    .rev()
                    .map(Kept::into_value)
            });
        messages.flat_map(|Message { role, parts }| {
            parts
                .into_iter()
                .rev()
                .map(move |part| (role, part.into_value()))
        })
    }

    /// The parts of each message that has more than `bytes` of JSON. No other message is read.
    pub fn parts_of_messages_over(&self, bytes: usize) -> impl Iterator<Item = Part<'_>> {
        let mut messages = Vec::new();
        for range in self.items.iter().filter(|range| range.len() > bytes) {
            self.read(range, &mut messages);
        }
        messages
            .into_iter()
            .flat_map(|message| message.into_value().parts)
            .map(Kept::into_value)
    }

    /// Every text, those inside results and documents too, the newest first.
    pub fn texts(&self) -> impl Iterator<Item = (Role, Escaped<'_>)> {
        self.newest_first()
            .flat_map(|(role, part)| part.texts().into_iter().rev().map(move |text| (role, text)))
    }

    /// The model's last text, unless it made a call after that.
    pub fn last_answer(&self) -> Option<Cow<'_, str>> {
        let is_said = |(role, part): &(Role, Part<'_>)| {
            matches!(
                (role, part),
                (Role::Tool, _) | (Role::Assistant, Part::Text(_) | Part::Call(_))
            )
        };
        self.newest_first()
            .find(is_said)?
            .1
            .as_text()
            .map(Escaped::decode)
    }

    /// The text of the last user message that has any.
    pub fn last_user_text(&self) -> String {
        let texts = self.texts().skip_while(|(role, _)| *role != Role::User);
        let mut texts: Vec<_> = texts
            .take_while(|(role, _)| *role == Role::User)
            .map(|(_, text)| text.decode())
            .collect();
        texts.reverse();
        texts.join("\n")
    }

    /// The last user message's text, if the model has neither said nor called anything since.
    pub fn open_prompt(&self) -> Option<String> {
        (self.last_speaker() == Some(Role::User)).then(|| self.last_user_text())
    }

    /// The texts of the first user message. No later message is read.
    pub fn first_user_texts(&self) -> Vec<Escaped<'_>> {
        let mut messages = self.items.iter().flat_map(|range| self.messages_at(range));
        let first = messages.find(|message| message.role == Role::User);
        first
            .iter()
            .flat_map(|message| &message.parts)
            .flat_map(|part| part.texts())
            .collect()
    }

    /// Whether a provider signed or encrypted any of it.
    pub fn is_signed(&self) -> bool {
        self.newest_first().any(|(_, part)| part.is_signed())
    }

    fn messages_at(&self, range: &Range<usize>) -> Messages<'_> {
        let mut messages = Vec::new();
        self.read(range, &mut messages);
        messages
    }

    /// The role of the newest message that is not the system's.
    pub fn last_speaker(&self) -> Option<Role> {
        self.newest_first()
            .map(|(role, _)| role)
            .find(|role| !role.is_system())
    }
}

impl Default for History {
    fn default() -> Self {
        static NOTHING: Syntax = Syntax {
            api: Api::Chat,
            paths: &[],
            splits_turns: false,
            read_message: |_, _| {},
            read_tool: |_| Declaration {
                name: "".into(),
                description: Escaped::default(),
                kind: ToolKind::BuiltIn("".into()),
            },
        };
        Self::new(
            &NOTHING,
            &ByteString::new(),
            Raw::NULL,
            Raw::NULL,
            &[],
            Raw::NULL,
        )
    }
}
