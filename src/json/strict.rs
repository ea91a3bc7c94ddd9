//! A shortcut in front of serde_json's strict parse, which every request and every unstreamed reply goes through.
//!
//! In instructions, against serde_json's `IgnoredAny`: 2,760 to 5,530 for a reply of 1 KB, 651,000 to 976,000 for a request of 200 KB, and 1,420 to 2,620 for one chunk of a stream.

use super::ends::{first_below, first_match};

/// One bit of a word holds the kind of each open list or object, above a first bit that marks the
/// outside.
const OUTSIDE: u64 = 1;
const BLOCK: usize = 32;

/// Whether `text` is one JSON value, or `None` if it is given up at 63 levels. It cannot say what
/// is wrong.
pub(super) fn is_strict(text: &[u8]) -> Option<bool> {
    let mut open = OUTSIDE;
    let is_value = after_value(text, &mut open).is_some_and(<[u8]>::is_empty);
    (open.leading_zeros() > 0).then_some(is_value)
}

#[inline(always)]
fn after_value<'a>(mut rest: &'a [u8], open: &mut u64) -> Option<&'a [u8]> {
    let closer = |open: u64| if open & 1 == 1 { b'}' } else { b']' };
    loop {
        let (&first, after) = rest.split_first()?;
        rest = match first {
            b'"' => after_string(after)?,
            b'{' | b'[' => {
                *open = open.checked_mul(2)? + u64::from(first == b'{');
                rest = after_blanks(after);
                if rest.first() != Some(&closer(*open)) {
                    rest = if first == b'{' { after_key(rest)? } else { rest };
                    continue;
                }
                rest
            }
            b't' => after.strip_prefix(b"rue")?,
            b'f' => after.strip_prefix(b"alse")?,
            b'n' => after.strip_prefix(b"ull")?,
            b'-' => after_number(after)?,
            b' ' | b'\t' | b'\r' | b'\n' => {
                rest = after;
                continue;
            }
            _ => after_number(rest)?,
        };
        rest = loop {
            match after_blanks(rest) {
                end if *open == OUTSIDE => return Some(end),
                [b',', next @ ..] if closer(*open) == b'}' => break after_key(after_blanks(next))?,
                [b',', next @ ..] => break next,
                [byte, next @ ..] if *byte == closer(*open) => (*open, rest) = (*open / 2, next),
                _ => return None,
            }
        };
    }
}

#[inline(always)]
fn after_blanks(mut rest: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\r' | b'\n', next @ ..] = rest {
        rest = next;
    }
    rest
}

#[inline(always)]
fn after_key(rest: &[u8]) -> Option<&[u8]> {
    after_blanks(after_string(rest.strip_prefix(b"\"")?)?).strip_prefix(b":")
}

/// `rest` starts after the sign.
fn after_number(rest: &[u8]) -> Option<&[u8]> {
    fn after_digits(rest: &[u8]) -> Option<&[u8]> {
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &rest[count..])
    }
    let whole = rest.strip_prefix(b"0").or_else(|| after_digits(rest))?;
    match whole.strip_prefix(b".").map_or(Some(whole), after_digits)? {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => after_digits(exponent),
        rest => Some(rest),
    }
}

/// What follows a valid string. `rest` starts after its opening quote.
#[inline(always)]
pub(crate) fn after_string(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        rest = match after_plain(rest) {
            [b'"', next @ ..] => return Some(next),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', next @ ..] => next,
            [b'\\', b'u', next @ ..] if next.get(..4)?.iter().all(u8::is_ascii_hexdigit) => &next[4..],
            _ => return None,
        };
    }
}

