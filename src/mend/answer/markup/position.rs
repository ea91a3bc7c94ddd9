//! What the scanner tells the finders about one place in the text. They read it, and cannot move
//! it.

use super::markdown::Within;
use crate::basics::Completion;
use crate::dialect::{Cursor, ThinkDialect};

#[derive(Clone, Copy, Debug)]
pub(super) struct Position<'a> {
    /// The place, in the part of the channel's text that is still in view.
    pub cursor: Cursor<'a>,
    /// The offset of that part in the channel's text.
    pub base: usize,
    /// How far that part has gone out.
    pub sent: usize,
    /// How the text ended, once it has.
    pub end: Option<Completion>,
    pub within: Within,
    /// The character before the place.
    pub last: char,
    /// The answer has words of its own, beside markup and thoughts.
    pub has_words: bool,
    /// Blocks of call markup are waiting.
    pub has_blocks: bool,
    /// The place is in reasoning, whether in that channel or in a think block.
    pub in_thought: bool,
    /// The dialect of that think block.
    pub think_row: Option<&'static ThinkDialect>,
    /// A closer may yet show that all the content so far was reasoning.
    pub may_be_thought: bool,
}

impl<'a> Position<'a> {
    /// The offset in the channel's text.
    pub fn offset(&self) -> usize {
        self.base + self.cursor.at
    }

    /// The text in view before the place.
    pub fn before(&self) -> &'a str {
        &self.cursor.text[..self.cursor.at]
    }

    /// The text from the channel's `offset` up to the place.
    pub fn since(&self, offset: usize) -> &'a str {
        self.before()
            .get(offset.saturating_sub(self.base)..)
            .unwrap_or_default()
    }
}
