//! One line of the file: its value as a text or a list, and what to say if its key is unknown.

use toml::Spanned;
use toml::de::DeValue;

use super::sections::MODEL_KEYS;
use crate::config::problem::{did_you_mean, normalize};
use crate::config::{Origin, Problem, SETTINGS, Scope, Setting};

pub struct KeyValue<'a> {
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
    pub origin: Origin,
}

impl KeyValue<'_> {
    /// A mistake on this line.
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::at(&self.origin, message)
    }

    pub fn text(&self, value: &DeValue<'_>) -> Result<String, Problem> {
        match value {
            DeValue::String(text) => Ok(text.trim().to_owned()),
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            other => Err(self
                .problem(format!(
                    "`{}` cannot take this {}",
                    self.key,
                    other.type_str()
                ))
                .help(format!("write {} = \"VALUE\"", self.key))),
        }
    }

    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Problem> {
        parse(&self.text(self.value)?)
            .map_err(|error| self.problem(format!("{}: {error}", self.key)))
    }

    /// Each name of `[["a", "b"], "c"]`, with the number of its entry: 0, 0 and 1.
    pub fn pools(&self) -> Result<Vec<(Origin, String, usize)>, Problem> {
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
                return Err(self.problem("a pool needs at least one upstream"));
            }
            names.extend(
                pool.into_iter()
                    .map(|name| (self.origin.clone(), name, number)),
            );
        }
        Ok(names)
    }

    /// A single value counts as a list of one.
    pub fn list(&self) -> Result<Vec<String>, Problem> {
        match self.value.as_array() {
            Some(items) => items.iter().map(|item| self.text(item.get_ref())).collect(),
            None => Ok(vec![self.text(self.value)?]),
        }
    }

    /// Says where a key that is unknown in this place may belong, or which one was meant.
    pub fn misplaced(&self, scope: Scope, other_keys: &[&str]) -> Problem {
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
        self.unknown_key(help)
    }

    pub fn unknown_key(&self, help: String) -> Problem {
        self.problem(format!("unknown key `{}`", self.key))
            .help(help)
    }
}
