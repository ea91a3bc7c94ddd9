//! Real source, Markdown and JSON, played as content with tools declared, yield no call, no changed
//! byte and no re-ask.

use std::path::{Path, PathBuf};

use corrigo::basics::Channel;
use corrigo::mend::answer::loops::Loops;
use corrigo::settings::Settings;

use super::support::{Run, request};

const EXTENSIONS: &[&str] = &[
    "rs", "py", "js", "ts", "c", "h", "sh", "md", "rst", "txt", "json", "toml", "html", "xml",
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
    entries.sort_by_key(|entry| entry.path());
    let below = |entry: std::fs::DirEntry| match entry.path() {
        path if entry.file_type().is_ok_and(|kind| kind.is_dir()) => files(&path),
        path if path
            .extension()
            .is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known)) =>
        {
            vec![path]
        }
        _ => Vec::new(),
    };
    entries.into_iter().flat_map(below).collect()
}

/// Plays each file streamed in small pieces and unstreamed. Returns the bytes played.
fn play(folders: impl Iterator<Item = PathBuf>) -> usize {
    let (request, mut rng) = (request(), fastrand::Rng::with_seed(1));
    let (mut count, mut bytes, mut changed, mut logged) = (0, 0, Vec::new(), Vec::new());
    let mut cut = Vec::new();
    for path in folders.flat_map(|folder| files(&folder)) {
        let Ok(text) = std::fs::read_to_string(&path) else {
            continue;
        };
        let streamed = Run::streamed(&request)
            .push(Channel::Content, &text, || rng.usize(1..=8))
            .finish();
        let whole = Run::new(&request, Settings::default(), true)
            .push(Channel::Content, &text, || usize::MAX)
            .finish();
        let found = Loops::default().push(Channel::Content, &text, &request, &Settings::default());
        cut.extend(
            found.map(|found| format!("{} at {} of {}", found.rule, found.end, path.display())),
        );
        if [&streamed, &whole].iter().any(|run| {
            run.got.content != text || run.correction.is_some() || !run.got.tool_calls.is_empty()
        }) {
            changed.push(path);
        } else if !streamed.log.is_empty() || !whole.log.is_empty() {
            logged.push((path, whole.refusals().join(" ")));
        }
        (count, bytes) = (count + 1, bytes + text.len());
    }
    println!(
        "{count} files, {bytes} bytes: {} changed, {} with a refusal or note {logged:#?}",
        changed.len(),
        logged.len()
    );
    println!("{} would be cut as loops {cut:#?}", cut.len());
    assert_eq!(changed, [""; 0].map(PathBuf::from));
    bytes
}

#[test]
fn source_and_docs_pass_unchanged() {
    assert!(play([kit::texts::folder()].into_iter()) > 100_000);
}

#[test]
#[ignore = "plays the folders that FOLDERS lists, separated as in PATH"]
fn other_folders_pass_unchanged() {
    assert!(
        play(std::env::split_paths(
            &std::env::var_os("FOLDERS").expect("FOLDERS is not set")
        )) > 0
    );
}
