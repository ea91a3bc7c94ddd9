//! What comes of reading a value.

use std::ops::Range;

use super::{Failing, Place};
use crate::record::{Rule, Span};
use crate::schema::rules::{INVALID_VALUE, RIVAL_KEYS, RIVAL_VALUES, TOO_COMPLEX};
use crate::schema::tree::{Tree, Value};

pub(in crate::schema) type Outcome = Result<Reading, Stop>;

/// A text for a value's place, and how it came from that value.
#[derive(Debug)]
pub(in crate::schema) struct Reading {
    pub text: String,
    pub steps: Vec<Step>,
}

impl Reading {
    pub(super) fn unchanged(value: Value<'_>) -> Self {
        Self { text: value.source().into(), steps: Vec::new() }
    }

    /// This reading, which began with `rule` applied to the whole failing value.
    pub(super) fn after(mut self, rule: Rule, failing: Failing<'_>) -> Self {
        self.steps.insert(0, Step::new(rule, failing.value.range(), self.text.len(), failing.place));
        self
    }

    pub(super) fn moved_to(mut self, origin: Value<'_>) -> Self {
        let span = Span { at: origin.range().start, removed: origin.range().len(), inserted: self.text.len() };
        self.steps.iter_mut().for_each(|step| step.span = span);
        self
    }

    pub(super) fn canonical(&self) -> Option<String> {
        Tree::index(&self.text).map(|tree| tree.root().canonical())
    }
}

/// One use of a rule.
#[derive(Debug)]
pub(in crate::schema) struct Step {
    pub rule: Rule,
    pub span: Span,
    pub parameter: Option<String>,
}

impl Step {
    pub(super) fn new(rule: Rule, range: Range<usize>, inserted: usize, place: &Place<'_>) -> Self {
        Self { rule, span: Span { at: range.start, removed: range.len(), inserted }, parameter: place.parameter.name() }
    }
}

/// Why a value has no reading that can stand.
#[derive(Debug)]
pub(in crate::schema) struct Stop {
    pub reason: Rule,
    /// The offset of the value or key at fault.
    pub at: usize,
    pub parameter: Option<String>,
    /// The two readings, if there are two.
    pub rivals: Vec<String>,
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
