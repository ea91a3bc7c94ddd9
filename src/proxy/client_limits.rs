//! What a named client may ask for: its paths, its models and its budget.

use std::borrow::Cow;
use std::sync::Arc;

use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::endpoint::{COUNT_TOKENS, Endpoint};
use super::posing::OllamaPath;
use super::{Exchange, mention};
use crate::config::{Budget, NamedClient};
use crate::json::Raw;
use crate::turn::Request;
use crate::wire::{Fault, protocol};

/// What may stand before an inference path of a client with `models`. Any other prefix could choose
/// a model, as llama-swap's `/upstream/NAME/v1/chat/completions` does.
const PLAIN_SEGMENTS: [&str; 5] = ["", "v1", "api", "openai", "anthropic"];

/// The client that `access` found for a request.
pub fn client_of(head: &Parts) -> Option<&Arc<NamedClient>> {
    head.extensions.get()
}

/// The request's client, if it may use only some models.
pub fn with_models(head: &Parts) -> Option<&Arc<NamedClient>> {
    client_of(head).filter(|client| client.models.is_some())
}

/// Whether a list of models shows `model` to the request's client.
pub fn is_listed(head: &Parts, model: &str) -> bool {
    client_of(head).is_none_or(|client| client.may_use(model))
}

/// Keeps a limited client to the paths on which corrigo reads the model and counts the tokens.
pub fn check_target(client: &NamedClient, head: &Parts) -> Result<(), Fault> {
    let endpoint = match Endpoint::of(head) {
        Endpoint::Other | Endpoint::Ollama(OllamaPath::Change) if client.is_limited() => {
            return Err(wrong_path());
        }
        Endpoint::Turn(api) if client.models.is_some() => protocol(api).path,
        Endpoint::CountTokens if client.models.is_some() => COUNT_TOKENS,
        _ => return Ok(()),
    };
    let path = head.uri.path().trim_end_matches('/');
    let mut segments = path.strip_suffix(endpoint).unwrap_or(path).split('/');
    while let Some(segment) = segments.next() {
        match segment {
            // Azure takes the model from the path, whatever the body says.
            "deployments" => {
                check_model(
                    client,
                    &percent_decode_str(segments.next().unwrap_or_default()).decode_utf8_lossy(),
                )?;
            }
            _ if PLAIN_SEGMENTS.contains(&segment) => {}
            _ => return Err(wrong_path()),
        }
    }
    let in_query = head
        .uri
        .query()
        .map(|_| mention::in_target(&head.uri.to_string(), false));
    in_query
        .iter()
        .flatten()
        .try_for_each(|mention| check_model(client, &mention.model))
}

/// Checks the model and the budget of a turn, before any provider is asked.
pub fn check_turn(exchange: &Exchange, request: &Request) -> Result<(), Fault> {
    let Some(client) = client_of(&exchange.head) else {
        return Ok(());
    };
    check_body(&exchange.head, request.members())?;
    let spent = client
        .budget
        .filter(|budget| exchange.proxy.audit.has_spent(&client.name, *budget));
    // Harnesses retry or compact if a message holds `500`, `429`, "limit" or "too many tokens". So
    // these have no such word, and no figure or name.
    let message = match spent {
        None => return Ok(()),
        Some(Budget::Day(_)) => {
            "this key has spent its budget for today (tokens_per_day), until midnight UTC"
        }
        Some(Budget::Run(_)) => "this run has spent its budget (corrigo run --token-budget)",
    };
    Err(Fault::rejection(400, "budget_spent", message))
}

/// Checks every model that a provider might read among a body's `members`: Go's JSON reader takes
/// `Model` for `model`, readers differ on a repeated key, and OpenRouter falls back to those in
/// `models`.
pub fn check_body<'a>(
    head: &Parts,
    members: impl Iterator<Item = (Cow<'a, str>, Raw<'a>)>,
) -> Result<(), Fault> {
    let Some(client) = with_models(head) else {
        return Ok(());
    };
    let mut has_model = false;
    for (key, value) in members {
        if key.eq_ignore_ascii_case("model") {
            has_model |= key == "model";
            check_model(client, &value.text())?;
        } else if key == "models" {
            value
                .items()
                .try_for_each(|model| check_model(client, &model.text()))?;
        }
    }
    // A provider answers a request that names no model with one of its own choice.
    if has_model {
        Ok(())
    } else {
        check_model(client, "")
    }
}

fn check_model(client: &NamedClient, model: &str) -> Result<(), Fault> {
    if client.may_use(model) {
        return Ok(());
    }
    let allowed = client.models_text().unwrap_or_default();
    let message = format!(
        "the client `{}` may not use this model; its models are: {allowed}",
        client.name
    );
    Err(Fault::rejection(403, "model_not_allowed", message))
}

fn wrong_path() -> Fault {
    let message = "a client with `models` or a budget may use only /v1/chat/completions, /v1/responses, \
                   /v1/messages, /v1/messages/count_tokens, /api/chat and the lists of models";
    Fault::rejection(403, "path_not_allowed", message)
}
