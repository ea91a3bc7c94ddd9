//! The end of an answer, for a client of another API.
//!
//! What the provider wants back with its calls goes into the payload of a marked block of reasoning
//! (see `mark`), which clients return.

use super::alias;
use crate::json::{Object, Raw};
use crate::record::End;
use crate::turn::{Closing, Ending, Finish, Origin, Request, Tool};
use crate::wire::Fault;

/// The member that holds OpenRouter's signed reasoning, in a message and in the payload of a mark.
pub const DETAILS: &str = "reasoning_details";

/// The key under which a mark's payload names the member in which the provider wants its reasoning.
pub const REASONING_MEMBER: &str = "reasoning_member";

/// What an answer holds beside its text and calls.
#[derive(Debug)]
pub struct ProviderExtras {
    /// What must return with the calls: OpenRouter's signed reasoning, and Gemini's signatures by
    /// their calls' ids.
    pub returning: Object,
    /// How the provider closed the turn.
    pub closing: Closing,
}

/// The key under which a mark's payload holds a provider's id, when the client was given `short_id`
/// in its place.
pub fn long_id_key(short_id: &str) -> String {
    format!("id:{short_id}")
}

/// Gives the calls the names that `request` declared, and takes out of `ending` all that is in the
/// provider's JSON.
pub fn take_extras(request: &Request, ending: &mut Ending) -> Result<ProviderExtras, Fault> {
    // A bridged API cannot name an unknown reason, so the client would take the call for finished.
    let is_unknown = matches!(ending.finish, Finish::Other(_));
    if is_unknown
        && ending
            .calls
            .iter()
            .any(|call| Raw::parse_object(&call.arguments).is_none())
    {
        return Err(Fault::new(
            End::InvalidCall,
            "the provider ended the turn inside a call, for an unknown reason",
        ));
    }
    let closing = std::mem::take(&mut ending.closing);
    let details = Some(&closing.reasoning_details)
        .filter(|details| !details.is_empty() && !ending.calls.is_empty());
    let mut returning = Object::new().with_some(DETAILS, details);
    // Ollama and Groq write `reasoning`, and ignore or reject the usual name. Templates need it
    // back only beside calls.
    if let Some(member) = closing
        .reasoning_member
        .filter(|member| *member == "reasoning" && !ending.calls.is_empty())
    {
        returning = returning.with_text(REASONING_MEMBER, member);
    }
    for call in &mut ending.calls {
        if let Some(tool) = request
            .tools
            .iter()
            .find(|tool| alias(&tool.name) == call.name)
        {
            call.name.clone_from(&tool.name);
        }
        returning = returning.with_given(&call.id, call.origin.json().get("extra_content"));
        call.origin = Origin::Provider(String::new());
    }
    Ok(ProviderExtras { returning, closing })
}

/// Fails unless the arguments of each call are an object, for an API that has no other form for
/// them. `may_be_cut` allows half an object in a turn that is known to be cut.
pub fn check_objects(request: &Request, ending: &Ending, may_be_cut: bool) -> Result<(), Fault> {
    let is_cut = ending.finish.is_cut();
    for (position, call) in ending.calls.iter().enumerate() {
        let can_carry = match call.arguments.trim() {
            "" if is_cut && position + 1 == ending.calls.len() => false,
            // Blank arguments go out as `{}`, which the model did not write.
            "" => request
                .tools
                .get(&call.name)
                .and_then(Tool::schema)
                .is_none_or(|schema| schema.accepts("{}")),
            arguments => Raw::parse_object(arguments).is_some() || (is_cut && may_be_cut),
        };
        if !can_carry {
            let cause = if is_cut {
                "was cut short"
            } else {
                "has arguments that are not a JSON object"
            };
            return Err(Fault::new(
                End::InvalidCall,
                format_args!("a tool call {cause}, which this API cannot carry"),
            ));
        }
    }
    Ok(())
}
