//! The brackets that the content of a string has opened and not closed.

/// The brackets of a string. Few quotes need them, so they are read only as far as they are asked
/// for.
#[derive(Default)]
pub(super) struct Brackets {
    /// How much of the content has been read.
    read: usize,
    /// The closers that are due, innermost last.
    due: Vec<u8>,
    /// The open braces, counted apart so that a stray `)` does not hide them.
    braces: usize,
    /// Some closer was not the one that was due.
    has_mismatch: bool,
}

impl Brackets {
    /// Catches up with `content`, which is the string so far.
    pub fn of(&mut self, content: &[u8]) -> &Self {
        for &byte in content.iter().skip(self.read) {
            match byte {
                b'(' => self.due.push(b')'),
                b'[' => self.due.push(b']'),
                b'{' => {
                    self.due.push(b'}');
                    self.braces += 1;
                }
                b')' | b']' | b'}' => {
                    self.has_mismatch |= self.due.pop_if(|due| *due == byte).is_none();
                    self.braces = self.braces.saturating_sub(usize::from(byte == b'}'));
                }
                _ => {}
            }
        }
        self.read = self.read.max(content.len());
        self
    }

    pub fn has_open(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn has_open_brace(&self) -> bool {
        self.braces > 0
    }

    pub fn are_balanced(&self) -> bool {
        !self.has_mismatch && !self.has_open()
    }

    /// Whether some bracket is open, and the first of `closers` close all that are.
    pub fn are_closed_by<'a>(&self, closers: impl Iterator<Item = &'a u8>) -> bool {
        !self.has_mismatch
            && self.has_open()
            && self.due.iter().rev().eq(closers.take(self.due.len()))
    }
}
