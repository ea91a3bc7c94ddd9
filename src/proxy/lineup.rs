//! The order in which one request asks its model's upstreams.
//!
//! The members of a pool are ranked by weighted rendezvous hash of the session. Every replica
//! finds the same ranking with no shared state, so a session stays where its prompt is cached, and
//! the loss of a member moves only that member's sessions.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::health::{Health, Lease, Tolerance};
use crate::config::Upstream;
use crate::record::Chosen;

/// The upstreams that a request has not asked yet.
pub struct Lineup<'a> {
    health: &'a Health,
    /// The model as the client names it.
    model: &'a str,
    waiting: Vec<&'a Upstream>,
    has_pool: bool,
}

/// The upstream to ask now.
pub struct Pick<'a> {
    pub upstream: &'a Upstream,
    /// Why, unless it is simply the next in the file.
    pub chosen: Option<Chosen>,
    pub lease: Lease,
}

impl<'a> Lineup<'a> {
    /// `upstreams` in the order of the file.
    pub fn new(health: &'a Health, upstreams: &'a [Upstream], model: &'a str) -> Self {
        Self {
            health,
            model,
            waiting: upstreams.iter().collect(),
            has_pool: false,
        }
    }

    /// Ranks the members of each pool. `session` is called only if there is one.
    pub fn ranked(mut self, session: impl FnOnce() -> String) -> Self {
        self.has_pool = self
            .waiting
            .windows(2)
            .any(|pair| pair[0].entry == pair[1].entry);
        if self.has_pool {
            let seed = xxh3_64(session().as_bytes());
            self.waiting.sort_by(|a, b| {
                a.entry
                    .cmp(&b.entry)
                    .then_with(|| score(b, seed).total_cmp(&score(a, seed)))
            });
        }
        self
    }

    /// Those that are left, in their ranking.
    pub fn waiting(&self) -> &[&'a Upstream] {
        &self.waiting
    }

    /// Takes the best that is left: the first that neither rests nor is full; else the first that
    /// does not rest; else the first. `loyalty` is what the request puts up with to stay with the
    /// first, and is called only if that one rests or is full.
    pub fn next(&mut self, loyalty: impl FnOnce() -> Tolerance) -> Option<Pick<'a>> {
        let lease = |position: usize, tolerance| {
            let upstream: &Upstream = self.waiting[position];
            let model = upstream.model.as_deref().unwrap_or(self.model);
            self.health
                .lease(upstream, model, tolerance)
                .map(|lease| (position, lease))
        };
        self.waiting.first()?;
        let ((position, lease), obstacle) = match lease(0, Tolerance::Nothing) {
            Ok(first) => (first, None),
            Err(obstacle) => {
                let best = |tolerance| {
                    (0..self.waiting.len()).find_map(|position| lease(position, tolerance).ok())
                };
                let mut tolerances =
                    [Tolerance::Nothing, Tolerance::Full, Tolerance::Resting].into_iter();
                (
                    lease(0, loyalty())
                        .ok()
                        .or_else(|| tolerances.find_map(best))?,
                    Some(obstacle),
                )
            }
        };
        let chosen = obstacle
            .filter(|_| position > 0)
            .or(self.has_pool.then_some(Chosen::Rank));
        Some(Pick {
            upstream: self.waiting.remove(position),
            chosen,
            lease,
        })
    }
}

/// The member with the highest score comes first, which happens in proportion to its weight.
fn score(upstream: &Upstream, session_seed: u64) -> f64 {
    let hash = xxh3_64_with_seed(upstream.name.as_bytes(), session_seed);
    let uniform = ((hash >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
    upstream.weight / -uniform.ln()
}
