//! Whether the server's window suits an agent, and whether it cuts a prompt without saying so.

use super::manifest::Manifest;
use super::prober::Prober;
use crate::cli::question::Question;
use crate::config::Upstream;
use crate::mend::answer::cut_prompt::CUT_PROMPT;
use crate::settings::Settings;

/// Agents start with 9,000 to 19,000 tokens, and need room to work.
const LEAST_USEFUL_WINDOW: u64 = 32_000;
/// Enough to pass the windows that local servers have by default, and few enough to read quickly.
const LONG_PROMPT_WORDS: usize = 12_000;

/// Adds to `manifest` what to change, if the window of `model` is too small.
pub async fn check(upstream: &Upstream, prober: &Prober<'_>, model: &str, manifest: &mut Manifest) {
    let remedy = manifest.server.how_to_widen();
    match manifest.declared.window {
        Some(window) if window < LEAST_USEFUL_WINDOW => {
            manifest.advice.push(format!(
                "Its window is {window} tokens, too few for most agents. {remedy}"
            ));
        }
        // A paid provider refuses what does not fit, and would charge for the long prompt.
        None if upstream.url.is_private() => {
            if let Some(counted) = cut_count(prober, manifest, model).await {
                manifest.advice.push(format!(
                    "The server read {counted} tokens of a prompt of {LONG_PROMPT_WORDS} words, and left out the \
                     rest without an error. {remedy}"
                ));
            }
        }
        _ => {}
    }
}

/// The server's count of a long prompt, if it has cut that prompt.
async fn cut_count(prober: &Prober<'_>, manifest: &Manifest, model: &str) -> Option<u64> {
    let prompt = "Summer rains follow winter storms through gentle valley fields again "
        .repeat(LONG_PROMPT_WORDS / 10);
    let prompt = prompt + "\nAnswer with the word OK.";
    let question = Question {
        api: manifest.api,
        model,
        prompt: &prompt,
        tools: &[],
        format: None,
        stream: false,
    };
    let report = prober
        .relay([manifest.api; 2], &question.body(), &Settings::default())
        .await
        .ok()?
        .report;
    report
        .log
        .notes
        .iter()
        .find(|note| note.rule == CUT_PROMPT.name)?;
    Some(report.attempts.last()?.usage?.input)
}
