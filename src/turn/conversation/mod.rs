//! One typed model of a request, which each API reads and writes.
//!
//! Every change to a request is an edit of a [`Conversation`], written once for all APIs; the edits
//! are in `mend::request`. A sound request to an upstream of the client's API needs none, and then
//! no conversation is built.
//!
//! The messages and the tools are read on first use, and borrow the client's bytes. What no edit
//! has touched is written back as it came (see [`Kept`]). So a change of the model's name copies
//! the history unread, and an edit of one message leaves the prompt cache valid up to it.

mod kept;
mod message;
mod parameters;
mod tool;

pub use kept::Kept;
pub use message::{
    Foreign, Media, Message, Messages, Part, Parts, PastCall, Reasoning, Role, Seal, ToolResult,
};
pub use parameters::{Parameter, Parameters};
pub use tool::{Declaration, Declarations, ToolKind, full_name, retain_tools};

use super::{Format, Request, ToolChoice};
use crate::basics::Api;
use crate::json::Raw;
use crate::quirks::{self, Quirk};

/// How an API spells a request. Each folder of `wire` has one.
#[derive(Debug)]
pub struct Syntax {
    /// The API.
    pub api: Api,
    /// Where it keeps the parameters that Chat Completions has under another name.
    pub paths: &'static [(Parameter, &'static str)],
    /// One turn of the model is a row of items, and not one message.
    pub splits_turns: bool,
    /// Appends what one item of its history holds. A bare string reads as the user's text.
    pub read_message: for<'a> fn(Raw<'a>, &mut Messages<'a>),
    /// Reads one item of its `tools`.
    pub read_tool: for<'a> fn(Raw<'a>) -> Declaration<'a>,
}

impl Syntax {
    /// Reads a `list` of tools.
    pub fn read_tools<'a>(&self, list: Raw<'a>) -> Declarations<'a> {
        list.items()
            .map(|tool| Kept::read((self.read_tool)(tool), tool))
            .collect()
    }
}

/// A request that is being edited.
#[derive(Debug)]
pub struct Conversation<'a> {
    /// The members of its top level.
    pub parameters: Parameters<'a>,
    /// Which tools the model may or must call, if the request says.
    pub choice: Kept<'a, Option<ToolChoice>>,
    /// The JSON that the answer must be, if any.
    pub format: Kept<'a, Option<Format>>,
    messages: Option<Kept<'a, Messages<'a>>>,
    tools: Option<Kept<'a, Declarations<'a>>>,
    asked: &'a Request,
}

impl<'a> Conversation<'a> {
    /// The request that the client `asked`, with no edit yet.
    pub fn new(asked: &'a Request) -> Self {
        let parameters = Parameters::read(
            asked.history.syntax(),
            &asked.body,
            asked.history.long_values(),
        );
        let has_choice = !parameters.member("tool_choice").is_null();
        Self {
            choice: Kept::read(has_choice.then(|| asked.choice.clone()), Raw::NULL),
            format: Kept::read(asked.format.clone(), Raw::NULL),
            parameters,
            messages: None,
            tools: None,
            asked,
        }
    }

    /// The API that the conversation will be written in.
    pub fn api(&self) -> Api {
        self.parameters.api()
    }

