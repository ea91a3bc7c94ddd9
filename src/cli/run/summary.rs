//! The few lines that corrigo writes before the harness has the terminal, and after.

use std::path::Path;

use super::model::Choice;
use crate::audit::Summary;
use crate::cli::local::Product;
use crate::cli::terminal::{self, ACCENT, DIM, STRONG, count, safe};
use crate::record::Outcome;

/// Rules that are named; the rest are in the journal.
const MOST_RULES: usize = 6;

pub fn opening(
    Choice {
        name,
        model,
        upstream,
        ..
    }: &Choice,
    inspector: &str,
) {
    let hint = if model.window.is_none() {
        " (pass its window as --context, so that the harness compacts in time)"
    } else {
        ""
    };
    let model = name
        .as_ref()
        .map(|name| format!("\n  model {}{hint}", safe(&model.describe(name))))
        .unwrap_or_default();
    terminal::say(format_args!(
        "{DIM}corrigo: in front of {}{model}\n  inspector at {inspector}{DIM:#}",
        upstream.url
    ));
}

/// `own_turns` is the flags that select the run's turns, if there is a journal.
pub fn closing(
    totals: &Summary,
    product: Product,
    budget: Option<u64>,
    own_turns: Option<&str>,
    log: Option<&Path>,
) {
    let outcomes: Vec<_> = totals
        .outcomes
        .iter()
        .map(|(outcome, turns)| format!("{turns} {outcome}"))
        .collect();
    let headline = match totals.turns() {
        0 => {
            "no turn came through. If the command did ask a model, it went past corrigo".to_owned()
        }
        turns => format!("{} ({})", count(turns, "turn"), outcomes.join(", ")),
    };
    let recovery = [(totals.loops, "loop"), (totals.retries, "further attempt")];
    let recovery: Vec<_> = recovery
        .iter()
        .filter(|(n, _)| *n > 0)
        .map(|(n, noun)| count(*n, noun))
        .collect();
    // Clean turns have no records, so `report` alone shows a run that had no others.
    let has_records = totals
        .outcomes
        .keys()
        .any(|outcome| *outcome != Outcome::Clean)
        || !totals.denials.is_empty();
    let command = |name: &str, is_useful: bool| {
        let flags = own_turns.filter(|_| is_useful);
        flags
            .map(|flags| format!("{ACCENT}corrigo {name}{}{ACCENT:#}", safe(flags)))
            .unwrap_or_default()
    };
    let lines = [
        ("repaired", commonest(&totals.repairs)),
        ("refused", commonest(&totals.refusals)),
        ("policy", commonest(&totals.denials)),
        ("recovery", recovery.join(", ")),
        ("tokens", tokens(totals, budget)),
        (
            "log",
            log.map(|path| safe(&path.to_string_lossy()).into_owned())
                .unwrap_or_default(),
        ),
        ("totals", command("report", totals.turns() > 0)),
        ("details", command("log", has_records)),
    ];
    terminal::say(format_args!("{STRONG}corrigo:{STRONG:#} {headline}"));
    for (label, text) in lines.iter().filter(|(_, text)| !text.is_empty()) {
        terminal::say(format_args!("  {DIM}{label:9}{DIM:#}{text}"));
    }
    if totals.cut_prompts > 0 {
        let (turns, remedy) = (count(totals.cut_prompts, "turn"), product.how_to_widen());
        terminal::warning(format_args!(
            "in {turns} the server counted far fewer tokens than were sent, so the model read only part of the prompt. \
             {remedy} If the window is as large as it can be, pass it as --context."
        ));
    }
}

fn tokens(totals: &Summary, budget: Option<u64>) -> String {
    let used = format!(
        "{}{}",
        if totals.estimated_tokens > 0 { "~" } else { "" },
        totals.tokens
    );
    match budget {
        Some(budget) if totals.tokens >= budget => {
            format!("{used}, so --token-budget {budget} is spent")
        }
        Some(budget) => format!("{used} of {budget}"),
        None if totals.tokens > 0 => used,
        None => String::new(),
    }
}

fn commonest(rules: &[(String, u64)]) -> String {
    let named = rules
        .iter()
        .take(MOST_RULES)
        .map(|(rule, times)| format!("{rule} ×{times}"));
    let rest = (rules.len() > MOST_RULES).then(|| format!("{} more", rules.len() - MOST_RULES));
    named.chain(rest).collect::<Vec<_>>().join(", ")
}
