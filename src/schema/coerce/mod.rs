//! Finds the one lossless reading under which a failing value fits its schema.
//!
//! Every rule is tried on a failing value, and the results that validate are its candidates. If
//! they are all one value, that is the repair: `"5"` for an integer becomes `5`. If two differ, the
//! call is refused: `"1"` for an integer or a boolean could be `1` or `true`. Rules that are
//! switched off are tried too, so that switching one off never makes its rival look certain.
//!
//! Each level of a value is copied and validated once for every level above it, and once for every
//! branch of a union. [`MAX_DEPTH`] and a budget of work keep that cost linear in the size of the
//! call.

mod candidates;
mod descend;
mod envelope;
mod key_path;
mod keys;
mod location;
mod reading;
mod scalars;
mod shapes;
mod split;

use std::cell::Cell;

use candidates::Candidates;
pub(super) use keys::Spellings;
use location::{Location, Slot};
use reading::{Coerced, Reading};
pub(super) use reading::{NoReading, Step};

use super::compiled::Schema;
use super::node::{Branch, Node};
use super::rules::{INVALID_VALUE, TOO_COMPLEX};
use super::tree::{Tree, Value};
use super::types::Types;
use crate::record::Rule;

/// A failing value that lies deeper than this is refused as too complex.
pub(super) const MAX_DEPTH: usize = 16;
/// Work is counted in bytes looked at or kept. Unions within unions multiply it, so a call may use
/// only this much, and [`WORK_PER_BYTE`] more for each of its bytes.
const BASE_WORK: usize = 2 << 20;
const WORK_PER_BYTE: usize = 128;
/// What looking at a value, or at a subschema, costs at the least.
const WORK_PER_LOOK: usize = 16;
/// What comparing a string with one member of an enum costs.
const WORK_PER_MEMBER: usize = 4;

/// The one reading of the failing `arguments` of a call to `tool`, and the steps to it.
pub(super) fn coerce(
    arguments: Value<'_>,
    schema: &Schema,
    tool: Option<&str>,
) -> Result<(String, Vec<Step>), NoReading> {
    let work =
        Cell::new(BASE_WORK.saturating_add(arguments.source().len().saturating_mul(WORK_PER_BYTE)));
    let reading = Coercer { schema, tool, work }.try_rules(arguments, &Location::ROOT)?;
    Ok((reading.text, reading.steps))
}

struct Coercer<'a> {
    schema: &'a Schema,
    tool: Option<&'a str>,
    /// What is left of the budget.
    work: Cell<usize>,
}

/// A value that fails, where it stands, and what is wanted there.
#[derive(Clone, Copy)]
struct Failing<'a> {
    value: Value<'a>,
    location: &'a Location<'a>,
    node: &'a Node<'a>,
}

impl Coercer<'_> {
    /// `value` as it is if it is valid, or else its one reading.
    fn value(&self, value: Value<'_>, location: &Location<'_>) -> Coerced {
        if self.fits(value, location)? {
            Ok(Reading::unchanged(value))
        } else {
            self.try_rules(value, location)
        }
    }

    /// The one reading of a value that fails.
    fn try_rules(&self, value: Value<'_>, location: &Location<'_>) -> Coerced {
        let node = &self.schema.node(location.ids);
        self.spend(work_of(node), value, location)?;
        let mut candidates = Candidates::new(Failing {
            value,
            location,
            node,
        });
        match value.kind() {
            Types::OBJECT => {
                self.members(&mut candidates)?;
                self.envelope(&mut candidates)?;
            }
            Types::LIST => self.items(&mut candidates)?,
            _ => self.scalars(&mut candidates)?,
        }
        self.shapes(&mut candidates)?;
        candidates.finish()
    }

    /// Offers `text` as what `rule` makes of the value, if it is valid as it stands.
    fn offer(
        &self,
        rule: Rule,
        text: String,
        candidates: &mut Candidates<'_>,
    ) -> Result<(), NoReading> {
        let failing = candidates.failing;
        let reading = self.check(
            Reading {
                text,
                steps: Vec::new(),
            },
            failing,
        );
        candidates.offer(reading.map(|reading| reading.after(rule, failing)))
    }

    /// Lets a reading stand if it is valid in the failing value's place.
    fn check(
        &self,
        reading: Reading,
        Failing {
            value, location, ..
        }: Failing<'_>,
    ) -> Coerced {
        let tree = Tree::index(&reading.text)
            .ok_or_else(|| NoReading::new(TOO_COMPLEX, value, location))?;
        let fits = self
            .fits(tree.root(), location)
            .map_err(|failure| failure.moved_to(value))?;
        if fits {
            Ok(reading)
        } else {
            Err(NoReading::new(INVALID_VALUE, value, location))
        }
    }

    /// Goes on with `next` in `text`, which a rule has made of `origin`. Offsets in that text would
    /// mean nothing to a reader of the record, so whatever is found there is put down to `origin`
    /// as a whole.
    fn derived(
        &self,
        text: &str,
        origin: Value<'_>,
        location: &Location<'_>,
        next: impl FnOnce(Value<'_>) -> Coerced,
    ) -> Coerced {
        let tree =
            Tree::index(text).ok_or_else(|| NoReading::new(TOO_COMPLEX, origin, location))?;
        next(tree.root())
            .map(|reading| reading.moved_to(origin))
            .map_err(|failure| failure.moved_to(origin))
    }

    fn fits(&self, value: Value<'_>, location: &Location<'_>) -> Result<bool, NoReading> {
        self.spend(value.source().len(), value, location)?;
        Ok(self.schema.fits(value, location.ids))
    }

    fn spend(
        &self,
        work: usize,
        value: Value<'_>,
        location: &Location<'_>,
    ) -> Result<(), NoReading> {
        let left = self
            .work
            .get()
            .checked_sub(work + WORK_PER_LOOK)
            .filter(|_| location.depth <= MAX_DEPTH);
        self.work
            .set(left.ok_or_else(|| NoReading::new(TOO_COMPLEX, value, location))?);
        Ok(())
    }
}

/// What it costs to try the rules for `node` on one value.
fn work_of(node: &Node<'_>) -> usize {
    let work = |branch: &Branch<'_>| {
        branch.parts.len() * WORK_PER_LOOK
            + branch.members().map_or(0, <[_]>::len) * WORK_PER_MEMBER
    };
    node.branches.iter().map(work).sum()
}
