//! The table of the dialects in which models write calls.

use super::{CallDialect, Family, Patterns, Strength, Value};
use crate::dialect::Parsers;
use crate::record::{Definition, Rule, Stage};

/// Starts a row. Its sample calls `get_weather` for the city `Oslo`.
macro_rules! row {
    ($name:literal, $family:ident, $strength:ident, $models:literal, $sample:expr) => {
        CallDialect {
            rule: Rule(&Definition {
                stage: Stage::Leak,
                name: $name,
                about: concat!("A call written as text, in the form of ", $models, "."),
            }),
            family: Family::$family,
            strength: Strength::$strength,
            models: $models,
            sample: $sample,
            parsers: Parsers::NONE,
            open: &[],
            close: &[],
            head: &[],
            inner_head: &[],
            end: &[],
            pair: None,
            closer_suffices: false,
        }
    };
}

/// A sample with an envelope between two markers.
macro_rules! around {
    ($open:literal, $close:literal) => {
        concat!(
            $open,
            r#"{"name": "get_weather", "arguments": {"city": "Oslo"}}"#,
            $close
        )
    };
}

/// Looks ahead from `$start` to a key that an envelope may begin with. `envelope.rs` judges the
/// key.
macro_rules! envelope_after {
    ($($start:expr),*) => {
        concat!("$?", $($start,)* "{ (\";')(name;tool;func;fn_;api_;recipient_;arg;param;input;kwargs;id;type)($W;)(\";')")
    };
}

/// A tag of DSML, with each spelling of its bars.
macro_rules! dsml {
    ($start:literal, $rest:literal) => {
        concat!(
            $start,
            "(｜｜;｜;||;|;‖)(DSML;GCML)(｜｜;｜;||;|;‖) ",
            $rest
        )
    };
}

const HARMONY_HEADS: Patterns = &[
    "(<|start|>assistant ;)<|channel|>(commentary;analysis) to=$N (<|channel|>commentary;) (<|constrain|>;) (json;xml;code;) <|message|>",
    "(<|start|>assistant ;)to=$N (<|channel|>commentary;<|channel|>analysis;) (<|constrain|>;) (json;xml;code;) <|message|>",
];

const DEEPSEEK_OPEN: Patterns = &["<｜tool▁(calls;call)▁begin｜>"];
const DEEPSEEK_CLOSE: Patterns = &["<｜tool▁(calls;call)▁end｜>"];

