//! Reads `corrigo.toml`, keeping the line of everything.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::clients::{self, ClientSection};
use super::extras::{self, Extras, Header};
use super::kind::{self, Form};
use super::layers::{Assignment, Layers, Section};
use super::problem::{did_you_mean, normalize};
use super::{Environment, Origin, Problem, Problems, SETTINGS, Scope, Setting};

/// The keys of an upstream's section, and the settings that they stand for.
const UPSTREAM_KEYS: [(&str, &str); 4] = [
    ("url", "upstream"),
    ("api", "upstream_api"),
    ("key_env", "upstream_key_env"),
    ("key_file", "upstream_key_file"),
];
const POOL_KEYS: [&str; 2] = ["weight", "max_open"];
const TABLES: [&str; 3] = ["upstreams", "models", "clients"];
const MODEL_KEYS: [&str; 2] = ["upstreams", "model"];

pub(super) fn read(path: &Path, environment: &Environment, problems: &mut Problems) -> Layers {
    let unreadable = |error| Problem::new(format!("cannot read {}: {error}", path.display()));
    let text = problems
        .take(std::fs::read_to_string(path).map_err(unreadable))
        .unwrap_or_default();
    Layers {
        file: Some(path.to_owned()),
        ..parse(&text, path, environment, problems)
    }
}

pub(super) fn parse(
    text: &str,
    path: &Path,
    environment: &Environment,
    problems: &mut Problems,
) -> Layers {
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut parser = FileParser {
        path,
        line_ends,
        environment,
        problems,
        broken: Vec::new(),
    };
    let (table, errors) = DeTable::parse_recoverable(text);
    errors.iter().for_each(|error| parser.syntax_error(error));

    let mut layers = Layers {
        hash: Some(xxhash_rust::xxh3::xxh3_64(text.as_bytes())),
        ..Layers::default()
    };
    for entry in parser.entries(table.get_ref()) {
        match normalize(entry.key).as_str() {
            "upstreams" => layers
                .upstreams
                .extend(parser.sections(&entry, FileParser::upstream)),
            "models" => layers
                .models
                .extend(parser.sections(&entry, FileParser::model)),
            "clients" => layers
                .clients
                .extend(parser.sections(&entry, FileParser::client)),
            singular @ ("upstream" | "model" | "client") if entry.value.is_table() => {
                let problem =
                    Problem::at(&entry.origin, format!("there is no section `{singular}`"));
                parser.report(problem.help(format!("write [{singular}s.NAME]")));
            }
            _ => layers
                .top
                .extend(parser.setting(&entry, Scope::Private, &TABLES)),
        }
    }
    layers
        .models
        .sort_by_key(|model| model.name.contains(['*', '?']));
    layers
}

struct FileParser<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
    environment: &'a Environment,
    problems: &'a mut Problems,
    /// Lines with a syntax error. Whatever else seems wrong there follows from it.
    broken: Vec<Origin>,
}

struct KeyValue<'a> {
    key: &'a str,
    value: &'a DeValue<'a>,
    origin: Origin,
}

