//! Finds where a string, a list or an object ends, without reading what is in it.

const ONES: u64 = u64::MAX / 255;

/// The offset after the closing quote of the string whose text starts at `start`.
#[inline(always)]
pub(crate) fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let at = skip_plain(bytes, start);
    if bytes.get(at) == Some(&b'"') {
        Some(at + 1)
    } else {
        long_string_end(bytes, at)
    }
}

/// Steps over the first few words of a string, up to a quote or a backslash. Most strings are keys
/// and tokens, which end before a vector search has paid for its start.
#[inline(always)]
pub(super) fn skip_plain(bytes: &[u8], mut at: usize) -> usize {
    const WORDS: usize = 3;
    for word in bytes
        .get(at..)
        .unwrap_or_default()
        .as_chunks()
        .0
        .iter()
        .take(WORDS)
    {
        let word = u64::from_le_bytes(*word);
        let marks = first_match(word, b'"') | first_match(word, b'\\');
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at
}

#[inline(never)]
fn long_string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let quote = at + memchr::memchr(b'"', bytes.get(at..)?)?;
        let backslashes = bytes[at..quote]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count();
        at = quote + 1;
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

/// What follows a string, if the string is valid JSON. `rest` starts after its opening quote.
#[inline]
pub(crate) fn after_string(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        rest = match &rest[next_special(rest, 0, b'"')?..] {
            [b'"', next @ ..] => return Some(next),
            [
                b'\\',
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                next @ ..,
            ] => next,
            [b'\\', b'u', next @ ..] if next.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {
                &next[4..]
            }
            _ => return None,
        };
    }
}

/// The offset of the next double quote, backslash, control character or `extra` byte.
///
/// Vector searches take three needles at most, so this reads eight bytes at a time. A loop over
/// single bytes makes the repair of a 10 KB call take 60 to 70% more instructions.
#[inline]
pub(super) fn next_special(bytes: &[u8], mut at: usize, extra: u8) -> Option<usize> {
    while let Some(chunk) = bytes.get(at..)?.first_chunk::<8>() {
        let word = u64::from_le_bytes(*chunk);
        let found = first_below(word, b' ')
            | first_match(word, b'"')
            | first_match(word, b'\\')
            | first_match(word, extra);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    (at..bytes.len()).find(|&at| matches!(bytes[at], ..b' ' | b'"' | b'\\') || bytes[at] == extra)
}

/// A word whose lowest set bit lies in the first byte of `word` that is `byte`.
#[inline]
fn first_match(word: u64, byte: u8) -> u64 {
    first_below(word ^ (ONES * u64::from(byte)), 1)
}

/// The same for the first byte that is less than `byte`, which is ASCII.
#[inline]
fn first_below(word: u64, byte: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(byte)) & !word & (ONES << 7)
}

/// The offset after the list or object that starts at `at`.
pub(super) fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        let byte = *bytes.get(at)?;
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    #[test]
    fn after_string_agrees_with_serde() {
        const PIECES: [&str; 9] = ["some text", "é", "\\", "n", "u", "d83D", "\"", "\n", "\x7f"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let rest = (0..random.usize(..8))
                .map(|_| PIECES[random.usize(..9)])
                .collect::<String>()
                + "\"";
            let is_valid = serde_json::from_str::<IgnoredAny>(&format!("\"{rest}")).is_ok();
            assert_eq!(
                super::after_string(rest.as_bytes()).is_some_and(<[u8]>::is_empty),
                is_valid,
                "{rest:?}"
            );
        }
    }
}
