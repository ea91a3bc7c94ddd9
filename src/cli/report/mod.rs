//! `corrigo report`: whether corrigo helped; which models, tools and upstreams fail, since when and
//! at what cost; and what to do about it.

mod advice;
mod figures;
mod help;
mod print;
mod rate;

use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use self::advice::Advice;
use self::figures::Figures;
use super::flags::{Flags, JOURNAL};
use super::{Status, log, terminal};
use crate::journal::{Caller, Cursor, Filter, Journal, PendingCounts, parse_since};

/// Records that are read at once.
const PAGE: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// Only this model; `*` matches anything
    #[arg(long)]
    model: Option<String>,
    /// Only the client of this name
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only the records of this session. Its clean turns have none, unless they were captured
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// Only the hours since an age such as 7d, or a time such as 2026-05-01
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// The most rows of each table
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Print all rows as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<JOURNAL>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    figures: Figures,
    advice: Vec<Advice>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let mut journal = log::open(&args.flags.values()?)?;
    if let Some(session) = args.session {
        journal = counts_of_session(&journal, session)?;
        terminal::say(
            "Only the session's records are counted. A clean turn has none, unless it was captured.",
        );
    }
    let model = WildMatch::new_case_insensitive(args.model.as_deref().unwrap_or("*"));
    let figures = Figures::read(&journal, args.since, &model, args.client.as_deref())?;
    let report = Report {
        advice: advice::advise(&figures),
        figures,
    };
    if args.json {
        terminal::print_json(serde_json::to_string(&report)?)?;
    } else if report.figures.turns == 0 {
        terminal::say("The journal has counted no such turn yet.");
    } else {
        print::report(&mut terminal::stdout(), &report, args.top)?;
    }
    Ok(Status::Done)
}

/// Sessions are too many to have counts of their own, so this counts the records of one into a
/// journal in memory.
fn counts_of_session(journal: &Journal, session: String) -> anyhow::Result<Journal> {
    let filter = Filter {
        caller: Caller {
            session: Some(session),
            ..Caller::default()
        },
        ..Filter::default()
    };
    let (mut counts, mut cursor, no_tools) =
        (Journal::in_memory()?, Cursor::OLDEST, Default::default());
    loop {
        let (rows, mut pending) = (
            journal.list(&filter, cursor, PAGE)?,
            PendingCounts::default(),
        );
        let Some(last) = rows.last() else {
            return Ok(counts);
        };
        cursor = Cursor::After(last.seq);
        for row in &rows {
            let record = row.record()?;
            pending.count(
                record.time,
                record.caller.client.as_deref(),
                &record.report,
                &no_tools,
            );
        }
        counts.append([], &pending)?;
    }
}
