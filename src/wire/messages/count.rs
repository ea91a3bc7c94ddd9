//! `/v1/messages/count_tokens` for a provider that has no such endpoint.

use crate::json::{Object, Raw};

const ASCII_BYTES_PER_TOKEN: usize = 4;
/// The role and the template's markers.
const TOKENS_PER_MESSAGE: usize = 4;
/// Providers scale an image down to about this many tokens, however large its file is.
const TOKENS_PER_IMAGE: usize = 1600;
/// A page of a PDF costs about as much as an image, and takes some 64 KB of base64.
const PDF_BYTES_PER_TOKEN: usize = 40;
/// A result may hold a document, which may hold blocks.
const DEEPEST_BLOCK: usize = 3;

/// The reply to the request `body`: an estimate, since the model's tokenizer is not at hand.
pub fn count_tokens(body: Raw<'_>) -> String {
    let ([system, tools], messages) = body.fields_and_items(["system", "tools"], "messages");
    let said: usize = messages.iter().map(|message| TOKENS_PER_MESSAGE + content(message.get("content"), 0)).sum();
    let declared: usize = tools.items().map(|tool| text(tool.source())).sum();
    Object::new().with("input_tokens", content(system, 0) + declared + said).to_string()
}

fn content(content: Raw<'_>, depth: usize) -> usize {
    match content.escaped() {
        Some(string) => text(string),
        None => content.items().map(|item| block(item, depth)).sum(),
    }
}

fn block(block: Raw<'_>, depth: usize) -> usize {
    let [kind, words, thinking, nested, source] = block.fields(["type", "text", "thinking", "content", "source"]);
    match &*kind.text() {
        _ if depth > DEEPEST_BLOCK => text(block.source()),
        "text" => content(words, depth + 1),
        "thinking" => content(thinking, depth + 1),
        "redacted_thinking" => 0,
        "tool_result" => TOKENS_PER_MESSAGE + content(nested, depth + 1),
        "image" => TOKENS_PER_IMAGE,
        "document" => match source.fields(["type", "data", "content"]) {
            [kind, data, _] if kind.text() == "text" => content(data, depth + 1),
            [_, data, nested] if nested.is_null() => TOKENS_PER_IMAGE.max(data.source().len() / PDF_BYTES_PER_TOKEN),
            [.., nested] => content(nested, depth + 1),
        },
        _ => text(block.source()),
    }
}

/// A character outside ASCII is about one token.
fn text(text: &str) -> usize {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    ascii.div_ceil(ASCII_BYTES_PER_TOKEN) + text.chars().count() - ascii
}
