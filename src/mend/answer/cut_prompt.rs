//! Notices that a server read only part of the prompt. Ollama and LM Studio drop what does not fit
//! their window, and answer as if nothing were missing.
//!
//! The sign is the server's own count. Each word takes at least one token, so a count far under
//! the number of words means that words were left out.

use crate::basics::Usage;
use crate::settings::Settings;
use crate::turn::conversation::{Conversation, Declarations, Part, ToolKind};
use crate::turn::{Request, ToolChoice};

crate::rules! {
    /// What a provider's counts show.
    NOTES: Wire {
        CUT_PROMPT = "cut-prompt", "The provider counted far fewer prompt tokens than were sent, so it left part of the prompt out. Give the model a larger window.";
    }
}

/// No window is this small. A lower count is a placeholder, such as some gateways send.
const LEAST_REAL_COUNT: u64 = 256;
/// A request with fewer bytes than this for each counted token is not read again. Whole requests
/// have three to five.
const SUSPECT_BYTES_PER_TOKEN: u64 = 6;
/// A longer word takes a further token for each of these. That also covers scripts with no spaces.
const MOST_BYTES_PER_TOKEN: usize = 10;

/// Whether a provider that counted `usage` must have left out much of what the client `asked`.
pub fn is_cut(asked: &Request, usage: Usage, settings: &Settings) -> bool {
    let is_suspect = usage.input >= LEAST_REAL_COUNT
        && asked.body.len() as u64 / SUSPECT_BYTES_PER_TOKEN > usage.input;
    if !is_suspect {
        return false;
    }
    let mut conversation = Conversation::new(asked);
    // The client has asked the provider to shorten the history.
    let edits = conversation
        .parameters
        .member("context_management")
        .source();
    let may_truncate = conversation.parameters.member("truncation").text() == "auto";
    if may_truncate || edits.contains("clear_tool_uses") || edits.contains("compact") {
        return false;
    }
    let in_tools = if asked.choice == ToolChoice::None || !settings.tools_keep.is_empty() {
        0
    } else {
        in_descriptions(conversation.tools())
    };
    // What stands before a compacted history, which is signed, no longer counts.
    let parts = asked.history.newest_first().map(|(_, part)| part);
    let parts = parts.take_while(|part| !(matches!(part, Part::Foreign(_)) && part.is_signed()));
    let in_messages: usize = parts
        .map(|part| in_part(&part, settings.tool_result_budget))
        .sum();
    usage.input < (in_tools + in_messages) as u64 * 3 / 4
}

/// Reasoning and images are left out, since providers differ in how they count them.
fn in_part(part: &Part<'_>, result_budget: Option<usize>) -> usize {
    let most = result_budget
        .filter(|_| matches!(part, Part::Result(_)))
        .unwrap_or(usize::MAX);
    let in_text = |text: &str| least_tokens(&text[..text.floor_char_boundary(most)]);
    match part {
        Part::Call(call) => least_tokens(&call.arguments),
        _ => part
            .texts()
            .into_iter()
            .map(|text| in_text(&text.decode()))
            .sum(),
    }
}

/// Schemas are left out, since servers rewrite them, and so are tools that are loaded on demand.
fn in_descriptions(tools: &Declarations<'_>) -> usize {
    let loaded = tools
        .iter()
        .filter(|tool| !tool.source().get("defer_loading").is_true());
    let in_tool = loaded.map(|tool| match &tool.kind {
        ToolKind::Namespace(inner) => in_descriptions(inner),
        _ => least_tokens(&tool.description.clone().decode()),
    });
    in_tool.sum()
}

/// For example 4 for `let total = a + b;`, which real tokenizers make 7 of.
fn least_tokens(text: &str) -> usize {
    let words = text
        .as_bytes()
        .split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    words
        .map(|word| word.len().div_ceil(MOST_BYTES_PER_TOKEN))
        .sum()
}
