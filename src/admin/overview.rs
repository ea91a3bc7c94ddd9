//! Outcomes over time, and the commonest rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{Admin, Failure};
use crate::journal::{ClientUsage, History, Measure};
use crate::record::{Effect, Outcome};

use strum::IntoEnumIterator;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const STEPS: [i64; 8] = [
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    DAY,
];
const MOST_POINTS: i64 = 60;
const MOST_MODELS: usize = 100;
const MOST_CLIENTS: usize = 100;

/// All turns of the journal in a stretch of time, clean ones too.
#[derive(Debug, Serialize)]
pub struct Overview {
    /// corrigo's version.
    pub version: &'static str,
    /// What a harness must be pointed at.
    pub base_url: String,
    /// The journal's file, if there is one.
    pub journal: Option<String>,
    /// Where all figures start, if a time was asked for: at its full hour, as in `corrigo report`.
    pub since: Option<Timestamp>,
    /// The start of the first period that has a turn.
    pub from: Timestamp,
    /// Now.
    pub to: Timestamp,
    /// The length of a period: a minute or more, so that about 60 at most lie between `from` and
    /// `to`.
    pub step_seconds: i64,
    /// All models' turns by outcome. Here and below, an outcome with no turn is absent.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The 100 models that need the most care, the worst first.
    pub models: Vec<ModelHistory>,
    /// Each rule that was used, the commonest first.
    pub rules: Vec<RuleCount>,
    /// The 100 clients that used the most tokens, the heaviest first.
    pub clients: Vec<ClientUsage>,
}

/// The turns of one model.
#[derive(Debug, Serialize)]
pub struct ModelHistory {
    /// The model's name.
    pub model: String,
    /// The model's turns by outcome.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// Each period that has a turn, the oldest first.
    pub points: Vec<Point>,
}

/// The turns of one period.
#[derive(Debug, Serialize)]
pub struct Point {
    /// The period's start.
    pub time: Timestamp,
    /// The period's turns by outcome.
    pub outcomes: BTreeMap<Outcome, u64>,
}

/// How often a rule was used.
#[derive(Debug, Serialize)]
pub struct RuleCount {
    /// What kind of rule it is.
    pub kind: Effect,
    /// The rule's stage.
    pub stage: String,
    /// The rule's name.
    pub name: String,
    /// The rule's uses, of which one turn can have several.
    pub count: u64,
}

impl Admin {
    /// Without `since`, all that the journal has. Without `client`, everyone's turns.
    pub(super) fn overview(
        &self,
        since: Option<Timestamp>,
        client: Option<String>,
    ) -> Result<Overview, Failure> {
        let (journal, to) = (self.audit.journal()?, Timestamp::now());
        // Rules and tokens are counted by the hour, so no figure starts within one.
        let since = since.map(|since| start_of(since.as_second(), HOUR));
        let read = |measure| {
            let mut histories = journal.histories(measure, since)?;
            histories.retain(|history| {
                client
                    .as_ref()
                    .is_none_or(|client| *client == history.series.client)
            });
            Ok::<_, crate::journal::Error>(histories)
        };
        let first = |turns: &[History]| {
            turns
                .iter()
                .filter_map(|history| Some(history.counts.first()?.0))
                .min()
        };
        let mut turns = read(Measure::Turns)?;
        let earliest = first(&turns).max(since.map(Timestamp::as_second));
        // Counts by the minute exist only for the last day.
        let is_recent = earliest.is_none_or(|earliest| to.as_second() - earliest <= DAY + MINUTE);
        if is_recent {
            turns = read(Measure::RecentTurns)?;
        }
        let from = first(&turns).unwrap_or(to.as_second());
        let fits = |step: &i64| {
            (is_recent || *step >= HOUR) && (to.as_second() - from) / step <= MOST_POINTS
        };
        let step = STEPS.into_iter().find(fits).unwrap_or(DAY);

        let mut outcomes = BTreeMap::new();
        let mut models = by_model(&turns, step);
        for (outcome, count) in models.iter().flat_map(|model| &model.outcomes) {
            *outcomes.entry(*outcome).or_default() += count;
        }
        models.sort_by_cached_key(|model| Reverse(model.rank()));
        models.truncate(MOST_MODELS);

        let mut rules = BTreeMap::new();
        for kind in Effect::iter() {
            for history in read(kind.into())? {
                let total = history.total();
                *rules
                    .entry((kind, history.series.stage, history.series.name))
                    .or_default() += total;
            }
        }
        let mut rules: Vec<_> = rules
            .into_iter()
            .map(|((kind, stage, name), count)| RuleCount {
                kind,
                stage,
                name,
                count,
            })
            .collect();
        rules.sort_by_key(|rule| Reverse(rule.count));

        let mut clients = ClientUsage::of_all(read)?;
        clients.truncate(MOST_CLIENTS);

        Ok(Overview {
            version: env!("CARGO_PKG_VERSION"),
            base_url: format!("{}://{}/v1", self.config.scheme(), self.proxy_address),
            journal: self
                .config
                .journal
                .as_ref()
                .map(|path| path.display().to_string()),
            since,
            from: start_of(from, step),
            to,
            step_seconds: step,
            outcomes,
            models,
            rules,
            clients,
        })
    }
}

impl ModelHistory {
    /// The share of its turns that had trouble, in millionths, and then the number of its turns.
    /// Each model is lent a few clean turns, so that one bad turn does not put it first.
    fn rank(&self) -> (u64, u64) {
        const LENT_TURNS: u64 = 5;
        let count = |outcome| self.outcomes.get(&outcome).copied().unwrap_or(0);
        let turns = self.outcomes.values().sum::<u64>() - count(Outcome::Cancelled);
        (
            (turns - count(Outcome::Clean)) * 1_000_000 / (turns + LENT_TURNS),
            turns,
        )
    }
}

fn by_model(turns: &[History], step: i64) -> Vec<ModelHistory> {
    type Outcomes = BTreeMap<Outcome, u64>;
    let mut models: BTreeMap<&str, (Outcomes, BTreeMap<Timestamp, Outcomes>)> = BTreeMap::new();
    for history in turns {
        let Ok(outcome) = history.series.name.parse() else {
            continue;
        };
        let (totals, points) = models.entry(&history.series.model).or_default();
        *totals.entry(outcome).or_default() += history.total();
        for (start, count) in &history.counts {
            *points
                .entry(start_of(*start, step))
                .or_default()
                .entry(outcome)
                .or_default() += count;
        }
    }
    let histories = models
        .into_iter()
        .map(|(model, (outcomes, points))| ModelHistory {
            model: model.to_owned(),
            outcomes,
            points: points
                .into_iter()
                .map(|(time, outcomes)| Point { time, outcomes })
                .collect(),
        });
    histories.collect()
}

fn start_of(second: i64, step: i64) -> Timestamp {
    Timestamp::from_second(second - second.rem_euclid(step)).unwrap_or_default()
}
