//! `/v1/messages/count_tokens` for a provider that has no such endpoint.

use super::read::read_content;
use crate::json::{Object, Raw};
use crate::turn::conversation::{Kept, Part, Parts, Reasoning};

const ASCII_BYTES_PER_TOKEN: usize = 4;
/// The role and the template's markers.
const TOKENS_PER_MESSAGE: usize = 4;
/// Providers scale an image down to about this many tokens, however large its file is.
const TOKENS_PER_IMAGE: usize = 1600;
/// A page of a PDF costs about as much as an image, and takes some 64 KB of base64.
const PDF_BYTES_PER_TOKEN: usize = 40;

/// The reply to the request `body`: an estimate, since the model's tokenizer is not at hand.
pub fn count_tokens(body: Raw<'_>) -> String {
    let [system, tools, messages] = body.fields(["system", "tools", "messages"]);
    let content = |content| tokens(&read_content(content, 0));
    let said: usize = messages
        .items()
        .map(|message| TOKENS_PER_MESSAGE + content(message.get("content")))
        .sum();
    let declared: usize = tools.items().map(|tool| text(tool.source())).sum();
    Object::new()
        .with("input_tokens", content(system) + declared + said)
        .finish()
}

fn tokens(parts: &Parts<'_>) -> usize {
    let of_part = |part: &Kept<'_, Part<'_>>| match &**part {
        Part::Text(words) | Part::Reasoning(Reasoning { text: words, .. }) => text(words.source()),
        Part::Result(result) => TOKENS_PER_MESSAGE + tokens(&result.parts),
        Part::Document(parts) => tokens(parts),
        Part::File(file) => TOKENS_PER_IMAGE.max(file.data.source().len() / PDF_BYTES_PER_TOKEN),
        // Only images and documents have a `source`, whether or not their data is in the request.
        _ if part.source().get("source").is_object() => TOKENS_PER_IMAGE,
        _ => text(part.source().source()),
    };
    parts.iter().map(of_part).sum()
}

/// A character outside ASCII is about one token.
fn text(text: &str) -> usize {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    ascii.div_ceil(ASCII_BYTES_PER_TOKEN) + text.chars().count() - ascii
}
