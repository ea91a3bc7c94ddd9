//! The end of a Chat Completions answer, for a client of another API.
//!
//! What the provider wants back with its calls goes into the payload of a marked block of reasoning
//! (see `mark`), which clients return.

use super::alias;
use crate::json::{Object, Raw};
use crate::record::End;
use crate::turn::{Closing, Ending, Finish, Origin, Request};
use crate::wire::Fault;

/// The member that holds OpenRouter's signed reasoning, in a message and in the payload of a mark.
pub const DETAILS: &str = "reasoning_details";

/// What is stowed under this key is the member in which the provider wants its reasoning back.
pub const REASONING_MEMBER: &str = "reasoning_member";

/// What a Chat Completions answer holds beside its text and calls.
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
    // Neither API can name an unknown reason, so the client would take the call for finished.
    let is_unknown = matches!(ending.finish, Finish::Other(_));
    if is_unknown && ending.calls.iter().any(|call| Raw::parse_object(&call.arguments).is_none()) {
        return Err(Fault::new(End::InvalidCall, "the provider ended the turn inside a call, for an unknown reason"));
    }
    let closing = std::mem::take(&mut ending.closing);
    let details = Some(&closing.reasoning_details).filter(|details| !details.is_empty() && !ending.calls.is_empty());
    let mut returning = Object::new().with_some(DETAILS, details);
    // Ollama and Groq write `reasoning`, and ignore or reject the usual name. Templates need it back only beside calls.
    if let Some(member) = closing.reasoning_member.filter(|member| *member == "reasoning" && !ending.calls.is_empty()) {
        returning = returning.with_text(REASONING_MEMBER, member);
    }
    for call in &mut ending.calls {
        if let Some(tool) = request.tools.iter().find(|tool| alias(&tool.name) == call.name) {
            call.name.clone_from(&tool.name);
        }
        returning = returning.with_given(&call.id, call.origin.json().get("extra_content"));
        call.origin = Origin::Provider(String::new());
    }
    Ok(ProviderExtras { returning, closing })
}
