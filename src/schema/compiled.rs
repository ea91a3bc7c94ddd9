//! A schema, compiled once and shared.

use std::sync::{Arc, LazyLock, OnceLock};

use jsonschema::Validator;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::coerce::Step;
use super::each::Validators;
use super::graph::{self, Id, Part, ROOT};
use super::instance::Text;
use super::node::{Branch, Node, distinct};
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
    whole: Validator<Text>,
    /// Only a failing call needs them.
    each: OnceLock<Arc<Validators>>,
}

impl Schema {
    /// Compiles `source`, or finds it in a bounded cache. `None` if it does not compile or is too large to be safe.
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
        Tree::index(text).is_some_and(|tree| suspicions(tree.root(), &self.root()).iter().any(is_about_key))
    }

    /// What it says of the whole value.
    pub fn root(&self) -> Node<'_> {
        self.node(&[ROOT])
    }

    /// What it says of a place to which the parts `ids` apply.
    pub(super) fn node(&self, ids: &[Id]) -> Node<'_> {
        Node::new(&self.parts, ids)
    }

    /// The parts that `ids` stand for. Each branch of a union has its own reference to a definition that they share.
    pub(super) fn resolved(&self, ids: &[Id]) -> Vec<Id> {
        let target = |&id: &Id| self.parts[id].all.first().copied().filter(|_| self.parts[id].is_alias);
        distinct(ids.iter().filter_map(|&id| std::iter::successors(Some(id), target).last()).collect())
    }

    /// Whether `value` is valid as a whole.
    pub(super) fn is_valid(&self, value: Value<'_>) -> bool {
        self.whole.is_valid(value)
    }

    /// Whether `value` is valid in each of the parts `ids`.
    pub(super) fn fits(&self, value: Value<'_>, ids: &[Id]) -> bool {
        let each = || self.each.get_or_init(|| Validators::compile(&self.source, &self.compiler));
        let fits = |id| if id == ROOT { self.is_valid(value) } else { each().fits(value, id) };
        ids.iter().all(|&id| value.is(self.parts[id].types) && fits(id))
    }

    /// The branches of `node` that `object` may be meant for: a `const` tag that fits one rules out those it fails.
    pub(super) fn branches_for<'n, 'a>(&self, object: Value<'_>, node: &'n Node<'a>) -> Vec<&'n Branch<'a>> {
        let mut branches: Vec<_> = node.admitting(Types::OBJECT).collect();
        for (key, value) in object.entries() {
            if branches.len() < 2 {
                break;
            }
            let key = key.text();
            let tag_fits = |branch: &&Branch<'_>| branch.tag(&key).map(|_| self.fits(value, &branch.member(&key)));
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
        let (parts, patterns) = (reading.parts, reading.patterns);
        Some(Self { source: source.into(), parts, patterns, compiler, whole, each: OnceLock::new() })
    }
}

/// An estimate of the memory that a schema holds.
#[derive(Clone)]
struct Weight;

impl Weighter<String, Option<Arc<Schema>>> for Weight {
    fn weight(&self, source: &String, schema: &Option<Arc<Schema>>) -> u64 {
        let bytes = |schema: &Schema| {
            4 * schema.source.len() + 2048 * schema.parts.len() + schema.patterns * pattern::MAX_BYTES
        };
        (1024 + source.len() + schema.as_deref().map_or(0, bytes)) as u64
    }
}
