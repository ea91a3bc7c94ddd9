//! Finds the one lossless reading under which a failing value fits its schema.
//!
//! Every rule is tried on a failing value, and the results that validate are pooled. One distinct result is the
//! repair. Rules that are switched off are tried too, so that switching one off never makes its rival look certain.

mod descend;
mod envelope;
mod key_path;
mod keys;
mod outcome;
mod place;
mod pool;
mod shapes;
mod split;
mod types;

use std::cell::Cell;

pub(super) use keys::Spellings;
pub(super) use outcome::{Outcome, Reading, Step, Stop};
use place::{Place, Slot};
use pool::Pool;

use super::compiled::Schema;
use super::node::{Branch, Node};
use super::rules::{INVALID_VALUE, TOO_COMPLEX};
use super::tree::{Tree, Value};
use super::types::Types;
use crate::record::Rule;

const MAX_DEPTH: usize = 64;
/// A mended list or object is validated at once down to this depth, so that a refusal can name it. A deeper one
/// is left to the check of what holds it, if that implies its own: one at every level would be quadratic in the depth.
const CHECKED_DEPTH: usize = 3;
/// Work is counted in bytes looked at. Unions within unions multiply it, so a call may use this much…
const BASE_WORK: usize = 2 << 20;
/// …and this much for each of its bytes.
const WORK_PER_BYTE: usize = 96;
/// What looking at a value, or at a subschema, costs at the least.
const WORK_PER_LOOK: usize = 16;
/// What comparing a string with one member of an enum costs.
const WORK_PER_MEMBER: usize = 4;

/// The one reading of the failing `arguments` of a call to `tool`.
pub(super) fn coerce(arguments: Value<'_>, schema: &Schema, tool: Option<&str>) -> Outcome {
    let work = BASE_WORK.saturating_add(arguments.source().len().saturating_mul(WORK_PER_BYTE));
    Coercer { schema, tool, work: Cell::new(work) }.read(arguments, &Place::ROOT)
}

struct Coercer<'a> {
    schema: &'a Schema,
    tool: Option<&'a str>,
    work: Cell<usize>,
}

/// A value that fails, where it stands, and what is wanted there.
#[derive(Clone, Copy)]
struct Failing<'a> {
    value: Value<'a>,
    place: &'a Place<'a>,
    node: &'a Node<'a>,
}

impl Coercer<'_> {
    /// `value` as it is if it is valid, or else its one reading.
    fn value(&self, value: Value<'_>, place: &Place<'_>) -> Outcome {
        if self.fits(value, place)? { Ok(Reading::unchanged(value)) } else { self.read(value, place) }
    }

    /// The one reading of a value that fails.
    fn read(&self, value: Value<'_>, place: &Place<'_>) -> Outcome {
        let node = &self.schema.node(place.ids);
        self.spend(work_of(node), value, place)?;
        let failing = Failing { value, place, node };
        let mut pool = Pool::new(self, failing);
        match value.kind() {
            Types::OBJECT => {
                self.members(failing, &mut pool)?;
                self.envelope(failing, &mut pool)?;
            }
            Types::LIST => self.items(failing, &mut pool)?,
            _ => self.types(failing, &mut pool)?,
        }
        self.shapes(failing, &mut pool)?;
        pool.finish()
    }

    /// Offers `text` as what `rule` makes of the value, if it is valid as it stands.
    fn offer(&self, rule: Rule, text: String, failing: Failing<'_>, pool: &mut Pool<'_>) -> Result<(), Stop> {
        let reading = self.check(Reading { text, steps: Vec::new() }, failing);
        pool.offer(reading.map(|reading| reading.after(rule, failing)))
    }

    /// Lets `reading` stand if it is valid in the failing value's place.
    fn check(&self, reading: Reading, Failing { value, place, .. }: Failing<'_>) -> Outcome {
        let tree = Tree::index(&reading.text).ok_or_else(|| Stop::new(TOO_COMPLEX, value, place))?;
        let fits = self.fits(tree.root(), place).map_err(|stop| stop.moved_to(value))?;
        if fits { Ok(reading) } else { Err(Stop::new(INVALID_VALUE, value, place)) }
    }

    /// Like [`check`](Self::check), for a list or an object whose contents have been mended.
    fn check_container(&self, reading: Reading, failing: Failing<'_>) -> Outcome {
        let can_wait = failing.place.depth > CHECKED_DEPTH && failing.place.is_implied;
        if can_wait { Ok(reading) } else { self.check(reading, failing) }
    }

    /// Goes on with `next` in the strict JSON `text`, which a rule has made of `origin`. Offsets in that text would
    /// mean nothing to a reader of the record, so whatever is found there is put down to `origin` as a whole.
    fn derived(
        &self,
        text: &str,
        origin: Value<'_>,
        place: &Place<'_>,
        next: impl FnOnce(Value<'_>) -> Outcome,
    ) -> Outcome {
        let tree = Tree::index(text).ok_or_else(|| Stop::new(TOO_COMPLEX, origin, place))?;
        next(tree.root()).map(|reading| reading.moved_to(origin)).map_err(|stop| stop.moved_to(origin))
    }

    fn fits(&self, value: Value<'_>, place: &Place<'_>) -> Result<bool, Stop> {
        self.spend(value.source().len(), value, place)?;
        Ok(self.schema.fits(value, place.ids))
    }

    fn spend(&self, work: usize, value: Value<'_>, place: &Place<'_>) -> Result<(), Stop> {
        let left = self.work.get().checked_sub(work + WORK_PER_LOOK).filter(|_| place.depth <= MAX_DEPTH);
        self.work.set(left.ok_or_else(|| Stop::new(TOO_COMPLEX, value, place))?);
        Ok(())
    }
}

/// What it costs to try the rules for `node` on one value.
fn work_of(node: &Node<'_>) -> usize {
    let work = |branch: &Branch<'_>| {
        branch.parts.len() * WORK_PER_LOOK + branch.members().map_or(0, <[_]>::len) * WORK_PER_MEMBER
    };
    node.branches.iter().map(work).sum()
}
