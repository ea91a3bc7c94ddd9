//! `corrigo show`: one record, with the words behind each finding if the turn was captured.

use std::io::{self, Write};

use anstyle::Style;
use anyhow::Context;
use jiff::tz::TimeZone;

use super::flags::{Flags, JOURNAL};
use super::terminal::{self, ACCENT, BAD, DIM, GOOD, STRONG, WARN, hanging, safe};
use super::{Status, log};
use crate::admin::api::{LoopView, RefusalView, Source, TurnView};
use crate::audit::{Change, Mark, Piece};
use crate::case::Case;
use crate::catalog;
use crate::journal::{Payload, Record};
use crate::record::{
    Action, Added, Attempt, Chosen, Help, Outcome, OwnCall, OwnTool, Repair, Report, Site, Stage,
};
use crate::relay::Trace;
use crate::turn::Transcript;

/// Bytes that are shown at each end of a long stretch that did not change.
const CONTEXT: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The turn's id, or enough of its start or end to tell it from the others
    id: String,
    /// Print a captured turn as a corpus case, for a bug report
    #[arg(long, conflicts_with = "json")]
    case: bool,
    /// Print the record as a line of JSON, with its capture if it has one
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<JOURNAL>,
}

#[derive(serde::Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(flatten)]
    payload: Option<&'a Payload>,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let values = args.flags.values()?;
    let journal = log::open(&values)?;
    let mut record = journal.find(&args.id)?.record()?;
    let payload = journal.payload(record.id)?;
    if args.json {
        terminal::print_json(serde_json::to_string(&Whole {
            record: &record,
            payload: payload.as_ref(),
        })?)?;
        return Ok(Status::Done);
    }
    let trace = payload
        .as_ref()
        .map(|payload| payload.recall(&mut record.report));
    if args.case {
        let trace = trace.context(
            "a case needs the model's words, and this turn was not captured: start corrigo with --capture, or copy the \
             case from the inspector while the turn is recent",
        )?;
        terminal::print_json(serde_json::to_string(&Case::from_trace(
            &trace,
            &record.report,
        ))?)?;
        return Ok(Status::Done);
    }

    let out = &mut terminal::stdout();
    heading(out, &record)?;
    attempts(out, &record.report, trace.as_ref())?;
    verdict(out, &record.report)?;
    let Some((Payload { intents, .. }, trace)) = payload.zip(trace) else {
        findings(out, &TurnView::new(&record, Source::Record, None))?;
        writeln!(
            out,
            "\n{DIM}This turn's words and error messages were not kept. --capture keeps them.{DIM:#}"
        )?;
        return Ok(Status::Done);
    };
    findings(out, &TurnView::new(&record, Source::Capture, Some(&trace)))?;
    for (number, attempt) in trace.attempts.iter().enumerate() {
        transcript(
            out,
            &format!("Attempt {} brought", number + 1),
            &attempt.sent,
        )?;
        for result in &attempt.own_results {
            writeln!(out, "  {DIM}corrigo answered{DIM:#}  {}", shortened(result))?;
        }
    }
    transcript(out, "The client got", &trace.received)?;
    if let Some(error) = &trace.error {
        writeln!(out, "  {BAD}error{BAD:#}  {}", shortened(error))?;
    }
    for (tool, intent) in intents
        .iter()
        .filter_map(|call| call.site.tool.as_ref().zip(call.intent.as_ref()))
    {
        writeln!(
            out,
            "  {DIM}intent of {}{DIM:#}  {}",
            safe(tool),
            shortened(intent)
        )?;
    }
    Ok(Status::Done)
}

fn heading(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let Record {
        id,
        time,
        caller,
        report,
    } = record;
    let (time, style) = (
        time.to_zoned_datetime(TimeZone::system())
            .strftime("%F %T %Z"),
        log::style_of(report.outcome).bold(),
    );
    writeln!(
        out,
        "{STRONG}{id}{STRONG:#}  {style}{}{style:#}",
        report.outcome
    )?;
    writeln!(
        out,
        "{} over {}, {time}",
        safe(log::model_name(&report.model)),
        report.api
    )?;
    for (label, value) in [
        ("client", &caller.client),
        ("session", &caller.session),
        ("request id", &caller.request_id),
    ] {
        value
            .iter()
            .try_for_each(|value| writeln!(out, "{DIM}{label:11}{DIM:#}{}", safe(value)))?;
    }
    Ok(())
}

/// Each attempt, and why it failed if it did.
fn attempts(out: &mut impl Write, report: &Report, trace: Option<&Trace>) -> io::Result<()> {
    writeln!(out)?;
    for (number, attempt) in report.attempts.iter().enumerate() {
        let lead = format!("{DIM}attempt {}{DIM:#}  ", number + 1);
        writeln!(out, "{}", hanging(&lead, &safe(&describe(attempt))))?;
        if let Some(cause) = attempt.cause {
            writeln!(out, "  {WARN}{cause}{WARN:#}  {}", cause.about())?;
        }
        let error = trace.and_then(|trace| Some(&trace.attempts.get(number)?.error));
        if let Some(error) = error.filter(|error| !error.is_empty()) {
            writeln!(
                out,
                "{}",
                hanging(&format!("  {DIM}message{DIM:#}  "), &safe(error))
            )?;
        }
    }
    Ok(())
}

