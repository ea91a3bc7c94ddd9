//! Gathers the text of one channel into blocks, gives each block to the measures, and judges them.

use std::borrow::Cow;

use super::classes::Classes;
use super::counters::Counters;
use super::cycle::{Finder, Run};
use super::fences::Fences;
use super::limits::{Kind, Limits, Place, Repetition};
use super::stale::{Score, Stale};
use super::thought::Thought;
use super::{BLOCK, tail};
use crate::basics::Channel;
use crate::record::Loop;
use crate::turn::Request;

/// Phrases in random order form short cycles by chance, but none of this many bytes.
const LONG_CYCLE: usize = 2_048;

/// The measures of one channel.
#[derive(Debug)]
pub(super) struct Detector {
    channel: Channel,
    /// Until a measure reaches this, no limit needs to be worked out.
    lowest_limit: usize,
    block: [u8; BLOCK],
    filled: usize,
    /// The last byte of the block before.
    previous: u8,
    /// Bytes of the channel's text read so far.
    offset: usize,
    /// The last byte of arguments was the backslash of an escape.
    escaping: bool,
    /// The channel is content, and has had nothing but white space.
    may_open_thought: bool,
    thought: Option<Thought>,
    fences: Fences,
    exact: Finder<256, 1024>,
    counters: Counters,
    stale: Stale,
    /// The latest blocks that were all white space.
    blanks: Score,
}

impl Detector {
    pub fn new(limits: &Limits) -> Self {
        let Limits {
            channel, request, ..
        } = *limits;
        Self {
            channel,
            lowest_limit: limits.lowest(),
            block: [0; BLOCK],
            filled: 0,
            previous: 0,
            offset: 0,
            escaping: false,
            may_open_thought: channel == Channel::Content,
            thought: None,
            fences: Fences::at_start_of(channel, request),
            exact: Finder::new(),
            counters: Counters::new(),
            stale: Stale::new(),
            blanks: Score::default(),
        }
    }