impl FileParser<'_> {
    fn sections(
        &mut self,
        entry: &KeyValue<'_>,
        read: fn(&mut Self, &KeyValue<'_>, &[KeyValue<'_>]) -> Section,
    ) -> Vec<Section> {
        let misshapen = |origin| {
            let help = format!(
                "write [{}.NAME], with its keys on the lines below",
                entry.key
            );
            Problem::at(
                origin,
                format!("`{}` holds one section for each name", entry.key),
            )
            .help(help)
        };
        let Some(table) = self.check(
            entry
                .value
                .as_table()
                .ok_or_else(|| misshapen(&entry.origin)),
        ) else {
            return Vec::new();
        };
        let named = self.entries(table);
        let section = |named: &'_ KeyValue<'_>| {
            let Some(table) = named.value.as_table() else {
                return self.check(Err(Problem {
                    origin: Some(named.origin.clone()),
                    ..misshapen(&entry.origin)
                }));
            };
            let entries = self.entries(table);
            Some(Section {
                name: named.key.to_owned(),
                ..read(self, named, &entries)
            })
        };
        named.iter().filter_map(section).collect()
    }

    fn upstream(&mut self, header: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
        if !entries.iter().any(|entry| normalize(entry.key) == "url") {
            let problem = Problem::at(
                &header.origin,
                format!("upstream `{}` has no `url`", header.key),
            );
            self.report(problem.help("add one, such as url = \"http://localhost:8000/v1\""));
        }
        let mut section = Section::default();
        let other_keys = [
            &UPSTREAM_KEYS.map(|(key, _)| key)[..],
            &POOL_KEYS,
            &extras::KEYS,
        ]
        .concat();
        for entry in entries {
            let key = normalize(entry.key);
            let own = UPSTREAM_KEYS
                .iter()
                .find(|(own, _)| *own == key)
                .and_then(|(_, name)| Setting::named(name));
            match (key.as_str(), own) {
                (_, Some(setting)) => section.assignments.extend(self.assign(setting, entry)),
                ("weight", _) => {
                    section.weight =
                        self.check(entry.read(|text| kind::number(text, 0.01..=10_000.0)))
                }
                ("max_open", _) => section.max_open = self.check(entry.read(kind::COUNT.parse)),
                (key, _) if extras::KEYS.contains(&key) => {
                    self.extras(key, entry, &mut section.extras)
                }
                _ => section
                    .assignments
                    .extend(self.setting(entry, Scope::Section, &other_keys)),
            }
        }
        section
    }

    fn model(&mut self, _: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
        let mut section = Section::default();
        let other_keys = [&MODEL_KEYS[..], &extras::KEYS].concat();
        for entry in entries {
            match (normalize(entry.key).as_str(), entry.value) {
                ("upstreams", _) => {
                    section.upstreams = self.check(entry.pools()).unwrap_or_default()
                }
                ("model", DeValue::Table(names)) => {
                    for named in self.entries(names) {
                        let name = self.check(named.text(named.value));
                        section
                            .names
                            .extend(name.map(|name| (named.origin, named.key.to_owned(), name)));
                    }
                }
                ("model", name) => section.alias_of = self.check(entry.text(name)),
                (key, _) if extras::KEYS.contains(&key) => {
                    self.extras(key, entry, &mut section.extras)
                }
                _ => section
                    .assignments
                    .extend(self.setting(entry, Scope::Section, &other_keys)),
            }
        }
        section
    }

    /// Reads the table of `key`, which is one of [`extras::KEYS`].
    fn extras(&mut self, key: &str, entry: &KeyValue<'_>, extras: &mut Extras) {
        let Some(table) = entry.value.as_table() else {
            let example = if key == "body" {
                "body.set = { top_k = 20 }"
            } else {
                "KEY = { X-Name = \"…\" }"
            };
            let help = format!("write {}", example.replace("KEY", key));
            return self
                .report(Problem::at(&entry.origin, format!("`{key}` takes a table")).help(help));
        };
        for inner in self.entries(table) {
            let environment = self.environment;
            let header = match key {
                "headers" => inner.read(|value| Header::new(inner.key, value)),
                "headers_env" => {
                    inner.read(|variable| Header::from_variable(inner.key, variable, environment))
                }
                _ => {
                    let read = extras::read_body(&mut extras.body, inner.key, inner.value);
                    self.check(read.map_err(|error| Problem::at(&inner.origin, error)));
                    continue;
                }
            };
            extras.headers.extend(self.check(header));
        }
    }

    fn client(&mut self, header: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
        let mut client = ClientSection {
            origin: Some(header.origin.clone()),
            ..ClientSection::default()
        };
        for entry in entries {
            let text = || {
                entry
                    .text(entry.value)
                    .map(|text| (entry.origin.clone(), text))
            };
            match normalize(entry.key).as_str() {
                "token_env" => client.token_env = self.check(text()),
                "models" => client.models = self.check(entry.list()),
                "tokens_per_day" => client.tokens_per_day = self.check(text()),
                unknown => {
                    let all = format!("a client's section takes {}", clients::KEYS.join(", "));
                    let problem =
                        Problem::at(&entry.origin, format!("unknown key `{}`", entry.key));
                    self.report(problem.help(did_you_mean(unknown, clients::KEYS).unwrap_or(all)));
                }
            }
        }
        Section {
            client,
            ..Section::default()
        }
    }

    /// Reads a setting in a place that takes those of `scope`, and `other_keys` besides.
    fn setting(
        &mut self,
        entry: &KeyValue<'_>,
        scope: Scope,
        other_keys: &[&str],
    ) -> Option<Assignment> {
        match Setting::named(entry.key) {
            Some(setting) if setting.scope >= scope => self.assign(setting, entry),
            _ => self.check(Err(entry.unknown(scope, other_keys))),
        }
    }

    fn assign(&mut self, setting: &'static Setting, entry: &KeyValue<'_>) -> Option<Assignment> {
        let text = match setting.form {
            Form::List => entry.list().map(|items| items.join(",")),
            _ => entry.text(entry.value),
        };
        let text = self.check(text)?;
        let assignment = Assignment::new(setting, &text, entry.origin.clone(), self.environment);
        self.check(assignment.map_err(|problem| Problem {
            message: format!("{}: {}", entry.key, problem.message),
            ..problem
        }))
    }

    /// The entries of `table` in the order of the file.
    fn entries<'a>(&self, table: &'a DeTable<'a>) -> Vec<KeyValue<'a>> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entry = |(key, value): (
            &'a Spanned<toml::de::DeString<'a>>,
            &'a Spanned<DeValue<'a>>,
        )| KeyValue {
            key: key.get_ref(),
            value: value.get_ref(),
            origin: self.origin(key.span().start),
        };
        entries.into_iter().map(entry).collect()
    }

    /// The parser's own rendering would quote the line, and with it any secret there.
    fn syntax_error(&mut self, error: &toml::de::Error) {
        let origin = self.origin(error.span().map_or(0, |span| span.start));
        self.report(Problem::at(
            &origin,
            format!("this is not valid TOML: {}", error.message()),
        ));
        self.broken.push(origin);
    }

    fn origin(&self, offset: usize) -> Origin {
        Origin::File {
            path: self.path.to_owned(),
            line: self.line_ends.partition_point(|end| *end < offset) + 1,
        }
    }

    fn check<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.report(problem)).ok()
    }

    fn report(&mut self, problem: Problem) {
        if !problem
            .origin
            .as_ref()
            .is_some_and(|origin| self.broken.contains(origin))
        {
            self.problems.push(problem);
        }
    }
}

