//! What Messages and Responses share: a turn is a row of blocks, of which calls are held to its end.

use super::Fault;
use super::sse::{self, Frame};
use crate::basics::Api;
use crate::json::{Object, Raw};
use crate::record::End;
use crate::turn::{Call, Entry};

/// Stands in for the signature of reasoning that corrigo made or cut.
pub const MARK: &str = "corrigo";
/// Far more than any model calls in one turn. Heads alone carry no arguments, so no byte limit would stop them.
const MOST_CALLS: usize = 4096;

/// Whether the signature or encrypted reasoning `seal` is the mark, alone or before what a bridge stowed there.
pub fn is_mark(seal: Raw<'_>) -> bool {
    seal.escaped().and_then(|seal| seal.split(':').next()) == Some(MARK)
}

/// The `N` pieces of JSON with which the provider closed a turn, and its held blocks, which follow them in `source`.
pub fn closing<const N: usize>(source: &[String]) -> ([Raw<'_>; N], &[String]) {
    let piece = |at| source.get(at).map_or(Raw::NULL, |json: &String| Raw::new(json));
    (std::array::from_fn(piece), source.get(N..).unwrap_or_default())
}

/// Whether `body` could hold marked reasoning.
pub fn may_have_mark(body: Raw<'_>) -> bool {
    let bytes = body.source().as_bytes();
    // The bare word is in every request of someone who works on corrigo.
    memchr::memmem::find_iter(bytes, MARK).any(|at| bytes[..at].ends_with(b"\"") || bytes[..at].ends_with(b"\"rs_"))
}

/// Adds the texts of a tool's `result` to a history. One with no text is a result all the same.
pub fn add_result<'a>(result: Raw<'a>, entries: &mut Vec<Entry<'a>>) {
    let mut texts = super::chat::text_parts(result);
    entries.push(Entry::Result(texts.next().unwrap_or(Raw::new("\"\""))));
    entries.extend(texts.map(Entry::Result));
}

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
#[inline]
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

/// The `calls` among the provider's `held` blocks, in which an empty string stands for each call that it made.
pub fn in_order<'a>(calls: &'a [Call], held: &'a [String]) -> Vec<Last<'a>> {
    let (mut calls, mut row) = (calls.iter(), Vec::new());
    for block in held {
        if !block.is_empty() {
            row.push(Last::Block(Raw::new(block)));
            continue;
        }
        for call in calls.by_ref() {
            row.push(Last::Call(call));
            if !call.source.is_empty() {
                break;
            }
        }
    }
    row.extend(calls.map(Last::Call));
    row
}
