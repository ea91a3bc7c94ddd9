//! `corrigo config explain`: each setting's value, and who gave it.

use std::io::Write;

use anstyle::Style;

use super::Status;
use super::flags::{ALL, Flags};
use super::terminal::{self, ACCENT, DIM, STRONG, safe};
use crate::config::{Config, Explained, Origin, Upstream};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each setting's value and where it comes from
    Explain {
        /// Show the route and the settings of a request for this model
        #[arg(long)]
        model: Option<String>,
        #[command(flatten)]
        flags: Flags<ALL>,
    },
}

pub fn run(command: Command) -> anyhow::Result<Status> {
    let Command::Explain { model, flags } = command;
    let settings = flags.sources.explain(model.as_deref())?;
    let mut out = terminal::stdout();
    match (Config::load(&flags.sources), &model) {
        (Ok(config), Some(model)) => {
            let route = config.route(model, None)?;
            writeln!(
                out,
                "{STRONG}{}{STRONG:#} goes to {}",
                safe(model),
                safe(&order(&route.upstreams))
            )?;
            for upstream in route.upstreams.iter() {
                for extra in extras(upstream) {
                    writeln!(
                        out,
                        "  {DIM}at {}:{DIM:#} {}",
                        safe(&upstream.name),
                        safe(&extra)
                    )?;
                }
            }
            writeln!(out)?;
        }
        (Ok(config), None) => config.warnings.iter().for_each(terminal::warning),
        (Err(problems), _) => problems.0.iter().for_each(terminal::warning),
    }
    for group in settings.chunk_by(|a, b| a.setting.group == b.setting.group) {
        writeln!(out, "{STRONG}{}{STRONG:#}", group[0].setting.group)?;
        for Explained {
            setting,
            value,
            origin,
        } in group
        {
            let (style, note) = if *origin == Origin::Default {
                (Style::new(), DIM)
            } else {
                (STRONG, ACCENT)
            };
            let (value, origin) = (safe(value), origin.to_string());
            writeln!(
                out,
                "  {:22}{style}{value:28}{style:#}  {note}{}{note:#}",
                setting.name,
                safe(&origin)
            )?;
        }
    }
    Ok(Status::Done)
}

/// For example: `gpu1 or gpu2, then cloud as qwen/qwen3`.
fn order(upstreams: &[Upstream]) -> String {
    let named = |upstream: &Upstream| match &upstream.model {
        Some(model) => format!("{} as {model}", upstream.name),
        None => upstream.name.to_string(),
    };
    let pools = upstreams.chunk_by(|a, b| a.entry == b.entry);
    pools
        .map(|pool| pool.iter().map(named).collect::<Vec<_>>().join(" or "))
        .collect::<Vec<_>>()
        .join(", then ")
}

/// The own settings of `upstream`. The edits of the body are in the order in which they apply.
fn extras(upstream: &Upstream) -> Vec<String> {
    let mut lines: Vec<_> = upstream
        .headers
        .iter()
        .map(|header| format!("header {} (hidden)", header.name))
        .collect();
    lines.extend((upstream.weight != 1.0).then(|| format!("weight {}", upstream.weight)));
    lines.extend(upstream.max_open.map(|most| format!("max_open {most}")));
    lines.extend(upstream.context.map(|tokens| format!("context {tokens}")));
    lines.extend(
        upstream
            .max_output
            .map(|tokens| format!("max_output {tokens}")),
    );
    for edit in upstream.body.iter() {
        lines
            .extend((!edit.drop.is_empty()).then(|| format!("body.drop {}", edit.drop.join(", "))));
        let members = [("default", &edit.default), ("set", &edit.set)]
            .into_iter()
            .filter(|(_, all)| !all.is_empty());
        lines.extend(
            members
                .map(|(key, all)| format!("body.{key} {}", serde_json::Value::from(all.clone()))),
        );
    }
    lines
}
