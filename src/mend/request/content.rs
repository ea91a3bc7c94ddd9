//! Edits of what the messages of a history hold: media, empty text and reasoning.

use crate::basics::Api;
use crate::json::Escaped;
use crate::quirks::{self, Quirk};
use crate::turn::conversation::{
    Conversation, Kept, Message, Part, Parts, PastCall, Reasoning, Role, Seal,
};

/// Puts a notice in the place of each image.
pub fn remove_images(conversation: &mut Conversation<'_>) {
    replace_media(
        conversation,
        |part| matches!(part, Part::Image(_)),
        "[An image is left out here: the server did not accept it.]",
    );
}

/// Puts a notice in the place of each file.
pub fn remove_files(conversation: &mut Conversation<'_>) {
    replace_media(
        conversation,
        |part| matches!(part, Part::File(_)),
        "[A file is left out here: the server did not accept it.]",
    );
}

/// Does nothing if the user's newest message has such a part: the user asks about it, and an answer
/// without it would mislead.
fn replace_media(
    conversation: &mut Conversation<'_>,
    is_media: fn(&Part<'_>) -> bool,
    notice: &str,
) {
    // A bridge moves a result's media into a user message, so only the client's own request can
    // tell.
    let has_media = |part: &Kept<'_, Part<'_>>| {
        is_media(part) || part.inner().iter().any(|inner| is_media(inner))
    };
    let mut asked = Conversation::new(conversation.asked());
    let newest = asked
        .messages()
        .iter()
        .rfind(|message| !message.role.is_system());
    if !newest
        .is_some_and(|message| message.role == Role::User && message.parts.iter().any(has_media))
    {
        conversation.replace_parts(|part| is_media(part).then(|| Part::text(notice).into()));
    }
}

/// Replaces half a surrogate pair, such as the `\ud83d` at the end of a result that was cut short.
pub fn replace_half_characters(conversation: &mut Conversation<'_>) {
    conversation.replace_parts(|part| {
        let text = part.as_text()?;
        let may_have_one = ["\\ud", "\\uD"]
            .iter()
            .any(|start| text.source().contains(start));
        let has_one = may_have_one && serde_json::from_str::<String>(&text.to_string()).is_err();
        has_one.then(|| part.with_value(Part::text(&text.decode())))
    });
}

fn is_blank(part: &Part<'_>) -> bool {
    part.as_text()
        .is_some_and(|text| text.source().len() < 64 && text.decode().trim().is_empty())
}

/// Leaves out empty texts, and messages that say nothing, such as a turn that the user aborted.
pub fn remove_empty(conversation: &mut Conversation<'_>) {
    conversation.replace_parts(|part| {
        let is_empty =
            matches!(**part, Part::Result(_)) && part.inner().iter().all(|inner| is_blank(inner));
        let mut result = is_empty.then(|| part.clone())?;
        *result.inner_mut()? = vec![Part::text("(no output)").into()];
        Some(result)
    });
    let is_chat = conversation.api() == Api::Chat;
    for message in conversation.messages().iter_mut() {
        // Without the user's message, the answer before it would become a prefill.
        if message.role == Role::User && says_nothing(message) {
            message.parts = vec![Part::text("(empty)").into()];
        } else if is_chat && message.has_member("tool_calls") && !message.has_calls() {
            // Written anew, it has no `"tool_calls": []`.
            message.mark_changed();
        }
    }
    conversation.remove_parts(is_blank);
    conversation
        .messages()
        .retain(|message| !says_nothing(message));
}

/// Whether `message` has no more than blank text and thoughts.
pub fn says_nothing(message: &Message<'_>) -> bool {
    message
        .parts
        .iter()
        .all(|part| is_blank(part) || matches!(**part, Part::Reasoning(_)))
}

/// Writes as one string the content that is `null` beside calls, or a list of nothing but texts.
pub fn as_strings(conversation: &mut Conversation<'_>) {
    fn is_list_of_texts(parts: &[Kept<'_, Part<'_>>]) -> bool {
        let has_media = parts.iter().any(|part| {
            matches!(
                **part,
                Part::Image(_) | Part::File(_) | Part::Audio(_) | Part::Foreign(_)
            )
        });
        !has_media
            && parts
                .iter()
                .any(|part| part.as_text().is_some() && part.source().is_object())
    }
    fn unlist(parts: &mut Parts<'_>) {
        parts
            .iter_mut()
            .filter(|part| part.as_text().is_some())
            .for_each(Kept::forget_source);
    }
    if conversation.api() != Api::Chat {
        return;
    }
    for message in conversation.messages().iter_mut() {
        if is_list_of_texts(&message.parts) {
            unlist(&mut message.parts);
        } else if message.role == Role::Assistant
            && message.parts.iter().all(|part| part.as_text().is_none())
        {
            message.parts.push(Part::text("").into());
        } else if message
            .parts
            .iter()
            .any(|result| is_list_of_texts(result.inner()))
        {
            let results = message
                .parts
                .iter_mut()
                .filter(|result| is_list_of_texts(result.inner()));
            results
                .filter_map(|result| result.inner_mut())
                .for_each(unlist);
        }
    }
}

/// Gives each of the model's turns reasoning where DeepSeek and Kimi look for it.
pub fn add_reasoning(conversation: &mut Conversation<'_>) {
    // A Responses provider takes back only the reasoning items that it made.
    if conversation.api() == Api::Responses {
        return;
    }
    let needs_some = conversation.model_has(Quirk::NeedsSomeReasoning);
    let stand_in = Escaped::new(if needs_some { "." } else { "" });
    for message in conversation
        .messages()
        .iter_mut()
        .filter(|message| message.role == Role::Assistant)
    {
        let mut thoughts = message.parts.iter().filter_map(|part| match &**part {
            Part::Reasoning(thought) if !(needs_some && thought.text.is_empty()) => Some(thought),
            _ => None,
        });
        // A harness may have kept it under the other name, `reasoning`.
        if thoughts
            .clone()
            .all(|thought| thought.member == Some("reasoning"))
        {
            let text = thoughts
                .next()
                .map_or_else(|| stand_in.clone(), |thought| thought.text.clone());
            message
                .parts
                .insert(0, Part::reasoning(text, Seal::None).into());
        }
    }
}

/// Writes the model's past items anew, which gives them no id. Its reasoning items exist only under
/// their ids, so they are left out.
pub fn remove_item_ids(conversation: &mut Conversation<'_>) {
    if conversation.api() == Api::Responses {
        conversation.remove_parts(|part| matches!(part, Part::Reasoning(_)));
        conversation.replace_parts(|part| match &**part {
            Part::Text(_) | Part::Call(_) if part.has_member("id") => {
                Some(part.with_value((**part).clone()))
            }
            _ => None,
        });
    }
}

/// Leaves out all reasoning that a provider signed or encrypted. The error does not always say
/// which is stale.
pub fn remove_signed_reasoning(conversation: &mut Conversation<'_>) {
    let is_sealed = |part: &Part<'_>| {
        matches!(
            part,
            Part::Reasoning(Reasoning {
                seal: Seal::Signed | Seal::Encrypted,
                ..
            }) | Part::ReasoningDetails {
                is_signed: true,
                ..
            }
        )
    };
    // In Responses, an item that keeps its id needs the reasoning that came before it. Written
    // anew, it has none.
    for message in conversation
        .messages()
        .iter_mut()
        .filter(|message| message.parts.iter().any(|part| is_sealed(part)))
    {
        message
            .parts
            .iter_mut()
            .filter(|part| matches!(***part, Part::Text(_) | Part::Call(_)))
            .for_each(Kept::mark_changed);
    }
    conversation.remove_parts(is_sealed);
    conversation.replace_parts(|part| match &**part {
        Part::Call(call) if part.is_signed() => {
            let signature = Some(quirks::GEMINI_STAND_IN.into());
            Some(part.with_value(Part::Call(PastCall {
                signature,
                ..call.clone()
            })))
        }
        _ => None,
    });
}