impl KeyValue<'_> {
    fn text(&self, value: &DeValue<'_>) -> Result<String, Problem> {
        match value {
            DeValue::String(text) => Ok(text.trim().to_owned()),
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            other => {
                let problem = Problem::at(
                    &self.origin,
                    format!("`{}` cannot take this {}", self.key, other.type_str()),
                );
                Err(problem.help(format!("write {} = \"VALUE\"", self.key)))
            }
        }
    }

    fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Problem> {
        parse(&self.text(self.value)?)
            .map_err(|error| Problem::at(&self.origin, format!("{}: {error}", self.key)))
    }

    /// Each name of `[["a", "b"], "c"]`, with the number of its entry: 0, 0 and 1.
    fn pools(&self) -> Result<Vec<(Origin, String, usize)>, Problem> {
        let entries = self.value.as_array().map_or(vec![self.value], |all| {
            all.iter().map(Spanned::get_ref).collect()
        });
        let mut names = Vec::new();
        for (number, value) in entries.into_iter().enumerate() {
            let pool = KeyValue {
                key: self.key,
                value,
                origin: self.origin.clone(),
            }
            .list()?;
            if pool.is_empty() {
                return Err(Problem::at(
                    &self.origin,
                    "a pool needs at least one upstream",
                ));
            }
            names.extend(
                pool.into_iter()
                    .map(|name| (self.origin.clone(), name, number)),
            );
        }
        Ok(names)
    }

    /// A single value counts as a list of one.
    fn list(&self) -> Result<Vec<String>, Problem> {
        match self.value.as_array() {
            Some(items) => items.iter().map(|item| self.text(item.get_ref())).collect(),
            None => Ok(vec![self.text(self.value)?]),
        }
    }

    fn unknown(&self, scope: Scope, other_keys: &[&str]) -> Problem {
        let key = normalize(self.key);
        let settings = SETTINGS
            .iter()
            .filter(|setting| setting.scope >= scope)
            .map(|setting| setting.name);
        let near = did_you_mean(&key, other_keys.iter().copied().chain(settings));
        let help = match key.as_str() {
            "key" | "api_key" | "token" => {
                "keys stay out of the file: in the upstream's section, name a variable with `key_env`".to_owned()
            }
            "base_url" | "api_base" if other_keys.contains(&"url") => "did you mean `url`?".to_owned(),
            "url" | "api" | "key_env" | "key_file" | "weight" | "max_open" => {
                "it belongs in the section of an upstream, [upstreams.NAME]".to_owned()
            }
            "headers" | "headers_env" | "body" => "it belongs in the section of an upstream or a model".to_owned(),
            "upstream" if other_keys.starts_with(&MODEL_KEYS) => "did you mean `upstreams`?".to_owned(),
            _ if Setting::named(&key).is_some() => "it belongs at the top of the file, above every section".to_owned(),
            _ if scope == Scope::Section && self.value.is_table() => {
                "a name with a dot needs quotes, as in [models.\"qwen2.5\"]".to_owned()
            }
            _ => near.unwrap_or("`corrigo config explain` lists the settings".to_owned()),
        };
        Problem::at(&self.origin, format!("unknown key `{}`", self.key)).help(help)
    }
}
