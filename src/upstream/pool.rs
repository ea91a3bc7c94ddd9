//! Connections that wait for another request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use hyper::Uri;
use hyper::http::uri::Authority;

use super::link::{Http1, Http2, Link};

/// An idle connection outlasts this many sweeps. The next one closes it, before vLLM and Node
/// would, at 5 s.
const HTTP1_IDLE_SWEEPS: u8 = 3;
/// An HTTP/2 server announces its close, so there is no race to stay clear of.
const HTTP2_IDLE: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pool(Mutex<Connections>);

#[derive(Default)]
struct Connections {
    /// Each with the sweeps that have found it here. The most recently used is last.
    idle: Vec<(Box<Http1>, u8)>,
    /// The HTTP/2 connections, which stay here while they are in use.
    shared: Vec<Shared>,
    /// Whether a task is running [`sweep`].
    is_swept: bool,
}

struct Shared {
    origin: Uri,
    link: Http2,
    last_used: Instant,
}

impl Pool {
    fn lock(&self) -> MutexGuard<'_, Connections> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A connection to the origin of `uri` that is not known to have closed.
    pub fn take(&self, uri: &Uri) -> Option<Link> {
        let mut all = self.lock();
        if let Some(at) = all
            .idle
            .iter()
            .rposition(|(link, _)| same_origin(&link.origin, uri))
        {
            return Some(Link::Http1(all.idle.remove(at).0));
        }
        all.shared.retain(|shared| !shared.link.is_closed());
        let shared = all
            .shared
            .iter_mut()
            .find(|shared| same_origin(&shared.origin, uri) && shared.link.has_room())?;
        shared.last_used = Instant::now();
        Some(Link::Http2(shared.link.clone()))
    }

    pub fn put(self: &Arc<Self>, link: Box<Http1>) {
        self.swept().idle.push((link, 0));
    }

    pub fn share(self: &Arc<Self>, uri: &Uri, link: Http2) {
        self.swept().shared.push(Shared {
            origin: uri.clone(),
            link,
            last_used: Instant::now(),
        });
    }

    /// Offers no more of its connections to the origin of `uri`. Streams under way go on.
    pub fn forget(&self, uri: &Uri) {
        let mut all = self.lock();
        all.idle.retain(|(link, _)| !same_origin(&link.origin, uri));
        all.shared
            .retain(|shared| !same_origin(&shared.origin, uri));
    }

    /// The connections, with a task that will close them when they have been idle too long.
    fn swept(self: &Arc<Self>) -> MutexGuard<'_, Connections> {
        let mut all = self.lock();
        if !std::mem::replace(&mut all.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        all
    }
}

async fn sweep(pool: Weak<Pool>) {
    let mut is_swept = true;
    while is_swept {
        tokio::time::sleep(SWEEP).await;
        let Some(pool) = pool.upgrade() else { return };
        let expired;
        (expired, is_swept) = pool.lock().sweep();
        tokio::spawn(close_in_turn(expired));
    }
}

/// Closed all at once, the hundreds that a burst leaves behind would hold up every stream for
/// milliseconds.
async fn close_in_turn(links: Vec<(Box<Http1>, u8)>) {
    for link in links {
        drop(link);
        tokio::task::yield_now().await;
    }
}

impl Connections {
    /// Takes out those that have been idle too long, and says whether any are left.
    fn sweep(&mut self) -> (Vec<(Box<Http1>, u8)>, bool) {
        let now = Instant::now();
        self.idle.iter_mut().for_each(|(_, sweeps)| *sweeps += 1);
        let expired = self
            .idle
            .extract_if(.., |(_, sweeps)| *sweeps > HTTP1_IDLE_SWEEPS)
            .collect();
        self.shared.retain_mut(|shared| {
            if shared.link.streams() > 0 {
                shared.last_used = now;
            }
            !shared.link.is_closed() && now - shared.last_used < HTTP2_IDLE
        });
        self.is_swept = !self.idle.is_empty() || !self.shared.is_empty();
        (expired, self.is_swept)
    }
}

fn same_origin(a: &Uri, b: &Uri) -> bool {
    a.authority().map(Authority::as_str) == b.authority().map(Authority::as_str)
        && a.scheme() == b.scheme()
}
