//! Who may use the inspector. Loopback alone is no defence: any web page can make a browser call
//! it.

use hyper::StatusCode;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::{Admin, Failure, parameter};
use crate::config::is_own_host;

impl Admin {
    /// Rejects a foreign `Host` or `Origin`.
    pub(super) fn check_site(&self, head: &Parts) -> Result<(), Failure> {
        let reject = |message: &str| Err(Failure(StatusCode::FORBIDDEN, message.to_owned()));
        let host = host(head);
        if !is_own_host(&self.config.allow_hosts, host) {
            return reject("this Host is not allowed: add its name to allow_hosts");
        }
        let is_allowed = |origin: &str| {
            origin
                .split_once("://")
                .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
                || self
                    .config
                    .allow_origins
                    .iter()
                    .any(|allowed| allowed.eq_ignore_ascii_case(origin))
        };
        if !head
            .headers
            .get_all(header::ORIGIN)
            .iter()
            .all(|origin| origin.to_str().is_ok_and(is_allowed))
        {
            return reject("this Origin is not allowed: add it to allow_origins");
        }
        Ok(())
    }

    /// Takes the token from the query, a bearer header or the cookie. The query earns the cookie,
    /// so that the page can drop the token from its address.
    pub(super) fn check_token(&self, head: &Parts) -> Result<Option<HeaderValue>, Failure> {
        // Browsers share cookies among the ports of a host.
        let port = host(head)
            .rsplit_once(':')
            .and_then(|(_, port)| port.parse::<u16>().ok());
        let cookie = format!("corrigo_{}=", port.unwrap_or_default());
        if parameter(head, "token").is_some_and(|token| self.token.matches(token.as_bytes())) {
            let (token, secure) = (
                self.encoded_token(),
                if self.config.tls.is_some() {
                    "; Secure"
                } else {
                    ""
                },
            );
            return Ok(
                format!("{cookie}{token}; Path=/; HttpOnly; SameSite=Strict{secure}")
                    .try_into()
                    .ok(),
            );
        }
        let values = |name| {
            head.headers
                .get_all(name)
                .into_iter()
                .filter_map(|value| value.to_str().ok())
        };
        let bearers =
            values(header::AUTHORIZATION).filter_map(|value| Some(value.split_once(' ')?.1.into()));
        let cookies = values(header::COOKIE).flat_map(|cookies| cookies.split(';'));
        let cookies = cookies.filter_map(|pair| {
            percent_decode_str(pair.trim().strip_prefix(&cookie)?)
                .decode_utf8()
                .ok()
        });
        if cookies
            .chain(bearers)
            .any(|token| self.token.matches(token.as_bytes()))
        {
            return Ok(None);
        }
        let message =
            "the inspector needs its token: open the URL that corrigo printed when it started";
        Err(Failure(StatusCode::UNAUTHORIZED, message.to_owned()))
    }
}

fn host(head: &Parts) -> &str {
    let from_header = head
        .headers
        .get(header::HOST)
        .and_then(|host| host.to_str().ok());
    from_header
        .or(head.uri.authority().map(|authority| authority.as_str()))
        .unwrap_or_default()
}
