//! The threads that serve the proxy's connections.
//!
//! Each has a runtime and a pool of its own, so a chunk never changes threads. A thread is filled
//! before the next is started: one that finds several sockets ready when it wakes spends less on
//! each.

use std::io;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::offload::lower_priority;
use super::purge::{self, Purger};
use super::{Current, Phase, Proxy, Terms, accept, serve};
use crate::upstream::Client;

/// At 50 tokens a second each, this many streams take under half of a core.
const CONNECTIONS_TO_FILL: usize = 512;

/// The sockets are checked after this many polls, even if tasks keep waking each other, as those of
/// a busy HTTP/2 stream do.
const POLLS_BETWEEN_EVENTS: u32 = 16;

/// A thread that runs tasks until this is dropped.
pub struct Thread {
    pub handle: Handle,
    _stop: oneshot::Sender<()>,
}

impl Thread {
    pub fn start(name: &str) -> io::Result<Self> {
        let mut builder = Builder::new_current_thread();
        let runtime = builder
            .enable_all()
            .event_interval(POLLS_BETWEEN_EVENTS)
            .on_thread_start(lower_priority)
            .build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || {
                let _dropped = runtime.block_on(stopped);
                runtime.shutdown_background();
            })?;
        Ok(Self {
            handle,
            _stop: stop,
        })
    }

    /// `listener`, for the tasks of this thread.
    pub fn adopt(&self, listener: std::net::TcpListener) -> io::Result<TcpListener> {
        let _context = self.handle.enter();
        TcpListener::from_std(listener)
    }
}

pub struct Workers {
    current: Arc<Current<Proxy>>,
    /// The first also accepts.
    workers: Vec<Worker>,
    threads: Vec<Thread>,
    most: usize,
}

struct Worker {
    handle: Handle,
    /// Each of the worker's connections holds a clone, so the reference count counts them.
    client: Arc<Client>,
}

impl Workers {
    /// Serves `listener` until the proxy drains. Dropping the thread that this returns ends every
    /// connection.
    pub fn start(
        current: Arc<Current<Proxy>>,
        listener: std::net::TcpListener,
    ) -> io::Result<Thread> {
        let (first, proxy) = (Thread::start("proxy")?, current.get());
        let listener = first.adopt(listener)?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let most = proxy.config.workers.unwrap_or_else(cores);
        let (workers, listening) = (vec![Worker::on(&first, &proxy)], proxy.lifecycle.hold());
        let mut pool = Self {
            current,
            workers,
            threads: Vec::new(),
            most,
        };
        first.handle.spawn(async move {
            pool.listen(listener).await;
            drop(listening);
            // The other threads last as long as this one.
            std::future::pending::<()>().await;
        });
        Ok(first)
    }

    async fn listen(&mut self, listener: TcpListener) {
        let (lifecycle, memory) = (
            Arc::clone(&self.current.get().lifecycle),
            Arc::clone(&self.current.get().memory),
        );
        let (mut purger, mut ticks) = (Purger::default(), tokio::time::interval(purge::INTERVAL));
        loop {
            tokio::select! {
                _ = ticks.tick() => purger.tick(memory.take_peak(), self.workers.iter().map(|each| &each.handle)),
                stream = accept(&listener) => self.assign(stream.into_std()),
                () = lifecycle.reached(Phase::Draining) => break,
            }
        }
        // To their clients, connections in the backlog are accepted already.
        let Ok(listener) = listener.into_std() else {
            return;
        };
        for stream in listener.incoming().map_while(Result::ok) {
            self.assign(stream.set_nonblocking(true).map(|()| stream));
        }
    }

    fn assign(&mut self, stream: io::Result<std::net::TcpStream>) {
        let (current, lifecycle) = (
            Arc::clone(&self.current),
            Arc::clone(&self.current.get().lifecycle),
        );
        let (terms, hold) = (Terms::of(&current.get().config), lifecycle.hold());
        let Some(worker) = self.choose() else { return };
        let client = Arc::clone(&worker.client);
        worker.handle.spawn(async move {
            if let Ok(stream) = stream.and_then(TcpStream::from_std) {
                let respond = |request| current.get().respond(Client::clone(&client), request);
                serve(stream, terms, &lifecycle, respond).await;
            }
            drop(hold);
        });
    }

    /// The first worker with room; failing that, a new one; failing that, the least busy.
    fn choose(&mut self) -> Option<&Worker> {
        let has_room = |worker: &Worker| worker.connections() < CONNECTIONS_TO_FILL;
        if !self.workers.iter().any(has_room)
            && self.workers.len() < self.most
            && let Ok(thread) = Thread::start("proxy")
        {
            self.workers.push(Worker::on(&thread, &self.current.get()));
            self.threads.push(thread);
        }
        let least_busy = || {
            self.workers
                .iter()
                .min_by_key(|worker| worker.connections())
        };
        self.workers
            .iter()
            .find(|worker| has_room(worker))
            .or_else(least_busy)
    }
}

impl Worker {
    fn on(thread: &Thread, proxy: &Proxy) -> Self {
        Self {
            handle: thread.handle.clone(),
            client: Arc::new(Client::new(Arc::clone(&proxy.network))),
        }
    }

    fn connections(&self) -> usize {
        Arc::strong_count(&self.client) - 1
    }
}
