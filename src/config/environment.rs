//! A snapshot of the process's environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use hyper_util::client::proxy::matcher::Matcher;

use super::problem::{Problem, Problems};
use super::{BaseUrl, ClientKey, Origin, SETTINGS, Upstream};

/// Where OpenSSL, Node, Python's `requests` and curl look for a user's own certificates.
const CERTIFICATE_FILES: [&str; 4] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];
/// Local servers take a word for a key, such as `lm-studio`, which `PATH` may hold by chance.
const SHORTEST_REAL_KEY: usize = 12;

/// Variables and standard directories. The default is empty. The variables hold keys, so the type
/// has no `Debug`.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    pub(super) home: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    /// The system was asked for the state directory, and has none.
    pub(super) lacks_state_dir: bool,
}

impl Environment {
    /// The environment of this process.
    pub fn current() -> Self {
        let as_text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let directories = etcetera::choose_base_strategy().ok();
        let named = std::env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let state_dir = named.or(directories
            .as_ref()
            .map(|found| found.state_dir().unwrap_or(found.data_dir())));
        Self {
            variables: std::env::vars_os()
                .map(|(name, value)| (as_text(name), as_text(value)))
                .collect(),
            home: directories
                .as_ref()
                .map(|directories| directories.home_dir().to_owned()),
            lacks_state_dir: state_dir.is_none(),
            state_dir,
        }
    }

    /// Where the journal is unless a setting says otherwise.
    pub fn default_journal(&self) -> Option<PathBuf> {
        Some(self.state_dir.as_ref()?.join("corrigo").join("journal.db"))
    }

    /// This environment with one more variable.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    /// The value of a variable. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// The value of a variable that may also be spelt in small letters, as those of proxies are.
    pub fn get_either_case(&self, name: &str) -> Option<&str> {
        self.get(name).or(self.get(&name.to_lowercase()))
    }

    /// Removes each variable that holds a key of `upstreams` or `clients`, or the inspector's
    /// token, and returns their names.
    pub fn remove_secrets(&mut self, upstreams: &[Upstream], clients: &[ClientKey]) -> Vec<String> {
        let keys: Vec<_> = upstreams
            .iter()
            .flat_map(Upstream::secrets)
            .filter(|key| key.len() >= SHORTEST_REAL_KEY)
            .collect();
        let is_secret = |name: &String, value: &mut String| match name.as_str() {
            "CORRIGO_ADMIN_TOKEN" => true,
            "CORRIGO_UPSTREAM" => value
                .parse()
                .is_ok_and(|url: BaseUrl| url.secrets().next().is_some()),
            _ => {
                upstreams
                    .iter()
                    .any(|upstream| upstream.key_variable.as_deref() == Some(name))
                    || upstreams
                        .iter()
                        .flat_map(|upstream| &upstream.headers)
                        .any(|header| header.variable.as_ref() == Some(name))
                    || clients.iter().any(|key| key.token.expose() == value.trim())
                    || keys.iter().any(|key| value.contains(key))
            }
        };
        self.variables
            .extract_if(.., is_secret)
            .map(|(name, _)| name)
            .collect()
    }

    /// The certificates that a client with this environment would trust if it had no proxy.
    pub(super) fn extra_roots(&self) -> Vec<PathBuf> {
        let files = CERTIFICATE_FILES
            .into_iter()
            .filter_map(|name| self.get(name))
            .map(PathBuf::from);
        files
            .chain(
                self.get("SSL_CERT_DIR")
                    .into_iter()
                    .flat_map(std::env::split_paths),
            )
            .collect()
    }

    /// Variables that are one slip away from a setting's. Others with the prefix are no mistake:
    /// Kubernetes makes several from the name of a service.
    pub(super) fn near_misses(&self) -> Vec<Problem> {
        let known: Vec<_> = SETTINGS.iter().map(|setting| setting.variable()).collect();
        let unknown = self
            .variables
            .keys()
            .filter(|name| name.starts_with("CORRIGO_") && !known.contains(name));
        let near_miss = |name: &String| {
            let meant = known
                .iter()
                .find(|known| strsim::damerau_levenshtein(name, known) <= 1)?;
            let problem = Problem::at(&Origin::Variable(name.clone()), "this is not a setting");
            Some(problem.help(format!("did you mean {meant}?")))
        };
        unknown.filter_map(near_miss).collect()
    }

    pub(super) fn proxies(&self, problems: &mut Problems) -> Matcher {
        let either = |name| self.get_either_case(name).unwrap_or_default();
        let builder = Matcher::builder()
            .all(either("ALL_PROXY"))
            .no(either("NO_PROXY"));
        let built = builder
            .http(either("HTTP_PROXY"))
            .https(either("HTTPS_PROXY"))
            .build_strict();
        let invalid =
            |_| Problem::new("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not the URL of a proxy");
        problems
            .take(built.map_err(invalid))
            .unwrap_or_else(|| Matcher::builder().build_lossy())
    }
}
