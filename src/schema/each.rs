//! A validator for each part of a schema.
//!
//! Coercion asks about a failing value and then about what is inside it, level by level. So a list or an object
//! remembers its verdicts, and the validator of a part asks the same memory about the values inside its own.

use std::cell::Cell;
use std::sync::{Arc, Weak};

use jsonschema::{Keyword, ValidationError, Validator};

use super::graph::Id;
use super::instance::Text;
use super::pattern::Compiler;
use super::read::{self, Layout, Reading};
use super::tree::{Tree, Value};

/// A verdict that took no more questions than this is not worth its memory: a wide union gives many to each item.
const FEW_QUESTIONS: usize = 8;

/// The validators, by the id of their part. One that does not compile admits nothing.
#[derive(Debug)]
pub(super) struct Validators(Vec<Option<Validator<Text>>>);

impl Validators {
    pub fn compile(source: &str, compiler: &Compiler) -> Arc<Self> {
        Arc::new_cyclic(|own| Self(build(source, compiler, own.clone()).unwrap_or_default()))
    }

    /// Whether `value` is valid in the part `id`.
    pub fn fits(&self, value: Value<'_>, id: Id) -> bool {
        thread_local!(static QUESTIONS: Cell<usize> = const { Cell::new(0) });
        let before = QUESTIONS.replace(QUESTIONS.get().wrapping_add(1));
        value.verdict(id).unwrap_or_else(|| {
            let fits = self.0.get(id).and_then(Option::as_ref).is_some_and(|part| part.is_valid(value));
            if QUESTIONS.get().wrapping_sub(before) > FEW_QUESTIONS {
                value.remember(id, fits);
            }
            fits
        })
    }
}

fn build(source: &str, compiler: &Compiler, all: Weak<Validators>) -> Option<Vec<Option<Validator<Text>>>> {
    let Reading { parts, document, .. } = read::read(Tree::index(source)?.root(), Layout::Flat, compiler)?;
    let options = compiler.options().with_keyword(read::INNER_PART, move |_, id, _| {
        let id = id.as_u64().ok_or_else(|| ValidationError::schema("not the id of a part"))? as Id;
        Ok(Box::new(InnerPart { all: all.clone(), id }))
    });
    let by_pointer = options.build_map(&document).ok()?;
    Some((0..parts.len()).map(|id| by_pointer.get(&read::pointer(id)).cloned()).collect())
}

/// The keyword [`read::INNER_PART`].
struct InnerPart {
    all: Weak<Validators>,
    id: Id,
}

impl<'a> Keyword<'a, Text> for InnerPart {
    fn validate(&self, value: Value<'a>) -> Result<(), ValidationError<'a>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom("not valid in its part")) }
    }

    fn is_valid(&self, value: Value<'a>) -> bool {
        self.all.upgrade().is_some_and(|all| all.fits(value, self.id))
    }
}
