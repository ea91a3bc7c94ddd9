//! Readies a Messages request for a bridge.

use super::id;
use crate::json::Raw;
use crate::quirks;
use crate::turn::conversation::{Conversation, Parameter, Part, Role};
use crate::wire::Fault;
use crate::wire::bridge::uncarried;

pub fn for_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let parameters = &mut conversation.parameters;
    if let Some(key) = ["mcp_servers", "container"].into_iter().find(|key| !parameters.member(key).is_blank()) {
        return Err(uncarried(key));
    }
    if parameters.member("tool_choice.disable_parallel_tool_use").is_true() {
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
                Part::Text(text) if is_system && text.source().starts_with(quirks::BILLING_LINE) => text.remove_line(),
                _ => {}
            }
        }
    }
    Ok(())
}
