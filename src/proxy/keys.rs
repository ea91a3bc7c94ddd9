//! Takes keys out of errors, since some providers repeat the one that they reject.

use hyper::HeaderMap;
use memchr::memchr2_iter;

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
            let (key, mut hidden, mut read) = (key.as_bytes(), Vec::new(), 0);
            for start in memchr2_iter(key[0], b'\\', error) {
                let rest = || key.iter().try_fold(&error[start..], after_spelling);
                if let Some(rest) = (start >= read).then(rest).flatten() {
                    hidden.extend_from_slice(&error[read..start]);
                    hidden.extend_from_slice(b"[key]");
                    read = error.len() - rest.len();
                }
            }
            if read > 0 {
                hidden.extend_from_slice(&error[read..]);
                *error = hidden;
            }
        }
    }
}

/// What follows `byte` at the start of `text`. JSON may escape the signs of a key, so that `a/b+c`
/// is `a\/b\u002Bc`, and a router that quotes such an error doubles each backslash.
fn after_spelling<'a>(text: &'a [u8], byte: &u8) -> Option<&'a [u8]> {
    let is_backslash = |byte: &&u8| **byte == b'\\';
    let backslashes = text.iter().take(3).take_while(is_backslash).count();
    // `\n` is no spelling of `n`.
    if backslashes == 0 || byte.is_ascii_alphanumeric() {
        return text.strip_prefix(&[*byte]);
    }
    if is_backslash(&byte) {
        return text.get(backslashes..);
    }
    let escaped = &text[backslashes..];
    escaped.strip_prefix(&[*byte]).or_else(|| {
        let (code, rest) = escaped.split_at_checked(5)?;
        (code.eq_ignore_ascii_case(format!("u{byte:04x}").as_bytes())).then_some(rest)
    })
}
