//! All that corrigo knows of single vendors, models and harnesses, as rows of data. The code that
//! reads a row is the same for all of them.

/// Something that a family of models needs or does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Its provider refuses a past call with no signature, and takes [`GEMINI_STAND_IN`] for one.
    SignsCalls,
    /// It leaks or drops calls once its history has ids of another form than `functions.NAME:N`.
    NumbersCalls,
}

/// Each row is a piece of a model's name, in lower case.
const MODELS: &[(&str, Quirk)] = &[("gemini", Quirk::SignsCalls), ("kimi-k2", Quirk::NumbersCalls)];

/// Whether the model of this name has `quirk`.
pub fn has(model: &str, quirk: Quirk) -> bool {
    let model = model.to_ascii_lowercase();
    MODELS.iter().any(|(piece, its)| *its == quirk && model.contains(piece))
}

/// The `extra_content` that Gemini documents for a call that it did not sign.
pub const GEMINI_STAND_IN: &str = r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

/// The members by which vLLM and SGLang are told to continue the last message.
pub const PREFILL_MEMBERS: [&str; 2] = ["continue_final_message", "add_generation_prompt"];

/// Claude Code opens `system` with this line. It can change between requests, which would defeat prefix caches.
pub const BILLING_LINE: &str = "x-anthropic-billing-header:";

/// Claude Code declares this tool only to switch on deferred loading.
pub const PLACEHOLDER_TOOL: &str = "DeferredToolPlaceholder";

/// How the types start of Anthropic's built-in tools that a client runs itself. An agent that is built
/// on one can do nothing without it.
pub const CLIENT_RUN_TOOLS: [&str; 4] = ["bash_", "text_editor_", "computer_2", "memory_"];
