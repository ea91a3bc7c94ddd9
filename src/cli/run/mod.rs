//! `corrigo run -- HARNESS`: a proxy for as long as one command runs.

mod child;
mod connect;
mod harness;
mod launch;
mod model;
mod summary;

pub use model::destination;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};

use self::connect::Connection;
use self::harness::Harness;
use self::launch::Launch;
use self::model::Choice;
use super::flags::{ALL, Flags};
use super::{Status, logging, terminal};
use crate::config::{self, Budget, Clients, Config, Records, Sources, Values};
use crate::record::Outcome;
use crate::server::Server;

/// These suit a proxy that lives as long as one command, so only a flag overrides them.
const OWN_SETTINGS: [(&str, &str); 5] = [
    ("listen", "127.0.0.1:0"),
    ("admin", "127.0.0.1:0"),
    ("drain_timeout", "2s"),
    ("tls_cert", "off"),
    ("tls_key", "off"),
];

#[derive(clap::Args)]
#[command(mut_arg("listen", |arg| arg.help("The proxy's address [default: a free port]")))]
#[command(mut_arg("admin", |arg| arg.help("The inspector's address [default: a free port]")))]
#[command(mut_arg("drain_timeout", |arg| arg.help("For open turns to finish after the command [default: 2s]")))]
pub struct Args {
    /// The model to use, if the harness's own arguments name none [default: the upstream's only
    /// one]
    #[arg(long)]
    model: Option<String>,
    /// Refuse further turns once the run has used this many tokens, input and output together
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<u64>,
    /// claude, codex, opencode, qwen, pi, or any command that reads OPENAI_BASE_URL or
    /// ANTHROPIC_BASE_URL
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: Flags<ALL>,
}

pub fn run(mut args: Args) -> anyhow::Result<Status> {
    let is_upstream =
        |arg: &OsString| arg.to_string_lossy().split('=').next() == Some("--upstream");
    let starts_with_url = args
        .command
        .first()
        .is_some_and(|first| first.to_string_lossy().contains("://"));
    use_own_sources(&mut args.flags.sources);
    if starts_with_url
        || (args.command.iter().any(is_upstream) && args.flags.sources.lacks_only_upstream())
    {
        bail!("corrigo's flags go before the command: corrigo run --upstream URL -- COMMAND");
    }
    let mut config = args.flags.config_or_local()?;
    let is_usual_journal = config.journal == args.flags.sources.environment.default_journal();
    let mut launch = Launch::new(args.command, args.flags.sources.environment, &config)?;
    let client = name_client(&mut config, args.token_budget)?;
    let log = tempfile::Builder::new()
        .prefix("corrigo-run-")
        .suffix(".log")
        .tempfile()
        .context("cannot make a log")?;
    logging::init_to(&config, Arc::new(log.as_file().try_clone()?), false);
    let file_limit = child::FileLimit::current();
    let server = Server::start(config.clone())?;
    let runtime = super::runtime()?;

    let harness = Harness::of(&launch);
    if let Some(obstacle) = harness.obstacle(&launch) {
        terminal::warning(obstacle);
    }
    let named = harness
        .take_model(&mut launch)
        .or(args.model)
        .or_else(|| harness.model_of_environment(&launch));
    let choice = runtime.block_on(model::choose(&config, harness, named))?;
    let (origin, token) = (server.origin(), config.client_token.as_ref());
    let Choice {
        name,
        model: known,
        upstream,
        ..
    } = &choice;
    harness.connect(
        &mut launch,
        &Connection {
            origin: &origin,
            token,
            upstream,
            model: name.clone(),
            known,
        },
    )?;

    let inspector = super::serve::inspector_link(&server, &config);
    summary::opening(&choice, &inspector);
    let status = runtime.block_on(child::run(launch.command(), file_limit));
    let audit = Arc::clone(server.audit());
    runtime.block_on(server.drain());
    let (status, totals) = (status?, audit.summary());

    let has_trouble = totals.dropped > 0 || totals.outcomes.contains_key(&Outcome::Error);
    let is_wanted =
        (has_trouble || config.log != Values::default().log) && log.as_file().metadata()?.len() > 0;
    let kept = is_wanted
        .then(|| log.keep().ok())
        .flatten()
        .map(|(_, path)| path);
    let journal_flag = |path: &Path| {
        if is_usual_journal {
            String::new()
        } else {
            format!(" --journal {}", path.display())
        }
    };
    let own_turns = config
        .journal
        .as_deref()
        .map(|path| format!("{} --client {client}", journal_flag(path)));
    summary::closing(
        &totals,
        choice.product,
        args.token_budget,
        own_turns.as_deref(),
        kept.as_deref(),
    );
    Ok(Status::Child(status))
}

/// Makes every request one of a client with a new name, and returns that name. The clients of the
/// file are left out, since the harness has none of their keys.
fn name_client(config: &mut Config, token_budget: Option<u64>) -> anyhow::Result<Arc<str>> {
    if config.client_token.is_none() && config.requires_key() && !config.listen.ip().is_loopback() {
        bail!(
            "`run` takes no keys of [clients.NAME]: set CORRIGO_CLIENT_TOKEN, or listen on 127.0.0.1"
        );
    }
    let name = Arc::<str>::from(format!("run-{:08x}", getrandom::u32()?));
    let client = config::NamedClient {
        name: Arc::clone(&name),
        models: None,
        budget: token_budget.map(Budget::Run),
    };
    config.clients = Clients {
        keyed: Vec::new(),
        unkeyed: Some(Arc::new(client)),
    };
    Ok(name)
}

/// A harness runs in checkouts of other people's code, and a `corrigo.toml` there could send any
/// key of the environment anywhere. So a file is read only if the user names it.
fn use_own_sources(sources: &mut Sources) {
    sources.directory = None;
    sources.flags.splice(
        ..0,
        OWN_SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    if sources.path().is_none() && Path::new(Sources::FILE_NAME).exists() {
        terminal::warning(
            "`run` reads ./corrigo.toml only if told to, since it can redirect keys: pass --config corrigo.toml",
        );
    }
    if Values::load(sources).is_ok_and(|values| values.records == Some(Records::Stdout)) {
        terminal::warning(
            "stdout is the harness's, so no records go there: name a file with --records",
        );
        sources.flags.push(("records".to_owned(), "off".to_owned()));
    }
}
