//! Finding records.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use rusqlite::{OptionalExtension, named_params};

use super::{Caller, Error, Journal, NO_MODEL, Payload, Record, Result, TurnId, clip_model};
use crate::basics::Api;
use crate::record::Outcome;

const COLUMNS: &str = "seq, record, EXISTS (SELECT 1 FROM payloads WHERE payloads.id = records.id)";

/// Which records to list. A record must match every field that is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// A model's name, or a pattern with `*`. `(no model)` matches requests that named none.
    pub model: Option<String>,
    /// A tool that was called, or that a finding is about.
    pub tool: Option<String>,
    /// A rule, a reason, a note, the stage of one, or both, as in `json/inner-quote`.
    pub rule: Option<String>,
    /// The outcome.
    pub outcome: Option<Outcome>,
    /// The client's API.
    pub api: Option<Api>,
    /// The client, the session and the request's id, each in full.
    pub caller: Caller,
    /// The earliest start of a turn.
    pub since: Option<Timestamp>,
}

/// Where a page of records starts, by [`Row::seq`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cursor {
    /// The records written before this one, the newest first.
    Before(i64),
    /// The records written after this one, the oldest first.
    After(i64),
}

impl Cursor {
    /// From the newest record back.
    pub const NEWEST: Self = Self::Before(i64::MAX);
    /// From the oldest record on.
    pub const OLDEST: Self = Self::After(0);
}

/// A stored record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The record's place in the order of writing, from 1.
    pub seq: i64,
    /// The record as it was written.
    pub json: String,
    /// Whether the journal has its [`Payload`].
    pub is_captured: bool,
}

impl Row {
    /// Parses the record.
    pub fn record(&self) -> Result<Record> {
        Ok(serde_json::from_str(&self.json)?)
    }

    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let (seq, json, is_captured) = row.try_into()?;
        Ok(Self {
            seq,
            json,
            is_captured,
        })
    }
}

