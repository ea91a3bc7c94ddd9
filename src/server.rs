//! A whole corrigo in this process: both listeners and the audit, on threads of their own.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::admin::Admin;
use crate::audit::Audit;
use crate::config::{Config, Problems, Sources};
use crate::proxy::{self, Current, Lifecycle, Phase, Proxy, Terms, Thread, Workers};
use crate::upstream::Network;

/// How long the errors that a shutdown ends turns with may take to reach slow clients.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// A process that has just been told to stop takes a moment to close its listener.
const BIND_TRIES: usize = 10;
const BETWEEN_BINDS: Duration = Duration::from_millis(50);
const READY_TIMEOUT: Duration = Duration::from_secs(1);

/// A running proxy. Dropped without [`Server::drain`], it cuts its connections.
pub struct Server {
    address: SocketAddr,
    admin_address: SocketAddr,
    proxy: Arc<Current<Proxy>>,
    admin: Arc<Current<Admin>>,
    audit: Arc<Audit>,
    proxy_thread: Thread,
    /// Apart from the proxy's, so that neither the inspector nor a scrape holds up a stream.
    admin_thread: Thread,
}

impl Server {
    /// Binds both listeners and starts serving. The caller needs no runtime.
    pub fn start(config: Config) -> anyhow::Result<Self> {
        // A stream takes two descriptors, and the usual soft limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open descriptors");
        }
        let listener = bind(config.listen, "listen")?;
        let admin_listener = match proxy::bind(config.admin) {
            Ok(listener) => Some(listener),
            Err(error) if error.kind() == ErrorKind::AddrInUse && is_held_by_draining(&config) => {
                None
            }
            Err(_) => Some(bind(config.admin, "admin")?),
        };
        // Growing the table of descriptors stalls a process for milliseconds once it has threads,
        // so it grows now.
        #[cfg(unix)]
        drop(rustix::io::fcntl_dupfd_cloexec(&listener, 4095));
        let (address, network) = (listener.local_addr()?, Arc::new(Network::of(&config)));
        let admin_address = admin_listener
            .as_ref()
            .map_or(Ok(config.admin), std::net::TcpListener::local_addr)?;
        let audit = Audit::open(&config, &network)?;
        let admin = Current::new(Admin::new(
            Arc::clone(&audit),
            config.clone(),
            reachable(address),
        )?);

        let admin_thread = Thread::start("admin")?;
        let admin_listener = admin_listener
            .map(|listener| admin_thread.adopt(listener))
            .transpose()?;
        admin_thread.handle.spawn(serve_admin(
            admin_listener,
            admin_address,
            Arc::clone(&admin),
        ));

        let proxy = Current::new(Proxy::new(config, Arc::clone(&audit), network)?);
        let proxy_thread = Workers::start(Arc::clone(&proxy), listener)?;
        Ok(Self {
            address,
            admin_address,
            proxy,
            admin,
            audit,
            proxy_thread,
            admin_thread,
        })
    }

    /// Reads `sources` again, and returns the configuration that new requests then get. If they
    /// have a mistake, nothing changes.
    pub fn reload(&self, sources: &Sources) -> Result<Config, Problems> {
        let (running, metrics) = (self.proxy.get(), self.audit.metrics());
        let config = running
            .config()
            .reload(sources)
            .inspect_err(|_| metrics.observe_reload(false))?;
        self.audit.configure(&config);
        self.proxy.replace(running.reconfigured(config.clone()));
        self.admin
            .replace(self.admin.get().reconfigured(config.clone()));
        metrics.observe_reload(true);
        Ok(config)
    }

    /// The proxy's URL for a client on this machine, with no path.
    pub fn origin(&self) -> String {
        format!(
            "{}://{}",
            self.proxy.get().config().scheme(),
            reachable(self.address)
        )
    }

    /// The inspector's URL, with its token.
    pub fn inspector_url(&self) -> String {
        self.admin.get().url(reachable(self.admin_address))
    }

    /// The audit of the server's turns.
    pub fn audit(&self) -> &Arc<Audit> {
        &self.audit
    }

    /// Fails readiness, stops accepting, lets open requests finish for up to `drain_timeout`, ends
    /// the rest in an error, and writes out the records. Draining begins at once, and any runtime
    /// can await its end.
    pub fn drain(self) -> impl Future<Output = ()> + Send + 'static {
        let Self {
            proxy,
            admin,
            audit,
            proxy_thread,
            admin_thread,
            ..
        } = self;
        let (lifecycle, drain_timeout) = (
            Arc::clone(proxy.get().lifecycle()),
            proxy.get().config().drain_timeout,
        );
        admin.get().fail_readiness();
        lifecycle.advance(Phase::Draining);
        let draining = admin_thread.handle.spawn(async move {
            if timeout(drain_timeout, lifecycle.released()).await.is_err() {
                tracing::warn!("drain_timeout has passed: ending the open requests");
                lifecycle.advance(Phase::Overdue);
                let _some_are_not_reading = timeout(LAST_WRITE_TIMEOUT, lifecycle.released()).await;
            }
            // The turns that this cuts off are recorded as they are dropped.
            drop(proxy_thread);
            let _some_are_stuck = timeout(LAST_WRITE_TIMEOUT, lifecycle.released()).await;
            tokio::task::spawn_blocking(move || audit.close()).await
        });
        async move {
            let _a_panic_is_in_the_log = draining.await;
            drop(admin_thread);
        }
    }
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<std::net::TcpListener> {
    for _ in 1..BIND_TRIES {
        match proxy::bind(address) {
            Ok(listener) => return Ok(listener),
            Err(error) if error.kind() == ErrorKind::AddrInUse => std::thread::sleep(BETWEEN_BINDS),
            Err(_) => break,
        }
    }
    proxy::bind(address)
        .with_context(|| format!("cannot listen on {address} (choose another with --{flag})"))
}

/// Whether the admin port is that of a corrigo that drains, and so will be free soon. Under TLS the
/// certificate need not be one that this process trusts, so the answer is taken to be yes.
fn is_held_by_draining(config: &Config) -> bool {
    let ask = || {
        let mut socket = TcpStream::connect_timeout(&reachable(config.admin), READY_TIMEOUT)?;
        socket.set_read_timeout(Some(READY_TIMEOUT))?;
        socket.write_all(b"GET /ready HTTP/1.0\r\n\r\n")?;
        io::read_to_string(socket.take(4096))
    };
    config.tls.is_some() || ask().is_ok_and(|answer| answer.ends_with("\r\n\r\ndraining\n"))
}

async fn bind_when_free(address: SocketAddr) -> TcpListener {
    tracing::warn!(
        "another process holds {address}: the admin listener starts when that port is free"
    );
    loop {
        match proxy::bind(address).and_then(TcpListener::from_std) {
            Ok(listener) => return listener,
            Err(_) => sleep(BETWEEN_BINDS).await,
        }
    }
}

/// An address that stands for all interfaces cannot be connected to everywhere.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            std::net::Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

/// The admin listener outlasts a drain, so that probes and scrapes see it.
async fn serve_admin(
    listener: Option<TcpListener>,
    address: SocketAddr,
    admin: Arc<Current<Admin>>,
) {
    let listener = match listener {
        Some(listener) => listener,
        None => bind_when_free(address).await,
    };
    loop {
        let (stream, admin) = (proxy::accept(&listener).await, Arc::clone(&admin));
        let terms = Terms::of(&admin.get().config);
        tokio::spawn(async move {
            proxy::serve(stream, terms, &Lifecycle::default(), |request| {
                admin.get().respond(request)
            })
            .await;
        });
    }
}
