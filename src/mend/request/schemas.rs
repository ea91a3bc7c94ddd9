//! Edits of the schemas that are sent with the tools.
//!
//! Each only loosens or respells a schema. The model's call is still checked against the client's
//! own.

use serde_json::{Map, Value, json};

use crate::quirks::rejections::{BOUND_KEYWORDS, COMMON_KEYWORDS, RARE_KEYWORDS, has_word};
use crate::turn::conversation::{Conversation, Declaration, Kept, ToolKind};

type Schema = Map<String, Value>;

/// The keywords whose members are schemas under names, which are no keywords: a property may be
/// named `pattern`.
const NAMED_SCHEMAS: [&str; 4] = ["properties", "$defs", "definitions", "patternProperties"];
/// The keywords that hold a schema, or a list of them.
const INNER_SCHEMAS: [&str; 7] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "propertyNames",
];
const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// How many references of one schema are written out. Each can double its size.
const MOST_REFERENCES: usize = 200;

/// Gives `edit` the schema of each function, and replaces those that it changes.
fn edit_each(conversation: &mut Conversation<'_>, edit: impl Fn(&mut Schema)) {
    fn edited<'a>(tool: &Declaration<'a>, edit: &impl Fn(&mut Schema)) -> Option<ToolKind<'a>> {
        match &tool.kind {
            ToolKind::Function { parameters, strict } => {
                let before: Schema = parameters
                    .as_deref()
                    .map_or(Ok(Schema::new()), serde_json::from_str)
                    .ok()?;
                let mut after = before.clone();
                edit(&mut after);
                (after != before).then(|| ToolKind::Function {
                    parameters: Some(Value::from(after).to_string().into()),
                    strict: *strict,
                })
            }
            ToolKind::Namespace(members) => {
                let mut members = members.clone();
                (edit_all(&mut members, edit) > 0).then_some(ToolKind::Namespace(members))
            }
            _ => None,
        }
    }
    fn edit_all(tools: &mut [Kept<'_, Declaration<'_>>], edit: &impl Fn(&mut Schema)) -> usize {
        tools
            .iter_mut()
            .filter_map(|tool| edited(tool, edit).map(|kind| tool.kind = kind))
            .count()
    }
    edit_all(conversation.tools(), &edit);
}

/// Gives `edit` the `schema`, and then each schema inside it. serde_json has bounded the depth.
fn walk(schema: &mut Schema, edit: &mut impl FnMut(&mut Schema)) {
    edit(schema);
    for (keyword, value) in schema {
        let inner: Vec<_> = match value {
            Value::Object(named) if NAMED_SCHEMAS.contains(&&**keyword) => {
                named.values_mut().collect()
            }
            Value::Array(list) if INNER_SCHEMAS.contains(&&**keyword) => list.iter_mut().collect(),
            one if INNER_SCHEMAS.contains(&&**keyword) => vec![one],
            _ => continue,
        };
        inner
            .into_iter()
            .filter_map(Value::as_object_mut)
            .for_each(|inner| walk(inner, edit));
    }
}

/// Removes `pattern`, `maxLength` and their like.
pub fn remove_bounds(conversation: &mut Conversation<'_>) {
    edit_each(conversation, |root| {
        walk(root, &mut |schema| {
            schema.retain(|keyword, _| !BOUND_KEYWORDS.contains(&&**keyword))
        })
    });
}

/// The common keywords that `error`, in lower case, names; with spaces between them.
pub fn named_keywords(error: &str) -> String {
    let named = COMMON_KEYWORDS
        .iter()
        .filter(|keyword| has_word(error, &keyword.to_ascii_lowercase()));
    named.copied().collect::<Vec<_>>().join(" ")
}

/// Removes the rare keywords, and those that are `named`. A server names them one at a time, and a
/// turn has only four mends.
pub fn remove_keywords(conversation: &mut Conversation<'_>, named: &str) {
    let is_unknown = |keyword: &str| {
        RARE_KEYWORDS.contains(&keyword) || named.split(' ').any(|each| each == keyword)
    };
    edit_each(conversation, |root| {
        walk(root, &mut |schema| {
            // Of the enums, Gemini takes only those of words.
            let is_word = |value: &Value| value.as_str().is_some_and(|word| !word.is_empty());
            schema.retain(|keyword, value| {
                let is_words = value
                    .as_array()
                    .is_some_and(|values| values.iter().all(is_word));
                !is_unknown(keyword) || (keyword == "enum" && is_words)
            });
            // Gemini's `type` takes no list, as in `["string", "null"]`. A model that means null
            // can leave the key out.
            if let Some(Value::Array(types)) = schema.get("type") {
                let first = types
                    .iter()
                    .find(|kind| *kind != "null")
                    .cloned()
                    .unwrap_or(json!("string"));
                schema.insert("type".into(), first);
            }
            if let Some(only) = schema.shift_remove("const") {
                schema.insert("enum".into(), json!([only]));
            }
        });
    });
}

