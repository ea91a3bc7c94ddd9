//! The settings, resolved at start-up and at each reload. Nothing else reads the environment.
//!
//! [`Sources`] are what the user gave. The sources become assignments in layers, which are applied
//! to [`Values`] in this order: the file's top level, the environment, flags, the upstream's
//! section, the model's, and the request's header.

mod certificate;
mod clients;
mod environment;
mod extras;
mod file;
mod hosts;
mod kind;
mod layers;
mod machine;
mod otlp;
mod problem;
mod reference;
mod routes;
mod secret;
mod upstream;
mod url;
mod values;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use certificate::cryptography;
pub use clients::{Budget, ClientKey, Clients, NamedClient};
pub use environment::Environment;
pub use extras::Header;
pub use hosts::{is_own_host, is_private_host};
use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
pub use kind::{Form, LogFormat, Records};
use layers::Layers;
pub use layers::{Explained, Origin, Sources};
pub use otlp::Otlp;
pub(crate) use problem::did_you_mean;
pub use problem::{Problem, Problems};
pub use reference::reference;
use routes::Routes;
pub use routes::{Route, SET_HEADER};
pub use secret::{Secret, names_secret};
pub use upstream::{Timeouts, Upstream};
pub use url::{BaseUrl, parameter_name};
pub use values::{Group, SETTINGS, Scope, Setting, Values};

use crate::settings::Policy;

/// All that the proxy needs to run. The settings of the top level are its fields, through
/// [`Values`].
#[derive(Clone, Debug)]
pub struct Config {
    values: Values,
    routes: Routes,
    proxies: Arc<Matcher>,
    /// The file that was read.
    pub file: Option<PathBuf>,
    /// The hash of that file's text, which records name.
    pub hash: Option<Arc<str>>,
    /// The listeners' certificate, if they speak HTTPS.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Every upstream, at least one. The first takes what no model's section claims.
    pub upstreams: Vec<Upstream>,
    /// The names for `/v1/models`: each model's section that is not a pattern.
    pub models: Vec<Arc<str>>,
    /// Who may use the proxy, by name.
    pub clients: Clients,
    /// Where spans go, if the environment asks for them.
    pub otlp: Option<Otlp>,
    /// Files and folders of certificates to trust beside the system's.
    pub extra_roots: Vec<PathBuf>,
    /// What looks like a mistake but does not stop a start.
    pub warnings: Vec<Problem>,
}

impl Config {
    /// Resolves `sources`, or reports all that is wrong with them.
    pub fn load(sources: &Sources) -> Result<Self, Problems> {
        Self::resolve(sources, None)
    }

    /// Resolves `sources` anew for a process that runs under this configuration. What only a
    /// restart can change keeps its value, with a warning, and the checks are made with that value.
    pub fn reload(&self, sources: &Sources) -> Result<Self, Problems> {
        // A file that has gone is a mistake, and no wish to do without its token.
        Self::resolve(
            &Sources {
                file: self.file.clone(),
                ..sources.clone()
            },
            Some(self),
        )
    }

