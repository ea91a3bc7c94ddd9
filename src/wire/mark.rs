//! corrigo's mark on reasoning that it made or cut.
//!
//! Clients send reasoning back with its signature, and a provider refuses a signature that it did
//! not make. So corrigo writes its mark where the signature goes, and leaves marked reasoning out
//! of later requests. A bridge also keeps a payload there, after a colon: what its provider wants
//! back with its calls, as in `corrigo:{"call_1": SIGNATURE}`.

use crate::json::{Object, Raw};

/// Stands in for a signature.
pub const MARK: &str = "corrigo";

/// Whether the signature or encrypted reasoning `seal` is the mark, alone or with a payload.
pub fn is_mark(seal: Raw<'_>) -> bool {
    seal.escaped().and_then(|seal| seal.split(':').next()) == Some(MARK)
}

/// Whether the request `body` could hold marked reasoning.
pub fn may_be_in(body: &str) -> bool {
    let bytes = body.as_bytes();
    // The bare word is in every request of someone who works on corrigo.
    memchr::memmem::find_iter(bytes, MARK)
        .any(|at| bytes[..at].ends_with(b"\"") || bytes[..at].ends_with(b"\"rs_"))
}

/// The seal that carries `members`, if there are any.
pub fn with_payload(members: Object) -> Option<String> {
    (!members.is_empty()).then(|| format!("{MARK}:{members}"))
}

/// The members that [`with_payload`] put into the string `seal`, each with its JSON.
pub fn payload(seal: Raw<'_>) -> Vec<(String, String)> {
    let text = seal.text();
    let members = text
        .split_once(':')
        .and_then(|(_, json)| Raw::parse_object(json));
    members
        .into_iter()
        .flat_map(Raw::members)
        .map(|(key, value)| (key.into_owned(), value.to_string()))
        .collect()
}
