//! The figures and their ratios, as a Markdown table.

use anyhow::Result;

use crate::contender::Contender;
use crate::measure::{Comparison, Outcome, units};
use crate::rows::Measure;

/// Prints a line for each figure, as soon as its row is done.
pub struct Table {
    contenders: Vec<Contender>,
    /// Every failure, with its row and its proxy.
    pub failures: Vec<String>,
}

impl Table {
    pub fn begin(contenders: Vec<Contender>) -> Self {
        let mut heads = vec![
            format!("{:24}", "row"),
            format!("{:34}", "request, answer"),
            format!("{:22}", "unit"),
        ];
        heads.extend(contenders.iter().map(Contender::to_string));
        heads.extend(rivals(&contenders).map(|rival| format!("to {rival}")));
        heads.extend([
            "a byte, to the clean row".to_owned(),
            "to a tenth".to_owned(),
        ]);
        print_line(&heads);
        print_line(
            &heads
                .iter()
                .map(|head| "-".repeat(head.len().max(WIDTH)))
                .collect::<Vec<_>>(),
        );
        Self {
            contenders,
            failures: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        Comparison {
            own: outcome,
            clean,
            tenth,
        }: Comparison,
    ) {
        let row = &outcome.row;
        for (at, unit) in units(row.measure).iter().enumerate() {
            let mut cells = vec![
                format!("{:24}", row.name),
                format!("{:34}", size(&outcome)),
                format!("{unit:22}"),
            ];
            cells.extend(self.contenders.iter().map(|contender| {
                match outcome.figures.get(contender) {
                    None => String::new(),
                    Some(Err(_)) => "FAILED".to_owned(),
                    Some(Ok(figures)) => figures
                        .get(at)
                        .map_or("fell behind".to_owned(), |&figure| rounded(figure)),
                }
            }));
            cells.extend(rivals(&self.contenders).map(|rival| {
                match (
                    figure(&outcome, Contender::Corrigo, at),
                    figure(&outcome, rival, at),
                    row.measure,
                ) {
                    (Some(ours), Some(theirs), Measure::Latency(_)) => {
                        format!("{:+.2} ms", ours - theirs)
                    }
                    (ours, theirs, _) => ratio(ours, theirs),
                }
            }));
            let per_byte = ratio(per_byte(&outcome), clean.as_ref().and_then(per_byte));
            let like = row
                .like
                .filter(|_| !per_byte.is_empty())
                .unwrap_or_default();
            cells.push(format!("{:24}", format!("{per_byte} {like}")));
            let tenth = tenth
                .as_ref()
                .and_then(|tenth| figure(tenth, Contender::Corrigo, at));
            cells.push(ratio(figure(&outcome, Contender::Corrigo, at), tenth));
            print_line(&cells);
        }
        for Outcome { row, figures, .. } in [Some(outcome), clean, tenth].into_iter().flatten() {
            let failure = |(proxy, figures): (_, Result<_>)| {
                Some(format!("{}, {proxy}: {}", row.name, figures.err()?))
            };
            self.failures
                .extend(figures.into_iter().filter_map(failure));
        }
    }
}

const WIDTH: usize = 14;

fn print_line(cells: &[String]) {
    println!(
        "|{}",
        cells
            .iter()
            .map(|cell| format!(" {cell:>WIDTH$} |"))
            .collect::<String>()
    );
}

fn rivals(contenders: &[Contender]) -> impl Iterator<Item = Contender> {
    contenders
        .iter()
        .copied()
        .filter(|&contender| contender != Contender::Corrigo)
}

fn size(outcome: &Outcome) -> String {
    let kb = |bytes: usize| rounded(bytes as f64 / 1e3);
    let (request, workload) = (kb(outcome.request), outcome.row.workload);
    match outcome.row.measure {
        Measure::Filter => format!(
            "{} KB of JSON",
            kb(workload.call.map_or(0, |call| call.bytes))
        ),
        Measure::Memory => format!("{request} KB, {} open", workload.at_once),
        _ if outcome.chunks == 1 => format!("{request} KB, {} KB", kb(outcome.answer)),
        _ => format!("{request} KB, {} chunks", outcome.chunks),
    }
}

fn figure(outcome: &Outcome, contender: Contender, at: usize) -> Option<f64> {
    outcome
        .figures
        .get(&contender)?
        .as_ref()
        .ok()?
        .get(at)
        .copied()
}

/// corrigo's CPU for a byte of the request or of the provider's answer.
fn per_byte(outcome: &Outcome) -> Option<f64> {
    let per_request = if outcome.row.measure == Measure::CpuPerChunk {
        outcome.chunks
    } else {
        1
    };
    Some(
        figure(outcome, Contender::Corrigo, 0)? * per_request as f64
            / (outcome.request + outcome.answer) as f64,
    )
}

fn ratio(ours: Option<f64>, theirs: Option<f64>) -> String {
    ours.zip(theirs)
        .map(|(ours, theirs)| format!("{} ×", rounded(ours / theirs)))
        .unwrap_or_default()
}

/// With three significant digits, or all those before the point.
fn rounded(figure: f64) -> String {
    format!(
        "{figure:.*}",
        (2.0 - figure.abs().log10().floor()).clamp(0.0, 4.0) as usize
    )
}
