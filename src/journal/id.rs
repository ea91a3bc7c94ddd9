//! The key of a turn.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

/// Crockford's base 32, which sorts as the numbers do and has no look-alike letters.
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const LENGTH: usize = 20;
const RANDOM_BITS: u32 = 48;

/// Twenty characters that sort by time: the microsecond at which the turn began, then 48 random
/// bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TurnId(u128);

impl TurnId {
    /// A new id for a turn that began at `time`.
    pub fn new(time: Timestamp) -> Self {
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| {
            AtomicU64::new(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)))
        });
        let random =
            xxh3_64(&NEXT.fetch_add(1, Ordering::Relaxed).to_le_bytes()) >> (64 - RANDOM_BITS);
        Self(Self::first_at(time).0 | u128::from(random))
    }

    /// The id that sorts before all turns that began at `time` or later.
    pub(crate) fn first_at(time: Timestamp) -> Self {
        Self(
            u128::from(time.as_microsecond().clamp(0, (1 << 52) - 1).unsigned_abs()) << RANDOM_BITS,
        )
    }

    /// When the turn began.
    pub fn time(self) -> Timestamp {
        Timestamp::from_microsecond((self.0 >> RANDOM_BITS) as i64).unwrap_or_default()
    }

    /// The relay's seed.
    pub fn seed(self) -> u64 {
        self.0 as u64
    }

    /// The id's text, for a header.
    pub fn to_ascii(self) -> [u8; LENGTH] {
        std::array::from_fn(|place| DIGITS[(self.0 >> (5 * (LENGTH - 1 - place))) as usize & 31])
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&String::from_utf8_lossy(&self.to_ascii()))
    }
}

/// The text is not a whole id.
#[derive(Debug, thiserror::Error)]
#[error("not the id of a turn")]
pub struct NotAnId;

impl FromStr for TurnId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let digit = |byte: u8| {
            DIGITS
                .iter()
                .position(|digit| *digit == byte.to_ascii_lowercase())
        };
        let number = text.bytes().try_fold(0, |number: u128, byte| {
            Some(number << 5 | digit(byte)? as u128)
        });
        number
            .filter(|_| text.len() == LENGTH)
            .map(Self)
            .ok_or(NotAnId)
    }
}

impl Serialize for TurnId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TurnId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
