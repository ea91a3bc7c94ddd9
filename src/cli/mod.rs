//! The commands. Each is a module with a `run` that takes its arguments.
//!
//! Data goes to stdout and messages to stderr. A command writes its data with
//! `writeln!(terminal::stdout(), …)?`, so that a reader who has left ends it quietly.

mod check;
mod completions;
mod config;
mod demo;
mod doctor;
pub mod flags;
mod local;
mod log;
mod logging;
mod parsers;
mod question;
mod repair;
mod replay;
mod report;
mod run;
mod serve;
mod show;
mod stderr;
pub mod terminal;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::flags::{ALL, Flags};
use crate::config::Problems;

/// Repairs a model's broken tool calls, leaked markup and loops as they stream
#[derive(Parser)]
#[command(name = "corrigo", version, styles = terminal::HELP, max_term_width = 120)]
#[command(
    after_help = "Start with `corrigo demo`, then `corrigo serve` for a local server or `corrigo serve URL`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// See six broken turns repaired; needs no key or model
    Demo(demo::Args),
    /// Run the proxy
    Serve(serve::Args),
    /// Run a harness through the proxy
    Run(run::Args),
    /// Probe a model: what it supports, and what it needs repaired
    Doctor(doctor::Args),
    /// Repair JSON, a model's text or a recorded stream, from stdin to stdout
    Repair(repair::Args),
    /// Play cases or captured turns under the current rules
    Replay(replay::Args),
    /// List the turns that were not clean
    Log(log::Args),
    /// Show one turn, with each edit
    Show(show::Args),
    /// Say which models, tools and parameters fail, and what to do
    Report(report::Args),
    /// Validate the configuration
    Check(Flags<ALL>),
    /// Look into the configuration
    #[command(subcommand)]
    Config(config::Command),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// How a command that could run ended. One that could not returns an error, and exits 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Exit 0.
    Done,
    /// Exit 1: the answer is no, as when a repair is refused or a probe fails.
    Negative,
    /// The status of a child.
    Child(u8),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Run(args) => run::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Repair(args) => repair::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Log(args) => log::run(args),
        Command::Show(args) => show::run(args),
        Command::Report(args) => report::run(args),
        Command::Check(args) => check::run(args),
        Command::Config(args) => config::run(args),
        Command::Completions(args) => completions::run(args),
    };
    ExitCode::from(match result {
        Ok(Status::Done) => 0,
        Ok(Status::Negative) => 1,
        Ok(Status::Child(status)) => status,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            match error.downcast_ref::<Problems>() {
                Some(Problems(problems)) => problems.iter().for_each(terminal::error),
                None => terminal::error(format_args!("{error:#}")),
            }
            2
        }
    })
}

/// A runtime on the calling thread, for the little that a command awaits itself.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let from_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    error
        .downcast_ref::<std::io::Error>()
        .map(std::io::Error::kind)
        .or_else(from_json)
        == Some(ErrorKind::BrokenPipe)
}

impl Status {
    fn of(is_positive: bool) -> Self {
        if is_positive {
            Self::Done
        } else {
            Self::Negative
        }
    }
}
