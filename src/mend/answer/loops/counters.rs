//! Finds a cycle in which only counters change, such as `Step 41: check. Step 42: check.`
//!
//! Each run of digits is folded to one `0`, which makes such text an exact cycle. Records that all
//! differ fold to a cycle too: `(1, 254, 47.28), (2, 195, 10.20)`. The two are told apart by their
//! numbers. A counter rises by the same step in every copy, and anything else is data.

use super::classes::Classes;
use super::cycle::{Finder, Run};
use super::{BLOCK, any_byte};

/// The longest period, in blocks.
const MARKS: usize = 64;
/// The numbers of a run are read only from this length on, since most runs end sooner.
const CHECKED_FROM: usize = 1_024;

/// The search for counters in one channel.
#[derive(Debug)]
pub(super) struct Counters {
    finder: Finder<MARKS, 256>,
    /// Folded text that does not fill a block yet.
    folded: [u8; 2 * BLOCK],
    filled: usize,
    in_number: bool,
    /// Counts down from the last digit. At 0 no period can hold a number, and text is not read.
    blocks_left: usize,
    steps: Option<Steps>,
}

impl Counters {
    pub fn new() -> Self {
        Self {
            finder: Finder::new(),
            folded: [0; 2 * BLOCK],
            filled: 0,
            in_number: false,
            blocks_left: 0,
            steps: None,
        }
    }

    /// The run that the text so far ends in, if its numbers have been seen to count.
    pub fn run(&self) -> Option<&Run> {
        self.finder
            .run()
            .filter(|_| self.steps.as_ref().is_some_and(Steps::is_counting))
    }

    /// Reads the block that ends at `end`. `context` is the classes that it has by its place.
    pub fn read(&mut self, block: &[u8; BLOCK], end: usize, context: Classes) {
        if self.steps.as_mut().is_some_and(|steps| !steps.read(block)) {
            self.finder.end_run();
        }
        if any_byte(block, |byte| byte.is_ascii_digit()) {
            self.blocks_left = MARKS;
            self.fold(block);
        } else if self.blocks_left > 0 {
            self.blocks_left -= 1;
            self.folded[self.filled..][..BLOCK].copy_from_slice(block);
            self.filled += BLOCK;
            self.in_number = false;
        } else {
            self.finder.end_run();
        }
        if let Some(folded) = self.folded.first_chunk().filter(|_| self.filled >= BLOCK) {
            self.finder
                .read(folded, end, || Classes::of_text(0, folded) | context);
            self.folded.copy_within(BLOCK.., 0);
            self.filled -= BLOCK;
        }
        match self.finder.run().filter(|run| run.len() >= CHECKED_FROM) {
            Some(run)
                if self
                    .steps
                    .as_ref()
                    .is_some_and(|steps| steps.period == run.period) => {}
            run => self.steps = run.map(|run| Steps::new(run.period, self.in_number)),
        }
    }

    fn fold(&mut self, block: &[u8; BLOCK]) {
        let (mut filled, mut in_number) = (self.filled, self.in_number);
        for &byte in block {
            let digit = byte.is_ascii_digit();
            self.folded[filled % (2 * BLOCK)] = if digit { b'0' } else { byte };
            filled += usize::from(!(digit & in_number));
            in_number = digit;
        }
        (self.filled, self.in_number) = (filled, in_number);
    }
}

/// Checks that each number of a cycle changes by a constant step from one copy to the next.
///
/// No number is kept. Each copy has a weighted sum of its numbers, and if every number has a
/// constant step then so has that sum. The rows `(1, 10)`, `(2, 20)`, `(3, 30)` pass, and
/// `(1, 10)`, `(2, 25)`, `(3, 31)` do not.
#[derive(Debug, Default)]
struct Steps {
    /// The folded bytes in one copy, and how many of the current copy have been read.
    period: usize,
    position: usize,
    /// The number whose digits are being read.
    number: Option<u64>,
    sum: u64,
    /// The sums of the two copies before this one, the latest first.
    earlier: [u64; 2],
    copies: usize,
}

impl Steps {
    /// The first copy may begin inside a number, so its sum is not used. The next two give the
    /// step.
    const UNCHECKED_COPIES: usize = 3;

    fn new(period: usize, in_number: bool) -> Self {
        Self {
            period,
            number: in_number.then_some(0),
            ..Self::default()
        }
    }

    fn is_counting(&self) -> bool {
        self.copies > Self::UNCHECKED_COPIES
    }

    /// Reads a block as it was written, and says whether the numbers may still be counters.
    fn read(&mut self, block: &[u8; BLOCK]) -> bool {
        for &byte in block {
            if byte.is_ascii_digit() {
                let so_far = self.number.unwrap_or(0);
                let value = so_far.wrapping_mul(10).wrapping_add(u64::from(byte - b'0'));
                if self.number.replace(value).is_some() {
                    continue;
                }
            } else if let Some(number) = self.number.take() {
                self.sum = self.sum.wrapping_mul(1_000_003).wrapping_add(number);
            }
            self.position += 1;
            if self.position == self.period && !self.end_copy() {
                return false;
            }
        }
        true
    }

    /// A step of 0 is no counter either: such a cycle is exact, and has limits of its own.
    fn end_copy(&mut self) -> bool {
        let ([last, before], sum) = (self.earlier, std::mem::take(&mut self.sum));
        (self.earlier, self.position, self.copies) = ([sum, last], 0, self.copies + 1);
        !self.is_counting() || (sum != last && sum.wrapping_sub(last) == last.wrapping_sub(before))
    }
}