impl Journal {
    /// Up to `limit` records that match.
    pub fn list(&self, filter: &Filter, cursor: Cursor, limit: usize) -> Result<Vec<Row>> {
        let mut statement = self
            .connection
            .prepare_cached(&format!("SELECT {COLUMNS} FROM records WHERE seq = ?"))?;
        // One snapshot, so that no record expires between the two steps.
        let _snapshot = self.connection.unchecked_transaction()?;
        let rows = self
            .matches(filter, cursor, limit)?
            .into_iter()
            .map(|seq| statement.query_row([seq], Row::read));
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// What [`Cursor::After`] needs to list the newest `count` records that match.
    pub fn seq_before_newest(&self, filter: &Filter, count: usize) -> Result<i64> {
        Ok(self
            .matches(filter, Cursor::NEWEST, count.saturating_add(1))?
            .get(count)
            .copied()
            .unwrap_or(0))
    }

    fn matches(&self, filter: &Filter, cursor: Cursor, limit: usize) -> Result<Vec<i64>> {
        let first_id = filter
            .since
            .map(|since| TurnId::first_at(since).to_string());
        let (mut after, before, order) = match cursor {
            Cursor::Before(seq) => (0, seq, "DESC"),
            Cursor::After(seq) => (seq, i64::MAX, "ASC"),
        };
        if let (Some(first_id), 0) = (&first_id, after) {
            // The plus makes SQLite read the index of ids, and not each record from the first on.
            let earliest = "SELECT coalesce(min(+seq) - 1, ?2) FROM records WHERE id >= ?1";
            after = self
                .connection
                .query_row(earliest, (first_id, i64::MAX), |row| row.get(0))?;
        }
        // A request's id matches the fewest records, and a client the most.
        let callers = filter.caller.columns();
        let narrowest = callers
            .iter()
            .rfind(|(_, value)| value.is_some())
            .map(|(column, _)| column);
        if narrowest.is_some() && !self.has_callers()? {
            return Ok(Vec::new());
        }
        let of_caller = callers.iter().map(|(column, value)| match value {
            Some(_) => format!("{column} = :{column}"),
            None => format!(":{column} IS NULL"),
        });
        let of_caller = of_caller.collect::<Vec<_>>().join(" AND ");
        // A shape is the API, model, outcome, tools and rules that many records share. A filter is
        // matched against the few shapes, and their records are then found by index.
        let is_any_shape = Filter {
            since: None,
            caller: Caller::default(),
            ..filter.clone()
        } == Filter::default();
        let index = match narrowest.or((!is_any_shape).then_some(&"shape")) {
            Some(column) => format!("INDEXED BY records_by_{column}"),
            None => "NOT INDEXED".to_owned(),
        };
        let or_any = if is_any_shape { "1 OR" } else { "" };
        let sql = format!(
            "SELECT seq FROM records {index}
            WHERE seq > :after AND seq < :before AND (:first_id IS NULL OR id >= :first_id) AND {of_caller}
            AND ({or_any} shape IN (
                SELECT id FROM shapes
                WHERE (:model IS NULL OR lower(model) GLOB lower(:model) OR lower(model) GLOB lower(:model) || ':latest')
                AND (:tool IS NULL OR instr(lower(tools), lower(json_quote(:tool))))
                AND (:rule IS NULL OR instr(rules, lower(json_quote(:rule))))
                AND (:stage IS NULL OR instr(rules, lower(json_quote(:stage))))
                AND (:outcome IS NULL OR outcome = :outcome)
                AND (:api IS NULL OR api = :api)))
            ORDER BY seq {order} LIMIT :limit"
        );
        let [client, session, request_id] = callers.map(|(_, value)| value);
        let staged = filter.rule.as_deref().and_then(|rule| rule.split_once('/'));
        let parameters = named_params! {
            ":after": after,
            ":before": before,
            ":first_id": first_id,
            ":client": client,
            ":session": session,
            ":request_id": request_id,
            ":model": filter.model.as_deref().map(glob_of),
            ":tool": filter.tool,
            ":rule": staged.map(|(_, rule)| rule).or(filter.rule.as_deref()),
            ":stage": staged.map(|(stage, _)| stage),
            ":outcome": filter.outcome.map(<&str>::from),
            ":api": filter.api.map(<&str>::from),
            ":limit": i64::try_from(limit).unwrap_or(i64::MAX),
        };
        Ok(self
            .connection
            .prepare_cached(&sql)?
            .query_map(parameters, |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?)
    }

    /// The one record whose id is `part`, starts with it or ends with it.
    pub fn find(&self, part: &str) -> Result<Row> {
        let part = part.trim().to_ascii_lowercase();
        let ids: Vec<String> = match part.parse::<TurnId>() {
            Ok(_) => vec![part.clone()],
            Err(_) if part.is_empty() || !part.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Vec::new()
            }
            Err(_) => self
                .connection
                .prepare(
                    "SELECT id FROM records WHERE id GLOB ?1 || '*' OR id GLOB '*' || ?1 LIMIT 2",
                )?
                .query_map([&part], |row| row.get(0))?
                .collect::<rusqlite::Result<_>>()?,
        };
        if let [first, second] = ids.as_slice() {
            return Err(Error::Ambiguous(part, first.clone(), second.clone()));
        }
        let sql = format!("SELECT {COLUMNS} FROM records WHERE id = ?");
        self.connection
            .query_row(&sql, [ids.first()], Row::read)
            .optional()?
            .ok_or(Error::Unknown(part))
    }

    /// The words of a turn, if it was captured and they have not expired.
    pub fn payload(&self, id: TurnId) -> Result<Option<Payload>> {
        let sql = "SELECT payload FROM payloads WHERE id = ?";
        let json: Option<String> = self
            .connection
            .query_row(sql, [id.to_string()], |row| row.get(0))
            .optional()?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// Every captured turn, the oldest first. The turns are read one at a time.
    pub fn captured(&self) -> impl Iterator<Item = Result<(Record, Payload)>> {
        let mut last = Some(String::new());
        std::iter::from_fn(move || {
            let sql = "SELECT id, record, payload FROM payloads JOIN records USING (id) WHERE id > ? ORDER BY id LIMIT 1";
            let row = self.connection.query_row(sql, [last.take()?], |row| {
                <(String, String, String)>::try_from(row)
            });
            Some(row.optional().transpose()?.map_err(Error::from).and_then(
                |(id, record, payload)| {
                    last = Some(id);
                    Ok((
                        serde_json::from_str(&record)?,
                        serde_json::from_str(&payload)?,
                    ))
                },
            ))
        })
    }
}

/// A filter by model as a pattern of SQLite's, in which the brackets of `sonnet[1m]` would be a
/// class.
fn glob_of(model: &str) -> String {
    let model = if model == NO_MODEL {
        ""
    } else {
        clip_model(model)
    };
    model.replace('[', "[[]").replace('?', "[?]")
}

/// Reads an age such as `2h` or `7d`, a local date or time, or a timestamp with an offset.
pub fn parse_since(text: &str) -> std::result::Result<Timestamp, String> {
    let text = text.trim();
    let age = || {
        let age = text
            .to_lowercase()
            .parse::<Span>()?
            .abs()
            .to_duration(SpanRelativeTo::days_are_24_hours())?;
        Timestamp::now().checked_sub(age)
    };
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>()?);
    text.parse().or_else(|_| age()).or_else(|_| local()).map_err(|_| {
        "expected an age such as 30m, 2h or 7d, or a time such as 2026-05-01 or 2026-05-01T09:00Z".to_owned()
    })
}
