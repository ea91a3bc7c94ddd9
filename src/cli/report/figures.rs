//! The report's tables, from the journal's hourly counts. Each is sorted with the worst first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use super::help::Helpfulness;
use super::rate::{Hours, Rate, time};
use crate::cli::log::model_name;
use crate::journal::{ClientUsage, Error, History, Journal, Measure, Series};
use crate::mend::answer::arguments::own::REPORTED_PROBLEM;
pub use crate::record::BYTES_PER_TOKEN;
use crate::record::{Help, Outcome};

type Counts = BTreeMap<String, u64>;

#[derive(Debug, Serialize)]
pub struct Figures {
    pub turns: u64,
    pub help: Helpfulness,
    pub models: Vec<ModelRow>,
    pub tools: Vec<ToolRow>,
    pub rules: Vec<RuleRow>,
    pub parameters: Vec<ParameterRow>,
    pub clients: Vec<ClientUsage>,
    pub failed_attempts: Vec<FailureRow>,
    pub upstream_failures: Vec<UpstreamRow>,
    pub declared_tools: Declarations,
}

/// One model. The rate is the share of its turns in which it made a mistake: a failover, a mended
/// request, a denial, an upstream's error and an interrupt are none.
#[derive(Debug, Serialize)]
pub struct ModelRow {
    pub model: String,
    pub turns: u64,
    pub outcomes: Counts,
    /// The repaired and refused turns that were no mistake of its own.
    pub blameless: u64,
    /// The kinds of server that its answers showed.
    pub servers: Vec<String>,
    #[serde(flatten)]
    pub rate: Rate,
}

/// One version of a tool's schema, in the turns of one model that call it.
#[derive(Debug, Serialize)]
pub struct ToolRow {
    pub model: String,
    pub tool: String,
    pub schema: String,
    pub turns: u64,
    pub repaired: u64,
    pub refused: u64,
    /// The turns in which the model told `report_problem` of this tool.
    pub reported: u64,
    #[serde(flatten)]
    pub rate: Rate,
}

#[derive(Debug, Serialize)]
pub struct RuleRow {
    pub model: String,
    /// `repair`, `refusal`, `loop` or `note`.
    pub kind: &'static str,
    pub stage: String,
    pub rule: String,
    pub count: u64,
    #[serde(flatten)]
    pub rate: Rate,
}

#[derive(Debug, Default, Serialize)]
pub struct ParameterRow {
    pub tool: String,
    pub parameter: String,
    /// Repairs and refusals.
    pub count: u64,
    pub rules: Counts,
    pub models: Counts,
}

#[derive(Debug, Serialize)]
pub struct FailureRow {
    pub model: String,
    /// How the attempts ended.
    pub end: String,
    pub attempts: u64,
    /// As the provider counted them.
    pub tokens: u64,
    /// Further tokens, written by attempts that ended before the provider gave a count.
    pub estimated_tokens: u64,
    /// The share of both in all that the model read and wrote.
    pub estimated_share: f64,
}

/// The attempts of one model that failed at one upstream for one cause.
#[derive(Debug, Serialize)]
pub struct UpstreamRow {
    pub upstream: String,
    pub model: String,
    pub cause: String,
    pub attempts: u64,
    /// The last hour with such an attempt.
    pub last_seen: Timestamp,
}

/// What the declarations of tools add to requests.
#[derive(Debug, Default, Serialize)]
pub struct Declarations {
    /// Turns that declared tools.
    pub requests: u64,
    pub estimated_tokens_per_request: u64,
    pub tools: Vec<DeclaredRow>,
}

#[derive(Debug, Serialize)]
pub struct DeclaredRow {
    pub tool: String,
    /// Turns that declared it.
    pub requests: u64,
    /// Turns that called it.
    pub calls: u64,
    pub estimated_tokens_per_request: u64,
}

