//! The keywords that say something of a value by themselves: its type, its members, its keys and
//! its bounds.

use serde_json::Value as Json;

use super::Subschema;
use crate::schema::instance::to_serde;
use crate::schema::tree::Value;
use crate::schema::types::Types;

/// The keywords whose value is a number.
const BOUNDS: [&str; 13] = [
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
];

/// Adds the keyword `name` of the subschema `source` to its draft, if it is one of these. `None` if
/// it is malformed.
pub(super) fn read(
    name: &str,
    value: Value<'_>,
    source: Value<'_>,
    draft: &mut Subschema,
) -> Option<()> {
    match name {
        "type" => {
            let names = type_names(value);
            draft.part.types = draft.part.types & types(&names)?;
            draft.set(name, names);
        }
        "const" => members(name, value, vec![value], source, draft),
        "enum" if value.is(Types::LIST) => {
            members(name, value, value.items().collect(), source, draft)
        }
        // Draft 3 put a flag on the property itself.
        "required" if value.is(Types::BOOLEAN) => {}
        "required" if value.is(Types::LIST) => {
            draft.part.required = value
                .items()
                .map(|key| key.as_str().map(String::from))
                .collect::<Option<_>>()?;
            draft.set(name, Vec::from_iter(draft.part.required.iter().cloned()));
        }
        "enum" | "required" => return None,
        "uniqueItems" => {
            draft
                .part
                .limits
                .push(("uniqueItems", value.source().into()));
            draft.set(name, to_serde(value));
        }
        _ => bound(name, value, source, draft),
    }
    Some(())
}

/// Gemini writes them in capitals.
fn type_names(value: Value<'_>) -> Vec<String> {
    let names = value
        .items()
        .chain((!value.is(Types::LIST)).then_some(value));
    let mut names: Vec<_> = names.map(|name| name.text().to_ascii_lowercase()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn types(names: &[String]) -> Option<Types> {
    names
        .iter()
        .map(|name| Types::named(name))
        .reduce(|one, other| Some(one? | other?))?
}

fn members(
    name: &str,
    value: Value<'_>,
    members: Vec<Value<'_>>,
    source: Value<'_>,
    draft: &mut Subschema,
) {
    // Members compare by value, so `1.0` admits `1`, and `1` admits `1.0`.
    let kind = |member: &Value<'_>| {
        if member.is(Types::NUMBER) {
            Types::NUMBER
        } else {
            member.kind()
        }
    };
    let kinds = members
        .iter()
        .map(kind)
        .fold(Types::NONE, |kinds, kind| kinds | kind);
    // No call could meet an `enum` that was meant for a list's items, or Gemini's strings for an
    // integer.
    let declared = source
        .get("type")
        .and_then(|names| types(&type_names(names)));
    if !kinds.meets(declared.unwrap_or(Types::ALL)) {
        return;
    }
    draft.part.types = draft.part.types & kinds;
    draft.part.members = Some(
        members
            .iter()
            .map(|member| member.source().into())
            .collect(),
    );
    draft.set(name, to_serde(value));
}

fn bound(name: &str, value: Value<'_>, source: Value<'_>, draft: &mut Subschema) {
    // Draft 4 makes a bound exclusive with a flag beside it.
    let flagged = |flag: &'static str| {
        source
            .get(flag)
            .is_some_and(|set| set.source() == "true")
            .then_some(flag)
    };
    let exclusive = match name {
        "minimum" => flagged("exclusiveMinimum"),
        "maximum" => flagged("exclusiveMaximum"),
        _ => None,
    };
    let name = exclusive.or_else(|| BOUNDS.into_iter().find(|bound| *bound == name));
    let Some(name) = name.filter(|_| !value.is(Types::BOOLEAN)) else {
        return;
    };
    // Gemini writes counts as strings.
    let bound = value
        .text()
        .parse::<u64>()
        .map_or_else(|_| to_serde(value), Json::from);
    draft.part.limits.push((name, bound.to_string()));
    draft.set(name, bound);
}
