//! What the stages found in a turn, and the log that they write it to.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Rule, Stage};

/// One change to a text. Offsets are bytes of the text as it came.
///
/// A text can need an edit for nearly every byte, so this is kept small: the text is under 4 GiB,
/// and what is put in is one token or one escape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edit {
    start: u32,
    end: u32,
    with: [u8; Self::MAX_INSERTED],
    inserted: u8,
    /// The rule that asked for it.
    pub rule: Rule,
}

impl Edit {
    /// The longest text that edits can address.
    pub const MAX_TEXT: usize = u32::MAX as usize;
    const MAX_INSERTED: usize = 7;

    /// Puts `with`, which has at most seven bytes, in the place of the bytes `at`.
    #[inline]
    pub fn new(at: Range<usize>, with: &str, rule: Rule) -> Self {
        let mut bytes = [0; Self::MAX_INSERTED];
        bytes[..with.len()].copy_from_slice(with.as_bytes());
        Self {
            start: at.start as u32,
            end: at.end as u32,
            with: bytes,
            inserted: with.len() as u8,
            rule,
        }
    }

    /// The bytes that go.
    #[inline]
    pub fn at(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// What takes their place.
    #[inline]
    pub fn with(&self) -> &str {
        str::from_utf8(&self.with[..self.inserted.into()]).unwrap_or_default()
    }

    /// The same change to the bytes `at`.
    #[must_use]
    pub fn moved_to(self, at: Range<usize>) -> Self {
        Self {
            start: at.start as u32,
            end: at.end as u32,
            ..self
        }
    }
}

/// Where an edit was made and how large it was, without its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The byte offset in the text that the rule read.
    pub at: usize,
    /// Bytes taken out.
    pub removed: usize,
    /// Bytes put in.
    pub inserted: usize,
}

/// The call that a finding is about. It holds names from the request's declarations, never the
/// model's words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// A declared tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The hash of that tool's schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// A declared parameter, such as `edits[].old`. `*` stands for a key that the schema does not
    /// name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
}

/// The model's words behind a finding. They stay in memory, for the inspector and the command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Evidence {
    /// The parse or schema error that set the rule off.
    pub cause: String,
    /// The text that the offsets refer to.
    pub before: std::sync::Arc<str>,
    /// The repaired text, or the rival readings of a refused one.
    pub after: Vec<std::sync::Arc<str>>,
}

/// A repair that was made, or under `observe` would have been; or a note on something that passed
/// unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// The rule's stage.
    pub stage: Stage,
    /// The rule's name.
    pub rule: Cow<'static, str>,
    /// The call it applied to.
    #[serde(flatten)]
    pub site: Site,
    /// Its first [`MAX_EDITS`](Self::MAX_EDITS) edits.
    #[serde(default)]
    pub edits: Vec<Span>,
    /// For a mend of a request, the first of the paths that it changed, such as `messages[3]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// How many edits came after those.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_edits: usize,
    /// The attempt that it was found in, from 0.
    #[serde(default)]
    pub attempt: usize,
    /// Never serialised.
    #[serde(skip)]
    pub evidence: Evidence,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Repair {
    /// How many edits are listed, so that a record stays small however large its call is.
    pub const MAX_EDITS: usize = 4096;

    /// A use of `rule` with no site or edits yet.
    pub fn new(rule: Rule) -> Self {
        Self {
            stage: rule.stage,
            rule: Cow::Borrowed(rule.0.name),
            site: Site::default(),
            edits: Vec::new(),
            paths: Vec::new(),
            more_edits: 0,
            attempt: 0,
            evidence: Evidence::default(),
        }
    }

    /// Lists an edit, or counts it if the list is full.
    pub fn add_edit(&mut self, span: Span) {
        if self.edits.len() < Self::MAX_EDITS {
            self.edits.push(span);
        } else {
            self.more_edits += 1;
        }
    }

    /// One repair for each rule among `edits`, in the order of their first use.
    pub fn from_edits(edits: &[Edit], site: &Site, evidence: &Evidence) -> Vec<Self> {
        let mut repairs: Vec<Self> = Vec::new();
        for edit in edits {
            let span = Span {
                at: edit.at().start,
                removed: edit.at().len(),
                inserted: edit.inserted.into(),
            };
            match repairs
                .iter_mut()
                .find(|repair| repair.rule == edit.rule.name)
            {
                Some(repair) => repair.add_edit(span),
                None => repairs.push(Self {
                    site: site.clone(),
                    edits: vec![span],
                    evidence: evidence.clone(),
                    ..Self::new(edit.rule)
                }),
            }
        }
        repairs
    }
}

