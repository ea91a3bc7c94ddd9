//! Keep-alives that change nothing in a message. Claude Code hangs up after 750 s of nothing but
//! `ping`.

use super::block::{BlockWriter, Field};
use crate::json::typed;
use crate::wire::{OpenBlock, Position, sse};

/// Of this many keep-alives between blocks, one is more than a `ping`: every four minutes by
/// default. That one is rare because a client may add up its costs on each `message_delta`.
const PINGS_IN_A_ROUND: u64 = 16;
const NO_STOP: &str = r#"{"stop_reason":null,"stop_sequence":null}"#;

/// Whether the next keep-alive between blocks is to be more than a `ping`, after this many `pings`.
pub fn is_event_due(pings: u64) -> bool {
    pings + 1 >= PINGS_IN_A_ROUND
}

/// Writes a keep-alive for a client whose stream is `at` this position, and counts its `pings`. A
/// keep-alive never opens a block, since a provider rejects a blank one when it is sent back.
pub fn write(at: Position, pings: &mut u64, out: &mut Vec<u8>) {
    let mut blocks = BlockWriter {
        count: at.next,
        whole: None,
    };
    match at.open {
        Some(OpenBlock::Text) => blocks.extend(Field::Text, "", out),
        Some(OpenBlock::Thinking { is_signed: false }) => blocks.extend(Field::Thinking, "", out),
        Some(OpenBlock::Call) => blocks.extend(Field::Input, "", out),
        None if at.is_started && is_event_due(*pings) => {
            *pings = 0;
            let event = typed("message_delta")
                .with("delta", NO_STOP)
                .with("usage", r#"{"output_tokens":0}"#);
            sse::write(Some("message_delta"), event, out);
        }
        _ => {
            *pings += 1;
            sse::write(Some("ping"), typed("ping"), out);
        }
    }
}
