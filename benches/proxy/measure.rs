//! Runs one row through each proxy in turn, several times over.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Options;
use crate::contender::{Contender, Running};
use crate::load::{self, Scripts};
use crate::process::Process;
use crate::provider::Provider;
use crate::rows::{self, Measure, Row};
use crate::script::Script;
use crate::workload::{Pace, Workload};

/// A proxy whose median token is later than this has fallen behind, which makes it look cheaper
/// than it is.
const ON_TIME: Duration = Duration::from_millis(3);
const DEADLINE: Duration = Duration::from_secs(300);

/// What a row found.
pub struct Outcome {
    pub row: Row,
    /// Bytes of one request, and of the provider's answer and its chunks.
    pub request: usize,
    pub answer: usize,
    pub chunks: usize,
    /// For each proxy, a figure for each of the row's [`units`]. A proxy that never kept up has
    /// none.
    pub figures: BTreeMap<Contender, Result<Vec<f64>>>,
}

/// The names of the figures that `measure` gives.
pub fn units(measure: Measure) -> &'static [&'static str] {
    match measure {
        Measure::CpuPerRequest => &["µs a request"],
        Measure::CpuPerChunk | Measure::PacedCpu => &["µs a chunk"],
        Measure::Memory => &["KiB a stream"],
        Measure::Latency(_) => &[
            "ms, first token, p50",
            "ms, first token, p99",
            "ms, others, p50",
            "ms, others, p99",
        ],
        Measure::StartUp => &["ms to the first answer"],
        Measure::Filter => &["ms of CPU"],
    }
}

/// The outcomes of a row and of those that it is compared with.
pub struct Comparison {
    pub own: Outcome,
    pub clean: Option<Outcome>,
    pub tenth: Option<Outcome>,
}

/// A machine's speed drifts within a minute, so all that is compared takes turns: the proxies, and
/// the rows too.
pub async fn run(row: Row, options: &Options) -> Comparison {
    let runs = match row.measure {
        // Memory that was freed is used again, so only a new process shows what streams need.
        Measure::Memory => 1,
        // The 99th percentile of a run's first tokens is its fifth worst, which any hiccup of the
        // machine decides.
        Measure::Latency(_) => options.runs.saturating_mul(5),
        _ => options.runs,
    };
    let contenders = options.contenders(&row);
    let yardstick = |name: &str| {
        let other = rows::named(name).filter(|_| contenders.contains(&Contender::Corrigo))?;
        Some(Heat::new(
            options.sized(other),
            &[Contender::Corrigo],
            options,
        ))
    };
    let (mut clean, mut tenth) = (row.like.and_then(yardstick), yardstick(&row.tenth()));
    let mut own = Heat::new(row, &contenders, options);
    for _ in 0..runs {
        for heat in [clean.as_mut(), tenth.as_mut(), Some(&mut own)]
            .into_iter()
            .flatten()
        {
            heat.run_each().await;
        }
    }
    Comparison {
        own: own.outcome(),
        clean: clean.map(Heat::outcome),
        tenth: tenth.map(Heat::outcome),
    }
}

/// One row, and the proxies that run it.
struct Heat<'a> {
    bench: Bench<'a>,
    entrants: Vec<Entrant>,
}

impl<'a> Heat<'a> {
    fn new(row: Row, contenders: &[Contender], options: &'a Options) -> Self {
        let scripts = Script::variants(row.workload);
        let heavy = if let Measure::Latency(Some(heavy)) = row.measure {
            Some(Script::variants(heavy))
        } else {
            None
        };
        Self {
            bench: Bench {
                row,
                options,
                scripts,
                heavy,
            },
            entrants: contenders.iter().copied().map(Entrant::new).collect(),
        }
    }

    async fn run_each(&mut self) {
        for entrant in &mut self.entrants {
            if let Ok(runs) = &mut entrant.runs {
                let run = tokio::time::timeout(
                    DEADLINE,
                    self.bench.run(entrant.contender, &mut entrant.proxy),
                )
                .await;
                match run.context("no end in sight").flatten() {
                    Ok(figures) => {
                        runs.extend(figures);
                        // A proxy that waits for its turn closes its idle connections, which delays
                        // another's tokens.
                        entrant
                            .proxy
                            .take_if(|_| matches!(self.bench.row.measure, Measure::Latency(_)));
                    }
                    Err(error) => {
                        let log = entrant
                            .proxy
                            .take()
                            .map(|proxy| proxy.log())
                            .unwrap_or_default();
                        entrant.runs = Err(anyhow::anyhow!("{error:#}\n{log}"));
                    }
                }
            }
        }
    }

    fn outcome(self) -> Outcome {
        let Bench { row, scripts, .. } = self.bench;
        let sum = |entrant: Entrant| {
            (
                entrant.contender,
                entrant.runs.map(|runs| sum_up(&row, &runs)),
            )
        };
        let (figures, script) = (self.entrants.into_iter().map(sum).collect(), &scripts[0]);
        Outcome {
            request: script.prompt.len(),
            answer: script.answer.len(),
            chunks: script.frames.len(),
            figures,
            row,
        }
    }
}

/// The least of the runs, since noise only adds; but the median for paced streams, where falling
/// behind subtracts.
fn sum_up(row: &Row, runs: &[Vec<f64>]) -> Vec<f64> {
    let quantile = if matches!(row.workload.pace, Pace::Every(_)) {
        0.5
    } else {
        0.0
    };
    let of_unit = |unit: usize| percentile(runs.iter().map(|figures| figures[unit]), quantile);
    (0..units(row.measure).len()).filter_map(of_unit).collect()
}

pub fn percentile(values: impl Iterator<Item = f64>, quantile: f64) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
        .get((values.len() as f64 * quantile) as usize)
        .copied()
}

