//! A provider's base URL, in the forms that people paste.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::http::uri::{Authority, Scheme};
use percent_encoding::percent_decode_str;

use super::{Secret, names_secret};
use crate::basics::Api;

/// What may follow the base in a pasted URL, and what a client whose own base lacks `/v1` asks for.
const ENDPOINTS: [&str; 6] = [
    "/chat/completions",
    "/completions",
    "/responses",
    "/messages",
    "/models",
    "/embeddings",
];

/// The base URL of an upstream. `Display` and `Debug` show no password and no value of the query.
#[derive(Clone)]
pub struct BaseUrl {
    /// The scheme and the authority.
    origin: Uri,
    /// What stands for the client's `/v1`, with no slash at its end.
    path: String,
    /// Whether `path` may be a base for Anthropic's clients, which add `/v1` themselves.
    lacks_version: bool,
    query: String,
    /// The user and password, encoded for `Authorization: Basic`.
    pub(super) login: Option<Secret>,
    /// The URL was that of `/chat/completions` or of `/api/chat` itself.
    pub(super) named_api: Option<Api>,
}

impl BaseUrl {
    /// The name or address to connect to, with no brackets around an IPv6 address.
    pub fn host(&self) -> &str {
        self.origin
            .host()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
    }

    /// Whether the server is on this machine or the user's own network.
    pub fn is_private(&self) -> bool {
        is_private(self.host())
    }

    /// The scheme and authority alone.
    pub fn origin(&self) -> Uri {
        self.origin.clone()
    }

    /// The URL of `path` at this server. The query is the base URL's own, and then those `pairs` of
    /// a client's query whose names the base URL does not set.
    pub fn uri<'a>(
        &self,
        mut path: String,
        pairs: impl IntoIterator<Item = &'a str>,
    ) -> hyper::http::Result<Uri> {
        if !self.query.is_empty() {
            path.extend(["?", &self.query]);
        }
        for pair in pairs {
            if !self
                .query
                .split('&')
                .any(|own| parameter_name(own) == parameter_name(pair))
            {
                path.extend([if path.contains('?') { "&" } else { "?" }, pair]);
            }
        }
        hyper::http::uri::Builder::from(self.origin())
            .path_and_query(path)
            .build()
    }

    /// The upstream's path for the client's `path`. A path outside the API, such as `/health`, is
    /// taken to stand beside `/v1`, unless it starts with the base URL's own path.
    pub fn join(&self, path: &str) -> String {
        let is_endpoint = ENDPOINTS
            .iter()
            .any(|endpoint| below(path, endpoint).is_some());
        let base = self.path.as_str();
        match below(path, "/v1").or(is_endpoint.then_some(path)) {
            // `/coding` and `/v1/messages` make `/coding/v1/messages`.
            Some(rest) if self.lacks_version && below(rest, "/messages").is_some() => {
                [base, "/v1", rest].concat()
            }
            Some("") if base.is_empty() => "/".to_owned(),
            // `/api/v1` and `/v1/models` make `/api/v1/models`.
            Some(rest) => [base, rest].concat(),
            // `/api/v1` and `/api/v1/key` make `/api/v1/key`.
            None if below(path, base).is_some() => path.to_owned(),
            // `/api/v1` and `/api/chat` make `/api/chat`.
            None if base.ends_with("/api/v1") && path.starts_with("/api/") => {
                [base.trim_end_matches("/api/v1"), path].concat()
            }
            // `/api/v1` and `/health` make `/api/health`.
            None => [base.strip_suffix("/v1").unwrap_or(base), path].concat(),
        }
    }

    /// The upstream's path for `path` of a client of Azure, which asks for `endpoint`.
    pub fn join_azure(&self, path: &str, endpoint: &str) -> String {
        let joined = self.join(&format!("/v1{endpoint}"));
        // Azure's older API names the deployment in the path. The client's stands unless the base
        // URL names one.
        if joined.starts_with("/openai/") && !joined.starts_with("/openai/deployments/") {
            path.to_owned()
        } else {
            joined
        }
    }

    /// The credentials that the URL itself carries.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        // Azure signs a URL with `sig=` or `code=`. In a header, as in `x-claude-code-session-id`,
        // such a short word means nothing.
        let is_secret =
            |name: &str| names_secret(name) || name.contains("sig") || name.contains("code");
        let pairs = self
            .query
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        let values = pairs
            .filter(move |(name, _)| is_secret(&name.to_ascii_lowercase()))
            .map(|(_, value)| value);
        values.chain(self.login.as_ref().map(Secret::expose))
    }

    pub(super) fn is_azure(&self) -> bool {
        is_azure(self.host()) || self.path.starts_with("/openai/deployments/")
    }
}

