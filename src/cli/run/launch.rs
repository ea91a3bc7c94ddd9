//! A command that has not started yet: its arguments, its variables and the files that it is given.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use tempfile::TempDir;
use tokio::process::Command;

use crate::config::{Config, Environment};

pub struct Launch {
    pub program: OsString,
    /// The arguments before any `--`.
    pub options: Vec<OsString>,
    /// That `--`, and all that follows it.
    operands: Vec<OsString>,
    /// What the user's shell has set, less the secrets.
    pub inherited: Environment,
    /// The variables that hold the proxy's secrets. A model can run `env`, and read what it prints.
    withheld: Vec<String>,
    variables: Vec<(&'static str, OsString)>,
    /// Private to the user, and removed when the command has ended.
    directory: TempDir,
}

impl Launch {
    pub fn new(
        mut options: Vec<OsString>,
        mut inherited: Environment,
        config: &Config,
    ) -> anyhow::Result<Self> {
        let program = options.remove(0);
        // A search of our own, since the system's does not find npm's `.cmd` shims on Windows.
        let absent = |_| {
            anyhow!(
                "there is no command `{}`: install it, or give the path of an executable file",
                program.display()
            )
        };
        let program = which::which(&program).map_err(absent)?.into();
        let operands = options.split_off(
            options
                .iter()
                .position(|arg| arg == "--")
                .unwrap_or(options.len()),
        );
        let mut directory = tempfile::Builder::new();
        #[cfg(unix)]
        directory.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let directory = directory
            .prefix("corrigo-run-")
            .tempdir()
            .context("cannot make a temporary directory")?;
        let upstreams: Vec<_> = config.upstreams_of_all_models().cloned().collect();
        let withheld = inherited.remove_secrets(&upstreams, &config.clients.keyed);
        // This keeps the command from reading them in `/proc/PID/environ` of this process.
        #[cfg(target_os = "linux")]
        if !withheld.is_empty() {
            use rustix::process::{DumpableBehavior, set_dumpable_behavior};
            let _a_sandbox_may_refuse = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        }
        Ok(Self {
            program,
            options,
            operands,
            inherited,
            withheld,
            variables: Vec::new(),
            directory,
        })
    }

    /// Removes each use of the option with one of `names`, and returns its last value.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let (mut value, mut rest) = (None, std::mem::take(&mut self.options).into_iter());
        while let Some(arg) = rest.next() {
            let text = arg.to_string_lossy();
            match text.split_once('=') {
                Some((name, given)) if names.contains(&name) => value = Some(given.to_owned()),
                None if names.contains(&&*text) => {
                    value = rest.next().map(|next| next.to_string_lossy().into_owned())
                }
                _ => self.options.push(arg),
            }
        }
        value
    }

    /// Adds an option after the user's own, so that it wins.
    pub fn option(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.options
            .extend([name.into(), value.as_ref().to_owned()]);
    }

    pub fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.variables.push((name, value.as_ref().to_owned()));
    }

    /// Writes a file for the command to read.
    pub fn file(&self, name: &str, text: &str) -> anyhow::Result<PathBuf> {
        let path = self.directory.path().join(name);
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command
            .args(&self.options)
            .args(&self.operands)
            .envs(self.variables.iter().cloned());
        command
    }
}
