//! The tools that a request declares. An agent sends the same ones on every turn, so they are read once.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::json::Raw;
use crate::record::Site;
use crate::schema::{Schema, explains_null};

const CACHE_BYTES: u64 = 16 << 20;
const MOST_REMEMBERED: usize = 1 << 20;

thread_local! {
    /// The tools of this thread's last request, which need no hashing to be found.
    static LAST: RefCell<Option<Arc<Known>>> = const { RefCell::new(None) };
}

/// Tools with what they were read from. A hash alone could give one client the tools that another has made to match it.
struct Known {
    source: String,
    reader: u64,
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
}

impl Tools {
    /// A set of tools. Of two with one name, the first counts.
    pub fn new(list: Vec<Tool>) -> Self {
        let positions = list.iter().enumerate().rev().map(|(position, tool)| (tool.name.clone(), position)).collect();
        let hash = list
            .iter()
            .fold(0, |hash, tool| xxh3_64_with_seed(tool.name.as_bytes(), hash ^ tool.schema_hash ^ tool.bytes as u64));
        let initials = list.iter().fold(0, |initials, tool| initials | initial(&tool.name));
        Self { list, positions, initials, hash }
    }

    /// The tools that `read` finds in a request's `source`, or the same from a bounded cache.
    pub fn cached(source: Raw<'_>, reader: u64, read: impl FnOnce(Raw<'_>) -> Vec<Tool>) -> Arc<Self> {
        static CACHE: LazyLock<Cache<u64, Arc<Known>, Weight>> =
            LazyLock::new(|| Cache::with_weighter(256, CACHE_BYTES, Weight));
        let text = source.source();
        let is_same = |known: &Known| known.reader == reader && known.source == text;
        if let Some(tools) =
            LAST.with_borrow(|last| Some(Arc::clone(&last.as_deref().filter(|last| is_same(last))?.tools)))
        {
            return tools;
        }
        let key = xxh3_64_with_seed(text.as_bytes(), reader);
        let known = CACHE.get(&key).filter(|known| is_same(known)).unwrap_or_else(|| {
            let known = Arc::new(Known { source: text.into(), reader, tools: Arc::new(Self::new(read(source))) });
            CACHE.insert(key, Arc::clone(&known));
            known
        });
        if source.is_array() && text.len() <= MOST_REMEMBERED {
            LAST.set(Some(Arc::clone(&known)));
        }
        Arc::clone(&known.tools)
    }

    /// Gives `read` the array that this thread last took tools from, or nothing.
    pub(super) fn with_last_source<T>(read: impl FnOnce(&str) -> T) -> T {
        LAST.with_borrow(|last| read(last.as_ref().map_or("", |last| &last.source)))
    }

    /// The tool with exactly this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.list.get(*self.positions.get(name)?)
    }

    /// Whether a name could start `text`, or go on from it, as far as the first byte shows.
    #[inline]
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
}

fn initial(text: &str) -> u128 {
    text.bytes().next().map_or(u128::MAX, |byte| 1 << (byte & 0x7f))
}

#[derive(Clone)]
struct Weight;

impl Weighter<u64, Arc<Known>> for Weight {
    fn weight(&self, _: &u64, known: &Arc<Known>) -> u64 {
        1024 + known.source.len() as u64 + known.tools.iter().map(|tool| tool.bytes as u64 + 256).sum::<u64>()
    }
}

/// A declared tool.
#[derive(Debug)]
pub struct Tool {
    /// Its name, as `NAMESPACE__NAME` if it is the member of a namespace.
    pub name: String,
    /// It is a custom or built-in tool: no call to it is mended, or made out of text.
    pub freeform: bool,
    /// The size of its whole declaration.
    pub bytes: usize,
    /// Its description may give a null argument a meaning.
    pub explains_null: bool,
    parameters: Option<String>,
    schema_hash: u64,
    schema: OnceLock<Option<Arc<Schema>>>,
}

impl Tool {
    /// A function. `parameters` is its JSON Schema, or `null`.
    pub fn function(name: String, parameters: Raw<'_>, declaration: Raw<'_>) -> Self {
        Self {
            name,
            freeform: false,
            bytes: declaration.source().len(),
            explains_null: [declaration, declaration.get("function")]
                .iter()
                .any(|holder| explains_null(&holder.get("description").text())),
            parameters: (!parameters.is_null()).then(|| parameters.source().to_owned()),
            schema_hash: xxh3_64(parameters.source().as_bytes()),
            schema: OnceLock::new(),
        }
    }

    /// A custom or built-in tool.
    pub fn freeform(name: String, declaration: Raw<'_>) -> Self {
        Self { freeform: true, ..Self::function(name, Raw::NULL, declaration) }
    }

    /// Its schema as the request wrote it.
    pub fn parameters(&self) -> Option<&str> {
        self.parameters.as_deref()
    }

    /// Its schema, compiled on first use. `None` if it has none that compiles.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.get_or_init(|| Schema::compile(self.parameters()?)).as_deref()
    }

    /// Its name and the version of its schema, for the record.
    pub fn site(&self) -> Site {
        let schema = Some(format!("{:08x}", self.schema_hash >> 32));
        Site { tool: Some(self.name.clone()), schema, parameter: None }
    }
}
