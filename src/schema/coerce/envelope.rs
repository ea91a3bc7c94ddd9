//! The rules for arguments that arrive inside a wrapper.

use super::{Candidates, Coercer, Failing, NoReading};
use crate::json::{Object, Shape};
use crate::schema::node::Node;
use crate::schema::rules::{BARE_VALUE, ENVELOPE};
use crate::schema::tree::Value;
use crate::schema::types::Types;

const WRAPPERS: [&str; 5] = ["arguments", "parameters", "input", "args", "params"];

impl Coercer<'_> {
    pub(super) fn envelope(&self, candidates: &mut Candidates<'_>) -> Result<(), NoReading> {
        let failing = candidates.failing;
        let Failing {
            value,
            location,
            node,
        } = failing;
        let Some(inner) = location
            .is_root()
            .then(|| self.wrapped(value, node))
            .flatten()
        else {
            return Ok(());
        };
        // `{"arguments": "cargo fmt"}` is the one parameter, and `{"arguments": {"path": "a"}}` is
        // all of them.
        if let Some(key) = inner.as_str().and_then(|text| bare_key(text.trim(), node)) {
            return self.offer(
                BARE_VALUE,
                Object::new().with(key, inner.source()).to_string(),
                candidates,
            );
        }
        // A schema that omits `"type": "object"` accepts the bare `5` of `{"arguments": 5}`, and
        // its tool does not.
        let kind = inner.kind();
        if kind != Types::OBJECT && node.admits(kind) && !node.wants(kind) {
            return Ok(());
        }
        candidates.offer(
            self.value(inner, &location.again())
                .map(|reading| reading.after(ENVELOPE, failing)),
        )
    }

    /// The value under the wrapper, if `object` has nothing else but perhaps the tool's own name.
    fn wrapped<'a>(&self, object: Value<'a>, node: &Node<'_>) -> Option<Value<'a>> {
        let is_own_name = |key: Value<'_>, value: Value<'_>| {
            key.text() == "name" && self.tool.is_some() && value.as_str().as_deref() == self.tool
        };
        let mut others = object
            .entries()
            .filter(|&(key, value)| !is_own_name(key, value));
        let (key, value) = others.next().filter(|_| others.next().is_none())?;
        let key = key.text();
        let is_data = node.declares(&key)
            || node
                .admitting(Types::OBJECT)
                .any(|branch| branch.maps(&key));
        (WRAPPERS.contains(&&*key) && !is_data).then_some(value)
    }
}

/// The tool's one required key, if it is a string and `text` can be nothing but its value.
fn bare_key<'a>(text: &str, node: &'a Node<'_>) -> Option<&'a str> {
    let mut required = node
        .admitting(Types::OBJECT)
        .flat_map(|branch| branch.required());
    let key = required
        .next()
        .filter(|first| required.all(|key| key == *first))?;
    // Such text may be all the arguments in some other notation.
    let is_notation = text.starts_with(['[', '{', '<', '"', '\'', '-'])
        || text.to_lowercase().contains(&key.to_lowercase());
    (!text.is_empty() && !is_notation && node.member(key).wants(Types::STRING)).then_some(key)
}
