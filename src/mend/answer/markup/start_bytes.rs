//! The bytes at which markup or Markdown can start in the middle of a line. Text without one needs
//! no reading.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::dialect::{CALL_START_BYTES, first_bytes};

const MARKDOWN_BYTES: &[u8] = b"\n`<";

static MARKDOWN: LazyLock<[bool; 256]> = LazyLock::new(|| table(MARKDOWN_BYTES));
static CALLS: LazyLock<[bool; 256]> =
    LazyLock::new(|| table(&[MARKDOWN_BYTES, &CALL_START_BYTES].concat()));

/// A flag for each byte. Most turns borrow one of three tables, and so allocate nothing.
#[derive(Debug)]
pub(super) struct StartBytes(Cow<'static, [bool]>);

impl StartBytes {
    pub fn new(seeks_calls: bool, is_content: bool) -> Self {
        Self(Cow::Borrowed(match (seeks_calls, is_content) {
            (true, _) => &*CALLS,
            (false, true) => &*MARKDOWN,
            (false, false) => &[false; 256],
        }))
    }

    /// Adds the bytes with which `patterns` can start.
    pub fn add(&mut self, patterns: impl Iterator<Item = &'static str>) {
        for byte in patterns.flat_map(first_bytes).map(usize::from) {
            if !self.0[byte] {
                self.0.to_mut()[byte] = true;
            }
        }
    }

    /// How many bytes of `text` come before its first start byte.
    #[inline]
    pub fn plain_length(&self, text: &str) -> usize {
        let table = &self.0[..256];
        let is_start = |byte: &u8| table[usize::from(*byte)];
        // A long text is passed with one branch for eight bytes.
        let (blocks, _) = text.as_bytes().as_chunks::<8>();
        let skipped = 8 * blocks
            .iter()
            .take_while(|block| !block.iter().fold(false, |any, byte| any | is_start(byte)))
            .count();
        text.as_bytes()[skipped..]
            .iter()
            .position(is_start)
            .map_or(text.len(), |at| skipped + at)
    }
}

fn table(bytes: &[u8]) -> [bool; 256] {
    std::array::from_fn(|index| bytes.contains(&(index as u8)))
}
