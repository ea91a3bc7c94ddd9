//! `corrigo check`: validates the configuration as `serve` would, without a socket.

use std::io::Write;

use super::Status;
use super::flags::{All, Flags};
use super::terminal::{self, ACCENT, DIM, GOOD, safe};

pub fn run(flags: Flags<All>) -> anyhow::Result<Status> {
    let config = flags.config()?;
    let mut out = terminal::stdout();
    let subject = config
        .file
        .as_ref()
        .map_or("The configuration".into(), |file| file.to_string_lossy());
    let hash = config
        .hash
        .as_ref()
        .map(|hash| format!("  {DIM}hash {hash}{DIM:#}"))
        .unwrap_or_default();
    writeln!(out, "{GOOD}✓{GOOD:#} {} is valid{hash}", safe(&subject))?;
    let width = config
        .upstreams
        .iter()
        .map(|upstream| upstream.name.len())
        .max()
        .unwrap_or(0);
    for upstream in &config.upstreams {
        let api = upstream
            .api
            .map_or("the client's API".to_owned(), |api| api.to_string());
        let key = if upstream.holds_key() {
            "its own key"
        } else {
            "no key of its own"
        };
        let (name, url) = (safe(&upstream.name), &upstream.url);
        writeln!(
            out,
            "  {name:width$}  {ACCENT}{url}{ACCENT:#}  {DIM}{api}, {key}{DIM:#}"
        )?;
    }
    Ok(Status::Done)
}
