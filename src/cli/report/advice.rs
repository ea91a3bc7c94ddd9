//! What to do about the figures.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::figures::{
    Declarations, DeclaredRow, FailureRow, Figures, ModelRow, ParameterRow, RuleRow, ToolRow,
};
use super::rate::{Sample, hour, percent};
use crate::catalog;
use crate::cli::parsers;
use crate::json::quote;
use crate::record::Stage;

/// Fewer of anything may be chance.
const FEWEST: u64 = 3;
/// A tool is called unused only after this many chances.
const FEWEST_REQUESTS: u64 = 20;
/// The most findings of one kind.
const MOST: usize = 5;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub finding: String,
    pub action: String,
}

pub fn advise(figures: &Figures) -> Vec<Advice> {
    let rules = || figures.rules.iter().filter(|row| row.count >= FEWEST);
    let mut advice = Vec::new();
    advice.extend(
        figures
            .models
            .iter()
            .filter_map(|row| drift(row, &figures.rules))
            .take(MOST),
    );
    advice.extend(worse_schemas(&figures.tools).take(MOST));
    advice.extend(rules().filter_map(missing_parser).take(MOST));
    advice.extend(broken_json(&figures.rules).take(MOST));
    advice.extend(
        figures
            .parameters
            .iter()
            .filter(|row| row.count >= FEWEST)
            .map(confusing)
            .take(MOST),
    );
    advice.extend(
        figures
            .failed_attempts
            .iter()
            .filter(|row| row.attempts >= FEWEST)
            .map(failure)
            .take(MOST),
    );
    advice.extend(unused(&figures.declared_tools));
    advice
}

fn drift(row: &ModelRow, rules: &[RuleRow]) -> Option<Advice> {
    let (model, shift) = (
        &row.model,
        row.rate.change.filter(|shift| shift.after > shift.before)?,
    );
    let rose = |rule: &&RuleRow| {
        rule.model == *model && rule.rate.change.is_some_and(|own| own.after > own.before)
    };
    let cause = rules
        .iter()
        .find(rose)
        .map(|rule| format!("; `{}` rose too", rule.rule))
        .unwrap_or_default();
    let (before, after) = (percent(shift.before), percent(shift.after));
    Some(Advice {
        finding: format!(
            "The turns of {model} that are not clean went from {before} to {after} at {}{cause}.",
            hour(shift.at)
        ),
        action:
            "Look at what changed then: the weights, the server's version or flags, the chat template, or the harness."
                .to_owned(),
    })
}

/// Tools whose newest schema fails more often than the one before it.
fn worse_schemas(tools: &[ToolRow]) -> impl Iterator<Item = Advice> {
    let mut versions = BTreeMap::<_, Vec<&ToolRow>>::new();
    tools.iter().for_each(|row| {
        versions
            .entry((&row.model, &row.tool))
            .or_default()
            .push(row)
    });
    versions.into_values().filter_map(|mut versions| {
        versions.sort_by_key(|row| row.rate.first_seen);
        let [old, new] = *versions.last_chunk()?;
        let [was, is] = [old, new].map(|row| Sample { hits: row.repaired + row.refused, turns: row.turns });
        was.distance(is).filter(|_| is.share() > was.share())?;
        let ToolRow { model, tool, schema, rate, .. } = new;
        Some(Advice {
            finding: format!(
                "{model} gets {tool} wrong in {} of turns under the schema {schema}, first seen {}, and in {} under {}.",
                percent(is.share()),
                hour(rate.first_seen),
                percent(was.share()),
                old.schema
            ),
            action: format!("Compare the two schemas of {tool}, and undo or simplify the change."),
        })
    })
}

fn missing_parser(row: &RuleRow) -> Option<Advice> {
    let RuleRow {
        model, rule, count, ..
    } = row;
    let stage = row.stage.parse().ok().filter(|_| row.kind != "refusal")?;
    let markup = if stage == Stage::Leak {
        "tool calls"
    } else {
        "thoughts"
    };
    Some(Advice {
        action: parsers::advice(stage, rule, model, crate::cli::local::Product::Other)?,
        finding: format!(
            "{model} wrote {markup} into its text {count} times, in the dialect `{rule}`."
        ),
    })
}

fn broken_json(rules: &[RuleRow]) -> impl Iterator<Item = Advice> {
    let mut models = indexmap::IndexMap::<&str, (u64, &str)>::new();
    for row in rules
        .iter()
        .filter(|row| row.stage.parse() == Ok(Stage::Json))
    {
        models.entry(&row.model).or_insert((0, &row.rule)).0 += row.count;
    }
    models.into_iter().filter(|(_, (count, _))| *count >= FEWEST).map(|(model, (count, commonest))| Advice {
        finding: format!("{model} made {count} mistakes in JSON, most often `{commonest}`."),
        action: "Have its server constrain the output (`strict: true` on each tool), or try a less quantised model."
            .to_owned(),
    })
}

