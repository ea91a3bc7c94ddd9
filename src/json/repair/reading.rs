//! What one pass over a text found.

use std::ops::Range;

use super::escape::Escape;
use super::lex::Delimiter;
use super::{Refused, backslash, roots};
use crate::record::Edit;

/// One way to divide a text into tokens.
#[derive(Debug, Default)]
pub(super) struct Reading {
    /// All edits but those of backslashes, which depend on the whole text. They are not in order
    /// yet.
    pub edits: Vec<Edit>,
    /// The values at the top level.
    pub roots: Vec<Range<usize>>,
    /// The strings that hold a backslash.
    pub strings: Vec<ScannedString>,
    pub escapes: Vec<Escape>,
    pub has_single_quoted_key: bool,
    /// The text ended where the outer brace was due.
    pub lacks_brace: bool,
    /// The first reason to think that this reading hides damage to the structure, or values that
    /// were left out.
    pub objection: Option<Refused>,
}

/// A string, and how it was written.
#[derive(Debug)]
pub(super) struct ScannedString {
    /// What stands between the delimiters.
    pub inside: Range<usize>,
    pub delimiter: Delimiter,
    /// The string's part of [`Reading::escapes`].
    pub escapes: Range<usize>,
    pub has_raw_quote: bool,
    pub has_raw_newline: bool,
    /// The key whose value the string is.
    pub key: Range<usize>,
}

impl Reading {
    /// All the edits that make `text` one strict value, in order.
    pub fn into_edits(mut self, text: &str) -> Result<Vec<Edit>, Refused> {
        if let Some(objection) = self.objection.take() {
            return Err(objection);
        }
        match backslash::resolve(text, &mut self) {
            Some(doubt) => Err(doubt.refusal(text, self)),
            None => roots::keep_one(text, &self.roots, self.edits),
        }
    }

    /// The text as this reading has it, for showing beside another reading.
    pub fn into_text(mut self, text: &str) -> String {
        backslash::resolve(text, &mut self);
        self.render(text)
    }

    /// The top-level values, after the edits so far.
    pub fn render(&self, text: &str) -> String {
        self.roots
            .iter()
            .map(|root| roots::render(text, root, &self.edits))
            .collect()
    }
}
