//! The report as text.

use std::io::{self, Write};

use super::Report;
use super::figures::{BYTES_PER_TOKEN, Figures};
use super::rate::{Rate, hour, percent};
use crate::cli::terminal::{ACCENT, DIM, STRONG, count, hanging, safe};

/// One row's cells.
macro_rules! cells {
    ($($cell:expr),+) => { vec![$($cell.to_string()),+] };
}

pub fn report(out: &mut impl Write, report: &Report, top: usize) -> io::Result<()> {
    let Figures { turns, models, .. } = &report.figures;
    let from = models
        .iter()
        .map(|row| row.rate.first_seen)
        .min()
        .unwrap_or_default();
    let turns = count(*turns, "turn");
    writeln!(out, "{STRONG}{turns}{STRONG:#} since {}", hour(from))?;
    help(out, &report.figures)?;
    let mut tables = Tables { out, top };
    tables.rates(&report.figures)?;
    tables.costs(&report.figures)?;

    writeln!(out, "\n{STRONG}What to do{STRONG:#}")?;
    for advice in &report.advice {
        writeln!(out, "{}", hanging("  ", &safe(&advice.finding)))?;
        writeln!(
            out,
            "{}",
            hanging(&format!("    {ACCENT}→{ACCENT:#} "), &safe(&advice.action))
        )?;
    }
    if report.advice.is_empty() {
        writeln!(out, "  Nothing has gone wrong often enough to act on.")?;
    }
    writeln!(
        out,
        "\n{DIM}~ marks an estimate, at {BYTES_PER_TOKEN} bytes a token.{DIM:#}"
    )
}

fn help(out: &mut impl Write, Figures { turns, help, .. }: &Figures) -> io::Result<()> {
    writeln!(out, "\n{STRONG}Did it help?{STRONG:#}")?;
    let share = percent(help.rescued as f64 / *turns as f64);
    writeln!(
        out,
        "  {} ({share}) would have failed without corrigo.",
        count(help.rescued, "turn")
    )?;
    for (kind, &turns) in help.kinds.iter().filter(|(_, turns)| **turns > 0) {
        if kind.is_rescue() {
            writeln!(out, "    {turns} on {}", kind.about())?;
        } else {
            writeln!(out, "  {} had only {}.", count(turns, "turn"), kind.about())?;
        }
    }
    if help.unsorted > 0 {
        let turns = count(help.unsorted, "repaired turn");
        writeln!(
            out,
            "  That leaves out {turns} from an older corrigo, which did not count this."
        )?;
    }
    writeln!(
        out,
        "  {} ended with a defect or an error all the same.",
        count(help.unhelped, "turn")
    )?;
    writeln!(
        out,
        "  Further attempts added {:.1} s and {} tokens, {} of all.",
        help.added_milliseconds as f64 / 1000.0,
        help.added_tokens,
        percent(help.added_share)
    )
}

struct Tables<'a, W> {
    out: &'a mut W,
    top: usize,
}

