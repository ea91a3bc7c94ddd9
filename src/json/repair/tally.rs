//! What the content of a string says about the quotes in it: which are paired, and which brackets are open.

use super::lex::{Delimiter, is_word};

const BLOCK: usize = 64;

/// The quotes of a string so far, raw or escaped, that open or close a literal of its content.
pub(super) struct Tally {
    delimiter: Delimiter,
    /// The line has an odd number of them, so the next would close a literal.
    pub is_inside: bool,
    /// The whole string has an odd number.
    pub is_odd: bool,
    pub line_start: usize,
    /// Quotes of a `"""` that are still to come.
    triple: u8,
    /// The offset after the last backslash of the content that escapes something there.
    after_backslash: usize,
}

impl Tally {
    pub fn new(delimiter: Delimiter, start: usize) -> Self {
        Self { delimiter, is_inside: false, is_odd: false, line_start: start, triple: 0, after_backslash: 0 }
    }

    pub fn new_line(&mut self, start: usize) {
        self.is_inside = false;
        self.line_start = start;
    }

    /// Notes the `\\` at `at`.
    pub fn backslash(&mut self, at: usize) {
        self.after_backslash = if self.after_backslash == at { 0 } else { at + 2 };
    }

    /// Notes the quote written at `start..end`, and says whether it opens or closes a literal of its line.
    #[inline]
    pub fn quote(&mut self, bytes: &[u8], start: usize, end: usize) -> bool {
        if self.triple > 0 {
            self.triple -= 1;
            return false;
        }
        let (previous, rest) = (bytes[start - 1], &bytes[end..]);
        let is_in_word = || previous.is_ascii_alphabetic() && rest.first().is_some_and(u8::is_ascii_alphabetic);
        if start == self.after_backslash || self.delimiter.is_apostrophe() && is_in_word() {
            return false;
        }
        if !self.is_inside {
            if self.after_quote(rest).and_then(|rest| self.after_quote(rest)).is_some() {
                self.triple = 2;
                return false;
            }
            let is_character_literal = previous == b'\'' && rest.starts_with(b"'");
            if is_character_literal || previous.is_ascii_digit() && ends_in_number(&bytes[self.line_start..start]) {
                return false;
            }
            // It closes a literal that an earlier line opened, such as a commit message.
            let can_start_literal =
                || matches!(previous, b'{' | b',' | b':') || is_opening(&bytes[self.line_start..start]);
            if self.is_odd
                && !can_start_literal()
                && matches!(rest, [b'"' | b' ' | b';' | b')' | b'\n', ..] | [b'\\', b'n', ..])
            {
                self.is_odd = false;
                return false;
            }
        }
        self.is_inside = !self.is_inside;
        self.is_odd = !self.is_odd;
        true
    }

    #[inline]
    fn after_quote<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let bytes = bytes.strip_prefix(b"\\").unwrap_or(bytes);
        (Delimiter::at(bytes) == Some(self.delimiter)).then(|| &bytes[self.delimiter.width()..])
    }
}

/// Whether a quote after `line` would be an inch mark, as in `27"` and not in `"$0"`.
fn ends_in_number(line: &[u8]) -> bool {
    let before = line.iter().rev().take(16).find(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'/' | b'x' | b'\''));
    before.is_none_or(|&byte| !is_word(byte) && !matches!(byte, b'$' | b'"'))
}

/// The brackets of a string. Few quotes need them, so they are read only as far as they are asked for.
#[derive(Default)]
pub(super) struct Brackets {
    read: usize,
    /// From index 1 to `depth`, the closers that are due.
    due: Vec<u8>,
    depth: usize,
    braces: usize,
    is_tangled: bool,
}

impl Brackets {
    /// Catches up with `content`, which is the string so far.
    pub fn of(&mut self, content: &[u8]) -> &Self {
        let (blocks, rest) = content.get(self.read..).unwrap_or_default().as_chunks::<BLOCK>();
        let mut last = [0; BLOCK];
        last[..rest.len()].copy_from_slice(rest);
        blocks.iter().chain([&last]).for_each(|block| self.read_block(block));
        self.read = self.read.max(content.len());
        self
    }

    /// No predictor can tell the brackets of code in advance, so their kinds cause no branch.
    #[inline]
    fn read_block(&mut self, block: &[u8; BLOCK]) {
        let mut found = brackets_in(block);
        if found != 0 && self.due.len() <= self.depth + BLOCK {
            self.due.resize(self.depth + 2 * BLOCK, 0);
        }
        while found != 0 {
            let bracket = block[found.trailing_zeros() as usize % BLOCK];
            found &= found - 1;
            let opens = (bracket == b'(') | (bracket | 0x20 == b'{');
            let closes = self.due[self.depth] == bracket;
            // After a closer, what is written here lies above the top.
            self.due[self.depth + 1] = bracket + 2 - u8::from(bracket == b'(');
            self.depth = self.depth + usize::from(opens) - usize::from(closes);
            self.is_tangled |= !(opens | closes);
            self.braces = (self.braces + usize::from(bracket == b'{')).saturating_sub(usize::from(bracket == b'}'));
        }
    }

