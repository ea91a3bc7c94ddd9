//! Finds endless repetition in reasoning, content and arguments.
//!
//! **The problem.** Sound repetition is byte for byte the start of a loop. A page with 30 equal
//! cards and a model that writes the same card for ever differ only in that one of them ends.
//!
//! **The decision.** Each channel has a detector, which measures for how long the text has said
//! nothing new. There are four measures: an exact cycle (`cycle`), a cycle in which numbers count
//! up (`counters`), old phrases in any order (`stale`) and white space. `limits` says how long
//! each may last. That depends on the kind of text (`classes`, `fences`), on a count that the
//! prompt gives (`asked`), and on what a wrong cut would cost. In reasoning (`thought`) a wrong
//! cut costs one more attempt, so the limits are low. In the answer it loses data, so they are
//! high. Repetition that runs into the token limit has shown that it does not end.
//!
//! **The cost.** A loop in the answer wastes 4 to 48 KB before it is cut, and one that looks like
//! data runs to the token limit.

mod asked;
mod classes;
mod counters;
mod cycle;
mod detector;
mod fences;
mod limits;
mod stale;
mod tail;
mod thought;

use std::sync::OnceLock;

use self::asked::Asked;
use self::detector::Detector;
pub use self::limits::AfterCut;
use self::limits::Limits;
use crate::basics::Channel;
use crate::record::Loop;
use crate::settings::Settings;
use crate::turn::{Request, Transcript};

crate::rules! {
    /// The rules that cut a loop.
    RULES: Loops {
        PROSE = "prose-cycle", "The same words or sentences come again and again.";
        UNBROKEN = "unbroken-run", "A run of characters with no white space does not end.";
        CODE = "code-cycle", "The same code, markup or arguments come again and again.";
        FIGURES = "figure-cycle", "The same figures or symbols come again and again.";
        PROSE_COUNTER = "prose-counter", "A sentence comes again and again, and only its numbers change.";
        CODE_COUNTER = "code-counter", "Code or markup comes again and again, and only its numbers change.";
        STALE = "stale-phrases", "A few phrases come again and again, in no fixed order.";
        BLANKS = "endless-blanks", "White space does not end.";
    }
}

/// Text is judged in blocks of this many bytes, so that the verdict does not depend on how the
/// stream was split into pieces.
const BLOCK: usize = 32;

/// Whether any byte of `block` passes `test`. With no early exit, the compiler tests all at once.
fn any_byte(block: &[u8; BLOCK], test: impl Fn(u8) -> bool) -> bool {
    block.iter().fold(false, |any, &byte| any | test(byte))
}

/// Watches each channel of one attempt.
#[derive(Debug, Default)]
pub struct Loops {
    /// What would follow if the attempt were cut now. The caller keeps this up to date.
    pub after_cut: AfterCut,
    /// An earlier attempt of the turn was cut as a loop.
    pub follows_cut: bool,
    channels: [Watch; 3],
    /// The channel that the model wrote last, which is the one that the token limit ends.
    latest: Option<Channel>,
    /// The prompt is searched for a count only when a limit is first passed.
    asked: OnceLock<Asked>,
}

impl Loops {
    /// Reads more text. The verdict does not depend on how the text was split into pieces.
    ///
    /// A channel reports one loop at most. Its offsets count bytes, and may lie inside a character.
    pub fn push(
        &mut self,
        channel: Channel,
        text: &str,
        request: &Request,
        settings: &Settings,
    ) -> Option<Loop> {
        let limits = Limits {
            channel,
            after_cut: self.after_cut,
            follows_cut: self.follows_cut,
            request,
            settings,
            asked: &self.asked,
        };
        self.latest = Some(channel);
        let watch = &mut self.channels[channel as usize];
        let found = watch.push(text.as_bytes(), &limits)?;
        *watch = Watch::Reported;
        Some(found)
    }

    /// The provider stopped `turn` at the token limit. Returns the repetition that was still going
    /// on.
    pub fn at_token_limit(
        &self,
        turn: &Transcript,
        request: &Request,
        settings: &Settings,
    ) -> Option<Loop> {
        let channel = self.latest?;
        let Watch::Long(detector) = &self.channels[channel as usize] else {
            return None;
        };

        let limits = Limits {
            channel,
            after_cut: self.after_cut,
            follows_cut: self.follows_cut,
            request,
            settings,
            asked: &self.asked,
        };
        detector.at_token_limit(turn.text(channel).as_bytes(), &limits)
    }
}

/// The state of one channel.
#[derive(Debug)]
enum Watch {
    /// The text so far, which is too short to be judged. Most turns end here, having cost one copy.
    Short(Vec<u8>),
    Long(Box<Detector>),
    Reported,
}

impl Default for Watch {
    fn default() -> Self {
        Self::Short(Vec::new())
    }
}

impl Watch {
    fn push(&mut self, text: &[u8], limits: &Limits) -> Option<Loop> {
        match self {
            Self::Short(kept) => {
                if kept.len() + text.len() < limits.too_short_to_judge() {
                    kept.extend_from_slice(text);
                    return None;
                }
                let kept = std::mem::take(kept);
                self.start_detector(&kept, text, limits)
            }
            Self::Long(detector) => detector.push(text, limits),
            Self::Reported => None,
        }
    }

    /// Marked cold so that the 5 KB of a detector are not on the stack of every `push`.
    #[cold]
    fn start_detector(&mut self, kept: &[u8], text: &[u8], limits: &Limits) -> Option<Loop> {
        let mut detector = Box::new(Detector::new(limits));
        let found = [kept, text]
            .into_iter()
            .find_map(|text| detector.push(text, limits));
        *self = Self::Long(detector);
        found
    }
}
