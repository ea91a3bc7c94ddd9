//! The bytes at which something can start in the middle of a line.

use std::sync::LazyLock;

use crate::dialect::CALL_STOPS;

const BLOCK: usize = 32;

type Table = [bool; 256];

static NONE: Table = [false; 256];
static MARKDOWN: LazyLock<Table> = LazyLock::new(|| with_markdown(NONE));
static CALLS: LazyLock<Table> = LazyLock::new(|| with_markdown(*CALL_STOPS));

/// A set of bytes. Most turns share one of three, which then stay in the processor's cache.
#[derive(Debug)]
pub(super) enum Stops {
    Shared(&'static Table),
    Own(Box<Table>),
}

impl Stops {
    pub fn new(seeks_calls: bool, is_content: bool) -> Self {
        Self::Shared(match (seeks_calls, is_content) {
            (true, _) => &CALLS,
            (false, true) => &MARKDOWN,
            (false, false) => &NONE,
        })
    }

    pub fn add(&mut self, byte: u8) {
        if !self.table()[usize::from(byte)] {
            let mut table = Box::new(*self.table());
            table[usize::from(byte)] = true;
            *self = Self::Own(table);
        }
    }

    /// How many bytes of `text` come before its first stop.
    #[inline]
    pub fn plain_length(&self, text: &str) -> usize {
        let table = self.table();
        let stop_in = |bytes: &[u8]| bytes.iter().position(|&byte| table[usize::from(byte)]);
        let (blocks, rest) = text.as_bytes().as_chunks::<BLOCK>();
        let is_skipped = |block: &[u8; BLOCK]| {
            matches!(self, Self::Shared(_))
                && block.iter().fold(0, |any, &byte| any | u8::from(!is_wordlike(byte))) == 0
        };
        let mut searched = blocks.iter().enumerate().filter(|(_, block)| !is_skipped(block));
        let found = searched.find_map(|(number, block)| Some(number * BLOCK + stop_in(block)?));
        found.unwrap_or_else(|| blocks.len() * BLOCK + stop_in(rest).unwrap_or(rest.len()))
    }

    #[inline]
    fn table(&self) -> &Table {
        match self {
            Self::Shared(table) => table,
            Self::Own(table) => table,
        }
    }
}

/// No shared set has such a byte. The compiler tests a whole block of them at once.
#[inline]
fn is_wordlike(byte: u8) -> bool {
    (byte | 0x20).is_ascii_lowercase() | (b' '..=b';').contains(&byte)
}

fn with_markdown(mut table: Table) -> Table {
    b"\n`<".iter().for_each(|&byte| table[usize::from(byte)] = true);
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stop_is_found_wherever_it_stands() {
        let mut own = Stops::new(true, true);
        own.add(b'H');
        for stops in [Stops::new(true, true), Stops::new(false, true), own] {
            for character in (0..0x3000).step_by(63).chain(0..0x100).filter_map(char::from_u32) {
                for before in [0, BLOCK - 1, BLOCK, 3 * BLOCK + 1] {
                    let text = format!("{}{character} and so on.", "a".repeat(before));
                    let plain = text.bytes().take_while(|&byte| !stops.table()[usize::from(byte)]).count();
                    assert_eq!(stops.plain_length(&text), plain, "{text:?}");
                }
            }
        }
    }
}
