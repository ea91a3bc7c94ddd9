//! The dialects in which models set their thoughts apart.

use super::Parsers;
use super::calls::Patterns;
use crate::record::{Definition, Rule, Stage};

/// One way to mark thoughts in the content.
#[derive(Clone, Copy, Debug)]
pub struct ThinkDialect {
    /// What a repair is logged under.
    pub rule: Rule,
    /// Who writes it.
    pub models: &'static str,
    /// The thought `Plan.` and the answer `Done.`
    pub sample: &'static str,
    /// The servers' `--reasoning-parser` for it.
    pub parsers: Parsers,
    /// Parts of the model's name, in lower case, of which one must be there. Empty if any model may
    /// write it.
    pub only_for: &'static [&'static str],
    /// The opener is ordinary text until its closer comes.
    pub(crate) needs_closer: bool,
    pub(crate) open: Patterns,
    pub(crate) close: Patterns,
    /// The wrapper of the answer, which is dropped.
    pub(crate) answer_open: Patterns,
    pub(crate) answer_close: Patterns,
}

/// Starts a row. One whose markers have a single spelling needs no sample.
macro_rules! row {
    ($name:literal, $models:literal, $open:literal, $close:literal) => {
        row!($name, $models, concat!($open, "Plan.", $close, "Done."), [$open], [$close])
    };
    ($name:literal, $models:literal, $sample:expr, $open:expr, $close:expr) => {
        row!($name, concat!("Thoughts in the content, in the form of ", $models, "."); $models, $sample, $open, $close)
    };
    ($name:literal, $about:expr; $models:literal, $sample:expr, $open:expr, $close:expr) => {
        ThinkDialect {
            rule: Rule(&Definition { stage: Stage::Think, name: $name, about: $about }),
            models: $models,
            sample: $sample,
            parsers: Parsers::NONE,
            only_for: &[],
            needs_closer: false,
            open: &$open,
            close: &$close,
            answer_open: &[],
            answer_close: &[],
        }
    };
}

#[rustfmt::skip]
pub(crate) const NO_OPENER: ThinkDialect =
    row!("think-no-opener", "The template wrote the opener, so the content up to the closer is reasoning.";
        "DeepSeek R1, QwQ, Qwen3 Thinking, MiniMax M2, Step 3.5", "Plan.\n</think>\n\nDone.",
        [], ["</(seed:;mm:;ernie:;ifm|;)think(:$W;)>"])
        .served("deepseek_r1", "deepseek-r1");

#[rustfmt::skip]
pub(crate) const LEFTOVER_CLOSER: ThinkDialect =
    row!("think-leftover-closer", "The content starts with the closer of reasoning that the server split off.";
        "any model that thinks", "</think>\n\nDone.",
        [], ["</(seed:;mm:;ernie:;ifm|;)think(:$W;)>", "[/THINK]", "◁/think▷", "<channel|>"]);