impl FromStr for BaseUrl {
    type Err = String;

    /// The error does not repeat the text, which may hold a key.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |why: &str| format!("{why}; a base URL looks like http://localhost:8000/v1");
        let text = text.trim().trim_matches(['"', '\'', '<', '>']);
        let (scheme, rest) = match text
            .split_once("://")
            .filter(|(scheme, _)| !scheme.contains(['/', '?']))
        {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => {
                (Some(Scheme::HTTP), rest)
            }
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => {
                (Some(Scheme::HTTPS), rest)
            }
            Some(_) => return Err(invalid("the scheme is neither http nor https")),
            None => (None, text),
        };
        let uri: Uri = format!("http://{rest}")
            .parse()
            .map_err(|_| invalid("this is not a URL"))?;
        let authority = uri.authority().map_or("", Authority::as_str);
        // `user:password@host:8000`
        let (login, address) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(login, at)| (Some(login), at));
        let authority: Authority = address
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| invalid("there is no host"))?;
        let host = authority.host();
        if host.is_empty() || host.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(invalid("there is no host"));
        }
        if host != authority.as_str() && authority.port_u16().is_none_or(|port| port == 0) {
            return Err(invalid("the port is not a number from 1 to 65535"));
        }

        // A pasted `/v1/chat/completions` has `/v1` as its base.
        let given = uri.path().trim_end_matches('/');
        let ollama_base = given.strip_suffix("/api/chat");
        let given = ollama_base.unwrap_or(given);
        let endpoint = ENDPOINTS
            .into_iter()
            .find(|endpoint| given.ends_with(endpoint));
        let path = endpoint
            .and_then(|end| given.strip_suffix(end))
            .map_or_else(|| api_path(host, given), str::to_owned);
        let is_plain = is_private(host) && authority.port_u16() != Some(443);
        let scheme = scheme.unwrap_or(if is_plain {
            Scheme::HTTP
        } else {
            Scheme::HTTPS
        });
        Ok(Self {
            origin: format!("{scheme}://{authority}")
                .parse()
                .map_err(|_| invalid("this is not a URL"))?,
            lacks_version: endpoint != Some("/messages") && !has_version(&path),
            path,
            query: uri.query().unwrap_or_default().to_owned(),
            login: login
                .filter(|login| !login.is_empty())
                .map(basic)
                .transpose()?,
            named_api: ollama_base
                .map(|_| Api::Ollama)
                .or((endpoint == Some("/chat/completions")).then_some(Api::Chat)),
        })
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.origin.to_string().trim_end_matches('/'),
            self.path
        )?;
        if self.query.is_empty() {
            Ok(())
        } else {
            f.write_str("?…")
        }
    }
}

impl fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The name in a query's `name=value`.
pub fn parameter_name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}

/// Completes a path that was given without its version.
fn api_path(host: &str, given: &str) -> String {
    match (host, given) {
        ("openrouter.ai", "" | "/v1") => "/api/v1".to_owned(),
        ("generativelanguage.googleapis.com", "" | "/v1beta") => "/v1beta/openai".to_owned(),
        (_, "") if is_azure(host) => "/openai/v1".to_owned(),
        (_, "" | "/api" | "/openai") => format!("{given}/v1"),
        _ if given.ends_with("/anthropic") => format!("{given}/v1"),
        _ => given.to_owned(),
    }
}

fn has_version(path: &str) -> bool {
    path.split("/v")
        .skip(1)
        .any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// What follows the whole segments of `prefix` in `path`.
fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn basic(login: &str) -> Result<Secret, String> {
    let colon = (!login.contains(':')).then_some(b':');
    BASE64_STANDARD
        .encode(percent_decode_str(login).chain(colon).collect::<Vec<u8>>())
        .parse()
}

fn is_azure(host: &str) -> bool {
    [
        ".openai.azure.com",
        ".cognitiveservices.azure.com",
        ".services.ai.azure.com",
    ]
    .iter()
    .any(|end| host.ends_with(end))
}

fn ip(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || ip(host).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// With no scheme given, only a host on the user's own network is spoken to in the clear.
pub(super) fn is_private(host: &str) -> bool {
    is_loopback(host)
        || match ip(host) {
            Some(IpAddr::V4(ip)) => ip.is_private(),
            Some(IpAddr::V6(ip)) => ip.is_unique_local(),
            None => {
                !host.contains('.')
                    || [".local", ".internal", ".lan", ".svc"]
                        .iter()
                        .any(|end| host.ends_with(end))
            }
        }
}
