//! Finds whose key a request has, and takes that key out of it.

use std::sync::Arc;

use hyper::header::{self, HeaderMap, HeaderName};
use hyper::http::request::Parts;
use memchr::memmem::Finder;
use percent_encoding::percent_decode_str;

use super::headers::{API_KEY, X_API_KEY, is_credential};
use crate::config::{Config, NamedClient, Secret};
use crate::wire::Fault;

/// The headers that may hold a key. The first is for a client that also has a provider's key to
/// pass through.
static KEY_HEADERS: [HeaderName; 4] = [
    HeaderName::from_static("x-corrigo-token"),
    header::AUTHORIZATION,
    X_API_KEY,
    API_KEY,
];
/// A shorter key, such as `test`, may stand in any header by chance.
const SHORTEST_UNMISTAKABLE: usize = 12;

/// The client of a request. There is none if it has the shared token, or if no key is required.
/// Every key of corrigo's that it presents is removed, so that no provider or record gets one.
pub fn identify(config: &Config, head: &mut Parts) -> Result<Option<Arc<NamedClient>>, Fault> {
    if !config.requires_key() {
        return Ok(config.clients.unkeyed.clone());
    }
    let named = config
        .clients
        .keyed
        .iter()
        .map(|key| (&key.token, Some(&key.client)));
    let known = named.chain(config.client_token.iter().map(|shared| (shared, None)));
    // Every pair is compared, so the time does not tell which key came close.
    let pairs =
        presented(&head.headers).flat_map(|given| known.clone().map(move |known| (given, known)));
    let found: Vec<_> = pairs
        .filter(|(given, (token, _))| token.matches(given))
        .map(|(_, known)| known)
        .collect();
    if found.is_empty() {
        return Err(Fault::rejection(
            401,
            "invalid_api_key",
            "send your client token for corrigo as the API key",
        ));
    }
    for (token, _) in &found {
        remove_from_headers(token, &mut head.headers);
        remove_from_query(token, head);
    }
    Ok(found
        .iter()
        .find_map(|(_, client)| *client)
        .or(config.clients.unkeyed.as_ref())
        .cloned())
}

/// The last word of each value that may be a key, as in `Bearer KEY`.
fn presented(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let values = KEY_HEADERS.iter().flat_map(|name| headers.get_all(name));
    values.filter_map(|value| value.as_bytes().rsplit(|&byte| byte == b' ').next())
}

/// Clients repeat their key in headers that corrigo does not read, such as `x-goog-api-key`.
fn remove_from_headers(token: &Secret, headers: &mut HeaderMap) {
    let token = Finder::new(token.expose());
    let holders = headers
        .iter()
        .filter(|(name, value)| holds(&token, name.as_str(), value.as_bytes()));
    for name in holders.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn remove_from_query(token: &Secret, head: &mut Parts) {
    let Some(query) = head.uri.query() else {
        return;
    };
    let token = Finder::new(token.expose());
    let is_holder = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        holds(
            &token,
            &name.to_ascii_lowercase(),
            &percent_decode_str(value).collect::<Vec<_>>(),
        )
    };
    if query.split('&').any(is_holder) {
        let rest: Vec<_> = query.split('&').filter(|pair| !is_holder(pair)).collect();
        let mark = if rest.is_empty() { "" } else { "?" };
        head.uri = format!("{}{mark}{}", head.uri.path(), rest.join("&"))
            .parse()
            .unwrap_or_default();
    }
}

/// Whether the header or parameter `name` has `token` in its `value`.
fn holds(token: &Finder<'_>, name: &str, value: &[u8]) -> bool {
    if token.needle().len() >= SHORTEST_UNMISTAKABLE {
        return token.find(value).is_some();
    }
    is_credential(name) && value.rsplit(|&byte| byte == b' ').next() == Some(token.needle())
}
