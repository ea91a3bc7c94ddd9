//! The manual's reference tables are generated from the code, and its links lead somewhere.
//!
//! `UPDATE_DOCS=1 cargo test manual` rewrites the tables.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use corrigo::dialect::{CALLS, Parsers, THINKS};
use corrigo::record::Rule;
use corrigo::{catalog, retry};

const GENERATED: &str = "<!-- The rest of this page is generated from the code by `UPDATE_DOCS=1 cargo test manual`. -->";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Checks that `body` is all that follows the line [`GENERATED`] on a page.
fn check(page: &str, body: &str) {
    let path = root().join("docs").join(page);
    let stored = std::fs::read_to_string(&path)
        .unwrap()
        .replace("\r\n", "\n");
    let (opening, _) = stored.split_once(GENERATED).expect(GENERATED);
    let text = format!("{opening}{GENERATED}\n\n{}\n", body.trim());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, text).unwrap();
    }
    assert!(
        stored == text,
        "docs/{page} is out of date: run `UPDATE_DOCS=1 cargo test manual`"
    );
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = format!("| {} |\n|{}\n", head.join(" | "), " --- |".repeat(N));
    rows.for_each(|row| {
        writeln!(
            table,
            "| {} |",
            row.map(|cell| cell.replace('|', "\\|")).join(" | ")
        )
        .unwrap()
    });
    table
}

fn code(text: &str) -> String {
    let text = text.replace('\n', "⏎");
    if text.contains('`') {
        format!("`` {text} ``")
    } else {
        format!("`{text}`")
    }
}

#[test]
fn the_rules_page_is_current() {
    let list = |rules: &mut dyn Iterator<Item = Rule>| {
        table(
            ["stage", "name", "meaning"],
            rules.map(|rule| {
                [
                    rule.stage.to_string(),
                    code(rule.name),
                    rule.about.to_owned(),
                ]
            }),
        )
    };
    let is_dialect = |rule: &Rule| {
        CALLS
            .iter()
            .map(|row| row.rule)
            .chain(THINKS.iter().map(|row| row.rule))
            .any(|row| row == *rule)
    };
    let tactics = retry::TACTICS
        .iter()
        .map(|tactic| [code(tactic.name), tactic.about.to_owned()]);
    let body = format!(
        "## Repairs\n\n{}\n## Refusals\n\n{}\n## Notes\n\n\
         A note leaves the reply as it is.\n\n{}\n## Policies\n\nAfter a failed attempt, the first that applies decides.\n\n{}",
        list(&mut catalog::repairs().filter(|rule| !is_dialect(rule))),
        list(&mut catalog::refusals()),
        list(&mut catalog::notes()),
        table(["policy", "meaning"], tactics),
    );
    check("rules.md", &body);
}

#[test]
fn the_dialects_page_is_current() {
    let parsers = |Parsers { vllm, sglang }| {
        [vllm, sglang].map(|name: Option<&str>| name.map(code).unwrap_or_default())
    };
    let calls = CALLS.iter().map(|row| {
        let [vllm, sglang] = parsers(row.parsers);
        [
            code(row.rule.name),
            row.family.to_string(),
            row.strength.to_string(),
            row.models.into(),
            code(row.sample),
            vllm,
            sglang,
        ]
    });
    let thinks = THINKS.iter().map(|row| {
        let ([vllm, sglang], names) = (
            parsers(row.parsers),
            row.only_for.iter().map(|name| code(name)),
        );
        [
            code(row.rule.name),
            row.models.into(),
            code(row.sample),
            names.collect::<Vec<_>>().join(", "),
            vllm,
            sglang,
        ]
    });
    let body = format!(
        "## Calls\n\n{}\n## Thoughts\n\n{}",
        table(
            [
                "dialect", "grammar", "strength", "models", "sample", "vLLM", "SGLang"
            ],
            calls
        ),
        table(
            [
                "dialect",
                "models",
                "sample",
                "only if the model's name has",
                "vLLM",
                "SGLang"
            ],
            thinks
        ),
    );
    check("dialects.md", &body);
}

#[test]
fn the_settings_page_is_current() {
    check("settings.md", &corrigo::config::reference());
}

#[test]
fn the_table_of_metrics_is_current() {
    check("monitoring.md", &corrigo::metrics::reference().unwrap());
}

fn pages(folder: &str) -> impl Iterator<Item = PathBuf> {
    let paths = root()
        .join(folder)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let read = |page: &Path| std::fs::read_to_string(page).unwrap();
    for page in [".", "docs", "corpus", "benches", "benches/accuracy"]
        .into_iter()
        .flat_map(pages)
    {
        let text = read(&page);
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name("").join(file)
            };
            let is_anchor = |line: &str| {
                let title = line
                    .trim_start_matches('#')
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-");
                line.starts_with('#')
                    && title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
                        == anchor
            };
            assert!(
                target.exists() && (anchor.is_empty() || read(&target).lines().any(is_anchor)),
                "{}: {link}",
                page.display()
            );
        }
    }
    let readme = read(&root().join("README.md"));
    for page in pages("docs") {
        assert!(
            readme.contains(&format!("(docs/{})", page.file_name().unwrap().display())),
            "{}",
            page.display()
        );
    }
}