    fn resolve(sources: &Sources, running: Option<&Values>) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let environment = &sources.environment;
        let layers = Layers::read(sources, &mut problems);
        let mut values = layers.values(None, None);
        let fixed = running
            .map(|running| values.keep_fixed(running))
            .unwrap_or_default();
        let tls = problems.take(certificate::read(&values)).flatten();
        let hash = layers
            .hash
            .map(|hash| format!("{:012x}", hash >> 16).into());
        let proxies = Arc::new(environment.proxies(&mut problems));
        let upstreams = upstream::resolve(&layers, environment, &mut problems);
        let routes = Routes::resolve(&layers, &upstreams, &mut problems);
        let mut warnings = environment.near_misses();
        warnings.extend(
            fixed
                .iter()
                .map(|name| Problem::new(format!("`{name}` has changed, which takes a restart"))),
        );
        let otlp = Otlp::read(environment, &mut warnings);
        let clients = Clients::resolve(
            &layers,
            values.client_token.as_ref(),
            environment,
            &mut problems,
        );
        check_listeners(
            &values,
            upstreams.iter().chain(routes.upstreams()),
            !layers.clients.is_empty(),
            &mut problems,
        );
        if environment.lacks_state_dir && layers.is_default("journal") {
            let help = "set HOME, name a file with --journal, or keep none with --journal off";
            problems.push(Problem::new("there is no home directory for the journal").help(help));
        }
        let models = layers
            .models
            .iter()
            .map(|model| &*model.name)
            .filter(|name| !name.contains(['*', '?']));
        let models = models.map(Arc::from).collect();
        let extra_roots = environment.extra_roots();
        problems.or(Self {
            extra_roots,
            values,
            routes,
            proxies,
            file: layers.file,
            hash,
            tls,
            upstreams,
            models,
            clients,
            otlp,
            warnings,
        })
    }

    /// Where a request for `model` goes, and under which settings. `set` is its [`SET_HEADER`];
    /// without one, this allocates nothing.
    pub fn route(&self, model: &str, set: Option<&str>) -> Result<Route, Problems> {
        self.routes.find(model, set)
    }

    /// Where a question goes that names no model, such as the one for the list of models.
    pub fn route_unnamed(&self) -> &Route {
        &self.routes.unnamed
    }

    /// Every upstream, and each again with the settings of each model that it serves.
    pub fn upstreams_of_all_models(&self) -> impl Iterator<Item = &Upstream> {
        self.upstreams.iter().chain(self.routes.upstreams())
    }

    /// The policy of each model's section, and that of all other models.
    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.routes.settings().map(|settings| &settings.policy)
    }

    /// The scheme of both listeners.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Whether a request must have the client token or a client's key.
    pub fn requires_key(&self) -> bool {
        self.client_token.is_some() || !self.clients.keyed.is_empty()
    }

    /// Whether a model's name can change where a request goes, or what it asks for.
    pub fn routes_by_model(&self) -> bool {
        self.routes.depend_on_model()
    }

    /// The HTTP proxy that the environment names for `destination`. A proxy on another machine
    /// could not reach our loopback.
    pub fn proxy_for(&self, destination: &Uri) -> Option<Intercept> {
        self.proxies
            .intercept(destination)
            .filter(|_| !destination.host().is_some_and(url::is_loopback))
    }
}

impl std::ops::Deref for Config {
    type Target = Values;

    fn deref(&self) -> &Values {
        &self.values
    }
}

impl Values {
    /// The top level of `sources` alone, for a command that calls no provider and so needs no
    /// upstream or key.
    pub fn load(sources: &Sources) -> Result<Self, Problems> {
        Ok(Layers::checked(sources)?.values(None, None))
    }

    /// Like [`load`](Self::load), with the sections that a request for `model` would get.
    pub fn load_for(sources: &Sources, model: &str) -> Result<Self, Problems> {
        let layers = Layers::checked(sources)?;
        let (upstream, section) = layers.sections_of(model);
        Ok(layers.values(upstream, section))
    }
}

fn check_listeners<'a>(
    values: &Values,
    mut upstreams: impl Iterator<Item = &'a Upstream>,
    has_clients: bool,
    problems: &mut Problems,
) {
    let Values { listen, admin, .. } = values;
    if listen == admin && listen.port() != 0 {
        problems.push(
            Problem::new(format!("`listen` and `admin` are both {listen}"))
                .help("give each its own port"),
        );
    }
    let is_open = !listen.ip().is_loopback() && values.client_token.is_none() && !has_clients;
    let has_secret = |upstream: &&Upstream| {
        upstream.holds_key() || upstream.headers.iter().any(Header::is_credential)
    };
    if let Some(upstream) = upstreams.find(has_secret).filter(|_| is_open) {
        let message = format!(
            "anyone who can reach {listen} could spend the key of upstream `{}`",
            upstream.name
        );
        let help = "set CORRIGO_CLIENT_TOKEN and have clients send it as their key, add [clients.NAME], or listen on 127.0.0.1";
        problems.push(Problem::new(message).help(help));
    }
}
