//! A whole corrigo in this process: both listeners and the audit, on threads of their own.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::admin::Admin;
use crate::audit::Audit;
use crate::config::Config;
use crate::proxy::{self, Lifecycle, Phase, Proxy, Thread, Workers};
use crate::upstream::Network;

/// How long the errors that a shutdown ends turns with may take to reach slow clients.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// A running proxy. Dropped without [`Server::drain`], it cuts its connections.
pub struct Server {
    address: SocketAddr,
    admin_address: SocketAddr,
    admin: Arc<Admin>,
    audit: Arc<Audit>,
    lifecycle: Arc<Lifecycle>,
    drain_timeout: Duration,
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
        let (listener, admin_listener) = (bind(config.listen, "listen")?, bind(config.admin, "admin")?);
        // Growing the table of descriptors stalls a process for milliseconds once it has threads,
        // so it grows now.
        #[cfg(unix)]
        drop(rustix::io::fcntl_dupfd_cloexec(&listener, 4095));
        let (address, admin_address) = (listener.local_addr()?, admin_listener.local_addr()?);
        let (drain_timeout, network) = (config.drain_timeout, Arc::new(Network::of(&config)));
        let audit = Audit::open(&config, &network)?;
        let admin = Admin::new(Arc::clone(&audit), config.clone(), reachable(address))?;

        let admin_thread = Thread::start("admin")?;
        let admin_listener = admin_thread.adopt(admin_listener)?;
        admin_thread.handle.spawn(serve_admin(admin_listener, Arc::clone(&admin)));

        let proxy = Proxy::new(config, Arc::clone(&audit), network)?;
        let lifecycle = Arc::clone(proxy.lifecycle());
        let proxy_thread = Workers::start(proxy, listener)?;
        Ok(Self { address, admin_address, admin, audit, lifecycle, drain_timeout, proxy_thread, admin_thread })
    }

    /// The proxy's URL for a client on this machine, with no path.
    pub fn origin(&self) -> String {
        format!("http://{}", reachable(self.address))
    }

    /// The inspector's URL, with its token.
    pub fn inspector_url(&self) -> String {
        self.admin.url(reachable(self.admin_address))
    }

    /// The audit of the server's turns.
    pub fn audit(&self) -> &Arc<Audit> {
        &self.audit
    }

    /// Fails readiness, stops accepting, lets open requests finish for up to `drain_timeout`, ends
    /// the rest in an error, and writes out the records. Draining begins at once, and any runtime
    /// can await its end.
    pub fn drain(self) -> impl Future<Output = ()> + Send + 'static {
        let Self { admin, audit, lifecycle, drain_timeout, proxy_thread, admin_thread, .. } = self;
        admin.set_ready(false);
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
    proxy::bind(address).with_context(|| format!("cannot listen on {address} (choose another with --{flag})"))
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
async fn serve_admin(listener: TcpListener, admin: Arc<Admin>) {
    loop {
        let (stream, admin) = (proxy::accept(&listener).await, Arc::clone(&admin));
        tokio::spawn(async move {
            proxy::serve(stream, &admin.config, &Lifecycle::default(), |request| Arc::clone(&admin).respond(request))
                .await;
        });
    }
}
