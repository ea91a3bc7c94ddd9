//! Joins the texts of a turn's rounds into one reply.

use super::{Client, Queue, seen_in};
use crate::basics::Channel;
use crate::policy;
use crate::relay::attempt::Attempt;
use crate::retry::Seen;
use crate::turn::{Event, Transcript};

/// What stands between the texts of two rounds.
const ROUND_BREAK: &str = "\n\n";

/// What the client has of the rounds before the current one.
#[derive(Default)]
pub struct EarlierRounds {
    text: Transcript,
    /// That text ends in the middle of a line, and no content has followed it yet.
    owes_break: bool,
}

impl EarlierRounds {
    /// The break that must go out before `event`, so that "Let me look." and "Found it." do not run
    /// together.
    pub fn break_before(&mut self, event: Event<'_>) -> Option<Event<'static>> {
        let Event::Text(Channel::Content, text) = event else {
            return None;
        };
        if !std::mem::take(&mut self.owes_break) || text.starts_with(char::is_whitespace) {
            return None;
        }
        self.text.content.push_str(ROUND_BREAK);
        Some(Event::Text(Channel::Content, ROUND_BREAK))
    }

    fn add(&mut self, round: &Transcript) {
        self.text.reasoning.push_str(&round.reasoning);
        self.text.content.push_str(&round.content);
        self.owes_break = self
            .text
            .content
            .ends_with(|last: char| !last.is_whitespace());
    }
}

impl Client {
    pub fn has_earlier_content(&self) -> bool {
        !self.earlier_rounds.text.content.trim().is_empty()
    }

    /// Sends the rest of the text of `attempt`, whose calls corrigo has answered. The next round
    /// continues the reply, and may be asked for again as if it were the first.
    pub fn end_round(&mut self, attempt: &Attempt, queue: &mut Queue) {
        // The next round could complete the markup, and the policy reads each round by itself.
        if queue.holds_markup(attempt) {
            policy::cut_at_markup(&mut queue.events);
            queue.events.text(Channel::Content, ROUND_BREAK);
        }
        let has_text = queue
            .events
            .iter()
            .any(|event| seen_in(event) > Seen::Opening);
        // Words beside a call would spoil the JSON that the client asked for.
        if self.has_content() || (has_text && self.asked.format.is_none()) {
            self.write_later(|client, out| client.encode(attempt, queue, out));
        }
        self.give_up(attempt);
        self.seen = self.seen.min(Seen::Opening);
        self.earlier_rounds.add(&std::mem::take(&mut self.received));
    }

    /// What the client has received in all.
    pub fn into_received(mut self) -> Transcript {
        self.received
            .reasoning
            .insert_str(0, &self.earlier_rounds.text.reasoning);
        self.received
            .content
            .insert_str(0, &self.earlier_rounds.text.content);
        self.received
    }
}
