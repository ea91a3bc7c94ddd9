//! The requests that a policy or `max_steps` turns down before any provider is asked.

use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::endpoint::{Endpoint, below_base, is_version};
use crate::config::Config;
use crate::settings::{Policy, Settings};
use crate::turn::Request;
use crate::wire::Fault;

/// The paths that take a body and generate no text.
const WITHOUT_TEXT: [&str; 19] = [
    "/embeddings",
    "/embedding",
    "/embed",
    "/rerank",
    "/reranking",
    "/score",
    "/classify",
    "/pooling",
    "/moderations",
    "/tokenize",
    "/detokenize",
    "/apply-template",
    "/responses/input_tokens",
    "/audio/speech",
    "/audio/transcriptions",
    "/audio/translations",
    "/images/generations",
    "/images/edits",
    "/files",
];

/// The last segments of the paths that describe a server or an account.
const DESCRIPTIONS: [&str; 9] = [
    "models", "info", "props", "health", "version", "metrics", "key", "credits", "hello",
];
/// The segments below which anything may be fetched.
const COLLECTIONS: [&str; 2] = ["models", "files"];

/// Under a policy that can deny, refuses a path that is only forwarded and might give a call.
/// Servers have many such paths, also to fetch a stored turn, so the others are allowed by name.
pub fn check_path(config: &Config, endpoint: Endpoint, head: &Parts) -> Result<(), Fault> {
    let is_forwarded = matches!(endpoint, Endpoint::Other | Endpoint::CountTokens);
    if !is_forwarded || !config.policies().any(Policy::fails_closed) {
        return Ok(());
    }
    let path = below_base(head.uri.path());
    let is_harmless = match head.method {
        Method::DELETE | Method::OPTIONS | Method::HEAD => true,
        Method::GET => fetches_no_turn(&percent_decode_str(path).decode_utf8_lossy()),
        // A server that goes by the start of a path could take any other prefix for its endpoint.
        _ if endpoint == Endpoint::CountTokens => path.split('/').rev().skip(2).all(is_base),
        _ => WITHOUT_TEXT.contains(&path.strip_prefix("/api").map_or(path, below_base)),
    };
    if is_harmless {
        return Ok(());
    }
    Err(unchecked("the answers on this path"))
}

/// Whether `segment` only belongs to a base URL, as those of `/api/anthropic/v1` do.
fn is_base(segment: &str) -> bool {
    matches!(segment, "" | "api" | "anthropic") || is_version(segment)
}

/// Whether `path` is sure to have no stored turn, as `/api/v0/models/qwen` is.
fn fetches_no_turn(path: &str) -> bool {
    // A server could take `/models/../responses/ID` or `/responses/ID?/models` for another path.
    let is_plain = |letter: char| letter.is_alphanumeric() || "/-_.:@".contains(letter);
    let mut segments = path.split('/');
    let last = segments.clone().next_back().unwrap_or_default();
    let first = segments.find(|segment| !is_base(segment));
    path.chars().all(is_plain)
        && !path.contains("..")
        && (DESCRIPTIONS.contains(&last) || first.is_some_and(|it| COLLECTIONS.contains(&it)))
}

/// Refuses a turn that is past `max_steps`, or whose calls the policy could not check.
pub fn check_turn(request: &Request, settings: &Settings) -> Result<(), Fault> {
    if settings
        .max_steps
        .is_some_and(|most| request.history.steps() >= most)
    {
        // Harnesses retry or compact if a message holds `500`, `429` or "limit", so this one has no
        // figure.
        let message = "this run has used all of its steps since the last user message (max_steps)";
        return Err(Fault::rejection(400, "max_steps", message));
    }
    if !settings.policy.can_deny() {
        return Ok(());
    }
    if request.several_choices {
        return Err(unchecked("several choices (n above 1)"));
    }
    let mut members = request.members();
    members.try_for_each(|(key, value)| match &*key {
        "functions" if !value.is_blank() => Err(unchecked("calls to `functions` (use `tools`)")),
        "background" if value.is_true() => Err(unchecked("a response in the background")),
        _ => Ok(()),
    })
}

fn unchecked(what: &str) -> Fault {
    let message = format!("corrigo has a tool policy, and cannot check {what}");
    Fault::rejection(400, "unsupported_by_policy", message)
}
