//! The words in which servers reject a request, or report a call that they could not read.
//!
//! A row is a list of terms that must all occur in the error, in lower case, and a term is a list
//! of alternatives with `|` between them. The rows name a kind of cause and not one server's
//! sentence. They can afford to be loose, because a mend runs only if the request really has that
//! cause.

use serde::{Deserialize, Serialize};

/// Why a server rejects a request. The mends run in this order, whatever order they were found in,
/// so that every replica sends the same bytes. The manual describes each under its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(
    missing_docs,
    reason = "each has a rule of its name, which says what it is"
)]
pub enum Cause {
    StaleSignature,
    ToolTypes,
    BuiltInTools,
    SchemaShape,
    SchemaKeywords,
    SchemaBounds,
    SchemaReferences,
    PastArguments,
    PastNames,
    Images,
    Files,
    EmptyMessage,
    UnpairedCalls,
    ParallelCalls,
    CallIds,
    PromptedTools,
    DeveloperRole,
    LateSystem,
    SystemRole,
    UserAfterResult,
    Alternation,
    LastMessage,
    PlainContent,
    ReasoningRequired,
    SignatureRequired,
    LimitName,
    OutputLimit,
    EffortLevel,
    Hint,
}

use Cause::*;

/// The ways to say that something is not taken.
const NOT_TAKEN: &str = "support|not permitted|not allowed|not accepted|unknown|unrecognized|unrecognised|unexpected|extra \
    |extra_|deprecated|cannot|can't|forbidden|only|not enabled|not available|not recognized|disallowed|not a valid|no such|additional propert";
const TEMPLATE: &str = "jinja|template|raise_exception";
const SCHEMA: &str =
    "schema|function.parameters|function_declarations|.parameters|tool parameter|parameters for";

/// Each cause with a row that calls for it. Of the causes that a request has, the first here is
/// mended first.
pub const REJECTIONS: &[(Cause, &[&str])] = &[
    (
        PromptedTools,
        &[
            "does not support tools|doesn't support tools|not support tool use|support tool use|not support function call\
        |not support tool call|tools param requires|enable-auto-tool-choice|tool-call-parser",
        ],
    ),
    (
        PromptedTools,
        &[
            "tools is|tools are|tool use is|tool calling is|tool calls are|function calling is|function call is|'tools' is|`tools` is\
        |`tool calling` is",
            "is not supported|are not supported|not enabled|unsupported",
            "model|template",
        ],
    ),
    (
        SignatureRequired,
        &[
            "thought_signature|thought signature|thoughtsignature",
            "missing|required",
        ],
    ),
    (
        StaleSignature,
        &[
            "signature|encrypted content|encrypted_content|redacted_thinking",
            "invalid|verif|decrypt|corrupt|expired|not valid",
        ],
    ),
    (
        ReasoningRequired,
        &[
            "reasoning_content|thinking|reasoning",
            "passed back|pass back|missing|is required|must be provided|must be included|must include",
        ],
    ),
    (
        PastArguments,
        &[
            "argument",
            "json|invalid|parse|valid|object|malformed|mapping|dict",
        ],
    ),
    // Python's words for bad JSON, from servers that decode past arguments for their templates.
    (
        PastArguments,
        &[
            "expecting value|expecting ','|expecting ':'|expecting property name|unterminated string|extra data|invalid control character\
        |invalid \\escape|item pairs from a mapping|eof while parsing|unexpected end of json|tool_use.input|has no attribute 'items'\
        |value looks like object",
        ],
    ),
    (
        CallIds,
        &[
            "call id|call_id|call ids|calls[].id|tool_use.id|tool_use_id|tool_use` ids|tool_use ids|].id|.id:",
            "length|alphanumeric|a-z|pattern|too long|characters|unique|duplicate|format",
        ],
    ),
    (
        PastNames,
        &[
            "name",
            "tool_calls|tool_use|function|input[",
            "pattern|characters|too long|a-z|length|invalid",
        ],
    ),
    (
        ParallelCalls,
        &[
            "single tool|one tool call|one tool-call|one function call|multiple tool calls|parallel tool calls",
        ],
    ),
    (
        UnpairedCalls,
        &[
            "tool_call_id|tool_use_id|tool call id|call_id|tool_result|tool result|tool output|tool response|tool message|function response\
        |function calls and responses|function call output|role 'tool'|role \"tool\"|role `tool`|tool role|function_call_output|tool id",
            "follow|without|not found|no tool|preced|previous|same number|unexpected|correspond|match|missing|respon|must|no matching|number of",
        ],
    ),
    (
        EmptyMessage,
        &[
            "assistant|message|content|text",
            "empty|either|must be set|is required|must have|must contain|non-whitespace|at least 1|blank",
        ],
    ),
    (DeveloperRole, &["developer"]),
    (
        DeveloperRole,
        &[
            "role",
            "unexpected|invalid|incorrect|unknown|unsupported|not support|must be|one of|should be|expected|illegal",
        ],
    ),
    (
        LateSystem,
        &[
            "system",
            "beginning|first|only one|single|start|after role|got system|multiple|position|at most one|more than one|only once|last",
        ],
    ),
    (
        SystemRole,
        &[
            "system|developer instruction",
            "not support|unsupported|not enabled|not allowed|not permitted",
        ],
    ),
    (
        UserAfterResult,
        &[
            "after role 'tool'|after role tool|after a tool|after tool|follow a tool|after a function response|follow tool",
        ],
    ),
    (
        LastMessage,
        &[
            "prefill|last role|last message|final message|end with|ends with",
            "user|assistant",
        ],
    ),
    (
        Alternation,
        &[
            "alternat|consecutive|successive|in a row|interleave|no user query|start with a user|begin with a user|first message must\
        |immediately after a user|more assistant messages",
        ],
    ),
    (
        Images,
        &[
            "image|vision|multimodal|multi-modal|mmproj",
            "support|unknown variant|not enabled|cannot|can't|invalid|not a multi|text-only|only text|not allowed|not accept|capab",
        ],
    ),
    (
        Files,
        &[
            "invalid message format|content[].type|file|pdf|document|part type|content type",
            "support|unknown|invalid|expected|not allowed",
        ],
    ),
    (
        PlainContent,
        &[
            "content",
            "must be a string|valid string|expected a string|expected string|should be a string|type string|not be null|cannot be null|got null|nonetype|only concatenate str",
        ],
    ),
    (
        ToolTypes,
        &[
            "tools.|tools[|tool type|tool.type|custom|namespace|type of tool|only function",
            "type|support|variant",
        ],
    ),
    (BuiltInTools, &["tool", "type|support|variant"]),
    (
        SchemaBounds,
        &[
            "grammar|pattern|regex|maxlength|minlength|maxitems|minitems|schema conversion|repetition|too many states|too complex",
        ],
    ),
    (
        SchemaReferences,
        &[
            "$ref|$defs|definitions",
            "unknown|support|cannot find|resolv|not allowed|not permitted",
        ],
    ),
    (
        SchemaKeywords,
        &[
            SCHEMA,
            "unknown name|unknown field|unknown key|cannot find field|not permitted|not allowed|support|not a valid format",
        ],
    ),
    (SchemaShape, &[SCHEMA]),
    (SchemaKeywords, &[SCHEMA]),
    (SchemaBounds, &[SCHEMA]),
    (OutputLimit, &["token|length"]),
    (
        LimitName,
        &[
            "max_tokens|max_completion_tokens",
            "unsupported|not supported|instead|unknown|unrecognized|not permitted|extra",
        ],
    ),
    (
        EffortLevel,
        &["effort|think value|thinking level|reasoning level"],
    ),
    (Hint, &[NOT_TAKEN]),
    // Anthropic wants a signed block here, which nobody can make up.
    (Hint, &["expected `thinking`"]),
    // A template that fails in words of its own most often fails on one of these, and none loses
    // anything.
    (DeveloperRole, &[TEMPLATE]),
    (LateSystem, &["jinja|template|role"]),
    (PastArguments, &[TEMPLATE]),
    (UnpairedCalls, &[TEMPLATE]),
    (PlainContent, &[TEMPLATE]),
    (EmptyMessage, &[TEMPLATE]),
    (
        Alternation,
        &["jinja|template|order of|message order|message sequence"],
    ),
];

