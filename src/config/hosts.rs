//! The names that the two listeners answer to.

use std::net::IpAddr;

/// Whether the value of a `Host` header is safe from DNS rebinding, which needs a name that its
/// author controls.
pub fn is_own_host(allow_hosts: &[String], host: &str) -> bool {
    let name = name_of(host);
    let is = |known: &str| known == "*" || known.eq_ignore_ascii_case(name);
    name.parse::<IpAddr>().is_ok()
        || ["localhost", "host.docker.internal"].into_iter().any(is)
        || allow_hosts.iter().any(|allowed| is(allowed))
}

/// Whether the value of a `Host` header is a name that only a private network resolves, such as a
/// service's.
pub fn is_private_host(host: &str) -> bool {
    super::url::is_private(&name_of(host).to_ascii_lowercase())
}

fn name_of(host: &str) -> &str {
    // The last colon of `[::1]` starts no port.
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
        .map_or(host, |(name, _)| name);
    name.trim_matches(['[', ']']).trim_end_matches('.')
}
