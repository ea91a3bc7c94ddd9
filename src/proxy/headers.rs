//! Which headers cross the proxy in each direction, and whose key goes where.

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Uri};

use super::Exchange;
use super::endpoint::below_base;
use crate::basics::Api;
use crate::config::{Upstream, names_secret, parameter_name};
use crate::journal::TurnId;
use crate::wire::Fault;

pub const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
pub const API_KEY: HeaderName = HeaderName::from_static("api-key");
const ID: HeaderName = HeaderName::from_static("x-corrigo-id");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const AZURE: &str = "/openai/";

/// One request to an upstream, on behalf of the client's.
pub struct Outbound<'a> {
    pub upstream: &'a Upstream,
    /// The API in which the upstream is asked.
    pub api: Api,
    /// Whether the client used another API.
    pub is_bridged: bool,
    /// The path below `/v1`, unless it is simply the client's.
    pub endpoint: Option<&'a str>,
}

impl Outbound<'_> {
    /// The client's request as the upstream gets it, with `body`.
    pub fn request<B>(&self, exchange: &Exchange, body: B) -> Result<Request<B>, Fault> {
        let mut request = Request::new(body);
        *request.method_mut() = exchange.head.method.clone();
        *request.uri_mut() = self.uri(&exchange.head.uri)?;
        *request.headers_mut() = self.headers(&exchange.head.headers);
        request
            .headers_mut()
            .append(header::VIA, exchange.proxy.via.clone());
        Ok(request)
    }

    fn headers(&self, given: &HeaderMap) -> HeaderMap {
        let credential = self.upstream.credential(self.api);
        let passes_key = self.passes_key();
        let is_withheld = |name: &str| match name {
            // These describe the client's connection, or are set anew for the upstream's.
            "host" | "content-length" | "expect" | "origin" | "referer" | "accept-encoding" => true,
            "authorization" | "x-api-key" | "api-key" | "x-goog-api-key" | "cookie" => !passes_key,
            _ => {
                name.starts_with("x-corrigo-")
                    || (self.is_bridged
                        && (name.starts_with("anthropic-") || name == "openai-beta"))
                    || (!self.is_meant_by_client() && is_credential(name))
            }
        };
        let options = connection_options(given);
        let passing = given
            .iter()
            .filter(|(name, _)| !is_hop_by_hop(name, &options) && !is_withheld(name.as_str()));
        let mut headers = HeaderMap::with_capacity(given.len() + 4);
        for (name, value) in passing {
            headers.append(name, value.clone());
        }
        if let Some((name, value)) = credential {
            headers.insert(name, value);
        } else if self.is_bridged
            && let Some(key) = headers.remove(X_API_KEY)
            && let Ok(bearer) = HeaderValue::from_bytes(&[b"Bearer ", key.as_bytes()].concat())
        {
            // Anthropic's clients send `x-api-key: K`, and a Chat server wants `Bearer K`.
            headers.entry(header::AUTHORIZATION).or_insert(bearer);
        }
        self.upstream.add_headers(&mut headers);
        headers
    }

    /// Whether the request goes out under a key that the client sent in `given`.
    pub fn has_clients_key(&self, given: &HeaderMap) -> bool {
        self.passes_key()
            && [header::AUTHORIZATION, X_API_KEY, API_KEY]
                .iter()
                .any(|name| given.contains_key(name))
    }

    /// Whether the upstream gets the client's key, since it has none configured.
    fn passes_key(&self) -> bool {
        self.is_meant_by_client() && !self.upstream.holds_key()
    }

    /// Whether the client's credentials are for this upstream. Any user of the machine could have
    /// opened the port at which a server was found.
    fn is_meant_by_client(&self) -> bool {
        self.upstream.entry == 0 && !self.upstream.is_found
    }

    /// The upstream's URL for the target that was `given`.
    pub fn uri(&self, given: &Uri) -> Result<Uri, Fault> {
        let url = &self.upstream.url;
        // A prefix such as `/api` fits only the upstream and the API that the client meant.
        let keeps_prefix = |endpoint| {
            self.upstream.entry == 0 && !self.is_bridged && below_base(given.path()) != endpoint
        };
        let endpoint = self.endpoint.filter(|&endpoint| !keeps_prefix(endpoint));
        let path = if given.path().starts_with(AZURE) && !self.is_bridged {
            url.join_azure(given.path(), endpoint.unwrap_or(below_base(given.path())))
        } else {
            url.join(endpoint.unwrap_or(given.path()))
        };
        // A query that was written for another API means nothing to this upstream.
        let pairs = given
            .query()
            .filter(|_| !self.is_bridged)
            .into_iter()
            .flat_map(|query| query.split('&'));
        let may_pass = |pair: &&str| {
            self.passes_key() || !is_credential(&parameter_name(pair).to_ascii_lowercase())
        };
        url.uri(path, pairs.filter(may_pass)).map_err(|error| {
            Fault::rejection(
                400,
                "invalid_target",
                format!("the request's target: {error}"),
            )
        })
    }
}

/// Whether `name` holds a secret, or names the account that goes with one, as `openai-project`
/// does.
pub fn is_credential(name: &str) -> bool {
    names_secret(name) || name.contains("organization") || name.contains("project")
}

/// The further names that `Connection` makes hop-by-hop.
fn connection_options(headers: &HeaderMap) -> Vec<HeaderName> {
    let options = headers
        .get_all(header::CONNECTION)
        .iter()
        .flat_map(|list| list.as_bytes().split(|&b| b == b','));
    let named = options
        .map(<[u8]>::trim_ascii)
        .filter(|option| !option.eq_ignore_ascii_case(b"keep-alive"));
    named
        .filter_map(|name| HeaderName::from_bytes(name).ok())
        .collect()
}

fn is_hop_by_hop(name: &HeaderName, options: &[HeaderName]) -> bool {
    matches!(
        name.as_str(),
        "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade"
    ) || name.as_str().starts_with("proxy-")
        || options.contains(name)
}

/// Removes the upstream's headers that the client must not get. Those describe a connection or
/// an origin that is not the client's.
pub fn keep_for_client(headers: &mut HeaderMap) {
    let options = connection_options(headers);
    let is_dropped = |name: &&HeaderName| {
        is_hop_by_hop(name, &options)
            || matches!(name.as_str(), "alt-svc" | "strict-transport-security")
            || name.as_str().starts_with("access-control-")
            || name.as_str().starts_with("x-corrigo-")
    };
    while let Some(name) = headers.keys().find(is_dropped).cloned() {
        headers.remove(name);
    }
}

/// Copies what `head` borrows from hyper's read buffer, so that a long stream does not keep those 8
/// KB alive.
pub fn detach(head: &mut Parts) {
    for value in head.headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
    if let Some(copy) = head
        .uri
        .path_and_query()
        .and_then(|target| target.as_str().parse().ok())
    {
        head.uri = copy;
    }
}

/// Gives a response its id, unless it has one.
pub fn identify(headers: &mut HeaderMap, id: impl FnOnce() -> TurnId) {
    if !headers.contains_key(ID)
        && let Ok(id) = HeaderValue::from_maybe_shared(Bytes::from_owner(id().to_ascii()))
    {
        headers.entry(REQUEST_ID).or_insert_with(|| id.clone());
        headers.insert(ID, id);
    }
}
