//! The values that each source gave, in layers of which the later ones win.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wildmatch::WildMatch;

use super::clients::ClientSection;
use super::extras::Extras;
use super::kind::{self, Form};
use super::problem::did_you_mean;
use super::{Environment, Problem, Problems, SET_HEADER, SETTINGS, Scope, Setting, Values, file};
use crate::settings::PolicyRule;

/// The name of the upstream that the `upstream` setting makes.
const DEFAULT_UPSTREAM: &str = "default";

/// All that the user gave. The default is nothing at all.
#[derive(Clone, Default)]
pub struct Sources {
    /// The file to read. Without it, the one in `CORRIGO_CONFIG`; without that, `corrigo.toml` in
    /// `directory`.
    pub file: Option<PathBuf>,
    /// Where to look for a file that nobody named.
    pub directory: Option<PathBuf>,
    /// TOML to take in place of any file.
    pub text: Option<String>,
    /// The names and values of settings from the command line. The last of a name wins.
    pub flags: Vec<(String, String)>,
    /// The environment.
    pub environment: Environment,
    /// The names and values of settings for a server that was found on this machine. Every other
    /// source beats them.
    pub found: Vec<(&'static str, String)>,
}

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nobody set it.
    Default,
    /// The search for a local server.
    Found,
    /// The file.
    File {
        /// The file's path, as given.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
    },
    /// An environment variable.
    Variable(String),
    /// A flag.
    Flag(String),
    /// The request.
    Header,
}

/// The value that a setting ends up with.
#[derive(Debug)]
pub struct Explained {
    /// The setting.
    pub setting: &'static Setting,
    /// The setting's value, with secrets hidden.
    pub value: String,
    /// Who gave it.
    pub origin: Origin,
}

/// A value that has been checked against its setting.
#[derive(Clone)]
pub(super) struct Assignment {
    setting: &'static Setting,
    text: String,
    origin: Origin,
}

/// The section of an upstream, a model or a client.
#[derive(Default)]
pub(super) struct Section {
    pub name: String,
    pub assignments: Vec<Assignment>,
    pub extras: Extras,
    /// An upstream's share of its pools.
    pub weight: Option<f64>,
    /// The requests past which an upstream counts as full.
    pub max_open: Option<usize>,
    /// A model's upstreams, each with the number of its entry. Those of one entry are a pool.
    pub upstreams: Vec<(Origin, String, usize)>,
    /// A model's names at single upstreams, each after the upstream's name.
    pub names: Vec<(Origin, String, String)>,
    /// What a client's section says.
    pub client: ClientSection,
    /// A model's own rules.
    pub policy: Vec<Arc<PolicyRule>>,
    /// What a model is an alias of.
    pub alias_of: Option<String>,
}

#[derive(Default)]
pub(super) struct Layers {
    pub file: Option<PathBuf>,
    /// The hash of the file's text.
    pub hash: Option<u64>,
    /// The file's top level, the environment and the flags, in that order.
    pub top: Vec<Assignment>,
    /// The rules for every model.
    pub policy: Vec<Arc<PolicyRule>>,
    pub upstreams: Vec<Section>,
    /// In the order of matching: names, then patterns as the file has them.
    pub models: Vec<Section>,
    pub clients: Vec<Section>,
    /// Nothing was left out for being wrong, so what is missing was never given.
    pub is_whole: bool,
}

impl Sources {
    /// The file name that is looked for.
    pub const FILE_NAME: &str = "corrigo.toml";

    /// These sources with one more setting from the command line.
    pub fn flag(mut self, name: &str, value: impl ToString) -> Self {
        self.flags.push((name.to_owned(), value.to_string()));
        self
    }

