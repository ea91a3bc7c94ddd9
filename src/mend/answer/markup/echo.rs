//! Tells markup that the model only repeats from markup that it wrote. A model that has read a file
//! with `<tool_call>…</tool_call>` in it may quote that, and must not run it.
//!
//! Texts are compared in a normal form, which leaves out what changes when a tool shows a file and
//! a model quotes it: white space, letter case, escapes, quotes (a CSV cell doubles them), closing
//! braces, and what stands before each line.

use std::cell::LazyCell;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem;

use super::prompt::asks_for_text_again;
use crate::json::Escaped;
use crate::turn::History;
use crate::turn::conversation::{Part, Role};

/// Up to this many texts are sought one by one, which is quicker than building an automaton.
const FEW: usize = 16;

/// The position of one of `blocks` that a prompt, a tool result or an earlier call's argument
/// holds. So may an earlier answer with a fence, if the user asks to see something: after a plain
/// "yes", the call that the model showed is meant.
pub(super) fn first_echo(blocks: &[&str], history: &History) -> Option<usize> {
    let words = SharedWords::of(blocks)?;
    let sought: Vec<Vec<u8>> = blocks
        .iter()
        .flat_map(|block| normal_forms(block))
        .collect();
    let shortest = sought.iter().map(Vec::len).min()?;
    let mut automaton = None;
    let wants_text_again = LazyCell::new(|| {
        history
            .open_prompt()
            .is_some_and(|prompt| asks_for_text_again(&prompt))
    });
    let parts = history.newest_first_where(|json| words.are_in(json));
    let mut quotable = parts.flat_map(|(role, part)| match &part {
        Part::Call(call) => {
            // Only arguments that may hold a block are copied out of their call.
            let arguments = call.escaped_arguments();
            Vec::from_iter(
                words
                    .are_in(arguments.source())
                    .then(|| Escaped::new(&arguments.decode())),
            )
        }
        _ if role == Role::Assistant => part
            .texts()
            .into_iter()
            .filter(|text| text.source().contains("```") && *wants_text_again)
            .collect(),
        _ => part.texts(),
    });
    let found = quotable.find_map(|text| {
        if text.source().len() < shortest || !words.are_in(text.source()) {
            return None;
        }
        let build = || {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(&sought)
                .ok()
        };
        let automaton = automaton.get_or_insert_with(|| (sought.len() > FEW).then(build).flatten());
        normal_forms(&text.decode())
            .iter()
            .find_map(|source| match &automaton {
                Some(automaton) => automaton
                    .find(source)
                    .map(|found| found.pattern().as_usize()),
                None => sought
                    .iter()
                    .position(|block| memmem::find(source, block).is_some()),
            })
    });
    found.map(|position| position / FORMS)
}

/// The longest words that all blocks have. A text that lacks one holds no block, and most of a long
/// history is passed over so.
struct SharedWords<'a>(Vec<[memmem::Finder<'a>; 2]>);

impl<'a> SharedWords<'a> {
    const MOST: usize = 4;
    const SHORTEST: usize = 8;