/// Whether corrigo helped, and what it added.
fn verdict(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let result = match (report.help(), report.cause) {
        (Some(help), _) if help.is_rescue() => format!(
            "Without corrigo this turn would have failed on {}.",
            help.about()
        ),
        (Some(Help::Policy), _) => {
            "Without corrigo the client would have got a call that the policy denies.".to_owned()
        }
        (Some(help), _) => format!("corrigo only tidied {}.", help.about()),
        (None, Some(cause)) => format!("The turn ended early. {}", cause.about()),
        (None, None) if report.outcome == Outcome::Clean => "The turn needed no repair.".to_owned(),
        (None, None) => "corrigo could not make this turn whole.".to_owned(),
    };
    let added = match (report.attempts.len(), report.added()) {
        (0 | 1, _) => "It took no further attempt.".to_owned(),
        (
            _,
            Added {
                milliseconds,
                tokens,
            },
        ) => format!("Further attempts added {milliseconds} ms and {tokens} tokens."),
    };
    writeln!(out, "\n{}", hanging("", &format!("{result} {added}")))
}

fn describe(attempt: &Attempt) -> String {
    let Attempt {
        upstream,
        chosen,
        end,
        status,
        usage,
        estimate,
        change,
        policy,
        timing,
        ..
    } = attempt;
    let parts = [
        Some(format!(
            "{upstream}: {end} after {} ms",
            timing.end_ms.saturating_sub(timing.start_ms)
        )),
        chosen.map(|chosen| match chosen {
            Chosen::Rank => "next in the session's order".to_owned(),
            passed_over => format!("an earlier upstream was {passed_over}"),
        }),
        status.map(|status| format!("status {status}")),
        usage.map(|usage| format!("{} tokens in and {} out", usage.input, usage.output)),
        usage
            .filter(|usage| usage.cached > 0)
            .map(|usage| format!("{} cached", usage.cached)),
        estimate.map(|more| {
            format!(
                "~{} uncounted tokens in and ~{} out",
                more.input, more.output
            )
        }),
        usage
            .and_then(|usage| usage.cost)
            .map(|cost| format!("cost {}", f64::from(cost))),
        change.as_ref().map(|change| format!("sent with {change}")),
        policy.as_ref().map(|policy| format!("then {policy}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn findings(out: &mut impl Write, view: &TurnView) -> io::Result<()> {
    let log = &view.record.report.log;
    for denial in &view.record.report.denials {
        let (label, style) = match denial.action {
            Action::Deny => ("denied", WARN),
            Action::Allow | Action::Observe => ("observed", DIM),
        };
        let site = Site {
            tool: denial.tool.clone(),
            ..Site::default()
        };
        writeln!(out)?;
        rule(out, label, style, (Stage::Policy, &denial.rule), &site)?;
        let hash = denial.arguments_hash.iter().map(|hash| safe(hash));
        let hash: String = hash
            .map(|hash| format!(", arguments with the hash {hash}"))
            .collect();
        writeln!(out, "  attempt {}{hash}", denial.attempt + 1)?;
    }
    for call in &view.record.report.own_calls {
        own_call(out, call)?;
    }
    for (label, style, repairs) in [("repaired", GOOD, &log.repairs), ("noted", DIM, &log.notes)] {
        for of_one_text in Change::group(repairs) {
            writeln!(out)?;
            of_one_text
                .iter()
                .try_for_each(|repair| rule_with_offsets(out, label, style, repair))?;
            diff(out, &Change::of_one_text(of_one_text))?;
        }
    }
    for RefusalView {
        refusal,
        cause,
        text: [head, tail],
        readings,
    } in &view.refusals
    {
        writeln!(out)?;
        rule(
            out,
            "refused",
            WARN,
            (refusal.stage, &refusal.reason),
            &refusal.site,
        )?;
        refusal
            .at
            .iter()
            .try_for_each(|at| writeln!(out, "  at byte {at}"))?;
        if !cause.is_empty() {
            explain(out, cause)?;
        }
        if !head.is_empty() || !tail.is_empty() {
            writeln!(
                out,
                "    {}{WARN}{}{WARN:#}",
                shortened(head),
                shortened(tail)
            )?;
        }
        readings
            .iter()
            .try_for_each(|reading| writeln!(out, "  {WARN}?{WARN:#} {}", shortened(reading)))?;
    }
    for LoopView { found, unit, count } in &view.loops {
        writeln!(out)?;
        rule(
            out,
            "looped",
            WARN,
            (Stage::Loops, &found.rule),
            &Site::default(),
        )?;
        let cycles = count
            .map(|count| format!(", {count} times over"))
            .unwrap_or_default();
        writeln!(
            out,
            "  in the {} from byte {} to {}{cycles}",
            found.channel, found.start, found.end
        )?;
        if !unit.is_empty() {
            writeln!(out, "    {}", shortened(unit))?;
        }
    }
    Ok(())
}

fn own_call(out: &mut impl Write, call: &OwnCall) -> io::Result<()> {
    let fate = match call.name {
        OwnTool::UseTool => "unwrapped",
        _ if call.answered => "answered",
        _ => "dropped",
    };
    let subject = call.site.tool.iter().map(|tool| safe(tool));
    let subject: String = subject.map(|tool| format!(" about {tool}")).collect();
    let (name, number) = (call.name, call.attempt + 1);
    writeln!(
        out,
        "\n{GOOD}{fate}{GOOD:#} {ACCENT}{name}{ACCENT:#}{subject}, in attempt {number}"
    )?;
    let about = format!("{} The client never sees this tool.", name.about());
    writeln!(out, "{DIM}{}{DIM:#}", hanging("  ", &about))
}

fn rule(
    out: &mut impl Write,
    label: &str,
    style: Style,
    (stage, name): (Stage, &str),
    site: &Site,
) -> io::Result<()> {
    let tool = site.tool.as_ref().map(|tool| format!(" in {tool}"));
    let parameter = site
        .parameter
        .as_ref()
        .map(|parameter| format!(", parameter {parameter}"));
    let schema = site
        .schema
        .as_ref()
        .map(|schema| format!(" (schema {schema})"));
    let place: String = [tool, parameter, schema].into_iter().flatten().collect();
    writeln!(
        out,
        "{style}{label}{style:#} {ACCENT}{stage}/{}{ACCENT:#}{}",
        safe(name),
        safe(&place)
    )?;
    catalog::find(stage, name)
        .iter()
        .try_for_each(|rule| writeln!(out, "{DIM}{}{DIM:#}", hanging("  ", rule.about)))
}

fn rule_with_offsets(
    out: &mut impl Write,
    label: &str,
    style: Style,
    repair: &Repair,
) -> io::Result<()> {
    rule(
        out,
        label,
        style,
        (repair.stage, &repair.rule),
        &repair.site,
    )?;
    if !repair.paths.is_empty() {
        writeln!(
            out,
            "{}",
            hanging("  in the request: ", &safe(&repair.paths.join(", ")))
        )?;
    }
    if repair.edits.is_empty() {
        return Ok(());
    }
    let edits = repair
        .edits
        .iter()
        .map(|edit| format!("{} (-{} +{})", edit.at, edit.removed, edit.inserted));
    let more = (repair.more_edits > 0).then(|| format!("and {} more", repair.more_edits));
    writeln!(
        out,
        "  at byte {}",
        edits.chain(more).collect::<Vec<_>>().join(", ")
    )
}

fn explain(out: &mut impl Write, cause: &str) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        hanging(&format!("  {DIM}cause:{DIM:#} "), &shortened(cause))
    )
}

fn diff(out: &mut impl Write, change: &Change) -> io::Result<()> {
    change
        .causes
        .iter()
        .try_for_each(|cause| explain(out, cause))?;
    if change.pieces.is_empty() {
        return Ok(());
    }
    for (sign, style, side) in [('-', BAD, Mark::Removed), ('+', GOOD, Mark::Inserted)] {
        let marked = style.invert();
        write!(out, "  {style}{sign}{style:#} ")?;
        for Piece { mark, text, .. } in &change.pieces {
            match *mark {
                Mark::Same => write!(out, "{}", shortened(text))?,
                mark if mark == side => write!(out, "{marked}{}{marked:#}", safe(text))?,
                _ => {}
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

fn transcript(out: &mut impl Write, title: &str, turn: &Transcript) -> io::Result<()> {
    writeln!(out, "\n{STRONG}{title}{STRONG:#}")?;
    let calls = turn
        .tool_calls
        .iter()
        .map(|call| (format!("call {}", call.name), &call.arguments));
    let texts = [
        ("reasoning".to_owned(), &turn.reasoning),
        ("content".to_owned(), &turn.content),
    ];
    let mut parts = texts
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .chain(calls)
        .peekable();
    if parts.peek().is_none() {
        return writeln!(out, "  {DIM}no text and no call{DIM:#}");
    }
    parts.try_for_each(|(label, text)| {
        writeln!(out, "  {DIM}{}{DIM:#}  {}", safe(&label), shortened(text))
    })
}

/// `text` on one line and safe for a terminal, without its middle if it is long.
pub(super) fn shortened(text: &str) -> String {
    if text.len() <= 3 * CONTEXT {
        return safe(text).into_owned();
    }
    let (head, tail) = (
        text.floor_char_boundary(CONTEXT),
        text.ceil_char_boundary(text.len() - CONTEXT),
    );
    format!(
        "{}{DIM}[… {} bytes …]{DIM:#}{}",
        safe(&text[..head]),
        tail - head,
        safe(&text[tail..])
    )
}
