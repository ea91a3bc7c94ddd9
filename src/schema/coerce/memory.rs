//! The outcomes that have been reached. Each branch of a union asks about the same contents, which would otherwise
//! multiply the work at every level.

use std::cell::RefCell;

use foldhash::HashMap;

use super::{Outcome, Place, Reading, Slot, Stop};
use crate::schema::compiled::Schema;
use crate::schema::graph::Id;
use crate::schema::parameter::Renaming;
use crate::schema::tree::Value;

/// Past this many outcomes, one is kept only if it took several times as much work as it takes bytes.
const FEW: usize = 1024;
const MUCH_WORK: usize = 2048;

/// Each outcome is kept with the length of its place's name, which begins all the names in it.
#[derive(Default)]
pub(super) struct Memory<'a>(RefCell<HashMap<Question, (Outcome<'a>, usize)>>);

impl<'a> Memory<'a> {
    /// The outcome that `question` had, under the name that `place` has.
    pub fn recall(&self, question: &Question, place: &Place<'_>) -> Option<Outcome<'a>> {
        let (outcome, named) = self.0.borrow().get(question)?.clone();
        let renaming = Renaming::new(named, &place.parameter);
        Some(match outcome {
            Ok(Reading { text, steps }) => Ok(Reading { text, steps: steps.renamed(renaming) }),
            Err(mut stop) => {
                renaming.apply(&mut stop.parameter);
                Err(stop)
            }
        })
    }

    /// Keeps `outcome`, which took `work`, if that is worth it. A doubt is not: it ends the search, and may be large.
    pub fn note(&self, question: Question, place: &Place<'_>, outcome: Outcome<'a>, work: usize) -> Outcome<'a> {
        let mut all = self.0.borrow_mut();
        if outcome.as_ref().is_err_and(Stop::is_doubt) || (all.len() >= FEW && work < MUCH_WORK) {
            return outcome;
        }
        let outcome = outcome.map(|Reading { text, steps }| Reading { text, steps: steps.shared() });
        all.insert(question, (outcome.clone(), place.parameter.to_string().len()));
        outcome
    }
}

/// What the rules can tell of a value and its place.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Question {
    value: usize,
    ids: Vec<Id>,
    slot: Holder,
}

/// A [`Slot`] that borrows nothing.
#[derive(PartialEq, Eq, Hash)]
enum Holder {
    Root,
    Property { name: String, object: usize },
    Map,
    List,
}

impl Question {
    pub fn new(value: Value<'_>, place: &Place<'_>, schema: &Schema) -> Self {
        let slot = match place.slot {
            Slot::Root => Holder::Root,
            Slot::Property { name, object } => Holder::Property { name: name.into(), object: object.address() },
            Slot::MapValue => Holder::Map,
            Slot::Item => Holder::List,
        };
        Self { value: value.address(), ids: schema.resolved(place.ids), slot }
    }
}
