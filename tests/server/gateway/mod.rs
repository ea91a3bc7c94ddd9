//! Several upstreams behind one proxy: their settings, pools, rests, reloads and TLS.

mod extras;
mod pools;
mod reload;
mod tls;

use crate::support::{Mock, chat};

/// A provider that says its own `name` in every turn.
fn named(name: &str) -> Mock {
    Mock::streaming([chat::text_turn(name)])
}

/// The section of an upstream, with `more` lines.
fn upstream(name: &str, url: &str, more: &str) -> String {
    format!("[upstreams.{name}]\nurl = '{url}'\n{more}\n")
}
