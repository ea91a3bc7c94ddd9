//! `corrigo check`: validates the configuration as `serve` would, without a socket.

use std::io::{self, Write};

use super::Status;
use super::flags::{ALL, Flags};
use super::terminal::{self, ACCENT, DIM, GOOD, safe};
use crate::config::{Budget, Config};
use crate::record::Action;

pub fn run(flags: Flags<ALL>) -> anyhow::Result<Status> {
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
    for client in config.clients.iter() {
        let models = client.models_text().unwrap_or("all".to_owned());
        let budget = match client.budget {
            Some(Budget::Day(tokens)) => format!("{tokens} tokens a day"),
            _ => "no budget".to_owned(),
        };
        writeln!(
            out,
            "  client {}  {DIM}models: {}; {budget}{DIM:#}",
            client.name,
            safe(&models)
        )?;
    }
    policy(&mut out, &config)?;
    Ok(Status::Done)
}

/// Lists the rules as they were read, those of models' sections too, and warns of any that no call
/// can reach.
fn policy(out: &mut impl Write, config: &Config) -> io::Result<()> {
    let mut listed = Vec::new();
    for policy in config.policies() {
        for (position, rule) in policy.rules.iter().enumerate() {
            if listed.contains(&rule) {
                continue;
            }
            listed.push(rule);
            let tools: Vec<_> = rule.tools.iter().map(ToString::to_string).collect();
            let when = rule.when.iter().map(|when| format!("  {when}"));
            let subject = tools.join(", ") + &String::from_iter(when);
            let (name, action) = (safe(&rule.name), rule.action);
            writeln!(
                out,
                "  {name}  {ACCENT}{action}{ACCENT:#} {}",
                safe(&subject)
            )?;
            let mut earlier = policy.rules[..position].iter();
            if let Some(earlier) = earlier.find(|earlier| earlier.hides(rule)) {
                terminal::warning(format_args!(
                    "no call reaches the rule `{name}`, since `{}` comes first",
                    safe(&earlier.name)
                ));
            }
        }
    }
    if config.policy_default == Action::Deny {
        writeln!(out, "  policy_default  {ACCENT}deny{ACCENT:#}")?;
    }
    Ok(())
}
