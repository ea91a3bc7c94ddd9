//! Why a turn cannot be delivered, in words that each API's encoder can pass on.

use std::borrow::Cow;

use crate::basics::Api;
use crate::json::Raw;
use crate::record::End;

/// The status that an error's code or type stands for. An error inside a stream has no status of
/// its own.
const STATUSES: [(&str, u16); 9] = [
    ("rate_limit_exceeded", 429),
    ("rate_limit_error", 429),
    ("rate_limited", 429),
    ("too_many_requests", 429),
    ("too_many_requests_error", 429),
    ("resource_exhausted", 429),
    ("context_length_exceeded", 400),
    ("invalid_prompt", 400),
    ("invalid_request_error", 400),
];

/// An error for the client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// What it means for the attempt.
    pub end: End,
    /// The status to answer with, if no header has gone out yet.
    pub status: u16,
    /// What happened. A provider's message is kept word for word, since harnesses act on its
    /// wording.
    pub message: String,
    /// The provider's code for it, or ours for a bad request.
    pub code: Option<String>,
    /// The provider's error object, and the API that it is written in.
    pub original: Option<(Api, String)>,
    /// The provider's whole response, if that had an error status, and the API that it is written
    /// in.
    pub response: Option<Box<(Api, Vec<u8>)>>,
    /// The provider's `usage` object beside its error: what the failed turn is billed.
    pub usage: Option<String>,
}

impl Fault {
    /// A failure that corrigo found itself. Some harnesses retry only a message that starts with
    /// "server error". A cancelled turn must not come again, so it gets a status that is not
    /// retried.
    pub fn new(end: End, cause: impl std::fmt::Display) -> Self {
        if end == End::Cancelled {
            return Self {
                end,
                ..Self::rejection(400, "cancelled", cause.to_string())
            };
        }
        let status = match end {
            End::Stall => 504,
            End::Shutdown => 503,
            _ => 502,
        };
        Self {
            end,
            status,
            message: format!("server error: {cause}"),
            code: None,
            original: None,
            response: None,
            usage: None,
        }
    }

    /// A request that corrigo itself turns down.
    pub fn rejection(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self {
            end: End::Rejected,
            status,
            message: message.into(),
            code: Some(code.to_owned()),
            original: None,
            response: None,
            usage: None,
        }
    }

    /// The stream ended before the turn did.
    pub fn unfinished() -> Self {
        Self::new(
            End::Dead,
            "the provider's stream ended before the turn was finished",
        )
    }

