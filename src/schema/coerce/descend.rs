//! Coerces the contents of a failing list or object, and keeps the bytes of all that is valid.

use std::ops::Range;

use super::keys::{Fate, Member, plan};
use super::{Coercer, Failing, Outcome, Place, Pool, Reading, Slot, Step, Stop, WORK_PER_LOOK};
use crate::json::quote;
use crate::record::Rule;
use crate::schema::node::Branch;
use crate::schema::rules::{ABSENT, KEY_NULL, KEY_PATH};
use crate::schema::tree::Value;
use crate::schema::types::Types;
use crate::schema::words::is_null_word;

/// The required keys of a branch that are looked for, to tell that an object is not meant for it.
const MOST_TELLING: usize = 8;

impl Coercer<'_> {
    /// Offers the reading of a list under each branch.
    pub(super) fn items(&self, failing: Failing<'_>, pool: &mut Pool<'_>) -> Result<(), Stop> {
        failing.node.admitting(Types::LIST).try_for_each(|branch| pool.offer(self.items_under(branch, failing)))
    }

    /// Offers the reading of an object under each branch that its tags leave.
    pub(super) fn members(&self, failing: Failing<'_>, pool: &mut Pool<'_>) -> Result<(), Stop> {
        let Failing { value, place, node } = failing;
        self.spend(node.branches.len() * value.entries().count(), value, place)?;
        let branches = self.schema.branches_for(value, node);
        branches.iter().try_for_each(|branch| pool.offer(self.members_under(branch, &branches, failing)))
    }

    fn items_under(&self, branch: &Branch<'_>, failing: Failing<'_>) -> Outcome {
        let is_implied = failing.node.admitting(Types::LIST).nth(1).is_none();
        let mut rewrite = Rewrite::new(failing.value);
        for (index, item) in failing.value.items().enumerate() {
            let ids = branch.item(index);
            let place = Place { is_implied, ..failing.place.child(Slot::Item, &ids) };
            if !self.fits(item, &place)? {
                rewrite.replace(item.range(), self.read(item, &place))?;
            }
        }
        self.check_container(rewrite.finish()?, failing)
    }

    fn members_under(&self, branch: &Branch<'_>, union: &[&Branch<'_>], failing: Failing<'_>) -> Outcome {
        let object = failing.value;
        self.spend(object.entries().count() * (WORK_PER_LOOK + union.len()), object, failing.place)?;
        let members = plan(object, branch, failing.place)?;
        let has_its_keys = |other: &&&Branch<'_>| {
            other.required().take(MOST_TELLING).all(|key| members.iter().any(|member| member.name == key))
        };
        let is_implied = union.len() == 1 || union.iter().filter(has_its_keys).nth(1).is_none();
        let mut rewrite = Rewrite::new(failing.value);
        let mut is_any_kept = false;
        for (index, member) in members.iter().enumerate() {
            let (name, ids) = (&*member.name, branch.member(&member.name));
            let slot = if branch.declares(name) { Slot::Property { name, object } } else { Slot::MapValue };
            let place = Place { is_implied, ..failing.place.child(slot, &ids) };
            let Some(rule) = self.member(member, !branch.requires(name), &place, &mut rewrite)? else {
                is_any_kept = true;
                continue;
            };
            // A member goes with the comma before it, or with the one after it if it has become the first.
            let range = match (is_any_kept, members.get(index + 1)) {
                (true, _) => members[index - 1].value.range().end..member.value.range().end,
                (false, Some(next)) => member.key.range().start..next.key.range().start,
                (false, None) => member.key.range().start..member.value.range().end,
            };
            rewrite.edit(range, "", rule, &place);
        }
        self.check_container(rewrite.finish()?, failing)
    }

    /// Rewrites a member that stays, or returns the rule under which it goes.
    fn member(
        &self,
        Member { key, value, name, fate }: &Member<'_>,
        is_optional: bool,
        place: &Place<'_>,
        rewrite: &mut Rewrite<'_>,
    ) -> Result<Option<Rule>, Stop> {
        let fits = match fate {
            Fate::Dropped => return Ok(Some(KEY_NULL)),
            Fate::Merged => return Ok(Some(KEY_PATH)),
            Fate::Nested(text) => {
                rewrite.edit(key.range(), &quote(name), KEY_PATH, place);
                rewrite
                    .replace(value.range(), self.derived(text, *value, place, |nested| self.value(nested, place)))?;
                return Ok(None);
            }
            Fate::Kept | Fate::Renamed(_) => self.fits(*value, place)?,
        };
        if !fits && is_optional && matches!(place.slot, Slot::Property { .. }) && self.says_nothing(*value, place) {
            return Ok(Some(ABSENT));
        }
        if let Fate::Renamed(rule) = fate {
            rewrite.edit(key.range(), &quote(name), *rule, place);
        }
        if !fits {
            rewrite.replace(value.range(), self.read(*value, place))?;
        }
        Ok(None)
    }

    /// Whether a failing value can only mean that there is none.
    fn says_nothing(&self, value: Value<'_>, place: &Place<'_>) -> bool {
        matches!(value.source(), "null" | "\"\"")
            || (is_null_word(&value.text()) && !self.schema.node(place.ids).admits(Types::NULL | Types::STRING))
    }
}

/// One container, written out with its changes as they come.
struct Rewrite<'a> {
    container: Value<'a>,
    reading: Reading,
    /// How much of the container's source has been dealt with.
    done: usize,
    /// A value inside has two readings. That counts only if all the others have one.
    doubt: Option<Stop>,
}

impl<'a> Rewrite<'a> {
    fn new(container: Value<'a>) -> Self {
        Self { container, reading: Reading { text: String::new(), steps: Vec::new() }, done: 0, doubt: None }
    }

    fn edit(&mut self, range: Range<usize>, with: &str, rule: Rule, place: &Place<'_>) {
        self.reading.steps.push(Step::new(rule, range.clone(), with.len(), place));
        self.write(range, with);
    }

    fn replace(&mut self, range: Range<usize>, outcome: Outcome) -> Result<(), Stop> {
        match outcome {
            Ok(reading) => {
                self.write(range, &reading.text);
                self.reading.steps.extend(reading.steps);
            }
            Err(stop) if stop.is_doubt() => self.doubt = self.doubt.take().or(Some(stop)),
            Err(stop) => return Err(stop),
        }
        Ok(())
    }

    fn write(&mut self, range: Range<usize>, with: &str) {
        let start = self.container.range().start;
        self.reading.text.extend([&self.container.source()[self.done..range.start - start], with]);
        self.done = range.end - start;
    }

    fn finish(mut self) -> Outcome {
        self.reading.text.push_str(&self.container.source()[self.done..]);
        self.doubt.map_or(Ok(self.reading), Err)
    }
}
