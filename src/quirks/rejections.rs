//! The words in which servers reject a request, or report a call that they could not read.
//!
//! A row is a list of terms that must all occur in the error, in lower case, and a term is a list
//! of alternatives with `|` between them. `=role` counts only as a whole word, and a term that
//! starts with `!` must not occur. The rows name a kind of objection and not one server's sentence.
//! They can afford to be loose, because a mend runs only if its objection is true of the request.
//! `corpus/requests/wordings.jsonl` has real errors for them.

use serde::{Deserialize, Serialize};

/// Why a server rejects a request. The mends run in this order, whatever order they were found in,
/// so that every replica sends the same bytes. The manual describes each under its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(
    missing_docs,
    reason = "`Mend::definition` gives each its rule, which says what it is"
)]
pub enum Objection {
    HalfCharacter,
    StaleSignature,
    ItemIds,
    EmptyTools,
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
    PlainHistory,
    ParallelCalls,
    CallIds,
    HistoryAsText,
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
    UnsignedTurn,
    Hint,
    Overflow,
}

use Objection::*;

/// The ways to say that something is not taken.
const NOT_TAKEN: &str = "support|not permitted|not allowed|not accepted|unknown|unrecogni|unexpected|extra |extra_|deprecated\
    |cannot|can't|may not|forbidden|only|not enabled|not available|not recogni|disallowed|not a valid|no such|additional propert\
    |not implemented|不支持";
/// The words for a member that a server does not know at all.
const NO_SUCH_MEMBER: &str = "extra inputs|extra_forbidden|extra fields|unknown param|unknown field|unknown name|unsupported param\
    |unrecognized request|unrecognized key|is unsupported|unexpected keyword";
const TEMPLATE: &str = "jinja|template|raise_exception";
const SCHEMA: &str = "schema|function parameters|function_declarations|.parameters|tool parameter|parameters for|'parameters'\
    |`parameters`|\"parameters\"|parameters is empty|type, property '|unsupported_keyword|anyof|oneof|allof";
/// An error about the answer's schema is none about the tools'.
const NOT_OF_FORMAT: &str = "!response_format|text.format|output_config.format|output_format";
const TOOL_USE: &str =
    "=tools|tool use|tool call|tool-call|function call|function-call|工具调用|函数调用";
const ROLE: &str = "=role|=roles|角色";
const SYSTEM_ROLE: &str = "=system|developer instruction";
/// An error about where system text stands, or about the role `developer`, allows a first system
/// message.
const NOT_OF_PLACE: &str =
    "!beginning|=first|=start|initial|index 0|only one|'developer'|`developer`|\"developer\"";
const EFFORT: &str = "effort|think value|thinking level|reasoning level|reasoning value";
/// The member `chat_template_kwargs` is no template.
const NOT_OF_KWARGS: &str = "!template_kwargs";
/// An error that blames the history, or a template that reads it.
const HISTORY: &str = "jinja|template|raise_exception|=messages|=role|=roles|conversation|chat setting|message order\
    |message sequence|message format|tool_calls|=contents";
const IS_WRONG: &str = "jinja|template|raise_exception|invalid|illegal|incorrect|malformed|=must|=should|expected|validation\
    |deserializ|not valid|not allowed|非法|不正确|不合法";

/// How errors start that no edit of a request mends, whatever other words they have. An image that
/// a safety system has flagged is not to be smuggled past it either.
pub const ORDINARY: &[&str] = &[
    "api key|api_key_invalid|rate limit|quota|credit balance|insufficient balance|overloaded|out of memory|cuda error|timed out\
    |invalid model|unknown model|model not found|model_not_found|load model|loading model|safety system|content filter\
    |content_filter|content_policy|content policy|usage policy|management policy|moderation|inappropriate|guardrail|<html|<!doctype\
    |not authorized|unauthorized|authentication|access denied|to access this|have access|iam role|billing|concurrent requests\
    |failed to pull",
];

