//! Edits that bring a history into the order that chat templates want.
//!
//! Each edit leaves a message where it stands. Moving a late system message to the front, as many
//! fixes do, would change the start of the prompt whenever the harness adds one, and the server
//! would read all of it again.

use crate::turn::conversation::{Kept, Message, Messages, Part, Parts, Role};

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
            (Role::User, _) if !waiting.is_empty() => drop(message.parts.splice(..0, waiting.drain(..))),
            (Role::Assistant, [.., last]) if last.calls().next().is_some() => {}
            (Role::Assistant, _) => push_user(messages, &mut waiting),
            _ => {}
        }
        messages.push(message);
    }
    push_user(messages, &mut waiting);
}

fn push_user<'a>(messages: &mut Messages<'a>, parts: &mut Parts<'a>) {
    if !parts.is_empty() {
        messages.push(Message { role: Role::User, parts: std::mem::take(parts) }.into());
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
            Role::Tool if message.parts.iter().any(|result| result.inner().iter().any(is_media)) => {
                for parts in message.parts.iter_mut().filter_map(|result| result.inner_mut()) {
                    let count = media.len();
                    media.extend(parts.extract_if(.., |part| is_media(part)));
                    if parts.is_empty() && media.len() > count {
                        parts.push(Part::text("The result is attached to the next message.").into());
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
