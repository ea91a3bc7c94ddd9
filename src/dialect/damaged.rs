//! Recognises an attempt at a call that no row can read. No call is ever made of one: it only shows
//! that the model should be asked again.
//!
//! Damage takes too many forms for a grammar, so the test is one of vocabulary. In
//! `<tool_call"name": "bash", "arguments": {`, a bracket is followed by nothing but punctuation,
//! the words of call markup and the name of a declared tool, until arguments start. In "<tool_call>
//! tags wrap bash calls", the word "tags" ends the match.

use std::sync::LazyLock;

use super::block::{Block, Place, Surroundings, read};
use super::pattern::{Cursor, More, is_name};
use super::prefix_filter::PrefixFilter;
use super::rows::{Rows, closer_of};
use super::tools::node_of;
use super::{CALLS, DAMAGED};
use crate::json::Shape;
use crate::turn::{Tool, Tools};

/// The words with which a marker starts.
const FIRST_WORDS: &str =
    "tool tools toolcall function functions functioncall func invoke call calling dsml";
/// The further words that stand before a call's arguments.
const LATER_WORDS: &str = "calls use request code name id type json begin start end sep section argument \
    arguments args parameter parameters params input";
/// How far from the bracket the arguments may start.
const REACH: usize = 200;

/// Closers that no row has, such as `[/TOOL_CALL]` and `</tool_use>`.
const OTHER_CLOSER: &str = "(<;[)/(tool;TOOL;func;FUNC;invo;call)($W;)(>;])";

static CLOSERS: LazyLock<PrefixFilter> = LazyLock::new(|| {
    PrefixFilter::new(
        Rows::STRONG
            .iter()
            .map(|(_, row)| [row.close, row.end])
            .chain([[&[OTHER_CLOSER], &[][..]]]),
    )
});

/// The damaged call that starts with the `<` or `[` at the start of `text`.
pub(crate) fn read_damaged(text: &str, around: &Surroundings<'_>) -> Result<Option<Block>, More> {
    let cursor = Cursor::new(text, around.end.is_some());
    let Some((tool, body)) = damaged_head(cursor, &around.request.tools)? else {
        return Ok(None);
    };
    // In `<tools><tool_call>{…}`, only the outer tag is unknown, and a row reads the rest.
    for inner in cursor
        .moved(1)
        .brackets()
        .take_while(|inner| inner.at < body)
    {
        if read(
            inner.rest(),
            &Surroundings {
                place: Place::MidLine,
                seeks_attempted_calls: false,
                ..*around
            },
        )?
        .is_ok()
        {
            return Ok(None);
        }
    }
    let mut depth = 0;
    for (at, byte) in cursor.text.bytes().enumerate() {
        depth += bracket_step(byte);
        let here = cursor.moved(at);
        let end = match byte {
            _ if at < body => None,
            b'<' | b'[' => after_closers(here)?,
            // With no closer, words outside all brackets end the attempt, if they start a paragraph
            // or the line after a closing bracket.
            b'\n' if depth <= 0 && here.sees("\n\n$G")? => Some(at),
            b')' | b']' | b'}' if depth <= 0 && here.moved(at + 1).sees("$L$G")? => Some(at + 1),
            _ => None,
        };
        if let Some(end) = end {
            return Ok(Some(damaged(tool, end)));
        }
    }
    cursor.moved(cursor.text.len()).peek()?;
    Ok(Some(damaged(tool, cursor.text.len())))
}

/// The closer at the start of `cursor`'s text, as the end of a call whose opener is lost. `tool`
/// finds the tool that the text before it names, and without one the closer is ordinary text.
pub(crate) fn read_lone_closer<'t>(
    cursor: Cursor<'_>,
    tool: impl FnOnce() -> Option<&'t Tool>,
) -> Result<Option<Block>, More> {
    let Some(end) = after_closers(cursor).transpose() else {
        return Ok(None);
    };
    tool().map(|tool| Ok(damaged(tool, end?))).transpose()
}

/// Whether `text` is only a broken or surplus marker, such as `</tool_call` or `<tool_call>`.
pub(crate) fn is_marker_remnant(text: &str) -> bool {
    let is_known = |word: &str| {
        FIRST_WORDS
            .split(' ')
            .chain(LATER_WORDS.split(' '))
            .any(|known| known.starts_with(word))
    };
    text.starts_with('<')
        && text
            .to_lowercase()
            .split(|character: char| !character.is_alphanumeric())
            .all(is_known)
}

