//! What is special to a bridge that has Chat Completions at one end.

use crate::json::Object;
use crate::turn::conversation::Conversation;
use crate::turn::{Ending, Request};
use crate::wire::Fault;
use crate::wire::bridge::{self, uncarried};

/// Rejects what a provider of another API would ignore in silence.
pub fn before_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    match conversation.asked() {
        asked if asked.several_choices => Err(uncarried("a request for several choices")),
        asked if asked.logprobs => Err(uncarried("a request for log probabilities")),
        _ if !conversation.parameters.member("functions").is_blank() => {
            Err(uncarried("functions (use tools)"))
        }
        _ => Ok(()),
    }
}

/// Asks for the usage, with which the other APIs always end a stream.
pub fn after_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    if conversation.asked().stream {
        super::usage_chunk::ask_for(conversation);
    }
    Ok(())
}

/// Turns another API's `ending` into that of a completion. A stream has usage only if `request`
/// asks for it.
pub fn translate_ending(request: &Request, ending: &mut Ending) -> Result<(), Fault> {
    drop(bridge::take_extras(request, ending)?);
    let is_wanted = || !request.stream || super::usage_chunk::is_asked_for(request);
    if let Some(usage) = ending.usage.filter(|_| is_wanted()) {
        let counts = Object::new()
            .with("prompt_tokens", usage.input)
            .with("completion_tokens", usage.output);
        let counts = counts.with("total_tokens", usage.input.saturating_add(usage.output));
        let cached = (usage.cached > 0).then(|| Object::new().with("cached_tokens", usage.cached));
        let counts = counts.with_some("prompt_tokens_details", cached);
        ending.closing.trailing = Object::new().with("usage", counts).finish();
    }
    Ok(())
}