    /// Each setting's value and origin: at the top level, or for a request that names `model`.
    pub fn explain(&self, model: Option<&str>) -> Result<Vec<Explained>, Problems> {
        let layers = Layers::checked(self)?;
        let (upstream, section) = model
            .map(|model| layers.sections_of(model))
            .unwrap_or_default();
        let values = layers.values(upstream, section);
        let explain = |setting: &'static Setting| {
            let winner = last(layers.assignments(upstream, section), setting.name);
            let origin = winner.map_or(Origin::Default, |assignment| assignment.origin.clone());
            Explained {
                setting,
                value: (setting.show)(&values),
                origin,
            }
        };
        Ok(SETTINGS.iter().map(explain).collect())
    }

    /// Whether these sources name no upstream, and have no other mistake.
    pub fn lacks_only_upstream(&self) -> bool {
        Layers::checked(self).is_ok_and(|layers| layers.upstreams.is_empty())
    }

    /// The file to read, if there is one.
    pub fn path(&self) -> Option<PathBuf> {
        let named = self
            .file
            .clone()
            .or(self.environment.get("CORRIGO_CONFIG").map(PathBuf::from));
        named.or_else(|| {
            Some(self.directory.as_ref()?.join(Self::FILE_NAME)).filter(|path| path.exists())
        })
    }
}

impl Layers {
    pub fn read(sources: &Sources, problems: &mut Problems) -> Self {
        let environment = &sources.environment;
        let mut layers = match (&sources.text, sources.path()) {
            (Some(text), _) => {
                file::parse(text, Path::new(Sources::FILE_NAME), environment, problems)
            }
            (None, Some(path)) => file::read(&path, environment, problems),
            (None, None) => Self::default(),
        };
        let journal = environment
            .default_journal()
            .map(|path| path.to_string_lossy().into_owned());
        let journal = Assignment::named(
            "journal",
            journal.as_deref().unwrap_or("off"),
            Origin::Default,
            environment,
        );
        layers.top.splice(..0, problems.take(journal));
        let found = sources
            .found
            .iter()
            .map(|(name, text)| Assignment::named(name, text, Origin::Found, environment));
        layers.top.splice(
            ..0,
            found.filter_map(|assignment| problems.take(assignment)),
        );
        for setting in SETTINGS {
            if let Some(text) = environment.get(&setting.variable()) {
                let origin = Origin::Variable(setting.variable());
                layers.top.extend(problems.take(Assignment::new(
                    setting,
                    text,
                    origin,
                    environment,
                )));
            }
        }
        for (name, text) in &sources.flags {
            layers.top.extend(problems.take(Assignment::named(
                name,
                text,
                Origin::Flag(name.clone()),
                environment,
            )));
        }
        layers.is_whole = problems.0.is_empty();
        layers.add_default_upstream(problems);
        layers
    }

    /// The values under the sections of an upstream and a model.
    pub fn values(&self, upstream: Option<&Section>, model: Option<&Section>) -> Values {
        let mut values = Values::default();
        for Assignment { setting, text, .. } in self.assignments(upstream, model) {
            // This cannot fail, since `Assignment::new` has parsed the same text.
            let _ = (setting.assign)(&mut values, text);
        }
        let own_rules = model.into_iter().flat_map(|model| &model.policy);
        values.policy = own_rules.chain(&self.policy).cloned().collect();
        values
    }

    /// Whether nobody set `name` at the top level.
    pub fn is_default(&self, name: &str) -> bool {
        last(self.assignments(None, None), name)
            .is_none_or(|assignment| assignment.origin == Origin::Default)
    }

    /// The upstreams of a model's section, or else the first one; each with the number of its
    /// entry.
    pub fn upstreams_of(&self, model: Option<&Section>) -> Vec<(&Section, usize)> {
        let named = |name: &String| self.upstreams.iter().find(|known| known.name == *name);
        match model.map(|model| model.upstreams.as_slice()) {
            None | Some([]) => self.upstreams.iter().zip(0..1).collect(),
            Some(names) => names
                .iter()
                .filter_map(|(_, name, entry)| Some((named(name)?, *entry)))
                .collect(),
        }
    }

