//! Measures repetition with no period, by a score that old phrases raise and new ones lower.
//!
//! A phrase ends at a line break or at punctuation. In `Wait, that fails. Let me see. Wait, that
//! fails.` the sentences come in no fixed order, but soon every phrase has been seen before.

use super::BLOCK;
use super::classes::Classes;
use super::cycle::GEAR;

/// A phrase is old once it has been seen this often. A sound answer may give a text three times.
const OLD: u16 = 3;
/// What a new phrase takes from a score. A review that says the same of file after file has one new
/// name in each paragraph, which keeps its score at 0.
const CREDIT: usize = 512;
/// The same two values for reasoning, where a real loop rewords a sentence now and then.
const EAGER_OLD: u16 = 2;
const EAGER_CREDIT: usize = 128;
/// Shorter phrases, such as `Wait,`, recur in any text.
const SHORTEST: usize = 8;
/// Fewer bytes of words than this may be a label, such as `not relevant`.
const SHORTEST_SENTENCE: usize = 16;
/// The low bits of a table entry count sightings. The other bits are a part of the phrase's hash.
const COUNT_BITS: u16 = 0b11;

/// The stale scores of one channel.
#[derive(Debug)]
pub(super) struct Stale {
    /// Recent phrases in sets of four, the latest first. With sets of one, two phrases that collide
    /// would look new for ever.
    seen: [[u16; 4]; 256],
    phrase: Phrase,
    /// The length of the last phrase that had a word or a digit.
    previous_len: usize,
    /// The score of old prose that rises soonest, for use in reasoning.
    pub eager: Score,
    /// The score of old prose, which is words with no digit.
    pub prose: Score,
    /// The score of all old phrases, lines of figures among them.
    pub any: Score,
}

/// An amount of text that says nothing new.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Score {
    pub len: usize,
    /// The offset at which `len` left 0.
    pub start: usize,
}

impl Score {
    fn rise(&mut self, start: usize, len: usize) {
        if self.len == 0 {
            self.start = start;
        }
        self.len += len;
    }

    fn fall(&mut self, len: usize) {
        self.len = self.len.saturating_sub(len);
    }
}

/// The phrase that is being read.
#[derive(Clone, Copy, Debug, Default)]
struct Phrase {
    hash: u64,
    start: usize,
    classes: Classes,
}

impl Stale {
    pub fn new() -> Self {
        let zero = Score::default();
        Self {
            seen: [[0; 4]; 256],
            phrase: Phrase::default(),
            previous_len: 0,
            eager: zero,
            prose: zero,
            any: zero,
        }
    }

    pub fn highest(&self) -> usize {
        self.eager.len.max(self.any.len)
    }

    pub fn clear_scores(&mut self) {
        [self.eager, self.prose, self.any] = [Score::default(); 3];
    }

    /// Passes over a block of code, and the phrases that reach into it.
    pub fn skip(&mut self) {
        self.phrase.classes = Classes::CODE;
    }

    /// Reads the block that follows the byte `previous` and ends at `end`.
    pub fn read(&mut self, mut previous: u8, block: &[u8; BLOCK], end: usize) {
        let mut phrase = self.phrase;
        for (at, &byte) in block.iter().enumerate() {
            let classes = Classes::of(previous, byte);
            phrase.hash = phrase
                .hash
                .rotate_left(1)
                .wrapping_add(GEAR[usize::from(byte)]);
            phrase.classes = phrase.classes | classes;
            // `。` begins with E3 80, and `，` with EF BC.
            if classes.has(Classes::STOP)
                && matches!((previous, byte), (_, ..0x80) | (0xE3, 0x80) | (0xEF, 0xBC))
            {
                let start = end - BLOCK + at + 1;
                self.score(phrase, start - phrase.start);
                phrase = Phrase {
                    start,
                    ..Phrase::default()
                };
            }
            previous = byte;
        }
        self.phrase = phrase;
    }

    fn score(
        &mut self,
        Phrase {
            hash,
            start,
            classes,
        }: Phrase,
        len: usize,
    ) {
        if classes.has(Classes::CODE) || !classes.has(Classes::WORD | Classes::DIGIT) {
            return;
        }
        let sightings = self.count_sighting(hash);
        // Data also draws on a few phrases: labels, or rows of one form such as `Move disk 1 to C`.
        let is_like_previous = std::mem::replace(&mut self.previous_len, len).abs_diff(len) <= 1;
        let may_be_data =
            classes.has(Classes::WORD) && (len < SHORTEST_SENTENCE || is_like_previous);
        if sightings == 0 {
            self.eager.fall(EAGER_CREDIT);
            self.prose.fall(CREDIT);
            self.any.fall(CREDIT);
        } else if len >= SHORTEST {
            let is_prose = classes.is_prose() && !classes.has(Classes::DIGIT);
            if sightings >= EAGER_OLD && is_prose {
                self.eager.rise(start, len);
            }
            if sightings >= OLD && !may_be_data && is_prose {
                self.prose.rise(start, len);
            }
            if sightings >= OLD && !may_be_data {
                self.any.rise(start, len);
            }
        }
    }

    /// Counts a sighting of the phrase `hash`, and returns how many came before, up to three.
    fn count_sighting(&mut self, hash: u64) -> u16 {
        let (set, tag) = (
            &mut self.seen[(hash >> 56) as usize],
            (hash >> 32) as u16 & !COUNT_BITS,
        );
        let position = set.iter().position(|entry| entry & !COUNT_BITS == tag);
        let before = position.map_or(0, |position| set[position] & COUNT_BITS);
        // The phrase moves to the front of its set. A new one pushes the oldest out.
        let mut moved = tag | COUNT_BITS.min(before + 1);
        for entry in set
            .iter_mut()
            .take(position.map_or(usize::MAX, |position| position + 1))
        {
            moved = std::mem::replace(entry, moved);
        }
        before
    }
}
