//! Tells think tags that are spoken of from those that mark a thought.

use super::prompt::ends_of;
use crate::basics::Completion;
use crate::dialect::{Cursor, More};
use crate::turn::History;
use crate::turn::conversation::Role;

/// Words that make the tag before them the subject of a sentence, and with which no thought starts.
const PREDICATES: &str = "is are was and or tag tags token tokens block blocks marks opens closes \
    starts ends begins means tells wraps ist est es";

/// A sentence asks about think markup, or for it, if it has a word from each list of one pair:
/// "Put your reasoning in XML tags", "Show one raw message", "List the special tokens".
const MARKUP_TOPICS: [[&str; 2]; 3] = [
    [
        "reasoning thinking thought thoughts monologue scratchpad cot r1 qwq",
        "tag tags xml markup marker markers delimiter delimiters mark wrap wraps wrapped enclose strip",
    ],
    ["raw", "format harmony completion transcript"],
    ["special", "token tokens"],
];

/// Whether the sentence goes on after the tag that ends at `after`, as in "`<think>` is how…" or
/// "`<think>...</think>` tags hold…".
pub(super) fn is_subject(after: Cursor<'_>, end: Option<Completion>) -> Result<bool, More> {
    if after.peek()? == Some(b'\n') {
        return Ok(false);
    }
    let sketch = after.after(" (...;…) </$W>")?;
    // The tag, or `<think>...</think>`, is the whole answer, and the model ended it.
    if sketch.unwrap_or(after).after_space().peek()?.is_none() {
        return Ok(end != Some(Completion::Cut));
    }
    let after = after.after(" (...;…;) </$W>")?.unwrap_or(after);
    let is_spaced = after.peek()? == Some(b' ');
    let next = after.moved(after.at + usize::from(is_spaced));
    if next.sees("(,;:;：;标签;是一个;是一种;和<;和 <;タグ;とは;태그)")? {
        return Ok(true);
    }
    let is_word = is_spaced && next.peek()?.is_some_and(|first| first.is_ascii_lowercase());
    Ok(is_word
        && next
            .after("$N")?
            .is_some_and(|word| PREDICATES.split(' ').any(|known| known == word.name)))
}

/// Whether the prompt or an earlier answer holds `tag`, or names it as in "use think tags". Whoever
/// wrote that will look for the tag in the answer.
pub(super) fn is_in_conversation(tag: &str, history: &History) -> bool {
    let name = tag.trim_matches(['<', '/', '>', '[', ']']);
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphabetic());
    // A client may have escaped anything but the letters, so they pick the texts that are worth
    // decoding.
    let letters = name
        .split(|character: char| !character.is_ascii_alphabetic())
        .max_by_key(|part| part.len());
    let letters = memchr::memmem::Finder::new(letters.unwrap_or_default());
    let is_named = history.texts().any(|(role, text)| {
        if role == Role::Tool || letters.find(text.source().as_bytes()).is_none() {
            return false;
        }
        let text = text.decode();
        let text = if role == Role::Assistant {
            without_own_thoughts(&text, tag)
        } else {
            &text
        };
        let is_tag = |at: usize| {
            let (before, after) = (&text[..at], &text[at + name.len()..]);
            is_bracketed(before.trim_end_matches('/'), after, tag)
                || (is_word && is_called_a_tag(before, after))
        };
        text.contains(tag) || text.match_indices(name).any(|(at, _)| is_tag(at))
    });
    let mut system = history.texts().filter(|(role, _)| role.is_system());
    is_named
        || speaks_of_markup(&history.last_user_text())
        || system.any(|(_, text)| speaks_of_markup(&text.decode()))
}

/// Whether a sentence of `prompt` has one of [`MARKUP_TOPICS`].
fn speaks_of_markup(prompt: &str) -> bool {
    ends_of(prompt)
        .to_ascii_lowercase()
        .split(['.', '?', '!', '\n'])
        .any(|sentence| {
            let words = || sentence.split(|character: char| !character.is_ascii_alphanumeric());
            let has_one_of =
                |list: &&str| words().any(|word| list.split(' ').any(|listed| listed == word));
            MARKUP_TOPICS
                .iter()
                .any(|lists| lists.iter().all(has_one_of))
        })
}

/// An earlier `answer` less the blocks of `tag` that open it, which show only the model's habit.
/// They stay if they are the first of several elements, as in
/// `<reasoning>Fine.</reasoning><score>5</score>`: that is a format which a program reads.
fn without_own_thoughts<'a>(answer: &'a str, tag: &str) -> &'a str {
    let opener = tag.replacen('/', "", 1);
    let (bracket, name) = opener.split_at(opener.ceil_char_boundary(1));
    let closer = format!("{bracket}/{name}");
    let mut rest = answer.trim();
    while let Some(thought) = rest.strip_prefix(&opener) {
        rest = thought
            .split_once(&closer)
            .map_or("", |(_, rest)| rest.trim_start());
    }
    let element = rest
        .strip_prefix('<')
        .and_then(|rest| rest.split_once('>'))
        .map(|(name, _)| name);
    let is_format =
        element.is_some_and(|name| !name.contains("call") && rest.contains(&format!("</{name}>")));
    if is_format { answer } else { rest }
}

fn is_bracketed(before: &str, after: &str, tag: &str) -> bool {
    let brackets: &[_] = if tag.starts_with('[') {
        &[("[", "]")]
    } else {
        &[("<", ">"), ("&lt;", "&gt;")]
    };
    brackets
        .iter()
        .any(|(open, close)| before.ends_with(open) && after.starts_with(close))
}

fn is_called_a_tag(before: &str, after: &str) -> bool {
    const QUOTES: [char; 5] = [' ', '`', '\'', '"', '-'];
    let next = after.trim_start_matches(QUOTES);
    let next = ["XML ", "xml "]
        .iter()
        .find_map(|xml| next.strip_prefix(xml))
        .unwrap_or(next);
    let is_whole_word = !before.ends_with(|last: char| last.is_ascii_alphabetic());
    let previous = before.trim_end_matches(QUOTES);
    is_whole_word
        && (["tag", "Tag", "标签", "タグ"]
            .iter()
            .any(|tag| next.starts_with(tag))
            || [" named", " called"]
                .iter()
                .any(|verb| previous.ends_with(verb)))
}
