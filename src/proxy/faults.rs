//! What a client is told when an upstream fails.

use std::time::Duration;

use hyper::header::LOCATION;
use hyper::{HeaderMap, StatusCode};
use tokio::time::timeout;

use crate::basics::Api;
use crate::config::Upstream;
use crate::record::End;
use crate::upstream::{Body, Error};
use crate::wire::{Fault, protocol};

const LONGEST_ERROR: usize = 1 << 20;
/// An error's words are at hand when its status is sent, so a failover need not wait long for them.
const ERROR_TIMEOUT: Duration = Duration::from_secs(5);

fn about(upstream: &Upstream, end: End, what: impl std::fmt::Display) -> Fault {
    Fault::new(
        end,
        format_args!("upstream `{}` ({}): {what}", upstream.name, upstream.url),
    )
}

pub fn failed(upstream: &Upstream, error: &Error) -> Fault {
    let end = match error {
        Error::Descriptors => {
            return Fault {
                status: 503,
                ..Fault::new(End::Unreachable, error)
            };
        }
        Error::Stale(_) => End::StaleConnection,
        Error::Broken(_) => End::Dead,
        Error::Timeout(_) => End::Stall,
        _ => End::Unreachable,
    };
    about(upstream, end, error)
}

/// Nothing came for `waited`, the value of `setting`.
pub fn stalled(upstream: &Upstream, waited: Duration, setting: &str) -> Fault {
    about(
        upstream,
        End::Stall,
        format_args!("it sent nothing for {waited:?} (see the setting {setting})"),
    )
}

pub fn shutdown() -> Fault {
    Fault::new(
        End::Shutdown,
        "corrigo shut down before the answer was complete",
    )
}

/// The fault for a redirect. Passed on, it would have the client's SDK carry the key to wherever it
/// points.
pub fn redirected(upstream: &Upstream, status: StatusCode, headers: &HeaderMap) -> Option<Fault> {
    (status.is_redirection() && status != StatusCode::NOT_MODIFIED).then(|| {
        let location = headers.get(LOCATION).and_then(|to| to.to_str().ok()?.split(['?', '#']).next());
        let to = location.filter(|to| !to.contains('@')).unwrap_or("elsewhere");
        let advice =
            "corrigo follows only a redirect that keeps the request and the server: configure the URL that answers";
        about(upstream, End::Rejected, format_args!("it redirects to {to}, and {advice}"))
    })
}

/// As much of an error's `body` as comes promptly. The status stands even if the rest never does.
pub async fn read_error(mut body: Body) -> Vec<u8> {
    let mut said = Vec::new();
    let _cut_short = timeout(ERROR_TIMEOUT, body.read_into(&mut said, LONGEST_ERROR)).await;
    said
}

/// The error `body` of an upstream that was asked in `api`, with advice if the path itself seems to
/// be unknown there.
pub fn explained(upstream: &Upstream, api: Api, status: StatusCode, body: Vec<u8>) -> Vec<u8> {
    if !matches!(
        status,
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
    ) {
        return body;
    }
    let said = Fault::from_provider(api, Some(status.as_u16()), &String::from_utf8_lossy(&body));
    let words = said.message.to_lowercase();
    let advice = match api {
        // "The model `x` does not exist" shows that the path itself was found.
        _ if ["model", "deployment", "with id"]
            .iter()
            .any(|missing| words.contains(missing)) =>
        {
            return body;
        }
        Api::Chat if said.original.is_some() => return body,
        Api::Chat => "check its URL".to_owned(),
        _ => format!("if it has no {api} API, start corrigo with --upstream-api chat"),
    };
    let message = format!(
        "{} (upstream `{}` at {} answered {status}: {advice})",
        said.message, upstream.name, upstream.url
    );
    protocol(api)
        .error_body(&Fault {
            message,
            original: None,
            ..said
        })
        .into_bytes()
}
