//! The spellings that count as one word.

/// `word` in lower case, less each `_`, `-` or space between two letters, or between a letter and a
/// digit.
///
/// What may carry meaning stays: a `-` before a digit (`UTC-5`), and the case of a flag (`-I`) or
/// of a sole letter.
pub(crate) fn fold(word: &str) -> impl Iterator<Item = char> {
    let is_joint = move |at: usize, mark| match (word[..at].chars().next_back(), word[at + 1..].chars().next()) {
        (Some(before), Some(after)) if after.is_alphabetic() => before.is_alphanumeric(),
        (Some(before), Some(after)) => before.is_alphabetic() && after.is_numeric() && mark != '-',
        _ => false,
    };
    let keeps_case = word.starts_with('-') || word.chars().filter(|letter| letter.is_alphabetic()).nth(1).is_none();
    word.char_indices()
        .filter(move |&(at, character)| !(matches!(character, '_' | '-' | ' ') && is_joint(at, character)))
        .map(move |(_, character)| character.to_lowercase().next().filter(|_| !keeps_case).unwrap_or(character))
}

/// Whether two words [`fold`] alike.
pub(crate) fn folds_like(one: &str, other: &str) -> bool {
    fold(one).eq(fold(other))
}

/// `text` less the white space around it and the closing tags at its end, such as `</parameter>` or
/// `<|call|>`.
pub(crate) fn without_closing_tags(text: &str) -> &str {
    let mut text = text.trim();
    while let Some((rest, tag)) = text.strip_suffix('>').and_then(|text| text.rsplit_once('<')) {
        let is_closing = tag.starts_with('/') || tag.ends_with(['|', '｜']);
        if !is_closing || tag.contains(|character: char| character.is_whitespace() || character == '>') {
            break;
        }
        text = rest.trim_end();
    }
    text
}

/// Whether `text` is a way to write null.
pub(super) fn is_null_word(text: &str) -> bool {
    matches!(text.trim(), "null" | "None")
}

/// Whether a `description` may give null or an empty value a meaning, as "Pass null to clear the
/// date" does.
pub(crate) fn explains_null(description: &str) -> bool {
    const PHRASES: [&str; 8] = ["null", "Null", "NULL", "None", "empty string", "to clear", "clears", "unset"];
    let is_part = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '/');
    PHRASES.iter().flat_map(|phrase| description.match_indices(phrase)).any(|(at, phrase)| {
        !description[..at].ends_with(is_part) && !description[at + phrase.len()..].starts_with(is_part)
    })
}
