//! `corrigo run -- HARNESS`: a proxy for as long as one command runs.

mod child;
mod harness;
mod launch;
mod summary;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};

use self::harness::{Connection, Harness};
use self::launch::Launch;
use super::flags::{All, Flags};
use super::{Status, logging, question, terminal};
use crate::basics::Api;
use crate::config::{Config, Records, Sources, Values};
use crate::json::Raw;
use crate::record::Outcome;
use crate::server::Server;
use crate::upstream::Client;

/// These suit a proxy that lives as long as one command, so only a flag overrides them.
const OWN_SETTINGS: [(&str, &str); 3] = [("listen", "127.0.0.1:0"), ("admin", "127.0.0.1:0"), ("drain_timeout", "2s")];

#[derive(clap::Args)]
#[command(mut_arg("listen", |arg| arg.help("The proxy's address [default: a free port]")))]
#[command(mut_arg("admin", |arg| arg.help("The inspector's address [default: a free port]")))]
#[command(mut_arg("drain_timeout", |arg| arg.help("For open turns to finish after the command [default: 2s]")))]
pub struct Args {
    /// The model to use, if the harness's own arguments name none
    #[arg(long)]
    model: Option<String>,
    /// claude, codex, opencode, qwen, pi, or any command that reads OPENAI_BASE_URL or
    /// ANTHROPIC_BASE_URL
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: Flags<All>,
}

pub fn run(mut args: Args) -> anyhow::Result<Status> {
    let is_upstream = |arg: &OsString| arg.to_string_lossy().split('=').next() == Some("--upstream");
    let is_misplaced = args.flags.sources.flags.is_empty() && args.command.iter().any(is_upstream);
    let config = match configure(&mut args.flags) {
        Err(_) if is_misplaced => bail!("corrigo's flags go before the command: corrigo run --upstream URL -- COMMAND"),
        config => config?,
    };
    let is_usual_journal = config.journal == args.flags.sources.environment.default_journal();
    let mut launch = Launch::new(args.command, args.flags.sources.environment, &config.upstreams)?;
    let log = tempfile::Builder::new().prefix("corrigo-run-").suffix(".log").tempfile().context("cannot make a log")?;
    logging::init_to(&config, Arc::new(log.as_file().try_clone()?), false);
    let file_limit = child::FileLimit::current();
    let server = Server::start(config.clone())?;
    let runtime = super::runtime()?;

    let harness = Harness::of(&launch);
    let mut model = harness.take_model(&mut launch).or(args.model).or_else(|| harness.model_of_environment(&launch));
    if model.is_none() && harness.needs_model() {
        model = Some(runtime.block_on(only_model(&server, &config))?);
    }
    let route = config.route(model.as_deref().unwrap_or_default(), None)?;
    let upstream = route.upstreams.first().context("the model has no upstream")?;
    let (origin, token) = (server.origin(), config.client_token.as_ref());
    harness.connect(&mut launch, &Connection { origin: &origin, token, upstream, model, context: upstream.context })?;

    let inspector = super::serve::inspector_link(&server, &config);
    summary::opening(upstream, &inspector);
    let status = runtime.block_on(child::run(launch.command(), file_limit));
    let audit = Arc::clone(server.audit());
    runtime.block_on(server.drain());
    let (status, totals) = (status?, audit.summary());

    let has_trouble = totals.dropped > 0 || totals.outcomes.contains_key(&Outcome::Error);
    let is_wanted = (has_trouble || config.log != Values::default().log) && log.as_file().metadata()?.len() > 0;
    let kept = is_wanted.then(|| log.keep().ok()).flatten().map(|(_, path)| path);
    let journal_flag =
        |path: &Path| if is_usual_journal { String::new() } else { format!(" --journal {}", path.display()) };
    let reader = config.journal.as_deref().map(|path| format!("corrigo log{}", journal_flag(path)));
    summary::closing(&totals, reader.as_deref(), kept.as_deref());
    Ok(Status::Child(status))
}

/// A harness runs in checkouts of other people's code, and a `corrigo.toml` there could send any
/// key of the environment anywhere. So a file is read only if the user names it.
fn configure(flags: &mut Flags<All>) -> anyhow::Result<Config> {
    let sources = &mut flags.sources;
    sources.directory = None;
    sources.flags.splice(..0, OWN_SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned())));
    if sources.path().is_none() && Path::new(Sources::FILE_NAME).exists() {
        terminal::warning(
            "`run` reads ./corrigo.toml only if told to, since it can redirect keys: pass --config corrigo.toml",
        );
    }
    if Values::load(sources).is_ok_and(|values| values.records == Some(Records::Stdout)) {
        terminal::warning("stdout is the harness's, so no records go there: name a file with --records");
        sources.flags.push(("records".to_owned(), "off".to_owned()));
    }
    Ok(flags.config()?)
}

/// The model that the proxy lists, if there is no choice.
async fn only_model(server: &Server, config: &Config) -> anyhow::Result<String> {
    let base = server.origin().parse().map_err(anyhow::Error::msg)?;
    let mut request = question::list_models(&base, Api::Chat)?;
    if let Some(token) = &config.client_token {
        request.headers_mut().insert("x-api-key", token.expose().try_into()?);
    }
    let answer = Client::default().fetch(request, 16 << 20, Duration::from_secs(10)).await;
    if let Some(failed) = answer.as_ref().ok().filter(|answer| answer.status().is_server_error()) {
        let reply = String::from_utf8_lossy(failed.body());
        let message = Raw::new(&reply).get("error").get("message").text();
        bail!("this harness needs --model NAME, and the upstream's models cannot be listed: {message}");
    }
    match answer.ok().and_then(|answer| question::model_names(answer.body())).unwrap_or_default().as_slice() {
        [only] => Ok(only.clone()),
        [] => bail!("this harness needs a model's name: pass --model NAME"),
        several => {
            let some = several[..several.len().min(8)].join(", ");
            bail!("this harness needs a model's name: pass --model with one of the upstream's, such as {some}")
        }
    }
}
