//! Lexical repair of text that failed a strict parse.
//!
//! A repair is a list of edits to the original, so what is not broken keeps its spelling. The steps
//! are:
//!
//! 1. `wrapper` takes off a fence and trailing tokens, and `encoded` a second layer of encoding.
//! 2. `pass` parses tolerantly. If that fails, some *raw quote*, one with no backslash before it,
//!    may be text and not the end of its string. `search` then parses again: `string_end` judges
//!    each raw quote, and `broken_structure` objects where the fault seems to lie between the
//!    strings.
//! 3. `backslash` decides what each escape means, and `roots` picks the one object out of several.
//!
//! A *reading* is one way to understand the text. Any step that finds two plausible readings
//! refuses.

mod backslash;
mod brackets;
mod broken_structure;
mod doubling;
mod encoded;
mod escape;
mod habits;
mod lex;
mod literals;
mod pass;
mod prose;
mod reading;
mod remarks;
mod roots;
mod rules;
mod search;
mod string;
mod string_end;
mod surroundings;
mod wrapper;

use std::ops::Range;

pub use prose::repair_content;
use rules::{BLANK_TEXT, NO_OBJECT, SYNTAX, UNFINISHED};
pub use rules::{CUT_TURN, REFUSALS, RULES};
use wrapper::Wrapper;

use super::{Raw, Shape, splice};
use crate::basics::Completion;
use crate::record::{Edit, Rule};
use crate::settings::Settings;

/// How deep objects and arrays may be nested in text that needs repair.
pub const MAX_DEPTH: usize = 64;

/// How many layers of string encoding are taken off.
const MAX_ENCODINGS: usize = 2;

/// Text that parses, and how it came from the original.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repaired {
    /// Strict JSON.
    pub text: String,
    /// The edits to the original, in order. There are none if the original was sound.
    pub edits: Vec<Edit>,
}

/// Why a text was left as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} at byte {at}: {}", reason.name, reason.about)]
pub struct Refused {
    /// The reason.
    pub reason: Rule,
    /// The byte offset at which the reason showed.
    pub at: usize,
    /// The two readings, if the text has two.
    pub readings: Vec<String>,
}

/// The one reading of `text` as a JSON object or array.
///
/// `shape` gives the keys that are expected, which tell where a string with raw quotes ends. The
/// caller checks the result against the rest of its schema.
///
/// ```
/// use corrigo::basics::Completion;
/// use corrigo::json::{AnyShape, repair};
///
/// let repaired = repair(r#"{"command": "echo "done""}"#, AnyShape, Completion::Proven)?;
/// assert_eq!(repaired.text, r#"{"command": "echo \"done\""}"#);
///
/// let refused = repair(r#"{"command": "rm -rf /tmp/bui"#, AnyShape, Completion::Proven).unwrap_err();
/// assert_eq!(refused.reason.name, "unfinished");
/// # Ok::<(), corrigo::json::Refused>(())
/// ```
pub fn repair(text: &str, shape: impl Shape, completion: Completion) -> Result<Repaired, Refused> {
    if is_sound(text) {
        return Ok(Repaired {
            text: text.into(),
            edits: Vec::new(),
        });
    }
    if completion == Completion::Cut {
        return Err(Refused::new(CUT_TURN, text.len()));
    }
    if text.len() > Edit::MAX_TEXT {
        return Err(Refused::new(SYNTAX, 0));
    }
    Repaired::checked(text, edits_for(text, &shape, completion, MAX_ENCODINGS)?)
}

fn is_sound(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[']) && Raw::is_valid(text)
}

fn edits_for(
    text: &str,
    shape: &impl Shape,
    completion: Completion,
    encodings: usize,
) -> Result<Vec<Edit>, Refused> {
    let Wrapper {
        body,
        before,
        after,
    } = Wrapper::around(text);
    let mut edits = if body.is_empty() {
        if shape.required().next().is_some() {
            return Err(Refused::new(NO_OBJECT, body.start));
        }
        vec![edit(body, "{}", BLANK_TEXT)]
    } else if encodings > 0 && encoded::is_encoded(&text[body.clone()]) {
        encoded::through(text, body, |decoded| {
            if is_sound(decoded) {
                Ok(Vec::new())
            } else {
                edits_for(decoded, shape, Completion::Unproven, encodings - 1)
            }
        })?
    } else {
        let text = &text[..body.end];
        let reading = search::read(text, body.start, shape)?;
        let lacks_brace = reading.lacks_brace;
        let edits = reading.into_edits(text)?;
        let is_sole_defect = edits.len() == 1 && before.is_empty() && after.is_empty();
        // `{"path": "a.rs"` gets its brace only from a writer that finished and made no other
        // mistake.
        if lacks_brace && !(is_sole_defect && completion == Completion::Proven) {
            return Err(Refused::new(UNFINISHED, body.end));
        }
        edits
    };
    edits.splice(..0, before);
    edits.extend(after);
    Ok(edits)
}

impl Repaired {
    /// This repair, unless it needs a rule that `settings` turn off.
    pub(crate) fn under(self, settings: &Settings) -> Result<Self, Refused> {
        match self.edits.iter().find(|edit| !settings.allows(edit.rule)) {
            Some(edit) => Err(Refused::new(SYNTAX, edit.at().start)),
            None => Ok(self),
        }
    }

    /// Applies `edits`, and lets a strict parser have the last word.
    fn checked(original: &str, edits: Vec<Edit>) -> Result<Self, Refused> {
        let text = apply(original, 0..original.len(), &edits);
        if is_sound(&text) {
            Ok(Self { text, edits })
        } else {
            Err(Refused::new(SYNTAX, original.len()))
        }
    }
}

impl Refused {
    fn new(reason: Rule, at: usize) -> Self {
        Self {
            reason,
            at,
            readings: Vec::new(),
        }
    }

    fn between(reason: Rule, at: usize, readings: [String; 2]) -> Self {
        Self {
            reason,
            at,
            readings: readings.into(),
        }
    }
}

/// Short for [`Edit::new`], which nearly every rule calls.
fn edit(at: Range<usize>, with: &str, rule: Rule) -> Edit {
    Edit::new(at, with, rule)
}

/// The `part` of `text`, after `edits` that all lie within it.
fn apply(text: &str, part: Range<usize>, edits: &[Edit]) -> String {
    let start = part.start;
    splice(
        &text[part],
        edits
            .iter()
            .map(|edit| (edit.at().start - start..edit.at().end - start, edit.with())),
    )
}
