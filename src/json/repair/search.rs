//! Finds the one reading of a text whose strings hold raw quotes.
//!
//! [`string_end`](super::string_end) says of most raw quotes that they surely end their string, or
//! surely do not. The rest are doubtful, and this module tries them both ways. In
//! `["(", ")", "a "b" c"]` the quote after `(` is doubtful: the list may have three items, or two
//! of which the first is `(", ")`. Both parse, so the text is refused.
//!
//! 1. The first pass takes every doubtful quote for content. Its reading is accepted at once if
//!    each such quote closes a literal within brackets of the content, as in embedded JSON, and the
//!    brackets and quotes of that string are balanced.
//! 2. Otherwise every other choice gets a pass, and exactly one pass may give a reading.
//! 3. A pass that runs off the end of the text refuses the whole text, because the text may have
//!    been cut. This keeps `{"content": "{"db": {"host": "x"}` from being closed.
//!
//! There are at most [`MAX_PASSES`] passes and each is one scan, so the search is linear. The cost
//! is that a text with more choices is refused, even if only one of them would parse.

use std::collections::VecDeque;

use super::Refused;
use super::pass::Pass;
use super::reading::Reading;
use super::rules::{
    KEY_WITHOUT_VALUE, OPEN_STRING, SYNTAX, TOO_MANY_READINGS, TWO_READINGS, UNFINISHED,
    UNKNOWN_BARE_KEY,
};
use crate::json::Shape;

const MAX_PASSES: usize = 16;

/// The doubtful quotes of one pass.
#[derive(Debug, Default)]
pub(super) struct Choices {
    /// Which doubtful quotes end a string, counted from 0 in the order in which the pass meets
    /// them.
    ends: Vec<usize>,
    /// The offset of each doubtful quote so far.
    met: Vec<usize>,
    /// Some doubtful quote was not within balanced brackets of its string, so this pass alone does
    /// not decide.
    pub needs_other_passes: bool,
}

impl Choices {
    /// Whether this pass ends a string at the doubtful quote that it has just met.
    pub fn ends_at(&mut self, quote: usize) -> bool {
        self.met.push(quote);
        self.ends.contains(&(self.met.len() - 1))
    }
}

/// Reads `text` from `start` on: first with each string ending at its first raw quote, and if that
/// fails by search.
pub(super) fn read(text: &str, start: usize, shape: &impl Shape) -> Result<Reading, Refused> {
    let failure = match Pass::new(text, start, None).read(shape) {
        Err(failure) if failure.reason != UNFINISHED => failure,
        outcome => return outcome,
    };
    // A raw quote explains these failures. Any other says more about the text than a search that
    // finds nothing.
    let is_vague = [SYNTAX, KEY_WITHOUT_VALUE, UNKNOWN_BARE_KEY].contains(&failure.reason);
    match search(text, start, shape) {
        Err(refused) if refused.reason == UNFINISHED && is_vague => {
            Err(Refused::new(OPEN_STRING, failure.at))
        }
        Err(refused) if refused.reason == UNFINISHED || refused.reason == SYNTAX && !is_vague => {
            Err(failure)
        }
        outcome => outcome,
    }
}

fn search(text: &str, start: usize, shape: &impl Shape) -> Result<Reading, Refused> {
    let run = |ends: &[usize]| {
        let mut choices = Choices {
            ends: ends.into(),
            ..Choices::default()
        };
        (
            Pass::new(text, start, Some(&mut choices)).read(shape),
            choices,
        )
    };
    let mut queue = VecDeque::from([Vec::new()]);
    let mut passes = 1;
    let mut first_doubt = start;
    // The pass that gave a reading, or else why the first one failed. Readings are large, so none
    // is kept.
    let mut found: Result<Vec<usize>, _> = Err(Refused::new(SYNTAX, start));
    while let Some(ends) = queue.pop_front() {
        let (
            outcome,
            Choices {
                met,
                needs_other_passes,
                ..
            },
        ) = run(&ends);
        if ends.is_empty() {
            first_doubt = met.first().copied().unwrap_or(start);
        }
        match (outcome, &found) {
            (Ok(reading), _) if ends.is_empty() && !needs_other_passes => return Ok(reading),
            (Ok(reading), Ok(earlier)) => {
                let readings = [run(earlier).0?.into_text(text), reading.into_text(text)];
                return Err(Refused::between(TWO_READINGS, first_doubt, readings));
            }
            (Ok(_), Err(_)) => found = Ok(ends.clone()),
            // The text may have been cut there, and that is a reading too.
            (Err(cut), _) if cut.reason == UNFINISHED => return Err(cut),
            (Err(dead), _) if ends.is_empty() => found = Err(dead),
            (Err(_), _) => {}
        }

        // Each new pass ends a string at one more quote, later than this pass's last, so no choice
        // is tried twice.
        let later = ends.last().map_or(0, |last| last + 1)..met.len();
        passes += later.len();
        if passes > MAX_PASSES {
            return Err(Refused::new(TOO_MANY_READINGS, first_doubt));
        }
        queue.extend(later.map(|ordinal| [&ends[..], &[ordinal]].concat()));
    }
    run(&found?).0
}
