//! `corrigo doctor`: a few probes that show what a model supports, and what it needs repaired.

mod advice;
mod manifest;
mod prober;
mod probes;
mod remedy;
mod window;

use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};

use self::manifest::{Manifest, Support};
use self::prober::Prober;
use self::probes::Probe;
use super::flags::{Flags, PROVIDER};
use super::local::Surveyor;
use super::{Status, terminal};
use crate::basics::Api;
use crate::config::Config;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// The upstream's base URL [default: the one server on this machine]
    #[arg(conflicts_with = "upstream")]
    url: Option<String>,
    /// The model to probe. It can be left out if the upstream has only one
    #[arg(long)]
    model: Option<String>,
    /// Print a manifest in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<PROVIDER>,
}

pub fn run(mut args: Args) -> anyhow::Result<Status> {
    args.flags.sources = args
        .flags
        .sources
        .flag("journal", "off")
        .flag("tls_cert", "off")
        .flag("tls_key", "off");
    args.flags
        .sources
        .flags
        .extend(args.url.map(|url| ("upstream".to_owned(), url)));
    let config = args.flags.config_or_local()?;
    let style =
        ProgressStyle::with_template("{spinner:.cyan} {bar:24.cyan/dim} {pos}/{len}  {msg}")?;
    let progress = ProgressBar::no_length().with_style(style.progress_chars("━╸─"));
    progress.enable_steady_tick(Duration::from_millis(100));
    let manifest = super::runtime()?.block_on(probe_model(&config, args.model, &progress));
    progress.finish_and_clear();

    let manifest = manifest?;
    if args.json {
        terminal::print_json(serde_json::to_string_pretty(&manifest)?)?;
    } else if let Some(problem) = &manifest.problem {
        terminal::error(&problem.message);
    } else {
        manifest.print(&mut terminal::stdout())?;
    }
    Ok(Status::of(manifest.is_usable))
}

async fn probe_model(
    config: &Config,
    model: Option<String>,
    progress: &ProgressBar,
) -> anyhow::Result<Manifest> {
    let (upstream, real_name) = &super::run::destination(config, model.as_deref())?;
    let api = upstream.api.unwrap_or(Api::Chat);
    let probes = probes::probes(api, upstream.api.is_none());
    progress.set_length(probes.len() as u64);
    progress.set_message("the list of models");

    let prober = Prober::new(config, upstream, api);
    let mut manifest = Manifest::new(upstream, api);
    let listed = match prober.models().await {
        Ok(listed) => listed,
        Err(problem) => return Ok(manifest.ended_by(problem)),
    };
    let model = match (real_name, listed.as_slice()) {
        (Some(model), _) => model,
        (None, [only]) => only,
        (None, []) => {
            bail!("the upstream lists no models: name one with --model, or check its URL")
        }
        (None, several) => bail!("name the model with --model: {}", prober::some_of(several)),
    };
    manifest.model = Some(model.clone());

    let mut settings = Settings::default();
    for probe in &probes {
        progress.set_message(probe.name);
        let answer = prober.ask(probe, model, &settings).await;
        if manifest.probes.is_empty() {
            // The first probe is the plainest request. If that fails, the others would too.
            if let Err(failure) = &answer {
                return Ok(manifest.ended_by(prober.diagnose(failure, model, &listed)));
            }
            let surveyor = Surveyor::of(config, upstream);
            let survey = surveyor.survey().await.unwrap_or_default();
            manifest.server = survey.product;
            manifest.declared = surveyor.model_in_use(&survey, model).await;
        }
        let mut found = probe.judge(answer);
        if let Some(remedy) = remedy::for_failure(&found, &manifest) {
            let changed = remedy.applied_to(&settings);
            let again = probe.judge(prober.ask(probe, model, &changed).await);
            if remedy.has_helped(&again) {
                remedy.advise(&mut manifest);
                (found, settings) = (again, changed);
            }
        }
        manifest.probes.push(found);
        progress.inc(1);
    }
    let works = |(probe, found): (&Probe, &manifest::ProbeResult)| {
        !probe.is_essential || found.support != Support::No
    };
    manifest.is_usable = probes.iter().zip(&manifest.probes).all(works);
    progress.set_message("the window");
    window::check(upstream, &prober, model, &mut manifest).await;
    advice::add(&mut manifest, &listed);
    Ok(manifest)
}
