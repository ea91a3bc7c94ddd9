//! The flags of the settings. A command flattens the [`Flags`] that fit it into its `Args`.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};

use super::terminal;
use crate::config::{
    Config, Environment, Form, Group, Problems, SETTINGS, Setting, Sources, Values,
};

/// `--config`, `--set`, and a flag for each setting in the selection `S`.
pub struct Flags<S> {
    /// What they say, with the environment and the working directory.
    pub sources: Sources,
    selection: PhantomData<S>,
}

/// The settings that a command has flags for. The others still come from the file and the
/// environment.
pub trait Selection {
    /// Whether `setting` is one.
    fn includes(setting: &Setting) -> bool;
}

/// Every setting, for a command that runs the proxy.
pub struct All;

/// The journal's path, for a command that reads it.
pub struct Journal;

/// The stages, for a command that has a `--json` of its own. That stage is set with
/// `--set json=off`.
pub struct Stages;

/// The upstream and its timeouts, for a command that calls it.
pub struct Provider;

impl Selection for All {
    fn includes(_: &Setting) -> bool {
        true
    }
}

impl Selection for Journal {
    fn includes(setting: &Setting) -> bool {
        setting.name == "journal"
    }
}

impl Selection for Stages {
    fn includes(setting: &Setting) -> bool {
        matches!(
            setting.name,
            "coerce" | "leak" | "think" | "loops" | "rules_off" | "loop_tolerance"
        )
    }
}

impl Selection for Provider {
    fn includes(setting: &Setting) -> bool {
        setting.group == Group::Upstream
            || matches!(setting.name, "first_byte_timeout" | "idle_timeout")
    }
}

impl<A: Selection, B: Selection> Selection for (A, B) {
    fn includes(setting: &Setting) -> bool {
        A::includes(setting) || B::includes(setting)
    }
}

impl<S> Flags<S> {
    /// The whole configuration, which needs an upstream. Any warnings go to stderr.
    pub fn config(&self) -> Result<Config, Problems> {
        Config::load(&self.sources)
            .inspect(|config| config.warnings.iter().for_each(terminal::warning))
    }

    /// The whole configuration. If it names no upstream, that is the one server on this machine.
    pub fn config_or_local(&mut self) -> anyhow::Result<Config> {
        if self.sources.lacks_only_upstream() {
            self.sources.found = super::local::find(&self.values()?.local_ports)?;
        }
        Ok(self.config()?)
    }

    /// The settings of the top level alone.
    pub fn values(&self) -> Result<Values, Problems> {
        Values::load(&self.sources)
    }
}

impl<S: Selection> clap::Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config")
            .long("config")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("The configuration file");
        let set = Arg::new("set")
            .long("set")
            .value_name("NAME=VALUE")
            .action(ArgAction::Append)
            .value_parser(name_and_value)
            .help("Any setting by its name");
        command
            .arg(config)
            .arg(set)
            .args(selected::<S>().filter_map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Selection> clap::FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = selected::<S>().filter_map(|setting| {
            let values: Vec<_> = matches
                .get_many::<String>(setting.name)?
                .map(String::as_str)
                .collect();
            let value = if setting.form == Form::List {
                values.join(",")
            } else {
                (*values.last()?).to_owned()
            };
            Some((setting.name.to_owned(), value))
        });
        let sources = Sources {
            file: matches.get_one("config").cloned(),
            directory: Some(PathBuf::new()),
            text: None,
            flags: given
                .chain(matches.get_many("set").into_iter().flatten().cloned())
                .collect(),
            environment: Environment::current(),
            found: Vec::new(),
        };
        Ok(Self {
            sources,
            selection: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn selected<S: Selection>() -> impl Iterator<Item = &'static Setting> {
    SETTINGS
        .iter()
        .filter(|setting| S::includes(setting) && setting.flag().is_some())
}

/// Values stay text here, so that their mistakes are reported together with those of the file.
fn flag(setting: &Setting) -> Option<Arg> {
    let arg = Arg::new(setting.name)
        .long(setting.flag()?)
        .value_name(setting.placeholder)
        .action(ArgAction::Append)
        .help_heading(setting.group.to_string())
        .help(match setting.default_text().as_str() {
            "none" | "false" => setting.help().to_owned(),
            default => format!("{} [default: {default}]", setting.help()),
        });
    Some(match setting.placeholder {
        "FILE" => arg.value_hint(ValueHint::FilePath),
        _ if setting.form == Form::Switch => arg
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        _ => arg,
    })
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("write a name and a value, as in loops=off")?;
    Ok((name.to_owned(), value.to_owned()))
}
