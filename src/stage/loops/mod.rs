//! Endless repetition in reasoning, content and arguments.
//!
//! Sound repetition is byte for byte the start of a loop, and only its length tells them apart. So each channel's
//! detector measures for how long the text has said nothing new, and the limit depends on the kind of text.

mod asked;
mod classes;
mod cycle;
mod detector;
mod fence;
mod limits;
mod stale;

use std::sync::OnceLock;

use self::asked::Asked;
use self::detector::Detector;
use self::limits::Limits;
use crate::event::Channel;
use crate::prefetch;
use crate::record::Loop;
use crate::request::Request;
use crate::settings::Settings;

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

/// Text is judged in blocks of this many bytes, so that the verdict does not depend on how the stream was cut.
const BLOCK: usize = 32;

/// Watches each channel of one attempt.
#[derive(Debug, Default)]
pub struct Loops {
    channels: [Watch; 3],
    asked: OnceLock<Option<Asked>>,
}

impl Loops {
    /// Reads more text. The verdict does not depend on how the text was cut into pieces.
    ///
    /// A channel reports one loop at most. Its offsets count bytes, and may lie inside a character.
    pub fn push(&mut self, channel: Channel, text: &str, request: &Request, settings: &Settings) -> Option<Loop> {
        let limits = Limits { channel, request, settings, asked: &self.asked };
        let watch = &mut self.channels[channel as usize];
        let found = watch.push(text.as_bytes(), &limits)?;
        *watch = Watch::Reported;
        Some(found)
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        for watch in &self.channels {
            match watch {
                Watch::Short(kept) if !kept.is_empty() => prefetch::end(kept),
                Watch::Long(detector) => detector.prefetch(),
                _ => {}
            }
        }
    }
}

#[derive(Debug)]
enum Watch {
    /// The text is too short to pass any limit. Most turns end here, having cost one copy.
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
                let room = limits.always_sound();
                if kept.len() + text.len() < room {
                    kept.reserve_exact(room - kept.len());
                    kept.extend_from_slice(text);
                    return None;
                }
                let kept = std::mem::take(kept);
                self.lengthen(&kept, text, limits)
            }
            Self::Long(detector) => detector.push(text, limits),
            Self::Reported => None,
        }
    }

    #[cold]
    fn lengthen(&mut self, kept: &[u8], text: &[u8], limits: &Limits) -> Option<Loop> {
        *self = Self::Long(Box::new(Detector::new(limits.channel, limits.request)));
        self.push(kept, limits).or_else(|| self.push(text, limits))
    }
}
