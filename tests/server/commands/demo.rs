//! `corrigo demo`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::basics::{Home, finish};
use crate::support::{eventually, get};

#[test]
fn it_shows_each_stage_and_leaves_the_users_things_alone() {
    let home = Home::new();
    home.write("corrigo.toml", "not even TOML");
    let ended = finish(
        home.corrigo(&["demo"])
            .env("CORRIGO_JOURNAL", "own.db")
            .env("CORRIGO_JSON", "off"),
    );
    assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
    for expected in [
        r#"before  tool call  bash {"command": "git commit -m "Fix the parser" --quiet"}"#,
        r#"after   tool call  bash {"command": "git commit -m \"Fix the parser\" --quiet"}"#,
        r#""globs": ["*.rs"], "ignore_case": true}"#,
        "tool call  read_file {",
        "after   reasoning  The range stops one short.",
        r#"tool call  bash {"command": "cargo test"}"#,
        "asked again with temperature",
        "before  error      Failed to parse tool call arguments as JSON",
        r#"after   tool call  bash {"command": "mkdir -p out/reports"}"#,
        "record  past-arguments",
    ] {
        assert!(
            ended.stdout.contains(expected),
            "{expected} is not in\n{}",
            ended.stdout
        );
    }
    assert_eq!(ended.stdout.matches("\n  record  ").count(), 6);
    assert_eq!(home.0.path().read_dir().unwrap().count(), 1);
}

#[test]
fn serving_fills_the_inspector_with_every_kind_of_turn() {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _already_gone = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let home = Home::new();
    let mut command = home.corrigo(&["demo", "--serve", "--journal", "demo.db"]);
    let mut demo = Running(
        command
            .env("TMPDIR", home.0.path())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(demo.0.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let inspector = lines.find(|line| line.contains("Inspector")).unwrap();
    let admin = inspector.split('/').nth(2).unwrap().parse().unwrap();

    let metrics = get(admin, "/metrics", &[]).text();
    let counted: String = metrics
        .lines()
        .filter(|line| !line.ends_with(" 0"))
        .collect();
    let labels = [
        "clean",
        "repaired",
        "refused",
        "cut",
        "error",
        "chat",
        "messages",
        "responses",
        "cloud",
    ];
    labels.iter().for_each(|label| {
        assert!(
            counted.contains(&format!("=\"{label}\"")),
            "no {label} in {metrics}"
        )
    });
    let records = finish(&mut home.corrigo(&["log", "--json", "--journal", "demo.db"])).stdout;
    ["\"invalid-call\"", "\"loop\"", "\"ambiguous-escape\""]
        .iter()
        .for_each(|word| assert!(records.contains(word), "no {word}"));
    eventually("a turn is in flight", || {
        !get(admin, "/metrics", &[])
            .text()
            .contains("corrigo_streams_active 0")
    });
}