impl<W: Write> Tables<'_, W> {
    fn rates(&mut self, figures: &Figures) -> io::Result<()> {
        let columns = [
            "model",
            ">turns",
            ">defects",
            ">repaired",
            ">refused",
            ">cut",
            ">of those blameless",
            ">error",
            ">cancelled",
            "changed",
        ];
        self.table("Models", &columns, &figures.models, |row| {
            let [repaired, refused, cut, error, cancelled] =
                ["repaired", "refused", "cut", "error", "cancelled"]
                    .map(|outcome| row.outcomes.get(outcome).unwrap_or(&0));
            cells![
                row.model,
                row.turns,
                percent(row.rate.rate),
                repaired,
                refused,
                cut,
                row.blameless,
                error,
                cancelled,
                change(&row.rate)
            ]
        })?;
        let columns = [
            "model",
            "tool",
            "schema",
            "since",
            ">turns",
            ">not clean",
            ">repaired",
            ">refused",
            ">reported",
            "changed",
        ];
        self.table("Tools", &columns, &figures.tools, |row| {
            let has_versions = figures
                .tools
                .iter()
                .any(|other| other.tool == row.tool && other.schema != row.schema);
            let since = if has_versions && row.turns > 0 {
                hour(row.rate.first_seen)
            } else {
                String::new()
            };
            let (share, changed) = (percent(row.rate.rate), change(&row.rate));
            let reported = (row.reported > 0).then(|| row.reported.to_string());
            cells![
                row.model,
                row.tool,
                row.schema,
                since,
                row.turns,
                share,
                row.repaired,
                row.refused,
                reported.unwrap_or_default(),
                changed
            ]
        })?;
        self.table(
            "Rules",
            &["model", "kind", "rule", ">uses", ">per turn", "changed"],
            &figures.rules,
            |row| {
                let rule = format!("{}/{}", row.stage, row.rule);
                cells![
                    row.model,
                    row.kind,
                    rule,
                    row.count,
                    percent(row.rate.rate),
                    change(&row.rate)
                ]
            },
        )?;
        self.table(
            "Parameters that confuse",
            &["tool", "parameter", ">mistakes", "rules"],
            &figures.parameters,
            |row| {
                let rules: Vec<_> = row
                    .rules
                    .iter()
                    .map(|(rule, count)| format!("{rule} {count}"))
                    .collect();
                cells![row.tool, row.parameter, row.count, rules.join(", ")]
            },
        )
    }

    fn costs(&mut self, figures: &Figures) -> io::Result<()> {
        let columns = [
            "client",
            ">turns",
            ">tokens",
            ">input",
            ">of it cached",
            ">output",
            ">uncounted",
            ">cost",
        ];
        self.table("Clients", &columns, &figures.clients, |row| {
            let (mark, uncounted) = match row.estimated_tokens {
                0 => ("", String::new()),
                estimated => ("~", format!("~{estimated}")),
            };
            let (name, tokens) = (
                row.client.as_deref().unwrap_or("none"),
                format!("{mark}{}", row.tokens),
            );
            let cost = row
                .cost
                .map(|cost| format!("{:.4}", f64::from(cost)))
                .unwrap_or_default();
            cells![
                name,
                row.turns,
                tokens,
                row.input_tokens,
                row.cached_tokens,
                row.output_tokens,
                uncounted,
                cost
            ]
        })?;
        let columns = ["model", "end", ">attempts", ">tokens", ">of all its tokens"];
        self.table(
            "Failed attempts",
            &columns,
            &figures.failed_attempts,
            |row| {
                let mark = if row.estimated_tokens > 0 { "~" } else { "" };
                let (tokens, share) = (
                    row.tokens + row.estimated_tokens,
                    percent(row.estimated_share),
                );
                cells![
                    row.model,
                    row.end,
                    row.attempts,
                    format!("{mark}{tokens}"),
                    format!("{mark}{share}")
                ]
            },
        )?;
        let columns = [
            "upstream",
            "model",
            "cause",
            ">attempts",
            "last in the hour of",
        ];
        self.table(
            "Upstreams that failed",
            &columns,
            &figures.upstream_failures,
            |row| {
                cells![
                    row.upstream,
                    row.model,
                    row.cause,
                    row.attempts,
                    hour(row.last_seen)
                ]
            },
        )?;
        let declared = &figures.declared_tools;
        let title = format!(
            "Declared tools: ~{} tokens on each request",
            declared.estimated_tokens_per_request
        );
        self.table(
            &title,
            &["tool", ">tokens", ">requests", ">called in"],
            &declared.tools,
            |row| {
                let calls = if row.calls == 0 {
                    "never".to_owned()
                } else {
                    row.calls.to_string()
                };
                cells![
                    row.tool,
                    format!("~{}", row.estimated_tokens_per_request),
                    row.requests,
                    calls
                ]
            },
        )
    }

    /// A column whose heading starts with `>` is aligned to the right. One with no cell is left
    /// out.
    fn table<T>(
        &mut self,
        title: &str,
        columns: &[&str],
        rows: &[T],
        cells: impl Fn(&T) -> Vec<String>,
    ) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let headings = columns
            .iter()
            .map(|column| column.trim_start_matches('>').to_owned())
            .collect();
        let body = rows.iter().take(self.top).map(|row| {
            cells(row)
                .iter()
                .map(|cell| safe(cell).into_owned())
                .collect()
        });
        let lines: Vec<Vec<String>> = std::iter::once(headings).chain(body).collect();
        let width = |column: usize| {
            lines
                .iter()
                .map(|line| line[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let used = (0..columns.len())
            .filter(|&column| lines[1..].iter().any(|line| !line[column].is_empty()));
        let widths: Vec<_> = used.map(|column| (column, width(column))).collect();
        writeln!(self.out, "\n{STRONG}{title}{STRONG:#}")?;
        for (number, line) in lines.iter().enumerate() {
            let padded = widths.iter().map(|&(column, width)| match &line[column] {
                cell if columns[column].starts_with('>') => format!("  {cell:>width$}"),
                cell => format!("  {cell:width$}"),
            });
            let style = if number == 0 {
                DIM
            } else {
                anstyle::Style::new()
            };
            writeln!(
                self.out,
                "{style}{}{style:#}",
                padded.collect::<String>().trim_end()
            )?;
        }
        if rows.len() > self.top {
            writeln!(self.out, "  {DIM}and {} more{DIM:#}", rows.len() - self.top)?;
        }
        Ok(())
    }
}

fn change(rate: &Rate) -> String {
    let shift = rate.change.map(|shift| {
        format!(
            "{} → {} at {}",
            percent(shift.before),
            percent(shift.after),
            hour(shift.at)
        )
    });
    shift.unwrap_or_default()
}
