//! Who may use the proxy, and for what.

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use memchr::memmem;
use percent_encoding::percent_decode_str;

use super::{Proxy, client_keys, client_limits, response};
use crate::config::{Config, is_own_host, is_private_host};
use crate::wire::Fault;

/// Checks a request before its body is read, and takes the client's key out of it. The client is
/// left in the request's extensions, for [`client_limits::client_of`].
pub fn admit(proxy: &Proxy, head: &mut Parts) -> Result<(), Fault> {
    let (config, headers) = (&proxy.config, &head.headers);
    // This process's own `Via` shows that its upstream leads back to it.
    if headers
        .get_all(header::VIA)
        .iter()
        .any(|via| memmem::find(via.as_bytes(), proxy.via.as_bytes()).is_some())
    {
        let message = "this request has been through this corrigo before: its upstream must be the provider, not itself";
        return Err(Fault::rejection(508, "proxy_loop", message));
    }
    if head.uri.authority().is_some() || !is_plain_path(head.uri.path()) {
        return Err(Fault::rejection(
            400,
            "invalid_target",
            "the request's target must be a path, with no `..` in it",
        ));
    }
    if !headers.get_all(header::HOST).iter().all(|host| {
        host.to_str()
            .is_ok_and(|to| admits(config, &head.method, to))
    }) {
        return Err(Fault::rejection(
            403,
            "host_not_allowed",
            "this Host is not allowed: add its name to allow_hosts",
        ));
    }
    if headers.contains_key(header::ORIGIN) && allowed_origin(config, headers).is_none() {
        return Err(Fault::rejection(
            403,
            "origin_not_allowed",
            "this Origin is not allowed: add it to allow_origins",
        ));
    }
    if headers
        .get(header::UPGRADE)
        .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        return Err(Fault::rejection(
            426,
            "websocket_unsupported",
            "corrigo does not speak WebSocket: use HTTP",
        ));
    }
    if !is_preflight(head)
        && let Some(client) = client_keys::identify(config, head)?
    {
        client_limits::check_target(&client, head)?;
        head.extensions.insert(client);
    }
    Ok(())
}

/// A provider would resolve `..` in any of its spellings, and so leave the configured base.
fn is_plain_path(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    path.starts_with('/')
        && !decoded
            .split(['/', '\\', ';'])
            .any(|segment| segment == "..")
}

/// Off loopback the proxy cannot know what it is called, so it rejects only what a page could send
/// after rebinding its name. Such a page has a public name and no client token, and its browser
/// adds `Origin` to all but `GET` and `HEAD`.
fn admits(config: &Config, method: &Method, host: &str) -> bool {
    let is_no_page = || {
        !matches!(*method, Method::GET | Method::HEAD)
            || config.requires_key()
            || is_private_host(host)
    };
    is_own_host(&config.allow_hosts, host)
        || (config.allow_hosts.is_empty() && !config.listen.ip().is_loopback() && is_no_page())
}

/// The request's `Origin`, if it has one that is allowed.
pub fn allowed_origin<'a>(config: &Config, headers: &'a HeaderMap) -> Option<&'a HeaderValue> {
    let origin = headers.get(header::ORIGIN)?;
    let allows = |allowed: &String| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes());
    config.allow_origins.iter().any(allows).then_some(origin)
}

/// A browser sends no key with this question, and it never goes to a provider.
pub fn is_preflight(head: &Parts) -> bool {
    head.method == Method::OPTIONS
        && head
            .headers
            .contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

pub fn preflight(asked: &HeaderMap) -> Response<Vec<u8>> {
    let questions = [
        (
            header::ACCESS_CONTROL_REQUEST_METHOD,
            header::ACCESS_CONTROL_ALLOW_METHODS,
        ),
        (
            header::ACCESS_CONTROL_REQUEST_HEADERS,
            header::ACCESS_CONTROL_ALLOW_HEADERS,
        ),
    ];
    let granted = questions
        .into_iter()
        .filter_map(|(question, answer)| Some((answer, asked.get(question)?.clone())));
    let lifetime = (
        header::ACCESS_CONTROL_MAX_AGE,
        HeaderValue::from_static("600"),
    );
    response(
        StatusCode::NO_CONTENT,
        granted.chain([lifetime]).collect(),
        Vec::new(),
    )
}

/// Lets a page of `origin` read the response.
pub fn expose_to(origin: HeaderValue, headers: &mut HeaderMap) {
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("*"),
    );
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}
