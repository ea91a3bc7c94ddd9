//! A Chat Completions call's id as one that Messages allows, and back.
//!
//! Clients return nothing of a call but its id, name and input, so Gemini's signature travels in the id too.

use std::borrow::Cow;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::event::Call;
use crate::json::{Raw, quote};

const PREFIX: &str = "corrigo-";

/// The provider's id if that will do. `request` is the client's body, in which no id may occur twice.
pub fn encode(call: &Call, request: &str) -> String {
    let extra = Raw::new(&call.source).get("extra_content");
    let is_allowed = call.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    let recurs = || memchr::memmem::find(request.as_bytes(), quote(&call.id).as_bytes()).is_some();
    if is_allowed && extra.is_blank() && !call.id.starts_with(PREFIX) && !recurs() {
        return call.id.clone();
    }
    let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string().replace('%', "_");
    // A conversation grows with each turn, so its length tells apart the calls of a model that reuses ids.
    let id = format!("{PREFIX}{:x}-{}", request.len(), escape(&call.id));
    if extra.is_blank() { id } else { format!("{id}-{}", escape(extra.source())) }
}

/// The provider's id, and the `extra_content` that came with it.
pub fn decode(id: Raw<'_>) -> (Cow<'_, str>, Option<String>) {
    let id = id.text();
    let unescape = |text: &str| percent_decode_str(&text.replace('_', "%")).decode_utf8_lossy().into_owned();
    let mut pieces = id.strip_prefix(PREFIX).into_iter().flat_map(|rest| rest.split('-')).skip(1).map(unescape);
    match (pieces.next(), pieces.next()) {
        (Some(original), extra) => (original.into(), extra.filter(|extra| Raw::is_valid(extra))),
        (None, _) => (id.clone(), None),
    }
}
