//! Text that a harness runs as a call by itself.
//!
//! Qwen Code runs `<invoke name="bash">…</invoke>` wherever a turn's content has it, also where
//! corrigo took it for an example or was told to leave it. So text is held from that opener on,
//! and goes out only if the policy would allow the tool with any arguments.

use std::borrow::Cow;

use super::{Check, Finding};
use crate::basics::Channel;
use crate::json::Raw;
use crate::quirks::RUN_AS_TEXT;
use crate::turn::{Closing, Event, Events, HeldItem};

/// Text that keeps ending in `<` is searched again with each chunk up to this size, and then held.
const MOST_SEARCHED: usize = 4096;
const LONGEST_NAME: usize = 256;

impl Check<'_> {
    /// Whether text must be searched for markup. A client that declares no tool runs none.
    pub fn reads_text(self) -> bool {
        self.policy.can_deny() && self.may_have_tools()
    }

    /// The denial of the first markup that the policy does not allow, in `events`, then in `rest`,
    /// and then in the blocks that wait in `closing`.
    pub fn judge_text(self, events: &Events, rest: &str, closing: &Closing) -> Option<Finding> {
        let content = || content_of(events) + rest + &held_content(closing);
        let content = self.reads_text().then(content)?;
        let mut names = content.split(RUN_AS_TEXT).skip(1).filter_map(tool_named);
        names.find_map(|name| self.judge_name(name))
    }
}

/// Whether `events` must wait because their content has the opener, or ends in a part of it.
/// `is_sure` remembers the former, so that a long text is not searched again.
pub fn may_start_markup(events: &Events, is_sure: &mut bool) -> bool {
    if *is_sure {
        return true;
    }
    let content = content_of(events);
    let ends_in_part = (1..RUN_AS_TEXT.len()).any(|end| content.ends_with(&RUN_AS_TEXT[..end]));
    *is_sure = content.contains(RUN_AS_TEXT) || (ends_in_part && events.bytes() > MOST_SEARCHED);
    *is_sure || ends_in_part
}

/// Drops all of `events` from the first opener on.
pub fn cut_at_markup(events: &mut Events) {
    let Some(mut room) = content_of(events).find(RUN_AS_TEXT) else {
        return;
    };
    for event in std::mem::take(events).iter() {
        let text = text_of(event);
        if text.len() > room {
            if let Event::Text(channel, _) = event {
                events.text(channel, &text[..room]);
            }
            return;
        }
        room -= text.len();
        events.push(event);
    }
}

/// The tool in ` name="bash">`, which follows an opener.
fn tool_named(markup: &str) -> Option<&str> {
    let markup = markup.trim_start_matches(|letter: char| !letter.is_alphanumeric());
    let name = markup.strip_prefix("name")?;
    let name = name.trim_start_matches(['=', ' ', '"', '\'']);
    let name = name.split(['"', '\'', '>']).next()?;
    Some(name[..name.floor_char_boundary(LONGEST_NAME)].trim())
}

fn content_of(events: &Events) -> String {
    events.iter().map(text_of).collect()
}

/// The content of the blocks that came after a call and passed the stages by, as cited text does.
fn held_content(closing: &Closing) -> String {
    let blocks = closing.held.iter().filter_map(|item| match item {
        HeldItem::Block(block) => Some(Raw::new(block)),
        HeldItem::Call => None,
    });
    blocks
        .filter(|block| matches!(&*block.get("type").text(), "text" | "message"))
        .flat_map(|block| [block].into_iter().chain(block.get("content").items()))
        .map(|part| part.get("text").text())
        .collect()
}

/// What `event` adds to the content. Text that has citations, or stands beside a part of an unknown
/// type, passes the stages by in a foreign event.
fn text_of(event: Event<'_>) -> Cow<'_, str> {
    let foreign = match event {
        Event::Text(Channel::Content, text) => return text.into(),
        Event::Foreign(foreign) => Raw::new(foreign.json),
        _ => return Cow::default(),
    };
    let [kind, delta, block, choices] =
        foreign.fields(["type", "delta", "content_block", "choices"]);
    match &*kind.text() {
        "content_block_start" if !block.get("citations").is_blank() => block.get("text").text(),
        "content_block_delta" => delta.get("text").text(),
        "response.output_text.delta" => delta.text(),
        _ => (choices.items())
            .map(|choice| choice.get("delta").get("content"))
            .flat_map(|content| [content].into_iter().chain(content.items()))
            .map(|part| part.as_str().unwrap_or_else(|| part.get("text").text()))
            .collect::<String>()
            .into(),
    }
}
