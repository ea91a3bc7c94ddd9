//! All that corrigo knows of single vendors, models and harnesses, as rows of data. The code that
//! reads a row is the same for all of them.

pub mod failures;
pub mod rejections;

/// Something that a family of models needs or does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Its provider refuses a past call with no signature, and takes [`GEMINI_STAND_IN`] for one.
    SignsCalls,
    /// It leaks or drops calls once its history has ids of another form than `functions.NAME:N`.
    NumbersCalls,
    /// Its provider takes empty reasoning for none.
    NeedsSomeReasoning,
    /// Ollama takes a level of effort for it, and not only whether it is to think.
    ThinksByLevel,
    /// Its template writes `<think>`, so its content starts inside a thought.
    StartsInThought,
}

/// Each row has the pieces that a model's name must hold, in lower case and without punctuation.
const MODELS: &[(&[&str], Quirk)] = &[
    (&["gemini"], Quirk::SignsCalls),
    (&["gptoss"], Quirk::ThinksByLevel),
    (&["kimik2"], Quirk::NumbersCalls),
    (&["kimi"], Quirk::NeedsSomeReasoning),
    (&["deepseekr1"], Quirk::StartsInThought),
    (&["qwq"], Quirk::StartsInThought),
    (&["qwen3", "thinking"], Quirk::StartsInThought),
    (&["minimaxm2"], Quirk::StartsInThought),
    (&["step35"], Quirk::StartsInThought),
];

/// Whether the model of this name has `quirk`.
pub fn has(model: &str, quirk: Quirk) -> bool {
    let mut name = model.to_ascii_lowercase();
    name.retain(|character| character.is_ascii_alphanumeric());
    let holds = |piece: &&str| name.contains(piece);
    MODELS
        .iter()
        .any(|(pieces, its)| *its == quirk && pieces.iter().all(holds))
}

/// The `extra_content` that Gemini documents for a call that it did not sign.
pub const GEMINI_STAND_IN: &str =
    r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

/// Whether the `extra_content` of a call is only that stand-in, however a client has spaced it.
pub fn is_stand_in(extra_content: &str) -> bool {
    extra_content.contains("skip_thought_signature_validator")
}

/// The members by which vLLM and SGLang are told to continue the last message.
pub const PREFILL_MEMBERS: [&str; 2] = ["continue_final_message", "add_generation_prompt"];

/// Claude Code opens `system` with this line. It can change between requests, which would defeat
/// prefix caches.
pub const BILLING_LINE: &str = "x-anthropic-billing-header:";

/// The Vercel AI SDK has this in its `User-Agent`. It refers to earlier answers by their ids.
pub const REFERS_BY_ID: &str = "ai-sdk/";

/// Claude Code declares this tool only to switch on deferred loading.
pub const PLACEHOLDER_TOOL: &str = "DeferredToolPlaceholder";

/// The tools whose arguments are another call, as `{"name": …, "arguments": …}`. Qwen Code calls
/// its deferred tools so.
pub const CALL_WRAPPERS: [&str; 2] = ["tool_call", "use_tool"];

/// What opens the markup that Qwen Code runs by itself if it finds it in the content.
pub const RUN_AS_TEXT: &str = "<invoke";

/// Whether Anthropic's built-in tool of the type `kind` is one that a client runs itself. An agent
/// that is built on one can do nothing without it.
pub fn is_run_by_client(kind: &str) -> bool {
    ["bash_", "text_editor_", "computer_2", "memory_"]
        .iter()
        .any(|stem| kind.starts_with(stem))
}

/// What a provider says by a finish reason.
#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    /// The model ended its answer.
    Stop,
    /// The model ended with calls.
    Calls,
    /// The token limit or the context window cut the turn.
    Length,
    /// A content filter cut the turn, or the model refused.
    Filtered,
    /// The provider's own loop detector cut the turn.
    Loop,
    /// The turn is sound but has no end: the client asks for the rest, or only had Ollama load a
    /// model.
    Paused,
    /// The provider gave up.
    Failed,
}

/// Each meaning with its spellings, which match in any case. Gateways pass on another API's words,
/// so one table serves all APIs.
pub const FINISH_REASONS: [(Meaning, &[&str]); 7] = [
    (
        Meaning::Stop,
        &[
            "stop",
            "end_turn",
            "stop_sequence",
            "eos",
            "eos_token",
            "end",
            "complete",
            "completed",
        ],
    ),
    (
        Meaning::Calls,
        &["tool_calls", "tool_use", "tool_call", "function_call"],
    ),
    (
        Meaning::Length,
        &[
            "length",
            "max_tokens",
            "max_output_tokens",
            "model_length",
            "model_context_window_exceeded",
            "token_limit",
        ],
    ),
    (
        Meaning::Filtered,
        &[
            "content_filter",
            "refusal",
            "content_filtered",
            "guardrail_intervened",
            "sensitive",
            "safety",
            "recitation",
            "blocklist",
            "prohibited_content",
            "spii",
        ],
    ),
    (Meaning::Loop, &["repetition"]),
    (
        Meaning::Paused,
        &[
            "pause_turn",
            "compaction",
            "queued",
            "in_progress",
            "load",
            "unload",
        ],
    ),
    (
        Meaning::Failed,
        &[
            "error",
            "abort",
            "aborted",
            "cancelled",
            "canceled",
            "timeout",
            "network_error",
            "server_error",
            "internal_error",
            "insufficient_system_resource",
        ],
    ),
];

/// The items of Responses that only a provider runs. xAI gives them a `call_id` all the same.
pub const HOSTED_CALLS: [&str; 6] = [
    "web_search_call",
    "x_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
];

/// What servers of Chat Completions call the model's reasoning. corrigo writes the first.
pub const REASONING_MEMBERS: [&str; 2] = ["reasoning_content", "reasoning"];

/// The members of a choice in which vLLM and SGLang name the stop sequence that ended it.
pub const STOP_SEQUENCE_MEMBERS: [&str; 2] = ["stop_reason", "matched_stop"];

/// The members of a choice that hold its finish reason. OpenRouter adds the second.
pub const FINISH_REASON_MEMBERS: [&str; 2] = ["finish_reason", "native_finish_reason"];

/// The names for the tokens that were read from a cache, written to one, and spent on reasoning.
/// Each is a member of `usage`, or of one of its objects whose name ends in `_details`.
pub const USAGE_PARTS: [&[&str]; 3] = [
    &[
        "cached_tokens",
        "num_cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
    ],
    &[
        "cache_write_tokens",
        "cache_creation_input_tokens",
        "cache_creation_tokens",
    ],
    &["reasoning_tokens"],
];

/// Words, in lower case, of a 500 that the request caused and that says nothing of the server's
/// health. llama.cpp answers so to broken JSON in a history, to an image and to a template's
/// exception; Ollama to a call that it cannot parse, and to a prompt that does not fit.
pub const REQUESTS_OWN_FAULTS: &[&str] = &[
    "failed to parse",
    "parse error",
    "parse_error",
    "error parsing",
    "syntax error",
    "invalid character",
    "unexpected end of json",
    "image input",
    "not supported",
    "is required",
    "jinja",
    "template",
    "no user query found",
    "context size",
    "context length",
];
