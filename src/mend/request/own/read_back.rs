//! `read_result`. The client sends every result whole in every request, and corrigo cuts only the
//! copy that it forwards, so an answer is a slice of the request in hand.

use std::fmt::Write;

use crate::json::{Quoted, Raw};
use crate::mend::request::results::{ResultNames, whole_text};
use crate::schema::shown;
use crate::settings::Settings;
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Part};

/// The most bytes in an answer where no budget says so.
const DEFAULT_CAP: usize = 4096;
/// Of a longer line, such as minified JSON, a search gives this much on each side of the match.
const AROUND_MATCH: usize = 160;
const MORE_LINES: &str = "[more lines match after these]";

fn cap(settings: &Settings) -> usize {
    settings.tool_result_budget.unwrap_or(DEFAULT_CAP)
}

pub fn description(settings: &Settings) -> String {
    format!(
        "Reads what a notice says was left out of an earlier tool result: up to {} bytes from `offset` on, or the lines that hold the text `find`.",
        cap(settings)
    )
}

/// The result of a call with these valid `arguments`.
pub fn answer(arguments: Raw<'_>, asked: &Request, settings: &Settings) -> String {
    let [name, offset, length, find] = arguments.fields(["call_id", "offset", "length", "find"]);
    let Some(text) = result_named(&name.text(), asked) else {
        return format!(
            "Error: no result has the call_id {}. Take it from the notice in the result.",
            Quoted(&shown(&name.text()))
        );
    };
    // `1e3` and `5.0` are integers too, and a negative number becomes 0.
    let count = |number: Raw<'_>| {
        number
            .source()
            .parse::<f64>()
            .ok()
            .map(|count| count as usize)
    };
    let start = text.floor_char_boundary(count(offset).unwrap_or(0));
    if start == text.len() {
        return format!("Error: the result ends at byte {}.", text.len());
    }
    if !find.is_blank() {
        return lines_with(&find.text(), &text, start, cap(settings));
    }
    let length = count(length)
        .filter(|&length| length > 0)
        .unwrap_or(usize::MAX);
    let end = text.floor_char_boundary(start.saturating_add(length.min(cap(settings))));
    text[start..end.max(text.ceil_char_boundary(start + 1))].to_owned()
}

fn result_named(name: &str, asked: &Request) -> Option<String> {
    let (mut conversation, mut names) = (Conversation::new(asked), ResultNames::default());
    let mut parts = conversation.parts();
    parts
        .find(|part| matches!(&***part, Part::Result(result) if names.next(result) == name))
        .map(|result| whole_text(result))
}

/// The lines of `text` from `start` on that hold `wanted` in any letter case, each after its
/// offset.
fn lines_with(wanted: &str, text: &str, start: usize, cap: usize) -> String {
    let (folded, wanted) = (text.to_ascii_lowercase(), wanted.to_ascii_lowercase());
    let (mut found, mut read) = (String::new(), start);
    while let Some(at) = folded[read..].find(&wanted).map(|at| read + at) {
        let after = at + wanted.len();
        let earliest = text.floor_char_boundary(at.saturating_sub(AROUND_MATCH));
        let latest = text.floor_char_boundary(after + AROUND_MATCH);
        let first = text[earliest..at]
            .rfind('\n')
            .map_or(earliest, |end| earliest + end + 1);
        read = text[after..latest]
            .find('\n')
            .map_or(latest, |end| after + end);
        let before = found.len();
        let _ = writeln!(found, "{first}: {}", &text[first..read]);
        if found.len() + MORE_LINES.len() > cap {
            if before > 0 {
                found.replace_range(before.., MORE_LINES);
            }
            found.truncate(found.floor_char_boundary(cap));
            break;
        }
    }
    if found.is_empty() {
        "No line holds that text.".to_owned()
    } else {
        found
    }
}