    /// The client's own request.
    pub fn asked(&self) -> &'a Request {
        self.asked
    }

    /// The history, system text included.
    pub fn messages(&mut self) -> &mut Kept<'a, Messages<'a>> {
        self.messages
            .get_or_insert_with(|| Kept::read(self.asked.history.read_all(), Raw::NULL))
    }

    /// The declared tools.
    pub fn tools(&mut self) -> &mut Kept<'a, Declarations<'a>> {
        self.tools.get_or_insert_with(|| {
            let source = self.parameters.original("tools");
            Kept::read(self.asked.history.syntax().read_tools(source), source)
        })
    }

    /// The history, if a writer must write it anew.
    pub fn changed_messages(&self) -> Option<&Messages<'a>> {
        self.messages
            .as_ref()
            .filter(|messages| messages.is_changed())
            .map(|messages| &**messages)
    }

    /// The tools, if a writer must write them anew.
    pub fn changed_tools(&self) -> Option<&Declarations<'a>> {
        self.tools
            .as_ref()
            .filter(|tools| tools.is_changed())
            .map(|tools| &**tools)
    }

    /// Whether the request to send may differ from the client's.
    pub fn is_changed(&self) -> bool {
        self.parameters.is_changed()
            || self.choice.is_changed()
            || self.changed_messages().is_some()
            || self.changed_tools().is_some()
    }

    /// Whether a provider signed or encrypted any of the history that is left.
    pub fn is_signed(&mut self) -> bool {
        self.parts().any(|part| part.is_signed())
    }

    /// Runs `edit`, and returns the paths of what it changed, such as `messages[3]` or
    /// `temperature`. A position counts the messages of this model, in which a turn's results are
    /// one.
    pub fn paths_edited_by(&mut self, edit: impl FnOnce(&mut Self)) -> Vec<String> {
        fn take_edits<T>(list: &mut Option<Kept<'_, Vec<Kept<'_, T>>>>) -> Vec<usize> {
            let items = list.iter_mut().flat_map(|list| list.quietly().iter_mut());
            items
                .enumerate()
                .filter_map(|(position, item)| item.take_edit().then_some(position))
                .collect()
        }
        let (before, parameters) = (self.counts(), self.parameters.clone());
        drop((take_edits(&mut self.messages), take_edits(&mut self.tools)));
        edit(self);
        let mut paths = self.parameters.differences(&parameters);
        let edited = [
            ("messages", take_edits(&mut self.messages)),
            ("tools", take_edits(&mut self.tools)),
        ];
        // An edit that only takes items out leaves none that could show it.
        let original_count = |list: usize| match list {
            0 => self.asked.history.read_all().len(),
            _ => self.parameters.original("tools").items().count(),
        };
        let is_changed = [
            self.changed_messages().is_some(),
            self.changed_tools().is_some(),
        ];
        for (list, (name, positions)) in edited.into_iter().enumerate() {
            let has_other_count =
                || self.counts()[list] != before[list].or_else(|| Some(original_count(list)));
            paths.extend(
                (positions.is_empty() && is_changed[list] && has_other_count())
                    .then(|| name.to_owned()),
            );
            paths.extend(
                positions
                    .into_iter()
                    .map(|position| format!("{name}[{position}]")),
            );
        }
        paths
    }

    /// How many messages and tools there are, of those lists that have been read.
    fn counts(&self) -> [Option<usize>; 2] {
        [
            self.messages.as_ref().map(|list| list.len()),
            self.tools.as_ref().map(|list| list.len()),
        ]
    }

    /// Replaces each part for which `replace` gives another, and returns how many that were. The
    /// parts inside results and documents are offered too. All other messages keep their bytes.
    pub fn replace_parts(
        &mut self,
        mut replace: impl FnMut(&Kept<'a, Part<'a>>) -> Option<Kept<'a, Part<'a>>>,
    ) -> usize {
        let (messages, mut count) = (self.messages(), 0);
        for position in 0..messages.len() {
            if let Some(parts) =
                message::replaced(&messages[position].parts, &mut replace, &mut count)
            {
                messages[position].parts = parts;
            }
        }
        count
    }

    /// Removes each part of a message that `is_unwanted`, and each message that this leaves empty,
    /// since servers refuse those. Returns whether there was such a part.
    pub fn remove_parts(&mut self, is_unwanted: impl Fn(&Part<'a>) -> bool) -> bool {
        let has_any =
            |message: &Kept<'a, Message<'a>>| message.parts.iter().any(|part| is_unwanted(part));
        let is_found = self.messages().iter().any(has_any);
        if is_found {
            self.messages().retain_mut(|message| {
                !has_any(message) || {
                    message.parts.retain(|part| !is_unwanted(part));
                    !message.parts.is_empty()
                }
            });
        }
        is_found
    }

    /// Makes this a conversation in another API's `syntax`. Of the client's JSON, nothing is kept
    /// but what the types hold.
    pub fn translate(&mut self, syntax: &'static Syntax) {
        for message in self.messages().iter_mut() {
            message.forget_source();
            message::forget_sources(&mut message.parts);
        }
        self.tools().iter_mut().for_each(Kept::forget_source);
        self.choice.forget_source();
        self.format.forget_source();
        self.parameters = self.parameters.translated(syntax);
    }

    /// The parts of all messages, without those inside results.
    pub fn parts(&mut self) -> impl Iterator<Item = &Kept<'a, Part<'a>>> {
        self.messages().iter().flat_map(|message| &message.parts)
    }

    /// Whether the model that the request now names has `quirk`.
    pub fn model_has(&self, quirk: Quirk) -> bool {
        quirks::has(&self.parameters.get(Parameter::Model).text(), quirk)
    }
}