/// Brings each schema into the plain form that OpenAI, Gemini, Moonshot and xAI all take.
pub fn make_plain(conversation: &mut Conversation<'_>) {
    edit_each(conversation, |root| {
        merge_root_union(root);
        root.entry("type").or_insert(json!("object"));
        root.entry("properties").or_insert(json!({}));
        walk(root, &mut make_node_plain);
    });
}

/// `{"anyOf": [{"properties": {"a": …}}, {"properties": {"b": …}}]}` becomes an object with both
/// properties.
fn merge_root_union(root: &mut Schema) {
    for branches in UNIONS.map(|union| root.shift_remove(union)) {
        let branches = branches.iter().filter_map(Value::as_array).flatten();
        let branches = branches.map(|branch| referred(root, branch).unwrap_or(branch));
        let offered: Vec<_> = branches
            .filter_map(|branch| branch["properties"].as_object().cloned())
            .flatten()
            .collect();
        if let Some(properties) = root
            .entry("properties")
            .or_insert(json!({}))
            .as_object_mut()
        {
            for (name, schema) in offered {
                match properties.get_mut(&name) {
                    // A tag such as `{"const": "add"}` has another value in each branch.
                    Some(known) if *known != schema => {
                        *known = json!({"anyOf": [known.take(), schema]})
                    }
                    Some(_) => {}
                    None => drop(properties.insert(name, schema)),
                }
            }
        }
    }
}

fn make_node_plain(schema: &mut Schema) {
    if schema.contains_key("$ref") {
        return schema.retain(|keyword, _| matches!(&**keyword, "$ref" | "$defs" | "definitions"));
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    // Ollama takes no `true` for the schema of any value.
    for (keyword, value) in &mut *schema {
        let inner: Vec<_> = match value {
            Value::Object(named) if keyword == "properties" => named.values_mut().collect(),
            Value::Array(list) if UNIONS.contains(&&**keyword) => list.iter_mut().collect(),
            _ => continue,
        };
        inner
            .into_iter()
            .filter(|inner| **inner == true)
            .for_each(|inner| *inner = json!({}));
    }
    let union = UNIONS.into_iter().find(|union| schema.contains_key(*union));
    match (union, schema.get("type").cloned()) {
        // Moonshot wants the type in the branches.
        (Some(union), Some(kind)) if !schema.contains_key("properties") => {
            schema.shift_remove("type");
            let branches = schema
                .get_mut(union)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            for branch in branches
                .filter_map(Value::as_object_mut)
                .filter(|branch| !branch.contains_key("$ref"))
            {
                branch.entry("type").or_insert(kind.clone());
            }
        }
        (None, None) => drop(schema.insert("type".into(), implied_type(schema).into())),
        _ => {}
    }
    if schema.get("type") == Some(&json!("array")) {
        schema.entry("items").or_insert(json!({}));
    }
    if schema
        .get("required")
        .is_some_and(|required| !required.is_array())
    {
        schema.shift_remove("required");
    }
    // Gemini wants a schema for each key that is required.
    let required = schema.get("required").cloned().unwrap_or_default();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for key in required
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            properties.entry(key).or_insert(json!({}));
        }
    }
}

/// The type that the rest of a `schema` with none suggests. For any value it is a string, which
/// coercion can read as others.
fn implied_type(schema: &Schema) -> &'static str {
    match schema
        .get("enum")
        .and_then(|values| values.get(0))
        .or(schema.get("const"))
        .or(schema.get("default"))
    {
        _ if schema.contains_key("properties") => "object",
        _ if schema.contains_key("items") => "array",
        Some(Value::Object(_)) => "object",
        Some(Value::Array(_)) => "array",
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        _ => "string",
    }
}

/// The definition in `root` that `schema` refers to, as by `"$ref": "#/$defs/Point"`.
fn referred<'s>(root: &'s Schema, schema: &Value) -> Option<&'s Value> {
    let (section, name) = schema
        .get("$ref")?
        .as_str()?
        .strip_prefix("#/")?
        .split_once('/')?;
    root.get(section)?.pointer(&format!("/{name}"))
}

/// Replaces each reference by what it refers to. One that refers to itself ends as any object.
pub fn write_out_references(conversation: &mut Conversation<'_>) {
    fn write_out(schema: &mut Schema, root: &Schema, open: &mut Vec<Value>, budget: &mut usize) {
        walk(schema, &mut |schema| {
            let Some(reference) = schema.shift_remove("$ref") else {
                return;
            };
            let definition = referred(root, &json!({"$ref": reference})).and_then(Value::as_object);
            let definition =
                definition.filter(|_| *budget > 0 && open.len() < 8 && !open.contains(&reference));
            let mut definition = definition
                .cloned()
                .unwrap_or_else(|| Schema::from_iter([("type".into(), json!("object"))]));
            *budget = budget.saturating_sub(1);
            open.push(reference);
            write_out(&mut definition, root, open, budget);
            open.pop();
            for (keyword, value) in definition {
                schema.entry(keyword).or_insert(value);
            }
        });
    }
    edit_each(conversation, |schema| {
        let root = schema.clone();
        schema.retain(|keyword, _| keyword != "$defs" && keyword != "definitions");
        write_out(schema, &root, &mut Vec::new(), &mut { MOST_REFERENCES });
    });
}
