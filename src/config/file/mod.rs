//! Reads `corrigo.toml`, keeping the line of everything.

mod key_value;
mod policy;
mod sections;

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::key_value::KeyValue;
use super::kind::Form;
use super::layers::{Assignment, Layers, Section};
use super::problem::normalize;
use super::{Environment, Origin, Problem, Problems, Scope, Setting};

const TABLES: [&str; 4] = ["upstreams", "models", "clients", "policy"];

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
            "policy" => layers.policy.extend(parser.policy(&entry)),
            singular @ ("upstream" | "model" | "client") if entry.value.is_table() => {
                let problem = entry.problem(format!("there is no section `{singular}`"));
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

impl FileParser<'_> {
    fn sections(
        &mut self,
        entry: &KeyValue<'_>,
        read: fn(&mut Self, &KeyValue<'_>, &[KeyValue<'_>]) -> Section,
    ) -> Vec<Section> {
        let misshapen = |place: &KeyValue<'_>| {
            let help = format!(
                "write [{}.NAME], with its keys on the lines below",
                entry.key
            );
            place
                .problem(format!("`{}` holds one section for each name", entry.key))
                .help(help)
        };
        let Some(table) = self.check(entry.value.as_table().ok_or_else(|| misshapen(entry))) else {
            return Vec::new();
        };
        let named = self.entries(table);
        let section = |named: &'_ KeyValue<'_>| {
            let Some(table) = named.value.as_table() else {
                return self.check(Err(misshapen(named)));
            };
            let entries = self.entries(table);
            Some(Section {
                name: named.key.to_owned(),
                ..read(self, named, &entries)
            })
        };
        named.iter().filter_map(section).collect()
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
            _ => self.check(Err(entry.misplaced(scope, other_keys))),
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
