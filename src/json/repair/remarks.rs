//! Whether the words beside JSON can be dropped: a comment between its tokens, or the prose around
//! it.

use std::ops::Range;

use super::lex::{MAX_LOOK, is_word};

/// What a comment says when it stands for values, or calls the one beside it a placeholder.
const OMISSIONS: &str = "...|…|rest of|the rest|remaining|unchanged|existing|omitted|truncated|etc|and so on|same as|\
    as before|as above|go here|goes here|more here|add more|others|all other|placeholder|replace with|replace this|\
    fill in|your";

/// What prose says when the object in it is no answer.
const HEDGES: &str = "example|e.g.|for instance|such as|like this|look like|looks like|something like|would|\
    template|placeholder|sample|dummy|hypothetical|cannot|can't|can’t|unable|i need|please provide|\
    beispiel|beispielsweise|z. b.|z.b.|exemple|ejemplo|exemplo|esempio|bijvoorbeeld|например|пример|例|比如|예를|예시";

/// What prose after an object says when it takes the object back.
const CORRECTIONS: &str = "correction|corrected|wrong|incorrect|mistake|oops|wait|actually|instead|sorry|ignore|\
    disregard|scratch that|should be|should have|must not|korrektur|falsch|corrección|更正|错了|訂正";

/// Whether the comment at `comment` may stand for values. `closer` is that of the object or array
/// around it.
///
/// In a list any comment may stand for items, in any language: `["a" /* and 40 more */]`. In an
/// object a remark follows its value on the same line, or stands before a key.
pub(super) fn is_placeholder(text: &str, comment: Range<usize>, closer: Option<u8>) -> bool {
    let before = text[..comment.start].trim_end_matches([' ', '\t']);
    let follows_value = !before.ends_with(['\n', '\r', '[', '{']);
    let is_last = text[comment.end..]
        .trim_ascii_start()
        .starts_with(['}', ']']);
    let is_in_place_of_value = match closer {
        Some(b']') => true,
        Some(_) => !follows_value && is_last,
        None => false,
    };
    is_in_place_of_value || has_phrase(&text[comment], OMISSIONS)
}

/// Whether the prose of `text` only shows the object at `object`: it asks a question, hedges, takes
/// it back, or goes on with its sentence, as in `The input {"id": 1} has no date.`
pub(super) fn is_example(text: &str, object: Range<usize>) -> bool {
    let before =
        &text[text.ceil_char_boundary(object.start.saturating_sub(MAX_LOOK))..object.start];
    let after = &text[object.end..];
    let asks = |prose: &str| {
        prose
            .split_whitespace()
            .any(|word| word.trim_end_matches('*').ends_with('?'))
    };
    let is_mid_sentence = after
        .trim_start_matches([' ', '`', ','])
        .starts_with(char::is_lowercase);
    is_mid_sentence
        || has_phrase(after, CORRECTIONS)
        || [before, after]
            .iter()
            .any(|prose| asks(prose) || prose.contains(['？', '؟']) || has_phrase(prose, HEDGES))
}

/// Whether `text` has one of `phrases`, which `|` parts, in any case and not within a longer word
/// or a path.
fn has_phrase(text: &str, phrases: &str) -> bool {
    let text = text.to_lowercase();
    let is_part = |byte: Option<&u8>| byte.is_some_and(|&byte| is_word(byte));
    phrases
        .split('|')
        .flat_map(|phrase| text.match_indices(phrase))
        .any(|(at, phrase)| {
            let (before, after) = (
                &text.as_bytes()[..at],
                &text.as_bytes()[at + phrase.len()..],
            );
            let is_in_path = after.starts_with(b"/") || matches!(after, [b'.', b'a'..=b'z', ..]);
            !is_part(phrase.as_bytes().first())
                || !(is_part(before.last()) || is_part(after.first()) || is_in_path)
        })
}
