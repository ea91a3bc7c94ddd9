//! Reads a schema of any draft into its [`Part`]s, and into one draft 2020-12 document for the
//! validator.
//!
//! Clients mix drafts and seldom name one, so each keyword is read by its own form. Annotations are
//! left out of the document.

mod assertions;
mod keywords;
mod reference;

use std::collections::HashMap;

use reference::Targets;
use serde_json::{Map, Value as Json, json};

use super::graph::{Id, Part, ROOT};
use super::pattern::{self, Compiler};
use super::tree::Value;
use super::types::Types;
use super::words::explains_null;

const MAX_PARTS: usize = 20_000;
const MAX_PATTERNS: usize = 64;

/// Where the document puts subschemas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// Where they were written, which is the fastest to compile and to run.
    Nested,
    /// Each at its own [`pointer`], so that a value can be checked against any of them.
    Flat,
}

/// Where the flat document has the part `id`.
pub(super) fn pointer(id: Id) -> String {
    format!("#/$defs/{id}")
}

/// A schema, read.
#[derive(Debug)]
pub(super) struct ParsedSchema {
    pub parts: Vec<Part>,
    pub document: Json,
    /// How many different regular expressions the schema has.
    pub patterns: usize,
}

/// `None` if the schema is malformed or too large, or refers to anything outside itself.
pub(super) fn read(root: Value<'_>, layout: Layout, compiler: &Compiler) -> Option<ParsedSchema> {
    let mut parser = SchemaParser::new(root, layout, compiler, false);
    let reading = parser.read()?;
    let lost_pattern = parser.patterns.values().any(|is_kept| !is_kept);
    if lost_pattern {
        SchemaParser::new(root, layout, compiler, true).read()
    } else {
        Some(reading)
    }
}

struct SchemaParser<'a> {
    layout: Layout,
    compiler: &'a Compiler,
    targets: Targets<'a>,
    /// Up to draft 7, the keywords beside a `$ref` mean nothing.
    reference_stands_alone: bool,
    /// Some pattern cannot be matched in linear time and is left out, so its subschema admits too
    /// much. Under `not` or `oneOf` that would fail a valid value, so such keywords are left out or
    /// relaxed too.
    lenient: bool,
    /// Each pattern, and whether it is kept.
    patterns: HashMap<String, bool>,
    parts: Vec<Part>,
    /// The parts that references point to, by their offset in the source.
    referenced: HashMap<usize, Id>,
    unread: Vec<(Id, Value<'a>)>,
    definitions: Map<String, Json>,
}

/// One subschema under construction, in both forms.
#[derive(Default)]
struct Subschema {
    part: Part,
    keywords: Map<String, Json>,
}

impl Subschema {
    fn set(&mut self, keyword: &str, value: impl Into<Json>) {
        self.keywords.insert(keyword.into(), value.into());
    }
}

impl<'a> SchemaParser<'a> {
    fn new(root: Value<'a>, layout: Layout, compiler: &'a Compiler, lenient: bool) -> Self {
        Self {
            layout,
            compiler,
            targets: Targets::new(root),
            reference_stands_alone: root
                .get("$schema")
                .is_some_and(|draft| draft.text().contains("/draft-0")),
            lenient,
            patterns: HashMap::new(),
            parts: vec![Part::default()],
            referenced: HashMap::from([(root.range().start, ROOT)]),
            unread: vec![(ROOT, root)],
            definitions: Map::new(),
        }
    }

    fn read(&mut self) -> Option<ParsedSchema> {
        let mut document = Map::new();
        while let Some((id, source)) = self.unread.pop() {
            let Subschema { part, keywords } = self.subschema(source)?;
            self.parts[id] = part;
            if (id, self.layout) == (ROOT, Layout::Nested) {
                document = keywords;
            } else {
                self.definitions.insert(id.to_string(), keywords.into());
            }
        }
        if !self.definitions.is_empty() {
            document.insert("$defs".into(), std::mem::take(&mut self.definitions).into());
        }
        let parts = std::mem::take(&mut self.parts);
        Some(ParsedSchema {
            parts,
            document: document.into(),
            patterns: self.patterns.len().min(MAX_PATTERNS),
        })
    }

