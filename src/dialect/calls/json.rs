//! The rows whose arguments are JSON.

use super::{CallDialect, Patterns};

/// A sample with an envelope between two markers.
macro_rules! around {
    ($open:literal, $close:literal) => {
        concat!($open, r#"{"name": "get_weather", "arguments": {"city": "Oslo"}}"#, $close)
    };
}

/// Looks ahead from `$start` to a key that an envelope can begin with.
macro_rules! envelope_after {
    ($start:literal) => {
        concat!(
            "$?",
            $start,
            "{ (\";')(name;tool_name;recipient_name;arguments;parameters;args;input;function;id;tool_call_id;type)(\";')"
        )
    };
}

#[rustfmt::skip]
pub(super) const ENVELOPES: &[CallDialect] = &[
    row!("hermes", Envelope, Any, "Qwen 2.5 and 3, Hermes, Granite 3.1 and 4, ERNIE 4.5, SmolLM3",
        around!("<tool_call>\n", "\n</tool_call>"))
        .wrapped(&["<tool_call>"], &["</tool_call>"]).served("hermes", "qwen"),
    row!("tool-calls", Envelope, Any, "Hunyuan A13B, Jamba, Apriel, MiniMax M1",
        around!("<tool_calls>[", "]</tool_calls>"))
        .wrapped(&["<tool_calls>"], &["</tool_calls>"]).served("hunyuan_a13b", ""),
    row!("nemotron", Envelope, Any, "Nemotron", around!("<TOOLCALL>[", "]</TOOLCALL>"))
        .wrapped(&["<TOOLCALL>"], &["</TOOLCALL>"]),
    row!("longcat", Envelope, Any, "LongCat", around!("<longcat_tool_call>", "</longcat_tool_call>"))
        .wrapped(&["<longcat_tool_call>"], &["</longcat_tool_call>"]).served("longcat", ""),
    row!("granite", Envelope, Any, "Granite 3.0, Phi-4-mini", around!("<|tool_call|>[", "]"))
        .wrapped(&["<|tool_call|>"], &["<|/tool_call|>"]).served("granite", ""),
    row!("granite-20b", Envelope, Any, "Granite 20B", around!("<function_call> ", ""))
        .wrapped(&["<function_call>"], &["</function_call>"]).served("granite-20b-fc", ""),
    row!("mistral-list", Envelope, Any, "Mistral before tokenizer v11", around!("[TOOL_CALLS] [", "]"))
        .wrapped(&["[TOOL_CALLS]"], &[]).served("mistral", "mistral"),
    row!("llama", Envelope, Any, "Llama 3.1 to 3.3", around!("<|python_tag|>", "<|eom_id|>"))
        .wrapped(&["<|python_tag|>"], &[]).served("llama3_json", "llama3"),
    row!("internlm", Envelope, Any, "InternLM", around!("<|action_start|><|plugin|>", "<|action_end|>"))
        .wrapped(&["<|action_start|> <|plugin|>"], &["<|action_end|>"]).served("internlm", "interns1"),
    row!("cohere", Envelope, Any, "Cohere Command",
        r#"<|START_ACTION|>[{"tool_name": "get_weather", "parameters": {"city": "Oslo"}}]<|END_ACTION|>"#)
        .wrapped(&["<|START_ACTION|>"], &["<|END_ACTION|>"]).served("cohere_command4", "cohere_command4"),
    row!("apertus", Envelope, Any, "Apertus", r#"<|tools_prefix|>[{"get_weather": {"city": "Oslo"}}]<|tools_suffix|>"#)
        .wrapped(&["<|tools_prefix|>"], &["<|tools_suffix|>"]).served("apertus", "apertus2509"),
    row!("gigachat", Envelope, Any, "GigaChat 3", around!("<|function_call|>", ""))
        .wrapped(&["<|function_call|>", "<|message_sep|> function call<|role_sep|>"], &[])
        .served("gigachat3", "gigachat3"),
    row!("inkling", Envelope, Any, "Inkling",
        around!("<|message_model|><|content_invoke_tool_json|>", "<|end_message|>"))
        .wrapped(&["(<|message_model|> $W ;<|message_model|> ;)<|content_invoke_tool_json|>"], &["<|end_message|>"])
        .served("inkling", "inkling"),
    row!("ergo", Envelope, Any, "Ergo", around!("<ctrl3>", "<ctrl4>"))
        .wrapped(&["<ctrl3>"], &["<ctrl4>"]).served("ergo", "ergo"),
    row!("lm-studio", Envelope, Any, "LM Studio's default prompt", around!("[TOOL_REQUEST]", "[END_TOOL_REQUEST]"))
        .wrapped(&["[TOOL_REQUEST]"], &["[END_TOOL_REQUEST]"]),
    row!("functools", Envelope, Line, "Phi-4-mini, FireFunction", around!("functools[", "]"))
        .wrapped(&["functools$? ["], &[]).served("phi4_mini_json", ""),
    row!("command-r", Envelope, Line, "Command R", around!("Action:\n```json\n[", "]\n```"))
        .wrapped(&["Action:$? ```json"], &[]),
    row!("plain-wrapper", Envelope, Line, "Qwen2.5-Coder and small fine-tunes", around!("<function>\n", "\n</function>"))
        .wrapped(&["<(function-call;function;tool-call;tools)>"], &["</(function-call;function;tool-call;tools)>"]),
    row!("tool-uses", Envelope, Whole, "GPT",
        r#"{"tool_uses": [{"recipient_name": "functions.get_weather", "parameters": {"city": "Oslo"}}]}"#)
        .wrapped(&["$?(```json ;``` ;){ \"tool_uses\""], &[]),
    row!("bare", Envelope, Whole, "Llama 3, xLAM, Qwen2.5-Coder", around!("", ""))
        .wrapped(&[envelope_after!(""), envelope_after!("[ "), envelope_after!("```(json;) ([;) ")], &[])
        .or_closed().served("llama3_json", "llama3"),
];

pub(super) const HARMONY_HEADS: Patterns = &[
    "(<|start|>assistant ;)<|channel|>(commentary;analysis) to=$N (<|channel|>commentary;) (<|constrain|>;) (json;xml;code;) <|message|>",
    "(<|start|>assistant ;)to=$N (<|channel|>commentary;<|channel|>analysis;) (<|constrain|>;) (json;xml;code;) <|message|>",
];

const DEEPSEEK_OPEN: Patterns = &["<｜tool▁(calls;call)▁begin｜>"];
const DEEPSEEK_CLOSE: Patterns = &["<｜tool▁(calls;call)▁end｜>"];

#[rustfmt::skip]
pub(super) const NAMED: &[CallDialect] = &[
    row!("mistral", Named, Any, "Mistral from tokenizer v11", r#"[TOOL_CALLS]get_weather[ARGS]{"city": "Oslo"}"#)
        .wrapped(&["[TOOL_CALLS]"], &[]).inside(&["$N( [CALL_ID]$W;)( [ARGS];)"]).served("mistral", "mistral"),
    row!("kimi-k2", Named, Any, "Kimi K2", concat!(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>",
        r#"{"city": "Oslo"}<|tool_call_end|><|tool_calls_section_end|>"#))
        .wrapped(&["<|tool_(calls_section;call_section;call)_begin|>"], &["<|tool_(calls_section;call_section;call)_end|>"])
        .inside(&["$N <|tool_call_argument_begin|>"]).served("kimi_k2", "kimi_k2"),
    row!("deepseek-v31", Named, Any, "DeepSeek V3.1",
        r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get_weather<｜tool▁sep｜>{"city": "Oslo"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#)
        .wrapped(DEEPSEEK_OPEN, DEEPSEEK_CLOSE).inside(&["$N <｜tool▁sep｜>"]).served("deepseek_v31", "deepseekv31"),
    row!("deepseek-v3", Named, Any, "DeepSeek V3 and R1", concat!(
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n",
        "```json\n{\"city\": \"Oslo\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"))
        .wrapped(DEEPSEEK_OPEN, DEEPSEEK_CLOSE).inside(&["function <｜tool▁sep｜> $N"]).served("deepseek_v3", "deepseekv3"),
    row!("harmony", Named, Any, "gpt-oss",
        r#"<|start|>assistant<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{"city": "Oslo"}<|call|>"#)
        .headed(HARMONY_HEADS, &["<|call|>"]).served("openai", "gpt-oss"),
    row!("function-tag", Named, Any, "Llama 3.1, Functionary 3.1", r#"<function=get_weather>{"city": "Oslo"}</function>"#)
        .headed(&["<function=$N>"], &["</function>"]),
    row!("named-tag", Named, Any, "models that imitate a harness's prompt",
        r#"<tool_call name="get_weather">{"city": "Oslo"}</tool_call>"#)
        .headed(&["<tool_call$A>"], &["</tool_call>"]),
    row!("plamo", Named, Any, "PLaMo 3", concat!(
        "<|plamo:begin_tool_requests:plamo|><|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>get_weather",
        "<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>",
        r#"{"city": "Oslo"}<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|><|plamo:end_tool_requests:plamo|>"#))
        .wrapped(&["<|plamo:begin_tool_request(s;):plamo|>"], &["<|plamo:end_tool_request(s;):plamo|>"])
        .headed(&[concat!(
            "<|plamo:begin_tool_name:plamo|> $N <|plamo:end_tool_name:plamo|> <|plamo:begin_tool_arguments:plamo|>",
            "( <|plamo:constrain|>json;)( <|plamo:msg|>;)")], &["<|plamo:end_tool_arguments:plamo|>"])
        .served("plamo3", ""),
    row!("qwen-agent", Named, Line, "Qwen-Agent's prompt", "✿FUNCTION✿: get_weather\n✿ARGS✿: {\"city\": \"Oslo\"}")
        .headed(&["✿FUNCTION✿: $N ✿ARGS✿:"], &[]),
    row!("functionary", Named, Line, "Functionary 3.2", ">>>get_weather\n{\"city\": \"Oslo\"}")
        .headed(&[">>>$N$L"], &[]),
];
