//! Edits of the calls and results in a history.

use std::collections::{HashMap, VecDeque};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::basics::Api;
use crate::json::{Object, Raw, quote};
use crate::quirks;
use crate::turn::conversation::{
    Conversation, Kept, Message, Messages, Part, Parts, PastCall, Role, ToolResult, full_name,
};
use crate::wire::bridge::alias;

const NO_RESULT: &str = "No result was recorded for this call.";
const LONE_RESULT: &str = "The result of an earlier call:";

/// Replaces each past call for which `edit` gives another.
fn replace_calls<'a>(
    conversation: &mut Conversation<'a>,
    edit: impl Fn(&PastCall<'a>) -> Option<PastCall<'a>>,
) {
    conversation.replace_parts(|part| match &**part {
        Part::Call(call) => edit(call).map(|call| part.with_value(Part::Call(call))),
        _ => None,
    });
}

/// Makes an object of arguments such as `{"command": "mkdir -p out/re`. They are not repaired,
/// since the result beside them says that the call failed.
pub fn wrap_broken_arguments(conversation: &mut Conversation<'_>) {
    let takes_no_string =
        conversation.api() == Api::Ollama && conversation.asked().api() == Api::Ollama;
    replace_calls(conversation, |call| {
        let text = call.arguments_text();
        let is_broken = !call.is_freeform && Raw::parse_object(&text).is_none();
        if !is_broken && takes_no_string && call.arguments.starts_with('"') {
            // A call that is written anew has its arguments as an object.
            return Some(call.clone());
        }
        let wrapped = || {
            Object::new().with_some(
                "_invalid_arguments",
                (!text.trim().is_empty()).then(|| quote(&text)),
            )
        };
        is_broken.then(|| PastCall {
            arguments: quote(&wrapped().finish()).into(),
            ..call.clone()
        })
    });
}

/// Gives a call to an undeclared tool such as `page.tabs.new` a name like `page_tabs_new`.
pub fn make_names_plain(conversation: &mut Conversation<'_>) {
    let tools = &conversation.asked().tools;
    replace_calls(conversation, |call| {
        let plain = call.name.replace(
            |character: char| !character.is_ascii_alphanumeric() && character != '-',
            "_",
        );
        let name = if plain.is_empty() {
            "unnamed".to_owned()
        } else {
            alias(&plain).into_owned()
        };
        let is_declared = tools.get(&full_name(&call.namespace, &call.name)).is_some();
        (name != call.name && !is_declared).then(|| PastCall {
            name: name.into(),
            ..call.clone()
        })
    });
}

/// Gives each call, and its result, nine characters of its id's hash. An id that comes again, as
/// `call_0` does from a server that counts anew in each turn, is hashed with its count.
pub fn shorten_ids(conversation: &mut Conversation<'_>) {
    let mut uses: HashMap<String, u64> = HashMap::new();
    // The counts of the last turn's calls that have no result yet, by their id.
    let mut waiting: HashMap<String, VecDeque<u64>> = HashMap::new();
    let mut follows_call = false;
    conversation.replace_parts(|part| {
        let is_first_call = !std::mem::replace(&mut follows_call, matches!(**part, Part::Call(_)));
        let (id, count) = match &**part {
            Part::Call(PastCall { id, .. }) => {
                let count = uses.entry(id.to_string()).or_default();
                *count += 1;
                let same_id = waiting.entry(id.to_string()).or_default();
                same_id.retain(|_| !is_first_call);
                same_id.push_back(*count);
                (id, *count)
            }
            Part::Result(ToolResult { id, .. }) => {
                let count = waiting.get_mut(&**id).and_then(VecDeque::pop_front);
                (id, count.or(uses.get(&**id).copied()).unwrap_or(1))
            }
            _ => return None,
        };
        if count == 1 && id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        let mut digits = fastrand::Rng::with_seed(xxh3_64_with_seed(id.as_bytes(), count));
        let mut part = part.clone();
        if let Part::Call(PastCall { id, .. }) | Part::Result(ToolResult { id, .. }) = &mut *part {
            *id = (0..9).map(|_| digits.alphanumeric()).collect();
        }
        Some(part)
    });
}

/// Gives the first call of each turn Gemini's stand-in, unless it has a signature. Gemini signs no
/// other.
pub fn add_stand_in_signatures(messages: &mut Messages<'_>) {
    for message in messages {
        let first = message
            .parts
            .iter()
            .position(|part| matches!(**part, Part::Call(_)));
        if let Some(first) = first.filter(|_| {
            message
                .calls()
                .next()
                .is_some_and(|call| call.signature.is_none())
        }) && let Part::Call(call) = &mut *message.parts[first]
        {
            call.signature = Some(quirks::GEMINI_STAND_IN.into());
        }
    }
}

