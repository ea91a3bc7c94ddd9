//! How the cause of a failure, and the kind of a server, are told from what it sends.

use super::rejections::{OLLAMA_FINGERPRINT, has_signs};
use crate::record::FailureCause::{self, *};

/// Each cause with the statuses that it can have, or none for any, and the terms that its error
/// must hold, as in [`rejections`](super::rejections). The first row that fits counts.
#[rustfmt::skip]
const CAUSES: &[(FailureCause, &[u16], &[&str])] = &[
    (Quota, &[402], &[]),
    (Quota, &[], &["insufficient_quota|credit balance|insufficient balance|insufficient credit"]),
    (RateLimit, &[429], &[]),
    (Key, &[401, 403], &[]),
    (Key, &[400], &["api key|api_key|api-key", "invalid|not valid|incorrect|missing"]),
    (OutOfMemory, &[], &["out of memory|more system memory|failed to allocate|unable to allocate"]),
    (UnknownModel, &[400, 404], &["model|deployment", "not found|not_found|does not exist|unknown model|invalid model|not a valid model"]),
    (UnknownPath, &[404, 405], &[]),
    (UnknownPath, &[], &["it redirects to"]),
    (Timeout, &[408, 504], &[]),
    (Overloaded, &[503, 529], &[]),
    (Overloaded, &[], &["overloaded"]),
    // llama.cpp answers 500 to a history that its template does not take.
    (BadRequest, &[500], &["jinja|template|raise_exception"]),
];

/// The cause of a provider's error with this `status` and these `words`, in lower case.
pub fn cause_of(status: u16, words: &str) -> FailureCause {
    let row = CAUSES.iter().find(|(_, statuses, terms)| {
        (statuses.is_empty() || statuses.contains(&status)) && has_signs(words, terms)
    });
    let otherwise = if status < 500 {
        BadRequest
    } else {
        ServerError
    };
    row.map_or(otherwise, |(cause, ..)| *cause)
}

/// The name of Ollama in a record.
pub const OLLAMA: &str = "Ollama";

/// The server that writes this `system_fingerprint`: `fp_ollama`, `vllm-0.36.0-…`, or the number
/// and the commit of a build of llama.cpp, as in `b7010-1a2b3c4`.
pub fn server_of(fingerprint: &str) -> Option<&'static str> {
    let (stem, _) = fingerprint.split_once('-').unwrap_or((fingerprint, ""));
    let is_build = |number: &str| number.parse::<u32>().is_ok() && fingerprint != stem;
    match stem {
        OLLAMA_FINGERPRINT => Some(OLLAMA),
        "vllm" => Some("vLLM"),
        _ if stem.strip_prefix('b').is_some_and(is_build) => Some("llama.cpp"),
        _ => None,
    }
}
