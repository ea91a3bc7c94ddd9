//! The spellings that count as one word.

/// `word` in lower case, less each `_`, `-` or space between two letters, or between a letter and a
/// digit.
///
/// What may carry meaning stays: a `-` before a digit (`UTC-5`), and the case of a flag (`-I`) or
/// of a sole letter.
pub(crate) fn fold(word: &str) -> impl Iterator<Item = char> {
    let is_joint = move |at: usize, mark| match (
        word[..at].chars().next_back(),
        word[at + 1..].chars().next(),
    ) {
        (Some(before), Some(after)) if after.is_alphabetic() => before.is_alphanumeric(),
        (Some(before), Some(after)) => before.is_alphabetic() && after.is_numeric() && mark != '-',
        _ => false,
    };
    let keeps_case = word.starts_with('-')
        || word
            .chars()
            .filter(|letter| letter.is_alphabetic())
            .nth(1)
            .is_none();
    word.char_indices()
        .filter(move |&(at, character)| {
            !(matches!(character, '_' | '-' | ' ') && is_joint(at, character))
        })
        .map(move |(_, character)| {
            character
                .to_lowercase()
                .next()
                .filter(|_| !keeps_case)
                .unwrap_or(character)
        })
}

/// Whether two words [`fold`] alike.
pub(crate) fn folds_like(one: &str, other: &str) -> bool {
    fold(one).eq(fold(other))
}

/// `text` less the white space around it and the closing tags at its end, such as `</parameter>` or
/// `<|call|>`.
pub(crate) fn without_closing_tags(text: &str) -> &str {
    let mut text = text.trim();
    while let Some((rest, tag)) = text
        .strip_suffix('>')
        .and_then(|text| text.rsplit_once('<'))
    {
        let is_closing = tag.starts_with('/') || tag.ends_with(['|', '｜']);
        if !is_closing
            || tag.contains(|character: char| character.is_whitespace() || character == '>')
        {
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
/// date" does, or says that a call without the value reaches further: "All if omitted."
pub(crate) fn explains_null(description: &str) -> bool {
    names_null(description) || description.split(['.', '\n']).any(says_omission_widens)
}

fn says_omission_widens(sentence: &str) -> bool {
    const OMISSION: &str = "omit omitted omitting absent missing blank empty default defaults without otherwise \
        unless specified provided given";
    const EVERYTHING: &str = "all every everything everyone entire whole";
    [EVERYTHING, OMISSION]
        .iter()
        .all(|list| has_word(sentence, list))
}

/// Whether the tool `name` says that it destroys or overwrites. There a null may be the one
/// condition, as in `delete_rows` with `"owner": null`, or may clear a field.
pub(crate) fn is_destructive(name: &str) -> bool {
    const VERBS: &str = "delete remove rm purge drop destroy erase wipe clear truncate prune kill terminate cancel \
        revoke reset archive update patch";
    has_word(name, VERBS)
}

/// Whether `key` names a place or a condition that a call should keep to, as `cwd` does.
pub(super) fn names_a_limit(key: &str) -> bool {
    const LIMITS: &str = "cwd dir directory folder workdir path host env environment namespace branch scope where \
        filter only except exclude if dry mode before after since until id ids";
    has_word(key, LIMITS)
}

/// Whether `text` has a word of `list`, in any case. `deleteRows` is two words.
fn has_word(text: &str, list: &str) -> bool {
    let is_one_word = |&before: &u8, &after: &u8| {
        before.is_ascii_alphabetic()
            && (after.is_ascii_lowercase()
                || (before.is_ascii_uppercase() && after.is_ascii_uppercase()))
    };
    let list: Vec<_> = list.split(' ').map(str::as_bytes).collect();
    let mut words = text.as_bytes().chunk_by(is_one_word);
    words.any(|word| list.iter().any(|listed| listed.eq_ignore_ascii_case(word)))
}

fn names_null(description: &str) -> bool {
    const PHRASES: [&str; 8] = [
        "null",
        "Null",
        "NULL",
        "None",
        "empty string",
        "to clear",
        "clears",
        "unset",
    ];
    let is_part =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '/');
    PHRASES
        .iter()
        .flat_map(|phrase| description.match_indices(phrase))
        .any(|(at, phrase)| {
            !description[..at].ends_with(is_part)
                && !description[at + phrase.len()..].starts_with(is_part)
        })
}
