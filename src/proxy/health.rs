//! What this process knows of each upstream: how many requests it has open, and whether it rests
//! after a failure. A rest only moves an upstream to the end of the order.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hyper::header::RETRY_AFTER;
use hyper::{HeaderMap, StatusCode};
use prometheus::{IntCounter, IntGauge};

use crate::config::Upstream;
use crate::journal::clip;
use crate::metrics::Metrics;
use crate::quirks::REQUESTS_OWN_FAULTS;
use crate::quirks::rejections::{SWALLOWINGS, has_signs};
use crate::record::{Chosen, End};
use crate::wire::Fault;

const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// Stalls, broken answers and 5xx in a row that count as much as one failed connection.
const STRIKES_TO_REST: u32 = 3;
/// Clients choose the names of models, so only this many can rest at one upstream.
const MOST_RESTING_MODELS: usize = 256;

/// The upstreams by name. With only one there is no order to change, and this is empty.
#[derive(Clone, Default)]
pub struct Health(HashMap<Arc<str>, Arc<Member>>);

pub struct Member {
    name: Arc<str>,
    url: String,
    state: Mutex<State>,
    is_resting: IntGauge,
    rests: IntCounter,
}

#[derive(Default)]
struct State {
    open: usize,
    strikes: u32,
    /// The length of the last rest, until an answer is whole again.
    last_rest: Duration,
    rest: Option<Rest>,
    /// The rests that `Retry-After` asked for.
    model_rests: HashMap<String, Rest>,
    /// The number of leases so far.
    leases: u64,
    /// That number when the last rest began. Those leases say nothing of the time since.
    leases_before_rest: u64,
}

struct Rest {
    until: Instant,
    /// The lease of the one request that tries the upstream once the time is up.
    trial: Option<u64>,
}

/// One request's use of an upstream. The request counts as open until this is dropped.
#[derive(Default)]
pub struct Lease(Option<Held>);

struct Held {
    member: Arc<Member>,
    model: String,
    number: u64,
}

/// What a request puts up with to get a lease.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerance {
    Nothing,
    Full,
    Resting,
}

impl Health {
    /// The health of `upstreams`. What was known `before` a reload stays, unless the URL is new.
    pub fn new(upstreams: &[Upstream], before: &Self, metrics: &Metrics) -> Self {
        let member = |upstream: &Upstream| {
            let (name, url) = (Arc::clone(&upstream.name), upstream.url.to_string());
            let known = before
                .0
                .get(&name)
                .filter(|known| known.url == url)
                .cloned();
            known.unwrap_or_else(|| {
                let is_resting = metrics.upstream_resting.with_label_values(&[&*name]);
                let rests = metrics.upstream_rests.with_label_values(&[&*name]);
                Arc::new(Member {
                    name,
                    url,
                    state: Mutex::default(),
                    is_resting,
                    rests,
                })
            })
        };
        let members = upstreams.iter().filter(|_| upstreams.len() > 1).map(member);
        let health = Self(
            members
                .map(|member| (Arc::clone(&member.name), member))
                .collect(),
        );
        let is_kept = |old: &Arc<Member>| {
            health
                .0
                .get(&old.name)
                .is_some_and(|new| Arc::ptr_eq(old, new))
        };
        before
            .0
            .values()
            .filter(|old| !is_kept(old))
            .for_each(|old| old.is_resting.set(0));
        health
    }

    /// A lease on `upstream` for `model`, or what is wrong with that upstream now.
    pub fn lease(
        &self,
        upstream: &Upstream,
        model: &str,
        tolerance: Tolerance,
    ) -> Result<Lease, Chosen> {
        let Some(member) = self.0.get(&upstream.name) else {
            return Ok(Lease(None));
        };
        let (mut state, model) = (member.lock(), clip(model));
        let is_resting = state
            .rests(model)
            .any(|rest| rest.trial.is_some() || rest.until > Instant::now());
        if is_resting && tolerance < Tolerance::Resting {
            return Err(Chosen::Resting);
        }
        if upstream.max_open.is_some_and(|most| state.open >= most) && tolerance < Tolerance::Full {
            return Err(Chosen::Full);
        }
        (state.open, state.leases) = (state.open + 1, state.leases + 1);
        let number = state.leases;
        state
            .rests(model)
            .filter(|_| !is_resting)
            .for_each(|rest| rest.trial = Some(number));
        Ok(Lease(Some(Held {
            member: Arc::clone(member),
            model: model.to_owned(),
            number,
        })))
    }
}

impl Member {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Requests that were open together fail together, and make one rest between them.
    fn rest(&self, mut state: MutexGuard<'_, State>) {
        let now = Instant::now();
        if state.rest.as_ref().is_none_or(|rest| rest.until <= now) {
            let length = (state.last_rest * 2).clamp(FIRST_REST, LONGEST_REST);
            (state.last_rest, state.rest) = (
                length,
                Some(Rest {
                    until: now + length,
                    trial: None,
                }),
            );
            state.leases_before_rest = state.leases;
            self.is_resting.set(1);
            self.rests.inc();
            drop(state);
            tracing::warn!(
                "upstream `{}` has failed, so others are asked first for {length:?}",
                self.name
            );
        }
    }

    fn strike(&self) {
        let mut state = self.lock();
        state.strikes = state.strikes.saturating_add(1);
        if state.strikes >= STRIKES_TO_REST {
            self.rest(state);
        }
    }
}

