//! `corrigo report`: which models, tools and parameters fail, since when, at what cost, and what to
//! do about it.

mod advice;
mod figures;
mod print;
mod rate;

use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use self::advice::Advice;
use self::figures::Figures;
use super::flags::{self, Flags};
use super::{Status, log, terminal};
use crate::journal::parse_since;

#[derive(clap::Args)]
pub struct Args {
    /// Only this model; `*` matches anything
    #[arg(long)]
    model: Option<String>,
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
    flags: Flags<flags::Journal>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    figures: Figures,
    advice: Vec<Advice>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let journal = log::open(&args.flags.values()?)?;
    let model = WildMatch::new_case_insensitive(args.model.as_deref().unwrap_or("*"));
    let figures = Figures::read(&journal, args.since, &model)?;
    let report = Report { advice: advice::advise(&figures), figures };
    if args.json {
        terminal::print_json(serde_json::to_string(&report)?)?;
    } else if report.figures.turns == 0 {
        terminal::say("The journal has counted no such turn yet.");
    } else {
        print::report(&mut terminal::stdout(), &report, args.top)?;
    }
    Ok(Status::Done)
}
