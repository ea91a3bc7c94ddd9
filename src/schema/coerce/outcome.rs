//! What comes of reading a value.

use std::sync::Arc;

use super::steps::{Step, Steps};
use super::{Failing, Place};
use crate::record::{Rule, Span};
use crate::schema::patchwork::Patchwork;
use crate::schema::rules::{INVALID_VALUE, RIVAL_KEYS, RIVAL_VALUES, TOO_COMPLEX};
use crate::schema::tree::{Tree, Value};

pub(super) type Outcome<'a> = Result<Reading<'a>, Stop>;

/// A text for a value's place, and how it came from that value.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading<'a> {
    pub text: Patchwork<'a>,
    pub steps: Steps,
}

impl<'a> Reading<'a> {
    pub fn unchanged(value: Value<'a>) -> Self {
        Self { text: Patchwork::of(value), steps: Steps::default() }
    }

    /// This reading, which began with `rule` applied to the whole failing value.
    pub fn after(self, rule: Rule, failing: Failing<'_, '_>) -> Self {
        let mut steps = Steps::default();
        steps.push(rule, self.replacing(failing.value), failing.place);
        steps.append(self.steps);
        Self { steps, ..self }
    }

    pub fn moved_to(self, origin: Value<'_>) -> Self {
        let span = self.replacing(origin);
        Self { steps: self.steps.moved_to(span), ..self }
    }

    /// Whether the two are one value, however each is written.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let digest = |reading: &Self| Tree::of(reading.text.clone()).map(|tree| tree.root().digest());
        digest(self) == digest(other)
    }

    fn replacing(&self, value: Value<'_>) -> Span {
        Span { at: value.range().start, removed: value.range().len(), inserted: self.text.len() }
    }
}

/// Why a value has no reading that can stand.
#[derive(Clone, Debug)]
pub(in crate::schema) struct Stop {
    pub reason: Rule,
    /// The offset of the value or key at fault.
    pub at: usize,
    pub parameter: Option<String>,
    /// The two readings, if there are two.
    pub rivals: Vec<Arc<str>>,
}

impl Stop {
    pub(super) fn new(reason: Rule, value: Value<'_>, place: &Place<'_>) -> Self {
        Self { reason, at: value.range().start, parameter: place.parameter.name(), rivals: Vec::new() }
    }

    /// The value that `step` would mend stays as it is.
    pub fn at(step: &Step) -> Self {
        Self { reason: INVALID_VALUE, at: step.span.at, parameter: step.parameter.clone(), rivals: Vec::new() }
    }

    pub(super) fn moved_to(self, origin: Value<'_>) -> Self {
        Self { at: origin.range().start, ..self }
    }

    /// Whether a reading may exist here, so that one found another way would not be the only one.
    pub(super) fn is_doubt(&self) -> bool {
        [RIVAL_VALUES, RIVAL_KEYS, TOO_COMPLEX].iter().any(|reason| reason.name == self.reason.name)
    }
}
