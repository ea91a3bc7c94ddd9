//! Finds an exact cycle of any period, and keeps no text.
//!
//! A *key* is a hash of the last 64 bytes, which is updated with each byte. A *mark* is the key at
//! the end of a block, and the latest marks are kept. If a byte's key equals a mark, the text
//! before that byte has come before, and the distance between them is the period. That starts a
//! *run*. From then on one key in each block is compared with the mark that lies one period before
//! it, and the run ends when the two differ.

use super::BLOCK;
use super::classes::Classes;

/// The bytes that a key depends on.
const WINDOW: usize = 64;
/// One block in this many is searched. Any block of a cycle has a byte that lies one period after
/// a mark, so searching them all would only find the cycle a few bytes sooner.
const STRIDE: usize = 4;

/// A fixed random word for each byte, from SplitMix64.
pub(super) static GEAR: [u64; 256] = {
    let mut words = [0; 256];
    let mut byte = 0;
    while byte < words.len() {
        let mut word = (byte as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        word = (word ^ (word >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        word = (word ^ (word >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        words[byte] = word ^ (word >> 31);
        byte += 1;
    }
    words
};

/// Finds periods of up to `MARKS` blocks. `MARKS` is at most 256.
#[derive(Debug)]
pub(super) struct Finder<const MARKS: usize, const INDEX: usize> {
    hash: u64,
    /// How many blocks have been read.
    blocks: usize,
    /// The mark of block `n` is at `n % MARKS`.
    marks: [u32; MARKS],
    /// The low half of each mark's offset in the channel's text.
    offsets: [u32; MARKS],
    /// Where in `marks` the latest mark with a given `key % INDEX` is.
    index: [u8; INDEX],
    run: Option<Run>,
}

/// A stretch of text that repeats. Its sizes count the bytes that the finder read, in which an
/// escape or a folded number is one byte.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub period: usize,
    pub classes: Classes,
    /// The classes of the latest block. They count only once the run has outlasted that block, or
    /// the `</answer>` after a board of zeros would turn the board into code.
    latest_classes: Classes,
    /// Bytes since the first mark that came again.
    since_mark: usize,
    /// That mark's offset in the channel's text.
    mark_offset: usize,
}

impl Run {
    pub fn len(&self) -> usize {
        self.since_mark + WINDOW.min(self.mark_offset)
    }

    /// Where the run began in the channel's text.
    pub fn start(&self) -> usize {
        self.mark_offset.saturating_sub(WINDOW)
    }

    /// The period in bytes of the channel's text, of which `end` have been read.
    pub fn period_as_written(&self, end: usize) -> usize {
        (self.period.saturating_mul(end - self.mark_offset) + self.since_mark / 2) / self.since_mark
    }
}

impl<const MARKS: usize, const INDEX: usize> Finder<MARKS, INDEX> {
    pub fn new() -> Self {
        Self {
            hash: 0,
            blocks: 0,
            marks: [0; MARKS],
            offsets: [0; MARKS],
            index: [0; INDEX],
            run: None,
        }
    }

    /// The run that the text so far ends in.
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref()
    }

    pub fn end_run(&mut self) {
        self.run = None;
    }

    /// Reads the block that ends at `end` in the channel's text. Its `classes` are needed only
    /// within a run.
    pub fn read(&mut self, block: &[u8; BLOCK], end: usize, classes: impl FnOnce() -> Classes) {
        match &mut self.run {
            None if self.blocks.is_multiple_of(STRIDE) => self.search(block, end),
            None => self.hash = block.iter().fold(self.hash, roll),
            Some(run) => {
                // `head` ends one period after a mark.
                let (head, tail) = block.split_at((run.period - 1) % BLOCK + 1);
                self.hash = head.iter().fold(self.hash, roll);
                if key(self.hash) == self.marks[(self.blocks - run.period.div_ceil(BLOCK)) % MARKS]
                {
                    self.hash = tail.iter().fold(self.hash, roll);
                    run.classes =
                        run.classes | std::mem::replace(&mut run.latest_classes, classes());
                    run.since_mark += BLOCK;
                } else {
                    self.run = None;
                    self.search(tail, end);
                }
            }
        }
        let (slot, key) = (self.blocks % MARKS, key(self.hash));
        self.marks[slot] = key;
        self.offsets[slot] = end as u32;
        self.index[key as usize % INDEX] = slot as u8;
        self.blocks += 1;
    }

    /// Looks for a period in `rest`, the last bytes of the current block.
    fn search(&mut self, rest: &[u8], end: usize) {
        let mut hash = self.hash;
        for (at, byte) in rest.iter().enumerate() {
            hash = roll(hash, byte);
            let slot = usize::from(self.index[key(hash) as usize % INDEX]) % MARKS;
            if self.marks[slot] == key(hash) && slot < self.blocks {
                self.start_run(slot, rest.len() - at - 1, end);
            }
        }
        self.hash = hash;
    }

    /// Starts a run from the mark at `slot` to the byte that has `left` bytes of its block after
    /// it. Of several in one block the shortest period is kept, since the others are its multiples.
    #[cold]
    fn start_run(&mut self, slot: usize, left: usize, end: usize) {
        let since_mark = ((self.blocks - 1 - slot) % MARKS + 1) * BLOCK;
        let period = since_mark - left;
        if self.run.is_none_or(|run| period < run.period) {
            let mark_offset = end - (end as u32).wrapping_sub(self.offsets[slot]) as usize;
            let classes = Classes::default();
            self.run = Some(Run {
                period,
                classes,
                latest_classes: classes,
                since_mark,
                mark_offset,
            });
        }
    }
}

/// The key at each byte of `text`.
pub(super) fn keys(text: &[u8]) -> impl Iterator<Item = u32> {
    text.iter().scan(0, |hash, byte| {
        *hash = roll(*hash, byte);
        Some(key(*hash))
    })
}

/// Each shift moves older bytes towards the top, so a byte has left the hash after 64 more.
fn roll(hash: u64, byte: &u8) -> u64 {
    (hash << 1).wrapping_add(GEAR[usize::from(*byte)])
}

fn key(hash: u64) -> u32 {
    (hash >> 32) as u32
}
