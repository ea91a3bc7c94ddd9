//! The uses of rules that led to a reading.

use std::rc::Rc;

use super::Place;
use crate::record::{Rule, Span};
use crate::schema::parameter::Renaming;

/// One use of a rule.
#[derive(Clone, Debug)]
pub(in crate::schema) struct Step {
    pub rule: Rule,
    pub span: Span,
    pub parameter: Option<String>,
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
        self.0.push(Entry::One(Step { rule, span, parameter: place.parameter.name() }));
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(if other.0.len() > 1 { other.shared() } else { other }.0);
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
                Entry::One(step) => all.push(Step { span: span.unwrap_or(step.span), ..step }),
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
