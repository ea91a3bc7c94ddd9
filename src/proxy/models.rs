//! `/v1/models`: the first upstream's list, and the names in the configuration.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Incoming;

use super::endpoint::Endpoint;
use super::headers::Outbound;
use super::health::Tolerance;
use super::lineup::{Lineup, Pick};
use super::{Exchange, client_limits, faults, forward, json_response};
use crate::config::Config;
use crate::json::{Object, Raw, array};
use crate::wire::Fault;

const LONGEST_LIST: usize = 16 << 20;
/// The configured names are worth having by themselves, so a slow upstream is left out.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub async fn list(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    let proxy = Arc::clone(&exchange.proxy);
    let config = &proxy.config;
    let has_windows = config
        .upstreams_of_all_models()
        .any(|upstream| upstream.context.is_some());
    let is_limited = client_limits::with_models(&exchange.head).is_some();
    let theirs = if has_windows || is_limited || !config.models.is_empty() {
        upstream_list(exchange, "/models").await
    } else {
        None
    };
    if theirs.is_none() && config.models.is_empty() {
        return forward::pass(exchange, body).await;
    }
    let theirs = theirs.as_deref().map_or(Raw::NULL, Raw::new);
    let listed: Vec<_> = theirs.get("data").items().collect();
    let unlisted = config
        .models
        .iter()
        .filter(|name| !listed.iter().any(|model| model.get("id").text() == ***name));
    let all = unlisted
        .map(|name| entry(name))
        .chain(listed.iter().map(|model| model.source().to_owned()));
    let all = all
        .filter(|model| client_limits::is_listed(&exchange.head, &Raw::new(model).get("id").text()))
        .map(|model| with_window(config, model));
    // llama.cpp repeats its list under `models`.
    let replaced: &[_] = if is_limited {
        &["object", "data", "models"]
    } else {
        &["object", "data"]
    };
    let list = Object::from_members(theirs, replaced)
        .with_text("object", "list")
        .with("data", array(all));
    exchange.writer.whole(json_response(200, list.to_string()));
    Ok(())
}

/// The list at `path` of the first upstream, or of one that stands in for it while it fails.
pub async fn upstream_list(exchange: &Exchange, path: &str) -> Option<String> {
    let (proxy, api) = (
        &exchange.proxy,
        Endpoint::of(&exchange.head).api(&exchange.head.headers),
    );
    let mut lineup = Lineup::new(&proxy.health, &proxy.config.route_unnamed().upstreams, "");
    while let Some(Pick {
        upstream, lease, ..
    }) = lineup.next(|| Tolerance::Nothing)
    {
        let outbound = Outbound {
            upstream,
            api: upstream.api.unwrap_or(api),
            is_bridged: upstream.api.is_some_and(|own| own != api),
            endpoint: Some(path),
        };
        match exchange
            .client
            .fetch(
                outbound.request(exchange, Bytes::new()).ok()?,
                LONGEST_LIST,
                MAX_WAIT,
            )
            .await
        {
            Ok(answer) if answer.status().is_server_error() || answer.status() == 429 => {}
            Ok(answer) => {
                lease.answered();
                let list = String::from_utf8_lossy(answer.body()).into_owned();
                return (answer.status().is_success() && Raw::parse_object(&list).is_some())
                    .then_some(list);
            }
            Err(error) => lease.failed(&faults::failed(upstream, &error)),
        }
    }
    None
}

/// A model with the fields that OpenAI's clients need, and those that Anthropic's do.
fn entry(name: &str) -> String {
    let openai = Object::new()
        .with_text("id", name)
        .with_text("object", "model")
        .with("created", 0);
    let openai = openai.with_text("owned_by", "corrigo");
    let both = openai
        .with_text("type", "model")
        .with_text("display_name", name);
    both.with_text("created_at", "1970-01-01T00:00:00Z")
        .to_string()
}

/// `model` with its setting `context`, under the names of OpenRouter and of vLLM.
fn with_window(config: &Config, model: String) -> String {
    let source = Raw::new(&model);
    let route = config
        .route(&source.get("id").text(), None)
        .ok()
        .filter(|_| source.is_object());
    let Some(tokens) = route.and_then(|route| route.settings.context) else {
        return model;
    };
    Object::merged(
        source,
        Object::new()
            .with("context_length", tokens)
            .with("max_model_len", tokens),
    )
    .finish()
}
