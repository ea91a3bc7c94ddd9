//! The keywords that hold subschemas or patterns. Each function returns `None` if its keyword is
//! malformed.

use serde_json::Map;

use super::{SchemaParser, Subschema, assertions};
use crate::schema::instance::to_serde;
use crate::schema::tree::Value;
use crate::schema::types::Types;

/// The keywords under which a subschema that admits more can make the whole admit less.
const CONTRARY: [&str; 7] = [
    "not",
    "if",
    "then",
    "else",
    "maxContains",
    "unevaluatedProperties",
    "unevaluatedItems",
];

impl<'a> SchemaParser<'a> {
    /// Adds the keyword `name` of the subschema `source` to its draft.
    pub(super) fn keyword(
        &mut self,
        name: &str,
        value: Value<'a>,
        source: Value<'a>,
        draft: &mut Subschema,
    ) -> Option<()> {
        match name {
            "not"
                if value.source() == "true" || (value.is(Types::OBJECT) && !value.is_filled()) =>
            {
                draft.part.types = Types::NONE;
                draft.set(name, true);
            }
            _ if self.lenient && CONTRARY.contains(&name) => {}
            "pattern" if self.keeps(&value.as_str()?)? => {
                draft.part.limits.push(("pattern", value.source().into()));
                draft.set(name, value.text());
            }
            "properties" => self.properties(value, draft)?,
            "patternProperties" => self.pattern_properties(value, draft)?,
            "additionalProperties" => {
                let subschema = self.subschema(value)?;
                let is_open = subschema.keywords.is_empty();
                let (id, schema) = self.add(subschema)?;
                draft.part.others = (!is_open).then_some(id);
                draft.set(name, schema);
            }
            "additionalItems"
                if !source
                    .get("items")
                    .is_some_and(|items| items.is(Types::LIST)) => {}
            "items" | "prefixItems" | "additionalItems" => self.items(value, draft)?,
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                let id = self.reference(&value.as_str()?)?;
                draft.part.all.push(id);
                draft.set("$ref", self.address(id));
            }
            "allOf" => {
                let (ids, schemas) = self.children(value)?;
                draft.part.all.extend(ids);
                draft.set(name, schemas);
            }
            "anyOf" | "oneOf" => {
                let (ids, schemas) = self.children(value)?;
                draft.part.unions.push(ids);
                draft.set(if self.lenient { "anyOf" } else { name }, schemas);
            }
            "not" | "if" | "then" | "else" => {
                let (id, schema) = self.child(value)?;
                draft.part.conditions.push(id);
                draft.set(name, schema);
            }
            "dependencies" | "dependentSchemas" | "dependentRequired" => {
                self.dependencies(name, value, draft)?
            }
            "contains" | "propertyNames" | "unevaluatedItems" | "unevaluatedProperties" => {
                draft.part.sealed |= name == "unevaluatedProperties" && value.source() == "false";
                draft.set(name, self.child(value)?.1);
            }
            _ => assertions::read(name, value, source, draft)?,
        }
        Some(())
    }

    fn properties(&mut self, value: Value<'a>, draft: &mut Subschema) -> Option<()> {
        let mut schemas = Map::new();
        draft.part.properties.clear();
        for (key, subschema) in value.entries() {
            let (id, schema) = self.child(subschema)?;
            draft.part.properties.insert(key.text().into(), id);
            schemas.insert(key.text().into(), schema);
        }
        draft.set("properties", schemas);
        Some(())
    }

    fn pattern_properties(&mut self, value: Value<'a>, draft: &mut Subschema) -> Option<()> {
        let mut kept = Map::new();
        for (key, subschema) in value.entries() {
            // A pattern that is left out may match any key, and says nothing of its value.
            let (pattern, (id, schema)) = if self.keeps(&key.text())? {
                (key.text(), self.child(subschema)?)
            } else {
                ("".into(), self.add(Subschema::default())?)
            };
            draft
                .part
                .patterns
                .push((self.compiler.pattern(&pattern)?, id));
            kept.insert(pattern.into(), schema);
        }
        draft.set("patternProperties", kept);
        Some(())
    }

    /// A list of schemas is a tuple, and one schema is for all further items, under whichever name.
    fn items(&mut self, value: Value<'a>, draft: &mut Subschema) -> Option<()> {
        if !value.is(Types::LIST) {
            let (id, schema) = self.child(value)?;
            draft.part.items = Some(id);
            draft.set("items", schema);
        } else if value.is_filled() {
            let (ids, schemas) = self.children(value)?;
            draft.part.prefix = ids;
            draft.set("prefixItems", schemas);
        }
        Some(())
    }

    /// A list of keys stands for a schema that requires them.
    fn dependencies(&mut self, name: &str, value: Value<'a>, draft: &mut Subschema) -> Option<()> {
        let mut dependencies = Map::new();
        for (key, dependency) in value.entries() {
            let (id, schema) = if dependency.is(Types::LIST) {
                let mut required = Subschema::default();
                assertions::read("required", dependency, value, &mut required)?;
                self.add(required)?
            } else {
                self.child(dependency)?
            };
            draft.part.conditions.push(id);
            dependencies.insert(key.text().into(), schema);
        }
        match name {
            "dependentRequired" => draft.set(name, to_serde(value)),
            _ => draft.set("dependentSchemas", dependencies),
        }
        Some(())
    }
}
