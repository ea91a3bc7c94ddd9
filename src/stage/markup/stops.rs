//! The bytes at which something can start in the middle of a line.

use std::sync::LazyLock;

use crate::dialect::CALL_STOPS;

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
        let is_stop = |byte: &u8| table[usize::from(*byte)];
        let is_plain = |word: &&[u8; 8]| !word.iter().fold(false, |any, byte| any | is_stop(byte));
        let words = 8 * text.as_bytes().as_chunks().0.iter().take_while(is_plain).count();
        words + text.as_bytes()[words..].iter().take_while(|byte| !is_stop(byte)).count()
    }

    #[inline]
    fn table(&self) -> &Table {
        match self {
            Self::Shared(table) => table,
            Self::Own(table) => table,
        }
    }
}

fn with_markdown(mut table: Table) -> Table {
    b"\n`<".iter().for_each(|&byte| table[usize::from(byte)] = true);
    table
}
