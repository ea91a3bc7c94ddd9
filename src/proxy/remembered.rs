//! The mends that have worked for each upstream and model, so that a later turn is not rejected
//! first.
//!
//! This only saves a round trip: a replica that knows nothing finds the same mends and sends the
//! same bytes.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use crate::basics::Api;
use crate::mend::request::Mend;

/// A server may be upgraded, or given another template.
const LIFETIME: Duration = Duration::from_secs(10 * 60);
const MOST_MODELS: usize = 1024;
/// A client chooses the model's name, so its length must not decide the memory in use.
const LONGEST_MODEL: usize = 512;

/// An upstream's name, the API that it is spoken to in, and its model.
pub type Key = (Arc<str>, Api, String);

/// It holds no memory, and a turn pays nothing for it, until a mend has worked.
#[derive(Default)]
pub struct RememberedMends(OnceLock<Cache<Key, (Instant, Vec<Mend>)>>);

impl RememberedMends {
    pub fn recall(&self, key: impl FnOnce() -> Key) -> Vec<Mend> {
        let known = self.0.get().and_then(|cache| cache.get(&key()));
        known
            .filter(|(since, _)| since.elapsed() < LIFETIME)
            .map(|(_, mends)| mends)
            .unwrap_or_default()
    }

    /// Adds the mends that a turn has `found`. They expire with those that are known already.
    pub fn remember<'a>(&self, key: impl FnOnce() -> Key, found: impl Iterator<Item = &'a Mend>) {
        let mut found = found.peekable();
        let Some(key) = found
            .peek()
            .map(|_| key())
            .filter(|key| key.2.len() <= LONGEST_MODEL)
        else {
            return;
        };
        let cache = self.0.get_or_init(|| Cache::new(MOST_MODELS));
        let known = cache
            .get(&key)
            .filter(|(since, _)| since.elapsed() < LIFETIME);
        let (since, mut mends) = known.unwrap_or_else(|| (Instant::now(), Vec::new()));
        mends.extend(found.cloned());
        mends.sort();
        mends.dedup();
        cache.insert(key, (since, mends));
    }
}
