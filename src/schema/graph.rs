//! The structure of a schema: its subschemas, with references as edges that are never inlined.

use indexmap::{IndexMap, IndexSet};

use super::pattern::Pattern;
use super::types::Types;

/// The most subschemas that may apply to one value, counting each as often as it is reached.
const MAX_EXPANSION: usize = 4096;
/// The longest chain of references and unions on one value.
const MAX_CHAIN: usize = 32;

/// The position of a [`Part`] in its schema.
pub(super) type Id = usize;

/// The whole schema.
pub(super) const ROOT: Id = 0;

/// One subschema, as far as coercion and its messages need it.
#[derive(Debug, Default)]
pub(super) struct Part {
    /// The types that `type`, `enum` and `const` leave.
    pub types: Types,
    /// The source text of each member of `enum`, or of `const`.
    pub members: Option<Vec<String>>,
    pub properties: IndexMap<String, Id>,
    pub required: IndexSet<String>,
    pub patterns: Vec<(Pattern, Id)>,
    /// The schema of keys that neither `properties` nor `patterns` name, unless it admits
    /// everything.
    pub others: Option<Id>,
    /// `unevaluatedProperties` is `false`, which forbids the keys that no part beside this one
    /// names.
    pub sealed: bool,
    pub prefix: Vec<Id>,
    pub items: Option<Id>,
    /// The targets of `$ref` and `allOf`.
    pub all: Vec<Id>,
    /// The branches of `anyOf` and of `oneOf`.
    pub unions: Vec<Vec<Id>>,
    /// `not`, `if` and the like, which only check a result.
    pub conditions: Vec<Id>,
    /// The `description` may give null or an empty value a meaning.
    pub explains_null: bool,
    /// The bounds and the `pattern`, each as the keyword and the source text of its value.
    pub limits: Vec<(&'static str, String)>,
}

/// Whether the subschemas that apply to any one value are few and free of cycles.
pub(super) fn is_bounded(parts: &[Part]) -> bool {
    let mut known = vec![None; parts.len()];
    (0..parts.len()).all(|id| expansion(parts, id, 0, &mut known).is_some())
}

#[derive(Clone, Copy)]
struct Expansion {
    size: usize,
    chain: usize,
}

/// A cycle shows as a chain that is too long.
fn expansion(
    parts: &[Part],
    id: Id,
    depth: usize,
    known: &mut [Option<Expansion>],
) -> Option<Expansion> {
    if known[id].is_none() && depth < MAX_CHAIN {
        let part = &parts[id];
        let mut own = Expansion { size: 1, chain: 1 };
        for &next in part
            .all
            .iter()
            .chain(part.unions.iter().flatten())
            .chain(&part.conditions)
        {
            let next = expansion(parts, next, depth + 1, known)?;
            own = Expansion {
                size: own.size + next.size,
                chain: own.chain.max(next.chain + 1),
            };
        }
        known[id] = (own.size <= MAX_EXPANSION && own.chain <= MAX_CHAIN).then_some(own);
    }
    known[id]
}
