//! What every API's encoder is, and the order in which a turn's last blocks go out.

use super::Fault;
use crate::json::Raw;
use crate::policy::Cleared;
use crate::turn::{Call, Ending, Event, HeldItem, Origin};

/// Writes one turn to the client. Several attempts may feed one encoder. For a client that wants no
/// stream, all is written at the end.
pub trait Encoder: Send {
    /// Writes reasoning, content or something foreign. Calls come with the ending.
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>);

    /// The attempt that wrote the events so far was given up, and any that follow come from
    /// another.
    fn restart(&mut self, _out: &mut Vec<u8>) {}

    /// Opens the turn's first call, with no arguments yet. Until [`close_call`](Self::close_call),
    /// only its arguments and keep-alives follow. An API that has only whole calls is never asked.
    fn open_call(&mut self, _head: &Call, _out: &mut Vec<u8>) {}

    /// The provider's own frames have opened the call `head`.
    fn resume_call(&mut self, _head: &Call) {}

    /// Writes more of the open call's arguments.
    fn extend_call(&mut self, _text: &str, _out: &mut Vec<u8>) {}

    /// Closes the open call, all of whose arguments have been written.
    fn close_call(&mut self, _call: &Call, _is_cut: bool, _out: &mut Vec<u8>) {}

    /// Writes a keep-alive.
    fn keep_alive(&mut self, out: &mut Vec<u8>);

    /// Writes the calls and the end of the turn.
    fn end(&mut self, ending: &Cleared, out: &mut Vec<u8>);

    /// Ends a stream in the error that clients retry. An open block stays open, so that they drop
    /// it.
    fn fail(&mut self, fault: &Fault, out: &mut Vec<u8>);
}

/// Something that goes out at the end of a turn.
#[derive(Clone, Copy, Debug)]
pub enum HeldPart<'a> {
    Call(&'a Call),
    /// A whole block that came after a call. Signed reasoning must keep its place, so the block
    /// waited too.
    Block(Raw<'a>),
}

/// The unsent calls of `ending` among the blocks that were held with them. A call that corrigo made
/// goes before the provider's next one.
pub fn in_order(ending: &Ending) -> Vec<HeldPart<'_>> {
    let (mut calls, mut items) = (ending.calls.iter(), Vec::new());
    for item in &ending.closing.held {
        if let HeldItem::Block(block) = item {
            items.push(HeldPart::Block(Raw::new(block)));
            continue;
        }
        for call in calls.by_ref() {
            items.push(HeldPart::Call(call));
            if call.origin != Origin::Text {
                break;
            }
        }
    }
    items.extend(calls.map(HeldPart::Call));
    if ending.closing.has_sent_first_call {
        items
            .extract_if(.., |item| matches!(item, HeldPart::Call(_)))
            .next();
    }
    items
}
