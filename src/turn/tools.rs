//! The tools that a request declares. An agent sends the same ones on every turn, so they are read
//! once.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::conversation::{Declaration, Kept, Syntax, ToolKind, full_name};
use crate::basics::Api;
use crate::json::Raw;
use crate::record::Site;
use crate::schema::{Schema, explains_null, is_destructive};

const CACHE_BYTES: u64 = 16 << 20;

/// Tools with what they were read from. A hash alone could give one client the tools that another
/// has made to match it.
struct Known {
    source: String,
    api: Api,
    tools: Arc<Tools>,
}

/// The declared tools.
#[derive(Debug, Default)]
pub struct Tools {
    list: Vec<Tool>,
    positions: HashMap<String, usize>,
    /// A bit for the first byte of each name, less its top bit.
    initials: u128,
    hash: u64,
    /// The same tools as a bridge declares them.
    functions: OnceLock<Arc<Tools>>,
}

impl Tools {
    /// The tools of these `declarations`. Of two with one name the first counts, unless it is built
    /// in.
    pub fn new(declarations: &[Kept<'_, Declaration<'_>>]) -> Self {
        Self::default().with(declarations)
    }

    /// These tools, and then those of `declarations`.
    #[must_use]
    pub fn with(&self, declarations: &[Kept<'_, Declaration<'_>>]) -> Self {
        let mut list = self.list.clone();
        for declaration in declarations
            .iter()
            .filter(|declaration| !declaration.name.is_empty())
        {
            match &declaration.kind {
                ToolKind::Namespace(members) => list.extend(
                    members
                        .iter()
                        .map(|member| Tool::new(&declaration.name, member)),
                ),
                _ => list.push(Tool::new("", declaration)),
            }
        }
        list.sort_by_key(|tool| tool.freeform && !tool.is_custom);
        let positions = list
            .iter()
            .enumerate()
            .rev()
            .map(|(position, tool)| (tool.name.clone(), position))
            .collect();
        let hash = list.iter().fold(0, |hash, tool| {
            xxh3_64_with_seed(
                tool.name.as_bytes(),
                hash ^ tool.schema_hash ^ tool.bytes as u64,
            )
        });
        let initials = list
            .iter()
            .fold(0, |initials, tool| initials | initial(&tool.name));
        Self {
            list,
            positions,
            initials,
            hash,
            functions: OnceLock::new(),
        }
    }

    /// The tools in a request's list `source`, or the same from a bounded cache.
    pub fn read(source: Raw<'_>, syntax: &Syntax) -> Arc<Self> {
        static CACHE: LazyLock<Cache<u64, Arc<Known>, Weight>> =
            LazyLock::new(|| Cache::with_weighter(256, CACHE_BYTES, Weight));
        let (text, api) = (source.source(), syntax.api);
        let key = xxh3_64_with_seed(text.as_bytes(), api as u64);
        let known = CACHE
            .get(&key)
            .filter(|known| known.api == api && known.source == text)
            .unwrap_or_else(|| {
                let tools = Arc::new(Self::new(&syntax.read_tools(source)));
                let known = Arc::new(Known {
                    source: text.into(),
                    api,
                    tools,
                });
                CACHE.insert(key, Arc::clone(&known));
                known
            });
        Arc::clone(&known.tools)
    }

    /// These tools as the plain functions that a bridge declares. `make` is called for the first
    /// request that has them.
    pub fn as_functions(&self, make: impl FnOnce() -> Self) -> &Arc<Self> {
        self.functions.get_or_init(|| Arc::new(make()))
    }

    /// The tool with exactly this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.list.get(*self.positions.get(name)?)
    }

    /// Whether a name could start `text`, or go on from it, as far as the first byte shows.
    pub fn may_start(&self, text: &str) -> bool {
        self.initials & initial(text) != 0
    }

    /// All of them, in the request's order.
    pub fn iter(&self) -> std::slice::Iter<'_, Tool> {
        self.list.iter()
    }

    /// Whether none is declared.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Tells this set from others, the same in every process.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// The site of the tool `name`, which is empty if there is none.
    pub fn site_of(&self, name: &str) -> Site {
        self.get(name).map(Tool::site).unwrap_or_default()
    }
}

fn initial(text: &str) -> u128 {
    text.bytes()
        .next()
        .map_or(u128::MAX, |byte| 1 << (byte & 0x7f))
}

#[derive(Clone)]
struct Weight;

impl Weighter<u64, Arc<Known>> for Weight {
    fn weight(&self, _: &u64, known: &Arc<Known>) -> u64 {
        1024 + known.source.len() as u64
            + known
                .tools
                .iter()
                .map(|tool| tool.bytes as u64 + 256)
                .sum::<u64>()
    }
}

/// A declared tool.
#[derive(Clone, Debug)]
pub struct Tool {
    /// Its name, as `NAMESPACE__NAME` if it is the member of a namespace.
    pub name: String,
    /// It is a custom or built-in tool: no call to it is mended, or made out of text.
    pub freeform: bool,
    /// It is a custom tool, whose input is any text.
    pub is_custom: bool,
    /// The size of its whole declaration.
    pub bytes: usize,
    namespace_bytes: usize,
    description: Arc<str>,
    null_may_matter: OnceLock<bool>,
    parameters: Option<Arc<str>>,
    schema_hash: u64,
    schema: OnceLock<Option<Arc<Schema>>>,
}

impl Tool {
    fn new(namespace: &str, declaration: &Kept<'_, Declaration<'_>>) -> Self {
        let parameters = match &declaration.kind {
            ToolKind::Function { parameters, .. } => parameters.as_deref(),
            _ => None,
        };
        Self {
            name: full_name(namespace, &declaration.name),
            namespace_bytes: namespace.len(),
            freeform: !matches!(declaration.kind, ToolKind::Function { .. }),
            is_custom: matches!(declaration.kind, ToolKind::Custom { .. }),
            bytes: declaration.source().source().len(),
            description: declaration.description.decode().into(),
            null_may_matter: OnceLock::new(),
            parameters: parameters.map(Into::into),
            schema_hash: xxh3_64(parameters.unwrap_or("null").as_bytes()),
            schema: OnceLock::new(),
        }
    }

    /// Its namespace, which may be empty, and its own name there.
    pub fn split_name(&self) -> (&str, &str) {
        match self.name.split_at(self.namespace_bytes) {
            ("", name) => ("", name),
            (namespace, rest) => (namespace, &rest["__".len()..]),
        }
    }

    /// Its schema as the request wrote it.
    pub fn parameters(&self) -> Option<&str> {
        self.parameters.as_deref()
    }

    /// Its schema, compiled on first use. `None` if it has none that compiles.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema
            .get_or_init(|| Schema::compile(self.parameters()?))
            .as_deref()
    }

    /// Whether, by its name or its description, a null argument may differ from an absent one. Most
    /// tools are never called, so the description is searched on first use.
    pub fn null_may_matter(&self) -> bool {
        let search = || is_destructive(self.split_name().1) || explains_null(&self.description);
        *self.null_may_matter.get_or_init(search)
    }

    /// Its name and the version of its schema, for the record.
    pub fn site(&self) -> Site {
        let schema = Some(format!("{:08x}", self.schema_hash >> 32));
        Site {
            tool: Some(self.name.clone()),
            schema,
            parameter: None,
        }
    }
}