    pub fn has_open(&self) -> bool {
        self.depth > 0
    }

    pub fn has_open_brace(&self) -> bool {
        self.braces > 0
    }

    pub fn are_balanced(&self) -> bool {
        !self.is_tangled && self.depth == 0
    }
}

/// A bit for each bracket of `block`, written so that the compiler compares many bytes at once.
#[inline]
fn brackets_in(block: &[u8; BLOCK]) -> u64 {
    const LOW_BITS_TO_TOP_BYTE: u64 = 0x0102_0408_1020_4080;
    let flags = block.map(|byte| u8::from((byte | 1 == b')') | (byte | 0x20 == b'{') | (byte | 0x20 == b'}')));
    let pack = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(LOW_BITS_TO_TOP_BYTE) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |found, eight| found << 8 | pack(eight))
}

/// Whether a quote after `content` would stand where a literal starts: after a space, an operator or a prefix.
pub(super) fn is_opening(content: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 7] = [b"b", b"f", b"r", b"br", b"rb", b"fr", b"rf"];
    let unhashed = content.strip_suffix(b"##").or(content.strip_suffix(b"#")).unwrap_or(content);
    let is_prefix = |prefix: &&[u8]| {
        // The letter of an escape is no prefix, and no part of the word before one.
        unhashed.strip_suffix(*prefix).is_some_and(|before| match before {
            [.., b'\\', b'n' | b't'] => true,
            [.., last] => !is_word(*last) && !matches!(last, b'\\' | b'.' | b'-' | b'/'),
            [] => false,
        })
    };
    matches!(content.last(), Some(b' ' | b'(' | b'[' | b'=' | b'+' | b'^')) || PREFIXES.iter().any(is_prefix)
}

/// Whether `content` looks whole, and not like text that was broken off at a quote of its own.
pub(super) fn is_settled(content: &[u8]) -> bool {
    Brackets::default().of(content).are_balanced()
        && memchr::memchr_iter(b'"', content).count().is_multiple_of(2)
        && !is_opening(content)
        && !matches!(content.last(), Some(b',' | b':'))
}

/// Whether the `surplus` after the end of the JSON may belong to its last string, which has `content`. The surplus
/// may close the brackets that the string left open, or the string may have been broken off at a quote of its own.
pub(super) fn may_go_on(content: &[u8], surplus: &[u8]) -> bool {
    let mut brackets = Brackets::default();
    let Brackets { due, depth, is_tangled, .. } = brackets.of(content);
    let closers = surplus.iter().filter(|byte| b"}]".contains(byte));
    let lacks_them = !is_tangled && *depth > 0 && due[1..=*depth].iter().rev().eq(closers.take(*depth));
    let quotes = memchr::memchr_iter(b'"', content).count();
    // A writer that has escaped its other quotes would have escaped one that opens a literal here.
    let may_open_literal = quotes == 0 && is_opening(content);
    lacks_them || quotes % 2 == 1 || may_open_literal
}

#[cfg(test)]
mod tests {
    use super::Brackets;

    #[test]
    fn brackets_agree_with_a_plain_stack_wherever_they_are_asked_for() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut text, mut brackets) = (Vec::new(), Brackets::default());
            let (mut due, mut braces, mut is_tangled) = (Vec::new(), 0_usize, false);
            let openers_in_100 = random.u8(..100);
            for _ in 0..random.usize(..600) {
                let byte = match random.u8(..100) {
                    0 => random.u8(..),
                    draw if draw < openers_in_100 => b"([{"[random.usize(..3)],
                    _ => due.last().copied().filter(|_| random.bool()).unwrap_or(b'x'),
                };
                text.push(byte);
                if let Some(kind) = b"([{".iter().position(|&opener| opener == byte) {
                    due.push(b")]}"[kind]);
                } else if b")]}".contains(&byte) {
                    is_tangled |= due.pop_if(|due| *due == byte).is_none();
                }
                braces = (braces + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
                if random.u8(..80) == 0 {
                    let read = brackets.of(&text);
                    assert_eq!((read.depth, read.braces, read.is_tangled), (due.len(), braces, is_tangled));
                }
            }
        }
    }
}
