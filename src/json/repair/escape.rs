//! What JSON makes of a backslash.

/// A backslash in a string.
#[derive(Clone, Copy, Debug)]
pub(super) struct Escape {
    at: u32,
    pub kind: Kind,
    /// An odd number of quotes stands before it on its line of the content.
    pub is_in_quotes: bool,
}

impl Escape {
    pub fn new(at: usize, kind: Kind, is_in_quotes: bool) -> Self {
        Self {
            at: at as u32,
            kind,
            is_in_quotes,
        }
    }

    /// The offset of the backslash.
    pub fn at(&self) -> usize {
        self.at as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Quote,
    Backslash,
    Slash,
    /// `\n`, `\r` or `\t`.
    Space,
    /// `\b` or `\f`, which far more often start a word boundary or a TeX command.
    Rare,
    Unicode,
    HalfPair,
    /// `\'`, which JSON does not have.
    Apostrophe,
    Invalid,
}

/// The kind and the length of the escape whose backslash is at `at`. An invalid one is the
/// backslash alone.
pub(super) fn at(bytes: &[u8], at: usize) -> (Kind, usize) {
    match bytes.get(at + 1) {
        Some(b'n' | b'r' | b't') => (Kind::Space, 2),
        Some(b'"') => (Kind::Quote, 2),
        Some(b'\\') => (Kind::Backslash, 2),
        Some(b'/') => (Kind::Slash, 2),
        Some(b'b' | b'f') => (Kind::Rare, 2),
        Some(b'\'') => (Kind::Apostrophe, 2),
        _ => match code_unit(bytes, at) {
            Some(0xD800..0xDC00) if matches!(code_unit(bytes, at + 6), Some(0xDC00..0xE000)) => {
                (Kind::Unicode, 12)
            }
            Some(0xD800..0xE000) => (Kind::HalfPair, 6),
            Some(_) => (Kind::Unicode, 6),
            None => (Kind::Invalid, 1),
        },
    }
}

/// The character and the length of an escape that only Python has: `\x1b` or `\U0001f600`.
pub(super) fn python(bytes: &[u8], at: usize) -> Option<(char, usize)> {
    let digits = match bytes.get(at + 1)? {
        b'x' => 2,
        b'U' => 8,
        _ => return None,
    };
    Some((
        char::from_u32(hex(bytes.get(at + 2..at + 2 + digits)?)?)?,
        2 + digits,
    ))
}

/// Whether Python reads an escape at `at`, where JSON has none.
pub(super) fn is_python(bytes: &[u8], at: usize) -> bool {
    python(bytes, at).is_some()
        || matches!(
            bytes[at + 1..],
            [b'a' | b'v' | b'0'..=b'7' | b'\n', ..] | [b'N', b'{', ..]
        )
}

fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    hex(bytes.get(at..at + 6)?.strip_prefix(b"\\u")?)
}

fn hex(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |value, &digit| {
        Some(value << 4 | char::from(digit).to_digit(16)?)
    })
}