impl Figures {
    pub fn read(
        journal: &Journal,
        since: Option<Timestamp>,
        model: &WildMatch,
        client: Option<&str>,
    ) -> Result<Self, Error> {
        let all_turns = journal.histories(Measure::Turns, since)?;
        let names: BTreeSet<_> = all_turns
            .iter()
            .map(|history| &*history.series.model)
            .collect();
        let read = |measure| {
            let mut histories = journal.histories(measure, since)?;
            histories.retain_mut(|History { series, .. }| {
                // Ollama takes `granite` for `granite:latest`, so they are one model.
                let bare = series
                    .model
                    .strip_suffix(":latest")
                    .unwrap_or(&series.model);
                let is_wanted =
                    model.matches(model_name(bare)) || model.matches(&format!("{bare}:latest"));
                series.model = model_name(if names.contains(bare) {
                    bare
                } else {
                    &series.model
                })
                .to_owned();
                is_wanted
            });
            histories.retain(|history| client.is_none_or(|client| client == history.series.client));
            Ok::<_, Error>(histories)
        };
        let (turns, tool_turns) = (read(Measure::Turns)?, read(Measure::ToolTurns)?);
        let (repairs, refusals) = (read(Measure::Repairs)?, read(Measure::Refusals)?);
        let (loops, notes) = (read(Measure::Loops)?, read(Measure::Notes)?);
        let findings = [
            ("repair", &*repairs),
            ("refusal", &refusals),
            ("loop", &loops),
            ("note", &notes),
        ];
        let tokens = [read(Measure::InputTokens)?, read(Measure::OutputTokens)?].concat();
        let failed = [
            read(Measure::FailedAttempts)?,
            read(Measure::FailedTokens)?,
            read(Measure::FailedBytes)?,
        ];
        let clients = ClientUsage::of_all(read)?;
        Ok(Self {
            turns: turns.iter().map(History::total).sum(),
            help: Helpfulness::read(read, clients.iter().map(|client| client.tokens).sum())?,
            models: models(&turns, &read(Measure::Helped)?, &read(Measure::Servers)?),
            upstream_failures: upstream_failures(&read(Measure::UpstreamFailures)?),
            tools: tools(&tool_turns, &notes),
            rules: rules(&findings, &turns),
            parameters: parameters(repairs.iter().chain(&refusals)),
            clients,
            failed_attempts: failures(&failed, &tokens),
            declared_tools: declarations(journal, &read(Measure::Toolsets)?, &tool_turns)?,
        })
    }
}

fn models(turns: &[History], helped: &[History], servers: &[History]) -> Vec<ModelRow> {
    let is_blameless = |history: &&History| {
        let Series { stage, name, .. } = &history.series;
        let kinds = [Help::Request, Help::Upstream, Help::Tools, Help::Policy].map(<&str>::from);
        stage.parse() != Ok(Outcome::Clean) && kinds.contains(&name.as_str())
    };
    let is_defect = |history: &&History| {
        matches!(
            history.series.name.parse(),
            Ok(Outcome::Repaired | Outcome::Refused | Outcome::Cut)
        )
    };
    let mut blameless = group(helped.iter().filter(is_blameless), |series| &series.model);
    let mut servers = group(servers, |series| &series.model);
    let rows = group(turns, |series| &series.model)
        .into_iter()
        .map(|(model, histories)| {
            let outcomes = totals(histories.iter().copied(), |series| series.name.clone());
            let blameless = hours(blameless.remove(model).unwrap_or_default());
            let mut defects = hours(histories.iter().copied().filter(is_defect));
            for (hour, turns) in &mut defects {
                *turns = turns.saturating_sub(count(&blameless, hour));
            }
            let servers = totals(servers.remove(model).unwrap_or_default(), |series| {
                series.name.clone()
            });
            ModelRow {
                model: model.clone(),
                turns: outcomes.values().sum(),
                outcomes,
                blameless: blameless.values().sum(),
                servers: servers.into_keys().collect(),
                rate: Rate::of(&defects, &hours(histories)),
            }
        });
    sorted(rows, |row| row.turns)
}

