//! `corrigo replay`: plays cases, or captured turns, under the current rules, and prints what
//! differs.

mod live;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::flags::{Flags, JOURNAL, PROVIDER, STAGES};
use super::repair::{read_input, read_tools};
use super::terminal::{self, BAD, GOOD, safe, safe_lines};
use super::{Status, log};
use crate::case::{Case, Received, Toolbox};
use crate::config::Values;
use crate::journal::Record;
use crate::relay::Capture;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// Case files, or the ids of captured turns
    #[arg(value_name = "FILE|ID", required_unless_present = "captured")]
    subjects: Vec<PathBuf>,
    /// Play every turn that the journal has captured
    #[arg(long)]
    captured: bool,
    /// Ask a model again what one captured turn asked, and show both answers. No call is run
    #[arg(long, conflicts_with_all = ["captured", "tools"])]
    live: bool,
    /// The model to ask [default: the turn's own]
    #[arg(long, value_name = "NAME", requires = "live")]
    model: Option<String>,
    /// The tools that cases name [default: tools.json beside each file]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Print one object a line, for every case and turn
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<{ STAGES | JOURNAL | PROVIDER }>,
}

struct Totals {
    json: bool,
    played: usize,
    different: usize,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let values = args.flags.values()?;
    if args.live {
        let [id] = &args.subjects[..] else {
            bail!("--live forks one turn: give one id");
        };
        let (record, capture) = captured(&id.to_string_lossy(), &values)?;
        return live::fork(
            &record.id.to_string(),
            &capture,
            args.model.as_deref(),
            args.flags,
            args.json,
        );
    }
    let settings = Arc::new(values.settings());
    let mut totals = Totals {
        json: args.json,
        played: 0,
        different: 0,
    };
    let mut by_model = HashMap::new();
    let mut play_turn = |record: &Record, capture: &Capture, totals: &mut Totals| {
        let model = &record.report.model;
        if !by_model.contains_key(model) {
            let values = Values::load_for(&args.flags.sources, model)?;
            by_model.insert(model.clone(), values.settings());
        }
        let change = change_in(record, capture, &by_model[model]);
        anyhow::Ok(totals.add(&record.id.to_string(), change)?)
    };
    for subject in &args.subjects {
        let id = subject
            .to_str()
            .filter(|id| id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        match id.filter(|_| !subject.exists()) {
            Some(id) => {
                let (record, capture) = captured(id, &values)?;
                play_turn(&record, &capture, &mut totals)?;
            }
            None => play_file(subject, args.tools.as_deref(), &settings, &mut totals)?,
        }
    }
    if args.captured {
        for captured in log::open(&values)?.captured() {
            let (record, payload) = captured?;
            play_turn(&record, &payload.capture, &mut totals)?;
        }
    }
    ensure!(
        totals.played > 0,
        "there is nothing to play: no case in those files, or no turn kept by --capture"
    );
    let style = if totals.different == 0 { GOOD } else { BAD };
    let summary = format!(
        "{style}{} played, {} different{style:#}",
        totals.played, totals.different
    );
    if args.json {
        terminal::say(summary);
    } else {
        writeln!(terminal::stdout(), "{summary}")?;
    }
    Ok(Status::of(totals.different == 0))
}

/// The record and the capture of the turn whose id is, or starts with, `id`.
fn captured(id: &str, values: &Values) -> anyhow::Result<(Record, Capture)> {
    let journal = log::open(values)?;
    let record = journal.find(id)?.record()?;
    let id = record.id;
    let payload = journal
        .payload(id)?
        .with_context(|| format!("{id} was not captured: see --capture"))?;
    Ok((record, payload.capture))
}

fn play_file(
    file: &Path,
    tools: Option<&Path>,
    settings: &Arc<Settings>,
    totals: &mut Totals,
) -> anyhow::Result<()> {
    let text = read_input(Some(file))?;
    let beside = Some(file.with_file_name("tools.json")).filter(|beside| beside.exists());
    let toolbox: Toolbox = tools
        .or(beside.as_deref())
        .map(read_tools)
        .transpose()?
        .unwrap_or_default();
    for case in
        serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<Case>()
    {
        let case =
            case.with_context(|| format!("{} holds something that is not a case", file.display()))?;
        let trials = case
            .play(&toolbox, settings)
            .with_context(|| format!("cannot play {}; name its tools with --tools", case.id))?;
        let difference = trials
            .into_iter()
            .find_map(|trial| Some(format!("as {}:\n{}", trial.form, trial.difference?)));
        totals.add(&case.id, difference)?;
    }
    Ok(())
}

/// How the captured turn of `record` would differ now: in its reply, or in what the policy finds.
fn change_in(record: &Record, capture: &Capture, settings: &Settings) -> Option<String> {
    let played = capture.replay(settings);
    let denials = &played.finished.report.denials;
    let new = (denials.iter()).filter(|denial| !record.report.denials.contains(denial));
    let mut change: String = new.map(|denial| format!("\n{denial}")).collect();
    if played.output != capture.reply {
        let [then, now] = [&capture.reply, &played.output]
            .map(|reply| Received::read(capture.api, reply).to_string());
        if then != now {
            change += &format!("\nthen {then}\nnow  {now}");
        } else if !settings.policy.can_deny() {
            // Under a policy that can deny, corrigo writes every reply in its own bytes.
            change.insert_str(0, "gives the same turn in other bytes");
        }
    }
    Some(change).filter(|change| !change.is_empty())
}

impl Totals {
    fn add(&mut self, id: &str, difference: Option<String>) -> std::io::Result<()> {
        self.played += 1;
        self.different += usize::from(difference.is_some());
        match difference {
            _ if self.json => {
                terminal::print_json(serde_json::json!({"id": id, "difference": difference}))
            }
            Some(difference) => writeln!(
                terminal::stdout(),
                "{BAD}{}{BAD:#} {}\n",
                safe(id),
                safe_lines(&difference)
            ),
            None => Ok(()),
        }
    }
}
