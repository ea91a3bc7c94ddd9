//! Code and prose for tests that need ordinary text.
//!
//! The files in `texts/` are copies of files of this project. They are never brought up to date, so
//! that no edit elsewhere can change what a test reads.

use std::path::{Path, PathBuf};

/// One file of Rust, with comments.
pub const RUST: &str = include_str!("../texts/turn-ending.rs.txt");

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("texts")
}

/// Every text, in a fixed order.
pub fn all() -> Vec<String> {
    let mut paths: Vec<_> = folder()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}
