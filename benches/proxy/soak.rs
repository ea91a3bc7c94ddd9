//! Many streams for a long time, a tenth of them faulty or abandoned. Every answer must be right,
//! memory must stay flat, and descriptors must come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::client::{Client, Target};
use crate::contender::{Contender, Programs, Running};
use crate::load;
use crate::measure::percentile;
use crate::process::Process;
use crate::provider::Provider;
use crate::script::Script;
use crate::workload::{Call, Defect, Fault, Link, Pace, Style, Workload};

const STREAMS: usize = 1_000;
const SAMPLES: u32 = 40;
/// How much the median memory of the last quarter may exceed that of the second.
const FLAT: f64 = 1.1;
/// Time for the proxy to let its idle connections go.
const SETTLING: Duration = Duration::from_secs(150);

struct Mix {
    good: Vec<Arc<Script>>,
    faulty: Vec<Arc<Script>>,
    turns: AtomicUsize,
    wrong: AtomicUsize,
}

pub async fn run(length: Duration, programs: &Programs) -> Result<()> {
    let mix = Arc::new(Mix::new());
    let proxy = Running::start(
        Contender::Corrigo,
        programs,
        &Provider::start(Link::Plain)?,
        Workload::SMALL,
    )
    .await?;
    // A repair opens whatever the journal opens lazily.
    let repaired = mix
        .good
        .iter()
        .find(|script| script.workload.defect.is_some())
        .context("no repair in the mix")?;
    Client::connect(&proxy.target)
        .await?
        .play(repaired)
        .await?
        .check()?;
    let (process, end) = (&proxy.process, Instant::now() + length);
    let at_start = process.descriptors()?;

    let clients = (0..STREAMS).map(|seed| {
        mix.clone()
            .play(proxy.target.clone(), Rng::with_seed(seed as u64), end)
    });
    let (_, memory) = tokio::try_join!(load::together(clients), sample(process, &mix, length))?;
    while process.descriptors()? > at_start && end.elapsed() < SETTLING {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    let quarter = |nth| {
        memory
            .chunks(memory.len() / 4)
            .nth(nth)
            .and_then(|part| percentile(part.iter().copied(), 0.5))
    };
    let (early, late) = quarter(1).zip(quarter(3)).context("too few samples")?;
    let (turns, wrong) = mix.counts();
    let at_end = process.descriptors()?;
    println!(
        "\n{turns} turns, {wrong} wrong; {early:.1} MiB in the second quarter and {late:.1} in the last"
    );
    println!(
        "{at_start} descriptors at the start, and {at_end} after {} s of quiet",
        end.elapsed().as_secs()
    );
    ensure!(wrong == 0, "some answers were wrong");
    ensure!(late <= early * FLAT, "memory grew");
    ensure!(at_end <= at_start, "descriptors did not come back");
    Ok(())
}

/// Prints the state of `process` from time to time, and returns its memory at each, in MiB.
async fn sample(process: &Process, mix: &Mix, length: Duration) -> Result<Vec<f64>> {
    println!(
        "| seconds |   turns | wrong |    MiB | descriptors |\n| ------- | ------- | ----- | ------ | ----------- |"
    );
    let (began, mut memory) = (Instant::now(), Vec::new());
    for sample in 1..=SAMPLES {
        tokio::time::sleep_until((began + length * sample / SAMPLES).into()).await;
        let (seconds, (turns, wrong), mib) = (
            began.elapsed().as_secs(),
            mix.counts(),
            process.resident()? / 1_024.0,
        );
        println!(
            "| {seconds:7} | {turns:7} | {wrong:5} | {mib:6.1} | {:11} |",
            process.descriptors()?
        );
        memory.push(mib);
    }
    Ok(memory)
}

impl Mix {
    fn new() -> Self {
        let base = Workload {
            history: 8_000,
            tools: 5,
            tokens: 30,
            call: Some(Call {
                bytes: 200,
                pieces: 10,
            }),
            pace: Pace::Every(Duration::from_millis(100)),
            ..Workload::PACED
        };
        let (mut good, mut faulty) = (Vec::new(), Vec::new());
        for style in [Style::OpenAi, Style::Responses, Style::Messages] {
            let base = Workload {
                api: style.api(),
                style,
                ..base
            };
            for defect in [
                None,
                None,
                Some(Defect::Json),
                Some(Defect::Type),
                Some(Defect::Leak),
            ] {
                good.extend_from_slice(&Script::variants(Workload { defect, ..base }));
            }
            for fault in [
                Fault::Dies,
                Fault::Loops,
                Fault::Overloaded,
                Fault::Abandoned,
            ] {
                faulty.extend_from_slice(&Script::variants(Workload {
                    fault: Some(fault),
                    ..base
                }));
            }
        }
        good.extend_from_slice(&Script::variants(Workload {
            defect: Some(Defect::Think),
            ..base
        }));
        Self {
            good,
            faulty,
            turns: AtomicUsize::new(0),
            wrong: AtomicUsize::new(0),
        }
    }

    /// One client's turns, until `end`.
    async fn play(self: Arc<Self>, target: Target, mut rng: Rng, end: Instant) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(rng.u64(..4_000))).await;
        let mut client = Client::connect(&target).await?;
        while Instant::now() < end {
            let scripts = if rng.u8(..10) == 0 {
                &self.faulty
            } else {
                &self.good
            };
            let script = &scripts[rng.usize(..scripts.len())];
            let outcome =
                tokio::time::timeout(Duration::from_secs(60), turn(&mut client, script)).await;
            self.turns.fetch_add(1, Ordering::Relaxed);
            if let Err(error) = outcome.context("no end in sight").flatten()
                && self.wrong.fetch_add(1, Ordering::Relaxed) < 10
            {
                let Workload {
                    api, defect, fault, ..
                } = script.workload;
                eprintln!("{api:?}, {defect:?}, {fault:?}: {error:#}");
            }
            if script.workload.fault.is_some() {
                client = Client::connect(&target).await?;
            }
        }
        Ok(())
    }

    fn counts(&self) -> (usize, usize) {
        (
            self.turns.load(Ordering::Relaxed),
            self.wrong.load(Ordering::Relaxed),
        )
    }
}

async fn turn(client: &mut Client, script: &Arc<Script>) -> Result<()> {
    let mut exchange = client.send(script).await?;
    match script.workload.fault {
        None => exchange.finish().await.and_then(|()| exchange.check()),
        Some(Fault::Abandoned) => exchange.read(10).await,
        Some(_) => {
            let was_aborted = exchange.finish().await.is_err();
            exchange.check_failed(was_aborted)
        }
    }
}