/// Each objection with a row that calls for it. Of those that are true of a request, the first here
/// is mended first: so sure rows come before loose ones, and harmless edits before those that lose
/// something.
#[rustfmt::skip]
pub const REJECTIONS: &[(Objection, &[&str])] = &[
    (PromptedTools, &[
        "not support tools|n't support tools|support tool use|tools param requires|enable-auto-tool-choice|tool-call-parser\
        |tool_call_parser|'tools' is not supported|`tools` is not supported",
        "!tools of|tools with|tool use with",
    ]),
    (HalfCharacter, &["surrogate|unicode|utf-8|utf8|hex escape"]),
    (HistoryAsText, &["toolconfig field|without `tools=`|tools must be defined|tools must be provided|requires tools|without tools"]),
    (EmptyTools, &["=tools|tool_choice|parallel_tool_calls"]),
    (SignatureRequired, &["thought_signature|thought signature|thoughtsignature", "missing|required"]),
    (UnsignedTurn, &["expected `thinking`|must start with a thinking block"]),
    (StaleSignature, &[
        "signature|encrypted content|encrypted_content|redacted_thinking",
        "invalid|verif|decrypt|corrupt|expired|not valid|cannot be modified",
    ]),
    (ItemIds, &["item with id|without its required|id that begins with|array with maximum length 0|duplicate item|not persisted"]),
    (ItemIds, &["input[", "].id|].summary|].status"]),
    (ReasoningRequired, &[
        "reasoning_content|thinking|reasoning",
        "passed back|pass back|sent back|missing|is required|must be provided|must be included|must include",
        "!budget|effort",
    ]),
    (OutputLimit, &["token|length|n_predict"]),
    (LimitName, &[
        "max_tokens|max_completion_tokens",
        "unsupported|not support|use 'max|use `max|use max|unknown|unrecogni|not permitted|extra|unexpected|deprecated",
    ]),
    (EffortLevel, &[EFFORT, "=low|=medium|=high|=none|=minimal|=xhigh"]),
    (Hint, &[NO_SUCH_MEMBER, "!function_declarations|.parameters"]),
    (Hint, &["required to be supplied|content and thinking|adaptive|budget_tokens|thinking budget|must be set to|greedy sampling\
        |must be 1|fixed at|invalid for this model", NOT_OF_FORMAT]),
    (PastArguments, &["argument|调用参数", "json|pars|decod|unmarshal|valid|object|malformed|mapping|dict|format|required|empty"]),
    // The words of JSON parsers, from servers that decode past arguments for their templates.
    (PastArguments, &[
        "expecting value|expecting ','|expecting ':'|expecting property name|unterminated string|extra data|(char \
        |invalid control character|invalid \\escape|item pairs from a mapping|not a mapping|eof while parsing|unexpected end of|invalid json\
        |jsondecode|json.exception|tool_use.input|tooluse.input|has no attribute 'items'|zero-length|value looks like object",
    ]),
    (CallIds, &[
        "call id|call_id|callid|calls[].id|tool_use.id|tool_use_id|tooluseid|tool_use` ids|tool_use ids|tool id|].id|.id:|duplicate id",
        "length|alphanumeric|a-z|pattern|too long|characters|unique|duplicat|format|empty",
    ]),
    (PastNames, &["name", "tool_call|tool_use|tooluse|function|input[", "pattern|characters|too long|a-z|length|invalid|empty"]),
    (ParallelCalls, &["=single|=one|=multiple|=parallel", "tool call|tool-call|function call", "!response|result|tool message"]),
    (UserAfterResult, &[
        "after role 'tool'|after role tool|after a tool|after tool|follow a tool|after a function response|follow tool\
        |in the same turn|both message and tool_result",
        "=user|=system|conversation blocks|both message",
        "!function call turn",
    ]),
    (UnpairedCalls, &[
        "tool_call|tool call|tool_use|tooluse|call_id|tool_result|toolresult|tool result|tool output|tool response|tool message\
        |function response|function_response|function call|function_call|call message|role 'tool'|role \"tool\"|role `tool`|tool role|tool id",
        "follow|without|not found|no tool|no call|preced|previous|unexpected|expected|correspond|match|missing|respon|must|number of\
        |not exist|unknown|orphan|dangling|answer|immediately",
    ]),
    (EmptyMessage, &[
        "assistant|message|content|text|=parts",
        "empty|either|must be set|is required|field required|must have|must contain|non-whitespace|at least 1|at least one|blank\
        |too short|no content|为空",
        "!empty response",
    ]),
    (DeveloperRole, &["=developer|developer_"]),
    (DeveloperRole, &[ROLE, IS_WRONG]),
    (DeveloperRole, &[ROLE, NOT_TAKEN]),
    (LateSystem, &[SYSTEM_ROLE, "beginning|first|only one|single|start|after|preced|multiple|position|at most|more than|once|last|第一|开头"]),
    // A server that refuses the role among the messages may still take it at their start.
    (LateSystem, &[SYSTEM_ROLE, "role|message|instruction|prompt", NOT_TAKEN]),
    (LateSystem, &[ROLE, IS_WRONG, "!alternat"]),
    (SystemRole, &[SYSTEM_ROLE, "role|message|instruction|prompt", NOT_TAKEN, NOT_OF_PLACE]),
    (SystemRole, &["role: system|only user and assistant", NOT_OF_PLACE]),
    (LastMessage, &["prefill|last role|last message|final message|end with|ends with|ending with", "user|assistant|model turn"]),
    (Alternation, &[
        "alternat|consecutive|successive|in a row|interleave|no user query|no user message|start with a user|begin with a user\
        |first message|immediately after a user|more assistant messages|at least one user",
        "user|assistant|role|message",
    ]),
    (Images, &[
        "image|=vision|multimodal|multi-modal|mmproj|=vlm|图片|图像",
        "support|unknown variant|not enabled|cannot|can't|invalid|not a |text-only|only text|not allowed|not accept|capab|requires\
        |exceed|too large|too many|at most|could not|unable|failed|does not match|missing|disabled|has no|不支持",
    ]),
    (Files, &[
        "invalid message format|content[].type|=file|input_file|=pdf|=document|part type|content type",
        "support|unknown|invalid|expected|not allowed|not valid|maximum|protected",
    ]),
    (PlainContent, &[
        "content|concatenate",
        "string|=str|=null|<nil>|nonetype|required field|field required|is required|missing field",
        "!function_declarations|parameters|input_schema",
    ]),
    // A server that takes no `null` for content may take no empty string either.
    (EmptyMessage, &["content", "=null|<nil>|nonetype"]),
    // A server for text names no medium: "content[0].type: Input should be 'text'".
    (Images, &["content", "should be 'text'|expected `text`|must be text|must be 'text'|item type|['text']|be a string|valid string"]),
    (Files, &["content", "should be 'text'|expected `text`|must be text|must be 'text'|item type|['text']|be a string|valid string"]),
    (Images, &["only accepts text|only supports text|accepts only text|supports only text|text-only model"]),
    (ToolTypes, &[
        "tools.|tools[|'tools'|\"tools\"|tool type|tool.type|=custom|namespace|type of tool|type' of tool|only function",
        "type|support|variant|function",
        "!schema",
    ]),
    (BuiltInTools, &["tool", "type|support|variant|only function"]),
    (SchemaBounds, &[
        "grammar|pattern|regex|maxlength|minlength|maxitems|minitems|schema conversion|repetitions|too many states|too complex",
        NOT_OF_FORMAT,
    ]),
    (SchemaReferences, &["$ref|$defs|definitions", "unknown|support|cannot find|resolv|not allowed|not permitted|recursi", NOT_OF_FORMAT]),
    (SchemaKeywords, &[
        SCHEMA,
        "unknown name|unknown field|unknown key|cannot find field|not permitted|not allowed|support|not a valid format|=enum",
        "!top level|top-level|=root",
        NOT_OF_FORMAT,
    ]),
    (SchemaShape, &[SCHEMA, NOT_OF_FORMAT]),
    (SchemaKeywords, &[SCHEMA, NOT_OF_FORMAT]),
    (SchemaBounds, &[SCHEMA, NOT_OF_FORMAT]),
    (EffortLevel, &[EFFORT]),
    (Hint, &[NOT_TAKEN]),
    // "model features function calling not support", but not "custom tools are not supported".
    (PromptedTools, &[
        TOOL_USE,
        "not support|n't support|unsupported|not enabled|not available|unavailable|disabled|cannot use|no tool calling\
        |no function calling|不支持",
        "model|template|endpoint|server|provider|is not supported|are not supported|does not support|doesn't support|模型",
        "!tool_choice|parallel|multiple|single|=custom|=type|=types|built-in|hosted|server tool|server-side|web_search|strict\
        |reasoning_effort|thinking|schema|format|logprobs|image|=id|=ids|tools[|mime|prefill|propert|=field|argument",
    ]),
    // "Unsupported param: tools", but not a member of one tool, or a list of the known members.
    (PromptedTools, &[
        NO_SUCH_MEMBER,
        ": tools|, tools|: 'tools'|'tools')|'tools']|\"tools\"]|name \"tools\"|field \"tools\"|field `tools`",
        "!tools.|tools[|expected one of|supported parameters are|allowed fields|valid fields",
    ]),
    // The error blames the history, and does not say for what. None of these edits loses anything.
    (PlainHistory, &[HISTORY, IS_WRONG, NOT_OF_KWARGS]),
    (PlainContent, &[TEMPLATE, NOT_OF_KWARGS]),
    (Alternation, &[HISTORY, IS_WRONG, NOT_OF_KWARGS]),
];

