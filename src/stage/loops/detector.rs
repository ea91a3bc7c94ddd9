//! The measures of one channel, taken block by block.

use std::borrow::Cow;

use super::BLOCK;
use super::classes::Classes;
use super::cycle::{Counters, Finder, Run};
use super::fence::Fences;
use super::limits::{Limit, Limits};
use super::stale::Stale;
use crate::event::Channel;
use crate::prefetch;
use crate::record::Loop;
use crate::request::Request;

/// Gathers a channel's text into blocks and judges each.
#[derive(Debug)]
pub(super) struct Detector {
    channel: Channel,
    block: [u8; BLOCK],
    filled: usize,
    /// The last byte of the block before.
    previous: u8,
    /// Bytes of the channel's text read so far.
    offset: usize,
    /// The last byte of arguments began an escape.
    escaping: bool,
    fences: Fences,
    exact: Finder<256, 1024>,
    counters: Counters,
    stale: Stale,
    /// The bytes in the latest blocks that were all blank, and the offset at which they began.
    blanks: usize,
    blanks_start: usize,
}

impl Detector {
    pub fn new(channel: Channel, request: &Request) -> Self {
        let fences = match channel {
            Channel::Reasoning => Fences::PROSE,
            Channel::Content if request.format.is_none() => Fences::Undecided,
            Channel::Content | Channel::Arguments => Fences::Json,
        };
        Self {
            channel,
            block: [0; BLOCK],
            filled: 0,
            previous: 0,
            offset: 0,
            escaping: false,
            fences,
            exact: Finder::new(),
            counters: Counters::new(),
            stale: Stale::new(),
            blanks: 0,
            blanks_start: 0,
        }
    }

    #[inline]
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
                if let Some(found) = self.judge(limits) {
                    return Some(found);
                }
            }
        }
        None
    }

    /// Most chunks only add to the block.
    #[inline]
    pub fn prefetch(&self) {
        prefetch::whole(&self.block);
        prefetch::whole(&self.filled);
    }

    /// Appends `piece` with escaped white space turned into the bytes it names, and other escapes' backslashes dropped.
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

    #[inline(never)]
    fn judge(&mut self, limits: &Limits) -> Option<Loop> {
        let (block, end) = (&self.block, self.offset);
        let previous = std::mem::replace(&mut self.previous, block[BLOCK - 1]);
        let setting = if self.fences.read(block) {
            self.stale.skip();
            Classes::CODE
        } else {
            self.stale.read(previous, block, end);
            Classes::default()
        };
        let exact = self.exact.read(block, end, || Classes::of_text(previous, block) | setting);
        let counter = self.counters.read(block, end, setting);
        if block.iter().fold(true, |all, byte| all & matches!(byte, b' ' | b'\t' | b'\r' | b'\n')) {
            self.blanks += BLOCK;
        } else {
            (self.blanks, self.blanks_start) = (0, end);
        }

        if self.blanks > 0 && limits.is_passed(Limit::BLANKS, self.blanks) {
            return Some(self.found(Limit::BLANKS, None, self.blanks_start));
        }
        exact
            .and_then(|run| self.cycle(Limit::exact(run.classes), run, limits))
            .or_else(|| counter.and_then(|run| self.cycle(Limit::counter(run.classes)?, run, limits)))
            .or_else(|| self.staleness(limits))
    }

    fn cycle(&self, limit: Limit, run: Run, limits: &Limits) -> Option<Loop> {
        limits.is_loop(limit, &run).then(|| self.found(limit, Some(run.period_as_written(self.offset)), run.start()))
    }

    fn staleness(&mut self, limits: &Limits) -> Option<Loop> {
        if self.stale.score == 0 {
            return None;
        }
        let has_period = self.exact.has_period() || self.counters.has_period();
        let is_passed = limits.is_passed(Limit::STALE, self.stale.score);
        if is_passed && has_period && limits.asked().is_some() {
            // The cycle's own limit governs. A score that was kept would cut the turn as soon as the copies ended.
            self.stale.score = 0;
            return None;
        }
        is_passed.then(|| self.found(Limit::STALE, None, self.stale.start))
    }

    fn found(&self, limit: Limit, period: Option<usize>, start: usize) -> Loop {
        let rule = Cow::Borrowed(limit.rule.0.name);
        Loop { rule, channel: self.channel, period, start, end: self.offset, attempt: 0 }
    }
}
