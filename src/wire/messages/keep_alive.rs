//! Keep-alives that change nothing in a message. Claude Code hangs up after 750 s of nothing but `ping`.

use super::block::{Field, Row};
use super::encode::{Open, Position};
use crate::wire::blocks::{typed, write};

/// Of this many keep-alives between blocks, one is more than a `ping`: every four minutes by default. It is rare
/// because a client may add up its costs on each `message_delta`.
const PINGS_IN_A_ROUND: u32 = 16;
const NO_STOP: &str = r#"{"stop_reason":null,"stop_sequence":null}"#;

/// Counts the keep-alives that found no block to write into.
#[derive(Debug, Default)]
pub struct KeepAlive {
    pings: u32,
}

impl KeepAlive {
    /// Whether the next keep-alive between blocks is to be more than a `ping`.
    pub fn is_event_due(&self) -> bool {
        self.pings + 1 >= PINGS_IN_A_ROUND
    }

    /// Writes a keep-alive for a client whose stream is `at` this position. It never opens a block, since a provider
    /// rejects a blank one when it is sent back.
    pub fn write(&mut self, at: Position, out: &mut Vec<u8>) {
        let mut row = Row { count: at.blocks, whole: None };
        match at.open {
            Some(Open::Text) => row.extend(Field::Text, "", out),
            Some(Open::Thinking { is_signed: false }) => row.extend(Field::Thinking, "", out),
            None if at.is_started && self.is_event_due() => {
                self.pings = 0;
                let event = typed("message_delta").with("delta", NO_STOP).with("usage", r#"{"output_tokens":0}"#);
                write("message_delta", event, out);
            }
            _ => {
                self.pings = (self.pings + 1).min(PINGS_IN_A_ROUND);
                write("ping", typed("ping"), out);
            }
        }
    }
}
