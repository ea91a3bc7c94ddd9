//! Imports run one way, and the core has no socket, task, file or clock.

use std::path::{Path, PathBuf};

/// A module may use those of its own row and of the rows above it.
const CORE: &[&[&str]] = &[
    &["basics", "record", "rules", "settings"],
    &["json"],
    &["schema"],
    &["quirks", "turn"],
    &["dialect", "policy"],
    &["wire"],
    &["mend"],
    &["retry"],
    &["relay"],
    &["case", "catalog", "library"],
];
const SERVER: &[&[&str]] = &[
    &["config", "printable"],
    &["journal", "metrics", "upstream"],
    &["audit"],
    &["admin", "proxy"],
    &["server"],
    &["cli", "main", "lib"],
];
const WORLD: &[&str] = &[
    "tokio",
    "hyper",
    "rusqlite",
    "tracing",
    "jiff",
    "getrandom",
    "std::net",
    "std::fs",
    "std::env",
    "std::thread",
    "std::process",
    "std::time",
    "Rng::new",
    "println!",
];

/// Each source file, with its top-level module and its code less the comments.
fn sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut paths, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let top = Path::new(path.strip_prefix(&root).unwrap().iter().next().unwrap())
                .file_stem()
                .unwrap();
            let text = std::fs::read_to_string(&path).unwrap();
            let code: Vec<_> = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect();
            sources.push((
                path.clone(),
                top.to_string_lossy().into_owned(),
                code.join("\n"),
            ));
        }
    }
    sources
}

fn row(module: &str) -> usize {
    CORE.iter()
        .chain(SERVER)
        .position(|row| row.contains(&module))
        .unwrap_or_else(|| panic!("{module} has no row"))
}

#[test]
fn imports_run_one_way() {
    for (path, module, code) in sources() {
        for used in code.split("crate::").skip(1) {
            let list = used
                .strip_prefix('{')
                .map_or(used.split(',').take(1), |list| {
                    list.split('}').next().unwrap().split(',').take(99)
                });
            for name in list.map(|item| {
                item.trim()
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .unwrap()
            }) {
                assert!(
                    name.is_empty() || row(name) <= row(&module),
                    "{} uses {name}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn the_core_does_not_touch_the_world() {
    for (path, _, code) in sources()
        .into_iter()
        .filter(|(_, module, _)| row(module) < CORE.len())
    {
        WORLD
            .iter()
            .for_each(|name| assert!(!code.contains(name), "{} uses {name}", path.display()));
    }
}
