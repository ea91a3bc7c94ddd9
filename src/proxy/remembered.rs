//! The mends that have worked for each upstream and model, so that a later turn is not rejected
//! first.
//!
//! This only saves a round trip: a replica that knows nothing finds the same mends and sends the
//! same bytes. Each mend is kept for its [`Reach`] alone, so that one client's rejected
//! `temperature` never costs another client a value that the server would take.

use std::hash::{Hash, Hasher};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::Xxh3;

use super::session;
use crate::basics::Api;
use crate::mend::request::{Mend, Reach};
use crate::relay::Lesson;
use crate::turn::Request;

/// A server may be upgraded, or given another template.
const LIFETIME: Duration = Duration::from_secs(10 * 60);
const MOST_ENTRIES: usize = 4096;
const REACHES: [Reach; 3] = [Reach::Model, Reach::SameToolsAndParameters, Reach::Session];
/// The members that hold words for the model, and so may differ in requests of one form.
const PROMPT_MEMBERS: [&str; 4] = ["messages", "input", "system", "instructions"];

/// A request on its way to one upstream.
pub struct Asking<'a> {
    pub upstream: &'a str,
    /// The API that the upstream is spoken to in.
    pub api: Api,
    /// The model that it is asked for.
    pub model: &'a str,
    pub headers: &'a HeaderMap,
    pub request: &'a Request,
}

impl Asking<'_> {
    /// What all the requests within `reach` of this one share.
    fn key(&self, reach: Reach) -> u128 {
        let mut hash = Xxh3::new();
        (self.upstream, self.api, self.model, reach).hash(&mut hash);
        match reach {
            Reach::Model => {}
            Reach::SameToolsAndParameters => self
                .request
                .members()
                .filter(|(name, _)| !PROMPT_MEMBERS.contains(&&**name))
                .for_each(|(name, value)| (name, value.source()).hash(&mut hash)),
            Reach::Session => hash.write(session::key(self.headers, self.request).as_bytes()),
        }
        hash.digest128()
    }
}

#[derive(Clone)]
struct Entry {
    since: Instant,
    mends: Vec<Mend>,
    /// In a model's entry, the narrower reaches that have entries. The keys of those cost more.
    narrower: Vec<Reach>,
}

/// It holds no memory, and a turn pays nothing for it, until a mend has worked.
#[derive(Default)]
pub struct RememberedMends(OnceLock<Cache<u128, Entry>>);

impl RememberedMends {
    fn entry(&self, asking: &Asking<'_>, reach: Reach) -> Option<Entry> {
        let entry = self.0.get()?.get(&asking.key(reach));
        entry.filter(|entry| entry.since.elapsed() < LIFETIME)
    }

    pub fn recall(&self, asking: &Asking<'_>) -> Vec<Mend> {
        let Some(Entry {
            mut mends,
            narrower,
            ..
        }) = self.entry(asking, Reach::Model)
        else {
            return Vec::new();
        };
        let entries = narrower
            .iter()
            .filter_map(|&reach| self.entry(asking, reach));
        mends.extend(entries.flat_map(|entry| entry.mends));
        mends
    }

    /// Adds the mends that a turn has found. They expire with those that are known already.
    pub fn learn(&self, asking: &Asking<'_>, lesson: &Lesson) {
        let cache = self.0.get_or_init(|| Cache::new(MOST_ENTRIES));
        if lesson.was_memory_wrong {
            for reach in REACHES {
                cache.remove(&asking.key(reach));
            }
        }
        let update = |reach, change: &dyn Fn(&mut Entry)| {
            let mut entry = self.entry(asking, reach).unwrap_or_else(|| Entry {
                since: Instant::now(),
                mends: Vec::new(),
                narrower: Vec::new(),
            });
            change(&mut entry);
            cache.insert(asking.key(reach), entry);
        };
        for (reach, mend) in &lesson.found {
            update(*reach, &|entry| add_once(&mut entry.mends, mend));
            if *reach != Reach::Model {
                update(Reach::Model, &|entry| add_once(&mut entry.narrower, reach));
            }
        }
    }
}

fn add_once<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}
