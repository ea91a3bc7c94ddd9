//! The providers that requests go to.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};

use super::layers::{Layers, Section};
use super::{BaseUrl, Environment, Origin, Problem, Problems, Secret};
use crate::basics::Api;

/// A provider.
#[derive(Clone, Debug)]
pub struct Upstream {
    /// The name of its section, or `default` for the `upstream` setting.
    pub name: Arc<str>,
    /// The upstream's base URL.
    pub url: BaseUrl,
    /// The API that it speaks, unless that is whichever the client does.
    pub api: Option<Api>,
    /// Nobody named it: it was found on this machine, so no client's key is meant for it.
    pub is_found: bool,
    /// The upstream's own key.
    pub key: Option<Secret>,
    /// The variable that the key came from.
    pub key_variable: Option<Arc<str>>,
    /// How long to wait for it. In a [`Route`](super::Route), the model's section has had its say.
    pub timeouts: Timeouts,
    /// The setting `context` here. In a route, the model's section has had its say.
    pub context: Option<u64>,
    /// The setting `max_output` here, likewise.
    pub max_output: Option<u64>,
}

/// The time limits of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// To connect.
    pub connect: Duration,
    /// From the request to the first byte of the answer.
    pub first_byte: Duration,
    /// Between two events.
    pub idle: Duration,
}

impl Upstream {
    /// The header that takes the place of the client's key in a request in `api`: for the
    /// configured key, or for the user and password of the URL.
    pub fn credential(&self, api: Api) -> Option<(HeaderName, HeaderValue)> {
        let (name, scheme, secret) = match (&self.key, api) {
            // Anthropic and Azure each want the key in a header of their own.
            (Some(key), Api::Messages) if self.url.host() == "api.anthropic.com" || self.url.is_azure() => {
                (HeaderName::from_static("x-api-key"), "", key)
            }
            (Some(key), _) if self.url.is_azure() => (HeaderName::from_static("api-key"), "", key),
            (Some(key), _) => (AUTHORIZATION, "Bearer ", key),
            (None, _) => (AUTHORIZATION, "Basic ", self.url.login.as_ref()?),
        };
        let mut value = HeaderValue::try_from([scheme, secret.expose()].concat()).ok()?;
        value.set_sensitive(true);
        Some((name, value))
    }

    /// Whether a client could use it without a key of its own.
    pub fn holds_key(&self) -> bool {
        self.secrets().next().is_some()
    }

    /// The upstream's key, and the credentials in its URL.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(Secret::expose).chain(self.url.secrets())
    }
}

pub(super) fn resolve(layers: &Layers, environment: &Environment, problems: &mut Problems) -> Vec<Upstream> {
    if layers.upstreams.is_empty() && layers.is_whole {
        let help = "pass --upstream URL (such as http://localhost:8000/v1), or add one to corrigo.toml";
        problems.push(Problem::new("there is no upstream to send requests to").help(help));
    }
    let resolve_one = |section: &Section| {
        let values = layers.values(Some(section), None);
        let (timeouts, url) = (values.timeouts(), values.upstream.filter(|_| section.origin_of("upstream").is_some())?);
        let named = section.origin_of("upstream_key_env").zip(values.upstream_key_env.as_deref());
        let key = named.and_then(|(origin, name)| problems.take(key(name, origin, &url, environment)));
        let key_variable = named.map(|(_, name)| name.into());
        let api = values.upstream_api.or(url.names_chat.then_some(Api::Chat));
        let (name, context, max_output) = (section.name.as_str().into(), values.context, values.max_output);
        let is_found = section.origin_of("upstream") == Some(&Origin::Found);
        Some(Upstream { name, url, api, is_found, key, key_variable, timeouts, context, max_output })
    };
    layers.upstreams.iter().filter_map(resolve_one).collect()
}

fn key(variable: &str, origin: &Origin, url: &BaseUrl, environment: &Environment) -> Result<Secret, Problem> {
    if url.login.is_some() {
        return Err(Problem::at(origin, "the URL has a user and password already").help("keep that or the key"));
    }
    // A name with small letters may be the key itself.
    let shown = if variable.chars().any(char::is_lowercase) { "named here" } else { variable };
    let missing = Problem::at(origin, format!("the variable {shown} is not set"));
    let key = environment.get(variable).ok_or(missing.help("export it with the provider's key as its value"))?;
    key.parse().map_err(|error| Problem::at(origin, format!("the variable {shown}: {error}")))
}