/// A defect that was left as it came, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The reason's stage.
    pub stage: Stage,
    /// The reason's name.
    pub reason: Cow<'static, str>,
    /// The call it applied to.
    #[serde(flatten)]
    pub site: Site,
    /// The byte offset in the text that the stage read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<usize>,
    /// The attempt that it was found in, from 0.
    #[serde(default)]
    pub attempt: usize,
    /// Never serialised.
    #[serde(skip)]
    pub evidence: Evidence,
}

impl Refusal {
    /// A refusal for `reason` with no site yet.
    pub fn new(reason: Rule) -> Self {
        Self {
            stage: reason.stage,
            reason: Cow::Borrowed(reason.0.name),
            site: Site::default(),
            at: None,
            attempt: 0,
            evidence: Evidence::default(),
        }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.reason)?;
        if let Some(at) = self.at {
            write!(formatter, " at byte {at}")?;
        }
        match self.evidence.cause.as_str() {
            "" => Ok(()),
            cause => write!(formatter, " ({cause})"),
        }
    }
}

/// The findings of one attempt, or of a whole turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    /// Changes that were made. A stage logs one no later than the first output that differs from
    /// its input.
    pub repairs: Vec<Repair>,
    /// Defects that were left alone.
    pub refusals: Vec<Refusal>,
    /// What changed nothing in the reply: suspect but valid calls, edits to the request, and the
    /// repairs of a stage set to `observe`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Repair>,
}

impl Log {
    /// Whether nothing at all was found.
    pub fn is_empty(&self) -> bool {
        self.repairs.is_empty() && self.refusals.is_empty() && self.notes.is_empty()
    }

    /// The evidence of each repair, note and refusal, in that order.
    pub fn evidence(&self) -> impl Iterator<Item = &Evidence> {
        let repairs = self.repairs.iter().chain(&self.notes);
        let refusals = self.refusals.iter().map(|refusal| &refusal.evidence);
        repairs.map(|repair| &repair.evidence).chain(refusals)
    }

    /// The same, to be changed.
    pub fn evidence_mut(&mut self) -> impl Iterator<Item = &mut Evidence> {
        let repairs = self.repairs.iter_mut().chain(&mut self.notes);
        let refusals = self
            .refusals
            .iter_mut()
            .map(|refusal| &mut refusal.evidence);
        repairs.map(|repair| &mut repair.evidence).chain(refusals)
    }

    /// Logs a repair that has no site or offsets, unless the log has that rule already.
    pub fn repair_once(&mut self, rule: Rule) {
        if !self.repairs.iter().any(|repair| repair.rule == rule.name) {
            self.repairs.push(Repair::new(rule));
        }
    }

    /// Takes over the findings of the attempt numbered `attempt`.
    pub fn absorb(&mut self, other: Log, attempt: usize) {
        self.repairs.extend(
            other
                .repairs
                .into_iter()
                .map(|repair| Repair { attempt, ..repair }),
        );
        self.refusals.extend(
            other
                .refusals
                .into_iter()
                .map(|refusal| Refusal { attempt, ..refusal }),
        );
        self.notes.extend(
            other
                .notes
                .into_iter()
                .map(|note| Repair { attempt, ..note }),
        );
    }
}

impl Site {
    pub(crate) const NOWHERE: &Self = &Self {
        tool: None,
        schema: None,
        parameter: None,
    };
}
