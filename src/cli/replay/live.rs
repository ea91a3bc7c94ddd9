//! `corrigo replay ID --live`: forks a captured turn. Its request goes through a proxy of the
//! current configuration that lives for this one turn, and the answer is only printed.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use hyper::header::HeaderValue;
use serde_json::{Value, json};

use crate::case::Received;
use crate::cli::flags::Flags;
use crate::cli::terminal::{self, DIM, STRONG, safe, safe_lines};
use crate::cli::{Status, question};
use crate::config::{BaseUrl, Clients, Config};
use crate::json::{Quoted, Raw};
use crate::relay::Capture;
use crate::server::Server;
use crate::turn::conversation::{Conversation, Parameter};
use crate::upstream::Client;
use crate::wire::protocol;

/// The proxy of a fork takes no port of a running one, and leaves no record of a turn that no
/// client had.
const OWN_SETTINGS: [(&str, &str); 6] = [
    ("listen", "127.0.0.1:0"),
    ("admin", "127.0.0.1:0"),
    ("tls_cert", "off"),
    ("tls_key", "off"),
    ("journal", "off"),
    ("records", "off"),
];
/// The proxy's own timeouts end a turn long before this.
const LONGEST_WAIT: Duration = Duration::from_hours(24);
const BETWEEN_COLUMNS: &str = " │ ";
/// The width of output that goes to no terminal.
const PLAIN_WIDTH: usize = 160;

/// One of the two answers.
struct Side {
    model: String,
    received: Received,
}

/// Asks `model`, or the same model, what the turn `id` asked, and prints both answers.
pub fn fork<const SELECTION: u8>(
    id: &str,
    capture: &Capture,
    model: Option<&str>,
    mut flags: Flags<SELECTION>,
    as_json: bool,
) -> anyhow::Result<Status> {
    let protocol = protocol(capture.api);
    let asked = protocol.read(capture.request.as_str().into());
    ensure!(
        Raw::new(&asked.body).get("conversation").is_blank(),
        "{id} belongs to a conversation that its provider stores, and a fork would add to that"
    );
    let mut conversation = Conversation::new(&asked);
    if let Some(model) = model {
        conversation.parameters.set(Parameter::Model, Quoted(model));
    }
    let own_settings = OWN_SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned()));
    flags.sources.flags.extend(own_settings);
    let reply = ask(
        flags.config_or_local()?,
        capture,
        protocol.write(&conversation),
    )?;

    let side = |model: &str, reply| Side {
        model: model.to_owned(),
        received: Received::read(capture.api, reply),
    };
    let (then, now) = (
        side(&asked.model, &capture.reply),
        side(model.unwrap_or(&asked.model), &reply),
    );
    if as_json {
        terminal::print_json(json!({"id": id, "then": then.json(), "now": now.json()}))?;
    } else {
        print_columns(&then, &now)?;
    }
    Ok(Status::of(now.failure().is_none()))
}

fn ask(mut config: Config, capture: &Capture, body: String) -> anyhow::Result<Vec<u8>> {
    // A capture holds no client's key, so there is none to present.
    config.clients = Clients::default();
    config.otlp = None;
    let token = config.client_token.clone();
    let server = Server::start(config)?;
    let base: BaseUrl = server.origin().parse().map_err(anyhow::Error::msg)?;
    let mut request = question::post(&base, capture.api, &body)?;
    if let Some(token) = token {
        request
            .headers_mut()
            .insert("x-corrigo-token", HeaderValue::from_str(token.expose())?);
    }
    crate::cli::runtime()?.block_on(async {
        let reply = Client::default()
            .fetch(request, usize::MAX, LONGEST_WAIT)
            .await;
        server.drain().await;
        Ok(reply.context("the fork got no answer")?.into_body().into())
    })
}

impl Side {
    fn failure(&self) -> Option<&String> {
        self.received
            .error
            .as_ref()
            .or(self.received.defect.as_ref())
    }

    fn json(&self) -> Value {
        json!({"model": self.model, "turn": self.received.turn, "error": self.failure()})
    }

    /// Its thoughts, words and calls, in lines of at most `width`.
    fn lines(&self, width: usize) -> Vec<String> {
        let turn = &self.received.turn;
        let thoughts = (!turn.reasoning.trim().is_empty())
            .then(|| format!("thought: {}", turn.reasoning.trim()));
        let words = Some(turn.content.trim().to_owned()).filter(|words| !words.is_empty());
        let calls = turn
            .tool_calls
            .iter()
            .map(|call| format!("call: {} {}", call.name, call.arguments));
        let error = self.failure().map(|message| format!("error: {message}"));
        let parts: Vec<_> = thoughts
            .into_iter()
            .chain(words)
            .chain(calls)
            .chain(error)
            .collect();
        let text = safe_lines(&parts.join("\n\n"))
            .to_string()
            .replace('\t', "    ");
        textwrap::wrap(&text, width)
            .into_iter()
            .map(Into::into)
            .collect()
    }
}

fn print_columns(then: &Side, now: &Side) -> std::io::Result<()> {
    let whole = if std::io::stdout().is_terminal() {
        textwrap::termwidth()
    } else {
        PLAIN_WIDTH
    };
    let width = (whole.saturating_sub(BETWEEN_COLUMNS.chars().count()) / 2).max(20);
    let padded = |line: &str| {
        let gap = width.saturating_sub(textwrap::core::display_width(line));
        format!("{line}{:gap$}{DIM}{BETWEEN_COLUMNS}{DIM:#}", "")
    };
    let heading = |when, side: &Side| format!("{STRONG}{when}: {}{STRONG:#}", safe(&side.model));
    let mut out = terminal::stdout();
    writeln!(
        out,
        "{}{}",
        padded(&heading("then", then)),
        heading("now", now)
    )?;
    let [left, right] = [then, now].map(|side| side.lines(width));
    for row in 0..left.len().max(right.len()) {
        let [left, right] = [&left, &right].map(|lines| lines.get(row).map_or("", String::as_str));
        writeln!(out, "{}{right}", padded(left))?;
    }
    Ok(())
}
