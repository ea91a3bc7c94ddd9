//! The flags with which a model server would read a dialect itself: what `doctor` and `report`
//! advise.

use super::local::Product;
use crate::dialect::{CALLS, Parsers, THINKS};
use crate::record::Stage;

/// Families that share a dialect and have a parser of their own: the dialects, a part of the
/// model's name, and the parser's name in vLLM and in SGLang. `deepseek_r1` would take a plain
/// answer of Qwen3 for reasoning.
const OWN_PARSERS: &[(&[&str], &str, [&str; 2])] = &[
    (THINK_TAGS, "qwen3", ["qwen3", "qwen3"]),
    (THINK_TAGS, "glm", ["glm45", "glm45"]),
    (THINK_TAGS, "kimi", ["kimi_k2", "kimi_k2"]),
    (THINK_TAGS, "minimax", ["minimax_m2", "minimax"]),
    (THINK_TAGS, "deepseek-v3", ["deepseek_v3", "deepseek-v3"]),
    (&["renamed"], "iquest", ["iquest_q1", "iquest_q1"]),
];
const THINK_TAGS: &[&str] = &["think", "think-no-opener"];

/// What to do at the `server` about markup of `model` that the rule `name` of `stage` converts, if
/// that is a dialect's rule.
pub fn advice(stage: Stage, name: &str, model: &str, server: Product) -> Option<String> {
    let Parsers { vllm, sglang } = parsers_for(stage, name, model)?;
    let (vllm_first, flag, llama_flags) = match stage {
        Stage::Leak => (
            "--enable-auto-tool-choice ",
            "--tool-call-parser",
            "--jinja",
        ),
        _ => (
            "",
            "--reasoning-parser",
            "--jinja --reasoning-format deepseek",
        ),
    };
    let vllm = vllm.map(|parser| format!("vLLM with `{vllm_first}{flag} {parser}`"));
    let sglang = sglang.map(|parser| format!("SGLang with `{flag} {parser}`"));
    let llama = format!("llama-server with `{llama_flags}`");
    let starts: Vec<_> = match server {
        Product::Vllm => vllm.into_iter().collect(),
        Product::Sglang => sglang.into_iter().collect(),
        Product::LlamaCpp => vec![llama],
        Product::Other if vllm.is_some() || sglang.is_some() => {
            vllm.into_iter().chain(sglang).chain([llama]).collect()
        }
        Product::Other | Product::Ollama | Product::LmStudio => Vec::new(),
    };
    Some(match server {
        _ if !starts.is_empty() => format!("To fix it at the server, start {}.", starts.join(", or ")),
        Product::Ollama | Product::LmStudio => format!(
            "To fix it at the server, update {} and use its own build of the model, whose template names that markup.",
            server.name()
        ),
        _ => "To fix it at the server, use the parser and the chat template that the model's card names.".to_owned(),
    })
}

fn parsers_for(stage: Stage, name: &str, model: &str) -> Option<Parsers> {
    let of_dialect = match stage {
        Stage::Leak => CALLS.iter().find(|row| row.rule.name == name)?.parsers,
        Stage::Think => THINKS.iter().find(|row| row.rule.name == name)?.parsers,
        _ => return None,
    };
    let model = model.to_lowercase();
    // DeepSeek's distillations have the name of their base, and R1's template.
    let own = OWN_PARSERS.iter().find(|(dialects, family, _)| {
        dialects.contains(&name) && model.contains(family) && !model.contains("deepseek-r1")
    });
    Some(own.map_or(of_dialect, |(.., [vllm, sglang])| Parsers {
        vllm: Some(vllm),
        sglang: Some(sglang),
    }))
}
