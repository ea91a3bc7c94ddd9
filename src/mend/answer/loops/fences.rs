//! Whether a block of text is code, which may repeat itself for longer than prose.

use super::{BLOCK, any_byte};
use crate::basics::Channel;
use crate::turn::Request;

/// Follows the code fences of a channel.
#[derive(Debug)]
pub(super) enum Fences {
    /// Content that is blank so far, and may turn out to be JSON.
    Undecided,
    /// All of the channel is code.
    Json,
    Markdown {
        /// The text is inside a fence.
        open: bool,
        /// How many backticks begin this line, or `None` once anything else has followed them.
        ticks: Option<u8>,
    },
}

impl Fences {
    const PROSE: Self = Self::Markdown {
        open: false,
        ticks: Some(0),
    };

    pub fn at_start_of(channel: Channel, request: &Request) -> Self {
        match channel {
            Channel::Reasoning => Self::PROSE,
            Channel::Content if request.format.is_none() => Self::Undecided,
            Channel::Content | Channel::Arguments => Self::Json,
        }
    }

    /// Reads a block, and says whether any of it is code.
    pub fn read(&mut self, block: &[u8; BLOCK]) -> bool {
        if let Self::Undecided = self {
            match block.trim_ascii_start().first() {
                Some(b'{' | b'[') => *self = Self::Json,
                Some(_) => *self = Self::PROSE,
                None => return false,
            }
        }
        let Self::Markdown { open, ticks } = self else {
            return true;
        };
        // Without a backtick, only the last byte that is not indentation and those after it matter.
        let has_tick = any_byte(block, |byte| byte == b'`');
        let from = if has_tick {
            0
        } else {
            block
                .iter()
                .rposition(|byte| !b" \t".contains(byte))
                .unwrap_or(0)
        };
        let mut code = *open;
        for &byte in &block[from..] {
            *ticks = match (byte, *ticks) {
                (b'\n', _) | (b' ' | b'\t', Some(0)) => Some(0),
                (b'`', Some(2)) => {
                    *open = !*open;
                    code = true;
                    None
                }
                (b'`', Some(count)) => Some(count + 1),
                _ => None,
            };
        }
        code
    }
}
