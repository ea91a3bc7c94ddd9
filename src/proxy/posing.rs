//! The paths by which Ollama's clients find a server and its models.
//!
//! A real Ollama answers them itself. In front of a server of Chat Completions, corrigo answers as
//! Ollama would, since clients hide a model of which they cannot learn that it takes tools.

use hyper::body::Incoming;
use hyper::header::ACCEPT;
use hyper::{Method, Response, StatusCode};

use super::{Exchange, client_limits, forward, json_response, models, read_body, typed_response};
use crate::basics::Api;
use crate::config::Upstream;
use crate::json::{Object, Raw, array};
use crate::record::End;
use crate::turn::Request;
use crate::wire::{Fault, ollama};

/// Clients compare each number with the oldest version that they support.
const VERSION: &str = r#"{"version":"0.24.0"}"#;
/// The window that is claimed if the setting `context` gives none.
const USUAL_CONTEXT: u64 = 32_768;
const DETAILS: &str = r#"{"parent_model":"","format":"","family":"corrigo","families":["corrigo"],"parameter_size":"","quantization_level":""}"#;

/// One of Ollama's paths, other than that of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OllamaPath {
    Root,
    Version,
    Tags,
    Show,
    Running,
    /// A path that would change the server's models.
    Change,
}

impl OllamaPath {
    pub fn of(method: &Method, path: &str) -> Option<Self> {
        Some(match (method.as_str(), path) {
            ("GET" | "HEAD", "") => Self::Root,
            ("GET" | "HEAD", "/api/version") => Self::Version,
            ("GET" | "HEAD", "/api/tags") => Self::Tags,
            ("GET", "/api/ps") => Self::Running,
            ("POST", "/api/show") => Self::Show,
            (
                "POST" | "DELETE",
                "/api/pull" | "/api/push" | "/api/create" | "/api/copy" | "/api/delete",
            ) => Self::Change,
            _ => return None,
        })
    }
}

/// Whether corrigo stands in for Ollama in front of `upstream`.
fn poses_for(upstream: Option<&Upstream>) -> bool {
    upstream.is_some_and(|upstream| upstream.api == Some(Api::Chat))
}

pub async fn answer(
    exchange: &mut Exchange,
    path: OllamaPath,
    body: Incoming,
) -> Result<(), Fault> {
    let config = &exchange.proxy.config;
    let is_posing = poses_for(config.upstreams.first());
    // A browser is looking for the upstream's own page.
    let wants_page = exchange
        .head
        .headers
        .get(ACCEPT)
        .is_some_and(|types| types.as_bytes().starts_with(b"text/html"));
    let response = match path {
        OllamaPath::Show => return show(exchange, body).await,
        OllamaPath::Tags
            if is_posing
                || !config.models.is_empty()
                || client_limits::with_models(&exchange.head).is_some() =>
        {
            json_response(200, tags(exchange, is_posing).await?)
        }
        OllamaPath::Root if is_posing && !wants_page => typed_response(
            StatusCode::OK,
            "text/plain; charset=utf-8",
            b"Ollama is running".to_vec(),
        ),
        OllamaPath::Version if is_posing => json_response(200, VERSION.into()),
        OllamaPath::Running if is_posing => json_response(200, r#"{"models":[]}"#.into()),
        OllamaPath::Change if is_posing => {
            read_body::discard(body);
            let message = "corrigo cannot change the models of a Chat Completions server. If the upstream is Ollama, \
                           start corrigo with --upstream-api ollama";
            return Err(Fault::rejection(400, "unsupported_by_bridge", message));
        }
        _ => return forward::pass(exchange, body).await,
    };
    exchange.writer.whole(response);
    Ok(())
}

/// The first upstream's models, and the names in the configuration.
async fn tags(exchange: &Exchange, is_posing: bool) -> Result<String, Fault> {
    let theirs =
        models::upstream_list(exchange, if is_posing { "/models" } else { "/api/tags" }).await;
    if theirs.is_none() && exchange.proxy.config.models.is_empty() {
        let cause = "the upstream gave no list of models: `corrigo doctor` checks its URL and key";
        return Err(Fault::new(End::Rejected, cause));
    }
    let [data, models] = theirs
        .as_deref()
        .and_then(Raw::parse_object)
        .unwrap_or(Raw::NULL)
        .fields(["data", "models"]);
    let (list, key) = if is_posing {
        (data, "id")
    } else {
        (models, "name")
    };
    let is_listed = |name: &str| list.items().any(|model| model.get(key).text() == name);
    let configured = exchange
        .proxy
        .config
        .models
        .iter()
        .filter(|name| !is_listed(name))
        .map(|name| entry(name));
    let listed = list.items().map(|model| {
        if is_posing {
            entry(&model.get(key).text())
        } else {
            model.to_string()
        }
    });
    let shown = configured.chain(listed).filter(|model| {
        client_limits::is_listed(&exchange.head, &Raw::new(model).get("name").text())
    });
    Ok(Object::new().with("models", array(shown)).finish())
}

fn entry(name: &str) -> String {
    // Some clients tell models apart by the start of their digests.
    let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes())).repeat(2);
    let named = Object::new()
        .with_text("name", name)
        .with_text("model", name);
    let sized = named
        .with_text("modified_at", &ollama::timestamp(0))
        .with("size", 0);
    sized
        .with_text("digest", &digest)
        .with("details", DETAILS)
        .finish()
}

/// Describes a model, or has its upstream do so.
async fn show(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    let (route, body) = forward::read_routed(exchange, body).await?;
    if !poses_for(route.upstreams.first()) {
        return forward::pass_routed(exchange, &route, None, body).await;
    }
    let window = route.settings.context.unwrap_or(USUAL_CONTEXT);
    let info = Object::new()
        .with_text("general.architecture", "corrigo")
        .with("corrigo.context_length", window);
    let model = Object::new()
        .with("capabilities", r#"["completion","tools"]"#)
        .with("model_info", info);
    let model = model
        .with("details", DETAILS)
        .with_text("modified_at", &ollama::timestamp(0));
    exchange
        .writer
        .whole(json_response(200, model.with_text("template", "").finish()));
    Ok(())
}

/// The reply to a `request` with no messages, by which a client has Ollama load or unload a
/// model, if `upstream` would reject that request.
pub fn loaded(request: &Request, upstream: Option<&Upstream>) -> Option<Response<Vec<u8>>> {
    let is_load = request.api() == Api::Ollama
        && request.history.list().is_blank()
        && !request.model.is_empty();
    (is_load && poses_for(upstream) && Raw::is_valid(&request.body)).then(|| {
        let stay = Raw::new(&request.body).get("keep_alive");
        let is_unload = matches!(stay.escaped().unwrap_or(stay.source()), "0" | "0s" | "0m");
        let line = Object::new()
            .with_text("model", &request.model)
            .with_text("created_at", &ollama::timestamp(0));
        let line = line.with("message", r#"{"role":"assistant","content":""}"#);
        json_response(
            200,
            line.with("done", true)
                .with_text("done_reason", if is_unload { "unload" } else { "load" })
                .finish(),
        )
    })
}
