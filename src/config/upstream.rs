//! The providers that requests go to.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::layers::{Layers, Section};
use super::{BaseUrl, Environment, Header, Origin, Problem, Problems, Secret, Values};
use crate::basics::Api;
use crate::settings::BodyEdit;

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
    /// The headers that it gets. In a route, the model's follow its own.
    pub headers: Vec<Header>,
    /// The edits of a turn's body, likewise.
    pub body: Arc<[BodyEdit]>,
    /// Its share of the sessions of a pool.
    pub weight: f64,
    /// With this many requests open, others are asked first.
    pub max_open: Option<usize>,
    /// In a route, the number of its entry in the model's `upstreams`. Those of one entry are a
    /// pool.
    pub entry: usize,
    /// In a route, the model's name here, if that is not the client's.
    pub model: Option<Arc<str>>,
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
            (Some(key), Api::Messages)
                if self.url.host() == "api.anthropic.com" || self.url.is_azure() =>
            {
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

    /// Adds the configured headers to `headers`, each in place of any of its name.
    pub fn add_headers(&self, headers: &mut HeaderMap) {
        for Header { name, value, .. } in &self.headers {
            let mut value = value.clone();
            // This one is a list of features, and the client relies on those that it named.
            if name == "anthropic-beta" {
                let all: Vec<_> = headers
                    .get_all(name)
                    .iter()
                    .chain([&value])
                    .map(HeaderValue::as_bytes)
                    .collect();
                value = HeaderValue::from_bytes(&all.join(&b',')).unwrap_or(value);
            }
            headers.insert(name, value);
        }
    }

    /// Whether it has a key in place of the client's.
    pub fn holds_key(&self) -> bool {
        let is_key = |header: &Header| {
            matches!(
                header.name.as_str(),
                "authorization" | "x-api-key" | "api-key"
            )
        };
        self.key.is_some() || self.url.secrets().next().is_some() || self.headers.iter().any(is_key)
    }

    /// The upstream's key, the credentials in its URL, and the values of its headers.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let own = self
            .key
            .iter()
            .map(Secret::expose)
            .chain(self.url.secrets());
        own.chain(self.headers.iter().flat_map(Header::secrets))
    }

    /// This upstream as the `entry` of a `model` whose settings here are `values`.
    pub(super) fn for_model(&self, model: Option<&Section>, entry: usize, values: &Values) -> Self {
        let own_name = model.and_then(|model| {
            model
                .names
                .iter()
                .find(|(_, upstream, _)| **upstream == *self.name)
        });
        let name = own_name
            .map(|(_, _, name)| name)
            .or(model.and_then(|model| model.alias_of.as_ref()));
        Self {
            timeouts: values.timeouts(),
            context: values.context,
            max_output: values.max_output,
            headers: self
                .headers
                .iter()
                .chain(model.iter().flat_map(|model| &model.extras.headers))
                .cloned()
                .collect(),
            body: self
                .body
                .iter()
                .cloned()
                .chain(model.and_then(body_edit))
                .collect(),
            entry,
            model: name.map(|name| name.as_str().into()),
            ..self.clone()
        }
    }
}

pub(super) fn resolve(
    layers: &Layers,
    environment: &Environment,
    problems: &mut Problems,
) -> Vec<Upstream> {
    if layers.upstreams.is_empty() && layers.is_whole {
        let help =
            "pass --upstream URL (such as http://localhost:8000/v1), or add one to corrigo.toml";
        problems.push(Problem::new("there is no upstream to send requests to").help(help));
    }
    let resolve_one = |section: &Section| {
        let (values, origin) = (
            layers.values(Some(section), None),
            section.origin_of("upstream")?,
        );
        let url = values.upstream.clone()?;
        Some(Upstream {
            name: section.name.as_str().into(),
            api: values.upstream_api.or(url.named_api),
            is_found: *origin == Origin::Found,
            key: problems
                .take(key(section, &values, &url, environment))
                .flatten(),
            key_variable: values.upstream_key_env.as_deref().map(Arc::from),
            timeouts: values.timeouts(),
            context: values.context,
            max_output: values.max_output,
            headers: section.extras.headers.clone(),
            body: body_edit(section).into_iter().collect(),
            weight: section.weight.unwrap_or(1.0),
            max_open: section.max_open,
            entry: 0,
            model: None,
            url,
        })
    };
    layers.upstreams.iter().filter_map(resolve_one).collect()
}

fn body_edit(section: &Section) -> Option<BodyEdit> {
    Some(section.extras.body.clone()).filter(|edit| *edit != BodyEdit::default())
}

fn key(
    section: &Section,
    values: &Values,
    url: &BaseUrl,
    environment: &Environment,
) -> Result<Option<Secret>, Problem> {
    let variable = section
        .origin_of("upstream_key_env")
        .zip(values.upstream_key_env.as_deref());
    let file = section
        .origin_of("upstream_key_file")
        .zip(values.upstream_key_file.as_deref());
    match (variable, file) {
        (None, None) => Ok(None),
        (Some(_), Some((origin, _))) => {
            Err(Problem::at(origin, "a variable names the key too").help("keep one"))
        }
        (Some((origin, _)), _) | (_, Some((origin, _))) if url.login.is_some() => Err(Problem::at(
            origin,
            "the URL has a user and password already",
        )
        .help("keep that or the key")),
        (Some((origin, variable)), None) => {
            key_in_variable(variable, origin, environment).map(Some)
        }
        (None, Some((origin, path))) => Secret::read(path, origin).map(Some),
    }
}

fn key_in_variable(
    variable: &str,
    origin: &Origin,
    environment: &Environment,
) -> Result<Secret, Problem> {
    // A name with small letters may be the key itself.
    let shown = if variable.chars().any(char::is_lowercase) {
        "named here"
    } else {
        variable
    };
    let missing = Problem::at(origin, format!("the variable {shown} is not set"));
    let key = environment
        .get(variable)
        .ok_or(missing.help("export it with the provider's key as its value"))?;
    key.parse()
        .map_err(|error| Problem::at(origin, format!("the variable {shown}: {error}")))
}