fn upstream_failures(failures: &[History]) -> Vec<UpstreamRow> {
    let groups = group(failures, |series| {
        (&series.stage, &series.model, &series.name)
    });
    let rows = groups
        .into_iter()
        .map(|((upstream, model, cause), histories)| {
            let attempts = hours(histories);
            UpstreamRow {
                upstream: upstream.clone(),
                model: model.clone(),
                cause: cause.clone(),
                attempts: attempts.values().sum(),
                last_seen: time(attempts.keys().next_back()),
            }
        });
    sorted(rows, |row| row.attempts)
}

fn tools(tool_turns: &[History], notes: &[History]) -> Vec<ToolRow> {
    fn version(series: &Series) -> (&String, &String, &String) {
        (&series.model, &series.tool, &series.schema)
    }
    let is_report = |History { series, .. }: &&History| {
        series.name == REPORTED_PROBLEM.name && !series.tool.is_empty()
    };
    let reports = totals(notes.iter().filter(is_report), version);
    let mut groups = group(tool_turns, version);
    // A tool may be so confusing that the model never calls it.
    for &reported in reports.keys() {
        groups.entry(reported).or_default();
    }
    let rows = groups
        .into_iter()
        .map(|(version @ (model, tool, schema), histories)| {
            let outcomes = totals(histories.iter().copied(), |series| series.name.as_str());
            let count =
                |outcome: Outcome| outcomes.get(<&str>::from(outcome)).copied().unwrap_or(0);
            ToolRow {
                model: model.clone(),
                tool: tool.clone(),
                schema: schema.clone(),
                turns: outcomes.values().sum(),
                repaired: count(Outcome::Repaired),
                refused: count(Outcome::Refused),
                reported: reports.get(&version).copied().unwrap_or(0),
                rate: unclean(&histories),
            }
        });
    sorted(rows, |row| {
        (row.repaired + row.refused + row.reported, row.turns)
    })
}

