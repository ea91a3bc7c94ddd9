//! Finds where a string, a list or an object ends, without reading what is in it.

const ONES: u64 = u64::MAX / 255;

/// The offset after the closing quote of the string whose text starts at `start`.
#[inline(always)]
pub(crate) fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let at = skip_plain(bytes, start);
    if bytes.get(at) == Some(&b'"') { Some(at + 1) } else { long_string_end(bytes, at) }
}

/// Steps over the first few words of a string, up to a quote or a backslash. Most strings are keys and tokens, which
/// end before a vector search has paid for its start.
#[inline(always)]
pub(super) fn skip_plain(bytes: &[u8], mut at: usize) -> usize {
    const WORDS: usize = 3;
    for word in bytes.get(at..).unwrap_or_default().as_chunks().0.iter().take(WORDS) {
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
        let backslashes = bytes[at..quote].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at = quote + 1;
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

/// A word whose lowest set bit lies in the first byte of `word` that is `byte`.
#[inline]
pub(super) fn first_match(word: u64, byte: u8) -> u64 {
    first_below(word ^ (ONES * u64::from(byte)), 1)
}

/// The same for the first byte that is less than `byte`, which is ASCII.
#[inline]
pub(super) fn first_below(word: u64, byte: u8) -> u64 {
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
