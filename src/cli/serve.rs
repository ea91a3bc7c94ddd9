//! `corrigo serve`: the proxy, in the foreground until a signal ends it.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;

use futures_util::{Stream, StreamExt, stream};

use super::flags::{ALL, Flags};
use super::terminal::{self, ACCENT, DIM, STRONG, safe};
use super::{Status, logging};
use crate::config::{Config, Sources};
use crate::server::Server;
use crate::upstream::Client;

/// What a shell reports of a process that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// The upstream's base URL [default: the one server on this machine]
    #[arg(conflicts_with = "upstream")]
    url: Option<String>,
    /// The proxy's port, in place of that of `listen`
    #[arg(long, short)]
    port: Option<u16>,
    #[command(flatten)]
    flags: Flags<ALL>,
}

pub fn run(
    Args {
        url,
        port,
        mut flags,
    }: Args,
) -> anyhow::Result<Status> {
    flags
        .sources
        .flags
        .extend(url.map(|url| ("upstream".to_owned(), url)));
    if let Some(port) = port {
        let listen = SocketAddr::new(flags.values()?.listen.ip(), port);
        flags.sources = flags.sources.flag("listen", listen);
    }
    let config = flags.config_or_local()?;
    logging::init(&config);
    let server = Server::start(config.clone())?;
    until_stopped(server, Some(&flags.sources), |server| {
        announce(server, &config);
        warn_of_silent_upstreams(&config);
    })
}

fn reload(server: &Server, sources: &Sources) {
    // A server that was found gives way once the file names an upstream.
    let named = Sources {
        found: Vec::new(),
        ..sources.clone()
    };
    match server.reload(if named.lacks_only_upstream() {
        sources
    } else {
        &named
    }) {
        Ok(config) => {
            config
                .warnings
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            tracing::info!(config = config.hash.as_deref(), "reloaded");
        }
        Err(problems) => problems
            .0
            .iter()
            .for_each(|problem| tracing::error!("not reloaded: {problem}")),
    }
}

/// Connects to each upstream in the background. One that is down may come up later, so the proxy
/// starts all the same.
fn warn_of_silent_upstreams(config: &Config) {
    let client = Client::of(config);
    for upstream in config
        .upstreams
        .iter()
        .filter(|upstream| !upstream.is_found)
        .cloned()
    {
        let client = client.clone();
        tokio::spawn(async move {
            if let Err(error) = client
                .reach(&upstream.url.origin(), upstream.timeouts.connect)
                .await
            {
                tracing::warn!(
                    "upstream `{}` ({}) does not answer: {error}",
                    upstream.name,
                    upstream.url
                );
            }
        });
    }
}

/// Serves until a signal, then drains until a second one. SIGHUP reloads `sources`. `announce` runs
/// once a signal is safe to send.
pub(super) fn until_stopped(
    server: Server,
    sources: Option<&Sources>,
    announce: impl FnOnce(&Server),
) -> anyhow::Result<Status> {
    super::runtime()?.block_on(async {
        let mut signals = Signals::listen()?;
        let mut hang_ups = pin!(hang_ups(sources.is_some())?);
        announce(&server);
        loop {
            tokio::select! {
                () = signals.next() => break,
                Some(()) = hang_ups.next() => sources.iter().for_each(|sources| reload(&server, sources)),
            }
        }
        let draining = server.drain();
        tracing::info!("finishing open requests; a second signal exits at once");
        tokio::select! {
            () = draining => Ok(Status::Done),
            () = signals.next() => Ok(Status::Child(INTERRUPTED)),
        }
    })
}

/// Tells the user where everything is.
pub(super) fn announce(server: &Server, config: &Config) {
    let line = |label: &str, value: &str, note: &str| {
        format!("\n  {label:10} {ACCENT}{}{ACCENT:#}{note}", safe(value))
    };
    let mut text = format!("{STRONG}corrigo {}{STRONG:#}", env!("CARGO_PKG_VERSION"));
    text += &line(
        "Base URL",
        &format!("{}/v1", server.origin()),
        &format!("  {DIM}no /v1 for Anthropic clients{DIM:#}"),
    );
    for upstream in &config.upstreams {
        let note = upstream
            .api
            .map(|api| format!("  {DIM}{api} API{DIM:#}"))
            .unwrap_or_default();
        text += &line("Upstream", &upstream.url.to_string(), &note);
    }
    text += &line(
        "Journal",
        &config
            .journal
            .as_ref()
            .map_or("off".into(), |path| path.to_string_lossy()),
        "",
    );
    terminal::say(text + &line("Inspector", &inspector_link(server, config), ""));
}

/// A token that the user chose outlives this process, so it stays out of the log.
pub(super) fn inspector_link(server: &Server, config: &Config) -> String {
    let url = server.inspector_url();
    config
        .admin_token
        .as_ref()
        .and(url.split(['?', '#']).next())
        .unwrap_or(&url)
        .to_owned()
}

/// Each SIGHUP from now on. If it is not `is_wanted`, it keeps its usual meaning.
#[cfg(unix)]
fn hang_ups(is_wanted: bool) -> io::Result<impl Stream<Item = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signal = is_wanted
        .then(|| signal(SignalKind::hangup()))
        .transpose()?;
    Ok(stream::poll_fn(move |cx| {
        signal
            .as_mut()
            .map_or(std::task::Poll::Pending, |signal| signal.poll_recv(cx))
    }))
}

#[cfg(windows)]
fn hang_ups(_: bool) -> io::Result<impl Stream<Item = ()>> {
    Ok(stream::pending())
}

/// Ctrl-C, and the way that a supervisor asks a process to stop.
#[cfg(unix)]
struct Signals(tokio::signal::unix::Signal, tokio::signal::unix::Signal);
#[cfg(windows)]
struct Signals(
    tokio::signal::windows::CtrlC,
    tokio::signal::windows::CtrlBreak,
);

impl Signals {
    #[cfg(unix)]
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self(
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ))
    }

    #[cfg(windows)]
    fn listen() -> io::Result<Self> {
        Ok(Self(
            tokio::signal::windows::ctrl_c()?,
            tokio::signal::windows::ctrl_break()?,
        ))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