    fn of(blocks: &[&'a str]) -> Option<Self> {
        let runs = blocks.first()?.split(|character: char| {
            !character.is_ascii_alphabetic() && !"_\\".contains(character)
        });
        let mut words: Vec<_> = runs
            .filter(|word| word.len() >= Self::SHORTEST && !word.contains('\\'))
            .collect();
        words.sort_unstable_by_key(|word| (std::cmp::Reverse(word.len()), *word));
        words.dedup();
        let shared = words
            .into_iter()
            .take(4 * Self::MOST)
            .filter(|word| blocks.iter().all(|block| block.contains(word)));
        // A line may have been wrapped inside a word, so either half will do.
        let halves =
            |word: &'a str| <[_; 2]>::from(word.split_at(word.len() / 2)).map(memmem::Finder::new);
        Some(Self(shared.take(Self::MOST).map(halves).collect()))
    }

    fn are_in(&self, text: &str) -> bool {
        self.0.iter().all(|halves| {
            halves
                .iter()
                .any(|half| half.find(text.as_bytes()).is_some())
        })
    }
}

const FORMS: usize = 2;

/// The normal form of `text` with its lines whole, and without their prefixes. The first line of a
/// block may stand in the middle of a line, so neither is enough alone.
fn normal_forms(text: &str) -> [Vec<u8>; FORMS] {
    let plain = unescaped(text);
    let lines: Vec<&[u8]> = plain.split(|&byte| byte == b'\n').collect();
    let bare = lines.iter().enumerate().flat_map(|(number, line)| {
        let neighbours = [number.wrapping_sub(1), number + 1]
            .into_iter()
            .filter_map(|other| lines.get(other));
        let shared = neighbours
            .map(|other| shared_prefix(line, other))
            .max()
            .unwrap_or(0);
        line[shared..]
            .iter()
            .skip_while(|byte| b" \t0123456789+-#*/:|>;%.".contains(byte))
    });
    let is_visible = |byte: &u8| *byte > b' ' && !b"\"'}".contains(byte);
    [
        plain.iter().copied().filter(is_visible).collect(),
        bare.copied().filter(is_visible).collect(),
    ]
}

/// The length of what `line` starts with like `other` does, whatever their numbers, as in
/// `a.txt:12:` or `[12:00:01] INFO`. It ends where markup could start.
fn shared_prefix(line: &[u8], mut other: &[u8]) -> usize {
    let is_number = |byte: &&u8| byte.is_ascii_digit() || b" :-".contains(byte);
    let mut rest = line;
    loop {
        rest = &rest[rest.iter().take_while(is_number).count()..];
        other = &other[other.iter().take_while(is_number).count()..];
        match (rest, other) {
            ([byte, after @ ..], [same, others @ ..])
                if byte == same && !b"<{\"".contains(byte) =>
            {
                (rest, other) = (after, others);
            }
            _ => return line.len() - rest.len(),
        }
    }
}

/// `text` in lower case, with what its escapes stand for, however often they were escaped again.
fn unescaped(text: &str) -> Vec<u8> {
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(at) = memchr::memchr3(b'\\', b'&', b'%', rest.as_bytes()) {
        plain.extend_from_slice(&rest.as_bytes()[..at]);
        let (mark, after) = rest[at..].split_at(1);
        let (character, after) = match mark {
            "\\" => backslashed(after.trim_start_matches('\\')),
            "&" => entity(after.trim_start_matches("amp;")),
            _ => coded(after, 2).unwrap_or((Some('%'), after)),
        };
        if let Some(character) = character {
            plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        rest = after;
    }
    plain.extend_from_slice(rest.as_bytes());
    plain.make_ascii_lowercase();
    plain
}

/// The character that an escape stands for, if any, and the text after the escape.
type Escape<'a> = (Option<char>, &'a str);

/// Reads `n`, `u003c` or `x3c`. Before anything else a backslash stands for nothing.
fn backslashed(text: &str) -> Escape<'_> {
    match text.split_at_checked(1) {
        Some(("n", rest)) => Some((Some('\n'), rest)),
        Some(("r" | "t", rest)) => Some((None, rest)),
        Some(("u", rest)) => coded(rest, 4),
        Some(("x", rest)) => coded(rest, 2),
        _ => None,
    }
    .unwrap_or((None, text))
}

fn coded(text: &str, digits: usize) -> Option<Escape<'_>> {
    let (code, rest) = text.split_at_checked(digits)?;
    Some((char::from_u32(u32::from_str_radix(code, 16).ok()?), rest))
}

/// Reads `lt;`, `#60;` or `#x3c;`. Before anything else an ampersand stands for itself.
fn entity(text: &str) -> Escape<'_> {
    const LONGEST: usize = 9;
    let known = text
        .bytes()
        .take(LONGEST)
        .position(|byte| byte == b';')
        .and_then(|end| {
            let character = match &text[..end] {
                "lt" => '<',
                "gt" => '>',
                "quot" => '"',
                "apos" => '\'',
                "nbsp" => ' ',
                name => {
                    let number = name.strip_prefix('#')?;
                    let hexadecimal = number.strip_prefix(['x', 'X']);
                    char::from_u32(
                        hexadecimal
                            .map_or(number.parse(), |digits| u32::from_str_radix(digits, 16))
                            .ok()?,
                    )?
                }
            };
            Some((Some(character), &text[end + 1..]))
        });
    known.unwrap_or((Some('&'), text))
}
