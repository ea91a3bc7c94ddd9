//! Measures the proxy beside nginx and other gateways, on Linux. `benches/run` builds and starts
//! it.
//!
//! The mock provider and the client share one thread of this process, and so one clock.

mod assemble;
mod client;
mod contender;
#[cfg(target_os = "linux")]
mod cores;
mod frames;
mod load;
mod measure;
mod process;
mod prompt;
mod provider;
mod rows;
mod script;
mod soak;
mod table;
mod text;
mod workload;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::contender::{Contender, Programs};
use crate::rows::{Measure, Row};
use crate::table::Table;

/// Measures the CPU, memory and latency of corrigo beside other proxies, and checks every answer.
#[derive(Debug, Parser)]
#[command(bin_name = "benches/run")]
struct Options {
    /// Rows by name or pattern, `basic`, `all`, or `soak` alone.
    #[arg(default_value = "basic")]
    rows: Vec<String>,
    /// Print the names of the rows.
    #[arg(long)]
    list: bool,
    /// Put the basic rows through vllm-router and LiteLLM too.
    #[arg(long)]
    peers: bool,
    /// Measure only these proxies.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Runs of each row. The proxies take turns.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Send a tenth of the requests: enough to check the answers, too few for good figures.
    #[arg(long)]
    quick: bool,
    /// The length of the soak.
    #[arg(long, default_value_t = 10.0)]
    minutes: f64,
    #[command(flatten)]
    programs: Programs,
    /// `cargo bench` passes this, and `cargo test` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn entered(&self) -> Vec<Contender> {
        let is_entered = |contender: &Contender| match self.only.as_slice() {
            [] => self.peers || !contender.is_peer(),
            only => only.contains(contender),
        };
        Contender::value_variants()
            .iter()
            .copied()
            .filter(is_entered)
            .collect()
    }

    fn sized(&self, row: Row) -> Row {
        Row {
            workload: row.workload.thinned(if self.quick { 10 } else { 1 }),
            ..row
        }
    }

    fn contenders(&self, row: &Row) -> Vec<Contender> {
        let takes_part = |contender: &Contender| match contender {
            Contender::Corrigo => true,
            // These rows take nearly all the descriptors that a process may have, so they run once.
            Contender::Nginx if row.name.starts_with("open-streams") => false,
            Contender::Nginx => row.measure != Measure::Filter,
            Contender::VllmRouter | Contender::Litellm => row.is_basic,
        };
        self.entered().into_iter().filter(takes_part).collect()
    }
}

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let options = Options::parse();
    if options.list {
        rows::all().iter().for_each(|row| println!("{}", row.name));
        return Ok(());
    }
    // A stream takes two descriptors, here as in the proxy.
    let most_streams = rlimit::increase_nofile_limit(1 << 16)?.saturating_sub(200) as usize / 2;
    if options.rows == ["soak"] {
        return in_new_runtime(soak::run(
            Duration::try_from_secs_f64(options.minutes * 60.0)?,
            &options.programs,
        ))?;
    }

    let rows = rows::select(&options.rows)?;
    let mut table = Table::begin(options.entered());
    for mut row in rows.into_iter().map(|row| options.sized(row)) {
        if row.workload.at_once > most_streams && !row.is_multiplexed() {
            eprintln!(
                "{}: the limit on open files allows only {most_streams} streams",
                row.name
            );
            (row.workload.at_once, row.workload.requests) = (most_streams, most_streams);
        }
        table.add(in_new_runtime(measure::run(row, &options))?);
    }
    ensure!(
        table.failures.is_empty(),
        "some runs failed\n\n{}",
        table.failures.join("\n")
    );
    Ok(())
}

/// Runs `job`, and closes every socket that it leaves open.
fn in_new_runtime<T>(job: impl Future<Output = T>) -> Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(job))
}
