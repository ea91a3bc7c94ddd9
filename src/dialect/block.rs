//! A block of call markup, and which rows are tried on it.
//!
//! In `<tool_call><function=bash><parameter=command>ls</parameter></function></tool_call>`, the
//! *opener* `<tool_call>` names no tool, the *head* `<function=bash>` does, and the *body* holds
//! the arguments.
//!
//! Models mix rows, so the markers of all strong rows combine freely, and the row that owns most of
//! them names the block. A weak row is also ordinary text, and is read only as itself.

use std::cell::OnceCell;

use super::calls::Patterns;
use super::pattern::{Cursor, More};
use super::prefix_filter::{DEPTH, candidates};
use super::reader::BlockReader;
use super::rows::Rows;
use super::{CallDialect, Strength};
use crate::basics::Completion;
use crate::record::{Repair, Rule, Site};
use crate::settings::Settings;
use crate::turn::{Call, Request};

/// Where in the text an opener stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Only calls precede it in the content.
    Start,
    LineStart,
    MidLine,
}

/// What the reader must know beyond the text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surroundings<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub place: Place,
    /// How the text ended, once it has.
    pub end: Option<Completion>,
    /// Nothing that follows could excuse a strong block that names the wrong tool, so reading may
    /// stop at the name.
    pub stop_at_name: bool,
    /// A weak form that does not count in this place is read all the same, as an attempt at a call.
    pub seeks_attempted_calls: bool,
    /// The closers of the thought that the block stands in, which are not the block's.
    pub think_closers: Patterns,
    /// The row of the block just before, whose wrapper may still be open.
    pub previous: Option<Rule>,
    /// Whether the prompt shows a tool's name as a tag. The history is searched once, when that
    /// first matters.
    pub shows_tool_tag: &'a OnceCell<bool>,
}

/// Markup that holds one call or several.
#[derive(Debug)]
pub(crate) struct Block {
    pub rule: Rule,
    /// Its row has [`Strength::Any`], since its markers are never ordinary text. Any other block
    /// is weak.
    pub is_strong: bool,
    /// The block is weak, and is JSON or Python such as people write in documents.
    pub is_plain: bool,
    /// Its bytes, with any end token that follows.
    pub length: usize,
    /// Its bytes without that token.
    pub markup: usize,
    pub calls: Vec<Call>,
    /// Why it cannot be a call.
    pub flaw: Option<Rule>,
    /// What the parser or the schema said of that flaw, for the model.
    pub details: Vec<String>,
    /// The last declared tool that it names.
    pub site: Site,
    /// What JSON repair did to its body.
    pub repairs: Vec<Repair>,
}

/// The block at the start of `text`, or else the bytes that were read in vain.
pub(crate) fn read(text: &str, around: &Surroundings<'_>) -> Result<Result<Block, usize>, More> {
    let candidates = candidates(text, around.place, &around.request.tools);
    let start = Cursor::new(text, around.end.is_some()).with_tools(&around.request.tools);
    let strong = Some(candidates.and(Rows::STRONG)).filter(|rows| !rows.is_empty());
    if strong.is_some() && text.len() < DEPTH && around.end.is_none() {
        return Err(More);
    }
    let weak = candidates.without(Rows::STRONG).iter().filter(|(_, row)| {
        counts_at(row.strength, around)
            || around.seeks_attempted_calls
            || (row.closer_suffices && !text.starts_with('`'))
    });
    let mut wasted = 0;
    for rows in strong
        .into_iter()
        .chain(weak.map(|(index, _)| Rows::one(index)))
    {
        let opens = |(_, row): (_, &CallDialect)| {
            [row.open, row.head]
                .iter()
                .any(|markers| !matches!(start.after_any(markers), Ok(None)))
        };
        if !rows.iter().any(opens) {
            continue;
        }
        let mut reader = BlockReader::new(start, around, rows);
        match reader.block(rows)? {
            Some(block) if block.length > 0 => return Ok(Ok(block)),
            _ => wasted += reader.cursor.at,
        }
    }
    Ok(Err(wasted))
}

/// Whether a form of this `strength` counts as a call in its place.
pub(super) fn counts_at(strength: Strength, around: &Surroundings<'_>) -> bool {
    match strength {
        Strength::Any => true,
        Strength::Line => around.place != Place::MidLine,
        Strength::Whole => around.place == Place::Start && around.request.format.is_none(),
    }
}
