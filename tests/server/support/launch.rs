//! Starts the real `corrigo serve` on free ports, in a directory and an environment of its own.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Client, Message, Mock, Reply, chat, eventually, get};

const BINARY: &str = env!("CARGO_BIN_EXE_corrigo");

/// A proxy that has not started yet.
#[derive(Default)]
pub struct Launch {
    args: Vec<String>,
    env: Vec<(String, String)>,
    config: String,
    /// Shell commands that run before it.
    limits: Option<String>,
}

/// A running proxy. Dropping it kills it.
pub struct Proxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    /// The inspector's URL, with its token.
    pub inspector: String,
    child: Child,
    home: TempDir,
}

impl Launch {
    /// With `mock` as its one upstream.
    pub fn before(mock: &Mock) -> Self {
        Self::default().args(["--upstream", &mock.url()])
    }

    pub fn args<const N: usize>(mut self, args: [&str; N]) -> Self {
        self.args.extend(args.map(str::to_owned));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Adds lines to its `corrigo.toml`.
    pub fn config(mut self, lines: &str) -> Self {
        self.config += &format!("{lines}\n");
        self
    }

    /// Sets its hard limit on open descriptors.
    pub fn descriptors(self, most: usize) -> Self {
        Self {
            limits: Some(format!("ulimit -n {most}")),
            ..self
        }
    }

    /// Sets its `RLIMIT_DATA`.
    pub fn data_size(self, most: usize) -> Self {
        Self {
            limits: Some(format!("ulimit -d {}", most / 1024)),
            ..self
        }
    }

    /// Makes a write fail, as on a full disk, once its file has this many bytes.
    pub fn file_size(self, most: usize) -> Self {
        Self {
            limits: Some(format!("trap '' XFSZ; ulimit -f {}", most / 512)),
            ..self
        }
    }

    #[track_caller]
    pub fn start(self) -> Proxy {
        self.try_start()
            .unwrap_or_else(|(status, log)| panic!("corrigo ended with {status}: {log}"))
    }

    /// The proxy, or how it exited and what it said.
    pub fn try_start(self) -> Result<Proxy, (ExitStatus, String)> {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("corrigo.toml"), &self.config).unwrap();
        let mut command = Command::new(if self.limits.is_some() {
            "/bin/sh"
        } else {
            BINARY
        });
        if let Some(limits) = &self.limits {
            command.args(["-c", &format!("{limits}; exec \"$0\" \"$@\""), BINARY]);
        }
        let output = File::create(home.path().join("output")).unwrap();
        let mut child = at_home(&mut command, home.path())
            .envs([
                ("CORRIGO_LISTEN", "127.0.0.1:0"),
                ("CORRIGO_ADMIN", "127.0.0.1:0"),
            ])
            .envs(self.env)
            .args(["serve", "--config", "corrigo.toml"])
            .args(self.args)
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        let log = || fs::read_to_string(home.path().join("output")).unwrap();
        eventually("corrigo starts or exits", || {
            url_after(&log(), "Inspector").is_some() || has_exited(&mut child)
        });
        let (Some(base), Some(inspector)) = (
            url_after(&log(), "Base URL"),
            url_after(&log(), "Inspector"),
        ) else {
            return Err((child.wait().unwrap(), log()));
        };
        Ok(Proxy {
            address: address_of(&base),
            admin: address_of(&inspector),
            inspector,
            child,
            home,
        })
    }
}

fn at_home<'a>(command: &'a mut Command, home: &Path) -> &'a mut Command {
    command
        .current_dir(home)
        .env_clear()
        .env("HOME", home)
        .env("CORRIGO_LOCAL_PORTS", "none");
    command.env("CORRIGO_JOURNAL", home.join("journal.db"))
}

fn has_exited(child: &mut Child) -> bool {
    child.try_wait().unwrap().is_some()
}

fn url_after(log: &str, label: &str) -> Option<String> {
    let line = log
        .split_inclusive('\n')
        .find(|line| line.trim_start().starts_with(label) && line.ends_with('\n'))?;
    line.split_whitespace()
        .find(|word| word.starts_with("http"))
        .map(str::to_owned)
}

fn address_of(url: &str) -> SocketAddr {
    url.split('/').nth(2).unwrap().parse().unwrap()
}

impl Proxy {
    /// Sends `request` to Chat Completions, and reads nothing yet.
    pub fn send(&self, request: &Value) -> Client {
        Client::connect(self.address).send("POST", chat::PATH, &[], request.to_string())
    }

    /// Asks for a stream, and waits for its headers.
    pub fn open(&self) -> Reply {
        self.send(&chat::request(true)).reply()
    }

    /// Plays one whole turn.
    pub fn turn(&self, stream: bool) -> Message {
        self.send(&chat::request(stream)).reply().finish()
    }

    /// All that it has written to stdout and stderr.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("output")).unwrap()
    }

    /// The path of its journal.
    pub fn journal(&self) -> PathBuf {
        self.home.path().join("journal.db")
    }

    /// Another command of the binary, with the same journal.
    pub fn command(&self) -> Command {
        let mut command = Command::new(BINARY);
        at_home(&mut command, self.home.path());
        command
    }

    /// The journal's records, as `corrigo log --json` prints them.
    pub fn records(&self) -> Vec<Value> {
        // An empty file, since a test may have broken the proxy's own.
        let empty = self.home.path().join("empty.toml");
        fs::write(&empty, "").unwrap();
        let mut command = self.command();
        command.env("CORRIGO_CONFIG", empty);
        let output = command.args(["log", "--json"]).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    /// The sum of the series of the metric `name` whose labels contain `label`.
    pub fn metric(&self, name: &str, label: &str) -> f64 {
        let page = get(self.admin, "/metrics", &[]).text();
        let series = page
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How many descriptors it has open, on a system that tells.
    pub fn descriptors(&self) -> Option<usize> {
        fs::read_dir(format!("/proc/{}/fd", self.pid()))
            .ok()
            .map(Iterator::count)
    }

    /// Sends it the signal `name`, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.pid());
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Replaces its `corrigo.toml`, and waits until it has answered a SIGHUP. Returns whether it
    /// took the file.
    pub fn reload(&self, config: &str) -> bool {
        fs::write(self.home.path().join("corrigo.toml"), config).unwrap();
        let before = self.metric("corrigo_reloads_total", "");
        self.signal("HUP");
        eventually("it reloads", || {
            self.metric("corrigo_reloads_total", "") > before
        });
        self.metric("corrigo_last_reload_failed", "") == 0.0
    }

    /// Waits for it to exit.
    pub fn wait(&mut self) -> ExitStatus {
        eventually("corrigo exits", || has_exited(&mut self.child));
        self.child.wait().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("corrigo said:\n{}", self.log());
        }
    }
}