/// A template with no place for results says no more than this. It calls for prompted tools only if
/// the history has results, and making the roles alternate has not helped.
pub const NO_PLACE_FOR_RESULTS: &[&str] =
    &["must alternate|only user and assistant|only user, system and assistant"];

/// The statuses of a rejection that can be the request's fault. llama.cpp answers 500, a router
/// 404, and an error inside a stream counts as 502.
pub const REJECTING_STATUSES: [u16; 7] = [400, 404, 415, 422, 500, 501, 502];

/// Members of a request that only advise the server, so that leaving one out changes no meaning.
/// Each has the word by which an error names it. The members of `messages` and `tools` are sought
/// at any depth.
pub const HINTS: &[(&str, &str)] = &[
    ("reasoning_effort", "reasoning_effort"),
    ("effort", "reasoning.effort"),
    ("effort", "output_config.effort"),
    ("output_config", "output_config.effort"),
    ("thinking", "reasoning_effort"),
    ("thinking", "reasoning"),
    ("thinking", "think"),
    ("thinking", "thinking"),
    ("thinking", "output_config.effort"),
    ("reasoning", "reasoning_effort"),
    ("reasoning", "reasoning"),
    ("summary", "reasoning.summary"),
    ("verbosity", "text.verbosity"),
    ("verbosity", "verbosity"),
    ("include", "include"),
    ("enable_thinking", "enable_thinking"),
    ("chat_template_kwargs", "chat_template_kwargs"),
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("top_k", "top_k"),
    ("min_p", "min_p"),
    ("seed", "seed"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("repetition_penalty", "repetition_penalty"),
    ("penalty", "frequency_penalty"),
    ("penalty", "presence_penalty"),
    ("parallel_tool_calls", "parallel_tool_calls"),
    ("stream_options", "stream_options"),
    ("store", "store"),
    ("user", "user"),
    ("metadata", "metadata"),
    ("client_metadata", "client_metadata"),
    ("service_tier", "service_tier"),
    ("safety_identifier", "safety_identifier"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("prompt_cache_retention", "prompt_cache_retention"),
    ("context_management", "context_management"),
    ("cache_control", "cache_control"),
    ("cache_control", "messages.cache_control"),
    ("cache_control", "tools.cache_control"),
    ("strict", "tools.strict"),
    ("eager_input_streaming", "tools.eager_input_streaming"),
    ("input_examples", "tools.input_examples"),
    ("defer_loading", "tools.defer_loading"),
    ("reasoning_content", "messages.reasoning_content"),
    ("reasoning", "messages.reasoning"),
    ("reasoning_details", "messages.reasoning_details"),
    (
        "provider_specific_fields",
        "messages.provider_specific_fields",
    ),
    ("annotations", "messages.annotations"),
    ("refusal", "messages.refusal"),
    ("parsed", "messages.parsed"),
    ("index", "messages.index"),
    ("caller", "messages.caller"),
    ("phase", "messages.phase"),
    ("status", "messages.status"),
    // corrigo's own, by which it reads a server's tokens.
    ("logprobs", "logprobs"),
    ("n_probs", "n_probs"),
];

/// The levels of effort, from the least.
pub const EFFORT_LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// Keywords of JSON Schema that many providers do not know. They only narrow what a model may
/// write, and its call is still checked against the client's own schema.
pub const RARE_KEYWORDS: &[&str] = &[
    "$schema",
    "$id",
    "$comment",
    "propertyNames",
    "uniqueItems",
    "patternProperties",
    "unevaluatedProperties",
    "unevaluatedItems",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "contains",
    "minProperties",
    "maxProperties",
    "contentEncoding",
    "contentMediaType",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "not",
    "if",
    "then",
    "else",
];
/// Keywords that most providers know, and which go only if the error names them.
pub const COMMON_KEYWORDS: &[&str] = &[
    "additionalProperties",
    "format",
    "default",
    "title",
    "minimum",
    "maximum",
    "nullable",
    "prefixItems",
];
/// Keywords that llama.cpp's grammar cannot hold when they are large or unanchored.
pub const BOUND_KEYWORDS: &[&str] = &["pattern", "minLength", "maxLength", "minItems", "maxItems"];

/// How a server reports a call that its own parser could not read.
#[derive(Debug)]
pub struct Swallowing {
    /// The words of its error.
    pub signs: &'static [&'static str],
    /// Where the model's own words are.
    pub words: ModelsWords,
    /// What helps in a second attempt.
    pub detour: Detour,
}

/// Where an error holds what the model wrote.
#[derive(Clone, Copy, Debug)]
pub enum ModelsWords {
    /// It does not.
    Nowhere,
    /// In this member of the error object.
    Member(&'static str),
    /// In the message, from the first `: ` after this text.
    After(&'static str),
    /// The arguments alone are in the message, between these two texts.
    ArgumentsBetween(&'static str, &'static str),
}

/// A way round a server's parser.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detour {
    /// There is none.
    #[default]
    None,
    /// With `tool_choice: "none"`, llama.cpp still renders the tools, and the call arrives as text.
    ParserOff,
    /// With `logprobs`, Ollama sends the tokens of a call that it then deletes.
    Tokens,
}

/// The first row that matches counts.
pub const SWALLOWINGS: &[Swallowing] = &[
    Swallowing {
        signs: &["tool_use_failed|failed to call a function|tool call validation failed"],
        words: ModelsWords::Member("failed_generation"),
        detour: Detour::None,
    },
    Swallowing {
        signs: &["failed to parse input at pos"],
        words: ModelsWords::After("at pos"),
        detour: Detour::ParserOff,
    },
    Swallowing {
        signs: &["model produced output|model output", "does not match"],
        words: ModelsWords::Nowhere,
        detour: Detour::ParserOff,
    },
    Swallowing {
        signs: &["error parsing tool call"],
        words: ModelsWords::ArgumentsBetween("raw='", "', err="),
        detour: Detour::Tokens,
    },
    Swallowing {
        signs: &[
            "xml syntax error|failed to parse xml|expected element type <|tool call parsing failed",
        ],
        words: ModelsWords::Nowhere,
        detour: Detour::Tokens,
    },
    Swallowing {
        signs: &[
            "malformed_function_call|malformed function call|invalid sequence as part of tooluse|model generated an invalid tool call\
            |failed to parse tool calls|failed to generate a valid tool call|could not parse tool call|invalid_tool_generation",
        ],
        words: ModelsWords::Nowhere,
        detour: Detour::None,
    },
];

/// The `system_fingerprint` of Ollama's Chat Completions.
pub const OLLAMA_FINGERPRINT: &str = "fp_ollama";

/// Whether `error`, in lower case, has all of `terms`.
pub fn has_signs(error: &str, terms: &[&str]) -> bool {
    terms
        .iter()
        .all(|term| term.split('|').any(|sign| error.contains(sign)))
}
