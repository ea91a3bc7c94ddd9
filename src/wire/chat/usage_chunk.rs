//! The chunk with a stream's token counts, which a provider sends only if it is asked to.

use crate::basics::Api;
use crate::json::Raw;
use crate::turn::Request;
use crate::turn::conversation::Conversation;
use crate::wire::sse::Frame;

/// Whether `request` asks for a stream that will have no counts. The other APIs always send them.
pub fn is_missing_for(request: &Request) -> bool {
    request.stream && request.api() == Api::Chat && !is_asked_for(request)
}

/// Asks the provider for the chunk.
pub fn ask_for(conversation: &mut Conversation<'_>) {
    conversation
        .parameters
        .set_member("stream_options.include_usage", true);
}

/// Whether `frame` is that chunk, as `data: {"choices": [], "usage": {…}}` is. A client that did
/// not ask for it may read `choices[0]` of every chunk.
pub fn is(frame: &[u8]) -> bool {
    let Some(data) = str::from_utf8(frame)
        .ok()
        .and_then(|frame| Frame::parse(frame).data)
    else {
        return false;
    };
    let [choices, usage] = Raw::new(&data).fields(["choices", "usage"]);
    choices.is_blank() && usage.is_object()
}

/// Whether the client itself asks for the chunk.
pub(super) fn is_asked_for(request: &Request) -> bool {
    request
        .member("stream_options")
        .get("include_usage")
        .is_true()
}