/// An error about a tool's type, or about a tool that is no function, that does not name the tool.
pub const UNNAMED_TOOL_TYPE: &[&str] = &[
    "tool type|type of tool|only function|be 'function'|].type|].function: missing|unknown variant|.type",
    "!schema|parameters",
];

/// A template with no place for results says no more than this. It calls for prompted tools only if
/// the history has results, and making the roles alternate has not helped.
pub const NO_PLACE_FOR_RESULTS: &[&str] =
    &["must alternate|only user and assistant|only user, system and assistant"];

/// The statuses of a rejection that can be the request's fault. llama.cpp answers 500, a router
/// 404, and an error inside a stream counts as 502.
pub const REJECTING_STATUSES: [u16; 7] = [400, 404, 415, 422, 500, 501, 502];

/// Members of a request that only advise the server, so that leaving one out changes no meaning.
/// Each has the word or phrase by which an error names it. The members of `messages` and `tools`
/// are sought at any depth.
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
    ("adaptive", "thinking"),
    ("budget_tokens", "thinking"),
    ("thinking budget", "thinking"),
    ("thinking budget", "reasoning_effort"),
    ("think", "think"),
    ("thinking_budget", "thinking_budget"),
    ("include_reasoning", "include_reasoning"),
    ("reasoning", "reasoning_effort"),
    ("reasoning", "reasoning"),
    ("summary", "reasoning.summary"),
    ("verbosity", "text.verbosity"),
    ("verbosity", "verbosity"),
    ("include", "include"),
    ("enable_thinking", "enable_thinking"),
    ("chat_template_kwargs", "chat_template_kwargs"),
    ("chat_template", "chat_template_kwargs"),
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
    ("usage", "usage"),
    ("repeat_penalty", "repeat_penalty"),
    // The AI SDK's own spellings, which reach servers that it takes for generic ones.
    ("prompt_cache_key", "promptCacheKey"),
    ("reasoning_summary", "reasoningSummary"),
    ("reasoning_effort", "reasoningEffort"),
    ("text_verbosity", "textVerbosity"),
    ("context_management", "context_management"),
    ("cache_control", "cache_control"),
    ("cache_control", "messages.cache_control"),
    ("cache_control", "tools.cache_control"),
    ("strict", "tools.strict"),
    ("required to be supplied", "tools.strict"),
    ("eager_input_streaming", "tools.eager_input_streaming"),
    ("input_examples", "tools.input_examples"),
    ("defer_loading", "tools.defer_loading"),
    ("reasoning_content", "messages.reasoning_content"),
    ("reasoning", "messages.reasoning"),
    ("content and thinking", "messages.reasoning_content"),
    ("content and thinking", "messages.reasoning"),
    ("thinking_blocks", "messages.thinking_blocks"),
    ("name", "messages.name"),
    ("timestamp", "messages.timestamp"),
    ("tool_name", "messages.tool_name"),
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
    "enum",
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
        signs: &[
            "tool_use_failed|failed to call a function|tool call validation failed|failed to generate tool",
        ],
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
        signs: &["invalid diff", "tool call"],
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
            |failed to parse tool calls|failed to generate a valid tool call|could not parse tool call|invalid_tool_generation\
            |failed to generate a tool call|failed to parse tool call:|tokens remaining in message header|while expecting start token\
            |output_parse_failed|invalid tool generation|toolcallparsererror",
        ],
        words: ModelsWords::Nowhere,
        detour: Detour::None,
    },
    // Any other words that blame a call of the answer, and not one of the history.
    Swallowing {
        signs: &[
            "tool call|tool_call|function call",
            "pars|malformed|extract|invalid json",
            "model output|model generated|model returned a|model produced|generated by|from response|call parser error",
            "!messages|history",
        ],
        words: ModelsWords::Nowhere,
        detour: Detour::None,
    },
];

/// The `system_fingerprint` of Ollama's Chat Completions.
pub const OLLAMA_FINGERPRINT: &str = "fp_ollama";

/// Whether `error`, in lower case, meets all of `terms`.
pub fn has_signs(error: &str, terms: &[&str]) -> bool {
    let has_any = |term: &str| {
        term.split('|').any(|sign| match sign.strip_prefix('=') {
            Some(word) => has_word(error, word),
            None => error.contains(sign),
        })
    };
    terms.iter().all(|term| match term.strip_prefix('!') {
        Some(unwanted) => !has_any(unwanted),
        None => has_any(term),
    })
}

/// Whether `text` has `word` with no letter, digit or underscore beside it.
pub fn has_word(text: &str, word: &str) -> bool {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .any(|each| each == word)
}
