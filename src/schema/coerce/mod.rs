//! Finds the one lossless reading under which a failing value fits its schema.
//!
//! Every rule is tried on a failing value, and the results that validate are pooled. One distinct result is the
//! repair. Rules that are switched off are tried too, so that switching one off never makes its rival look certain.

mod descend;
mod envelope;
mod key_path;
mod keys;
mod memory;
mod outcome;
mod place;
mod pool;
mod shapes;
mod split;
mod steps;
mod types;

use std::cell::Cell;

pub(super) use keys::Spellings;
use memory::{Memory, Question};
pub(super) use outcome::Stop;
use outcome::{Outcome, Reading};
use place::{Place, Slot};
use pool::Pool;
pub(super) use steps::Step;
use typed_arena::Arena;

use super::compiled::Schema;
use super::node::{Branch, Node};
use super::parameter::Parameter;
use super::patchwork::Patchwork;
use super::rules::{INVALID_VALUE, TOO_COMPLEX};
use super::tree::{Tree, Value};
use super::types::Types;
use crate::record::Rule;

const MAX_DEPTH: usize = 64;
/// Work is counted in bytes looked at or kept. Unions within unions multiply it, so a call may use this much…
const BASE_WORK: usize = 2 << 20;
/// …and this much for each of its bytes.
const WORK_PER_BYTE: usize = 128;
/// What looking at a value, or at a subschema, costs at the least.
const WORK_PER_LOOK: usize = 16;
/// What comparing a string with one member of an enum costs.
const WORK_PER_MEMBER: usize = 4;

/// The one reading of the failing `arguments` of a call to `tool`, and the steps to it.
pub(super) fn coerce(arguments: Value<'_>, schema: &Schema, tool: Option<&str>) -> Result<(String, Vec<Step>), Stop> {
    let work = Cell::new(BASE_WORK.saturating_add(arguments.source().len().saturating_mul(WORK_PER_BYTE)));
    let trees = &Arena::new();
    let reading =
        Coercer { schema, tool, work, trees, memory: Memory::default() }.try_rules(arguments, &Place::ROOT)?;
    Ok((reading.text.to_string(), reading.steps.into_vec()))
}

struct Coercer<'a> {
    schema: &'a Schema,
    tool: Option<&'a str>,
    work: Cell<usize>,
    trees: &'a Arena<Tree<'a>>,
    memory: Memory<'a>,
}

/// A value that fails, where it stands, and what is wanted there.
#[derive(Clone, Copy)]
struct Failing<'a, 'p> {
    value: Value<'a>,
    place: &'p Place<'p>,
    node: &'p Node<'a>,
}

impl<'a> Coercer<'a> {
    /// `value` as it is if it is valid, or else its one reading.
    fn value(&self, value: Value<'a>, place: &Place<'_>) -> Outcome<'a> {
        if self.fits(value, place)? { Ok(Reading::unchanged(value)) } else { self.read(value, place) }
    }

    /// The one reading of a value that fails.
    fn read(&self, value: Value<'a>, place: &Place<'_>) -> Outcome<'a> {
        if !(place.is_shared && value.is_filled()) {
            return self.try_rules(value, place);
        }
        let question = Question::new(value, place, self.schema);
        self.memory.recall(&question, place).unwrap_or_else(|| {
            let before = self.work.get();
            let outcome = self.try_rules(value, place);
            self.memory.note(question, place, outcome, before - self.work.get())
        })
    }

    fn try_rules(&self, value: Value<'a>, place: &Place<'_>) -> Outcome<'a> {
        let node = &self.schema.node(place.ids);
        self.spend(work_of(node), value, place)?;
        let name = value.is_filled().then(|| place.parameter.name()).flatten();
        let is_read_several_ways = node.admitting(Types::LIST | Types::OBJECT).nth(1).is_some()
            || (value.is(Types::OBJECT) && node.wants_list());
        let place = &Place {
            parameter: name.as_deref().map_or(place.parameter, Parameter::Named),
            is_shared: place.is_shared || is_read_several_ways,
            ..*place
        };
        let failing = Failing { value, place, node };
        let mut pool = Pool::new(failing);
        match value.kind() {
            Types::OBJECT => {
                self.members(failing, &mut pool)?;
                self.envelope(failing, &mut pool)?;
            }
            Types::LIST => self.items(failing, &mut pool)?,
            _ => self.types(failing, &mut pool)?,
        }
        self.shapes(failing, &mut pool)?;
        self.conclude(pool, failing)
    }

    /// Offers `text` as what `rule` makes of the value, if it is valid as it stands.
    fn offer(&self, rule: Rule, text: String, failing: Failing<'a, '_>, pool: &mut Pool<'a, '_>) -> Result<(), Stop> {
        let reading = self.check(Reading { text: Patchwork::plain(text), ..Reading::default() }, failing);
        pool.offer(reading.map(|reading| reading.after(rule, failing)))
    }

    /// Lets a reading stand if it is valid in the failing value's place.
    fn check(
        &self,
        Reading { text, steps }: Reading<'a>,
        Failing { value, place, .. }: Failing<'a, '_>,
    ) -> Outcome<'a> {
        let tree = Tree::of(text).ok_or_else(|| Stop::new(TOO_COMPLEX, value, place))?;
        if !self.fits(tree.root(), place).map_err(|stop| stop.moved_to(value))? {
            return Err(Stop::new(INVALID_VALUE, value, place));
        }
        Ok(Reading { text: tree.into_patchwork(), steps })
    }

    /// The one reading in `pool`, ready to be grafted into what holds it.
    fn conclude(&self, pool: Pool<'a, '_>, Failing { value, place, .. }: Failing<'a, '_>) -> Outcome<'a> {
        let reading = pool.finish()?;
        if !reading.text.needs_index() || place.depth == 0 {
            return Ok(reading);
        }
        Ok(Reading { text: Patchwork::of(self.keep(reading.text, value, place)?), ..reading })
    }

    /// Goes on with `next` in `text`, which a rule has made of `origin`. Offsets in that text would mean nothing to
    /// a reader of the record, so whatever is found there is put down to `origin` as a whole.
    fn derived(
        &self,
        text: Patchwork<'a>,
        origin: Value<'_>,
        place: &Place<'_>,
        next: impl FnOnce(Value<'a>) -> Outcome<'a>,
    ) -> Outcome<'a> {
        let outcome = next(self.keep(text, origin, place)?);
        outcome.map(|reading| reading.moved_to(origin)).map_err(|stop| stop.moved_to(origin))
    }

    /// Indexes what has been made of `origin`, and keeps it to the end so that readings may graft it.
    fn keep(&self, text: Patchwork<'a>, origin: Value<'_>, place: &Place<'_>) -> Result<Value<'a>, Stop> {
        let tree = Tree::of(text).ok_or_else(|| Stop::new(TOO_COMPLEX, origin, place))?;
        self.spend(tree.index_bytes(), origin, place)?;
        Ok(self.trees.alloc(tree).root())
    }

    fn fits(&self, value: Value<'_>, place: &Place<'_>) -> Result<bool, Stop> {
        let is_remembered = place.ids.iter().all(|&id| value.verdict(id) == Some(true))
            || place.ids.first().is_some_and(|&id| value.verdict(id) == Some(false));
        self.spend(if is_remembered { 0 } else { value.target().source().len() }, value, place)?;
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
