//! Asks one server which kind it is, and which models it has.

use std::time::Duration;

use futures_util::StreamExt;
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, Request};
use serde_json::{Value, json};

use super::{Model, Product};
use crate::basics::Api;
use crate::cli::terminal::{self, DIM, safe};
use crate::config::{BaseUrl, Config, Upstream};
use crate::upstream::{self, Client};
use crate::wire::Fault;

const LONGEST_ANSWER: usize = 16 << 20;
/// A port that holds some other program may never answer.
const LOCAL_WAIT: Duration = Duration::from_secs(2);
const UPSTREAM_WAIT: Duration = Duration::from_secs(5);
const LOAD_WAIT: Duration = Duration::from_secs(300);
/// Ollama is asked about each model apart, this many at a time.
const QUESTIONS_AT_ONCE: usize = 8;

/// What a server says of itself.
#[derive(Debug, Default)]
pub struct Survey {
    pub product: Product,
    /// The models that can chat.
    pub models: Vec<Model>,
}

/// Why a server gave no list of models.
#[derive(Debug, thiserror::Error)]
pub enum Unlisted {
    #[error(transparent)]
    Transport(#[from] upstream::Error),
    /// An error status, and the server's message.
    #[error("{0}: {1}")]
    Status(u16, String),
    #[error("its answer is not a list of models")]
    NoList,
}

pub struct Surveyor<'a> {
    client: Client,
    url: &'a BaseUrl,
    headers: HeaderMap,
    max_wait: Duration,
}

impl Survey {
    /// The window, if it is the same for every model and lasts as long as the server runs.
    pub fn fixed_window(&self) -> Option<u64> {
        let first = self
            .models
            .first()
            .filter(|_| !self.product.loads_on_demand())?
            .window;
        first.filter(|_| self.models.iter().all(|model| model.window == first))
    }

    /// The model that answers to `name`. llama.cpp with one model answers to any.
    pub fn model(&self, name: &str) -> Option<&Model> {
        match self.models.as_slice() {
            [only] if self.product == Product::LlamaCpp => Some(only),
            models => models.iter().find(|model| model.is_called(name)),
        }
    }
}

impl<'a> Surveyor<'a> {
    /// For a port of this machine, which gets no key.
    pub fn of_local(url: &'a BaseUrl) -> Self {
        Self {
            client: Client::default(),
            url,
            headers: HeaderMap::new(),
            max_wait: LOCAL_WAIT,
        }
    }

    /// For a configured upstream.
    pub fn of(config: &Config, upstream: &'a Upstream) -> Self {
        let api = upstream.api.unwrap_or(Api::Chat);
        let mut headers = HeaderMap::from_iter(upstream.credential(api));
        if api == Api::Messages {
            headers.insert(
                "anthropic-version",
                hyper::header::HeaderValue::from_static("2023-06-01"),
            );
        }
        upstream.add_headers(&mut headers);
        let client = Client::of(config);
        Self {
            client,
            url: &upstream.url,
            headers,
            max_wait: UPSTREAM_WAIT,
        }
    }

    /// Reads the list of models, and then what that kind of server tells at paths of its own.
    pub async fn survey(&self) -> Result<Survey, Unlisted> {
        let list = self.ask("/v1/models", None, self.max_wait).await?;
        let entries = list["data"].as_array().map_or(&[][..], Vec::as_slice);
        let mut models: Vec<_> = entries.iter().filter_map(Model::listed).collect();
        // With no models, Ollama writes `{"object": "list", "data": null}`.
        if models.is_empty() && !(list["object"] == "list" && entries.is_empty()) {
            return Err(Unlisted::NoList);
        }
        let mut product =
            Product::of_owner(list["data"][0]["owned_by"].as_str().unwrap_or_default());
        if product == Product::Other && self.url.is_private() && self.is_ollama().await {
            product = Product::Ollama;
        }
        match product {
            Product::Ollama => {
                let showing = futures_util::stream::iter(&mut models).map(|model| async move {
                    let question = json!({"model": model.name});
                    model.read_show(
                        &self
                            .ask("/api/show", Some(question), self.max_wait)
                            .await
                            .unwrap_or_default(),
                    );
                });
                showing.buffer_unordered(QUESTIONS_AT_ONCE).count().await;
                self.read("/api/ps", Model::read_loaded, &mut models).await;
            }
            // With several models, `/props` describes none of them.
            Product::LlamaCpp if models.len() == 1 => {
                self.read("/props", Model::read_props, &mut models).await
            }
            Product::Sglang => {
                self.read("/get_model_info", Model::read_model_info, &mut models)
                    .await
            }
            Product::LmStudio => {
                self.read("/api/v0/models", Model::read_studio_list, &mut models)
                    .await
            }
            _ => {}
        }
        models.retain(|model| !model.is_embedding);
        Ok(Survey { product, models })
    }

    /// What is known of the model `name`. Ollama chooses a window only when it loads a model, so it
    /// is asked to load this one, which the caller is about to use anyway.
    pub async fn model_in_use(&self, survey: &Survey, name: &str) -> Model {
        let Some(mut model) = survey.model(name).cloned() else {
            return Model::default();
        };
        if survey.product == Product::Ollama && model.window.is_none() {
            terminal::say(format_args!(
                "{DIM}corrigo: waiting for Ollama to load {}{DIM:#}",
                safe(&model.name)
            ));
            let _the_window_stays_unknown = self
                .ask(
                    "/api/generate",
                    Some(json!({"model": model.name})),
                    LOAD_WAIT,
                )
                .await;
            self.read(
                "/api/ps",
                Model::read_loaded,
                std::slice::from_mut(&mut model),
            )
            .await;
        }
        model
    }

    async fn is_ollama(&self) -> bool {
        self.ask("/api/version", None, self.max_wait)
            .await
            .is_ok_and(|answer| answer["version"].is_string())
    }

    /// Gives the answer at `path` to each of `models`, if the server has that path.
    async fn read(&self, path: &str, read: fn(&mut Model, &Value), models: &mut [Model]) {
        if let Ok(answer) = self.ask(path, None, self.max_wait).await {
            models.iter_mut().for_each(|model| read(model, &answer));
        }
    }

    /// Gets `path`, or posts `body` there.
    async fn ask(
        &self,
        path: &str,
        body: Option<Value>,
        max_wait: Duration,
    ) -> Result<Value, Unlisted> {
        let request = self
            .url
            .uri(self.url.join(path), [])
            .and_then(|uri| match body {
                Some(body) => Request::post(uri)
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.to_string().into()),
                None => Request::get(uri).body(bytes::Bytes::new()),
            });
        let mut request = request.map_err(|error| upstream::Error::Connect(error.to_string()))?;
        request.headers_mut().extend(self.headers.clone());
        let answer = self.client.fetch(request, LONGEST_ANSWER, max_wait).await?;
        if !answer.status().is_success() {
            let status = answer.status().as_u16();
            return Err(Unlisted::Status(
                status,
                Fault::from_response(Api::Chat, status, answer.body()).message,
            ));
        }
        serde_json::from_slice(answer.body()).map_err(|_| Unlisted::NoList)
    }
}