fn confusing(row: &ParameterRow) -> Advice {
    let ParameterRow {
        tool,
        parameter,
        count,
        rules,
        ..
    } = row;
    let commonest = rules
        .iter()
        .max_by_key(|(_, count)| **count)
        .map_or("", |(rule, _)| rule);
    let rule = catalog::find(Stage::Coerce, commonest).or(catalog::find(Stage::Json, commonest));
    let about = rule
        .map(|rule| format!(": {}", rule.about))
        .unwrap_or(".".to_owned());
    Advice {
        finding: format!(
            "`{parameter}` of {tool} was wrong {count} times, most often by `{commonest}`{about}"
        ),
        action: "Give it one plain type, and put an example of a right value in its description."
            .to_owned(),
    }
}

fn failure(row: &FailureRow) -> Advice {
    let FailureRow {
        model,
        end,
        attempts,
        tokens,
        estimated_tokens,
        ..
    } = row;
    let action = match end.as_str() {
        "loop" | "repeat" => {
            "Use the sampling settings of the model's card: greedy decoding and heavy quantisation cause loops."
        }
        "invalid-call" => {
            "See `corrigo log --rule coerce` and `--rule json` for what it got wrong, and simplify those tools."
        }
        "denied" => {
            "See `corrigo log --rule policy` for the rules, and say in the system prompt what is not allowed."
        }
        "unfinished" => {
            "Say in the system prompt that a call must be in the same message as its announcement."
        }
        "empty" => {
            "Raise the token limit, and check that the server uses the model's own chat template."
        }
        "stall" => {
            "Look for overload or preemption on the server; if it is only slow, raise `idle_timeout`."
        }
        "too-large" => "Raise `max_event` or `max_held` if such answers are meant.",
        "rejected" => {
            "See the statuses in `corrigo log --outcome error`; for 429 and 5xx, give the model a second upstream."
        }
        _ => "Read the server's log, and give the model a second upstream to fail over to.",
    };
    let cost = match (tokens, estimated_tokens) {
        (0, 0) => String::new(),
        (_, 0) => format!(", and cost {tokens} tokens"),
        _ => format!(
            ", and cost an estimated {} tokens",
            tokens + estimated_tokens
        ),
    };
    Advice {
        finding: format!("{attempts} attempts of {model} ended as `{end}`{cost}."),
        action: action.to_owned(),
    }
}

fn unused(declared: &Declarations) -> Option<Advice> {
    let tools: Vec<_> = declared
        .tools
        .iter()
        .filter(|row| row.calls == 0 && row.requests >= FEWEST_REQUESTS)
        .collect();
    let tokens: u64 = tools
        .iter()
        .map(|row| row.requests * row.estimated_tokens_per_request)
        .sum();
    let mut names: Vec<_> = tools
        .iter()
        .map(|row| row.tool.clone())
        .take(MOST)
        .collect();
    names.extend((tools.len() > MOST).then(|| format!("and {} more", tools.len() - MOST)));
    (!tools.is_empty()).then(|| Advice {
        finding: format!(
            "Tools that are never called add an estimated {} tokens to each request: {}.",
            tokens / declared.requests,
            names.join(", ")
        ),
        action: format!(
            "Turn them off in the harness, or set tools_drop = {}",
            drop_list(&tools, declared)
        ),
    })
}

/// The value of `tools_drop` for the `unused` tools. An MCP server of which no tool was called is
/// one pattern, such as `mcp__github__*`.
fn drop_list(unused: &[&DeclaredRow], declared: &Declarations) -> String {
    let is_unused = |row: &DeclaredRow| unused.iter().any(|unused| unused.tool == row.tool);
    let pattern = |row: &&DeclaredRow| {
        let server = row.tool.rfind("__").map(|end| &row.tool[..end + 2]);
        let is_all_unused = |server: &&str| {
            let mut tools = declared.tools.iter();
            tools.all(|other| !other.tool.starts_with(server) || is_unused(other))
        };
        (server.filter(is_all_unused)).map_or_else(|| row.tool.clone(), |all| format!("{all}*"))
    };
    let patterns: BTreeSet<_> = unused.iter().map(pattern).collect();
    let quoted: Vec<_> = patterns.iter().map(|text| quote(text)).collect();
    format!("[{}]", quoted.join(", "))
}
