//! The re-ask: the client's request, then the model's turn, then what was wrong with that turn.

use crate::json::{Escaped, Raw, quote};
use crate::quirks;
use crate::turn::conversation::{
    Conversation, Kept, Message, Part, PastCall, Reasoning, Role, ToolResult,
};
use crate::turn::{Call, Request, Transcript};

const SOUND_CALL_KEPT: &str =
    "This call is valid, and will run with the corrected ones. Do not send it again.";

/// A turn that is asked for again.
#[derive(Clone, Debug)]
pub struct FollowUp {
    /// What the model wrote.
    pub turn: Transcript,
    /// The member in which a Chat Completions provider sent its reasoning.
    pub reasoning_member: Option<&'static str>,
    /// What it is told.
    pub correction: Correction,
}

/// What a model is told of a turn that would not do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Correction {
    /// A tool result for each call that was refused, and `None` for each that is sound.
    OfCalls(Vec<Option<String>>),
    /// A user message, about a turn that has no call to answer.
    OfTurn(String),
    /// The result of each call, in a turn that called only corrigo's own tools.
    Results(Vec<String>),
}

impl FollowUp {
    pub(super) fn append_to<'a>(
        &'a self,
        conversation: &mut Conversation<'a>,
        offered: &'a Request,
    ) {
        let Transcript {
            reasoning,
            content,
            tool_calls,
        } = &self.turn;
        // Only unsigned turns are followed up, and their providers want the reasoning back.
        let thought = Reasoning {
            text: Escaped::new(reasoning),
            member: self.reasoning_member,
            ..Reasoning::default()
        };
        let thought = (!reasoning.is_empty() && !offered.refuses_reasoning)
            .then_some(Part::Reasoning(thought));
        let mut words = take_prefill(conversation);
        words.push(&Escaped::new(content));
        let words = (!words.decode().trim().is_empty()).then_some(Part::Text(words));
        let mut said = Message::made(Role::Assistant, thought.into_iter().chain(words));
        said.parts
            .extend(tool_calls.iter().map(|call| past_call(call, offered)));

        let result = |call: &'a Call, text: &str, is_error| {
            Part::Result(ToolResult {
                id: call.id.as_str().into(),
                parts: vec![Part::text(text).into()],
                is_error,
            })
        };
        let answer = match &self.correction {
            Correction::OfTurn(text) => Message::made(Role::User, [Part::text(text)]),
            Correction::OfCalls(faults) => {
                let results = tool_calls.iter().zip(faults).map(|(call, fault)| {
                    result(
                        call,
                        fault.as_deref().unwrap_or(SOUND_CALL_KEPT),
                        fault.is_some(),
                    )
                });
                Message::made(Role::Tool, results)
            }
            Correction::Results(texts) => {
                let results = tool_calls
                    .iter()
                    .zip(texts)
                    .map(|(call, text)| result(call, text, false));
                Message::made(Role::Tool, results)
            }
        };
        conversation.messages().extend(
            [said, answer]
                .into_iter()
                .filter(|message| !message.parts.is_empty()),
        );
    }
}

/// Removes a last message that the turn continued, and returns its text, which then starts the
/// turn. A server that was still told to continue would continue the tool's result.
fn take_prefill<'a>(conversation: &mut Conversation<'a>) -> Escaped<'a> {
    for member in quirks::PREFILL_MEMBERS {
        conversation.parameters.remove_member(member);
    }
    let is_prefill = |last: &mut Kept<'a, Message<'a>>| {
        last.role == Role::Assistant && last.parts.iter().all(|part| part.as_text().is_some())
    };
    let mut text = Escaped::default();
    if let Some(prefill) = conversation.messages().pop_if(is_prefill) {
        prefill
            .parts
            .iter()
            .filter_map(|part| part.as_text())
            .for_each(|piece| text.push(piece));
    }
    text
}

fn past_call<'a>(call: &'a Call, offered: &'a Request) -> Kept<'a, Part<'a>> {
    let source = call.origin.json();
    let (namespace, name) = offered
        .tools
        .get(&call.name)
        .map_or(("", &*call.name), |tool| tool.split_name());
    // Servers answer 500 to a history with arguments that do not parse.
    let is_readable = call.freeform || Raw::parse_object(&call.arguments).is_some();
    let past = PastCall {
        id: call.id.as_str().into(),
        namespace: namespace.into(),
        name: name.into(),
        arguments: quote(if is_readable { &call.arguments } else { "{}" }).into(),
        is_freeform: call.freeform,
        signature: Some(source.get("extra_content"))
            .filter(|given| !given.is_blank())
            .map(|given| given.source().into()),
    };
    Kept::changed(Part::Call(past), source)
}
