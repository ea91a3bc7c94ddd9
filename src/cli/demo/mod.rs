//! `corrigo demo`: defective turns from an embedded provider, through the real proxy.

mod print;
mod provider;
mod script;
mod traffic;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use hyper::Response;
use serde_json::Value;

use self::script::{Scene, Script};
use super::question;
use super::{Status, logging, serve, terminal};
use crate::basics::Api;
use crate::case::Received;
use crate::config::{BaseUrl, Config, Environment, Sources};
use crate::journal::Journal;
use crate::server::Server;
use crate::upstream::Client;

#[derive(clap::Args)]
pub struct Args {
    /// Keep running with varied traffic, to explore the inspector
    #[arg(long)]
    serve: bool,
    /// The proxy's address [default: a free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The inspector's address [default: a free port]
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
    /// Keep the records in this file, for `corrigo log`, `show` and `report` [default: a temporary
    /// one]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let script = Arc::new(Script::load()?);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let provider = runtime.block_on(provider::start(Arc::clone(&script)))?;
    let scratch =
        tempfile::tempdir().context("cannot make a temporary directory; TMPDIR names the place")?;
    let journal = args
        .journal
        .clone()
        .unwrap_or(scratch.path().join("journal.db"));
    let config = Config::load(&sources(&args, &provider, &journal))?;
    logging::init(&config);
    let server = Server::start(config.clone())?;
    let proxy = Caller::new(&server.origin())?;

    if args.serve {
        runtime.block_on(traffic::fill(&script, &proxy))?;
        runtime.spawn(traffic::trickle(script, proxy));
        return serve::until_stopped(server, None, |server| serve::announce(server, &config));
    }
    let direct = Caller::new(&format!("{provider}/local/v1"))?;
    let journal = config
        .journal
        .clone()
        .context("the demo reads its rules from a journal, so that cannot be off")?;
    let mut out = terminal::stdout();
    print::opening(&mut out)?;
    for scene in script.scenes.iter().filter(|scene| scene.stage.is_some()) {
        runtime.block_on(show(&mut out, &script, scene, [&direct, &proxy], &journal))?;
    }
    print::closing(&mut out)?;
    runtime.block_on(server.drain());
    Ok(Status::Done)
}

/// The user's own configuration stays out, so that made-up turns never reach their journal or their
/// provider.
fn sources(args: &Args, provider: &str, journal: &Path) -> Sources {
    const TOKEN: &str = "CORRIGO_ADMIN_TOKEN";
    let text = format!(
        r#"
        upstream_api = "chat"
        capture = true
        log = "error"
        drain_timeout = "200ms"
        upstreams.local.url = "{provider}/local/v1"
        upstreams.cloud.url = "{provider}/cloud/v1"
        models."*".upstreams = ["local", "cloud"]
        "#
    );
    let environment =
        Environment::default().with(TOKEN, Environment::current().get(TOKEN).unwrap_or_default());
    Sources {
        text: Some(text),
        environment,
        ..Sources::default()
    }
    .flag("listen", args.listen.as_deref().unwrap_or("0"))
    .flag("admin", args.admin.as_deref().unwrap_or("0"))
    .flag("journal", journal.display())
}

/// Asks the same of the provider and of the proxy, and prints both answers with the journal's
/// record.
async fn show(
    out: &mut impl Write,
    script: &Script,
    scene: &Scene,
    [direct, proxy]: [&Caller; 2],
    journal: &Path,
) -> anyhow::Result<()> {
    let request = script.request(scene, Api::Chat, 0, true);
    let (before, after) = (direct.ask(&request).await?, proxy.ask(&request).await?);
    let id = after
        .headers()
        .get("x-corrigo-id")
        .context("the proxy's reply has no id")?
        .to_str()?;
    let record = Journal::open(journal)?.find(id)?.record()?;
    let [before, after] = [before, after].map(|reply| Received::read(Api::Chat, reply.body()));
    Ok(print::scene(out, scene, &before, &after, &record.report)?)
}

/// The demo's harness.
struct Caller {
    client: Client,
    base: BaseUrl,
}

impl Caller {
    fn new(url: &str) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::default(),
            base: url.parse().map_err(anyhow::Error::msg)?,
        })
    }

    async fn ask(&self, (api, body): &(Api, Value)) -> anyhow::Result<Response<Bytes>> {
        let request = question::post(&self.base, *api, body)?;
        Ok(self
            .client
            .fetch(request, usize::MAX, Duration::from_secs(120))
            .await?)
    }
}
