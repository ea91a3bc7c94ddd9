//! Other repair libraries, each behind a script that reads one text a line and writes one answer a
//! line.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::Text;

const PYTHON_PACKAGE: &str = "json-repair[schema]==0.64.11";
const NODE_PACKAGE: &str = "jsonrepair@3.15.0";

pub struct Rival {
    pub name: &'static str,
    program: PathBuf,
    arguments: Vec<OsString>,
}

fn home() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("accuracy")
}

fn run(command: &mut Command) -> String {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

/// Installs the libraries. It needs `python3` and `npm`.
pub fn install() -> Vec<Rival> {
    let (scripts, venv) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/accuracy"),
        home().join("venv"),
    );
    let python = venv.join("bin/python");
    run(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    run(Command::new(&python).args(["-m", "pip", "install", "--quiet", PYTHON_PACKAGE]));
    run(Command::new("npm")
        .args([
            "install",
            "--silent",
            "--ignore-scripts",
            NODE_PACKAGE,
            "--prefix",
        ])
        .arg(home()));

    let script = OsString::from(scripts.join("repair.py"));
    vec![
        Rival {
            name: "json-repair",
            program: python.clone(),
            arguments: vec![script.clone()],
        },
        Rival {
            name: "json-repair, with schema",
            program: python,
            arguments: vec![script, "--schema".into()],
        },
        Rival {
            name: "jsonrepair",
            program: "node".into(),
            arguments: vec![scripts.join("repair.cjs").into()],
        },
    ]
}

impl Rival {
    /// The library's JSON for each text, or `None` where it gave up.
    pub fn repair(&self, texts: &[Text]) -> Vec<Option<String>> {
        let input = home().join("input.jsonl");
        let lines = texts
            .iter()
            .map(|text| json!({"text": text.text, "schema": text.schema.0}).to_string() + "\n");
        std::fs::write(&input, lines.collect::<String>()).unwrap();

        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .env("NODE_PATH", home().join("node_modules"))
            .stdin(File::open(input).unwrap());
        // An answer with half a surrogate pair does not decode, and so counts as a refusal.
        let answers: Vec<_> = run(&mut command)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or(None))
            .collect();
        assert_eq!(
            answers.len(),
            texts.len(),
            "{} skipped some texts",
            self.name
        );
        answers
    }
}