fn result_id<'p>(part: &'p Part<'_>) -> Option<&'p str> {
    match part {
        Part::Result(result) => Some(&result.id),
        _ => None,
    }
}

/// Puts each call's result right after it. A call with none, as after an interrupt, gets a notice.
/// A result with no call, as after compaction, becomes user text where it stands.
pub fn pair(conversation: &mut Conversation<'_>) {
    // The calls may be in a turn that the provider stores.
    if ["previous_response_id", "conversation"]
        .iter()
        .any(|key| !conversation.parameters.member(key).is_blank())
    {
        return;
    }
    let messages = conversation.messages();
    // For each call that has no result yet: the position of the message that is to hold it.
    let mut waiting: HashMap<String, usize> = HashMap::new();
    let mut originals = std::mem::take(&mut **messages).into_iter().peekable();
    while let Some(mut message) = originals.next() {
        let ids: Vec<_> = message.calls().map(|call| call.id.to_string()).collect();
        if message.role != Role::Tool {
            messages.push(message);
            if ids.is_empty() {
                continue;
            }
            let is_paired = |next: &Kept<'_, Message<'_>>| {
                let answered: Vec<_> = next
                    .parts
                    .iter()
                    .filter_map(|part| result_id(part))
                    .collect();
                answered.len() == ids.len() && ids.iter().all(|id| answered.contains(&&**id))
            };
            let mut results = originals.next_if(is_paired).unwrap_or_else(|| {
                waiting.extend(ids.iter().map(|id| (id.clone(), messages.len())));
                let notice = |id: &String| {
                    Part::result(id.clone().into(), vec![Part::text(NO_RESULT).into()])
                };
                Message::made(Role::Tool, ids.iter().map(notice))
            });
            if has_text_before_result(results.source()) {
                results.forget_source();
            }
            messages.push(results);
            continue;
        }
        if message.parts.iter().all(|part| result_id(part).is_none()) {
            messages.push(message);
            continue;
        }
        let (mut others, mut lone) = (Parts::new(), Parts::new());
        for part in std::mem::take(&mut message.parts) {
            let holder = result_id(&part)
                .and_then(|id| waiting.remove(id))
                .map(|holder| &mut messages[holder].parts);
            match holder.and_then(|holder| {
                holder
                    .iter_mut()
                    .find(|notice| result_id(notice) == result_id(&part))
            }) {
                Some(notice) => *notice = part,
                None if result_id(&part).is_none() => others.push(part),
                None => lone.extend(
                    [Part::text(LONE_RESULT).into()]
                        .into_iter()
                        .chain(part.inner().iter().cloned()),
                ),
            }
        }
        let rest = [(Role::Tool, others), (Role::User, lone)]
            .into_iter()
            .filter(|(_, parts)| !parts.is_empty());
        messages.extend(rest.map(|(role, parts)| Message { role, parts }.into()));
    }
}

/// Whether a `message` of the Messages API has other blocks before a result. Written without its
/// source, it has its results first.
fn has_text_before_result(message: Raw<'_>) -> bool {
    let is_result = |block: &Raw<'_>| block.get("type").text() == "tool_result";
    let mut blocks = message.get("content").items().skip_while(is_result);
    blocks.any(|block| is_result(&block))
}

/// Turns a message with several calls, and their results, into a message and a result for each.
pub fn one_in_each_message(conversation: &mut Conversation<'_>) {
    let messages = conversation.messages();
    let mut originals = std::mem::take(&mut **messages).into_iter().peekable();
    while let Some(mut message) = originals.next() {
        let Some(mut results) =
            originals.next_if(|next| next.role == Role::Tool && message.calls().count() > 1)
        else {
            messages.push(message);
            continue;
        };
        let calls: Parts<'_> = message
            .parts
            .extract_if(.., |part| matches!(**part, Part::Call(_)))
            .collect();
        let mut first = Some(message);
        for call in calls {
            let is_its = |part: &mut Kept<'_, Part<'_>>| matches!(&*call, Part::Call(call) if result_id(part) == Some(&call.id));
            let parts: Parts<'_> = results.parts.extract_if(.., is_its).take(1).collect();
            let mut caller = first
                .take()
                .unwrap_or_else(|| Message::made(Role::Assistant, []));
            caller.parts.push(call);
            messages.extend([
                caller,
                Message {
                    role: Role::Tool,
                    parts,
                }
                .into(),
            ]);
        }
        messages.push(results);
    }
    messages.retain(|message| message.role != Role::Tool || !message.parts.is_empty());
}
