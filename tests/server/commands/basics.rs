//! The frame of the command line: exit statuses, where settings come from, and closed pipes.

use std::process::{Command, Stdio};

use corrigo::cli::terminal::{safe, safe_lines};
use tempfile::TempDir;

/// An empty directory that is both HOME and the working directory.
pub struct Home(pub TempDir);

/// How a command ended.
pub struct Ended {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn corrigo(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_corrigo"));
        command.args(args).current_dir(&self.0).stdin(Stdio::null());
        command
            .env_clear()
            .env("HOME", self.0.path())
            .env("PATH", "/usr/bin:/bin");
        // No test may look at a port that it has not opened.
        command.env("CORRIGO_LOCAL_PORTS", "none");
        command
    }
}

pub fn finish(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

#[test]
fn check_exits_2_with_every_mistake_and_0_with_none() {
    let home = Home::new();
    let empty = finish(&mut home.corrigo(&["check"]));
    assert_eq!((empty.status, empty.stderr.lines().count()), (2, 1));
    assert!(empty.stderr.contains("--upstream URL"));

    home.write(
        "corrigo.toml",
        "upstream = 'localhost:8000'\nlopps = 'off'\n",
    );
    let wrong = finish(&mut home.corrigo(&["check", "--listen", "nowhere"]));
    assert_eq!(
        (
            wrong.status,
            wrong.stdout.as_str(),
            wrong.stderr.lines().count()
        ),
        (2, "", 2)
    );
    assert!(wrong.stderr.starts_with(
        "error: corrigo.toml:2: unknown key `lopps`; did you mean `loops`?\nerror: --listen:"
    ));

    home.write("other.toml", "upstream = 'localhost:8000'");
    let sound = finish(home.corrigo(&["check"]).env("CORRIGO_CONFIG", "other.toml"));
    assert_eq!((sound.status, sound.stderr.as_str()), (0, ""));
    assert!(sound.stdout.contains("http://localhost:8000/v1"));
    assert!(
        finish(&mut home.corrigo(&["check", "--config", "absent.toml"]))
            .stderr
            .contains("cannot read absent.toml")
    );
}

#[test]
fn explain_names_the_source_of_each_value() {
    let home = Home::new();
    home.write(
        "corrigo.toml",
        "[upstreams.a]\nurl = 'localhost'\n[models.'q*']\nthink = 'observe'\n",
    );
    let args = [
        "config",
        "explain",
        "--model",
        "qwen",
        "--json",
        "off",
        "--capture",
        "--set",
        "leak=off",
    ];
    let ended = finish(
        home.corrigo(&args)
            .env("CORRIGO_LOOPS", "off")
            .env("XDG_STATE_HOME", "/state"),
    );
    let lines: Vec<_> = ended
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for expected in [
        "qwen goes to a",
        "upstream http://localhost/v1 corrigo.toml:2",
        "think observe corrigo.toml:4",
        "loops off CORRIGO_LOOPS",
        "json off --json",
        "leak off --leak",
        "capture true --capture",
        "coerce on default",
        #[cfg(unix)]
        "journal /state/corrigo/journal.db default",
    ] {
        assert!(
            lines.iter().any(|line| line == expected),
            "{expected} is not in\n{}",
            ended.stdout
        );
    }
}

#[test]
#[cfg(unix)]
fn the_default_journal_is_under_home() {
    let home = Home::new();
    let path = format!(
        " {}/.local/state/corrigo/journal.db:",
        home.0.path().display()
    );
    assert!(finish(&mut home.corrigo(&["log"])).stderr.contains(&path));
}

#[test]
fn a_section_in_the_singular_is_named() {
    let home = Home::new();
    home.write("corrigo.toml", "[upstream.local]\nurl = 'localhost'\n");
    assert!(
        finish(&mut home.corrigo(&["check"]))
            .stderr
            .contains("write [upstreams.NAME]")
    );
}

#[test]
fn a_closed_stdout_is_no_error() {
    for args in [
        &["config", "explain", "--upstream", "localhost"][..],
        &["completions", "bash"],
        &["demo"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = finish(Home::new().corrigo(args).stdout(writer));
        assert_eq!((ended.status, ended.stderr.as_str()), (0, ""), "{args:?}");
    }
}

#[test]
fn completions_know_the_settings_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            finish(&mut Home::new().corrigo(&["completions", shell]))
                .stdout
                .contains("first-byte-timeout")
        );
    }
}

#[test]
fn a_models_text_cannot_drive_the_terminal() {
    assert_eq!(
        safe("a\x1b[2J\r\n\u{9b}\u{202e}é"),
        r"a\u{1b}[2J\r\n\u{9b}\u{202e}é"
    );
    assert_eq!(safe_lines("a\n\tb\x07"), "a\n\tb\\u{7}");
}
