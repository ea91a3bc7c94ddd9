//! Before and after, as a client assembled them.

use std::io::{self, Write};

use anstyle::Style;
use bytesize::ByteSize;
use similar::{ChangeTag, TextDiff};

use super::script::Scene;
use crate::case::Received;
use crate::cli::terminal::{ACCENT, BAD, DIM, GOOD, STRONG, hanging, safe};
use crate::record::Report;
use crate::turn::Finish;

/// Characters of a line that are shown.
const WIDTH: usize = 72;

/// A line of a turn: what it is part of, and its text.
type Line = (&'static str, String);

pub fn opening(out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "Six broken turns of a scripted model and its server, fetched directly and through corrigo."
    )
}

pub fn closing(out: &mut impl Write) -> io::Result<()> {
    let next = [
        (
            "corrigo demo --serve",
            "see turns like these in the inspector",
        ),
        (
            "corrigo serve --upstream URL",
            "put corrigo in front of your provider",
        ),
        (
            "corrigo run --upstream URL -- opencode",
            "or run a harness through it",
        ),
    ];
    writeln!(out, "\n{STRONG}Next{STRONG:#}")?;
    next.iter().try_for_each(|(command, what)| {
        writeln!(out, "  {ACCENT}{command:40}{ACCENT:#}{DIM}{what}{DIM:#}")
    })
}

pub fn scene(
    out: &mut impl Write,
    scene: &Scene,
    before: &Received,
    after: &Received,
    report: &Report,
) -> io::Result<()> {
    let stage = scene.stage.as_deref().unwrap_or_default();
    writeln!(
        out,
        "\n{STRONG}{}{STRONG:#}  {DIM}{stage}{DIM:#}",
        scene.title
    )?;
    let (before, after) = (lines(before), lines(after));
    side(out, "before", BAD, &before, &after)?;
    side(out, "after", GOOD, &after, &before)?;
    let lead = format!("  {DIM}{:8}{DIM:#}", "record");
    writeln!(
        out,
        "{}",
        hanging(
            &lead,
            &format!("{ACCENT}{}{ACCENT:#}", what_was_done(report))
        )
    )
}

/// Prints `own`, with what `other` lacks in `style`.
fn side(
    out: &mut impl Write,
    label: &str,
    style: Style,
    own: &[Line],
    other: &[Line],
) -> io::Result<()> {
    for (index, (part, text)) in own.iter().enumerate() {
        let label = if index == 0 { label } else { "" };
        let heading = if index > 0 && own[index - 1].0 == *part {
            ""
        } else {
            part
        };
        let lead = format!("  {style}{label:8}{style:#}{DIM}{heading:11}{DIM:#}");
        let text = match other
            .iter()
            .find(|line| line.0 == *part && (line.1 == *text || *part == "tool call"))
        {
            Some((_, counterpart)) => marked(text, counterpart, style.bold().underline()),
            None => format!("{style}{text}{style:#}"),
        };
        writeln!(out, "{}", hanging(&lead, &text))?;
    }
    Ok(())
}

fn marked(text: &str, counterpart: &str, style: Style) -> String {
    let diff = TextDiff::from_chars(text, counterpart);
    let pieces = diff.iter_all_changes().map(|change| match change.tag() {
        ChangeTag::Equal => change.value().to_owned(),
        ChangeTag::Delete => format!("{style}{}{style:#}", change.value()),
        ChangeTag::Insert => String::new(),
    });
    pieces.collect()
}

fn lines(reply: &Received) -> Vec<Line> {
    let turn = &reply.turn;
    let texts = [("reasoning", &turn.reasoning), ("content", &turn.content)];
    let texts = texts
        .into_iter()
        .flat_map(|(part, text)| text.trim().lines().map(move |line| (part, shorten(line))));
    let calls = turn.tool_calls.iter().map(|call| {
        (
            "tool call",
            format!("{} {}", call.name, safe(&call.arguments)),
        )
    });
    let limit =
        (reply.finish == Some(Finish::Length)).then(|| ("finish", "the token limit".to_owned()));
    let error = reply
        .error
        .iter()
        .chain(&reply.defect)
        .map(|error| ("error", safe(error).into_owned()));
    texts.chain(calls).chain(limit).chain(error).collect()
}

fn shorten(line: &str) -> String {
    if line.len() <= 2 * WIDTH {
        return safe(line).into_owned();
    }
    let head = &line[..line.floor_char_boundary(WIDTH - 25)];
    format!(
        "{}… ({})",
        safe(head),
        ByteSize(line.len() as u64).display().si()
    )
}

fn what_was_done(report: &Report) -> String {
    let repairs = report
        .log
        .repairs
        .iter()
        .map(|repair| repair.rule.to_string());
    let loops = report
        .loops
        .iter()
        .map(|found| format!("{}: cut at byte {}", found.rule, found.end));
    let retries = report
        .attempts
        .iter()
        .filter_map(|attempt| attempt.change.as_ref());
    let retries = retries.map(|change| format!("asked again with {change}"));
    let mut parts: Vec<_> = repairs.chain(loops).chain(retries).collect();
    parts.dedup();
    parts.join(", ")
}
