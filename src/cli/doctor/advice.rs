//! From findings to settings and server flags.

use indexmap::IndexSet;

use super::manifest::{Manifest, Support};
use super::prober::some_of;
use super::probes::ALTERED;
use crate::cli::parsers;
use crate::record::Stage;

pub fn add(manifest: &mut Manifest, listed: &[String]) {
    let Manifest {
        api,
        probes,
        advice,
        settings,
        ..
    } = manifest;

    if let Some(model) = manifest
        .model
        .as_ref()
        .filter(|model| !listed.is_empty() && !listed.contains(model))
    {
        advice.push(format!(
            "It answered to `{model}`, but {}: that may be what you probed.",
            some_of(listed)
        ));
    }
    let rules: IndexSet<_> = probes.iter().flat_map(|found| &found.repairs).collect();
    for (stage, finding) in [
        (Stage::Leak, "Calls arrive as text"),
        (Stage::Think, "Thoughts arrive in the answer"),
    ] {
        advice.extend(rules.iter().filter_map(|rule| {
            Some(format!(
                "{finding} ({rule}), which corrigo repairs. {}",
                parsers::advice(stage, rule)?
            ))
        }));
    }
    if probes
        .iter()
        .any(|found| found.name == "tool call" && found.support == Support::No)
    {
        let flags =
            "vLLM needs --enable-auto-tool-choice and a --tool-call-parser, and llama.cpp --jinja";
        advice.push(format!(
            "No agent can work without tool calls. Choose a model trained for them; {flags}."
        ));
    } else if probes
        .iter()
        .any(|found| found.detail.as_deref() == Some(ALTERED))
    {
        advice
            .push("It altered text with quotes and backslashes, which no proxy can undo: review its edits.".to_owned());
    }
    if probes.iter().any(|found| found.looped) {
        advice.push(
            "It looped. Use the sampling that its model card gives, and keep `attempts` above 1."
                .to_owned(),
        );
    }
    let mut other_apis = probes.iter().filter(|found| found.api != *api);
    if other_apis.any(|found| found.support == Support::No) {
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
