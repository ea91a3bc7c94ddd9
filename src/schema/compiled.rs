//! A schema, compiled once and shared.

use std::sync::{Arc, LazyLock, OnceLock};

use jsonschema::Validator;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::coerce::Step;
use super::graph::{self, Id, Part, ROOT};
use super::instance::JsonText;
use super::node::{Branch, Node};
use super::pattern::{self, Compiler};
use super::read::{self, Layout};
use super::rules::MARKUP_IN_STRING;
use super::suspect::suspicions;
use super::tree::{Tree, Value};
use super::types::Types;

const MAX_SOURCE_BYTES: usize = 1 << 20;
const CACHE_BYTES: u64 = 64 << 20;

/// A compiled schema.
#[derive(Debug)]
pub struct Schema {
    source: Box<str>,
    parts: Vec<Part>,
    patterns: usize,
    compiler: Compiler,
    whole: Validator<JsonText>,
    /// A validator for each part, by its id. Only a failing call needs them, so they are compiled
    /// late. A part that does not compile admits nothing.
    part_validators: OnceLock<Vec<Option<Validator<JsonText>>>>,
}

impl Schema {
    /// Compiles `source`, or finds it in a bounded cache. `None` if it does not compile or is too
    /// large to be safe.
    pub fn compile(source: &str) -> Option<Arc<Self>> {
        static CACHE: LazyLock<Cache<String, Option<Arc<Schema>>, Weight>> =
            LazyLock::new(|| Cache::with_weighter(1024, CACHE_BYTES, Weight));
        if source.len() > MAX_SOURCE_BYTES {
            return None;
        }
        CACHE.get(source).unwrap_or_else(|| {
            let schema = Self::new(source).map(Arc::new);
            CACHE.insert(source.into(), schema.clone());
            schema
        })
    }

    /// Whether the strict JSON `text` is valid.
    pub fn accepts(&self, text: &str) -> bool {
        Tree::parse(text).is_some_and(|tree| self.is_valid(tree.root()))
    }

    /// Whether the strict JSON `text` has a key that the schema neither names nor takes for data.
    pub fn ignores_a_key(&self, text: &str) -> bool {
        let is_about_key = |step: &Step| step.rule != MARKUP_IN_STRING;
        Tree::index(text).is_some_and(|tree| {
            suspicions(tree.root(), &self.root())
                .iter()
                .any(is_about_key)
        })
    }

    /// What the schema says of the whole value.
    pub fn root(&self) -> Node<'_> {
        self.node(&[ROOT])
    }

    /// What the schema says of a place to which the parts `ids` apply.
    pub(super) fn node(&self, ids: &[Id]) -> Node<'_> {
        Node::new(&self.parts, ids)
    }

    /// Whether `value` is valid as a whole.
    pub(super) fn is_valid(&self, value: Value<'_>) -> bool {
        self.whole.is_valid(value)
    }

    /// Whether `value` is valid in each of the parts `ids`.
    pub(super) fn fits(&self, value: Value<'_>, ids: &[Id]) -> bool {
        let validators = || {
            self.part_validators
                .get_or_init(|| self.compile_parts().unwrap_or_default())
        };
        let validator = |id: Id| {
            if id == ROOT {
                Some(&self.whole)
            } else {
                validators().get(id)?.as_ref()
            }
        };
        ids.iter().all(|&id| {
            value.is(self.parts[id].types) && validator(id).is_some_and(|part| part.is_valid(value))
        })
    }

    fn compile_parts(&self) -> Option<Vec<Option<Validator<JsonText>>>> {
        let flat = read::read(
            Tree::index(&self.source)?.root(),
            Layout::Flat,
            &self.compiler,
        )?;
        let by_pointer = self.compiler.options().build_map(&flat.document).ok()?;
        Some(
            (0..flat.parts.len())
                .map(|id| by_pointer.get(&read::pointer(id)).cloned())
                .collect(),
        )
    }

    /// The branches of `node` that `object` may be meant for: a `const` tag that fits one rules out
    /// those it fails.
    pub(super) fn branches_for<'n, 'a>(
        &self,
        object: Value<'_>,
        node: &'n Node<'a>,
    ) -> Vec<&'n Branch<'a>> {
        let mut branches: Vec<_> = node.admitting(Types::OBJECT).collect();
        for (key, value) in object.entries() {
            if branches.len() < 2 {
                break;
            }
            let key = key.text();
            let tag_fits = |branch: &&Branch<'_>| {
                branch
                    .tag(&key)
                    .map(|_| self.fits(value, &branch.member(&key)))
            };
            let tags: Vec<_> = branches.iter().map(tag_fits).collect();
            if tags.contains(&Some(true)) {
                branches = branches
                    .into_iter()
                    .zip(tags)
                    .filter(|(_, tag)| *tag != Some(false))
                    .map(|(branch, _)| branch)
                    .collect();
            }
        }
        branches
    }

    fn new(source: &str) -> Option<Self> {
        let compiler = Compiler::default();
        let reading = read::read(Tree::parse(source)?.root(), Layout::Nested, &compiler)?;
        if !graph::is_bounded(&reading.parts) {
            return None;
        }
        let whole = compiler.options().build(&reading.document).ok()?;
        Some(Self {
            source: source.into(),
            parts: reading.parts,
            patterns: reading.patterns,
            compiler,
            whole,
            part_validators: OnceLock::new(),
        })
    }
}

/// An estimate of the memory that a schema holds.
#[derive(Clone)]
struct Weight;

impl Weighter<String, Option<Arc<Schema>>> for Weight {
    fn weight(&self, source: &String, schema: &Option<Arc<Schema>>) -> u64 {
        let bytes = |schema: &Schema| {
            4 * schema.source.len()
                + 2048 * schema.parts.len()
                + schema.patterns * pattern::MAX_BYTES
        };
        (1024 + source.len() + schema.as_deref().map_or(0, bytes)) as u64
    }
}