    /// Checks that an event's `data` is JSON. Skipping a damaged event could leave a valid but
    /// different command.
    pub fn check_event(data: &str) -> Result<Raw<'_>, Self> {
        Raw::parse_with_non_finite(data)
            .ok_or_else(|| Self::new(End::Dead, "the provider sent an event that is not JSON"))
    }

    /// A provider's error, from a body or an event in any of the shapes in use. `status` is the
    /// response's, if that was no success.
    pub fn from_provider(api: Api, status: Option<u16>, body: &str) -> Self {
        let (error, usage) = error_and_usage(body);
        let [message, code, kind, metadata] = error.fields(["message", "code", "type", "metadata"]);
        let status = status.or_else(|| implied_status(error)).unwrap_or(502);
        let mut words = words_of(error, body).into_owned();
        // OpenRouter says only "Provider returned error", and keeps that provider's body in
        // `metadata.raw`.
        let raw = metadata.get("raw");
        let inner_body = raw.text_or_source();
        let (inner, _) = error_and_usage(&inner_body);
        if !raw.is_blank() {
            words = format!("{words}: {}", words_of(inner, &inner_body));
        }
        let [inner_code, inner_kind] = inner.fields(["code", "type"]);
        Self {
            end: End::Rejected,
            status,
            message: if words.is_empty() {
                format!("the provider answered {status}")
            } else {
                words
            },
            code: [code, kind, inner_code, inner_kind]
                .into_iter()
                .find_map(Raw::as_str)
                .map(Into::into),
            original: (!message.is_blank()).then(|| (api, error.source().to_owned())),
            response: None,
            usage: None,
        }
        .with_usage(usage)
    }

    /// The error of a provider that answered with `status` and `body`.
    pub fn from_response(api: Api, status: u16, body: &[u8]) -> Self {
        Self {
            response: Some(Box::new((api, body.to_vec()))),
            ..Self::from_provider(api, Some(status), &String::from_utf8_lossy(body))
        }
    }

    /// All that the error says of its cause, in lower case: its message, code, type and
    /// parameter, and the list of findings that a validator puts beside "Validation Error".
    pub fn words(&self) -> String {
        let error = self
            .original
            .as_ref()
            .map_or(Raw::NULL, |(_, error)| Raw::new(error));
        let [kind, parameter] = error.fields(["type", "param"]).map(Raw::text);
        // "invalid_request_error" is the type of nearly every rejection, and would make each say
        // "invalid".
        let labels = [self.code.as_deref().unwrap_or_default(), &kind, &parameter];
        let labels = labels
            .into_iter()
            .filter(|label| !label.ends_with("request_error"));
        // An error may quote a whole request, and its cause comes first.
        fn start_of(text: &str) -> &str {
            &text[..text.floor_char_boundary(4096)]
        }
        let body = self
            .response
            .as_deref()
            .and_then(|(_, body)| str::from_utf8(body).ok());
        let body = body.and_then(Raw::parse_object).unwrap_or(Raw::NULL);
        let findings = [body, error]
            .into_iter()
            .flat_map(|holder| holder.fields(["errors", "details"]));
        let findings = findings
            .filter(|list| !list.is_blank())
            .map(|list| start_of(list.source()));
        // What llama.cpp quotes after these is the request's text.
        let message = ["; last read: ", "; messages = "]
            .iter()
            .fold(&*self.message, |text, quote| {
                text.split_once(quote).map_or(text, |(cause, _)| cause)
            });
        std::iter::once(start_of(message))
            .chain(findings)
            .chain(labels)
            .collect::<Vec<_>>()
            .join(" ")
            .to_lowercase()
    }

    /// The text of the member `key` of the provider's error, or of the error that a router has
    /// wrapped in it.
    pub fn member(&self, key: &str) -> Option<String> {
        let error = Raw::new(&self.original.as_ref()?.1);
        let wrapped = error.get("metadata").get("raw");
        let wrapped = wrapped.text_or_source();
        [error, error_and_usage(&wrapped).0]
            .into_iter()
            .find_map(|error| error.get(key).as_str())
            .map(Into::into)
    }

    /// The provider's own response, if it is written in `api`.
    pub fn body_in(&self, api: Api) -> Option<&[u8]> {
        self.response
            .as_deref()
            .filter(|(origin, _)| *origin == api)
            .map(|(_, body)| body.as_slice())
    }

    /// This fault with the provider's `usage`, if that is an object.
    #[must_use]
    pub fn with_usage(self, usage: Raw<'_>) -> Self {
        Self {
            usage: usage.is_object().then(|| usage.to_string()),
            ..self
        }
    }

    /// The provider's own error object, if it is written in `api`.
    pub fn original_in(&self, api: Api) -> Option<Raw<'_>> {
        self.original
            .as_ref()
            .filter(|(origin, _)| *origin == api)
            .map(|(_, source)| Raw::new(source))
    }

    /// The status for a client of `api`. Claude Code answers a 400 with a plainer request, so it is
    /// told of a cancelled turn with 499.
    pub fn status_in(&self, api: Api) -> u16 {
        match (self.end, api) {
            (End::Cancelled, Api::Messages) => 499,
            _ => self.status,
        }
    }

    /// Whether the same request could succeed later, or elsewhere.
    pub fn is_transient(&self) -> bool {
        self.status == 429 || self.status >= 500
    }
}

/// The error in `body`, which may be nested, flat or wrapped in a list, and the usage beside it.
fn error_and_usage(body: &str) -> (Raw<'_>, Raw<'_>) {
    let value = Raw::parse_with_non_finite(body).unwrap_or(Raw::NULL);
    let value = value.items().next().unwrap_or(value);
    let [error, usage] = value.fields(["error", "usage"]);
    (if error.is_blank() { value } else { error }, usage)
}

/// What `error` says, or else the whole `body` that it came in.
fn words_of<'a>(error: Raw<'a>, body: &'a str) -> Cow<'a, str> {
    let [message, detail] = error.fields(["message", "detail"]);
    [message, detail, error]
        .into_iter()
        .find_map(Raw::as_str)
        .unwrap_or(body.trim().into())
}

/// The status that `error` names, as in `"code": 429` or `"code": "429"`, or that its code or type
/// stands for.
fn implied_status(error: Raw<'_>) -> Option<u16> {
    let members = error.fields(["code", "status_code", "status", "type"]);
    let members = members.map(|member| member.escaped().unwrap_or(member.source()));
    let named = members
        .iter()
        .filter_map(|member| member.parse().ok())
        .find(|status| (400..600).contains(status));
    let row = |member: &&str| {
        STATUSES
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(member))
    };
    named.or_else(|| members.iter().find_map(row).map(|(_, status)| *status))
}