    fn subschema(&mut self, source: Value<'a>) -> Option<Subschema> {
        let mut draft = Subschema::default();
        match source.source() {
            "true" => return Some(draft),
            "false" => {
                draft.part.types = Types::NONE;
                draft.set("not", true);
                return Some(draft);
            }
            _ if !source.is(Types::OBJECT) => return None,
            _ => {}
        }
        let only_reference = self.reference_stands_alone && source.get("$ref").is_some();
        let mut nullable = false;
        for (key, value) in source.entries() {
            match &*key.text() {
                "nullable" => nullable = value.source() == "true",
                "description" => draft.part.explains_null = explains_null(&value.text()),
                // Some SDKs write out every keyword that is not set.
                name if value.is(Types::NULL) && name != "const" => {}
                name if only_reference && name != "$ref" => {}
                name => self.keyword(name, value, source, &mut draft)?,
            }
        }
        if nullable {
            self.or_null(draft)
        } else {
            Some(draft)
        }
    }

    fn or_null(&mut self, draft: Subschema) -> Option<Subschema> {
        let mut null = Subschema::default();
        null.part.types = Types::NULL;
        null.set("type", "null");
        let (ids, schemas): (Vec<_>, Vec<_>) =
            [self.add(draft)?, self.add(null)?].into_iter().unzip();
        let keywords = Map::from_iter([("anyOf".into(), schemas.into())]);
        Some(Subschema {
            part: Part {
                unions: vec![ids],
                ..Part::default()
            },
            keywords,
        })
    }

    /// Whether the expression `source` can be matched in linear time. `None` if it is no
    /// expression.
    fn keeps(&mut self, source: &str) -> Option<bool> {
        if let Some(&is_kept) = self.patterns.get(source) {
            return Some(is_kept);
        }
        let is_kept = self.patterns.len() < MAX_PATTERNS && self.compiler.pattern(source).is_some();
        self.patterns.insert(source.into(), is_kept);
        (is_kept || pattern::is_expression(source)).then_some(is_kept)
    }

    fn reference(&mut self, reference: &str) -> Option<Id> {
        let target = self.targets.find(reference)?;
        Some(
            *self
                .referenced
                .entry(target.range().start)
                .or_insert_with(|| {
                    self.unread.push((self.parts.len(), target));
                    self.parts.push(Part::default());
                    self.parts.len() - 1
                }),
        )
    }

    /// How the document refers to the part `id`.
    fn address(&self, id: Id) -> String {
        if (id, self.layout) == (ROOT, Layout::Nested) {
            "#".into()
        } else {
            pointer(id)
        }
    }

    fn child(&mut self, source: Value<'a>) -> Option<(Id, Json)> {
        let draft = self.subschema(source)?;
        self.add(draft)
    }

    fn children(&mut self, list: Value<'a>) -> Option<(Vec<Id>, Json)> {
        let (ids, schemas): (_, Vec<_>) = list
            .items()
            .map(|item| self.child(item))
            .collect::<Option<_>>()?;
        Some((ids, schemas.into()))
    }

    /// Gives a subschema its id, and returns what stands for it in its parent.
    fn add(&mut self, Subschema { part, keywords }: Subschema) -> Option<(Id, Json)> {
        let id = self.parts.len();
        // The validator has faster paths for a plain `false`.
        let schema = if part.types == Types::NONE {
            false.into()
        } else {
            keywords.into()
        };
        self.parts.push(part);
        let schema = match self.layout {
            Layout::Nested => schema,
            Layout::Flat => {
                self.definitions.insert(id.to_string(), schema);
                json!({ "$ref": pointer(id) })
            }
        };
        (id < MAX_PARTS).then_some((id, schema))
    }
}
