//! References to the items that a bridge made, served with no store.
//!
//! **The problem.** The Vercel AI SDK does not send an earlier answer back. It sends
//! `{"type": "item_reference", "id": "msg_corrigo…"}`, and expects the provider to have kept the
//! text. The id of a message goes out before its text, so that id cannot hold the text.
//!
//! **The decision.** For such a client, a bridged response ends in one more item: empty reasoning
//! whose id is a mark (see `mark`) with the turn's text and calls as its payload. The client refers
//! to this *carrier* too, and so brings the text back, to any replica and after any restart.
//!
//! **The cost.** The client gets the turn twice. The messages to which any other client refers have
//! no carrier, and are left out with a note.

use std::collections::HashSet;

use super::encode::made_item;
use super::output::Item;
use super::part::{PartKind, parts_of};
use crate::basics::Channel;
use crate::json::{Escaped, Object, Raw, array};
use crate::turn::conversation::{Foreign, Kept, Message, Messages, Part, PastCall, Role, Seal};
use crate::wire::mark::{self, MARK, is_mark};

/// The keys of a carrier's payload that hold the turn's text, and their channels.
const TEXTS: [(&str, Channel); 2] = [
    ("reasoning", Channel::Reasoning),
    ("content", Channel::Content),
];

/// The key that holds the turn's calls, to which early versions of the SDK's provider refer too.
const CALLS: &str = "calls";

/// The carrier of the finished `items`, unless they have nothing that must come back.
pub fn carrier(items: &[Item]) -> Option<String> {
    let items = items.iter().map(|item| Raw::new(&item.json));
    let mut payload = Object::from_iter(
        items
            .clone()
            .flat_map(|item| mark::payload(item.get("encrypted_content"))),
    );
    for (key, channel) in TEXTS {
        let parts = items
            .clone()
            .flat_map(parts_of)
            .filter(|part| PartKind::of_part(*part).channel() == channel);
        let text = String::from_iter(parts.map(|part| part.get("text").text()));
        payload = payload.with_text_if_any(key, &text);
    }
    let calls: Vec<_> = items
        .filter(|item| item.get("type").text() == "function_call")
        .map(|call| Object::from_members(call, &["type", "status"]))
        .collect();
    let payload = payload.with_some(CALLS, (!calls.is_empty()).then(|| array(calls)));
    Some(
        made_item(Channel::Reasoning)
            .with_text("id", &mark::with_payload(payload)?)
            .finish(),
    )
}

/// Reads `item`, which is a carrier or a reference, if corrigo made what its `id` names.
pub fn read<'a>(item: Raw<'a>, id: Raw<'a>, messages: &mut Messages<'a>) -> bool {
    if is_own(item) {
        let part = Kept::read(
            Part::Foreign(Foreign::ProvidersWork { is_signed: false }),
            item,
        );
        messages.push(Message::read(Role::Assistant, vec![part], item));
        return true;
    } else if !is_mark(id) {
        return false;
    }
    // The carrier takes the place of the references before it.
    let mut referred = HashSet::new();
    if let Some(turn) = messages
        .last_mut()
        .filter(|last| last.role == Role::Assistant)
    {
        let references = turn.parts.extract_if(.., |part| {
            matches!(**part, Part::Foreign(_)) && is_own(part.source())
        });
        referred.extend(references.map(|part| part.source().get("id").text().into_owned()));
    }
    let payload = mark::payload(id);
    let member = |key: &str| {
        payload
            .iter()
            .find(|(name, _)| name == key)
            .map_or(Raw::NULL, |(_, json)| Raw::new(json))
    };
    let [thoughts, words] = TEXTS.map(|(key, _)| Escaped::new(&member(key).text()));
    let calls = member(CALLS)
        .items()
        .filter(|call| referred.contains(&*call.get("id").text()))
        .map(past_call);
    // A client that sends the items themselves back has the text in those.
    let is_reference = item.get("type").text() != "reasoning";
    let text = if is_reference {
        thoughts
    } else {
        Escaped::default()
    };
    let reasoning = Part::reasoning(text, Seal::Marked(id));
    let words = (is_reference && !words.is_empty()).then_some(Part::Text(words));
    messages.push(Message::made(
        Role::Assistant,
        [reasoning].into_iter().chain(words).chain(calls),
    ));
    true
}

/// Whether `reference` names a message or a call that corrigo made.
fn is_own(reference: Raw<'_>) -> bool {
    let id = reference.get("id").text();
    matches!(id.split_once('_'), Some(("msg" | "fc", rest)) if rest.starts_with(MARK))
}

fn past_call<'a>(call: Raw<'_>) -> Part<'a> {
    let [id, namespace, name] = call
        .fields(["call_id", "namespace", "name"])
        .map(|text| text.text().into_owned().into());
    Part::Call(PastCall {
        id,
        namespace,
        name,
        arguments: call.get("arguments").to_string().into(),
        ..PastCall::default()
    })
}
