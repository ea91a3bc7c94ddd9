//! A Chat Completions call's id as one that Messages allows, and back.

use std::borrow::Cow;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use xxhash_rust::xxh3::xxh3_64;

use crate::json::quote;

const PREFIX: &str = "corrigo-";
/// Claude Code names a file after an id, and a file name holds 255 bytes. LiteLLM puts whole
/// signatures into ids.
const LONGEST: usize = 200;

/// The provider's `id` if that will do, or a form from which [`decode`] restores it; `None` if that
/// is too long. `request` is the client's body, in which no id may occur twice.
pub fn encode(id: &str, request: &str) -> Option<String> {
    let is_allowed = id
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    let recurs = || memchr::memmem::find(request.as_bytes(), quote(id).as_bytes()).is_some();
    let encoded = if is_allowed && !id.starts_with(PREFIX) && !recurs() {
        id.to_owned()
    } else {
        // A conversation grows with each turn, so its length tells apart the calls of a model that
        // reuses ids.
        let escaped = utf8_percent_encode(id, NON_ALPHANUMERIC)
            .to_string()
            .replace('%', "_");
        format!("{PREFIX}{:x}-{escaped}", request.len())
    };
    (encoded.len() <= LONGEST).then_some(encoded)
}

/// A stand-in for an `id` that is too long.
pub fn shorten(id: &str, request: &str) -> String {
    format!(
        "corrigo_{:x}_{:016x}",
        request.len(),
        xxh3_64(id.as_bytes())
    )
}

/// Restores the id from which [`encode`] made `id`.
pub fn decode(id: &mut Cow<'_, str>) {
    if let Some(escaped) = id
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.split('-').nth(1))
    {
        *id = percent_decode_str(&escaped.replace('_', "%"))
            .decode_utf8_lossy()
            .into_owned()
            .into();
    }
}