/// The first declared tool whose name is a word of `text`.
pub(crate) fn named_tool<'t>(text: &str, tools: &'t Tools) -> Option<&'t Tool> {
    let mut words = text.split(|character| !is_name(character) || character == ':');
    words.find_map(|word| tools.get(word.trim_start_matches("functions.")))
}

/// By how much `byte` changes the depth of brackets.
pub(super) fn bracket_step(byte: u8) -> isize {
    isize::from(b"([{".contains(&byte)) - isize::from(b")]}".contains(&byte))
}

fn damaged(tool: &Tool, length: usize) -> Block {
    Block {
        rule: CALLS[0].rule,
        is_strong: true,
        is_plain: false,
        length,
        markup: length,
        calls: Vec::new(),
        flaw: Some(DAMAGED),
        details: Vec::new(),
        site: tool.site(),
        repairs: Vec::new(),
    }
}

/// The end of the closers at `cursor`, with any white space between them.
fn after_closers(mut cursor: Cursor<'_>) -> Result<Option<usize>, More> {
    let mut end = None;
    while let Some(after) = after_closer(cursor)? {
        (end, cursor) = (Some(after), cursor.moved(after).after_space());
    }
    Ok(end)
}

fn after_closer(cursor: Cursor<'_>) -> Result<Option<usize>, More> {
    if !CLOSERS.admits(cursor.rest()) {
        return Ok(None);
    }
    let own = closer_of(cursor, Rows::STRONG)?.map(|(_, after)| after);
    Ok(own.or(cursor.after(OTHER_CLOSER)?).map(|after| after.at))
}

/// The tool that a damaged marker names, and the offset at which its arguments start.
fn damaged_head<'t>(
    cursor: Cursor<'_>,
    tools: &'t Tools,
) -> Result<Option<(&'t Tool, usize)>, More> {
    let Some(mut cursor) = cursor.after("(<;[)(｜｜;｜;|;)(seed:;minimax:;antml:;xai:;)")?
    else {
        return Ok(None);
    };
    let (first, mut tool) = (cursor.at, None::<&Tool>);
    while cursor.at < REACH && cursor.peek()?.is_some() {
        let rest = cursor.rest();
        let word = rest
            .split(|character: char| !character.is_alphanumeric())
            .next()
            .unwrap_or_default();
        let is_first = cursor.at == first;
        if word.is_empty() && !is_first {
            // `</name>` ends the name, and `](` is a Markdown link.
            let opens_arguments = cursor.sees("({;[;<;$P)")?
                && !cursor.sees("</")?
                && !cursor.text[..cursor.at].ends_with(']');
            if let Some(tool) = tool.filter(|_| opens_arguments) {
                return Ok(Some((tool, cursor.at)));
            }
            cursor.at += rest.chars().next().map_or(1, char::len_utf8);
            continue;
        }
        if !is_first {
            // `<function=bash command="ls">`
            if let Some(tool) = tool {
                for key in node_of(Some(tool)).declared() {
                    if starts_with_word(cursor, key)? {
                        return Ok(Some((tool, cursor.at)));
                    }
                }
            } else {
                for candidate in tools.iter() {
                    if starts_with_word(cursor, &candidate.name)?
                        && tool.is_none_or(|tool| tool.name.len() < candidate.name.len())
                    {
                        tool = Some(candidate);
                    }
                }
                if let Some(tool) = tool {
                    cursor.at += tool.name.len();
                    continue;
                }
            }
        }
        let may_grow = word.len() == rest.len() && !cursor.ended;
        let mut known = FIRST_WORDS
            .split(' ')
            .chain(LATER_WORDS.split(' ').filter(|_| !is_first));
        let fits = |known: &str| {
            known
                .get(..word.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(word))
                && (may_grow || known.len() == word.len())
        };
        let is_counter = !is_first && word.bytes().all(|byte| byte.is_ascii_digit());
        if !is_counter && !known.any(fits) {
            break;
        }
        cursor.at += word.len();
    }
    Ok(None)
}

/// Whether the whole of `word` stands at `cursor`.
fn starts_with_word(cursor: Cursor<'_>, word: &str) -> Result<bool, More> {
    let rest = cursor.rest();
    if !cursor.ended && word.starts_with(rest) {
        return Err(More);
    }
    let goes_on =
        |after: &str| after.starts_with(|next: char| next.is_alphanumeric() || next == '_');
    Ok(!word.is_empty() && rest.strip_prefix(word).is_some_and(|after| !goes_on(after)))
}
