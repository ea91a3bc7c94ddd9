//! `corrigo config explain`: each setting's value, and who gave it.

use std::io::Write;

use anstyle::Style;

use super::Status;
use super::flags::{All, Flags};
use super::terminal::{self, ACCENT, DIM, STRONG, safe};
use crate::config::{Config, Explained, Origin};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each setting's value and where it comes from
    Explain {
        /// Show the route and the settings of a request for this model
        #[arg(long)]
        model: Option<String>,
        #[command(flatten)]
        flags: Flags<All>,
    },
}

pub fn run(command: Command) -> anyhow::Result<Status> {
    let Command::Explain { model, flags } = command;
    let settings = flags.sources.explain(model.as_deref())?;
    let mut out = terminal::stdout();
    match (Config::load(&flags.sources), &model) {
        (Ok(config), Some(model)) => {
            let route = config.route(model, None)?;
            let upstreams: Vec<_> = route.upstreams.iter().map(|upstream| safe(&upstream.name)).collect();
            let alias = route.model.as_ref().map(|model| format!(", as {}", safe(model))).unwrap_or_default();
            writeln!(out, "{STRONG}{}{STRONG:#} goes to {}{alias}\n", safe(model), upstreams.join(", then "))?;
        }
        (Ok(config), None) => config.warnings.iter().for_each(terminal::warning),
        (Err(problems), _) => problems.0.iter().for_each(terminal::warning),
    }
    for group in settings.chunk_by(|a, b| a.setting.group == b.setting.group) {
        writeln!(out, "{STRONG}{}{STRONG:#}", group[0].setting.group)?;
        for Explained { setting, value, origin } in group {
            let (style, note) = if *origin == Origin::Default { (Style::new(), DIM) } else { (STRONG, ACCENT) };
            let (value, origin) = (safe(value), origin.to_string());
            writeln!(out, "  {:22}{style}{value:28}{style:#}  {note}{}{note:#}", setting.name, safe(&origin))?;
        }
    }
    Ok(Status::Done)
}
