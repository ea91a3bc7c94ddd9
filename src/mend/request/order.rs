//! Edits that bring a history into the order that chat templates want.
//!
//! Each edit leaves a message where it stands. Moving a late system message to the front, as many
//! fixes do, would change the start of the prompt whenever the harness adds one, and the server
//! would read all of it again.

use crate::turn::conversation::{Kept, Message, Messages, Part, Parts, Role};

/// What stands where a template wants a message and the history has none.
const ASSISTANT_FILLER: &str = "OK.";
const USER_FILLER: &str = "Continue.";

/// Joins the leading system and developer messages into one system message. A later one joins the
/// user's words beside it, or becomes a user message itself.
pub fn system_first(messages: &mut Messages<'_>) {
    // Late system text that waits for the results of the calls before it.
    let mut waiting = Parts::new();
    for mut message in std::mem::take(messages) {
        let is_text = message.parts.iter().all(|part| part.as_text().is_some());
        match (message.role, messages.as_mut_slice()) {
            (Role::System, []) if is_text => {}
            (Role::Developer, []) if is_text => message.role = Role::System,
            (Role::System | Role::Developer, earlier) => {
                let parts = match earlier {
                    [only] if only.role == Role::System && is_text => &mut only.parts,
                    [.., last] if last.role == Role::User => &mut last.parts,
                    _ => &mut waiting,
                };
                parts.append(&mut message.parts);
                continue;
            }
            (Role::User, _) if !waiting.is_empty() => {
                drop(message.parts.splice(..0, waiting.drain(..)))
            }
            (Role::Assistant, [.., last]) if last.has_calls() => {}
            (Role::Assistant, _) => push_user(messages, &mut waiting),
            _ => {}
        }
        messages.push(message);
    }
    push_user(messages, &mut waiting);
}

fn push_user<'a>(messages: &mut Messages<'a>, parts: &mut Parts<'a>) {
    if !parts.is_empty() {
        messages.push(
            Message {
                role: Role::User,
                parts: std::mem::take(parts),
            }
            .into(),
        );
    }
}

/// Joins neighbouring messages of one of the `roles`.
pub fn join_neighbours(messages: &mut Messages<'_>, roles: &[Role]) {
    messages.dedup_by(|next, earlier| {
        let are_one = next.role == earlier.role && roles.contains(&next.role);
        if are_one {
            earlier.parts.append(&mut next.parts);
        }
        are_one
    });
}

/// Moves the images and files in results to the user's next message, since the tool messages of
/// Chat Completions hold only text.
pub fn media_after_results(messages: &mut Messages<'_>) {
    let is_media = |part: &Kept<'_, Part<'_>>| part.as_text().is_none();
    let mut media = Parts::new();
    for mut message in std::mem::take(messages) {
        match message.role {
            Role::Tool
                if message
                    .parts
                    .iter()
                    .any(|result| result.inner().iter().any(is_media)) =>
            {
                for parts in message
                    .parts
                    .iter_mut()
                    .filter_map(|result| result.inner_mut())
                {
                    let count = media.len();
                    media.extend(parts.extract_if(.., |part| is_media(part)));
                    if parts.is_empty() && media.len() > count {
                        parts
                            .push(Part::text("The result is attached to the next message.").into());
                    }
                }
            }
            Role::Tool => {}
            Role::User if !media.is_empty() => drop(message.parts.splice(..0, media.drain(..))),
            _ => push_user(messages, &mut media),
        }
        messages.push(message);
    }
    push_user(messages, &mut media);
}

/// Gives each developer message the role `system`, where it stands.
pub fn developer_as_system(messages: &mut Messages<'_>) {
    messages
        .iter_mut()
        .filter(|message| message.role == Role::Developer)
        .for_each(|message| message.role = Role::System);
}

/// Makes user text of all system text.
pub fn system_as_user(messages: &mut Messages<'_>) {
    if messages.iter().any(|message| message.role.is_system()) {
        system_first(messages);
        messages
            .iter_mut()
            .filter(|message| message.role == Role::System)
            .for_each(|message| message.role = Role::User);
        join_neighbours(messages, &[Role::User]);
    }
}

/// Puts a short answer between results and the user's next words.
pub fn answer_results(messages: &mut Messages<'_>) {
    if messages
        .windows(2)
        .any(|pair| pair[0].role == Role::Tool && pair[1].role.is_system())
    {
        system_first(messages);
    }
    for message in std::mem::take(messages) {
        if message.role == Role::User && messages.last().is_some_and(|last| last.role == Role::Tool)
        {
            messages.push(Message::made(
                Role::Assistant,
                [Part::text(ASSISTANT_FILLER)],
            ));
        }
        messages.push(message);
    }
}

/// Makes the user and the model take turns, the user first. Mistral's templates pass over calls and
/// results as they count, so "user, call, result, user" needs an answer before the second user.
pub fn alternate(messages: &mut Messages<'_>) {
    messages.retain(|message| !super::content::says_nothing(message));
    system_first(messages);
    join_neighbours(messages, &[Role::User, Role::Assistant]);
    let mut is_users_turn = true;
    for message in std::mem::take(messages) {
        match message.role {
            Role::User if !is_users_turn => messages.push(Message::made(
                Role::Assistant,
                [Part::text(ASSISTANT_FILLER)],
            )),
            Role::Assistant if is_users_turn => {
                messages.push(Message::made(Role::User, [Part::text(USER_FILLER)]))
            }
            _ => {}
        }
        if matches!(message.role, Role::User | Role::Assistant) {
            is_users_turn = message.role == Role::Assistant && !message.has_calls();
        }
        messages.push(message);
    }
}

/// Tells the model to continue, if its own finished answer ends the history. An unfinished one,
/// such as `{"name":`, is a prefill, and a new answer would not be the continuation that the client
/// expects.
pub fn end_with_user(messages: &mut Messages<'_>) {
    let last_text = messages
        .last()
        .filter(|last| last.role == Role::Assistant)
        .and_then(|last| last.parts.last()?.as_text());
    if last_text.is_some_and(|text| text.decode().trim_end().ends_with(['.', '!', '?', '。'])) {
        messages.push(Message::made(Role::User, [Part::text(USER_FILLER)]));
    }
}
