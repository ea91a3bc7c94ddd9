//! Coerces the contents of a failing list or object, and keeps the bytes of all that is valid.

use std::ops::Range;

use super::keys::{KeyChange, Member, plan};
use super::{
    Candidates, Coerced, Coercer, Failing, Location, NoReading, Reading, Slot, Step, WORK_PER_LOOK,
};
use crate::json::quote;
use crate::record::{Rule, Span};
use crate::schema::node::Branch;
use crate::schema::rules::{ABSENT, KEY_NULL, KEY_PATH};
use crate::schema::tree::Value;
use crate::schema::types::Types;
use crate::schema::words::is_null_word;

impl Coercer<'_> {
    /// Offers the reading of a list under each branch.
    pub(super) fn items(&self, candidates: &mut Candidates<'_>) -> Result<(), NoReading> {
        let failing = candidates.failing;
        failing
            .node
            .admitting(Types::LIST)
            .try_for_each(|branch| candidates.offer(self.items_under(branch, failing)))
    }

    /// Offers the reading of an object under each branch that its tags leave.
    pub(super) fn members(&self, candidates: &mut Candidates<'_>) -> Result<(), NoReading> {
        let failing = candidates.failing;
        let Failing {
            value,
            location,
            node,
        } = failing;
        self.spend(
            node.branches.len() * value.entries().count(),
            value,
            location,
        )?;
        let branches = self.schema.branches_for(value, node);
        branches
            .iter()
            .try_for_each(|branch| candidates.offer(self.members_under(branch, failing)))
    }

    fn items_under(&self, branch: &Branch<'_>, failing: Failing<'_>) -> Coerced {
        let mut rewrite = Rewrite::new(failing.value);
        for (index, item) in failing.value.items().enumerate() {
            let ids = branch.item(index);
            let location = failing.location.child(Slot::Item, &ids);
            if !self.fits(item, &location)? {
                rewrite.replace(item.range(), self.try_rules(item, &location))?;
            }
        }
        self.check(rewrite.finish()?, failing)
    }

    fn members_under(&self, branch: &Branch<'_>, failing: Failing<'_>) -> Coerced {
        let object = failing.value;
        self.spend(
            object.entries().count() * WORK_PER_LOOK,
            object,
            failing.location,
        )?;
        let members = plan(object, branch, failing.location)?;
        let mut rewrite = Rewrite::new(failing.value);
        let mut is_any_kept = false;
        for (index, member) in members.iter().enumerate() {
            let (name, ids) = (&*member.name, branch.member(&member.name));
            let slot = if branch.declares(name) {
                Slot::Property { name, object }
            } else {
                Slot::MapValue
            };
            let location = failing.location.child(slot, &ids);
            // Deeper in a call a null may be a condition, as in `{"where": {"owner": null}}`.
            let may_be_absent = failing.location.is_root()
                && branch.declares(name)
                && !branch.requires(name)
                && !branch.explains_null(name);
            let Some(rule) = self.member(member, may_be_absent, &location, &mut rewrite)? else {
                is_any_kept = true;
                continue;
            };
            // A member goes with the comma before it, or with the one after it if it has become the
            // first.
            let range = match (is_any_kept, members.get(index + 1)) {
                (true, _) => members[index - 1].value.range().end..member.value.range().end,
                (false, Some(next)) => member.key.range().start..next.key.range().start,
                (false, None) => member.key.range().start..member.value.range().end,
            };
            rewrite.edit(range, "", rule, &location);
        }
        self.check(rewrite.finish()?, failing)
    }

    /// Rewrites a member that stays, or returns the rule under which it goes.
    fn member(
        &self,
        Member {
            key,
            value,
            name,
            change,
        }: &Member<'_>,
        may_be_absent: bool,
        location: &Location<'_>,
        rewrite: &mut Rewrite<'_>,
    ) -> Result<Option<Rule>, NoReading> {
        let fits = match change {
            KeyChange::Dropped => return Ok(Some(KEY_NULL)),
            KeyChange::Merged => return Ok(Some(KEY_PATH)),
            KeyChange::Nested(text) => {
                rewrite.edit(key.range(), &quote(name), KEY_PATH, location);
                rewrite.replace(
                    value.range(),
                    self.derived(text, *value, location, |nested| {
                        self.value(nested, location)
                    }),
                )?;
                return Ok(None);
            }
            KeyChange::Kept | KeyChange::Renamed(_) => self.fits(*value, location)?,
        };
        if !fits && may_be_absent && self.says_nothing(*value, location) {
            return Ok(Some(ABSENT));
        }
        if let KeyChange::Renamed(rule) = change {
            rewrite.edit(key.range(), &quote(name), *rule, location);
        }
        if !fits {
            rewrite.replace(value.range(), self.try_rules(*value, location))?;
        }
        Ok(None)
    }

    /// Whether a failing value can only mean that there is none.
    fn says_nothing(&self, value: Value<'_>, location: &Location<'_>) -> bool {
        let node = self.schema.node(location.ids);
        match value.source() {
            "null" => true,
            // `"ids": ""` may be an empty list, which selects nothing where no list selects
            // everything. For a free string it is a value: `"due": ""` may clear the date.
            "\"\"" => {
                !node.admits(Types::LIST | Types::OBJECT)
                    && node
                        .admitting(Types::STRING)
                        .all(|branch| branch.members().is_some())
            }
            _ => is_null_word(&value.text()) && !node.admits(Types::NULL | Types::STRING),
        }
    }
}

/// One container, written out with its changes as they come.
struct Rewrite<'a> {
    container: Value<'a>,
    /// The offset up to which the container has been written out.
    written: usize,
    reading: Reading,
    /// A value inside has two readings. That counts only if all the others have one.
    doubt: Option<NoReading>,
}

impl<'a> Rewrite<'a> {
    fn new(container: Value<'a>) -> Self {
        Self {
            container,
            written: container.range().start,
            reading: Reading::default(),
            doubt: None,
        }
    }

    fn edit(&mut self, range: Range<usize>, with: &str, rule: Rule, location: &Location<'_>) {
        let span = Span {
            at: range.start,
            removed: range.len(),
            inserted: with.len(),
        };
        self.reading.add_step(Step::new(rule, span, location));
        self.write(range, with);
    }

    fn replace(&mut self, range: Range<usize>, outcome: Coerced) -> Result<(), NoReading> {
        match outcome {
            Ok(reading) => {
                self.write(range, &reading.text);
                reading
                    .steps
                    .into_iter()
                    .for_each(|step| self.reading.add_step(step));
            }
            Err(failure) if failure.is_doubt() => self.doubt = self.doubt.take().or(Some(failure)),
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    fn write(&mut self, range: Range<usize>, with: &str) {
        let start = self.container.range().start;
        self.reading.text.extend([
            &self.container.source()[self.written - start..range.start - start],
            with,
        ]);
        self.written = range.end;
    }

    fn finish(mut self) -> Coerced {
        let end = self.container.range().end;
        self.write(end..end, "");
        self.doubt.map_or(Ok(self.reading), Err)
    }
}
