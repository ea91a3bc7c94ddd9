//! Sends probes to an upstream, and says what its failures mean.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::{Request, Response};
use serde_json::Value;

use super::manifest::{Cause, Diagnosis};
use super::probes::Probe;
use crate::basics::Api;
use crate::case::Received;
use crate::cli::question;
use crate::config::{Config, Upstream, did_you_mean};
use crate::record::Report;
use crate::relay::{Next, Relay, Step, Target};
use crate::settings::Settings;
use crate::upstream::{Body, Client, Error, within};
use crate::wire::protocol;

/// The most that is read of an error's body or a list of models.
const MOST_BYTES: usize = 16 << 20;
/// The most that is shown of an error's message.
const MOST_CHARACTERS: usize = 300;

pub struct Prober<'a> {
    upstream: &'a Upstream,
    api: Api,
    client: Client,
}

/// A turn, after the relay.
pub struct Answer {
    pub received: Received,
    pub report: Report,
    pub seconds: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Transport(#[from] Error),
    /// An error status, and the provider's message.
    #[error("{0}: {1}")]
    Status(u16, String),
    /// A success that is neither JSON nor an event stream.
    #[error("the answer is a web page")]
    WebPage,
}

impl<'a> Prober<'a> {
    pub fn new(config: &Config, upstream: &'a Upstream, api: Api) -> Self {
        Self {
            upstream,
            api,
            client: Client::of(config),
        }
    }

    /// The models that the upstream lists. Many sound servers list none, and some keys may not ask.
    pub async fn models(&self) -> Result<Vec<String>, Diagnosis> {
        let listing = async {
            let mut response = self
                .send(
                    question::list_models(&self.upstream.url, self.api),
                    self.api,
                )
                .await?;
            Ok(question::model_names(
                &self.collect(response.body_mut()).await?,
            ))
        };
        match listing.await {
            Err(failure @ Failure::Transport(_)) => Err(self.diagnose(&failure, "", &[])),
            listed => Ok(listed.ok().flatten().unwrap_or_default()),
        }
    }

    /// Asks `probe` as the proxy would under `settings`.
    pub async fn ask(
        &self,
        probe: &Probe,
        model: &str,
        settings: &Settings,
    ) -> Result<Answer, Failure> {
        self.relay(
            [probe.client_api(), probe.api],
            &probe.body(model),
            settings,
        )
        .await
    }

    /// Says whether the URL, the key or the model's name is to blame for a failure of the plainest
    /// request.
    pub fn diagnose(&self, failure: &Failure, model: &str, listed: &[String]) -> Diagnosis {
        let url = &self.upstream.url;
        let is_unlisted = is_unlisted(model, listed);
        let (cause, message) = match failure {
            Failure::Transport(error @ (Error::Timeout(_) | Error::Broken(_))) => {
                (Cause::Provider, format!("{url}: {error}"))
            }
            Failure::Transport(error) => (
                Cause::Url,
                format!("no server answers at the URL {url}: {error}"),
            ),
            Failure::WebPage => (
                Cause::Url,
                format!("the URL {url} serves web pages, not an API: check its path"),
            ),
            Failure::Status(status, why) => {
                let says = |word| why.to_lowercase().contains(word);
                let (cause, what) = match status {
                    401 | 403 if self.upstream.holds_key() => {
                        (Cause::Key, "the key was not accepted".to_owned())
                    }
                    401 | 403 => (
                        Cause::Key,
                        "a key is needed: name its variable with --upstream-key-env".to_owned(),
                    ),
                    400 if says("api key") => {
                        (Cause::Key, "the key is missing or wrong".to_owned())
                    }
                    400 | 404 | 422 if is_unlisted => {
                        let hint = did_you_mean(model, listed).unwrap_or_else(|| some_of(listed));
                        (
                            Cause::Model,
                            format!("the upstream has no model `{model}`; {hint}"),
                        )
                    }
                    400 | 404 | 422
                        if why.contains(&format!("`{model}`"))
                            || says("model") && listed.is_empty() =>
                    {
                        (Cause::Model, format!("the upstream has no model `{model}`"))
                    }
                    300..400 | 404 | 405 => (
                        Cause::Url,
                        format!(
                            "the URL {url} has no {} API: check its path, or --upstream-api",
                            self.api
                        ),
                    ),
                    _ => (
                        Cause::Provider,
                        "the upstream turned down a plain request".to_owned(),
                    ),
                };
                (cause, format!("{what} ({failure})"))
            }
        };
        Diagnosis { cause, message }
    }