fn rules(findings: &[(&'static str, &[History])], turns: &[History]) -> Vec<RuleRow> {
    let turns = group(turns, |series| &series.model)
        .into_iter()
        .map(|(model, histories)| (model, hours(histories)));
    let turns: BTreeMap<_, _> = turns.collect();
    let mut rows = Vec::new();
    for (kind, histories) in findings {
        for ((model, stage, rule), histories) in group(*histories, |series| {
            (&series.model, &series.stage, &series.name)
        }) {
            let uses = hours(histories);
            let rate = Rate {
                first_seen: time(uses.keys().next()),
                last_seen: time(uses.keys().next_back()),
                ..Rate::of(&uses, turns.get(model).unwrap_or(&uses))
            };
            rows.push(RuleRow {
                model: model.clone(),
                kind,
                stage: stage.clone(),
                rule: rule.clone(),
                count: uses.values().sum(),
                rate,
            });
        }
    }
    sorted(rows, |row| row.count)
}

fn parameters<'a>(findings: impl Iterator<Item = &'a History>) -> Vec<ParameterRow> {
    let findings = findings.filter(|history| !history.series.parameter.is_empty());
    let groups = group(findings, |series| (&series.tool, &series.parameter));
    let rows = groups.into_iter().map(|((tool, parameter), histories)| {
        let rules = totals(histories.iter().copied(), |series| series.name.clone());
        let models = totals(histories, |series| series.model.clone());
        ParameterRow {
            tool: tool.clone(),
            parameter: parameter.clone(),
            count: rules.values().sum(),
            rules,
            models,
        }
    });
    sorted(rows, |row| row.count)
}

fn failures(failed: &[Vec<History>; 3], all_tokens: &[History]) -> Vec<FailureRow> {
    let [attempts, tokens, bytes] = failed
        .each_ref()
        .map(|of| totals(of, |series| (&series.model, &series.name)));
    let (counted, uncounted) = (
        totals(all_tokens, |series| &series.model),
        totals(&failed[2], |series| &series.model),
    );
    let rows = attempts.into_iter().map(|(key @ (model, end), attempts)| {
        let (tokens, estimated_tokens) =
            (count(&tokens, &key), count(&bytes, &key) / BYTES_PER_TOKEN);
        let all = count(&counted, &model) + count(&uncounted, &model) / BYTES_PER_TOKEN;
        let estimated_share = (tokens + estimated_tokens) as f64 / all.max(1) as f64;
        FailureRow {
            model: model.clone(),
            end: end.clone(),
            attempts,
            tokens,
            estimated_tokens,
            estimated_share,
        }
    });
    sorted(rows, |row| {
        (row.tokens + row.estimated_tokens, row.attempts)
    })
}

fn declarations(
    journal: &Journal,
    uses: &[History],
    tool_turns: &[History],
) -> Result<Declarations, Error> {
    let (toolsets, calls) = (
        journal.toolsets()?,
        totals(tool_turns, |series| &series.tool),
    );
    let (mut all_requests, mut tools) = (0, BTreeMap::<&String, (u64, u64)>::new());
    for (hash, requests) in totals(uses, |series| &series.name) {
        let Some(declared) = toolsets.get(hash) else {
            continue;
        };
        all_requests += requests;
        for tool in declared {
            let (tool_requests, bytes) = tools.entry(&tool.tool).or_default();
            (*tool_requests, *bytes) = (*tool_requests + requests, *bytes + requests * tool.bytes);
        }
    }
    let per_request = |bytes: u64, requests: u64| bytes / requests.max(1) / BYTES_PER_TOKEN;
    let rows = tools.iter().map(|(tool, &(requests, bytes))| DeclaredRow {
        tool: (*tool).clone(),
        requests,
        calls: count(&calls, tool),
        estimated_tokens_per_request: per_request(bytes, requests),
    });
    Ok(Declarations {
        requests: all_requests,
        estimated_tokens_per_request: per_request(
            tools.values().map(|(_, bytes)| bytes).sum(),
            all_requests,
        ),
        tools: sorted(rows, |row| row.requests * row.estimated_tokens_per_request),
    })
}

/// The rate of all outcomes but `clean` among series that are named by outcome.
fn unclean(histories: &[&History]) -> Rate {
    let is_unclean = |history: &&History| history.series.name != <&str>::from(Outcome::Clean);
    Rate::of(
        &hours(histories.iter().copied().filter(is_unclean)),
        &hours(histories.iter().copied()),
    )
}

fn group<'a, K: Ord>(
    histories: impl IntoIterator<Item = &'a History>,
    key: impl Fn(&'a Series) -> K,
) -> BTreeMap<K, Vec<&'a History>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    histories.into_iter().for_each(|history| {
        groups
            .entry(key(&history.series))
            .or_default()
            .push(history)
    });
    groups
}

fn totals<'a, K: Ord>(
    histories: impl IntoIterator<Item = &'a History>,
    key: impl Fn(&'a Series) -> K,
) -> BTreeMap<K, u64> {
    group(histories, key)
        .into_iter()
        .map(|(key, group)| (key, group.into_iter().map(History::total).sum()))
        .collect()
}

fn hours<'a>(histories: impl IntoIterator<Item = &'a History>) -> Hours {
    let mut hours = Hours::new();
    for (hour, count) in histories.into_iter().flat_map(|history| &history.counts) {
        *hours.entry(*hour).or_default() += count;
    }
    hours
}

fn count<K: Ord>(totals: &BTreeMap<K, u64>, key: &K) -> u64 {
    totals.get(key).copied().unwrap_or(0)
}

fn sorted<T, K: Ord>(rows: impl IntoIterator<Item = T>, weight: impl Fn(&T) -> K) -> Vec<T> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse(weight(row)));
    rows
}
