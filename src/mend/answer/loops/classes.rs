//! The kind of a stretch of text, as the union of the classes of its bytes.

/// A set of classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Classes(u16);

impl Classes {
    /// An ASCII letter after another, which makes a word: `up`, but not `U P`.
    const LETTERS: Self = Self(1);
    /// The first byte of a letter of another script.
    const SCRIPT: Self = Self(1 << 1);
    /// What separates words. CJK has no spaces, so each of its characters counts.
    const GAP: Self = Self(1 << 2);
    /// What tables, markup and code have, and prose has not.
    const MARK: Self = Self(1 << 3);
    /// White space.
    pub const BLANK: Self = Self(1 << 4);
    pub const DIGIT: Self = Self(1 << 5);
    /// Arguments, JSON content, or the inside of a code fence.
    pub const CODE: Self = Self(1 << 6);
    /// ASCII punctuation that ends a phrase, or what may be the second byte of CJK punctuation.
    pub const STOP: Self = Self(1 << 7);
    /// An ASCII letter, but not the `x` of `0x00` and of drawings.
    pub const LETTER: Self = Self(1 << 8);
    /// A sign of arithmetic that no list or drawing of digits has.
    pub const OPERATOR: Self = Self(1 << 9);
    /// The end of a sentence, which only [`Self::of_text`] finds: not the dot of `a.png`.
    pub const SENTENCE: Self = Self(1 << 10);
    /// Part of a word, in any script.
    pub const WORD: Self = Self(Self::LETTERS.0 | Self::SCRIPT.0);

    /// The classes of `byte`, which follows `previous`.
    pub fn of(previous: u8, byte: u8) -> Self {
        // `LETTERS` is the one class that both bytes must have.
        Self(TABLE[usize::from(byte)] & (TABLE[usize::from(previous)] | !Self::LETTERS.0))
    }

    /// The classes of all of `text`, which follows `previous`.
    pub fn of_text(mut previous: u8, text: &[u8]) -> Self {
        text.iter().fold(Self::default(), |all, &byte| {
            let previous = std::mem::replace(&mut previous, byte);
            // `。` begins with E3 80.
            let ends_sentence = matches!(
                (previous, byte),
                (b'.' | b'!' | b'?', b' ' | b'\n' | b'\r') | (0xE3, 0x80)
            );
            all | Self::of(previous, byte)
                | if ends_sentence {
                    Self::SENTENCE
                } else {
                    Self::default()
                }
        })
    }

    /// Whether this set has any of `classes`.
    pub fn has(self, classes: Self) -> bool {
        self.0 & classes.0 != 0
    }

    /// Words with gaps between them, and no sign of code or a table.
    pub fn is_prose(self) -> bool {
        self.has(Self::WORD) && self.has(Self::GAP) && !self.has(Self::MARK | Self::CODE)
    }
}

impl std::ops::BitOr for Classes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The classes of each byte. The ranges above 0x7F are lead bytes of UTF-8: C3 to E1 for Latin to
/// South Asian scripts, and E3 to ED for Chinese, Japanese and Korean.
static TABLE: [u16; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = match byte as u8 {
            b'x' => Classes::LETTERS.0,
            b'a'..=b'w' | b'y' | b'z' | b'A'..=b'Z' => Classes::LETTERS.0 | Classes::LETTER.0,
            0xC3..=0xE1 => Classes::SCRIPT.0,
            0xE3..=0xED => Classes::SCRIPT.0 | Classes::GAP.0,
            b'0'..=b'9' => Classes::DIGIT.0,
            b' ' => Classes::BLANK.0 | Classes::GAP.0,
            b'\n' => Classes::BLANK.0 | Classes::GAP.0 | Classes::STOP.0,
            b'\r' => Classes::BLANK.0,
            b'\t' => Classes::BLANK.0 | Classes::MARK.0,
            b'|' | b'{' | b'}' | b'[' | b']' | b'<' | b'>' => Classes::MARK.0,
            b'=' => Classes::MARK.0 | Classes::OPERATOR.0,
            b'+' | b'*' => Classes::OPERATOR.0,
            b'.' | b',' | b'!' | b'?' | b';' | b':' | 0x80 | 0xBC => Classes::STOP.0,
            _ => 0,
        };
        byte += 1;
    }
    table
};
