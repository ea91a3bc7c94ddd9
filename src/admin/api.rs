//! The inspector's JSON API.
//!
//! | Request | Answer |
//! | --- | --- |
//! | `GET /api/overview?since=24h&client=` | [`Overview`] |
//! | `GET /api/rules` | a list of [`RuleInfo`] |
//! | `GET /api/policies` | what each retry tactic does, by its name |
//! | `GET /api/causes` | what each cause of a failure means, by its name |
//! | `GET /api/turns?model=&tool=&rule=&outcome=&api=&client=&session=&request_id=&since=&before=&after=&limit=` | [`Page`] |
//! | `GET /api/turns/ID` | [`TurnView`], or 409 while the turn is under way |
//! | `GET /api/turns/ID/case` | a [`Case`](crate::case::Case) |
//! | `POST /api/turns/ID/replay` | a [`TurnView`] under the current rules |
//! | `GET /api/flights` | a list of [`ActiveTurn`](crate::audit::ActiveTurn), the oldest first |
//! | `POST /api/flights/ID/cancel` | that turn |
//!
//! An error is `{"error": "…"}`. The token comes as a bearer header, as `?token=`, or in the cookie
//! that `?token=` sets.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;
use strum::IntoEnumIterator;

pub use super::turn::{LoopView, RefusalView, Source, TurnView};
use super::{Admin, Failure, parameter};
use crate::catalog;
use crate::journal::{Caller, Cursor, Filter, parse_since};
use crate::record::{Effect, FailureCause, Rule, Stage};
use crate::retry::TACTICS;

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

/// Records that match a filter, the newest first.
#[derive(Debug, Serialize)]
pub struct Page {
    /// With `before=SEQ` those just before it, with `after=SEQ` those just after it, and otherwise
    /// the newest.
    pub turns: Vec<Listed>,
    /// Whether more match in that direction.
    pub has_more: bool,
}

/// One record of a [`Page`].
#[derive(Debug, Serialize)]
pub struct Listed {
    /// The record's place in the journal, for `before` and `after`.
    pub seq: i64,
    /// Whether the journal has its payloads.
    pub is_captured: bool,
    /// The [`Record`](crate::journal::Record), as `corrigo log --json` prints it.
    pub record: Box<RawValue>,
}

/// A rule, a reason to refuse, or a note.
#[derive(Debug, Serialize)]
pub struct RuleInfo {
    /// Which of those.
    pub kind: Effect,
    /// The rule's stage.
    pub stage: Stage,
    /// The rule's name.
    pub name: &'static str,
    /// What it means.
    pub about: &'static str,
    /// The line of `corrigo.toml` that turns it off, if one does.
    pub setting: Option<String>,
}

impl Admin {
    pub(super) fn call(&self, head: &Parts) -> Result<Vec<u8>, Failure> {
        let path: Vec<&str> = head.uri.path().split('/').skip(2).collect();
        let json = match (&head.method, path.as_slice()) {
            (&Method::GET, ["overview"]) => serde_json::to_vec(
                &self.overview(read(head, "since", parse_since)?, parameter(head, "client"))?,
            ),
            (&Method::GET, ["rules"]) => serde_json::to_vec(&rules()),
            (&Method::GET, ["policies"]) => serde_json::to_vec(&tactics()),
            (&Method::GET, ["causes"]) => serde_json::to_vec(&causes()),
            (&Method::GET, ["turns"]) => serde_json::to_vec(&self.page(head)?),
            (&Method::GET, ["turns", id]) => serde_json::to_vec(&self.turn(id)?),
            (&Method::GET, ["turns", id, "case"]) => serde_json::to_vec(&self.case(id)?),
            (&Method::POST, ["turns", id, "replay"]) => serde_json::to_vec(&self.replay(id)?),
            (&Method::GET, ["flights"]) => serde_json::to_vec(&self.audit.active_turns()),
            (&Method::POST, ["flights", id, "cancel"]) => {
                let turn = id.parse().ok().and_then(|id| self.audit.active_turn(id));
                let turn = turn.ok_or(Failure(
                    StatusCode::NOT_FOUND,
                    "this turn is not under way".to_owned(),
                ))?;
                turn.cancel();
                serde_json::to_vec(&turn)
            }
            _ => return Err(Failure::not_found()),
        };
        json.map_err(Failure::internal)
    }

    fn page(&self, head: &Parts) -> Result<Page, Failure> {
        let filter = Filter {
            model: parameter(head, "model"),
            tool: parameter(head, "tool"),
            rule: parameter(head, "rule"),
            outcome: read(head, "outcome", FromStr::from_str)?,
            api: read(head, "api", FromStr::from_str)?,
            caller: Caller {
                client: parameter(head, "client"),
                session: parameter(head, "session"),
                request_id: parameter(head, "request_id"),
            },
            since: read(head, "since", parse_since)?,
        };
        let (before, after) = (
            read(head, "before", i64::from_str)?,
            read(head, "after", i64::from_str)?,
        );
        let cursor = after
            .map(Cursor::After)
            .or(before.map(Cursor::Before))
            .unwrap_or(Cursor::NEWEST);
        let limit = read(head, "limit", usize::from_str)?
            .unwrap_or(USUAL_PAGE)
            .min(LARGEST_PAGE);
        let mut rows = self.audit.journal()?.list(&filter, cursor, limit + 1)?;
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        rows.sort_unstable_by_key(|row| -row.seq);
        let turns = rows.into_iter().map(|row| {
            Ok(Listed {
                seq: row.seq,
                is_captured: row.is_captured,
                record: RawValue::from_string(row.json)?,
            })
        });
        Ok(Page {
            turns: turns
                .collect::<serde_json::Result<_>>()
                .map_err(Failure::internal)?,
            has_more,
        })
    }
}

fn rules() -> Vec<RuleInfo> {
    let switchable: Vec<Rule> = catalog::switchable().collect();
    let repairs = catalog::repairs().map(|rule| {
        (
            if rule.stage == Stage::Loops {
                Effect::Loop
            } else {
                Effect::Repair
            },
            rule,
        )
    });
    let refusals = catalog::refusals().map(|rule| (Effect::Refusal, rule));
    let all = repairs
        .chain(refusals)
        .chain(catalog::notes().map(|rule| (Effect::Note, rule)));
    all.map(|(kind, rule)| RuleInfo {
        kind,
        stage: rule.stage,
        name: rule.0.name,
        about: rule.0.about,
        setting: switchable
            .contains(&rule)
            .then(|| format!("rules_off = [\"{}\"]", rule.name)),
    })
    .collect()
}

fn tactics() -> BTreeMap<&'static str, &'static str> {
    TACTICS
        .iter()
        .map(|tactic| (tactic.name, tactic.about))
        .collect()
}

fn causes() -> BTreeMap<&'static str, &'static str> {
    FailureCause::iter()
        .map(|cause| (cause.into(), cause.about()))
        .collect()
}

fn read<T, E: Display>(
    head: &Parts,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, Failure> {
    let value = parameter(head, name).map(|text| parse(&text)).transpose();
    value.map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("bad `{name}`: {error}")))
}
