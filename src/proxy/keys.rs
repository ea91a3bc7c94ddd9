//! Takes keys out of errors, since some providers repeat the one that they reject.

use hyper::HeaderMap;
use memchr::memmem;

use super::headers::is_credential;
use crate::config::Upstream;

/// Local servers take a word or a letter for a key, which any message may hold by chance.
const SHORTEST: usize = 8;

/// Keys that must not be repeated.
pub struct Keys(Vec<String>);

impl Keys {
    /// The configured keys of `upstreams`.
    pub fn of<'a>(upstreams: impl IntoIterator<Item = &'a Upstream>) -> Self {
        Self(
            upstreams
                .into_iter()
                .flat_map(Upstream::secrets)
                .map(str::to_owned)
                .collect(),
        )
    }

    /// These, and the credentials among a client's `headers`.
    pub fn and_clients(mut self, headers: &HeaderMap) -> Self {
        let credentials = headers
            .iter()
            .filter(|(name, _)| is_credential(name.as_str()));
        // The key is the last word of a value such as `Bearer sk-123`.
        self.0
            .extend(credentials.filter_map(|(_, value)| {
                Some(value.to_str().ok()?.rsplit(' ').next()?.to_owned())
            }));
        self
    }

    /// Puts `[key]` in the place of each in `error`.
    pub fn hide(&self, error: &mut Vec<u8>) {
        for key in self.0.iter().filter(|key| key.len() >= SHORTEST) {
            if memmem::find(error, key.as_bytes()).is_some() {
                *error = String::from_utf8_lossy(error)
                    .replace(key, "[key]")
                    .into_bytes();
            }
        }
    }
}