/// Every think dialect. The first whose opener and model fit is the one.
#[rustfmt::skip]
pub const THINKS: &[ThinkDialect] = &[
    row!("think-hunyuan", "Hunyuan A13B", "<think>Plan.</think><answer>Done.</answer>", ["<think>"], ["</think>"])
        .answered(&["<answer>"], &["</answer>"]).only(&["hunyuan"]).served("hunyuan_a13b", ""),
    row!("think-ernie45", "ERNIE 4.5", "<think>Plan.</think><response>Done.</response>", ["<think>"], ["</think>"])
        .answered(&["<response>"], &["</response>"]).only(&["ernie"]).served("ernie45", ""),
    row!("think", "DeepSeek, Qwen, GLM, Kimi K2, MiniMax M2, Nemotron, Step, OLMo and most others",
        "<think>", "</think>").served("deepseek_r1", "deepseek-r1"),
    row!("think-seed", "Seed-OSS", "<seed:think>", "</seed:think>")
        .served("seed_oss", ""),
    row!("think-minimax", "MiniMax M3", "<mm:think>", "</mm:think>")
        .served("minimax_m3", "minimax-m3"),
    row!("think-ernie", "ERNIE 5.5", "<ernie:think>", "</ernie:think>")
        .served("", "ernie55"),
    row!("think-k2-horizon", "K2 Horizon", "<ifm|think>Plan.</ifm|think>Done.",
        ["<ifm|think(_faster;_fast;)>"], ["</ifm|think(_faster;_fast;)>"]).served("k2_horizon", "k2_horizon"),
    row!("think-suffixed", "Hunyuan V3 and later", "<think:6124c78e>Plan.</think:6124c78e>Done.",
        ["<think:$W>"], ["</think:$W>"]).served("hy_v3", "hunyuan"),
    row!("think-thinking", "Claude and its imitators", "<thinking>", "</thinking>"),
    row!("think-thought", "EXAONE Deep and other fine-tunes", "<thought>", "</thought>"),
    row!("think-reasoning", "fine-tunes", "<reasoning>", "</reasoning>"),
    row!("think-scratchpad", "fine-tunes", "<scratchpad>", "</scratchpad>"),
    row!("think-mistral", "Mistral", "[THINK]", "[/THINK]").served("mistral", "mistral"),
    row!("think-kimi", "Kimi VL", "◁think▷", "◁/think▷").served("", "kimi"),
    row!("think-apertus", "Apertus", "<|inner_prefix|>", "<|inner_suffix|>")
        .served("", "apertus2509"),
    row!("think-gemma4", "Gemma 4", "<|channel>thought\nPlan.<channel|>Done.", ["<|channel>thought"], ["<channel|>"])
        .served("gemma4", "gemma4"),
    row!("think-ergo", "Ergo", "<ctrl1>", "<ctrl2>").served("ergo", "ergo"),
    row!("think-plamo", "PLaMo 3", "<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>").served("plamo3", ""),
    row!("think-harmony", "gpt-oss",
        "<|channel|>analysis<|message|>Plan.<|end|><|start|>assistant<|channel|>final<|message|>Done.<|return|>",
        ["(<|start|>assistant ;)<|channel|>analysis <|message|>"],
        ["<|end|>", "$?(<|start|>assistant ;)<|channel|>final <|message|>"])
        .answered(
            &["(<|start|>assistant ;)<|channel|>(final;commentary) (<|constrain|>json;) <|message|>"],
            &["<|(return;end)|>"])
        .served("openai_gptoss", "gpt-oss"),
    row!("think-cohere", "Cohere Command", "<|START_THINKING|>Plan.<|END_THINKING|><|START_RESPONSE|>Done.<|END_RESPONSE|>",
        ["<|START_THINKING|>"], ["<|END_THINKING|>"])
        .answered(&["<|START_(RESPONSE;TEXT)|>"], &["<|END_(RESPONSE;TEXT)|>"]).served("cohere_command4", "cohere_command4"),
    row!("think-kimi-k3", "Kimi K3",
        "<|open|>think<|sep|>Plan.<|close|>think<|sep|><|open|>response<|sep|>Done.<|close|>response<|sep|><|close|>message<|sep|>",
        ["<|open|>think<|sep|>"], ["<|close|>think<|sep|>"])
        .answered(&["<|open|>response<|sep|>"], &["<|close|>(response;message)<|sep|>"]).served("kimi_k3", "kimi_k3"),
    row!("think-inkling", "Inkling",
        "<|content_thinking|>Plan.<|end_message|><|message_model|><|content_text|>Done.<|end_message|>",
        ["(<|message_model|> ;)<|content_thinking|>"], ["<|end_message|>"])
        .answered(&["(<|message_model|> ;)<|content_text|>"], &["<|end_message|>"]).served("inkling", "inkling"),
    row!("think-muse", "Muse", "to=self<|message|>Plan.<|eom|><|start|>assistant to=user<|message|>Done.<|eot|>",
        ["(<|start|>assistant ;)to=self<|message|>"], ["<|eom|>"])
        .answered(&["(<|start|>assistant ;)to=user<|message|>"], &["<|(eot;eom)|>"]).served("muse", "muse"),
    row!("think-granite", "Granite 3.2", "Here is my thought process: Plan.\nHere is my response:\nDone.",
        ["Here( is;'s) my thought process:"], ["Here( is;'s) my response:"]).only(&["granite"]).served("granite", ""),
    row!("think-apriel", "Apriel", "Here are my reasoning steps:\nPlan.\n[BEGIN FINAL RESPONSE]\nDone.",
        ["Here are my reasoning steps:"], ["[BEGIN FINAL RESPONSE]"])
        .answered(&[], &["[END FINAL RESPONSE]", "<|end|>"]).only(&["apriel"]),
    row!("think-harmony-stripped", "gpt-oss, less its special tokens", "analysisPlan.assistantfinalDone.",
        ["(assistant;)analysis$G"], ["$?assistant(final;commentary;analysis; to=functions.)"])
        .answered(&["assistant(final;commentary$G)"], &["$?assistant(final;commentary;analysis; to=functions.)"])
        .once_closed().served("openai_gptoss", "gpt-oss"),
    NO_OPENER,
    LEFTOVER_CLOSER,
];

impl ThinkDialect {
    /// Whether `model` may write this dialect.
    pub(crate) fn fits(&self, model: &str) -> bool {
        self.only_for.is_empty()
            || self
                .only_for
                .iter()
                .any(|part| model.to_ascii_lowercase().contains(part))
    }

    const fn served(self, vllm: &'static str, sglang: &'static str) -> Self {
        Self {
            parsers: Parsers::new(vllm, sglang),
            ..self
        }
    }

    const fn answered(self, answer_open: Patterns, answer_close: Patterns) -> Self {
        Self {
            answer_open,
            answer_close,
            ..self
        }
    }

    const fn only(self, only_for: &'static [&'static str]) -> Self {
        Self { only_for, ..self }
    }

    const fn once_closed(self) -> Self {
        Self {
            needs_closer: true,
            ..self
        }
    }
}