    /// A key belongs to one upstream, so no section inherits that of the top level.
    fn assignments<'a>(
        &'a self,
        upstream: Option<&'a Section>,
        model: Option<&'a Section>,
    ) -> impl Iterator<Item = &'a Assignment> {
        let top = self
            .top
            .iter()
            .filter(move |assignment| upstream.is_none() || !assignment.is_destination());
        top.chain(
            upstream
                .into_iter()
                .chain(model)
                .flat_map(|section| &section.assignments),
        )
    }

    fn add_default_upstream(&mut self, problems: &mut Problems) {
        let assignments = self
            .top
            .iter()
            .filter(|assignment| assignment.is_destination())
            .cloned()
            .collect();
        let section = Section {
            name: DEFAULT_UPSTREAM.to_owned(),
            assignments,
            ..Section::default()
        };
        if section.origin_of("upstream").is_some() {
            self.upstreams
                .retain(|upstream| upstream.name != DEFAULT_UPSTREAM);
            self.upstreams.insert(0, section);
        } else if let Some(origin) = section
            .assignments
            .iter()
            .rfind(|key| !kind::is_keyword(&key.text))
            .map(|key| &key.origin)
            .filter(|_| self.is_whole)
        {
            let problem = Problem::at(origin, "this names the key of `upstream`, which is not set");
            problems
                .push(problem.help("in the section of an upstream, write `key_env` or `key_file`"));
        }
    }

    /// Like [`read`](Self::read), but fails at any problem.
    pub fn checked(sources: &Sources) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let layers = Self::read(sources, &mut problems);
        problems.or(layers)
    }

    /// The section of the first upstream of `model`, and the model's own.
    pub fn sections_of(&self, model: &str) -> (Option<&Section>, Option<&Section>) {
        let own = self
            .models
            .iter()
            .find(|section| section.pattern().matches(model));
        (self.upstreams_of(own).first().map(|(first, _)| *first), own)
    }
}

impl Section {
    pub fn pattern(&self) -> WildMatch {
        WildMatch::new_case_insensitive(&self.name)
    }

    pub fn origin_of(&self, setting: &str) -> Option<&Origin> {
        last(self.assignments.iter(), setting).map(|assignment| &assignment.origin)
    }
}

impl Assignment {
    pub fn new(
        setting: &'static Setting,
        text: &str,
        origin: Origin,
        environment: &Environment,
    ) -> Result<Self, Problem> {
        let text = match text.trim() {
            path if setting.form == Form::Path && !kind::is_keyword(path) => {
                locate(Path::new(path), &origin, environment)
                    .to_string_lossy()
                    .into_owned()
            }
            // A value that was pasted from a page may have no-break spaces.
            text => text.replace(char::is_whitespace, " "),
        };
        (setting.assign)(&mut Values::default(), &text)
            .map_err(|error| Problem::at(&origin, error))?;
        Ok(Self {
            setting,
            text,
            origin,
        })
    }

    fn named(
        name: &str,
        text: &str,
        origin: Origin,
        environment: &Environment,
    ) -> Result<Self, Problem> {
        match Setting::named(name) {
            Some(setting) if setting.scope > Scope::Private => {
                Self::new(setting, text, origin, environment)
            }
            Some(setting) => Err(Problem::at(&origin, "other users could read a flag")
                .help(format!("set {}", setting.variable()))),
            None => {
                let help = did_you_mean(name, SETTINGS.iter().map(|setting| setting.name));
                Err(Problem {
                    help,
                    ..Problem::new(format!("there is no setting `{name}`"))
                })
            }
        }
    }

    /// Whether this says where the default upstream is, or which key it takes.
    fn is_destination(&self) -> bool {
        matches!(
            self.setting.name,
            "upstream" | "upstream_key_env" | "upstream_key_file"
        )
    }
}

fn last<'a>(
    assignments: impl Iterator<Item = &'a Assignment>,
    setting: &str,
) -> Option<&'a Assignment> {
    assignments
        .filter(|assignment| assignment.setting.name == setting)
        .last()
}

/// No shell has expanded a `~` in a file, and a relative path there is relative to the file.
pub(super) fn locate(path: &Path, origin: &Origin, environment: &Environment) -> PathBuf {
    match (path.strip_prefix("~"), &environment.home, origin) {
        (Ok(rest), Some(home), _) => home.join(rest),
        (_, _, Origin::File { path: file, .. }) => file.with_file_name("").join(path),
        _ => path.to_owned(),
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Found => f.write_str("the local server"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Variable(name) => f.write_str(name),
            Self::Flag(name) => write!(f, "--{}", name.replace('_', "-")),
            Self::Header => f.write_str(SET_HEADER),
        }
    }
}
