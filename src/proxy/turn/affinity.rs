//! What ties a turn to one member of a pool.

use hyper::HeaderMap;

use crate::config::{Route, Upstream};
use crate::proxy::health::Tolerance;
use crate::proxy::session;
use crate::turn::Request;

/// The members by which a request continues what its provider has stored.
const REFERENCES: [&str; 2] = ["previous_response_id", "conversation"];

/// What a pool is ranked by. A turn that continues a stored one lacks the first message, so nothing
/// would lead it to the same member. Stored turns that name no session therefore all rank alike.
pub fn ranking_key(headers: &HeaderMap, request: &Request, route: &Route) -> String {
    let is_unnamed =
        || session::named(headers).is_none() && !has_member(request, &["prompt_cache_key"]);
    if (is_stored(request, route) || has_member(request, &REFERENCES)) && is_unnamed() {
        return String::new();
    }
    session::key(headers, request)
}

/// What a turn puts up with to stay with its first upstream. Signed reasoning and stored responses
/// hold only where they were made.
pub fn loyalty(request: &Request, route: &Route) -> Tolerance {
    if has_member(request, &REFERENCES) || request.history.is_signed() {
        Tolerance::Resting
    } else if is_stored(request, route) {
        Tolerance::Full
    } else {
        Tolerance::Nothing
    }
}

/// Whether a provider may keep the turn. None does over a bridge.
fn is_stored(request: &Request, route: &Route) -> bool {
    let is_native = |upstream: &Upstream| upstream.api.is_none_or(|api| api == request.api());
    request.stored && route.upstreams.iter().any(is_native)
}

fn has_member(request: &Request, keys: &[&str]) -> bool {
    let mut members = request.members();
    members.any(|(key, value)| keys.contains(&&*key) && !value.is_blank())
}
