//! What a request's path asks for.

use hyper::http::request::Parts;
use hyper::{HeaderMap, Method};
use strum::IntoEnumIterator;

use super::posing::OllamaPath;
use crate::basics::Api;
use crate::wire::protocol;

pub const COUNT_TOKENS: &str = "/messages/count_tokens";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Turn(Api),
    CountTokens,
    Models,
    Ollama(OllamaPath),
    Other,
}

impl Endpoint {
    pub fn of(head: &Parts) -> Self {
        let path = below_base(head.uri.path());
        if let Some(path) = OllamaPath::of(&head.method, path) {
            return Self::Ollama(path);
        }
        match head.method {
            Method::POST if ends_in(path, COUNT_TOKENS) => Self::CountTokens,
            Method::POST => Api::iter()
                .find(|&api| ends_in(path, protocol(api).path))
                .map_or(Self::Other, Self::Turn),
            Method::GET if path == "/models" => Self::Models,
            _ => Self::Other,
        }
    }

    /// The API in whose shape the client expects an error.
    pub fn api(self, headers: &HeaderMap) -> Api {
        match self {
            Self::Turn(api) => api,
            Self::Ollama(_) => Api::Ollama,
            Self::CountTokens => Api::Messages,
            _ if headers.contains_key("anthropic-version") => Api::Messages,
            _ => Api::Chat,
        }
    }
}

/// Whether `path` is `endpoint`, perhaps behind a prefix, as in `/api/v1/chat/completions`. Other
/// APIs have messages too, as in `/threads/ID/messages`, so those must follow a version.
fn ends_in(path: &str, endpoint: &str) -> bool {
    path.strip_suffix(endpoint).is_some_and(|prefix| {
        let last = prefix.trim_end_matches('/').rsplit('/').next();
        prefix.is_empty()
            || endpoint != "/messages"
            || (last.is_some_and(is_version) && !prefix.contains("/threads/"))
    })
}

/// Whether `segment` is like `v1` or `v1beta`.
pub fn is_version(segment: &str) -> bool {
    segment
        .strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(char::is_numeric))
}

/// `path` without Azure's prefix and `/v1`. A base URL typed with one slash or one `/v1` too many
/// must not send turns past the relay.
pub fn below_base(path: &str) -> &str {
    let mut path = path.trim_end_matches('/');
    path = without_segment(path, "openai").unwrap_or(path);
    if let Some(named) = without_segment(path, "deployments") {
        path = named[1..].find('/').map_or(path, |end| &named[end + 1..]);
    }
    while let Some(rest) = without_segment(path, "v1") {
        path = rest;
    }
    &path[path
        .bytes()
        .take_while(|&byte| byte == b'/')
        .count()
        .saturating_sub(1)..]
}

fn without_segment<'a>(path: &'a str, first: &str) -> Option<&'a str> {
    path.trim_start_matches('/')
        .strip_prefix(first)
        .filter(|rest| rest.starts_with('/'))
}
