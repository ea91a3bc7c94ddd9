//! The key that all turns of one conversation share. A pool ranks its members by it, and records
//! are filtered by it.

use hyper::header::{HeaderMap, HeaderName};
use xxhash_rust::xxh3::Xxh3;

use crate::journal::clip;
use crate::turn::Request;

/// The headers in which harnesses name their session, the most telling first.
static HEADERS: [HeaderName; 5] = [
    HeaderName::from_static("x-claude-code-session-id"),
    HeaderName::from_static("session-id"),
    HeaderName::from_static("session_id"),
    HeaderName::from_static("x-session-id"),
    HeaderName::from_static("x-session-affinity"),
];

/// The session of `request`: the first of a session header, the body's `prompt_cache_key`, and a
/// hash of the first user message. Every replica finds the same one.
///
/// The system prompt is no part of it, since all sessions of a harness share that, and some hold
/// the time. Nor is the client's key or address, which a whole fleet shares.
pub fn key(headers: &HeaderMap, request: &Request) -> String {
    named(headers).map_or_else(|| of_body(request), str::to_owned)
}

/// The session that the headers name, if any.
pub fn named(headers: &HeaderMap) -> Option<&str> {
    HEADERS
        .iter()
        .filter_map(|name| headers.get(name)?.to_str().ok())
        .find(|value| !value.is_empty())
        .map(clip)
}

/// The session of a request whose headers name none.
pub fn of_body(request: &Request) -> String {
    let cache_key = request.member("prompt_cache_key").text();
    if !cache_key.is_empty() {
        return clip(&cache_key).to_owned();
    }
    // Only the texts count: a harness moves its `cache_control` marks from turn to turn.
    let mut hash = Xxh3::new();
    request
        .history
        .first_user_texts()
        .iter()
        .for_each(|text| hash.update(text.decode().as_bytes()));
    format!("{:016x}", hash.digest())
}

#[cfg(test)]
mod tests {
    use hyper::header::HeaderValue;
    use serde_json::{Value, json};

    use super::*;
    use crate::basics::Api;
    use crate::wire::protocol;

    fn key_of(api: Api, headers: &[(&'static str, &'static str)], body: &Value) -> String {
        let pair = |&(name, value)| {
            (
                HeaderName::from_static(name),
                HeaderValue::from_static(value),
            )
        };
        key(
            &headers.iter().map(pair).collect(),
            &protocol(api).read(body.to_string().into()),
        )
    }

    #[test]
    fn a_header_comes_before_the_cache_key() {
        let body =
            json!({"messages": [{"role": "user", "content": "Hi"}], "prompt_cache_key": "body"});
        assert_eq!(
            key_of(
                Api::Chat,
                &[("x-session-id", "later"), ("session_id", "earlier")],
                &body
            ),
            "earlier"
        );
        assert_eq!(key_of(Api::Chat, &[("session-id", "")], &body), "body");
    }

    #[test]
    fn only_the_text_of_the_first_user_message_is_hashed() {
        let chat = |time: &str, task: &str| {
            let messages =
                json!([{"role": "system", "content": time}, {"role": "user", "content": task}]);
            key_of(Api::Chat, &[], &json!({"messages": messages}))
        };
        assert_eq!(chat("09:00", "Fix it"), chat("09:01", "Fix it"));
        assert_ne!(chat("09:00", "Fix it"), chat("09:00", "Test it"));

        let marked =
            json!([{"type": "text", "text": "Fix it", "cache_control": {"type": "ephemeral"}}]);
        let later = json!({"system": "09:02", "messages": [
            {"role": "user", "content": marked},
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": "Thanks"},
        ]});
        assert_eq!(key_of(Api::Messages, &[], &later), chat("09:00", "Fix it"));
        assert_eq!(
            key_of(Api::Responses, &[], &json!({"input": "Fix it"})),
            chat("09:00", "Fix it")
        );
    }
}
