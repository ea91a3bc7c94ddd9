//! The people and programs that use the proxy, each with a key of its own.

use std::path::Path;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::layers::{Layers, Section, locate};
use super::{Environment, Origin, Problem, Problems, Secret, kind};

/// The keys of a client's section.
pub(super) const KEYS: [&str; 4] = ["token_env", "token_file", "models", "tokens_per_day"];
const LONGEST_NAME: usize = 64;

/// A named user of the proxy.
#[derive(Debug)]
pub struct NamedClient {
    /// The name in records, counts and metrics.
    pub name: Arc<str>,
    /// The patterns of the models that the client may name. `None` allows all.
    pub models: Option<Vec<WildMatch>>,
    /// How many tokens the client may use.
    pub budget: Option<Budget>,
}

/// A limit on the input and output tokens of all attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// In one UTC day.
    Day(u64),
    /// In the life of this process, for `corrigo run`.
    Run(u64),
}

/// Every client of one configuration.
#[derive(Clone, Debug, Default)]
pub struct Clients {
    /// The clients of the file.
    pub keyed: Vec<ClientKey>,
    /// The client of each request that has none of those keys, under `corrigo run`.
    pub unkeyed: Option<Arc<NamedClient>>,
}

/// A client and the key by which it is known.
#[derive(Clone, Debug)]
pub struct ClientKey {
    /// The client.
    pub client: Arc<NamedClient>,
    /// The key.
    pub token: Secret,
}

/// What a client's section says.
#[derive(Default)]
pub(super) struct ClientSection {
    /// The section's heading.
    pub origin: Option<Origin>,
    pub token_env: Option<(Origin, String)>,
    pub token_file: Option<(Origin, String)>,
    pub models: Option<Vec<String>>,
    pub tokens_per_day: Option<(Origin, String)>,
}

impl NamedClient {
    /// Whether the client may name `model`.
    pub fn may_use(&self, model: &str) -> bool {
        self.models
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(model)))
    }

    /// Its `models` for a message, as in `qwen*, glm-4`, if it has such a list.
    pub fn models_text(&self) -> Option<String> {
        let patterns: Vec<_> = self
            .models
            .as_ref()?
            .iter()
            .map(ToString::to_string)
            .collect();
        Some(if patterns.is_empty() {
            "none".to_owned()
        } else {
            patterns.join(", ")
        })
    }

    /// Whether the client has a list of models or a budget.
    pub fn is_limited(&self) -> bool {
        self.models.is_some() || self.budget.is_some()
    }
}

impl Clients {
    /// Reads each client's key. No two may be alike, nor any like the `shared`
    /// client token.
    pub(super) fn resolve(
        layers: &Layers,
        shared: Option<&Secret>,
        environment: &Environment,
        problems: &mut Problems,
    ) -> Self {
        let mut keyed: Vec<ClientKey> = Vec::new();
        for section in &layers.clients {
            let here = |message: String| Problem {
                origin: section.client.origin.clone(),
                ..Problem::new(message)
            };
            let client = problems.take(client(section, here));
            let token = problems.take(token(section, environment, here));
            let Some((client, token)) = client.zip(token) else {
                continue;
            };
            let is_same = |other: &Secret| other.matches(token.expose().as_bytes());
            let twin = keyed
                .iter()
                .find(|other| is_same(&other.token))
                .map(|other| &*other.client.name);
            if let Some(twin) = twin.or(shared.is_some_and(is_same).then_some("client_token")) {
                let problem = here(format!(
                    "client `{}` has the same key as `{twin}`",
                    client.name
                ));
                problems.push(
                    problem.help("give each its own, such as the output of `openssl rand -hex 16`"),
                );
            }
            keyed.push(ClientKey {
                client: Arc::new(client),
                token,
            });
        }
        Self {
            keyed,
            unkeyed: None,
        }
    }

    /// Every client.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<NamedClient>> {
        self.keyed
            .iter()
            .map(|key| &key.client)
            .chain(&self.unkeyed)
    }
}

fn client(section: &Section, here: impl Fn(String) -> Problem) -> Result<NamedClient, Problem> {
    let Section {
        name,
        client:
            ClientSection {
                models,
                tokens_per_day,
                ..
            },
        ..
    } = section;
    let is_plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || "._-@".contains(c));
    // `none` is what metrics and reports call the requests that have no client.
    if !is_plain || !(1..=LONGEST_NAME).contains(&name.len()) || name == "none" {
        let help =
            format!("use up to {LONGEST_NAME} letters, digits and `._-@`, and not the word `none`");
        return Err(here(format!("`{name}` cannot be a client's name")).help(help));
    }
    let per_day = |(origin, text): &(Origin, String)| {
        let problem = |_| {
            Problem::at(
                origin,
                format!("tokens_per_day: `{text}` is not a whole number from 0 up"),
            )
        };
        text.replace('_', "")
            .parse()
            .map(Budget::Day)
            .map_err(problem)
    };
    let patterns = |models: &Vec<String>| {
        models
            .iter()
            .map(|model| WildMatch::new_case_insensitive(model))
            .collect()
    };
    Ok(NamedClient {
        name: name.as_str().into(),
        models: models.as_ref().map(patterns),
        budget: tokens_per_day.as_ref().map(per_day).transpose()?,
    })
}

fn token(
    section: &Section,
    environment: &Environment,
    here: impl Fn(String) -> Problem,
) -> Result<Secret, Problem> {
    let (origin, text) = match (&section.client.token_env, &section.client.token_file) {
        (Some(variable), None) => variable,
        (None, Some((origin, path))) => {
            return Secret::read(&locate(Path::new(path), origin, environment), origin);
        }
        (Some(_), Some((origin, _))) => {
            return Err(Problem::at(origin, "a variable names the key too").help("keep one"));
        }
        (None, None) => {
            let message = format!(
                "client `{}` has no `token_env` or `token_file`",
                section.name
            );
            let help = "say where its key is, as in token_env = \"CI_TOKEN\"";
            return Err(here(message).help(help));
        }
    };
    let variable = (kind::VARIABLE.parse)(text)
        .map_err(|error| Problem::at(origin, format!("token_env: {error}")))?;
    // The text may be the key itself, pasted by mistake, so no message repeats it.
    let problem = |what: &str| {
        Problem::at(
            origin,
            format!("the variable with the key of `{}`{what}", section.name),
        )
    };
    let token = variable.and_then(|variable| environment.get(&variable));
    let token = token.ok_or_else(|| {
        problem(" is not set").help("export it with the client's key as its value")
    })?;
    token
        .parse()
        .map_err(|error| problem(&format!(": {error}")))
}
