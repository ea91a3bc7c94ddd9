//! The flags of the settings. A command flattens the [`Flags`] that fit it into its `Args`.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};

use super::terminal;
use crate::config::{
    Config, Environment, Form, Group, Problems, SETTINGS, Setting, Sources, Values,
};

/// `--config`, `--set`, and a flag for each setting in the `SELECTION`, which joins some of the
/// constants below. The other settings still come from the file and the environment.
pub struct Flags<const SELECTION: u8> {
    /// What they say, with the environment and the working directory.
    pub sources: Sources,
}

/// Every setting, for a command that runs the proxy.
pub const ALL: u8 = u8::MAX;
/// The journal's path, for a command that reads it.
pub const JOURNAL: u8 = 1;
/// The stages, for a command that has a `--json` of its own. That stage is set with
/// `--set json=off`.
pub const STAGES: u8 = 2;
/// The upstream and its timeouts, for a command that calls it.
pub const PROVIDER: u8 = 4;

impl<const SELECTION: u8> Flags<SELECTION> {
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

impl<const SELECTION: u8> clap::Args for Flags<SELECTION> {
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
            .args(selected(SELECTION).filter_map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const SELECTION: u8> clap::FromArgMatches for Flags<SELECTION> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = selected(SELECTION).filter_map(|setting| {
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
        Ok(Self { sources })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn selected(selection: u8) -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().filter(move |setting| {
        let needed = match setting.name {
            "journal" => JOURNAL,
            "coerce" | "leak" | "think" | "loops" | "rules_off" | "loop_tolerance" => STAGES,
            "first_byte_timeout" | "idle_timeout" => PROVIDER,
            _ if setting.group == Group::Upstream => PROVIDER,
            _ => ALL,
        };
        selection & needed == needed && setting.flag().is_some()
    })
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
