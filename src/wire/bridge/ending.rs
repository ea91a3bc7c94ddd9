//! The end of a Chat Completions answer, for a client of another API.
//!
//! What the provider wants back with its calls is stowed in a marked block of opaque reasoning, which clients return.

use super::tools::declared_name;
use crate::event::{Ending, Finish};
use crate::json::{Object, Raw};
use crate::record::End;
use crate::request::Request;
use crate::wire::Fault;
use crate::wire::blocks::{MARK, is_mark};

/// The member that holds OpenRouter's signed reasoning, in a message and among what is stowed.
pub const DETAILS: &str = "reasoning_details";

/// Gives the calls the names that `request` declared, and takes out what must return with them.
pub fn adopt(request: &Request, ending: &mut Ending) -> Result<Object, Fault> {
    // Neither API can name an unknown reason, so the client would take the call for finished.
    let is_unknown = matches!(ending.finish, Finish::Other(_));
    if is_unknown && ending.calls.iter().any(|call| Raw::parse_object(&call.arguments).is_none()) {
        return Err(Fault::new(End::InvalidCall, "the provider ended the turn inside a call, for an unknown reason"));
    }
    ending.calls.iter_mut().for_each(|call| declared_name(request, &mut call.name));
    let details = std::mem::take(&mut ending.source).into_iter().nth(2);
    Ok(Object::new().with_some(DETAILS, details.filter(|details| !details.is_empty() && !ending.calls.is_empty())))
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
