//! Keys and tokens.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use subtle::ConstantTimeEq;

use super::{Origin, Problem};

/// A key or a token, fit for a header. The type has no `Display`, and its `Debug` hides it.
#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    /// A new token of 128 random bits.
    pub fn random() -> std::io::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes)).into()))
    }

    /// The key in the file at `path`. The path may be the key itself, pasted by mistake, so the
    /// error does not repeat it.
    pub(super) fn read(path: &Path, origin: &Origin) -> Result<Self, Problem> {
        let key = std::fs::read_to_string(path)
            .map_err(|error| error.to_string())
            .and_then(|text| text.trim_start_matches('\u{feff}').parse());
        key.map_err(|error| Problem::at(origin, format!("the key's file: {error}")))
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `given` is this secret, in a time that does not tell how close it came.
    pub fn matches(&self, given: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(given).into()
    }
}

/// Whether a header or a query parameter called `name`, in small letters, may hold a secret.
/// Gateways invent their own, such as `x-portkey-api-key`, so this goes by words in the name.
pub fn names_secret(name: &str) -> bool {
    ["key", "auth", "token", "secret", "signature"]
        .iter()
        .any(|word| name.contains(word))
}

impl FromStr for Secret {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(
                "a key or token is printable ASCII with no spaces, and not empty".to_owned(),
            );
        }
        Ok(Self(text.into()))
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.matches(other.0.as_bytes())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
