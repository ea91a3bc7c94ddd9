//! What comes of reading a value.

use std::sync::Arc;

use super::{Failing, Location};
use crate::record::{Repair, Rule, Span};
use crate::schema::rules::{INVALID_VALUE, RIVAL_KEYS, RIVAL_VALUES, TOO_COMPLEX};
use crate::schema::tree::{Tree, Value};

/// How many of the last steps are searched for one like a new step.
const RECENT_STEPS: usize = 32;

pub(super) type Coerced = Result<Reading, NoReading>;

/// One use of a rule.
pub(in crate::schema) struct Step {
    pub rule: Rule,
    pub span: Span,
    pub parameter: Option<String>,
    /// The later uses of this rule on this parameter that are only counted.
    pub more: usize,
}

impl Step {
    pub(super) fn new(rule: Rule, span: Span, location: &Location<'_>) -> Self {
        Self {
            rule,
            span,
            parameter: location.parameter.name(),
            more: 0,
        }
    }
}

/// A text that may replace a value, and the steps by which it came from that value.
#[derive(Default)]
pub(super) struct Reading {
    pub text: String,
    pub steps: Vec<Step>,
}

impl Reading {
    pub fn unchanged(value: Value<'_>) -> Self {
        Self {
            text: value.source().into(),
            steps: Vec::new(),
        }
    }

    /// This reading, which began with `rule` applied to the whole failing value.
    pub fn after(mut self, rule: Rule, failing: Failing<'_>) -> Self {
        self.steps.insert(
            0,
            Step::new(rule, self.replacing(failing.value), failing.location),
        );
        self
    }

    /// This reading, with all its steps recorded as one edit of `origin`.
    pub fn moved_to(mut self, origin: Value<'_>) -> Self {
        let span = self.replacing(origin);
        self.steps
            .iter_mut()
            .for_each(|step| (step.span, step.more) = (span, 0));
        self
    }

    /// Adds the step of a value inside this one. Past what a record lists, a step like a recent one
    /// is only counted, so that a long list of mistyped items takes little memory.
    pub fn add_step(&mut self, step: Step) {
        let searched = if self.steps.len() < Repair::MAX_EDITS {
            0
        } else {
            RECENT_STEPS
        };
        let mut recent = self.steps.iter_mut().rev().take(searched);
        match recent.find(|own| own.rule == step.rule && own.parameter == step.parameter) {
            Some(like) => like.more += 1 + step.more,
            None => self.steps.push(step),
        }
    }

    /// Whether the two are one value, however each is written.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let digest = |reading: &Self| Tree::index(&reading.text).map(|tree| tree.root().digest());
        digest(self) == digest(other)
    }

    fn replacing(&self, value: Value<'_>) -> Span {
        Span {
            at: value.range().start,
            removed: value.range().len(),
            inserted: self.text.len(),
        }
    }
}

/// Why a value has no reading that can stand.
pub(in crate::schema) struct NoReading {
    pub reason: Rule,
    /// The offset of the value or key at fault.
    pub at: usize,
    pub parameter: Option<String>,
    /// The two readings, if there are two.
    pub readings: Vec<Arc<str>>,
}

impl NoReading {
    pub(super) fn new(reason: Rule, value: Value<'_>, location: &Location<'_>) -> Self {
        Self {
            reason,
            at: value.range().start,
            parameter: location.parameter.name(),
            readings: Vec::new(),
        }
    }

    /// The value that `step` would mend stays as it is.
    pub fn at(step: &Step) -> Self {
        Self {
            reason: INVALID_VALUE,
            at: step.span.at,
            parameter: step.parameter.clone(),
            readings: Vec::new(),
        }
    }

    pub(super) fn moved_to(self, origin: Value<'_>) -> Self {
        Self {
            at: origin.range().start,
            ..self
        }
    }

    /// Whether a reading may exist here, so that one found another way would not be the only one.
    pub(super) fn is_doubt(&self) -> bool {
        [RIVAL_VALUES, RIVAL_KEYS, TOO_COMPLEX]
            .iter()
            .any(|reason| reason.name == self.reason.name)
    }
}
