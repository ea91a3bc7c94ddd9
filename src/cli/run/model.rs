//! Which model a harness gets, and what it is told of that model.

use anyhow::{Context, bail};

use super::harness::Harness;
use crate::basics::Api;
use crate::cli::local::{Model, Product, Survey, Surveyor, Unlisted};
use crate::cli::terminal;
use crate::config::{Config, Upstream};

/// How many models an error names.
const MOST_NAMED: usize = 8;

/// The model of a run, and where it is served.
pub struct Choice {
    /// The name that the harness asks for. Without one, it uses its own default.
    pub name: Option<String>,
    /// What is known of the model. The setting `context` has taken the place of its window.
    pub model: Model,
    pub product: Product,
    /// The model's first upstream.
    pub upstream: Upstream,
}

/// Asks the upstream about the model that the user `named`, or picks its only one.
pub async fn choose(
    config: &Config,
    harness: Harness,
    named: Option<String>,
) -> anyhow::Result<Choice> {
    let (asked, _) = destination(config, named.as_deref())?;
    let surveyor = Surveyor::of(config, &asked);
    let listing = surveyor.survey().await;
    if let Err(Unlisted::Transport(error)) = &listing {
        terminal::warning(format_args!(
            "the upstream {} does not answer: {error}",
            asked.url
        ));
    }
    let name = match named {
        None => only_model(config, harness, &asked, &listing)?,
        named => named,
    };
    let (upstream, real_name) = destination(config, name.as_deref())?;
    let survey = if upstream.name == asked.name {
        listing.unwrap_or_default()
    } else {
        Survey::default()
    };
    let mut model = match real_name.filter(|_| harness != Harness::Other) {
        // Ollama loads the model with the window that each request names.
        Some(real_name) if upstream.api == Some(Api::Ollama) && upstream.context.is_some() => {
            Model {
                window: upstream.context,
                ..survey.model(&real_name).cloned().unwrap_or(Model {
                    name: real_name,
                    ..Model::default()
                })
            }
        }
        Some(real_name) => surveyor.model_in_use(&survey, &real_name).await,
        None => Model::default(),
    };
    warn_of_limits(harness, &model, survey.product, &upstream);
    model.window = upstream.context.or(model.window);
    Ok(Choice {
        name,
        model,
        product: survey.product,
        upstream,
    })
}

/// The first upstream of the model `name`, and the model's name there.
pub fn destination(
    config: &Config,
    name: Option<&str>,
) -> anyhow::Result<(Upstream, Option<String>)> {
    let route = config.route(name.unwrap_or_default(), None)?;
    let upstream = route
        .upstreams
        .first()
        .context("the model has no upstream")?;
    Ok((
        upstream.clone(),
        upstream.model.as_deref().or(name).map(str::to_owned),
    ))
}

/// The one model that the configuration and the upstream have between them, if there is just one.
fn only_model(
    config: &Config,
    harness: Harness,
    upstream: &Upstream,
    listing: &Result<Survey, Unlisted>,
) -> anyhow::Result<Option<String>> {
    let listed = listing
        .iter()
        .flat_map(|survey| &survey.models)
        .map(|model| model.name.as_str());
    let names: indexmap::IndexSet<_> = config
        .models
        .iter()
        .map(|name| &**name)
        .chain(listed)
        .collect();
    let some = names
        .iter()
        .take(MOST_NAMED)
        .copied()
        .collect::<Vec<_>>()
        .join(", ");
    let several = format!("pass --model with one of the upstream's, such as {some}");
    match (names.len(), listing) {
        // The configuration may route the harness's own default, as with `[models."claude*"]`.
        _ if !harness.needs_model() && config.routes_by_model() => Ok(None),
        // Any other command chooses its own model, unless the user has named no server either.
        _ if harness == Harness::Other && !upstream.is_found => Ok(None),
        (1, _) => Ok(Some(some)),
        (2.., _) if upstream.is_found && harness != Harness::Other && !harness.needs_model() => {
            terminal::warning(format_args!(
                "the harness will ask for a model of its own choice: {several}"
            ));
            Ok(None)
        }
        _ if !harness.needs_model() => Ok(None),
        (0, Err(error @ (Unlisted::Transport(_) | Unlisted::Status(500.., _)))) => {
            let error = upstream
                .secrets()
                .fold(error.to_string(), |text, key| text.replace(key, "[key]"));
            bail!(
                "this harness needs --model NAME, and the upstream's models cannot be listed: {error}"
            )
        }
        (0, _) => bail!("this harness needs a model's name: pass --model NAME"),
        _ => bail!("this harness needs a model's name: {several}"),
    }
}

/// Says before the harness starts what would make its turns fail, or lose their beginning.
fn warn_of_limits(harness: Harness, model: &Model, product: Product, upstream: &Upstream) {
    let Model {
        name,
        window,
        takes_tools,
        ..
    } = model;
    if *takes_tools == Some(false) {
        terminal::warning(format_args!(
            "{} says that {name} takes no tools, so they must go in its prompt (see the setting tool_mode)",
            product.name()
        ));
    }
    let Some(window) = *window else { return };
    let needed = harness.first_request_tokens();
    let remedy = match (upstream.api, upstream.context) {
        (Some(Api::Ollama), Some(_)) => {
            "Raise --context, which corrigo sends to Ollama.".to_owned()
        }
        (Some(Api::Ollama), None) => format!(
            "{} Or pass --context 65536, which corrigo sends to Ollama.",
            product.how_to_widen()
        ),
        _ => product.how_to_widen().to_owned(),
    };
    if harness.is_cramped_by(window) {
        terminal::warning(format_args!(
            "{name} has a window of {window} tokens, and this harness starts with about {needed}. {remedy}"
        ));
    } else if let Some(context) = upstream.context.filter(|context| *context > window) {
        terminal::warning(format_args!(
            "`context` is {context}, but {name} has a window of {window} tokens. {remedy}"
        ));
    }
}
