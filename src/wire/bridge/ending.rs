//! The end of a Chat Completions answer, for a client of another API.
//!
//! What the provider wants back with its calls is stowed in a marked block of opaque reasoning, which clients return.

use super::tools::declared_name;
use crate::json::{Object, Raw};
use crate::record::End;
use crate::turn::{Ending, Finish, Request};
use crate::wire::Fault;
use crate::wire::blocks::{MARK, is_mark};

/// The member that holds OpenRouter's signed reasoning, in a message and among what is stowed.
pub const DETAILS: &str = "reasoning_details";

/// What a Chat Completions answer holds beside its text and calls.
#[derive(Debug)]
pub struct Adopted {
    /// What must return with the calls: OpenRouter's signed reasoning, and Gemini's signatures by their calls' ids.
    pub returning: Object,
    /// The chunk with the finish reason, or the whole reply.
    pub finishing: String,
    /// The list of the message's annotations, or nothing.
    pub annotations: String,
}

/// The key under which a provider's id is stowed, when the client was given `short_id` in its place.
pub fn long_id_key(short_id: &str) -> String {
    format!("id:{short_id}")
}

/// Gives the calls the names that `request` declared, and takes out of `ending` all that is in the provider's JSON.
pub fn adopt(request: &Request, ending: &mut Ending) -> Result<Adopted, Fault> {
    // Neither API can name an unknown reason, so the client would take the call for finished.
    let is_unknown = matches!(ending.finish, Finish::Other(_));
    if is_unknown && ending.calls.iter().any(|call| Raw::parse_object(&call.arguments).is_none()) {
        return Err(Fault::new(End::InvalidCall, "the provider ended the turn inside a call, for an unknown reason"));
    }
    let mut source = std::mem::take(&mut ending.source).into_iter();
    let [finishing, _, details, annotations] = std::array::from_fn(|_| source.next().unwrap_or_default());
    let mut returning =
        Object::new().with_some(DETAILS, (!details.is_empty() && !ending.calls.is_empty()).then_some(details));
    for call in &mut ending.calls {
        declared_name(request, &mut call.name);
        returning = returning.with_given(&call.id, Raw::new(&std::mem::take(&mut call.source)).get("extra_content"));
    }
    Ok(Adopted { returning, finishing, annotations })
}

/// The opaque text that carries `members`, if there are any.
pub fn stow(members: Object) -> Option<String> {
    (!members.is_empty()).then(|| format!("{MARK}:{members}"))
}

/// The members that [`stow`] put into the string `seal`, each with its JSON.
pub fn stowed(seal: Raw<'_>) -> Vec<(String, String)> {
    let text = seal.text();
    let members = text.split_once(':').filter(|_| is_mark(seal)).and_then(|(_, json)| Raw::parse_object(json));
    members.into_iter().flat_map(Raw::members).map(|(key, value)| (key.into_owned(), value.to_string())).collect()
}
