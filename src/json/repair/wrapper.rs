//! What stands around the JSON: a code fence, special tokens and closing tags.

use std::ops::Range;

use super::edit;
use super::rules::{FENCE, STRAY_SPACE, TRAILING_TOKEN};
use crate::record::Edit;

const LONGEST_TOKEN: usize = 64;

/// A text, split into its body and the edits that remove the rest.
pub(super) struct Wrapper {
    /// The body neither starts nor ends with white space.
    pub body: Range<usize>,
    pub before: Vec<Edit>,
    pub after: Vec<Edit>,
}

impl Wrapper {
    pub fn around(text: &str) -> Self {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let mut rest = text;
        let offset = |rest: &str| text.len() - rest.len();
        if let Some(unmarked) = rest.strip_prefix('\u{feff}') {
            rest = unmarked;
            before.push(edit(0..offset(rest), "", STRAY_SPACE));
        }
        let fenced = after_opening_fence(rest.trim_ascii_start());
        if let Some(inside) = fenced {
            before.push(edit(offset(rest)..offset(inside), "", FENCE));
        }
        rest = fenced.unwrap_or(rest.trim_ascii_start());

        let start = offset(rest);
        loop {
            let trimmed = rest.trim_ascii_end();
            let unfenced = trimmed.trim_end_matches(['`', '~']);
            let shortest_fence = if fenced.is_some() { 1 } else { 3 };
            let (kept, rule) = match before_token(trimmed) {
                Some(kept) => (kept.trim_ascii_end(), TRAILING_TOKEN),
                None if trimmed.len() - unfenced.len() >= shortest_fence => {
                    (unfenced.trim_ascii_end(), FENCE)
                }
                None => break,
            };
            after.push(edit(start + kept.len()..start + rest.len(), "", rule));
            rest = kept;
        }
        after.reverse();
        Self {
            body: start..start + rest.trim_ascii_end().len(),
            before,
            after,
        }
    }
}

fn after_opening_fence(text: &str) -> Option<&str> {
    let inside = (text.starts_with('`') || text.starts_with("~~~"))
        .then(|| text.trim_start_matches(['`', '~']))?;
    let after_language = inside.trim_start_matches(|character: char| {
        character.is_ascii_alphanumeric() || "_ ".contains(character)
    });
    // In `` `src` `` the word is the content.
    Some(
        if after_language.starts_with(['`', '~']) {
            inside
        } else {
            after_language
        }
        .trim_ascii_start(),
    )
}

/// `text` without a last token such as `<|call|>`, `</tool_call>` or `[/TOOL_CALLS]`.
fn before_token(text: &str) -> Option<&str> {
    let (opener, is_part): (u8, fn(char) -> bool) = match text.as_bytes().last()? {
        b'>' => (b'<', |character| {
            character.is_ascii_alphanumeric() || "/_-:.|｜▁".contains(character)
        }),
        b']' => (b'[', |character| {
            character.is_ascii_uppercase() || "/_".contains(character)
        }),
        _ => return None,
    };
    let length = 1 + text
        .bytes()
        .rev()
        .take(LONGEST_TOKEN)
        .position(|byte| byte == opener)?;
    let (kept, token) = text.split_at(text.len() - length);
    let name = &token[1..length - 1];
    let is_special = name.starts_with('/') || name.contains(['|', '｜', '_']) || name == "eos";
    (is_special && name.chars().all(is_part)).then_some(kept)
}
