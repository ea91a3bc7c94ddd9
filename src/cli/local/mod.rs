//! Finds a model server on this machine, and learns from a server what its models can take.

mod model;
mod product;
mod survey;

use anyhow::bail;
use futures_util::future::join_all;
pub use model::Model;
pub use product::Product;
pub use survey::{Survey, Surveyor, Unlisted};

use super::terminal::{self, DIM, count, safe};
use crate::basics::Api;
use crate::config::BaseUrl;

/// The settings for the one server that answers at `ports` of loopback. No key is sent there.
pub fn find(ports: &[u16]) -> anyhow::Result<Vec<(&'static str, String)>> {
    let urls = ports.iter().map(|port| {
        format!("http://127.0.0.1:{port}/v1")
            .parse()
            .map_err(anyhow::Error::msg)
    });
    let urls: Vec<BaseUrl> = urls.collect::<Result<_, _>>()?;
    let asking = urls
        .iter()
        .map(|url| async move { (url, Surveyor::of_local(url).survey().await) });
    let answers = super::runtime()?.block_on(join_all(asking));
    let servers: Vec<_> = answers
        .iter()
        .filter_map(|(url, answer)| Some((*url, answer.as_ref().ok()?)))
        .collect();
    let [(url, survey)] = servers[..] else {
        if !servers.is_empty() {
            let line = |(url, survey): &(_, &Survey)| {
                format!("\n  --upstream {url}   {}", describe(survey))
            };
            bail!(
                "several servers run on this machine; name one:{}",
                servers.iter().map(line).collect::<String>()
            );
        }
        bail!(
            "there is no upstream to send requests to{}",
            why_none(ports, &answers)
        );
    };
    terminal::say(format_args!(
        "{DIM}corrigo: found {} at {url}{DIM:#}",
        safe(&describe(survey))
    ));

    // Chat Completions is the one API that every version of these servers has. Ollama cuts prompts
    // there without a word.
    let api = if survey.product == Product::Ollama {
        Api::Ollama
    } else {
        Api::Chat
    };
    let mut settings = vec![
        ("upstream", url.to_string()),
        ("upstream_api", api.to_string()),
    ];
    settings.extend(
        survey
            .fixed_window()
            .map(|tokens| ("context", tokens.to_string())),
    );
    Ok(settings)
}

/// For example: `llama.cpp (qwen3: 32768 tokens, tools, no images)`.
fn describe(survey: &Survey) -> String {
    let models = match survey.models.as_slice() {
        [] => "no models yet".to_owned(),
        [only] => only.describe(&only.name),
        several => count(several.len() as u64, "model"),
    };
    format!("{} ({models})", survey.product.name())
}

fn why_none(ports: &[u16], answers: &[(&BaseUrl, Result<Survey, Unlisted>)]) -> String {
    let mut text =
        "; pass --upstream URL (such as http://localhost:8000/v1), or add one to corrigo.toml"
            .to_owned();
    if !ports.is_empty() {
        let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
        text += &format!(
            "\n  No server lists models on this machine (ports {}).",
            ports.join(", ")
        );
    }
    for (url, answer) in answers {
        match answer {
            Err(Unlisted::Status(401 | 403, _)) => {
                text += &format!("\n  {url} wants a key, so it must be named.")
            }
            Err(Unlisted::Status(503, _)) => {
                text += &format!("\n  {url} is not ready: it may be loading a model.")
            }
            _ => {}
        }
    }
    text
}
