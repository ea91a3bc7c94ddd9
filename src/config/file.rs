//! Reads `corrigo.toml`, keeping the line of everything.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::kind::Form;
use super::layers::{Assignment, Layers, Section};
use super::problem::{did_you_mean, normalize};
use super::{Environment, Origin, Problem, Problems, SETTINGS, Scope, Setting};

/// The keys of an upstream's section, and the settings that they stand for.
const UPSTREAM_KEYS: [(&str, &str); 3] =
    [("url", "upstream"), ("api", "upstream_api"), ("key_env", "upstream_key_env")];
const TABLES: [&str; 2] = ["upstreams", "models"];
const MODEL_KEYS: [&str; 2] = ["upstreams", "model"];

pub(super) fn read(path: &Path, environment: &Environment, problems: &mut Problems) -> Layers {
    let unreadable = |error| Problem::new(format!("cannot read {}: {error}", path.display()));
    let text = problems.take(std::fs::read_to_string(path).map_err(unreadable)).unwrap_or_default();
    Layers { file: Some(path.to_owned()), ..parse(&text, path, environment, problems) }
}

pub(super) fn parse(text: &str, path: &Path, environment: &Environment, problems: &mut Problems) -> Layers {
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut parser = FileParser { path, line_ends, environment, problems, broken: Vec::new() };
    let (table, errors) = DeTable::parse_recoverable(text);
    errors.iter().for_each(|error| parser.syntax_error(error));

    let mut layers = Layers::default();
    for entry in parser.entries(table.get_ref()) {
        match normalize(entry.key).as_str() {
            "upstreams" => layers.upstreams.extend(parser.sections(&entry, FileParser::upstream)),
            "models" => layers.models.extend(parser.sections(&entry, FileParser::model)),
            singular @ ("upstream" | "model") if entry.value.is_table() => {
                let problem = Problem::at(&entry.origin, format!("there is no section `{singular}`"));
                parser.report(problem.help(format!("write [{singular}s.NAME]")));
            }
            _ => layers.top.extend(parser.setting(&entry, Scope::Private, &TABLES)),
        }
    }
    layers.models.sort_by_key(|model| model.name.contains(['*', '?']));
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
            let help = format!("write [{}.NAME], with its keys on the lines below", entry.key);
            Problem::at(origin, format!("`{}` holds one section for each name", entry.key)).help(help)
        };
        let Some(table) = self.check(entry.value.as_table().ok_or_else(|| misshapen(&entry.origin))) else {
            return Vec::new();
        };
        let named = self.entries(table);
        let section = |named: &'_ KeyValue<'_>| {
            let Some(table) = named.value.as_table() else {
                return self.check(Err(Problem { origin: Some(named.origin.clone()), ..misshapen(&entry.origin) }));
            };
            let entries = self.entries(table);
            Some(Section { name: named.key.to_owned(), ..read(self, named, &entries) })
        };
        named.iter().filter_map(section).collect()
    }

    fn upstream(&mut self, header: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
        if !entries.iter().any(|entry| normalize(entry.key) == "url") {
            let problem = Problem::at(&header.origin, format!("upstream `{}` has no `url`", header.key));
            self.report(problem.help("add one, such as url = \"http://localhost:8000/v1\""));
        }
        let assignment = |entry: &KeyValue<'_>| {
            let own = UPSTREAM_KEYS.iter().find(|(key, _)| *key == normalize(entry.key));
            match own.and_then(|(_, setting)| Setting::named(setting)) {
                Some(setting) => self.assign(setting, entry),
                None => self.setting(entry, Scope::Section, &UPSTREAM_KEYS.map(|(key, _)| key)),
            }
        };
        Section { assignments: entries.iter().filter_map(assignment).collect(), ..Section::default() }
    }

    fn model(&mut self, _: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
        let mut section = Section::default();
        for entry in entries {
            match normalize(entry.key).as_str() {
                "upstreams" => {
                    let names = self.check(entry.list()).unwrap_or_default();
                    section.upstreams = names.into_iter().map(|name| (entry.origin.clone(), name)).collect();
                }
                "model" => section.alias_of = self.check(entry.text(entry.value)),
                _ => section.assignments.extend(self.setting(entry, Scope::Section, &MODEL_KEYS)),
            }
        }
        section
    }

    /// Reads a setting in a place that takes those of `scope`, and `other_keys` besides.
    fn setting(&mut self, entry: &KeyValue<'_>, scope: Scope, other_keys: &[&str]) -> Option<Assignment> {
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
        self.check(
            assignment.map_err(|problem| Problem { message: format!("{}: {}", entry.key, problem.message), ..problem }),
        )
    }

    /// The entries of `table` in the order of the file.
    fn entries<'a>(&self, table: &'a DeTable<'a>) -> Vec<KeyValue<'a>> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entry = |(key, value): (&'a Spanned<toml::de::DeString<'a>>, &'a Spanned<DeValue<'a>>)| KeyValue {
            key: key.get_ref(),
            value: value.get_ref(),
            origin: self.origin(key.span().start),
        };
        entries.into_iter().map(entry).collect()
    }

    /// The parser's own rendering would quote the line, and with it any secret there.
    fn syntax_error(&mut self, error: &toml::de::Error) {
        let origin = self.origin(error.span().map_or(0, |span| span.start));
        self.report(Problem::at(&origin, format!("this is not valid TOML: {}", error.message())));
        self.broken.push(origin);
    }

    fn origin(&self, offset: usize) -> Origin {
        Origin::File { path: self.path.to_owned(), line: self.line_ends.partition_point(|end| *end < offset) + 1 }
    }

    fn check<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.report(problem)).ok()
    }

    fn report(&mut self, problem: Problem) {
        if !problem.origin.as_ref().is_some_and(|origin| self.broken.contains(origin)) {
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
                let problem =
                    Problem::at(&self.origin, format!("`{}` cannot take this {}", self.key, other.type_str()));
                Err(problem.help(format!("write {} = \"VALUE\"", self.key)))
            }
        }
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
        let settings = SETTINGS.iter().filter(|setting| setting.scope >= scope).map(|setting| setting.name);
        let near = did_you_mean(&key, other_keys.iter().copied().chain(settings));
        let help = match key.as_str() {
            "key" | "api_key" | "token" => {
                "keys stay out of the file: in the upstream's section, name a variable with `key_env`".to_owned()
            }
            "base_url" | "api_base" if other_keys.contains(&"url") => "did you mean `url`?".to_owned(),
            "url" | "api" | "key_env" => "it belongs in the section of an upstream, [upstreams.NAME]".to_owned(),
            "upstream" if other_keys == MODEL_KEYS => "did you mean `upstreams`?".to_owned(),
            _ if Setting::named(&key).is_some() => "it belongs at the top of the file, above every section".to_owned(),
            _ if scope == Scope::Section && self.value.is_table() => {
                "a name with a dot needs quotes, as in [models.\"qwen2.5\"]".to_owned()
            }
            _ => near.unwrap_or("`corrigo config explain` lists the settings".to_owned()),
        };
        Problem::at(&self.origin, format!("unknown key `{}`", self.key)).help(help)
    }
}