/// Steps to a quote, a backslash or a control character: by words, and by whole blocks once a
/// string has proved long.
#[inline(always)]
fn after_plain(mut rest: &[u8]) -> &[u8] {
    // The flipped bit makes a space of a quote, and keeps control characters below it.
    let is_stop = |byte: u8| (byte == b'\\') | (byte ^ 2 <= b' ');
    while let Some((block, next)) = rest.split_first_chunk::<BLOCK>() {
        for (number, word) in block.as_chunks().0.iter().enumerate() {
            let word = u64::from_le_bytes(*word);
            let marks = first_match(word, b'"') | first_match(word, b'\\') | first_below(word, b' ');
            if marks != 0 {
                return &rest[8 * number + marks.trailing_zeros() as usize / 8..];
            }
        }
        let is_skipped = |block: &&[u8; BLOCK]| block.iter().fold(0, |any, &byte| any | u8::from(is_stop(byte))) == 0;
        rest = &next[BLOCK * next.as_chunks().0.iter().take_while(is_skipped).count()..];
    }
    &rest[rest.iter().take_while(|&&byte| !is_stop(byte)).count()..]
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde::de::IgnoredAny;

    use super::*;
    use crate::json::Raw;

    fn value(rng: &mut Rng, depth: usize) -> String {
        const SCALARS: [&str; 10] = ["0", "-0", "12", "-3.50", "1e9", "2E-07", "0.1e+2", "true", "false", "null"];
        const PIECES: [&str; 8] =
            ["a", "é", r"\n", r#"\""#, r"\\", r"\ud83D", "\x7f", "more than a block of plain text, "];
        let string = |rng: &mut Rng| {
            let pieces = (0..rng.usize(..6)).map(|_| rng.choice(PIECES).unwrap().repeat(rng.usize(..4)));
            format!("\"{}\"", pieces.collect::<String>())
        };
        let (blank, count) = (rng.choice(["", "", " ", "\r\n\t"]).unwrap(), rng.usize(..4));
        let mut members = |is_keyed: bool| {
            let member =
                |_| if is_keyed { format!("{}{blank}:", string(rng)) } else { String::new() } + &value(rng, depth - 1);
            (0..count).map(member).collect::<Vec<_>>().join(&format!(",{blank}"))
        };
        let text = match (depth, depth * count % 2) {
            (0, _) if count < 2 => string(rng),
            (0, _) => rng.choice(SCALARS).unwrap().to_owned(),
            (_, 0) if blank.is_empty() => format!("{{{}}}", members(true)),
            (_, 1) if !blank.is_empty() => format!("{{{blank}{}}}", members(true)),
            _ => format!("[{blank}{}]", members(false)),
        };
        [blank, &text, blank].concat()
    }

    #[test]
    fn it_agrees_with_serde_on_values_and_on_their_damage() {
        const DAMAGE: &[u8] = b"\"\\{}[],:01-+.eEutn /\n\x0c\x00\x1f";
        let (rng, mut verdicts) = (&mut Rng::with_seed(1), [0, 0]);
        for round in 0..40_000 {
            let mut text = value(rng, round % 4).into_bytes();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..=text.len());
                text.splice(
                    at..text.len().min(at + rng.usize(..2)),
                    rng.choice(DAMAGE).copied().filter(|_| rng.bool()),
                );
            }
            let text = String::from_utf8_lossy(&text);
            let is_valid = serde_json::from_str::<IgnoredAny>(&text).is_ok();
            assert_eq!(is_strict(text.as_bytes()), Some(is_valid), "{text:?}");
            verdicts[usize::from(is_valid)] += 1;
        }
        assert!(verdicts.iter().all(|&count| count > 5_000), "{verdicts:?}");
    }

    #[test]
    fn a_deeper_value_is_left_to_serde() {
        let nested = |depth: usize| ["[".repeat(depth), "]".repeat(depth)].concat();
        assert_eq!([63, 64].map(|depth| is_strict(nested(depth).as_bytes())), [Some(true), None]);
        for depth in 60..70 {
            let text = nested(depth);
            assert!(Raw::parse(&text).is_ok() && Raw::is_valid(&text) && !Raw::is_valid(&text[1..]));
            assert!(!Raw::is_valid(&text.replace("[]", "[,]")));
        }
    }
}
