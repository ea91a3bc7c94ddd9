//! The uses of rules that led to a reading.

use std::rc::Rc;

use super::Place;
use crate::record::{Repair, Rule, Span};
use crate::schema::parameter::Renaming;

/// How many entries are searched for a step like a new one.
const RECENT: usize = 32;

/// One use of a rule.
#[derive(Clone, Debug)]
pub(in crate::schema) struct Step {
    pub rule: Rule,
    pub span: Span,
    pub parameter: Option<String>,
    /// The later uses of this rule on this parameter that are only counted.
    pub more: usize,
}

/// Steps in order. Those of an inner value are held as one entry, so no level handles them all again.
#[derive(Clone, Debug, Default)]
pub(super) struct Steps(Vec<Entry>);

#[derive(Clone, Debug)]
enum Entry {
    One(Step),
    Group(Rc<Steps>),
    /// All are put down to this span.
    Moved(Steps, Span),
    Renamed(Steps, Renaming),
}

impl Steps {
    pub fn push(&mut self, rule: Rule, span: Span, place: &Place<'_>) {
        self.0.push(Entry::One(Step { rule, span, parameter: place.parameter.name(), more: 0 }));
    }

    pub fn append(&mut self, other: Self) {
        if self.0.len() < Repair::MAX_EDITS {
            self.0.extend(if other.0.len() > 1 { other.shared() } else { other }.0);
        } else {
            other.into_vec().into_iter().for_each(|step| self.count(step));
        }
    }

    /// Adds a step that no record would list. The items of a long list repeat a few steps, so these take no room.
    fn count(&mut self, step: Step) {
        let like = self.0.iter_mut().rev().take(RECENT).find_map(|entry| match entry {
            Entry::One(own) if own.rule == step.rule && own.parameter == step.parameter => Some(own),
            _ => None,
        });
        match like {
            Some(like) => like.more += 1 + step.more,
            None => self.0.push(Entry::One(step)),
        }
    }

    /// The same steps, cheap to clone.
    pub fn shared(self) -> Self {
        Self(vec![Entry::Group(Rc::new(self))])
    }

    pub fn moved_to(self, span: Span) -> Self {
        Self(vec![Entry::Moved(self, span)])
    }

    pub fn renamed(self, renaming: Renaming) -> Self {
        Self(vec![Entry::Renamed(self, renaming)])
    }

    pub fn into_vec(self) -> Vec<Step> {
        let mut all = Vec::with_capacity(self.0.len());
        self.drain_into(&mut all, None);
        all
    }

    fn drain_into(self, all: &mut Vec<Step>, span: Option<Span>) {
        for entry in self.0 {
            match entry {
                Entry::One(step) => all.push(match span {
                    Some(span) => Step { span, more: 0, ..step },
                    None => step,
                }),
                Entry::Group(steps) => Rc::unwrap_or_clone(steps).drain_into(all, span),
                Entry::Moved(steps, own) => steps.drain_into(all, span.or(Some(own))),
                Entry::Renamed(steps, renaming) => {
                    let start = all.len();
                    steps.drain_into(all, span);
                    all[start..].iter_mut().for_each(|step| renaming.apply(&mut step.parameter));
                }
            }
        }
    }
}