    /// Plays the turn of a client that sends `body` in the first of two APIs, to this upstream in
    /// the second, with every mend and attempt that the proxy would make.
    pub async fn relay(
        &self,
        [client_api, api]: [Api; 2],
        body: &Value,
        settings: &Settings,
    ) -> Result<Answer, Failure> {
        let started = Instant::now();
        let request = protocol(client_api).read(body.to_string().into());
        let mut relay = Relay::new(request, Arc::new(settings.clone()), 1);
        let target = Target {
            name: Arc::clone(&self.upstream.name),
            api,
            model: None,
            backups: Vec::new(),
        };
        let mut reply = Vec::new();
        while let Ok(body) = relay.begin(&target) {
            let request = question::post(&self.upstream.url, api, &String::from_utf8_lossy(&body));
            let response = self.send(request, api).await?;
            if self.feed(&mut relay, response, &mut reply).await? == Next::Finish {
                break;
            }
        }
        let finished = relay.finish();
        if let Some(fault) = finished.fault.filter(|fault| fault.response.is_some()) {
            let keys = self.upstream.secrets().filter(|key| key.len() > 3);
            let message = keys.fold(fault.message, |text, key| text.replace(key, "(the key)"));
            let message = message.chars().take(MOST_CHARACTERS).collect();
            return Err(Failure::Status(fault.status, message));
        }
        reply.extend(finished.reply.into_bytes());
        Ok(Answer {
            received: Received::read(client_api, &reply),
            report: finished.report,
            seconds: started.elapsed().as_secs_f64(),
        })
    }

    /// Gives `relay` the `response` to its attempt, and adds what its client gets to `reply`.
    async fn feed(
        &self,
        relay: &mut Relay,
        mut response: Response<Body>,
        reply: &mut Vec<u8>,
    ) -> Result<Next, Error> {
        if !response.status().is_success() {
            let body = self.collect(response.body_mut()).await?;
            return Ok(relay.reject(response.status().as_u16(), &body));
        }
        relay.accept();
        let mut max_wait = self.upstream.timeouts.first_byte;
        while let Some(chunk) = within(max_wait, response.body_mut().chunk()).await? {
            if let Step::Over(next) = relay.push(&chunk, reply) {
                return Ok(next);
            }
            max_wait = self.upstream.timeouts.idle;
        }
        Ok(relay.close(None))
    }

    /// The response to `request`, unless it is a web page.
    async fn send(
        &self,
        request: hyper::http::Result<Request<Bytes>>,
        api: Api,
    ) -> Result<Response<Body>, Failure> {
        let mut request = request.map_err(|error| Error::Connect(error.to_string()))?;
        request.headers_mut().extend(self.upstream.credential(api));
        self.upstream.add_headers(request.headers_mut());
        let timeouts = self.upstream.timeouts;
        let sending = self.client.send_whole(request, timeouts.connect);
        let response = within(timeouts.first_byte, sending).await?;
        let status = response.status();
        let is_page = response
            .headers()
            .get("content-type")
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        match (status.is_success(), is_page) {
            (_, false) => Ok(response),
            (true, true) => Err(Failure::WebPage),
            (false, true) => Err(Failure::Status(
                status.as_u16(),
                status.canonical_reason().unwrap_or_default().into(),
            )),
        }
    }

    async fn collect(&self, body: &mut Body) -> Result<Bytes, Error> {
        within(self.upstream.timeouts.idle, body.collect(MOST_BYTES)).await
    }
}

/// Whether the upstream has `listed` its models, and `model` is none of them. Ollama lists `qwen3`
/// as `qwen3:latest`.
pub fn is_unlisted(model: &str, listed: &[String]) -> bool {
    let is_it = |name: &String| name == model || name.strip_suffix(":latest") == Some(model);
    !listed.is_empty() && !listed.iter().any(is_it)
}

/// Names the first few of `models`.
pub fn some_of(models: &[String]) -> String {
    const SHOWN: usize = 8;
    let rest = if models.len() > SHOWN {
        format!(" and {} more", models.len() - SHOWN)
    } else {
        String::new()
    };
    format!(
        "the upstream lists {}{rest}",
        models[..models.len().min(SHOWN)].join(", ")
    )
}
