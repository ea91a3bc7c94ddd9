//! Coerces the contents of a failing list or object, and keeps the bytes of all that is valid.

use std::ops::Range;

use super::keys::{Fate, Member, plan};
use super::{Coercer, Failing, Outcome, Place, Pool, Reading, Slot, Stop, WORK_PER_LOOK};
use crate::json::quote;
use crate::record::{Rule, Span};
use crate::schema::node::Branch;
use crate::schema::patchwork::Patchwork;
use crate::schema::rules::{ABSENT, KEY_NULL, KEY_PATH};
use crate::schema::tree::Value;
use crate::schema::types::Types;
use crate::schema::words::is_null_word;

impl<'a> Coercer<'a> {
    /// Offers the reading of a list under each branch.
    pub(super) fn items(&self, failing: Failing<'a, '_>, pool: &mut Pool<'a, '_>) -> Result<(), Stop> {
        failing.node.admitting(Types::LIST).try_for_each(|branch| pool.offer(self.items_under(branch, failing)))
    }

    /// Offers the reading of an object under each branch that its tags leave.
    pub(super) fn members(&self, failing: Failing<'a, '_>, pool: &mut Pool<'a, '_>) -> Result<(), Stop> {
        let Failing { value, place, node } = failing;
        self.spend(node.branches.len() * value.entries().count(), value, place)?;
        let branches = self.schema.branches_for(value, node);
        branches.iter().try_for_each(|branch| pool.offer(self.members_under(branch, failing)))
    }

    fn items_under(&self, branch: &Branch<'_>, failing: Failing<'a, '_>) -> Outcome<'a> {
        let mut rewrite = Rewrite::new(failing.value);
        for (index, item) in failing.value.items().enumerate() {
            let ids = branch.item(index);
            let place = failing.place.child(Slot::Item, &ids);
            if self.fits(item, &place)? {
                rewrite.retain(item);
            } else {
                rewrite.replace(item.range(), self.read(item, &place))?;
            }
        }
        self.check(rewrite.finish()?, failing)
    }

    fn members_under(&self, branch: &Branch<'a>, failing: Failing<'a, '_>) -> Outcome<'a> {
        let object = failing.value;
        self.spend(object.entries().count() * WORK_PER_LOOK, object, failing.place)?;
        let members = plan(object, branch, failing.place)?;
        let mut rewrite = Rewrite::new(failing.value);
        let mut is_any_kept = false;
        for (index, member) in members.iter().enumerate() {
            let (name, ids) = (&*member.name, branch.member(&member.name));
            let slot = if branch.declares(name) { Slot::Property { name, object } } else { Slot::MapValue };
            let place = failing.place.child(slot, &ids);
            // Deeper in a call a null may be a condition, as in `{"where": {"owner": null}}`.
            let may_be_absent = failing.place.is_root()
                && branch.declares(name)
                && !branch.requires(name)
                && !branch.explains_null(name);
            let Some(rule) = self.member(member, may_be_absent, &place, &mut rewrite)? else {
                is_any_kept = true;
                continue;
            };
            // A member goes with the comma before it, or with the one after it if it has become the first.
            let range = match (is_any_kept, members.get(index + 1)) {
                (true, _) => members[index - 1].value.range().end..member.value.range().end,
                (false, Some(next)) => member.key.range().start..next.key.range().start,
                (false, None) => member.key.range().start..member.value.range().end,
            };
            rewrite.edit(range, String::new(), rule, &place);
        }
        self.check(rewrite.finish()?, failing)
    }

    /// Rewrites a member that stays, or returns the rule under which it goes.
    fn member(
        &self,
        Member { key, value, name, fate }: &Member<'a>,
        may_be_absent: bool,
        place: &Place<'_>,
        rewrite: &mut Rewrite<'a>,
    ) -> Result<Option<Rule>, Stop> {
        let fits = match fate {
            Fate::Dropped => return Ok(Some(KEY_NULL)),
            Fate::Merged => return Ok(Some(KEY_PATH)),
            Fate::Nested(text) => {
                rewrite.edit(key.range(), quote(name), KEY_PATH, place);
                rewrite.replace(
                    value.range(),
                    self.derived(text.clone(), *value, place, |nested| self.value(nested, place)),
                )?;
                return Ok(None);
            }
            Fate::Kept | Fate::Renamed(_) => self.fits(*value, place)?,
        };
        if !fits && may_be_absent && self.says_nothing(*value, place) {
            return Ok(Some(ABSENT));
        }
        if let Fate::Renamed(rule) = fate {
            rewrite.edit(key.range(), quote(name), *rule, place);
        }
        if fits {
            rewrite.retain(*value);
        } else {
            rewrite.replace(value.range(), self.read(*value, place))?;
        }
        Ok(None)
    }

    /// Whether a failing value can only mean that there is none.
    fn says_nothing(&self, value: Value<'_>, place: &Place<'_>) -> bool {
        let node = self.schema.node(place.ids);
        match value.source() {
            "null" => true,
            // `"ids": ""` may be an empty list, which selects nothing where no list selects everything. For a free
            // string it is a value: `"due": ""` may clear the date.
            "\"\"" => {
                !node.admits(Types::LIST | Types::OBJECT)
                    && node.admitting(Types::STRING).all(|branch| branch.members().is_some())
            }
            _ => is_null_word(&value.text()) && !node.admits(Types::NULL | Types::STRING),
        }
    }
}

/// One container, written out with its changes as they come.
struct Rewrite<'a> {
    source: &'a Patchwork<'a>,
    /// The part of the source that has not been dealt with.
    rest: Range<usize>,
    reading: Reading<'a>,
    /// A value inside has two readings. That counts only if all the others have one.
    doubt: Option<Stop>,
}

impl<'a> Rewrite<'a> {
    fn new(container: Value<'a>) -> Self {
        let container = container.target();
        Self { source: container.patchwork(), rest: container.range(), reading: Reading::default(), doubt: None }
    }

    fn edit(&mut self, range: Range<usize>, with: String, rule: Rule, place: &Place<'_>) {
        self.reading.steps.push(rule, Span { at: range.start, removed: range.len(), inserted: with.len() }, place);
        self.write(range, &Patchwork::plain(with));
    }

    fn retain(&mut self, value: Value<'a>) {
        if value.is_long() {
            self.write(value.range(), &Patchwork::of(value));
        }
    }

    fn replace(&mut self, range: Range<usize>, outcome: Outcome<'a>) -> Result<(), Stop> {
        match outcome {
            Ok(reading) => {
                self.write(range, &reading.text);
                self.reading.steps.append(reading.steps);
            }
            Err(stop) if stop.is_doubt() => self.doubt = self.doubt.take().or(Some(stop)),
            Err(stop) => return Err(stop),
        }
        Ok(())
    }

    fn write(&mut self, range: Range<usize>, with: &Patchwork<'a>) {
        self.reading.text.append_part(self.source, self.rest.start..range.start);
        self.reading.text.append(with);
        self.rest.start = range.end;
    }

    fn finish(mut self) -> Outcome<'a> {
        self.reading.text.append_part(self.source, self.rest);
        self.doubt.map_or(Ok(self.reading), Err)
    }
}
