//! The settings that are off by default, and that a failed probe is asked again under.

use super::manifest::{Manifest, ProbeResult, Support};
use super::probes::{ALTERED, BACKSLASHES, TOOL_CALL};
use crate::cli::local::Product;
use crate::mend::answer::swallowed::BENT_VALUE;
use crate::settings::{Settings, ToolMode};

/// The probe's one tool takes at least this many tokens in any template.
const TOKENS_OF_TOOL: u64 = 30;

#[derive(Clone, Copy)]
pub enum Remedy {
    PromptedTools,
    Unbend,
}

/// The remedy that fits what a probe has `found`, if it failed.
pub fn for_failure(found: &ProbeResult, manifest: &Manifest) -> Option<Remedy> {
    match (found.name, found.detail.as_deref()?) {
        (TOOL_CALL, _) if drops_tools(found, manifest) => Some(Remedy::PromptedTools),
        (BACKSLASHES, ALTERED) if manifest.server == Product::LlamaCpp => Some(Remedy::Unbend),
        _ => None,
    }
}

/// Whether the server says that the model takes no tools, or counted a prompt that had a tool as
/// hardly longer than the first probe's.
fn drops_tools(with_tool: &ProbeResult, manifest: &Manifest) -> bool {
    let plain = manifest
        .probes
        .first()
        .and_then(|plain| plain.prompt_tokens);
    let counts = plain.zip(with_tool.prompt_tokens);
    manifest.declared.takes_tools == Some(false)
        || counts.is_some_and(|(plain, with_tool)| with_tool < plain.saturating_add(TOKENS_OF_TOOL))
}

impl Remedy {
    pub fn applied_to(self, settings: &Settings) -> Settings {
        let mut changed = settings.clone();
        match self {
            Self::PromptedTools => changed.tool_mode = ToolMode::Prompt,
            Self::Unbend => changed.unbend = true,
        }
        changed
    }

    /// Whether the probe passed under it, and not by the luck of a second sample.
    pub fn has_helped(self, again: &ProbeResult) -> bool {
        let was_bent = again
            .refusals
            .iter()
            .any(|reason| reason == BENT_VALUE.name);
        again.support != Support::No && (was_bent || matches!(self, Self::PromptedTools))
    }

    pub fn advise(self, manifest: &mut Manifest) {
        let (setting, value, advice) = match self {
            Self::PromptedTools => (
                "tool_mode",
                "prompt",
                "The server drops the tools without an error, and the model calls them once they are in its \
                 prompt. Set `tool_mode = \"prompt\"`.",
            ),
            Self::Unbend => (
                "unbend",
                "true",
                "llama-server's grammar changed a backslash in a call. Set `unbend = true`, which finds and undoes \
                 that, and slows every token a little.",
            ),
        };
        manifest.settings.insert(setting, value.to_owned());
        manifest.advice.push(advice.to_owned());
    }
}
