//! Lets the `jsonschema` crate validate a [`Tree`] where it lies.
//!
//! A `serde_json::Value` would copy every string, round long numbers, and reject `1e400` or half a
//! surrogate pair.

use std::borrow::Cow;
use std::collections::HashSet;
use std::iter::Map;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object};
use serde_json::Number;

use super::tree::{Children, Entries, Tree, Value};
use super::types::Types;
use crate::json::quote;

/// JSON that stays text.
#[derive(Debug)]
pub(super) struct JsonText;

impl Json for JsonText {
    type Node<'a> = Value<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup takes a pass over the members or a sort of them, so one pass is always the cheaper
    // way.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), string: &str, visit: impl FnOnce(Value<'_>) -> T) -> T {
        let source = quote(string);
        visit(Tree::scalar(&source).root())
    }
}

impl<'a> Node<'a, JsonText> for Value<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Self;

    fn as_object(&self) -> Option<Self> {
        self.is(Types::OBJECT).then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        self.is(Types::LIST).then_some(*self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Value::as_str(*self)
    }

    fn as_number(&self) -> Option<Self> {
        self.is(Types::NUMBER).then_some(*self)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.source().parse().ok()
    }

    fn is_null(&self) -> bool {
        self.is(Types::NULL)
    }

    fn json_type(&self) -> JsonType {
        match self.kind() {
            Types::OBJECT => JsonType::Object,
            Types::LIST => JsonType::Array,
            Types::STRING => JsonType::String,
            Types::BOOLEAN => JsonType::Boolean,
            Types::NULL => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    fn equals_value(&self, expected: &serde_json::Value) -> bool {
        match expected {
            serde_json::Value::String(text) => self.as_string().is_some_and(|own| own == **text),
            _ => {
                self.json_type() == JsonType::from(expected)
                    && jsonschema::json::cmp::equal(&self.to_value(), expected)
            }
        }
    }

    fn to_value(&self) -> Cow<'a, serde_json::Value> {
        Cow::Owned(to_serde(*self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.address()))
    }
}

/// The nearest `serde_json` value.
pub(super) fn to_serde(value: Value<'_>) -> serde_json::Value {
    match value.kind() {
        Types::OBJECT => value
            .entries()
            .map(|(key, value)| (key.text(), to_serde(value)))
            .collect(),
        Types::LIST => value.items().map(to_serde).collect(),
        Types::STRING => value.text().into(),
        Types::BOOLEAN | Types::NULL => value.as_boolean().into(),
        _ => value.to_number().into_owned().into(),
    }
}

type Named<'a> = fn((Value<'a>, Value<'a>)) -> (Cow<'a, str>, Value<'a>);

impl<'a> Object<'a, JsonText> for Value<'a> {
    type Node = Self;
    type MemberName = Cow<'a, str>;
    type MembersIter = Map<Entries<'a>, Named<'a>>;

    fn len(&self) -> usize {
        self.entries().count()
    }

    fn get(&self, key: &Box<str>) -> Option<Self> {
        Value::get(*self, key)
    }

    fn members(&self) -> Self::MembersIter {
        self.entries().map(|(key, value)| (key.text(), value))
    }
}

impl<'a> Array<'a, JsonText> for Value<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    fn len(&self) -> usize {
        self.items().count()
    }

    fn elements(&self) -> Children<'a> {
        self.items()
    }

    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.items().all(|item| seen.insert(item.digest()))
    }
}

impl JsonNumber for Value<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.source().parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.source().parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.source()
            .parse()
            .ok()
            .map(|number: f64| number.clamp(f64::MIN, f64::MAX))
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.source().into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        let exact = self
            .as_u64()
            .map(Number::from)
            .or_else(|| self.as_i64().map(Number::from));
        Cow::Owned(
            exact
                .or_else(|| Number::from_f64(self.as_f64()?))
                .unwrap_or_else(|| 0.into()),
        )
    }

    /// As in draft 4, whatever the schema's draft: typed clients reject `45000.0`.
    fn is_integer(&self) -> bool {
        self.is(Types::INTEGER)
    }
}
