//! Readies a Responses request for a bridge.

use crate::turn::conversation::Conversation;
use crate::wire::Fault;
use crate::wire::bridge::uncarried;

/// The members that refer to what a provider stores. Ignoring one would lose the history in silence.
const NEEDING_A_STORE: [&str; 4] = ["previous_response_id", "conversation", "background", "prompt"];

pub fn for_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let parameters = &conversation.parameters;
    let is_set = |key: &&str| !parameters.member(key).is_blank() && parameters.member(key).source() != "false";
    if let Some(key) = NEEDING_A_STORE.into_iter().find(is_set) {
        let fault = uncarried(format_args!("{key}, which needs a store of responses,"));
        // On this code, clients send their whole history instead.
        let code = (key == "previous_response_id").then(|| "previous_response_not_found".into());
        return Err(Fault { code: code.or(fault.code), ..fault });
    }
    if conversation.asked().logprobs {
        return Err(uncarried("a request for log probabilities"));
    }
    match parameters.member("tool_choice.type") {
        kind if matches!(&*kind.text(), "" | "function" | "custom" | "allowed_tools") => Ok(()),
        kind => Err(uncarried(format_args!("a tool_choice of the built-in tool {kind}"))),
    }
}
