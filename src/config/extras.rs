//! What a section adds to each request: headers, and members of the body.

use hyper::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};
use toml::de::DeValue;

use super::{Environment, kind, names_secret};
use crate::settings::BodyEdit;

/// The keys of a section that are read here.
pub(super) const KEYS: [&str; 3] = ["headers", "headers_env", "body"];
/// The members by which corrigo reads a turn. Under another value, the answer would not fit what
/// the client asked.
const FIXED_MEMBERS: [&str; 6] = ["model", "messages", "input", "tools", "stream", "n"];
/// Headers that describe one connection or the encoding of one body, and `Via`, which finds loops.
const FIXED_HEADERS: [&str; 12] = [
    "host",
    "content-length",
    "content-encoding",
    "accept-encoding",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
    "via",
];

/// A configured header. Its value is treated as a key, so `Debug` hides it.
#[derive(Clone, Debug)]
pub struct Header {
    /// The header's name.
    pub name: HeaderName,
    /// Its value.
    pub value: HeaderValue,
    /// The variable that the value came from.
    pub variable: Option<String>,
}

#[derive(Default)]
pub(super) struct Extras {
    pub headers: Vec<Header>,
    pub body: BodyEdit,
}

impl Header {
    /// No error repeats the value.
    pub(super) fn new(name: &str, value: &str) -> Result<Self, String> {
        let name = HeaderName::try_from(name)
            .map_err(|_| "this is not the name of a header".to_owned())?;
        if FIXED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("proxy-") {
            return Err(format!(
                "the header `{name}` belongs to the connection, and cannot be set"
            ));
        }
        let value = HeaderValue::try_from(value)
            .ok()
            .filter(|value| value.to_str().is_ok());
        let mut value =
            value.ok_or_else(|| format!("the value of `{name}` is not one line of ASCII"))?;
        value.set_sensitive(true);
        Ok(Self {
            name,
            value,
            variable: None,
        })
    }

    pub(super) fn from_variable(
        name: &str,
        variable: &str,
        environment: &Environment,
    ) -> Result<Self, String> {
        let variable = kind::variable(variable)?;
        let value = environment
            .get(&variable)
            .ok_or_else(|| "the variable for this header is not set".to_owned())?;
        Ok(Self {
            variable: Some(variable),
            ..Self::new(name, value)?
        })
    }

    /// Whether a client that had no key could spend this one.
    pub(super) fn is_credential(&self) -> bool {
        self.variable.is_some() || names_secret(self.name.as_str()) || self.name == "cookie"
    }

    /// The value, and the key in one such as `Bearer sk-123`.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let value = self.value.to_str().unwrap_or_default();
        [value].into_iter().chain(
            value
                .rsplit_once(' ')
                .filter(|_| self.is_credential())
                .map(|(_, key)| key),
        )
    }
}

/// Reads `body.KEY = value` into `edit`.
pub(super) fn read_body(edit: &mut BodyEdit, key: &str, value: &DeValue<'_>) -> Result<(), String> {
    match (key, json(value)?) {
        ("set", Value::Object(members)) => edit.set = editable(members)?,
        ("default", Value::Object(members)) => edit.default = editable(members)?,
        ("drop", Value::Array(paths)) => {
            edit.drop = paths.iter().map(droppable).collect::<Result<_, _>>()?
        }
        ("drop", path) => edit.drop = vec![droppable(&path)?],
        ("set" | "default", _) => return Err(format!("write body.{key} = {{ top_k = 20 }}")),
        _ => {
            return Err(format!(
                "there is no `body.{key}`; write `body.set`, `body.default` or `body.drop`"
            ));
        }
    }
    Ok(())
}

fn editable(members: Map<String, Value>) -> Result<Map<String, Value>, String> {
    for key in members.keys() {
        if key.contains('.') {
            return Err(format!(
                "write `{key}` without quotes, so that it names a member of an object"
            ));
        }
        check_free(key)?;
    }
    Ok(members)
}

fn droppable(path: &Value) -> Result<String, String> {
    let path = path.as_str().filter(|path| path.split('.').count() <= 2);
    let path = path.ok_or("`body.drop` takes names such as \"seed\" or \"reasoning.effort\"")?;
    check_free(path.split('.').next().unwrap_or_default())?;
    Ok(path.to_owned())
}

fn check_free(key: &str) -> Result<(), String> {
    match key {
        "model" => Err(
            "`body` cannot change `model`; write `model = \"NAME\"` in the model's section"
                .to_owned(),
        ),
        _ if FIXED_MEMBERS.contains(&key) => Err(format!(
            "`body` cannot change `{key}`, since the reply depends on it"
        )),
        _ => Ok(()),
    }
}

fn json(value: &DeValue<'_>) -> Result<Value, String> {
    let converted = match value {
        DeValue::String(text) => Some(Value::from(&**text)),
        DeValue::Boolean(truth) => Some(Value::from(*truth)),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .map(Value::from),
        DeValue::Float(number) => number
            .as_str()
            .parse()
            .ok()
            .and_then(serde_json::Number::from_f64)
            .map(Value::from),
        DeValue::Datetime(_) => None,
        DeValue::Array(items) => Some(
            items
                .iter()
                .map(|item| json(item.get_ref()))
                .collect::<Result<_, _>>()?,
        ),
        DeValue::Table(table) => {
            let members = table
                .iter()
                .map(|(key, value)| Ok((key.get_ref().to_string(), json(value.get_ref())?)));
            Some(Value::Object(members.collect::<Result<_, String>>()?))
        }
    };
    converted.ok_or_else(|| format!("JSON has no form for this {}", value.type_str()))
}
