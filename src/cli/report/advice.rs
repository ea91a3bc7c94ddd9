//! What to do about the figures.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::figures::{
    Declarations, DeclaredRow, FailureRow, Figures, ModelRow, ParameterRow, RuleRow, ToolRow,
    UpstreamRow,
};
use super::rate::{Sample, hour, percent};
use crate::catalog;
use crate::cli::local::Product;
use crate::cli::parsers;
use crate::cli::terminal::count;
use crate::json::{CUT_TURN, quote};
use crate::mend::request::rejected::PROMPTED_TOOLS;
use crate::record::{FailureCause, Stage};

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
    let failing = figures.upstream_failures.iter();
    advice.extend(
        failing
            .filter_map(|row| failing_upstream(row, server_of(&row.model, figures)))
            .take(MOST),
    );
    advice.extend(
        figures
            .models
            .iter()
            .filter_map(|row| drift(row, &figures.rules))
            .take(MOST),
    );
    advice.extend(worse_schemas(&figures.tools).take(MOST));
    advice.extend(figures.tools.iter().filter_map(reported).take(MOST));
    advice.extend(
        rules()
            .filter_map(|row| missing_parser(row, figures))
            .take(MOST),
    );
    advice.extend(rules().filter_map(cut_calls).take(MOST));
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
            .filter_map(failure)
            .take(MOST),
    );
    advice.extend(unused(&figures.declared_tools));
    advice
}

/// The one kind of server that answered for `model`, if that is known.
fn server_of(model: &str, figures: &Figures) -> Product {
    let row = figures.models.iter().find(|row| row.model == model);
    match row.map(|row| row.servers.as_slice()) {
        Some([only]) => Product::named(only),
        _ => Product::Other,
    }
}

fn failing_upstream(row: &UpstreamRow, server: Product) -> Option<Advice> {
    use FailureCause::*;
    let UpstreamRow {
        upstream,
        model,
        attempts,
        ..
    } = row;
    let cause: FailureCause = row.cause.parse().ok()?;
    // An upstream rests after such a failure, so one that is dead for hours may count only a few.
    let is_lasting = matches!(
        cause,
        NoConnection | Tls | Key | Quota | UnknownModel | UnknownPath | OutOfMemory
    );
    let action = match cause {
        _ if !is_lasting && *attempts < FEWEST => return None,
        NoConnection => "Start that server, or correct its URL.",
        Tls => {
            "For a private authority, set SSL_CERT_FILE. If it speaks plain HTTP, write its URL with http://."
        }
        BrokenStream | ServerError => {
            "Read that server's log, and give the model another upstream to fail over to."
        }
        Timeout => {
            "Look for overload on that server. If it is only slow, raise `first_byte_timeout` or `idle_timeout`."
        }
        Key => "Check the key that the harness sends, or the upstream's `key_env` or `key_file`.",
        Quota => "Add credit to that account, or give the model another upstream.",
        RateLimit | Overloaded => {
            "Give the model another upstream, or limit this one with `max_open`."
        }
        OutOfMemory => "Use a smaller model or a smaller window.",
        UnknownModel => {
            "Check the model's name against the server's list; `corrigo doctor` shows it."
        }
        UnknownPath => "Check its URL, and name the API that it speaks with `--upstream-api`.",
        PromptTooLong => server.how_to_widen(),
        UnreadableCall => {
            "Update the server, or set `tool_mode = \"prompt\"` so that corrigo reads the calls itself."
        }
        BadRequest => {
            "Read the server's message in the inspector, or with `corrigo show` under `--capture`."
        }
        HangUp | Operator => return None,
    };
    Some(Advice {
        finding: format!(
            "{} of {model} failed at the upstream `{upstream}`, last in the hour of {}. {}",
            count(*attempts, "attempt"),
            hour(row.last_seen),
            cause.about()
        ),
        action: action.to_owned(),
    })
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
            "The turns of {model} that have a defect went from {before} to {after} at {}{cause}.",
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
    tools.iter().filter(|row| row.turns > 0).for_each(|row| {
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

fn reported(row: &ToolRow) -> Option<Advice> {
    let ToolRow {
        model,
        tool,
        reported,
        ..
    } = row;
    (*reported >= FEWEST).then(|| Advice {
        finding: format!("{model} reported a problem with {tool} {reported} times."),
        action: "`corrigo log --rule reported-problem` lists those turns. Read its words in the \
                 inspector, or with `corrigo show` under `--capture`."
            .to_owned(),
    })
}

fn missing_parser(row: &RuleRow, figures: &Figures) -> Option<Advice> {
    let RuleRow {
        model, rule, count, ..
    } = row;
    let stage = row.stage.parse().ok().filter(|_| row.kind != "refusal")?;
    let is_prompted = |other: &RuleRow| other.model == *model && other.rule == PROMPTED_TOOLS.name;
    // A model whose tools are in its prompt is asked to write its calls as text.
    if stage == Stage::Leak && row.kind == "note" && figures.rules.iter().any(is_prompted) {
        return None;
    }
    let markup = if stage == Stage::Leak {
        "tool calls"
    } else {
        "thoughts"
    };
    Some(Advice {
        action: parsers::advice(stage, rule, model, server_of(model, figures))?,
        finding: format!(
            "{model} wrote {markup} into its text {count} times, in the dialect `{rule}`."
        ),
    })
}

fn cut_calls(row: &RuleRow) -> Option<Advice> {
    let RuleRow { model, count, .. } = row;
    (row.rule == CUT_TURN.name).then(|| Advice {
        finding: format!("{model} was cut off inside its JSON {count} times."),
        action: "Raise the limit on output tokens in the harness, or the model's window."
            .to_owned(),
    })
}

/// No grammar is advised: it does not reach a call that is written as text, and elsewhere it makes
/// a wrong call valid, where corrigo would have refused it.
fn broken_json(rules: &[RuleRow]) -> impl Iterator<Item = Advice> {
    let mut models = indexmap::IndexMap::<&str, (u64, &str)>::new();
    for row in rules
        .iter()
        .filter(|row| row.stage.parse() == Ok(Stage::Json) && row.rule != CUT_TURN.name)
    {
        models.entry(&row.model).or_insert((0, &row.rule)).0 += row.count;
    }
    let often = models
        .into_iter()
        .filter(|(_, (count, _))| *count >= FEWEST);
    often.map(|(model, (count, commonest))| Advice {
        finding: format!("{model} made {count} mistakes in JSON, most often `{commonest}`."),
        action: "Those that were repaired need nothing. If `corrigo log --rule json --outcome refused` lists \
                 many, try a larger or less quantised model."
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

/// The failures of the model itself. Those of an upstream have a cause, which says more.
fn failure(row: &FailureRow) -> Option<Advice> {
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
            "The model stopped by itself. Check that the server uses the model's own chat template."
        }
        "too-large" => "Raise `max_event` or `max_held` if such answers are meant.",
        _ => return None,
    };
    let cost = match (tokens, estimated_tokens) {
        (0, 0) => String::new(),
        (_, 0) => format!(", and cost {tokens} tokens"),
        _ => format!(
            ", and cost an estimated {} tokens",
            tokens + estimated_tokens
        ),
    };
    Some(Advice {
        finding: format!("{attempts} attempts of {model} ended as `{end}`{cost}."),
        action: action.to_owned(),
    })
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
