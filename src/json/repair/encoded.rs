//! JSON that was written as the text of a JSON string, with or without that string's own quotes.

use std::ops::Range;

use super::escape::{self, Kind};
use super::rules::{ENCODED_TWICE, LONE_SURROGATE, SYNTAX, UNFINISHED};
use super::{Refused, apply, edit};
use crate::json::{string_end, unescape};
use crate::record::Edit;

/// Whether `body` is a string, or brackets whose first quote is escaped.
pub(super) fn is_encoded(body: &str) -> bool {
    let is_lead = |byte: &u8| {
        matches!(byte, b'{' | b'[' | b'\\' | b'n' | b'r' | b't') || byte.is_ascii_whitespace()
    };
    let (lead, rest) = body.split_at(body.bytes().take_while(is_lead).count());
    rest.starts_with('"')
        && (lead.is_empty() || lead.starts_with(['{', '[']) && lead.ends_with('\\'))
}

/// Decodes `body`, lets `repair` edit the result, and gives both steps as edits to `text`.
pub(super) fn through(
    text: &str,
    body: Range<usize>,
    repair: impl FnOnce(&str) -> Result<Vec<Edit>, Refused>,
) -> Result<Vec<Edit>, Refused> {
    let decoding = decode(&text[..body.end], body.start)?;
    let repaired = repair(&apply(text, body.clone(), &decoding));
    let mut origin = Origin {
        decoding: decoding.into_iter().peekable(),
        shift: body.start,
    };
    let repairs = repaired.map_err(|refused| Refused {
        at: origin.of(refused.at, drop),
        ..refused
    })?;
    let mut edits = Vec::new();
    for repair in repairs {
        let start = origin.of(repair.at().start, |passed| edits.push(passed));
        // An escape within the range is replaced along with it.
        let end = origin.of(repair.at().end, drop);
        edits.push(repair.moved_to(start..end));
    }
    edits.extend(origin.decoding);
    Ok(edits)
}

fn decode(text: &str, start: usize) -> Result<Vec<Edit>, Refused> {
    let bytes = text.as_bytes();
    let has_quotes = bytes[start] == b'"';
    let mut at = start + usize::from(has_quotes);
    let mut edits = Vec::new();
    let end = match string_end(bytes, at) {
        Some(end) if has_quotes && end == text.len() => end - 1,
        Some(end) => return Err(Refused::new(SYNTAX, end - 1)),
        None if has_quotes => return Err(Refused::new(UNFINISHED, text.len())),
        None => text.len(),
    };
    edits.extend(has_quotes.then(|| edit(start..at, "", ENCODED_TWICE)));
    while let Some(distance) = memchr::memchr(b'\\', &bytes[at..end]) {
        let backslash = at + distance;
        let (kind, length) = escape::at(bytes, backslash);
        at = backslash + length;
        edits.push(match kind {
            Kind::Invalid | Kind::Apostrophe => return Err(Refused::new(SYNTAX, backslash)),
            Kind::HalfPair => return Err(Refused::new(LONE_SURROGATE, backslash)),
            Kind::Quote | Kind::Backslash => edit(
                backslash..at,
                if kind == Kind::Quote { "\"" } else { "\\" },
                ENCODED_TWICE,
            ),
            _ => edit(
                backslash..at,
                &unescape(&text[backslash..at]),
                ENCODED_TWICE,
            ),
        });
    }
    edits.extend(has_quotes.then(|| edit(end..end + 1, "", ENCODED_TWICE)));
    Ok(edits)
}

/// Maps rising offsets in the decoded text to offsets in the original.
struct Origin {
    decoding: std::iter::Peekable<std::vec::IntoIter<Edit>>,
    shift: usize,
}

impl Origin {
    fn of(&mut self, offset: usize, mut passed: impl FnMut(Edit)) -> usize {
        while let Some(edit) = self
            .decoding
            .next_if(|edit| edit.at().start + edit.with().len() <= offset + self.shift)
        {
            self.shift += edit.at().len() - edit.with().len();
            passed(edit);
        }
        offset + self.shift
    }
}
