//! The keys of an upstream's, a model's and a client's section.

use toml::de::DeValue;

use super::{FileParser, KeyValue};
use crate::config::clients::{self, ClientSection};
use crate::config::extras::{self, Extras, Header};
use crate::config::layers::Section;
use crate::config::problem::{did_you_mean, normalize};
use crate::config::{Scope, Setting, kind};

/// The keys of an upstream's section, and the settings that they stand for.
const UPSTREAM_KEYS: [(&str, &str); 4] = [
    ("url", "upstream"),
    ("api", "upstream_api"),
    ("key_env", "upstream_key_env"),
    ("key_file", "upstream_key_file"),
];
const POOL_KEYS: [&str; 2] = ["weight", "max_open"];
pub const MODEL_KEYS: [&str; 3] = ["upstreams", "model", "policy"];

impl FileParser<'_> {
    pub fn upstream(&mut self, header: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
        if !entries.iter().any(|entry| normalize(entry.key) == "url") {
            let problem = header.problem(format!("upstream `{}` has no `url`", header.key));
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

    pub fn model(&mut self, _: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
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
                ("policy", _) => section.policy.extend(self.policy(entry)),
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
            return self.report(entry.problem(format!("`{key}` takes a table")).help(help));
        };
        for inner in self.entries(table) {
            let header = match key {
                "headers" => inner.read(|value| Header::new(inner.key, value)),
                "headers_env" => inner
                    .read(|variable| Header::from_variable(inner.key, variable, self.environment)),
                _ => {
                    let read = extras::read_body(&mut extras.body, inner.key, inner.value);
                    self.check(read.map_err(|error| inner.problem(error)));
                    continue;
                }
            };
            extras.headers.extend(self.check(header));
        }
    }

    pub fn client(&mut self, header: &KeyValue<'_>, entries: &[KeyValue<'_>]) -> Section {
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
                "token_file" => client.token_file = self.check(text()),
                "models" => client.models = self.check(entry.list()),
                "tokens_per_day" => client.tokens_per_day = self.check(text()),
                unknown => {
                    let all = format!("a client's section takes {}", clients::KEYS.join(", "));
                    self.report(
                        entry.unknown_key(did_you_mean(unknown, clients::KEYS).unwrap_or(all)),
                    );
                }
            }
        }
        Section {
            client,
            ..Section::default()
        }
    }
}
