//! Raw frames that wait until it is known whether the turn needs a repair.

use crate::policy::Waiver;

/// Frames are copied as they are up to this many bytes, and written out in batches of the same
/// size.
const PLAIN_BYTES: usize = 128 << 10;

/// A queue of frames. A long call is some fifty times its own size in frames that hardly differ, so
/// beyond [`PLAIN_BYTES`] only what sets a frame apart from the one before is kept.
#[derive(Debug)]
pub struct FrameQueue {
    waiver: Waiver,
    plain: Vec<u8>,
    differences: Vec<Difference>,
    middles: Vec<u8>,
    /// The last frame that was stored as a difference; while draining, the last that was rebuilt.
    previous: Vec<u8>,
    /// How many differences, and how many bytes of `middles`, have been drained.
    drained: (usize, usize),
}

#[derive(Clone, Copy, Debug)]
struct Difference {
    same_start: u16,
    same_end: u16,
    middle: u32,
}

impl FrameQueue {
    /// An empty queue. Its frames will go out unread, so the policy must have waived that.
    pub fn new(waiver: Waiver) -> Self {
        Self {
            waiver,
            plain: Vec::new(),
            differences: Vec::new(),
            middles: Vec::new(),
            previous: Vec::new(),
            drained: (0, 0),
        }
    }

    /// Like [`push`](Self::push), with no copy if `frame` is the first, as an unstreamed reply is.
    pub fn push_owned(&mut self, frame: Vec<u8>) {
        if self.plain.is_empty() {
            self.plain = frame
        } else {
            self.push(&frame)
        }
    }

    pub fn push(&mut self, frame: &[u8]) {
        if self.plain.len() < PLAIN_BYTES {
            return self.plain.extend_from_slice(frame);
        }
        let most = usize::from(u16::MAX);
        let same_start = common_start(frame, &self.previous).min(most);
        let same_end = common_end(&frame[same_start..], &self.previous[same_start..]).min(most);
        let middle = &frame[same_start..frame.len() - same_end];
        self.middles.extend_from_slice(middle);
        // No frame is larger than the limit on one event, which the configuration keeps under 4 GB.
        let [same_start, same_end] = [same_start as u16, same_end as u16];
        self.differences.push(Difference {
            same_start,
            same_end,
            middle: middle.len() as u32,
        });
        frame.clone_into(&mut self.previous);
    }

    /// The memory in use.
    pub fn size(&self) -> usize {
        self.plain.len() + self.middles.len() + size_of_val(self.differences.as_slice())
    }

    /// Takes the next batch of whole frames. Once begun, the queue must be drained before anything
    /// more is pushed.
    pub fn next_batch(&mut self) -> Option<Vec<u8>> {
        if !self.plain.is_empty() {
            return Some(std::mem::take(&mut self.plain));
        }
        if self.differences.is_empty() {
            return None;
        }
        let mut batch = Vec::with_capacity(PLAIN_BYTES + 1024);
        while let Some(difference) = self
            .differences
            .get(self.drained.0)
            .filter(|_| batch.len() < PLAIN_BYTES)
        {
            let middle = self.drained.1..self.drained.1 + difference.middle as usize;
            let start = batch.len();
            batch.extend_from_slice(&self.previous[..usize::from(difference.same_start)]);
            batch.extend_from_slice(&self.middles[middle.clone()]);
            batch.extend_from_slice(
                &self.previous[self.previous.len() - usize::from(difference.same_end)..],
            );
            batch[start..].clone_into(&mut self.previous);
            self.drained = (self.drained.0 + 1, middle.end);
        }
        if self.drained.0 == self.differences.len() {
            *self = Self::new(self.waiver);
        }
        Some(batch)
    }
}

fn common_start(a: &[u8], b: &[u8]) -> usize {
    let words = 8 * a
        .as_chunks::<8>()
        .0
        .iter()
        .zip(b.as_chunks::<8>().0)
        .take_while(|(a, b)| a == b)
        .count();
    words
        + a[words..]
            .iter()
            .zip(&b[words..])
            .take_while(|(a, b)| a == b)
            .count()
}

fn common_end(a: &[u8], b: &[u8]) -> usize {
    let pairs = a
        .as_rchunks::<8>()
        .1
        .iter()
        .rev()
        .zip(b.as_rchunks::<8>().1.iter().rev());
    let words = 8 * pairs.take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[..a.len() - words], &b[..b.len() - words]);
    words
        + a.iter()
            .rev()
            .zip(b.iter().rev())
            .take_while(|(a, b)| a == b)
            .count()
}
