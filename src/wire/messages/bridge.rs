//! What is special to a Messages client whose upstream speaks another API.

use super::id;
use crate::json::{Object, Raw, typed};
use crate::quirks;
use crate::turn::conversation::{Conversation, Parameter, Part, Role};
use crate::turn::{Ending, Finish, HeldItem, Request};
use crate::wire::bridge::{self, ProviderExtras, uncarried};
use crate::wire::{Fault, mark};

/// Rejects what only Anthropic can do, and gives calls back the ids that their provider made.
pub fn before_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let parameters = &mut conversation.parameters;
    if let Some(key) = ["mcp_servers", "container"]
        .into_iter()
        .find(|key| !parameters.member(key).is_blank())
    {
        return Err(uncarried(key));
    }
    if parameters
        .member("tool_choice.disable_parallel_tool_use")
        .is_true()
    {
        parameters.set(Parameter::ParallelToolCalls, false);
    }
    // Few servers know a level above this one.
    if parameters.get(Parameter::ReasoningEffort).text() == "max" {
        parameters.set(Parameter::ReasoningEffort, Raw::new("\"high\""));
    }
    for message in conversation.messages().iter_mut() {
        let is_system = message.role == Role::System;
        for part in &mut message.parts {
            match &mut **part {
                Part::Call(call) => id::decode(&mut call.id),
                Part::Result(result) => id::decode(&mut result.id),
                Part::Text(text)
                    if is_system && text.source().starts_with(quirks::BILLING_LINE) =>
                {
                    text.remove_line()
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Turns the `ending` of a Chat Completions answer into one that answers `request`.
pub fn translate_ending(request: &Request, ending: &mut Ending) -> Result<(), Fault> {
    // Anthropic's SDKs complete broken JSON without a word. In a stream, the stop reason of a cut
    // turn warns them.
    bridge::check_objects(request, ending, request.stream)?;
    let ProviderExtras {
        mut returning,
        closing,
    } = bridge::take_extras(request, ending)?;
    for call in &mut ending.calls {
        call.id = match id::encode(&call.id, &request.body) {
            Some(encoded) => encoded,
            None => {
                let short = id::shorten(&call.id, &request.body);
                returning = returning.with_text(&bridge::long_id_key(&short), &call.id);
                short
            }
        };
    }
    if let Some(data) = mark::with_payload(returning) {
        // A program that asked for no thinking may take the first block for the call, so then the
        // calls go first.
        ending.closing.held = vec![
            HeldItem::Call;
            if request.refuses_reasoning {
                ending.calls.len()
            } else {
                0
            }
        ];
        ending.closing.held.push(HeldItem::Block(
            typed("redacted_thinking").with_text("data", &data).finish(),
        ));
    } else if request.has_stop_sequence && ending.finish == Finish::Stop && ending.calls.is_empty()
    {
        let choice = Raw::new(&closing.finishing)
            .get("choices")
            .items()
            .next()
            .unwrap_or(Raw::NULL);
        let delta =
            stop_sequence(choice, Raw::new(&request.body).get("stop_sequences")).map(|sequence| {
                Object::new()
                    .with_text("stop_reason", "stop_sequence")
                    .with("stop_sequence", sequence)
            });
        ending.closing.finishing = delta
            .map(|delta| Object::new().with("delta", delta).finish())
            .unwrap_or_default();
    }
    Ok(())
}

/// The one of the client's `sequences` that ended `choice`, or `null` if the provider does not say
/// which did.
fn stop_sequence<'a>(choice: Raw<'_>, sequences: Raw<'a>) -> Option<Raw<'a>> {
    let named = choice
        .fields(quirks::STOP_SEQUENCE_MEMBERS)
        .map(Raw::as_str);
    let matched = sequences
        .items()
        .find(|sequence| named.contains(&Some(sequence.text())));
    let is_said = choice
        .fields(quirks::FINISH_REASON_MEMBERS)
        .iter()
        .any(|reason| reason.text().eq_ignore_ascii_case("stop_sequence"));
    let only = sequences
        .items()
        .next()
        .filter(|_| sequences.items().count() == 1);
    matched.or(is_said.then(|| only.unwrap_or(Raw::NULL)))
}