/// Every call dialect, by family. Where the markers of a call fit two rows equally, the earlier one
/// names it.
#[rustfmt::skip]
pub const CALLS: &[CallDialect] = &[
    // JSON that holds the name and the arguments.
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
        .wrapped(
            &["<(function;tool)(-;_;)(call;use;code;)(s;)>", "<(FUNCTION;TOOL)_CALL(S;)>"],
            &["</(function;tool)(-;_;)(call;use;code;)(s;)>", "</(FUNCTION;TOOL)_CALL(S;)>"]),
    row!("tool-uses", Envelope, Whole, "GPT",
        r#"{"tool_uses": [{"recipient_name": "functions.get_weather", "parameters": {"city": "Oslo"}}]}"#)
        .wrapped(&["$?(```json ;``` ;){ \"tool_uses\"", "to=multi_tool_use.parallel (json;)$? {"], &[]),
    row!("bare", Envelope, Whole, "Llama 3, xLAM, Qwen2.5-Coder", around!("", ""))
        .wrapped(&[envelope_after!(), envelope_after!("[ "), envelope_after!(fence!(), "([;) ")], &[])
        .or_closed().served("llama3_json", "llama3"),

    // A name, then JSON arguments.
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
        .headed(&["<function=$N>", "<function=$N(=;)$?{"], &["</function>"]),
    row!("open-function-tag", Named, Any, "Llama 3.3, which leaves its tag open", r#"<function=get_weather({"city": "Oslo"})</function>"#)
        .headed(&["<function=$N(=;,;[];$P;) $?{"], &["(>;) </function>", ")(>;) </function>"]),
    row!("name-element", Named, Any, "Qwen2.5-Coder, and models that imitate a harness's prompt",
        r#"<tool_call><name>get_weather</name><arguments>{"city": "Oslo"}</arguments></tool_call>"#)
        .headed(
            &["<tool_(call;use)> <(tool_;)name> $N </(tool_;)name> <(arguments;parameters;input)>$? {"],
            &["</(arguments;parameters;input)> </tool_(call;use)>"]),
    row!("named-tag", Named, Any, "models that imitate a harness's prompt",
        r#"<tool_call name="get_weather">{"city": "Oslo"}</tool_call>"#)
        .headed(&["<tool_call$A>"], &["</tool_call>"]),
    row!("name-equals", Named, Any, "Qwen3.6, which mixes its two forms",
        r#"<tool_call>{"name="get_weather", "arguments": {"city": "Oslo"}}</tool_call>"#)
        .headed(&["<tool_call> { \"(name;function)=(\";)$N\" , \"(arguments;parameters)\" :"], &["} </tool_call>"]),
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

    // A tag around each raw value.
    row!("qwen-xml", Parameters, Any, "Qwen3-Coder and later, Nemotron 3, Step 3.5, MiMo, Granite 4.2, Seed-OSS",
        "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>")
        .wrapped(&["<(seed:;zyphra_;)tool_call>"], &["</(seed:;zyphra_;)tool_call>"])
        .headed(&["<function=(\";)$N(\";)>"], &["</function>"])
        .paired("<parameter=(\";)$N(\";)>", "</parameter>", Value::Padded).served("qwen3_coder", "qwen3_coder"),
    row!("invoke", Parameters, Any, "Claude, MiniMax M2, dots, ERNIE 5.5",
        r#"<function_calls><invoke name="get_weather"><parameter name="city">Oslo</parameter></invoke></function_calls>"#)
        .wrapped(
            &["<(function_calls;minimax:tool_call;dots_function_call;ernie:tool_call)>"],
            &["</(function_calls;minimax:tool_call;dots_function_call;ernie:tool_call)>"])
        .headed(&["<invoke$A>"], &["</invoke>"])
        .paired("<parameter$A>", "</parameter>", Value::Exact).served("minimax_m2", "minimax-m2"),
    row!("prefixed", Parameters, Any, "Claude, Muse", concat!(
        r#"<atem:function_calls><atem:invoke name="get_weather"><atem:parameter name="city">Oslo</atem:parameter>"#,
        "</atem:invoke></atem:function_calls>"))
        .wrapped(
            &["<(antml;atem;steptml):function_calls>", "(<|start|>assistant ;)to=$W<|message|>"],
            &["</(antml;atem;steptml):function_calls>"])
        .headed(&["<(antml;atem;steptml):invoke$A>"], &["</(antml;atem;steptml):invoke>"])
        .paired("<(antml;atem;steptml):parameter$A>", "</(antml;atem;steptml):parameter>", Value::Exact)
        .served("muse", "muse"),
    row!("step3", Parameters, Any, "Step 3", concat!(
        r#"<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="get_weather">"#,
        r#"<steptml:parameter name="city">Oslo</steptml:parameter></steptml:invoke><｜tool_call_end｜><｜tool_calls_end｜>"#))
        .wrapped(&["<｜tool_calls_begin｜>", "<｜tool_call_begin｜>( function <｜tool_sep｜>;)"], &["<｜tool_(calls;call)_end｜>"])
        .headed(&["<steptml:invoke$A>"], &["</steptml:invoke>"])
        .paired("<steptml:parameter$A>", "</steptml:parameter>", Value::Exact).served("step3", "step3"),
    row!("dsml", Parameters, Any, "DeepSeek V3.2 and V4, GigaChat 3.5", concat!(
        r#"<｜DSML｜tool_calls><｜DSML｜invoke name="get_weather"><｜DSML｜parameter name="city" string="true">Oslo"#,
        "</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>"))
        .wrapped(&[dsml!("<", "(tool_;function_;)calls>")], &[dsml!("</", "(tool_;function_;)calls>")])
        .headed(&[dsml!("<", "invoke$A>")], &[dsml!("</", "invoke>")])
        .paired(dsml!("<", "parameter$A>"), dsml!("</", "parameter>"), Value::Typed).served("deepseek_v4", "deepseekv4"),
    row!("minicpm", Parameters, Any, "MiniCPM 5", r#"<function name="get_weather"><param name="city">Oslo</param></function>"#)
        .headed(&["<function$A>"], &["</function>"])
        .paired("<param$A>", "</param>", Value::Cdata).served("minicpm5", "minicpm5"),
    row!("xai", Parameters, Any, "Grok",
        r#"<xai:function_call name="get_weather"><parameter name="city">Oslo</parameter></xai:function_call>"#)
        .headed(&["<xai:function_call$A>"], &["</xai:function_call>"])
        .paired("<parameter$A>", "</parameter>", Value::Exact),
    row!("kimi-k3", Parameters, Any, "Kimi K3", concat!(
        r#"<|open|>tools<|sep|><|open|>call tool="get_weather" index="1"<|sep|><|open|>argument key="city" type="string"<|sep|>"#,
        "Oslo<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|>"))
        .wrapped(&["<|open|>tools<|sep|>"], &["<|close|>(tools;message)<|sep|>"])
        .headed(&["<|open|>call$A<|sep|>"], &["<|close|>call<|sep|>"])
        .paired("<|open|>argument$A<|sep|>", "<|close|>argument<|sep|>", Value::Typed).served("kimi_k3", "kimi_k3"),
    row!("beam", Parameters, Any, "Beam", concat!(
        "<|start|>assistant<|channel|>commentary to=get_weather <|constrain|>xml<|message|>",
        "<rfl:parameter name=\"city\">\nOslo\n</rfl:parameter><|call|>"))
        .headed(HARMONY_HEADS, &["<|call|>"])
        .paired("<rfl:parameter$A>", "</rfl:parameter>", Value::Padded).served("beam", "beam"),
    row!("minimax-m3", Parameters, Any, "MiniMax M3", concat!(
        r#"]<]minimax[>[<tool_call>]<]minimax[>[<invoke name="get_weather">]<]minimax[>[<city>Oslo]<]minimax[>[</city>"#,
        "]<]minimax[>[</invoke>]<]minimax[>[</tool_call>"))
        .wrapped(&["(]<]minimax[>[;)<tool_call>"], &["(]<]minimax[>[;)</tool_call>"])
        .headed(&["(]<]minimax[>[;)<invoke$A>"], &["(]<]minimax[>[;)</invoke>"])
        .paired("(]<]minimax[>[;)<$N>", "(]<]minimax[>[;)</$=>", Value::Element).served("minimax_m3", "minimax-m3"),
    row!("tag-per-tool", Parameters, Line, "Cline's and Roo's prompts", "<get_weather>\n<city>Oslo</city>\n</get_weather>")
        .headed(&["<$D>"], &["</$=>"]).paired("<$N>", "</$=>", Value::PaddedElement),

    // A tag around each key, and one around its raw value.
    row!("glm", KeyValue, Any, "GLM 4.5 and later, Ling, Laguna, Spark",
        "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>")
        .wrapped(&["<tool_call>"], &["</tool_call>"]).inside(&["$N"])
        .paired("<(arg_key;tool_call)> $N </arg_key> <arg_value>", "</arg_value>", Value::Exact).served("glm47", "glm47"),
    row!("hunyuan", KeyValue, Any, "Hunyuan V3 and later",
        "<tool_calls><tool_call>get_weather<tool_sep><arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call></tool_calls>")
        .wrapped(&["<tool_call(s;)(:$W;)>"], &["</tool_call(s;)(:$W;)>"]).inside(&["$N( <tool_sep>; <tool_sep:$W>;)"])
        .paired("<arg_key(:$W;)> $N </arg_key(:$W;)> <arg_value(:$W;)>", "</arg_value(:$W;)>", Value::Exact)
        .served("hy_v3", "hunyuan"),
    row!("renamed", KeyValue, Any, "LongCat, IQuest, Xing", concat!(
        "<longcat_tool_call>get_weather<longcat_arg_key>city</longcat_arg_key>",
        "<longcat_arg_value>Oslo</longcat_arg_value></longcat_tool_call>"))
        .wrapped(&["<(longcat_;iquest_;)tool_call>"], &["</(longcat_;iquest_;)tool_call>"]).inside(&["$N"])
        .paired(
            "<(longcat_arg;arg;param)_key> $N </(longcat_arg;arg;param)_key> <(longcat_arg;arg;param)_value>",
            "</(longcat_arg;arg;param)_value>", Value::Exact),
    row!("k2-horizon", KeyValue, Any, "K2 Horizon", concat!(
        "<ifm|tool_calls><ifm|tool_call>get_weather<ifm|arg_key>city</ifm|arg_key><ifm|arg_value>Oslo</ifm|arg_value>",
        "</ifm|tool_call></ifm|tool_calls>"))
        .wrapped(&["<ifm|tool_call(s;)>"], &["</ifm|tool_call(s;)>"]).inside(&["$N"])
        .paired(
            "<ifm|arg_key> $N </ifm|arg_key> (<ifm|arg_type>$W</ifm|arg_type>;<ifm|arg_type>$W[$W]</ifm|arg_type>;) <ifm|arg_value>",
            "</ifm|arg_value>", Value::Exact)
        .served("k2_horizon", "k2_horizon"),

    // Python calls.
    row!("tool-code", Python, Line, "Gemini, Gemma 3", "```tool_code\nprint(default_api.get_weather(city=\"Oslo\"))\n```")
        .wrapped(&["$?```tool_code$L"], &[]),
    row!("pythonic", Python, Whole, "Llama 3.2 and 4", r#"[get_weather(city="Oslo")]"#)
        .wrapped(&[
            "$?[ ([ ;)($D;functions.$D;default_api.$D)",
            concat!("$?", fence!(), "([ ;)($D$P;functions.$D;default_api.$D;print$P default_api.)")], &[])
        .or_closed().served("pythonic", "pythonic"),
    row!("python-calls", Python, Whole, "Kimi K2, Llama 3, Gemma 3 and GPT-4.1", r#"get_weather(city="Oslo")"#)
        .wrapped(&["$?($D$P;functions.$D$P;default_api.$D$P)"], &[]),
    row!("transcript", Python, Line, "models that imitate a server's record of earlier calls",
        r#"[Calling tool: get_weather({"city": "Oslo"})]"#)
        .wrapped(&["[Calling (tool;function):"], &["]"]),
    row!("llama4", Python, Any, "Llama 4", r#"<|python_start|>[get_weather(city="Oslo")]<|python_end|>"#)
        .wrapped(&["<|python_start|>"], &["<|python_end|>"]).served("llama4_pythonic", "pythonic"),
    row!("llama-builtin", Python, Any, "Llama 3.1's built-in tools", r#"<|python_tag|>get_weather.call(city="Oslo")"#)
        .wrapped(&["<|python_tag|>"], &[]),
    row!("lfm", Python, Any, "LFM2", r#"<|tool_call_start|>[get_weather(city="Oslo")]<|tool_call_end|>"#)
        .wrapped(&["<|tool_call_start|>"], &["<|tool_call_end|>"]).served("lfm2", "lfm2"),
    row!("olmo", Python, Any, "OLMo 3", r#"<function_calls>get_weather(city="Oslo")</function_calls>"#)
        .wrapped(&["<function_calls>"], &["</function_calls>"]).served("olmo3", ""),

    // Bare keys, and a token around each string.
    row!("gemma4", BareKeys, Any, "Gemma 4", r#"<|tool_call>call:get_weather{city:<|"|>Oslo<|"|>}<tool_call|>"#)
        .wrapped(&["<|tool_call>"], &["<tool_call|>"]).inside(&["(call:;:;)$N"]).served("gemma4", "gemma4"),
    row!("functiongemma", BareKeys, Any, "FunctionGemma",
        "<start_function_call>call:get_weather{city:<escape>Oslo<escape>}<end_function_call>")
        .wrapped(&["<start_function_call>"], &["<end_function_call>"]).inside(&["call:$N"]).served("functiongemma", ""),
    row!("arrows", BareKeys, Any, "MiniMax M2", r#"[TOOL_CALL]{tool => "get_weather", args => {--city "Oslo"}}[/TOOL_CALL]"#)
        .headed(&["[TOOL_CALL] { tool => (\";')$N(\";') , args =>"], &["} [/TOOL_CALL]"]),
    row!("gemini", BareKeys, Line, "Gemini", "call:default_api:get_weather{city:<ctrl46>Oslo<ctrl46>}")
        .headed(&["call:default_api:$N$?{"], &[]),

    // What is left when a server strips special tokens.
    row!("harmony-stripped", Named, Line, "gpt-oss, less its special tokens",
        r#"assistantcommentary to=functions.get_weather json{"city": "Oslo"}"#)
        .headed(&[
            "(assistant;)(commentary;analysis) to=functions.$S (json;code;)",
            "(assistant ;)to=functions.$S (commentary;analysis;) (json;code;)"], &[])
        .served("openai", "gpt-oss"),
    row!("kimi-k2-stripped", Named, Line, "Kimi K2, less its special tokens", r#"functions.get_weather:0{"city": "Oslo"}"#)
        .wrapped(&["$?functions."], &[]).inside(&["$N$? {"]).served("kimi_k2", "kimi_k2"),
    row!("name-stripped", Named, Whole, "GLM-4, and Mistral or DeepSeek V3.1 less their special tokens", r#"get_weather{"city": "Oslo"}"#)
        .headed(&["$D$?($L ;){"], &[]),
    row!("gemma-stripped", BareKeys, Line, "Gemma 4, less its special tokens", "call:get_weather{city:Oslo}")
        .headed(&["call:$N$?{"], &[]).served("gemma4", "gemma4"),
    row!("glm-no-opener", KeyValue, Line, "GLM, less its opener",
        "get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>")
        .headed(&["$D$? <arg_key>"], &["</tool_call>"])
        .paired("<arg_key> $N </arg_key> <arg_value>", "</arg_value>", Value::Exact).served("glm47", "glm47"),
];
