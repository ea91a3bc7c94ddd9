//! What Messages and Responses share: a turn is a row of blocks, of which calls are held to its end.

use super::Fault;
use super::sse::{self, Frame};
use crate::basics::Api;
use crate::json::{Object, Raw};
use crate::record::End;
use crate::turn::{Call, Ending, HeldItem, Origin};

/// Far more than any model calls in one turn. Heads alone carry no arguments, so no byte limit would stop them.
const MOST_CALLS: usize = 4096;

/// The JSON of `frame`, unless it has none.
pub fn read_frame<'f>(api: Api, frame: &'f Frame<'_>) -> Result<Option<Raw<'f>>, Fault> {
    if let Some(error) = frame.error.or(frame.data.as_deref().filter(|_| frame.event == Some("error"))) {
        return Err(Fault::from_provider(api, None, error));
    }
    frame.data.as_deref().filter(|_| !frame.is_done()).map(Fault::check_event).transpose()
}

/// Fails if `event`, whose `type` is `kind`, reports a failure of the turn.
pub fn check_error(api: Api, kind: Raw<'_>, event: Raw<'_>) -> Result<(), Fault> {
    // The event of a server tool may hold that tool's error.
    if kind.text() == "error" || (kind.is_blank() && !event.get("error").is_blank()) {
        return Err(Fault::from_provider(api, None, event.source()));
    }
    Ok(())
}

/// Fails if no more blocks may be held after `count`.
pub fn check_held(count: usize) -> Result<(), Fault> {
    if count >= MOST_CALLS {
        return Err(Fault::new(End::TooLarge, format_args!("the turn has more than {MOST_CALLS} calls")));
    }
    Ok(())
}

/// The start of an event's JSON.
pub fn typed(kind: &str) -> Object {
    Object::new().with_text("type", kind)
}

/// Writes an event under the name `kind`, unless that would break its frame.
pub fn write(kind: &str, data: impl std::fmt::Display, out: &mut Vec<u8>) {
    sse::write(Some(kind).filter(|kind| !kind.is_empty() && !kind.contains(['\n', '\r'])), data, out);
}

/// Appends `number`.
pub fn write_number(number: u64, out: &mut Vec<u8>) {
    // A write to memory cannot fail.
    let _ = serde_json::to_writer(out, &number);
}

/// Something that goes out at the end of a turn.
#[derive(Clone, Copy, Debug)]
pub enum Last<'a> {
    Call(&'a Call),
    /// A whole block that came after a call. Signed reasoning must keep its place, so it waited too.
    Block(Raw<'a>),
}

/// The calls of `ending` among the blocks that were held with them. A call that corrigo made goes
/// before the provider's next one.
pub fn in_order(ending: &Ending) -> Vec<Last<'_>> {
    let (mut calls, mut row) = (ending.calls.iter(), Vec::new());
    for item in &ending.closing.held {
        if let HeldItem::Block(block) = item {
            row.push(Last::Block(Raw::new(block)));
            continue;
        }
        for call in calls.by_ref() {
            row.push(Last::Call(call));
            if call.origin != Origin::Text {
                break;
            }
        }
    }
    row.extend(calls.map(Last::Call));
    row
}
