//! Content that should be JSON, and may have prose around it.

use std::ops::Range;

use super::lex::Name;
use super::pass::Pass;
use super::roots::is_same;
use super::rules::{
    DIFFERENT_OBJECTS, EXAMPLE_OBJECT, FORMAT_MISMATCH, NO_OBJECT, PROSE, SYNTAX, UNFINISHED,
};
use super::wrapper::Wrapper;
use super::{Refused, Repaired, edit, remarks, repair};
use crate::basics::Completion;
use crate::json::{Raw, Shape};
use crate::record::Edit;

/// Like [`repair`], but the result must be one that `fits`, and it may stand in prose if no other
/// there does.
pub fn repair_content(
    text: &str,
    shape: impl Shape,
    completion: Completion,
    fits: impl Fn(&str) -> bool,
) -> Result<Repaired, Refused> {
    if Wrapper::around(text).body.is_empty() {
        return Err(Refused::new(NO_OBJECT, 0));
    }
    let refused = match repair(text, shape.clone(), completion) {
        Ok(repaired) if fits(&repaired.text) => return Ok(repaired),
        Ok(_) => return Err(Refused::new(FORMAT_MISMATCH, 0)),
        // A whole string is no prose, whatever it holds.
        Err(refused)
            if completion == Completion::Cut
                || text.len() > Edit::MAX_TEXT
                || Raw::is_valid(text) =>
        {
            return Err(refused);
        }
        Err(refused) => refused,
    };
    // Where the text opens as JSON, the first refusal names its defect best.
    let is_apt = |later: &Refused| {
        refused.reason == NO_OBJECT
            || [DIFFERENT_OBJECTS, EXAMPLE_OBJECT, FORMAT_MISMATCH].contains(&later.reason)
    };
    in_prose(text, &shape, fits).map_err(|later| {
        if is_apt(&later) {
            later
        } else {
            refused.clone()
        }
    })
}

fn in_prose(
    text: &str,
    shape: &impl Shape,
    fits: impl Fn(&str) -> bool,
) -> Result<Repaired, Refused> {
    let mut found: Option<(Range<usize>, Repaired)> = None;
    let mut missing = Refused::new(NO_OBJECT, 0);
    let mut at = 0;
    while let Some(start) = next_start(text, at)? {
        at = match Pass::new(text, start, None).extent(shape) {
            Ok(end) => end,
            Err(cut) if cut.reason == UNFINISHED => return Err(cut),
            // Raw quotes hide its end, so it is read as the last object of the text.
            Err(dead) => {
                1 + text
                    .rfind(['}', ']'])
                    .filter(|&end| end > start)
                    .ok_or(dead)?
            }
        };
        let candidate =
            repair(&text[start..at], shape.clone(), Completion::Unproven).map_err(|refused| {
                Refused {
                    at: start + refused.at,
                    ..refused
                }
            })?;
        match &found {
            _ if !fits(&candidate.text) => missing = Refused::new(FORMAT_MISMATCH, start),
            Some((_, last)) if !is_same(Raw::new(&last.text), Raw::new(&candidate.text)) => {
                return Err(Refused::between(
                    DIFFERENT_OBJECTS,
                    start,
                    [last.text.clone(), candidate.text],
                ));
            }
            _ => found = Some((start..at, candidate)),
        }
    }

    let (place, Repaired { text: json, edits }) = found.ok_or(missing)?;
    if remarks::is_example(text, place.clone()) {
        return Err(Refused::new(EXAMPLE_OBJECT, place.start));
    }
    let prose = |range: Range<usize>| (!range.is_empty()).then(|| edit(range, "", PROSE));
    let moved = edits
        .into_iter()
        .map(|edit| edit.moved_to(place.start + edit.at().start..place.start + edit.at().end));
    let edits = prose(0..place.start)
        .into_iter()
        .chain(moved)
        .chain(prose(place.end..text.len()))
        .collect();
    Ok(Repaired { text: json, edits })
}

/// Steps through prose to the next object, or array of objects. Brackets that the prose leaves open
/// or closes without opening show that such an object is only a part of something broken.
fn next_start(text: &str, from: usize) -> Result<Option<usize>, Refused> {
    let (mut braces, mut brackets) = (0_usize, 0_usize);
    let mut rest = text[from..].trim_ascii_start();
    if from > 0
        && rest
            .strip_prefix(',')
            .and_then(|rest| Name::key_at(rest.trim_ascii_start()))
            .is_some_and(|key| key.delimiter.is_some())
    {
        return Err(Refused::new(SYNTAX, from));
    }
    while let Some(distance) = rest.find(['{', '}', '[', ']']) {
        let (bracket, at) = (
            rest.as_bytes()[distance],
            text.len() - rest.len() + distance,
        );
        rest = &rest[distance + 1..];
        let inside = if bracket == b'[' {
            rest.trim_ascii_start().strip_prefix('{')
        } else {
            Some(rest)
        };
        match bracket {
            b'{' | b'[' if inside.is_some_and(starts_members) => {
                return if braces + brackets == 0 {
                    Ok(Some(at))
                } else {
                    Err(Refused::new(SYNTAX, at))
                };
            }
            b'{' => braces += 1,
            b'[' => brackets += 1,
            b'}' => braces = braces.checked_sub(1).ok_or(Refused::new(SYNTAX, at))?,
            _ => brackets = brackets.saturating_sub(1),
        }
    }
    if braces == 0 {
        Ok(None)
    } else {
        Err(Refused::new(UNFINISHED, text.len()))
    }
}

/// Whether `text`, after a brace, starts with a quoted key, and is no sketch such as
/// `{"verdict": ...}`.
fn starts_members(text: &str) -> bool {
    let text = text.trim_ascii_start();
    let Some(key) = Name::key_at(text).filter(|key| key.delimiter.is_some()) else {
        return text.starts_with('"');
    };
    let value = key.rest[1..].trim_ascii_start();
    !(value.starts_with("...") || value.starts_with(['…', '<']))
}