    pub fn push(&mut self, mut text: &[u8], limits: &Limits) -> Option<Loop> {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.len().min(BLOCK - self.filled));
            text = rest;
            self.offset += piece.len();
            if self.channel == Channel::Arguments {
                self.unescape(piece);
            } else {
                self.block[self.filled..][..piece.len()].copy_from_slice(piece);
                self.filled += piece.len();
            }
            if self.filled == BLOCK {
                self.filled = 0;
                if let Some(found) = self.read_block(limits) {
                    return Some(found);
                }
            }
        }
        None
    }

    /// Judges the end of the channel, whose whole `text` is given if it was short enough to keep.
    pub fn at_token_limit(&self, text: &[u8], limits: &Limits) -> Option<Loop> {
        self.judge(Place::TokenLimit, limits).or_else(|| {
            let len = limits.tail_to_search()?;
            let is_loop = text.len() == self.offset && tail::is_repeated(text, len);
            is_loop.then(|| self.found(Kind::StaleLines, None, self.offset - len))
        })
    }

    /// Appends `piece` of JSON text as the file in it would read: `\n` becomes a line break, and
    /// `\"` a quote. Otherwise endless `\n\n\n` would not be white space.
    fn unescape(&mut self, piece: &[u8]) {
        let mut bytes = piece.iter().copied();
        let mut filled = self.filled;
        loop {
            if self.escaping {
                let Some(byte) = bytes.next() else { break };
                self.block[filled % BLOCK] = match byte {
                    b'n' => b'\n',
                    b't' => b'\t',
                    b'r' => b'\r',
                    _ => byte,
                };
                filled += 1;
            }
            self.escaping = bytes.any(|byte| {
                self.block[filled % BLOCK] = byte;
                filled += usize::from(byte != b'\\');
                byte == b'\\'
            });
            if !self.escaping {
                break;
            }
        }
        self.filled = filled;
    }

    /// Kept out of line, since most pieces of a stream only add to the block.
    #[inline(never)]
    fn read_block(&mut self, limits: &Limits) -> Option<Loop> {
        let is_blank = self.block.iter().all(u8::is_ascii_whitespace);
        let place = self.follow_thought(is_blank, limits.request);
        let (block, end) = (&self.block, self.offset);
        let previous = std::mem::replace(&mut self.previous, block[BLOCK - 1]);
        let context = if self.fences.read(block) {
            self.stale.skip();
            Classes::CODE
        } else {
            self.stale.read(previous, block, end);
            Classes::default()
        };
        self.exact
            .read(block, end, || Classes::of_text(previous, block) | context);
        self.counters.read(block, end, context);
        self.blanks = if is_blank {
            Score {
                len: self.blanks.len + BLOCK,
                ..self.blanks
            }
        } else {
            Score { len: 0, start: end }
        };
        let cycle = self.exact.run();
        let runs = [cycle, self.counters.run()].map(|run| run.map_or(0, Run::len));
        if runs[0]
            .max(runs[1])
            .max(self.blanks.len)
            .max(self.stale.highest())
            < self.lowest_limit
        {
            return None;
        }
        // All phrases of a long cycle are old. In the answer the cycle's own limit decides, and no
        // score is left over to cut the words that follow the last copy.
        if !limits.are_low(place)
            && cycle.is_some_and(|run| run.len() >= LONG_CYCLE.max(3 * run.period))
        {
            self.stale.clear_scores();
        }
        self.judge(place, limits)
    }

    /// Says whether the current block is reasoning or part of the answer.
    fn follow_thought(&mut self, is_blank: bool, request: &Request) -> Place {
        if self.may_open_thought && !is_blank {
            self.may_open_thought = false;
            self.thought = Thought::opened_by(&self.block);
            if self.thought.is_some() {
                self.fences = Fences::at_start_of(Channel::Reasoning, request);
            }
        }
        if self
            .thought
            .take_if(|thought| thought.is_closed_by(&self.block))
            .is_some()
        {
            // The answer starts afresh, as it does after reasoning in a channel of its own.
            (self.fences, self.stale) = (Fences::at_start_of(self.channel, request), Stale::new());
        }
        if self.channel == Channel::Reasoning || self.thought.is_some() {
            Place::Reasoning
        } else {
            Place::Answer
        }
    }

    fn judge(&self, place: Place, limits: &Limits) -> Option<Loop> {
        let of_score = |kind, Score { len, start }| {
            let is_loop = len > 0
                && limits.is_loop(
                    Repetition {
                        kind,
                        len,
                        period: None,
                    },
                    place,
                );
            is_loop.then(|| self.found(kind, None, start))
        };
        let of_run = |kind, run: &Run| {
            let is_loop = limits.is_loop(
                Repetition {
                    kind,
                    len: run.len(),
                    period: Some(run.period),
                },
                place,
            );
            is_loop.then(|| self.found(kind, Some(run.period_as_written(self.offset)), run.start()))
        };
        let stale_prose = if limits.are_low(place) {
            self.stale.eager
        } else {
            self.stale.prose
        };
        of_score(Kind::Blanks, self.blanks)
            .or_else(|| {
                self.exact
                    .run()
                    .and_then(|run| of_run(Kind::of_cycle(run.classes), run))
            })
            .or_else(|| {
                self.counters
                    .run()
                    .and_then(|run| of_run(Kind::of_counter(run.classes)?, run))
            })
            .or_else(|| of_score(Kind::StaleProse, stale_prose))
            .or_else(|| of_score(Kind::StaleLines, self.stale.any))
    }

    fn found(&self, kind: Kind, period: Option<usize>, start: usize) -> Loop {
        let rule = Cow::Borrowed(kind.rule().0.name);
        Loop {
            rule,
            channel: self.channel,
            period,
            start,
            end: self.offset,
            attempt: 0,
        }
    }
}