impl State {
    /// The rests that hold for `model`, whether or not their time is up.
    fn rests(&mut self, model: &str) -> impl Iterator<Item = &mut Rest> {
        self.rest.iter_mut().chain(self.model_rests.get_mut(model))
    }
}

impl Lease {
    /// The head of an answer has come, which ends each rest whose time is up.
    pub fn answered(&self) {
        let Some(Held { member, model, .. }) = &self.0 else {
            return;
        };
        let (mut state, is_over) = (member.lock(), |rest: &Rest| rest.until <= Instant::now());
        if state.rest.take_if(|rest| is_over(rest)).is_some() {
            member.is_resting.set(0);
        }
        if state.model_rests.get(model).is_some_and(is_over) {
            state.model_rests.remove(model);
        }
    }

    /// The answer was a success to its end. A server that is shutting down still finishes its open
    /// streams, so one that began before a rest does not end it.
    pub fn completed(&self) {
        let Some(Held { member, number, .. }) = &self.0 else {
            return;
        };
        let mut state = member.lock();
        if *number > state.leases_before_rest {
            (state.strikes, state.last_rest, state.rest) = (0, Duration::ZERO, None);
            member.is_resting.set(0);
        }
    }

    /// The answer was an error. A limit on a key that the client sent concerns that client alone.
    pub fn rejected(
        &self,
        status: StatusCode,
        retry_after: Option<Duration>,
        body: &[u8],
        has_clients_key: bool,
    ) {
        let Some(Held { member, model, .. }) = &self.0 else {
            return;
        };
        match (status.as_u16(), retry_after) {
            (429, Some(_)) if has_clients_key => {}
            (429 | 503, Some(wait)) => {
                let (mut state, now) = (member.lock(), Instant::now());
                if state.model_rests.len() >= MOST_RESTING_MODELS {
                    state.model_rests.retain(|_, rest| rest.until > now);
                }
                if state.model_rests.len() < MOST_RESTING_MODELS {
                    state.model_rests.insert(
                        model.clone(),
                        Rest {
                            until: now + wait.min(LONGEST_REST),
                            trial: None,
                        },
                    );
                    member.rests.inc();
                }
            }
            // One session with a poisoned history must not rest every member of a pool.
            (500, _) if is_requests_own_fault(body) => {}
            // 501 is the answer to a path that the server was not started with.
            (500 | 502.., _) => member.strike(),
            _ => {}
        }
    }

    /// There was no answer, or only part of one.
    pub fn failed(&self, fault: &Fault) {
        let Some(Held { member, .. }) = &self.0 else {
            return;
        };
        match fault.end {
            // A 503 here is corrigo's own lack of descriptors.
            End::Unreachable if fault.status != 503 => member.rest(member.lock()),
            End::Stall | End::Dead => member.strike(),
            _ => {}
        }
    }
}

/// A trial that has told nothing, as when its client hangs up, falls to the next request.
impl Drop for Held {
    fn drop(&mut self) {
        let mut state = self.member.lock();
        state.open -= 1;
        state
            .rests(&self.model)
            .filter(|rest| rest.trial == Some(self.number))
            .for_each(|rest| rest.trial = None);
    }
}

/// The wait that `headers` ask for, as in `7`, `0.5` or `Wed, 21 Oct 2026 07:28:00 GMT`.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || {
        jiff::fmt::rfc2822::parse(text)
            .ok()
            .map(|date| date.timestamp().duration_since(jiff::Timestamp::now()))
    };
    let seconds = text
        .parse::<f64>()
        .ok()
        .or_else(|| Some(until_date()?.as_secs_f64()))?;
    Duration::try_from_secs_f64(seconds.min(LONGEST_REST.as_secs_f64())).ok()
}

/// Whether an error is about its request, or about a call that the model wrote in answer to it.
fn is_requests_own_fault(body: &[u8]) -> bool {
    let words = String::from_utf8_lossy(body).to_lowercase();
    let mut known = REQUESTS_OWN_FAULTS.iter();
    known.any(|known| words.contains(known))
        || SWALLOWINGS.iter().any(|row| has_signs(&words, row.signs))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Sources};

    #[test]
    fn a_rest_doubles_to_a_minute_and_one_request_tries_its_end() {
        let text = "journal = 'off'\n[upstreams.a]\nurl = 'a'\n[upstreams.b]\nurl = 'b'".to_owned();
        let upstreams = Config::load(&Sources {
            text: Some(text),
            ..Sources::default()
        })
        .unwrap()
        .upstreams;
        let health = Health::new(&upstreams, &Health::default(), &Metrics::new().unwrap());
        let (member, unreachable) = (&health.0["a"], Fault::new(End::Unreachable, "down"));
        let lease = || health.lease(&upstreams[0], "m", Tolerance::Nothing);
        let (mut trial, neighbour) = (lease().unwrap(), lease().unwrap());
        for seconds in [5, 10, 20, 40, 60, 60] {
            trial.failed(&unreachable);
            neighbour.failed(&unreachable);
            assert_eq!(member.lock().last_rest.as_secs(), seconds);
            assert!(lease().is_err());
            member.lock().rest.as_mut().unwrap().until = Instant::now();
            drop(lease().unwrap());
            trial = lease().unwrap();
            assert_eq!(lease().err(), Some(Chosen::Resting));
        }
        trial.answered();
        assert!(lease().is_ok() && member.is_resting.get() == 0);
    }
}