struct Entrant {
    contender: Contender,
    proxy: Option<Running>,
    runs: Result<Vec<Vec<f64>>>,
}

impl Entrant {
    fn new(contender: Contender) -> Self {
        Self {
            contender,
            proxy: None,
            runs: Ok(Vec::new()),
        }
    }
}

struct Bench<'a> {
    row: Row,
    options: &'a Options,
    scripts: Scripts,
    heavy: Option<Scripts>,
}

impl Bench<'_> {
    /// The figures of one run, if it counts. `proxy` is started and warmed when first needed.
    async fn run(
        &self,
        contender: Contender,
        proxy: &mut Option<Running>,
    ) -> Result<Option<Vec<f64>>> {
        let (workload, measure) = (contender.share(self.row.workload), self.row.measure);
        if measure == Measure::Filter {
            return Ok(Some(vec![millis(self.filter().await?)]));
        }
        ensure!(
            cfg!(target_os = "linux") || !self.row.has_own_cores,
            "only Linux can keep cores apart"
        );
        #[cfg(target_os = "linux")]
        let cores = self
            .row
            .has_own_cores
            .then(crate::cores::Cores::for_proxy)
            .transpose()?;
        let proxy = match proxy {
            Some(running) if measure != Measure::StartUp => running,
            _ => {
                let provider = Provider::start(workload.link)?;
                let started =
                    Running::start(contender, &self.options.programs, &provider, workload);
                let running = proxy.insert(started.await?);
                self.warm(running, workload).await?;
                running
            }
        };
        #[cfg(target_os = "linux")]
        cores.iter().try_for_each(|cores| cores.for_load())?;
        let (target, process, scripts) = (&proxy.target, &proxy.process, &self.scripts);
        let chunks = workload.requests * scripts[0].frames.len();
        Ok(match measure {
            Measure::StartUp | Measure::Filter => Some(vec![millis(proxy.began.elapsed())]),
            Measure::CpuPerRequest | Measure::CpuPerChunk => {
                let (cpu, ()) =
                    micros_of(process, load::back_to_back(target, scripts, workload)).await?;
                Some(vec![
                    cpu / if measure == Measure::CpuPerChunk {
                        chunks
                    } else {
                        workload.requests
                    } as f64,
                ])
            }
            Measure::PacedCpu => {
                let (cpu, delays) =
                    micros_of(process, load::paced(target, scripts, workload, None)).await?;
                let median = percentile(delays.into_iter().flatten().map(millis), 0.5)
                    .context("no tokens")?;
                (median < millis(ON_TIME)).then(|| vec![cpu / chunks as f64])
            }
            Measure::Memory => {
                let before = process.resident()?;
                let open = load::held(target, scripts, workload, || process.resident()).await??;
                Some(vec![(open - before) / workload.at_once as f64])
            }
            Measure::Latency(_) => {
                // A proxy in service has its connections to the provider open.
                let filling = Workload {
                    at_once: workload.at_once,
                    requests: workload.at_once,
                    ..Workload::IDLE
                };
                load::held(target, &Script::variants(filling), filling, || ()).await?;
                let delays = load::paced(
                    target,
                    scripts,
                    workload,
                    self.heavy.as_ref().map(|heavy| &heavy[0]),
                )
                .await?;
                let of = |skip: usize, take: usize, quantile: f64| {
                    let tokens = delays
                        .iter()
                        .flat_map(|stream| stream.iter().skip(skip).take(take));
                    percentile(tokens.copied().map(millis), quantile)
                };
                [
                    of(0, 1, 0.5),
                    of(0, 1, 0.99),
                    of(1, usize::MAX, 0.5),
                    of(1, usize::MAX, 0.99),
                ]
                .into_iter()
                .collect()
            }
        })
    }

    /// Lets the proxy load what it loads lazily.
    async fn warm(&self, proxy: &Running, workload: Workload) -> Result<()> {
        let few = match workload.pace {
            Pace::Held => Workload {
                at_once: 4,
                requests: 8,
                ..workload
            },
            _ => workload.thinned(10),
        };
        load::back_to_back(&proxy.target, &self.scripts, few).await
    }

    /// The CPU time of `corrigo repair`, from its start to its exit.
    async fn filter(&self) -> Result<Duration> {
        let (script, directory) = (&self.scripts[0], tempfile::tempdir()?);
        let [input, output, errors] =
            ["input", "output", "errors"].map(|name| directory.path().join(name));
        fs::write(&input, &script.arguments)?;
        let mut command = Command::new(&self.options.programs.corrigo);
        command
            .arg("repair")
            .env_clear()
            .env("HOME", directory.path());
        command
            .stdin(File::open(input)?)
            .stdout(File::create(&output)?)
            .stderr(File::create(&errors)?);
        let process = Process::spawn(&mut command)?;
        while !process.has_ended()? {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let repaired = fs::read_to_string(output)?.parse::<Value>().ok();
        let expected = script.expected.calls[0].1.parse()?;
        ensure!(
            repaired == Some(expected),
            "the text was not repaired: {:.300}",
            fs::read_to_string(errors)?
        );
        process.cpu()
    }
}

/// The CPU that `process` spends on `load`, with what it puts off until just after its last answer.
async fn micros_of<T>(
    process: &Process,
    load: impl Future<Output = Result<T>>,
) -> Result<(f64, T)> {
    let settled = async || {
        tokio::time::sleep(Duration::from_millis(100)).await;
        process.cpu()
    };
    let before = settled().await?;
    let result = load.await?;
    Ok((
        millis(settled().await?.saturating_sub(before)) * 1e3,
        result,
    ))
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
