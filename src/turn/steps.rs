//! Counts how far a run has gone since its user last spoke.

use super::History;
use super::conversation::{Kept, Message, Role};

impl History {
    /// The model's turns since the last message of the user.
    pub fn steps(&self) -> usize {
        let (mut steps, mut last_role) = (0, Role::Unknown);
        // The results since the model's last turn.
        let mut results = None;
        for message in &self.read_all() {
            match message.role {
                // Some clients send the text and the calls of one turn as two messages.
                Role::Assistant if last_role == Role::Assistant => {}
                Role::Assistant => (steps, results) = (steps + 1, None),
                Role::Tool => results = Some(message),
                Role::User if !results.is_some_and(|results| goes_with(message, results)) => {
                    steps = 0;
                }
                _ => {}
            }
            last_role = message.role;
        }
        steps
    }
}

/// Whether the harness wrote the user's `message`, which follows `results`: in one message with
/// them, or as `<system-reminder>…`, or to bring a picture that a result could not hold.
fn goes_with(message: &Kept<'_, Message<'_>>, results: &Kept<'_, Message<'_>>) -> bool {
    let mut texts = message.parts.iter().map(|part| part.as_text());
    message.source() == results.source()
        || texts.clone().any(|text| text.is_none())
        || texts.all(|text| text.is_some_and(|text| text.decode().trim_start().starts_with('<')))
}
