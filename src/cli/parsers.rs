//! The flags with which a model server would read a dialect itself: what `doctor` and `report`
//! advise.

use crate::dialect::{CALLS, Parsers, THINKS};
use crate::record::Stage;

/// What to do at the server about markup that the rule `name` of `stage` converts, if that is a
/// dialect's rule.
pub fn advice(stage: Stage, name: &str) -> Option<String> {
    let (Parsers { vllm, sglang }, vllm_first, flag) = match stage {
        Stage::Leak => {
            let dialect = CALLS.iter().find(|dialect| dialect.rule.name == name)?;
            (
                dialect.parsers,
                "--enable-auto-tool-choice ",
                "--tool-call-parser",
            )
        }
        Stage::Think => (
            THINKS
                .iter()
                .find(|dialect| dialect.rule.name == name)?
                .parsers,
            "",
            "--reasoning-parser",
        ),
        _ => return None,
    };
    let vllm = vllm.map(|parser| format!("vLLM with `{vllm_first}{flag} {parser}`, "));
    let sglang = sglang.map(|parser| format!("SGLang with `{flag} {parser}`, "));
    let servers: String = vllm.into_iter().chain(sglang).collect();
    Some(if servers.is_empty() {
        "vLLM and SGLang have no parser for it: check that the server uses the model's own chat template.".to_owned()
    } else {
        format!("To fix it at the server, start {servers}or llama-server with `--jinja`.")
    })
}
