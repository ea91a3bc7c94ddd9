//! `corrigo log`: the journal's records, the oldest first.

use std::io::{BufWriter, Write};
use std::time::Duration;

use anstyle::Style;
use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use strum::IntoEnumIterator;

use super::Status;
use super::flags::{Flags, JOURNAL};
use super::terminal::{self, ACCENT, BAD, DIM, GOOD, WARN, safe};
use crate::basics::Api;
use crate::config::Values;
use crate::journal::{Caller, Cursor, Filter, Journal, NO_MODEL, Record, parse_since};
use crate::record::{End, Outcome};

const USUAL_LIMIT: usize = 50;
/// Pages start small, so that the first line comes at once, and double from there.
const FIRST_PAGE: usize = 64;
const LARGEST_PAGE: usize = 4096;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Only this model; `*` matches anything
    #[arg(long)]
    model: Option<String>,
    /// Only turns that involve this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only turns with this rule, refusal or note, as NAME or STAGE/NAME, or with any of this stage
    #[arg(long)]
    rule: Option<String>,
    /// Only turns that ended so
    #[arg(long, ignore_case = true, value_parser = one_of::<Outcome>())]
    outcome: Option<Outcome>,
    /// Only clients of this API
    #[arg(long, ignore_case = true, value_parser = one_of::<Api>())]
    api: Option<Api>,
    /// Only the client of this name
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only this session, as `corrigo show` prints it
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Only requests that had this x-request-id
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Only turns since an age such as 2h, or a time such as 2026-05-01
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only the newest N [default: 50, or all with --json or --since]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Keep printing records as they are written
    #[arg(long, short)]
    follow: bool,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<JOURNAL>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let Args {
        model,
        tool,
        rule,
        outcome,
        api,
        client,
        session,
        request_id,
        since,
        limit,
        follow,
        json,
        flags,
    } = args;
    let journal = open(&flags.values()?)?;
    let filter = Filter {
        model,
        tool,
        rule,
        outcome,
        api,
        caller: Caller {
            client,
            session,
            request_id,
        },
        since,
    };
    let mut last = 0;
    if let Some(newest) = limit.or((!json && since.is_none()).then_some(USUAL_LIMIT)) {
        last = journal.seq_before_newest(&filter, newest)?;
        if last > 0 && limit.is_none() {
            terminal::say(format_args!(
                "{DIM}The newest {newest} records; --limit or --since gives more.{DIM:#}"
            ));
        }
    }

    // JSON has no colours to strip, and there may be a million lines of it.
    let out: Box<dyn Write> = if json {
        Box::new(std::io::stdout().lock())
    } else {
        Box::new(terminal::stdout())
    };
    let (mut out, mut left) = (
        BufWriter::new(out),
        limit.filter(|_| !follow).unwrap_or(usize::MAX),
    );
    let (zone, mut model_width, mut page) = (TimeZone::system(), 0, FIRST_PAGE);
    loop {
        let rows = journal.list(&filter, Cursor::After(last), page.min(left))?;
        if json {
            rows.iter()
                .try_for_each(|row| writeln!(out, "{}", terminal::safe_json(&row.json)))?;
        } else {
            let records = rows
                .iter()
                .map(|row| row.record())
                .collect::<Result<Vec<_>, _>>()?;
            let widths = records
                .iter()
                .map(|record| safe(model_name(&record.report.model)).chars().count());
            model_width = widths.fold(model_width, usize::max).min(40);
            records
                .iter()
                .try_for_each(|record| writeln!(out, "{}", line(record, &zone, model_width)))?;
        }
        out.flush()?;
        (last, left) = (rows.last().map_or(last, |row| row.seq), left - rows.len());
        match (rows.len() < page, follow) {
            (true, true) => std::thread::sleep(FOLLOW_INTERVAL),
            (true, false) => break,
            (false, _) => page = LARGEST_PAGE.min(2 * page),
        }
    }
    if last == 0 && !json {
        terminal::say("No record matches. Clean turns are only counted: see `corrigo report`.");
    }
    Ok(Status::Done)
}

/// The journal that the settings name, for reading.
pub(super) fn open(values: &Values) -> anyhow::Result<Journal> {
    Ok(Journal::open(values.journal.as_deref().context(
        "the journal is off: name its file with --journal",
    )?)?)
}

/// `model` as it is printed, and as `--model` takes it.
pub(super) fn model_name(model: &str) -> &str {
    if model.is_empty() { NO_MODEL } else { model }
}

pub(super) fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Clean | Outcome::Cancelled => DIM,
        Outcome::Repaired => GOOD,
        Outcome::Refused | Outcome::Cut => WARN,
        Outcome::Error => BAD,
    }
}

fn line(record: &Record, zone: &TimeZone, model_width: usize) -> String {
    let report = &record.report;
    let rules = record.rules().into_iter().map(|(_, name)| name.to_owned());
    let failures = report
        .attempts
        .iter()
        .filter(|attempt| attempt.end != End::Complete)
        .map(|attempt| {
            let status = attempt
                .status
                .map(|status| format!(" {status}"))
                .unwrap_or_default();
            let cause = attempt
                .cause
                .map(|cause| format!(": {cause}"))
                .unwrap_or_default();
            format!("[{}{status}{cause}]", attempt.end)
        });
    let (found, tools) = (
        rules.chain(failures).collect::<Vec<_>>().join(" "),
        record.tools().join(" "),
    );
    let (time, style) = (
        zone.to_datetime(record.time).strftime("%F %T"),
        style_of(report.outcome),
    );
    let (id, outcome, model) = (
        record.id,
        <&str>::from(report.outcome),
        safe(model_name(&report.model)),
    );
    let found = if found.is_empty() {
        found
    } else {
        format!("  {ACCENT}{}{ACCENT:#}", safe(&found))
    };
    let line = format!(
        "{DIM}{time}{DIM:#}  {id}  {style}{outcome:9}{style:#}  {model:model_width$}{found}"
    );
    let client = record
        .caller
        .client
        .as_ref()
        .map(|client| format!("  {DIM}by {}{DIM:#}", safe(client)));
    format!("{line}  {}", safe(&tools)).trim_end().to_owned() + &client.unwrap_or_default()
}

fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: IntoEnumIterator
        + Into<&'static str>
        + std::str::FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
{
    PossibleValuesParser::new(T::iter().map(Into::<&str>::into))
        .try_map(|name| name.to_lowercase().parse())
}
