//! From findings to settings and server flags.

use indexmap::IndexSet;

use super::manifest::{Manifest, ProbeResult, Support};
use super::prober::{is_unlisted, some_of};
use super::probes::{ALTERED, CUT, TOOL_CALL};
use crate::cli::local::Product;
use crate::cli::parsers;
use crate::mend::request::rejected::{self, PROMPTED_TOOLS};
use crate::record::Stage;

pub fn add(manifest: &mut Manifest, listed: &[String]) {
    let Manifest {
        api,
        server,
        probes,
        mends,
        advice,
        settings,
        ..
    } = manifest;
    let model = manifest.model.as_deref().unwrap_or_default();

    if is_unlisted(model, listed) {
        advice.push(format!(
            "It answered to `{model}`, but {}: that may be what you probed.",
            some_of(listed)
        ));
    }
    let rules: IndexSet<_> = probes.iter().flat_map(|found| &found.repairs).collect();
    let is_prompted = rules.iter().any(|rule| *rule == PROMPTED_TOOLS.name);
    if is_prompted && !settings.contains_key("tool_mode") {
        advice.push(format!(
            "The server rejects tools for this model, so corrigo declares them in the prompt. That needs no \
             setting. {}",
            how_to_get_tools(*server)
        ));
    }
    let is_mend = |name: &&&String| rejected::RULES.iter().any(|rule| rule.name == **name);
    mends.extend(rules.iter().filter(is_mend).map(|name| (*name).clone()));
    if !mends.is_empty() {
        advice.push(format!(
            "The server rejects requests that harnesses send. corrigo mends them with no setting: {}.",
            mends.join(", ")
        ));
    }
    for (stage, finding) in [
        (Stage::Leak, "Calls arrive as text"),
        (Stage::Think, "Thoughts arrive in the answer"),
    ] {
        // A model whose tools are in its prompt is asked to write its calls as text.
        let dialects = rules
            .iter()
            .filter(|_| !is_prompted || stage != Stage::Leak);
        advice.extend(dialects.filter_map(|rule| {
            Some(format!(
                "{finding} ({rule}), which corrigo repairs. {}",
                parsers::advice(stage, rule, model, *server)?
            ))
        }));
    }
    let mut failed = probes.iter().filter(|found| found.support == Support::No);
    if let Some(tool_call) = failed.clone().find(|found| found.name == TOOL_CALL) {
        advice.push(format!(
            "No agent can work without tool calls. {}",
            why_no_call(tool_call, *server)
        ));
    } else if failed
        .clone()
        .any(|found| found.detail.as_deref() == Some(ALTERED))
    {
        advice.push(
            "The model altered text with quotes or backslashes, which no proxy can undo: review its edits."
                .to_owned(),
        );
    }
    if probes.iter().any(|found| found.looped) {
        advice.push(
            "It looped. Use the sampling that its model card gives, and keep `attempts` above 1."
                .to_owned(),
        );
    }
    if failed.any(|found| found.api != *api) {
        settings.insert("upstream_api", api.to_string());
        advice.push(format!(
            "For Codex (Responses) and Claude Code (Messages), pass --upstream-api {api}."
        ));
    }
    if advice.is_empty() {
        let is_repaired = probes
            .iter()
            .any(|found| found.support == Support::Repaired);
        let repairs = if is_repaired {
            "They make the repairs above."
        } else {
            "No probe needed a repair."
        };
        advice.push(format!("Keep the default settings. {repairs}"));
    }
}

/// What to do about the failed probe of a `tool_call`.
fn why_no_call(tool_call: &ProbeResult, server: Product) -> &'static str {
    match tool_call.detail.as_deref() {
        // Only a probe that got a turn has a time.
        _ if tool_call.seconds.is_none() => "The server failed on that probe: see its error above.",
        Some(CUT) => {
            "This model used up the probe's tokens before its call: lower its reasoning effort."
        }
        _ if !tool_call.repairs.is_empty() => {
            "This model saw the tool, and did not use it rightly: choose a larger one."
        }
        _ => how_to_get_tools(server),
    }
}

fn how_to_get_tools(server: Product) -> &'static str {
    match server {
        Product::Ollama => {
            "For native calls, choose a model for which `ollama show` lists `tools`."
        }
        Product::LlamaCpp => {
            "For native calls, start llama-server with --jinja and a model that was trained for them."
        }
        Product::Vllm => {
            "For native calls, start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser."
        }
        Product::Sglang => "For native calls, start SGLang with the model's --tool-call-parser.",
        Product::LmStudio | Product::Other => {
            "For native calls, choose a model that was trained for them, and a server that parses them."
        }
    }
}
